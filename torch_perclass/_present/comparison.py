"""A comparison of two models as a report and as rows."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import wrap
from typing import Any

import torch
from torch import Tensor

from .._scoring.names import Name
from .._views.comparison import Paired, largest_first
from .._views.view import Resolved
from . import export, table
from .labels import LISTED, labels, more
from .render import Note, Page, render
from .report import unlike
from .table import Request, brackets, decimals

UNCONFIRMED = " ?"


def report(paired: Paired, request: Request, by: Resolved | None, changed_only: bool) -> str:
    """`by` is None unless the user chose the score that decides the verdict."""
    request.check()
    view, singles = paired.new, paired.verdicts()
    decider, usual = singles[0]
    if by is None:
        by = Resolved(decider.new, usual)
        paired.warn_if_far_off(usual)
    elif by.is_single:
        decider = paired
        singles = list(dict.fromkeys([(paired, by.name), *singles[1:]]))
    else:
        raise ValueError(f"by is {by.name!r}; expected a single number, such as {usual!r}.")

    # The class that decides the verdict always has its row.
    deciding = [] if by.name.is_single else [(by.name, by.position or 0)]
    found = [(name, at) for name in request.columns for at in _order(paired, name, changed_only)]
    found = list(dict.fromkeys(deciding + found))
    shown = found[: request.limit(len(found))]
    numbers = numbers_of([(paired, name, at) for name, at in shown], request.digits)
    singles = [(each, name) for each, name in singles if name.is_single]
    overall = numbers_of([(each, name, None) for each, name in singles], request.digits)

    level = f"{100 * paired.resampling.level:g}%"
    header = ["score", "old", "new", "change", f"{level} interval", "p"]
    if any(len(row) > len(header) for row in numbers + overall):
        header += ["gained", "lost"]
    for row in numbers + overall:
        row += [""] * (len(header) - len(row))
    room = table.name_room(request, [header, *numbers, *overall])
    names = labels(view.classes, [view.classes.indices[position] for _, position in shown], room)

    tested = [(paired, name) for name in (*request.columns, *(name for name, _ in deciding))]
    is_marked = any(entry.endswith(UNCONFIRMED) for row in numbers + overall for entry in row)
    adjusted = ["the p-values", "not the intervals"] if shown and not view.scalar else []
    notes = [note for name in request.columns for note in _cannot_tell(paired, name, room)]
    notes += [
        ("Only predicted, and never true", _listing(paired, paired.only_predicted, room)),
        (
            UNCONFIRMED.strip(),
            ["the interval leaves out 0", "but the test does not confirm the change"]
            if is_marked
            else [],
        ),
        unlike(view, paired.old),
        ("Paired over", [f"{paired.num_units:,} {paired.noun}s"]),
        ("Adjusted for the number of classes", adjusted),
        ("Methods", _methods(tested + singles)),
    ]
    page = Page(
        [f"class ({view.remark})" if view.remark else "class", *header],
        [[name, *row] for name, row in zip(names, numbers, strict=True)],
        f"... and {len(found) - len(shown):,} more" if len(found) > len(shown) else "",
        [["overall", *row] for row in overall],
        notes,
        lead=_verdict(decider, by, singles, is_usual=by.name == usual, of_all=paired)
        + _classes_in_words(paired, request.columns, by),
    )
    return render(page, request.format)


def _methods(tested: list[tuple[Paired, Name]]) -> list[str]:
    names: dict[str, list[str]] = {}
    for paired, name in dict.fromkeys(tested):
        names.setdefault(paired.methods(name), []).append(str(name))
    if len(names) == 1:
        return list(names)
    return [f"{methods} for {' and '.join(each)}" for methods, each in names.items()]


def _verdict(
    paired: Paired, by: Resolved, singles: list[tuple[Paired, Name]], is_usual: bool, of_all: Paired
) -> list[str]:
    units = f"{paired.noun}s"
    if paired.too_few_units:
        return [
            f"Cannot tell: {paired.num_units} {paired.noun}(s) are too few to find any difference.",
            f"No change can be significant with under {paired.units_needed}; use dozens.",
        ]
    direction = float(by.pick(paired.found(by.name)))
    # A class's name is the user's text, which only the table and the notes escape.
    title = by.name if by.position is None else f"the first row's {by.name}"
    if direction:
        lines = [f"The new model is {'better' if direction > 0 else 'worse'} by {title}."]
    elif by.pick(paired.change(by.name)).isnan():
        lines = [f"Cannot tell by {title}: its change is undefined."]
    elif paired.is_misleading(by.name):
        lines = [f"Cannot tell by {title}."]
    elif by.pick(paired.undecided(by.name)):
        lines = [f"Cannot tell by {title}: too few {units} differ."]
    else:
        lines = [f"No clear difference in {title}."]
    if is_usual and (paired is not of_all or str(by.name) != of_all.new.verdicts[0]):
        lines.append("That leaves out the classes that are only predicted.")
    if paired.is_misleading(by.name):
        lines += wrap(misleading(by.name), 80)
    if by.name.score.kind == "overall" and paired.new.selection is not None:
        lines.append("That score covers all classes, also those that are not selected.")
    for each, name in singles:
        other = float(each.found(name))
        if (other < 0 <= direction) or (direction < 0 < other):
            lines.append(f"By {name}, though, it is {'worse' if other < 0 else 'better'}.")
    return lines


def misleading(name: Name) -> str:
    """What to say if `Paired.is_misleading`."""
    if name.is_group_mean:
        return (
            f"The change in {name} comes mostly from groups in which it is defined for only one "
            f"of the models. Test {str(name.pooled)!r} instead."
        )
    return (
        f"The change in {name} comes mostly from classes that have no samples, as each adds a 0 "
        "to the average of a model that predicts it. Test a micro average instead, or "
        "exclude() those classes."
    )


def _classes_in_words(paired: Paired, columns: Sequence[Name], by: Resolved) -> list[str]:
    def summary(gains: Tensor, worse: str, better: str) -> str:
        counts = {worse: int((gains < 0).sum()), better: int((gains > 0).sum())}
        parts = [
            f"{word} in {n:,} {'classes' if n > 1 else 'class'}" for word, n in counts.items() if n
        ]
        return " and ".join(parts)

    lines = []
    for name in [] if paired.too_few_units else columns:
        if paired.new.scalar and name == by.name:
            continue
        if significant := summary(paired.found(name), "regressed", "improved"):
            lines.append(f"Beyond chance, {name} {significant}.")
        if undecided := summary(paired.undecided(name), "got worse", "got better"):
            lines.append(f"Too few {paired.noun}s differ to tell whether {name} {undecided}.")
        if paired.is_misleading(name):
            lines += wrap(misleading(name), 80)
        if not (significant or undecided or paired.is_misleading(name)):
            lines.append(f"No class changed beyond chance in {name}.")
    return lines


def _listing(paired: Paired, positions: list[int], room: int | None) -> list[str]:
    classes = paired.new.classes
    return labels(classes, [classes.indices[at] for at in positions[:LISTED]], room) + more(
        positions
    )


def _cannot_tell(paired: Paired, name: Name, room: int | None) -> list[Note]:
    """The classes for which the test says nothing, and why."""
    undecided = largest_first(paired.undecided(name).abs())
    untested = largest_first(paired.untested(name).double())
    items, differing = _listing(paired, undecided, room), paired.test(name).groups
    for number, at in enumerate(undecided[:LISTED]):
        items[number] = f"class {items[number]} (in {differing[at]:.0f})"
    return [
        (f"Too few {paired.noun}s differ in {name}", items),
        (f"Not tested, as the change in {name} is undefined", _listing(paired, untested, room)),
    ]


def doubt(paired: Paired, resolved: Resolved, sign: int, names: Sequence[str]) -> str:
    """Why a list of what got better (1) or worse (-1) may be too short, or else ""."""
    units = f"{paired.noun}s"
    if paired.too_few_units:
        return (
            f"With {paired.num_units} {paired.noun}(s) nothing could be significant, so this list "
            f"is empty whatever changed. Test on at least {paired.units_needed} {units}, and "
            "better dozens. To go by the size of the change alone, read change()."
        )
    name, went = resolved.name, "better" if sign > 0 else "worse"

    def listed(sizes: Tensor) -> str:
        positions = largest_first(resolved.pick(sizes))
        found = ", ".join([repr(names[at]) for at in positions[:LISTED]] + more(positions))
        return f"The {name} of {found}" if found and resolved.is_per_class else found

    doubts = []
    if found := listed(sign * paired.undecided(name)):
        doubts.append(
            f"{found} may have got {went}, but too few {units} differ to tell, so it is not in "
            f"this list. Test on more {units}. To decide whether to ship, use gate()."
        )
    if sign < 0 and (found := listed(paired.untested_losses(name).int())):
        doubts.append(
            f"{found} is undefined in one of the two models, so its change cannot be tested and is "
            "not in this list, although it looks worse. Test the counts 'fp' and 'fn' instead, or "
            "exclude() such a class."
        )
    if paired.is_misleading(name):
        doubts.append(misleading(name))
    return " ".join(doubts)


def _order(paired: Paired, name: Name, changed_only: bool) -> list[int]:
    """The positions to show: worse, better, the same two where it cannot tell, and the rest."""
    gains = paired.direction(name), paired.undecided(name)
    order = [at for gain in gains for sign in (-1, 1) for at in largest_first(sign * gain)]
    return order if changed_only else [*order, *range(len(paired.new.classes.indices))]


def numbers_of(rows: list[tuple[Paired, Name, int | None]], digits: int) -> list[list[str]]:
    """The entries of each row, which has two more if its score has gained and lost samples."""
    columns = {(paired, name): _columns(paired, name) for paired, name in {row[:2] for row in rows}}
    found = []
    for paired, name, position in rows:
        every = columns[paired, name]
        old, new, change, low, high, p, floor, *counts = (
            every if position is None else every[:, position]
        )
        [interval] = brackets((low, high), digits, table.signed)
        if (low > 0 or high < 0) and not p <= paired.alpha:
            interval += UNCONFIRMED
        texts = decimals(old, digits) + decimals(new, digits) + table.signed(change, digits)
        found.append(
            [str(name), *texts, interval, p_text(p, floor), *(f"{n:,.0f}" for n in counts)]
        )
    return found


def _columns(paired: Paired, name: Name) -> Tensor:
    (new, old), counts = paired.values(name), paired.discordant(name)
    test = paired.p_value(name), paired.test(name).floor
    columns = old, new, paired.change(name), *paired.interval(name), *test, *(counts or ())[:2]
    return torch.stack([column.double() for column in columns])


def p_text(p: Tensor, floor: Tensor) -> str:
    if p.isnan():
        return "-"
    return f"≤{p:.2g}" if p <= floor * (1 + 1e-9) and p < 1 else f"{p:.2g}"


def to_rows(paired: Paired, names: list[Name], escape_formulas: bool) -> list[dict[str, Any]]:
    columns: dict[str, Any] = {}
    for name in names:
        low, high = paired.interval(name)
        new, old = paired.values(name)
        parts = {"old": old, "new": new, "change": paired.change(name)}
        parts |= {"low": low, "high": high, "p_value": paired.p_value(name)}
        columns |= {f"{name}_{part}": values for part, values in parts.items()}
    return export.rows(paired.new, columns, escape_formulas)
