"""Quantiles and tails, the search for the end of an interval, and Holm's adjustment."""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from .._inputs.tensors import Array

Bounds = tuple[Tensor, Tensor]  # the low and the high ends of intervals
Values = TypeVar("Values", Tensor, Array)
_MANY_DEGREES = 1000  # from here on the quantile hardly moves


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def t_quantile(level: float, degrees: Tensor) -> Tensor:
    """The same for an estimated standard error. Degrees are rounded down, and 0 gives infinity."""
    from scipy import special

    whole = (degrees.double() + 1e-9).nan_to_num(0).clamp(0, _MANY_DEGREES).long().numpy()
    quantiles, needed = np.full(_MANY_DEGREES + 1, math.inf), np.unique(whole[whole > 0])
    quantiles[needed] = -special.stdtrit(needed, (1 - level) / 2)
    return torch.from_numpy(np.asarray(quantiles[whole]))


def t_tail(t: Tensor, degrees: Tensor) -> Tensor:
    """The two-sided p-value of each t."""
    from scipy import special

    return torch.from_numpy(np.asarray(2 * special.stdtr(degrees.numpy(), -t.abs().numpy())))


def binomial_cdf(k: Array, n: Array | int, p: Array | float) -> Array:
    """P(X <= k) for X successes in n trials."""
    from scipy import special

    return np.where(k < 0, 0, np.where(k >= n, 1, special.betainc(n - k, k + 1, 1 - p)))


def boundary(holds: Callable[[Values], Values], inside: Values, outside: Values) -> Values:
    """Where a condition stops holding on the way from inside to outside, by bisection."""
    step = outside - inside
    for _ in range(42):
        step = step / 2
        outside = outside - step * ~holds(outside - step)
    return outside


def holm(p: Tensor) -> Tensor:
    """The adjusted p-values. Those that are NaN stay out."""
    each = torch.arange(p.numel(), device="cpu")
    return holm_over_families(p.reshape(-1), each)[0].reshape(p.shape)


def holm_over_families(p: Tensor, family: Tensor, untested: int = 0) -> tuple[Tensor, Tensor]:
    """Adjusts flat p-values for the number of families. Within each, they must be adjusted already.

    A family passes its share of the level on only once all its tests are rejected. Otherwise a real
    change in one class of every slice would loosen the tests of the other classes. The second
    result is the number of families that each p-value was multiplied by.
    """
    ordered, order = p.sort(stable=True)
    place = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device="cpu"))
    last = torch.full_like(place, -1).scatter_reduce_(
        0, family, place.where(~p.isnan(), -1), "amax"
    )
    remaining = last[last >= 0].bincount(minlength=len(order)).flip(0).cumsum(0).flip(0) + untested
    adjusted = (ordered * remaining).cummax(0).values.clamp(max=1)
    return adjusted[place], remaining[place]
