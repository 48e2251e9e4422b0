"""The table of any report: which classes it shows, and the text of their numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from .._schema.checks import check_choice, check_int
from .._scoring.names import averaged
from .._views import ranking
from .._views.view import View
from .labels import amount, labels
from .render import FORMATS, LINE, Page


class Request(NamedTuple):
    """The arguments of a result's `report`."""

    columns: list[str]
    sort_by: str | None
    max_rows: int | None
    digits: int
    level: float | None
    format: str
    resample: str = "samples"
    baseline: View | None = None

    def check(self) -> None:
        check_choice("format", self.format, FORMATS)
        check_choice("resample", self.resample, ("samples", "groups"))
        check_int("digits", self.digits, 0, 17)

    def limit(self, total: int) -> int:
        return total if self.max_rows is None else check_int("max_rows", self.max_rows, 1)

    def with_sorted_column(self, view: View) -> Request:
        """A table shows what it is sorted by."""
        if self.sort_by in (None, "class") or _column_of(view, self.columns, str(self.sort_by)):
            return self
        return self._replace(columns=[*self.columns, str(self.sort_by)])

    def usual_order(self, view: View) -> str:
        """The column that ranks the classes by default: the headline, or else the first."""
        ranked = [name for name in self.columns if view.catalogue.per_class(name).kind != "setting"]
        choices = [_column_of(view, ranked, view.headline), *_scores(view, ranked), *ranked]
        return next(filter(None, choices), "class")


def _column_of(view: View, columns: list[str], name: str) -> str | None:
    """The column that shows a score, perhaps under another of its names."""
    score = view.catalogue.per_class(name)
    return next((each for each in columns if view.catalogue.per_class(each) is score), None)


def page(view: View, request: Request) -> Page:
    """The classes and their averages. Only the classes shown are formatted, or bootstrapped."""
    request.check()
    positions, omitted = _choose_rows(view, request)
    narrow, baseline = view.at(positions), request.baseline and request.baseline.at(positions)
    numbers = class_rows(narrow, request._replace(baseline=baseline))
    averages = [
        [f"{kind} avg", *row] for kind in view.averages if (row := average_row(view, kind, request))
    ]
    room = name_room(request, [request.columns, *numbers, *(row[1:] for row in averages)])
    names = labels(view.classes, narrow.classes.indices, room)
    classes = [[name, *row] for name, row in zip(names, numbers, strict=True)]
    header = [f"class ({view.remark})" if view.remark else "class", *request.columns]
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
    found = entries(
        view, [averaged(kind, name) for name in _scores(view, request.columns)], request
    )
    return [found.get(averaged(kind, name), [""])[0] for name in request.columns] if found else []


def name_room(request: Request, numbers: Sequence[Sequence[str]]) -> int | None:
    """In a terminal, names get what the numbers leave of a line."""
    used = sum(2 + max(map(len, column)) for column in zip(*numbers, strict=True))
    return max(16, LINE - used) if request.format == "text" else None


def _scores(view: View, names: list[str]) -> list[str]:
    return [name for name in names if view.catalogue.per_class(name).kind == "per_class"]


def _averages_have_intervals(view: View, request: Request) -> bool:
    names = _scores(view, request.columns)
    return all(view.has_interval(averaged("macro", name), request.resample) for name in names)


def _choose_rows(view: View, request: Request) -> tuple[list[int], str]:
    """The positions of the classes to show, and a line on those left out."""
    limit = request.limit(total := len(view.classes.indices))
    by = request.sort_by or ("class" if total <= limit else request.usual_order(view))
    if by == "class":
        order, rule = list(range(min(limit, total))), f"the first {limit}"
    else:
        qualities, rule = ranking.quality(view, by), f"the {limit} worst by {by}"
        if request.baseline is not None:
            qualities, rule = qualities - ranking.quality(request.baseline, by), f"{rule} change"
        order = ranking.worst_first(qualities)[:limit]
    omitted = f"... {total - limit:,} more of {total:,} classes; these are {rule}"
    return order, omitted if total > limit else ""


def decimals(values: Tensor, digits: int, sign: str = "") -> list[str]:
    return ["-" if math.isnan(v) else f"{v:{sign}.{digits}f}" for v in values.reshape(-1).tolist()]


def brackets(bounds: Sequence[Tensor], digits: int, sign: str = "") -> list[str]:
    pairs = zip(*(decimals(bound, digits, sign) for bound in bounds), strict=True)
    return ["" if low == "-" else f"[{low}, {high}]" for low, high in pairs]


def entries(view: View, names: list[str], request: Request) -> dict[str, list[str]]:
    """The text of each name's values: the score, its interval and its change."""
    bounds = (
        {} if request.level is None else view.intervals_of(names, request.level, request.resample)
    )
    found = {}
    for name in names:
        values, kind = view.readable(name), view.catalogue.parse(name)[1].kind
        if kind in ("count", "setting"):  # with fewer digits, a threshold gives other counts
            show = amount if kind == "count" else repr
            found[name] = ["-" if math.isnan(value) else show(value) for value in values.tolist()]
            continue
        parts = [decimals(values, request.digits)]
        if name in bounds:
            parts.append(brackets(bounds[name], request.digits))
        if request.baseline is not None:
            changes = decimals(values - request.baseline[name], request.digits, "+")
            parts.append(["" if change == "-" else change for change in changes])
        # Each part keeps its width where it is missing, so the parts below it stay aligned.
        padded = [[text.rjust(max(map(len, part))) for text in part] for part in parts if any(part)]
        found[name] = [" ".join(texts) for texts in zip(*padded, strict=True)]
    return found
