"""Classes and their names: how users give them, and how they are looked up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, IntEnum
from numbers import Real
from typing import Any, NamedTuple

from .ambiguity import warn
from .checks import check_int, unwrap


def check_names(given: Any) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        # Keys are compared as text, since a mapping that went through JSON has "0" for 0.
        by_index = {str(key): name for key, name in given.items()}
        if by_index.keys() != {str(i) for i in range(len(given))}:
            raise ValueError(
                f"class_names has the keys {list(given)!r:.80}; expected the indices 0 to "
                f"{len(given) - 1}. If it maps names to indices, invert it."
            )
        return tuple(_as_text(by_index[str(i)]) for i in range(len(given)))
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(
            f"class_names is {given!r:.80}; expected a list of names in class order, "
            "or a mapping from index to name."
        )
    names = (
        sorted(given) if isinstance(given, type) and issubclass(given, IntEnum) else unwrap(given)
    )
    names = [unwrap(name) for name in names]
    if hasattr(given, "iloc") and _are_other_numbers(index := list(getattr(given, "index", []))):
        warn(
            f"class_names is a Series with the index {index!r:.60}, and is taken by "
            "position. Pass its .to_dict() to go by the index, or its .tolist() to go by position."
        )
    elif _are_other_numbers(values := [n.value if isinstance(n, Enum) else n for n in names]):
        warn(
            f"class_names has the values {values!r:.60}, but only names the classes 0, 1, ... in "
            "that order. If these are the values in target, map them to 0, 1, ... first. If they "
            "are only names, pass them as strings."
        )
    return tuple(map(_as_text, names))


def _are_other_numbers(values: Iterable[object]) -> bool:
    """Whether they look like label values, and are not simply 0, 1, ... in order."""
    numbers = all(isinstance(value, Real) for value in values)
    return numbers and any(value != index for index, value in enumerate(values))


def _as_text(name: object) -> str:
    # Joining turns a subclass of str into a plain one, which is safe to store.
    return (
        name.name
        if isinstance(name, IntEnum)
        else "".join(name if isinstance(name, str) else str(name))
    )


class Classes(NamedTuple):
    """The classes that a result shows.

    An *index* is a class's number in the metric, and a *position* is its place among those shown.
    """

    indices: Sequence[int]
    all_names: tuple[str, ...] | None  # by index
    ignored: int | None = None  # the index that `ignore_index` names

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(self.name, self.indices))

    def name(self, index: int) -> str:
        return str(index) if self.all_names is None else self.all_names[index]

    def find(self, wanted: Any) -> tuple[int, ...]:
        """The indices of one or several classes, given by index or name."""
        wanted = unwrap(wanted)
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        items = list(wanted) if several else [wanted]
        by_name = defaultdict(list)
        if any(isinstance(item, str) for item in items):
            for index, name in zip(self.indices, self.names, strict=True):
                by_name[name].append(index)
        shown = self.indices if isinstance(self.indices, range) else set(self.indices)
        found = []
        for item in items:
            matches = by_name[item] if isinstance(item, str) else [_as_index(item)]
            if len(matches) > 1:
                raise ValueError(f"The classes {matches} are all named {item!r}. Select by index.")
            if not matches or matches[0] not in shown:
                raise ValueError(
                    f"There is no class {item!r} among these {len(shown):,}. Expected an index "
                    f"from 0, or a name from {self.names!r:.80}."
                )
            found += matches
        if not found or len(set(found)) < len(found):
            raise ValueError(
                f"Got the classes {found!r:.80}; expected at least one, and none twice."
            )
        return tuple(found)


def _as_index(item: object) -> int:
    try:
        return check_int("index", item)
    except TypeError:
        raise TypeError(f"Classes are given by index or name; got {item!r}.") from None
