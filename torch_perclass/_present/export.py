"""Scores as plain Python values: keys for loggers, and rows for tables."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._stats.keys import keys_of
from .._stats.names import GROUP
from .._stats.scores_view import ScoresView
from .._stats.view import Resolved, View


def to_dict(
    view: View, names: list[str], prefix: str, sep: str, per_class: bool, by_group: bool = False
) -> dict[str, float]:
    logged = _logged(view, names, per_class)
    view.warn_if_far_off(logged)
    start = "" if by_group else prefix
    keys: list[str] = []
    for each in logged:
        keys += _keys(view, each, start, sep)
    values = torch.hstack([each.value().double() for each in logged])
    if by_group:
        assert isinstance(view, ScoresView)
        groups, tables = view.groups, view.group_tables()
        if any(each.scope for each in logged):
            raise ValueError("by_group=True adds every group; expected names without a group.")
        table = torch.column_stack([each.pick(tables[each.name]).double() for each in logged])
        values = torch.cat([values, table.flatten()])
        starts = keys_of(groups, view.origin, f"{prefix}{GROUP}{sep}")
        keys = [start + key for start in (prefix, *(s + sep for s in starts)) for key in keys]
    return dict(zip(keys, values.tolist(), strict=True))


def _logged(view: View, names: list[str], per_class: bool) -> list[Resolved]:
    """First the names with a value per class, then their averages and the other single numbers."""
    several, single = [], []
    for each in map(view.resolve, [*names, *view.always_logged]):
        if each.is_single:
            single.append(each)
            continue
        if per_class:
            several.append(each)
        if each.score.kind != "count":
            single.append(each._replace(name=f"macro/{each.name}"))
    return several + single


def _keys(view: View, each: Resolved, prefix: str, sep: str) -> Sequence[str]:
    key = prefix + sep.join([*each.scope, *each.name.split("/")])
    if each.position is not None:
        return [key + sep + keys_of(view.classes, view.origin)[each.position]]
    return [key] if each.is_single else keys_of(view.classes, view.origin, key + sep)


def to_rows(
    view: View,
    names: list[str],
    escape_formulas: bool,
    level: float | None,
    resample: str = "samples",
) -> list[dict[str, Any]]:
    for name in names:
        view.catalogue.per_class(name)
    view.warn_if_far_off([view.resolve(name) for name in names])
    bounds = {} if level is None else view.intervals_of(names, level, resample)
    columns = {}
    for name in names:
        columns[name] = view[name]
        columns |= zip((f"{name}_low", f"{name}_high"), bounds.get(name, ()), strict=False)
    return rows(view, columns, escape_formulas)


def to_rows_by_group(
    view: ScoresView, names: list[str], escape_formulas: bool, level: float | None, resample: str
) -> list[dict[str, Any]]:
    """The whole has None as its group. Within a group, only samples can be resampled."""
    whole = to_rows(view, names, escape_formulas, level, resample)
    found, tables = [{"group": None} | row for row in whole], view.group_tables()
    values, blank = {name: tables[name] for name in names}, dict.fromkeys(whole[0], math.nan)
    for index, group in enumerate(_escaped(view.groups.names, escape_formulas)):
        if level is not None and resample == "samples":
            own = to_rows(view.group(index), names, escape_formulas, level)
        else:
            own = rows(view, {name: values[name][index] for name in names}, escape_formulas)
        found += [{"group": group} | blank | row for row in own]
    return found


def rows(view: View, values: dict[str, Tensor], escape_formulas: bool) -> list[dict[str, Any]]:
    columns: dict[str, Any] = {"index": view.classes.indices}
    columns["class"] = _escaped(view.classes.names, escape_formulas)
    columns |= {name: column.tolist() for name, column in values.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _escaped(names: Sequence[str], escape: bool) -> Sequence[str]:
    return [re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", name) for name in names] if escape else names
