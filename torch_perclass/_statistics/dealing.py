"""Deals very many independent units into a few sets, which stand in for them when resampling.

A unit is never split, so the sets are as independent as the units. Users never see the sets, and
they do not depend on the order in which the units came.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._inputs.tensors import Array
from .._schema.option_rules import HISTOGRAM_BUDGET
from .._schema.options import Options
from .units import Units

MOST_CURVES_WITH_ROWS = 256  # classes; the fewest sets of their usual bins take 1 GiB
_MOST_SETS = 256  # more would add little power, and cost time and memory
_FEWEST_SETS = 32
_CELLS = 2**17  # sets times classes, up to which a jackknife takes a twentieth of a second
_ENOUGH_BINS = 2048
_ODD = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)  # as in SplitMix64


def sets_for_scores(classes: int, cells: int = _CELLS) -> int:
    return max(_FEWEST_SETS, min(_MOST_SETS, cells // classes))


def sets_for_curves(options: Options) -> int:
    """Sets and bins share the memory, so many classes get fewer sets and keep fine bins."""
    bins = max(_ENOUGH_BINS, options.bins or 0)
    return sets_for_scores(options.num_classes, HISTOGRAM_BUDGET // (16 * bins))


def deal(models: Sequence[Units], among: Array, most: int, seed: int) -> tuple[Array, int]:
    """The set of each unit, and the number of sets. All that are not `among` share the last."""
    chosen = np.flatnonzero(among)
    count = min(most, len(chosen))
    sets = np.full(len(among), count)
    if len(chosen) <= most:
        sets[chosen] = np.arange(count)
    else:  # sorted by what they hold, and then shuffled
        in_order = chosen[_keys(models)[chosen].argsort()]
        sets[in_order] = np.random.default_rng(seed).permutation(len(chosen)) % count
    return sets, count + 1


def _keys(models: Sequence[Units]) -> Array:
    """A hash of each unit's counts in every model."""
    keys = np.zeros(len(models[0]), np.uint64)
    for table in (each.cells for each in models):
        running = np.zeros(table.nnz + 1, np.uint64)
        hashed(table.data, table.indices).cumsum(out=running[1:])
        keys = _mixed(keys) + np.diff(running[table.indptr])
    return keys


def hashed(values: Array, columns: Array) -> Array:
    """A hash of each value in its column. It ignores the last digits of sums of weights."""
    bits = (values.astype(np.float32) + np.float32(0)).view(np.uint32)  # -0.0 becomes 0.0
    return _mixed(columns.astype(np.uint64) << np.uint64(32) | bits)


def _mixed(keys: Array) -> Array:
    """Integers scrambled, so that the sum of several is a hash of them in any order."""
    for factor in _ODD:
        keys = (keys ^ (keys >> np.uint64(31))) * factor
    return keys
