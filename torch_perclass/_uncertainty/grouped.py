"""What intervals over groups and comparisons ask of a result, whatever it has counted."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._schema.checks import check_int, check_level
from .._scoring.names import Name
from . import allowances, wilson
from .distributions import Bounds
from .jackknife import Estimate, Jackknife, Statistic
from .units import Shown

G = TypeVar("G")


class Resampling(NamedTuple):
    level: float
    draws: int
    seed: int

    @staticmethod
    def checked(level: float, draws: int, seed: int) -> Resampling:
        draws, seed = check_int("draws", draws, 100), check_int("seed", seed, 0)
        return Resampling(check_level(level), draws, seed)


class Test(NamedTuple):
    """The test of a change, shaped like the value and adjusted for the number of classes."""

    p: Tensor
    best_p: Tensor  # had all groups that differ moved the same way
    groups: Tensor  # how many differ
    floor: Tensor  # a p-value that is down to this may really be smaller
    one_way: Tensor  # whether all that differ did move the same way


class Grouped(ABC, Generic[G]):
    """The counts of each group. `by_group` and `where_defined` also work on an accelerator."""

    test_name: ClassVar[str]  # for reports

    @abstractmethod
    def by_group(self, name: Name) -> Tensor:
        """The value in each group, on the first axis."""

    def where_defined(self, name: Name) -> Tensor:
        """The values that a mean over groups takes, with NaN for the groups that it leaves out."""
        return self.by_group(name)

    @abstractmethod
    def value(self, name: Name) -> Tensor:
        """The value of all groups together."""

    @property
    @abstractmethod
    def filled(self) -> Tensor:
        """Whether each group has samples."""

    @abstractmethod
    def shared(self) -> Tensor:
        """For each group, the counts that depend on the targets alone."""

    @abstractmethod
    def with_counts_of(self, other: G) -> G:
        """Another model's counts, read by this one's rules."""

    @abstractmethod
    def units_with(self, other: G) -> Shown:
        """The independent units, with this model's counts and the other's."""

    @abstractmethod
    def test(self, baseline: G, name: Name, resampling: Resampling) -> Test:
        """Whether the value differs from that of another model on the same samples."""

    @abstractmethod
    def over_classes(self, average: str | None, values: Tensor) -> Tensor:
        """The average of one value per class, on the last axis."""

    @abstractmethod
    def _pooled_estimate(self, name: Name, level: float) -> Estimate: ...

    @cached_property
    def _values(self) -> dict[Name, Tensor]:
        return {}

    def __getitem__(self, name: Name) -> Tensor:
        if name not in self._values:
            self._values[name] = self.mean(name).value() if name.is_group_mean else self.value(name)
        return self._values[name]

    def interval(self, name: Name, level: float) -> Bounds:
        estimate = self.estimate(name, level)
        return estimate.low, estimate.high

    def estimate(self, name: Name, level: float) -> Estimate:
        if name.is_group_mean:
            return _mean_estimate(self._jackknife_of_mean(name), name.limits, level)
        return self._pooled_estimate(name, level)

    def values_of_mean(self, name: Name) -> Tensor:
        """What a name with `group_mean/` takes from each group."""
        return self.where_defined((name.unaveraged if name.averages_last else name).pooled).double()

    def mean(self, name: Name) -> Statistic:
        """The mean over the groups in which the value is defined."""
        values = self.values_of_mean(name)
        defined = ~values.isnan()

        def of(sums: Tensor) -> Tensor:
            totals, numbers = sums.unbind(-values.ndim)
            means = totals / numbers
            return self.over_classes(name.average, means) if name.averages_last else means

        return Statistic(torch.stack([values.where(defined, 0), defined.double()], 1), of)

    def _jackknife_of_mean(self, name: Name) -> Jackknife:
        mean = self.mean(name)
        defined = mean.parts[:, 1] > 0
        return mean.jackknife(held=defined.any(-1) if name.averages_last else defined)


def _mean_estimate(jackknife: Jackknife, limits: tuple[float, float], level: float) -> Estimate:
    share, count = jackknife.map(lambda x: to_share(x, limits)), jackknife.groups
    found = Estimate(share, count, *wilson.over_groups(share, share.held.double(), level))
    found = allowances.widened_share(found, allowances.unseen_failure(share))
    return Estimate(jackknife, count, from_share(found.low, limits), from_share(found.high, limits))


def to_share(values: Tensor, limits: tuple[float, float]) -> Tensor:
    """Values on a scale from 0 to 1. A ratio without an upper limit is read as odds."""
    low, high = limits
    return 1 / (1 + 1 / values) if math.isinf(high) else (values - low) / (high - low)


def from_share(shares: Tensor, limits: tuple[float, float]) -> Tensor:
    low, high = limits
    return shares / (1 - shares) if math.isinf(high) else low + shares * (high - low)
