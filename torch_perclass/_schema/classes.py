"""Classes and groups: how users name them, and how they are looked up."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, IntEnum
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .checks import as_name, check_int, explaining, unwrap
from .frames import as_names, has_default_index, index_of, is_shuffled

GAP_TYPES = ("NoneType", "NAType", "NaTType")  # by name, so that pandas is not imported


def is_gap(value: Any) -> bool:
    """Whether a value is missing: None, NaN, `pd.NA` or `NaT`. The package calls that a gap."""
    return type(value).__name__ in GAP_TYPES or bool(value != value)


def _has_order(given: Any) -> bool:
    """Whether it can be a list of names or labels."""
    others = (str, bytes, set, frozenset, Mapping)
    return isinstance(given, Iterable) and not isinstance(given, others)


def check_labels(given: Any) -> tuple[int, ...] | tuple[str, ...]:
    if not _has_order(given):
        raise TypeError(f"labels is {given!r:.80}; expected a list of values in class order.")
    values = [unwrap(value.value if isinstance(value, Enum) else value) for value in unwrap(given)]
    labels: tuple[int, ...] | tuple[str, ...]
    if all(isinstance(value, str | bytes) for value in values):
        labels = tuple(map(as_name, values))
    elif all(isinstance(x, int | float) and abs(x) < 2**53 and not x % 1 for x in values):
        labels = tuple(map(int, values))
    else:
        raise TypeError(
            f"labels is {values!r:.80}; expected only strings, or only whole numbers below 2**53."
        )
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"labels is {values!r:.80}; expected at least one value, and none twice.")
    return labels


def check_names(option: str, given: Any) -> tuple[str, ...]:
    """The names as strings, in the order of their indices."""
    if isinstance(given, Mapping):
        # Keys are compared as text, since a mapping that went through JSON has "0" for 0.
        by_index = {str(key): name for key, name in given.items()}
        if by_index.keys() != {str(i) for i in range(len(given))}:
            raise ValueError(
                f"{option} has the keys {list(given)!r:.80}; expected the indices 0 to "
                f"{len(given) - 1}. If it maps names to indices, invert it."
            )
        return tuple(as_name(by_index[str(i)]) for i in range(len(given)))
    if not _has_order(given):
        raise TypeError(
            f"{option} is {given!r:.80}; expected a list of names in order, "
            "or a mapping from index to name."
        )
    names = _in_order(given)
    if any(map(is_gap, names)):
        raise ValueError(
            f"{option} has a missing value; expected only names. Leave it out, as with .dropna(). "
            "If it really is a name, pass it as a string."
        )
    if is_shuffled(given):
        raise ValueError(
            f"{option} is a Series with the index {list(index_of(given))!r:.60}, which gives two "
            "orders. Pass its .to_dict() to go by the index, or its .tolist() to go by position."
        )
    return tuple(map(as_name, names))


def _in_order(names: Any) -> list[Any]:
    is_enum = isinstance(names, type) and issubclass(names, IntEnum)
    return [unwrap(name) for name in (sorted(names) if is_enum else unwrap(names))]


def numbers_in(names: Any) -> list[Any] | None:
    """The values of a list of names, if all are numbers and they are not simply 0, 1, ..."""
    if not _has_order(names):
        return None
    values = [name.value if isinstance(name, Enum) else name for name in _in_order(names)]
    are_numbers = all(isinstance(value, Real) for value in values)
    return values if are_numbers and values != list(range(len(values))) else None


def check_not_indices(option: str, names: Any, fix: str) -> None:
    """Refuse names that are numbers, if a value in the data could be such a name or an index."""
    values = numbers_in(names) or []
    indices = set(range(len(values)))
    if any(value != index and value in indices for index, value in enumerate(values)):
        raise ValueError(
            f"{option} has the numbers {values!r:.60}, which could be the values in your data, or "
            f"only names for the indices 0, 1, ... If they are the values, {fix}. If they are only "
            "names, pass them as strings."
        )


def codes(
    names: Sequence[str] | None, values: Sequence[int] | None = None
) -> dict[Any, int] | None:
    """A map from each name to its entry in `values`, or to its index. None if a name repeats."""
    found = dict(zip(names or (), values or range(len(names or ())), strict=True))
    return found if names and len(found) == len(names) else None


class Selection(NamedTuple):
    """The classes that remain after `select` or `exclude`.

    After `select`, averages cover all of them. After `exclude`, they cover those that occur.
    """

    indices: tuple[int, ...]
    by_exclusion: bool = False


class Classes(NamedTuple):
    """The classes, or the groups, that a result shows.

    An *index* is a class's number in the metric, and a *position* is its place among those shown.
    """

    indices: Sequence[int]
    all_names: tuple[str, ...] | None  # by index
    ignored: int | None = None  # the index that `ignore_index` names
    labels: Sequence[int | str] | None = None  # by index
    noun: str = "class"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(self.name, self.indices))

    def name(self, index: int) -> str:
        return str(index) if self.all_names is None else self.all_names[index]

    def find(self, wanted: Any, allow_none: bool = False) -> tuple[int, ...]:
        """The indices of one or several classes, given by index or name, or as one bool each."""
        plain = unwrap(wanted)
        several = isinstance(plain, Iterable) and not isinstance(plain, str)
        items = [unwrap(item) for item in plain] if several else [plain]
        if several and items and all(isinstance(item, bool) for item in items):
            if len(items) != len(self.indices):
                raise ValueError(
                    f"Got {len(items)} bools; expected {len(self.indices)}, one per {self.noun}."
                )
            flags = items if index_of(wanted) is None else self.in_order("The argument", wanted)
            found = [index for index, keep in zip(self.indices, flags, strict=True) if keep]
        else:
            found = self._find_each(items)
        if not (found or allow_none) or len(set(found)) < len(found):
            raise ValueError(
                f"Got {found!r:.80}; expected at least one {self.noun}, and none twice."
            )
        return tuple(found)

    def find_one(self, wanted: Any) -> int:
        return self._find_each([unwrap(wanted)])[0]

    def in_order(self, name: str, given: Any) -> list[Any]:
        """The values of a list or a Series that has one for each class shown, in their order.

        A Series goes by its index, which must hold exactly the classes, unless it is the default.
        """
        values = [unwrap(value) for value in unwrap(given)]
        if len(values) != len(self.indices):
            raise ValueError(
                f"{name} has {len(values):,} values; expected one, or {len(self.indices):,}: one "
                f"per {self.noun}."
            )
        if (index := index_of(given)) is None or has_default_index(given):
            return values
        if (rows := self.rows_in(index)) is not None:
            return [values[row] for row in rows]
        # An index such as 2, 0, 1 may hold class indices, or the row numbers of a sorted table.
        if (keys := self.as_texts(index)) != as_names(self.indices):
            raise ValueError(
                f"{name} is a Series with the index {keys!r:.60}; expected exactly the names "
                f"{list(self.names)!r:.60}. Give it those names as its index. If it is to go by "
                "position, pass its .to_numpy()."
            )
        return values

    def rows_in(self, keys: Iterable[Any]) -> list[int] | None:
        """Where each class shown is among `keys`. None unless those are exactly the classes."""
        texts = self.as_texts(keys)
        row = {text: position for position, text in enumerate(texts)}
        spellings: list[Sequence[str]] = [self.names]
        if self.labels is not None:
            spellings.append([str(self.labels[index]) for index in self.indices])
        for spelling in spellings:
            if len(texts) == len(row) == len(spelling) and row.keys() == set(spelling):
                return [row[text] for text in spelling]
        return None

    def by_key(self, name: str, given: Mapping[Any, Any]) -> dict[int, Any]:
        """A dict's values by class index. A key is a name or a label, or else an index."""
        texts = self.as_texts(given)
        are_names = self._by_name().keys() >= set(texts)
        with explaining(f"In the keys of {name}: "):
            indices = self.find(texts if are_names else list(given), allow_none=True)
        return dict(zip(indices, map(unwrap, given.values()), strict=True))

    def as_texts(self, keys: Iterable[Any]) -> list[str]:
        """The keys of a dict or an index as names. 1.0 and True stand for "1", as in the data."""
        known = set(self.names)

        def as_text(key: Any) -> str:
            if (text := as_name(key)) in known:
                return text
            key = unwrap(key.value if isinstance(key, Enum) else key)
            return str(int(key)) if isinstance(key, int | float) and key % 1 == 0 else as_name(key)

        return list(map(as_text, keys))

    def _by_name(self) -> dict[str, list[int]]:
        named = defaultdict(list)
        for index in self.indices:
            named[self.name(index)].append(index)
        labelled = {str(self.labels[i]): [i] for i in self.indices} if self.labels else {}
        return labelled | named

    def _find_each(self, items: list[Any]) -> list[int]:
        by_name = self._by_name() if any(isinstance(item, str) for item in items) else {}
        shown = self.indices if isinstance(self.indices, range) else set(self.indices)
        found = []
        for item in items:
            matches = by_name.get(item, []) if isinstance(item, str) else [self._as_index(item)]
            if len(matches) > 1:
                raise ValueError(f"The indices {matches} are all named {item!r}. Select by index.")
            if not matches or matches[0] not in shown:
                or_index = "" if isinstance(item, str) else ", or an index from 0"
                raise ValueError(
                    f"There is no {self.noun} {item!r} among these {len(self.indices):,}. Expected "
                    f"a name from {self.names!r:.80}{or_index}."
                )
            found += matches
        self._check_indices_are_no_names(items)
        return found

    def _check_indices_are_no_names(self, items: list[Any]) -> None:
        """Refuse an integer that is one class's index, and the name or the label of another."""
        by_text = {str(int(item)): int(item) for item in items if not isinstance(item, str)}
        for names in (self.all_names or (), self.labels or ()):
            for text in sorted(by_text.keys() & map(str, names)):
                if str(names[by_text[text]]) != text:
                    own = self.name(by_text[text])
                    raise ValueError(
                        f"{text} is the index of the {self.noun} {own!r}, and the name or label of "
                        f"another. To say which you mean, pass a string: '{text}' or '{own}'."
                    )

    def _as_index(self, item: object) -> int:
        try:
            return check_int("index", item)
        except TypeError:
            plural = "Classes" if self.noun == "class" else "Groups"
            raise TypeError(f"{plural} are given by index or name; got {item!r}.") from None


