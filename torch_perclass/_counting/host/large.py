"""Counts large batches in NumPy, in chunks that fit the cache and in the narrowest integer type."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from ..._inputs.batch import Batch
from ..._inputs.tensors import Array, as_array
from ..._schema.layout import TALLIES, Layout, Step
from ..._schema.options import Options
from ..tuning import FEW_CELLS, GROUP_SAMPLES, SAMPLE_CHUNK
from . import small
from .small import HostBatch, live_samples, tally_steps, whole_numbers

# Takes one group's block of counts and its unweighted samples, and returns the calls that add them.
BlockCounter = Callable[[Array, HostBatch], list[Step] | None]


def count_by_group(
    counts: Array, layout: Layout, options: Options, batch: Batch, counter: BlockCounter
) -> list[Step] | None:
    """Count one group at a time. A batch with weights or with small groups is declined."""
    if options.use_weights:
        return None
    if batch.group is None:
        given = small.read(batch, options, layout)
        return None if given is None else counter(counts[: layout.width], given)
    groups = _large_groups(as_array(batch.group), batch.target.numel(), layout.groups)
    if groups is None or (given := small.read(batch.replace(group=None), options, layout)) is None:
        return None
    steps = []
    for index, at in groups.items():
        mask = None if given.mask is None else given.mask[at]
        block = counts[index * layout.width : (index + 1) * layout.width]
        found = counter(block, HostBatch(given.pred[at], given.target[at], mask))
        if found is None:
            return None
        steps += found
    return steps


def _large_groups(group: Array, samples: int, limit: int) -> dict[int, Any] | None:
    """For each group, the index that picks its samples. None if groups are invalid or small."""
    if group.size * GROUP_SAMPLES > samples and group.size > 1:
        return None
    while group.ndim and group.shape[-1] == 1:
        group = group[..., 0]
    groups: dict[int, Any] = {}
    for value in np.unique(group).tolist():
        if not 0 <= value < limit or value % 1:
            return None
        where = group == value
        # A single image is picked as a view, and only several are copied.
        groups[int(value)] = (*np.argwhere(where)[0], ...) if where.sum() == 1 else where
    return groups


def chunks(
    given: HostBatch, shape: tuple[int, ...]
) -> Iterator[tuple[slice, Array, Array, Array | None]]:
    """Cut the batch into chunks of `shape`. Yields each one's slice, preds, targets and mask."""
    step, *row = shape
    pred, target = given.pred.reshape(-1, *row), given.target.reshape(-1, *row)
    mask = None if given.mask is None else given.mask.reshape(-1, *row)
    for start in range(0, len(target), step):
        part = slice(start, start + step)
        yield part, pred[part], target[part], None if mask is None else mask[part]


def narrow(labels: Array, limit: int, live: Array | None, out: Array) -> bool:
    """Copy labels into `out`, and return whether all live ones are whole numbers below `limit`."""
    if labels.dtype.kind == "f":
        labels, live = whole_numbers(labels if live is None else np.where(live, labels, 0)), None
    kind = labels.dtype.kind
    if kind == "f":
        return False
    # Seen as unsigned, a negative label is a large one, so one comparison checks both ends.
    unsigned = labels.view(f"u{labels.itemsize}")
    value_bits = 8 * labels.itemsize - 1 if kind == "i" else 8 * labels.itemsize
    top = min(limit, 2**value_bits) - 1
    if live is None:
        bad = unsigned.item(unsigned.argmax()) > top  # quicker than max()
    else:
        bad = ((unsigned > top) & live).any()
    out[...] = labels
    return not bad


# Takes targets, predictions and the live mask, and overwrites the first two with the cells that
# they add to. What must not count gets cell 0. Returns how many predictions add to a cell.
ToCells = Callable[[Array, Array, Array | None], int]


def count_labels(
    options: Options, to_cells: ToCells, cells_per_sample: int, block: Array, given: HostBatch
) -> list[Step] | None:
    """Count pairs of labels. A sample adds to its target's cell, and perhaps its prediction's."""
    cells, classes, samples = block[TALLIES:], options.num_classes, given.target.size
    dtype = np.uint8 if len(cells) <= 2**8 else np.int16 if len(cells) <= 2**15 else np.int32
    # Nothing may be added until the whole batch is checked, so `index` collects the cells. A sample
    # that must not count goes to cell 0, and is subtracted from it at the end. That is faster than
    # filtering it out, which has a branch to mispredict.
    index = np.empty((cells_per_sample, samples), dtype)
    scratch = np.empty(min(samples, SAMPLE_CHUNK), dtype)
    counted = ignored = counted_predictions = 0
    for part, wide_pred, wide_target, mask in chunks(given, (SAMPLE_CHUNK,)):
        live, dropped = live_samples(wide_target, mask, options.ignored_code)
        target = index[0, part]
        pred = scratch[: len(target)] if cells_per_sample == 1 else index[1, part]
        are_valid = narrow(wide_target, classes, live, target)
        if not (are_valid and narrow(wide_pred, classes, live, pred)):
            return None
        counted_predictions += to_cells(target, pred, live)
        counted += target.size if live is None else int(np.count_nonzero(live))
        ignored += dropped

    steps = [_add_histogram(cells, index.reshape(-1)), *tally_steps(block, counted, ignored)]
    if zeroed := index.size - counted - counted_predictions:
        steps.append(partial(np.subtract.at, cells, 0, zeroed))
    return steps


def _add_histogram(cells: Array, index: Array) -> Step:
    """The call that adds 1 at each index, in the way that suits the number of cells."""
    if len(cells) <= FEW_CELLS:
        found = np.array([np.count_nonzero(index == i) for i in range(len(cells))])
    elif len(cells) <= 4 * len(index):
        found = torch.from_numpy(index).bincount(minlength=len(cells)).numpy()
    else:  # O(batch), however many cells there are
        return partial(np.add.at, cells, index, 1)
    return partial(np.add, cells, found, cells)
