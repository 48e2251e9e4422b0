"""What a report says: which classes, which numbers, which warnings."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from . import _intervals, _ranking
from ._formulas import COUNTS
from ._options import check_choice, check_int
from ._render import FORMATS, LINE, Page
from ._tables import per_class_name
from ._text import amount, labels

if TYPE_CHECKING:
    from ._scores import Scores

_LISTED = 5  # classes or pairs in a note


class Request(NamedTuple):
    """The arguments of `Scores.report`."""

    columns: list[str]
    sort_by: str | None
    max_rows: int | None
    digits: int
    intervals: bool | float
    resample: str
    baseline: Scores | None


def report(scores: Scores, request: Request, format: str) -> str:
    check_choice("format", format, FORMATS)
    check_choice("resample", request.resample, ("samples", "groups"))
    check_int("digits", request.digits, 0, 17)
    scores = scores.to("cpu")
    if request.baseline is not None:
        request = request._replace(baseline=_comparable(scores, request.baseline))
    positions, omitted = _choose_rows(scores, request)
    ratios = [name for name in request.columns if per_class_name(name) not in COUNTS]
    kinds = ["macro", "weighted", *(["micro"] if scores._options.task == "multilabel" else [])]

    # Only the classes that are shown are formatted, or bootstrapped.
    shown = [scores._classes[position] for position in positions]
    narrowed = request._replace(baseline=request.baseline and request.baseline.select(shown))
    per_class = _cells(scores.select(shown), request.columns, narrowed)
    notes = _notes(scores, format == "text")
    single = _cells(scores, ["accuracy"], request)
    means = [f"{kind}/{name}" for kind in kinds for name in ratios]
    try:
        single |= _cells(scores, means, request)
    except ValueError:  # the classes have honest intervals and their averages do not
        single |= _cells(scores, means, request._replace(intervals=False))
        notes.append(("Averages have no intervals", ["scores.interval('macro/f1') says why"]))

    averages = [
        [f"{kind} avg", *(single.get(f"{kind}/{name}", [""])[0] for name in request.columns)]
        for kind in (kinds if ratios else [])
    ]
    overall = "exact match" if scores._options.task == "multilabel" else "accuracy"
    notes.insert(0, (overall.capitalize(), [f"{single['accuracy'][0]}{_size(scores)}"]))

    header = ["class", *request.columns]
    rows = [list(cells) for cells in zip(*per_class.values(), strict=True)]
    room = None
    if format == "text":  # names get what the numbers leave of a line
        numbers = zip(request.columns, *rows, *(row[1:] for row in averages), strict=True)
        room = max(16, LINE - sum(2 + max(map(len, column)) for column in numbers))
    classes = [
        [name, *row] for name, row in zip(labels(scores, positions, room), rows, strict=True)
    ]
    return FORMATS[format](Page(header, classes, omitted, averages, notes))


def _comparable(scores: Scores, baseline: Scores) -> Scores:
    if not isinstance(baseline, type(scores)):
        raise TypeError(f"baseline is {type(baseline).__name__}; expected Scores.")
    if scores._selection is not None:
        baseline = baseline.select(scores._selection)
    if baseline.class_names != scores.class_names:
        raise ValueError(
            f"baseline has the classes {baseline.class_names!r:.60}; "
            f"expected the same as here, {scores.class_names!r:.60}."
        )
    return baseline.to("cpu")


def _choose_rows(scores: Scores, request: Request) -> tuple[list[int], str]:
    """The positions of the classes to show, and a line on those left out."""
    total = len(scores._classes)
    limit = total if request.max_rows is None else check_int("max_rows", request.max_rows, 1)
    by = request.sort_by or ("class" if total <= limit else "f1")
    if by == "class":
        order, rule = list(range(min(limit, total))), f"the first {limit}"
    else:
        merits, rule = _ranking.merit(scores, by), f"the {limit} worst by {by}"
        if request.baseline is not None:
            merits, rule = merits - _ranking.merit(request.baseline, by), f"{rule} change"
        order = _ranking.worst_first(merits)[:limit]
    omitted = f"... {total - limit:,} more of {total:,} classes; these are {rule}"
    return order, omitted if total > limit else ""


def _cells(scores: Scores, names: list[str], request: Request) -> dict[str, list[str]]:
    """The text of each name's values: the score, its interval and its change."""
    ratios = [name for name in names if name not in COUNTS]
    bounds = {}
    if (level := _intervals.level_of(request.intervals)) is not None:
        found = _intervals.intervals(scores, ratios, level, request.resample)
        bounds = dict(zip(ratios, found, strict=True))

    def show(values: Tensor, sign: str = "") -> list[str]:
        flat = values.reshape(-1).tolist()
        return ["-" if math.isnan(v) else f"{v:{sign}.{request.digits}f}" for v in flat]

    cells = {}
    for name in names:
        values = scores[name]
        if name in COUNTS:
            cells[name] = [amount(count) for count in values.tolist()]
            continue
        parts = [show(values)]
        if name in bounds:
            pairs = zip(*map(show, bounds[name]), strict=True)
            parts.append(["" if low == "-" else f"[{low}, {high}]" for low, high in pairs])
        if request.baseline is not None:
            changes = show(values - request.baseline[name], "+")
            parts.append(["" if change == "-" else change for change in changes])
        # Each part keeps its width where it is missing, so the parts below it stay aligned.
        padded = [[text.rjust(max(map(len, part))) for text in part] for part in parts if any(part)]
        cells[name] = [" ".join(texts) for texts in zip(*padded, strict=True)]
    return cells


def _size(scores: Scores) -> str:
    try:
        return f" on {int(scores.num_samples):,} samples"
    except ValueError:  # from a matrix of weights
        return ""


def _notes(scores: Scores, short: bool) -> list[tuple[str, list[str]]]:
    options, cells = scores._options, 32 if short else None
    notes = []
    if options.keep_matrix and options.task != "multilabel":
        pairs = _ranking.most_confused(scores, _LISTED)
        names = iter(labels(scores, [position for pair in pairs for position in pair[:2]], cells))
        items = [f"{next(names)} as {next(names)} ({amount(count)})" for _, _, count in pairs]
        notes.append(("Most confused", items))

    for title, counts in (
        ("Never seen", scores.support),
        ("Never predicted", scores.tp + scores.fp),
    ):
        positions = (counts == 0).nonzero()[:, 0].tolist()
        positions = [p for p in positions if scores._classes[p] != options.ignored_class]
        more = [f"and {len(positions) - _LISTED:,} more"] if len(positions) > _LISTED else []
        notes.append((title, labels(scores, positions[:_LISTED], cells) + more))

    tallies = {"ignored": int(scores.num_ignored), "invalid": int(scores.num_invalid)}
    notes.append(("Left out", [f"{n:,} {kind}" for kind, n in tallies.items() if n]))
    return [note for note in notes if note[1]]
