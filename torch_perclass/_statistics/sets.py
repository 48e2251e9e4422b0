"""Dense counts of a few sets of units, read by a result's rules, and the estimates they give."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from .._schema.checks import check_int, check_level
from .._scoring.names import Name
from . import allowances, wilson
from .distributions import Bounds
from .jackknife import Jackknife, Sizes, Spread, Statistic, sizes_of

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
        found = Spread(share, count, *wilson.over_groups(share, sizes_of(share.held), level))
        found = allowances.widened_share(found, allowances.unseen_failure(share))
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
