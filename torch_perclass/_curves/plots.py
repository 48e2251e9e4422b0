"""ROC, precision and recall, and calibration, with a line for each class or group."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .. import _figures as figures
from .._base import ranking
from .._figures import NAME_ROOM, Axes, Figure, draw_line, finish_lines, legend_entry
from .._schema.checks import check_flag
from .._scoring.formulas import fpr, precision, recall
from .._scoring.names import Name, Pick
from .._table.cells import decimals, labels
from .point import OperatingPoint

if TYPE_CHECKING:
    from .curves import Curves

Line = tuple[str, "Curves"]  # a name, and the curves of one class in all groups or in one

_GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "zorder": 0}


def plot_curves(
    result: Curves,
    area: str,
    max_classes: int | None,
    ax: Axes | None,
    label: str | None,
    by_group: bool,
    point: OperatingPoint | None,
    log_fpr: bool | None = None,
) -> Figure:
    """The curves that have this area under them."""
    _check_point(result, point)
    by, is_roc = result._catalogue.parse(area), area == "auroc"
    title = "ROC" if is_roc else "Precision and recall"
    lines, title = _choose_lines(result, by, title, max_classes, by_group)
    lines = [(legend_entry(name, x._value(by).item(), by, label), x) for name, x in lines]
    figure, ax = figures.axes(ax, 6 + max(1.2, figures.inches([text for text, _ in lines])), 4.8)
    if is_roc:
        _draw_roc(ax, lines, point, log_fpr)
    else:
        _draw_precision(ax, lines, point)
    title += "" if point is None else "\nA dot marks the chosen threshold"
    heading = f"{'group' if by_group else 'class'} ({'AUROC' if is_roc else 'average precision'})"
    finish_lines(ax, title, heading, "lower right" if is_roc else "lower left")
    return figure


def _draw_roc(ax: Axes, lines: list[Line], point: OperatingPoint | None, log_fpr: Any) -> None:
    smallest = 1.0
    for text, line in lines:
        counts, _ = line._curve()
        _curve(ax, fpr(counts), recall(counts), text, point and point._place_on(line))
        smallest = min([smallest, *fpr(counts)[counts.fp > 0][:1].tolist()])
    areas = torch.cat([line._plain("auroc") for _, line in lines])
    cornered = areas.nanmean() > 0.98 and smallest < 0.01  # on a linear axis
    if cornered if log_fpr is None else check_flag("log_fpr", log_fpr):
        linear_up_to = 10.0 ** math.ceil(math.log10(smallest))
        ax.set_xscale("symlog", linthresh=min(max(linear_up_to, 1e-6), 0.1), linscale=0.5)
    elif log_fpr is not None:
        ax.set_xscale("linear")
    chance = torch.logspace(-6, 0, 200, device="cpu")
    ax.plot(chance, chance, **_GUIDE)
    ax.set(xlim=(0, 1), ylim=(0, 1.01), ylabel="recall")
    ax.set_xlabel("false positive rate (1 - specificity)")


def _draw_precision(ax: Axes, lines: list[Line], point: OperatingPoint | None) -> None:
    for text, line in lines:
        counts, _ = line._curve()
        # Each precision holds back to the recall before it, so the area is the average precision.
        precisions = precision(counts)
        if len(precisions) > 1:
            precisions[0] = precisions[1]
        # The first point calls nothing positive, so it has no precision that could be marked.
        place = (point and point._place_on(line)) or None
        _curve(ax, recall(counts), precisions, text, place, drawstyle="steps-pre")
    top = min(1.01, 1.05 * ax.dataLim.y1) if ax.dataLim.y1 > 0 else 1.01  # rare classes lie low
    ax.set(xlim=(0, 1.01), ylim=(0, top), xlabel="recall", ylabel="precision")


def plot_calibration(result: Curves, bins: int, ax: Axes | None, label: str | None) -> Figure:
    share, claimed, found = result._reliability(bins)
    figure, ax = figures.axes(ax, 7.5, 4.8)
    filled, top = share > 0, not result._options.task.thresholded
    error = decimals(result.calibration_error(bins).item(), 3)
    text = figures.labelled(label, f"error {error}")
    line = draw_line(ax, claimed[filled], found[filled], text, marked=True)
    starts, heights = [i / bins for i in range(bins)], share.nan_to_num(0).tolist()
    ax.bar(starts, heights, 1 / bins, align="edge", color=line.get_color(), alpha=0.15)
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlim=(0, 1.01), ylim=(0, 1.01))
    ax.set_xlabel("predicted probability of the top class" if top else "predicted probability")
    ax.set_ylabel(f"share that is {'right' if top else 'positive'}\n(bars: share of the samples)")
    finish_lines(ax, "Calibration", "", "upper left")
    return figure


def _choose_lines(
    result: Curves, by: Name, title: str, most: int | None, by_group: bool
) -> tuple[list[Line], str]:
    """The curves to draw, and a title that says which they are."""
    if not check_flag("by_group", by_group):
        positions, title = ranking.to_draw(result, most, by, title)
        shown = result._at(positions)
        shown._warn_if_far_off([Pick(str(by), by)])
        names = labels(result._classes, shown._classes.indices, NAME_ROOM)
        return [(name, result._at([at])) for name, at in zip(names, positions, strict=True)], title
    if len(result._classes.indices) > 1:
        raise ValueError(
            f"by_group=True draws one class, and this result has {len(result._classes.indices):,}. "
            f"Pick one first, as in select({result._classes.names[0]!r:.40})."
        )
    groups = ranking.worst_groups(result, by) or list(result._groups.indices)
    result._warn_if_far_off([Pick(str(by), by._replace(is_group_mean=True))])
    if len(groups) > (limit := figures.limit(most, len(groups))):
        groups, title = groups[:limit], f"The {limit} worst of {len(groups):,} groups by {by}"
    else:
        groups, title = sorted(groups), f"{title} by group"
    names = labels(result._groups, groups, NAME_ROOM)
    if not result._is_scalar:
        title += f" ({labels(result._classes, result._classes.indices, NAME_ROOM)[0]})"
    return [(name, result._group(at)) for name, at in zip(names, groups, strict=True)], title


def _check_point(result: Curves, point: OperatingPoint | None) -> None:
    """A point is an edge of the bins for each class, so it fits curves with the same of both."""
    if point is None:
        return
    if not isinstance(point, OperatingPoint):
        raise TypeError(
            f"point is {point!r:.40}; expected an operating point, such as "
            "curves.at(threshold=0.5) or curves.best()."
        )
    names = [each._with(selection=None)._classes.names for each in (point, result)]
    if names[0] != names[1] or not set(point._classes.indices) & set(result._classes.indices):
        raise ValueError(
            f"point has the classes {point._classes.names!r:.60}, and these curves have "
            f"{result._classes.names!r:.60}. Choose it on curves of the same classes."
        )
    theirs, ours = point._curves._kind.bins, result._kind.bins
    if (theirs.from_logits, theirs.even) != (ours.from_logits, ours.even):
        raise ValueError(
            "point was chosen on another kind of scores than these curves hold. Count both with "
            "the same from_logits and score_range."
        )
    if not np.array_equal(theirs.edges, ours.edges):
        raise ValueError(
            "point was chosen on curves with other bins. Find it on these curves first, as in "
            f"point=curves.at(threshold=point.{point._settings[0]})."
        )


def _curve(ax: Axes, x: Tensor, y: Tensor, text: str, place: int | None, **style: Any) -> None:
    """A line whose point number `place` is marked."""
    colour = draw_line(ax, x, y, text, **style).get_color()
    if place is not None:  # not clipped, since good points lie on the frame
        ax.scatter(x[place], y[place], 70, colour, edgecolors="black", zorder=3, clip_on=False)
