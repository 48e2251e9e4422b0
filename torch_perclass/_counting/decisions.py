"""A batch to a verdict on each sample: the cell that it counts in, or why it is not counted.

Nothing here reads a value back, so it runs on every device and compiles.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .._schema.faults import MISSING, OVERSHOOT, Example, Fault, InvalidInputError, describe
from .._schema.layout import IGNORED, TALLIES, Layout
from .._schema.options import Options
from .batch import Batch
from .constants import Constants
from .tensors import equals, widen
from .tuning import RANK_BLOCK

ROW_TOLERANCE = 0.02  # how far a soft target's sum may lie from 1; bfloat16 needs 0.004

Reasons = list[tuple[int, Tensor]]  # a tally's slot, and the samples that go there
BestClass = Callable[[Tensor, int], tuple[Tensor, Tensor]]


class Verdict(NamedTuple):
    place: Tensor  # in a group's block: a tally if below TALLIES, and else a cell
    pred: Tensor | None  # the predicted class, or for curves each score's slot; always in range
    present: Tensor | None  # where the mask leaves a sample in
    weight: Tensor | None  # finite whatever the place
    group: Tensor | None  # num_groups in place of an invalid one

    def counted(self) -> Tensor:
        in_cell = self.place >= TALLIES
        return in_cell if self.present is None else in_cell.logical_and_(self.present)


def best_class(scores: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The first index of the highest score, and where a score is NaN."""
    highest, index = scores.max(axis)
    return index, highest.isnan()


def by_rules(
    batch: Batch, layout: Layout, constants: Constants, best: BestClass
) -> tuple[Tensor, Tensor]:
    """Each sample's place as its target and prediction decide it, and the predicted class."""
    options = layout.options
    reasons: Reasons = []
    target = true_class(batch, options, best, reasons)
    if batch.axis is not None:
        pred = _ranked(batch.preds, batch.axis, target, options.top_k, best, reasons)
    elif options.task.thresholded and batch.preds.is_floating_point():
        # Compared in half precision, the threshold would be rounded, perhaps past a score.
        scores = widen(batch.preds)
        reasons += score_faults(scores, scores, not options.from_logits)
        pred = (scores > constants.cutoffs.to(scores.dtype)).int()
    else:
        faults = Fault.PREDS_FRACTION, Fault.PREDS_RANGE
        pred = _labels(batch.preds, options.num_labels, *faults, reasons)
    return place_of(layout.cell(target, pred), reasons), pred


def place_of(cell: Tensor, reasons: Reasons) -> Tensor:
    """A sample with several reasons not to count is tallied under the first."""
    place = cell + TALLIES
    for slot, where in reversed(reasons):
        place.masked_fill_(where, int(slot))
    return place


def finish(batch: Batch, layout: Layout, place: Tensor, pred: Tensor | None) -> Verdict:
    """Apply the keywords. A bad weight or group yields to other reasons; a mask outranks all."""
    present = weight = group = None
    if batch.weight is not None:
        weight = batch.weight.double()
        bad = ~((weight >= 0) & (weight < math.inf))
        place.masked_fill_(bad & (place >= TALLIES), int(Fault.WEIGHT_VALUE))
        weight = weight.masked_fill(bad, 0)
    if batch.group is not None:
        group = _groups(batch.group, layout.groups)
        # The room left after a group's start is a whole block, or for an invalid group the
        # tallies up to its fault. This takes half the operations of a fill.
        room = torch.rsub(
            group, layout.groups * layout.width + Fault.GROUP_VALUE.value, alpha=layout.width
        )
        place = place.minimum(room)
    if (present := batch.mask) is not None and present.dtype != torch.bool:
        place.masked_fill_(present != 1, int(Fault.MASK_VALUE))
        present = present != 0
    return Verdict(place, pred, present, weight, group)


def true_class(batch: Batch, options: Options, best: BestClass, reasons: Reasons) -> Tensor:
    """The target as int32, in range whatever it was. `ignore_index` outranks any fault."""
    if not batch.is_soft():
        if (ignored := equals(batch.target, options.ignored_code)) is not None:
            reasons.append((IGNORED, ignored))
        faults = Fault.TARGET_FRACTION, Fault.TARGET_RANGE
        return _labels(batch.target, options.num_labels, *faults, reasons)
    rows, axis = batch.target, batch.axis or 0  # the likeliest class counts
    rows = widen(rows) if rows.is_floating_point() else rows.float()
    sound = ((rows.sum(axis) - 1).abs() <= ROW_TOLERANCE) & (rows.amin(axis) >= -OVERSHOOT)
    reasons.append((Fault.TARGET_ROW, ~sound))
    target = best(rows, axis)[0].int()
    if options.ignored_class is not None:
        reasons.append((IGNORED, target == options.ignored_class))
    return target


