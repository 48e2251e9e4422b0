"""Lanes: copies of a table that neighbouring samples take turns to add to.

A GPU serves atomic additions to one address one after another. Without lanes, the pixels of a
large background would all wait in one queue.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .constants import Constants
from .tuning import LANE_SAMPLES, LANES

# Inductor turns `index_add_` into a sort on CUDA, and `scatter_add_` into two copies of the whole
# table. It leaves an operator that it does not know as it is.
_LIBRARY: Any = torch.library.Library("torch_perclass", "FRAGMENT")  # type: ignore[no-untyped-call]


def _add_at(table: Tensor, slots: Tensor, amounts: Tensor) -> None:
    table.index_add_(0, slots, amounts)


_LIBRARY.define("add_at(Tensor(a!) table, Tensor slots, Tensor amounts) -> ()")
_LIBRARY.impl("add_at", _add_at, "CompositeExplicitAutograd")
_LIBRARY.impl("add_at", lambda *_: None, "Meta")


def adder(table: Tensor, slots: Tensor, amounts: Tensor) -> partial[Any]:
    """The call that adds flat amounts at flat slots."""
    if torch.compiler.is_compiling():
        return partial(torch.ops.torch_perclass.add_at, table, slots, amounts)
    return partial(table.index_add_, 0, slots, amounts)  # it takes int32, and MPS has it


def spread(slots: Tensor, lanes: int, size: int, constants: Constants) -> Tensor:
    """Move the flat slots of a large batch, in place, into `lanes` tables of `size` slots."""
    if lanes > 1 and (torch.compiler.is_compiling() or len(slots) >= LANE_SAMPLES):
        _deal(slots[None], constants.arange(lanes)[None], size, constants, first_is_zero=True)
    return slots


def count_rows(slots: Tensor, amounts: Tensor, size: int, constants: Constants) -> Tensor:
    """Count each row into new tables, shaped (rows, lanes, size) and no larger than the input."""
    (rows, samples), lanes = slots.shape, LANES
    while lanes * size > samples:
        lanes //= 2
    _deal(slots, constants.arange(rows * lanes).view(rows, lanes), size, constants)
    tables = amounts.new_zeros(rows * lanes * size)
    adder(tables, slots.reshape(-1), amounts.reshape(-1))()
    return tables.view(rows, lanes, size)


def _deal(
    slots: Tensor, tables: Tensor, size: int, constants: Constants, first_is_zero: bool = False
) -> None:
    """Deal each row's slots out to that row's tables in turn."""
    (rows, samples), lanes = slots.shape, tables.shape[1]
    if torch.compiler.is_compiling():  # this fuses, and is the same for any number of samples
        slots.add_(tables[:, :1] + constants.arange(samples) % lanes, alpha=size)
        return
    whole = samples // lanes * lanes
    slots[:, :whole].view(rows, -1, lanes).add_(tables[:, None], alpha=size)
    if whole < samples and not first_is_zero:  # those left over go to the row's first table
        slots[:, whole:].add_(tables[:, :1], alpha=size)
