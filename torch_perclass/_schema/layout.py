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
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, TypeVar, final

import torch
from numpy.typing import NDArray
from torch import Tensor

from .bins import Bins, logit
from .counts import Counts, with_true_negatives
from .faults import Fault
from .options import Options

COUNTED, IGNORED, FIRST_FAULT = 0, 1, 2
TALLY_NAMES = ("samples", "ignored", *(f"invalid_{fault.name.lower()}" for fault in Fault))
TALLIES = len(TALLY_NAMES)
STATE_LIMIT = 8 * 2**30  # bytes; it also keeps every slot within int32

_ROW_BLOCK = 2**20  # cells of a matrix that are copied at a time

Cells = dict[str, Tensor]
Flat = TypeVar("Flat", Tensor, NDArray[Any])


class Sparse(NamedTuple):
    """Counts as amounts to add at slots. A slot may occur more than once."""

    slots: Tensor
    amounts: Tensor


class Entries(NamedTuple):
    """The filled cells of one part, each with its group and its flat index in that part."""

    group: Tensor
    index_in_part: Tensor
    amount: Tensor


class Pairs(NamedTuple):
    """Cells of a confusion matrix."""

    true: Tensor
    predicted: Tensor
    amount: Tensor


class Layout(ABC):
    """The shape of the counts for one set of options. `layout_for` picks the kind."""

    _SAMPLE_PARTS: ClassVar[tuple[str, ...]]  # each counted sample is in one cell of these

    def __init__(self, options: Options, shapes: dict[str, tuple[int, ...]]) -> None:
        self.options, self.shapes = options, shapes
        self.offsets = {"tallies": 0}  # of each part, from the start of its block
        self.width = TALLIES
        for name, shape in shapes.items():
            self.offsets[name] = self.width
            self.width += math.prod(shape)
        self.groups = options.num_groups or 1
        self.size = self.groups * self.width + TALLIES
        self.dtype = torch.float64 if options.use_weights else torch.int64
        if 8 * self.size > STATE_LIMIT:
            fix = (
                "Use fewer bins."
                if options.curves
                else "Pass keep_matrix=False, or use fewer groups."
            )
            raise ValueError(
                f"{options.num_classes:,} classes in {self.groups:,} group(s) need "
                f"{self.size >> 17:,} MiB of counts; the limit is 8 GiB. {fix}"
            )
        # The threshold on the scale of the scores: one value, or one per label.
        given = options.threshold if isinstance(options.threshold, tuple) else (options.threshold,)
        self.cutoffs = [logit(value) if options.from_logits else value for value in given]

    def split(self, counts: Flat) -> tuple[Flat, Flat, Flat]:
        """Views of each group's tallies and flat cells, and of the tallies without a group."""
        blocks = counts[:-TALLIES].reshape(self.groups, self.width)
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

    @property
    def parts_with_samples(self) -> tuple[str, ...]:
        """The parts that add up to the number of samples. Sums of weights do not."""
        return () if self.options.use_weights else self._SAMPLE_PARTS

    def count_samples(self, counts: Tensor) -> None:
        """Set each group's tally of samples from its cells."""
        cells = self.cells(counts)
        totals = [cells[name].flatten(1).sum(1) for name in self.parts_with_samples]
        self.split(counts)[0][:, COUNTED] = sum(totals[1:], totals[0])

    def cell(self, target: Tensor, pred: Tensor) -> Tensor:
        """Where a pair of labels counts, from the first cell. Multilabel: of the first label."""
        return torch.add(pred, target, alpha=self.options.num_labels)

    def slot(self, part: str, group: Any, index: Any) -> Any:
        """Where a flat index into a part lies. The tallies without a group follow the last one."""
        return group * self.width + self.offsets[part] + index

    def by_part(self, filled: Sparse) -> dict[str, Entries]:
        group, place = filled.slots // self.width, filled.slots % self.width
        ends, found = [*self.offsets.values(), self.width][1:], {}
        for (name, start), end in zip(self.offsets.items(), ends, strict=True):
            inside = (place >= start) & (place < end)
            found[name] = Entries(group[inside], place[inside] - start, filled.amounts[inside])
        return found

    def one_group(self, counts: Tensor, group: int) -> Tensor:
        """A group's counts in the layout that these options have without groups."""
        block = counts[group * self.width : (group + 1) * self.width]
        return torch.cat([block, block.new_zeros(TALLIES)])

    def copy_for_result(self, counts: Tensor) -> Tensor:
        return counts.clone()

    @abstractmethod
    def class_counts(self, cells: Cells) -> Counts:
        """TP, FP, FN and TN of each class. Leading axes stay."""

    def outcomes(self, cells: Cells) -> Tensor:
        """On the last axis, how the samples of one true class were split up."""
        return cells["matrix"]


