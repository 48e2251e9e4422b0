"""Cuts results into slices: by a value for each of their groups, or for each of their samples."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._inputs.discovery import Found
from .._inputs.slices import Key, argument_name, columns_in, find_slices
from .._kinds import kind_for
from .._schema.classes import Classes
from .._schema.frames import check_in_order, has_default_index, index_of, is_frame
from . import merge_groups
from .sample_groups import SampleRows, valid_groups
from .samples import SamplesView
from .view import View

V = TypeVar("V", bound=View)

_BY_NAME = (
    "expected a dict from each group to its slice, or a pandas Series or DataFrame with exactly "
    "the groups' names as its index, such as "
    "table[['patient', 'site']].drop_duplicates().set_index('patient').site"
)


def by_groups(view: V, given: Any) -> Iterator[tuple[Key, V]]:
    """The view of each slice, on the CPU. `given` says which slice each group belongs to."""
    groups = view.groups
    if is_frame(given) and index_of(given) is None:
        raise TypeError(f"slice_by is a DataFrame without an index; {_BY_NAME}.")
    columns = columns_in(given) if is_frame(given) or _holds_columns(given) else {None: given}
    ordered = {name: _by_name(groups, argument_name(name), x) for name, x in columns.items()}
    slices = find_slices(ordered, len(groups.indices))
    parts = merge_groups.split(view, (members.tolist() for members in slices.values()))
    return zip(slices, parts, strict=True)


def _holds_columns(given: Any) -> bool:
    """Whether a dict is like {"site": {patient: site}}, and not like {patient: site}."""
    if not isinstance(given, Mapping) or not given:
        return False
    return all(isinstance(x, Mapping) or index_of(x) is not None for x in given.values())


def _by_name(groups: Classes, name: str, given: Any) -> Any:
    """A column in the order of the groups. That order is easy to mistake, so a list is refused."""
    if isinstance(given, Mapping):
        return merge_groups.from_dict(groups, given, "a slice")
    if (index := index_of(given)) is None:
        raise TypeError(f"{name} is a {type(given).__name__}, which names no groups; {_BY_NAME}.")
    if (rows := groups.rows_in(index)) is None:
        keys = groups.as_texts(index)
        lacking = set(groups.names).difference(keys)
        cause = f"lacks the group {min(lacking)!r}" if lacking else "has other or repeated labels"
        if not lacking and len(set(keys)) == len(groups.indices):
            cause = "has repeated labels, as it does if a slice cuts through a group"
        raise ValueError(
            f"{name} has {len(keys):,} rows for {len(groups.indices):,} groups, and its index "
            f"{cause}; {_BY_NAME}. A column with a value per sample can be passed to evaluate."
        )
    if has_default_index(given) and index.name is None:
        raise ValueError(
            f"{name} has pandas' default index, which numbers rows and not groups; {_BY_NAME}. If "
            "row 0 is about group 0, and so on, pass its .to_dict()."
        )
    return given.iloc[rows]


def by_samples(whole: SampleRows, given: Any) -> Iterator[tuple[Key, SampleRows]]:
    """Each slice as a smaller data set on the CPU. `given` has a value for each sample."""
    columns = columns_in(given)
    slices = find_slices(columns, len(whole.views[0].records))
    for name, column in columns.items():
        check_in_order(argument_name(name), column)
    return ((key, _some_samples(whole, torch.from_numpy(rows))) for key, rows in slices.items())


def _some_samples(whole: SampleRows, rows: Tensor) -> SampleRows:
    def some(view: SamplesView) -> SamplesView:
        kind = kind_for(replace(view.options, num_samples=len(rows)))
        counts = view.records.new_zeros(kind.layout.size)
        kind.layout.cells(counts)["records"][0] = view.records[rows]
        return replace(view, snapshot=Snapshot(kind, counts))

    views = tuple(some(view.on_cpu) for view in whole.views)
    if whole.group is None:
        return SampleRows(views, None, {})
    return SampleRows(views, *own_groups(whole.group[rows], whole.groups))


def own_groups(group: Tensor, groups: Classes) -> tuple[Tensor, Found]:
    """For a slice's rows: their groups numbered anew, and the options that name those alone.

    A value that is no valid group becomes -1, which is none either.
    """
    indices = valid_groups(group, len(groups.indices))
    valid = indices >= 0
    own: Tensor = indices[valid].unique()  # type: ignore[no-untyped-call]
    names = [groups.name(index) for index in own.tolist()] or ["0"]
    renumbered = torch.searchsorted(own, indices.contiguous()).where(valid, -1)
    return renumbered, merge_groups.group_options(names)
