"""The interval of a change between two models that saw the same units."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .distributions import Bounds
from .jackknife import Spread


def interval(new: Spread, old: Spread, limits: tuple[float, float], level: float) -> Bounds:
    """The jackknife of the difference, and what each model's own interval allows for beyond it.

    As in Newcombe's (1998) interval for paired proportions, those allowances cancel as far as the
    two models vary together.
    """
    new, old = (_within(each, limits) for each in (new, old))
    change = new.jackknife - old.jackknife
    margin = change.margin(level, change.degrees.minimum(new.groups.maximum(old.groups) - 1))
    together = (new.jackknife.deviations * old.jackknife.deviations).sum(0)
    together = (together / (new.jackknife.error * old.jackknife.error)).nan_to_num(0, 0, 0)
    apart = (1 - together).clamp(0, 1).sqrt()
    (new_down, new_up), (old_down, old_up) = new.allowance(level), old.allowance(level)
    down = margin.hypot((apart * new_down.hypot(old_up)).nan_to_num(0, math.inf))
    up = margin.hypot((apart * new_up.hypot(old_down)).nan_to_num(0, math.inf))

    least = _unseen(new, limits).maximum(_unseen(old, limits)).where(change.error == 0, 0)
    low = (change.value - down.maximum(least)).fmax(new.low - old.high)
    high = (change.value + up.maximum(least)).fmin(new.high - old.low)
    undefined = change.value.isnan()
    return low.masked_fill(undefined, math.nan), high.masked_fill(undefined, math.nan)


def _within(spread: Spread, limits: tuple[float, float]) -> Spread:
    """A value that `zero_division` stands in for could be anything."""
    low, high = map(torch.nan_to_num, (spread.low, spread.high), limits, [math.inf] * 2)
    return spread._replace(low=low, high=high)


def _unseen(spread: Spread, limits: tuple[float, float]) -> Tensor:
    """How large a change may be though no group shows it: z² / n, like the rule of three."""
    value = spread.jackknife.value
    reach = (value - spread.low).maximum(spread.high - value)
    per_sample = reach.square() * (1 / (value - limits[0]) + 1 / (limits[1] - value))
    return per_sample.fmin(reach)
