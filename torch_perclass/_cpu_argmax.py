"""`best_class` for eager CPU tensors. torch's own argmax is a scalar loop; these are not."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ._decisions import widen

Array = NDArray[Any]
Best = tuple[Array, Array | None]

SMALL = 2**13  # scores, below which the number of calls is the cost
BLOCK = 2**18  # scores that fit the cache
WIDE = 56  # classes, from which a row fills NumPy's vector loop


def best_class(scores: Tensor, axis: int) -> tuple[Tensor, Tensor | None]:
    """As `_decisions.best_class`."""
    index, nan = argmax(scores, axis)
    return torch.from_numpy(index), None if nan is None else torch.from_numpy(nan)


def argmax(scores: Tensor, axis: int) -> Best:
    """The first index of the highest score, and where a score is NaN (None: nowhere)."""
    if scores.numel() <= SMALL:
        array = widen(scores).numpy(force=True)
        # NumPy's argmax stops at a NaN, and is a quicker call than max() or isnan().any().
        has_nan = math.isnan(array.item(array.argmax()))
        nan = np.asarray(np.isnan(array).any(axis)) if has_nan else None
        return np.asarray(array.argmax(axis)), nan

    shape, classes = scores.shape, scores.shape[axis]
    rows = scores.movedim(axis, -1)
    if rows.stride(-1) != 1:
        before = math.prod(shape[:axis])
        index, highest = _pool(scores.reshape(before, classes, -1))
    else:
        index, highest = _by_rows(rows)
    nan = np.isnan(highest).reshape(rows.shape[:-1]) if math.isnan(highest.max()) else None
    return index.reshape(rows.shape[:-1]), nan


def _pool(scores: Tensor) -> tuple[Array, Array]:
    """The argmax and maximum over the middle of three axes."""
    # Seen as the channels of a C x 1 image, the last axis is in channels-last layout with no
    # copy, and there max pooling is vectorised. It keeps the first of ties, and any NaN.
    image = scores.contiguous().unsqueeze(2).permute(0, 3, 1, 2)
    highest, index = torch.nn.functional.max_pool2d_with_indices(image, (scores.shape[1], 1))
    return index.numpy(), widen(highest).numpy()


def _by_rows(scores: Tensor) -> tuple[Array, Array]:
    """The argmax and maximum over a dense last axis, flattened, a cached block at a time."""
    classes = scores.shape[-1]
    if scores.numel() <= BLOCK or scores.numel() == classes:
        rows = widen(scores).numpy(force=True).reshape(-1, classes)
        if classes < WIDE:
            index, highest = _pool(torch.from_numpy(np.ascontiguousarray(rows.T))[None])
            return index.reshape(-1), highest.reshape(-1)
        index = rows.argmax(1)
        return index, rows[np.arange(len(rows)), index]

    # Cutting the first axis, never reshaping, spares a copy of sliced logits.
    step = BLOCK * len(scores) // scores.numel()
    index = np.empty(scores.numel() // classes, np.int64)
    highest = np.empty(len(index), np.float32)
    start = 0
    for part in scores.split(step) if step else scores:
        stop = start + part.numel() // classes
        with np.errstate(over="ignore"):  # only whether it is NaN matters
            index[start:stop], highest[start:stop] = _by_rows(part)
        start = stop
    return index, highest
