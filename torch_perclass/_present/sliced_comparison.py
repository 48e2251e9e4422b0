"""The slices of a comparison as a report, as rows, and in warnings."""

from __future__ import annotations

from typing import Any

from .._views.columns import Column
from .._views.sliced_comparison import Changes, SlicedComparison
from .._views.slices import Key
from . import slices, table
from .comparison import UNCONFIRMED, numbers_of
from .labels import first_few, printable
from .render import Note, Page, render
from .report import unlike
from .table import OVERALL, Request


def report(
    sliced: SlicedComparison, columns: list[Column], sort_by: Column | None, request: Request
) -> str:
    whole, room = sliced.overall, table.room_for_names(request.format)
    keys, omitted = slices.rows_to_show(sliced, columns, sort_by, request)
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
    lead, notes, regressed = [], [], []
    for column, title in zip(columns, titles, strict=True):
        changes = sliced.changes(column.of(sliced.whole))
        lead += _sentences(changes, title, len(sliced.keys))
        notes += _notes(changes, title, whole.noun, room)
        regressed += changes.worse
    score, hidden = sliced.whole.compared, []
    if sliced.looks > 1:
        worse = sliced.changes(sliced.usual[score]).worse
        hidden = [pair for pair in worse if pair[0] not in regressed]
    if hidden:
        owners = [key for key, _ in hidden]
        lead.append(f"A class's {score} regressed in {len(set(owners)):,} of the slices, though.")
        pairs = zip(slices.key_labels(owners, room), hidden, strict=True)
        names = [f"{label} (class {printable(name)})" for label, (_, name) in pairs]
        notes.append((f"Regressed in {score}", first_few(names)))
    if any(interval.endswith(UNCONFIRMED) for *_, interval, _ in rows + overall):
        meaning = ["the interval leaves out 0", "but the test does not confirm the change"]
        notes.append((UNCONFIRMED.strip(), meaning))
    tests = "slices"
    by_class = sliced.looks > 1 or not all(each.name.is_single for each in columns)
    if len(sliced.whole.classes.indices) > 1 and by_class:
        tests = "slices and classes"
    notes += [
        unlike(whole.new, whole.old),
        ("Paired over", [f"{whole.num_units:,} {whole.noun}s"]),
        (f"Adjusted for the number of {tests}", ["the p-values", "not the intervals"]),
        ("Methods", list(dict.fromkeys(whole.methods(column.name) for column in columns))),
    ]
    page = Page([*slices.header(sliced), *header], rows, omitted, overall, notes, lead=lead)
    return render(page, request.format)


def _sentences(changes: Changes, title: str, slices: int) -> list[str]:
    """They cover the slices that the table leaves out too."""
    total, sentences = f"{slices:,} slices", []
    moved = {"regressed": changes.worse, "improved": changes.better}
    if counts := [f"{word} in {len(keys):,}" for word, keys in moved.items() if keys]:
        sentences.append(f"Beyond chance, {title} {' and '.join(counts)} of {total}.")
    if unclear := {*changes.maybe_worse, *changes.maybe_better, *changes.misleading}:
        sentences.append(f"Cannot tell by {title} in {len(unclear):,} of {total}.")
    if not sentences:
        sentences.append(f"No slice changed beyond chance in {title}.")
    for gain in changes.of_whole:
        sentences.append(f"On all the data, {title} {'improved' if gain > 0 else 'regressed'}.")
    return sentences


def _notes(changes: Changes, title: str, noun: str, room: int | None) -> list[Note]:
    listings = {
        f"Regressed in {title}": changes.worse,
        f"Improved in {title}": changes.better,
        f"Too few {noun}s differ in {title}": changes.maybe_worse + changes.maybe_better,
        f"Classes that are only predicted move {title} in": changes.misleading,
        f"Not tested, as the change in {title} is undefined": changes.untested,
    }
    return [(text, first_few(slices.key_labels(keys, room))) for text, keys in listings.items()]


def doubts(changes: Changes, noun: str, text: str, sign: int) -> list[str]:
    """Why a list of what got better (1) or worse (-1) may be too short."""
    word, found = "better" if sign > 0 else "worse", []
    if undecided := changes.maybe_better if sign > 0 else changes.maybe_worse:
        found.append(
            f"The {text} may have got {word} in {_quoted(undecided)}, but too few {noun}s differ "
            "to tell among these slices, so it is not in this list. Merge small slices, or "
            "test on more data. To decide whether to ship, use gate()."
        )
    if changes.untested_losses and sign < 0:
        found.append(
            f"The {text} in {_quoted(changes.untested_losses)} is undefined in one of the two "
            "models, so its change cannot be tested and is not in this list, although it looks "
            "worse. Test the counts 'fp' and 'fn' instead, or exclude() such a class."
        )
    if changes.misleading:
        found.append(
            f"In {_quoted(changes.misleading)}, the change in {text} comes mostly from classes "
            "that have no samples there, so it is not in this list. Each adds a 0 to the average "
            "of a model that predicts it. Test a micro average instead."
        )
    is_empty = not (changes.better if sign > 0 else changes.worse)
    if is_empty and any(sign * gain > 0 for gain in changes.of_whole):
        found.append(
            f"On all the data, the {text} got {word} beyond chance, although no single slice shows "
            "that. See .overall."
        )
    return found


def _quoted(keys: list[Any]) -> str:
    return ", ".join(first_few(list(map(repr, keys))))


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
