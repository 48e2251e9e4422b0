"""A comparison of two models as a report and as rows."""

from __future__ import annotations

import math
from typing import Any

from .._stats.paired import Paired
from . import export, table
from .render import Page, render
from .report import unlike
from .table import Request, brackets, decimals
from .text import labels


def report(paired: Paired, request: Request, by: str, changed_only: bool) -> str:
    request.check()
    view, level = paired.new, f"{100 * paired.request.level:g}%"
    if not view.catalogue.is_single(by):
        raise ValueError(
            f"by is {by!r}; expected a single number, such as 'macro/f1' or 'accuracy'."
        )
    found = [
        (name, at) for name in request.columns for at in _order(paired, name, request, changed_only)
    ]
    shown = found[: request.limit(len(found))]
    numbers = []
    for name in request.columns:
        if positions := [position for score, position in shown if score == name]:
            numbers += _numbers(paired, name, positions, request.digits)
    overall = [
        _numbers(paired, name, None, request.digits)[0] for name in dict.fromkeys([by, "accuracy"])
    ]

    header = ["score", "old", "new", "change", f"{level} interval", "p"]
    room = table.name_room(request, [header, *numbers, *overall])
    names = labels(view.classes, [view.classes.indices[position] for _, position in shown], room)
    notes = [
        ("Paired over", [f"{paired.groups:,} groups"]),
        ("Adjusted for the number of classes", ["the p-values", "not the intervals"] * bool(shown)),
        unlike(view, paired.old),
    ]
    page = Page(
        [f"class ({view.remark})" if view.remark else "class", *header],
        [[name, *row] for name, row in zip(names, numbers, strict=True)],
        f"... and {len(found) - len(shown):,} more" * (len(found) > len(shown)),
        [["overall", *row] for row in overall],
        notes,
        lead=_verdict(paired, request.columns, by),
    )
    return render(page, request.format)


def _verdict(paired: Paired, columns: list[str], by: str) -> list[str]:
    if paired.too_few_groups:
        return [
            f"No clear difference: {paired.groups} group(s) are too few to find any.",
            f"No change can be significant with under {paired.groups_needed}; use dozens.",
        ]
    direction = float(paired.direction(by))
    lines = [
        f"The new model is {'better' if direction > 0 else 'worse'} by {by}."
        if direction
        else f"No clear difference in {by}."
    ]
    if direction * float(paired.direction("accuracy")) < 0:
        lines.append(f"By accuracy, though, it is {'worse' if direction > 0 else 'better'}.")
    for name in columns:
        counts = {
            word: len(paired.changed(name, sign))
            for word, sign in (("regressed", -1), ("improved", 1))
        }
        parts = [f"{word} in {n:,} class{'es' * (n > 1)}" for word, n in counts.items() if n]
        lines.append(
            f"Beyond chance, {name} {' and '.join(parts)}."
            if parts
            else f"No class changed beyond chance in {name}."
        )
    return lines


def _order(paired: Paired, name: str, request: Request, changed_only: bool) -> list[int]:
    """The positions to show: those that regressed, those that improved, and perhaps the rest."""
    order = paired.changed(name, -1) + paired.changed(name, 1)
    if not changed_only:
        order = list(dict.fromkeys([*order, *range(len(paired.new.classes.indices))]))
    return order


def _numbers(
    paired: Paired, name: str, positions: list[int] | None, digits: int
) -> list[list[str]]:
    values = (
        paired.old_values[name],
        paired.new_values[name],
        paired.change(name),
        paired.p_value(name),
    )
    old, new, change, p = (x if positions is None else x[positions] for x in values)
    columns = [decimals(old, digits), decimals(new, digits), decimals(change, digits, "+")]
    columns.append(brackets(paired.interval(name, positions), digits, "+"))
    columns.append(["-" if math.isnan(x) else f"{x:.2g}" for x in p.reshape(-1).tolist()])
    return [[name, *row] for row in zip(*columns, strict=True)]


def to_rows(paired: Paired, names: list[str], escape_formulas: bool) -> list[dict[str, Any]]:
    columns: dict[str, Any] = {}
    for name in names:
        paired.new.catalogue.per_class(name)
        low, high = paired.interval(name)
        parts = {
            "old": paired.old_values[name],
            "new": paired.new_values[name],
            "change": paired.change(name),
        }
        parts |= {"low": low, "high": high, "p_value": paired.p_value(name)}
        columns |= {f"{name}_{part}": values for part, values in parts.items()}
    return export.rows(paired.new, columns, escape_formulas)
