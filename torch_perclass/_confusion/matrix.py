"""What only the confusion matrix tells, and what to do where there is none."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import torch

from .._kinds import kind_for
from .._kinds.multilabel import Multilabel
from .._schema.classes import Classes, Selection
from .._schema.counts import Pairs
from .._schema.layout import Cells
from .._schema.option_rules import MAX_CLASSES_OF_SAMPLES
from .._schema.options import Options
from .._scoring.tables import NO_MATRIX, Totals, grades_of

_CHUNK = 2**20  # cells of a matrix that are worked on at a time


def most_confused(
    pairs: Iterable[Pairs],
    axis: Classes,
    total: int,
    selection: Selection | None,
    k: int | None,
    only: tuple[Any, Any] = (None, None),
) -> list[tuple[int, int, float]]:
    """The most frequent mistakes that involve a class shown, as (true, predicted, count).

    The axis has `total` classes, given by index. Ties keep the order of the classes shown. `only`
    may name the true and the predicted classes to look at.
    """
    every, position = axis._replace(indices=range(total)), torch.arange(total, device="cpu")
    if selection is not None:
        position += total
        position[list(selection.indices)] = torch.arange(len(selection.indices), device="cpu")
    wanted = [None if x is None else torch.tensor(every.find(x), device="cpu") for x in only]
    found: list[tuple[Any, ...]] = []
    for true, predicted, count in pairs:
        rows, columns = position[true], position[predicted]
        kept = (rows != columns) & (rows.minimum(columns) < total) & (count > 0)
        for side, indices in zip((true, predicted), wanted, strict=True):
            if indices is not None:
                kept &= torch.isin(side, indices)
        kept = kept.nonzero()[:, 0]
        kept = kept[(rows[kept] * 2 * total + columns[kept]).argsort()]
        kept = kept[count[kept].argsort(descending=True, stable=True)[:k]]
        found += zip(
            *(x[kept].tolist() for x in (-count, rows, columns, true, predicted)), strict=True
        )
    return [(true, predicted, -minus) for minus, _, _, true, predicted in sorted(found)[:k]]


def totals(options: Options, cells: Callable[[], Cells]) -> Totals | None:
    """None without a matrix."""
    if options.task.multilabel:
        rows = Multilabel.row_counts(cells())
        return Totals.of_rows(right=rows.tp[..., 0], wrong=rows.fn[..., 0])
    if not options.keep_matrix:
        return None
    matrix, classes = cells()["matrix"].flatten(-2), options.num_classes
    step, parts = max(1, _CHUNK // matrix[..., 0].numel()), []
    for start in range(0, classes**2, step):
        amounts = matrix[..., start : start + step]
        cell = torch.arange(start, start + amounts.shape[-1], device=matrix.device)
        parts.append(Totals.of_cells(cell // classes, cell % classes, amounts, grades_of(options)))
    return Totals(*(torch.stack(total).sum(0) for total in zip(*parts, strict=True)))


def fits(options: Options) -> bool:
    """Whether a metric with these options would accept `keep_matrix=True`."""
    try:
        kind_for(replace(options, keep_matrix=True))
    except ValueError:
        return False
    return True


def why_not_kept(options: Options) -> str:
    keep = "keep_matrix=True to PerClassMetrics or evaluate"
    if fits(options):
        fix = f"Pass {keep}."
    elif fits(replace(options, num_groups=None, group_names=None)):
        fix = f"A matrix for each group would be too large. Count without groups, and pass {keep}."
    else:
        fix = (
            f"A matrix of {options.num_classes:,} classes would be too large. To get one, map "
            "preds and target to fewer classes before counting, such as those that matter and "
            "one for the rest."
        )
    return f"{NO_MATRIX} {fix}"


def why_no_pairs(options: Options) -> str:
    """It says how else to find the commonest confusions."""
    if options.task.multilabel:
        return (
            "With task='multilabel' no label is mistaken for another. "
            "Use worst(by='fp') or worst(by='fn')."
        )
    other_way = "The result of PerClassSamples has a most_confused that needs no matrix."
    if options.num_classes > MAX_CLASSES_OF_SAMPLES or options.use_weights:
        other_way = (
            "To see what a class c is mistaken for, count with mask=target == c, and read "
            "worst(by='fp')."
        )
    return f"{why_not_kept(options)} {other_way}"
