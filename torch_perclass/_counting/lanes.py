"""Lanes: copies of a table that neighbouring samples take turns to add to.

A GPU serves atomic additions to one address one after another. Without lanes, the pixels of a
large background would all wait in one queue. The lanes are summed when the counts are read. They
must fit into `LANE_BYTES`, so there are under 16 past about 180 classes, and only one past 500.
"""

from __future__ import annotations

from torch import Tensor

from .._schema.backend import Backend
from .._schema.parts import SUM
from .commit import merge_at
from .device_constants import Constants
from .tuning import LANE_SAMPLES, LANES


def spread(slots: Tensor, lanes: int, size: int, constants: Constants, backend: Backend) -> None:
    """Move the flat slots of a large batch, in place, into `lanes` tables of `size` slots."""
    if lanes > 1 and (backend.compiled or len(slots) >= LANE_SAMPLES):
        _deal(slots[None], constants.arange(lanes, backend)[None], size, constants, backend)


def count_rows(
    slots: Tensor, amounts: Tensor, size: int, constants: Constants, backend: Backend
) -> Tensor:
    """Count each row into new tables, shaped (rows, lanes, size) and no larger than the input."""
    (rows, samples), lanes = slots.shape, LANES
    while lanes * size > samples:
        lanes //= 2
    numbers = constants.arange(rows * lanes, backend).view(rows, lanes)
    _deal(slots, numbers, size, constants, backend)
    tables = amounts.new_zeros(rows * lanes * size)
    merge_at(tables, slots.reshape(-1), amounts.reshape(-1), SUM, backend, lasts=False)()
    return tables.view(rows, lanes, size)


def _deal(slots: Tensor, tables: Tensor, size: int, constants: Constants, backend: Backend) -> None:
    """Deal each row's slots out to that row's tables in turn. The tables are numbered from 0."""
    (rows, samples), lanes = slots.shape, tables.shape[1]
    if backend.compiled:  # this fuses, and is the same for any number of samples
        slots.add_(tables[:, :1] + constants.arange(samples, backend) % lanes, alpha=size)
        return
    whole = samples // lanes * lanes
    slots[:, :whole].view(rows, -1, lanes).add_(tables[:, None], alpha=size)
    # Those left over go to their row's first table. With a single row, they are there already.
    if whole < samples and rows > 1:
        slots[:, whole:].add_(tables[:, :1], alpha=size)
