"""The result of `compare`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, final

import torch
from torch import Tensor

from .._schema.checks import check_choice, check_flag, listed, warn
from .._scoring.names import Name, Pick
from .._statistics.distributions import t_quantile
from .._statistics.sets import Resampling
from .._storage import old_releases
from .._table.table import Format, Printable, Request, Table
from . import judging, report
from .change import Change, largest_first
from .gate import Gate
from .pair import RECIPE, Pair
from .protocol import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._schema.annotations import Chosen, PerClass

MAX_CLASSES = 2**18  # that occur; resampling so many takes about 2 GB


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

    _new: Result  # on its device
    _pair: Pair

    def __init__(self, _new: Result, _old: Result, _resampling: Resampling, /) -> None:
        vars(self).update(_new=_new, _pair=Pair(_new, _old, _resampling))

    def _with_new(self, new: Result) -> Comparison:
        return Comparison(new, self._pair.baseline, self._pair.resampling)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class."""
        return self._new._classes.names

    def select(self, classes: Chosen) -> Comparison:
        """The comparison of some classes, as `Scores.select` narrows a result.

        The verdict then covers only those, and p-values are adjusted only for their number.
        """
        return self._with_new(self._new.select(classes))

    def exclude(self, classes: Chosen) -> Comparison:
        """The comparison without some classes, such as a background, as in `Scores.exclude`."""
        return self._with_new(self._new.exclude(classes))

    def _pick(self, text: str | None) -> Pick:
        if not isinstance(text, str | None):
            raise ValueError(f"name is {text!r}; expected one score's name. Ask for each in turn.")
        new, text = self._pair.new, self._new._compared if text is None else text
        if self._is_in_group(text):
            raise ValueError(
                f"{text!r} lies within one group, and a test needs several. To test within a site, "
                "count with finer groups, such as patients, and pass the sites to slice_by."
            )
        pick = new._pick(text)
        for result in (new, self._pair.old):
            result._warn_if_far_off([pick._replace(position=None)])
        return pick

    def _is_in_group(self, text: str) -> bool:
        """It refuses the names that need groups, if there are none."""
        catalogue = self._new._catalogue
        is_in_group = bool(catalogue.split_group(str(text)))
        needs_groups = is_in_group or catalogue.parse(catalogue.split_class(text)[0]).is_group_mean
        if needs_groups and not self._new._has_groups:
            raise ValueError(
                f"{text!r} needs your own groups, and this comparison has none, or too many to "
                "keep apart. Pass group, or count each model with evaluate(..., group=...) and "
                "call new.compare(old)."
            )
        return is_in_group

    def _tested(self, text: str | None) -> tuple[Pick, Change]:
        return (pick := self._pick(text)), self._pair.tested(pick.name)

    def _columns(self, names: Iterable[str] | str | None) -> list[Name]:
        texts = [None] if names is None else listed(names)
        return [self._new._catalogue.per_class(self._pick(text).text) for text in texts]

    def change(self, name: str) -> Tensor:
        """The new value minus the old."""
        self._is_in_group(name)
        return self._new._deliver(self._pair.new[name] - self._pair.old[name])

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
        pick = self._pick(name)
        if (counts := self._pair.discordant(pick.name)) is None:
            raise ValueError(
                f"There are no gained and lost samples for {name!r} here. They need a class's "
                "recall, specificity, fnr, fpr or binary_accuracy, or accuracy, from compare() or "
                "Samples.compare on one unweighted sample per row and without group. Read change()."
            )
        return [pick.of(count).long().to(self._new._snapshot.device) for count in counts[:2]]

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
        pick, change = self._tested(name)
        low, high = change.interval
        if check_choice("method", method, ("cautious", "jackknife")) == "jackknife":
            _, (error, degrees) = self._pair.spread(pick.name)
            margin = (t_quantile(change.level, degrees) * error).nan_to_num(math.inf, math.inf)
            margin += change.large_blur
            low, high = change.size - margin, change.size + margin
        return self._new._deliver(pick.of(low)), self._new._deliver(pick.of(high))

    def p_value(self, name: str) -> Tensor:
        """Two-sided. That of a class is adjusted for the number of classes.

        Where `gained` applies, the test is McNemar's exact one. Other scores get a permutation
        test, and curves a t-test on the jackknife of the difference.
        """
        pick, change = self._tested(name)
        return self._new._deliver(pick.of(change.p))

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
        return judging.gate(self._pair, self._pick(name), name is not None, tolerance)

    def regressed(self, name: str | None = None) -> list[str]:
        """The classes that got worse beyond chance, the largest change first.

        For a single number, such as "macro/f1", it is `[name]` or `[]`. It warns where too little
        differs to tell, since an empty list then does not mean that nothing got worse.
        """
        return self._changed(name, -1)

    def improved(self, name: str | None = None) -> list[str]:
        """The classes that got better beyond chance, as `regressed` finds those that got worse."""
        return self._changed(name, 1)

    def _changed(self, text: str | None, sign: int) -> list[str]:
        pick, change = self._tested(text)
        names = self.class_names if pick.is_per_class else [pick.text]
        if doubt := report.doubt(self._pair, pick, sign, names):
            warn(doubt)
        return [names[position] for position in largest_first(sign * pick.of(change.found))]

    def report(
        self,
        columns: Iterable[str] | str | None = None,
        *,
        by: str | None = None,
        changed_only: bool = True,
        max_rows: int | None = 20,
        digits: int | None = None,
        format: Format = "text",
    ) -> str:
        """A verdict in words, then the classes that changed beyond chance.

        Args:
            columns: The per-class scores to test.
            by: The single score that decides the verdict. Choose it before you look. None is
                macro F1 or macro AUROC, or balanced accuracy if some classes are only predicted.
            changed_only: False lists the other classes too.
            max_rows: How many rows of classes to show. None shows all.
            digits: The decimals of a score. None is 3, or for curves 4.
            format: "text", "markdown", "html" or "latex".
        """
        request = Request.checked(format, self._new._digits if digits is None else digits, max_rows)
        return self._table(request, columns, by, changed_only).render(format)

    def _table(
        self,
        request: Request,
        columns: Iterable[str] | str | None = None,
        by: str | None = None,
        changed_only: bool = True,
    ) -> Table:
        verdict, changed_only = by and self._pick(by), check_flag("changed_only", changed_only)
        return report.table(
            self._pair, request, self._columns(columns), verdict or None, changed_only
        )

    def plot(
        self,
        names: Iterable[str] | str | None = None,
        *,
        max_classes: int | None = 30,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw each class's change with its interval, or of many the clearest. As `Scores.plot`."""
        from .plot import plot

        return plot(self._pair, self._columns(names), max_classes, ax)

    def to_rows(
        self, names: Iterable[str] | str | None = None, *, escape_formulas: bool = False
    ) -> list[dict[str, Any]]:
        """A dict per class, with `recall_old`, `_new`, `_change`, `_low`, `_high`, `_p_value`."""
        return self._export(names).rows(escape_formulas)

    def to_csv(self, names: Iterable[str] | str | None = None) -> str:
        """The rows of `to_rows` as CSV text, in which no name can run as a formula."""
        return self._export(names).csv()

    def _export(self, names: Iterable[str] | str | None) -> Table:
        classes = self._new._classes
        columns: dict[str, Any] = {"index": classes.indices, "class": classes.names}
        for name in self._columns(names):
            parts = report.exported(self._pair.tested(name))
            columns |= {f"{name}_{part}": values.tolist() for part, values in parts.items()}
        return Table.of_columns(columns)

    def __eq__(self, other: object) -> bool:
        """Whether both compare equal results, unit by unit and with the same settings."""
        if not isinstance(other, Comparison):
            return NotImplemented
        mine, theirs = self._pair, other._pair
        sides = [(pair.new, pair.baseline, pair.resampling, pair.noun) for pair in (mine, theirs)]
        return sides[0] == sides[1] and all(
            len(first) == len(second) and not first.differs_from(second).any()
            for first, second in zip(mine.units, theirs.units, strict=True)
        )

    def __getstate__(self) -> dict[str, Any]:
        """Plain values and public results, so that a pickle names no private path."""
        results = self._new, self._pair.baseline
        return {"results": results, "resampling": self._pair.resampling._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.keys() != {"results", "resampling"}:
            state = old_releases.comparison_state(self, state)
        new, old = state["results"]
        Comparison.__init__(self, new, old, Resampling(**state["resampling"]))

    def __repr__(self) -> str:
        units = f"{self._pair.num_units:,} {self._pair.noun}s"
        return f"<Comparison of {len(self.class_names):,} classes in {units}>"


def of_groups(new: Result, baseline: Result, resampling: Resampling) -> Comparison:
    """The comparison of two results that were counted in the same groups."""
    mine, theirs = new._options, baseline._options
    new._same_classes(baseline)
    if not (new._has_groups and baseline._has_groups):
        raise ValueError(f"A comparison needs results with groups. {RECIPE}")
    if unlike := mine.differences(theirs, ["num_groups", "group_names"]):
        raise ValueError(f"The groups differ: {unlike}. {RECIPE}")
    kinds = {(x.task.sentences, x.task.multilabel, x.num_classes) for x in (mine, theirs)}
    if len(kinds) > 1:
        raise ValueError("The two results differ in their task or their number of classes.")
    return of_units(new, baseline, resampling, may_differ=True)


def of_units(new: Result, baseline: Result, resampling: Resampling, may_differ: bool) -> Comparison:
    """The comparison of two results with the same units, whose samples `may_differ`."""
    comparison = Comparison(new, baseline, resampling)
    pair, classes = comparison._pair, new._options.num_classes
    if classes > MAX_CLASSES and not new._options.task.multilabel:
        classes = int((pair.support + torch.add(*pair.values("fp"))).count_nonzero())
    if classes > MAX_CLASSES:
        raise ValueError(
            f"{classes:,} classes occur, and a comparison takes up to {MAX_CLASSES:,}. Map the "
            "rare classes to one label in preds, baseline and target, or for the multilabel task, "
            "compare some of the labels at a time."
        )
    if may_differ:
        pair.check_same_samples()
    return comparison
