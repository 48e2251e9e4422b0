"""The one reader of the labels that pandas and polars give: an index, columns and categories.

Samples are always paired by position, so labels that suggest another pairing get a warning. Neither
library is imported; their objects are recognised by their attributes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from .ambiguity import warn
from .checks import as_name

if TYPE_CHECKING:
    from .options import Options


def index_of(given: Any) -> Any:
    """The index of a pandas Series or DataFrame. None for all else, since polars has none."""
    return given.index if hasattr(given, "iloc") else None


def has_default_index(given: Any) -> bool:
    """Whether pandas numbered the rows 0, 1, ..., which says nothing about what they hold."""
    return _is_default(index_of(given))


def is_frame(given: Any) -> bool:
    return hasattr(given, "columns") and hasattr(given, "dtypes")


def columns_of(frame: Any) -> list[Any]:
    """Each column of a DataFrame as a Series."""
    return list(frame) if index_of(frame) is None else [column for _, column in frame.items()]


def column_names(given: Any) -> list[Any] | None:
    """A DataFrame's column names. None for other input, and for pandas' default numbering."""
    columns = getattr(given, "columns", None)
    if columns is None or _is_default(columns):
        return None
    # A column called True holds the label 1.
    return [int(name) if isinstance(name, bool) else name for name in columns]


def ordered_categories(given: Any) -> list[Any] | None:
    """The categories of an ordered pandas Categorical or a polars Enum, alone or in a DataFrame."""
    dtypes: list[Any] = list(given.dtypes) if is_frame(given) else [getattr(given, "dtype", None)]
    for dtype in dtypes:
        if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
            return list(dtype.categories)
    return None


def as_names(labels: Iterable[Any]) -> list[str]:
    return list(map(as_name, labels))


def disagree(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two axes of the same length have a label in common, but at different positions."""
    if len(first) != len(second):
        return False
    shared = set(first) & set(second)
    if len(shared) < len(first) and (_are_positions(first) or _are_positions(second)):
        return False  # such as fresh predictions beside a test split, which kept its row numbers
    unmatched = set(enumerate(first)) ^ set(enumerate(second))
    return any(label in shared for _, label in unmatched)


def _are_positions(labels: Sequence[Any]) -> bool:
    return all(str(label) == str(position) for position, label in enumerate(labels))


def warn_unless_in_order(name: str, given: Any) -> None:
    """Warn if a column with a value for each sample of a data set looks shuffled."""
    index = index_of(given)
    if index is None or index.is_monotonic_increasing:
        return
    if disagree(index.tolist(), range(len(index))):
        warn(
            f"{name} has its index labels in another order than 0, 1, ..., and is taken by "
            f"position. If its labels are the samples' indices, pass {name}.sort_index(). If the "
            f"positions are right, pass {name}.to_numpy()."
        )


def warn_if_misaligned(options: Options, **arguments: Any) -> None:
    """Warn if pairing rows or columns by their labels would differ from pairing by position."""
    if torch.compiler.is_compiling():
        return
    warn_if_rows_differ(arguments)
    columns = {name: found for name, x in arguments.items() if (found := column_names(x))}
    _check_columns(options, {name: as_names(found) for name, found in columns.items()})


def warn_if_rows_differ(arguments: Mapping[str, Any]) -> None:
    indexes = {name: index for name, x in arguments.items() if (index := index_of(x)) is not None}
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
