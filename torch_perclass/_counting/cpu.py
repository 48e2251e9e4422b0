"""The CPU path: eager batches without weights, groups or an invalid sample.

Each function returns the steps that count the whole batch, or None.
The device path then takes over, so faults are named and tallied in one place only.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .._schema.layout import COUNTED, IGNORED, MarginsLayout, MatrixLayout, MultilabelLayout
from . import cpu_histogram
from .cpu_argmax import Array, argmax
from .decisions import OVERSHOOT, widen
from .inputs import Batch
from .state import State, Steps
from .tuning import FEW_LABELS, FEW_SAMPLES, SAMPLE_BLOCK, THREADED_SAMPLES


def count(state: State, batch: Batch) -> Steps | None:
    preds, labels, axis, keep, _, group = batch
    options = state.layout.options
    if group is not None or options.use_weights or options.top_k > 1:
        return None
    if abs(options.ignore_index or 0) >= 2**24:  # NumPy might round it to compare it
        return None
    target = _array(labels)
    if axis is not None:
        if target.ndim == preds.ndim:  # soft targets
            return None
        pred = argmax(preds, axis)  # NaN gives -1, so the range check finds it
    elif options.task.thresholded and preds.is_floating_point():
        pred = _threshold(_array(preds), state.cutoffs.numpy(), options.from_logits)
    else:
        pred = _array(preds)

    mask = None
    if keep is not None:
        given = _array(keep)
        mask = given.astype(bool, copy=False)
        if given is not mask and (given != mask).any():
            return None
        mask = mask if mask.shape == target.shape else np.broadcast_to(mask, target.shape)

    kind = type(state.layout)
    if kind is MultilabelLayout:
        return _count_multilabel(state, pred, target, mask)
    if kind is MarginsLayout or target.size > FEW_SAMPLES:
        return _count_many(state, pred, target, mask)
    return _count_few(state, pred, target, mask)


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


def _narrow(labels: Array, limit: int, live: Array | None, out: Array) -> bool:
    """Copy labels into `out`. False if a live one is not a whole number below `limit`."""
    if labels.dtype.kind == "f":
        labels, live = _whole(labels if live is None else np.where(live, labels, 0)), None
    kind = labels.dtype.kind
    if kind == "f":
        return False
    # Seen as unsigned, a negative label is a large one, so one comparison checks both ends.
    unsigned = labels.view(f"u{labels.itemsize}")
    top = min(limit, 1 << (8 * labels.itemsize - (kind == "i"))) - 1
    if live is not None:
        bad = ((unsigned > top) & live).any()
    elif labels.dtype == np.int64 and _threaded(labels):
        # Reading wide labels is most of the work, and torch spreads it over its threads.
        wide = torch.from_numpy(labels)
        low, high = wide.aminmax()
        torch.from_numpy(out).copy_(wide)
        return low.item() >= 0 and high.item() <= top
    else:
        bad = unsigned.item(unsigned.argmax()) > top  # quicker than max()
    out[...] = labels
    return not bad


def _threaded(labels: Array) -> bool:
    return labels.size > THREADED_SAMPLES and torch.get_num_threads() > 1


def _count_few(state: State, pred: Array, target: Array, mask: Array | None) -> Steps | None:
    """A small batch into the matrix, in as few calls as can be."""
    options, (tallies, cells) = state.layout.options, state.arrays()
    classes, ignored = options.num_classes, 0
    if mask is not None or options.ignore_index is not None:
        live, ignored = _live(target, mask, options.ignore_index)
        pred, target = pred[live], target[live]
    try:  # one call that checks the range of both, widens them and finds the cells
        index = np.ravel_multi_index((_whole(target), _whole(pred)), (classes, classes))
    except (ValueError, TypeError):
        return None
    return [partial(np.add.at, cells, index, 1), *_tally(tallies, target.size, ignored)]


def _tally(tallies: Array, counted: int, ignored: int) -> Steps:
    steps = [partial(tallies.__setitem__, COUNTED, tallies.item(COUNTED) + counted)]
    if ignored:
        steps.append(partial(tallies.__setitem__, IGNORED, tallies.item(IGNORED) + ignored))
    return steps


def _whole(labels: Array) -> Array:
    """Floats as integers, if they are whole. What stays float is refused as an index."""
    if labels.dtype.kind != "f":
        return labels
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int32)
    return whole if (whole == labels).all() else labels


def _blocks(
    pred: Array, target: Array, mask: Array | None, shape: tuple[int, ...]
) -> Iterator[tuple[slice, Array, Array, Array | None]]:
    """Blocks of `shape`, the last maybe shorter, and where each lies."""
    step, *row = shape
    pred, target = pred.reshape(-1, *row), target.reshape(-1, *row)
    mask = None if mask is None else mask.reshape(-1, *row)
    for start in range(0, len(target), step):
        part = slice(start, start + step)
        yield part, pred[part], target[part], None if mask is None else mask[part]


def _count_many(state: State, pred: Array, target: Array, mask: Array | None) -> Steps | None:
    """Cell indices in the narrowest type that holds them, which is the quickest to work on."""
    options, (tallies, cells) = state.layout.options, state.arrays()
    classes, matrix = options.num_classes, isinstance(state.layout, MatrixLayout)
    dtype = cpu_histogram.index_type(len(cells))
    # Nothing is added until all is checked, so the indices wait here. One that must not count is
    # multiplied by 0, which unlike a selection has no branch to mispredict.
    index = np.empty((1 if matrix else 2, target.size), dtype)
    # Where torch's threads share a block, each brings a cache of its own.
    shared = matrix and mask is None and options.ignore_index is None
    step = SAMPLE_BLOCK * (torch.get_num_threads() if shared else 1)
    scratch = np.empty(min(target.size, step), dtype)
    counted = ignored = false_positives = 0
    for part, pred_part, target_part, mask_part in _blocks(pred, target, mask, (step,)):
        live, dropped = _live(target_part, mask_part, options.ignore_index)
        t = index[0, part]
        p = scratch[: len(t)] if matrix else index[1, part]
        if not (_narrow(target_part, classes, live, t) and _narrow(pred_part, classes, live, p)):
            return None
        if matrix:
            _to_matrix_cells(t, p, live, classes)
        else:
            false_positives += _to_margin_cells(t, p, live, classes)
        counted += t.size if live is None else int(np.count_nonzero(live))
        ignored += dropped

    dropped = index.size - counted - false_positives  # those multiplied by 0
    return [
        cpu_histogram.adder(cells, index.reshape(-1)),
        partial(np.subtract.at, cells, 0, dropped),
        *_tally(tallies, counted, ignored),
    ]


def _to_matrix_cells(target: Array, pred: Array, live: Array | None, classes: int) -> None:
    """Overwrite each target with its cell."""
    if live is None and _threaded(target):  # each thread still has its share in its own cache
        cell = torch.from_numpy(target)
        torch.add(torch.from_numpy(pred), cell, alpha=classes, out=cell)
        return
    target *= classes
    target += pred
    if live is not None:
        target *= live


def _to_margin_cells(target: Array, pred: Array, live: Array | None, classes: int) -> int:
    """Overwrite targets with their TP or FN cell, and predictions with their FP. Count those."""
    wrong = target != pred
    if live is not None:
        wrong &= live
        target *= live
    target += wrong * target.dtype.type(classes)
    pred += 2 * classes
    pred *= wrong
    return int(np.count_nonzero(wrong))


def _count_multilabel(state: State, pred: Array, target: Array, mask: Array | None) -> Steps | None:
    """Column sums of bytes in place of a scatter."""
    options, (tallies, cells) = state.layout.options, state.arrays()
    labels = options.num_classes
    sums = np.zeros((4, labels), np.int64)
    rows = wrong_rows = ignored = 0
    shape = max(1, SAMPLE_BLOCK // labels), labels
    for _, pred_part, target_part, mask_part in _blocks(pred, target, mask, shape):
        live, dropped = _live(target_part, mask_part, options.ignore_index)
        t, p = np.empty_like(target_part, np.int8), np.empty_like(pred_part, np.int8)
        if not (_narrow(target_part, 2, live, t) and _narrow(pred_part, 2, live, p)):
            return None
        if labels < FEW_LABELS:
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
    found = np.append(tables, (wrong_rows, rows - wrong_rows))
    return [partial(np.add, cells, found, cells), *_tally(tallies, rows, ignored)]
