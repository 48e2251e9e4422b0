"""The result of `compare`."""

from __future__ import annotations

from collections.abc import Iterable
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Literal, final

from torch import Tensor

from .._present import comparison
from .._present.table import Request
from .._schema.ambiguity import warn
from .._schema.checks import check_flag, listed
from .._scoring.names import Name
from .._uncertainty.blocks import Dealt
from .._uncertainty.grouped import Resampling
from .._views.comparison import Paired, largest_first
from .._views.view import Resolved
from .result import Printable, Result, baseline_view, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class _Usual(str):
    """A default for scores, in whose place another kind of result puts its own."""


class _UsualDigits(int):
    """Likewise for a number."""


_RECALL, _MACRO_F1, _THREE = _Usual("recall"), _Usual("macro/f1"), _UsualDigits(3)


@final
class Comparison(Printable):
    """How a new model differs from an old one on the same samples. It is immutable.

    A name is that of any score, such as "recall", "recall/cat", "macro/f1" or "accuracy". For
    curves, the defaults are "auroc" in place of "recall" and "macro/auroc" in place of "macro/f1".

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
        paired, resolved = self._paired, self._paired.new.resolve(name)
        if resolved.scope and not paired.dealt:
            new, old = (view.on_cpu.resolve(name).value() for view in (paired.new, paired.old))
            return paired.new.deliver(new - old)
        return self._deliver(resolved, paired.change(self._resolve(name).name))

    def interval(self, name: str) -> tuple[Tensor, Tensor]:
        """The change's (low, high), from leaving out each group in both models at once."""
        resolved = self._resolve(name)
        low, high = self._paired.interval(resolved.name)
        return self._deliver(resolved, low), self._deliver(resolved, high)

    def p_value(self, name: str) -> Tensor:
        """Two-sided. That of a class is adjusted for the number of classes.

        Scores are tested by swapping the two models' counts in random groups, and curves by the
        jackknife of the difference.
        """
        resolved = self._resolve(name)
        return self._deliver(resolved, self._paired.p_value(resolved.name))

    def regressed(self, name: str = _RECALL) -> list[str]:
        """The classes that got worse beyond chance, the largest change first.

        For a single number, such as "macro/f1", it is `[name]` or `[]`. It warns where too few
        groups differ to tell, since an empty list then does not mean that nothing got worse.
        """
        return self._changed(name, -1)

    def improved(self, name: str = _RECALL) -> list[str]:
        """The classes that got better beyond chance, as `regressed` finds those that got worse."""
        return self._changed(name, 1)

    def _changed(self, name: str, sign: int) -> list[str]:
        if not isinstance(name, str):
            raise ValueError(f"name is {name!r}; expected one score's name. Ask for each in turn.")
        (name,) = self._listed(name)
        paired, resolved = self._paired, self._resolve(name)
        names = self.class_names if resolved.is_per_class else [name]
        if doubt := comparison.doubt(paired, resolved, sign, names):
            warn(doubt)
        sizes = sign * resolved.pick(paired.direction(resolved.name))
        return [names[position] for position in largest_first(sizes)]

    def _resolve(self, name: str) -> Resolved:
        resolved = self._paired.new.resolve(name)
        if resolved.scope:
            raise ValueError(
                f"{name!r} lies within one group, and a test needs several. To test within a site, "
                "count with finer groups, and compare the select_groups(...) of both results."
            )
        self._paired.warn_if_far_off(resolved.name)
        return resolved

    def _deliver(self, resolved: Resolved, values: Tensor) -> Tensor:
        return self._paired.new.deliver(resolved.pick(values))

    def _listed(self, names: Iterable[str] | str) -> list[str]:
        return [self._paired.new.compared] if names is _RECALL else listed(names)

    def _columns(self, names: Iterable[str] | str) -> list[Name]:
        for name in (columns := self._paired.new.columns(self._listed(names))):
            self._paired.warn_if_far_off(name)
        return columns

    def report(
        self,
        columns: Iterable[str] | str = _RECALL,
        *,
        by: str = _MACRO_F1,
        changed_only: bool = True,
        max_rows: int | None = 20,
        digits: int = _THREE,
        format: Literal["text", "markdown", "html"] = "text",
    ) -> str:
        """A verdict in words, then the classes that changed beyond chance.

        Args:
            columns: The per-class scores to test.
            by: The single score that decides the verdict. Choose it before you look.
            changed_only: False lists the other classes too.
            max_rows: How many rows of classes to show. None shows all.
            digits: The decimals of a score. For curves, the default is 4.
            format: "text", "markdown" or "html".
        """
        digits = self._paired.new.digits if digits is _THREE else digits
        request = Request(self._columns(columns), max_rows=max_rows, digits=digits, format=format)
        verdict = self._resolve(self._paired.new.verdicts[0] if by is _MACRO_F1 else by)
        changed_only = check_flag("changed_only", changed_only)
        return comparison.report(self._paired, request, verdict, changed_only)

    def plot(
        self,
        names: Iterable[str] | str = _RECALL,
        *,
        max_classes: int | None = 30,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw each class's change with its interval, or of many the clearest. As `Scores.plot`."""
        from .._present.plots.scores import plot_changes

        return plot_changes(self._paired, self._columns(names), max_classes, ax)

    def to_rows(
        self, names: Iterable[str] | str = _RECALL, *, escape_formulas: bool = False
    ) -> list[dict[str, Any]]:
        """A dict per class, with `recall_old`, `_new`, `_change`, `_low`, `_high`, `_p_value`."""
        return comparison.to_rows(self._paired, self._columns(names), escape_formulas)

    def __reduce__(self) -> tuple[Any, ...]:
        # So that a pickle names no private path.
        dealt = self._paired.dealt
        return (*self._recipe, {"dealt": dealt}) if dealt else self._recipe

    def __setstate__(self, state: dict[str, Any]) -> None:
        plain = self._paired
        vars(self)["_paired"] = Paired(plain.new, plain.old, plain.resampling, state["dealt"])

    def __repr__(self) -> str:
        paired = self._paired
        return (
            f"<Comparison of {len(self.class_names):,} classes in {paired.groups:,} {paired.noun}>"
        )


def compared(
    new: Result[Any], baseline: object, level: float, draws: int, seed: int, dealt: Dealt = None
) -> Comparison:
    resampling = Resampling.checked(level, draws, seed)
    paired = Paired(view_of(new), baseline_view(new, baseline), resampling, dealt)
    return Comparison(paired, (methodcaller("compare", baseline, **resampling._asdict()), (new,)))
