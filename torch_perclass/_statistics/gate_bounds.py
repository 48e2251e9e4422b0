"""The interval of a change, and the largest loss that a gate leaves possible, by the jackknife."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .distributions import Bounds, boundary, normal_quantile, t_quantile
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


_MADE_UP = 4  # units: two that gain the score's whole range, and two that lose it


def _with_made_up_units(
    gain: Tensor, error: Tensor, units: Tensor, span: float, quantile: Tensor | float
) -> Tensor:
    """The lowest gain, allowing for a failure that no unit happened to show.

    After Bonett and Price (2012), it adds made-up units. Each has the size Σn² / Σn, so its share
    of the whole is 1 over Kish's count of the real `units`.
    """
    share = 1 / units
    total = 1 + _MADE_UP * share
    centre = gain / total
    of_real = error.square() + share * (gain - centre).square()
    of_made_up = _MADE_UP * share.square() * (span**2 + centre.square())
    return centre - quantile * (of_real + of_made_up).sqrt() / total


def lowest_gain(
    gain: Tensor, error: Tensor, degrees: Tensor, units: Tensor, span: float, level: float
) -> Tensor:
    """That bound by Student's t, for the jackknife's standard error and its degrees of freedom."""
    quantile = t_quantile(level, (degrees + _MADE_UP).clamp(min=1))
    return _with_made_up_units(gain, error, units, span, quantile).nan_to_num(-span)


def growth_needed(
    reach: Tensor,
    error: Tensor,
    units: Tensor,
    span: float,
    tolerance: Tensor,
    level: float,
    power: float,
) -> Tensor:
    """How many times as many units would let an equally good model pass with the chance `power`.

    `reach` is how far the interval now reaches below the change. Of that, the standard error falls
    with the root of the number of units, and the allowances with their number.
    """
    z, for_power = normal_quantile(level), normal_quantile(2 * power - 1)
    allowance = (reach - z * error).clamp(min=0).where(error.isfinite(), 0)
    error = error.where(error.isfinite(), 0)

    def is_too_few(logarithm: Tensor) -> Tensor:
        times = logarithm.exp()
        own = error / times.sqrt()
        made_up = -_with_made_up_units(0 * own, own, units * times, span, z)
        passes = made_up.maximum(z * own + allowance / times) + for_power * own < tolerance
        # With a handful of units, the made-up ones outweigh them and pull the bound in again.
        return ~passes | (units * times < _MADE_UP)

    enough = boundary(is_too_few, torch.full_like(tolerance, -10), torch.full_like(tolerance, 30))
    return enough.exp().where(tolerance > 0, math.inf)
