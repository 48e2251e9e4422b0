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

SMALL = 2**13  # samples, below which the number of calls is the cost
BLOCK = 2**18  # samples that fit the cache
PARALLEL = 2**16  # samples, above which a second thread pays
NARROW = 32  # labels, below which a row is too short for a vector loop


def try_count(state: Tensor, batch: Batch, options: Options, cutoffs: Tensor) -> bool:
    """Count the batch if a fast path takes it."""
    preds, labels, axis, keep, _, group = batch
    if group is not None or options.use_weights or options.top_k > 1:
        return False
    if abs(options.ignore_index or 0) >= 2**24:  # NumPy might round it to compare it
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
    if target.size > SMALL or not options.keep_matrix:
        return _count_many(state.numpy(), pred, target, mask, options)
    return _count_few(state.numpy(), pred, target, mask, options)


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
    live = target != ignore
    if mask is None:
        return live, target.size - int(np.count_nonzero(live))
    live &= mask
    return live, int(np.count_nonzero(mask) - np.count_nonzero(live))


def _narrow(labels: Array, limit: int, live: Array | None, dtype: type) -> Array | None:
    """A copy as `dtype`, or None if a live label is not a whole number below `limit`."""
    kind = labels.dtype.kind
    if kind == "f":
        labels = _whole(labels if live is None else np.where(live, labels, 0))
        return None if labels.dtype.kind == "f" else _narrow(labels, limit, None, dtype)
    if kind == "b":
        return labels.astype(dtype)
    large = labels.size > PARALLEL and labels.dtype == np.int64
    if large and live is None and torch.get_num_threads() > 1:
        # Reading wide labels is most of the work, and torch spreads it over its threads.
        wide = torch.from_numpy(labels)
        narrow: Array = np.empty(labels.shape, dtype)
        torch.from_numpy(narrow).copy_(wide)
        low, high = wide.aminmax()
        return narrow if low.item() >= 0 and high.item() < limit else None
    # Seen as unsigned, a negative label is a large one, so one comparison checks both ends.
    unsigned = labels.view(f"u{labels.itemsize}")
    top = min(limit, 1 << (8 * labels.itemsize - (kind == "i"))) - 1
    bad = unsigned.max() > top if live is None else ((unsigned > top) & live).any()
    return None if bad else labels.astype(dtype)


def _count_few(
    state: Array, pred: Array, target: Array, mask: Array | None, options: Options
) -> bool:
    """A small batch into the matrix, in as few calls as can be."""
    classes, ignored = options.num_classes, 0
    if mask is not None or options.ignore_index is not None:
        live, ignored = _live(target, mask, options.ignore_index)
        pred, target = pred[live], target[live]
    try:  # one call that checks the range of both, widens them and finds the cells
        cells = np.ravel_multi_index((_whole(target), _whole(pred)), (classes, classes))
    except (ValueError, TypeError):
        return False
    np.add.at(state[TALLIES:], cells, 1)
    state[COUNTED] += target.size
    if ignored:
        state[IGNORED] += ignored
    return True


def _whole(labels: Array) -> Array:
    """Floats as integers, if they are whole. What stays float is refused as an index."""
    if labels.dtype.kind != "f":
        return labels
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int32)
    return whole if (whole == labels).all() else labels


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
    """Cell indices in the narrowest type that holds them: int16 is four times as quick as int64."""
    # The bins are the cells, behind one that takes the samples that do not count.
    classes, bins = options.num_classes, state[TALLIES - 1 : -TALLIES]
    dtype = np.int16 if len(bins) <= 2**15 else np.int32
    # Nothing is added until all is checked. Few bins wait as a histogram, many as indices.
    histogram = np.zeros_like(bins) if len(bins) <= min(2**15, 4 * target.size) else None
    waiting = []
    counted = ignored = 0
    for pred_part, target_part, mask_part in _blocks(pred, target, mask, 1):
        live, dropped = _live(target_part, mask_part, options.ignore_index)
        t = _narrow(target_part, classes, live, dtype)
        p = _narrow(pred_part, classes, live, dtype)
        if t is None or p is None:
            return False
        for index in _bins_of(t, p, options):
            if live is not None:
                index *= live  # unlike a selection, a product has no branch to mispredict
            if histogram is None:
                waiting.append(index.ravel())
            else:
                histogram += _bincount(index.ravel(), len(bins))
        counted += t.size if live is None else int(np.count_nonzero(live))
        ignored += dropped

    spare = bins[0]
    if histogram is not None:
        bins += histogram
    elif len(bins) <= 4 * target.size:
        bins += _bincount(np.concatenate(waiting), len(bins))
    else:  # O(batch), however many bins there are
        np.add.at(bins, np.concatenate(waiting), 1)
    bins[0] = spare
    state[COUNTED] += counted
    state[IGNORED] += ignored
    return True


def _bins_of(target: Array, pred: Array, options: Options) -> list[Array]:
    """Each sample's cell, counted from 1. It overwrites `target`."""
    classes = options.num_classes
    if options.keep_matrix:
        target *= classes
        target += pred
        target += 1
        return [target]
    # TP or FN of the target, and FP of a wrong prediction.
    wrong = (target != pred).astype(target.dtype)
    return [target + wrong * classes + 1, wrong * (pred + 2 * classes + 1)]


def _bincount(index: Array, bins: int) -> Array:
    if bins <= 5:  # a vectorised pass for each bin beats one scalar pass
        return np.array([np.count_nonzero(index == i) for i in range(bins)])
    return torch.from_numpy(index).bincount(minlength=bins).numpy()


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
        if labels < NARROW:
            t, p = np.asfortranarray(t), np.asfortranarray(p)
            live = None if live is None else np.asfortranarray(live)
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
