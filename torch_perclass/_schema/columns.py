"""Matches the columns of a DataFrame to the classes by name.

A column names a class if it is the class's name between a prefix and a suffix that all columns
share, as "prob_cat" and "prob_dog" do. Columns that name no class at all go by position.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .frames import as_names, column_names, folded_label, take_columns

if TYPE_CHECKING:
    from .options import Options

Names = tuple[str, ...]


@lru_cache(maxsize=16)  # each batch has the same columns
def names_in(columns: Names, names: Names) -> Names:
    """The columns without the shared prefix and suffix that leave the most of these names.

    They may be spelled a little differently, where that leaves no doubt.
    """
    exact = set(names)
    loose = {_loosely(name): name for name in names}
    loose = loose if len(loose) == len(exact) else {}
    longest_prefix, longest_suffix = _shared_ends(columns)
    best = columns
    for start, end in itertools.product(range(longest_prefix + 1), range(longest_suffix + 1)):
        stems = tuple(column[start : len(column) - end] for column in columns)
        if not exact <= set(stems):
            stems = tuple(loose.get(_loosely(stem), stem) for stem in stems)
        if len(exact.intersection(stems)) > len(exact.intersection(best)):
            best = stems
        if exact <= set(best):
            break
    return best


def _loosely(name: str) -> str:
    """The same for "Dog" and "dog", for "07" and "7", and for "True" and "1"."""
    name = folded_label(name)
    return str(int(name)) if name.isdecimal() else {"false": "0", "true": "1"}.get(name, name)


def without_shared_ends(columns: Names) -> Names:
    start, end = _shared_ends(columns)
    return tuple(column[start : len(column) - end] for column in columns)


def _shared_ends(columns: Names) -> tuple[int, int]:
    """The lengths of the longest prefix and suffix that all columns have."""
    return _shared_start(columns), _shared_start([column[::-1] for column in columns])


def _shared_start(texts: Sequence[str]) -> int:
    letters = zip(*texts, strict=False)
    return len(list(itertools.takewhile(lambda each: len(set(each)) == 1, letters)))


def order_by_name(argument: str, columns: Names, spellings: Sequence[Names]) -> list[int] | None:
    """The position of each class's column, by the first spelling of the classes that fits.

    None if no column names a class.
    """
    readings = [(names, names_in(columns, names)) for names in spellings]
    for names, stems in readings:
        if stems == names:  # even if they repeat
            return list(range(len(names)))
        position = {stem: index for index, stem in enumerate(stems)}
        if len(position) == len(stems) and position.keys() == set(names):
            return [position[name] for name in names]
    for names, stems in readings:
        if not set(names).isdisjoint(stems):
            raise ValueError(explain_lacking_column(argument, columns, set(names) - set(stems)))
    return None


def explain_lacking_column(argument: str, columns: Sequence[Any], lacking: Collection[str]) -> str:
    example = f", but not {min(lacking)!r:.40}" if lacking else ", but some of them twice"
    return (
        f"{argument} has the columns {list(columns)!r:.80}, which name some classes{example}; "
        "expected one column for each class. Rename or add columns. If they are in the order of "
        f"the classes whatever their names, pass {argument}.to_numpy()."
    )


def in_class_order(options: Options, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the arguments whose columns must be reordered, with the columns in class order.

    Where their names are not those of the classes, they follow the columns of the first argument.
    """
    named = {name: found for name, x in arguments.items() if (found := column_names(x))}
    if not named or options.class_dim not in (None, 1, -1):
        return {}
    spellings = _spellings(options)
    reordered = {}
    for name, found in named.items():
        if len(columns := tuple(as_names(found))) == 1:
            continue
        order = order_by_name(name, columns, [x for x in spellings if len(x) == len(columns)])
        if order and order != sorted(order):
            _check_others_are_named(name, arguments, named)
            reordered[name] = take_columns(arguments[name], order)
            columns = tuple(columns[index] for index in order)
        spellings += [columns, without_shared_ends(columns)]
    return reordered


def _spellings(options: Options) -> list[Names]:
    """The ways in which columns may name the classes."""
    if options.task.thresholded and not options.task.multilabel:
        return []
    spellings = [options.label_names] if options.label_names else []
    if not options.task.multilabel:  # there, no value in the data is a column's index
        spellings.append(tuple(as_names(options.labels or range(options.num_labels))))
    return spellings


def _check_others_are_named(
    moved: str, arguments: Mapping[str, Any], named: Mapping[str, list[Any]]
) -> None:
    """A plain matrix beside a frame may follow either the frame's columns or the classes."""
    for other in arguments if moved == "target" else ["target"]:
        if other not in named and _width(arguments[other]) == len(named[moved]):
            raise ValueError(
                f"{moved} has its columns in another order than the classes, and {other} has no "
                f"column names, so it could be in either order. Pass {other} as a DataFrame with "
                f"names, or select the columns of {moved} in the order of the classes."
            )


def _width(given: Any) -> int | None:
    if isinstance(given, list | tuple):
        return len(given[0]) if given and isinstance(given[0], list | tuple) else None
    shape: Sequence[int] = getattr(given, "shape", ())
    return int(shape[1]) if len(shape) == 2 else None
