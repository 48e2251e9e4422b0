"""The labels that data frames and their columns carry: an index, column names and categories.

Input is always paired by position, so labels that suggest another pairing get a warning. Neither
pandas nor polars is imported; their objects are recognised by their attributes.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .ambiguity import warn
from .classes import as_name, disagree
from .options import Options


def column_names(given: Any) -> list[Any] | None:
    """A DataFrame's column names. None for other input, and for pandas' default numbering."""
    columns = getattr(given, "columns", None)
    if columns is None or _is_default(columns):
        return None
    return [
        int(name) if isinstance(name, bool) else name for name in columns
    ]  # True is the label 1


def ordered_categories(given: Any) -> list[Any] | None:
    """The categories of an ordered pandas Categorical or a polars Enum, alone or in a DataFrame."""
    is_frame = hasattr(given, "columns")
    dtypes: list[Any] = list(given.dtypes) if is_frame else [getattr(given, "dtype", None)]
    for dtype in dtypes:
        if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
            return list(dtype.categories)
    return None


def as_names(labels: Sequence[Any]) -> list[str]:
    return list(map(as_name, labels))


def warn_if_misaligned(options: Options, **arguments: Any) -> None:
    """Warn if pairing rows or columns by their labels would differ from pairing by position."""
    if torch.compiler.is_compiling():
        return
    _check_rows({name: x.index for name, x in arguments.items() if hasattr(x, "iloc")})
    columns = {name: found for name, x in arguments.items() if (found := column_names(x))}
    _check_columns(options, {name: as_names(found) for name, found in columns.items()})


def _check_rows(indexes: Mapping[str, Any]) -> None:
    for (first, ours), (second, theirs) in itertools.combinations(indexes.items(), 2):
        if not ours.equals(theirs) and disagree(ours.tolist(), theirs.tolist()):
            warn(
                f"{first} and {second} have their index labels in different orders, and rows are "
                f"paired by position. If that is right, pass {first}.to_numpy(). Only if equal "
                f"labels mark the same sample, pair by them, as with {first}.loc[{second}.index]."
            )
            return


def _check_columns(options: Options, columns: Mapping[str, list[str]]) -> None:
    for (first, ours), (second, theirs) in itertools.combinations(columns.items(), 2):
        if disagree(ours, theirs):
            warn(
                f"{first} has the columns {ours!r:.60} and {second} has {theirs!r:.60}, but "
                f"columns are paired by position. To pair them by name, pass "
                f"{first}[{second}.columns]. If the positions are right, pass {first}.to_numpy()."
            )
            return
    if not columns or options.class_dim not in (None, 1, -1):
        return
    spellings = [as_names(options.labels or range(options.num_classes))]
    if options.class_names:
        spellings.append(list(options.class_names))
    for (name, own), classes in itertools.product(columns.items(), spellings):
        if own not in spellings and disagree(own, classes):
            warn(
                f"{name} has the columns {own!r:.60}, but they are taken by position as the "
                f"classes {classes!r:.60}. Select the columns in the order of the classes. If the "
                f"positions are right, pass {name}.to_numpy()."
            )
            return


def _is_default(axis: Any) -> bool:
    return type(axis).__name__ == "RangeIndex" and (axis.start, axis.step) == (0, 1)
