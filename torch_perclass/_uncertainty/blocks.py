"""Blocks: a few hundred groups that stand in for very many rows or groups in a comparison."""

from __future__ import annotations

from typing import Literal

from torch import Tensor

from .._schema.option_rules import HISTOGRAM_BUDGET

# What was dealt into the blocks: independent samples, or groups of them, such as images. It is None
# if the groups are the user's own.
Dealt = Literal["samples", "groups"] | None

BLOCKS = 256  # more would add little power, and cost time and memory
_FEWEST_BLOCKS, _ENOUGH_BINS = 32, 2048


def for_curves(classes: int) -> int:
    """Blocks and bins share the memory, so many classes get fewer blocks and keep fine bins."""
    return max(_FEWEST_BLOCKS, min(BLOCKS, HISTOGRAM_BUDGET // (16 * classes * _ENOUGH_BINS)))


def deal(units: Tensor, count: int, blocks: int = BLOCKS) -> tuple[Tensor, int]:
    """The block of each row or group id in `range(count)`, and the number of blocks.

    A unit is never split, so blocks are as independent as the units are. An id outside the range
    becomes -1, which is no valid group either.
    """
    units = units if units.is_floating_point() else units.long()
    valid = (units >= 0) & (units < count)
    return (units % blocks).where(valid, -1), max(1, min(count, blocks))
