"""Figures of the scores and of the matrix. Only this file imports matplotlib."""

from __future__ import annotations

import io
import itertools
import math
from typing import Any

import numpy as np

from .._schema.checks import check_int, level_of
from .._stats import ranking
from .._stats.formulas import divide
from .._stats.scores_view import ScoresView
from .._stats.view import View
from .text import amount, labels, width

try:
    from matplotlib.axes import Axes
    from matplotlib.colors import PowerNorm
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter
except ImportError as error:
    raise ImportError(
        "Plots need matplotlib: install torch_perclass with its [plot] extra, "
        "or run `pip install matplotlib`."
    ) from error

# Okabe and Ito's colours, each with a shape of its own, so none has to be told by hue.
_STYLES = (("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#777777", "v"))
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": 9}
_NAME_ROOM = 28  # terminal columns
_MAX_TICKS = 60


class NotebookFigure(Figure):
    """A figure that pyplot does not know, so it is freed like any object. Notebooks show it."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Figure,), self.__getstate__()  # so the pickle names no private path


def plot(
    view: View,
    names: list[str],
    max_classes: int | None,
    intervals: bool | float | None,
    resample: str,
    ax: Axes | None,
) -> Figure:
    if counts := [name for name in names if view.catalogue.per_class(name).kind == "count"]:
        raise ValueError(f"{counts[0]!r} is a count; expected scores, such as 'recall'.")
    total, title = len(view.classes.indices), "Scores by class"
    positions = list(range(total))
    if total > (limit := _limit(max_classes, total)):
        by = names[0] if len(names) == 1 else view.headline
        positions = ranking.worst_first(ranking.quality(view, by))[:limit]
        title = f"The {limit} worst of {total:,} classes by {by}"
    shown = view.at(positions).to("cpu")
    if intervals is None:
        intervals = resample == "groups" or view.has_interval(names[0], resample)
    level = level_of(intervals)
    bounds = None if level is None else shown.intervals(names, level, resample)

    texts = labels(view.classes, positions, _NAME_ROOM)
    texts = [f"{t} (n={amount(n)})" for t, n in zip(texts, shown["support"].tolist(), strict=True)]
    row_height = max(0.22, 0.13 * len(names))
    figure, ax = _axes(ax, 5.5 + _inches(texts), 1.7 + row_height * min(len(texts), _MAX_TICKS))
    rows, few = np.arange(len(texts)), len(texts) <= _MAX_TICKS
    for i, (name, (colour, marker)) in enumerate(zip(names, itertools.cycle(_STYLES))):
        y = rows + 0.7 * ((i + 0.5) / len(names) - 0.5)
        if bounds is not None:
            low, high = (bound.numpy() for bound in bounds[i])
            ax.hlines(y, low, high, color=colour, linewidth=1.4, alpha=0.7 if few else 0.15)
        size = 5 if few else 2
        ax.plot(shown[name].numpy(), y, marker, color=colour, markersize=size, label=name)
    for row in rows[1::2] if few else []:
        ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.08, linewidth=0)
    _ticks(ax.yaxis, texts)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    ax.set_xlabel("score" if level is None else f"score, with its {100 * level:g}% interval")
    ax.grid(axis="x", alpha=0.3)
    ax.set_title(title, pad=24)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False, borderpad=0)
    return figure


def plot_matrix(view: ScoresView, max_classes: int | None, ax: Axes | None) -> Figure:
    total, multilabel = len(view.classes.indices), view.per_label
    positions, title = list(range(total)), "Confusion matrix"
    if total > (limit := _limit(max_classes, total)):
        positions = _troubled(view, limit)
        title = f"The {limit} {'worst' if multilabel else 'most confused'} of {total:,} classes"
    shown = view.at(positions).to("cpu")
    rows = labels(view.classes, positions, _NAME_ROOM)
    if multilabel:
        columns = ["TN", "FP", "FN", "TP"]
        counts, shares = shown.matrix().flatten(1), shown.normalized("true").flatten(1)
    else:  # shares of the whole class, so that the diagonal is its recall
        columns, counts = rows, shown.matrix()
        shares = divide(counts, shown["support"][:, None])

    numbers = [[amount(n) for n in row] for row in counts.tolist()] if len(rows) <= 25 else []
    digits = max((len(text) for row in numbers for text in row), default=0)
    cell = max(0.07 * digits + 0.12, 0.34 if numbers else 0.16, 2.4 / len(columns))
    across, down = min(len(columns), _MAX_TICKS), min(len(rows), _MAX_TICKS)
    size = (cell * across, (0.3 if multilabel else cell) * down)
    slanted = _inches(columns) > cell
    below = 0.7 * _inches(columns) if slanted else 0
    figure, ax = _axes(ax, size[0] + _inches(rows) + 1.8, max(size[1] + below + 1.1, 3))

    # A square-root scale, or the mistakes would all be too pale to compare.
    norm = PowerNorm(0.5, vmin=0, vmax=1)
    image = ax.imshow(shares.nan_to_num(0).numpy(), cmap="Blues", norm=norm, aspect="auto")
    ticks = [0, 0.01, 0.1, 0.25, 0.5, 1]
    bar = ax.figure.colorbar(image, ax=ax, ticks=ticks, format=PercentFormatter(1, decimals=0))
    bar.set_label("share of the true class")
    for y, texts in enumerate(numbers):
        for x, text in enumerate(texts):
            if text != "0":
                colour = "white" if shares[y, x] > 0.4 else "black"
                ax.text(x, y, text, ha="center", va="center", color=colour, fontsize=8)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    _ticks(ax.xaxis, columns, **slant)
    _ticks(ax.yaxis, rows)
    ax.grid(False)
    ax.set(title=title, xlabel="outcome" if multilabel else "predicted class")
    ax.set_ylabel("label" if multilabel else "true class")
    return figure


def _troubled(view: ScoresView, limit: int) -> list[int]:
    """The classes of the most confused pairs, side by side; then the worst by F1."""
    pairs = [] if view.per_label else ranking.most_confused(view, limit**2)
    confused = [position for pair in pairs for position in pair[:2]]
    worst = ranking.worst_first(ranking.quality(view, "f1"))
    return list(dict.fromkeys(confused + worst))[:limit]


def _limit(max_classes: int | None, total: int) -> int:
    return total if max_classes is None else check_int("max_classes", max_classes, 1)


def _inches(texts: list[str]) -> float:
    return 0.075 * max(map(width, texts))


def _axes(ax: Axes | None, across: float, down: float) -> tuple[Figure, Axes]:
    if ax is None:
        ax = NotebookFigure(figsize=(across, down), layout="constrained").add_subplot()
    figure = ax.figure.figure  # the root, if the axes lie in a subfigure
    return figure, ax


def _ticks(axis: Any, texts: list[str], **style: Any) -> None:
    step = math.ceil(len(texts) / _MAX_TICKS)
    axis.set_ticks(range(0, len(texts), step), texts[::step], **_AS_TEXT, **style)
