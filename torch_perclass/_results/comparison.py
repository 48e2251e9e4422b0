"""The result of `compare`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Literal, final

from torch import Tensor

from .._present import comparison
from .._present.table import Request
from .._schema.ambiguity import warn
from .._schema.checks import check_choice, check_flag, listed
from .._scoring.names import Name
from .._uncertainty.grouped import Resampling
from .._uncertainty.units import Units
from .._views.comparison import Paired, Pairing, largest_first
from .._views.gate import judge
from .._views.view import Resolved
from .gate import Gate
from .result import Printable, Result, baseline_view, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._schema.annotations import Chosen, PerClass


@final
class Comparison(Printable):
    """How a new model differs from an old one on the same samples. It is immutable.

    A name is that of any score, such as "recall", "recall/cat", "macro/f1" or "accuracy". None
    stands for each class's recall. Where that cannot see a false alarm, it stands for F1: for
    multilabel data, for entities, and after `select` or `exclude`. For curves it is the AUROC.
    >>> target, group = [0, 1] * 20, range(40)
    >>> old = evaluate(preds=target, target=target, group=group)
    >>> new = evaluate(preds=[0, 0] * 10 + [0, 1] * 10, target=target, group=group)
    >>> comparison = new.compare(old)
    >>> comparison.change("recall").tolist(), comparison.regressed("recall")
    ([0.0, -0.5], ['1'])
    """

    _results: tuple[Result[Any], Result[Any]]
    _paired: Paired

    def __init__(
        self, _new: Result[Any], _old: Result[Any], _resampling: Resampling, _pairing: Pairing, /
    ) -> None:
        paired = Paired(view_of(_new), baseline_view(_new, _old), _resampling, _pairing)
        vars(self).update(_results=(_new, _old), _paired=paired)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class."""
        return self._paired.new.classes.names

    def select(self, classes: Chosen) -> Comparison:
        """The comparison of some classes, as `Scores.select` narrows a result.

        The verdict then covers only those, and p-values are adjusted only for their number.
        """
        return self._showing(self._results[0].select(classes))

    def exclude(self, classes: Chosen) -> Comparison:
        """The comparison without some classes, such as a background, as in `Scores.exclude`."""
        return self._showing(self._results[0].exclude(classes))

    def _showing(self, new: Result[Any]) -> Comparison:
        return Comparison(new, self._results[1], self._paired.resampling, self._paired.pairing)

    def change(self, name: str) -> Tensor:
        """The new value minus the old."""
        paired = self._paired
        if (resolved := paired.resolve(name)).scope:
            new, old = (view.on_cpu.resolve(name).value() for view in (paired.new, paired.old))
            return paired.new.deliver(new - old)
        return self._deliver(resolved, paired.change(self._resolve(name).name))

    def gained(self, name: str = "recall") -> Tensor:
        """How many samples the new model has right and the old one wrong.

        It needs independent, unweighted samples, and one of "recall", "specificity", "fnr", "fpr",
        "binary_accuracy" and "accuracy". Those get McNemar's exact test and Tango's interval.
        """
        return self._discordant(name)[0]

    def lost(self, name: str = "recall") -> Tensor:
        """How many samples the old model has right and the new one wrong, as in `gained`."""
        return self._discordant(name)[1]

    def _discordant(self, name: str) -> list[Tensor]:
        resolved, paired = self._resolve(name), self._paired
        if (counts := paired.discordant(resolved.name)) is None:
            raise ValueError(
                f"There are no gained and lost samples for {name!r} here. They need a class's "
                "recall, specificity, fnr, fpr or binary_accuracy, or accuracy, from compare() or "
                "Samples.compare on one unweighted sample per row and without group. Read change()."
            )
        return [resolved.pick(count).long().to(paired.new.snapshot.device) for count in counts[:2]]

    def interval(
        self, name: str, *, method: Literal["cautious", "jackknife"] = "cautious"
    ) -> tuple[Tensor, Tensor]:
        """The change's (low, high). For a significant change they are never on both sides of 0.

        Args:
            name: Any score's name.
            method: "cautious" is Tango's interval where `gained` applies, and else a jackknife
                interval that is widened for what the samples cannot show. "jackknife" is the plain
                one, which a paper can cite, but which is too narrow with few mistakes.
        """
        resolved, paired = self._resolve(name), self._paired
        is_plain = check_choice("method", method, ("cautious", "jackknife")) == "jackknife"
        low, high = (paired.jackknife_interval if is_plain else paired.interval)(resolved.name)
        return self._deliver(resolved, low), self._deliver(resolved, high)

    def p_value(self, name: str) -> Tensor:
        """Two-sided. That of a class is adjusted for the number of classes.

        Where `gained` applies, the test is McNemar's exact one. Other scores get a permutation
        test, and curves a t-test on the jackknife of the difference.
        """
        resolved = self._resolve(name)
        return self._deliver(resolved, self._paired.p_value(resolved.name))

    def gate(self, name: str | None = None, *, tolerance: PerClass) -> Gate:
        """Decide whether the new model can ship: no class may lose as much as the tolerance.

        A class passes if such a loss is ruled out, and fails if it regressed beyond chance and by
        at least the tolerance. Otherwise it is undecided.

        >>> target = [0, 1] * 50
        >>> gate = compare(preds=target, baseline=target, target=target).gate(tolerance=0.05)
        >>> gate.verdict, gate.to_rows()[0]["needed"]
        ('undecided', 73)

        Args:
            name: Any score with a range, as in `regressed`. Where None stands for recall, a class
                that fails in F1 fails too, since recall can miss a flood of false alarms.
            tolerance: The loss that is too large, in the score's units. With a dict by class name,
                only those classes are gated.
        """
        text = self._one_name(name)
        return Gate(judge(self._paired, self._resolve(text), name, tolerance))

    def regressed(self, name: str | None = None) -> list[str]:
        """The classes that got worse beyond chance, the largest change first.

        For a single number, such as "macro/f1", it is `[name]` or `[]`. It warns where too little
        differs to tell, since an empty list then does not mean that nothing got worse.
        """
        return self._changed(name, -1)

    def improved(self, name: str | None = None) -> list[str]:
        """The classes that got better beyond chance, as `regressed` finds those that got worse."""
        return self._changed(name, 1)

    def _changed(self, name: str | None, sign: int) -> list[str]:
        name = self._one_name(name)
        paired, resolved = self._paired, self._resolve(name)
        names = self.class_names if resolved.is_per_class else [name]
        if doubt := comparison.doubt(paired, resolved, sign, names):
            warn(doubt)
        sizes = sign * resolved.pick(paired.found(resolved.name))
        return [names[position] for position in largest_first(sizes)]

    def _one_name(self, name: str | None) -> str:
        if not isinstance(name, str | None):
            raise ValueError(f"name is {name!r}; expected one score's name. Ask for each in turn.")
        return self._listed(name)[0]

    def _resolve(self, name: str) -> Resolved:
        resolved = self._paired.resolve(name)
        if resolved.scope:
            raise ValueError(
                f"{name!r} lies within one group, and a test needs several. To test within a site, "
                "count with finer groups, such as patients, and pass the sites to slice_by."
            )
        self._paired.warn_if_far_off(resolved.name)
        return resolved

    def _deliver(self, resolved: Resolved, values: Tensor) -> Tensor:
        return self._paired.new.deliver(resolved.pick(values))

    def _listed(self, names: Iterable[str] | str | None) -> list[str]:
        return [self._paired.new.compared] if names is None else listed(names)

    def _columns(self, names: Iterable[str] | str | None) -> list[Name]:
        columns = self._paired.new.columns(self._listed(names))
        for name in columns:
            self._resolve(str(name))  # for its checks and warnings
        return columns

    def report(
        self,
        columns: Iterable[str] | str | None = None,
        *,
        by: str | None = None,
        changed_only: bool = True,
        max_rows: int | None = 20,
        digits: int | None = None,
        format: Literal["text", "markdown", "html"] = "text",
    ) -> str:
        """A verdict in words, then the classes that changed beyond chance.

        Args:
            columns: The per-class scores to test.
            by: The single score that decides the verdict. Choose it before you look. None is
                macro F1 or macro AUROC, or balanced accuracy if some classes are only predicted.
            changed_only: False lists the other classes too.
            max_rows: How many rows of classes to show. None shows all.
            digits: The decimals of a score. None is 3, or for curves 4.
            format: "text", "markdown" or "html".
        """
        digits = self._paired.new.digits if digits is None else digits
        request = Request(self._columns(columns), max_rows=max_rows, digits=digits, format=format)
        verdict = None if by is None else self._resolve(by)
        changed_only = check_flag("changed_only", changed_only)
        return comparison.report(self._paired, request, verdict, changed_only)

    def plot(
        self,
        names: Iterable[str] | str | None = None,
        *,
        max_classes: int | None = 30,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw each class's change with its interval, or of many the clearest. As `Scores.plot`."""
        from .._present.plots.changes import plot_changes

        return plot_changes(self._paired, self._columns(names), max_classes, ax)

    def to_rows(
        self, names: Iterable[str] | str | None = None, *, escape_formulas: bool = False
    ) -> list[dict[str, Any]]:
        """A dict per class, with `recall_old`, `_new`, `_change`, `_low`, `_high`, `_p_value`."""
        return comparison.to_rows(self._paired, self._columns(names), escape_formulas)

    def __getstate__(self) -> dict[str, Any]:
        """Plain values and public results, so that a pickle names no private path."""
        noun, units = self._paired.pairing
        counts = None
        if units is not None:
            counts = {each.name: getattr(units, each.name) for each in fields(units)}
        resampling = self._paired.resampling._asdict()
        return {"results": self._results, "resampling": resampling, "noun": noun, "units": counts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "dealt" in state:  # release 0.3 has just called `compare` on rows that it had pooled
            results, resampling = self._results, self._paired.resampling
            pairing = Pairing("data part")
        else:
            results, resampling = state["results"], Resampling(**state["resampling"])
            units = None if state["units"] is None else Units(**state["units"])
            pairing = Pairing(state["noun"], units)
        Comparison.__init__(self, *results, resampling, pairing)

    def __repr__(self) -> str:
        units = f"{self._paired.num_units:,} {self._paired.noun}s"
        return f"<Comparison of {len(self.class_names):,} classes in {units}>"


def compared(new: Result[Any], baseline: Any, level: float, draws: int, seed: int) -> Comparison:
    """The comparison of two results that were counted in the same groups."""
    return Comparison(new, baseline, Resampling.checked(level, draws, seed), Pairing())
