"""The confusion matrix, with true classes in rows and predicted classes in columns."""

from __future__ import annotations

from functools import partial
from typing import final

import numpy as np
import torch
from torch import Tensor

from .._counting import host
from .._counting.decisions import Additions, Constants, Verdict
from .._counting.kind import Kind
from .._counting.place_table import Lookup, lookup_for, places_in_matrix
from .._counting.tuning import FEW_SAMPLES, SPARSE_CELLS
from .._inputs.batch import Batch
from .._inputs.tensors import Array
from .._schema.backend import Backend
from .._schema.counts import Counts, from_cells, row_chunks, with_true_negatives
from .._schema.layout import TALLIES, Cells, Part, Sparse, Step
from .._schema.options import Options
from .._schema.stored_counts import StoredCounts


@final
class Matrix(Kind):
    def __init__(self, options: Options) -> None:
        self._shape = (options.num_classes, options.num_classes)
        super().__init__(options, [Part("matrix", self._shape)], sample_parts=["matrix"])

    # From a batch to counts

    def lookups(self, device: torch.device) -> Lookup | None:
        return lookup_for(self.options, device)

    def additions(self, batch: Batch, constants: Constants, backend: Backend) -> Additions:
        place = places_in_matrix(batch, self.options, constants, backend)
        return Additions(Verdict(batch, self.layout, place))

    def keeps_sparse(self, batch: Batch) -> bool:
        """True for a matrix so large that clearing and adding it would outweigh the counting."""
        return 0 < batch.target.numel() < self.layout.size - SPARSE_CELLS

    def count_on_host(self, counts: Array, batch: Batch) -> list[Step] | None:
        layout, options = self.layout, self.options
        if batch.target.numel() > FEW_SAMPLES:
            count = partial(host.large.count_labels, options, self._to_cells, 1)
            return host.large.count_by_group(counts, layout, options, batch, count)
        if (given := host.small.read(batch, options, layout)) is None:
            return None
        tallies = given.flatten_and_tally(counts, options.ignored_code)
        cells = host.small.cells_of((given.target, given.pred), self._shape)
        if tallies is None or cells is None:
            return None
        return [given.step_to_add(counts, cells), *tallies]

    def _to_cells(self, target: Array, pred: Array, live: Array | None) -> int:
        """A target becomes the cell of its pair. The prediction needs no cell of its own."""
        target *= self.options.num_classes
        target += pred
        if live is not None:
            target *= live
        return 0

    # From counts to a result

    def narrow_copy(self, counts: Array) -> Array | None:
        """Reading a large matrix takes most of the time of `compute`."""
        # No cell and no sum of cells exceeds the tally of counted samples.
        most = max(counts[:TALLIES].tolist() + counts[-TALLIES:].tolist())
        if self.layout.groups > 1 or self.options.use_weights or most >= 2**31:
            return None
        # NumPy reuses the last result's memory. Torch's aligned allocation often gets new pages,
        # whose first use costs several times as much as the copy.
        return counts.astype(np.uint16 if most < 2**16 else np.int32)

    def class_counts(self, cells: Cells) -> Counts:
        matrix = cells["matrix"]
        if self.options.use_weights:
            return _weighted_class_counts(matrix)
        tp = matrix.diagonal(0, -2, -1)
        return with_true_negatives(tp, matrix.sum(-2) - tp, matrix.sum(-1) - tp)

    def quick_class_counts(self, held: Sparse | Array) -> Counts:
        classes = self.options.num_classes
        if isinstance(held, Sparse):
            cell = held.slots % self.layout.width - TALLIES
            # Filtering out the tallies would wait for a GPU, so they add 0 to the first cell.
            amount, cell = held.amounts.masked_fill(cell < 0, 0), cell.clamp(min=0)
            return from_cells(cell // classes, cell % classes, amount, classes)
        matrix = held[TALLIES:-TALLIES].reshape(self._shape)
        tp = matrix.diagonal().astype(np.int64)
        fp, fn = (matrix.sum(axis, matrix.dtype) - tp for axis in (0, 1))
        return Counts(*map(torch.from_numpy, (tp, fp, fn, (tp + fn).sum() - tp - fp - fn)))

    def check(self, stored: StoredCounts) -> None:
        stored.check_samples(stored.by_group("matrix"))


def _weighted_class_counts(matrix: Tensor) -> Counts:
    """Sum the cells off the diagonal. Subtracting it from totals would lose small mistakes."""
    tp = matrix.diagonal(0, -2, -1)
    fp, fn, mistakes = (torch.zeros_like(tp) for _ in range(3))
    for start, rows in row_chunks(matrix):
        off_diagonal, own = rows.clone(), slice(start, start + rows.shape[-2])
        off_diagonal.diagonal(start, -2, -1).zero_()
        fp += off_diagonal.sum(-2)
        fn[..., own] = off_diagonal.sum(-1)
        is_filled = off_diagonal != 0  # XLA gets `count_nonzero` along a negative axis wrong
        mistakes += is_filled.sum(-2)
        mistakes[..., own] += is_filled.sum(-1)
    return with_true_negatives(tp, fp, fn, mistakes)
