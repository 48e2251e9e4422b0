"""A batch to a verdict on each sample: its two labels, or why it is not counted.

Nothing here reads a value back, so it runs on every device and compiles.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .._schema.counts import widest_float
from .._schema.faults import Fault
from .._schema.layout import IGNORED
from .._schema.options import Options
from .inputs import Batch
from .tuning import RANK_BLOCK

OVERSHOOT = 0.001  # how far a probability may lie outside [0, 1]
ROW_TOLERANCE = 0.02  # how far a soft target's sum may lie from 1; bfloat16 needs 0.004
MASKED = 255  # the outcome of a sample that enters no tally
_HALVES = (torch.float16, torch.bfloat16)

Faults = list[tuple[Fault, Tensor]]
BestClass = Callable[[Tensor, int], tuple[Tensor, Tensor]]


class Verdict(NamedTuple):
    """Labels and groups are int32 and in range, and weights finite, whatever the outcome."""

    outcome: Tensor  # uint8: the slot of the sample's tally, or MASKED
    pred: Tensor
    target: Tensor
    weight: Tensor | None
    group: Tensor | None
    present: Tensor | None  # where the mask leaves a sample in
    no_group: Tensor | None  # where the group given was not valid


def best_class(scores: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The first index of the highest score, and where a score is NaN."""
    highest, index = scores.max(axis)
    return index, highest.isnan()


def make_cutoffs(options: Options, device: torch.device) -> Tensor:
    """The threshold on the scale of the scores: one value, or one per label."""
    values = options.threshold if isinstance(options.threshold, tuple) else (options.threshold,)
    if options.from_logits:
        values = tuple(_logit(value) for value in values)
    cutoffs = torch.tensor(values, dtype=widest_float(device), device=device)
    return cutoffs.squeeze(0)


def _logit(p: float) -> float:
    return -math.inf if p == 0 else math.inf if p == 1 else math.log(p / (1 - p))


def widen(values: Tensor) -> Tensor:
    """Half precision to float32, which holds each of its values exactly. The rest stays."""
    return values.float() if values.dtype in _HALVES else values


def decide(batch: Batch, options: Options, cutoffs: Tensor, best: BestClass) -> Verdict:
    """Judge each sample. A mask outranks `ignore_index`, and both outrank any fault."""
    limit = options.num_labels
    faults: Faults = []  # a sample with several is tallied under the first
    if batch.axis is not None and batch.target.ndim == batch.preds.ndim:
        target, ignored = _soft_target(batch.target, batch.axis, options, best, faults)
    else:
        ignored = _equals(batch.target, options.ignore_index)
        target = _labels(batch.target, limit, Fault.TARGET_FRACTION, Fault.TARGET_RANGE, faults)

    if batch.axis is not None:
        pred = _ranked(batch.preds, batch.axis, target, options.top_k, best, faults)
    elif options.task.thresholded and batch.preds.is_floating_point():
        pred = _thresholded(batch.preds, cutoffs, options.from_logits, faults)
    else:
        pred = _labels(batch.preds, limit, Fault.PREDS_FRACTION, Fault.PREDS_RANGE, faults)

    weight = group = present = no_group = None
    if batch.weight is not None:
        weight = batch.weight.double()
        bad_weight = ~((weight >= 0) & (weight < math.inf))
        faults.append((Fault.WEIGHT_VALUE, bad_weight))
        weight = weight.masked_fill(bad_weight, 0)
    if batch.group is not None:
        group = _labels(batch.group, options.num_groups or 1, None, Fault.GROUP_VALUE, faults)
        no_group = faults[-1][1]

    outcome = torch.zeros(target.shape, dtype=torch.uint8, device=target.device)
    for fault, where in reversed(faults):
        outcome.masked_fill_(where, int(fault))
    if ignored is not None:
        outcome.masked_fill_(ignored, IGNORED)
    if batch.mask is not None:
        if batch.mask.dtype != torch.bool:
            outcome.masked_fill_(batch.mask != 1, int(Fault.MASK_VALUE))
        outcome.masked_fill_(batch.mask == 0, MASKED)
        present = outcome != MASKED
    return Verdict(outcome, pred, target, weight, group, present, no_group)


def _labels(
    given: Tensor, limit: int, fraction: Fault | None, outside: Fault, faults: Faults
) -> Tensor:
    """Whole numbers below `limit`. Without a fault of their own, fractions count as outside."""
    if given.dtype == torch.bool and limit >= 2:
        return given.int()
    if given.is_floating_point():
        wide = widen(given) if limit <= 2**24 else given.double()
        # Not nan_to_num, whose strides torch 2.4's compiler gets wrong on transposed input.
        labels = wide.clamp(0, limit - 1).masked_fill_(wide.isnan(), 0).int()
        if fraction is not None:
            faults.append((fraction, wide != wide.floor()))
        faults.append((outside, labels != wide))
        return labels
    wide = given.long()  # a uint64 past 2**63 turns negative, and so stays out of range
    clamped = wide.clamp(0, limit - 1)
    faults.append((outside, clamped != wide))
    return clamped.int()


def _equals(labels: Tensor, value: int | None) -> Tensor | None:
    """Where the labels are exactly `value`, which their dtype may be unable to hold."""
    if value is None:
        return None
    if labels.is_floating_point():
        wide = widen(labels) if abs(value) <= 2**24 else labels.double()
        return wide == float(value) if float(value) == value else None
    if labels.dtype == torch.uint64:
        return labels.long() == (value + 2**63) % 2**64 - 2**63 if value >= 0 else None
    return labels.long() == value if value < 2**63 else None


def _soft_target(
    rows: Tensor, axis: int, options: Options, best: BestClass, faults: Faults
) -> tuple[Tensor, Tensor | None]:
    """The likeliest class of one-hot or soft rows, and where it is the ignored class."""
    rows = widen(rows) if rows.is_floating_point() else rows.float()
    sound = ((rows.sum(axis) - 1).abs() <= ROW_TOLERANCE) & (rows.amin(axis) >= -OVERSHOOT)
    faults.append((Fault.TARGET_ROW, ~sound))
    target = best(rows, axis)[0].int()
    ignored = options.ignored_class
    return target, None if ignored is None else sound & (target == ignored)


def _ranked(
    scores: Tensor, axis: int, target: Tensor, top_k: int, best: BestClass, faults: Faults
) -> Tensor:
    """The target where it is among the `top_k` best classes, else the best."""
    hit = None if top_k == 1 else _rank(scores, axis, target) < top_k
    index, nan = best(scores, axis)
    faults.append((Fault.PREDS_NAN, nan))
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


def _thresholded(scores: Tensor, cutoffs: Tensor, from_logits: bool, faults: Faults) -> Tensor:
    # Compared in half precision, the threshold would be rounded, perhaps past a score.
    scores = widen(scores)
    faults.append((Fault.PREDS_NAN, scores.isnan()))
    if not from_logits:
        faults.append((Fault.PREDS_PROBABILITY, (scores < -OVERSHOOT) | (scores > 1 + OVERSHOOT)))
    return (scores > cutoffs.to(scores.dtype)).int()
