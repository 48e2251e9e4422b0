"""The table of `Slices`, as a report and as rows of plain values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._schema.classes import Classes
from .._views.columns import Column
from .._views.slices import Cell, Key, Row, Sliced, SlicedResults
from . import table
from .export import escaped
from .labels import amount, first_few, labels
from .render import Note, Page, render
from .report import left_out
from .table import OVERALL, Request


def report(
    sliced: SlicedResults, columns: list[Column], sort_by: Column | None, request: Request
) -> str:
    whole = sliced.whole
    keys, omitted = rows_to_show(sliced, columns, sort_by, request)
    rows = [sliced.row(key, columns, request.level) for key in (*keys, None)]
    names = [*key_labels(keys, table.room_for_names(request.format)), OVERALL]
    by_column = zip(*(row.cells for row in rows), strict=True)
    texts = [_texts(*each, request.digits) for each in zip(columns, by_column, strict=True)]
    *lines, overall = (
        [name, *sizes(row), *entries]
        for name, row, *entries in zip(names, rows, *texts, strict=True)
    )

    notes = [_stand_ins(names, rows), left_out(whole)]
    if any(column.averages_classes for column in columns):
        *own, every = (row.classes for row in rows)
        fewer = [name for name, count in zip(names, own, strict=False) if 0 < count < every]
        notes.append(("Some classes are missing from the averages of", first_few(fewer)))
    if len(whole.classes.indices) < whole.options.num_classes and not whole.scalar:
        unselected = [each.title for each in columns if each.name.score.kind == "overall"]
        notes.append((f"Over all {whole.options.num_classes:,} classes", unselected))
    if request.level and any(column.has_interval for column in columns):
        notes.append(("Intervals", [f"{100 * request.level:g}%", resampling(sliced)]))
    titles = [table.title(whole, column, request.format) for column in columns]
    page = Page([*header(sliced), *titles], lines, omitted, [overall], notes)
    return render(page, request.format)


def resampling(sliced: SlicedResults) -> str:
    return f"resampling {sliced.noun}s"


def rows_to_show(
    sliced: Sliced, columns: list[Column], sort_by: Column | None, request: Request
) -> tuple[list[Key], str]:
    """The slices of a table, and a line on those left out."""
    limit = request.limit(total := len(sliced.keys))
    if sort_by is None and total <= limit:
        return sliced.keys, ""
    # A slice that is bad in any score is shown. Counts are on another scale.
    scores = [column for column in columns if column.has_interval] or columns[:1]
    keys, rule = worst_of(sliced, scores if sort_by is None else [sort_by], limit, request)
    omitted = f"... {total - limit:,} more of {total:,} slices; these are the {rule}"
    return keys, omitted if total > limit else ""


def worst_of(
    sliced: Sliced, by: list[Column], limit: int, request: Request
) -> tuple[list[Key], str]:
    """The worst slices, and words for them, as in "30 worst by accuracy"."""
    titles = " or ".join(table.title(sliced.whole, column, request.format) for column in by)
    rule = f"{limit} worst by {titles}"
    if any(column.has_interval for column in by):
        rule += ", allowing for chance"
    return [key for key, _ in sliced.ranked(by, request.level)[:limit]], rule


def key_labels(keys: Sequence[Key], room: int | None) -> list[str]:
    """The keys made fit to show, as "Oslo" or "site: Oslo"."""
    names = tuple(key if isinstance(key, str) else ": ".join(key) for key in keys)
    return labels(Classes(range(len(names)), names), range(len(names)), room)


def header(sliced: Sliced) -> list[str]:
    """The titles of the columns that every table of slices starts with."""
    whole = sliced.whole
    titles = [f"slice ({whole.remark})" if whole.remark else "slice", table.title_of_samples(whole)]
    return [*titles, "groups"] if sliced.has_groups else titles


def sizes(row: Row) -> list[str]:
    return [amount(count) for count in (row.samples, row.groups) if count is not None]


def as_tensors(cells: Sequence[Cell]) -> Tensor:
    """The values, the lower bounds and the upper bounds."""
    return torch.tensor([cell[:3] for cell in cells], dtype=torch.float64, device="cpu").T


def _texts(column: Column, cells: Sequence[Cell], digits: int) -> list[str]:
    if column.name.score.kind == "count":
        return [amount(cell.value) for cell in cells]
    values, *bounds = as_tensors(cells)
    doubt = values.new_tensor([cell.doubt for cell in cells]).unbind(1)
    texts = table.values_or_ranges(values, doubt, digits)
    return table.side_by_side([texts, table.brackets(bounds, digits)])


def _stand_ins(names: list[str], rows: list[Row]) -> Note:
    """The slices in which a number is shown for a 0/0, as their own results give it."""
    filled = [
        name
        for name, row in zip(names, rows, strict=True)
        if any(not (cell.is_defined or math.isnan(cell.value)) for cell in row.cells)
    ]
    return "A value only stands in for 0/0 in", first_few(filled)


def to_rows(
    sliced: Sliced, columns: list[Column], level: float | None, escape_formulas: bool
) -> list[dict[str, Any]]:
    rows = []
    for key in (None, *sliced.keys):
        row = sliced.row(key, columns, level)
        values = row_start(sliced, row, escape_formulas)
        for column, cell in zip(columns, row.cells, strict=True):
            values[column.title] = cell.value
            if level is not None and column.has_interval:
                values |= {f"{column.title}_low": cell.low, f"{column.title}_high": cell.high}
        rows.append(values)
    return rows


def row_start(sliced: Sliced, row: Row, escape_formulas: bool) -> dict[str, Any]:
    """The entries that say which slice a row is about. The whole has None as its slice."""
    has_columns = bool(sliced.keys) and isinstance(sliced.keys[0], tuple)
    fields = ("column", "slice") if has_columns else ("slice",)
    values: dict[str, Any] = dict.fromkeys(fields)
    if row.key is not None:
        texts = escaped([row.key] if isinstance(row.key, str) else row.key, escape_formulas)
        values.update(zip(fields, texts, strict=True))
    values["samples"] = row.samples
    return values if row.groups is None else values | {"groups": row.groups}
