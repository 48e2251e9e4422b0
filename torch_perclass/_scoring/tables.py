"""Each class's four counts to any score by name, with the rules for 0/0 and for averages.

Leading axes pass through, so one group, all groups and resampled sets share this code.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._inputs.tensors import Array
from .._schema.backend import copy_to, take, to_float, widest_float
from .._schema.counts import Counts, from_cells
from .._schema.options import Options
from .formulas import ACCURACY, Score, cost_by_chance, divide, recall
from .names import Name

NO_MATRIX = "This needs the confusion matrix, but only three counts per class were kept."
_NO_ORDER = (
    "Weighted kappa needs the classes in the order of their scale, and these were sorted as text "
    "or merged out of order. Pass them in order as labels=[...], reindex both axes of a crosstab, "
    "or list every class in order in merge_classes."
)
Grades = tuple[float, ...] | None  # each class's place on a scale; None for even steps


def grades_of(options: Options) -> Grades:
    """Rising integer labels, such as the grades 0, 1 and 4, keep their distances."""
    labels: list[Any] = [] if options.text_labels else list(options.labels or ())
    steps = {high - low for low, high in itertools.pairwise(labels)}
    if len(steps) < 2 or min(steps) < 0:
        return None
    return tuple((label - labels[0]) / min(steps) for label in labels)


def _on_device(grades: Grades, device: torch.device) -> Tensor | None:
    if grades is None:
        return None
    return copy_to(torch.tensor(grades, dtype=widest_float(device), device="cpu"), device)


class Totals(NamedTuple):
    """Sums over whole samples, for the scores that the classes' own counts do not give."""

    right_rows: Tensor  # multilabel accuracy needs the rows that are right in every label
    wrong_rows: Tensor
    distance: Tensor  # weighted kappa needs how far the predicted class lies from the true one
    squared_distance: Tensor

    @staticmethod
    def of_rows(right: Tensor, wrong: Tensor) -> Totals:
        return Totals(right, wrong, torch.zeros_like(right), torch.zeros_like(right))

    @staticmethod
    def of_cells(true: Tensor, predicted: Tensor, amounts: Tensor, grades: Grades) -> Totals:
        """From amounts, shaped (..., cells), in these rows and columns of the matrix."""
        if (places := _on_device(grades, amounts.device)) is not None:
            true, predicted = places[true], places[predicted]
        distance = (true - predicted).abs()
        linear, squared = (amounts * distance).sum(-1), (amounts * distance.square()).sum(-1)
        return Totals(torch.zeros_like(linear), torch.zeros_like(linear), linear, squared)


