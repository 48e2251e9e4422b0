"""A result as if some of its classes had been one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch

from .._counting.snapshot import Snapshot
from .._kinds import kind_for
from .._schema.classes import Classes, Selection, check_names
from .._schema.layout import Sparse
from .._schema.options import Options
from .scores import ScoresView


def merge(view: ScoresView, merges: Mapping[Any, Any]) -> ScoresView:
    options, classes = view.options, view.classes
    if not isinstance(merges, Mapping):
        raise TypeError(f"Got {merges!r:.60}; expected a dict such as {{'pet': ['cat', 'dog']}}.")
    view.check_mergeable()
    names, members = partition(classes, merges, options.num_classes)
    if any(classes.ignored in each and len(each) > 1 for each in members):
        raise ValueError(
            "The class that ignore_index names cannot be merged, since its samples were dropped."
        )
    if len(members) < 2:
        raise ValueError("That merges all classes into one; expected at least two to remain.")

    new_index = {old: new for new, each in enumerate(members) for old in each}
    kept = (
        "zero_division",
        "on_invalid",
        "use_weights",
        "group_names",
        "num_groups",
        "keep_matrix",
    )
    merged = {name: getattr(options, name) for name in kept}
    merged["class_names"] = names
    in_turn = [index for each in members for index in sorted(each)]
    keeps_order = not options.unordered and in_turn == sorted(in_turn)
    merged["unordered"] = not (keeps_order or len(members) == len(merges))
    if classes.ignored is not None or options.labels is None:
        merged["ignore_index"] = new_index.get(options.ignored_code, options.ignore_index)  # type: ignore[arg-type]
    kind = kind_for(Options.check(merged))
    layout = kind.layout

    parts = view.snapshot.layout.by_part(view.snapshot.filled())
    group, cell, amount = parts["matrix"]
    renumber = cell.new_tensor([new_index[index] for index in range(options.num_classes)])
    true, predicted = renumber[cell // options.num_classes], renumber[cell % options.num_classes]
    slots = [layout.slot("matrix", group, true * len(members) + predicted)]
    slots.append(layout.slot("tallies", *parts["tallies"][:2]))
    sparse = Sparse(torch.cat(slots), torch.cat([amount, parts["tallies"].amount]))
    selection = view.selection
    if selection is not None:
        shown = dict.fromkeys([*range(len(merges)), *map(new_index.__getitem__, selection.indices)])
        selection = Selection(tuple(shown), selection.by_exclusion)
    return ScoresView(Snapshot(kind, sparse).to(view.snapshot.device), selection)


def partition(
    classes: Classes, merges: Mapping[Any, Any], total: int
) -> tuple[list[str], list[tuple[int, ...]]]:
    """The names and members of the merged classes or groups, and then of each unlisted one."""
    members, noun = [classes.find(each) for each in merges.values()], classes.noun
    uses = Counter(index for each in members for index in each)
    if twice := [index for index, count in uses.items() if count > 1]:
        raise ValueError(f"The {noun} {classes.name(twice[0])!r} is listed twice; expected once.")
    rest = [index for index in range(total) if index not in uses]
    names = check_names(f"The list of new {noun} names", list(merges))
    if taken := set(names) & set(map(classes.name, rest)):
        raise ValueError(
            f"{min(taken)!r} already names another {noun}. List it, or pick a new name."
        )
    return [*names, *map(classes.name, rest)], [*members, *((index,) for index in rest)]
