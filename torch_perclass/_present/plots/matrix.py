"""The confusion matrix as a heat map."""

from __future__ import annotations

import torch

from ..._scoring.formulas import divide
from ..._views import ranking
from ..._views.scores import ScoresView
from ..labels import amount, labels
from . import figures
from .figures import MAX_TICKS, NAME_ROOM, Axes, Figure, inches


def plot_matrix(view: ScoresView, max_classes: int | None, ax: Axes | None) -> Figure:
    from matplotlib.colors import PowerNorm
    from matplotlib.ticker import PercentFormatter

    total, multilabel = len(view.classes.indices), view.per_label
    positions, title = list(range(total)), "Confusion matrix"
    if total > (limit := figures.limit(max_classes, total)):
        positions = _troubled(view, limit)
        title = f"The {limit} {'worst' if multilabel else 'most confused'} of {total:,} classes"
    shown = view.at(positions)
    rows = labels(view.axis, shown.axis.indices, NAME_ROOM)
    if multilabel:
        columns = ["TN", "FP", "FN", "TP"]
        counts = shown.matrix().flatten(1)
        shares = shown.normalized("true").flatten(1)
    else:  # shares of the whole class, so that the diagonal is its recall
        columns, counts = rows, shown.matrix()
        if len(shown.classes.indices) < view.options.num_classes:
            others = shown.mistaken_for_others()[:, None]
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
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    figures.ticks(ax.xaxis, columns, **slant)
    figures.ticks(ax.yaxis, rows)
    ax.grid(False)
    ax.set(title=figures.titled(view, title), xlabel="outcome" if multilabel else "predicted class")
    ax.set_ylabel("label" if multilabel else "true class")
    figures.make_room(ax)
    return figure


def _troubled(view: ScoresView, limit: int) -> list[int]:
    """The positions of the most confused pairs, side by side; then of the worst by F1."""
    pairs = [] if view.per_label else ranking.most_confused(view, limit**2)
    position = {index: place for place, index in enumerate(view.classes.indices)}
    confused = [position[index] for pair in pairs for index in pair[:2] if index in position]
    worst, _ = ranking.most_troubled(view, view.catalogue.parse("f1"), limit)
    return list(dict.fromkeys(confused + worst))[:limit]
