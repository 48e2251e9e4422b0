"""Counts that no longer change: what a result holds, and what is stored."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor

from .counts import Counts
from .layout import Cells, Layout


class Snapshot:
    """All selections of one result share it, and so share the sums that it caches."""

    def __init__(self, layout: Layout, held: Tensor) -> None:
        self.layout, self.options = layout, layout.options
        self.held = held  # perhaps narrowed by `Layout.copy_for_result`

    @property
    def device(self) -> torch.device:
        return self.held.device

    @property
    def counts(self) -> Tensor:
        """The counts in the layout's own dtype, safe to add up and to store."""
        return self.held.to(self.layout.dtype)

    @cached_property
    def tallies(self) -> Tensor:
        return self.layout.tallies(self.held)

    @cached_property
    def cells(self) -> Cells:
        """The cells of all groups together."""
        parts = self.layout.cells(self.held).items()
        return {name: part[0] if len(part) == 1 else part.sum(0) for name, part in parts}

    @cached_property
    def class_counts(self) -> Counts:
        return self.layout.class_counts(self.cells)

    def to(self, device: torch.device) -> Snapshot:
        return self if device == self.device else Snapshot(self.layout, self.counts.to(device))
