"""Deals very many independent units into a few sets, which stand in for them when resampling.

A unit is never split, so the sets are as independent as the units. Users never see the sets, and
they do not depend on the order in which the units came.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from .._schema.option_rules import HISTOGRAM_BUDGET

MOST_SETS = 256  # more would add little power, and cost time and memory
FEWEST_SETS = 32
_CELLS = 2**17  # sets times classes, up to which a jackknife takes a twentieth of a second
_ENOUGH_BINS = 2048
_ODD = (-0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15)  # the multipliers of SplitMix64, as int64


def sets_for_scores(classes: int, cells: int = _CELLS) -> int:
    return max(FEWEST_SETS, min(MOST_SETS, cells // classes))


def sets_for_curves(classes: int) -> int:
    """Sets and bins share the memory, so many classes get fewer sets and keep fine bins."""
    return max(FEWEST_SETS, min(MOST_SETS, HISTOGRAM_BUDGET // (16 * classes * _ENOUGH_BINS)))


def deal(keys: Tensor, among: Tensor, most: int, seed: int) -> tuple[Tensor, int]:
    """The set of each unit, and their number. Units that are not `among` them get the one after.

    The units are sorted by their keys, and then shuffled. Equal keys must mean equal units.
    """
    chosen = among.nonzero()[:, 0]
    count = max(1, min(most, len(chosen)))
    in_order = chosen[torch.from_numpy(keys[chosen].numpy().argsort())]
    sets = torch.full_like(keys, count)
    sets[in_order] = torch.from_numpy(np.random.default_rng(seed).permutation(len(chosen))) % count
    return sets, count


def key_of(values: Tensor) -> Tensor:
    """A hash of the numbers along the last axis. It ignores the last digits of float64 sums."""
    bits = (values.float() + 0.0).view(torch.int32).long()  # adding 0 turns -0.0 into 0.0
    factors = mixed(torch.arange(1, values.shape[-1] + 1, device=values.device)) | 1
    return mixed(bits.mul_(factors).sum(-1))


def mixed(keys: Tensor) -> Tensor:
    """Integers scrambled, so that the sum of several is a hash of them in any order."""
    for factor in _ODD:
        keys = (keys ^ (keys >> 31)) * factor
    return keys
