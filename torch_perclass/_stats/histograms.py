"""What follows from two histograms of a score. They are shaped (..., 2, bins): others, then own.

Each bin is one tie, and a value is NaN without the samples that it needs.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .devices import running_total, to_float

_SLACK = 1e-12  # for rounding, so that bounds are certain


def _own_bins(histograms: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From the highest score down: each bin's own and other samples, and those down to it."""
    falling = histograms.flip(-1)
    (others, own), (fp, tp) = to_float(falling).unbind(-2), running_total(falling).unbind(-2)
    return own, others, tp, fp


def areas(histograms: Tensor) -> dict[str, Tensor]:
    own, others, tp, fp = _own_bins(histograms)
    positives, negatives = tp[..., -1], fp[..., -1]
    behind = (torch.sub(fp, others, alpha=0.5).mul_(own)).sum(-1)  # pairs in the wrong order
    precision = (tp / (tp + fp)).mul_(own).nansum(-1)
    return {
        "auroc": (1 - behind / (positives * negatives)).clamp_(0, 1),
        "average_precision": (precision / positives).clamp_(max=1),
    }


def bounds(histograms: Tensor, name: str, weighted: bool) -> Tensor:
    """The values for the worst and the best order within each bin, on a last axis."""
    own, others, tp, fp = _own_bins(histograms)
    positives, negatives = tp[..., -1], fp[..., -1]
    if name == "auroc":
        low, high = (1 - (own * x).sum(-1) / (positives * negatives) for x in (fp, fp - others))
    else:
        # At best a bin's own samples come first and tie, so all get the precision of the last.
        high = (own * tp / (tp + (fp - others).clamp(min=0))).nansum(-1) / positives
        # At worst they come last, one by one. Weights may split into steps of any size, so after
        # the first sample the sum of the rising precisions is bounded by their integral.
        first = own.clamp(max=0 if weighted else 1)
        before, rest = (tp - own).clamp(min=0) + first, own - first
        lost = first * fp / (before + fp) + fp * (rest / (before + fp)).log1p()
        low = 1 - lost.nansum(-1) / positives
    return torch.stack([low - _SLACK, high + _SLACK], -1).clamp(0, 1)


def delong_error(histograms: Tensor) -> Tensor:
    """The standard error of the AUROC, after DeLong, DeLong and Clarke-Pearson (1988)."""
    own, others, tp, fp = _own_bins(histograms)

    def variance(samples: Tensor, opposite: Tensor, down_to: Tensor) -> Tensor:
        """Of the mean share of the opposite samples that lie above one of these."""
        count = samples.sum(-1, keepdim=True)
        above = (down_to - opposite / 2) / down_to[..., -1:]
        spread = above - (samples * above).sum(-1, keepdim=True) / count
        error = (samples * spread.square()).sum(-1, keepdim=True) / (count * (count - 1))
        return error.masked_fill(count < 2, torch.nan)[..., 0]

    return (variance(own, others, fp) + variance(others, own, tp)).sqrt()


def brier(histograms: Tensor, probabilities: Tensor) -> Tensor:
    squares = torch.stack([probabilities, 1 - probabilities]).square()
    return (histograms * squares).sum((-2, -1)) / histograms.sum((-2, -1))


def reliability(
    histograms: Tensor, starts: Tensor, middles: Tensor, bins: int
) -> tuple[Tensor, ...]:
    """For even bins of the probability: the share of samples, their mean, and their frequency."""
    # A fine bin goes where it starts, so a score on an even bin's edge belongs to the bin below.
    coarse = (starts * bins).long().clamp(max=bins - 1)
    others, own = to_float(histograms)
    samples = others + own
    sums = torch.stack([samples, samples * middles, own])
    total, claimed, found = sums.new_zeros(3, bins).index_add_(1, coarse, sums)
    return total / total.sum(), claimed / total, found / total
