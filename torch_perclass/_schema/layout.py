"""Where each count lies in the flat tensor of an accumulator or a result.

There is one block per group (a single block without groups), then a last row of tallies for the
ignored and invalid samples that have no valid group:

    [tallies, cells] [tallies, cells] ... [tallies]

The tallies are unweighted: counted samples, ignored ones, then one for each `Fault`. The cells
are named parts, such as "matrix", which depend on the kind of layout.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import final

import torch
from torch import Tensor

from .counts import Counts, with_true_negatives
from .faults import Fault
from .options import Options

COUNTED, IGNORED, FIRST_FAULT = 0, 1, 2
TALLY_NAMES = ("samples", "ignored", *(f"invalid_{fault.name.lower()}" for fault in Fault))
TALLIES = len(TALLY_NAMES)
STATE_LIMIT = 8 * 2**30  # bytes; it also keeps every slot within int32

Cells = dict[str, Tensor]


class Layout(ABC):
    """The shape of the counts for one set of options. `layout_for` picks the kind."""

    def __init__(self, options: Options, shapes: dict[str, tuple[int, ...]]) -> None:
        self.options, self.shapes = options, shapes
        self.offsets: dict[str, int] = {}  # of each part, from the start of its block
        self.width = TALLIES
        for name, shape in shapes.items():
            self.offsets[name] = self.width
            self.width += math.prod(shape)
        self.groups = options.num_groups or 1
        self.size = self.groups * self.width + TALLIES
        self.dtype = torch.float64 if options.use_weights else torch.int64
        if 8 * self.size > STATE_LIMIT:
            raise ValueError(
                f"{options.num_classes:,} classes in {self.groups:,} group(s) need "
                f"{self.size >> 17:,} MiB of counts; the limit is 8 GiB. Pass keep_matrix=False, "
                "or use fewer groups."
            )

    def split(self, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Views of each group's tallies and flat cells, and of the tallies without a group."""
        blocks = counts[:-TALLIES].view(self.groups, self.width)
        return blocks[:, :TALLIES], blocks[:, TALLIES:], counts[-TALLIES:]

    def cells(self, counts: Tensor) -> Cells:
        """A view of each part, with the groups on its first axis."""
        blocks = counts[:-TALLIES].view(self.groups, self.width)
        return {
            name: torch.unflatten(blocks.narrow(1, self.offsets[name], math.prod(shape)), 1, shape)
            for name, shape in self.shapes.items()
        }

    def tallies(self, counts: Tensor) -> Tensor:
        """The tallies of all groups together."""
        return counts.unfold(0, TALLIES, self.width).sum(0)  # a window at each block's start

    def one_group(self, counts: Tensor, group: int) -> Tensor:
        """A group's counts in the layout that these options have without groups."""
        block = counts[group * self.width : (group + 1) * self.width]
        return torch.cat([block, block.new_zeros(TALLIES)])

    def copy_for_result(self, counts: Tensor) -> Tensor:
        return counts.clone()

    @abstractmethod
    def class_counts(self, cells: Cells) -> Counts:
        """TP, FP, FN and TN of each class. Leading axes stay."""

    def row_counts(self, cells: Cells) -> Counts | None:
        """Where the classes do not tell how many samples are right: those as TP, the rest as FN."""
        return None


@final
class MatrixLayout(Layout):
    """True classes in rows, predicted classes in columns."""

    def __init__(self, options: Options) -> None:
        super().__init__(options, {"matrix": (options.num_classes, options.num_classes)})

    def copy_for_result(self, counts: Tensor) -> Tensor:
        """A single matrix goes into int32 if it can, which leaves half as much to read."""
        narrow = self.groups == 1 and self.dtype == torch.int64 and counts.is_cpu
        # No cell and no sum of cells exceeds the tally of counted samples.
        narrow = narrow and max(self.tallies(counts).tolist()) < 2**31
        return counts.to(torch.int32 if narrow else self.dtype, copy=True)

    def class_counts(self, cells: Cells) -> Counts:
        matrix = cells["matrix"]
        tp = matrix.diagonal(0, -2, -1)
        if self.options.use_weights:
            # Subtracting the diagonal from a sum of floats would lose small mistakes beside it.
            off = matrix.diagonal_scatter(torch.zeros_like(tp), 0, -2, -1)
            mistakes = off.count_nonzero(-2) + off.count_nonzero(-1)
            return with_true_negatives(tp, off.sum(-2), off.sum(-1), mistakes)
        # Without a dtype, torch would first widen the whole of an int32 matrix.
        predicted, true = (matrix.sum(axis, dtype=matrix.dtype) for axis in (-2, -1))
        tp = tp.long()
        return with_true_negatives(tp, predicted - tp, true - tp)


@final
class MarginsLayout(Layout):
    """Three counts per class, and with weights the `mistakes` of `with_true_negatives`."""

    def __init__(self, options: Options) -> None:
        parts = ["tp", "fn", "fp", *["mistakes"] * options.use_weights]
        super().__init__(options, dict.fromkeys(parts, (options.num_classes,)))

    def class_counts(self, cells: Cells) -> Counts:
        return with_true_negatives(cells["tp"], cells["fp"], cells["fn"], cells.get("mistakes"))


@final
class MultilabelLayout(Layout):
    """A 2 x 2 matrix per label, and how many rows are wrong and right as a whole."""

    def __init__(self, options: Options) -> None:
        shapes = {"matrix": (options.num_classes, 2, 2), "wrong_and_right_rows": (2,)}
        super().__init__(options, shapes)

    def class_counts(self, cells: Cells) -> Counts:
        tn, fp, fn, tp = cells["matrix"].flatten(-2).unbind(-1)
        return Counts(tp, fp, fn, tn)

    def row_counts(self, cells: Cells) -> Counts:
        wrong, right = cells["wrong_and_right_rows"].chunk(2, -1)
        return Counts(right, torch.zeros_like(right), wrong, torch.zeros_like(right))


def layout_for(options: Options) -> Layout:
    if options.task.multilabel:
        return MultilabelLayout(options)
    return MatrixLayout(options) if options.keep_matrix else MarginsLayout(options)
