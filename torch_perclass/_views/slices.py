"""The view behind `Slices`: one number per slice, with its interval, and which are the worst."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import torch

from .._counting.snapshot import Snapshot
from .._inputs.slices import Key as Key
from .._schema.layout import COUNTED
from .._scoring.names import Name
from .._uncertainty import bootstrap
from .._uncertainty.dealt_units import DealtUnits
from .._uncertainty.grouped_scores import GroupedScores
from .._uncertainty.unit_counting import UnitCounter
from .._uncertainty.units import Units
from .columns import Column, columns_for, deciding_columns
from .scores import ScoresView
from .view import Bounds, View

V = TypeVar("V", bound=View)

_BOOTSTRAP_CELLS = 400  # the bootstrap takes too long for a matrix with more filled cells


def sparse(view: V) -> V:
    """A twin on the CPU that lists only the filled counts, and shares no cache with the view.

    Slices are kept like this and read through such twins, since their dense counts together could
    take a thousand times the memory of the whole.
    """
    return replace(view, snapshot=Snapshot(view.snapshot.kind, view.snapshot.filled()))


class Cell(NamedTuple):
    """One number of one slice. Its bounds are NaN if it has none."""

    value: float
    low: float = math.nan
    high: float = math.nan
    is_defined: bool = True  # False for NaN, and for a value that only stands in for a 0/0
    is_flagged: bool = False  # for a change: whether it is beyond chance
    doubt: tuple[float, float] = (math.nan, math.nan)  # the range of a value that may be far off


class Row(NamedTuple):
    key: Key | None  # None for the whole
    samples: int
    groups: int | None  # of those with samples
    cells: list[Cell]
    classes: int  # of those with samples


class Sliced(ABC):
    """What the slices of results and those of comparisons share. All is on the CPU."""

    whole: View  # of a comparison, the new model's
    keys: list[Key]

    @property
    @abstractmethod
    def has_groups(self) -> bool:
        """Whether the user passed groups."""

    @abstractmethod
    def row(self, key: Key | None, shown: Sequence[Column], level: float | None) -> Row: ...

    def columns(self, texts: Sequence[str] | None) -> list[Column]:
        return columns_for(self.whole, texts)

    def deciding(self, text: str | None) -> list[Column]:
        """The named number, or for None those that decide which slices are the worst."""
        if text is not None and not isinstance(text, str):
            raise TypeError(
                f"Got {text!r:.60}; expected the name of one number, such as 'accuracy'."
            )
        return deciding_columns(self.whole) if text is None else self.columns([text])

    def ranked(self, by: Sequence[Column], level: float | None) -> list[tuple[Key, Cell]]:
        """All slices, the worst first, each with its cell that is furthest below the overall value.

        Those that regressed beyond chance come first. Next come those whose whole interval is worse
        than the overall value, so that tiny unlucky slices do not crowd them out. Those without a
        value come last.
        """
        overall = [cell.value for cell in self.row(None, by, None).cells]

        def worst_cell(key: Key) -> tuple[tuple[int, float], Cell]:
            cells = self.row(key, by, level or 0.95).cells
            ranks = map(_rank, by, cells, overall)
            return min(zip(ranks, cells, strict=True), key=lambda pair: pair[0])

        worst = {key: worst_cell(key) for key in self.keys}
        return [(key, worst[key][1]) for key in sorted(worst, key=lambda key: worst[key][0])]


def _rank(column: Column, cell: Cell, overall: float) -> tuple[int, float]:
    if not cell.is_defined:
        return 3, 0
    lead = column.sign * (cell.value - (overall if math.isfinite(overall) else 0))
    if cell.is_flagged and column.sign * cell.value < 0:
        return 0, lead
    is_surely_worse = cell.high < overall if column.sign > 0 else cell.low > overall
    return 1 if is_surely_worse else 2, lead


class SlicedResults(Sliced):
    """Scores or curves. Their intervals resample groups, or without groups the rows."""

    def __init__(self, views: dict[Key | None, View], units: dict[Key | None, Units], noun: str):
        """The whole has the key None. `units` has each row's counts where `needs_units` says so."""
        self._views, self._units, self.noun = views, units, noun
        self.whole, self.keys = views[None], [key for key in views if key is not None]

    @property
    def has_groups(self) -> bool:
        return self.whole.has_groups

    def row(self, key: Key | None, shown: Sequence[Column], level: float | None) -> Row:
        view = sparse(self._views[key])
        view.warn_if_far_off([each.of(view) for each in shown])
        part, groups = _Slice(view, self._units.get(key), self.noun == "sample"), None
        if view.has_groups:
            tallies = view.snapshot.layout.split(view.snapshot.counts)[0]
            groups = int(tallies[:, COUNTED].count_nonzero())
        cells = [part.cell(column, level) for column in shown]
        classes = int(view["support"].count_nonzero())
        return Row(key, int(view.num_samples or 0), groups, cells, classes)


