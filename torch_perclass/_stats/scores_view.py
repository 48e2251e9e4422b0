"""The view behind `Scores`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import final

import torch
from torch import Tensor

from .._kinds.multilabel import Multilabel
from .._schema.checks import check_choice
from .._schema.counts import Counts, Pairs
from .._schema.layout import Cells
from .._schema.options import Options
from . import intervals
from .devices import take, to_float
from .formulas import divide
from .names import CATALOGUE
from .tables import NO_MATRIX, Tables, agreement
from .view import Bounds, View

_BLOCK = 2**20  # cells of a matrix that are worked on at a time


@final
class ScoresView(View):
    catalogue, headline, always_logged = CATALOGUE, "f1", ("accuracy",)

    @property
    def averages(self) -> list[str]:
        several = len(self.classes.indices) > 1
        if self.per_label:
            return ["macro", "weighted", "micro"] * several
        # Two classes mirror each other: the recall of one is the specificity of the other.
        return ["macro", "weighted"] * (several and self.options.num_classes > 2)

    @cached_property
    def tables(self) -> Tables:
        snapshot = self.snapshot  # if the tables held the view, only the collector could free both
        return self._tabulate(snapshot.class_counts, lambda: snapshot.cells)

    def _tabulate(self, counts: Counts, cells: Callable[[], Cells]) -> Tables:
        options, (indices, by_exclusion) = self.options, self.selection or (None, True)
        absent = self.per_label or not by_exclusion
        rules = options.zero_division, options.ignored_class, absent, self.per_label
        return Tables(counts, partial(_count_rows, options, cells), indices, *rules)

    def __getitem__(self, name: str) -> Tensor:
        return self.tables[name]

    def read(self, name: str) -> Tensor:
        # Training loops read a plain score at every step, so that takes the short way.
        return self.tables[name] if str(name) in CATALOGUE.plain_names else super().read(name)

    def unfilled(self, name: str) -> Tensor:
        return to_float(CATALOGUE.per_class(name).formula(self.tables.selected))

    @property
    def remark(self) -> str:
        return f"top-{self.options.top_k}" if self.options.top_k > 1 else ""

    def unlike(self, other: ScoresView) -> str:
        """The options in which the two differ that make their scores mean different things."""
        names = ("ignore_index", "threshold", "use_weights", "zero_division")
        ranks = [f"top-{view.options.top_k}" for view in (self, other)]
        found = [f"it is {ranks[1]}, and these scores are {ranks[0]}"] * (ranks[0] != ranks[1])
        found += ["only one is multilabel"] * (self.per_label != other.per_label)
        return "; ".join(filter(None, [*found, self.options.differences(other.options, names)]))

    def same_classes(self, baseline: ScoresView) -> ScoresView:
        """A baseline's view of the classes that this one shows."""
        shown = set(baseline.classes.indices).issuperset(self.classes.indices)
        if self.selection is not None and shown:
            baseline = baseline.showing(self.selection)
        if baseline.classes.names != self.classes.names:
            raise ValueError(
                f"baseline has the classes {baseline.classes.names!r:.60}; expected the same as "
                f"here, {self.classes.names!r:.60}. Give both the same labels or class_names."
            )
        return baseline

    # The matrix

    @property
    def per_label(self) -> bool:
        """Whether each class has a 2 x 2 matrix of its own, and accuracy means an exact match."""
        return self.options.task.multilabel

    @property
    def has_pairs(self) -> bool:
        """Whether it is known which class was mistaken for which."""
        return self.options.keep_matrix and not self.per_label

    def need_matrix(self) -> None:
        if not self.options.keep_matrix:
            raise ValueError(NO_MATRIX)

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
        self.need_matrix()
        return self.snapshot.pairs()

    def matrix(self) -> Tensor:
        matrix, dtype = self.whole_matrix(), self.snapshot.layout.dtype
        if self.selection is None:
            return matrix.to(dtype, copy=True)
        rows = take(matrix, self.selection.indices, 0).to(dtype)
        return rows if self.per_label else take(rows, self.selection.indices, 1)

    def mistaken_for_others(self) -> Tensor:
        """How many samples of each class shown were predicted as a class that is not shown."""
        shown = list(self.classes.indices)
        rows = self.whole_matrix()[shown]
        rows[:, shown] = 0
        return rows.sum(1)

    def normalized(self, over: str) -> Tensor:
        axes = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}
        matrix, fill = self.matrix(), self.options.zero_division
        shares = divide(matrix, matrix.sum(axes[check_choice("over", over, axes)], keepdim=True))
        return shares if fill is None else shares.masked_fill(shares.isnan() & matrix.any(), fill)

    # Groups

    def group_tables(self) -> Tables:
        """The tables with the groups on the first axis."""
        layout, _ = self.snapshot.layout, self.groups
        cells = layout.cells(self.snapshot.counts)
        return self._tabulate(self.snapshot.kind.class_counts(cells), lambda: cells)

    # Intervals

    def has_interval(self, name: str, resample: str) -> bool:
        if resample == "groups":
            return self.options.num_groups is not None
        return not self.options.use_weights and (self.has_pairs or not intervals.is_joint(name))

    @property
    def interval_advice(self) -> str:
        if not self.per_label:
            return "count with keep_matrix=True"
        return "pass resample='groups'" + ("" if self.has_groups else " after counting in groups")

    def intervals(
        self, names: list[str], level: float, resample: str, draws: int = 1000, seed: int = 0
    ) -> list[Bounds]:
        check_choice("resample", resample, ("samples", "groups"))
        request, view = intervals.request(level, draws, seed), self.on_cpu
        if resample == "groups":
            found = intervals.over_groups(view.tables, view.group_tables(), names, request)
        elif self.options.use_weights:
            raise ValueError(
                f"{intervals.NOT_FROM_WEIGHTS} Spread the samples over num_groups and pass "
                "resample='groups'."
            )
        else:
            matrix = view.pair_counts() if any(map(intervals.is_joint, names)) else None
            found = intervals.over_samples(view.tables, matrix, names, request)
        return [(self.deliver(low), self.deliver(high)) for low, high in found]

    def pair_counts(self) -> Tensor:
        if self.per_label:
            raise ValueError(
                "Multilabel counts do not tell which labels go together, so they give no valid "
                "interval for an average. Spread the rows over num_groups and pass "
                "resample='groups'."
            )
        return self.whole_matrix()


def _count_rows(options: Options, cells: Callable[[], Cells]) -> Counts | None:
    """As `Tables.rows`."""
    if options.task.multilabel:
        return Multilabel.row_counts(cells())
    if not options.keep_matrix:
        return None
    matrix, classes = cells()["matrix"].flatten(-2), options.num_classes
    step, parts = max(1, _BLOCK // matrix[..., 0].numel()), []
    for start in range(0, classes**2, step):
        amounts = matrix[..., start : start + step]
        cell = torch.arange(start, start + amounts.shape[-1], device=matrix.device)
        parts.append(agreement(cell // classes, cell % classes, amounts, classes))
    return Counts(*(torch.stack(count).sum(0) for count in zip(*parts, strict=True)))
