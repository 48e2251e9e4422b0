"""Scores that share a bin: whether they may differ, and what would tell them apart. On the CPU."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._schema.bins import Bins
from .._schema.options import MAX_BINS, Options
from .._scoring.histograms import FAR_OFF, binning_errors
from .._scoring.names import Name, Pick

if TYPE_CHECKING:
    from .curves import Curves

_ADVISED_BYTES = 2**30  # the most that advised bins may take

_NEARLY_ALL = 0.9  # the share of a class's own and other samples from which their bin is suspect

_NARROWEST = 2e-6  # relative to its scores; a narrower bin holds hardly a dozen float32 values

_NARROWEST_AT_ZERO = 1e-12


def warning(result: Curves, area: Pick) -> str:
    """What to say to a reader of this area. It is empty unless the value may be far off."""
    off = area.of(error_of(result, area.name)).nan_to_num(0)
    if off.max() <= FAR_OFF:
        return ""
    name = [str(area.name)]
    if not (result._is_scalar or area.name.is_single):
        position = int(off.argmax()) if area.position is None else area.position
        name.append(result._classes.names[position])
    return (
        f"Many scores share a bin, so {'/'.join(name)!r} may be off by {off.max():.2f}; "
        f"bounds() gives its range. To tell them apart, {finer_bins(result)}. If those "
        "scores are exactly equal, the value is right, and you can silence this with "
        "warnings.filterwarnings('ignore', 'Many scores share a bin')."
    )


def errors(result: Curves, histograms: Tensor) -> dict[str, Tensor]:
    """How far each area of some of the result's histograms may be off."""
    crowded = crowded_bins(histograms, result._kind.bins)
    return binning_errors(histograms, crowded, result._options.use_weights)


def error_of(result: Curves, name: Name) -> Tensor:
    """How far the bins may have moved an area."""
    area = name.score.name
    if name.is_worst:
        return error_of(result, name.unaveraged).nan_to_num(0).max()
    if name.is_group_mean:
        return result._mean_over_groups(name, partial(_errors_in_groups, result, name))
    if name.average == "micro":
        return errors(result, result._pooled[None])[area][0]
    by_class = result._binning_errors[area].masked_fill(result._areas[area].isnan(), torch.nan)
    return result._mean_over_classes(by_class, name.average)


def _errors_in_groups(result: Curves, name: Name, counts: Tensor) -> Tensor:
    """One group has too few scores to tell crowding from real ties, so all groups decide."""
    whole = result._pooled[None] if name.average == "micro" else torch.cat(list(result._chunks()))
    crowded = crowded_bins(whole, result._kind.bins).repeat(len(counts), 1)
    rows, area = counts.flatten(0, 1), name.score.name
    off = binning_errors(rows, crowded, result._options.use_weights)[area]
    has_samples = rows.sum(-1) > 0
    defined = has_samples.all(-1) if area == "auroc" else has_samples[:, 1]
    return off.where(defined, torch.nan).reshape(counts.shape[:2])


def crowded_bins(histograms: Tensor, bins: Bins) -> Tensor:
    """For each class, which bins probably hold scores that differ, and not one value many times.

    Real ties, such as votes or ratings, lie between empty bins. Crowded scores fill neighbouring
    bins or an outermost one, or nearly all of them lie in a single bin. The counts cannot prove
    which it is. Ratings beyond a range that ends on a rating pass for real ties, and only the
    report's bounds show them.
    """
    counts, flags = histograms.numpy(), histograms.bool().numpy()  # NumPy is faster with flags
    filled = flags[:, 0] | flags[:, 1]
    may_differ = filled.copy()
    may_differ[:, bins.exact] = False
    if bins.are_fitted:  # a score that is frequent has a bin of its own
        return torch.from_numpy(may_differ)
    crowded = np.zeros_like(filled)
    crowded[:, 1:] = may_differ[:, :-1]
    crowded[:, :-1] |= may_differ[:, 1:]
    fullest = counts[:, 1].argmax(-1)
    inside = counts[np.arange(len(counts)), :, fullest]
    for row in np.flatnonzero((inside >= _NEARLY_ALL * counts.sum(-1)).all(-1)):
        crowded[row, fullest[row]] |= _can_be_split(bins, fullest[row])
    for end in bins.outermost:
        for row in np.flatnonzero(may_differ[:, end]):
            crowded[row, end] |= not (bins.even and _ends_in_even_steps(filled[row], end))
    return torch.from_numpy(crowded & may_differ)


