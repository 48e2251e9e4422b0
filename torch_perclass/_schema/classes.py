"""Classes and groups: how users name them, and how they are looked up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from enum import Enum, IntEnum
from numbers import Real
from typing import Any, NamedTuple

from .ambiguity import warn
from .checks import check_int, unwrap

GAP_TYPES = ("NoneType", "NAType", "NaTType")  # by name, so that pandas is not imported


def is_gap(value: Any) -> bool:
    """Whether a value is missing: None, NaN, `pd.NA` or `NaT`. The package calls that a gap."""
    return type(value).__name__ in GAP_TYPES or bool(value != value)


def check_labels(given: Any) -> tuple[int, ...] | tuple[str, ...]:
    if isinstance(given, str | bytes | set | frozenset | Mapping) or not isinstance(
        given, Iterable
    ):
        raise TypeError(f"labels is {given!r:.80}; expected a list of values in class order.")
    values = [unwrap(value.value if isinstance(value, Enum) else value) for value in unwrap(given)]
    labels: tuple[int, ...] | tuple[str, ...]
    if all(isinstance(value, str | bytes) for value in values):
        labels = tuple(map(as_name, values))
    elif all(
        isinstance(value, int | float) and abs(value) < 2**53 and not value % 1 for value in values
    ):
        labels = tuple(map(int, values))
    else:
        raise TypeError(
            f"labels is {values!r:.80}; expected only strings, or only whole numbers below 2**53."
        )
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"labels is {values!r:.80}; expected at least one value, and none twice.")
    return labels


def check_names(option: str, given: Any, are_values: bool = True) -> tuple[str, ...]:
    """The names as strings, in the order of their indices.

    With `are_values`, names that are numbers get a warning: the user may have meant them as the
    values in the data.
    """
    if isinstance(given, Mapping):
        # Keys are compared as text, since a mapping that went through JSON has "0" for 0.
        by_index = {str(key): name for key, name in given.items()}
        if by_index.keys() != {str(i) for i in range(len(given))}:
            raise ValueError(
                f"{option} has the keys {list(given)!r:.80}; expected the indices 0 to "
                f"{len(given) - 1}. If it maps names to indices, invert it."
            )
        return tuple(as_name(by_index[str(i)]) for i in range(len(given)))
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(
            f"{option} is {given!r:.80}; expected a list of names in order, "
            "or a mapping from index to name."
        )
    names = (
        sorted(given) if isinstance(given, type) and issubclass(given, IntEnum) else unwrap(given)
    )
    names = [unwrap(name) for name in names]
    if any(map(is_gap, names)):
        warn(
            f"{option} has a missing value, which becomes a name that no sample has. Leave it out, "
            "as with .dropna(). If it really is a name, pass it as a string."
        )
    if hasattr(given, "iloc") and _look_like_labels(index := list(getattr(given, "index", []))):
        warn(
            f"{option} is a Series with the index {index!r:.60}, and is taken by "
            "position. Pass its .to_dict() to go by the index, or its .tolist() to go by position."
        )
    elif are_values and _look_like_labels(
        values := [n.value if isinstance(n, Enum) else n for n in names]
    ):
        fix = "pass them as labels=" if option == "class_names" else "map them to 0, 1, ..."
        warn(
            f"{option} has the numbers {values!r:.60}, which are used only as names for the "
            f"indices 0, 1, ... If these are the values in your data, {fix}. If they are only "
            "names, pass them as strings."
        )
    return tuple(map(as_name, names))


def _look_like_labels(values: Iterable[object]) -> bool:
    """Whether the values are all numbers, and not simply 0, 1, ... in order."""
    numbers = all(isinstance(value, Real) for value in values)
    return numbers and any(value != index for index, value in enumerate(values))


def as_name(name: object) -> str:
    if isinstance(name, IntEnum | bytes):
        return name.decode() if isinstance(name, bytes) else name.name
    # Joining turns a subclass of str into a plain one, which is safe to store.
    return "".join(name if isinstance(name, str) else str(name))


def codes(
    names: Sequence[str] | None, values: Sequence[int] | None = None
) -> dict[Any, int] | None:
    """A map from each name to its entry in `values`, or to its index. None if a name repeats."""
    found = dict(zip(names or (), values or range(len(names or ())), strict=True))
    return found if names and len(found) == len(names) else None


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


def warn_if_reordered(name: str, given: Any, class_names: Sequence[str]) -> None:
    """Warn if `given` is a Series of one value per class, with the classes in another order."""
    if hasattr(given, "iloc") and disagree(index := list(map(str, given.index)), class_names):
        warn(
            f"{name} is a Series with the index {index!r:.60}, but is taken by position for the "
            f"classes {list(class_names)!r:.60}. Put it into that order with .loc[...]. If the "
            "positions are right, pass its .to_numpy()."
        )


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
        wanted = unwrap(wanted)
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        items = [unwrap(item) for item in wanted] if several else [wanted]
        if several and items and all(isinstance(item, bool) for item in items):
            if len(items) != len(self.indices):
                raise ValueError(
                    f"Got {len(items)} bools; expected {len(self.indices)}, one per {self.noun}."
                )
            found = [index for index, keep in zip(self.indices, items, strict=True) if keep]
        else:
            by_name = self._by_name() if any(isinstance(item, str) for item in items) else {}
            shown = self.indices if isinstance(self.indices, range) else set(self.indices)
            found = [self._find_one(item, by_name, shown) for item in items]
            self._warn_if_index_is_a_name(items)
        if not (found or allow_none) or len(set(found)) < len(found):
            raise ValueError(
                f"Got {found!r:.80}; expected at least one {self.noun}, and none twice."
            )
        return tuple(found)

    def find_one(self, wanted: Any) -> int:
        by_name = self._by_name() if isinstance(wanted := unwrap(wanted), str) else {}
        index = self._find_one(wanted, by_name, self.indices)
        self._warn_if_index_is_a_name([wanted])
        return index

    def _by_name(self) -> dict[str, list[int]]:
        named = defaultdict(list)
        for index in self.indices:
            named[self.name(index)].append(index)
        labelled = {str(self.labels[i]): [i] for i in self.indices} if self.labels else {}
        return labelled | named

    def _find_one(self, item: Any, by_name: dict[str, list[int]], shown: Container[int]) -> int:
        matches = by_name.get(item, []) if isinstance(item, str) else [self._as_index(item)]
        if len(matches) > 1:
            raise ValueError(f"The indices {matches} are all named {item!r}. Select by index.")
        if not matches or matches[0] not in shown:
            or_index = "" if isinstance(item, str) else ", or an index from 0"
            raise ValueError(
                f"There is no {self.noun} {item!r} among these {len(self.indices):,}. Expected a "
                f"name from {self.names!r:.80}{or_index}."
            )
        return matches[0]

    def _warn_if_index_is_a_name(self, items: list[Any]) -> None:
        """Warn if an index is also the name or the label of another class."""
        by_text = {str(int(item)): int(item) for item in items if not isinstance(item, str)}
        for names in (self.all_names or (), self.labels or ()):
            for text in sorted(by_text.keys() & map(str, names)):
                if str(names[by_text[text]]) != text:
                    own = self.name(by_text[text])
                    warn(
                        f"{text} is taken as an index, which is the {self.noun} {own!r}. To say "
                        f"which you mean, pass its name as a string: '{text}' or '{own}'."
                    )
                    return

    def _as_index(self, item: object) -> int:
        try:
            return check_int("index", item)
        except TypeError:
            plural = "Classes" if self.noun == "class" else "Groups"
            raise TypeError(f"{plural} are given by index or name; got {item!r}.") from None
