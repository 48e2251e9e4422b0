"""What intervals over groups and comparisons ask of a result, whatever it has counted."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._schema.checks import check_int, check_level
from .._scoring.names import GROUP_MEAN
from . import wilson
from .distributions import Bounds
from .jackknife import Estimate, Jackknife, Statistic

_FAR_OUT = 10  # standard deviations, beyond which no unseen group is taken to lie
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


class Grouped(ABC, Generic[G]):
    """The counts of each group. `by_group` and `where_defined` also work on an accelerator.

    Names are plain ones, which may begin with `group_mean/`.
    """

    compared: str  # the per-class score that a comparison tests unless another is named
    verdicts: tuple[str, ...]  # the first decides which model is better; all are shown
    digits = 3  # in the report of a comparison

    @abstractmethod
    def by_group(self, name: str) -> Tensor:
        """The value in each group, on the first axis."""

    def where_defined(self, name: str) -> Tensor:
        """The values that a mean over groups takes, with NaN for the groups that it leaves out."""
        return self.by_group(name)

    @abstractmethod
    def value(self, name: str) -> Tensor:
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

    def of_independent_samples(self) -> Grouped[G]:
        """The same counts, where it is known that even the samples of one group are independent."""
        return self

    @abstractmethod
    def test(self, baseline: G, name: str, resampling: Resampling) -> Test:
        """Whether the value differs from that of another model on the same samples."""

    @abstractmethod
    def limits(self, name: str) -> tuple[float, float]:
        """The range of a value."""

    @abstractmethod
    def _pooled_estimate(self, name: str, level: float) -> Estimate: ...

    @cached_property
    def _values(self) -> dict[str, Tensor]:
        return {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._values:
            is_mean = name.startswith(GROUP_MEAN)
            self._values[name] = self.mean(name).value() if is_mean else self.value(name)
        return self._values[name]

    def interval(self, name: str, level: float) -> Bounds:
        if (count := int(self.filled.sum())) < 2:
            raise ValueError(f"{count} group(s) have samples; resampling them needs at least 2.")
        estimate = self.estimate(name, level)
        return estimate.low, estimate.high

    def estimate(self, name: str, level: float) -> Estimate:
        if name.startswith(GROUP_MEAN):
            return _mean_estimate(self._jackknife_of_mean(name), self.limits(name), level)
        return self._pooled_estimate(name, level)

    def mean(self, name: str) -> Statistic:
        """The mean over the groups in which the value is defined."""
        values = self.where_defined(name.removeprefix(GROUP_MEAN)).double()
        defined = ~values.isnan()
        parts = torch.stack([values.where(defined, 0), defined.double()], 1)
        axis = -values.ndim
        return Statistic(parts, lambda sums: sums.select(axis, 0) / sums.select(axis, 1))

    def _jackknife_of_mean(self, name: str) -> Jackknife:
        mean = self.mean(name)
        return mean.jackknife(held=mean.parts[:, 1] > 0)


def _mean_estimate(jackknife: Jackknife, limits: tuple[float, float], level: float) -> Estimate:
    share, count = jackknife.map(lambda x: to_share(x, limits)), jackknife.groups
    found = Estimate(share, count, *wilson.over_groups(share, share.held.double(), level))
    # A few dozen images often lack the rare one on which the model fails outright.
    far = _FAR_OUT * share.error * count.sqrt()
    to_far_end = (share.value < 0.5).double() - share.value
    found = found.with_bound_moved(to_far_end.clamp(-far, far) / (count + 1))
    return Estimate(jackknife, count, from_share(found.low, limits), from_share(found.high, limits))


def to_share(values: Tensor, limits: tuple[float, float]) -> Tensor:
    """Values on a scale from 0 to 1. A ratio without an upper limit is read as odds."""
    low, high = limits
    return 1 / (1 + 1 / values) if math.isinf(high) else (values - low) / (high - low)


def from_share(shares: Tensor, limits: tuple[float, float]) -> Tensor:
    low, high = limits
    return shares / (1 - shares) if math.isinf(high) else low + shares * (high - low)
