"""Scores that share a bin: whether they may differ, and what would tell them apart. On the CPU."""

from __future__ import annotations

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._schema.bins import Bins
from .._schema.option_rules import MAX_BINS
from .._schema.options import Options

_ADVISED_BYTES = 2**30  # the most that advised bins may take


def crowded_bins(histograms: Tensor, bins: Bins) -> Tensor:
    """For each class, which bins probably hold scores that differ, and not one value many times.

    Real ties, such as votes or ratings, lie between empty bins. Crowded scores fill neighbouring
    bins, an outermost one, or a single one.
    """
    flags = histograms.bool().numpy()  # NumPy is several times as fast with flags
    filled = flags[:, 0] | flags[:, 1]
    mixable = filled.copy()
    mixable[:, bins.exact] = False
    crowded = np.zeros_like(filled)
    crowded[:, 1:] = mixable[:, :-1]
    crowded[:, :-1] |= mixable[:, 1:]
    crowded[[np.count_nonzero(row) == 1 for row in filled]] = True
    for end in bins.outermost:
        for row in np.flatnonzero(mixable[:, end]):
            crowded[row, end] |= not (bins.even and _ends_in_even_steps(filled[row], end))
    return torch.from_numpy(crowded & mixable)


def _ends_in_even_steps(filled: NDArray[np.bool_], end: int) -> bool:
    """Whether an outermost bin goes on from the next two, as the rating 5 does from 3 and 4."""
    nearest = np.sort(np.abs(np.flatnonzero(filled) - end))[:3].tolist()
    return len(nearest) == 3 and abs(nearest[2] - 2 * nearest[1]) <= 2


def looks_like_decisions(pooled: Tensor, bins: Bins) -> bool:
    """Whether there are probabilities, and all are exactly 0 or 1."""
    return bins.for_probabilities and bool(pooled.any()) and not pooled[:, 1:-1].any()


def advice(options: Options, bins: Bins, pooled: Tensor, worst: int) -> str:
    """What would split the bin `worst`. A new range must hold all the scores that are `pooled`."""
    if bins.from_logits and not options.task.thresholded:
        return _more_bins(options)  # the scores that are ranked are not the logits that were given
    instead = " in place of from_logits" if bins.from_logits else ""
    if worst in (*bins.outermost, *bins.exact):
        if bins.for_probabilities:
            return "pass logits with from_logits=True"
        return f"pass a wider score_range that holds all scores{instead}"

    filled, edges = pooled.any(0).nonzero()[:, 0], torch.from_numpy(bins.edges)
    low, high = edges[max(int(filled[0]) - 1, 0)].item(), edges[filled[-1]].item()
    if not (high - low) / len(bins) < (edges[worst] - edges[worst - 1]) / 4:
        return _more_bins(options)
    digits = 3 + max(0, math.ceil(math.log10(max(-low, high) / (high - low))))
    return f"pass score_range=({low:.{digits}g}, {high:.{digits}g}){instead}"


def _more_bins(options: Options) -> str:
    """Up to 32 times as many, if they fit."""
    assert options.bins is not None
    fitting = _ADVISED_BYTES // (16 * options.num_classes * (options.num_groups or 1))
    count = min(32 * options.bins, MAX_BINS, 1 << max(fitting.bit_length() - 1, 0))
    return f"pass bins={count}" if count > options.bins else "spread the scores further apart"
