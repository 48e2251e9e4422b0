"""What the page shows of scores and curves, from the cells of their reports."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .._base.report import Report
from .._base.scored import Scored
from .._confusion.scores import Scores
from .._curves.curves import Curves
from .._curves.point import shortest_cut
from .._schema.counts import Counts
from .._scoring.formulas import precision, recall, specificity
from .._table.cells import Label, Number, amount, decimals
from .._table.table import Request, Table

LEVEL = 0.95
_MAX_CLASSES, _MAX_GRID, _MAX_SLIDERS = 3000, 30, 1000
_POINTS, _MOST_POINTS = 50_000, 400  # of all sliders together, and of one


def classes_of(result: Scored, most: int = _MAX_CLASSES) -> Table:
    """The report's table with the worst class first, and with intervals where there are any."""
    lack = result._source(result._catalogue.parse(result._headline), None)[1]
    request = Request("html", result._digits, most, None if lack else LEVEL)
    by = result._headline if result._headline in result._usual_columns else None
    [table] = Report.of(result, request, result._usual_columns, by).tables(False)
    return replace(table, notes=[*table.notes, ("No intervals", [lack] if lack else [])])


def _headline(result: Scored, more: list[str]) -> list[tuple[str, Any]]:
    """The few single numbers that stand for a result, with their names."""
    picks = [*result._usual_numbers(), *map(result._pick, more)]
    _, _, *found = Report.of(result, Request(level=LEVEL), [])._row("", picks)
    return [(pick.text, number) for pick, number in zip(picks, found, strict=True)]


def of_scores(scores: Scores) -> dict[str, Any]:
    whole = scores._with(selection=None)
    has_grid = scores._has_pairs and len(whole._axis.indices) <= _MAX_GRID
    more = ["macro/f1"] if scores._averages else []
    if scores._options.task.name == "binary":  # a rare class can be found, and still be drowned
        more = [scores._usual_numbers()[0].text.replace("sensitivity", "precision", 1)]
    return {
        "table": classes_of(scores),
        "headline": _headline(scores, more),
        "matrix": whole.matrix.tolist() if has_grid else None,
        "result": scores,
    }


def weakest_slice(table: Table) -> tuple[Any, ...] | None:
    """Its name, a score's, that value and the overall one, if its whole interval lies below."""
    *rows, whole = (row for section in table.sections for row in section.rows)
    found = [
        (row[0], title, own, overall)
        for row in rows
        for title, own, overall in zip(table.header, row, whole, strict=True)
        if isinstance(own, Number) and isinstance(overall, Number)
        if title != "balanced_accuracy" and own.bounds and own.bounds[1] < overall.value
    ]
    return min(found, key=lambda each: each[2].value - each[3].value, default=None)


def of_curves(curves: Curves, scores: Scores | None) -> dict[str, Any]:
    in_use = 0.5 if scores is None else scores._options.threshold
    table = classes_of(curves, _MAX_SLIDERS)
    shown = [row[0] for row in table.sections[0].rows if isinstance(row[0], Label)]
    most = min(_MOST_POINTS, _POINTS // len(shown))
    wanted, indices, points = {label.number for label in shown}, iter(curves._classes.indices), {}
    for filled, counts in curves._cuts():
        for own, table_of_cuts in zip(filled, torch.stack(counts, 1), strict=True):
            if (index := next(indices)) in wanted:
                start = in_use[index] if isinstance(in_use, tuple) else in_use
                points[index] = _points(curves, own, table_of_cuts, most, start)
    return {
        "table": table,
        "headline": _headline(curves, []),
        "result": curves,
        "labels": shown,
        "points": points,
        "is_one_of_many": not curves._options.task.thresholded,
    }


def _points(curves: Curves, filled: Tensor, cuts: Tensor, most: int, start: float) -> list[Any]:
    """Some of a class's operating points by rising threshold, spread evenly along its curves.

    Each is a text of eight words: the threshold, three scores, TP, FP, FN and TN. Before them
    comes the position of the one for the threshold `start`.
    """
    bins, formulas = curves._kind.bins, (recall, specificity, precision)
    thresholds = torch.from_numpy(bins.thresholds)
    usable = filled & ~thresholds.isnan()
    usable[0] = True  # the cut below all scores
    edges = usable.nonzero()[:, 0]
    if not cuts[0, 0] + cuts[2, 0]:  # as for `Curves.at`, a class needs positives
        return []
    shares = torch.stack([formula(Counts(*cuts[:, edges])) for formula in formulas])
    way = shares.diff(prepend=shares[:, :1]).abs().nansum(0).cumsum(0)
    kept = torch.arange(len(edges), device="cpu")
    usual = (thresholds[edges] <= start).sum().clamp(min=1) - 1
    if len(edges) > most:
        marks = torch.linspace(0, 1, most - 1, dtype=way.dtype, device="cpu") * way[-1]
        kept = torch.unique(torch.cat([torch.searchsorted(way, marks), usual[None]]))
    edges, counts = edges[kept], cuts[:, edges[kept]]
    counts = counts if curves._options.use_weights else counts.long()
    return [int((kept < usual).sum())] + [
        " ".join(
            [repr(shortest_cut(bins, filled, edge, "threshold", float(bins.thresholds[edge])))]
            + [decimals(share, 3) for share in own_shares]
            + [amount(count) for count in own_counts]
        )
        for edge, own_shares, own_counts in zip(
            edges.tolist(), shares[:, kept].T.tolist(), counts.T.tolist(), strict=True
        )
    ]
