"""One number per slice, or its change, as a dot with its interval against a line for the whole."""

from __future__ import annotations

import math

from ..._schema.checks import check_int
from ..._views.columns import Column
from ..._views.sliced_comparison import SlicedComparison
from ..._views.slices import Cell, Row, Sliced, SlicedResults
from ..labels import amount
from ..slices import as_tensors, key_labels, resampling, worst_of
from ..table import OVERALL, Request, title
from . import figures
from .figures import AS_TEXT, NAME_ROOM, Axes, Figure
from .scores import draw_dots, rows_of_classes


def plot(
    sliced: Sliced, column: Column, max_slices: int | None, level: float | None, ax: Axes | None
) -> Figure:
    keys, name = sliced.keys, title(sliced.whole, column, "text")
    if not keys:
        raise ValueError("There are no slices to draw, since there were no rows.")
    is_change = isinstance(sliced, SlicedComparison)
    heading = f"Change in {name} by slice" if is_change else f"{name} by slice"
    if max_slices is not None and len(keys) > check_int("max_slices", max_slices, 1):
        keys, rule = worst_of(sliced, [column], max_slices, Request(level=level))
        heading += f"\nOf {len(sliced.keys):,}, the {rule}"

    rows = [sliced.row(key, [column], level) for key in keys]
    figure, ax = rows_of_classes(ax, list(map(_label, key_labels(keys, NAME_ROOM), rows)), series=1)
    cells = [row.cells[0] if row.cells[0].is_defined else Cell(math.nan) for row in rows]
    values, low, high = as_tensors(cells)
    draw_dots(ax, values, (low, high), {})
    overall = sliced.row(None, [column], None).cells[0].value
    line = ax.axvline(overall, color="0.3", linewidth=1, linestyle="--")
    if is_change:
        ax.axvline(0, color="0.3", linewidth=0.8)

    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
    figures.legend(ax, [line], [OVERALL], **place, frameon=False, borderpad=0)
    ax.set_title(figures.titled(sliced.whole, heading), pad=25, parse_math=False, usetex=False)
    ax.set_xlabel(_axis_label(sliced, name, level if column.has_interval else None), **AS_TEXT)
    figures.make_room(ax)
    return figure


def _label(text: str, row: Row) -> str:
    cell, size = row.cells[0], f"n={amount(row.samples)}"
    if row.groups is not None:
        size = "1 group" if row.groups == 1 else f"{row.groups:,} groups"
    if not cell.is_defined:
        return f"{text} ({size}, undefined)"
    return f"{text} ({size}) *" if cell.is_flagged else f"{text} ({size})"


def _axis_label(sliced: Sliced, name: str, level: float | None) -> str:
    interval = "" if level is None else f", with its {100 * level:g}% interval"
    if isinstance(sliced, SlicedResults):
        return name if level is None else f"{name}{interval} from {resampling(sliced)}"
    return f"new minus old{interval}; * is beyond chance"