@final
class MatrixLayout(Layout):
    """True classes in rows, predicted classes in columns."""

    _SAMPLE_PARTS = ("matrix",)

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
            fp, fn, mistakes = (torch.zeros_like(tp) for _ in range(3))
            for start, rows in self.row_blocks(matrix):
                off, own = rows.clone(), slice(start, start + rows.shape[-2])
                off.diagonal(start, -2, -1).zero_()
                fp += off.sum(-2)
                fn[..., own] = off.sum(-1)
                mistakes += off.count_nonzero(-2)
                mistakes[..., own] += off.count_nonzero(-1)
            return with_true_negatives(tp, fp, fn, mistakes)
        # Without a dtype, torch would first widen the whole of an int32 matrix.
        predicted, true = (matrix.sum(axis, dtype=matrix.dtype) for axis in (-2, -1))
        tp = tp.long()
        return with_true_negatives(tp, predicted - tp, true - tp)

    def row_blocks(self, matrix: Tensor) -> Iterator[tuple[int, Tensor]]:
        """Views of a few rows at a time, each with the index of its first row."""
        step = max(1, _ROW_BLOCK // matrix[..., 0].numel())
        return ((i, matrix[..., i : i + step, :]) for i in range(0, matrix.shape[-1], step))

    def sparse_pairs(self, sparse: Sparse) -> Pairs:
        """Tallies become pairs with an amount of 0, since picking them out would wait for a GPU."""
        cell, classes = sparse.slots % self.width - TALLIES, self.options.num_classes
        amount, cell = sparse.amounts.masked_fill(cell < 0, 0), cell.clamp(min=0)
        return Pairs(cell // classes, cell % classes, amount)

    def sparse_class_counts(self, sparse: Sparse) -> Counts:
        true, predicted, amount = self.sparse_pairs(sparse)
        wrong = amount * (true != predicted)

        def total(index: Tensor, values: Tensor) -> Tensor:
            return values.new_zeros(self.options.num_classes).index_add_(0, index, values)

        counts = total(true, amount - wrong), total(predicted, wrong), total(true, wrong)
        if not self.options.use_weights:
            return with_true_negatives(*counts)
        return with_true_negatives(
            *counts, total(true, wrong.sign()) + total(predicted, wrong.sign())
        )


@final
class MarginsLayout(Layout):
    """Three counts per class, and with weights the `mistakes` of `with_true_negatives`."""

    _SAMPLE_PARTS = ("tp", "fn")

    def __init__(self, options: Options) -> None:
        parts = ["tp", "fn", "fp", *["mistakes"] * options.use_weights]
        super().__init__(options, dict.fromkeys(parts, (options.num_classes,)))

    def cell(self, target: Tensor, pred: Tensor) -> Tensor:
        return torch.add(target, pred != target, alpha=self.options.num_classes)

    def class_counts(self, cells: Cells) -> Counts:
        return with_true_negatives(cells["tp"], cells["fp"], cells["fn"], cells.get("mistakes"))

    def outcomes(self, cells: Cells) -> Tensor:
        return torch.stack([cells["tp"], cells["fn"]], -1)


@final
class MultilabelLayout(Layout):
    """A 2 x 2 matrix per label, and how many rows are wrong and right as a whole."""

    _SAMPLE_PARTS = ("wrong_and_right_rows",)

    def __init__(self, options: Options) -> None:
        shapes = {"matrix": (options.num_classes, 2, 2), "wrong_and_right_rows": (2,)}
        super().__init__(options, shapes)

    def class_counts(self, cells: Cells) -> Counts:
        tn, fp, fn, tp = cells["matrix"].flatten(-2).unbind(-1)
        return Counts(tp, fp, fn, tn)

    @staticmethod
    def row_counts(cells: Cells) -> Counts:
        """The rows that are right in every label as the TP of one class, and the rest as its FN."""
        wrong, right = cells["wrong_and_right_rows"].chunk(2, -1)
        return Counts(right, torch.zeros_like(right), wrong, torch.zeros_like(right))


@final
class CurvesLayout(Layout):
    """Two histograms of each class's score: of the other samples, and of its own.

    The binary task has them for the positive class alone. The multiclass task also has two of
    the top class's score, for calibration: where that class is wrong, and where it is right.
    """

    _SAMPLE_PARTS = ()

    def __init__(self, options: Options) -> None:
        self.bins, task = Bins(options), options.task
        self.first_class = int(task.thresholded and not task.multilabel)
        top = {} if task.thresholded else {"top": (2, len(self.bins))}
        classes = options.num_classes - self.first_class
        super().__init__(options, top | {"histograms": (classes, 2, len(self.bins))})

    def class_counts(self, cells: Cells) -> Counts:
        """The counts at the edge of each bin, which is a further last axis."""
        histograms = cells["histograms"]
        # Summed from both ends, since a difference of sums of weights is not exactly 0.
        above = histograms.flip(-1).cumsum(-1).flip(-1).roll(-1, -1)
        above[..., -1] = 0
        (fp, tp), (tn, fn) = above.unbind(-2), histograms.cumsum(-1).unbind(-2)
        return Counts(tp, fp, fn, tn)

    def outcomes(self, cells: Cells) -> Tensor:
        return cells.get("top", cells["histograms"])


def layout_for(options: Options) -> Layout:
    if options.curves:
        return CurvesLayout(options)
    if options.task.multilabel:
        return MultilabelLayout(options)
    return MatrixLayout(options) if options.keep_matrix else MarginsLayout(options)
