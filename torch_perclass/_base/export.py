"""Scores as plain values: keys for loggers, and rows for tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from .._scoring.names import GROUP, Name, Pick
from .._table.table import Table
from .logger_keys import fitted, keys_of

if TYPE_CHECKING:
    from .scored import Scored

Logged = tuple["Scored", tuple[str, ...], Pick]  # as `Scored._scoped` gives it


def to_dict(
    result: Scored, texts: list[str], prefix: str, sep: str, per_class: bool, by_group: bool
) -> dict[str, float]:
    """First the names with a value per class, then their averages and the other single numbers."""
    several: list[Logged] = []
    single: list[Logged] = []
    for own, scope, pick in map(result._scoped, texts):
        if pick.is_single:
            single.append((own, scope, pick))
            continue
        if per_class:
            several.append((own, scope, pick))
        if pick.name.score.kind != "count":
            single.append((own, scope, pick._replace(name=pick.name._replace(average="macro"))))
    leading = 3 * result._options.task.sentences  # the micro scores of entities stay in front
    logged = [*single[:leading], *several, *single[leading:]]
    result._warn_if_far_off([pick for _, scope, pick in logged if not scope])

    def keys(scope: tuple[str, ...], pick: Pick, start: str) -> Sequence[str]:
        key = start + sep.join([*scope, *str(pick.name).split("/")])
        if pick.position is not None:
            return [fitted(key + sep + keys_of(result._classes)[pick.position])]
        return [fitted(key)] if pick.is_single else keys_of(result._classes, key + sep)

    found: dict[str, float] = {}
    for own, scope, pick in logged:
        if scope:
            own._warn_if_far_off([pick])
        values = pick.of(own._value(pick.name)).double().reshape(-1).tolist()
        found.update(zip(keys(scope, pick, prefix), values, strict=True))
    if by_group:
        within = [pick._replace(name=pick.name.pooled) for _, _, pick in logged]
        if scoped := [pick.text for _, scope, pick in logged if scope]:
            raise ValueError(
                f"by_group gives every group; expected names without a group, as {scoped[0]!r}."
            )
        table = torch.column_stack([x.of(result._by_group(x.name)).double() for x in within])
        starts = keys_of(result._groups, f"{prefix}{GROUP}{sep}")
        ends = [key for pick in within for key in keys((), pick, sep)]
        every = (fitted(start + end) for start in starts for end in ends)
        found.update(zip(every, table.flatten().tolist(), strict=True))
    return found


def table(
    result: Scored, texts: list[str], level: float | None, resample: str | None, by_group: bool
) -> Table:
    """A row for each class. With `by_group`, those of the whole have None as their group."""
    names = list(map(result._catalogue.per_class, texts))
    result._warn_if_far_off(list(map(result._pick, texts)))
    bounded = [name for name in names if level and result._shows_interval(name, resample)]
    size = len(result._classes.indices)

    def columns(own: Scored, values: dict[Name, Any], bounded: list[Name]) -> dict[str, list[Any]]:
        estimates = own._estimates(bounded, level or 0.95, resample)
        found: dict[str, list[Any]] = {"index": list(result._classes.indices)}
        found["class"] = list(result.class_names)
        for name in names:
            found[str(name)] = values[name].tolist()
            if name in bounded:
                _, low, high = estimates[bounded.index(name)]
                found[f"{name}_low"], found[f"{name}_high"] = low.tolist(), high.tolist()
        return found

    whole = columns(result, {name: result._value(name) for name in names}, bounded)
    if not by_group:
        return Table.of_columns(whole)
    groups, pooled = result.group_names, [name for name in bounded if not name.is_group_mean]
    shared = {name: result._value(name) for name in names if name.score.kind == "setting"}
    by_name = {name: result._by_group(name) for name in names if name not in shared}
    for index in range(len(groups)):
        values = shared | {name: each[index] for name, each in by_name.items()}
        own = columns(result._group(index) if pooled else result, values, pooled)
        for key, column in whole.items():
            column += own.get(key, [math.nan] * size)
    return Table.of_columns({"group": [x for x in (None, *groups) for _ in range(size)]} | whole)
