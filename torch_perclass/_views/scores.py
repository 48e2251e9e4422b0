"""The view behind `Scores`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar

import torch
from torch import Tensor

from .._kinds import kind_for
from .._kinds.multilabel import Multilabel
from .._schema.checks import check_choice
from .._schema.classes import Classes
from .._schema.counts import Counts, Pairs
from .._schema.layout import Cells
from .._schema.option_rules import MAX_CLASSES_OF_SAMPLES
from .._schema.options import Options
from .._schema.tags import look_like_tags
from .._scoring.devices import take, to_float
from .._scoring.formulas import SCORES, Quantity, Score, divide
from .._scoring.histograms import AREAS
from .._scoring.names import Catalogue, Name
from .._scoring.tables import NO_MATRIX, Tables, Totals, grades_of
from .._uncertainty import bootstrap
from .._uncertainty.grouped import Resampling
from .._uncertainty.grouped_scores import GroupedScores
from .view import Bounds, View

_CHUNK = 2**20  # cells of a matrix that are worked on at a time


class ScoresView(View):
    catalogue = Catalogue(
        SCORES,
        lacking=map(Quantity, AREAS),
        why="needs the model's scores, and not only its decisions. Count with PerClassCurves.",
    )
    headline = "f1"
    always_logged: ClassVar[tuple[str, ...]] = ("accuracy",)
    summary: ClassVar[str] = "accuracy"  # the one number that stands for the whole result

    @property
    def averages(self) -> list[str]:
        if len(self.classes.indices) == 1:
            return []
        if self.per_label:
            return ["macro", "weighted", "micro"]
        # Two classes mirror each other: the recall of one is the specificity of the other.
        return ["macro", "weighted"] if self.options.num_classes > 2 else []

    @property
    def compared(self) -> str:
        """Recall sees a false alarm only as a miss of another class that is shown."""
        task = self.options.task
        return "f1" if task.multilabel or task.sentences or self.selection else "recall"

    @cached_property
    def tables(self) -> Tables:
        snapshot = self.snapshot  # if the tables held the view, only the collector could free both
        return self._tabulate(snapshot.class_counts, lambda: snapshot.cells)

    def _tabulate(self, counts: Counts, cells: Callable[[], Cells]) -> Tables:
        options, (indices, by_exclusion) = self.options, self.selection or (None, True)
        return Tables(
            counts=counts,
            find_totals=partial(_totals, options, cells),
            why_no_totals=partial(_why_no_matrix, options),
            selection=indices,
            zero_division=options.zero_division,
            ignored=options.ignored_class,
            average_absent=self.per_label or not by_exclusion,
            averages_defined=self.per_label and by_exclusion,
            per_label=self.per_label,
            grades=grades_of(options),
            is_ordered=not options.unordered,
        )

    def _pooled_value(self, name: Name) -> Tensor:
        return self.tables[name]

    def read(self, text: str) -> Tensor:
        # Training loops read a plain score at every step, so that takes the short way.
        name = self.catalogue.names.get(str(text))
        return super().read(text) if name is None or name.is_group_mean else self.tables[name]

    def evaluate(self, score: Score, average: str | None) -> Tensor:
        """A score that has no name, because it takes an argument."""
        return self.tables.evaluate(score, average)

    def unfilled(self, name: Name) -> Tensor:
        if name.is_group_mean:
            return self.value(name)
        return to_float(self.tables.unfilled(name))

    @property
    def summary_title(self) -> str:
        return (
            f"{self.remark} {'exact match' if self.per_label else 'accuracy'}".strip().capitalize()
        )

    def facts(self) -> dict[str, list[str]]:
        """What else a report should say, as the items under each title."""
        advice = ["task='entities' scores whole entities"]
        are_tokens = look_like_tags(self.options.class_names or ())
        return {"These are scores of tokens": advice} if are_tokens else {}

    # The matrix

    @property
    def per_label(self) -> bool:
        """Whether each class has a 2 x 2 matrix of its own, and accuracy means an exact match."""
        return self.options.task.multilabel

    @property
    def has_pairs(self) -> bool:
        """Whether it is known which class was mistaken for which."""
        return self.options.keep_matrix and not self.per_label

    @property
    def axis(self) -> Classes:
        """What the rows and columns of `matrix` stand for."""
        return self.classes

    def check_mergeable(self) -> None:
        if self.per_label or self.options.top_k > 1:
            raise ValueError(
                f"With {'multilabel' if self.per_label else 'top_k'} the counts do not tell what a "
                "merged class would get. Merge the targets and scores, and count again."
            )
        self.need_matrix()

    def need_matrix(self) -> None:
        if not self.options.keep_matrix:
            raise ValueError(_why_no_matrix(self.options))

    def whole_matrix(self) -> Tensor:
        """The matrix of all classes as it is held: not copied, and perhaps in int32."""
        self.need_matrix()
        return self.snapshot.cells["matrix"]

    def pairs(self) -> Iterator[Pairs]:
        if self.per_label:
            raise ValueError(
                "With task='multilabel' no label is mistaken for another. "
                "Use worst(by='fp') or worst(by='fn')."
            )
        if not self.options.keep_matrix:
            raise ValueError(f"{_why_no_matrix(self.options)} {_without_a_matrix(self.options)}")
        return self.snapshot.pairs()

    def matrix(self) -> Tensor:
        return self._narrow(self.whole_matrix()).to(self.snapshot.layout.dtype, copy=True)

    def _narrow(self, matrix: Tensor) -> Tensor:
        if self.selection is None:
            return matrix
        rows = take(matrix, self.axis.indices, 0)
        return rows if self.per_label else take(rows, self.axis.indices, 1)

    def mistaken_for_others(self) -> Tensor:
        """How many samples of each class shown were predicted as a class that is not shown."""
        shown = list(self.axis.indices)
        rows = self.whole_matrix()[shown]
        rows[:, shown] = 0
        return rows.sum(1)

    def normalized(self, over: str) -> Tensor:
        axes = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}
        matrix, fill = self.whole_matrix(), self.options.zero_division
        totals = matrix.sum(axes[check_choice("over", over, axes)], keepdim=True)
        shares = divide(self._narrow(matrix), self._narrow(totals.expand_as(matrix)))
        return shares if fill is None else shares.masked_fill(shares.isnan() & matrix.any(), fill)

    # Groups and intervals

    @cached_property
    def grouped(self) -> GroupedScores:
        cells = self._cells_by_group()
        tables = self._tabulate(self.snapshot.kind.class_counts(cells), lambda: cells)
        return GroupedScores(tables, self._samples_by_group())

    def _has_interval_over_samples(self, name: Name) -> bool:
        return self.has_pairs or not bootstrap.is_joint(name)

    @property
    def interval_advice(self) -> str:
        if self.per_label or not _matrix_fits(self.options):
            return super().interval_advice
        return "count with keep_matrix=True"

    def intervals_over_samples(self, names: list[Name], resampling: Resampling) -> list[Bounds]:
        if self.has_pairs and self.tables.counts.tp.add(self.tables.counts.fn).count_nonzero() == 1:
            # With a single true class, balanced accuracy is accuracy.
            same = {self.catalogue.parse("balanced_accuracy"): self.catalogue.parse("accuracy")}
            names = [same.get(name, name) for name in names]
        matrix = self.pair_counts() if any(map(bootstrap.is_joint, names)) else None
        return bootstrap.over_samples(self.tables, matrix, names, resampling)

    def pair_counts(self) -> Tensor:
        if self.per_label:
            raise ValueError(
                "Multilabel counts do not tell which labels go together, so they give no valid "
                f"interval for an average. {self.recipe_for_groups}"
            )
        return self.whole_matrix()


def _matrix_fits(options: Options) -> bool:
    """Whether a metric with these options would accept `keep_matrix=True`."""
    try:
        kind_for(replace(options, keep_matrix=True))
    except ValueError:
        return False
    return True


def _why_no_matrix(options: Options) -> str:
    keep = "keep_matrix=True to PerClassMetrics or evaluate"
    if _matrix_fits(options):
        fix = f"Pass {keep}."
    elif _matrix_fits(replace(options, num_groups=None, group_names=None)):
        fix = f"A matrix for each group would be too large. Count without groups, and pass {keep}."
    else:
        fix = (
            f"A matrix of {options.num_classes:,} classes would be too large. To get one, map "
            "preds and target to fewer classes before counting, such as those that matter and "
            "one for the rest."
        )
    return f"{NO_MATRIX} {fix}"


def _without_a_matrix(options: Options) -> str:
    """How else to find the commonest confusions."""
    if options.num_classes <= MAX_CLASSES_OF_SAMPLES and not options.use_weights:
        return "The result of PerClassSamples has a most_confused that needs no matrix."
    return (
        "To see what a class c is mistaken for, count with mask=target == c, and read "
        "worst(by='fp')."
    )


def _totals(options: Options, cells: Callable[[], Cells]) -> Totals | None:
    """None without a matrix."""
    if options.task.multilabel:
        rows = Multilabel.row_counts(cells())
        return Totals.of_rows(right=rows.tp[..., 0], wrong=rows.fn[..., 0])
    if not options.keep_matrix:
        return None
    matrix, classes = cells()["matrix"].flatten(-2), options.num_classes
    step, parts = max(1, _CHUNK // matrix[..., 0].numel()), []
    for start in range(0, classes**2, step):
        amounts = matrix[..., start : start + step]
        cell = torch.arange(start, start + amounts.shape[-1], device=matrix.device)
        parts.append(Totals.of_cells(cell // classes, cell % classes, amounts, grades_of(options)))
    return Totals(*(torch.stack(total).sum(0) for total in zip(*parts, strict=True)))
