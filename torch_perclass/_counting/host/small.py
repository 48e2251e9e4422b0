"""A batch as NumPy arrays, for the counters that the kinds have on the CPU.

For a small batch, the time depends on the number of NumPy calls, so each step makes as few as it
can. A function that returns None has declined the batch, which torch then counts. A sample is
*live* if it is neither masked out nor ignored.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._inputs.batch import Batch
from ..._inputs.tensors import Array, as_array
from ..._schema.layout import COUNTED, IGNORED, TALLIES, Layout, Step
from ..._schema.options import OVERSHOOT, Options
from ..labels import EXACT_IN_FLOAT32
from .argmax import argmax, top_k

_add_at = np.add.at
# The bits of a weight so large that a sum might overflow. As unsigned, those of NaN and of negative
# floats are higher still.
_HUGE_WEIGHT_BITS = 0x780 << 52


@dataclass(slots=True)
class HostBatch:
    """A batch in NumPy. `pred` holds each sample's predicted class, or its row of scores."""

    pred: Array
    target: Array
    mask: Array | None = None
    weight: Array | None = None
    block_start: Array | None = None  # the first slot of each sample's group

    def step_to_add(
        self, counts: Array, cells: Array, which: Array | None = None, weighted: bool = True
    ) -> Step:
        """The call that adds each sample, or those picked by `which`, to its cell or cells.

        Call `flatten_and_tally` first.
        """
        start, weight = self.block_start, self.weight if weighted else None
        if which is not None:
            cells = cells[which]
            start, weight = (x if x is None else x[which] for x in (start, weight))
        if cells.ndim > 1:  # `add.at` is quick only for a flat index
            start, weight = (x if x is None else x.repeat(cells.shape[1]) for x in (start, weight))
            cells = cells.ravel()
        slots = cells if start is None else cells + start
        return partial(_add_at, counts[TALLIES:], slots, _one(counts) if weight is None else weight)

    def flatten_and_tally(self, counts: Array, ignore: int | None) -> list[Step] | None:
        """Flatten the batch in place, and drop its masked and ignored samples.

        Returns the calls that update the tallies, or None if a weight may be invalid.
        """
        target, start = self.target, self.block_start
        live, ignored = live_samples(target, self.mask, ignore)
        if target.ndim != 1:
            self.pred = self.pred.reshape(target.size, *self.pred.shape[target.ndim :])
            self.target = target.ravel()
        steps = []
        if live is not None:
            if ignored and start is not None:
                is_ignored = ~live if self.mask is None else self.mask & ~live
                ignored_starts = start[is_ignored.ravel()]
                steps = [partial(_add_at, counts[IGNORED:], ignored_starts, _one(counts))]
            kept = live.ravel().nonzero()[0]  # taking is quicker than indexing by a mask
            self.pred, self.target = self.pred.take(kept, 0), self.target.take(kept)
            self.weight = None if self.weight is None else self.weight.take(kept)
            self.block_start = None if start is None else start.take(kept)
        if self.weight is not None and self.weight.size:
            bits = self.weight.view(np.uint64)
            if bits.item(bits.argmax()) >= _HUGE_WEIGHT_BITS:
                return None
        if self.block_start is None:
            return tally_steps(counts, len(self.target), ignored)
        return [*steps, partial(_add_at, counts, self.block_start, _one(counts))]


def _one(counts: Array) -> float:
    """1 in the type of the counts, because `add.at` is slow if it has to cast."""
    return 1.0 if counts.dtype.kind == "f" else 1


def read(
    batch: Batch, options: Options, layout: Layout, scores: Array | None = None
) -> HostBatch | None:
    """Convert a batch to NumPy. Its `pred` is `scores` if given, and else the predicted classes."""
    preds, axis = batch.preds, batch.axis
    target = as_array(batch.target)
    # NumPy might round so large an ignore_index when it compares it with float targets.
    if options.ignored_code and abs(options.ignored_code) >= EXACT_IN_FLOAT32:
        return None
    if axis is not None and target.ndim == preds.ndim:  # soft targets
        return None
    mask = None
    if batch.mask is not None:
        numbers = as_array(batch.mask)
        mask = numbers.astype(bool, copy=False)
        if numbers is not mask and (numbers != mask).any():
            return None
        mask = _broadcast_to_target(mask, target)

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
    given = HostBatch(pred, target, mask)
    if batch.weight is not None:
        weight = as_array(batch.weight).astype(np.float64, copy=False)
        given.weight = _broadcast_to_target(weight, target).ravel()
    if batch.group is not None:
        group = cells_of((as_array(batch.group),), (layout.groups,))
        if group is None and mask is not None:  # masked padding may have any group
            group = cells_of((np.where(mask, as_array(batch.group), 0),), (layout.groups,))
        if group is None:
            return None
        given.block_start = _broadcast_to_target(group * layout.width, target).ravel()
    return given


def _broadcast_to_target(values: Array, target: Array) -> Array:
    return values if values.shape == target.shape else np.broadcast_to(values, target.shape)


def _threshold(scores: Array, options: Options) -> Array:
    """Labels from scores, with 2 for an invalid one."""
    cutoffs, from_logits = options.cutoffs, options.from_logits
    pred = np.asarray(scores > np.array(cutoffs if len(cutoffs) > 1 else cutoffs[0], scores.dtype))
    if are_valid(scores, from_logits):
        return pred
    valid = (-np.inf, np.inf) if from_logits else (-OVERSHOOT, 1 + OVERSHOOT)
    low, high = np.array(valid, scores.dtype)
    return np.where((scores >= low) & (scores <= high), pred, np.uint8(2))


def are_valid(scores: Array, from_logits: bool) -> bool:
    """Whether no score is NaN, and probabilities are in range."""
    highest: float = scores.item(scores.argmax())  # or the first NaN
    if from_logits:
        return highest == highest
    return highest <= 1 + OVERSHOOT and bool(scores.item(scores.argmin()) >= -OVERSHOOT)


def whole_numbers(labels: Array) -> Array:
    """Convert floats to integers if all are whole. Otherwise return them unchanged."""
    if labels.dtype.kind != "f":
        return labels
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int32)
    return whole if (whole == labels).all() else labels


def cells_of(labels: tuple[Array, ...], shape: tuple[int, ...]) -> Array | None:
    """Flat indices into `shape`, or None if a label is out of range or not whole."""
    try:  # one call that checks the range of each, widens them and finds the cells
        return np.ravel_multi_index(labels, shape)
    except ValueError:
        return None
    except TypeError:  # floats, or uint64
        whole = [whole_numbers(each) for each in labels]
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
    """The calls that add to a block's tallies of counted and ignored samples."""
    steps = [partial(block.__setitem__, COUNTED, block.item(COUNTED) + counted)]
    if ignored:
        steps.append(partial(block.__setitem__, IGNORED, block.item(IGNORED) + ignored))
    return steps
