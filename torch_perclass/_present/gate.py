"""A release gate as a report and as rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .._schema.classes import Classes
from .._views.gate import Check, Findings
from . import export, table
from .labels import LISTED, labels, more
from .render import Note, Page, render
from .table import Request

_REMARKS = {
    "loss": "Enough {units}, but the observed loss is the obstacle",
    "undefined": "The score is undefined in one of the models",
    "bins": "Too many scores share a bin, so pass logits, a score_range or more bins",
    "dropouts": "Some groups have the score in only one model, so gate it without group_mean/",
    "empty": "Without samples, so add some, or leave these out with exclude() or a mask",
    "predicted": "Without samples, but now predicted more often, so look at those predictions",
}


def report(findings: Findings, request: Request) -> str:
    request.check()
    failed, undecided = findings.with_verdict("fail"), findings.with_verdict("undecided")
    blocking = failed + undecided
    shown = blocking[: request.limit(len(blocking))]
    header = ["verdict", "old", "new", "change", "bound", "tolerance"]
    header += [f"{findings.noun}s", "needed"] if undecided else []
    numbers = [_numbers(check, request.digits)[: len(header)] for check in shown]
    room = table.name_room(request, [header, *numbers])
    names = _labels([check.label for check in shown], room)
    names = [
        f"{name} ({x.score})" if x.score else name for name, x in zip(names, shown, strict=True)
    ]
    page = Page(
        [findings.score, *header] if shown else [],
        [[name, *row] for name, row in zip(names, numbers, strict=True)],
        f"... and {len(blocking) - len(shown):,} more" if len(blocking) > len(shown) else "",
        [],
        _notes(findings, undecided, request.digits, room),
        lead=[_sentence(findings, len(failed), len(undecided))],
    )
    return render(page, request.format)


def _sentence(findings: Findings, failed: int, undecided: int) -> str:
    deciding = findings.with_verdict(findings.verdict)
    scores = dict.fromkeys(check.score or findings.score for check in deciding)
    gated, score = findings.num_gated, " or ".join(scores)

    def among(count: int) -> str:
        return "" if gated == 1 else f" in {count:,} of {gated:,} {_gated(findings)}"

    if failed:
        return f"The gate fails: {score} got worse by at least the tolerance{among(failed)}."
    if undecided:
        return f"The gate is undecided: {score} may be worse by the tolerance{among(undecided)}."
    if not gated:
        return "The gate is undecided: it has no class with samples to gate."
    return f"The gate passes: any loss in {score} is below the tolerance{among(gated)}."


def _gated(findings: Findings) -> str:
    names = findings.checks[0].names or {"class": None}
    if "slice" not in names:
        return "classes"
    return "pairs of slice and class" if "class" in names else "slices"


def _numbers(check: Check, digits: int) -> list[str]:
    values = torch.tensor(
        [check.old, check.new, check.change, check.bound], dtype=torch.float64, device="cpu"
    )
    texts = [*table.decimals(values[:2], digits), *table.signed(values[2:], digits)]
    needed = "" if check.verdict == "fail" else "-"
    if check.needed is not None:
        needed = f"{check.needed:,}"
    return [check.verdict, *texts, f"{check.tolerance:g}", f"{check.has:,}", needed]


def _notes(findings: Findings, undecided: list[Check], digits: int, room: int | None) -> list[Note]:
    def listing(checks: list[Check]) -> list[str]:
        return _listing([check.label for check in checks], room)

    units = f"{findings.noun}s"
    needed = [f"about so many {units} would let an equally good model pass nine times in ten"]
    if findings.num_gated > 1:
        needed.append("in that row alone; passing every row at once takes more")
    closest = []
    if findings.verdict == "pass":
        check = min(
            findings.with_verdict("pass"), key=lambda x: x.tolerance - findings.loss(x.bound)
        )
        [bound] = table.signed(torch.tensor(check.bound, dtype=torch.float64, device="cpu"), digits)
        closest = [
            *_labels([check.label], room),
            f"with the bound {bound} at a tolerance of {check.tolerance:g}",
        ]
    return [
        ("Closest to its tolerance", closest),
        ("Needed", needed if any(check.needed for check in undecided) else []),
        *(
            (title.format(units=units), listing([x for x in findings.checks if x.remark == remark]))
            for remark, title in _REMARKS.items()
        ),
        ("Skipped, as they have no samples", listing(findings.with_verdict("skipped"))),
        ("Left out of the average, as they have no samples", _listing(findings.left_out, room)),
        ("The baseline was counted differently", [findings.unlike] if findings.unlike else []),
        (
            "Bound",
            [f"the worst change at {100 * findings.level:g}% confidence", f"by {findings.method}"],
        ),
    ]


def _labels(names: Sequence[str], room: int | None) -> list[str]:
    return labels(Classes(range(len(names)), tuple(names)), range(len(names)), room)


def _listing(names: Sequence[str], room: int | None) -> list[str]:
    return _labels(names[:LISTED], room) + more(names)


def to_rows(findings: Findings, escape_formulas: bool) -> list[dict[str, Any]]:
    def names(check: Check) -> dict[str, str | None]:
        texts = check.names or {"class": check.label}
        return {key: x and export.escaped([x], escape_formulas)[0] for key, x in texts.items()}

    fields = ("verdict", "old", "new", "change", "bound", "tolerance")
    return [
        names(check)
        | {"score": check.score or findings.score}
        | {field: getattr(check, field) for field in fields}
        | {f"{findings.noun}s": check.has, "needed": check.needed}
        for check in findings.checks
    ]
