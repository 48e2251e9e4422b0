"""Counts that no longer change: what a result holds, and what is stored."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._schema.backend import CPU, can_hold
from .._schema.counts import Counts, Pairs
from .._schema.layout import TALLIES, Cells, Narrow, Sparse
from .._schema.stored_counts import StoredCounts
from .kind import Kind

_CHUNK = 2**20  # cells of a matrix that are searched at a time


class Snapshot:
    """Frozen counts. A result and all its selections share one, and so share its cached sums.

    Sparse counts become dense only when needed and are not kept so, because a huge matrix may hold
    only a few samples, and there may be a thousand slices.
    """

    def __init__(self, kind: Kind, held: Tensor | Sparse | Narrow) -> None:
        self.kind, self.layout, self.options = kind, kind.layout, kind.options
        self._held = held
        if isinstance(held, Narrow):  # these two properties are known already
            self.tallies = torch.from_numpy(held.tallies.sum(0))
            self.class_counts = held.class_counts

    @property
    def device(self) -> torch.device:
        if isinstance(held := self._held, Narrow):
            return CPU
        return held.slots.device if isinstance(held, Sparse) else held.device

    @property
    def _dense(self) -> Tensor:
        """Narrow cells are widened once, to int32, which holds the tallies too."""
        if isinstance(held := self._held, Narrow):
            self._held = held = held.as_tensor()
        return held.sum_at(held.slots, self.layout.size) if isinstance(held, Sparse) else held

    @property
    def counts(self) -> Tensor:
        """The counts in the layout's own dtype, safe to merge and to store."""
        return self._dense.to(self.layout.dtype)

    def filled(self) -> Sparse:
        """The slots that are not zero, each once and in order. They are on the CPU."""
        if self.device != CPU:
            return self.to(CPU).filled()
        if isinstance(held := self._held, Sparse):
            slots, which = held.slots.unique(return_inverse=True)  # type: ignore[no-untyped-call]
            amounts = held.sum_at(which, len(slots))
            return Sparse(slots[amounts != 0], amounts[amounts != 0])
        slots = (held := self._dense).nonzero()[:, 0]
        return Sparse(slots, held[slots].to(self.layout.dtype))

    def compact(self) -> Snapshot:
        """The same counts on the CPU, in whichever form takes less memory."""
        if self.layout.size <= 2 * self.number_filled():
            return Snapshot(self.kind, self.counts)
        return Snapshot(self.kind, self.filled())

    def number_filled(self) -> int:
        """An upper bound on the number of slots in `filled`, found without listing them."""
        held = self._held
        return len(held.slots) if isinstance(held, Sparse) else int(self._dense.count_nonzero())

    @cached_property
    def tallies(self) -> Tensor:
        if not isinstance(held := self._held, Sparse):
            return self.layout.tallies(self._dense)
        place = (held.slots % self.layout.width).clamp_(max=TALLIES)  # cells go to a spare place
        return held.sum_at(place, TALLIES + 1)[:TALLIES]

    @property
    def without_group(self) -> Tensor:
        """The last tallies, of the samples that belong to no group."""
        if not isinstance(held := self._held, Sparse):
            return self.counts[-TALLIES:]
        place = (held.slots - (self.layout.size - TALLIES - 1)).clamp_(min=0)
        return held.sum_at(place, TALLIES + 1)[1:]

    @property
    def cells(self) -> Cells:
        """The cells of all groups together."""
        if not isinstance(held := self._held, Sparse):
            return self._merged_cells
        width = self.layout.width
        return self.layout.cells_of_block(held.sum_at(held.slots % width, width))

    @cached_property
    def _merged_cells(self) -> Cells:
        if self.layout.groups == 1:
            return self.layout.cells_of_block(self._dense)
        cells = self.layout.cells(self._dense)
        return {name: merge.along_first_axis(cells[name]) for name, _, merge in self.layout.parts}

    @cached_property
    def class_counts(self) -> Counts:
        if isinstance(self._held, Sparse):
            if (found := self.kind.sparse_class_counts(self._held)) is not None:
                return found
        return self.kind.class_counts(self.cells)

    def pairs(self) -> Iterator[Pairs]:
        """The filled cells of the confusion matrix, in order and a bounded number at a time."""
        held, columns = self._held, self.layout.shapes["matrix"][1]
        if isinstance(held, Sparse) and self.layout.groups == 1:
            _, cell, amount = self.layout.by_part(self.filled())["matrix"]
            yield Pairs(cell // columns, cell % columns, amount)
            return
        matrix = held.cells if isinstance(held, Narrow) else self.to(CPU).cells["matrix"].numpy()
        cells = matrix.ravel()
        for start in range(0, len(cells), _CHUNK):
            at = start + np.flatnonzero(cells[start : start + _CHUNK] != 0)
            amounts = cells[at].astype(np.float64 if self.layout.weighted else np.int64)
            yield Pairs(*map(torch.from_numpy, (*np.divmod(at, columns), amounts)))

    def merged_with(self, other: Snapshot) -> Snapshot:
        """The counts of both snapshots' samples together."""
        both = torch.cat([self.counts, other.counts.to(self.device)])
        return Snapshot(self.kind, self.layout.merge_copies(both))

    def to(self, device: torch.device) -> Snapshot:
        """The same counts on a device. Sums of weights stay on the CPU if it has no float64."""
        if device == self.device:
            return self
        if device.type == "cpu" or not can_hold(device, self.layout.dtype):
            return self if self.device == CPU else self._copy_on_cpu
        return Snapshot(self.kind, self.counts.to(device))

    @cached_property
    def _copy_on_cpu(self) -> Snapshot:
        """A cached copy on the CPU, so that reading a result waits for the device only once."""
        if not isinstance(held := self._held, Sparse):
            return Snapshot(self.kind, self._dense.cpu())
        slots, bits = torch.stack([held.slots, held.amounts.view(torch.int64)]).cpu()
        return Snapshot(self.kind, Sparse(slots, bits.view(held.amounts.dtype)))

    def checked(self) -> Snapshot:
        """Return this snapshot, or raise `ValueError` if no samples could have given its counts."""
        stored = StoredCounts(self.layout, self.filled())
        stored.check_amounts()
        self.kind.check(stored)
        return self
