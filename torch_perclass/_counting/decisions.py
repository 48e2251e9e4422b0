"""Decides for each sample of a batch which cell it counts in, or why it is not counted.

Nothing here reads a value back, so it runs on every device and compiles.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._inputs.batch import Batch
from .._inputs.tensors import widen
from .._schema.backend import Backend, has_nan, widest_float
from .._schema.faults import Fault
from .._schema.layout import IGNORED, TALLIES, Layout, Merge
from .._schema.options import OVERSHOOT, Options
from . import host
from .labels import IntegerLabels, equals, to_int64
from .tuning import KEPT_RANGE, RANK_CHUNK


class Constants:
    """The small tensors that counting needs. Sending them in each update would wait for a GPU."""

    def __init__(
        self, options: Options, dtype: torch.dtype, device: torch.device, lookups: Any
    ) -> None:
        self.lookups = lookups  # from `Kind.lookups`
        self.one = torch.ones((), dtype=dtype, device=device)
        cutoffs = torch.tensor(options.cutoffs, dtype=widest_float(device), device=device)
        self.cutoffs = cutoffs.squeeze(0)
        integers = options.labels is not None and not options.text_labels
        self.labels = IntegerLabels(options, device) if integers or options.group_ids else None
        kept = 0 if device.type == "cpu" else KEPT_RANGE
        self._range = torch.arange(kept, dtype=torch.int32, device=device)

    def arange(self, stop: int, backend: Backend) -> Tensor:
        """0 to `stop` - 1 as int32, if possible without an operation on the device."""
        if backend.compiled or stop > len(self._range):
            return torch.arange(stop, dtype=torch.int32, device=self.one.device)
        return self._range[:stop]


ROW_TOLERANCE = 0.02  # how far a soft target's sum may lie from 1; bfloat16 needs 0.004
_PROBABILITIES = (-OVERSHOOT, 1 + OVERSHOOT)
_PROBABILITIES_32 = torch.tensor(_PROBABILITIES, dtype=torch.float32, device="cpu").tolist()

Reasons = list[tuple[int, Tensor]]  # why samples are not counted: a tally's place, and their mask


class Verdict:
    """The place of each sample, after its weight, its group and the mask have been checked too.

    A sample goes to only one tally. The mask is looked at first, then the reasons that are already
    in `place`, and last the weight and the group.
    """

    def __init__(self, batch: Batch, layout: Layout, place: Tensor) -> None:
        self.weight: Tensor | None = None  # 0 in place of an invalid one
        self.group: Tensor | None = None  # num_groups in place of an invalid one
        self.present = batch.mask  # where the mask leaves a sample in
        self._counted: Tensor | None = None
        if batch.weight is not None:
            weight = batch.weight.double()
            bad = ~((weight >= 0) & (weight < math.inf))
            place.masked_fill_(bad & (place >= TALLIES), int(Fault.WEIGHT_VALUE))
            self.weight = weight.masked_fill(bad, 0)
        if batch.group is not None:
            self.group = group_indices(batch.group, layout.groups)
            # Send samples with an invalid group to their tally; an earlier fault wins. The cap,
            # end - group * width, is that tally for an invalid group, and lies past every place
            # for a valid one. This takes half as many operations as a masked fill.
            end = layout.groups * layout.width + Fault.GROUP_VALUE.value
            place = place.minimum(torch.rsub(self.group, end, alpha=layout.width))
        if batch.mask is not None and batch.mask.dtype != torch.bool:
            place.masked_fill_(batch.mask != 1, int(Fault.MASK_VALUE))
            self.present = batch.mask != 0
        self.place = place  # in a group's block: a tally if below TALLIES, and else a cell

    def counted(self) -> Tensor:
        """Which samples go to a cell."""
        if self._counted is None:
            in_cell = self.place >= TALLIES
            self._counted = in_cell if self.present is None else in_cell.logical_and_(self.present)
        return self._counted

    def amounts(self, one: Tensor) -> Tensor:
        """What each sample adds at its place: its weight to a cell, 1 to a tally, 0 if masked."""
        unweighted = one if self.present is None else self.present
        if self.weight is None:
            return unweighted
        return torch.where(self.counted(), self.weight, unweighted)

    def weigh(self, flags: Tensor) -> Tensor:
        """The flags times each sample's weight, if there are weights."""
        return flags if self.weight is None else flags * self.weight


def decide(
    batch: Batch, options: Options, constants: Constants, backend: Backend
) -> tuple[Tensor, Tensor, Reasons]:
    """Each sample's true and predicted class, always in range, and the reasons not to count it."""
    reasons: Reasons = []
    target = true_class(batch, options, backend, reasons)
    if batch.axis is not None:
        scores, axis, k = batch.preds, batch.axis, options.top_k
        is_hit = None if k == 1 else _rank(scores, axis, target, backend) < k
        best, is_nan = best_class(scores, axis, backend)
        reasons.append((Fault.PREDS_NAN, is_nan))
        # The target stands for the prediction wherever it is among the `top_k` best classes.
        pred = best.int() if is_hit is None else torch.where(is_hit, target, best.int())
    elif options.task.thresholded and batch.preds.is_floating_point():
        # In half precision the threshold would be rounded, and might cross a score.
        scores = widen(batch.preds)
        reasons += score_faults(scores, None, not options.from_logits)
        pred = (scores > constants.cutoffs.to(scores.dtype)).int()
    else:
        faults = Fault.PREDS_FRACTION, Fault.PREDS_RANGE
        pred = _label_indices(batch.preds, options.num_labels, *faults, reasons)
    return target, pred, reasons


