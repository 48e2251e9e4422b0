"""A plot over several results."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .curves import Curves
from .result import Result, view_of
from .scores import Scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_history(
    results: Iterable[Scores] | Iterable[Curves],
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
        results: `Scores` or `Curves` of the same classes, the oldest first.
        name: A per-class score, or a single one such as "macro/f1" or "recall/cat".
        max_classes: Of more classes than this, the worst in the last result are drawn.
        ax: As in `Scores.plot`.
        label: Names this run in the legend, beside others on the same axes.
    """
    from .._present.plots import lines

    given: list[Any] = [] if isinstance(results, Result) else list(results)
    if not given or not all(isinstance(result, Result) for result in given):
        raise TypeError(f"results is {results!r:.60}; expected a list of Scores or of Curves.")
    views = [view_of(result).on_cpu for result in given]
    for number, view in enumerate(views):
        if view.classes.names != views[0].classes.names:
            raise ValueError(
                f"Result {number} has the classes {view.classes.names!r:.60}; expected those of "
                f"the first, {views[0].classes.names!r:.60}."
            )
    return lines.plot_history(views, name, max_classes, ax, label)
