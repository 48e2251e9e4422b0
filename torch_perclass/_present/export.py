"""Scores as plain Python values: keys for loggers, and rows for tables."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch

from .._stats.formulas import to_float
from .._stats.view import View

_MAX_KEY = 160  # characters from a class name; MLflow takes 250 in all
# Each epoch has the same keys, and they cost more than the scores. They go when their metric goes.
_KEYS: WeakKeyDictionary[object, Callable[..., tuple[str, ...]]] = WeakKeyDictionary()


def to_dict(
    view: View, names: list[str], prefix: str, sep: str, per_class: bool
) -> dict[str, float]:
    keys: list[str] = []
    values, classes = [], view.classes
    if (keys_of := _KEYS.get(view.origin)) is None:
        keys_of = _KEYS[view.origin] = lru_cache(16)(partial(_keys, classes.all_names))
    single = []  # the names of scores that are one number
    for name in names:
        if view.catalogue.is_single(name):
            single.append(name)
            continue
        if view.catalogue.per_class(name).kind != "count":
            single.append(f"macro/{name}")
        if per_class:
            keys += keys_of(f"{prefix}{name}{sep}", classes.indices)
            values.append(to_float(view[name]))
    for name in dict.fromkeys([*single, "accuracy"]):
        keys.append(prefix + name.replace("/", sep))
        values.append(view[name])
    # Joined on the device, so there is one transfer.
    return dict(zip(keys, torch.hstack(values).tolist(), strict=True))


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


def to_rows(view: View, names: list[str], escape_formulas: bool) -> list[dict[str, Any]]:
    labels = view.classes.names
    if escape_formulas:
        labels = tuple(re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", label) for label in labels)
    columns: dict[str, Any] = {"index": view.classes.indices, "class": labels}
    columns |= {name: view[view.catalogue.per_class(name).name].tolist() for name in names}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
