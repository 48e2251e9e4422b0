"""The score interval of an AUROC."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .distributions import Bounds, boundary, normal_quantile, t_quantile
from .jackknife import Jackknife, sizes_of


def over_samples(area: Tensor, error: Tensor, sizes: Tensor, level: float) -> Bounds:
    """`error` is DeLong's, and `sizes` has the negatives and the positives on its last axis."""
    return _score_interval(area, error, sizes.double(), normal_quantile(level))


def over_groups(
    area: Jackknife, delong: Tensor, sizes: Tensor, fewest: Tensor, level: float
) -> Bounds:
    """As `over_samples`, with each group's sizes.

    The more the groups vary, the less their samples count, but they count as at least `fewest`.
    """
    design_effect = (area.error / delong).square().clamp(min=1).nan_to_num(math.inf, math.inf)
    effective = (sizes.sum(0) / design_effect[..., None]).maximum(fewest)
    quantile = t_quantile(level, sizes_of(sizes).degrees.amin(-1))
    quantile = quantile.where(area.error > 0, normal_quantile(level))
    low, high = _score_interval(area.value, area.error, effective, quantile)
    unknown = area.error.isinf() & ~area.value.isnan()
    return low.masked_fill(unknown, 0), high.masked_fill(unknown, 1)


def _score_interval(area: Tensor, error: Tensor, sizes: Tensor, quantile: Tensor | float) -> Bounds:
    """Every θ that lies within so many of its own standard errors of the area.

    Their shape over θ is Newcombe's (2006), and their scale follows the estimated error. A small
    estimate is trusted only as far as enough samples are misranked to bear it out.
    """
    negatives, positives = sizes.unbind(-1)
    rest = (positives + negatives) / 2 - 1

    def variance(theta: Tensor) -> Tensor:
        pairs = 1 + rest * ((1 - theta) / (2 - theta) + theta / (1 + theta))
        return theta * (1 - theta) * pairs / (positives * negatives)

    ratio = (error.square() / variance(area)).where(error > 0, 1)
    misranked = 2 * sizes.amin(-1) * area.minimum(1 - area)
    scale = quantile**2 * ratio.maximum((misranked * ratio + 3) / (misranked + 3))

    def holds(theta: Tensor) -> Tensor:
        return (area - theta).square() <= scale * variance(theta)

    low, high = boundary(holds, area, torch.stack([0 * area, 0 * area + 1]))
    return low, high