def score_faults(lowest: Tensor, highest: Tensor, probabilities: bool) -> Reasons:
    reasons: Reasons = [(Fault.PREDS_NAN, highest.isnan())]
    if probabilities:
        reasons.append((Fault.PREDS_PROBABILITY, (lowest < -OVERSHOOT) | (highest > 1 + OVERSHOOT)))
    return reasons


def _labels(given: Tensor, limit: int, fraction: Fault, outside: Fault, reasons: Reasons) -> Tensor:
    """Whole numbers below `limit`."""
    if given.dtype == torch.bool and limit >= 2:
        return given.int()
    if given.is_floating_point():
        wide = widen(given) if limit <= 2**24 else given.double()
        # Not nan_to_num, whose strides torch 2.4's compiler gets wrong on transposed input.
        labels = wide.clamp(0, limit - 1).masked_fill_(wide.isnan(), 0).int()
        reasons += [(fraction, wide != wide.floor()), (outside, labels != wide)]
        return labels
    wide = given.long()  # a uint64 past 2**63 turns negative, and so stays out of range
    clamped = wide.clamp(0, limit - 1)
    reasons.append((outside, clamped != wide))
    return clamped.int()


def _groups(given: Tensor, groups: int) -> Tensor:
    if not given.is_floating_point():
        return given.long().clamp(-1, groups).remainder_(groups + 1)
    reasons: Reasons = []
    group = _labels(given, groups, Fault.GROUP_VALUE, Fault.GROUP_VALUE, reasons)
    return group.masked_fill_(reasons[-1][1], groups)


def _ranked(
    scores: Tensor, axis: int, target: Tensor, top_k: int, best: BestClass, reasons: Reasons
) -> Tensor:
    """The target where it is among the `top_k` best classes, else the best."""
    hit = None if top_k == 1 else _rank(scores, axis, target) < top_k
    index, nan = best(scores, axis)
    reasons.append((Fault.PREDS_NAN, nan))
    return index.int() if hit is None else torch.where(hit, target, index.int())


def _rank(scores: Tensor, axis: int, target: Tensor) -> Tensor:
    """How many classes are ahead of the target. Unlike topk, it breaks ties alike on any device."""
    own = target.unsqueeze(axis)
    own_score = scores.gather(axis, own.long())
    classes = torch.arange(scores.shape[axis], dtype=torch.int32, device=scores.device)
    classes = classes.view(-1, *[1] * (scores.ndim - axis - 1))
    # Large scores go a few classes at a time, to spare memory. Compiled, it is all fused anyway.
    pieces = 1 if torch.compiler.is_compiling() else min(32, 1 + scores.numel() // RANK_BLOCK)
    rank = torch.zeros_like(target, dtype=torch.int16 if len(classes) < 2**15 else torch.int32)
    for part, indices in zip(scores.chunk(pieces, axis), classes.chunk(pieces), strict=True):
        ahead = (part > own_score) | ((part == own_score) & (indices < own))
        rank += ahead.sum(axis, dtype=rank.dtype)
    return rank


def tally_faults(verdict: Verdict) -> dict[Fault, int]:
    """How many samples have each fault. This reads values back."""
    if verdict.place.min() >= TALLIES:
        return {}
    tally = _tally_slots(verdict).reshape(-1).bincount(minlength=TALLIES).tolist()
    return {fault: tally[fault] for fault in Fault if tally[fault]}


def _tally_slots(verdict: Verdict) -> Tensor:
    place = verdict.place.clamp(max=TALLIES)
    return place if verdict.present is None else place.masked_fill_(~verdict.present, TALLIES)


def refuse_invalid(batch: Batch, verdict: Verdict, options: Options) -> None:
    """Raise if any sample is invalid, and show the first with each fault."""
    if not (counts := tally_faults(verdict)):
        return
    place = _tally_slots(verdict)
    examples = {}
    for fault in counts:
        first = tuple((place == fault).nonzero()[0].tolist())
        given = getattr(batch, fault.argument)
        single = given.ndim == len(first)  # one value per sample, not a row of them
        value = given.expand(place.shape)[first].item() if single else None
        if isinstance(value, int) and 0 < value - MISSING <= len(batch.unknown):
            value = batch.unknown[value - MISSING - 1]
        examples[fault] = Example(list(first), value)
    message = describe(counts, options, examples)
    raise InvalidInputError(f"{message} Nothing of this batch was counted.")
