"""Cells to a 2 x 2 table a class, and those tables to any score by name.

Leading axes pass through, so one group, all groups and bootstrap draws share this code.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ._formulas import (
    ALIASES,
    COMPLEMENTS,
    COUNTS,
    OVERALL,
    PER_CLASS,
    Counts,
    Formula,
    divide,
    real,
)
from ._options import Options

AVERAGES = ("macro", "micro", "weighted")


def parse(name: str) -> tuple[str | None, str]:
    """A name such as "macro/dice" as its average and its score: ("macro", "f1")."""
    average, _, score = str(name).rpartition("/")
    score = ALIASES.get(score, score)
    if average in AVERAGES and score in PER_CLASS:
        return average, score
    if not average and (score in PER_CLASS or score in COUNTS or score in OVERALL):
        return None, score
    raise ValueError(
        f"There is no score {name!r}. Expected one of {', '.join([*PER_CLASS, *ALIASES])}, alone "
        f"or behind macro/, micro/ or weighted/; or one of {', '.join([*COUNTS, *OVERALL])}."
    )


def per_class_name(name: str) -> str:
    """The standard name of a score or count that has a value for each class."""
    average, score = parse(name)
    if average is not None or score in OVERALL:
        raise ValueError(f"{name!r} is a single number; expected a per-class score, such as 'f1'.")
    return score


@dataclass(frozen=True)
class Tables:
    """The counts of every class, and the rules for showing and averaging their scores."""

    counts: Counts
    rows: Tensor | None  # multilabel: how many rows are wrong and right, shaped (..., 2)
    options: Options
    selection: tuple[int, ...] | None

    def with_counts(self, counts: Counts, rows: Tensor | None = None) -> Tables:
        return replace(self, counts=counts, rows=rows)

    def narrow(self, values: Tensor) -> Tensor:
        return values if self.selection is None else values[..., list(self.selection)]

    def __getitem__(self, name: str) -> Tensor:
        average, score = parse(name)
        if score in COUNTS:
            return self.narrow(COUNTS[score](self.counts))
        if score in PER_CLASS:
            return self.evaluate(PER_CLASS[score], average, complement=score in COMPLEMENTS)
        if self.rows is None:
            return OVERALL[score](self.counts)
        if score != "accuracy":
            raise ValueError(f"{score} is not defined for task='multilabel'. Use an average.")
        return divide(self.rows[..., 1], self.rows.sum(-1))

    def evaluate(self, formula: Formula, average: str | None, complement: bool = False) -> Tensor:
        """A score for each selected class, or their average, with undefined values filled."""
        fill = self.options.zero_division
        if fill is None:
            fill = math.nan if average is None else 0.0
        values = formula(self._pooled if average == "micro" else self.selected)
        if not math.isnan(fill):
            values.nan_to_num_(1 - fill if complement else fill, posinf=math.inf)
        if average in (None, "micro"):
            if not math.isnan(fill):
                values.masked_fill_(self._empty, math.nan)
            return values if average is None else values[..., 0]

        weights = self._included * ~values.isnan() if math.isnan(fill) else self._included
        if average == "weighted":
            # As in scikit-learn, classes that all lack support weigh the same.
            support = weights * (self.selected.tp + self.selected.fn)
            weights = torch.where(support.sum(-1, keepdim=True) > 0, support, weights)
        return (values * weights).nansum(-1) / weights.sum(-1)

    @cached_property
    def selected(self) -> Counts:
        return self.counts.map(self.narrow)

    @cached_property
    def _included(self) -> Tensor:
        """1 for each selected class that enters an average, else 0."""
        tp, fp, fn, _ = self.selected
        if self.selection is None and self.options.task != "multilabel":
            included = (tp + fp + fn).sign()
        else:
            included = ~self._empty.expand_as(tp)
        if (ignored := self.options.ignored_class) is not None:
            classes = torch.arange(self.options.num_classes, device=tp.device)
            included = included * (self.narrow(classes) != ignored)
        return real(included)

    @cached_property
    def _pooled(self) -> Counts:
        return self.selected.map(lambda count: (count * self._included).sum(-1, keepdim=True))

    @cached_property
    def _empty(self) -> Tensor:
        """Whether there are no samples at all. Then no value stands in for a 0/0."""
        return ~torch.cat([count.any(-1, keepdim=True) for count in self.counts], -1).any(-1, True)


def tabulate(
    cells: dict[str, Tensor], options: Options, selection: tuple[int, ...] | None
) -> Tables:
    """The tables of cells as `Layout.cells` names them."""
    if options.task == "multilabel":
        tn, fp, fn, tp = cells["matrix"].flatten(-2).unbind(-1)
        return Tables(Counts(tp, fp, fn, tn), cells["wrong_and_right_rows"], options, selection)
    if not options.keep_matrix:
        counts = complete(cells["tp"], cells["fp"], cells["fn"], cells.get("mistakes"))
        return Tables(counts, None, options, selection)
    matrix = cells["matrix"]
    tp = matrix.diagonal(0, -2, -1)
    if options.use_weights:
        # Taking the diagonal from a sum of floats would lose small mistakes beside it.
        off = matrix.diagonal_scatter(torch.zeros_like(tp), 0, -2, -1)
        mistakes = off.count_nonzero(-2) + off.count_nonzero(-1)
        counts = complete(tp, off.sum(-2), off.sum(-1), mistakes)
    else:
        # Without a dtype, torch would first widen the whole of an int32 snapshot.
        predicted, true = (matrix.sum(axis, dtype=matrix.dtype) for axis in (-2, -1))
        tp = tp.long()
        counts = complete(tp, predicted - tp, true - tp)
    return Tables(counts, None, options, selection)


def complete(tp: Tensor, fp: Tensor, fn: Tensor, mistakes: Tensor | None = None) -> Counts:
    """Add TN: the other classes' hits, and the mistakes among those classes.

    Float sums do not cancel exactly. So with weights, `mistakes` counts the mistakes that touch
    each class. Each touches two, and where all touch one class, none is left for its TN.
    """
    if mistakes is None:
        support = tp + fn
        return Counts(tp, fp, fn, (support.sum(-1, keepdim=True) - support).sub_(fp))
    elsewhere = (_sum_of_others(fn) - fp).clamp_(min=0)
    elsewhere.masked_fill_(2 * mistakes == mistakes.sum(-1, keepdim=True), 0)
    return Counts(tp, fp, fn, elsewhere.add_(_sum_of_others(tp)))


def _sum_of_others(values: Tensor) -> Tensor:
    """The total less each value. The largest may dwarf the rest, so those are summed afresh."""
    largest = values.argmax(-1, keepdim=True)
    rest = values.scatter(-1, largest, 0).sum(-1, keepdim=True)
    return (values.sum(-1, keepdim=True) - values).scatter_(-1, largest, rest)
