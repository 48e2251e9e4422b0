"""Quantiles and tails, and the search for the end of an interval."""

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
