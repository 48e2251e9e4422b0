"""Intervals over groups for the scores that follow from each class's four counts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import final

import torch
from torch import Tensor

from .._schema.counts import Counts
from .._scoring import averages
from .._scoring.formulas import NEGATIVES, POSITIVES, Proportion
from .._scoring.names import Name
from .._scoring.tables import Tables, Totals
from . import allowances, permutation, wilson
from .grouped import Grouped, Resampling, Test, from_share, to_share
from .jackknife import Estimate, Jackknife, Statistic
from .units import Shown, Units

_SHAKIEST = 8  # classes whose doubt is carried over to an average; each has less say among more


@final
@dataclass(eq=False)
class GroupedScores(Grouped["GroupedScores"]):
    test_name = "a permutation test"

    tables: Tables  # with the groups on the first axis
    samples: Tensor | None = None  # of each group, if the counts are sums of weights
    has_negatives: bool = True  # whether TN is a count, and not 0 for lack of one
    # If each group is a set of many independent units: Kish's count of those, for the denominator
    # of a proportion in each class, or with None for all samples.
    count_units: Callable[[Proportion | None], Tensor] | None = None
    are_samples: bool = False  # whether those units are single samples
    _known_doubts: dict[float, Tensor] = field(default_factory=dict, init=False)

    def by_group(self, name: Name) -> Tensor:
        return self.tables[name]

    def where_defined(self, name: Name) -> Tensor:
        return self.tables.where_defined(name)

    def value(self, name: Name) -> Tensor:
        return self._whole[name]

    @cached_property
    def _whole(self) -> Tables:
        tables = self.tables

        def find_totals() -> Totals | None:
            return None if tables.totals is None else Totals(*map(_total, tables.totals))

        return replace(tables, counts=tables.counts.map(_total), find_totals=find_totals)

    def _needs_totals(self, name: Name) -> bool:
        """They cost a pass over the matrices, so they are found only for these scores."""
        is_exact_match = self.tables.per_label and name.score.kind == "overall"
        return bool(name.of_counts.distance_power) or is_exact_match

    def over_classes(self, average: str | None, values: Tensor) -> Tensor:
        tp, _, fn, _ = self._whole.selected
        return averages.average(average, values, self.tables.not_ignored(), tp + fn)

    @cached_property
    def filled(self) -> Tensor:
        # An operating point has NaN for a class that cannot reach its target.
        return self.tables.counts.map(Tensor.nan_to_num).nonzero_rows()

    def shared(self) -> Tensor:
        """The support of each class. A label has two classes: with it, and without it."""
        tp, fp, fn, tn = self.tables.counts
        return torch.cat([tp + fn, fp + tn], 1) if self.tables.per_label else tp + fn

    def with_counts_of(self, other: GroupedScores) -> GroupedScores:
        counts, find_totals = other.tables.counts, other.tables.find_totals
        return replace(other, tables=replace(self.tables, counts=counts, find_totals=find_totals))

    def units_with(self, other: GroupedScores) -> Shown:
        units = Units.of_groups(
            [self.tables.counts, other.tables.counts], self.has_negatives, self.samples
        )
        indices = self.tables.narrow(torch.arange(units.num_classes, device="cpu"))
        return Shown(units, indices, self.tables.not_ignored())

    def _units(self, proportion: Proportion | None) -> Tensor | None:
        return None if self.count_units is None else self.count_units(proportion)

    def test(self, baseline: GroupedScores, name: Name, resampling: Resampling) -> Test:
        new, old = (each._statistic(name) for each in (self, baseline))  # noqa: SLF001
        if math.isinf(name.score.range[1]):  # as a share, an infinite ratio can be tested too
            ratio = new.of
            new = new._replace(of=lambda sums: to_share(ratio(sums), name.limits))
        return permutation.test(new, old.parts, resampling)

    def _statistic(self, name: Name) -> Statistic:
        """Its parts are shaped (groups, 4, classes), and a per-class score takes any classes."""
        if name.is_group_mean:
            return self.mean(name)
        tables = self.tables
        if not name.is_single:
            alone = replace(tables, selection=None, ignored=None)
            parts = _stacked(tables.selected)
            return Statistic(parts, lambda sums: alone.with_counts(_unstacked(sums))[name])
        parts = _stacked(tables.counts)
        if not self._needs_totals(name) or tables.totals is None:
            return Statistic(parts, lambda sums: tables.with_counts(_unstacked(sums))[name])

        # The four totals travel as one more class.
        def of(sums: Tensor) -> Tensor:
            totals = Totals(*sums[..., -1].unbind(-1))
            return tables.with_counts(_unstacked(sums[..., :-1]), totals)[name]

        return Statistic(torch.cat([parts, torch.stack(tables.totals, -1)[..., None]], -1), of)

    def _pooled_estimate(self, name: Name, level: float) -> Estimate:
        score = name.of_counts
        if score.proportion is None or name.average is not None:
            return self._composite(name, level)
        units = self._units(None if name.is_single else score.proportion)
        if units is not None and not name.is_single:
            units = self.tables.narrow(units)
        share = self._proportion(score.proportion, self.tables.counts_for(score), level, units)
        low, high = map(score.from_proportion, (share.low, share.high))
        jackknife = self._statistic(name).jackknife(share.jackknife.held)
        return Estimate(jackknife, share.groups, low, high)

    def _proportion(
        self, proportion: Proportion, counts: Counts, level: float, units: Tensor | None
    ) -> Estimate:
        hits, misses = (count.double() for count in proportion(counts))
        sizes = hits + misses
        value, held = hits.sum(0) / sizes.sum(0), sizes > 0
        share = Jackknife(value, (hits.sum(0) - hits) / (sizes.sum(0) - sizes), held)
        most = sizes.sum(0) if self.samples is None else self._kish(sizes, units)
        bounds = wilson.over_groups(share, sizes, level, most, units)
        return Estimate(share, share.groups, *bounds)

    def _kish(self, sizes: Tensor, units: Tensor | None) -> Tensor:
        """A few heavy samples vary more than a test set shows, so their weights cap its size."""
        assert self.samples is not None
        if self.are_samples and units is not None:
            return units
        return wilson.kish_of_weights(sizes, self._weights, self.samples.double())

    @cached_property
    def _weights(self) -> Tensor:
        """Of each group. An operating point has NaN for the classes that it does not show."""
        return torch.stack(self.tables.counts).nan_to_num(0).sum(0).amax(-1)

    def _composite(self, name: Name, level: float) -> Estimate:
        """Any score that is no plain proportion is treated as one within its range.

        That alone would overlook a class whose few samples all happen to be right, so the
        interval also allows for the doubt in each class's own rates.
        """
        statistic, limits = self._statistic(name), name.limits
        classes = self.tables.counts.tp.shape[-1]
        sizes = (
            statistic.parts[..., :classes].sum((1, 2)) if name.is_single else statistic.parts.sum(1)
        )
        jackknife = statistic.jackknife(sizes > 0)
        value, groups = jackknife.value, jackknife.groups
        moves = self._moved(name, level)
        if name.score.kind == "count":
            # A total that lacks a group is scaled back up to all groups.
            jackknife = replace(jackknife, left_out=jackknife.left_out * groups / (groups - 1))
            margin = jackknife.margin(level, groups - 1)
            plain = Estimate(jackknife, groups, value - margin, value + margin)
            return plain.with_allowance(*_sides(moves - value), level, limits)
        share = jackknife.map(lambda x: to_share(x, limits))
        units = self._units(None)
        most = math.inf if self.samples is None else self._kish(self._weights, units)
        plain = Estimate(share, groups, *wilson.over_groups(share, sizes, level, most, units))
        found = plain.with_allowance(*_sides(to_share(moves, limits) - share.value), level, (0, 1))
        if name.is_single:
            if_found = to_share(value + allowances.absent_class(self._whole, name), limits)
            bias = allowances.bias_of_jackknife(share)
            found = allowances.widened_share(found, bias, if_found - share.value)
        low, high = from_share(found.low, limits), from_share(found.high, limits)
        return Estimate(jackknife, groups, low.minimum(value), high.maximum(value))

    def _moved(self, name: Name, level: float) -> Tensor:
        """The score after each kind of move, for a few classes in turn: (moves, classes, ...)."""
        whole, moves = self._whole, self._doubts(level)[:, None]
        counts = _stacked(whole.counts)
        if name.is_single:
            classes = torch.arange(counts.shape[-1], device="cpu")
            shaky = (moves[:, 0].abs().sum(1) / counts[:3].sum(0)).nan_to_num(0)
            if name.average is not None:  # an average covers the classes shown
                classes, shaky = whole.narrow(classes), whole.narrow(shaky)
            chosen = classes[shaky.topk(min(_SHAKIEST, len(classes))).indices]
            moves = moves * torch.nn.functional.one_hot(chosen, counts.shape[-1])[:, :, None]
        totals = whole.totals if self._needs_totals(name) else None
        return whole.with_counts(_unstacked((counts + moves).clamp(min=0)), totals)[name]

    def _doubts(self, level: float) -> Tensor:
        """How the counts of each class would move with more and fewer FN, and likewise FP."""
        if level in self._known_doubts:
            return self._known_doubts[level]
        counts, (tp, fp, fn, tn) = self.tables.counts, self._whole.counts

        def allowance(proportion: Proportion, total: Tensor) -> list[Tensor]:
            share = self._proportion(proportion, counts, level, self._units(proportion))
            return [side * total for side in share.allowance(level)]

        more_fn, fewer_fn = allowance(POSITIVES, tp + fn)
        by_precision = allowance(lambda c: (c.tp, c.fp), tp + fp)
        more_fp, fewer_fp = by_precision
        if self.has_negatives:
            more_fp, fewer_fp = allowance(NEGATIVES, tn + fp)
            # With no FP, specificity would fear whole groups of them. Precision knows their size.
            more_fp = more_fp.where(fp > 0, by_precision[0])
        to_fn, to_fp = more_fn.new_tensor([[-1, 0, 1, 0], [0, 1, 0, -1]])[..., None]
        moves = [to_fn * more_fn, -to_fn * fewer_fn, to_fp * more_fp, -to_fp * fewer_fp]
        self._known_doubts[level] = torch.stack(moves)
        return self._known_doubts[level]


def _sides(changes: Tensor) -> tuple[Tensor, Tensor]:
    """From (moves, classes moved, ...): the largest change by each move, added up in squares."""
    changes = changes.nan_to_num(0)
    down, up = ((sign * changes).clamp(min=0).amax(1).square().sum(0).sqrt() for sign in (-1, 1))
    return down, up


def _total(count: Tensor) -> Tensor:
    return count.sum(0)


def _stacked(counts: Counts) -> Tensor:
    return torch.stack(counts, -2).double()


def _unstacked(sums: Tensor) -> Counts:
    return Counts(*sums.unbind(-2))
