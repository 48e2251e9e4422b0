"""Dots with their intervals: each class's change, or each model of a leaderboard."""

from __future__ import annotations

from collections.abc import Mapping

from .. import _figures as figures
from .._figures import (
    NAME_ROOM,
    Axes,
    Figure,
    draw_dots,
    draw_numbers,
    finish_dots,
    rows_of_classes,
)
from .._scoring.names import Name
from .._table.cells import labels, labels_for
from .leaderboard import Standing
from .pair import Pair


def plot(pair: Pair, names: list[Name], max_classes: int | None, ax: Axes | None) -> Figure:
    classes, changes, title = pair.new._classes, list(map(pair.tested, names)), "Change by class"
    positions = list(range(total := len(classes.indices)))
    if total > (most := figures.limit(max_classes, total)):
        size, p = changes[0].size.nan_to_num(0).tolist(), changes[0].p.nan_to_num(2).tolist()
        clearest = sorted(positions, key=lambda i: (p[i], -abs(size[i])))[:most]
        positions = sorted(clearest, key=size.__getitem__)
        title = f"The {most} clearest changes of {total:,} classes"
    flags = [(change.found[positions] != 0).tolist() for change in changes]
    texts = labels(classes, [classes.indices[at] for at in positions], NAME_ROOM)
    texts = [f"{text} *" if any(own) else text for text, *own in zip(texts, *flags, strict=True)]
    figure, ax = rows_of_classes(ax, texts, len(names))
    ax.axvline(0, color="0.3", linewidth=0.8)
    for change in changes:
        (low, high), facts = change.interval, {"result": 1, "remark": "", "name": change.name}
        draw_dots(ax, change.size[positions], (low[positions], high[positions]), facts)
    level = f"{100 * pair.resampling.level:g}%"
    ax.set_xlabel(f"new minus old, with its {level} interval; * is beyond chance")
    finish_dots(ax, figures.titled(title, pair.new._remark))
    return figure


def plot_board(
    standings: Mapping[str, Standing], name: str, level: float, ax: Axes | None
) -> Figure:
    texts, rows = labels_for(list(standings), NAME_ROOM), list(standings.values())
    texts = [text if row.beaten_by else f"{text} *" for text, row in zip(texts, rows, strict=True)]
    figure, ax = rows_of_classes(ax, texts, series=1)
    draw_numbers(ax, [row.number for row in rows])
    ax.set_xlabel(f"{name}, with its {100 * level:g}% interval", **figures.AS_TEXT)
    ax.set_title(
        "Leaderboard\n* No other model beats it beyond chance, in paired tests", fontsize=10
    )
    figures.make_room(ax)
    return figure
