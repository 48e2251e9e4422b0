"""Dense counts of a few sets of units, read by a result's rules, and the estimates they give."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from .._inputs.tensors import Array
from .._schema.checks import check_int, check_level
from .._schema.options import HISTOGRAM_BUDGET, Options
from .._scoring.names import Name
from .distributions import Bounds
from .intervals import unseen_failure, widened_share, wilson_over_groups
from .jackknife import Jackknife, Sizes, Spread, Statistic, sizes_of
from .units import Units

S = TypeVar("S", bound="Sets")


class Estimate(NamedTuple):
    """A score with its interval. Each has one value per class shown, or a single one."""

    value: Tensor
    low: Tensor
    high: Tensor

    def taking_in(self, doubt: Bounds | None) -> Estimate:
        """Reaching as far from the ends of an area's possible range as it did from the value."""
        if doubt is None:
            return self
        down, up = ((end - self.value).nan_to_num(0) for end in doubt)
        return Estimate(self.value, (self.low + down).clamp(min=0), (self.high + up).clamp(max=1))


class Resampled(Protocol):
    def interval(self, name: Name, level: float) -> Bounds: ...


def estimate(counts: Resampled | None, name: Name, value: Tensor, level: float) -> Estimate:
    """A value gets its whole range where there is nothing to resample, or nothing varies."""
    low, high = (value, value) if counts is None else counts.interval(name, level)
    is_unknown = ~(low < high)
    low, high = map(Tensor.masked_fill, (low, high), [is_unknown] * 2, name.limits)
    return Estimate(value, *(bound.masked_fill(value.isnan(), math.nan) for bound in (low, high)))


class Resampling(NamedTuple):
    """The settings of a comparison."""

    level: float
    draws: int
    seed: int

    @staticmethod
    def checked(level: float, draws: int, seed: int) -> Resampling:
        draws, seed = check_int("draws", draws, 100), check_int("seed", seed, 0)
        if (1 - check_level(level)) * (draws + 1) < 1:
            raise ValueError(
                f"With draws={draws}, nothing could be significant at level={level}. Pass "
                f"draws={math.ceil(10 / (1 - level))} or more."
            )
        return Resampling(float(level), draws, seed)


class Test(NamedTuple):
    """The test of a change, shaped like the value and adjusted for the number of classes."""

    p: Tensor
    best_p: Tensor  # had all units that differ moved the same way
    differing: Tensor  # how many do
    floor: Tensor  # a p-value that is down to this may really be smaller
    one_way: Tensor  # whether they did all move the same way


class Sets(ABC):
    """The sets are on the first axis. Each is a group or a row, or holds many of them.

    The methods down to `over_classes` also work on an accelerator.
    """

    test_name: ClassVar[str]  # for reports

    @abstractmethod
    def by_set(self, name: Name) -> Tensor:
        """The value in each set."""

    def unfilled(self, name: Name) -> Tensor:
        """The same, with NaN where a value would only stand in for a 0/0."""
        return self.by_set(name)

    def where_defined(self, name: Name) -> Tensor:
        """The values that a mean over groups takes, with NaN for the groups that it leaves out."""
        return self.by_set(name)

    @abstractmethod
    def over_classes(self, average: str | None, values: Tensor) -> Tensor:
        """The average of one value per class, on the last axis."""

    @property
    @abstractmethod
    def filled(self) -> Tensor:
        """Whether each set has samples."""

    @abstractmethod
    def test(self: S, baseline: S, name: Name, resampling: Resampling) -> Test:
        """Whether the value differs from that of another model on the same samples."""

    @abstractmethod
    def _pooled_spread(self, name: Name, level: float) -> Spread: ...

    def shown(self, name: Name, values: Tensor) -> Tensor:
        """A value for each class that the result shows, from those of the classes held here."""
        return values

    def interval(self, name: Name, level: float) -> Bounds:
        spread = self.spread(name, level)
        return self.shown(name, spread.low), self.shown(name, spread.high)

    def spread(self, name: Name, level: float) -> Spread:
        if not name.is_group_mean:
            return self._pooled_spread(name, level)
        jackknife, limits = self.jackknife_of_mean(name), name.limits
        share, count = jackknife.map(lambda x: to_share(x, limits)), jackknife.groups
        found = Spread(share, count, *wilson_over_groups(share, sizes_of(share.held), level))
        found = widened_share(found, unseen_failure(share))
        low, high = from_share(found.low, limits), from_share(found.high, limits)
        return Spread(jackknife, count, low, high)

    def values_of_mean(self, name: Name) -> Tensor:
        """What a name with `group_mean/` takes from each group."""
        return self.where_defined((name.unaveraged if name.averages_last else name).pooled).double()

    def mean(self, name: Name) -> Statistic:
        """The mean over the groups in which the value is defined."""
        values = self.values_of_mean(name)
        values = values if values.ndim > 1 else values[:, None]

        def of(sums: Tensor) -> Tensor:
            means = sums[..., 0, :] / sums[..., 1, :]
            if name.averages_last:
                return self.over_classes(name.average, means)
            return means[..., 0] if name.is_single else means

        defined = ~values.isnan()
        return Statistic(torch.stack([values.where(defined, 0), defined.double()], 1), of)

    def sizes_of_mean(self, name: Name) -> Sizes:
        """Every group in which the score is defined has the same share."""
        return Sizes(*(self.shown(name, x) for x in sizes_of(self.jackknife_of_mean(name).held)))

    def jackknife_of_mean(self, name: Name) -> Jackknife:
        mean = self.mean(name)
        defined = mean.parts[:, 1] > 0
        return mean.jackknife(defined.any(-1) if name.is_single else defined)


def to_share(values: Tensor, limits: tuple[float, float]) -> Tensor:
    """Values on a scale from 0 to 1. A ratio without an upper limit is read as odds."""
    low, high = limits
    return 1 / (1 + 1 / values) if math.isinf(high) else (values - low) / (high - low)


def from_share(shares: Tensor, limits: tuple[float, float]) -> Tensor:
    low, high = limits
    return shares / (1 - shares) if math.isinf(high) else low + shares * (high - low)


# Very many units are dealt into a few sets, which stand in for them. A unit is never split, so the
# sets are as independent as the units. They do not depend on the order in which the units came.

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
