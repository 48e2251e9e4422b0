"""Compares integer labels exactly in any dtype, and maps users' labels and ids to indices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._inputs.batch import Batch
from .._inputs.tensors import Array, as_array, widen
from .._schema.backend import Backend, bucketize
from .._schema.options import Options
from .tuning import FEW_VALUES, SAMPLE_CHUNK, VALUE_SPAN

_UNKNOWN = -1  # the index of a value that is not among the labels or ids
_FLOAT32_DIGITS, _FLOAT64_DIGITS = 24, 53
EXACT_IN_FLOAT32 = 2**_FLOAT32_DIGITS  # so is every whole number up to this one


def to_int64(labels: Tensor) -> Tensor:
    """Convert to int64. Whole numbers stay exact if they are small enough to be labels.

    A NaN becomes an arbitrary number, and a uint64 past 2**63 turns negative.
    """
    if labels.is_floating_point():  # what an infinity turns into depends on the device
        return widen(labels).clamp(-(2.0**62), 2.0**62).long()
    return labels.long()


def equals(labels: Tensor, value: int | None) -> Tensor | None:
    """Where the labels are exactly `value`. None if their dtype cannot hold it."""
    if value is None:
        return None
    if labels.is_floating_point():
        digits = _FLOAT64_DIGITS if labels.dtype == torch.float64 else _FLOAT32_DIGITS
        lowest_bit = value & -value
        is_exact = abs(value) <= lowest_bit * 2**digits
        return widen(labels) == float(value) if is_exact else None
    if labels.dtype == torch.uint64:
        return labels.long() == (value + 2**63) % 2**64 - 2**63 if value >= 0 else None
    return labels.long() == value if value < 2**63 else None


class IntegerLabels:
    """Turns the values of `labels=`, and the ids in `group_names=`, into indices."""

    def __init__(self, options: Options, device: torch.device) -> None:
        self._options = options
        labels = [label for label in options.labels or () if isinstance(label, int)]
        self._classes = _Lookup(labels, device) if labels else None
        self._groups = _Lookup(ids, device) if (ids := options.group_ids) else None

    def to_indices(self, batch: Batch, backend: Backend) -> Batch:
        """Map labels to indices, unknown values to -1, and `ignore_index` to `ignored_code`."""
        options, found = self._options, {}
        if self._classes is not None:
            for name in batch.label_arguments(options.task.thresholded):
                found[name] = self._classes.find(getattr(batch, name), backend)
        if self._groups is not None and batch.group is not None:
            found["group"] = self._groups.find(batch.group, backend)
        if "target" in found and options.ignored_code is not None:
            assert not isinstance(options.ignore_index, str)
            if (ignored := equals(batch.target, options.ignore_index)) is not None:
                found["target"].masked_fill_(ignored, options.ignored_code)
        return batch.replace(**found)


class _Lookup:
    """Finds the position of each value in a list of integers."""

    def __init__(self, labels: Sequence[int], device: torch.device) -> None:
        self._index = {label: i for i, label in enumerate(labels)}
        # Each label gets a bucket of its own. The buckets in between hold the unknown values.
        edges = sorted({*self._index, *[label + 1 for label in self._index]})
        indices = [self._index.get(edge, _UNKNOWN) for edge in edges]
        self._edges = torch.tensor(edges, dtype=torch.int64, device=device)
        self._indices = torch.tensor([_UNKNOWN, *indices], device=device)
        self._lowest, self._span = edges[0], edges[-1] - edges[0]

    def find(self, given: Tensor, backend: Backend) -> Tensor:
        on_host = backend.reads_back and self._suits_numpy(given)
        return self._find_on_host(given) if on_host else self._find(given)

    def _find(self, given: Tensor) -> Tensor:
        flat = widen(given).flatten()
        whole = to_int64(flat)
        bucket = bucketize(whole, self._edges, right=True)
        if given.is_floating_point():
            bucket.masked_fill_(whole != flat, 0)
        elif given.dtype == torch.uint64:
            bucket.masked_fill_(whole < 0, 0)
        return self._indices[bucket].view(given.shape)

    # On the CPU, the binary search above takes many times as long as the counting.

    def _suits_numpy(self, given: Tensor) -> bool:
        is_plain = not given.is_floating_point() and given.dtype not in (torch.bool, torch.uint64)
        return is_plain and (len(self._index) <= FEW_VALUES or self._span <= VALUE_SPAN)

    def _find_on_host(self, given: Tensor) -> Tensor:
        values, few = as_array(given).reshape(-1), len(self._index) <= FEW_VALUES
        found = np.empty(len(values), np.int8 if few else np.int16)
        find = self._by_comparing if few else self._by_table
        for start in range(0, len(values), SAMPLE_CHUNK):
            chunk = slice(start, start + SAMPLE_CHUNK)
            find(values[chunk], found[chunk])
        return torch.from_numpy(found).view(given.shape)

    def _by_comparing(self, values: Array, out: Array) -> None:
        """One vectorised pass for each label."""
        out.fill(_UNKNOWN)
        for label, index in self._index.items():
            matches = (values == label).view(np.int8)
            out += matches * np.int8(index - _UNKNOWN) if index else matches

    def _by_table(self, values: Array, out: Array) -> None:
        # A difference that overflows lies far outside the table, and is clipped like any other.
        offsets = np.subtract(values, self._lowest - 1, dtype=np.int64)
        self._table.take(offsets, mode="clip", out=out)

    @cached_property
    def _table(self) -> Array:
        """The index of every value from below the lowest label to above the highest."""
        table = np.full(self._span + 2, _UNKNOWN, np.int16)
        table[[label - self._lowest + 1 for label in self._index]] = range(len(self._index))
        return table
