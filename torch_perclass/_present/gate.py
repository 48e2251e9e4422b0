"""A release gate as a report and as rows."""

from __future__ import annotations

import math
from typing import Any

import torch

from .._schema.classes import Classes
from .._views.gate import Check, Findings
from . import export, table
from .labels import LISTED, labels, more
from .render import Note, Page, render
from .table import Request

_MISLEADING = "Moved by classes that are only predicted, so gate balanced_accuracy instead"


def report(findings: Findings, request: Request) -> str:
    request.check()
    failed, undecided = findings.with_verdict("fail"), findings.with_verdict("undecided")
    blocking = failed + undecided
    shown = blocking[: request.limit(len(blocking))]
    header = ["verdict", "old", "new", "change", "bound", "tolerance"]
    header += [f"{findings.noun}s", "needed"] if undecided else []
    numbers = [_numbers(check, request.digits)[: len(header)] for check in shown]
    room = table.name_room(request, [header, *numbers])
    page = Page(
        [findings.score, *header] if shown else [],
        [[name, *row] for name, row in zip(_labels(shown, room), numbers, strict=True)],
        f"... and {len(blocking) - len(shown):,} more" if len(blocking) > len(shown) else "",
        [],
        _notes(findings, undecided, request.digits, room),
        lead=[_sentence(findings, len(failed), len(undecided))],
    )
    return render(page, request.format)


def _sentence(findings: Findings, failed: int, undecided: int) -> str:
    gated = sum(check.verdict != "skipped" for check in findings.checks)
    score = findings.score

    def among(count: int) -> str:
        return "" if gated == 1 else f" in {count:,} of {gated:,} {_gated(findings)}"

    if failed:
        return f"The gate fails: {score} got worse by at least the tolerance{among(failed)}."
    if undecided:
        return f"The gate is undecided: {score} may be worse by the tolerance{among(undecided)}."
    if not gated:
        return "The gate is undecided: there are no samples to gate."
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
        return _labels(checks[:LISTED], room) + more(checks)

    units = f"{findings.noun}s"
    undefined = [check for check in undecided if math.isnan(check.change) and check.has]
    enough = [check for check in undecided if check.needed and check.needed <= check.has]
    enough = [check for check in enough if not math.isnan(check.change)]
    needed = [f"about so many {units} would let an equally good model pass nine times in ten"]
    closest = []
    if findings.verdict == "pass":
        check = min(
            findings.with_verdict("pass"), key=lambda x: x.tolerance - findings.loss(x.bound)
        )
        bound = _numbers(check, digits)[4]
        closest = [
            *_labels([check], room),
            f"with the bound {bound} at a tolerance of {check.tolerance:g}",
        ]
    return [
        ("Closest to its tolerance", closest),
        ("Needed", needed if any(check.needed for check in undecided) else []),
        (f"Enough {units}, but the observed loss is the obstacle", listing(enough)),
        ("The score is undefined in one of the models", listing(undefined)),
        (_MISLEADING, listing([check for check in undecided if check.is_misleading])),
        ("Skipped, as they have no samples", listing(findings.with_verdict("skipped"))),
        (
            "Bound",
            [f"the worst change at {100 * findings.level:g}% confidence", f"by {findings.method}"],
        ),
    ]


def _labels(checks: list[Check], room: int | None) -> list[str]:
    indices = range(len(checks))
    return labels(Classes(indices, tuple(check.label for check in checks)), indices, room)


def to_rows(findings: Findings, escape_formulas: bool) -> list[dict[str, Any]]:
    def names(check: Check) -> dict[str, str | None]:
        texts = check.names or {"class": check.label}
        return {key: x and export.escaped([x], escape_formulas)[0] for key, x in texts.items()}

    fields = ("verdict", "old", "new", "change", "bound", "tolerance")
    return [
        names(check)
        | {field: getattr(check, field) for field in fields}
        | {f"{findings.noun}s": check.has, "needed": check.needed}
        for check in findings.checks
    ]
