"""An operating point, as `Curves.at`, `best` and `cheapest` return it."""

from __future__ import annotations

from collections.abc import Iterable
from operator import methodcaller
from typing import Any, Literal, final

from torch import Tensor

from .._present import export, report
from .._present.table import Request
from .._schema.checks import level_of, listed
from .._schema.classes import Classes
from .._scoring.formulas import Score
from .._views.point import PointView
from .accessors import Accessors, CountAccessors
from .result import Printable


@final
class OperatingPoint(Printable, Accessors, CountAccessors):
    """A threshold for each class, with the counts and per-class scores that it gives.

    The counts are float64, so that they can be NaN where a class has no such point. On a device
    without float64 they are int64, unless one is NaN; then counts beyond 2**24 stay on the CPU.
    """

    _view: PointView
    _recipe: tuple[Any, ...]

    def __init__(self, view: PointView, curves: object, choose: methodcaller) -> None:
        vars(self).update(_view=view, _recipe=(choose, (curves,)))

    def __getitem__(self, name: str) -> Tensor:
        """A per-class score or count by name, or "threshold" or "cutoff"."""
        return self._view.read(name)

    def _evaluate(self, score: Score) -> Tensor:
        return self._view.squeeze(self._view.evaluate(score))

    def _classes(self) -> Classes:
        return self._view.classes

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class."""
        return self._view.classes.names

    @property
    def threshold(self) -> Tensor:
        """A float64 probability, as `threshold=` takes it. Multiclass: of the class's softmax.

        It is NaN for a logit above 28, which no probability tells from its neighbours. With
        `from_logits` it needs all its digits, so it stays on the CPU if the device has no float64.
        """
        return self["threshold"]

    @property
    def cutoff(self) -> Tensor:
        """The threshold on the scale of the given scores: `scores > cutoff` gives these counts."""
        return self["cutoff"]

    @property
    def group_names(self) -> tuple[str, ...]:
        """The name of each group of the curves."""
        return self._view.groups.names

    def by_group(self, name: str) -> Tensor:
        """A score or count in each group, at the one threshold that they all share."""
        return self._view.read_by_group(name)

    def interval(
        self,
        name: str,
        level: float = 0.95,
        *,
        resample: Literal["samples", "groups"] | None = None,
        draws: int = 1000,
        seed: int = 0,
    ) -> tuple[Tensor, Tensor]:
        """As `Scores.interval`. It takes the threshold as given, not as chosen on these samples."""
        return self._view.resolve(name).interval(level, resample, draws, seed)

    def to_rows(
        self,
        names: Iterable[str] | str | None = None,
        *,
        escape_formulas: bool = False,
        intervals: bool | float = False,
        resample: Literal["samples", "groups"] | None = None,
        by_group: bool = False,
    ) -> list[dict[str, Any]]:
        """As `Scores.to_rows`. By default it has the columns of the report."""
        return export.to_rows(
            self._view.on_cpu,
            self._columns(names),
            escape_formulas,
            level_of(intervals),
            resample,
            by_group,
        )

    def report(
        self,
        columns: Iterable[str] | str | None = None,
        *,
        sort_by: str | None = None,
        max_rows: int | None = 20,
        digits: int = 3,
        intervals: bool | float = False,
        resample: Literal["samples", "groups"] | None = None,
        format: Literal["text", "markdown", "html"] = "text",
        by_group: bool = False,
    ) -> str:
        """As `Scores.report`. By default it shows the threshold, and three scores beside it."""
        request = Request.checked(
            self._view,
            self._columns(columns),
            sort_by,
            max_rows,
            digits,
            level_of(intervals),
            format,
            resample,
        )
        return report.of_point(self._view.on_cpu, request, by_group)

    def _columns(self, names: Iterable[str] | str | None) -> list[str]:
        usual = [self._view.settings[0], "precision", "recall", "specificity", "support"]
        return usual if names is None else listed(names)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe  # so that a pickle names no private path

    def __repr__(self) -> str:
        return self.report()
