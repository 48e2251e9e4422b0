"""A grid of the images that a model got wrong."""

from __future__ import annotations

import math
from typing import Any

from torch import Tensor

from .._figures import (
    AS_TEXT,
    NAME_ROOM,
    STYLES,
    Axes,
    Figure,
    NotebookFigure,
    inches,
    titled,
)
from .._table.cells import pair_labels
from . import checks, images
from .samples import Row, Samples

_SIDE, _GAP, _LINE, _HEADING = 1.15, 0.14, 0.17, 0.42  # inches
_WIDTH = 11  # inches that a row of the grid may take
_SMALL = 64  # pixels, up to which an image is shown as squares and not smoothed


def plot(samples: Samples, data: Any, among: Tensor, k: int) -> Figure:
    checks.check_length(samples, data)
    rows = samples._most_confident(among, k)
    items = [data[row.sample] for row in rows]
    pictures = [images.image_in(item, row.sample) for item, row in zip(items, rows, strict=True)]
    checks.check_labels(samples, rows, items)

    names = pair_labels(samples._classes, [(row.true, row.predicted) for row in rows], NAME_ROOM)
    captions = [
        (f"#{row.sample}", f"true: {true}", f"predicted: {predicted}")
        for row, (true, predicted) in zip(rows, names, strict=True)
    ]
    heading = titled(_heading(rows, int(among.sum())), samples._remark)
    figure, grid = _grid(len(rows), max([_SIDE, *map(inches, captions)]), heading)
    for ax, picture, caption in zip(grid, images.in_unit_range(pictures), captions, strict=True):
        style = "nearest" if max(picture.shape) <= _SMALL else "antialiased"
        ax.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation=style)
        _write_above(ax, caption)
    return figure


def _heading(rows: list[Row], total: int) -> str:
    if total <= 1:
        return "The only mistake" if total else "No mistakes"
    if total == len(rows):
        return f"All {total} mistakes"
    which = f"first {len(rows)}" if rows[0].margin is None else f"{len(rows)} most confident"
    return f"The {which} of {total:,} mistakes"


def _grid(count: int, cell_width: float, heading: str) -> tuple[Figure, list[Axes]]:
    """The axes are placed by hand, since a layout engine takes seconds for a hundred of them."""
    side = min(cell_width, 1.5 * _SIDE)
    across, down = cell_width + _GAP, side + 3 * _LINE + _GAP
    lines = max(1, math.ceil(count / max(1, int(_WIDTH / across))))
    columns = max(1, math.ceil(count / lines))
    if even := [n for n in range(columns, columns * 2 // 3, -1) if count % n == 0]:
        columns = even[0]  # a full last row looks better
    width = max(columns * across + _GAP, 1.3 * inches([heading]) + 2 * _GAP)
    height = math.ceil(count / columns) * down + _HEADING
    figure = NotebookFigure(figsize=(width, height))
    figure.suptitle(heading, x=_GAP / width, y=1 - _GAP / height, ha="left", fontsize=11)
    grid = []
    for number in range(count):
        line, column = divmod(number, columns)
        left, bottom = _GAP + column * across, height - _HEADING - (line + 1) * down + _GAP
        ax = figure.add_axes((left / width, bottom / height, side / width, side / height))
        ax.set_anchor("NW")
        ax.set_axis_off()
        grid.append(ax)
    return figure, grid


def _write_above(ax: Axes, caption: tuple[str, str, str]) -> None:
    colours = STYLES[-1][0], "black", STYLES[1][0]
    for lines_below, text, colour in zip((2, 1, 0), caption, colours, strict=True):
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        ax.annotate(text, (0, 1), (0, 4 + 11.5 * lines_below), color=colour, **place, **AS_TEXT)
