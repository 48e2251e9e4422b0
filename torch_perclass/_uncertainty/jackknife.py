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


class Statistic(NamedTuple):
    """A value that follows from sums over the groups, as every score and area does."""

    parts: Tensor  # what each group adds, with the groups on the first axis
    of: Callable[[Tensor], Tensor]  # from their sum to the value; a leading axis passes through

    def value(self) -> Tensor:
        return self.of(self.parts.sum(0))

    def left_out(self) -> Tensor:
        """The value without each group."""
        total = self.parts.sum(0)
        return torch.cat([self.of(total - parts) for parts in in_chunks(self.parts)])

    def jackknife(self, held: Tensor) -> Jackknife:
        return Jackknife(self.value(), self.left_out(), held)


@dataclass(frozen=True)
class Jackknife:
    """A value, and what it is without each group. The groups are on the first axis."""

    value: Tensor
    left_out: Tensor
    held: Tensor  # whether a group bears on the value at all; the others do not count

    def map(self, function: Callable[[Tensor], Tensor]) -> Jackknife:
        return Jackknife(function(self.value), function(self.left_out), self.held)

    def __sub__(self, other: Jackknife) -> Jackknife:
        return Jackknife(
            self.value - other.value, self.left_out - other.left_out, self.held | other.held
        )

    @cached_property
    def groups(self) -> Tensor:
        return self.held.sum(0).double()

    @cached_property
    def mean(self) -> Tensor:
        return self.left_out.where(self.held, 0).sum(0) / self.groups

    @cached_property
    def deviations(self) -> Tensor:
        """Each group's part in the standard error."""
        return (self.left_out - self.mean).where(self.held, 0) * (1 - 1 / self.groups).sqrt()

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


class Estimate(NamedTuple):
    """A value with its interval over groups."""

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
    ) -> Estimate:
        """At least as wide as the jackknife's margin with this allowance added in squares."""
        value, margin = self.jackknife.value, self.jackknife.margin(level, self.groups - 1)
        margin = margin.nan_to_num(posinf=0)
        low = self.low.minimum(value - margin.hypot(down).where(down > 0, 0))
        high = self.high.maximum(value + margin.hypot(up).where(up > 0, 0))
        return self._replace(low=low.clamp(*limits), high=high.clamp(*limits))


def effective_groups(sizes: Tensor) -> Tensor:
    """Kish's count: as many groups of one size would weigh as evenly as these."""
    sizes = sizes.double()
    return sizes.sum(0).square() / sizes.square().sum(0)


def degrees_of(sizes: Tensor) -> Tensor:
    """One fewer than the groups that have any size, and fewer still if a few outweigh the rest."""
    return effective_groups(sizes).fmin(sizes.count_nonzero(0) - 1)


def in_chunks(parts: Tensor) -> tuple[Tensor, ...]:
    """A few groups at a time."""
    return torch.split(parts, max(1, CHUNK // max(1, parts[0].numel())))
