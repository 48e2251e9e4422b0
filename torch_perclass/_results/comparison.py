"""The result of `Scores.compare`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, final

from torch import Tensor

from .._present import changes
from .._present.table import Request
from .._schema.checks import check_flag, listed
from .._stats.paired import Paired
from .result import Printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@final
class Comparison(Printable):
    """How a new model differs from an old one on the same samples. It is immutable.

    A name is that of any score, such as "recall", "macro/f1" or "accuracy".

    >>> target, group = [0, 1] * 20, range(40)
    >>> old = evaluate(preds=target, target=target, group=group)
    >>> new = evaluate(preds=[0, 0] * 10 + [0, 1] * 10, target=target, group=group)
    >>> comparison = new.compare(old)
    >>> comparison.change("recall").tolist(), comparison.regressed("recall")
    ([0.0, -0.5], ['1'])
    """

    _paired: Paired
    _recipe: tuple[Any, ...]

    def __init__(self, _paired: Paired, _recipe: tuple[Any, ...], /) -> None:
        vars(self).update(_paired=_paired, _recipe=_recipe)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class."""
        return self._paired.new.classes.names

    def change(self, name: str) -> Tensor:
        """The new value minus the old."""
        return self._paired.new.deliver(self._paired.change(name))

    def interval(self, name: str) -> tuple[Tensor, Tensor]:
        """The change's (low, high), from a bootstrap that draws the same groups for both models."""
        low, high = map(self._paired.new.deliver, self._paired.interval(name))
        return low, high

    def p_value(self, name: str) -> Tensor:
        """Two-sided, from swapping the two models' counts in random groups.

        Per-class values are adjusted for the number of classes, by Westfall and Young's max-T.
        """
        return self._paired.new.deliver(self._paired.p_value(name))

    def regressed(self, name: str = "recall") -> list[str]:
        """The classes that got worse beyond chance, the largest change first."""
        names = self.class_names
        return [names[position] for position in self._paired.changed(name, -1)]

    def improved(self, name: str = "recall") -> list[str]:
        """The classes that got better beyond chance, the largest change first."""
        names = self.class_names
        return [names[position] for position in self._paired.changed(name, 1)]

    def report(
        self,
        columns: Iterable[str] | str = "recall",
        *,
        by: str = "macro/f1",
        changed_only: bool = True,
        max_rows: int | None = 20,
        digits: int = 3,
        format: Literal["text", "markdown", "html"] = "text",
    ) -> str:
        """A verdict in words, then the classes that changed beyond chance.

        Args:
            columns: The per-class scores to test.
            by: The single score that decides the verdict. Choose it before you look.
            changed_only: False lists the other classes too.
            max_rows: How many rows of classes to show. None shows all.
            digits: The decimals of a score.
            format: "text", "markdown" or "html".
        """
        request = Request(listed(columns), None, max_rows, digits, None, format)
        return changes.report(self._paired, request, by, check_flag("changed_only", changed_only))

    def plot(
        self,
        names: Iterable[str] | str = "recall",
        *,
        max_classes: int | None = 30,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw each class's change with its interval, or of many the clearest. As `Scores.plot`."""
        from .._present.plot_scores import plot_changes

        return plot_changes(self._paired, listed(names), max_classes, ax)

    def to_rows(
        self, names: Iterable[str] | str = "recall", *, escape_formulas: bool = False
    ) -> list[dict[str, Any]]:
        """A dict per class, with `recall_old`, `_new`, `_change`, `_low`, `_high`, `_p_value`."""
        return changes.to_rows(self._paired, listed(names), escape_formulas)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe

    def __repr__(self) -> str:
        return (
            f"<Comparison of {len(self.class_names):,} classes in {self._paired.groups:,} groups>"
        )
