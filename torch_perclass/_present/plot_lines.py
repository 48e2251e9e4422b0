"""Plots with a line per class: curves, and a score over the epochs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .._stats.curves_view import CurvesView
from .._stats.formulas import fpr, precision, recall
from .._stats.view import View
from . import figures
from .figures import AS_TEXT, NAME_ROOM, STYLES, Axes, Figure
from .table import decimals
from .text import labels

_DASHES = ("-", "--", ":", "-.")
_GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "zorder": 0}
_DRAWN = "_perclass_name"  # on each line: its text in the legend


def plot_roc(view: CurvesView, max_classes: int | None, ax: Axes | None) -> Figure:
    shown, title, figure, ax = _start(view, "auroc", "ROC", max_classes, ax)
    smallest = 1.0
    for position, text in enumerate(_texts(view, shown, "auroc")):
        counts, _ = shown.at([position]).curve()
        _line(ax, fpr(counts), recall(counts), text)
        smallest = min([smallest, *fpr(counts)[counts.fp > 0][:1].tolist()])
    if shown["auroc"].nanmean() > 0.98 and smallest < 0.01:  # or all would hide in one corner
        ax.set_xscale(
            "symlog",
            linthresh=max(10 ** torch.tensor(smallest).log10().ceil().item(), 1e-6),
            linscale=0.5,
        )
    chance = torch.logspace(-6, 0, 200, device="cpu")
    ax.plot(chance, chance, **_GUIDE)
    ax.set(
        xlim=(0, 1), ylim=(0, 1.01), xlabel="false positive rate (1 - specificity)", ylabel="recall"
    )
    _finish(ax, title, "class (AUROC)")
    return figure


def plot_precision_recall(view: CurvesView, max_classes: int | None, ax: Axes | None) -> Figure:
    shown, title, figure, ax = _start(
        view, "average_precision", "Precision and recall", max_classes, ax
    )
    for position, text in enumerate(_texts(view, shown, "average_precision")):
        counts, _ = shown.at([position]).curve()
        # Each precision holds back to the recall before it, so the area is the average precision.
        values = precision(counts)
        _line(
            ax,
            recall(counts),
            torch.cat([values[1:2], values[1:]]) if len(values) > 1 else values,
            text,
            drawstyle="steps-pre",
        )
    top = min(1.01, 1.05 * ax.dataLim.y1) if ax.dataLim.y1 > 0 else 1.01  # rare classes lie low
    ax.set(xlim=(0, 1.01), ylim=(0, top), xlabel="recall", ylabel="precision")
    _finish(ax, title, "class (average precision)")
    return figure


def plot_calibration(view: CurvesView, bins: int, ax: Axes | None) -> Figure:
    share, claimed, found = view.reliability(bins)
    figure, ax = figures.axes(ax, 7.5, 4.8)
    filled, top = share > 0, not view.options.task.thresholded
    error = decimals(view.calibration_error(bins), 3)[0]
    line = _line(ax, claimed[filled], found[filled], f"error {error}", marked=True)
    starts, heights = [i / bins for i in range(bins)], share.nan_to_num(0).tolist()
    ax.bar(starts, heights, 1 / bins, align="edge", color=line.get_color(), alpha=0.15)
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(
        xlim=(0, 1.01), ylim=(0, 1.01), xlabel="predicted probability" + " of the top class" * top
    )
    ax.set_ylabel(f"share that is {'right' if top else 'positive'} (bars: share of the samples)")
    _finish(ax, "Calibration", "")
    return figure


def plot_history(
    views: Sequence[View], name: str, max_classes: int | None, ax: Axes | None
) -> Figure:
    from matplotlib.ticker import MaxNLocator

    epochs, resolved = range(1, len(views) + 1), [view.resolve(name) for view in views]
    values, last = torch.stack([each.value().double() for each in resolved]), resolved[-1].view
    if resolved[-1].is_single:
        figure, ax = figures.axes(ax, 7.5, 4.8)
        _line(ax, epochs, values, name, marked=len(views) <= 30)
        title = figures.titled(last, name)
    else:
        positions, title = figures.choose(last, max_classes, resolved[-1].name, f"{name} by class")
        texts = _texts(last, last.at(positions), resolved[-1].name)
        figure, ax = figures.axes(ax, 6.5 + figures.inches(texts), 4.8)
        for position, text in zip(positions, texts, strict=True):
            _line(ax, epochs, values[:, position], text, marked=len(views) <= 30)
        if len(positions) < values.shape[1]:
            _line(
                ax,
                epochs,
                values.nanmean(1),
                "mean of all classes",
                color="black",
                linewidth=2.5,
                linestyle="-",
            )
            title += " at the end"
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="evaluation", ylabel=name)
    _finish(ax, title, "" if resolved[-1].is_single else "class (last value)")
    return figure


def _start(
    view: CurvesView, by: str, title: str, max_classes: int | None, ax: Axes | None
) -> tuple[CurvesView, str, Figure, Axes]:
    positions, chosen = figures.choose(view, max_classes, by, title)
    shown = view.at(positions)
    width = 6 + max(1.2, figures.inches(_texts(view, shown, by)))
    return shown, chosen, *figures.axes(ax, width, 4.8)


def _texts(view: View, shown: View, name: str) -> list[str]:
    names = labels(view.classes, shown.classes.indices, NAME_ROOM)
    digits = 0 if view.catalogue.per_class(name).kind == "count" else 4 if name == "auroc" else 3
    return [
        f"{text} ({value})"
        for text, value in zip(names, decimals(shown[name], digits), strict=True)
    ]


def _line(ax: Axes, x: Any, y: Any, text: str, marked: bool = False, **style: Any) -> Any:
    """Lines go on where those of an earlier call on these axes ended, so all can be told apart."""
    drawn = sum(hasattr(line, _DRAWN) for line in ax.lines)
    colour, marker = STYLES[drawn % len(STYLES)]
    usual: dict[str, Any] = {
        "color": colour,
        "linestyle": _DASHES[drawn // len(STYLES) % len(_DASHES)],
    }
    (line,) = ax.plot(x, y, marker=marker if marked else "", markersize=4, **usual | style)
    setattr(line, _DRAWN, text)
    return line


def _finish(ax: Axes, title: str, heading: str) -> None:
    lines = [line for line in ax.lines if hasattr(line, _DRAWN)]
    ax.set_title(title)
    ax.grid(alpha=0.3)
    if len(lines) <= len(STYLES) * len(_DASHES) + 1:  # beyond that, styles repeat
        # The texts are set afterwards, since a legend drops those that start with an underscore.
        legend = ax.legend(
            lines,
            ["x"] * len(lines),
            title=heading,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            title_fontsize=9,
        )
        for text, line in zip(legend.get_texts(), lines, strict=True):
            text.set(text=getattr(line, _DRAWN), **AS_TEXT)
