"""Class names made fit to show: printable, measured in terminal columns, and told apart."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence, Sized

from .._schema.classes import Classes

LISTED = 5  # classes or pairs that a note or a warning names

_JOINER, _NON_JOINER, _AS_EMOJI = "\u200d", "\u200c", "\ufe0f"
_INVISIBLE = str.maketrans("", "", _JOINER + _NON_JOINER + _AS_EMOJI)
_SKIN_TONES = range(0x1F3FB, 0x1F400)
_HANGUL_TAILS = range(0x1160, 0x1200)  # vowels and finals that join the syllable before them


def printable(text: str) -> str:
    """Spell out what would steer a terminal or reorder a line, such as a newline or an escape."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1]
        if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        and c not in (_JOINER, _NON_JOINER)
        else c
        for c in text
    )


def width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    total, last, previous = 0, 0, ""
    for char in text:
        category = unicodedata.category(char)
        if char == _AS_EMOJI and last == 1:
            total, last = total + 1, 2
        elif not (
            category in ("Mn", "Me", "Cf")
            or ord(char) in _HANGUL_TAILS
            or (ord(char) in _SKIN_TONES and last == 2)
            or (previous == _JOINER and category == "So")
        ):
            last = 2 if unicodedata.east_asian_width(char) in "WF" else 1
            total += last
        previous = char
    return total


def shorten(text: str, room: int) -> str:
    if width(text) <= room:
        return text
    kept = text[: 4 * room]
    while width(kept) > room - 3:
        kept = kept[:-1]
    return kept.rstrip() + "..."


def labels(classes: Classes, indices: Sequence[int], room: int | None) -> list[str]:
    """The names of some classes, with the index behind those that would look alike."""
    names = classes.all_names
    if names is None or not indices:
        return [str(index) for index in indices]

    def fit(index: int, suffix: str = "") -> str:
        text = printable(names[index])
        return (text if room is None else shorten(text, room - len(suffix))) + suffix

    whole, cut = Counter(map(_look, names)), Counter(_look(fit(index)) for index in set(indices))
    return [
        fit(i, f" #{i}")
        if whole[_look(names[i])] > 1 or cut[_look(fit(i))] > 1 or not _look(names[i])
        else fit(i)
        for i in indices
    ]


def pair_labels(
    classes: Classes, pairs: Iterable[tuple[int, int]], room: int | None
) -> list[tuple[str, str]]:
    """The `labels` of true and predicted classes, shortened together so that they stay distinct."""
    names = labels(classes, [index for pair in pairs for index in pair], room)
    return list(zip(names[::2], names[1::2], strict=True))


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


def amount(count: float) -> str:
    """A count, or a sum of weights."""
    if isinstance(count, int) or 1000 <= count < 1e15:
        return f"{round(count):,}"
    return f"{count:.4g}"