def _can_be_split(bins: Bins, index: int) -> bool:
    """Constant scores share a bin however narrow it is, so at some width the advice must end."""
    if index in (*bins.exact, *bins.outermost):
        return index in bins.outermost
    low, high = float(bins.edges[index - 1]), float(bins.edges[index])
    return high - low > (_NARROWEST_AT_ZERO if low < 0 <= high else _NARROWEST * abs(high))


def _ends_in_even_steps(filled: NDArray[np.bool_], end: int) -> bool:
    """Whether an outermost bin goes on from the next two, as the rating 5 does from 3 and 4."""
    nearest = np.sort(np.abs(np.flatnonzero(filled) - end))[:3].tolist()
    return len(nearest) == 3 and abs(nearest[2] - 2 * nearest[1]) <= 2


def looks_like_decisions(pooled: Tensor, bins: Bins) -> bool:
    """Whether there are probabilities, and all are exactly 0 or 1."""
    return bins.for_probabilities and bool(pooled.any()) and not pooled[:, 1:-1].any()


def finer_bins(result: Curves) -> str:
    """Advice on the bin that ties the largest share of pairs. Real ties come last."""
    bins, tied = result._kind.bins, []
    for chunk in result._chunks():
        shares = (chunk.double() / chunk.sum(-1, keepdim=True)).nan_to_num(0)
        # Own samples that tie with each other move only the average precision, and less so.
        pairs = shares[:, 1] * (shares[:, 0] + shares[:, 1] / 1000)
        tied.append(pairs.where(crowded_bins(chunk, bins), pairs / 10**6).sum(0))
    worst = int(torch.stack(tied).sum(0).argmax())
    return _advice(result._options, bins, result._with(selection=None)._pooled, worst)


def _advice(options: Options, bins: Bins, pooled: Tensor, worst: int) -> str:
    """What would split the bin `worst`. A new range must hold all the scores that are `pooled`."""
    if bins.are_fitted or (bins.from_logits and not options.task.thresholded):
        return _more_bins(options)  # a softmax ranks other scores than the logits that were given
    instead = " in place of from_logits" if bins.from_logits else ""
    if worst in (*bins.outermost, *bins.exact):
        if bins.for_probabilities:
            return "pass logits with from_logits=True"
        return f"pass a wider score_range that holds all scores{instead}"

    filled, edges = pooled.any(0).nonzero()[:, 0], torch.from_numpy(bins.edges)
    low, high = edges[max(int(filled[0]) - 1, 0)].item(), edges[filled[-1]].item()
    if not (high - low) / len(bins) < (edges[worst] - edges[worst - 1]) / 4:
        return _more_bins(options)
    margin = (high - low) / 32  # so that no score lies in one of the two open-ended bins
    low, high = low - margin, high + margin
    digits = 3 + max(0, math.ceil(math.log10(max(-low, high) / (high - low))))
    return f"pass score_range=({low:.{digits}g}, {high:.{digits}g}){instead}"


def _more_bins(options: Options) -> str:
    """Up to 32 times as many, if they fit."""
    assert options.bins is not None
    fitting = _ADVISED_BYTES // (16 * options.num_classes * (options.num_groups or 1))
    count = min(32 * options.bins, MAX_BINS, 1 << max(fitting.bit_length() - 1, 0))
    return f"pass bins={count}" if count > options.bins else "spread the scores further apart"