def per_class(name: str, given: Any, classes: Classes, partial: bool = False) -> list[Any]:
    """A value for each class shown, from one for all, a list, or a dict or a Series by name.

    With `partial`, a dict may leave classes out, and those get None.
    """
    if not isinstance(given, Mapping):
        if isinstance(unwrap(given), list | tuple):
            return classes.in_order(name, given)
        return [unwrap(given)] * len(classes.indices)
    by_index = classes.by_key(name, given)
    if not partial and (lacking := [i for i in classes.indices if i not in by_index]):
        raise ValueError(
            f"{name} lacks {len(lacking):,} of the {len(classes.indices):,} classes, first "
            f"{classes.name(lacking[0])!r}; expected a value for each. To give the rest one "
            "value, pass dict.fromkeys(class_names, value) | your_dict."
        )
    return [by_index.get(index) for index in classes.indices]


def check_per_class(
    name: str,
    given: Any,
    classes: Classes,
    low: float = 0,
    high: float = 1,
    *,
    nan: bool = False,
    partial: bool = False,
) -> Tensor:
    """A number for each class shown, given as `per_class` takes it, in float64 on the CPU.

    `nan` allows NaN. With `partial`, the classes that a dict leaves out get NaN.
    """
    values = per_class(name, given, classes, partial)
    for value in map(unwrap, given.values()) if isinstance(given, Mapping) else values:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not is_number or not (low <= value <= high or (nan and math.isnan(value))):
            span = "of 0 or more" if (low, high) == (0, math.inf) else f"from {low} to {high}"
            raise ValueError(f"{name} is {value!r:.40}; expected a number {span}.")
    filled = [math.nan if value is None else value for value in values]
    return torch.tensor(filled, dtype=torch.float64, device="cpu")
