"""What a report says: which classes, which numbers, which warnings."""

from __future__ import annotations

import math
from typing import NamedTuple

from torch import Tensor

from .._schema.checks import check_choice, check_int
from .._stats import ranking
from .._stats.scores_view import ScoresView
from .._stats.view import View
from .render import FORMATS, LINE, Page
from .text import amount, labels

_LISTED = 5  # classes or pairs in a note


class Request(NamedTuple):
    """The arguments of `Scores.report`."""

    columns: list[str]
    sort_by: str | None
    max_rows: int | None
    digits: int
    level: float | None
    resample: str
    baseline: ScoresView | None


def report(view: ScoresView, request: Request, format: str) -> str:
    check_choice("format", format, FORMATS)
    check_choice("resample", request.resample, ("samples", "groups"))
    check_int("digits", request.digits, 0, 17)
    if request.baseline is not None:
        request = request._replace(baseline=_comparable(view, request.baseline))
    positions, omitted = _choose_rows(view, request)
    ratios = [name for name in request.columns if view.catalogue.per_class(name).kind != "count"]
    kinds = view.averages

    # Only the classes that are shown are formatted, or bootstrapped.
    narrowed = request._replace(baseline=request.baseline and request.baseline.at(positions))
    narrow = view.at(positions)
    per_class = _entries(narrow, request.columns, narrowed)
    notes = _notes(view, format == "text")
    if request.baseline is not None and (unlike := view.unlike(request.baseline)):
        notes.append(("The baseline was counted differently", [unlike]))
    if request.level and view.has_groups:
        notes.append(("Intervals", [resampled(view, request.resample)]))
    single = _entries(view, ["accuracy"], request)
    means = [f"{kind}/{name}" for kind in kinds for name in ratios]
    if request.level and not all(view.has_interval(name, request.resample) for name in means):
        request = request._replace(level=None)
        notes.append(("Averages have no intervals", ["scores.interval('macro/f1') says why"]))
    single |= _entries(view, means, request)

    averages = [
        [f"{kind} avg", *(single.get(f"{kind}/{name}", [""])[0] for name in request.columns)]
        for kind in (kinds if ratios else [])
    ]
    covers = "" if view.num_samples is None else f" on {int(view.num_samples):,} samples"
    if len(view.classes.indices) < view.options.num_classes:
        covers += f", over all {view.options.num_classes:,} classes"
    title = f"{view.remark} {'exact match' if view.per_label else 'accuracy'}".strip().capitalize()
    notes.insert(0, (title, [single["accuracy"][0] + covers]))

    header = [f"class ({view.remark})" if view.remark else "class", *request.columns]
    rows = [list(row) for row in zip(*per_class.values(), strict=True)]
    room = None
    if format == "text":  # names get what the numbers leave of a line
        numbers = zip(request.columns, *rows, *(row[1:] for row in averages), strict=True)
        room = max(16, LINE - sum(2 + max(map(len, column)) for column in numbers))
    classes = [
        [name, *row]
        for name, row in zip(labels(view.classes, narrow.classes.indices, room), rows, strict=True)
    ]
    return FORMATS[format](Page(header, classes, omitted, averages, notes))


def resampled(view: View, resample: str) -> str:
    """What the intervals take to be independent."""
    return f"resampling {resample}" + ", not groups" * (view.has_groups and resample != "groups")


def _comparable(view: View, baseline: ScoresView) -> ScoresView:
    """The baseline's view of the same classes."""
    if view.selection is not None:
        baseline = type(baseline)(baseline.snapshot, baseline.classes.find(view.selection))
    if baseline.classes.names != view.classes.names:
        raise ValueError(
            f"baseline has the classes {baseline.classes.names!r:.60}; "
            f"expected the same as here, {view.classes.names!r:.60}."
        )
    return baseline


def _choose_rows(view: View, request: Request) -> tuple[list[int], str]:
    """The positions of the classes to show, and a line on those left out."""
    total = len(view.classes.indices)
    limit = total if request.max_rows is None else check_int("max_rows", request.max_rows, 1)
    by = request.sort_by or ("class" if total <= limit else view.headline)
    if by == "class":
        order, rule = list(range(min(limit, total))), f"the first {limit}"
    else:
        qualities, rule = ranking.quality(view, by), f"the {limit} worst by {by}"
        if request.baseline is not None:
            qualities, rule = qualities - ranking.quality(request.baseline, by), f"{rule} change"
        order = ranking.worst_first(qualities)[:limit]
    omitted = f"... {total - limit:,} more of {total:,} classes; these are {rule}"
    return order, omitted if total > limit else ""


def _entries(view: View, names: list[str], request: Request) -> dict[str, list[str]]:
    """The text of each name's values: the score, its interval and its change."""
    ratios = [name for name in names if view.catalogue.parse(name)[1].kind != "count"]
    bounds = {}
    if request.level is not None:
        found = view.intervals(ratios, request.level, request.resample)
        bounds = dict(zip(ratios, found, strict=True))

    def show(values: Tensor, sign: str = "") -> list[str]:
        flat = values.reshape(-1).tolist()
        return ["-" if math.isnan(v) else f"{v:{sign}.{request.digits}f}" for v in flat]

    entries = {}
    for name in names:
        values = view[name]
        if name not in ratios:
            entries[name] = [amount(count) for count in values.tolist()]
            continue
        parts = [show(values)]
        if name in bounds:
            pairs = zip(*map(show, bounds[name]), strict=True)
            parts.append(["" if low == "-" else f"[{low}, {high}]" for low, high in pairs])
        if request.baseline is not None:
            changes = show(values.cpu() - request.baseline[name].cpu(), "+")
            parts.append(["" if change == "-" else change for change in changes])
        # Each part keeps its width where it is missing, so the parts below it stay aligned.
        padded = [[text.rjust(max(map(len, part))) for text in part] for part in parts if any(part)]
        entries[name] = [" ".join(texts) for texts in zip(*padded, strict=True)]
    return entries


def _notes(view: ScoresView, short: bool) -> list[tuple[str, list[str]]]:
    classes, room = view.classes, 32 if short else None
    notes = []
    if view.has_pairs:
        pairs = ranking.most_confused(view, _LISTED)
        names = iter(labels(classes, [index for pair in pairs for index in pair[:2]], room))
        items = [f"{next(names)} as {next(names)} ({amount(count)})" for _, _, count in pairs]
        notes.append(("Most confused", items))

    totals = {"Never seen": view["support"], "Never predicted": view["tp"] + view["fp"]}
    for title, counts in totals.items():
        indices = [classes.indices[p] for p in (counts == 0).nonzero()[:, 0].tolist()]
        indices = [index for index in indices if index != classes.ignored]
        more = [f"and {len(indices) - _LISTED:,} more"] if len(indices) > _LISTED else []
        notes.append((title, labels(classes, indices[:_LISTED], room) + more))

    tallies = {"ignored": int(view.num_ignored), "invalid": int(view.num_invalid)}
    notes.append(("Left out", [f"{n:,} {kind}" for kind, n in tallies.items() if n]))
    return [note for note in notes if note[1]]
