"""The warning for input that is valid but probably a mistake."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_NOT_THE_CALLER = (__name__.partition(".")[0], "torch")  # torch calls `forward`
_ALREADY_WARNED = ContextVar("already_warned", default=False)


class AmbiguousInputWarning(UserWarning):
    """The input is valid, but probably not what you meant.

    The message names the fix, and how to silence the warning if the input is what you meant.
    """


def warn(message: str) -> None:
    """Issue an `AmbiguousInputWarning` that points to the user's line of code."""
    if torch.compiler.is_compiling():  # a warning would break the graph
        return
    if _ALREADY_WARNED.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_CALLER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AmbiguousInputWarning, stacklevel=level)


@contextmanager
def already_warned() -> Iterator[None]:
    """No warnings in this thread, while parts of an input are read that was just read whole."""
    token = _ALREADY_WARNED.set(True)
    try:
        yield
    finally:
        _ALREADY_WARNED.reset(token)