def place_of(cell: Tensor, reasons: Reasons) -> Tensor:
    """The place of each sample's cell, or of its tally. With several reasons, the first counts."""
    place = cell + TALLIES
    for slot, where in reversed(reasons):
        place.masked_fill_(where, int(slot))
    return place


def best_class(scores: Tensor, axis: int, backend: Backend) -> tuple[Tensor, Tensor]:
    """The first index of the highest score, and where a score is NaN."""
    if backend.reads_back:
        index = torch.from_numpy(host.argmax.argmax(scores, axis))
        return index.clamp(min=0), index < 0
    highest, index = scores.max(axis)
    return index, has_nan(scores, axis, highest)


def true_class(batch: Batch, options: Options, backend: Backend, reasons: Reasons) -> Tensor:
    """The target as int32, clamped into range. Ignored and invalid ones are added to `reasons`.

    A target that is `ignore_index` is ignored, even if it is out of range.
    """
    if not batch.is_soft():
        if (ignored := equals(batch.target, options.ignored_code)) is not None:
            reasons.append((IGNORED, ignored))
        faults = Fault.TARGET_FRACTION, Fault.TARGET_RANGE
        return _label_indices(batch.target, options.num_labels, *faults, reasons)
    rows, axis = batch.target, batch.axis or 0  # the likeliest class counts
    rows = widen(rows) if rows.is_floating_point() else rows.float()
    low, _ = _range_of_probabilities(rows.dtype)
    sound = ((rows.sum(axis) - 1).abs() <= ROW_TOLERANCE) & (rows.amin(axis) >= low)
    reasons.append((Fault.TARGET_ROW, ~sound))
    target = best_class(rows, axis, backend)[0].int()
    if options.ignored_class is not None:
        reasons.append((IGNORED, target == options.ignored_class))
    return target


def score_faults(scores: Tensor, axis: int | None, are_probabilities: bool) -> Reasons:
    """The faults of each sample's score, or of its scores along an axis."""
    highest = scores if axis is None else scores.amax(axis)
    is_nan = scores.isnan() if axis is None else has_nan(scores, axis, highest)
    reasons: Reasons = [(Fault.PREDS_NAN, is_nan)]
    if are_probabilities:
        highest = widen(highest)
        lowest = highest if axis is None else widen(scores.amin(axis))
        low, high = _range_of_probabilities(highest.dtype)
        reasons.append((Fault.PREDS_PROBABILITY, (lowest < low) | (highest > high)))
    return reasons


def _range_of_probabilities(dtype: torch.dtype) -> Sequence[float]:
    """Its ends, rounded to the dtype. Other devices round them to compare, but XLA does not."""
    return _PROBABILITIES_32 if dtype == torch.float32 else _PROBABILITIES


def _label_indices(
    given: Tensor, limit: int, fraction: Fault, outside: Fault, reasons: Reasons
) -> Tensor:
    """The labels as int32, clamped to 0 to `limit` - 1. Invalid ones are added to `reasons`."""
    if given.dtype == torch.bool and limit >= 2:
        return given.int()
    if given.is_floating_point():
        given = widen(given)
        reasons.append((fraction, given != given.floor()))
    whole = to_int64(given)
    clamped = whole.clamp(0, limit - 1)
    reasons.append((outside, clamped != whole))
    return clamped.int()


def group_indices(given: Tensor, groups: int) -> Tensor:
    """The groups as int64, with `groups` in place of an invalid one."""
    given = widen(given)
    whole = to_int64(given)
    if given.is_floating_point():
        whole.masked_fill_(given != given.floor(), -1)
    return whole.clamp(-1, groups).remainder_(groups + 1)


def _rank(scores: Tensor, axis: int, target: Tensor, backend: Backend) -> Tensor:
    """How many classes rank ahead of the target. Unlike topk, ties break the same on any device."""
    own = target.unsqueeze(axis)
    own_score = scores.gather(axis, own.long())
    classes = torch.arange(scores.shape[axis], dtype=torch.int32, device=scores.device)
    classes = classes.view(-1, *[1] * (scores.ndim - axis - 1))
    # To save memory, compare a large batch a few classes at a time. Compiled code is fused instead.
    chunks = 1 if backend.compiled else min(32, 1 + scores.numel() // RANK_CHUNK)
    rank = torch.zeros_like(target, dtype=torch.int16 if len(classes) < 2**15 else torch.int32)
    for part, indices in zip(scores.chunk(chunks, axis), classes.chunk(chunks), strict=True):
        ahead = (part > own_score) | ((part == own_score) & (indices < own))
        rank += ahead.sum(axis, dtype=rank.dtype)
    return rank


# What a batch adds. Each sample adds to its cell or to a tally, so the work grows with the size of
# the batch, and not with that of the counts.


class Addition(NamedTuple):
    """Amounts to merge into the counts. They broadcast to the shape of `at`."""

    at: Tensor  # places in the block of each sample's group; `State.flatten` makes slots of them
    amounts: Tensor
    merge: Merge  # torch 2.4 could not compile a default here


class Additions(NamedTuple):
    """All that a batch adds. Each sample adds its weight, or 1, at its place in the verdict."""

    verdict: Verdict
    # Further additions, such as a false positive. Their amount is 0 for an uncounted sample.
    others: Sequence[Addition] = ()
    samples: Tensor | None = None  # flags to tally as samples; by default, `verdict.counted()`
