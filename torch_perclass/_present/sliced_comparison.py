"""The slices of a comparison as a report, as rows, and in warnings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._views.columns import Column
from .._views.sliced_comparison import SlicedComparison
from .._views.slices import Key
from . import slices, table
from .comparison import UNCONFIRMED, numbers_of
from .labels import LISTED, more
from .render import Note, Page, render
from .report import unlike
from .table import OVERALL, Request


def report(
    sliced: SlicedComparison, columns: list[Column], sort_by: Column | None, request: Request
) -> str:
    whole, room = sliced.overall, table.room_for_names(request.format)
    keys, omitted = slices.choose(sliced, columns, sort_by, request)
    titles = [table.title(sliced.whole, column, request.format) for column in columns]
    header = ["score", "old", "new", "change", f"{100 * whole.resampling.level:g}% interval", "p"]

    def lines(key: Key | None, name: str) -> list[list[str]]:
        paired = sliced.paired(key)
        row = sliced.row_of(paired, key, [], None)
        numbers = numbers_of(
            [(paired, each.name, each.position) for each in columns], request.digits
        )
        return [
            [name, *slices.sizes(row), title, *entries[1 : len(header)]]
            for title, entries in zip(titles, numbers, strict=True)
        ]

    rows = [
        row
        for each in zip(keys, slices.key_labels(keys, room), strict=True)
        for row in lines(*each)
    ]
    overall = lines(None, OVERALL)
    lead, notes = [], []
    for column, title in zip(columns, titles, strict=True):
        sentences, listings = _findings(sliced, column, title, room)
        lead += sentences
        notes += listings
    if any(row[-2].endswith(UNCONFIRMED) for row in rows + overall):
        meaning = ["the interval leaves out 0", "but the test does not confirm the change"]
        notes.append((UNCONFIRMED.strip(), meaning))
    tests = "slices"
    if len(sliced.whole.classes.indices) > 1 and not all(each.name.is_single for each in columns):
        tests = "slices and classes"
    notes += [
        unlike(whole.new, whole.old),
        ("Paired over", [f"{whole.num_units:,} {whole.noun}s"]),
        (f"Adjusted for the number of {tests}", ["the p-values", "not the intervals"]),
        ("Methods", list(dict.fromkeys(whole.methods(column.name) for column in columns))),
    ]
    page = Page([*slices.header(sliced), *header], rows, omitted, overall, notes, lead=lead)
    return render(page, request.format)


def _findings(
    sliced: SlicedComparison, column: Column, title: str, room: int | None
) -> tuple[list[str], list[Note]]:
    """Sentences on one column, and notes that name the slices. They cover those not shown too."""
    name, units = column.name, f"{sliced.overall.noun}s"
    worse, better, undecided, untested = sliced.listing(
        column.of(sliced.whole),
        lambda paired: -paired.direction(name),
        lambda paired: paired.direction(name),
        lambda paired: paired.undecided(name).abs(),
        lambda paired: paired.untested(name),
    )
    total, sentences = f"{len(sliced.keys):,} slices", []
    changed = [
        f"{word} in {len(keys):,}"
        for word, keys in (("regressed", worse), ("improved", better))
        if keys
    ]
    if changed:
        sentences.append(f"Beyond chance, {title} {' and '.join(changed)} of {total}.")
    if undecided:
        sentences.append(f"Cannot tell by {title} in {len(undecided):,} of {total}.")
    if not sentences:
        sentences.append(f"No slice changed beyond chance in {title}.")

    def listed(keys: list[Key]) -> list[str]:
        return slices.key_labels(keys[:LISTED], room) + more(keys)

    return sentences, [
        (f"Regressed in {title}", listed(worse)),
        (f"Improved in {title}", listed(better)),
        (f"Too few {units} differ in {title}", listed(undecided)),
        (f"Not tested, as the change in {title} is undefined", listed(untested)),
    ]


def doubt(noun: str, text: str, sign: int, undecided: list[Any], untested: list[Any]) -> str:
    """Why a list of what got better (1) or worse (-1) may be too short, or else ""."""

    def listed(keys: Sequence[Any]) -> str:
        return ", ".join([*map(repr, keys[:LISTED]), *more(keys)])

    doubts = []
    if undecided:
        doubts.append(
            f"The {text} got {'better' if sign > 0 else 'worse'} in {listed(undecided)}, but too "
            f"few {noun}s differ for that to be significant among these slices, so it is not in "
            "this list. Merge small slices, or test on more data. To decide whether to ship, use "
            "gate()."
        )
    if untested and sign < 0:
        doubts.append(
            f"The {text} in {listed(untested)} is undefined in one of the two models, so its "
            "change cannot be tested and is not in this list, although it looks worse. Test the "
            "counts 'fp' and 'fn' instead, or exclude() such a class."
        )
    return " ".join(doubts)


def to_rows(
    sliced: SlicedComparison, columns: list[Column], escape_formulas: bool
) -> list[dict[str, Any]]:
    rows = []
    for key in (None, *sliced.keys):
        paired = sliced.paired(key)
        row = slices.row_start(sliced, sliced.row_of(paired, key, [], None), escape_formulas)
        for column in columns:
            name, pick = column.name, column.of(sliced.whole).pick
            (new, old), (low, high) = paired.values(name), paired.interval(name)
            parts = {"old": old, "new": new, "change": paired.change(name)}
            parts |= {"low": low, "high": high, "p_value": paired.p_value(name)}
            row |= {f"{column.title}_{part}": pick(values).item() for part, values in parts.items()}
        rows.append(row)
    return rows
