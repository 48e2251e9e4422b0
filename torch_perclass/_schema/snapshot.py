"""Counts that no longer change: what a result holds, and what is stored."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from .counts import Counts
from .layout import TALLIES, Cells, Layout, MatrixLayout, Pairs, Sparse


class Snapshot:
    """All selections of one result share it, and so share the sums that it caches.

    Sparse counts become dense only when that is needed, since few samples may lie in a huge matrix.
    """

    def __init__(self, layout: Layout, held: Tensor | Sparse) -> None:
        self.layout, self.options = layout, layout.options
        self._held = held  # a tensor may have been narrowed by `Layout.copy_for_result`

    @property
    def device(self) -> torch.device:
        return self._held.slots.device if isinstance(self._held, Sparse) else self._held.device

    @cached_property
    def _dense(self) -> Tensor:
        if not isinstance(held := self._held, Sparse):
            return held
        return held.amounts.new_zeros(self.layout.size).index_add_(0, *held)

    @property
    def counts(self) -> Tensor:
        """The counts in the layout's own dtype, safe to add up and to store."""
        return self._dense.to(self.layout.dtype)

    def filled(self) -> Sparse:
        """The slots that are not zero, each once and in order."""
        if isinstance(held := self._held, Sparse):
            slots, which = held.slots.unique(return_inverse=True)  # type: ignore[no-untyped-call]
            amounts = held.amounts.new_zeros(len(slots)).index_add_(0, which, held.amounts)
            return Sparse(slots[amounts != 0], amounts[amounts != 0])
        slots = held.nonzero()[:, 0]
        return Sparse(slots, held[slots].to(self.layout.dtype))

    @cached_property
    def tallies(self) -> Tensor:
        if not isinstance(held := self._held, Sparse):
            return self.layout.tallies(held)
        place = (held.slots % self.layout.width).clamp_(max=TALLIES)  # all cells share a spare one
        return held.amounts.new_zeros(TALLIES + 1).index_add_(0, place, held.amounts)[:TALLIES]

    @cached_property
    def cells(self) -> Cells:
        """The cells of all groups together."""
        parts = self.layout.cells(self._dense).items()
        return {name: part[0] if len(part) == 1 else part.sum(0) for name, part in parts}

    @cached_property
    def class_counts(self) -> Counts:
        if isinstance(self._held, Sparse) and isinstance(self.layout, MatrixLayout):
            return self.layout.sparse_class_counts(self._held)
        return self.layout.class_counts(self.cells)

    def pairs(self) -> Iterator[Pairs]:
        """The filled cells of the confusion matrix, in order and a bounded number at a time."""
        assert isinstance(self.layout, MatrixLayout)
        if isinstance(self._held, Sparse) and self.layout.groups == 1:
            yield self.layout.sparse_pairs(self.filled())
            return
        for start, rows in self.layout.row_blocks(self.cells["matrix"]):
            true, predicted = rows.nonzero(as_tuple=True)
            yield Pairs(true + start, predicted, rows[true, predicted])

    def to(self, device: torch.device) -> Snapshot:
        return self if device == self.device else Snapshot(self.layout, self.counts.to(device))
