"""Lanes: copies of a table that neighbouring samples take turns to add to.

A GPU serves atomic additions to one address one after another. Without lanes, the pixels of a
large background would all wait in one queue. The lanes are summed when the counts are read. They
must fit into `LANE_BYTES`, so there are under 16 past about 180 classes, and only one past 500.
"""

from __future__ import annotations

from torch import Tensor

from .._schema.backend import Backend
from .._schema.layout import SUM
from .additions import Addition
from .commit import merge_at
from .device_constants import Constants
from .tuning import LANE_SAMPLES, LANES


def spread(slots: Tensor, lanes: int, size: int, constants: Constants, backend: Backend) -> None:
    """Move the flat slots of a large batch, in place, into `lanes` tables of `size` slots."""
    if lanes > 1 and (backend.compiled or len(slots) >= LANE_SAMPLES):
        _deal(slots[None], constants.arange(lanes, backend)[None], size, constants, backend)


def count_by_image(
    addition: Addition, group: Tensor, size: int, constants: Constants, backend: Backend
) -> tuple[Tensor, Tensor]:
    """Count each image into temporary lanes, and return the slots and amounts of their totals.

    This is for a state with so many groups that it cannot afford all its lanes. Each lane is a
    block of `size` places, and together they are no larger than the input.
    """
    images, lanes = group.numel(), LANES
    places, amounts = addition.at.reshape(images, -1), addition.amounts.reshape(-1)
    while lanes * size > places.shape[1]:
        lanes //= 2
    numbers = constants.arange(images * lanes, backend).view(images, lanes)
    _deal(places, numbers, size, constants, backend)
    tables = amounts.new_zeros(images * lanes * size)
    merge_at(tables, places.reshape(-1), amounts, SUM, backend, lasts=False)()
    every_place = constants.arange(size, backend).expand(images, lanes, size)
    return every_place.add(group.reshape(-1, 1, 1), alpha=size), tables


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
