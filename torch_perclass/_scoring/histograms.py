"""Areas, their errors and calibration, from two histograms of a class's score.

The histograms are shaped (..., 2, bins): first the other samples, then the class's own. The scores
in a bin count as tied. A value is NaN if the samples that it needs are missing.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from .._schema.backend import running_total, to_float

AREAS = ("auroc", "average_precision")
FAR_OFF = 0.02  # the error of an area from which its value cannot be trusted
_SLACK = 1e-12  # for rounding, so that bounds are certain


def _falling_bins(histograms: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From the highest score down: each bin's own and other samples, and those down to it."""
    # An accelerator may lack float64, so there the sums are taken of the integers.
    falling = (histograms.double() if histograms.is_cpu else histograms).flip(-1)
    (others, own), (fp, tp) = to_float(falling).unbind(-2), running_total(falling).unbind(-2)
    return own, others, tp, fp


def _own_bins(histograms: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As `_falling_bins`. The CPU skips bins without own samples, which add nothing to an area."""
    if not histograms.is_cpu:  # picking bins would wait for the device
        return _falling_bins(histograms)
    size = histograms.shape[-1]
    has_own = (histograms.numpy()[..., 1, :] != 0).reshape(-1, size).any(0)
    has_own[0] = True  # the lowest bin gives the totals
    kept = np.flatnonzero(has_own[::-1])
    falling = histograms.flip(-1)
    inside = torch.from_numpy(falling.numpy().take(kept, -1)).double()
    down_to = torch.from_numpy(falling.cumsum(-1).numpy().take(kept, -1)).double()
    (others, own), (fp, tp) = inside.unbind(-2), down_to.unbind(-2)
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


def bounds(histograms: Tensor, name: str, weighted: bool, tied: Tensor | None = None) -> Tensor:
    """The values for the worst and the best order within each bin, on a last axis.

    `tied` marks the bins that are known to hold a single value, and so to have no order.
    """
    own, others, tp, fp = _own_bins(histograms) if tied is None else _falling_bins(histograms)
    positives, negatives = tp[..., -1], fp[..., -1]
    tied = own.new_zeros((), dtype=torch.bool) if tied is None else tied.flip(-1)
    if name == "auroc":
        above = fp - others * tied / 2, fp - others + others * tied / 2
        low, high = (1 - (own * x).sum(-1) / (positives * negatives) for x in above)
    else:
        lost, best = _precisions(own, others, tp, fp, weighted)
        lost, best = (x.where(~tied, own * y / (tp + fp)) for x, y in ((lost, fp), (best, tp)))
        low, high = 1 - lost.nansum(-1) / positives, best.nansum(-1) / positives
    return torch.stack([low - _SLACK, high + _SLACK], -1).clamp(0, 1)


def _precisions(
    own: Tensor, others: Tensor, tp: Tensor, fp: Tensor, weighted: bool
) -> tuple[Tensor, Tensor]:
    """Summed over each bin's own samples: 1 - precision at worst, and the precision at best."""
    # At best a bin's own samples come first and tie, so all get the precision of the last.
    best = own * tp / (tp + (fp - others).clamp(min=0))
    # At worst they come last, one by one. Weights may split into steps of any size, so after
    # the first sample the sum of the rising precisions is bounded by their integral.
    first = own.clamp(max=0 if weighted else 1)
    before, rest = (tp - own).clamp(min=0) + first, own - first
    return first * fp / (before + fp) + fp * (rest / (before + fp)).log1p(), best


def binning_errors(histograms: Tensor, crowded: Tensor, weighted: bool) -> dict[str, Tensor]:
    """How far each class's areas may be off, if only the scores in its crowded bins differ."""
    counts, size = histograms.numpy(), histograms.shape[-1]  # NumPy picks from arrays much faster
    # One sample has no order. Weights do not tell one from many, unless both kinds are there.
    several = counts[:, 0] > 0 if weighted else (counts[:, 0] > 0) | (counts[:, 1] > 1)
    chosen = np.flatnonzero(crowded.numpy() & several & (counts[:, 1] > 0))
    if not len(chosen):
        return dict.fromkeys(AREAS, torch.zeros(len(counts), dtype=torch.float64, device="cpu"))
    rows = chosen // size
    cells = chosen + size * np.stack([rows, rows + 1])  # of the other samples, and of the own
    up_to = histograms.cumsum(-1).numpy()
    totals, inside = up_to[..., -1].T, counts.take(cells)
    down_to = totals.take(rows, 1) - up_to.take(cells) + inside
    others, own = torch.from_numpy(inside).double()
    fp, tp = torch.from_numpy(down_to).double()
    negatives, positives = torch.from_numpy(totals).double()
    lost, best = _precisions(own, others, tp, fp, weighted)
    tied = own * tp / (tp + fp)
    each = torch.stack([own * others / 2, tied - (own - lost.nan_to_num(0)), best - tied])
    pairs, down, up = each.new_zeros(3, len(histograms)).index_add_(1, torch.from_numpy(rows), each)
    errors = pairs / (positives * negatives), down.maximum(up) / positives
    return {name: error.nan_to_num(0) for name, error in zip(AREAS, errors, strict=True)}


def delong_error(histograms: Tensor) -> Tensor:
    """The standard error of the AUROC, after DeLong, DeLong and Clarke-Pearson (1988)."""
    own, others, tp, fp = _falling_bins(histograms)

    def variance(samples: Tensor, opposite: Tensor, down_to: Tensor) -> Tensor:
        """The variance of the mean, over `samples`, of the share of `opposite` that lie above."""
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
    others, own = to_float(histograms).unbind(-2)
    samples = others + own
    sums = torch.stack([samples, samples * middles, own])
    total, claimed, found = sums.new_zeros(*sums.shape[:-1], bins).index_add_(-1, coarse, sums)
    return total / total.sum(-1, keepdim=True), claimed / total, found / total


def calibration_error(share: Tensor, claimed: Tensor, found: Tensor) -> Tensor:
    """The expected calibration error, from the three values that `reliability` returns."""
    return (share * (claimed - found).abs().nan_to_num(0)).sum(-1)
