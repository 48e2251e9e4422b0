"""Two models on the same units, and which interval and test a change between them gets."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, final

import torch
from torch import Tensor

from .._scoring.formulas import NEGATIVES, POSITIVES, Proportion, Score
from .._scoring.names import Name
from .._scoring.tables import Tables
from . import dealing, differences, exact
from .dealt_units import DealtUnits, tables_of
from .exact import Discordant
from .grouped import Grouped, Resampling, Test
from .grouped_scores import GroupedScores
from .units import Shown, Sizes, Units, sizes_of

_CELLS_OF_A_TEST = 2**21  # sets times classes; its time depends more on the number of draws
_SETS_FOR_ONE_TEST = 64  # more help only a test of each class, which is in few of them


class Spread(NamedTuple):
    """How far a change may be off."""

    low: Tensor  # our cautious interval
    high: Tensor
    error: Tensor  # the plain jackknife's standard error
    degrees: Tensor  # and its degrees of freedom


class Pair(ABC):
    """All values are on the CPU, with one for each class shown or a single one."""

    test_name: str  # of the test for scores without an exact one

    @property
    @abstractmethod
    def shown(self) -> Shown:
        """The units, and which of their classes are shown."""

    @abstractmethod
    def values(self, name: Name) -> tuple[Tensor, Tensor]:
        """Those of the new model, and of the old."""

    @abstractmethod
    def spread(self, name: Name) -> Spread: ...

    @abstractmethod
    def test(self, name: Name) -> Test: ...

    def discordant(self, name: Name) -> Discordant | None:
        """The samples gained and lost, if the exact methods apply."""
        return None

    def gain_from_dropouts(self, name: Name) -> Tensor | float:
        """How much of the gain in a mean over groups comes from groups that only one model has."""
        return 0.0

    def sizes(self, name: Name) -> Sizes:
        """How the units share the score's denominator, in the model where they do so less evenly.

        A score that is no proportion goes by the positives, or by the negatives if those are fewer.
        """
        units = self.shown.units
        own = name.score.proportion if isinstance(name.score, Score) else None
        if own is not None and name.score.kind == "overall":
            return sizes_of(units.sizes)
        proportions = [own] if own else [POSITIVES, NEGATIVES]
        models = range(len(units.counts))
        found = [self._sizes(name, each, model) for each in proportions for model in models]
        held, effective = (torch.stack(each) for each in zip(*found, strict=True))
        fewest = effective.where(effective > 0, math.inf).argmin(0, keepdim=True)
        return Sizes(held.gather(0, fewest)[0], effective.gather(0, fewest)[0])

    def _sizes(self, name: Name, proportion: Proportion, model: int) -> Sizes:
        units, shown, averaged = self.shown
        by_class, totals = units.sizes_by_class(proportion, model)
        if not name.is_single:
            return Sizes(by_class.held[shown], by_class.effective[shown])
        # A pooled average weighs each sample alike, and any other score each class.
        is_pooled = name.average in ("micro", "weighted")
        weights = torch.ones_like(totals) if is_pooled else (1 / totals).where(totals > 0, 0)
        if name.average is not None:
            covered = torch.zeros_like(totals).index_fill_(0, shown[averaged], 1)
            weights = weights * covered
        return units.sizes_of_sum(proportion, model, weights)


@final
class GroupPair(Pair):
    """Two results that were counted in the same groups, or in sets that units were dealt into."""

    def __init__(self, new: Grouped[Any], old: Grouped[Any], resampling: Resampling) -> None:
        self.new, self.old, self.resampling = new, old, resampling
        self.test_name = new.test_name

    @cached_property
    def shown(self) -> Shown:
        return self.new.units_with(self.old)

    def values(self, name: Name) -> tuple[Tensor, Tensor]:
        return self.new[name], self.old[name]

    def spread(self, name: Name) -> Spread:
        level = self.resampling.level
        new, old = self.new.estimate(name, level), self.old.estimate(name, level)
        change = new.jackknife - old.jackknife
        bounds = differences.interval(new, old, name.limits, level)
        return Spread(*bounds, change.error, change.groups - 1)

    def test(self, name: Name) -> Test:
        return self.new.test(self.old, name, self.resampling)

    def gain_from_dropouts(self, name: Name) -> Tensor | float:
        """A group whose score became undefined counts as the worst, unless it was that already."""
        if not name.is_group_mean:
            return 0.0
        sign, worst = (-1 if name.score.lower_is_better else 1), name.worst
        new, old = (model.values_of_mean(name) for model in (self.new, self.old))
        has_dropped_out = new.isnan() & (old != worst) & math.isfinite(worst)
        paired = (new.masked_fill(has_dropped_out, worst) - old).nanmean(0)
        if name.averages_last:
            paired = self.new.over_classes(name.average, paired)
        return (sign * (self.new[name] - self.old[name] - paired)).nan_to_num(0, 0, 0)

    def sizes(self, name: Name) -> Sizes:
        if name.is_group_mean:  # every group in which the score is defined has the same share
            return sizes_of(self.new.estimate(name, self.resampling.level).jackknife.held)
        return super().sizes(name)


@final
class UnitPair(Pair):
    """The scores of very many units. Single samples get exact methods where there are any.

    For other scores the units are dealt into sets, over the classes that occur.
    """

    test_name = GroupedScores.test_name

    def __init__(
        self, units: Units, rules: Tables, resampling: Resampling, are_samples: bool
    ) -> None:
        """Only the way in which `rules` shows and averages classes is used, and not its counts."""
        self.units, self.resampling, self._are_samples = units, resampling, are_samples
        every = torch.arange(units.num_classes, device="cpu")
        self._indices = rules.narrow(every)
        counts, totals = units.summed(torch.zeros_like(units.sizes, dtype=torch.int64), 1, every)
        self._whole = [tables_of(rules, counts, totals, (model, 0)) for model in (0, 1)]
        self._dealt = DealtUnits(units, self._whole[0], resampling.seed)

    @property
    def shown(self) -> Shown:
        return Shown(self.units, self._indices, self._whole[0].not_ignored())

    def values(self, name: Name) -> tuple[Tensor, Tensor]:
        return self._whole[0][name], self._whole[1][name]

    def discordant(self, name: Name) -> Discordant | None:
        score, whole = name.of_counts, self._whole[0]
        is_exact = self._are_samples and self.units.samples is None and score.is_share_of_targets
        if not is_exact or name.average is not None:
            return None
        if name.is_single:
            return self.units.discordant_rows(whole.per_label)
        assert score.proportion is not None
        every = self.units.discordant(score.proportion, whole.counts)
        gained, lost, samples = map(whole.narrow, every)
        if score.complement:  # its "hits" are mistakes
            gained, lost = lost, gained
        return Discordant(gained, lost, samples)

    def spread(self, name: Name) -> Spread:
        return Spread(*(self._dealt.of_shown(name, each) for each in self._at_random.spread(name)))

    def test(self, name: Name) -> Test:
        # Swapping the other units changes nothing, so those that differ get the sets to themselves.
        most = dealing.sets_for_scores(self._dealt.num_classes, _CELLS_OF_A_TEST)
        if name.is_single:
            most = min(most, _SETS_FOR_ONE_TEST)
        new, old = self._dealt.in_sets(self.units.differing, most)
        found = GroupPair(new, old, self.resampling).test(name)
        return Test(*(self._dealt.of_shown(name, each) for each in found))

    @cached_property
    def _at_random(self) -> GroupPair:
        new, old = self._dealt.at_random()
        return GroupPair(new, old, self.resampling)


def exact_test(counts: Discordant) -> Test:
    p, best_p = exact.mcnemar(counts.gained, counts.lost)
    floor, one_way = torch.full_like(p, exact.SMALLEST_P), counts.gained * counts.lost == 0
    return Test(p, best_p, counts.gained + counts.lost, floor, one_way)
