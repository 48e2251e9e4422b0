"""What all plots share. It is imported only when one is drawn, since it needs matplotlib."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._schema.checks import check_int
from ._scoring.names import Name
from ._table.cells import Number, decimals, printable, titled, width

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import TightLayoutEngine
except ImportError as error:
    raise ImportError(
        "Plots need matplotlib: install torch_perclass with its [plot] extra, "
        "or run `pip install matplotlib`."
    ) from error

__all__ = ["Axes", "Figure", "titled"]

# Okabe and Ito's colours, each with a shape of its own, so none has to be told by hue.
STYLES = (("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#777777", "v"))
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": 9}
SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
NAME_ROOM = 28  # terminal columns
MAX_TICKS = 60


class NotebookFigure(Figure):
    """A figure that pyplot does not know, so it is freed like any object. Notebooks show it."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Figure,), self.__getstate__()  # so the pickle names no private path


def limit(max_classes: int | None, total: int) -> int:
    return total if max_classes is None else check_int("max_classes", max_classes, 1)


def inches(texts: Sequence[str]) -> float:
    return 0.075 * max(map(width, texts))


def axes(ax: Axes | None, across: float, down: float) -> tuple[Figure, Axes]:
    if ax is None:
        ax = NotebookFigure(figsize=(across, down), layout="constrained").add_subplot()
    figure = ax.figure.figure  # the root, if the axes lie in a subfigure
    return figure, ax


def is_ours(ax: Axes) -> bool:
    """Whether the figure was sized for this plot, with room for a legend beside the axes."""
    return isinstance(ax.figure, NotebookFigure)


def make_room(ax: Axes) -> None:
    """Widen the margins of a user's figure if text would be cut off, or run into other axes.

    A figure with a layout engine, or with axes that were placed by hand, is left as it is.
    """
    figure = ax.figure
    if not isinstance(figure, Figure) or figure.get_layout_engine() is not None:
        return
    if any(each.get_subplotspec() is None for each in figure.axes):
        return
    boxes = [each.get_tightbbox() for each in figure.axes if each.get_visible()]
    drawn = [box for box in boxes if box is not None]
    inside = all(figure.bbox.contains(*corner) for box in drawn for corner in box.corners())
    if not inside or any(box.count_overlaps(drawn) > 1 for box in drawn):
        TightLayoutEngine().execute(figure)


def labelled(label: str | None, text: str) -> str:
    return text if label is None else f"{printable(str(label))}: {text}"


def legend(ax: Axes, lines: Sequence[Any], texts: Sequence[str], **style: Any) -> None:
    # The texts are set afterwards, since a legend drops those that start with an underscore.
    drawn = ax.legend(lines, ["x"] * len(lines), **style)
    for entry, line, text in zip(drawn.get_texts(), lines, texts, strict=True):
        line.set_label(text)  # for a legend of the user's own
        entry.set(text=text, **AS_TEXT)


def ticks(axis: Any, texts: Sequence[str], **style: Any) -> None:
    step = math.ceil(len(texts) / MAX_TICKS)
    axis.set_ticks(range(0, len(texts), step), texts[::step], **AS_TEXT, **style)


# Values as dots with their intervals, one row per class, slice or model

_SERIES = "_perclass_series"  # on each line: what a later result on the same axes must know of it


def series_on(ax: Axes | None) -> list[dict[str, Any]]:
    return [getattr(line, _SERIES) for line in (ax.lines if ax else []) if hasattr(line, _SERIES)]


def rows_of_classes(
    ax: Axes | None, texts: list[str], series: int, stripes: bool = True
) -> tuple[Figure, Axes]:
    height = 1.7 + max(0.22, 0.13 * series) * min(len(texts), MAX_TICKS)
    figure, ax = axes(ax, 5.5 + inches(texts), height)
    for row in range(1, len(texts), 2) if stripes and len(texts) <= MAX_TICKS else []:
        ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.08, linewidth=0)
    ticks(ax.yaxis, texts)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    ax.grid(axis="x", alpha=0.3)
    return figure, ax


