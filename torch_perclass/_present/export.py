"""Scores as plain Python values: keys for loggers, and rows for tables."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .._stats.devices import to_float
from .._stats.scores_view import ScoresView
from .._stats.view import View

_MAX_KEY = 160  # characters from a class name; MLflow takes 250 in all
# Each epoch has the same keys, and they cost more than the scores. They go when their metric goes.
_KEYS: WeakKeyDictionary[object, Callable[..., tuple[str, ...]]] = WeakKeyDictionary()


def to_dict(
    view: View, names: list[str], prefix: str, sep: str, per_class: bool, by_group: bool = False
) -> dict[str, float]:
    if (keys_of := _KEYS.get(view.origin)) is None:
        keys_of = _KEYS[view.origin] = lru_cache(16)(partial(_keys, view.classes.all_names))
    each, single = [], []  # the names with a value per class, and those that are one number
    for name in names:
        if view.catalogue.is_single(name) or view.scalar:
            single.append(name)
        else:
            each += [name] * per_class
            single += [f"macro/{name}"] * (view.catalogue.per_class(name).kind != "count")
    single = list(dict.fromkeys([*single, *view.always_logged]))

    start = "" if by_group else prefix
    keys = [key for name in each for key in keys_of(f"{start}{name}{sep}", view.classes.indices)]
    keys += [start + name.replace("/", sep) for name in single]
    values = torch.hstack([to_float(view[name]) for name in each + single])
    if by_group:
        assert isinstance(view, ScoresView)
        groups, tables = view.groups, view.group_tables()
        table = torch.column_stack([to_float(tables[name]) for name in each + single])
        values = torch.cat([values, table.flatten()])
        starts = _keys(groups.all_names, f"{prefix}group{sep}", groups.indices)
        keys = [start + key for start in (prefix, *(s + sep for s in starts)) for key in keys]
    return dict(zip(keys, values.tolist(), strict=True))


def _keys(names: tuple[str, ...] | None, start: str, classes: Sequence[int]) -> tuple[str, ...]:
    # Made safe among all classes, so a selection does not change a key.
    safe = None if names is None else _safe_keys(names)
    return tuple(f"{start}{index if safe is None else safe[index]}" for index in classes)


def _safe_keys(names: tuple[str, ...]) -> tuple[str, ...]:
    """Keys of ASCII letters, digits and _, unique in any letter case: every logger takes them."""
    keys = [re.sub("[^A-Za-z0-9]+", "_", name)[:_MAX_KEY].strip("_") for name in names]
    bare = set(range(len(keys)))
    while True:  # a key that got its index in front may now clash with another class's name
        uses = Counter(key.lower() for key in keys)
        clashing = {i for i in bare if not keys[i] or uses[keys[i].lower()] > 1}
        if not clashing:
            return tuple(keys)
        for index in clashing:
            keys[index] = f"{index}_{keys[index]}".rstrip("_")
        bare -= clashing


def to_rows(
    view: View,
    names: list[str],
    escape_formulas: bool,
    level: float | None,
    resample: str = "samples",
) -> list[dict[str, Any]]:
    for name in names:
        view.catalogue.per_class(name)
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
