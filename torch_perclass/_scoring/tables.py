"""Each class's four counts to any score by name, with the rules for 0/0 and for averages.

Leading axes pass through, so one group, all groups and bootstrap draws share this code.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from .._schema.counts import Counts, with_true_negatives
from .devices import take, to_float
from .formulas import ACCURACY, Score, divide
from .names import CATALOGUE

NO_MATRIX = (
    "This needs the confusion matrix, but only three counts per class were kept. "
    "Build the metric with keep_matrix=True."
)


@dataclass(eq=False)
class Tables:
    """The counts of every class, and how to show and average their scores."""

    counts: Counts
    count_rows: Callable[[], Counts | None]  # gives `rows`, which few scores need
    selection: tuple[int, ...] | None
    zero_division: float | None
    ignored: int | None  # a class that enters no average
    average_absent: bool  # whether a class enters averages without a target or a prediction
    per_label: bool = False  # multilabel
    _known: dict[str, tuple[Score, Tensor]] = field(default_factory=dict, init=False)

    @cached_property
    def rows(self) -> Counts | None:
        """What the classes' counts do not tell of whole samples. It adds up as they do.

        For multilabel it is how many rows are right, and with a matrix it is `agreement`.
        """
        return self.count_rows()

    def with_counts(self, counts: Counts, rows: Counts | None = None) -> Tables:
        return replace(self, counts=counts, count_rows=lambda: rows)

    def with_cells(self, true: Tensor, predicted: Tensor, amounts: Tensor) -> Tables:
        """The tables of whole amounts, shaped (..., cells), in these cells of the matrix."""
        classes = self.counts.tp.shape[-1]
        zeros, wrong = (
            amounts.new_zeros(*amounts.shape[:-1], classes),
            amounts * (true != predicted),
        )
        tp = zeros.index_add(-1, true, amounts - wrong)
        fp, fn = zeros.index_add(-1, predicted, wrong), zeros.index_add(-1, true, wrong)
        counts = with_true_negatives(tp, fp, fn)
        return replace(
            self, counts=counts, count_rows=lambda: agreement(true, predicted, amounts, classes)
        )

    def narrow(self, values: Tensor) -> Tensor:
        return values if self.selection is None else take(values, self.selection)

    def __getitem__(self, name: str) -> Tensor:
        average, score = CATALOGUE.parse(name)
        if score.kind == "per_class":
            return self.evaluate(score, average)
        value = score.formula(self.counts_for(score))
        return 1 - self._mean_cost(score.distance_power) / value if score.distance_power else value

    def where_defined(self, name: str) -> Tensor:
        """A score for a mean over groups, in which a class that a group lacks is no failure.

        An average covers only the classes that occur, and is NaN if it is undefined.
        """
        average = CATALOGUE.parse(name)[0]
        if average is None or self.zero_division is not None:
            return self[name]
        if average == "micro":
            return replace(self, zero_division=math.nan)[name]
        return replace(self, average_absent=False)[name]

    def _mean_cost(self, power: int) -> Tensor:
        if self.rows is None:
            raise ValueError(NO_MATRIX)
        return divide(self.rows.fn[..., power - 1], (self.counts.tp + self.counts.fn).sum(-1))

    def counts_for(self, score: Score) -> Counts:
        """What the score's formula takes. Overall scores cover all classes, selected or not."""
        if score.kind != "overall":
            return self.selected
        if not self.per_label:
            return self.counts
        if self.rows is None or score is not ACCURACY:
            raise ValueError(f"{score.name} is not defined for task='multilabel'. Use an average.")
        return self.rows

    def evaluate(self, score: Score, average: str | None) -> Tensor:
        """A score for each selected class, or their average, with undefined values filled."""
        fill = self.zero_division
        if fill is None:
            fill = math.nan if average is None else 0.0
        values = score.formula(self._pooled) if average == "micro" else self._unfilled(score)
        if not math.isnan(fill):
            values = values.nan_to_num(1 - fill if score.complement else fill, posinf=math.inf)
        elif average is None:
            values = values.clone()
        if average in (None, "micro"):
            if not math.isnan(fill):
                values.masked_fill_(self._empty, math.nan)
            return values if average is None else values[..., 0]

        weights = self._included * ~values.isnan() if math.isnan(fill) else self._included
        if average == "weighted":
            # As in scikit-learn, classes that all lack support weigh the same.
            support = weights * (self.selected.tp + self.selected.fn)
            weights = torch.where(support.sum(-1, keepdim=True) > 0, support, weights)
        total = self._num_included if weights is self._included else weights.sum(-1)
        return (values * weights).nansum(-1) / total

    def _unfilled(self, score: Score) -> Tensor:
        """A score and its averages are mostly read together, so its values are kept."""
        known = self._known.get(score.name)
        if known is None or known[0] is not score:
            known = self._known[score.name] = score, score.formula(self.selected)
        return known[1]

    @cached_property
    def selected(self) -> Counts:
        return self.counts if self.selection is None else self.counts.map(self.narrow)

    @cached_property
    def _included(self) -> Tensor:
        """1 for each selected class that enters an average, else 0."""
        tp, fp, fn, _ = self.selected
        included = ~self._empty.expand_as(tp) if self.average_absent else (tp + fp + fn).sign()
        if self.ignored is not None:
            classes = torch.arange(self.counts.tp.shape[-1], device=tp.device)
            included = included * (self.narrow(classes) != self.ignored)
        return to_float(included)

    @cached_property
    def _num_included(self) -> Tensor:
        return self._included.sum(-1)

    @cached_property
    def _pooled(self) -> Counts:
        return self.selected.map(lambda count: (count * self._included).sum(-1, keepdim=True))

    @cached_property
    def _empty(self) -> Tensor:
        """Whether there are no samples at all. Then no value stands in for a 0/0."""
        return ~self.counts.nonzero_rows()[..., None]


def agreement(true: Tensor, predicted: Tensor, amounts: Tensor, classes: int) -> Counts:
    """How far the samples in some cells of the matrix lie from its diagonal, for weighted kappa.

    The two columns are for the distance and its square. FN is their sum over the samples, and TP
    what that lacks to the largest possible sum, so TP + FN is the same for every model.
    """
    distance, total = (true - predicted).abs(), amounts.sum(-1)
    costs = torch.stack([(amounts * distance**power).sum(-1) for power in (1, 2)], -1)
    largest = torch.stack([total * (classes - 1) ** power for power in (1, 2)], -1)
    return Counts(largest - costs, torch.zeros_like(costs), costs, torch.zeros_like(costs))
