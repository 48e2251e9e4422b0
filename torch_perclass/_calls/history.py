"""A plot over several results."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch

from .._base import ranking
from .._base.grouped import Grouped
from .._confusion.scores import Scores
from .._curves.curves import Curves
from .._inputs.slices import NO_VALUE
from .._slices.report import key_labels
from .._slices.slices import Slices
from .._table.cells import labels, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_history(
    results: Iterable[Scores] | Iterable[Curves] | Slices[Scores] | Slices[Curves],
    name: str = "recall",
    *,
    max_classes: int | None = 10,
    ax: Axes | None = None,
    label: str | None = None,
) -> Figure:
    """Draw a line per class over a sequence of results, and return the figure. Needs matplotlib.

    >>> epochs = [Scores.from_matrix([[hits, 4 - hits], [1, 3]]) for hits in (1, 3, 4)]
    >>> plot_history(epochs, "recall").savefig("history.png")

    Args:
        results: `Scores` or `Curves` of the same classes, the oldest first, or their `Slices`, such
            as weeks.
        name: A per-class score, or a single one such as "macro/f1" or "recall/cat".
        max_classes: Of more classes than this, the worst in the last result are drawn. Of slices,
            they are those that `worst` lists first.
        ax: As in `Scores.plot`.
        label: Names this run in the legend, beside others on the same axes.
    """
    slices = results if isinstance(results, Slices) else None
    given: list[Any] = [] if isinstance(results, Grouped) else list(results)
    given = given if slices is None else [slices[key] for key in _in_time(slices)]
    if not given or not all(isinstance(result, Grouped) for result in given):
        raise TypeError(
            f"results is {results!r:.60}; expected a list or Slices of Scores or Curves."
        )
    for number, result in enumerate(given):
        if result.class_names != given[0].class_names:
            raise ValueError(
                f"Result {number} has the classes {result.class_names!r:.60}; expected those of "
                f"the first, {given[0].class_names!r:.60}."
            )
    return _plot([result._on_cpu for result in given], slices, name, max_classes, ax, label)


def _in_time(slices: Slices[Any]) -> list[Any]:
    keys = [key for key in slices if key != NO_VALUE]
    is_one_column = all(isinstance(key, str) for key in keys)
    if not is_one_column or not (slices._parts.is_ordered or all(map(str.isdecimal, keys))):
        raise ValueError(
            f"The slices {keys!r:.60} have no order in time. Slice by one column of dates, whole "
            "numbers or ordered categories. For other slices, use their plot()."
        )
    return keys


def _plot(
    results: list[Grouped],
    slices: Slices[Any] | None,
    name: str,
    max_classes: int | None,
    ax: Axes | None,
    label: str | None,
) -> Figure:
    from matplotlib.ticker import MaxNLocator

    from .. import _figures as figures
    from .._figures import draw_line, finish_lines, legend_entry

    scoped = [result._scoped(name) for result in results]
    values = torch.stack([pick.of(own._value(pick.name)).double() for own, _, pick in scoped])
    (last, _, pick), marked = scoped[-1], len(results) <= 30
    epochs = range(1, len(results) + 1) if slices is None else range(len(results))
    across = 6.5 if slices is None else min(12, max(6.5, 0.2 * len(results)))  # for their names
    last._warn_if_far_off([pick])
    if pick.is_single:
        figure, ax = figures.axes(ax, across + 1, 4.8)
        draw_line(ax, epochs, values, figures.labelled(label, printable(name)), marked)
        title = figures.titled(printable(name), last._remark)
    else:
        positions, title = ranking.to_draw(last, max_classes, pick.name, f"{name} by class")
        if slices is not None and len(positions) < values.shape[1]:
            worst = dict.fromkeys(own for (_, own), _ in slices.worst(None, name))
            positions = [last.class_names.index(own) for own in list(worst)[: len(positions)]]
            title = f"The {len(positions)} of {values.shape[1]:,} classes with the worst slices"
        names = labels(last._classes, last._at(positions)._classes.indices, figures.NAME_ROOM)
        texts = [
            legend_entry(each, values[-1, position].item(), pick.name, label)
            for position, each in zip(positions, names, strict=True)
        ]
        figure, ax = figures.axes(ax, across + figures.inches(texts), 4.8)
        for position, text in zip(positions, texts, strict=True):
            draw_line(ax, epochs, values[:, position], text, marked)
        if len(positions) < values.shape[1]:
            text = figures.labelled(label, "mean of all classes")
            draw_line(
                ax, epochs, values.nanmean(1), text, color="black", linewidth=2.5, linestyle="-"
            )
            title += "\nat the last evaluation" * (slices is None)
    if slices is None:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set_xlabel("evaluation")
    else:
        figures.ticks(ax.xaxis, key_labels(_in_time(slices), figures.NAME_ROOM), **figures.SLANTED)
    ax.set_ylabel(printable(name), parse_math=False)
    finish_lines(ax, title, "" if pick.is_single else "class (last value)", "best")
    return figure
