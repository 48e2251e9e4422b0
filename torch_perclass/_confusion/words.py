"""What the report of `Scores` says beside its table."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from .._base.report import Report
from .._schema.tags import look_like_tags
from .._table.cells import LISTED, amount, pair_labels
from .._table.table import Table
from . import entities

if TYPE_CHECKING:
    from .scores import Scores


def added(scores: Scores, report: Report, table: Table) -> Table:
    options, request = scores._options, report.request
    [[number]] = report.cells([scores._catalogue.parse(scores._summary)]).values()
    summary, lead = " ".join(filter(None, number.parts(request.digits))), []
    if options.task.sentences:
        lead, notes = [f"Micro F1: {summary}"], entities.notes(scores)
    else:
        if scores._num_samples is not None:
            summary += f" on {int(scores._num_samples):,} samples"
        if len(scores._classes.indices) < options.num_classes:
            summary += f", over all {options.num_classes:,} classes"
        title = f"{scores._remark} {'exact match' if options.task.multilabel else 'accuracy'}"
        notes = [(title.strip().capitalize(), [summary])]
        if look_like_tags(options.class_names or ()):
            notes.append(("These are scores of tokens", ["task='entities' scores whole entities"]))
    if scores._has_pairs:
        pairs = scores._most_confused(LISTED)
        names = pair_labels(scores._axis, [pair[:2] for pair in pairs], request.room)
        items = [
            f"{true} as {predicted} ({amount(count)})"
            for (true, predicted), (_, _, count) in zip(names, pairs, strict=True)
        ]
        notes.append(("Most confused", items))
    notes.append(report.listing("Never seen", scores.support == 0))
    notes.append(report.listing("Never predicted", scores.tp + scores.fp == 0))
    return replace(table, lead=lead, notes=[*notes, scores._left_out()])
