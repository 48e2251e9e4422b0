"""The report and the rows of `Samples`."""

from __future__ import annotations

from typing import Any

from .._views.samples import SamplesView
from .export import escaped
from .labels import pair_labels
from .render import Page, render
from .report import left_out
from .table import Request

_NAME_ROOM = 26  # terminal columns, so that two names and two numbers fit a line


def report(view: SamplesView, request: Request) -> str:
    request.check()
    wrong = view.wrong()
    total = int(wrong.sum())
    rows = view.most_confident(wrong, request.limit(total))
    room = _NAME_ROOM if request.format == "text" else None
    names = pair_labels(view.classes, [(row.true, row.predicted) for row in rows], room)
    table = [
        [
            f"{true} as {predicted}",
            str(row.sample),
            "-" if row.margin is None else f"{row.margin:.{request.digits}f}",
        ]
        for row, (true, predicted) in zip(rows, names, strict=True)
    ]
    omitted = ""
    if total > len(rows):
        rule = "the first" if rows[0].margin is None else "the most confident"
        omitted = f"... {total - len(rows):,} more; these are {rule}"

    covers = f"{total:,} in {int(view.num_samples):,} samples"
    if view.selection is not None:
        covers += ", counting those whose true or predicted class is selected"
    missing, repeated = int(view.num_missing), int(view.num_repeated)
    notes = [
        (f"{view.remark} mistakes".strip().capitalize(), [covers]),
        left_out(view),
        ("Missing", [f"{missing:,} of {len(view.records):,} samples"] if missing else []),
        ("Repeated", [f"{repeated:,} rows", "each sample counts once"] if repeated else []),
    ]
    return render(Page(["mistake", "index", "margin"], table, omitted, [], notes), request.format)


def to_rows(view: SamplesView, escape_formulas: bool) -> list[dict[str, Any]]:
    names = escaped(view.showing(None).classes.names, escape_formulas)
    return [
        {
            "index": sample,
            "true": names[true],
            "predicted": names[predicted],
            "correct": true == predicted,
            "margin": margin,
        }
        for sample, true, predicted, margin in view.rows(view.shown().nonzero()[:, 0])
    ]
