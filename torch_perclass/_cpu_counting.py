"""Fast counting for eager CPU batches without weights, groups or an invalid sample.

Each function either counts the whole batch and returns True, or changes nothing and returns
False. The plain path then takes over, so faults are named and tallied in one place only.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ._cpu_argmax import Array, argmax
from ._decisions import OVERSHOOT, widen
from ._inputs import Batch
from ._layout import COUNTED, IGNORED, TALLIES
from ._options import Options

SMALL = 2**12  # samples, below which the number of calls is the cost
BLOCK = 2**17  # samples that fit the cache
FEW = 181  # classes, up to which a cell's index fits int16


def try_count(state: Tensor, batch: Batch, options: Options, cutoffs: Tensor) -> bool:
    """Count the batch if a fast path takes it."""
    preds, labels, axis, keep, _, group = batch
    if group is not None or options.use_weights or options.top_k > 1:
        return False
    target = _array(labels)
    if axis is not None:
        if target.ndim == preds.ndim:  # soft targets
            return False
        pred = argmax(preds, axis)  # NaN gives -1, so the range check finds it
    elif options.task != "multiclass" and preds.is_floating_point():
        pred = _threshold(_array(preds), cutoffs.numpy(), options.from_logits)
    else:
        pred = _array(preds)

    mask = None
    if keep is not None:
        given = _array(keep)
        mask = given.astype(bool, copy=False)
        if given is not mask and (given != mask).any():
            return False
        mask = mask if mask.shape == target.shape else np.broadcast_to(mask, target.shape)

    if options.task == "multilabel":
        return _count_multilabel(state.numpy(), pred, target, mask, options)
    if SMALL < target.size and options.num_classes <= FEW and options.keep_matrix:
        return _count_many(state.numpy(), pred, target, mask, options)
    return _count_each(state.numpy(), pred, target, mask, options)


def _array(tensor: Tensor) -> Array:
    return widen(tensor).numpy()


def _threshold(scores: Array, cutoffs: Array, from_logits: bool) -> Array:
    """Labels from scores, with 2, which is out of range, for an invalid one."""
    pred = np.asarray(scores > cutoffs.astype(scores.dtype))
    low, high = (-np.inf, np.inf) if from_logits else (-OVERSHOOT, 1 + OVERSHOOT)
    if scores.item(scores.argmax()) <= high and (
        from_logits or scores.item(scores.argmin()) >= low
    ):
        return pred
    low, high = np.array([low, high], scores.dtype)
    return np.where((scores >= low) & (scores <= high), pred, np.uint8(2))


def _live(target: Array, mask: Array | None, ignore: int | None) -> tuple[Array | None, int]:
    """Which samples count (None: all), and how many are ignored."""
    if ignore is None:
        return mask, 0
    # NumPy would round a large integer to compare it with floats, or with another sign's.
    live = target != ignore if abs(ignore) < 2**24 else target.astype(object) != ignore
    if mask is None:
        return live, target.size - int(np.count_nonzero(live))
    live &= mask
    return live, int(np.count_nonzero(mask) - np.count_nonzero(live))


def _narrow(labels: Array, limit: int, live: Array | None, dtype: type) -> Array | None:
    """The labels as `dtype`, or None if a live one is not a whole number below `limit`."""
    kind = labels.dtype.kind
    if kind == "b":
        return labels.view(np.int8)
    if kind == "f":
        with np.errstate(invalid="ignore"):
            narrow: Array = labels.astype(dtype)
        bad = (narrow != labels) | (narrow < 0) | (narrow >= limit)
        return None if (bad if live is None else bad & live).any() else narrow
    # Seen as unsigned, a negative label is a large one, so one comparison checks both ends.
    unsigned = labels.view(f"u{labels.itemsize}")
    top = min(limit, 1 << (8 * labels.itemsize - (kind == "i"))) - 1
    if unsigned.max() > top if live is None else ((unsigned > top) & live).any():
        return None
    return labels.astype(dtype, copy=False)


def _count_each(
    state: Array, pred: Array, target: Array, mask: Array | None, options: Options
) -> bool:
    """Add the samples one by one, in as few calls as can be, and O(batch) for any state."""
    classes, ignored = options.num_classes, 0
    if mask is not None or options.ignore_index is not None:
        live, ignored = _live(target, mask, options.ignore_index)
        pred, target = pred[live], target[live]
    if pred.dtype.kind == "f" or target.dtype.kind == "f":
        whole = [
            _narrow(np.atleast_1d(x), classes, np.array(True), np.int64) for x in (pred, target)
        ]
        if whole[0] is None or whole[1] is None:
            return False
        pred, target = whole[0], whole[1]
    try:  # one call that checks the range of both, widens them and finds the cells
        cells = np.ravel_multi_index((target, pred), (classes, classes))
    except (ValueError, TypeError):
        return False
    if not options.keep_matrix:
        target, pred = np.divmod(np.ravel(cells), classes)
        wrong = pred != target
        cells = np.concatenate([target + classes * wrong, 2 * classes + pred[wrong]])
    np.add.at(state[TALLIES:], cells, 1)
    state[COUNTED] += target.size
    if ignored:
        state[IGNORED] += ignored
    return True


def _blocks(
    pred: Array, target: Array, mask: Array | None, width: int
) -> Iterator[tuple[Array, Array, Array | None]]:
    """Rows of `width` samples, as many at a time as fit the cache."""
    pred, target = pred.reshape(-1, width), target.reshape(-1, width)
    mask = None if mask is None else mask.reshape(-1, width)
    step = max(1, BLOCK // width)
    for start in range(0, len(target), step):
        part = slice(start, start + step)
        yield pred[part], target[part], None if mask is None else mask[part]


def _count_many(
    state: Array, pred: Array, target: Array, mask: Array | None, options: Options
) -> bool:
    """A histogram of int16 cell indices: narrow arithmetic is four times as quick."""
    classes, ignored = options.num_classes, 0
    histogram = np.zeros(1 + classes**2, np.int64)
    for pred_part, target_part, mask_part in _blocks(pred, target, mask, 1):
        live, dropped = _live(target_part, mask_part, options.ignore_index)
        t = _narrow(target_part, classes, live, np.int16)
        p = _narrow(pred_part, classes, live, np.int16)
        if t is None or p is None:
            return False
        cells = np.multiply(t, classes, dtype=np.int16)
        cells += p
        cells += 1
        if live is not None:
            cells *= live  # into bin 0, with no branch or selection to slow it
        if classes == 2:  # with so few bins, a vectorised pass for each beats one scalar pass
            histogram += [np.count_nonzero(cells == cell) for cell in range(len(histogram))]
        else:
            histogram += torch.from_numpy(cells.ravel()).bincount(minlength=len(histogram)).numpy()
        ignored += dropped
    state[TALLIES : TALLIES + classes**2] += histogram[1:]
    state[COUNTED] += target.size - histogram[0]
    state[IGNORED] += ignored
    return True


def _count_multilabel(
    state: Array, pred: Array, target: Array, mask: Array | None, options: Options
) -> bool:
    """Column sums of bytes in place of a scatter."""
    labels = options.num_classes
    sums = np.zeros((4, labels), np.int64)
    rows = wrong_rows = ignored = 0
    for pred_part, target_part, mask_part in _blocks(pred, target, mask, labels):
        live, dropped = _live(target_part, mask_part, options.ignore_index)
        t = _narrow(target_part, 2, live, np.int8)
        p = _narrow(pred_part, 2, live, np.int8)
        if t is None or p is None:
            return False
        if live is not None:
            t, p = t * live, p * live
        sums[0] += len(t) if live is None else live.sum(0, dtype=np.int32)
        for total, flags in zip(sums[1:], (t, p, t & p), strict=True):
            total += flags.sum(0, dtype=np.int16 if len(t) < 2**15 else np.int32)
        rows += len(t) if live is None else int(np.count_nonzero(live.any(1)))
        wrong_rows += int(np.count_nonzero((t != p).any(1)))
        ignored += dropped
    seen, true, predicted, tp = sums
    tables = np.stack([seen - true - predicted + tp, predicted - tp, true - tp, tp], 1)
    state[TALLIES:-TALLIES] += np.append(tables, (wrong_rows, rows - wrong_rows))
    state[COUNTED] += rows
    state[IGNORED] += ignored
    return True
