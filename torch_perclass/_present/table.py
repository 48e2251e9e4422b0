"""The table of any report: which classes it shows, and the text of their numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from torch import Tensor

from .._schema.checks import check_choice, check_int, listed
from .._scoring.names import Name
from .._uncertainty.jackknife import ROUNDING
from .._views import ranking
from .._views.columns import Column, column
from .._views.view import RESAMPLED, View
from .labels import amount, labels
from .render import FORMATS, LINE, Page, escape

OVERALL = "overall"  # the row of all slices or groups together


class Request(NamedTuple):
    """The arguments of a result's `report`."""

    columns: Sequence[Name] = ()
    sort_by: Name | None = None
    in_class_order: bool = False  # the user asked for that, in place of a score to sort by
    max_rows: int | None = None
    digits: int = 3
    level: float | None = None
    format: str = "text"
    resample: str | None = None
    baseline: View | None = None
    # The names of one number, which only a table of groups can show.
    group_columns: Sequence[Column] = ()
    sort_groups_by: Column | None = None

    @staticmethod
    def checked(
        view: View,
        columns: Iterable[str] | str,
        sort_by: str | None,
        max_rows: int | None,
        digits: int,
        level: float | None,
        format: str,
        resample: str | None,
    ) -> Request:
        """The arguments with their names parsed. A table also shows what it is sorted by."""
        in_class_order = sort_by == "class"
        sorted_by = [] if sort_by is None or in_class_order else [sort_by]
        by, groups_by = _split(view, sorted_by)
        names, singles = _split(view, listed(columns))
        names += [name for name in by if not any(map(name.is_alias_of, names))]
        singles += [each for each in groups_by if not any(map(each.is_alias_of, singles))]
        request = Request(
            columns=names,
            sort_by=by[0] if by else None,
            in_class_order=in_class_order,
            max_rows=max_rows,
            digits=digits,
            level=level,
            format=format,
            resample=resample,
            group_columns=singles,
            sort_groups_by=groups_by[0] if groups_by else None,
        )
        request.check()
        return request

    def check(self) -> None:
        check_choice("format", self.format, FORMATS)
        if self.resample is not None:
            check_choice("resample", self.resample, RESAMPLED)
        check_int("digits", self.digits, 0, 17)

    def limit(self, total: int) -> int:
        return total if self.max_rows is None else check_int("max_rows", self.max_rows, 1)

    def usual_order(self, view: View) -> Name | None:
        """The column that ranks the classes by default: the headline, or else the first."""
        ranked = [name for name in self.columns if name.score.kind != "setting"]
        headline = filter(view.catalogue.parse(view.headline).is_alias_of, ranked)
        return next(iter([*headline, *_scores(ranked), *ranked]), None)


def _split(view: View, texts: list[str]) -> tuple[list[Name], list[Column]]:
    """The names with a value per class, and those of one number if groups could show them."""
    singles = [text for text in texts if view.has_groups and not view.resolve(text).is_per_class]
    names = [view.catalogue.per_class(text) for text in texts if text not in singles]
    return names, [column(view, text) for text in singles]


def page(view: View, request: Request) -> Page:
    """The classes and their averages. Only the classes shown are formatted, or bootstrapped."""
    positions, omitted = _choose_rows(view, request)
    narrow, baseline = (
        view.at(positions),
        None if request.baseline is None else request.baseline.at(positions),
    )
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
        order, rule = ranking.most_troubled(view, by, limit, request.baseline)
        rule = f"the {limit} worst {rule}"
    omitted = f"... {total - limit:,} more of {total:,} classes; these are {rule}"
    return order, omitted if total > limit else ""


def decimals(values: Tensor, digits: int) -> list[str]:
    return ["-" if math.isnan(v) else f"{v:.{digits}f}" for v in values.reshape(-1).tolist()]


def values_or_ranges(values: Tensor, doubt: Sequence[Tensor] | None, digits: int) -> list[str]:
    """A value that may be far off gives way to the range in which the true one lies."""
    if doubt is None:
        return decimals(values, digits)
    texts = zip(*(decimals(each, digits) for each in (values, *doubt)), strict=True)
    return [value if low == "-" else f"{low} to {high}" for value, low, high in texts]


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
        parts = [values_or_ranges(values, view.range_in_doubt(name), request.digits)]
        if name in bounds:
            parts.append(brackets(bounds[name], request.digits))
        if request.baseline is not None:
            changes = signed(values - request.baseline.value(name), request.digits)
            parts.append(["" if change == "-" else change for change in changes])
        found[name] = side_by_side(parts)
    return found


def side_by_side(parts: Sequence[Sequence[str]]) -> list[str]:
    """Several columns as one. Each keeps its width where it is empty, so all stay aligned."""
    widths = [max(map(len, part)) for part in parts]
    return [
        " ".join(text.rjust(width) for text, width in zip(texts, widths, strict=True) if width)
        for texts in zip(*parts, strict=True)
    ]


def title(view: View, column: Column, format: str) -> str:
    """A column's name made fit to show, and escaped. It may hold the name of a class."""
    if column.position is None or column.title == str(column.name):
        return column.title
    index, room = view.classes.indices[column.position], room_for_names(format)
    return f"{column.name}/{escape(labels(view.classes, [index], room)[0], format)}"


def title_of_samples(view: View) -> str:
    return "tokens" if view.options.task.sentences else "samples"


def room_for_names(format: str) -> int | None:
    """In terminal columns. Only a terminal needs long names cut."""
    return 32 if format == "text" else None
