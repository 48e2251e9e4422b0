"""The changes of a comparison as dots with their intervals, one row per class."""

from __future__ import annotations

from ..._scoring.names import Name
from ..._views.comparison import Paired
from ..labels import labels
from . import figures
from .figures import NAME_ROOM, Axes, Figure
from .scores import draw_dots, finish, rows_of_classes


def plot_changes(
    paired: Paired, names: list[Name], max_classes: int | None, ax: Axes | None
) -> Figure:
    view, title = paired.new, "Change by class"
    positions = list(range(total := len(view.classes.indices)))
    if total > (most := figures.limit(max_classes, total)):
        change = paired.change(names[0]).nan_to_num(0).tolist()
        p = paired.p_value(names[0]).nan_to_num(2).tolist()
        clearest = sorted(positions, key=lambda i: (p[i], -abs(change[i])))[:most]
        positions = sorted(clearest, key=change.__getitem__)
        title = f"The {most} clearest changes of {total:,} classes"
    flags = [(paired.direction(name)[positions] != 0).tolist() for name in names]
    texts = labels(view.classes, view.at(positions).classes.indices, NAME_ROOM)
    texts = [f"{text} *" if any(own) else text for text, *own in zip(texts, *flags, strict=True)]
    figure, ax = rows_of_classes(ax, texts, len(names))
    ax.axvline(0, color="0.3", linewidth=0.8)
    for name in names:
        low, high = paired.interval(name)
        facts = {"result": 1, "remark": "", "name": name}
        draw_dots(ax, paired.change(name)[positions], (low[positions], high[positions]), facts)
    level = f"{100 * paired.resampling.level:g}%"
    ax.set_xlabel(f"new minus old, with its {level} interval; * is beyond chance")
    finish(ax, figures.titled(view, title))
    return figure
