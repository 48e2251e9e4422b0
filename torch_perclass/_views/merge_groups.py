"""A result of some of its groups, or as if some of its groups had been one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import torch

from .._counting.snapshot import Snapshot
from .._kinds import kind_for
from .._schema.ambiguity import warn
from .._schema.checks import unwrap
from .._schema.classes import Classes, check_names
from .._schema.layout import Sparse
from .merge_classes import partition
from .view import View

V = TypeVar("V", bound=View)
_DROPPED = -1


def select(view: V, wanted: Any) -> V:
    groups = view.groups
    _warn_if_in_other_order(wanted, groups)
    chosen = groups.find(wanted)
    new_index = dict(zip(chosen, range(len(chosen)), strict=True))
    places = [new_index.get(index, _DROPPED) for index in groups.indices]
    # Ignored or invalid samples that had no valid group belong to none of these.
    return _regrouped(view, [*places, _DROPPED], [groups.name(index) for index in chosen])


def merge(view: V, given: Any) -> V:
    groups = view.groups
    if isinstance(given, Mapping) and _is_keyed_by_group(given, groups):
        given = _in_order_of(groups, given)
    if isinstance(given, Mapping):
        names, members = partition(groups, given, len(groups.indices))
        new_index = {old: new for new, each in enumerate(members) for old in each}
        places = [new_index[index] for index in groups.indices]
    else:
        _warn_if_in_other_order(given, groups)
        names, places = _sorted_names(given, len(groups.indices))
    return _regrouped(view, [*places, len(names)], names)


def _is_keyed_by_group(given: Mapping[Any, Any], groups: Classes) -> bool:
    """Whether a dict is like {patient: site}, and not like {site: patients}."""
    values = map(unwrap, given.values())
    has_lists = any(isinstance(each, Iterable) and not isinstance(each, str) for each in values)
    return not has_lists and not set(groups.names).isdisjoint(_keys_as_text(given))


def _keys_as_text(given: Mapping[Any, Any]) -> Sequence[str]:
    return check_names("names", list(given), are_values=False)


def _in_order_of(groups: Classes, given: Mapping[Any, Any]) -> list[Any]:
    new_name = dict(zip(_keys_as_text(given), given.values(), strict=True))
    if missing := [name for name in groups.names if name not in new_name]:
        raise ValueError(
            f"The dict lacks {len(missing):,} of the groups, first {missing[0]!r}; expected a new "
            "name for each. Add them, or drop them with select_groups."
        )
    return [new_name[name] for name in groups.names]


def _sorted_names(given: Any, count: int) -> tuple[list[str], list[int]]:
    """The names that occur, sorted as `evaluate` sorts them, and the index of each group's."""
    given = list(given) if isinstance(given, Iterator) else given  # it is read twice
    texts = check_names("names", given, are_values=False)
    if len(texts) != count:
        raise ValueError(
            f"Got {len(texts):,} names; expected {count:,}, one for each of the result's groups "
            "and in their order, or a dict from each group to its new name."
        )
    values = [unwrap(value) for value in unwrap(given)]
    order = values if all(isinstance(value, Real) for value in values) else texts
    names = list(dict.fromkeys(text for _, text in sorted(zip(order, texts, strict=True))))
    index = dict(zip(names, range(len(names)), strict=True))
    return names, [index[text] for text in texts]


def _warn_if_in_other_order(given: Any, groups: Classes) -> None:
    labels = tuple(map(str, given.index)) if hasattr(given, "iloc") else ()
    if groups.all_names and labels != groups.names and set(labels) == set(groups.names):
        warn(
            "This Series is taken by position, but its index names the groups in another order. "
            "Pass series.loc[list(result.group_names)] to go by the index, or its .tolist() to go "
            "by position."
        )


def _regrouped(view: V, places: Sequence[int], names: Sequence[str]) -> V:
    """`places` has the new index of each group, and last that of the tallies without a group."""
    numbered = list(names) == [str(index) for index in range(len(names))]
    options = replace(
        view.options, num_groups=len(names), group_names=None if numbered else tuple(names)
    )
    (slots, amounts), width = view.snapshot.filled(), view.snapshot.layout.width
    group = torch.tensor(places, device="cpu")[slots // width]
    kept = group != _DROPPED
    sparse = Sparse((group * width + slots % width)[kept], amounts[kept])
    return replace(view, snapshot=Snapshot(kind_for(options), sparse).to(view.snapshot.device))
