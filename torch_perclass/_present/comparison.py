"""A comparison of two models as a report and as rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._scoring.names import Name
from .._views.comparison import Paired, largest_first
from .._views.view import Resolved
from . import export, table
from .labels import LISTED, labels, more
from .render import Note, Page, render
from .report import unlike
from .table import Request, brackets, decimals


def report(paired: Paired, request: Request, by: Resolved, changed_only: bool) -> str:
    request.check()
    view, level = paired.new, f"{100 * paired.resampling.level:g}%"
    verdicts = list(map(view.catalogue.parse, view.verdicts))
    if not by.is_single:
        raise ValueError(f"by is {by.name!r}; expected a single number, such as {verdicts[0]!r}.")
    # The class that decides the verdict always has its row.
    deciding = [] if by.name.is_single else [(by.name, by.position or 0)]
    found = [(name, at) for name in request.columns for at in _order(paired, name, changed_only)]
    found = list(dict.fromkeys(deciding + found))
    shown = found[: request.limit(len(found))]
    numbers = [_numbers(paired, name, at, request.digits) for name, at in shown]
    singles = dict.fromkeys([by.name, *verdicts[1:]])
    overall = [_numbers(paired, name, None, request.digits) for name in singles if name.is_single]

    header = ["score", "old", "new", "change", f"{level} interval", "p"]
    room = table.name_room(request, [header, *numbers, *overall])
    names = labels(view.classes, [view.classes.indices[position] for _, position in shown], room)
    adjusted = ["the p-values", "not the intervals"] if shown and not view.scalar else []
    notes = [note for name in request.columns for note in _cannot_tell(paired, name, room)]
    notes += [
        ("Paired over", [f"{paired.groups:,} {paired.noun}"]),
        ("Adjusted for the number of classes", adjusted),
        unlike(view, paired.old),
    ]
    page = Page(
        [f"class ({view.remark})" if view.remark else "class", *header],
        [[name, *row] for name, row in zip(names, numbers, strict=True)],
        f"... and {len(found) - len(shown):,} more" if len(found) > len(shown) else "",
        [["overall", *row] for row in overall],
        notes,
        lead=_verdict(paired, request.columns, by),
    )
    return render(page, request.format)


def _verdict(paired: Paired, columns: Sequence[Name], by: Resolved) -> list[str]:
    if paired.too_few_groups:
        return [
            f"Cannot tell: {paired.groups} group(s) are too few to find any difference.",
            f"No change can be significant with under {paired.groups_needed}; use dozens.",
        ]
    direction = float(by.pick(paired.direction(by.name)))
    # A class's name is the user's text, which only the table and the notes escape.
    title = by.name if by.position is None else f"the first row's {by.name}"
    if direction:
        lines = [f"The new model is {'better' if direction > 0 else 'worse'} by {title}."]
    elif by.pick(paired.change(by.name)).isnan():
        lines = [f"Cannot tell by {title}: its change is undefined."]
    elif by.pick(paired.undecided(by.name)):
        lines = [f"Cannot tell by {title}: too few groups differ."]
    else:
        lines = [f"No clear difference in {title}."]
    for name in map(paired.new.catalogue.parse, paired.new.verdicts[1:]):
        if direction * float(paired.direction(name)) < 0:
            lines.append(f"By {name}, though, it is {'worse' if direction > 0 else 'better'}.")
    for name in columns:
        if not (paired.new.scalar and name == by.name):
            lines += _of_classes(paired, name)
    return lines


def _of_classes(paired: Paired, name: Name) -> list[str]:
    def summary(gains: Any, worse: str, better: str) -> str:
        counts = {worse: int((gains < 0).sum()), better: int((gains > 0).sum())}
        parts = [
            f"{word} in {n:,} {'classes' if n > 1 else 'class'}" for word, n in counts.items() if n
        ]
        return " and ".join(parts)

    lines = []
    if significant := summary(paired.direction(name), "regressed", "improved"):
        lines.append(f"Beyond chance, {name} {significant}.")
    if undecided := summary(paired.undecided(name), "got worse", "got better"):
        lines.append(f"Too few groups differ to tell, but {name} {undecided}.")
    return lines or [f"No class changed beyond chance in {name}."]


def _cannot_tell(paired: Paired, name: Name, room: int | None) -> list[Note]:
    """The classes for which the test says nothing, and why."""
    classes, groups = paired.new.classes, paired.test(name).groups

    def items(positions: list[int]) -> list[str]:
        return labels(classes, [classes.indices[at] for at in positions[:LISTED]], room)

    undecided = largest_first(paired.undecided(name).abs())
    untested = largest_first(paired.untested(name).double())
    counted = [
        f"class {text} (in {groups[at]:.0f})"
        for text, at in zip(items(undecided), undecided, strict=False)
    ]
    return [
        (f"Too few groups differ in {name}", counted + more(undecided)),
        (f"Not tested, as the change in {name} is undefined", items(untested) + more(untested)),
    ]


def doubt(paired: Paired, resolved: Resolved, sign: int, names: Sequence[str]) -> str:
    """Why a list of what got better (1) or worse (-1) may be too short, or else ""."""
    if paired.too_few_groups:
        return (
            f"With {paired.groups} group(s) nothing could be significant, so this list is empty "
            f"whatever changed. Count in at least {paired.groups_needed} groups, and better "
            "dozens. To go by the size of the change alone, read change()."
        )
    name, went = resolved.name, "better" if sign > 0 else "worse"

    def listed(sizes: Any) -> str:
        positions = largest_first(resolved.pick(sizes))
        found = ", ".join([repr(names[at]) for at in positions[:LISTED]] + more(positions))
        return f"The {name} of {found}" if found and resolved.is_per_class else found

    doubts = []
    if found := listed(sign * paired.undecided(name)):
        doubts.append(
            f"{found} got {went}, but too few groups differ for that to be significant, so it is "
            "not in this list. Test on more groups, or read change() and p_value() yourself."
        )
    if sign < 0 and (found := listed(paired.untested_losses(name).int())):
        doubts.append(
            f"{found} is undefined in one of the two models, so its change cannot be tested and is "
            "not in this list, although it looks worse. Test the counts 'fp' and 'fn' instead, or "
            "exclude() such a class from both results."
        )
    return " ".join(doubts)


def _order(paired: Paired, name: Name, changed_only: bool) -> list[int]:
    """The positions to show: worse, better, the same two where it cannot tell, and the rest."""
    gains = paired.direction(name), paired.undecided(name)
    order = [at for gain in gains for sign in (-1, 1) for at in largest_first(sign * gain)]
    return order if changed_only else [*order, *range(len(paired.new.classes.indices))]


def _numbers(paired: Paired, name: Name, position: int | None, digits: int) -> list[str]:
    values = paired.old_values[name], paired.new_values[name], paired.change(name)
    old, new, change, low, high, p = (
        x if position is None else x[position]
        for x in (*values, *paired.interval(name), paired.p_value(name))
    )
    texts = decimals(old, digits) + decimals(new, digits) + table.signed(change, digits)
    texts += brackets((low, high), digits, table.signed)
    return [str(name), *texts, "-" if math.isnan(p) else f"{p:.2g}"]


def to_rows(paired: Paired, names: list[Name], escape_formulas: bool) -> list[dict[str, Any]]:
    columns: dict[str, Any] = {}
    for name in names:
        low, high = paired.interval(name)
        parts = {
            "old": paired.old_values[name],
            "new": paired.new_values[name],
            "change": paired.change(name),
        }
        parts |= {"low": low, "high": high, "p_value": paired.p_value(name)}
        columns |= {f"{name}_{part}": values for part, values in parts.items()}
    return export.rows(paired.new, columns, escape_formulas)
