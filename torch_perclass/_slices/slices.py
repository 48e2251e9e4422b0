"""The result of `slice_by`: an ordinary result for each part of the data, and one for the whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, final

from .._comparison.comparison import Comparison, of_units
from .._comparison.floors import Floor
from .._comparison.gate import Gate
from .._comparison.protocol import Result
from .._inputs.slices import BySlice, Key
from .._schema.checks import as_name, check_k, explaining, level_of, listed, warn
from .._schema.classes import Classes
from .._scoring.names import Pick
from .._statistics.sets import Resampling
from .._storage import old_releases
from .._table.table import Format, Printable, Request, Table
from . import changes, columns, report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._schema.annotations import Chosen, PerClass

T = TypeVar("T", covariant=True)
R = TypeVar("R")
Limit = int | Literal["auto"] | None


@final
class Slices(Printable, Mapping[Any, T], Generic[T]):
    """A read-only mapping from each slice, such as a site, to its own result.

    The keys are the values of `slice_by` as text, or with several columns pairs such as
    `("site", "Oslo")`. Intervals resample the groups, or without groups the rows.

    >>> site = ["Oslo", "Oslo", "Lima", "Lima"]
    >>> slices = evaluate(preds=[0, 1, 1, 1], target=[0, 1, 0, 1], slice_by=site)
    >>> list(slices), slices["Lima"].accuracy.item(), slices.overall.accuracy.item()
    (['Lima', 'Oslo'], 0.5, 0.75)
    """

    _overall: Any
    _parts: BySlice[Any]  # on the CPU

    def __init__(self, _overall: T, _parts: dict[Key, T], /, *_old: Any) -> None:
        if _old:
            _overall, _parts = old_releases.slices(_overall, _parts, *_old)
        vars(self).update(
            _overall=_overall, _parts=_parts if isinstance(_parts, BySlice) else BySlice(_parts)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Slices, (self._overall, dict(self._parts)), {"is_ordered": self._parts.is_ordered}

    def __setstate__(self, state: dict[str, bool]) -> None:
        self._parts.is_ordered = state["is_ordered"]

    @property
    def overall(self) -> T:
        """The result of all the data, as the same call gives it without `slice_by`."""
        overall: T = self._overall
        return overall

    def __getitem__(self, key: Any) -> T:
        """A slice's result, by its value or by a pair such as `slices["site", "Oslo"]`."""
        if (part := self._parts.get(self._as_key(key))) is None:
            raise KeyError(f"There is no slice {key!r}; expected one of {list(self)!r:.80}.")
        # It is a new object, so that what it works out is freed with it.
        device = (self._overall._new if self._is_comparison else self._overall)._snapshot.device
        found: T = part._with_new(part._new.to(device)) if self._is_comparison else part.to(device)
        return found

    def __contains__(self, key: object) -> bool:
        return self._as_key(key) in self._parts

    def _as_key(self, given: Any) -> Key:
        """Values are looked up as the names of groups are, so 3 finds "3", and True finds "1"."""
        if isinstance(given, tuple) and len(given) == 2:
            return as_name(given[0]), self._values.as_texts([given[1]])[0]
        return self._values.as_texts([given])[0]

    @cached_property
    def _values(self) -> Classes:
        values = tuple(key if isinstance(key, str) else key[1] for key in self._parts)
        return Classes(range(len(values)), values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __eq__(self, other: object) -> bool:
        """Whether both have the same slices, with equal results."""
        if not isinstance(other, Slices):
            return NotImplemented
        return bool(self._overall == other._overall and self._parts == other._parts)

    def __repr__(self) -> str:
        return f"<Slices: {len(self):,} of {type(self._overall).__name__}>"

    def select(self, classes: Chosen) -> Slices[T]:
        """Narrow every slice to some classes, as `Scores.select` does."""
        return self._like(self._overall.select(classes))

    def exclude(self, classes: Chosen) -> Slices[T]:
        """Drop classes, such as a background, from every slice, as `Scores.exclude` does."""
        return self._like(self._overall.exclude(classes))

    def _like(self, overall: Any) -> Slices[Any]:
        """These slices, showing the classes that another result of the whole shows."""
        selection = (overall._new if self._is_comparison else overall)._selection
        parts = {key: self._result(key)._with(selection=selection) for key in self}
        if self._is_comparison:
            parts = {key: self._parts[key]._with_new(new) for key, new in parts.items()}
        return Slices(overall, self._parts.like(parts.items()))

    # What reports and plots read

    @property
    def _is_comparison(self) -> bool:
        return isinstance(self._overall, Comparison)

    def _result(self, key: Key | None) -> Result:
        """That of a slice, or for None of all the data. Of a comparison, it is the new model's."""
        part = self._overall if key is None else self._parts[key]
        result: Result = part._pair.new if self._is_comparison else part._on_cpu
        return result

    def _picks(self, texts: Iterable[str] | str | None) -> list[Pick] | None:
        if texts is None:
            return None
        for text in listed(texts) if self._is_comparison else ():
            self._overall._pick(text)  # for its own refusals
        return list(map(self._result(None)._pick_one, listed(texts)))

    def _pick(self, text: str | None) -> Pick | None:
        if not isinstance(text, str | None):
            raise TypeError(
                f"Got {text!r:.60}; expected the name of one number, such as 'accuracy'."
            )
        return next(iter(self._picks(text) or ()), None)

    def _limit(self, given: Limit) -> int | None:
        if given != "auto":
            return given
        return None if self._parts.is_ordered else 30

    def _level(self, intervals: bool | float) -> float | None:
        if not self._is_comparison:
            return level_of(intervals)
        if intervals is not True:
            raise ValueError(
                f"intervals is {intervals!r}, but a comparison always has those of its own level. "
                "Leave it out, and pass level to compare."
            )
        return float(self._overall._pair.resampling.level)

    def _columns(
        self,
        picks: Sequence[Pick],
        level: float | None,
        keys: Iterable[Key] | None = None,
        to_rank: bool = False,
    ) -> list[columns.Column]:
        """Of one model, for all slices or for some."""
        results = {key: self._result(key) for key in (None, *(self if keys is None else keys))}
        return columns.of_results(results, picks, level, to_rank)

    @cached_property
    def _known(self) -> dict[Any, list[changes.Tested]]:
        return {}

    def _check_is_comparison(self) -> None:
        if not self._is_comparison:
            raise TypeError(
                "These are the slices of one model; expected those of a comparison. Call "
                "new.compare(old) on two of them, or pass slice_by to compare."
            )

    def _tested(self, picks: Sequence[Pick] | None) -> list[changes.Tested]:
        self._check_is_comparison()
        if (asked := picks and tuple(picks)) not in self._known:
            self._known[asked] = changes.tested(self._overall, self._parts, picks)
        return self._known[asked]

    # Reading

    def report(
        self,
        columns: Iterable[str] | str | None = None,
        *,
        sort_by: str | None = None,
        max_rows: Limit = "auto",
        digits: int = 3,
        intervals: bool | float = True,
        format: Format = "text",
    ) -> str:
        """A table with a row for each slice, and one for all the data.

        >>> slices = evaluate(preds=[0, 1, 1, 1], target=[0, 1, 0, 1], slice_by=list("aabb"))
        >>> print(slices.report("accuracy", digits=2))
        slice    samples           accuracy
        a              2  1.00 [0.34, 1.00]
        b              2  0.50 [0.09, 0.91]
        ...

        Args:
            columns: Names of one number, such as "accuracy", "recall/ill" or
                "group_mean/dice/liver". None gives sensitivity and specificity for the binary
                task, accuracy and balanced accuracy for multiclass, micro F1 for multilabel,
                entities and selected classes, and (macro) AUROC for curves. A comparison leaves out
                balanced accuracy.
            sort_by: A number to show and sort by, as in `worst`. With None the slices keep their
                order if all fit, and else those that are worst in any score are shown.
            max_rows: How many slices to show. None shows all, and so does "auto" for dates and
                ordered categories, which keep their order. For other slices it is 30.
            digits: The decimals of a score.
            intervals: A confidence level, True for 95%, or False for no intervals.
            format: "text", "markdown", "html" or "latex".
        """
        request = Request.checked(format, digits, self._limit(max_rows))
        request = request._replace(level=self._level(intervals))
        return self._table(request, columns, sort_by).render(format)

    def _table(
        self, request: Request, texts: Iterable[str] | str | None = None, sort_by: str | None = None
    ) -> Table:
        picks, by = self._picks(texts), self._pick(sort_by)
        shown = picks or self._result(None)._usual_numbers(deciding=self._is_comparison)
        if by is not None and not any(map(by.is_alias_of, shown)):
            picks = shown = [*shown, by]
        if self._is_comparison:
            return report.of_changes(self, self._tested(picks), by, request)
        return report.of_results(self, shown, by, request)

    def to_rows(
        self,
        names: Iterable[str] | str | None = None,
        *,
        escape_formulas: bool = False,
        intervals: bool | float = True,
    ) -> list[dict[str, Any]]:
        """The report as dicts. The first is for all the data, and has None as its "slice".

        For a comparison, each name has `_old`, `_new`, `_change`, `_low`, `_high` and `_p_value`.

        >>> slices = evaluate(preds=[0, 1, 1, 1], target=[0, 1, 0, 1], slice_by=list("aabb"))
        >>> list(slices.to_rows("accuracy")[1])
        ['slice', 'samples', 'accuracy', 'accuracy_low', 'accuracy_high']

        Args:
            names: As the columns of `report`.
            escape_formulas: Put `'` before a name that a spreadsheet would run as a formula.
            intervals: As in `report`.
        """
        return report.export(self, self._picks(names), self._level(intervals)).rows(escape_formulas)

    def to_csv(
        self, names: Iterable[str] | str | None = None, *, intervals: bool | float = True
    ) -> str:
        """The rows of `to_rows` as CSV text, in which no name can run as a formula."""
        return report.export(self, self._picks(names), self._level(intervals)).csv()

    def plot(
        self,
        name: str | None = None,
        *,
        max_slices: Limit = "auto",
        intervals: bool | float = True,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw each slice's value and interval against a line for the whole, or of many the worst.

        >>> slices = evaluate(preds=[0, 1, 1, 1], target=[0, 1, 0, 1], slice_by=list("aabb"))
        >>> slices.plot("recall/0").savefig("slices.png")

        Args:
            name: That of one number. None takes the first column of the report.
            max_slices: How many to draw, as `max_rows` in `report`.
            intervals: As in `report`.
            ax: The axes to draw on. None makes a new figure.
        """
        from .plot import plot

        return plot(self, self._pick(name), self._limit(max_slices), self._level(intervals), ax)

    def worst(self, k: int | None = 5, by: str | None = None) -> list[tuple[Any, float]]:
        """Up to `k` pairs (key, value), the worst first. Undefined values are left out.

        Slices whose whole 95% interval is worse than the overall value come before the rest, so
        that tiny unlucky ones do not crowd them out. For a comparison, the values are the changes.
        This is no test: among many slices, some look bad by chance.

        `by` is the name of one number. None takes the report's first column, or for the binary
        task whichever of sensitivity and specificity is further below its overall value. A score
        with a value per class, such as "recall", gives keys (slice, class). Those go by how surely
        the class does worse there than overall, or in a comparison than in the old model.

        >>> evaluate(preds=[0, 1, 1, 1], target=[0, 1, 0, 1], slice_by=list("aabb")).worst(1)
        [('b', 0.5)]
        """
        whole, k = self._result(None), check_k(k)
        named = whole._pick(by) if isinstance(by, str) else None
        if named is not None and named.is_per_class and len(whole._classes.indices) > 1:
            return columns.worst_classes(self, named)[:k]
        pick = self._pick(by)
        if self._is_comparison:
            every = self._tested(pick and [pick])
            deciding = [columns.of_changes(each) for each in every if each.pick.is_single]
        else:
            usual = self._result(None)._usual_numbers(deciding=True)
            deciding = self._columns([pick] if pick else usual, 0.95, to_rank=True)
        ranked = columns.ranked(deciding)
        return [(key, value.number.value) for key, value in ranked if value.is_defined][:k]

    # Comparisons

    def compare(
        self: Slices[R],
        baseline: Slices[R],
        *,
        level: float = 0.95,
        draws: int = 2000,
        seed: int = 0,
    ) -> Slices[Comparison]:
        """Compare each slice with the same slice of another model, as `Scores.compare` does.

        >>> arrays = {"target": [1] * 40, "group": range(40), "slice_by": list("ab") * 20}
        >>> old, new = evaluate(preds=[1] * 40, **arrays), evaluate(preds=[1, 0] * 20, **arrays)
        >>> new.compare(old).regressed("accuracy")
        ['b']

        Raises:
            ValueError: If the two differ in their slices, or in a slice's groups or samples.
        """
        if not isinstance(baseline, Slices):
            raise TypeError(
                f"baseline is {type(baseline).__name__}; expected Slices. Slice it as these were."
            )
        if self._is_comparison:
            raise TypeError("These slices are comparisons already; expected scores or curves.")
        for name, own, other in (("baseline", self, baseline), ("these slices", baseline, self)):
            if lacking := [key for key in own if key not in other]:
                raise ValueError(
                    f"The two differ in their slices: {lacking!r:.80} are not in {name}. Slice "
                    "both by the same values."
                )

        settings: dict[str, Any] = {"level": level, "draws": draws, "seed": seed}

        def of_slice(key: Key) -> Any:
            with explaining(f"In the slice {key!r}: "):
                return self._parts[key].compare(baseline._parts[key], **settings)

        overall = self._overall.compare(baseline._overall, **settings)
        return Slices(overall, self._parts.like((key, of_slice(key)) for key in self))

    def regressed(self: Slices[Comparison], name: str | None = None) -> list[Any]:
        """The keys of the slices that got worse beyond chance, the largest change first.

        The tests are adjusted for the number of slices. It warns where too little differs to tell.

        >>> target, site = [0, 1] * 40, list("aabb") * 20
        >>> slices = compare(preds=[0, 1, 0, 0] * 20, baseline=target, target=target, slice_by=site)
        >>> slices.regressed("accuracy"), slices.regressed("recall")
        (['b'], [('b', '1')])

        Args:
            name: Any score's name. One with a value per class gives pairs (key, class). None
                tests the report's columns and each class under one adjustment, and gives keys.
        """
        return self._changed(name, -1)

    def improved(self: Slices[Comparison], name: str | None = None) -> list[Any]:
        """The slices that got better beyond chance, as `regressed` finds those that got worse.

        >>> target, site = [0, 1] * 40, list("aabb") * 20
        >>> slices = compare(preds=target, baseline=[0, 1, 0, 0] * 20, target=target, slice_by=site)
        >>> slices.improved("accuracy")
        ['b']
        """
        return self._changed(name, 1)

    def _changed(self, text: str | None, sign: int) -> list[Any]:
        named = [self._overall._pick(text)] if self._is_comparison and text is not None else None
        keys, doubts = [], []
        for tested in self._tested(named):
            found = tested.where("found", sign)
            keys += found if named or tested.pick.is_single else [key for key, _ in found]
            doubts += changes.doubts(tested, sign)
        if doubts:
            warn(" ".join(doubts))
        return list(dict.fromkeys(keys))

    def gate(
        self,
        name: str | None = None,
        *,
        tolerance: PerClass | None = None,
        at_least: PerClass | None = None,
        at_most: PerClass | None = None,
        level: float | None = None,
    ) -> Gate:
        """As `Comparison.gate`, or for one model as `Scores.gate`. Every slice must pass.

        Its `failed` and `undecided` list keys, or for a name with a value per class, such as the
        default, pairs (key, class). A class that only other slices have is skipped, or in a
        comparison gated on its specificity. One that you name, as in "recall/ill", leaves that
        slice undecided.

        >>> target, site = [0, 1] * 200, list("aabb") * 100
        >>> new = [0, 1, 0, 0] * 100
        >>> slices = compare(preds=new, baseline=target, target=target, slice_by=site)
        >>> slices.gate("accuracy", tolerance=0.05).failed
        ['b']
        """
        has_floor = at_least is not None or at_most is not None or level is not None
        if self._is_comparison:
            if tolerance is None or has_floor:
                raise TypeError(
                    "The gate of a comparison takes tolerance= alone. For at_least= or at_most=, "
                    "gate the new model's slices from evaluate. The level is that of compare."
                )
            return changes.of_comparisons(self._overall, self._parts, name, tolerance)
        if tolerance is not None:
            self._check_is_comparison()
        whole = self._result(None)
        floor = Floor.checked(
            whole, name, at_least, at_most, 0.95 if level is None else level, None
        )
        return changes.of_results(floor, whole, {key: self._result(key) for key in self})


def compared(
    wholes: Sequence[Result],
    parts: BySlice[list[Any]] | None,
    resampling: Resampling,
    may_differ: bool,
) -> Comparison | Slices[Comparison]:
    """From the new and the old model's results on the same units, and any of their slices."""
    overall = of_units(wholes[0], wholes[1], resampling, may_differ)
    if parts is None:
        return overall
    return Slices(overall, parts.map(lambda both: Comparison(both[0], both[1], resampling)))
