"""The one reader of the labels that tables come with: an index, columns and categories.

Samples are always paired by position, so an index that suggests another pairing is refused. pandas,
polars and pyarrow are not imported; their objects are recognised by their attributes.
"""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .checks import as_name, unwrap


def index_of(given: Any) -> Any:
    """The index of a pandas Series or DataFrame. None for all else, since polars has none."""
    return given.index if hasattr(given, "iloc") else None


def has_default_index(given: Any) -> bool:
    """Whether pandas numbered the rows 0, 1, ..., which says nothing about what they hold."""
    return _is_default(index_of(given))


def is_arrow(given: Any) -> bool:
    return hasattr(type(given), "to_pylist") and hasattr(type(given), "drop_null")


def is_frame(given: Any) -> bool:
    kind = type(given)  # asking the frame itself would make pandas list its dtypes
    return hasattr(kind, "columns") and (hasattr(kind, "dtypes") or is_arrow(given))


def columns_of(frame: Any) -> list[Any]:
    """Each column of a DataFrame as a Series."""
    if is_arrow(frame):
        return list(frame.columns)
    return list(frame) if index_of(frame) is None else [column for _, column in frame.items()]


def header_of(frame: Any) -> list[Any]:
    """The names of a DataFrame's columns, even if nobody chose them."""
    return list(unwrap(frame.column_names if is_arrow(frame) else frame.columns))


def column_names(given: Any) -> list[Any] | None:
    """A DataFrame's column names. None for other input, and for the default numbering."""
    if not is_frame(given) or _is_default(given.columns):
        return None
    header = header_of(given)
    if all(name == f"column_{index}" for index, name in enumerate(header)):  # as polars has it
        return None
    # A column called True holds the label 1.
    return [int(name) if isinstance(name, bool) else name for name in header]


def take_columns(frame: Any, positions: list[int]) -> Any:
    if is_arrow(frame):
        return frame.select(positions)
    return frame[:, positions] if index_of(frame) is None else frame.iloc[:, positions]


def categories_of(given: Any) -> list[Any] | None:
    """None unless a column is categorical. If it is, the categories that its dtype lists."""
    kind = type(dtype := _dtype_of(given)).__name__
    if kind in ("CategoricalDtype", "Enum"):
        return list(dtype.categories)
    return [] if kind in ("Categorical", "DictionaryType") else None


def ordered_categories(given: Any) -> list[Any] | None:
    """The categories of an ordered Categorical or a polars Enum, alone or in a DataFrame."""
    if is_frame(given):
        has_none = index_of(given) is not None and all(x.kind != "O" for x in given.dtypes)
        return None if has_none else next(filter(None, map(_order_of, columns_of(given))), None)
    return _order_of(given)


def _order_of(column: Any) -> list[Any] | None:
    dtype = _dtype_of(column)
    if not getattr(dtype, "ordered", False) and type(dtype).__name__ != "Enum":
        return None
    if hasattr(dtype, "categories"):
        return list(dtype.categories)
    # Arrow keeps the categories with the values, and each chunk may have its own.
    values = column if is_arrow(column) else getattr(column, "array", column).__arrow_array__()
    whole = values.combine_chunks() if hasattr(values, "chunks") else values
    return list(whole.dictionary.to_pylist())


def _dtype_of(column: Any) -> Any:
    dtype = getattr(column, "type" if is_arrow(column) else "dtype", None)
    return getattr(dtype, "pyarrow_dtype", dtype)


def as_names(labels: Iterable[Any]) -> list[str]:
    return list(map(as_name, labels))


def disagree(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two axes of the same length have a label in common, but at different positions."""
    if len(first) != len(second):
        return False
    ours, theirs = set(first), set(second)
    if ours != theirs and (_are_positions(first) or _are_positions(second)):
        return False  # such as fresh predictions beside a test split, which kept its row numbers
    unmatched = set(enumerate(first)) ^ set(enumerate(second))
    return any(label in ours and label in theirs for _, label in unmatched)


def _are_positions(labels: Sequence[Any]) -> bool:
    """Whether they count from 0. They may start again, as they do where batches were joined."""
    following = 0
    for label in map(str, labels):
        if label not in ("0", str(following)):
            return False
        following = int(label) + 1
    return True


def is_shuffled(given: Any) -> bool:
    """Whether a column's index holds 0, 1, ... in another order."""
    index = index_of(given)
    if index is None or index.is_monotonic_increasing:
        return False
    return set(index.tolist()) == set(range(len(index)))


def check_in_order(name: str, given: Any) -> None:
    """Refuse a column with a value for each sample of a data set, if it looks shuffled."""
    if is_shuffled(given):
        raise ValueError(
            f"{name} has its index labels in another order than 0, 1, ..., so it could go by "
            f"label or by position. If its labels are the samples' indices, pass "
            f"{name}.sort_index(). If the positions are right, pass {name}.to_numpy()."
        )


def check_rows(**arguments: Any) -> None:
    """Refuse columns whose rows would pair differently by their index than by position."""
    indexes = {name: index for name, x in arguments.items() if (index := index_of(x)) is not None}
    for (first, ours), (second, theirs) in itertools.combinations(indexes.items(), 2):
        if not ours.equals(theirs) and disagree(ours.tolist(), theirs.tolist()):
            raise ValueError(
                f"{first} and {second} have their index labels in different orders, so rows could "
                f"be paired by position or by label. If the positions are right, pass "
                f"{first}.to_numpy(). Only if equal labels mark the same sample, pair by them, as "
                f"with {first}.loc[{second}.index]."
            )


def _is_default(axis: Any) -> bool:
    return type(axis).__name__ == "RangeIndex" and (axis.start, axis.step) == (0, 1)


_SPACES = re.compile(r"[\s\u200b\ufeff]")  # with those of zero width
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0*")


def with_plain_spaces(name: str) -> str:
    """Spaces between words stay, since the ids "1 23" and "12 3" do differ."""
    return " ".join(name.split())


def folded(name: str) -> str:
    """The same for names that differ only in spaces, letter case or Unicode form."""
    return _SPACES.sub("", unicodedata.normalize("NFKC", name).casefold())


def folded_label(name: str) -> str:
    """As `folded`, and the same for "1" and "1.0"."""
    whole = _WHOLE_NUMBER.fullmatch(name := folded(name))
    return whole[1] if whole else name


def find_twins(names: Iterable[object], fold: Callable[[str], str]) -> str | None:
    """Two of these distinct names that `fold` makes equal, as a message shows them, or None."""
    seen: dict[str, str] = {}
    for name in names:
        if isinstance(name, str) and (twin := seen.setdefault(fold(name), name)) != name:
            # Two forms of one accented letter look alike unless they are escaped.
            look_alike = unicodedata.normalize("NFC", twin) == unicodedata.normalize("NFC", name)
            return " and ".join(map(ascii if look_alike else repr, sorted([twin, name])))
    return None
