"""The report and the rows of `Samples`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._table.cells import Cell, Number
from .._table.labels import pair_labels
from .._table.table import Request, Section, Table

if TYPE_CHECKING:
    from .samples import Samples

_NAME_ROOM = 26  # terminal columns, so that two names and two numbers fit a line


def report(samples: Samples, request: Request) -> Table:
    wrong = samples._wrong()
    total = int(wrong.sum())
    shown = samples._most_confident(wrong, request.limit(total))
    pairs = [(row.true, row.predicted) for row in shown]
    names = pair_labels(samples._classes, pairs, request.room and _NAME_ROOM)
    rows: list[list[Cell]] = [
        [" as ".join(pair), row.sample, Number(math.nan if row.margin is None else row.margin)]
        for row, pair in zip(shown, names, strict=True)
    ]
    omitted = ""
    if total > len(shown):
        rule = "the first" if shown[0].margin is None else "the most confident"
        omitted = f"... {total - len(shown):,} more; these are {rule}"

    covers = f"{total:,} in {int(samples.num_samples):,} samples"
    if samples._selection is not None:
        covers += ", counting those whose true or predicted class is selected"
    missing, repeated = int(samples.num_missing), int(samples.num_repeated)
    notes = [
        (f"{samples._remark} mistakes".strip().capitalize(), [covers]),
        samples._left_out(),
        ("Missing", [f"{missing:,} of {len(samples._records):,} samples"] if missing else []),
        ("Repeated", [f"{repeated:,} rows", "each sample counts once"] if repeated else []),
    ]
    return Table(
        ["mistake", "index", "margin"], [Section(rows, omitted)], (), notes, request.digits
    )


def export(samples: Samples) -> Table:
    names = samples._with(selection=None).class_names
    rows = [
        (sample, names[true], names[predicted], true == predicted, margin)
        for sample, true, predicted, margin in samples._rows_of(samples._shown().nonzero()[:, 0])
    ]
    return Table(["index", "true", "predicted", "correct", "margin"], [Section(rows)])
