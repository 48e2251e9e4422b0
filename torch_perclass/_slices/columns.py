"""One number for each slice, with its interval, and which slices are the worst by it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._comparison.floors import chance_of_shortfall
from .._comparison.protocol import Result
from .._inputs.slices import Key
from .._scoring.names import Pick
from .._table.cells import Number
from .changes import Tested

if TYPE_CHECKING:
    from .slices import Slices


class Value(NamedTuple):
    number: Number
    is_defined: bool  # False for NaN, and for a value that only stands in for a 0/0
    is_flagged: bool = False  # for a change: whether it is beyond chance


class Column(NamedTuple):
    pick: Pick
    values: dict[Key | None, Value]  # None is the key of all the data


def of_results(
    results: Mapping[Key | None, Result], picks: Sequence[Pick], level: float | None, to_rank: bool
) -> list[Column]:
    """With `to_rank`, a slice that beats the whole gets no interval, as `ranked` needs none."""
    columns = [Column(pick, {}) for pick in picks]

    def merit(result: Result, pick: Pick) -> float:
        return pick.name.sign * pick.of(result._value(pick.name)).item()

    to_beat = {pick: merit(results[None], pick) for pick in picks if to_rank}
    for key, result in results.items():
        result._warn_if_far_off(picks)
        bounded = [x.name for x in picks if not (to_rank and merit(result, x) > to_beat[x])]
        numbers = result._numbers([pick.name for pick in picks if pick.name not in bounded], None)
        numbers |= result._numbers(bounded, level)
        for pick, values in columns:
            is_defined = not pick.of(result._unfilled(pick.name)).isnan()
            values[key] = Value(numbers[pick.name][pick.position or 0], is_defined)
    return columns


def of_changes(tested: Tested) -> Column:
    values, of = {}, tested.pick.of
    for key, change in tested.changes.items():
        size, low, high, found = (
            of(x).item() for x in (change.size, *change.interval, change.found)
        )
        values[key] = Value(Number(size, "change", (low, high)), not math.isnan(size), found != 0)
    return Column(tested.pick, values)


def ranked(by: Sequence[Column]) -> list[tuple[Key, Value]]:
    """All slices, the worst first, each with its value that is furthest below the overall one.

    Those that regressed beyond chance come first. Next come those whose whole interval is worse
    than the overall value, so that tiny unlucky slices do not crowd them out. Those without a
    value come last.
    """

    def worst(key: Key) -> tuple[tuple[int, float], Value]:
        return min(((_rank(column, key), column.values[key]) for column in by), key=lambda x: x[0])

    found = {key: worst(key) for key in by[0].values if key is not None}
    return [(key, found[key][1]) for key in sorted(found, key=lambda key: found[key][0])]


def worst_classes(slices: Slices[Any], pick: Pick) -> list[tuple[Any, float]]:
    """All pairs of slice and class that have a value, those that are most surely bad first."""
    name, whole, found = pick.name, slices._result(None), []
    for key in slices:
        result = slices._result(key)
        if slices._is_comparison:
            change = slices._tested([pick])[0].changes[key]
            values, lead = change.size, change.gain
            chance = change.gain / (change.bounds[1] - change.bounds[0])
        else:
            values, overall = result._unfilled(name), whole._unfilled(name)
            # A class that no other slice has would equal itself, so the classes' mean stands in.
            overall = overall.where(result["support"] < whole["support"], overall.nanmean())
            chance = lead = name.sign * (values - overall)
            if result._has_interval(name, None):
                [estimate] = result._estimates([name], 0.95, None)
                chance = chance_of_shortfall(name, estimate, overall, 0.95)
        values = values.masked_fill(~whole._enters_averages(), math.nan)
        columns = (
            x.tolist()
            for x in (chance.nan_to_num(1).where(lead < 0, 1), name.sign * values, values)
        )
        rows = zip(*columns, whole._classes.names, strict=True)
        found += [(rank, (key, own), value) for *rank, value, own in rows if not math.isnan(value)]
    return [(keys, value) for _, keys, value in sorted(found, key=lambda each: each[0])]


def _rank(column: Column, key: Key) -> tuple[int, float]:
    (number, is_defined, is_flagged), sign = column.values[key], column.pick.name.sign
    if not is_defined:
        return 3, 0
    overall = column.values[None].number.value
    lead = sign * (number.value - (overall if math.isfinite(overall) else 0))
    if is_flagged and sign * number.value < 0:
        return 0, lead
    low, high = number.bounds or (math.nan, math.nan)
    return 1 if (high < overall if sign > 0 else low > overall) else 2, lead
