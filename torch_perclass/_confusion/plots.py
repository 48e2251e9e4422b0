"""Per-class scores as dots with their intervals, and the confusion matrix as a heat map."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from .. import _figures as figures
from .._base import ranking
from .._figures import (
    MAX_TICKS,
    NAME_ROOM,
    Axes,
    Figure,
    draw_dots,
    finish_dots,
    inches,
    rows_of_classes,
    series_on,
)
from .._schema.checks import level_of
from .._scoring.formulas import divide
from .._scoring.names import Name
from .._table.cells import amount, labels, titled

if TYPE_CHECKING:
    from .scores import Scores


def plot(
    result: Scores,
    names: list[Name],
    max_classes: int | None,
    intervals: bool | float | None,
    resample: str | None,
    ax: Axes | None,
    label: str | None,
) -> Figure:
    if counts := [name for name in names if name.score.kind == "count"]:
        raise ValueError(f"{counts[0]!r} is a count; expected scores, such as 'recall'.")
    by = names[0] if len(names) == 1 else result._catalogue.parse(result._headline)
    positions, title = ranking.to_draw(result, max_classes, by, "Scores by class")
    earlier = series_on(ax)
    shown = _same_classes(result, earlier[0]) if earlier else result._at(positions)
    if intervals is None:
        intervals = result._has_interval(names[0], resample)
    level = level_of(intervals)
    bounds = None if level is None else [x[1:] for x in shown._estimates(names, level, resample)]

    texts = labels(result._classes, shown._classes.indices, NAME_ROOM)
    support = shown["support"].tolist()
    if all(series["support"] == support for series in earlier):
        texts = [f"{text} (n={amount(n)})" for text, n in zip(texts, support, strict=True)]
    figure, ax = rows_of_classes(ax, texts, len(names), stripes=not earlier)
    number = 1 + (earlier[-1]["result"] if earlier else 0)
    facts = {"result": number, "remark": result._remark, "support": support, "by": title}
    facts |= {"label": label, "classes": shown._classes.names}
    facts["indices"] = list(shown._classes.indices)
    for i, name in enumerate(names):
        draw_dots(ax, shown._value(name), bounds[i] if bounds else None, facts | {"name": name})
    source = ", ".join(result._resampled(names, resample))
    interval = level and f", with its {100 * level:g}% interval from {source}"
    ax.set_xlabel(f"score{interval or ''}", wrap=True)
    if earlier:  # what differs between the results is in the legend
        title = earlier[0]["by"].removesuffix(f" ({earlier[0]['remark']})")
    finish_dots(ax, title)
    return figure


def _same_classes(result: Scores, first: dict[str, Any]) -> Scores:
    position = {index: place for place, index in enumerate(result._classes.indices)}
    if position.keys() >= set(first["indices"]):
        shown = result._at([position[index] for index in first["indices"]])
        if shown._classes.names == first["classes"]:
            return shown
    raise ValueError(
        f"These axes show the classes {first['classes']!r:.60}, and this result has "
        f"{result._classes.names!r:.60}. Draw it on axes of its own."
    )


def plot_matrix(result: Scores, max_classes: int | None, ax: Axes | None) -> Figure:
    from matplotlib.colors import PowerNorm
    from matplotlib.ticker import PercentFormatter

    total, multilabel = len(result._classes.indices), result._options.task.multilabel
    positions, title = list(range(total)), "Confusion matrix"
    if total > (limit := figures.limit(max_classes, total)):
        positions = _troubled(result, limit)
        title = f"The {limit} {'worst' if multilabel else 'most confused'} of {total:,} classes"
    shown = result._at(positions)
    rows = labels(result._axis, shown._axis.indices, NAME_ROOM)
    if multilabel:
        columns = ["TN", "FP", "FN", "TP"]
        counts = shown.matrix.flatten(1)
        shares = shown.normalized("true").flatten(1)
    else:  # shares of the whole class, so that the diagonal is its recall
        columns, counts = rows, shown.matrix
        if len(shown._classes.indices) < result._options.num_classes:
            others = result._whole_matrix()[indices := list(shown._axis.indices)]
            others[:, indices] = 0
            others = others.sum(1, keepdim=True)
            columns, counts = [*rows, "(all others)"], torch.cat([counts, others], 1)
        shares = divide(counts, counts.sum(1, keepdim=True))

    numbers = [[amount(n) for n in row] for row in counts.tolist()] if len(rows) <= 25 else []
    digits = max((len(text) for row in numbers for text in row), default=0)
    cell = max(0.07 * digits + 0.12, 0.34 if numbers else 0.16, 2.4 / len(columns))
    across, down = min(len(columns), MAX_TICKS), min(len(rows), MAX_TICKS)
    size = (cell * across, (0.3 if multilabel else cell) * down)
    slanted = inches(columns) > cell
    below = 0.7 * inches(columns) if slanted else 0
    figure, ax = figures.axes(ax, size[0] + inches(rows) + 1.8, max(size[1] + below + 1.1, 3))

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
    figures.ticks(ax.xaxis, columns, **figures.SLANTED if slanted else {})
    figures.ticks(ax.yaxis, rows)
    ax.grid(False)
    ax.set_title(titled(title, result._remark))
    ax.set_xlabel("outcome" if multilabel else "predicted class")
    ax.set_ylabel("label" if multilabel else "true class")
    figures.make_room(ax)
    return figure


def _troubled(result: Scores, limit: int) -> list[int]:
    """The positions of the most confused pairs, side by side; then of the worst by F1."""
    pairs = [] if result._options.task.multilabel else result._most_confused(limit**2)
    position = {index: place for place, index in enumerate(result._classes.indices)}
    confused = [position[index] for pair in pairs for index in pair[:2] if index in position]
    worst, _ = ranking.most_troubled(result, result._catalogue.parse("f1"), limit)
    return list(dict.fromkeys(confused + worst))[:limit]
