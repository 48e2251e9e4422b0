"""Vectorised argmax and top k for scores on the CPU, where torch's own argmax is a scalar loop."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from ..._inputs.tensors import Array, as_array
from ..tuning import ARGMAX_CHUNK, FEW_SCORES, LONG_ROW, POOLED_CLASSES, RANK_CHUNK


def argmax(scores: Tensor, axis: int) -> Array:
    """The first index of the highest score, or -1 where a score is NaN."""
    size = scores.numel()
    if size > FEW_SCORES:
        if size <= ARGMAX_CHUNK and axis == 1 and scores.ndim == 2:  # the usual batch is one chunk
            return _mark_nan(*_max_by_rows(scores))
        rows = scores if axis == scores.ndim - 1 else scores.movedim(axis, -1)
        index = np.empty(rows.shape[:-1], np.int16 if rows.shape[-1] < 2**15 else np.int32)
        _argmax_into(index, rows)
        return index
    array = as_array(scores)
    best: Array = array.argmax(axis)
    if _has_nan(array) or array.ndim == 1:  # a single sample must give an array too
        return np.where(np.isnan(array).any(axis), -1, best)
    return best


def top_k(scores: Tensor, axis: int, target: Array, k: int) -> Array:
    """As `argmax`, but the target where it is among the `k` best. The target may be invalid."""
    if scores.numel() > RANK_CHUNK and target.size > 1:  # in halves, to bound the memory
        cut = next(i for i, size in enumerate(target.shape) if size > 1)
        cut_in_scores = cut + 1 if cut >= axis else cut
        halves = scores.tensor_split(2, cut_in_scores), np.array_split(target, 2, cut)
        return np.concatenate([top_k(x, axis, t, k) for x, t in zip(*halves, strict=True)], cut)

    rows = scores if axis == scores.ndim - 1 else scores.movedim(axis, -1)
    array = as_array(rows).reshape(target.size, -1)
    (samples, classes), best = array.shape, argmax(scores, axis).ravel()
    whole = np.nan_to_num(target).clip(0, classes) if target.dtype.kind == "f" else target
    own = whole.ravel().astype(np.intp)
    # Seen as unsigned, a negative target is a large one, so one minimum clamps both ends.
    unsigned = own.view(np.uintp)
    np.minimum(unsigned, classes - 1, out=unsigned)
    own_score = array[np.arange(samples), own][:, None]
    narrow = np.int16 if classes < 2**15 else np.int32
    rank = np.add.reduce((array > own_score).view(np.uint8), 1, narrow)
    near = ((rank < k) & (best != own)).nonzero()[0]
    near = near[best[near] >= 0]
    # A tied class with a lower index also ranks ahead. Only the samples in `near` need that check.
    equal = array.take(near, 0) == own_score.take(near, 0)
    if np.count_nonzero(equal) > len(near):  # each score equals itself
        equal &= np.arange(classes) < own[near, None]
        near = near[rank[near] + equal.sum(1) < k]
    best[near] = own[near]
    return best.reshape(target.shape)


def _has_nan(array: Array) -> bool:
    # argmax stops at a NaN, and is a quicker call than max() or isnan().any().
    return math.isnan(array.item(array.argmax()))


def _argmax_into(index: Array, rows: Tensor) -> None:
    """Write the argmax over the last axis into `index`, a chunk at a time, for any strides."""
    size, classes = rows.numel(), rows.shape[-1]
    planar = rows.ndim > 2 and rows.stride(-1) != 1 and rows.movedim(-1, 1).is_contiguous()
    pools_whole_image = planar and classes >= POOLED_CLASSES and len(rows) == 1
    if size > max(ARGMAX_CHUNK, classes) and not pools_whole_image:
        if len(rows) == 1:
            return _argmax_into(index[0], rows[0])
        step = max(1, ARGMAX_CHUNK * len(rows) // size)
        for start in range(0, len(rows), step):
            _argmax_into(index[start : start + step], rows[start : start + step])
        return

    found = _max_by_pooling(rows.movedim(-1, 1).flatten(2)) if planar else _max_by_rows(rows)
    index[...] = _mark_nan(*found).reshape(index.shape)


def _mark_nan(best: Array, highest: Array) -> Array:
    if _has_nan(highest):
        best[np.isnan(highest)] = -1
    return best


def _max_by_rows(rows: Tensor) -> tuple[Array, Array]:
    """The argmax and the maximum over the last axis, flattened."""
    classes = rows.shape[-1]
    array = as_array(rows).reshape(-1, classes)
    if classes >= LONG_ROW and array.strides[1] == array.itemsize:
        best = array.argmax(1)
        return best, array[np.arange(len(array)), best]
    # NumPy vectorises short rows badly, so transpose them into one long row per class. Among the
    # classes that reach the maximum, the first is the one with the largest countdown.
    planes = np.ascontiguousarray(array.T)
    highest = planes.max(0)
    countdown = np.arange(classes, 0, -1, dtype=np.min_scalar_type(classes))[:, None]
    first = ((planes == highest).view(np.uint8) * countdown).max(0)
    return np.subtract(classes, first, dtype=np.int32), highest


def _max_by_pooling(scores: Tensor) -> tuple[Array, Array]:
    """The argmax and the maximum over the middle of three contiguous axes."""
    # View the scores, without a copy, as images of C x 1 pixels whose channels are the last axis.
    # That is the channels-last layout, for which max pooling is vectorised. Pooling keeps the first
    # of tied scores, and any NaN. All strides are given, because torch also looks at those of
    # size-1 axes to recognise the layout.
    images, classes, size = scores.shape
    image = scores.as_strided((images, size, classes, 1), (classes * size, 1, size, size))
    highest, best = torch.nn.functional.max_pool2d_with_indices(image, (classes, 1))
    return best.numpy(), as_array(highest)
