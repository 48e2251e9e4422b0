"""Our own corrections to intervals, for what resampling cannot show.

Each gives a signed shift. `widened` moves the bound on that side by so much, and leaves the other.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._scoring.names import Name
from .._scoring.tables import Tables
from .distributions import Bounds
from .jackknife import Estimate, Jackknife

_FAR_OUT = 10  # standard deviations, beyond which no unseen group is taken to lie


def widened(bounds: Bounds, *shifts: Tensor) -> Bounds:
    low, high = bounds
    for shift in shifts:
        low, high = low + shift.clamp(max=0), high + shift.clamp(min=0)
    return low, high


def widened_share(estimate: Estimate, *shifts: Tensor) -> Estimate:
    """As `widened`, for a value between 0 and 1."""
    low, high = widened((estimate.low, estimate.high), *shifts)
    return estimate._replace(low=low.clamp(min=0), high=high.clamp(max=1))


def bias_of_bootstrap(draws: Tensor, estimate: Tensor) -> Tensor:
    """Over many small classes the noise of an average cancels, and its bias does not.

    The draws lie as far from the estimate as that lies from the truth, so plain percentiles miss
    it twice over. With a few samples per class the draws understate the bias, so it counts thrice.
    """
    return -3 * (draws.nanmean() - estimate).nan_to_num(0, 0, 0)


def bias_of_jackknife(jackknife: Jackknife) -> Tensor:
    """The same bias, by Quenouille's estimate."""
    return -((jackknife.groups - 1) * (jackknife.mean - jackknife.value)).nan_to_num(0, 0, 0)


def bias_of_areas(jackknife: Jackknife) -> Tensor:
    """With a handful of positives, the jackknife sees only half of average precision's bias."""
    return 2 * bias_of_jackknife(jackknife)


def absent_class(tables: Tables, name: Name) -> Tensor:
    """How far a macro average would move if a class that is only predicted had a recall of 1.

    A rare class is often missing from a test set by chance, and no resampling brings it back.
    """
    counts = tables.counts.map(Tensor.double)
    is_absent = tables.narrow((counts.tp + counts.fn == 0) & (counts.fp > 0))
    indices = tables.narrow(torch.arange(len(counts.tp), device="cpu"))
    absent = indices[is_absent & tables.not_ignored()]
    if name.average != "macro" or not len(absent):
        return counts.tp.new_zeros(())
    tp = counts.tp.clone()
    tp[absent[0]] = 1e-12 * counts.fp[absent[0]]  # too little to move any other value
    return (tables.with_counts(counts._replace(tp=tp))[name] - tables[name]).nan_to_num(0, 0, 0)


def unseen_failure(mean: Jackknife) -> Tensor:
    """How far a mean over groups, between 0 and 1, would move with one more at the far end.

    A few dozen images often lack the rare one on which the model fails outright.
    """
    far = _FAR_OUT * mean.error * mean.groups.sqrt()
    to_far_end = (mean.value < 0.5).double() - mean.value
    return to_far_end.clamp(-far, far) / (mean.groups + 1)
