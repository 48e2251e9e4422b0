"""The named parts of a state, and how two values of a cell merge into one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

Step = partial[Any]  # one call into torch or NumPy that changes the counts


@dataclass(frozen=True)
class Merge:
    """How two values of a cell combine. It must be associative, and 0 must change nothing."""

    name: str  # as `torch.distributed.ReduceOp` spells it
    along_first_axis: Callable[[Tensor], Tensor]  # merges a stack of counts into one
    into: Callable[[Tensor, Tensor], Step]  # the call that merges the second into the first
    at: Callable[[Tensor, Tensor, Tensor], Step]  # the call that merges amounts in at given slots


SUM = Merge(
    "SUM",
    along_first_axis=lambda values: values.sum(0),
    into=lambda total, values: partial(total.add_, values),
    # Unlike scatter_add_, index_add_ takes int32 slots.
    at=lambda table, slots, amounts: partial(table.index_add_, 0, slots, amounts),
)
MAXIMUM = Merge(
    "MAX",
    along_first_axis=lambda values: values.amax(0),
    into=lambda total, values: partial(total.clamp_, min=values),
    at=lambda table, slots, amounts: partial(
        table.scatter_reduce_, 0, slots.to(torch.int64), amounts, "amax"
    ),
)


class Part(NamedTuple):
    """A named array of cells, such as the confusion matrix. Each group has its own copy."""

    name: str
    shape: tuple[int, ...]
    merge: Merge = SUM
