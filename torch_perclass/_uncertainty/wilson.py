"""Wilson's interval, for independent samples and for samples in groups."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .distributions import Bounds, normal_quantile, t_quantile
from .jackknife import Jackknife, degrees_of, effective_groups


def over_samples(hits: Tensor, misses: Tensor, level: float) -> Bounds:
    """Wilson's interval as published, but for a single sample, where it covers only 79%."""
    hits, misses = hits.double(), misses.double()
    return _wilson(hits, misses, normal_quantile(level), level, hits + misses == 1)


def over_groups(
    share: Jackknife,
    sizes: Tensor,
    level: float,
    most: Tensor | float = math.inf,
    units: Tensor | None = None,
) -> Bounds:
    """Wilson's interval for as many independent samples as would vary this much.

    That is Korn and Graubard's (1998) effective sample size. Where the groups do not vary at
    all, as without a single mistake, that size is unknown, and `units` stands in.

    Args:
        share: A value between 0 and 1.
        sizes: How much each group adds to its denominator.
        level: The confidence.
        most: The number of samples, or Kish's count of their weights, which
            the effective size never exceeds.
        units: How many samples are known to be independent. By default, one for each group.
    """
    p, groups = share.value.clamp(0, 1), sizes.count_nonzero(0)
    size = (p * (1 - p) / share.error.square()).clamp(max=most)
    quantile = t_quantile(level, degrees_of(sizes))
    steady = (share.error == 0) | (p * (1 - p) == 0)
    size = size.where(~steady, effective_groups(sizes) if units is None else units)
    quantile = quantile.where(~steady, normal_quantile(level))
    low, high = _wilson(p * size, (1 - p) * size, quantile, level, ~steady)
    unknown = ((groups < 2) | share.error.isinf()) & ~p.isnan()
    return low.masked_fill(unknown, 0), high.masked_fill(unknown, 1)


def kish_of_weights(sizes: Tensor, weights: Tensor, samples: Tensor) -> Tensor:
    """Kish's count of the weighted samples in a denominator, to which each group adds `sizes`.

    `weights` and `samples` are each group's totals. The variance of single weights is estimated
    from that of the groups' mean weights, so the count is exact if each group is one sample.
    """
    shape = (-1, *[1] * (sizes.ndim - 1))
    means, samples = (weights / samples).nan_to_num(1).view(shape), samples.view(shape)
    held = sizes > 0
    count = (sizes / means).where(held, 0).sum(0)
    squares = samples * (means * count / sizes.sum(0) - 1).square()
    return count / (1 + squares.where(held, 0).sum(0) / held.sum(0))


def _wilson(
    hits: Tensor, misses: Tensor, z: Tensor | float, level: float, corrected: Tensor
) -> Bounds:
    total = hits + misses
    spread = z * (hits * misses / total + z**2 / 4).sqrt()

    def lower(k: Tensor) -> Tensor:
        # The usual (k + z²/2 - spread) / (n + z²), in a form that is exactly 0 at k = 0.
        usual = k.square() / (total * (k + z**2 / 2 + spread))
        # After one or two events that rules out rates which often give them. As Brown, Cai and
        # DasGupta (2001) do, take a one-sided Poisson bound there: rate^k / k! = 1 - level.
        poisson = ((torch.lgamma(k + 1) + math.log1p(-level)) / k).exp() / total
        return usual.where(~corrected | (k > 2.5), usual.minimum(poisson))

    return lower(hits), 1 - lower(misses)
