"""Intervals and tests for the values that follow from histograms."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import final

import torch
from torch import Tensor

from .._scoring import formulas, histograms
from .._scoring.formulas import NEGATIVES, POSITIVES, Quantity, denominator_of
from .._scoring.names import Name
from .distributions import holm, t_tail
from .intervals import Weights, auroc_over_groups, bias_of_areas, widened_share, wilson_over_groups
from .jackknife import ROUNDING, Jackknife, Spread, Statistic, in_chunks, sizes_of
from .permutation import smallest_p
from .sets import Resampling, Sets, Test
from .units import Units


@final
@dataclass(eq=False)
class CurveSets(Sets):
    test_name = "a t-test on the jackknife"

    counts: Tensor  # the histograms of the classes shown: (groups, classes, 2, bins)
    averaged: Tensor  # whether each of those classes enters averages
    measure: Callable[[str, Tensor], Tensor]  # a score by name, from histograms
    samples: Tensor | None = None  # of each group, if the counts are sums of weights
    top: Tensor | None = None  # each group's histograms of the top class, for multiclass
    dealt: tuple[Units, Tensor] | None = None  # if a set holds many units: those, and the classes
    _jackknives: dict[Quantity, Jackknife] = field(default_factory=dict, init=False)

    @cached_property
    def _sizes(self) -> Tensor:
        """The negatives and the positives: (groups, classes, 2)."""
        return self.counts.sum(-1)

    @cached_property
    def _pooled(self) -> CurveSets:
        """All classes as one, for micro averages."""
        pooled = [(x * self.averaged[:, None, None]).sum(1, True) for x in in_chunks(self.counts)]
        return CurveSets(torch.cat(pooled), self.averaged.new_ones(1), self.measure, self.samples)

    @cached_property
    def filled(self) -> Tensor:
        return self._sizes.flatten(1).any(1)

    @cached_property
    def _effective_units(self) -> Tensor:
        """Kish's count of the units with each class's negatives and positives: (classes, 2)."""
        if self.dealt is None:
            return sizes_of(self._sizes).effective
        units, indices = self.dealt
        if units.are_single_samples and self.samples is None:
            return self._sizes.sum(0).double()
        sides = [units.sizes_by_class(denominator_of(x))[0] for x in (NEGATIVES, POSITIVES)]
        return torch.stack([side.effective for side in sides], -1)[indices]

    def over_classes(self, average: str | None, values: Tensor) -> Tensor:
        return self._average(average, values, self._sizes.sum(0))

    def _average(self, average: str | None, values: Tensor, sizes: Tensor) -> Tensor:
        return formulas.average(average, values, self.averaged, sizes[..., 1])

    def by_set(self, name: Name) -> Tensor:
        if name.average == "micro":
            return self._pooled.by_set(name.unaveraged)[:, 0]
        counts = self._calibrated if name.score.kind == "overall" else self.counts
        values = torch.cat([self.measure(name.score.name, each) for each in in_chunks(counts)])
        return values if name.average is None else self._average(name.average, values, self._sizes)

    @property
    def _calibrated(self) -> Tensor:
        """Each group's histograms of the scores whose calibration is measured."""
        return self._pooled.counts[:, 0] if self.top is None else self.top

    def _jackknife(self, name: Name) -> Jackknife:
        if name.is_group_mean:
            return self.jackknife_of_mean(name)
        if name.average == "micro":
            return _only(self._pooled._jackknife(name.unaveraged))
        if (score := name.score) not in self._jackknives:
            statistic = Statistic(self.counts, lambda sums: self.measure(score.name, sums))
            self._jackknives[score] = statistic.jackknife(self._sizes.any(-1))
        each, total = self._jackknives[score], self._sizes.sum(0)
        if name.average is None:
            return each
        value = self._average(name.average, each.value, total)
        left_out = self._average(name.average, each.left_out, total - self._sizes)
        return Jackknife(value, left_out, self.filled)

    def _groups(self, name: Name) -> Tensor:
        """How many groups hold positives, or for an AUROC negatives if those are fewer."""
        if name.is_group_mean:
            return self._jackknife(name).groups
        sizes = self._sizes if name.average is None else self._sizes[:, self.averaged].sum(1)
        groups = (sizes != 0).sum(0).double()
        return groups.amin(-1) if name.score.name == "auroc" else groups[..., 1]

    def _pooled_spread(self, name: Name, level: float) -> Spread:
        jackknife, groups = self._jackknife(name), self._groups(name)
        if name.average == "micro":
            _, _, low, high = self._pooled.spread(name.unaveraged, level)
            return Spread(jackknife, groups, low[0], high[0])
        if name.average is not None:
            return self._average_spread(name, level)
        if name.score.name == "auroc":
            total, sizes = self.counts.sum(0).double(), self._sizes.double()
            if self.samples is not None:  # scale the weights to the samples that they are worth
                scale = (self._most(sizes) / sizes.sum(0)).nan_to_num(0)
                total, sizes = total * scale[..., None], sizes * scale
            delong = histograms.delong_error(total)
            bounds = auroc_over_groups(jackknife, delong, sizes, self._effective_units, level)
        else:
            positives = self._sizes[..., 1]
            most = self._most(positives)
            bounds = wilson_over_groups(
                jackknife, sizes_of(positives), level, most, self._effective_units[:, 1]
            )
        return Spread(jackknife, groups, *bounds)

    def _most(self, sizes: Tensor) -> Tensor:
        """How many independent samples the groups' sizes can be worth."""
        if self.samples is None:
            return sizes.sum(0)
        return Weights(self._sizes.sum(-1).amax(-1), self.samples.double()).kish(sizes)

    def _average_spread(self, name: Name, level: float) -> Spread:
        """As a proportion, with an allowance for the class that is most in doubt."""
        jackknife, each = self._jackknife(name), self.spread(name.unaveraged, level)
        positives = self._sizes[..., 1].sum(0)
        weights = formulas.weights_of(name.average, each.jackknife.value, self.averaged, positives)
        down, up = ((weights * side).amax() for side in each.allowance(level))
        units = self.dealt and sizes_of(torch.from_numpy(self.dealt[0].sizes)).effective
        sizes = self._sizes[:, self.averaged, 1].sum(1)
        bounds = wilson_over_groups(jackknife, sizes_of(sizes), level, units=units)
        plain = Spread(jackknife, self._groups(name), *bounds)
        estimate = plain.with_allowance(down, up, level, (0, 1))
        return widened_share(estimate, bias_of_areas(jackknife))

    def test(self, baseline: CurveSets, name: Name, resampling: Resampling) -> Test:
        """Student's t on the jackknife of the difference, with Holm's adjustment.

        Swapping histograms would not do, since two models score on different scales.
        """
        change = self._jackknife(name) - baseline._jackknife(name)
        groups = self._groups(name)
        t = (change.value / change.error).masked_fill(change.value.abs() < ROUNDING, 0)
        least = smallest_p(groups).where(~change.value.isnan(), math.nan)
        p = t_tail(t, groups - 1).nan_to_num(1).maximum(least)
        best_p = (least * (~p.isnan()).sum()).clamp(max=1)
        return Test(holm(p), best_p, groups, holm(least), one_way=p <= least)


def _only(each: Jackknife) -> Jackknife:
    """That of a single class, without its axis."""
    return Jackknife(each.value[0], each.left_out[:, 0], each.held[:, 0])
