"""Checks of single arguments, which return one plain form or raise, and the one warning."""

from __future__ import annotations

import inspect
import math
import operator
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from numbers import Real
from typing import Any

import torch


def unwrap(value: Any) -> Any:
    """Arrays, tensors and their scalars as Python values."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.to_pylist() if hasattr(value, "to_pylist") else value


def as_name(name: object) -> str:
    if isinstance(name, IntEnum | bytes):
        return name.decode() if isinstance(name, bytes) else name.name
    # Joining turns a subclass of str into a plain one, which is safe to store.
    return "".join(name if isinstance(name, str) else str(name))


def check_choice(name: str, value: object, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}.")
    return "".join(value)  # makes a plain str, since a subclass such as an enum cannot be stored


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value := unwrap(value), bool):
        raise TypeError(f"{name} is {value!r}; expected True or False.")
    return value


def check_int(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    if isinstance(value := unwrap(value), bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}; expected an integer.")
    if not low <= (number := operator.index(value)) <= high:
        span = f"at least {low}" if high == math.inf else f"{low} to {high}"
        raise ValueError(f"{name} is {number}; expected {span}.")
    return number


def check_k(k: int | None) -> int | None:
    """How many items of a ranking to give. None stands for all, as in a slice."""
    return None if k is None else check_int("k", k, 0)


def check_level(level: object) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level is {level!r}; expected a number between 0 and 1, such as 0.95.")
    return float(level)


def level_of(intervals: bool | float) -> float | None:
    """The confidence level that an `intervals=` argument asks for."""
    return None if intervals is False else 0.95 if intervals is True else check_level(intervals)


def listed(names: Iterable[str] | str) -> list[str]:
    """One name or several, as a list without repeats."""
    unique = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if not unique:
        raise ValueError("Got no names of scores; expected at least one, such as 'recall'.")
    return unique


@contextmanager
def explaining(before: str = "", after: str = "") -> Iterator[None]:
    """Put what only the caller knows around the message of an error about its arguments."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"{before}{error}{after}",)
        raise


_NOT_THE_CALLER = (__name__.partition(".")[0], "torch")  # torch calls `forward`


class AmbiguousInputWarning(UserWarning):
    """The input is valid, but probably not what you meant.

    The message names the fix, and how to silence the warning if the input is what you meant.
    """


def warn(message: str) -> None:
    """Issue an `AmbiguousInputWarning` that points to the user's line of code."""
    if torch.compiler.is_compiling():  # a warning would break the graph
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_CALLER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AmbiguousInputWarning, stacklevel=level)
