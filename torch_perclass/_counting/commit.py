"""Changes the counts. A batch is first prepared as a list of calls, which then all run together."""

from __future__ import annotations

import inspect
import operator
import traceback
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._schema.backend import Backend
from .._schema.layout import MAXIMUM, SUM, Merge, Step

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


_call = getattr(operator, "call", partial.__call__)  # `call` is faster, but needs Python 3.11
_MERGES = {merge.name: merge for merge in (SUM, MAXIMUM)}

# Inductor turns `index_add_` into a sort on CUDA, and `scatter_add_` into two copies of the whole
# table. A custom operator avoids both, because Inductor leaves it unchanged.
_LIBRARY: Any = torch.library.Library("torch_perclass", "FRAGMENT")  # type: ignore[no-untyped-call]


def _merge_at(table: Tensor, slots: Tensor, amounts: Tensor, merge: str, lasts: bool) -> None:
    if not (lasts and is_recomputing()):  # compiled code can ask this only here, as it runs
        _MERGES[merge].at(table, slots, amounts)()


_LIBRARY.define(
    "merge_at(Tensor(a!) table, Tensor slots, Tensor amounts, str merge, bool lasts) -> ()"
)
_LIBRARY.impl("merge_at", _merge_at, "CompositeExplicitAutograd")
_LIBRARY.impl("merge_at", lambda *_: None, "Meta")


def merge_at(
    table: Tensor, slots: Tensor, amounts: Tensor, merge: Merge, backend: Backend, lasts: bool
) -> Step:
    """The call that merges flat amounts into a table at flat slots.

    `lasts` says whether the table outlives the batch, and so must not get it twice.
    """
    if backend.compiled:
        return partial(torch.ops.torch_perclass.merge_at, table, slots, amounts, merge.name, lasts)
    return merge.at(table, slots, amounts)


def commit(steps: list[Step], backend: Backend) -> None:
    """Run the steps. In eager code no Python runs between them, so Ctrl-C cannot split them."""
    if backend.compiled:
        for step in steps:
            step()
    else:
        [*map(_call, steps)]
