"""The result of `slice_by`: an ordinary result for each part of the data, and one for the whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, final

import numpy as np
import torch

from .._present import sliced_comparison
from .._present import slices as present
from .._present.table import Request
from .._schema.ambiguity import already_warned, warn
from .._schema.backend import CPU
from .._schema.checks import as_name, check_k, level_of, listed
from .._schema.classes import Classes
from .._uncertainty.units import Units
from .._views import slicing
from .._views.comparison import Paired
from .._views.sliced_comparison import SlicedComparison
from .._views.slices import Key, SlicedResults, needs_units, sparse
from .._views.view import View
from .comparison import Comparison
from .gate import Gate
from .result import Printable, Result, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._schema.annotations import Chosen, PerClass
    from .groups import GroupedResult
    from .scores import Scores

D = TypeVar("D")
T = TypeVar("T", covariant=True)
R = TypeVar("R", bound="GroupedResult[Any]")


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

    # These are public results and plain values, since a pickle holds them as they are.
    _overall: Any
    _parts: dict[Key, Any]  # as `_frozen` gives them
    _units: dict[Key | None, dict[str, Any]]  # the fields of `Units`, where intervals need those
    _noun: str  # what the intervals resample

    def __init__(
        self, _overall: T, _parts: dict[Key, Any], _units: dict[Key | None, Any], _noun: str, /
    ) -> None:
        vars(self).update(_overall=_overall, _parts=_parts, _units=_units, _noun=_noun)

    def __reduce__(self) -> tuple[Any, ...]:
        return Slices, (self._overall, self._parts, self._units, self._noun)

    @property
    def overall(self) -> T:
        """The result of all the data, as the same call gives it without `slice_by`."""
        overall: T = self._overall
        return overall

    def __getitem__(self, key: Any) -> T:
        """A slice's result, by its value or by a pair such as `slices["site", "Oslo"]`."""
        if (part := self._parts.get(self._as_key(key))) is None:
            raise KeyError(f"There is no slice {key!r}; expected one of {list(self)!r:.80}.")
        found: T = _thawed(part, _shown_by(self._overall).snapshot.device)
        return found

    def __contains__(self, key: object) -> bool:
        return self._as_key(key) in self._parts

    def _as_key(self, given: Any) -> Key:
        """Values are looked up as the names of groups are, so 3 finds "3", and True finds "1"."""
        values = tuple(key if isinstance(key, str) else key[1] for key in self._parts)
        as_texts = Classes(range(len(values)), values).as_texts
        if isinstance(given, tuple) and len(given) == 2:
            return as_name(given[0]), as_texts([given[1]])[0]
        return as_texts([given])[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __eq__(self, other: object) -> bool:
        """Whether both have the same slices, with equal results."""
        if not isinstance(other, Slices):
            return NotImplemented
        if self.keys() != other.keys() or not _are_equal(self.overall, other.overall):
            return False
        return all(_are_equal(self[key], other[key]) for key in self)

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
        selection = _shown_by(overall).selection
        parts = {
            key: _with_views(part, lambda view: view.showing(selection))
            for key, part in self._parts.items()
        }
        return Slices(overall, parts, self._units, self._noun)

    @cached_property
    def _sliced(self) -> SlicedResults | SlicedComparison:
        parts = self._parts
        if isinstance(self._overall, Comparison):
            overall = paired_of(self._overall)
            return SlicedComparison(
                overall, list(parts), lambda key: paired_of(_thawed(parts[key]))
            )
        every = [(None, self._overall), *parts.items()]
        views = {key: view_of(result).on_cpu for key, result in every}
        units = {key: Units(**fields) for key, fields in self._units.items()}
        return SlicedResults(views, units, self._noun)

    def _level(self, intervals: bool | float) -> float | None:
        if not isinstance(self._sliced, SlicedComparison):
            return level_of(intervals)
        if intervals is not True:
            raise ValueError(
                f"intervals is {intervals!r}, but a comparison always has those of its own level. "
                "Leave it out, and pass level to compare."
            )
        return self._sliced.overall.resampling.level

    def report(
        self,
        columns: Iterable[str] | str | None = None,
        *,
        sort_by: str | None = None,
        max_rows: int | None = 30,
        digits: int = 3,
        intervals: bool | float = True,
        format: Literal["text", "markdown", "html"] = "text",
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
            max_rows: How many slices to show. None shows all.
            digits: The decimals of a score.
            intervals: A confidence level, True for 95%, or False for no intervals.
            format: "text", "markdown" or "html".
        """
        sliced, level = self._sliced, self._level(intervals)
        request = Request(max_rows=max_rows, digits=digits, level=level, format=format)
        request.check()
        shown = sliced.columns(None if columns is None else listed(columns))
        by = None if sort_by is None else sliced.deciding(sort_by)[0]
        if by is not None and not any(map(by.is_alias_of, shown)):
            shown.append(by)
        if isinstance(sliced, SlicedComparison):
            sliced = sliced.jointly if columns is None else sliced
            return sliced_comparison.report(sliced, shown, by, request)
        return present.report(sliced, shown, by, request)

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
        sliced, level = self._sliced, self._level(intervals)
        columns = sliced.columns(None if names is None else listed(names))
        if isinstance(sliced, SlicedComparison):
            sliced = sliced.jointly if names is None else sliced
            return sliced_comparison.to_rows(sliced, columns, escape_formulas)
        return present.to_rows(sliced, columns, level, escape_formulas)

    def plot(
        self,
        name: str | None = None,
        *,
        max_slices: int | None = 30,
        intervals: bool | float = True,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw each slice's value and interval against a line for the whole, or of many the worst.

        >>> slices = evaluate(preds=[0, 1, 1, 1], target=[0, 1, 0, 1], slice_by=list("aabb"))
        >>> slices.plot("recall/0").savefig("slices.png")

        Args:
            name: That of one number. None takes the first column of the report.
            max_slices: How many to draw. None draws all.
            intervals: As in `report`.
            ax: The axes to draw on. None makes a new figure.
        """
        from .._present.plots.slices import plot

        column = self._sliced.deciding(name)[0]
        return plot(self._sliced, column, max_slices, self._level(intervals), ax)

    def worst(self, k: int | None = 5, by: str | None = None) -> list[tuple[Any, float]]:
        """Up to `k` pairs (key, value), the worst first. Undefined values are left out.

        Slices whose whole 95% interval is worse than the overall value come before the rest, so
        that tiny unlucky ones do not crowd them out. For a comparison, the values are the changes.
        This is no test: among many slices, some look bad by chance.

        `by` is the name of one number. None takes the report's first column, or for the binary
        task whichever of sensitivity and specificity is further below its overall value.

        >>> evaluate(preds=[0, 1, 1, 1], target=[0, 1, 0, 1], slice_by=list("aabb")).worst(1)
        [('b', 0.5)]
        """
        sliced, k = self._sliced, check_k(k)
        ranked = sliced.ranked(sliced.deciding(by), None)
        return [(key, cell.value) for key, cell in ranked if cell.is_defined][:k]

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
        if isinstance(self._overall, Comparison):
            raise TypeError("These slices are comparisons already; expected scores or curves.")
        for name, own, other in (("baseline", self, baseline), ("these slices", baseline, self)):
            if lacking := [key for key in own if key not in other]:
                raise ValueError(
                    f"The two differ in their slices: {lacking!r:.80} are not in {name}. Slice "
                    "both by the same values."
                )

        def compared(key: Key) -> Comparison:
            try:
                return self[key].compare(baseline[key], level=level, draws=draws, seed=seed)
            except ValueError as error:
                error.args = (f"In the slice {key!r}: {error}",)
                raise

        overall = self.overall.compare(baseline.overall, level=level, draws=draws, seed=seed)
        return of_comparisons(overall, ((key, compared(key)) for key in self))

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
        sliced = self._comparison(text)
        if text is None:
            sliced, asked = sliced.jointly, sliced.usual
        else:
            asked = {text: sliced.resolve(text)}
        keys, doubts = [], []
        for title, resolved in asked.items():
            changes = sliced.changes(resolved)
            found = changes.better if sign > 0 else changes.worse
            keys += found if text is not None or resolved.is_single else [key for key, _ in found]
            doubts += sliced_comparison.doubts(changes, sliced.overall.noun, title, sign)
        if doubts:
            warn(" ".join(doubts))
        return list(dict.fromkeys(keys))

    def gate(self: Slices[Comparison], name: str | None = None, *, tolerance: PerClass) -> Gate:
        """As `Comparison.gate`. It passes only if every slice does.

        Its `failed` and `undecided` list keys, or for a name with a value per class, such as the
        default, pairs (key, class). A class that only other slices have is gated on its
        specificity, whereas one that you name, as in "recall/ill", leaves that slice undecided.
        >>> target, site = [0, 1] * 200, list("aabb") * 100
        >>> new = [0, 1, 0, 0] * 100
        >>> slices = compare(preds=new, baseline=target, target=target, slice_by=site)
        >>> slices.gate("accuracy", tolerance=0.05).failed
        ['b']
        """
        return Gate(self._comparison(name).gate(name, tolerance))

    def _comparison(self, name: str | None) -> SlicedComparison:
        if not isinstance(sliced := self._sliced, SlicedComparison):
            raise TypeError(
                "These are the slices of one model; expected those of a comparison. Call "
                "new.compare(old) on two of them, or pass slice_by to compare."
            )
        if name is not None and not isinstance(name, str):
            raise ValueError(f"name is {name!r}; expected one score's name. Ask for each in turn.")
        return sliced


def _are_equal(first: Any, second: Any) -> bool:
    """Comparisons have no `==` of their own, so they go by what they were made from."""
    if not (isinstance(first, Comparison) and isinstance(second, Comparison)):
        return bool(first == second)
    mine, theirs = first.__getstate__(), second.__getstate__()
    my_units, their_units = mine.pop("units") or {}, theirs.pop("units") or {}
    if mine != theirs or my_units.keys() != their_units.keys():
        return False
    return all(np.array_equal(my_units[name], their_units[name]) for name in my_units)


def _shown_by(result: Any) -> View:
    return paired_of(result).new if isinstance(result, Comparison) else view_of(result)


def paired_of(comparison: Comparison) -> Paired:
    return comparison._paired  # noqa: SLF001


# A slice is kept frozen: as a sparse result, or as a comparison's state with two such results.


def _frozen(result: Any) -> Any:
    return _with_views(result.__getstate__() if isinstance(result, Comparison) else result, sparse)


def _thawed(part: Any, device: torch.device = CPU) -> Any:
    """A new result or comparison, whose dense counts are freed with it."""
    fresh = _with_views(part, lambda view: sparse(view).to(device))
    if isinstance(fresh, Result):
        return fresh
    comparison = Comparison.__new__(Comparison)
    comparison.__setstate__(fresh)
    return comparison


def _with_views(part: Any, change: Callable[[View], View]) -> Any:
    if isinstance(part, Result):
        return type(part)(change(view_of(part)))
    return part | {"results": tuple(_with_views(each, change) for each in part["results"])}


def of_groups(result: R, given: Any) -> Slices[R]:
    """The slices of a result that was counted in groups."""
    parts = slicing.by_groups(view_of(result), given)
    return Slices(result, {key: type(result)(view) for key, view in parts}, {}, "group")


def of_rows(
    overall: Scores,
    whole: D,
    parts: Iterable[tuple[Key, D]],
    count: Callable[[D], Scores],
    count_units: Callable[[D], Units],
    noun: str,
) -> Slices[Scores]:
    """The slices of data whose rows are at hand. Each is counted as the whole was."""
    results: dict[Key, Scores] = {}
    units: dict[Key | None, dict[str, Any]] = {}

    def add_units(key: Key | None, result: Scores, data: D) -> None:
        if needs_units(view_of(result), noun):
            found = count_units(data)
            units[key] = {each.name: getattr(found, each.name) for each in fields(found)}

    with already_warned():
        add_units(None, overall, whole)
        for key, part in parts:
            results[key] = _frozen(count(part))
            add_units(key, results[key], part)
    return Slices(overall, results, units, noun)


def of_comparisons(
    overall: Comparison, parts: Iterator[tuple[Key, Comparison]]
) -> Slices[Comparison]:
    """`parts` compares each slice when it is asked for, so that only one at a time is dense."""
    with already_warned():
        frozen = {key: _frozen(part) for key, part in parts}
    return Slices(overall, frozen, {}, paired_of(overall).noun)