def draw_dots(
    ax: Axes, values: Tensor, bounds: tuple[Tensor, Tensor] | None, facts: dict[str, Any]
) -> None:
    """Add a series in a style of its own. `finish_dots` gives it its place within the rows."""
    drawn, rows, few = len(series_on(ax)), np.arange(len(values)), len(values) <= MAX_TICKS
    colour, marker = STYLES[drawn % len(STYLES)]
    bars = None
    if bounds is not None:
        low, high = (bound.numpy() for bound in bounds)
        bars = ax.hlines(rows, low, high, color=colour, linewidth=1.4, alpha=0.7 if few else 0.15)
    fill = "white" if drawn // len(STYLES) % 2 else colour
    (line,) = ax.plot(values.numpy(), rows, marker, color=colour, mfc=fill, ms=5 if few else 2)
    # A parsed name would keep the figure from being pickled.
    setattr(line, _SERIES, facts | {"name": str(facts.get("name")), "line": line, "bars": bars})


def draw_numbers(ax: Axes, numbers: Sequence[Number]) -> None:
    """The cells of a table as the only series."""
    rows = [(number.value, *(number.bounds or [np.nan] * 2)) for number in numbers]
    values, low, high = torch.tensor(rows, dtype=torch.float64, device="cpu").T
    draw_dots(ax, values, (low, high), {})


def finish_dots(ax: Axes, title: str) -> None:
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
    columns = 2 if several or not is_ours(ax) else 5
    ax.set_title(title, pad=10 + 15 * -(-len(every) // columns))
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": columns}
    lines = [series["line"] for series in every]
    legend(ax, lines, texts, **place, frameon=False, borderpad=0)
    make_room(ax)


def _legend_text(series: dict[str, Any], several: bool) -> str:
    label = series.get("label")
    if label is None and not several:
        return str(series["name"])
    result = f"result {series['result']}" if label is None else printable(str(label))
    return f"{series['name']} ({', '.join(filter(None, [result, series['remark']]))})"


# Lines that can be told apart, with their legend

_DASHES = ("-", "--", ":", "-.")

_LEGEND_TEXT = "_perclass_name"  # on each line: its text in the legend


def draw_line(ax: Axes, x: Any, y: Any, text: str, marked: bool = False, **style: Any) -> Any:
    """Lines go on where those of an earlier call on these axes ended, so all can be told apart."""
    drawn = sum(hasattr(line, _LEGEND_TEXT) for line in ax.lines)
    colour, marker = STYLES[drawn % len(STYLES)]
    dashes = _DASHES[drawn // len(STYLES) % len(_DASHES)]
    usual: dict[str, Any] = {"color": colour, "linestyle": dashes}
    (line,) = ax.plot(x, y, marker=marker if marked else "", markersize=4, **usual | style)
    setattr(line, _LEGEND_TEXT, text)
    return line


def legend_entry(text: str, value: float, name: Name, label: str | None) -> str:
    digits = 0 if name.score.kind == "count" else 4 if str(name) == "auroc" else 3
    return labelled(label, f"{text} ({decimals(value, digits)})")


def finish_lines(ax: Axes, title: str, heading: str, corner: str) -> None:
    """A user's figure has no room beside the axes, so there the legend goes into a corner."""
    lines = [line for line in ax.lines if hasattr(line, _LEGEND_TEXT)]
    ax.set_title(title, parse_math=False)
    ax.grid(alpha=0.3)
    if len(lines) <= len(STYLES) * len(_DASHES) + 1:  # beyond that, styles repeat
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        place = beside if is_ours(ax) else {"loc": corner}
        texts = [getattr(line, _LEGEND_TEXT) for line in lines]
        legend(ax, lines, texts, title=heading, title_fontsize=9, **place)
    make_room(ax)
