"""A batch's indices, cells and margins as NumPy arrays, for the kind that keeps each sample.

As in `small`, the cost is the number of calls, and a function that returns None declines the batch.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..._inputs.batch import Batch
from ..._inputs.tensors import Array, as_array, widen
from ..._schema.layout import Layout
from ..._schema.options import Options
from ..tuning import FEW_SCORES
from . import small
from .argmax import argmax

_NO_ROWS = np.zeros(0, np.int64)


def read(
    batch: Batch, options: Options, layout: Layout
) -> tuple[Array, Array, Array | None, Array] | None:
    """The counted rows' indices, matrix cells and margins, and the ignored rows' indices.

    The cells are a new array. A NaN score may be left for the caller to find among the margins.
    """
    assert batch.group is not None
    assert options.num_samples is not None
    plain = Batch(widen(batch.preds), batch.target, batch.axis, batch.mask)
    scores, classes, best = as_array(plain.preds), options.num_classes, None
    if batch.axis is not None and options.top_k == 1 and scores.size <= FEW_SCORES:
        best = scores.argmax(1)  # it stops at a NaN, so no pass has to look for one
    given = small.read(plain, options, layout, best)
    index = small.cells_of((as_array(batch.group),), (options.num_samples,))
    if given is None or index is None:
        return None

    pred, target, rows, ignored = given.pred, given.target, None, _NO_ROWS
    live, num_ignored = small.live_samples(target, given.mask, options.ignored_code)
    if live is not None:
        if num_ignored:
            ignored = index[~live if given.mask is None else given.mask ^ live]
        rows = live.nonzero()[0]
        pred, target, index = pred.take(rows), target.take(rows), index.take(rows)
    cells = small.cells_of((target, pred), (classes, classes))
    if cells is None or not len(cells):
        return None

    if batch.axis is not None:
        if options.top_k > 1:  # `pred` is then the target wherever that is among the best
            pred = argmax(plain.preds, 1) if rows is None else argmax(plain.preds, 1).take(rows)
        starts = _row_starts(len(cells), classes) if rows is None else rows * classes
        own = scores.take(starts + target.astype(np.intp, copy=False))
        margins = _difference(scores.take(starts + pred), own)
    elif options.task.thresholded and scores.dtype.kind == "f":
        margins = _difference(scores if rows is None else scores.take(rows), options.margin_origin)
        np.abs(margins, margins)
    else:
        margins = None
    return index, cells, margins, ignored


@lru_cache(maxsize=4)
def _row_starts(rows: int, classes: int) -> Array:
    return np.arange(0, rows * classes, classes)


def _difference(first: Array, second: Array | float) -> Array:
    with np.errstate(all="ignore"):  # scores may be infinite
        return np.subtract(first, second).astype(np.float32, copy=False)
