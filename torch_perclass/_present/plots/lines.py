"""Plots with a line per class: curves, and a score over the epochs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._schema.checks import check_flag
from ..._scoring.formulas import fpr, precision, recall
from ..._scoring.names import Name
from ..._views import ranking
from ..._views.curves import CurvesView
from ..._views.point import PointView
from ..._views.view import Resolved, View
from ..labels import labels, printable
from ..table import decimals
from . import figures
from .figures import NAME_ROOM, STYLES, Axes, Figure

Line = tuple[str, CurvesView]  # a name, and the view of one class in all groups or in one

_DASHES = ("-", "--", ":", "-.")
_GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "zorder": 0}
_DRAWN = "_perclass_name"  # on each line: its text in the legend


def plot_roc(
    view: CurvesView,
    max_classes: int | None,
    ax: Axes | None,
    label: str | None,
    log_fpr: bool | None,
    by_group: bool,
    point: PointView | None,
) -> Figure:
    _check_point(view, point)
    by = view.catalogue.parse("auroc")
    lines, title = _choose_lines(view, by, "ROC", max_classes, by_group)
    texts, figure, ax = _start(lines, by, ax, label)
    smallest = 1.0
    for (_, line), text in zip(lines, texts, strict=True):
        counts, _ = line.curve()
        _curve(ax, fpr(counts), recall(counts), text, _place(point, line))
        smallest = min([smallest, *fpr(counts)[counts.fp > 0][:1].tolist()])
    areas = torch.cat([line["auroc"] for _, line in lines])
    cornered = areas.nanmean() > 0.98 and smallest < 0.01  # on a linear axis
    if cornered if log_fpr is None else check_flag("log_fpr", log_fpr):
        linear_up_to = 10.0 ** math.ceil(math.log10(smallest))
        ax.set_xscale("symlog", linthresh=min(max(linear_up_to, 1e-6), 0.1), linscale=0.5)
    elif log_fpr is not None:
        ax.set_xscale("linear")
    chance = torch.logspace(-6, 0, 200, device="cpu")
    ax.plot(chance, chance, **_GUIDE)
    ax.set(
        xlim=(0, 1), ylim=(0, 1.01), xlabel="false positive rate (1 - specificity)", ylabel="recall"
    )
    _finish(ax, _marked(title, point), f"{'group' if by_group else 'class'} (AUROC)", "lower right")
    return figure


def plot_precision_recall(
    view: CurvesView,
    max_classes: int | None,
    ax: Axes | None,
    label: str | None,
    by_group: bool,
    point: PointView | None,
) -> Figure:
    _check_point(view, point)
    by = view.catalogue.parse("average_precision")
    lines, title = _choose_lines(view, by, "Precision and recall", max_classes, by_group)
    texts, figure, ax = _start(lines, by, ax, label)
    for (_, line), text in zip(lines, texts, strict=True):
        counts, _ = line.curve()
        # Each precision holds back to the recall before it, so the area is the average precision.
        precisions = precision(counts)
        if len(precisions) > 1:
            precisions[0] = precisions[1]
        place = _place(point, line)
        if place == 0:  # it calls nothing positive, so it has no precision that could be marked
            place = None
        _curve(ax, recall(counts), precisions, text, place, drawstyle="steps-pre")
    top = min(1.01, 1.05 * ax.dataLim.y1) if ax.dataLim.y1 > 0 else 1.01  # rare classes lie low
    ax.set(xlim=(0, 1.01), ylim=(0, top), xlabel="recall", ylabel="precision")
    heading = f"{'group' if by_group else 'class'} (average precision)"
    _finish(ax, _marked(title, point), heading, "lower left")
    return figure


def plot_calibration(view: CurvesView, bins: int, ax: Axes | None, label: str | None) -> Figure:
    share, claimed, found = view.reliability(bins)
    figure, ax = figures.axes(ax, 7.5, 4.8)
    filled, top = share > 0, not view.options.task.thresholded
    error = decimals(view.calibration_error(bins), 3)[0]
    line = _line(
        ax, claimed[filled], found[filled], figures.labelled(label, f"error {error}"), marked=True
    )
    starts, heights = [i / bins for i in range(bins)], share.nan_to_num(0).tolist()
    ax.bar(starts, heights, 1 / bins, align="edge", color=line.get_color(), alpha=0.15)
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlim=(0, 1.01), ylim=(0, 1.01))
    ax.set_xlabel("predicted probability of the top class" if top else "predicted probability")
    ax.set_ylabel(f"share that is {'right' if top else 'positive'}\n(bars: share of the samples)")
    _finish(ax, "Calibration", "", "upper left")
    return figure


def plot_history(
    views: Sequence[View], name: str, max_classes: int | None, ax: Axes | None, label: str | None
) -> Figure:
    from matplotlib.ticker import MaxNLocator

    epochs, resolved = range(1, len(views) + 1), [view.resolve(name) for view in views]
    values, last = torch.stack([each.value().double() for each in resolved]), resolved[-1].view
    last.warn_if_far_off(resolved[-1:])
    if resolved[-1].is_single:
        figure, ax = figures.axes(ax, 7.5, 4.8)
        _line(ax, epochs, values, figures.labelled(label, printable(name)), marked=len(views) <= 30)
        title = figures.titled(last, printable(name))
    else:
        positions, title = figures.choose(last, max_classes, resolved[-1].name, f"{name} by class")
        names = labels(last.classes, last.at(positions).classes.indices, NAME_ROOM)
        texts = [
            _text(last.at([position]), each, resolved[-1].name, label)
            for position, each in zip(positions, names, strict=True)
        ]
        figure, ax = figures.axes(ax, 6.5 + figures.inches(texts), 4.8)
        for position, text in zip(positions, texts, strict=True):
            _line(ax, epochs, values[:, position], text, marked=len(views) <= 30)
        if len(positions) < values.shape[1]:
            text = figures.labelled(label, "mean of all classes")
            _line(ax, epochs, values.nanmean(1), text, color="black", linewidth=2.5, linestyle="-")
            title = f"{title}\nat the last evaluation"
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("evaluation")
    ax.set_ylabel(printable(name), parse_math=False)
    _finish(ax, title, "" if resolved[-1].is_single else "class (last value)", "best")
    return figure


def _choose_lines(
    view: CurvesView, by: Name, title: str, most: int | None, by_group: bool
) -> tuple[list[Line], str]:
    """The curves to draw, and a title that says which they are."""
    if not check_flag("by_group", by_group):
        positions, title = figures.choose(view, most, by, title)
        shown = view.at(positions)
        shown.warn_if_far_off([Resolved(shown, by)])
        names = labels(view.classes, shown.classes.indices, NAME_ROOM)
        return [(name, view.at([at])) for name, at in zip(names, positions, strict=True)], title
    if len(view.classes.indices) > 1:
        raise ValueError(
            f"by_group=True draws one class, and this result has {len(view.classes.indices):,}. "
            f"Pick one first, as in select({view.classes.names[0]!r:.40})."
        )
    groups = ranking.worst_groups(view, by) or list(view.groups.indices)
    view.warn_if_far_off([Resolved(view, by._replace(is_group_mean=True))])
    if len(groups) > (limit := figures.limit(most, len(groups))):
        groups, title = groups[:limit], f"The {limit} worst of {len(groups):,} groups by {by}"
    else:
        groups, title = sorted(groups), f"{title} by group"
    names = labels(view.groups, groups, NAME_ROOM)
    if not view.scalar:
        title += f" ({labels(view.classes, view.classes.indices, NAME_ROOM)[0]})"
    return [(name, view.group(at)) for name, at in zip(names, groups, strict=True)], title


def _check_point(view: CurvesView, point: PointView | None) -> None:
    """A point is an edge of the bins for each class, so it fits curves with the same of both."""
    if point is None:
        return
    names = [each.showing(None).classes.names for each in (point, view)]
    if names[0] != names[1] or not set(point.classes.indices) & set(view.classes.indices):
        raise ValueError(
            f"point has the classes {point.classes.names!r:.60}, and these curves have "
            f"{view.classes.names!r:.60}. Choose it on curves of the same classes."
        )
    theirs, ours = point.curves.kind.bins, view.kind.bins
    if (theirs.from_logits, theirs.even) != (ours.from_logits, ours.even):
        raise ValueError(
            "point was chosen on another kind of scores than these curves hold. Count both with "
            "the same from_logits and score_range."
        )
    if not np.array_equal(theirs.edges, ours.edges):
        raise ValueError(
            "point was chosen on curves with other bins. Find it on these curves first, as in "
            f"point=curves.at(threshold=point.{point.settings[0]})."
        )


def _place(point: PointView | None, line: CurvesView) -> int | None:
    return None if point is None else point.place_on(line)


def _marked(title: str, point: PointView | None) -> str:
    return title if point is None else f"{title}\nA dot marks the chosen threshold"


def _start(
    lines: list[Line], by: Name, ax: Axes | None, label: str | None
) -> tuple[list[str], Figure, Axes]:
    texts = [_text(line, name, by, label) for name, line in lines]
    return texts, *figures.axes(ax, 6 + max(1.2, figures.inches(texts)), 4.8)


def _text(line: View, name: str, score: Name, label: str | None) -> str:
    """A line's entry in the legend, from the view of its one class."""
    digits = 4 if str(score) == "auroc" else 3
    if score.score.kind == "count":
        digits = 0
    return figures.labelled(label, f"{name} ({decimals(line.value(score), digits)[0]})")


def _curve(ax: Axes, x: Tensor, y: Tensor, text: str, place: int | None, **style: Any) -> None:
    """A line whose point number `place` is marked."""
    colour = _line(ax, x, y, text, **style).get_color()
    if place is not None:  # not clipped, since good points lie on the frame
        ax.scatter(x[place], y[place], 70, colour, edgecolors="black", zorder=3, clip_on=False)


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


def _finish(ax: Axes, title: str, heading: str, corner: str) -> None:
    """A user's figure has no room beside the axes, so there the legend goes into a corner."""
    lines = [line for line in ax.lines if hasattr(line, _DRAWN)]
    ax.set_title(title, parse_math=False)
    ax.grid(alpha=0.3)
    if len(lines) <= len(STYLES) * len(_DASHES) + 1:  # beyond that, styles repeat
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        place = beside if figures.is_ours(ax) else {"loc": corner}
        texts = [getattr(line, _DRAWN) for line in lines]
        figures.legend(ax, lines, texts, title=heading, title_fontsize=9, **place)
    figures.make_room(ax)
