"""Each class's four counts to any score by name, with the rules for 0/0 and for averages.

Leading axes pass through, so one group, all groups and bootstrap draws share this code.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from .._schema.counts import Counts
from .devices import take, to_float
from .formulas import ACCURACY, Score
from .names import CATALOGUE


@dataclass(frozen=True)
class Tables:
    """The counts of every class, and how to show and average their scores."""

    counts: Counts
    rows: Counts | None  # from `Layout.row_counts`
    selection: tuple[int, ...] | None
    zero_division: float | None
    ignored: int | None  # a class that enters no average
    average_absent: bool  # whether a class enters averages without a target or a prediction

    def with_counts(self, counts: Counts, rows: Counts | None = None) -> Tables:
        return replace(self, counts=counts, rows=rows)

    def narrow(self, values: Tensor) -> Tensor:
        return values if self.selection is None else take(values, self.selection)

    def __getitem__(self, name: str) -> Tensor:
        average, score = CATALOGUE.parse(name)
        if score.kind == "per_class":
            return self.evaluate(score, average)
        return score.formula(self.counts_for(score))

    def counts_for(self, score: Score) -> Counts:
        """What the score's formula takes. Overall scores cover all classes, selected or not."""
        if score.kind != "overall":
            return self.selected
        if self.rows is not None and score is not ACCURACY:
            raise ValueError(f"{score.name} is not defined for task='multilabel'. Use an average.")
        return self.rows or self.counts

    def evaluate(self, score: Score, average: str | None) -> Tensor:
        """A score for each selected class, or their average, with undefined values filled."""
        fill = self.zero_division
        if fill is None:
            fill = math.nan if average is None else 0.0
        values = score.formula(self._pooled if average == "micro" else self.selected)
        if not math.isnan(fill):
            values.nan_to_num_(1 - fill if score.complement else fill, posinf=math.inf)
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
        included = ~self._empty.expand_as(tp) if self.average_absent else (tp + fp + fn).sign()
        if self.ignored is not None:
            classes = torch.arange(self.counts.tp.shape[-1], device=tp.device)
            included = included * (self.narrow(classes) != self.ignored)
        return to_float(included)

    @cached_property
    def _pooled(self) -> Counts:
        return self.selected.map(lambda count: (count * self._included).sum(-1, keepdim=True))

    @cached_property
    def _empty(self) -> Tensor:
        """Whether there are no samples at all. Then no value stands in for a 0/0."""
        return ~self.counts.nonzero_rows()[..., None]
