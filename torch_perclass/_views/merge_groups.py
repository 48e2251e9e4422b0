"""A result of some of its groups, or as if some of its groups had been one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import torch

from .._counting.snapshot import Snapshot
from .._kinds import kind_for
from .._schema.checks import unwrap
from .._schema.classes import Classes, check_names
from .._schema.frames import has_default_index, index_of
from .._schema.layout import Sparse
from .merge_classes import partition
from .view import View

V = TypeVar("V", bound=View)


def select(view: V, wanted: Any) -> V:
    (part,) = split(view, [view.groups.find(wanted)])
    return part.to(view.snapshot.device)


def split(view: V, parts: Iterable[Sequence[int]]) -> Iterator[V]:
    """For each list of groups, a sparse view on the CPU of those alone.

    The counts are listed once, so each part takes time only for what it holds. Ignored or invalid
    samples that had no valid group belong to none of the parts.
    """
    groups, width = view.groups, view.snapshot.layout.width
    slots, amounts = view.snapshot.filled()
    starts = torch.searchsorted(slots, torch.arange(len(groups.indices) + 1, device="cpu") * width)
    for members in parts:
        chosen = torch.tensor(members, device="cpu")
        sizes = starts[chosen + 1] - starts[chosen]
        new_group = torch.repeat_interleave(sizes)  # of each filled slot that is kept
        skipped = starts[chosen] - (sizes.cumsum(0) - sizes)
        kept = torch.arange(len(new_group), device="cpu") + skipped[new_group]
        sparse = Sparse(new_group * width + slots[kept] % width, amounts[kept])
        yield _with_groups(view, [groups.name(index) for index in members], sparse)


def group_options(names: Sequence[str]) -> dict[str, Any]:
    """The options for groups of these names. The names "0", "1", ... are as good as none."""
    numbered = all(name == str(index) for index, name in enumerate(names))
    return {"num_groups": len(names), "group_names": None if numbered else tuple(names)}


def _with_groups(view: V, names: Sequence[str], counts: Sparse) -> V:
    options = replace(view.options, groups_are_ids=False, **group_options(names))
    return replace(view, snapshot=Snapshot(kind_for(options), counts))


def merge(view: V, given: Any) -> V:
    groups = view.groups
    if isinstance(given, Mapping) and not _is_keyed_by_group(given, groups):
        names, members = partition(groups, given, len(groups.indices))
        new_index = {old: new for new, each in enumerate(members) for old in each}
        places = [new_index[index] for index in groups.indices]
    else:
        read = from_dict if isinstance(given, Mapping) else _from_list
        names, places = _sorted_names(read(groups, given))
    return _merged(view, places, names)


def _is_keyed_by_group(given: Mapping[Any, Any], groups: Classes) -> bool:
    """Whether a dict is like {patient: site}, and not like {site: patients}."""
    values = map(unwrap, given.values())
    has_lists = any(isinstance(each, Iterable) and not isinstance(each, str) for each in values)
    return not has_lists and not set(groups.names).isdisjoint(groups.as_texts(given))


def from_dict(groups: Classes, given: Mapping[Any, Any], what: str = "a new name") -> list[Any]:
    """Each group's value in a dict, which may also have keys that are not among the groups."""
    value = dict(zip(groups.as_texts(given), given.values(), strict=True))
    if missing := [name for name in groups.names if name not in value]:
        raise ValueError(
            f"The dict lacks {len(missing):,} of the groups, first {missing[0]!r}; expected "
            f"{what} for each. Add them, or drop them with select_groups."
        )
    return [value[name] for name in groups.names]


def _from_list(groups: Classes, given: Any) -> list[Any]:
    """Each group's value in a Series that names the groups, or in a list if they have no names."""
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(f"Got {given!r:.80}; expected a dict from each group to its new name.")
    values, count = list(unwrap(given)), len(groups.indices)
    if len(values) != count:
        raise ValueError(
            f"Got {len(values):,} names; expected {count:,}, one for each of the result's groups, "
            "as in a dict from each group to its new name."
        )
    if index_of(given) is not None and not has_default_index(given):
        return groups.in_order("names", given)
    if groups.all_names is not None:
        raise ValueError(
            "The new names do not say which group each is for, and the groups may have had another "
            "order in your data. Pass a dict from each group to its new name, such as "
            "dict(zip(table.patient, table.site)). If the names are in the order of group_names, "
            "pass dict(zip(result.group_names, names))."
        )
    return values


def _sorted_names(given: list[Any]) -> tuple[list[str], list[int]]:
    """The names that occur, sorted as `evaluate` sorts them, and the index of each group's."""
    texts = check_names("names", given)
    values = [unwrap(value) for value in given]
    order = values if all(isinstance(value, Real) for value in values) else texts
    names = list(dict.fromkeys(text for _, text in sorted(zip(order, texts, strict=True))))
    index = dict(zip(names, range(len(names)), strict=True))
    return names, [index[text] for text in texts]


def _merged(view: V, places: Sequence[int], names: Sequence[str]) -> V:
    """`places` has the new index of each group."""
    (slots, amounts), width = view.snapshot.filled(), view.snapshot.layout.width
    # The tallies without a group stay behind the last group.
    group = torch.tensor([*places, len(names)], device="cpu")[slots // width]
    merged = _with_groups(view, names, Sparse(group * width + slots % width, amounts))
    return merged.to(view.snapshot.device)
