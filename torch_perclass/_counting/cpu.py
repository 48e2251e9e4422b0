"""The CPU path: eager batches without weights, small groups or an invalid sample.

Each function returns the steps that count the whole batch, or None.
The device path then takes over, so faults are named and tallied in one place only.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._schema.faults import OVERSHOOT
from .._schema.layout import (
    CurvesLayout,
    Layout,
    MatrixLayout,
    MultilabelLayout,
)
from . import cpu_curves, cpu_histogram
from .batch import Batch
from .cpu_argmax import argmax, top_k
from .cpu_checks import are_valid, live_samples, narrow, threaded, whole_numbers, with_tallies
from .state import State, Steps
from .tensors import Array, as_array
from .tuning import (
    FEW_LABELS,
    FEW_SAMPLES,
    GROUP_SAMPLES,
    SAMPLE_BLOCK,
)


def count(state: State, batch: Batch) -> Steps | None:
    preds, labels, axis, keep, _, group, _ = batch
    layout, kind, options = state.layout, type(state.layout), state.layout.options
    if options.use_weights:
        return None
    groups = None if group is None else _large_groups(group, labels.numel(), layout.groups)
    if group is not None and groups is None:
        return None
    if options.ignored_code and abs(options.ignored_code) >= 2**24:  # NumPy might round it
        return None
    if axis is not None and labels.ndim == preds.ndim:  # soft targets
        return None
    target, mask = as_array(labels), None
    if keep is not None:
        given = as_array(keep)
        mask = given.astype(bool, copy=False)
        if given is not mask and (given != mask).any():
            return None
        mask = mask if mask.shape == target.shape else np.broadcast_to(mask, target.shape)
    if type(layout) is CurvesLayout:
        return cpu_curves.count(layout, *state.arrays(0), batch, target, mask)

    if axis is not None:  # NaN gives -1, so the range check finds it
        k = options.top_k
        pred = argmax(preds, axis) if k == 1 else top_k(preds, axis, target, k)
    elif options.task.thresholded and preds.is_floating_point():
        pred = _threshold(as_array(preds), layout.cutoffs, options.from_logits)
    else:
        pred = as_array(preds)

    counter = _count_multilabel if kind is MultilabelLayout else _count_many
    if kind is MatrixLayout and target.size <= FEW_SAMPLES:
        counter = _count_few
    if groups is None:
        tallies, cells = state.arrays(0)
        return counter(layout, tallies, cells, pred, target, mask)
    steps = []
    for index, at in groups.items():
        (tallies, cells), kept = state.arrays(index), None if mask is None else mask[at]
        found = counter(layout, tallies, cells, pred[at], target[at], kept)
        if found is None:
            return None
        steps += found
    return steps


def _large_groups(group: Tensor, samples: int, limit: int) -> dict[int, Any] | None:
    """The index that picks each group's samples, if groups are valid and span whole images."""
    if group.numel() * GROUP_SAMPLES > samples and group.numel() > 1:
        return None
    given = as_array(group)
    while given.ndim and given.shape[-1] == 1:
        given = given[..., 0]
    groups: dict[int, Any] = {}
    for value in np.unique(given).tolist():
        if not 0 <= value < limit or value % 1:
            return None
        where = given == value
        # A single image is picked as a view, and only several are copied.
        groups[int(value)] = (*np.argwhere(where)[0], ...) if where.sum() == 1 else where
    return groups


def _threshold(scores: Array, cutoffs: list[float], from_logits: bool) -> Array:
    """Labels from scores, with 2, which is out of range, for an invalid one."""
    pred = np.asarray(scores > np.array(cutoffs if len(cutoffs) > 1 else cutoffs[0], scores.dtype))
    if are_valid(scores, from_logits):
        return pred
    low, high = (-np.inf, np.inf) if from_logits else (-OVERSHOOT, 1 + OVERSHOOT)
    low, high = np.array([low, high], scores.dtype)
    return np.where((scores >= low) & (scores <= high), pred, np.uint8(2))


