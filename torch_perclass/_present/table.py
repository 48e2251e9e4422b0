"""The table of any report: which classes it shows, and the text of their numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from torch import Tensor

from .._schema.checks import check_choice, check_int
from .._scoring.names import Name
from .._uncertainty.jackknife import ROUNDING
from .._views import ranking
from .._views.view import View
from .labels import amount, labels
from .render import FORMATS, LINE, Page


class Request(NamedTuple):
    """The arguments of a result's `report`."""

    columns: Sequence[Name] = ()
    sort_by: Name | None = None
    in_class_order: bool = False  # the user asked for that, in place of a score to sort by
    max_rows: int | None = None
    digits: int = 3
    level: float | None = None
    format: str = "text"
    resample: str = "samples"
    baseline: View | None = None

    @staticmethod
    def checked(
        view: View,
        columns: Iterable[str] | str,
        sort_by: str | None,
        max_rows: int | None,
        digits: int,
        level: float | None,
        format: str,
        resample: str,
    ) -> Request:
        """The arguments with their names parsed. A table also shows what it is sorted by."""
        names, in_class_order = view.columns(columns), sort_by == "class"
        by = None if sort_by is None or in_class_order else view.catalogue.per_class(sort_by)
        if by is not None and not any(map(by.is_alias_of, names)):
            names.append(by)
        request = Request(names, by, in_class_order, max_rows, digits, level, format, resample)
        request.check()
        return request

    def check(self) -> None:
        check_choice("format", self.format, FORMATS)
        check_choice("resample", self.resample, ("samples", "groups"))
        check_int("digits", self.digits, 0, 17)

    def limit(self, total: int) -> int:
        return total if self.max_rows is None else check_int("max_rows", self.max_rows, 1)

    def usual_order(self, view: View) -> Name | None:
        """The column that ranks the classes by default: the headline, or else the first."""
        ranked = [name for name in self.columns if name.score.kind != "setting"]
        headline = filter(view.catalogue.parse(view.headline).is_alias_of, ranked)
        return next(iter([*headline, *_scores(ranked), *ranked]), None)


def page(view: View, request: Request) -> Page:
    """The classes and their averages. Only the classes shown are formatted, or bootstrapped."""
    positions, omitted = _choose_rows(view, request)
    narrow, baseline = view.at(positions), request.baseline and request.baseline.at(positions)
    numbers = class_rows(narrow, request._replace(baseline=baseline))
    averages = [
        [f"{kind} avg", *row] for kind in view.averages if (row := average_row(view, kind, request))
    ]
    titles = list(map(str, request.columns))
    room = name_room(request, [titles, *numbers, *(row[1:] for row in averages)])
    names = labels(view.classes, narrow.classes.indices, room)
    classes = [[name, *row] for name, row in zip(names, numbers, strict=True)]
    header = [f"class ({view.remark})" if view.remark else "class", *titles]
    notes = []
    if request.level and averages and not _averages_have_intervals(view, request):
        notes.append(("Averages have no intervals", [view.interval_advice]))
    return Page(header, classes, omitted, averages, notes)


def class_rows(view: View, request: Request) -> list[list[str]]:
    found = entries(view, request.columns, request)
    return [list(row) for row in zip(*(found[name] for name in request.columns), strict=True)]


def average_row(view: View, kind: str, request: Request) -> list[str]:
    """An entry for each column, or none if they are all counts."""
    if not _averages_have_intervals(view, request):
        request = request._replace(level=None)
    found = entries(view, [name.averaged(kind) for name in _scores(request.columns)], request)
    return [found.get(name.averaged(kind), [""])[0] for name in request.columns] if found else []


def name_room(request: Request, numbers: Sequence[Sequence[str]]) -> int | None:
    """In a terminal, names get what the numbers leave of a line."""
    used = sum(2 + max(map(len, column)) for column in zip(*numbers, strict=True))
    return max(16, LINE - used) if request.format == "text" else None


def _scores(names: Sequence[Name]) -> list[Name]:
    return [name for name in names if name.score.kind == "per_class"]


def _averages_have_intervals(view: View, request: Request) -> bool:
    names = _scores(request.columns)
    return all(view.has_interval(name.averaged("macro"), request.resample) for name in names)


def _choose_rows(view: View, request: Request) -> tuple[list[int], str]:
    """The positions of the classes to show, and a line on those left out."""
    limit = request.limit(total := len(view.classes.indices))
    by = request.sort_by
    if by is None and total > limit and not request.in_class_order:
        by = request.usual_order(view)
    if by is None:
        order, rule = list(range(min(limit, total))), f"the first {limit}"
    else:
        qualities, rule = ranking.quality(view, by), f"the {limit} worst by {by}"
        if request.baseline is not None:
            qualities, rule = qualities - ranking.quality(request.baseline, by), f"{rule} change"
        order = ranking.worst_first(qualities)[:limit]
    omitted = f"... {total - limit:,} more of {total:,} classes; these are {rule}"
    return order, omitted if total > limit else ""


def decimals(values: Tensor, digits: int) -> list[str]:
    return ["-" if math.isnan(v) else f"{v:.{digits}f}" for v in values.reshape(-1).tolist()]


def signed(changes: Tensor, digits: int) -> list[str]:
    """Changes with their signs. One that would round to 0 gets as many digits as it needs."""

    def text(change: float) -> str:
        if math.isnan(change):
            return "-"
        if abs(change) < ROUNDING:
            return f"{0:+.{digits}f}"
        needed = math.ceil(-math.log10(abs(change))) if round(change, digits) == 0 else digits
        return f"{change:+.{needed}f}"

    return list(map(text, changes.reshape(-1).tolist()))


def brackets(
    bounds: Sequence[Tensor], digits: int, show: Callable[[Tensor, int], list[str]] = decimals
) -> list[str]:
    pairs = zip(*(show(bound, digits) for bound in bounds), strict=True)
    return ["" if low == "-" else f"[{low}, {high}]" for low, high in pairs]


def entries(view: View, names: Sequence[Name], request: Request) -> dict[Name, list[str]]:
    """The text of each name's values: the score, its interval and its change."""
    bounds = {}
    if request.level is not None:
        bounds = view.intervals_of(list(names), request.level, request.resample)
    found = {}
    for name in names:
        values, kind = view.readable(name), name.score.kind
        if kind in ("count", "setting"):  # with fewer digits, a threshold gives other counts
            show = amount if kind == "count" else repr
            found[name] = ["-" if math.isnan(value) else show(value) for value in values.tolist()]
            continue
        parts = [decimals(values, request.digits)]
        if name in bounds:
            parts.append(brackets(bounds[name], request.digits))
        if request.baseline is not None:
            changes = signed(values - request.baseline.value(name), request.digits)
            parts.append(["" if change == "-" else change for change in changes])
        # Each part keeps its width where it is missing, so the parts below it stay aligned.
        padded = [[text.rjust(max(map(len, part))) for text in part] for part in parts if any(part)]
        found[name] = [" ".join(texts) for texts in zip(*padded, strict=True)]
    return found
