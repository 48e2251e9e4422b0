"""Figures, axes, legends and ticks in which users' names stay text."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import Any

from .._schema.checks import check_int
from .._table.cells import printable, titled, width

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
