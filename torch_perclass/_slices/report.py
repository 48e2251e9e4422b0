"""The tables of slices: of one model's results, and of comparisons."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._comparison import report as compared
from .._inputs.slices import Key
from .._scoring.names import Pick
from .._table.cells import Cell, count, first_few, labels_for, printable, title_of, titled
from .._table.table import OVERALL, Note, Request, Section, Table
from . import columns
from .changes import Tested

if TYPE_CHECKING:
    from .slices import Slices


def of_results(slices: Slices[Any], picks: list[Pick], by: Pick | None, request: Request) -> Table:
    whole = slices._result(None)
    keys, rule = rows_to_show(slices, picks, by, request)
    shown = slices._columns(picks, request.level, keys)
    names = dict(zip([*keys, None], [*key_labels(keys, request.room), OVERALL], strict=True))
    rows = [
        [name, *_sizes(slices, key), *(column.values[key].number for column in shown)]
        for key, name in names.items()
    ]

    def stands_in(key: Key | None) -> bool:
        values = (column.values[key] for column in shown)
        return any(not (each.is_defined or math.isnan(each.number.value)) for each in values)

    filled = [name for key, name in names.items() if stands_in(key)]
    notes = [("A value only stands in for 0/0 in", first_few(filled)), whole._left_out()]
    if any(x.name.average == "macro" or x.name.score.name == "balanced_accuracy" for x in picks):
        held = {key: int(slices._result(key)["support"].count_nonzero()) for key in names}
        fewer = [name for key, name in names.items() if 0 < held[key] < held[None]]
        notes.append(("Some classes are missing from the averages of", first_few(fewer)))
    if len(whole._classes.indices) < whole._options.num_classes and not whole._is_scalar:
        unselected = [pick.text for pick in picks if pick.name.score.kind == "overall"]
        notes.append((f"Over all {whole._options.num_classes:,} classes", unselected))
    if request.level and any(pick.name.has_interval for pick in picks):
        resampled = whole._resampled([pick.name for pick in picks], None)
        notes.append(("Intervals", [f"{100 * request.level:g}%", *resampled]))
    header = [*_header(slices), *(title_of(pick, whole._classes, request.room) for pick in picks)]
    sections = [Section(rows[:-1], _omitted(slices, keys, rule)), Section(rows[-1:], is_total=True)]
    return Table(header, sections, notes=notes, digits=request.digits)


def of_changes(
    slices: Slices[Any], every: list[Tested], by: Pick | None, request: Request
) -> Table:
    """Of `every`, one that has a value for each class gets no rows, but only words."""
    pair, room = slices.overall._pair, request.room
    shown = [each for each in every if each.pick.is_single]
    keys, rule = rows_to_show(slices, [each.pick for each in shown], by, request, shown)
    titles = [title_of(each.pick, pair.new._classes, room) for each in shown]
    header = ["score", *compared.header_of(pair.resampling.level)]

    def rows(key: Key | None, name: str) -> list[list[Cell]]:
        cells = (compared.cells_of(each.changes[key], each.pick.position) for each in shown)
        start = [name, *_sizes(slices, key)]
        return [
            [*start, title, *own[: len(header) - 1]]
            for title, own in zip(titles, cells, strict=True)
        ]

    lead: list[str] = []
    notes: list[Note] = []
    for each, title in zip(shown, titles, strict=True):
        lead += _sentences(each, title, len(slices))
        notes += _notes(each, title, room)
    regressed = {key for each in shown for key in each.where("found", -1)}
    for each in every[len(shown) :]:  # gains in other classes can hide a loss in a total
        if hidden := [found for found in each.where("found", -1) if found[0] not in regressed]:
            owners, score = [key for key, _ in hidden], each.pick.text
            lead.append(
                f"A class's {score} regressed in {len(set(owners)):,} of the slices, though."
            )
            classes = [printable(name) for _, name in hidden]
            names = [
                f"{a} (class {b})" for a, b in zip(key_labels(owners, room), classes, strict=True)
            ]
            notes.append((f"Regressed in {score}", first_few(names)))
    by_class = len(pair.new._classes.indices) > 1 and not all(x.pick.name.is_single for x in every)
    entries = [(each.changes[key], each.pick.position) for each in shown for key in (*keys, None)]
    adjusted = f"Adjusted for the number of slices{' and classes' * by_class}"
    notes += [*compared.notes_on(pair, entries), (adjusted, ["the p-values", "not the intervals"])]
    notes.append(("Methods", list(dict.fromkeys(each.changes[None].methods for each in shown))))
    body = [row for each in zip(keys, key_labels(keys, room), strict=True) for row in rows(*each)]
    omitted = _omitted(slices, keys, rule)
    sections = [Section(body, omitted), Section(rows(None, OVERALL), is_total=True)]
    return Table([*_header(slices), *header], sections, lead, notes, request.digits)


def _sentences(tested: Tested, title: str, slices: int) -> list[str]:
    """They cover the slices that the table leaves out too."""
    total, sentences = f"{slices:,} slices", []
    moved = {"regressed": tested.where("found", -1), "improved": tested.where("found", 1)}
    if counts := [f"{word} in {len(keys):,}" for word, keys in moved.items() if keys]:
        sentences.append(f"Beyond chance, {title} {' and '.join(counts)} of {total}.")
    unclear = {*tested.where("undecided", -1), *tested.where("undecided")}
    unclear.update(tested.where("is_misleading"))
    if unclear:
        sentences.append(f"Cannot tell by {title} in {len(unclear):,} of {total}.")
    if not sentences:
        sentences.append(f"No slice changed beyond chance in {title}.")
    for gain in tested.of_whole():
        sentences.append(f"On all the data, {title} {'improved' if gain > 0 else 'regressed'}.")
    return sentences


def _notes(tested: Tested, title: str, room: int | None) -> list[Note]:
    undecided = tested.where("undecided", -1) + tested.where("undecided")
    listings = {
        f"Regressed in {title}": tested.where("found", -1),
        f"Improved in {title}": tested.where("found"),
        f"Too few {tested.changes[None].noun}s differ in {title}": undecided,
        f"Classes that are only predicted move {title} in": tested.where("is_misleading"),
        f"Not tested, as the change in {title} is undefined": tested.where("untested"),
    }
    return [(text, first_few(key_labels(keys, room))) for text, keys in listings.items()]


def rows_to_show(
    slices: Slices[Any],
    picks: list[Pick],
    by: Pick | None,
    request: Request,
    tested: Sequence[Tested] = (),
) -> tuple[list[Key], str]:
    """The slices of a table, and if some are left out, which these are."""
    limit = request.limit(total := len(slices))
    if by is None and total <= limit:
        return list(slices), ""
    # A slice that is bad in any score is shown. Counts are on another scale.
    deciding = [by] if by else [pick for pick in picks if pick.name.has_interval] or picks[:1]
    own = [columns.of_changes(x) for x in tested if any(map(x.pick.is_alias_of, deciding))]
    ranked = columns.ranked(own or slices._columns(deciding, request.level or 0.95, to_rank=True))
    classes = slices._result(None)._classes
    rule = f"{limit} worst by {' or '.join(title_of(x, classes, request.room) for x in deciding)}"
    if any(pick.name.has_interval for pick in deciding):
        rule += ", allowing for chance"
    keys = [key for key, _ in ranked[:limit]]
    if by is None and slices._parts.is_ordered:
        keys = sorted(keys, key=list(slices).index)
    return keys, rule if total > limit else ""


def _omitted(slices: Slices[Any], keys: list[Key], rule: str) -> str:
    left_out = f"{len(slices) - len(keys):,} more of {len(slices):,} slices"
    return rule and f"... {left_out}; these are the {rule}"


def key_labels(keys: Sequence[Key], room: int | None) -> list[str]:
    """The keys made fit to show, as "Oslo" or "site: Oslo"."""
    distinct = list(dict.fromkeys(keys))
    texts = [key if isinstance(key, str) else ": ".join(key) for key in distinct]
    texts = labels_for([text.removesuffix(" 00:00:00") for text in texts], room)  # of a day
    return list(map(dict(zip(distinct, texts, strict=True)).__getitem__, keys))


def sizes_of(slices: Slices[Any], key: Key | None) -> dict[str, int]:
    """How many samples a slice has, and how many groups with samples."""
    result = slices._result(key)
    sizes = {"samples": int(result.num_samples)}
    if result._has_groups or (result._rows is not None and result._rows.noun == "group"):
        sizes["groups"] = int(np.count_nonzero(result._units.samples))
    return sizes


def _sizes(slices: Slices[Any], key: Key | None) -> list[Cell]:
    return list(map(count, sizes_of(slices, key).values()))


def _header(slices: Slices[Any]) -> list[str]:
    """The titles of the columns that every table of slices starts with."""
    whole, (_, *groups) = slices._result(None), sizes_of(slices, None)
    samples = "tokens" if whole._options.task.sentences else "samples"
    return [titled("slice", whole._remark), samples, *groups]


def export(slices: Slices[Any], picks: list[Pick] | None, level: float | None) -> Table:
    """The first row is for all the data, and has None as its slice."""
    fields = ("column", "slice") if isinstance(next(iter(slices), ""), tuple) else ("slice",)
    rows: dict[Key | None, dict[str, Any]] = {}
    for key in (None, *slices):
        names = key if isinstance(key, tuple) else [key] * len(fields)
        rows[key] = dict(zip(fields, names, strict=True)) | sizes_of(slices, key)
    if slices._is_comparison:
        for pick, by_key, _ in (each for each in slices._tested(picks) if each.pick.is_single):
            for key, change in by_key.items():
                parts = compared.exported(change).items()
                rows[key] |= {f"{pick.text}_{part}": pick.of(x).item() for part, x in parts}
    else:
        for pick, values in slices._columns(picks or slices._result(None)._usual_numbers(), level):
            for key, (number, *_) in values.items():
                rows[key][pick.text] = number.value
                if number.bounds is not None:
                    rows[key][f"{pick.text}_low"], rows[key][f"{pick.text}_high"] = number.bounds
    return Table.of_dicts(list(rows.values()))
