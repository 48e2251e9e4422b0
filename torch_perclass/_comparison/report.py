"""A comparison in words, as a table, and in the warning that it cannot tell."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from .._scoring.names import Name, Pick
from .._statistics.exact import Discordant
from .._table.cells import LISTED, Cell, Number, count, first_few, labels_of, listing, titled
from .._table.table import OVERALL, Note, Request, Section, Table
from .change import ROUNDING, Change, largest_first, units_needed
from .pair import Pair

_UNCONFIRMED = "?"
Entry = tuple[Change, int | None]  # with the position of a class, unless it is a single score


def table(
    pair: Pair, request: Request, columns: list[Name], by: Pick | None, changed_only: bool
) -> Table:
    """`by` is None unless the user chose the score that decides the verdict."""
    result, singles = pair.new, pair.verdicts()
    decider, usual = singles[0]
    if by is None:
        by = result._pick(str(usual))
        for each in (pair.new, pair.old):
            each._warn_if_far_off([by])
    elif by.is_single:
        decider, singles = pair, list(dict.fromkeys([(pair, by.name), *singles[1:]]))
    else:
        raise ValueError(f"by is {by.name!r}; expected a single number, such as {usual!r}.")
    overall = [each.tested(name) for each, name in singles if name.is_single]
    by_class = list(map(pair.tested, columns))

    # The class that decides the verdict always has its row.
    found = [] if by.name.is_single else [(pair.tested(by.name), by.position or 0)]
    found += [(change, at) for change in by_class for at in _order(change, changed_only)]
    found = list(dict.fromkeys(found))
    shown = found[: request.limit(len(found))]
    entries: list[Entry] = [*shown, *((change, None) for change in overall)]
    header = ["score", *header_of(pair.resampling.level)]
    if any(isinstance(change.basis, Discordant) for change, _ in entries):
        header += ["gained", "lost"]
    names = labels_of(result._classes, [result._classes.indices[at] for _, at in shown])
    titles: list[Cell] = [*names, *[OVERALL] * len(overall)]
    rows: list[list[Cell]] = [
        [name, str(entry[0].name), *cells_of(*entry)][: 1 + len(header)]
        for name, entry in zip(titles, entries, strict=True)
    ]
    omitted = f"... and {len(found) - len(shown):,} more" if len(found) > len(shown) else ""

    notes = [note for change in by_class for note in _cannot_tell(pair, change, request.room)]
    adjusted = ["the p-values", "not the intervals"] if shown and not result._is_scalar else []
    strays = listing(result._classes, pair.only_predicted, request.room)
    notes += [("Only predicted, and never true", strays), *notes_on(pair, entries)]
    notes.append(("Adjusted for the number of classes", adjusted))
    notes.append(("Methods", methods_of([*by_class, *(change for change, _ in entries)])))
    lead = _verdict(decider, by, overall)
    if by.name == usual and (decider is not pair or by.text != result._verdicts[0]):
        lead.insert(1, "That leaves out the classes that are only predicted.")
    lead += _classes_in_words(pair, by_class, by)
    sections = [Section(rows[: len(shown)], omitted), Section(rows[len(shown) :], is_total=True)]
    return Table([titled("class", result._remark), *header], sections, lead, notes, request.digits)


def header_of(level: float) -> list[str]:
    return ["old", "new", "change", f"{100 * level:g}% interval", "p"]


def cells_of(change: Change, position: int | None) -> list[Cell]:
    """Those that `header_of` names, and then the samples gained and lost, or two blanks."""

    def at(values: Tensor) -> float:
        return (values if position is None else values[position]).item()

    p, bounds = at(change.p), (at(change.interval[0]), at(change.interval[1]))
    mark = _UNCONFIRMED if at(change.unconfirmed) else ""
    cells: list[Cell] = [Number(at(change.old)), Number(at(change.new))]
    size = at(change.size)
    cells += [Number(size, "change"), Number(size, "interval", bounds, mark=mark)]
    is_at_floor = p <= at(change.test.floor) * (1 + ROUNDING) and p < 1
    cells.append(Number(p, "p at most" if is_at_floor else "p"))
    if isinstance(change.basis, Discordant):
        return [*cells, count(int(at(change.basis.gained))), count(int(at(change.basis.lost)))]
    return [*cells, None, None]


def exported(change: Change) -> dict[str, Tensor]:
    """By the ends of their keys in `to_rows`."""
    parts = {"old": change.old, "new": change.new, "change": change.size}
    return parts | {"low": change.interval[0], "high": change.interval[1], "p_value": change.p}


def notes_on(pair: Pair, entries: Iterable[Entry]) -> list[Note]:
    """What every table of changes says."""
    is_marked = any(change.unconfirmed.reshape(-1)[at or 0] for change, at in entries)
    meaning = ["the interval leaves out 0", "but the test does not confirm the change"]
    paired = "Paired over", [f"{pair.num_units:,} {pair.noun}s"]
    return [(_UNCONFIRMED, meaning * is_marked), pair.new._note_on_baseline(pair.baseline), paired]


def methods_of(changes: Iterable[Change]) -> list[str]:
    names: dict[str, dict[str, None]] = {}
    for change in changes:
        names.setdefault(change.methods, {})[str(change.name)] = None
    if len(names) == 1:
        return list(names)
    return [f"{methods} for {' and '.join(each)}" for methods, each in names.items()]


def _order(change: Change, changed_only: bool) -> list[int]:
    """The positions to show: worse, better, the same two where it cannot tell, and the rest."""
    gains = change.significant, change.undecided
    order = [at for gain in gains for sign in (-1, 1) for at in largest_first(sign * gain)]
    return order if changed_only else [*order, *range(len(change.size))]


def _verdict(pair: Pair, by: Pick, overall: list[Change]) -> list[str]:
    if pair.too_few_units:
        needed = units_needed(pair.resampling.level)
        return [
            f"Cannot tell: {pair.num_units} {pair.noun}(s) are too few to find any difference.",
            f"No change can be significant with under {needed}; use dozens.",
        ]
    change = pair.tested(by.name)
    direction = float(by.of(change.found))
    title = by.name if by.position is None else f"the first row's {by.name}"
    if direction:
        lines = [f"The new model is {'better' if direction > 0 else 'worse'} by {title}."]
    elif by.of(change.size).isnan():
        lines = [f"Cannot tell by {title}: its change is undefined."]
    elif change.is_misleading:
        lines = [f"Cannot tell by {title}.", misleading(by.name)]
    elif by.of(change.undecided):
        lines = [f"Cannot tell by {title}: too few {pair.noun}s differ."]
    else:
        lines = [f"No clear difference in {title}."]
    if by.name.score.kind == "overall" and pair.new._selection is not None:
        lines.append("That score covers all classes, also those that are not selected.")
    for each in overall:
        if ((other := float(each.found)) < 0 <= direction) or (direction < 0 < other):
            lines.append(f"By {each.name}, though, it is {'worse' if other < 0 else 'better'}.")
    return lines


def misleading(name: Name) -> str:
    """What to say if `Change.is_misleading`."""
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


def _classes_in_words(pair: Pair, changes: Sequence[Change], by: Pick) -> list[str]:
    def summary(gains: Tensor, worse: str, better: str) -> str:
        counts = {worse: int((gains < 0).sum()), better: int((gains > 0).sum())}
        parts = [
            f"{word} in {n:,} {'classes' if n > 1 else 'class'}" for word, n in counts.items() if n
        ]
        return " and ".join(parts)

    lines = []
    for change in [] if pair.too_few_units else changes:
        if pair.new._is_scalar and change.name == by.name:
            continue
        own, name = [], change.name
        if significant := summary(change.found, "regressed", "improved"):
            own.append(f"Beyond chance, {name} {significant}.")
        if undecided := summary(change.undecided, "got worse", "got better"):
            own.append(f"Too few {pair.noun}s differ to tell whether {name} {undecided}.")
        if change.is_misleading:
            own.append(misleading(name))
        lines += own or [f"No class changed beyond chance in {name}."]
    return lines


def _cannot_tell(pair: Pair, change: Change, room: int | None) -> list[Note]:
    """The classes for which the test says nothing, and why."""
    classes, undecided = pair.new._classes, largest_first(change.undecided.abs())
    items, untested = listing(classes, undecided, room), largest_first(change.untested.double())
    for number, at in enumerate(undecided[:LISTED]):
        items[number] = f"class {items[number]} (in {change.test.differing[at]:.0f})"
    undefined = f"Not tested, as the change in {change.name} is undefined"
    too_few = f"Too few {pair.noun}s differ in {change.name}"
    return [(too_few, items), (undefined, listing(classes, untested, room))]


def doubt(pair: Pair, pick: Pick, sign: int, names: Sequence[str]) -> str:
    """Why a list of what got better (1) or worse (-1) may be too short, or else ""."""
    units, change = f"{pair.noun}s", pair.tested(pick.name)
    if pair.too_few_units:
        return (
            f"With {pair.num_units} {pair.noun}(s) nothing could be significant, so this list is "
            f"empty whatever changed. Test on at least {units_needed(change.level)} {units}, and "
            "better dozens. To go by the size of the change alone, read change()."
        )

    def named(sizes: Tensor) -> str:
        found = ", ".join(first_few([repr(names[at]) for at in largest_first(pick.of(sizes))]))
        return f"The {pick.name} of {found}" if found and pick.is_per_class else found

    doubts = []
    if found := named(sign * change.undecided):
        doubts.append(
            f"{found} may have got {'better' if sign > 0 else 'worse'}, but too few {units} differ "
            f"to tell, so it is not in this list. Test on more {units}. To decide whether to ship, "
            "use gate()."
        )
    if sign < 0 and (found := named(change.untested_losses.to(torch.int32))):
        doubts.append(f"{found} {UNDEFINED}")
    if change.is_misleading:
        doubts.append(misleading(pick.name))
    return " ".join(doubts)


UNDEFINED = (
    "is undefined in one of the two models, so its change cannot be tested and is not in this "
    "list, although it looks worse. Test the counts 'fp' and 'fn' instead, or exclude() such a "
    "class."
)
