"""The counts of each independent unit: a sample, a row of pixels or tokens, or a group.

A unit has counts for only a few classes, so the memory follows the samples and not the classes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from .._schema.counts import Counts
from .._scoring.formulas import Proportion
from .._scoring.tables import Totals
from . import dealing
from .exact import Discordant
from .jackknife import CHUNK, ROUNDING


class Sizes(NamedTuple):
    """How a score's denominator is shared among the units."""

    held: Tensor  # how many units have a share
    effective: Tensor  # Kish's count, (Σn)² / Σn²: so many equal units would weigh as evenly


@dataclass(frozen=True)
class Units:
    """Each *entry* has the counts of one class in one unit, for every model. All is on the CPU.

    Without an entry, all samples of the unit are true negatives of the class.
    """

    num_classes: int
    has_negatives: bool  # entities have none
    sizes: Tensor  # of each unit: its samples, or their weight
    samples: Tensor | None  # of each unit, if the sizes are weights
    totals: Tensor | None  # (models, 4, units), as `Totals` has them
    unit: Tensor  # of each entry
    index: Tensor  # of each entry's class
    counts: Tensor  # (models, 4, entries): TP, FP, FN, and the samples for which it is unknown

    @staticmethod
    def of_groups(models: list[Counts], has_negatives: bool, samples: Tensor | None) -> Units:
        """From dense counts, shaped (groups, classes)."""
        dense = torch.stack([torch.stack(counts) for counts in models]).nan_to_num(0)
        known = dense.sum(1)
        sizes = known[0].amax(-1)
        dense[:, 3] = sizes[:, None] - known if has_negatives else 0
        unit, index = dense.flatten(0, 1).any(0).nonzero(as_tuple=True)
        return Units(
            num_classes=dense.shape[-1],
            has_negatives=has_negatives,
            sizes=sizes,
            samples=samples,
            totals=None,
            unit=unit,
            index=index,
            counts=dense[:, :, unit, index],
        )

    def _entries(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The units, classes and counts of a few entries at a time."""
        for start in range(0, len(self.unit), CHUNK // 8):
            at = slice(start, start + CHUNK // 8)
            yield self.unit[at].long(), self.index[at].long(), self.counts[..., at].double()

    def _with_negatives(self, counts: Tensor, sizes: Tensor) -> Counts:
        """From the four counts on the second axis, with the size of the unit or set of each."""
        tp, fp, fn, unknown = counts.unbind(1)
        if not self.has_negatives:
            return Counts(tp, fp, fn, torch.zeros_like(tp))
        tn = sizes - tp - fp - fn - unknown
        if self.samples is not None:  # sums of weights do not cancel exactly
            tn.masked_fill_(tn <= ROUNDING * sizes, 0)
        return Counts(tp, fp, fn, tn)

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64, device="cpu")

    # Sums over units

    def summed(self, sets: Tensor, count: int, classes: Tensor) -> tuple[Counts, Totals | None]:
        """Each set's counts, as (models, sets, classes). `classes` must have all that occur."""
        position = torch.zeros(self.num_classes, dtype=torch.int64, device="cpu")
        position[classes] = torch.arange(len(classes), device="cpu")
        sums = self._zeros(len(self.counts), 4, count * len(classes))
        for unit, index, counts in self._entries():
            sums.index_add_(-1, sets[unit] * len(classes) + position[index], counts)
        sizes = self.by_set(self.sizes, sets, count)[:, None]
        found = self._with_negatives(sums.unflatten(-1, (count, len(classes))), sizes)  # type: ignore[no-untyped-call]
        if self.totals is None:
            return found, None
        return found, Totals(*(self.by_set(each, sets, count) for each in self.totals.unbind(1)))

    def by_set(self, values: Tensor, sets: Tensor, count: int) -> Tensor:
        """The sums of a value of each unit."""
        return self._zeros(*values.shape[:-1], count).index_add_(-1, sets, values.double())

    @cached_property
    def occurring(self) -> Tensor:
        """Whether each class has any entry."""
        return self.index.bincount(minlength=self.num_classes) > 0

    # What dealing them needs

    @cached_property
    def keys(self) -> Tensor:
        """A hash of each unit's counts."""
        keys = dealing.key_of(self.sizes[:, None])
        for each in [] if self.totals is None else self.totals:
            keys = dealing.mixed(keys) + dealing.key_of(each.T)
        for unit, index, counts in self._entries():
            keys.index_add_(0, unit, dealing.mixed(dealing.key_of(counts.flatten(0, 1).T) + index))
        return keys

    @cached_property
    def differing(self) -> Tensor:
        """Whether the first two models differ in each unit."""
        flags = torch.zeros_like(self.sizes, dtype=torch.bool)
        flags[self.unit[(self.counts[0] != self.counts[1]).any(0)]] = True
        return flags if self.totals is None else flags | (self.totals[0] != self.totals[1]).any(0)

    # Single samples

    def discordant(self, proportion: Proportion, whole: Counts) -> Discordant:
        """For each class, the units whose outcome became a hit and a miss. Each must have one."""
        changed = (self.counts[0] != self.counts[1]).any(0)
        counts = self._with_negatives(self.counts[..., changed].double(), self._zeros() + 1)
        new, old = proportion(counts)[0]
        index, zeros = self.index[changed], self._zeros(self.num_classes)
        gained, lost = (zeros.index_add(0, index, x.double()) for x in (new > old, new < old))
        return Discordant(gained, lost, torch.add(*proportion(whole)))

    def discordant_rows(self, per_label: bool) -> Discordant:
        """The same for accuracy."""
        if per_label:
            assert self.totals is not None
            new, old = self.totals[:, 0]
        else:  # a sample is one entry's TP if it is right
            new, old = self.counts[:, 0]
        gained, lost = (new > old).sum().double(), (new < old).sum().double()
        return Discordant(gained, lost, self.sizes.sum().double())

    # Shares of a denominator

    @cached_property
    def heaviest_ratio(self) -> float:
        """The largest ratio of a sample's weight to the mean weight in its class, for any class.

        Only a unit that is all of one class tells such a weight. Rows without a label form a class.
        """
        if self.samples is None:
            return 1.0
        own, size = self.counts[0, 0] + self.counts[0, 2], self.sizes[self.unit]
        is_whole = (own > 0) & (own >= size * (1 - ROUNDING))
        unlabelled = (self.samples == 1) & (self.sizes > 0)
        unlabelled[self.unit[own > 0]] = False
        bare = unlabelled.nonzero()[:, 0]
        unit = torch.cat([self.unit[is_whole].long(), bare])
        index = torch.cat([self.index[is_whole].long(), torch.full_like(bare, self.num_classes)])
        weight, zeros = self.sizes[unit] / self.samples[unit], self._zeros(self.num_classes + 1)
        mean = zeros.scatter_reduce(0, index, weight, "mean", include_self=False)
        return float((weight / mean[index]).max()) if len(unit) else 1.0

    def _denominators(
        self, proportion: Proportion, model: int
    ) -> tuple[Tensor, Iterator[tuple[Tensor, Tensor, Tensor]]]:
        """What each unit adds for a class without an entry, and what each entry adds instead."""
        nothing = self._with_negatives(self._zeros(1, 4, 1), self._zeros() + 1)
        sizes = self.sizes.double()

        def entries() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
            for unit, index, counts in self._entries():
                own = self._with_negatives(counts[model, None], sizes[unit])
                yield unit, index, torch.add(*proportion(own))[0]

        return sizes * torch.add(*proportion(nothing)).sum(), entries()

    def sizes_by_class(self, proportion: Proportion, model: int) -> tuple[Sizes, Tensor]:
        """For each class: how the proportion's denominator is shared, and that denominator."""

        def moments(n: Tensor) -> Tensor:
            return torch.stack([(n > 0).double(), n, n.square()])

        usual, entries = self._denominators(proportion, model)
        sums = moments(usual).sum(1, keepdim=True).repeat(1, self.num_classes)
        for unit, index, own in entries:
            sums.index_add_(1, index, moments(own) - moments(usual[unit]))
        held, total, squares = sums
        return Sizes(held, (total.square() / squares).where(held > 0, 0)), total.where(held > 0, 0)

    def sizes_of_sum(self, proportion: Proportion, model: int, weights: Tensor) -> Sizes:
        """The same for the sum of all classes' denominators, each times its weight."""
        usual, entries = self._denominators(proportion, model)
        shares = usual * weights.sum()
        for unit, index, own in entries:
            shares.index_add_(0, unit, weights[index] * (own - usual[unit]))
        return sizes_of(shares.where(shares > ROUNDING * shares.amax(), 0))


def sizes_of(shares: Tensor) -> Sizes:
    """From each unit's share, on the first axis."""
    shares = shares.double()
    effective = shares.sum(0).square() / shares.square().sum(0)
    return Sizes((shares > 0).sum(0).double(), effective.nan_to_num(0))


class Shown(NamedTuple):
    """Units, with the classes that a result shows of them."""

    units: Units
    indices: Tensor
    averaged: Tensor  # whether each of those classes enters averages
