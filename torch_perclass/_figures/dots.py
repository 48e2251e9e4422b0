"""Values as dots with their intervals, one row per class, slice or model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._table.cells import Number, printable
from . import figures
from .figures import MAX_TICKS, STYLES, Axes, Figure

_DRAWN = "_perclass_series"  # on each line: what a later result on the same axes must know of it


def series_on(ax: Axes | None) -> list[dict[str, Any]]:
    return [getattr(line, _DRAWN) for line in (ax.lines if ax else []) if hasattr(line, _DRAWN)]


def rows_of_classes(
    ax: Axes | None, texts: list[str], series: int, stripes: bool = True
) -> tuple[Figure, Axes]:
    height = 1.7 + max(0.22, 0.13 * series) * min(len(texts), MAX_TICKS)
    figure, ax = figures.axes(ax, 5.5 + figures.inches(texts), height)
    for row in range(1, len(texts), 2) if stripes and len(texts) <= MAX_TICKS else []:
        ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.08, linewidth=0)
    figures.ticks(ax.yaxis, texts)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    ax.grid(axis="x", alpha=0.3)
    return figure, ax


def draw_dots(
    ax: Axes, values: Tensor, bounds: tuple[Tensor, Tensor] | None, facts: dict[str, Any]
) -> None:
    """Add a series in a style of its own. `finish` gives it its place within the rows."""
    drawn, rows, few = len(series_on(ax)), np.arange(len(values)), len(values) <= MAX_TICKS
    colour, marker = STYLES[drawn % len(STYLES)]
    bars = None
    if bounds is not None:
        low, high = (bound.numpy() for bound in bounds)
        bars = ax.hlines(rows, low, high, color=colour, linewidth=1.4, alpha=0.7 if few else 0.15)
    fill = "white" if drawn // len(STYLES) % 2 else colour
    (line,) = ax.plot(values.numpy(), rows, marker, color=colour, mfc=fill, ms=5 if few else 2)
    # A parsed name would keep the figure from being pickled.
    setattr(line, _DRAWN, facts | {"name": str(facts.get("name")), "line": line, "bars": bars})


def draw_numbers(ax: Axes, numbers: Sequence[Number]) -> None:
    """The cells of a table as the only series."""
    rows = [(number.value, *(number.bounds or [np.nan] * 2)) for number in numbers]
    values, low, high = torch.tensor(rows, dtype=torch.float64, device="cpu").T
    draw_dots(ax, values, (low, high), {})


def finish(ax: Axes, title: str) -> None:
    """Spread all series evenly within the rows, and name them."""
    every = series_on(ax)
    for i, series in enumerate(every):
        line, bars = series["line"], series["bars"]
        y = np.arange(len(line.get_xdata())) + 0.7 * ((i + 0.5) / len(every) - 0.5)
        line.set_ydata(y)
        if bars is not None:
            for path, height in zip(bars.get_paths(), y, strict=True):
                path.vertices[:, 1] = height
    several = every[-1]["result"] > 1
    texts = [_legend_text(series, several) for series in every]
    columns = 2 if several or not figures.is_ours(ax) else 5
    ax.set_title(title, pad=10 + 15 * -(-len(every) // columns))
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": columns}
    lines = [series["line"] for series in every]
    figures.legend(ax, lines, texts, **place, frameon=False, borderpad=0)
    figures.make_room(ax)


def _legend_text(series: dict[str, Any], several: bool) -> str:
    label = series.get("label")
    if label is None and not several:
        return str(series["name"])
    result = f"result {series['result']}" if label is None else printable(str(label))
    return f"{series['name']} ({', '.join(filter(None, [result, series['remark']]))})"
