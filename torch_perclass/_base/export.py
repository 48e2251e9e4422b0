"""Scores as plain values: keys for loggers, and rows for tables."""

from __future__ import annotations

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from .._schema.classes import Classes
from .._scoring.names import GROUP, Name, Pick
from .._table.table import Table

if TYPE_CHECKING:
    from .._counting.kind import Kind
    from .scored import Scored


Logged = tuple[str, tuple[str, ...], Pick]  # a name, and what `Scored._scoped` finds in it


class _Plan(NamedTuple):
    """What `to_dict` logs, whatever the counts are."""

    request: tuple[Any, ...]
    logged: list[Logged]
    keys: list[str]
    blank: dict[str, float]  # copying a dict is quicker than growing one


# A metric logs the same at each step, and working out the keys takes longer than the scores do.
_LAST_PLAN: WeakKeyDictionary[Kind, _Plan] = WeakKeyDictionary()


def to_dict(
    result: Scored, texts: list[str], prefix: str, sep: str, per_class: bool, by_group: bool
) -> dict[str, float]:
    request, kind = (result._selection, texts, prefix, sep, per_class), result._snapshot.kind
    if (plan := _LAST_PLAN.get(kind)) is None or plan.request != request:
        logged = _in_order(result, texts, per_class)
        each = (_keys_for(result, scope, pick, prefix, sep) for _, scope, pick in logged)
        keys = list(chain.from_iterable(each))
        plan = _LAST_PLAN[kind] = _Plan(request, logged, keys, dict.fromkeys(keys, math.nan))

    result._warn_if_far_off([pick for _, scope, pick in plan.logged if not scope])
    found, floats = plan.blank.copy(), list[float]()
    for text, scope, pick in plan.logged:
        own = result._scoped(text)[0] if scope else result
        if scope:
            own._warn_if_far_off([pick])
        values = pick.of(own._value(pick.name))
        floats += values.double().tolist() if values.ndim else [float(values)]
    found.update(zip(plan.keys, floats, strict=True))

    if by_group:
        within = [pick._replace(name=pick.name.pooled) for _, _, pick in plan.logged]
        for _, scope, pick in plan.logged:
            check_no_group(scope, pick)
        table = torch.column_stack([x.of(result._by_group(x.name)).double() for x in within])
        starts = keys_of(result._groups, f"{prefix}{GROUP}{sep}")
        ends = [key for pick in within for key in _keys_for(result, (), pick, sep, sep)]
        every = (fitted(start + end) for start in starts for end in ends)
        found.update(zip(every, table.flatten().tolist(), strict=True))
    return found


def _in_order(result: Scored, texts: list[str], per_class: bool) -> list[Logged]:
    """First the names with a value per class, then their averages and the other single numbers."""
    several, single = [], []
    for text in texts:
        _, scope, pick = result._scoped(text)
        if pick.is_single:
            single.append((text, scope, pick))
            continue
        if per_class:
            several.append((text, scope, pick))
        if pick.name.score.kind != "count":
            single.append((text, scope, pick._replace(name=pick.name._replace(average="macro"))))
    leading = 3 * result._options.task.sentences  # the micro scores of entities stay in front
    return [*single[:leading], *several, *single[leading:]]


def _keys_for(
    result: Scored, scope: tuple[str, ...], pick: Pick, start: str, sep: str
) -> Sequence[str]:
    key = start + sep.join([*scope, *str(pick.name).split("/")])
    if pick.position is not None:
        return [fitted(key + sep + keys_of(result._classes)[pick.position])]
    return [fitted(key)] if pick.is_single else keys_of(result._classes, key + sep)


def check_no_group(scope: tuple[str, ...], pick: Pick) -> None:
    if scope:
        raise ValueError(
            f"by_group gives every group; expected names without a group, as {pick.text!r}."
        )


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


_MAX_KEY = 160  # characters from a name
_MAX_TOTAL = 250  # characters in all, as MLflow takes
_LONG = re.compile(r"\w{70,}")  # the part of a key that comes from a long name


def keys_of(classes: Classes, start: str = "") -> tuple[str, ...]:
    """The key of each class shown, behind `start`."""
    return _keys(classes.all_names, start, classes.indices)


def fitted(key: str) -> str:
    """A whole key, with its long names shortened only if it is too long otherwise."""
    return key if len(key) <= _MAX_TOTAL else _shortened(key)


def _shortened(key: str) -> str:
    """A checksum keeps apart the names that begin alike."""
    return _LONG.sub(lambda long: f"{long[0][:60]}_{zlib.crc32(long[0].encode()):08x}", key)


def find(classes: Classes, text: str) -> int:
    """The position of a class by its key, or else by its name, so a key means what it logged."""
    keys = keys_of(classes)
    if text in keys:
        return keys.index(text)
    if text in (short := list(map(_shortened, keys))):
        return short.index(text)
    return classes.indices.index(classes.find_one(text))


@lru_cache(maxsize=64)  # each epoch has the same keys, and they cost more than the scores
def _keys(names: tuple[str, ...] | None, start: str, indices: Sequence[int]) -> tuple[str, ...]:
    # Made safe among all classes, so a selection does not change a key.
    safe = None if names is None else _safe_keys(names)
    return tuple(f"{start}{index if safe is None else safe[index]}" for index in indices)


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
