"""Where each count lies in the flat state tensor.

The state is one block a group (one block without groups), then a last row of tallies for the
ignored and invalid samples that have no valid group:

    [tallies, cells] [tallies, cells] ... [tallies]

The tallies are unweighted: counted samples, ignored ones, then one for each `Fault`.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ._invalid import Fault
from ._options import Options

COUNTED, IGNORED, FIRST_FAULT = 0, 1, 2
TALLIES = FIRST_FAULT + len(Fault)
STATE_LIMIT = 8 * 2**30  # bytes; it also keeps every slot within int32


class Layout:
    """The shape of the state for one set of options."""

    def __init__(self, options: Options) -> None:
        self.classes = classes = options.num_classes
        self.shapes: dict[str, tuple[int, ...]]
        if options.task == "multilabel":
            self.kind = "multilabel"
            self.shapes = {"matrix": (classes, 2, 2), "wrong_and_right_rows": (2,)}
        elif options.keep_matrix:
            self.kind = "matrix"
            self.shapes = {"matrix": (classes, classes)}
        else:
            self.kind = "margins"
            self.shapes = {"tp": (classes,), "fn": (classes,), "fp": (classes,)}
            if options.use_weights:
                # How many mistakes touch each class: it tells when a weighted TN is exactly 0.
                self.shapes["mistakes"] = (classes,)
        self.offsets: dict[str, int] = {}
        self.width = TALLIES
        for name, shape in self.shapes.items():
            self.offsets[name] = self.width
            self.width += math.prod(shape)
        self.groups = options.num_groups or 1
        self.size = self.groups * self.width + TALLIES
        self.dtype = torch.float64 if options.use_weights else torch.int64
        if 8 * self.size > STATE_LIMIT:
            raise ValueError(
                f"{classes:,} classes in {self.groups:,} group(s) need {self.size >> 17:,} MiB "
                "of counts; the limit is 8 GiB. Pass keep_matrix=False, or use fewer groups."
            )

    def blocks(self, state: Tensor) -> Tensor:
        """A view shaped (groups, width)."""
        return state[:-TALLIES].view(self.groups, self.width)

    def cells(self, block: Tensor) -> dict[str, Tensor]:
        """Named views of a block's cells. Leading axes stay."""
        return {
            name: torch.unflatten(block.narrow(-1, self.offsets[name], math.prod(shape)), -1, shape)
            for name, shape in self.shapes.items()
        }

    def tallies(self, state: Tensor) -> Tensor:
        """The tallies of all groups together."""
        return state.unfold(0, TALLIES, self.width).sum(0)  # a window at each block's start

    def snapshot(self, state: Tensor) -> Tensor:
        """A copy for a result. One matrix goes into int32 if it can: half as much to read."""
        one_matrix = self.kind == "matrix" and self.groups == 1 and self.dtype == torch.int64
        # No cell and no sum of cells exceeds the tally of counted samples.
        fits = one_matrix and state.is_cpu and max(self.tallies(state).tolist()) < 2**31
        return state.to(torch.int32 if fits else self.dtype, copy=True)
