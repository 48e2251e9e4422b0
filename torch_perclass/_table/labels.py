"""Users' names made fit to show: printable, measured in terminal columns, and told apart."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from typing import NamedTuple

from .._schema.classes import Classes
from .._scoring.names import Pick

LISTED = 5  # classes or pairs that a note or a warning names

_JOINER, _NON_JOINER, _AS_EMOJI = "\u200d", "\u200c", "\ufe0f"

_INVISIBLE = str.maketrans("", "", _JOINER + _NON_JOINER + _AS_EMOJI)


class Label(NamedTuple):
    """The name of a class or a group. Its index follows it where it would look like another."""

    name: str
    number: int
    is_ambiguous: bool


def printable(text: str) -> str:
    """Spell out what would steer a terminal or reorder a line, such as a newline or an escape."""
    if text.isprintable():
        return text

    def steers(char: str) -> bool:
        is_control = unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        return is_control and char not in (_JOINER, _NON_JOINER)

    return "".join(ascii(char)[1:-1] if steers(char) else char for char in text)


def width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return wcswidth(text)


def shorten(text: str, room: int) -> str:
    if width(text) <= room:
        return text
    kept = text[: 4 * room]
    while width(kept) > room - 3:
        kept = kept[:-1]
    return kept.rstrip() + "..."


def labels_of(classes: Classes, indices: Sequence[int]) -> list[Label]:
    names = classes.all_names
    if names is None or not indices:
        return [Label(str(index), index, False) for index in indices]
    uses = Counter(map(_look, names)) + Counter(["", ""])  # an empty name needs its index too
    return [Label(printable(names[i]), i, uses[_look(names[i])] > 1) for i in indices]


def fitted(labels: Sequence[Label], room: int | None) -> list[str]:
    """Their texts, each within so many terminal columns."""

    def fit(label: Label, suffix: str = "") -> str:
        return (label.name if room is None else shorten(label.name, room - len(suffix))) + suffix

    uses = Counter(_look(fit(label)) for label in set(labels))
    return [
        fit(x, f" #{x.number}") if x.is_ambiguous or uses[_look(fit(x))] > 1 else fit(x)
        for x in labels
    ]


def labels(classes: Classes, indices: Sequence[int], room: int | None) -> list[str]:
    return fitted(labels_of(classes, indices), room)


def labels_for(names: Sequence[str], room: int | None) -> list[str]:
    """For names that are no classes, such as those of slices."""
    return labels(Classes(range(len(names)), tuple(names)), range(len(names)), room)


def pair_labels(
    classes: Classes, pairs: Iterable[tuple[int, int]], room: int | None
) -> list[tuple[str, str]]:
    """The `labels` of true and predicted classes, shortened together so that they stay distinct."""
    names = labels(classes, [index for pair in pairs for index in pair], room)
    return list(zip(names[::2], names[1::2], strict=True))


def title_of(pick: Pick, classes: Classes, room: int | None) -> str:
    """A score's name, which may hold that of a class."""
    if pick.position is None or pick.text == str(pick.name):
        return pick.text
    return f"{pick.name}/{labels(classes, [classes.indices[pick.position]], room)[0]}"


def listing(classes: Classes, positions: Sequence[int], room: int | None) -> list[str]:
    """The first few of some classes shown, for a note."""
    return labels(classes, [classes.indices[at] for at in positions[:LISTED]], room) + more(
        positions
    )


def _look(name: str) -> str:
    """Equal for names that differ only in spaces, invisible marks or how accents are encoded."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(_INVISIBLE)
    return " ".join(name.split())


def more(items: Sized) -> list[str]:
    """The end of a list of which only the first `LISTED` items are shown."""
    return [f"and {len(items) - LISTED:,} more"] if len(items) > LISTED else []


def first_few(items: Sequence[str]) -> list[str]:
    return [*items[:LISTED], *more(items)]


def as_classes(names: Iterable[str]) -> list[str]:
    """In a sentence, a bare number would read as a count."""
    return [f"class {name}" if name.isdecimal() else name for name in names]


def titled(title: str, remark: str) -> str:
    return f"{title} ({remark})" if remark else title
