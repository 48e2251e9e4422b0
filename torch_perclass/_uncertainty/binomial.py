"""The binomial distribution, which torch has no tail for."""

from __future__ import annotations

import math

import torch
from torch import Tensor


def log_cdf(n: int, p: float, first: int = 0, last: int | None = None) -> Tensor:
    """log P(first <= X <= k) for each k from `first` to `last`, for X successes in n trials."""
    k = torch.arange(first, (n if last is None else last) + 1, dtype=torch.float64, device="cpu")
    ways = math.lgamma(n + 1) - (k + 1).lgamma() - (n - k + 1).lgamma()
    return (ways + k.xlogy(p) + (n - k).xlogy(1 - p)).logcumsumexp(0).clamp(max=0)
