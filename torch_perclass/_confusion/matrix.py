"""What only the confusion matrix tells, and what to do where there is none."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from .._base.group_names import partition
from .._counting.kind import Kind
from .._counting.snapshot import Snapshot
from .._inputs.tensors import Array
from .._kinds import kind_for
from .._kinds.multilabel import Multilabel
from .._schema.classes import Classes, Selection
from .._schema.counts import Pairs
from .._schema.layout import TALLIES, Cells, Sparse
from .._schema.options import MAX_CLASSES_OF_SAMPLES, Options
from .._scoring.tables import NO_MATRIX, Totals, grades_of
from .._statistics.units import Units, entries, with_groups

if TYPE_CHECKING:
    from .scores import Scores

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


_KEPT = ("zero_division", "on_invalid", "use_weights", "group_names", "num_groups", "keep_matrix")


def merge(scores: Scores, merges: Mapping[Any, Any]) -> Scores:
    options, classes = scores._options, scores._classes
    if not isinstance(merges, Mapping):
        raise TypeError(f"Got {merges!r:.60}; expected a dict such as {{'pet': ['cat', 'dog']}}.")
    _check_mergeable(options)
    names, members = partition(classes, merges, options.num_classes)
    if any(classes.ignored in each and len(each) > 1 for each in members):
        raise ValueError(
            "The class that ignore_index names cannot be merged, since its samples were dropped."
        )
    if len(members) < 2:
        raise ValueError("That merges all classes into one; expected at least two to remain.")

    new_index = {old: new for new, each in enumerate(members) for old in each}
    merged = {name: getattr(options, name) for name in _KEPT} | {"class_names": names}
    in_turn = [index for each in members for index in sorted(each)]
    keeps_order = not options.unordered and in_turn == sorted(in_turn)
    merged["unordered"] = not (keeps_order or len(members) == len(merges))
    if classes.ignored is not None or options.labels is None:
        merged["ignore_index"] = new_index.get(options.ignored_code, options.ignore_index)  # type: ignore[arg-type]
    kind = kind_for(Options.check(merged))
    renumber = np.array([new_index[index] for index in range(options.num_classes)])

    slots, amounts = scores._snapshot.filled()
    group, place = np.divmod(slots.numpy(), scores._snapshot.layout.width)
    slots = torch.from_numpy(group * kind.layout.width + _moved(place, renumber, kind))
    old, rows = scores._rows, None
    if old is not None and old.kind.options.keep_matrix:
        unit, place, amount = entries(old.cells)
        place = _moved(place, renumber, kind)
        rows = Units.of_entries(with_groups(kind, None), len(old), old.noun, unit, place, amount)
        rows = replace(rows, positions=old.positions)
    selection = scores._selection
    if selection is not None:
        shown = dict.fromkeys([*range(len(merges)), *map(new_index.__getitem__, selection.indices)])
        selection = Selection(tuple(shown), selection.by_exclusion)
    return scores._with(
        snapshot=Snapshot(kind, Sparse(slots, amounts)), selection=selection, rows=rows
    )


def _moved(places: Array, renumber: Array, kind: Kind) -> Array:
    """The tallies stay, and each cell goes to that of its merged classes."""
    true, predicted = np.divmod((places - TALLIES).clip(min=0), len(renumber))
    cells = renumber[true] * kind.options.num_classes + renumber[predicted]
    return np.where(places < TALLIES, places, TALLIES + cells)


def _check_mergeable(options: Options) -> None:
    if options.task.sentences:
        raise ValueError(
            "Entity types cannot be merged afterwards, because neighbouring tags of two types "
            "might then form one entity. Give their tags the same names, in class_names or in the "
            "sentences, and count again."
        )
    if options.task.multilabel or options.top_k > 1:
        raise ValueError(
            f"With {'multilabel' if options.task.multilabel else 'top_k'} the counts do not tell "
            "what a merged class would get. Merge the targets and scores, and count again."
        )
    if not options.keep_matrix:
        raise ValueError(why_not_kept(options))
