"""The warning for input that is valid but probably a mistake."""

from __future__ import annotations

import inspect
import warnings

import torch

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