@dataclass(eq=False, kw_only=True)
class Tables:
    """The counts of every class, and how to show and average their scores."""

    counts: Counts
    find_totals: Callable[[], Totals | None] = lambda: None  # called only if a score needs them
    why_no_totals: Callable[[], str] = lambda: NO_MATRIX
    selection: Array | None = None
    zero_division: float | None = None
    ignored: int | None = None  # a class that enters no average
    average_absent: bool = False  # whether a class with no target or prediction enters averages
    averages_defined: bool = False  # whether it does so only where its value is defined
    per_label: bool = False  # multilabel
    grades: Grades = None
    is_ordered: bool = True  # whether the order of the classes may be a scale
    fills: bool = True  # False leaves NaN wherever a value would only stand in for a 0/0
    _known: dict[str, tuple[Score, Tensor]] = field(default_factory=dict, init=False)

    @cached_property
    def totals(self) -> Totals | None:
        return self.find_totals()

    def with_counts(self, counts: Counts, totals: Totals | None = None) -> Tables:
        return replace(self, counts=counts, find_totals=lambda: totals)

    def with_cells(self, true: Tensor, predicted: Tensor, amounts: Tensor) -> Tables:
        """The tables of amounts, shaped (..., cells), in these rows and columns of the matrix."""
        counts = from_cells(true, predicted, amounts, self.counts.tp.shape[-1])
        totals = partial(Totals.of_cells, true, predicted, amounts, self.grades)
        return replace(self, counts=counts, find_totals=totals)

    def narrow(self, values: Tensor) -> Tensor:
        return values if self.selection is None else take(values, self.selection)

    def __getitem__(self, name: Name) -> Tensor:
        score = name.of_counts
        if score.kind == "per_class":
            return self.evaluate(score, name.average)
        counts = self.counts_for(score)
        if not (power := score.distance_power):
            return score.formula(counts)
        by_chance = cost_by_chance(counts, power, _on_device(self.grades, counts.tp.device))
        return 1 - self._mean_cost(power) / by_chance

    def unfilled(self, name: Name) -> Tensor:
        return replace(self, fills=False)[name]

    def where_defined(self, name: Name) -> Tensor:
        """A score for a mean over groups, in which a class that a group lacks is no failure.

        An average covers only the classes that occur. If none does, it is NaN, or what
        `zero_division` makes of each of them.
        """
        if name.average is None:
            return self[name]
        if self.zero_division is not None:
            values = self[name]
            return values.where(~values.isnan(), replace(self, average_absent=True)[name])
        if name.average == "micro":
            return self.unfilled(name)
        return replace(self, average_absent=False, averages_defined=False)[name]

    def _mean_cost(self, power: int) -> Tensor:
        if self.totals is None:
            raise ValueError(self.why_no_totals())
        if not self.is_ordered and self.counts.tp.shape[-1] > 2:
            raise ValueError(_NO_ORDER)
        cost = self.totals.distance if power == 1 else self.totals.squared_distance
        return divide(cost, (self.counts.tp + self.counts.fn).sum(-1))

    def counts_for(self, score: Score) -> Counts:
        """What the score's formula takes. Overall scores cover all classes, selected or not."""
        if score.kind != "overall":
            return self.selected
        if not self.per_label:
            return self.counts
        if self.totals is None or score is not ACCURACY:
            raise ValueError(f"{score.name} is not defined for task='multilabel'. Use an average.")
        # Exact match is the accuracy of whole rows, taken as a single class.
        right, wrong = self.totals.right_rows[..., None], self.totals.wrong_rows[..., None]
        return Counts(tp=right, fp=torch.zeros_like(right), fn=wrong, tn=torch.zeros_like(right))

    def evaluate(self, score: Score, average: str | None) -> Tensor:
        """A score for each selected class, or their average, with undefined values filled."""
        if average not in (None, "micro"):
            values, weights = self._terms(score, average, with_fallback=True)
            return (values * weights).nansum(-1) / weights.sum(-1)
        values = self._raw(score) if average is None else self._apply(score, self._pooled)
        if not math.isnan(fill := self._fill(score, average)):
            values = values.masked_fill(values.isnan(), fill).masked_fill_(self._empty, math.nan)
        elif average is None:
            values = values.clone()
        return values if average is None else values[..., 0]

    def _fill(self, score: Score, average: str | None) -> float:
        """What stands in for a 0/0."""
        fill = self.zero_division if self.fills else math.nan
        if fill is None:
            fill = math.nan if average is None else 0.0
        return 1 - fill if score.complement else fill

    def terms(self, name: Name) -> tuple[Tensor, Tensor]:
        """Each class's value, where NaN means 0, and its weight in an average over classes."""
        if name.average is not None:
            return self._terms(name.of_counts, name.average, with_fallback=False)
        values = recall(self.counts)
        return values, to_float(~values.isnan())

    def _terms(self, score: Score, average: str, with_fallback: bool) -> tuple[Tensor, Tensor]:
        """`with_fallback` keeps weights that would all be 0, so the average is still a number."""
        values, weights = self._raw(score), self._included

        def times(factors: Tensor) -> Tensor:
            own = weights * factors
            return own.where(own.sum(-1, keepdim=True) > 0, weights) if with_fallback else own

        if math.isnan(fill := self._fill(score, average)):
            weights = weights * ~values.isnan()
        elif fill:  # a NaN that stays adds nothing to the sum, as a 0 would
            values = values.masked_fill(values.isnan(), fill)
        if self.averages_defined and self.zero_division is None:
            weights = times(self._occurs | ~self._raw(score).isnan())
        if average == "weighted":  # in scikit-learn too, classes that all lack support weigh alike
            weights = times(self.selected.tp + self.selected.fn)
        return values, weights

    def _raw(self, score: Score) -> Tensor:
        """A score and its averages are mostly read together, so its values are kept."""
        known = self._known.get(score.name)
        if known is None or known[0] is not score:
            known = self._known[score.name] = score, self._apply(score, self.selected)
        return known[1]

    def _apply(self, score: Score, counts: Counts) -> Tensor:
        values = score.formula(counts)
        if score.needs is None or self.zero_division not in (None, 0):
            return values
        return values.masked_fill_(values.isnan().logical_and_(score.needs(counts) > 0), 0)

    @cached_property
    def selected(self) -> Counts:
        return self.counts if self.selection is None else self.counts.map(self.narrow)

    @cached_property
    def _included(self) -> Tensor:
        """1 for each selected class that enters an average, else 0."""
        included = ~self._empty.expand_as(self.selected.tp) if self.average_absent else self._occurs
        if self.ignored is not None:
            included = included * self.not_ignored()
        return to_float(included)

    @cached_property
    def _occurs(self) -> Tensor:
        tp, fp, fn, _ = self.selected
        return tp + fp + fn > 0

    def not_ignored(self) -> Tensor:
        """For each selected class, whether it is not the one that `ignore_index` names."""
        classes = torch.arange(self.counts.tp.shape[-1], device=self.counts.tp.device)
        return self.narrow(classes) != (-1 if self.ignored is None else self.ignored)

    @cached_property
    def _pooled(self) -> Counts:
        return self.selected.map(lambda count: (count * self._included).sum(-1, keepdim=True))

    @cached_property
    def _empty(self) -> Tensor:
        """Whether there are no samples at all. Then no value stands in for a 0/0."""
        return ~self.counts.nonzero_rows()[..., None]
