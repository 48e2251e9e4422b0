"""A batch as NumPy arrays, for the counters that the kinds have on the CPU.

At these sizes the cost is the number of calls, so each step makes as few as it can. A function
that returns None has declined the batch, which torch then counts.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._schema.faults import OVERSHOOT
from .._schema.layout import COUNTED, IGNORED, TALLIES, Layout
from .._schema.options import Options
from .._schema.parts import Step
from .batch import Batch
from .host_argmax import argmax, top_k
from .tensors import Array, as_array

_INFINITY_BITS = 0x7FF << 52  # as unsigned, the bits of NaN and of negative floats are higher


@dataclass
class HostBatch:
    """`pred` holds predicted classes, or a row of scores for each sample."""

    pred: Array
    target: Array
    mask: Array | None
    weight: Array | None
    group: Array | None


def read(batch: Batch, options: Options, scores: Array | None = None) -> HostBatch | None:
    """The batch with each sample's predicted class, or else with the given scores."""
    preds, axis = batch.preds, batch.axis
    target = as_array(batch.target)
    if options.ignored_code and abs(options.ignored_code) >= 2**24:  # NumPy might round it
        return None
    if axis is not None and target.ndim == preds.ndim:  # soft targets
        return None
    mask = None
    if batch.mask is not None:
        given = as_array(batch.mask)
        mask = given.astype(bool, copy=False)
        if given is not mask and (given != mask).any():
            return None
        mask = _like(mask, target)

    # An invalid score gives a class that is out of range, so one check finds all faults.
    if scores is not None:
        pred = scores
    elif axis is not None:
        k = options.top_k
        pred = argmax(preds, axis) if k == 1 else top_k(preds, axis, target, k)
    elif options.task.thresholded and preds.is_floating_point():
        pred = _threshold(as_array(preds), options)
    else:
        pred = as_array(preds)
    weight = None if batch.weight is None else as_array(batch.weight)
    group = None if batch.group is None else as_array(batch.group)
    return HostBatch(pred, target, mask, weight, group)


def _like(values: Array, target: Array) -> Array:
    return values if values.shape == target.shape else np.broadcast_to(values, target.shape)


def _threshold(scores: Array, options: Options) -> Array:
    """Labels from scores, with 2 for an invalid one."""
    cutoffs, from_logits = options.cutoffs, options.from_logits
    pred = np.asarray(scores > np.array(cutoffs if len(cutoffs) > 1 else cutoffs[0], scores.dtype))
    if are_valid(scores, from_logits):
        return pred
    low, high = (-np.inf, np.inf) if from_logits else (-OVERSHOOT, 1 + OVERSHOOT)
    low, high = np.array([low, high], scores.dtype)
    return np.where((scores >= low) & (scores <= high), pred, np.uint8(2))


def are_valid(scores: Array, from_logits: bool) -> bool:
    highest: float = scores.item(scores.argmax())  # or the first NaN
    if from_logits:
        return highest == highest
    return highest <= 1 + OVERSHOOT and bool(scores.item(scores.argmin()) >= -OVERSHOOT)


def whole_numbers(labels: Array) -> Array:
    """Floats as integers, if they are whole. What stays float is refused as an index."""
    if labels.dtype.kind != "f":
        return labels
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int32)
    return whole if (whole == labels).all() else labels


def cells_of(labels: tuple[Array | int, ...], shape: tuple[int, ...]) -> Array | None:
    """Flat indices into `shape`, or None if a label is out of range or not whole."""
    try:  # one call that checks the range of each, widens them and finds the cells
        return np.ravel_multi_index(labels, shape)
    except ValueError:
        return None
    except TypeError:  # floats, or uint64
        whole = [whole_numbers(np.asarray(each)) for each in labels]
        if any(each.dtype.kind == "f" for each in whole):
            return None
        return cells_of(tuple(each.astype(np.int64) for each in whole), shape)


def live_samples(target: Array, mask: Array | None, ignore: int | None) -> tuple[Array | None, int]:
    """Which samples count (None: all), and how many are ignored."""
    if ignore is None:
        return mask, 0
    live = target != ignore
    if mask is None:
        return live, target.size - int(np.count_nonzero(live))
    live &= mask
    return live, int(np.count_nonzero(mask) - np.count_nonzero(live))


def tally_steps(block: Array, counted: int, ignored: int) -> list[Step]:
    steps = [partial(block.__setitem__, COUNTED, block.item(COUNTED) + counted)]
    if ignored:
        steps.append(partial(block.__setitem__, IGNORED, block.item(IGNORED) + ignored))
    return steps


@dataclass
class LiveSamples:
    """The samples of a batch that count, each to be added on its own with any weight and group."""

    counts: Array
    pred: Array
    target: Array
    weight: Array | None
    block_start: Array | None  # of each sample's group
    steps: list[Step]  # so far, the tallies

    def add(self, cells: Array, which: Array | None = None, weighted: bool = True) -> None:
        """Add each sample, or those picked by `which`, to its cell or to its row of cells."""
        start, weight = self.block_start, self.weight if weighted else None
        if which is not None:
            cells = cells[which]
            start, weight = (x if x is None else x[which] for x in (start, weight))
        has_rows = cells.ndim > 1
        if start is not None:
            cells = cells + (start[:, None] if has_rows else start)
        if weight is None:
            amounts: Array | float = 1.0 if self.counts.dtype.kind == "f" else 1
        else:
            amounts = weight.repeat(cells.shape[1]) if has_rows else weight
        # `add.at` is quick only for a flat index, and amounts that need no cast.
        self.steps.append(partial(np.add.at, self.counts[TALLIES:], cells.ravel(), amounts))


def read_live(
    counts: Array, layout: Layout, options: Options, batch: Batch, scores: Array | None = None
) -> LiveSamples | None:
    """As `read`, but only the samples that count, flat and with valid weights and groups."""
    if (given := read(batch, options, scores)) is None:
        return None
    pred, target, weight, start = given.pred, given.target, given.weight, None
    if given.group is not None:
        start = cells_of((given.group, 0), (layout.groups, layout.width))
        if start is None:
            return None
        start = _like(start, target).ravel()
    if weight is not None:
        weight = _like(weight, target).ravel()
    live, ignored = live_samples(target, given.mask, options.ignored_code)
    if target.ndim != 1:
        pred, target = pred.reshape(target.size, *pred.shape[target.ndim :]), target.ravel()

    steps, one = [], 1.0 if counts.dtype.kind == "f" else 1
    if live is not None:
        if ignored and start is not None:
            is_ignored = ~live if given.mask is None else given.mask & ~live
            steps.append(partial(np.add.at, counts[IGNORED:], start[is_ignored.ravel()], one))
        kept = live.ravel().nonzero()[0]  # taking is quicker than indexing by a mask
        pred, target = pred.take(kept, 0), target.take(kept)
        weight = None if weight is None else weight.take(kept)
        start = None if start is None else start.take(kept)
    if weight is not None and weight.size:
        weight = weight.astype(np.float64, copy=False)
        bits = weight.view(np.uint64)
        if bits.item(bits.argmax()) >= _INFINITY_BITS:
            return None
    if start is None:
        steps = tally_steps(counts, target.size, ignored)
    else:
        steps.append(partial(np.add.at, counts, start, one))
    return LiveSamples(counts, pred, target, weight, start, steps)
