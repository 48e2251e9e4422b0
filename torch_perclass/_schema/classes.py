"""Classes and their names: how users give them, and how they are looked up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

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
        given = [by_index[str(i)] for i in range(len(given))]
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(
            f"class_names is {given!r:.80}; expected a list of names in class order, "
            "or a mapping from index to name."
        )
    # Joining turns a subclass of str into a plain one, which is safe to store.
    return tuple("".join(n if isinstance(n, str) else str(n)) for n in unwrap(given))


class Classes(NamedTuple):
    """The classes that a result shows.

    An *index* is a class's number in the metric, and a *position* is its place among those shown.
    """

    indices: Sequence[int]
    all_names: tuple[str, ...] | None  # by index
    ignored: int | None = None  # the index that `ignore_index` names

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(str(i) if self.all_names is None else self.all_names[i] for i in self.indices)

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
