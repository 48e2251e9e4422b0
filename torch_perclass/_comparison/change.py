"""A change between two models as plain data, and the one adjustment of p-values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from .._scoring.histograms import FAR_OFF
from .._scoring.names import Name
from .._statistics import exact
from .._statistics.distributions import Bounds, holm_over_families
from .._statistics.exact import Discordant
from .._statistics.jackknife import Sizes
from .._statistics.sets import Test

_NOTICEABLE = 0.005  # a smaller bias of an average is not worth a word
ROUNDING = 1e-9  # relative; differences below it come from the order of sums


class Error(NamedTuple):
    """The plain jackknife's standard error, and its degrees of freedom."""

    size: Tensor
    degrees: Tensor


@dataclass(frozen=True, eq=False)
class Change:
    """Each tensor is on the CPU, with a value for each class shown or a single one."""

    name: Name
    old: Tensor
    new: Tensor
    bounds: Bounds  # before the test and the bins have had their say
    test: Test
    basis: Discordant | Error  # the samples gained and lost, if the exact methods apply
    sizes: Sizes
    blur: Tensor  # how far the bins of curves may have moved it
    bias: Tensor  # how much of an average's gain comes from covering other classes or groups
    level: float
    noun: str  # of the units
    are_single_samples: bool
    methods: str
    families: int = 1  # how many such changes the test is adjusted for

    @cached_property
    def size(self) -> Tensor:
        return (self.new - self.old).double()

    @cached_property
    def gain(self) -> Tensor:
        """The size, signed so that better is above 0."""
        return self.name.sign * self.size

    @property
    def alpha(self) -> float:
        return alpha_of(self.level)

    @cached_property
    def large_blur(self) -> Tensor:
        return self.blur.where(self.blur > FAR_OFF, 0)

    @cached_property
    def p(self) -> Tensor:
        """It is 1 for a change that crowded bins alone could explain."""
        p = self.test.p.masked_fill(self.size.abs() < self.large_blur, 1)
        return p.masked_fill(self.size.isnan(), math.nan)

    @cached_property
    def significant(self) -> Tensor:
        """The gain where the test rejects, and else 0."""
        return self.gain.where(self.p <= self.alpha, 0)

    @cached_property
    def is_misleading(self) -> bool:
        """Whether the bias makes up most of a change, or hides one."""
        return bool((self.bias.abs() > (self.gain.abs() / 2).clamp(min=_NOTICEABLE)).any())

    @property
    def found(self) -> Tensor:
        """The gain where it is beyond chance and is not the bias, and else 0."""
        return torch.zeros_like(self.gain) if self.is_misleading else self.significant

    @cached_property
    def interval(self) -> Bounds:
        """Where the test rejects, it ends at 0 at the latest (Strassburger and Bretz, 2008)."""
        low, high = self.bounds[0] - self.large_blur, self.bounds[1] + self.large_blur
        direction = self.name.sign * self.significant
        low = low.where(direction <= 0, low.clamp(min=0))
        return low, high.where(direction >= 0, high.clamp(max=0))

    @cached_property
    def unconfirmed(self) -> Tensor:
        """Whether the interval leaves out 0, although the test does not reject."""
        low, high = self.interval
        return ((low > 0) | (high < 0)) & ~(self.p <= self.alpha)

    @cached_property
    def undecided(self) -> Tensor:
        """The gain where it may be real, but too few units differ for it to be significant."""
        gain, test, (low, high) = self.gain.nan_to_num(0), self.test, self.bounds
        hopeless = (test.best_p > self.alpha) & (self.significant == 0)
        may_be_real = gain.abs() >= (self.name.limits[1] - self.name.limits[0]) / 2
        # Among many classes, some have an interval beside 0 by chance, but also a large p-value.
        may_be_real |= ((low > 0) | (high < 0)) & (test.p < 0.5)
        may_be_real &= test.one_way
        if not self.are_single_samples:  # the class lies in so few units that no change could show
            moved = max(1, int(gain.count_nonzero()))
            needed = units_needed(self.level, self.families) + math.log2(moved)
            may_be_real |= (self.sizes.held > 0) & (self.sizes.held < needed)
        return gain.where(hopeless & may_be_real, 0)

    @property
    def untested(self) -> Tensor:
        """Whether the change is undefined, though at least one model has a value."""
        return self.size.isnan() & ~(self.new.isnan() & self.old.isnan())

    @property
    def untested_losses(self) -> Tensor:
        """Of the untested changes, those that look worse, as that of a newly invented class does.

        An undefined score counts as worse than any value but the worst.
        """
        return self.untested & (self.new.isnan() != (self.new.fmax(self.old) == self.name.worst))


def alpha_of(level: float) -> float:
    return (1 - level) * (1 + ROUNDING)


def units_needed(level: float, families: int = 1) -> int:
    """With n units, the smallest possible p-value is 2 / 2^n."""
    return math.ceil(1 - math.log2(alpha_of(level) / families))


def adjusted(changes: Sequence[Change], untested: int = 0) -> list[Change]:
    """The changes with their tests adjusted for each other: classes, slices and models alike.

    If all are exact, one discrete step-down covers them. Otherwise each change's own test covers
    its classes, and Holm's method the changes. `untested` more count as if they had found nothing.
    """
    bases = [each.basis for each in changes if isinstance(each.basis, Discordant)]
    if not changes:
        return []
    if len(bases) == len(changes) and not untested:
        gained, lost, _ = (_joined(side) for side in zip(*bases, strict=True))
        joint = exact.mcnemar(gained, lost)
    else:
        joint = _by_holm(changes, untested)
    parts = (each.split([change.size.numel() for change in changes]) for each in joint)  # type: ignore[no-untyped-call]
    families = len(changes) + untested
    return [
        replace(change, test=Test(*(x.view(change.size.shape) for x in own)), families=families)
        for change, *own in zip(changes, *parts, strict=True)
    ]


def _by_holm(changes: Sequence[Change], untested: int) -> Test:
    tests = [
        exact.mcnemar(*each.basis[:2]) if isinstance(each.basis, Discordant) else each.test
        for each in changes
    ]
    own = Test(*map(_joined, zip(*tests, strict=True)))
    is_defined = ~_joined([each.size for each in changes]).isnan()
    sizes = torch.tensor([each.size.numel() for each in changes], device="cpu")
    family = torch.repeat_interleave(sizes)
    p, factor = holm_over_families(own.p.where(is_defined, math.nan), family, untested)
    tested = int(family[is_defined].bincount().count_nonzero()) + untested
    best_p = (own.best_p * tested).clamp(max=1).fmin(p)
    return own._replace(p=p, best_p=best_p, floor=own.floor * factor)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([each.reshape(-1) for each in tensors])


def largest_first(sizes: Tensor) -> list[int]:
    """The positions of the sizes above 0."""
    sizes = sizes.reshape(-1)
    return sizes.argsort(descending=True, stable=True)[: int((sizes > 0).sum())].tolist()
