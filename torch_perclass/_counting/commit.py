"""Changes the counts. A batch is first prepared as a list of calls, which then all run together."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._schema.backend import Backend
from .._schema.parts import MAXIMUM, SUM, Merge, Step
from .recomputation import is_recomputing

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
