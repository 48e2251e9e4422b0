"""Tells the second forward pass of activation checkpointing, whose batch is counted already."""

from __future__ import annotations

import inspect
import traceback

import torch

_backward_pass = torch._C._current_graph_task_id
# Checkpointing runs the forward pass from torch's own module, or from the backward of an autograd
# function, as DeepSpeed's and Megatron's do. The engine calls a gradient hook directly.
_RECOMPUTING, _ENGINE = ("torch.utils.checkpoint", "torch.autograd.function"), "torch.autograd"


def is_recomputing() -> bool:
    """Whether a forward pass is running again, inside `backward`. A gradient hook does not."""
    if _backward_pass() == -1:
        return False
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module in _RECOMPUTING or module.startswith(_ENGINE):
            return module in _RECOMPUTING
    return False
