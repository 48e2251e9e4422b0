"""Class names made fit to show: printable, measured in terminal cells, and told apart."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._scores import Scores

_JOINER, _NON_JOINER, _AS_EMOJI = "\u200d", "\u200c", "\ufe0f"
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
    """How many cells of a terminal the text takes."""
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


def shorten(text: str, cells: int) -> str:
    if width(text) <= cells:
        return text
    kept = text[: 4 * cells]
    while width(kept) > cells - 3:
        kept = kept[:-1]
    return kept.rstrip() + "..."


def labels(scores: Scores, positions: Sequence[int], cells: int | None) -> list[str]:
    """The names of some classes, with the index behind those that would look alike."""
    names, indices = scores._options.class_names, [scores._classes[p] for p in positions]
    if names is None:
        return [str(index) for index in indices]

    def fit(index: int, suffix: str = "") -> str:
        text = printable(names[index])
        return (text if cells is None else shorten(text, cells - len(suffix))) + suffix

    repeats, looks = Counter(names), Counter(fit(index) for index in set(indices))
    return [
        fit(i, f" #{i}")
        if repeats[names[i]] > 1 or looks[fit(i)] > 1 or not names[i].strip()
        else fit(i)
        for i in indices
    ]


def amount(count: float) -> str:
    """A count, or a sum of weights."""
    if isinstance(count, int) or 1000 <= count < 1e15:
        return f"{round(count):,}"
    return f"{count:.4g}"