def needs_units(view: ScoresView, noun: str) -> bool:
    """Whether some intervals over rows do not follow from the plain counts."""
    is_enough = noun == "sample" and view.has_pairs and not view.options.use_weights
    return not (view.has_groups or is_enough)


@dataclass(eq=False)
class _Slice:
    view: View
    units: Units | None
    rows_are_samples: bool

    def cell(self, column: Column, level: float | None) -> Cell:
        value = column.of(self.view).value().item()
        cell = Cell(value, is_defined=not (math.isnan(value) or self._stands_in(column)))
        if (doubt := self.view.range_in_doubt(column.name)) is not None:
            low, high = (column.of(self.view).pick(end).item() for end in doubt)
            cell = cell._replace(doubt=(low, high))
        if level is None or not column.has_interval or math.isnan(value):
            return cell
        bounds = self._interval(column.name, level) if cell.is_defined else None
        if bounds is None:  # these data rule nothing out
            low, high = map(float, column.name.limits)
        else:
            low, high = (column.of(self.view).pick(bound).item() for bound in bounds)
        return cell._replace(low=low, high=high)

    def _stands_in(self, column: Column) -> bool:
        """Whether the value is what a 0/0 is filled with, as is the F1 of rows without labels."""
        view, name = self.view, column.name
        if not isinstance(view, ScoresView) or name.is_group_mean or name.score.kind != "per_class":
            return False
        return bool(column.of(view).pick(view.tables.unfilled(name)).isnan())

    def _interval(self, name: Name, level: float) -> Bounds | None:
        """None if there is only one row to resample."""
        view = self.view
        if view.has_groups:
            return view.intervals([name], level, None)[0]
        is_slow = bootstrap.is_joint(name) and view.snapshot.number_filled() > _BOOTSTRAP_CELLS
        if self.rows_are_samples and view.has_interval(name, "samples") and not is_slow:
            return view.intervals([name], level, "samples")[0]
        dealt, grouped = self._in_sets
        if grouped.filled.sum() < 2:
            return None
        return view.completed(
            name, *(dealt.of_shown(name, x) for x in grouped.interval(name, level))
        )

    @cached_property
    def _in_sets(self) -> tuple[DealtUnits, GroupedScores]:
        assert isinstance(self.view, ScoresView)
        dealt = DealtUnits(self.units or _samples_in_matrix(self.view), self.view.tables, seed=0)
        return dealt, dealt.at_random()[0]


def _samples_in_matrix(view: ScoresView) -> Units:
    """The matrix tells all about each independent sample, but for an order that does not matter."""
    true, predicted, count = map(torch.cat, zip(*view.pairs(), strict=True))
    cell = torch.repeat_interleave(count.long())
    counter = UnitCounter(view.options, len(cell), models=1, are_samples=True)
    counter.add_classes(torch.arange(len(cell), device="cpu"), true[cell], predicted[None, cell])
    return counter.finish()
