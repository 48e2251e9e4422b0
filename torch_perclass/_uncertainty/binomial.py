"""The binomial distribution, which torch has no tail for."""

from __future__ import annotations

import math

import torch
from torch import Tensor


def log_cdf(n: int, p: float) -> Tensor:
    """log P(X <= k) for each k from 0 to n, where X counts the successes in n trials."""
    k = torch.arange(n + 1, dtype=torch.float64, device="cpu")
    ways = math.lgamma(n + 1) - (k + 1).lgamma() - (n - k + 1).lgamma()
    return (ways + k.xlogy(p) + (n - k).xlogy(1 - p)).logcumsumexp(0).clamp(max=0)
