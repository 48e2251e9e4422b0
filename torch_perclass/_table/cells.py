"""What a table's cells hold: users' names made fit to show, and numbers."""

from __future__ import annotations

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from typing import Literal, NamedTuple, TypeAlias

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
    if text.replace("≤", "").isascii():  # a p-value is not worth the slow import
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
    indices = [classes.indices[at] for at in positions[:LISTED]]
    return labels(classes, indices, room) + more(positions)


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


_ROUNDING = 1e-12  # a smaller change comes from the order of sums
Span = tuple[float, float]


class Number(NamedTuple):
    """A value, and what is shown beside it. The style "interval" shows a change's bounds alone."""

    value: float
    style: Literal["score", "count", "exact", "change", "interval", "p", "p at most"] = "score"
    bounds: Span | None = None
    change: float | None = None  # from a baseline
    doubt: Span | None = None  # the range that takes the place of a value that may be far off
    mark: str = ""

    @property
    def is_in_doubt(self) -> bool:
        return self.doubt is not None and not math.isnan(self.doubt[0])

    def parts(self, digits: int) -> tuple[str, str, str]:
        """The texts of the value, its interval and its change. Any of them may be empty."""
        show = signed if self.style in ("change", "interval") else decimals
        interval = "" if self.bounds is None else brackets(self.bounds, digits, show is signed)
        if self.style == "interval":
            return f"{interval} {self.mark}".rstrip(), "", ""
        if math.isnan(self.value):
            text = "-"
        elif self.doubt and self.is_in_doubt:
            text = " to ".join(decimals(end, digits) for end in self.doubt)
        elif self.style in ("p", "p at most"):
            text = f"{'' if self.style == 'p' else '≤'}{self.value:.2g}"
        elif self.style in ("count", "exact"):  # with fewer digits, a threshold gives other counts
            text = amount(self.value) if self.style == "count" else repr(self.value)
        else:
            text = show(self.value, digits)
        has_change = self.change is not None and not math.isnan(self.change)
        return text, interval, signed(self.change or 0, digits) if has_change else ""


Cell: TypeAlias = Number | Label | str | float | None


def count(value: float) -> Number:
    return Number(value, "count")


def decimals(value: float, digits: int) -> str:
    return "-" if math.isnan(value) else f"{value:.{digits}f}"


def signed(change: float, digits: int) -> str:
    """A change with its sign. One that would round to 0 gets as many digits as it needs."""
    if math.isnan(change):
        return "-"
    if abs(change) < _ROUNDING:
        return f"{0:+.{digits}f}"
    needed = math.ceil(-math.log10(abs(change))) if round(change, digits) == 0 else digits
    return f"{change:+.{needed}f}"


def brackets(bounds: Sequence[float], digits: int, with_signs: bool = False) -> str:
    low, high = ((signed if with_signs else decimals)(bound, digits) for bound in bounds)
    return "" if low == "-" else f"[{low}, {high}]"


def amount(count: float) -> str:
    """A count, or a sum of weights."""
    if isinstance(count, int) or 1000 <= count < 1e15:
        return f"{round(count):,}"
    return f"{count:.4g}"
