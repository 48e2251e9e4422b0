"""What a table's cells hold, and how numbers are written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from .labels import Label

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
