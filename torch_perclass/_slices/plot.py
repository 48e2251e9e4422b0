"""One number per slice, or its change, as a dot with its interval against a line for the whole."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .. import _figures as figures
from .._figures import AS_TEXT, NAME_ROOM, Axes, Figure, draw_numbers, rows_of_classes
from .._schema.checks import check_int
from .._scoring.names import Pick
from .._table.cells import Number, amount, title_of
from .._table.table import OVERALL, Request
from . import columns
from .columns import Value
from .report import key_labels, rows_to_show, sizes_of

if TYPE_CHECKING:
    from .slices import Slices


def plot(
    slices: Slices[Any],
    pick: Pick | None,
    max_slices: int | None,
    level: float | None,
    ax: Axes | None,
) -> Figure:
    if not slices:
        raise ValueError("There are no slices to draw, since there were no rows.")
    whole, is_change = slices._result(None), slices._is_comparison
    tested = slices._tested(pick and [pick])[:1] if is_change else []
    pick = pick or whole._usual_numbers(deciding=True)[0]
    name = title_of(pick, whole._classes, Request().room)
    heading = f"Change in {name} by slice" if is_change else f"{name} by slice"
    limit = None if max_slices is None else check_int("max_slices", max_slices, 1)
    keys, rule = rows_to_show(slices, [pick], None, Request(max_rows=limit, level=level), tested)
    if rule:
        heading += f"\nOf {len(slices):,}, the {rule}"

    [column] = (
        map(columns.of_changes, tested) if is_change else slices._columns([pick], level, keys)
    )
    values = [column.values[key] for key in keys]
    texts = map(
        _label, key_labels(keys, NAME_ROOM), values, (sizes_of(slices, key) for key in keys)
    )
    figure, ax = rows_of_classes(ax, list(texts), series=1)
    draw_numbers(ax, [each.number if each.is_defined else Number(math.nan) for each in values])
    line = ax.axvline(column.values[None].number.value, color="0.3", linewidth=1, linestyle="--")

    interval = f", with its {100 * level:g}% interval" if level and pick.name.has_interval else ""
    if is_change:
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.set_xlabel(f"new minus old{interval}; * is beyond chance", **AS_TEXT)
    else:
        source = interval and f" from {', '.join(whole._resampled([pick.name], None))}"
        ax.set_xlabel(f"{name}{interval}{source}", **AS_TEXT)
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
    figures.legend(ax, [line], [OVERALL], **place, frameon=False, borderpad=0)
    ax.set_title(figures.titled(heading, whole._remark), pad=25, parse_math=False, usetex=False)
    figures.make_room(ax)
    return figure


def _label(text: str, value: Value, sizes: dict[str, int]) -> str:
    size = f"n={amount(sizes['samples'])}"
    if (groups := sizes.get("groups")) is not None:
        size = "1 group" if groups == 1 else f"{groups:,} groups"
    if not value.is_defined:
        return f"{text} ({size}, undefined)"
    return f"{text} ({size}) *" if value.is_flagged else f"{text} ({size})"
