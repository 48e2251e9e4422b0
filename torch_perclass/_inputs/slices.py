"""Reads `slice_by`: one column or several, each with a value for every row or group."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from .._schema.checks import as_name
from .._schema.faults import MISSING
from .._schema.frames import (
    as_names,
    columns_of,
    find_twins,
    folded,
    header_of,
    is_frame,
    ordered_categories,
)
from .discovery import Argument, explain_twins, find_groups
from .shapes import as_sentences
from .tensors import Array, as_array, as_tensor, is_text

Key = str | tuple[str, str]  # a value, or a column and a value
Columns = dict[str | None, Any]  # by name; a column that was passed on its own has None

NO_VALUE = "(missing)"
MAX_SLICES = 1000
_DATE = re.compile(r"[12]\d{3}(-[01]\d\b|-W\d\d|-?Q\d)")  # how dates begin that sort as text
V = TypeVar("V")
W = TypeVar("W")


class BySlice(dict[Key, V]):
    """Something for each slice."""

    is_ordered = False  # whether the order is one of dates or of ordered categories

    def like(self, items: Iterable[tuple[Key, W]]) -> BySlice[W]:
        (found := BySlice(items)).is_ordered = self.is_ordered
        return found

    def map(self, function: Callable[[V], W]) -> BySlice[W]:
        return self.like((key, function(value)) for key, value in self.items())


def columns_in(given: Any) -> Columns:
    """The columns of a DataFrame or a dict, or else the one column that was given."""
    if is_frame(given):
        names, columns = as_names(header_of(given)), columns_of(given)
    elif isinstance(given, Mapping):
        names, columns = as_names(given), list(given.values())
    else:
        return {None: given}
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"slice_by has the columns {names!r:.80}; expected at least one, and none twice."
        )
    return dict(zip(names, columns, strict=True))


def argument_name(column: str | None) -> str:
    return "slice_by" if column is None else f"slice_by[{column!r:.40}]"


def find_slices(columns: Columns, length: int) -> BySlice[Array]:
    """The rows of each slice, in their own order. It takes one pass over each column."""
    slices = BySlice[Array]()
    slices.is_ordered = True
    for column, given in columns.items():
        names, codes = _read(argument_name(column), given, length)
        if (total := len(slices) + len(names)) > MAX_SLICES:
            raise ValueError(
                f"{argument_name(column)} brings the number of slices to {total:,}; expected at "
                f"most {MAX_SLICES:,}. Bin the column first, as with pandas.qcut or "
                ".dt.to_period('W'), or merge its rare values. Pass the ids of patients as group."
            )
        are_dates = all(_DATE.match(name) for name in names if name != NO_VALUE)
        slices.is_ordered &= are_dates or ordered_categories(given) is not None
        # NumPy sorts 16-bit integers stably by radix, in linear time.
        order = codes.astype(np.int16).argsort(kind="stable")
        ends = np.bincount(codes, minlength=len(names)).cumsum()
        for name, rows in zip(names, np.split(order, ends)[:-1], strict=True):
            slices[name if column is None else (column, name)] = rows
    return slices


def _read(name: str, given: Any, length: int) -> tuple[list[str], Array]:
    """The names of a column's slices, and for each row the position of its own."""
    if isinstance(given, str | bytes | int | float):
        raise TypeError(
            f"{name} is {given!r:.40}; expected a column with a value for each row, such as "
            "table['site']. To go from groups to slices, call .slice_by(...) on the result."
        )
    given = list(given) if isinstance(given, Iterator) else given
    if lists := [row for row in as_sentences(given) or () if len(row) != 1]:
        raise ValueError(
            f"{name} holds several values in a row, such as {max(lists, key=len)!r:.60}; expected "
            "one for each row. Pass several columns as a DataFrame or a dict. For tags, make one "
            "for each: {tag: [tag in row for row in rows] for tag in tags}."
        )
    argument = Argument.read(name, given)
    values = argument.on_host()
    if values.shape not in ((length,), (length, 1)):
        raise ValueError(
            f"{name} has shape {values.shape}; expected ({length},): a value for each row. Pass "
            "several columns as a DataFrame or a dict."
        )
    gaps = _gaps(name, values.ravel())
    indices, found = find_groups(argument)
    codes = np.where(gaps, 0, as_array(as_tensor(name, indices)).ravel()).astype(np.int64)
    names = found.get("group_names") or as_names(range(found["num_groups"]))
    if argument.categories is None and (twins := find_twins(names, folded)):
        raise ValueError(explain_twins(name, twins, "spaces, letter case or Unicode form"))
    if gaps.all():
        names = []
    if gaps.any():
        names = names if NO_VALUE in names else [*names, NO_VALUE]
        codes[gaps] = names.index(NO_VALUE)
    return names, codes


def _gaps(name: str, values: Array) -> Array:
    """Which rows have no value. Measurements are refused."""
    if values.dtype.kind != "f":
        return np.asarray(values == np.array(None if is_text(values) else MISSING))
    gaps: Array = np.isnan(values)
    if len(odd := values[~gaps & (np.isinf(values) | (values != np.floor(values)))]):
        raise ValueError(
            f"{name} holds {as_name(odd[0])}; expected names or whole numbers. Bin the column "
            "first, as with pandas.cut, or pass its values as strings."
        )
    return gaps
