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
_PLENTY = 2000  # units in a set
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
        # With its index in the low bits of each key, a plain sort will do, which is far quicker.
        low = np.uint64(2 ** len(among).bit_length() - 1)
        in_order = np.sort((_keys(models)[chosen] & ~low) | chosen.view(np.uint64)) & low
        generator, size = np.random.default_rng(seed), len(chosen)
        if size > _PLENTY * count:  # then chance leaves the sets nearly equal
            sets[in_order.view(np.int64)] = generator.integers(count, size=size)
        else:
            sets[in_order.view(np.int64)] = generator.permutation(size) % count
    return sets, count + 1


def _keys(models: Sequence[Units]) -> Array:
    """A hash of each unit's counts in every model."""
    keys = np.zeros(len(models[0]), np.uint64)
    for table in (each.cells for each in models):
        if table.dtype.kind == "i" and table.shape[1] < table.nnz:  # a hash of each column will do
            columns = np.arange(table.shape[1])
            of_columns = (hashed(columns, columns) >> np.uint64(24)).view(np.int64)
            own = (table @ of_columns).view(np.uint64)
        else:
            running = np.append(np.uint64(0), hashed(table.data, table.indices).cumsum())
            own = np.diff(running[table.indptr])
        keys = _mixed(keys + own)
    return keys


def hashed(values: Array, columns: Array) -> Array:
    """A hash of each value in its column. It ignores the last digits of sums of weights."""
    bits = (values.astype(np.float32) + np.float32(0)).view(np.uint32)  # -0.0 becomes 0.0
    return _mixed(columns.astype(np.uint64) << np.uint64(32) | bits)


def _mixed(keys: Array) -> Array:
    """Integers scrambled, so that the sum of several is a hash of them in any order."""
    for factor in _ODD:
        keys = keys ^ (keys >> np.uint64(31))
        keys *= factor
    return keys
