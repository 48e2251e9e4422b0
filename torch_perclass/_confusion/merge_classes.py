"""A result as if some of its classes had been one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from .._base.group_names import partition
from .._counting.kind import Kind
from .._counting.snapshot import Snapshot
from .._inputs.tensors import Array
from .._kinds import kind_for
from .._schema.classes import Selection
from .._schema.layout import TALLIES, Sparse
from .._schema.options import Options
from .._statistics.units import Units, entries, with_groups
from .matrix import why_not_kept

if TYPE_CHECKING:
    from .scores import Scores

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
