"""What `by_group=True` adds to a report: rows for each group and class, or a table of groups."""

from __future__ import annotations

from collections.abc import Sequence

from .._views import ranking
from .._views.columns import Column, usual_columns
from .._views.view import View
from . import table
from .labels import amount, labels
from .render import Page
from .table import OVERALL, Request


def added_to(classes: Page, view: View, request: Request) -> list[Page]:
    """Each group's classes if that is short or they have no useful average, and else its own table.

    An average over the classes would not do for a group: one that lacks most classes has a low
    macro recall, however right the model is.
    """
    rows = int(view.grouped.filled.sum()) * len(view.classes.indices)
    if view.averages and rows > request.limit(rows):
        return [classes, page(view, request)]
    classes = _with_classes_of_groups(classes, view, request)
    return [classes, page(view, request)] if request.group_columns else [classes]


def _with_classes_of_groups(classes: Page, view: View, request: Request) -> Page:
    by = request.sort_by or request.usual_order(view)
    if by is None or by.score.kind == "setting":
        by = view.catalogue.parse(view.headline)
    order, count = ranking.worst_groups(view, by), len(view.classes.indices)
    limit = max(1, request.limit(len(order) * count) // count)
    shown, omitted = _choose(order, limit, str(by), keep_order=request.sort_by is None)

    rows, room = [], 16 if request.format == "text" else None
    shared = [name.score.kind == "setting" for name in request.columns]
    class_names = labels(view.classes, view.classes.indices, room)
    for index, name in zip(shown, labels(view.groups, shown, room), strict=True):
        numbers = table.class_rows(view.group(index), _within(view, index, request))
        for of_class, row in zip(class_names, numbers, strict=True):
            # A threshold is shown once, since all groups share it.
            own = ["" if blank else text for text, blank in zip(row, shared, strict=True)]
            rows.append([f"{name}: {of_class}", *own])
    return classes._replace(groups=rows, groups_omitted=omitted)


def page(view: View, request: Request) -> Page:
    """A row for each group, with the single numbers that were asked for, or else the usual ones."""
    columns, by = list(request.group_columns or usual_columns(view)), request.sort_groups_by
    per_class = request.sort_by if view.averages else None
    if by is None and per_class is not None and per_class.score.kind == "per_class":
        average = per_class.pooled.averaged(view.usual_average)
        by = Column(str(average), average, None)
        if not any(map(by.is_alias_of, columns)):
            columns.append(by)

    if by is None and per_class is not None:  # a count
        order, rule = ranking.worst_groups(view, per_class), str(per_class)
    else:
        first = by or columns[0]
        order, rule = _ranked(view, first), table.title(view, first, request.format)
    keep_order = by is None and per_class is None
    shown, omitted = _choose(order, request.limit(len(order)), rule, keep_order)

    pooled = [column._replace(name=column.name.pooled) for column in columns]
    names = labels(view.groups, shown, table.room_for_names(request.format))
    rows = [
        _row(name, view.group(index), pooled, _within(view, index, request))
        for index, name in zip(shown, names, strict=True)
    ]
    titles = [table.title(view, column, request.format) for column in columns]
    header = ["group", table.title_of_samples(view), *titles]
    return Page(header, rows, omitted, [_row(OVERALL, view, columns, request)], notes=[])


def _ranked(view: View, by: Column) -> list[int]:
    """The groups with samples, the worst first."""
    filled = view.grouped.filled.tolist()
    order = ranking.worst_first(by.sign * by.of(view).by_group())
    return [group for group in order if filled[group]]


def _choose(order: list[int], limit: int, by: str, keep_order: bool) -> tuple[list[int], str]:
    """The groups to show, and a line on those left out."""
    if (total := len(order)) <= limit:
        return sorted(order) if keep_order else order, ""
    omitted = f"... {total - limit:,} more of {total:,} groups; these are the {limit} worst by {by}"
    return order[:limit], omitted


def _within(view: View, index: int, request: Request) -> Request:
    """The request for one group, whose interval over groups would only be the whole range."""
    baseline = request.baseline
    paired = baseline is not None and baseline.has_groups and baseline.groups == view.groups
    return request._replace(
        columns=[name.pooled for name in request.columns],
        baseline=baseline.group(index) if baseline and paired else None,
        level=request.level if request.resample == "samples" else None,
    )


def _row(name: str, view: View, columns: Sequence[Column], request: Request) -> list[str]:
    row = [name, amount(int(view.num_samples or 0))]
    for column in columns:
        level = request.level if view.has_interval(column.name, request.resample) else None
        [texts] = table.entries(view, [column.name], request._replace(level=level)).values()
        row.append(texts[column.position or 0].strip())
    return row