def _count_few(
    layout: Layout, tallies: Array, cells: Array, pred: Array, target: Array, mask: Array | None
) -> Steps | None:
    """A small batch into the matrix, in as few calls as can be."""
    options = layout.options
    classes, ignored = options.num_classes, 0
    if mask is not None or options.ignored_code is not None:
        live, ignored = live_samples(target, mask, options.ignored_code)
        assert live is not None
        kept = live.ravel().nonzero()[0]  # taking is quicker than indexing by a mask
        pred, target = pred.take(kept), target.take(kept)
    if target.dtype.kind == "f" or pred.dtype.kind == "f":
        target, pred = whole_numbers(target), whole_numbers(pred)
    try:  # one call that checks the range of both, widens them and finds the cells
        index = np.ravel_multi_index((target, pred), (classes, classes))
    except (ValueError, TypeError):
        return None
    return with_tallies(partial(np.add.at, cells, index, 1), tallies, target.size, ignored)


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


def _count_many(
    layout: Layout, tallies: Array, cells: Array, pred: Array, target: Array, mask: Array | None
) -> Steps | None:
    """Cell indices in the narrowest type that holds them, which is the quickest to work on."""
    options = layout.options
    classes, matrix = options.num_classes, isinstance(layout, MatrixLayout)
    dtype = cpu_histogram.index_type(len(cells))
    # Nothing is added until all is checked, so the indices wait here. One that must not count is
    # multiplied by 0, which unlike a selection has no branch to mispredict.
    index = np.empty((1 if matrix else 2, target.size), dtype)
    # Where torch's threads share a block, each brings a cache of its own.
    shared = matrix and mask is None and options.ignored_code is None
    step = SAMPLE_BLOCK * (torch.get_num_threads() if shared else 1)
    scratch = np.empty(min(target.size, step), dtype)
    counted = ignored = false_positives = 0
    for part, pred_part, target_part, mask_part in _blocks(pred, target, mask, (step,)):
        live, dropped = live_samples(target_part, mask_part, options.ignored_code)
        t = index[0, part]
        p = scratch[: len(t)] if matrix else index[1, part]
        if not (narrow(target_part, classes, live, t) and narrow(pred_part, classes, live, p)):
            return None
        if matrix:
            _to_matrix_cells(t, p, live, classes)
        else:
            false_positives += _to_margin_cells(t, p, live, classes)
        counted += t.size if live is None else int(np.count_nonzero(live))
        ignored += dropped

    dropped = index.size - counted - false_positives  # those multiplied by 0
    steps = with_tallies(cpu_histogram.adder(cells, index.reshape(-1)), tallies, counted, ignored)
    return [*steps, partial(np.subtract.at, cells, 0, dropped)] if dropped else steps


def _to_matrix_cells(target: Array, pred: Array, live: Array | None, classes: int) -> None:
    """Overwrite each target with its cell."""
    if live is None and threaded(target):  # each thread still has its share in its own cache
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


def _count_multilabel(
    layout: Layout, tallies: Array, cells: Array, pred: Array, target: Array, mask: Array | None
) -> Steps | None:
    """Column sums of bytes in place of a scatter."""
    options = layout.options
    labels = options.num_classes
    sums = np.zeros((4, labels), np.int64)
    rows = wrong_rows = ignored = 0
    shape = max(1, SAMPLE_BLOCK // labels), labels
    for _, pred_part, target_part, mask_part in _blocks(pred, target, mask, shape):
        live, dropped = live_samples(target_part, mask_part, options.ignored_code)
        t, p = np.empty_like(target_part, np.int8), np.empty_like(pred_part, np.int8)
        if not (narrow(target_part, 2, live, t) and narrow(pred_part, 2, live, p)):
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
    return with_tallies(partial(np.add, cells, found, cells), tallies, rows, ignored)
