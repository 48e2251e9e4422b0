"""What a batch adds, and the step from places in a group's block to slots in the flat counts.

Each sample adds to its cell, or else to its tally, so the work is in proportion to the batch.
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
from .constants import Constants
from .decisions import Verdict


class Addition(NamedTuple):
    """Amounts to merge into the counts. They broadcast to the shape of `at`."""

    at: Tensor  # places in the block of each sample's group, or after `flatten` slots
    amounts: Tensor
    merge: Merge = SUM


class Additions(NamedTuple):
    """Each sample adds its weight, or 1, at the place that its verdict names."""

    verdict: Verdict
    # What else it adds. The amount is 0 for a sample that is not counted.
    others: Sequence[Addition] = ()
    samples: Tensor | None = None  # what is tallied as a sample, if not each counted entry


def flatten(
    additions: Additions,
    layout: Layout,
    constants: Constants,
    backend: Backend,
    *,
    tally_samples: bool,
    lanes_per_image: bool,
) -> list[Addition]:
    """All additions with flat slots, and amounts in the counts' dtype. Places are overwritten."""
    verdict, group = additions.verdict, additions.verdict.group
    # Paired with whether a sample with an invalid group would add past the end of the counts.
    found = [(addition, True) for addition in additions.others]
    if tally_samples:
        samples = verdict.counted() if additions.samples is None else additions.samples
        # Summed first, or the samples would queue up at one address.
        totals = samples.sum_to_size(() if group is None else group.shape)
        found.append((Addition(torch.full_like(totals, COUNTED, dtype=torch.int32), totals), False))
    found.append((Addition(verdict.place, verdict.amounts(constants.one)), False))

    flat = []
    for (slots, amounts, merge), may_overrun in found:
        amounts = amounts.to(layout.dtype).expand(slots.shape)
        if group is not None:
            is_large = slots.numel() // group.numel() >= 2 * layout.width
            if lanes_per_image and is_large and merge is SUM:
                slots, amounts = _by_image(slots, amounts, group, layout, constants, backend)
            else:
                slots = _in_group(slots, group, layout, may_overrun)
        flat.append(Addition(slots.reshape(-1), amounts.reshape(-1), merge))
    return flat


def _in_group(places: Tensor, group: Tensor, layout: Layout, may_overrun: bool) -> Tensor:
    if places.ndim > group.ndim:  # a place for each class
        group = group[..., None]
    if places.dtype == group.dtype:
        slots = places.add_(group, alpha=layout.width)
    else:  # in place, MPS lacks the kernel for mixed dtypes
        slots = places.add(group, alpha=layout.width)
    # The tallies without a group have no cells behind them. Only zeros are added there.
    return slots.clamp_(max=layout.size - 1) if may_overrun else slots


def _by_image(
    places: Tensor,
    amounts: Tensor,
    group: Tensor,
    layout: Layout,
    constants: Constants,
    backend: Backend,
) -> tuple[Tensor, Tensor]:
    """Many groups leave no room for lanes, so each image gets lanes of its own for a moment."""
    images, width = group.numel(), layout.width
    tables = lanes.count_rows(
        places.reshape(images, -1), amounts.reshape(images, -1), width, constants, backend
    )
    every_place = constants.arange(width, backend).expand(tables.shape)
    slots = every_place.add(group.reshape(-1, 1, 1), alpha=width)
    return slots.clamp_(max=layout.size - 1), tables
