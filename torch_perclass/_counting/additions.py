"""What a batch adds to the counts, and how its places in a block become slots in the whole.

Each sample adds to its cell, or to a tally if it is ignored or invalid. So the work grows with the
size of the batch, and not with the size of the counts.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._schema.backend import Backend
from .._schema.layout import COUNTED, Layout
from .._schema.parts import SUM, Merge
from . import lanes
from .decisions import Verdict
from .device_constants import Constants


class Addition(NamedTuple):
    """Amounts to merge into the counts. They broadcast to the shape of `at`."""

    at: Tensor  # places in the block of each sample's group; `flatten` turns them into slots
    amounts: Tensor
    merge: Merge  # torch 2.4 could not compile a default here


class Additions(NamedTuple):
    """All that a batch adds. Each sample adds its weight, or 1, at its place in the verdict."""

    verdict: Verdict
    # Further additions, such as a false positive. Their amount is 0 for an uncounted sample.
    others: Sequence[Addition] = ()
    samples: Tensor | None = None  # flags to tally as samples; by default, `verdict.counted()`
    doubt: int | None = None  # that of the batch: a further tally for those samples


def flatten(
    additions: Additions,
    layout: Layout,
    constants: Constants,
    backend: Backend,
    *,
    tally_samples: bool,
    lanes_per_image: bool,
) -> list[Addition]:
    """The additions as flat slots and amounts in the counts' dtype. This overwrites the places."""
    verdict, group = additions.verdict, additions.verdict.group
    # The flag says whether a sample with an invalid group could add past the end of the counts.
    found = [(addition, True) for addition in additions.others]
    tallies = [COUNTED] if tally_samples else []
    if additions.doubt is not None:
        tallies.append(additions.doubt)
    for tally in tallies:
        samples = verdict.counted() if additions.samples is None else additions.samples
        # Sum them first, because a GPU makes additions to the same address one after another.
        totals = samples.sum_to_size(() if group is None else group.shape)
        places = torch.full_like(totals, tally, dtype=torch.int32)
        found.append((Addition(places, totals, SUM), False))
    found.append((Addition(verdict.place, verdict.amounts(constants.one), SUM), False))

    flat = []
    for (slots, amounts, merge), may_overrun in found:
        amounts = amounts.to(layout.dtype).expand(slots.shape)
        if group is not None:
            is_large = slots.numel() // group.numel() >= 2 * layout.width
            if lanes_per_image and is_large and merge is SUM:
                slots, amounts = _count_by_image(slots, amounts, group, layout, constants, backend)
            else:
                slots = _to_slots(slots, group, layout, may_overrun)
        flat.append(Addition(slots.reshape(-1), amounts.reshape(-1), merge))
    return flat


def _to_slots(places: Tensor, group: Tensor, layout: Layout, may_overrun: bool) -> Tensor:
    if places.ndim > group.ndim:  # a place for each class
        group = group[..., None]
    if places.dtype == group.dtype:
        slots = places.add_(group, alpha=layout.width)
    else:  # MPS cannot add mixed dtypes in place
        slots = places.add(group, alpha=layout.width)
    # An invalid group has tallies but no cells. Its samples add 0 to cells, so any slot will do.
    return slots.clamp_(max=layout.size - 1) if may_overrun else slots


def _count_by_image(
    places: Tensor,
    amounts: Tensor,
    group: Tensor,
    layout: Layout,
    constants: Constants,
    backend: Backend,
) -> tuple[Tensor, Tensor]:
    """Count each image into temporary lanes, and return the slots and amounts of their totals.

    This is for a state with so many groups that it cannot afford all its lanes.
    """
    images, width = group.numel(), layout.width
    tables = lanes.count_rows(
        places.reshape(images, -1), amounts.reshape(images, -1), width, constants, backend
    )
    every_place = constants.arange(width, backend).expand(tables.shape)
    slots = every_place.add(group.reshape(-1, 1, 1), alpha=width)
    return slots.clamp_(max=layout.size - 1), tables
