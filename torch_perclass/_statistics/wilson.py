"""Wilson's interval, for independent samples and for samples in groups."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .distributions import Bounds, normal_quantile, t_quantile
from .jackknife import Jackknife, Sizes


def over_samples(hits: Tensor, misses: Tensor, level: float) -> Bounds:
    """Wilson's interval as published, but for a single sample, where it covers only 79%."""
    hits, misses = hits.double(), misses.double()
    return _wilson(hits, misses, normal_quantile(level), level, hits + misses == 1)


def over_groups(
    share: Jackknife,
    sizes: Sizes,
    level: float,
    most: Tensor | float = math.inf,
    units: Tensor | None = None,
) -> Bounds:
    """Wilson's interval for as many independent samples as would vary this much.

    That is Korn and Graubard's (1998) effective sample size. Where the groups do not vary at
    all, as without a single mistake, that size is unknown, and `units` stands in.

    Args:
        share: A value between 0 and 1.
        sizes: How the groups share its denominator.
        level: The confidence.
        most: The number of samples, or Kish's count of their weights, which
            the effective size never exceeds.
        units: How many samples are known to be independent. By default, one for each group.
    """
    p = share.value.clamp(0, 1)
    size = (p * (1 - p) / share.error.square()).clamp(max=most)
    quantile = t_quantile(level, sizes.degrees)
    steady = (share.error == 0) | (p * (1 - p) == 0)
    size = size.where(~steady, sizes.effective if units is None else units)
    quantile = quantile.where(~steady, normal_quantile(level))
    low, high = _wilson(p * size, (1 - p) * size, quantile, level, ~steady)
    unknown = ((sizes.held < 2) | share.error.isinf()) & ~p.isnan()
    return low.masked_fill(unknown, 0), high.masked_fill(unknown, 1)


class Weights(NamedTuple):
    """What each set of weighted samples holds."""

    sums: Tensor
    samples: Tensor
    are_units: bool = False  # whether each sample is independent

    def kish(self, sizes: Tensor, units: Tensor | None = None) -> Tensor:
        """Kish's count of the weights in a denominator, to which each set adds `sizes`.

        A few heavy samples vary more than a test set shows, so this caps its effective size. The
        variance of single weights is estimated from that of the sets' mean weights, which is exact
        if each set is one sample. `units` is the count of the independent units, if it is known.
        """
        if self.are_units and units is not None:
            return units
        shape, held = (-1, *[1] * (sizes.ndim - 1)), sizes > 0
        samples, means = self.samples.view(shape), (self.sums / self.samples).view(shape)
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
