"""Blocks: a few hundred groups that stand in for very many rows or groups in a comparison."""

from __future__ import annotations

from torch import Tensor

BLOCKS = 256  # more would add little power, and cost time and memory


def deal(units: Tensor, count: int) -> tuple[Tensor, int]:
    """The block of each row or group id in `range(count)`, and the number of blocks.

    A unit is never split, so blocks are as independent as the units are. An id outside the range
    becomes -1, which is no valid group either.
    """
    valid = (units >= 0) & (units < count)
    return (units % BLOCKS).where(valid, -1), max(1, min(count, BLOCKS))
