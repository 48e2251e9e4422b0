"""The normal distribution and Student's t, which torch has no quantile or tail for."""

from __future__ import annotations

import math
from functools import lru_cache
from statistics import NormalDist

import torch
from torch import Tensor

Bounds = tuple[Tensor, Tensor]  # the low and the high ends of intervals
_MANY_DEGREES = 1000  # from here on the quantile hardly moves


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def t_quantile(level: float, degrees: Tensor) -> Tensor:
    """The same for an estimated standard error. Degrees are rounded down, and 0 gives infinity."""
    whole = (degrees.double() + 1e-9).nan_to_num(0).clamp(0, _MANY_DEGREES).long()
    found = [_t_quantile(level, each) for each in whole.reshape(-1).tolist()]
    return torch.tensor(found, dtype=torch.float64, device="cpu").reshape(degrees.shape)


def t_tail(t: Tensor, degrees: Tensor) -> Tensor:
    """The two-sided p-value of each t."""
    pairs = zip(t.reshape(-1).tolist(), degrees.reshape(-1).tolist(), strict=True)
    return t.new_tensor([_t_tail(*pair) for pair in pairs]).reshape(t.shape)


@lru_cache(4096)
def _t_quantile(level: float, degrees: int) -> float:
    if degrees == 0:
        return math.inf
    # Newton's method. The tail is convex, so from the normal quantile it rises to the solution.
    t, log_peak = normal_quantile(level), math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2)
    for _ in range(100):
        log_density = log_peak - (degrees + 1) / 2 * math.log1p(t * t / degrees)
        slope = 2 * math.exp(log_density) / math.sqrt(degrees * math.pi)
        step = (_t_tail(t, degrees) - (1 - level)) / slope
        t += step
        if step <= 1e-11 * t:
            break
    return t


def _t_tail(t: float, degrees: float) -> float:
    if math.isnan(t) or degrees < 1:
        return math.nan
    return _incomplete_beta(degrees / (degrees + t * t), degrees / 2, 0.5)


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """The regularised function, from its continued fraction by Lentz's method."""
    if x in (0, 1):
        return x
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly only on one side
        return 1 - _incomplete_beta(1 - x, b, a)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 10_000):
        m = step // 2
        factor = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = factor * x / ((a + step - 1) * (a + step))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
