"""Reads what users say of each group or class: its new name, or its slice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from .._inputs.slices import Columns, argument_name, columns_in
from .._schema.checks import unwrap
from .._schema.classes import Classes, check_names
from .._schema.frames import has_default_index, index_of, is_frame

_BY_NAME = (
    "expected a dict from each group to its slice, or a pandas Series or DataFrame with exactly "
    "the groups' names as its index, such as "
    "table[['patient', 'site']].drop_duplicates().set_index('patient').site"
)


def merged(groups: Classes, given: Any) -> tuple[list[str], list[int]]:
    """The names of the merged groups, and the new index of each old one."""
    if isinstance(given, Mapping) and not _is_keyed_by_group(given, groups):
        names, members = partition(groups, given, len(groups.indices))
        new_index = {old: new for new, each in enumerate(members) for old in each}
        return names, [new_index[index] for index in groups.indices]
    read = from_dict if isinstance(given, Mapping) else _from_list
    return _sorted_names(read(groups, given))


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


def slice_columns(groups: Classes, given: Any) -> Columns:
    """Each column with the slice of each group, in their order."""
    if is_frame(given) and index_of(given) is None:
        raise TypeError(f"slice_by is a DataFrame without an index; {_BY_NAME}.")
    columns = columns_in(given) if is_frame(given) or _holds_columns(given) else {None: given}
    return {name: _by_name(groups, argument_name(name), x) for name, x in columns.items()}


def _holds_columns(given: Any) -> bool:
    """Whether a dict is like {"site": {patient: site}}, and not like {patient: site}."""
    if not isinstance(given, Mapping) or not given:
        return False
    return all(isinstance(x, Mapping) or index_of(x) is not None for x in given.values())


def _by_name(groups: Classes, name: str, given: Any) -> Any:
    """A column in the order of the groups. That order is easy to mistake, so a list is refused."""
    if isinstance(given, Mapping):
        return from_dict(groups, given, "a slice")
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
