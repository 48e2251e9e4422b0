"""Our own corrections to intervals, for what resampling cannot show.

Each gives a signed shift. `widened_share` moves the bound on that side by so much.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._scoring.names import Name
from .._scoring.tables import Tables
from .jackknife import Jackknife, Spread

_FAR_OUT = 10  # standard deviations, beyond which no unseen group is taken to lie


def widened_share(spread: Spread, *shifts: Tensor) -> Spread:
    """For a value between 0 and 1."""
    low, high = spread.low, spread.high
    for shift in shifts:
        low, high = low + shift.clamp(max=0), high + shift.clamp(min=0)
    return spread._replace(low=low.clamp(min=0), high=high.clamp(max=1))


def bias_of_jackknife(jackknife: Jackknife) -> Tensor:
    """Over many small classes the noise of an average cancels, and its bias does not.

    This is Quenouille's estimate of that bias.
    """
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
