"""The names of classes and groups in a form that every logger takes, and the way back."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from .._schema.classes import Classes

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
