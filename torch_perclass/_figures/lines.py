"""Lines that can be told apart, with their legend."""

from __future__ import annotations

from typing import Any

from .._scoring.names import Name
from .._table.cells import decimals
from . import figures
from .figures import STYLES, Axes

_DASHES = ("-", "--", ":", "-.")

_DRAWN = "_perclass_name"  # on each line: its text in the legend


def draw_line(ax: Axes, x: Any, y: Any, text: str, marked: bool = False, **style: Any) -> Any:
    """Lines go on where those of an earlier call on these axes ended, so all can be told apart."""
    drawn = sum(hasattr(line, _DRAWN) for line in ax.lines)
    colour, marker = STYLES[drawn % len(STYLES)]
    dashes = _DASHES[drawn // len(STYLES) % len(_DASHES)]
    usual: dict[str, Any] = {"color": colour, "linestyle": dashes}
    (line,) = ax.plot(x, y, marker=marker if marked else "", markersize=4, **usual | style)
    setattr(line, _DRAWN, text)
    return line


def legend_entry(text: str, value: float, name: Name, label: str | None) -> str:
    digits = 0 if name.score.kind == "count" else 4 if str(name) == "auroc" else 3
    return figures.labelled(label, f"{text} ({decimals(value, digits)})")


def finish(ax: Axes, title: str, heading: str, corner: str) -> None:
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
