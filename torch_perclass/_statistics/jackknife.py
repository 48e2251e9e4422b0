"""The one way of resampling groups: leave out each in turn, and see how far the value moves."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from .distributions import t_quantile

CHUNK = 2**20  # numbers that are worked on at a time, which bounds the memory
ROUNDING = 1e-12  # differences below this come from the order of sums
_NEGLIGIBLE = ROUNDING**0.5  # for an allowance, which is the root of such a difference


class Statistic(NamedTuple):
    """A value that follows from sums over the groups, as every score and area does."""

    parts: Tensor  # what each group adds, with the groups on the first axis
    of: Callable[[Tensor], Tensor]  # from their sum to the value; a leading axis passes through
    times: Tensor | None = None  # how many equal groups each part stands for, if not one
    # For a mean over classes: from their sums to each one's weighted value and its weight.
    terms: Callable[[Tensor], Tensor] | None = None

    def value(self) -> Tensor:
        return self.of(weighted_sum(self.parts, self.times))

    def left_out(self) -> Tensor:
        """The value without each group."""
        total = weighted_sum(self.parts, self.times)
        return torch.cat([self.of(total - parts) for parts in in_chunks(self.parts)])

    def jackknife(self, held: Tensor) -> Jackknife:
        return Jackknife(self.value(), self.left_out(), held)


@dataclass(frozen=True)
class Jackknife:
    """A value, and what it is without each group. The groups are on the first axis."""

    value: Tensor
    left_out: Tensor
    held: Tensor  # how many groups that bear on the value each stands for: mostly one or none

    def map(self, function: Callable[[Tensor], Tensor]) -> Jackknife:
        return Jackknife(function(self.value), function(self.left_out), self.held)

    def __sub__(self, other: Jackknife) -> Jackknife:
        held = self.held.maximum(other.held)
        return Jackknife(self.value - other.value, self.left_out - other.left_out, held)

    @cached_property
    def groups(self) -> Tensor:
        return self.held.sum(0).double()

    @cached_property
    def mean(self) -> Tensor:
        return self._times(self.left_out, self.held).sum(0) / self.groups

    def _times(self, values: Tensor, factors: Tensor) -> Tensor:
        if self.held.dtype == torch.bool:
            return values.where(self.held, 0)
        return (values * factors).where(self.held > 0, 0)

    @cached_property
    def deviations(self) -> Tensor:
        """Each group's part in the standard error."""
        root = self.held if self.held.dtype == torch.bool else self.held.sqrt()
        return self._times(self.left_out - self.mean, root).mul_((1 - 1 / self.groups).sqrt())

    @cached_property
    def error(self) -> Tensor:
        """The standard error. It is infinite if the value hangs on a single group."""
        error = self.deviations.square().sum(0).sqrt().nan_to_num(math.inf, math.inf)
        return error.masked_fill(error < ROUNDING, 0).masked_fill(self.groups < 2, math.inf)

    @property
    def degrees(self) -> Tensor:
        """Satterthwaite's degrees of freedom, which are few if few groups make up the error."""
        shares = self.deviations.square() / self.error.square()
        unevenness = (shares.square().sum(0) - 1 / self.groups).clamp(min=0)
        return (2 / unevenness).fmin(self.groups - 1)

    def margin(self, level: float, degrees: Tensor) -> Tensor:
        """How far an interval by Student's t reaches."""
        return (t_quantile(level, degrees) * self.error).nan_to_num(math.inf, math.inf)


class Spread(NamedTuple):
    """A value's jackknife, and its interval."""

    jackknife: Jackknife
    groups: Tensor  # how many hold the samples that it needs; for an AUROC, the rarer kind
    low: Tensor
    high: Tensor

    def allowance(self, level: float) -> tuple[Tensor, Tensor]:
        """How much of the interval, down and up, allows for what the groups have not shown.

        It is what remains of each side when the jackknife's margin is taken out in squares.
        """
        value, margin = self.jackknife.value, self.jackknife.margin(level, self.groups - 1)
        margin = margin.nan_to_num(posinf=0)
        down, up = (
            (reach.square() - margin.square()).clamp(min=0).sqrt().nan_to_num(0, math.inf)
            for reach in (value - self.low, self.high - value)
        )
        return down, up

    def with_allowance(
        self, down: Tensor, up: Tensor, level: float, limits: tuple[float, float]
    ) -> Spread:
        """At least as wide as the jackknife's margin with this allowance added in squares."""
        value, margin = self.jackknife.value, self.jackknife.margin(level, self.groups - 1)
        margin = margin.nan_to_num(posinf=0)
        low = self.low.minimum(value - margin.hypot(down).where(down > _NEGLIGIBLE, 0))
        high = self.high.maximum(value + margin.hypot(up).where(up > _NEGLIGIBLE, 0))
        return self._replace(low=low.clamp(*limits), high=high.clamp(*limits))


class Sizes(NamedTuple):
    """How a score's denominator is shared among the units."""

    held: Tensor  # how many units have a share
    effective: Tensor  # Kish's count, (Σn)² / Σn²: so many equal units would weigh as evenly

    @property
    def degrees(self) -> Tensor:
        """One fewer than the units, and fewer still if a few outweigh the rest."""
        return self.effective.minimum(self.held - 1)


def sizes_of(shares: Tensor, times: Tensor | None = None) -> Sizes:
    """From each unit's share, on the first axis."""
    shares = shares.double()
    effective = weighted_sum(shares, times).square() / weighted_sum(shares.square(), times)
    return Sizes(weighted_sum(shares.sign(), times).nan_to_num(0), effective.nan_to_num(0))


def weighted_sum(parts: Tensor, times: Tensor | None) -> Tensor:
    return (parts if times is None else parts * times).sum(0)


def in_chunks(parts: Tensor) -> tuple[Tensor, ...]:
    """A few groups at a time."""
    return torch.split(parts, max(1, CHUNK // 4 // max(1, parts.shape[1:].numel())))
