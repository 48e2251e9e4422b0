"""The confusion matrix, with true classes in rows and predicted classes in columns."""

from __future__ import annotations

from functools import partial
from typing import Any, final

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
from .._schema.counts import Counts, from_cells, with_true_negatives
from .._schema.layout import COUNTED, TALLIES, Cells, Narrow, Part, Sparse, Step
from .._schema.options import Options
from .._schema.stored_counts import StoredCounts

_CHUNK = 2**20  # cells of a weighted matrix that are copied at a time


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

    def narrow_copy(self, counts: Array) -> Narrow | None:
        """Most of `compute` goes to copying the matrix and summing it, so it tries few bits."""
        tallies = np.array([counts[:TALLIES], counts[-TALLIES:]])
        if self.layout.groups > 1 or self.options.use_weights or tallies.max() >= 2**31:
            return None
        whole, samples = counts[TALLIES:-TALLIES].reshape(self._shape), int(counts[COUNTED])
        tp = whole.diagonal().copy()
        # A guess at the largest sum of a row or column goes first, and then what surely fits.
        likely = min(samples, 2 * max(int(tp.max()), samples // len(tp)))
        for dtype in dict.fromkeys(map(_narrowest, (likely, samples))):
            matrix = whole.astype(dtype)
            sums = np.array([matrix.sum(0, dtype), matrix.sum(1, dtype)], np.int64)
            if sums.sum() == 2 * samples:  # any cell or sum that overflowed would have lost some
                fp, fn = sums - tp
                each = map(torch.from_numpy, (tp, fp, fn, samples - tp - fp - fn))
                return Narrow(tallies, matrix.ravel(), Counts(*each))
        return None

    def class_counts(self, cells: Cells) -> Counts:
        matrix = cells["matrix"]
        if self.options.use_weights:
            return _weighted_class_counts(matrix)
        tp = matrix.diagonal(0, -2, -1)
        return with_true_negatives(tp, matrix.sum(-2) - tp, matrix.sum(-1) - tp)

    def sparse_class_counts(self, sparse: Sparse) -> Counts:
        classes = self.options.num_classes
        cell = sparse.slots % self.layout.width - TALLIES
        # Filtering out the tallies would wait for a GPU, so they add 0 to the first cell instead.
        amount, cell = sparse.amounts.masked_fill(cell < 0, 0), cell.clamp(min=0)
        return from_cells(cell // classes, cell % classes, amount, classes)

    def check(self, stored: StoredCounts) -> None:
        stored.check_samples(stored.by_group("matrix"))


def _narrowest(most: int) -> Any:
    """Torch cannot compile with the wider unsigned types."""
    return np.uint8 if most < 2**8 else np.int16 if most < 2**15 else np.int32


def _weighted_class_counts(matrix: Tensor) -> Counts:
    """Sum the cells off the diagonal. Subtracting it from totals would lose small mistakes."""
    tp = matrix.diagonal(0, -2, -1)
    fp, fn, mistakes = (torch.zeros_like(tp) for _ in range(3))
    step = max(1, _CHUNK // matrix[..., 0].numel())
    for start in range(0, matrix.shape[-1], step):
        own = slice(start, start + step)
        off_diagonal = matrix[..., own, :].clone()
        off_diagonal.diagonal(start, -2, -1).zero_()
        fp += off_diagonal.sum(-2)
        fn[..., own] = off_diagonal.sum(-1)
        is_filled = off_diagonal != 0  # XLA gets `count_nonzero` along a negative axis wrong
        mistakes += is_filled.sum(-2)
        mistakes[..., own] += is_filled.sum(-1)
    return with_true_negatives(tp, fp, fn, mistakes)
