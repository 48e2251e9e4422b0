"""Add narrow cell indices to counts on the CPU, in the way that suits the number of cells."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch

from .tensors import Array
from .tuning import FEW_CELLS, PAIR_BLOCK


def index_type(cells: int) -> type[np.integer[Any]]:
    """The narrowest type that holds every index and that `bincount` takes."""
    return np.uint8 if cells <= 2**8 else np.int16 if cells <= 2**15 else np.int32


def adder(counts: Array, index: Array) -> partial[Any]:
    """The call that adds 1 at each index. `index` is flat, of `index_type`, and is overwritten."""
    cells = len(counts)
    if cells <= FEW_CELLS:
        found = np.array([np.count_nonzero(index == i) for i in range(cells)])
    elif width := _pair_width(cells, index):
        found = _count_pairs(cells, index, width)
    elif cells <= 4 * len(index):
        found = torch.from_numpy(index).bincount(minlength=cells).numpy()
    else:  # O(batch), however many cells there are
        return partial(np.add.at, counts, index, 1)
    return partial(np.add, counts, found, counts)


def _pair_width(cells: int, index: Array) -> int:
    """The row length of a table of pairs, or 0 if it is too large for the cache or the batch."""
    if index.itemsize > 1:
        width = cells
    else:  # two bytes are a pair as they lie, unless the upper one reaches the sign bit
        width = 2**8 if cells <= 2**7 else 0
    return width if cells * width <= min(PAIR_BLOCK, len(index) // 16) else 0


def _count_pairs(cells: int, index: Array, width: int) -> Array:
    """Read two neighbours as one number, which halves the steps of `bincount`'s scalar loop.

    It gains most where one cell dominates, since each step there waits for the one before.
    """
    even = len(index) // 2 * 2
    pairs = torch.from_numpy(index[:even].view(f"i{2 * index.itemsize}"))
    if index.itemsize > 1:
        for block in torch.split(
            pairs, PAIR_BLOCK
        ):  # upper * 2**16 + lower to upper * width + lower
            block.sub_(block >> 16, alpha=2**16 - width)
    table = pairs.bincount(minlength=cells * width).numpy().reshape(cells, width)[:, :cells]
    found: Array = table.sum(0) + table.sum(1)
    found[index[even:]] += 1
    return found
