"""Scores as plain Python values: keys for loggers, and rows for tables."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._scoring.names import GROUP, Name
from .._views.logger_keys import fitted, keys_of
from .._views.view import Resolved, View


def to_dict(
    view: View, names: list[str], prefix: str, sep: str, per_class: bool, by_group: bool = False
) -> dict[str, float]:
    logged = _logged(view, names, per_class)
    view.warn_if_far_off(logged)
    keys = [key for each in logged for key in _keys(view, each, prefix, sep)]
    values = torch.hstack([each.value().double() for each in logged])
    if by_group:
        starts = keys_of(view.groups, f"{prefix}{GROUP}{sep}")
        within = [each._replace(name=each.name.pooled) for each in logged]
        table = torch.column_stack([each.by_group().double() for each in within])
        values = torch.cat([values, table.flatten()])
        ends = [key for each in within for key in _keys(view, each, sep, sep)]
        keys += [start + end for start in starts for end in ends]
    return dict(zip(map(fitted, keys), values.tolist(), strict=True))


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
            single.append(each._replace(name=each.name._replace(average="macro")))
    return [*map(view.resolve, view.logged_first), *several, *single]


def _keys(view: View, each: Resolved, prefix: str, sep: str) -> Sequence[str]:
    key = prefix + sep.join([*each.scope, *str(each.name).split("/")])
    if each.position is not None:
        return [key + sep + keys_of(view.classes)[each.position]]
    return [key] if each.is_single else keys_of(view.classes, key + sep)


def to_rows(
    view: View,
    texts: list[str],
    escape_formulas: bool,
    level: float | None,
    resample: str | None,
    by_group: bool,
) -> list[dict[str, Any]]:
    names = view.columns(texts)
    view.warn_if_far_off([view.resolve(text) for text in texts])
    bounds = {} if level is None else _bounds(view, names, level, resample)
    columns = {}
    for name in names:
        columns[str(name)] = view.value(name)
        columns |= {key: bounds[key] for key in (f"{name}_low", f"{name}_high") if key in bounds}
    whole = rows(view, columns, escape_formulas)
    if not by_group:
        return whole
    return _with_groups(whole, view, names, escape_formulas, level, resample)


def _with_groups(
    whole: list[dict[str, Any]],
    view: View,
    names: list[Name],
    escape_formulas: bool,
    level: float | None,
    resample: str | None,
) -> list[dict[str, Any]]:
    """The whole has None as its group."""
    found, blank = [{"group": None} | row for row in whole], dict.fromkeys(whole[0], math.nan)
    shared = [name for name in names if name.score.kind == "setting"]
    values = {name: view.by_group(name) for name in names if name not in shared}
    values |= {name: view.value(name).expand(len(view.groups.indices), -1) for name in shared}
    pooled = [name for name in names if not name.is_group_mean]
    for index, group in enumerate(escaped(view.groups.names, escape_formulas)):
        columns = {str(name): values[name][index] for name in names}
        if level is not None:
            columns |= _bounds(view.group(index), pooled, level, resample)
        found += [{"group": group} | blank | row for row in rows(view, columns, escape_formulas)]
    return found


def _bounds(view: View, names: list[Name], level: float, resample: str | None) -> dict[str, Tensor]:
    return {
        f"{name}_{end}": bound
        for name, bounds in view.intervals_of(names, level, resample).items()
        for end, bound in zip(("low", "high"), bounds, strict=True)
    }


def rows(view: View, values: dict[str, Tensor], escape_formulas: bool) -> list[dict[str, Any]]:
    columns: dict[str, Any] = {"index": view.classes.indices}
    columns["class"] = escaped(view.classes.names, escape_formulas)
    columns |= {name: column.tolist() for name, column in values.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def escaped(names: Sequence[str], escape: bool) -> Sequence[str]:
    return [re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", name) for name in names] if escape else names
