"""Users' own integer labels to class indices, on the device."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._schema.counts import widest_float
from .._schema.options import Options
from .batch import Batch
from .tensors import equals


class IntegerLabels:
    """Each label has a bucket of its own, between buckets for the values that are no label."""

    def __init__(self, options: Options, device: torch.device) -> None:
        self._options = options
        index: dict[Any, int] = {label: i for i, label in enumerate(options.labels or ())}
        edges = sorted([*index, *[label + 1 for label in index if label + 1 not in index]])
        self._edges = {
            dtype: torch.tensor(edges, dtype=dtype, device=device)
            for dtype in (torch.int64, widest_float(device))
        }
        self._indices = torch.tensor([-1, *[index.get(edge, -1) for edge in edges]], device=device)

    def to_indices(self, batch: Batch) -> Batch:
        """What is no label becomes -1, and `ignore_index` becomes `Options.ignored_code`."""
        preds, target, axis, options = batch.preds, batch.target, batch.axis, self._options
        if "preds" in (arguments := batch.label_arguments(options.task.thresholded)):
            preds = self._find(preds)
        if "target" in arguments:
            assert not isinstance(options.ignore_index, str)
            target, ignored = self._find(target), equals(target, options.ignore_index)
            if ignored is not None and options.ignored_code is not None:
                target.masked_fill_(ignored, options.ignored_code)
        return Batch(preds, target, axis, batch.mask, batch.weight, batch.group)

    def _find(self, given: Tensor) -> Tensor:
        floats = given.is_floating_point()
        values = given.to(widest_float(given.device) if floats else torch.int64).flatten()
        bucket = torch.bucketize(values.contiguous(), self._edges[values.dtype], right=True)
        if floats:
            bucket.masked_fill_(values != values.floor(), 0)
        elif given.dtype == torch.uint64:  # past 2**63 it has turned negative
            bucket.masked_fill_(values < 0, 0)
        return self._indices[bucket].view(given.shape)
