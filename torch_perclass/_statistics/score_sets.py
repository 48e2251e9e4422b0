"""Intervals and tests for the scores that follow from each class's four counts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import final

import numpy as np
import torch
from torch import Tensor

from .._inputs.tensors import Array
from .._schema.counts import Counts
from .._scoring import formulas
from .._scoring.formulas import ACCURACY, NEGATIVES, POSITIVES, Proportion, denominator_of
from .._scoring.names import Name
from .._scoring.tables import Tables, Totals
from . import permutation
from .intervals import Weights, absent_class, bias_of_jackknife, widened_share, wilson_over_groups
from .jackknife import CHUNK, ROUNDING, Jackknife, Spread, Statistic, sizes_of, weighted_sum
from .sets import Resampling, Sets, Test, deal, from_share, sets_for_scores, to_share
from .units import FN, FP, TP, UNKNOWN, Units, entries

_SHAKIEST = 8  # classes whose doubt is carried over to an average; each has less say among more
_VERY_MANY = 500  # classes, from which it pays to work out only the terms that move
_CELLS = 2**21  # units times classes, up to which each group or row is a set of its own
_UNITS_OF_A_TEST = 2**12  # likewise for those that differ, since each is swapped in every draw
_SETS_FOR_ONE_TEST = 64  # more help only a test of each class, which is in few of them


@final
@dataclass(eq=False)
class ScoreSets(Sets):
    test_name = "a permutation test"

    tables: Tables  # with the sets on the first axis
    times: Tensor | None = None  # how many equal sets each stands for, if not one
    weights: Weights | None = None
    has_negatives: bool = True  # whether TN is a count, and not 0 for lack of one
    # If each set holds many independent units: Kish's count of those, for the denominator of a
    # proportion in each class, or with None for all samples.
    count_units: Callable[[Proportion | None], Tensor] | None = None
    positions: Tensor | None = None  # of the result's classes, if only some of them are held
    source: tuple[Tables, Units] | None = None  # what they were made of, to deal anew for a test
    stacked: Tensor | None = None  # the counts as (sets, 4, classes), if they are views of one
    _known_doubts: dict[float, Tensor] = field(default_factory=dict, init=False)

    @staticmethod
    def of(rules: Tables, models: Sequence[Units], seed: int, apart: bool) -> list[ScoreSets]:
        """Each model's sets. Many units are dealt at random, unless they must stay `apart`."""
        first, held = models[0], narrowed(rules, _occurring(models))
        filled, classes = first.sizes > 0, len(held.classes)
        fits = not first.are_single_samples and filled.sum() * classes <= _CELLS
        most = len(first) if fits or apart else sets_for_scores(classes)
        index, count = deal(models, filled, most, seed)
        return [held.sets(each, index, count, is_dealt=filled.sum() > most) for each in models]

    def shown(self, name: Name, values: Tensor) -> Tensor:
        return values if name.is_single or self.positions is None else values[..., self.positions]

    def by_set(self, name: Name) -> Tensor:
        return self.tables[name]

    def unfilled(self, name: Name) -> Tensor:
        return self.tables.unfilled(name)

    def where_defined(self, name: Name) -> Tensor:
        return self.tables.where_defined(name)

    @cached_property
    def _whole(self) -> Tables:
        tables, times = self.tables, self.times

        def find_totals() -> Totals | None:
            totals = tables.totals
            return totals and Totals(*(weighted_sum(x[:, None], times)[0] for x in totals))

        counts = tables.counts.map(lambda count: weighted_sum(count, times))
        return replace(tables, counts=counts, find_totals=find_totals)

    def _needs_totals(self, name: Name) -> bool:
        """They cost a pass over the matrices, so they are found only for these scores."""
        is_exact_match = self.tables.per_label and name.score.kind == "overall"
        return bool(name.of_counts.distance_power) or is_exact_match

    def over_classes(self, average: str | None, values: Tensor) -> Tensor:
        tp, _, fn, _ = self._whole.selected
        return formulas.average(average, values, self.tables.not_ignored(), tp + fn)

    @cached_property
    def filled(self) -> Tensor:
        # An operating point has NaN for a class that cannot reach its target.
        return self.tables.counts.map(Tensor.nan_to_num).nonzero_rows()

    @cached_property
    def _parts(self) -> Tensor:
        return _stacked(self.tables.counts) if self.stacked is None else self.stacked

    def _statistic(self, name: Name) -> Statistic:
        """Its parts are shaped (sets, 4, classes), and a per-class score takes any classes."""
        if name.is_group_mean:
            return self.mean(name)
        tables, parts = self.tables, self._parts
        times = None if self.times is None else self.times[:, None]
        if not name.is_single:
            parts, times = tables.narrow(parts), None if times is None else tables.narrow(times)
            tables = replace(tables, selection=None, ignored=None)
        if not self._needs_totals(name) or tables.totals is None:
            return Statistic(parts, lambda sums: tables.with_counts(_unstacked(sums))[name], times)

        # The four totals travel as one more class.
        def of(sums: Tensor) -> Tensor:
            totals = Totals(*sums[..., -1].unbind(-1))
            return tables.with_counts(_unstacked(sums[..., :-1]), totals)[name]

        totals = torch.stack(tables.totals, -1)[..., None]
        return Statistic(torch.cat([parts, totals], -1), of, times)

    # Tests

    def test(self, baseline: ScoreSets, name: Name, resampling: Resampling) -> Test:
        both = [self, baseline]
        both = both if name.is_group_mean else self._differing(baseline, name, resampling)
        new, old = (each._swappable(name) for each in both)
        if math.isinf(name.score.range[1]):  # as a share, an infinite ratio can be tested too
            ratio = new.of
            new = new._replace(of=lambda sums: to_share(ratio(sums), name.limits), terms=None)
        return Test(*(self.shown(name, x) for x in permutation.test(new, old.parts, resampling)))

    def _differing(self, other: ScoreSets, name: Name, resampling: Resampling) -> list[ScoreSets]:
        """Swapping the other units changes nothing, so those that differ get sets to themselves."""
        assert self.source is not None
        assert other.source is not None
        rules, models = self.source[0], [self.source[1], other.source[1]]
        differs, held = models[0].differs_from(models[1]), narrowed(rules, _occurring(models))
        most = min(_UNITS_OF_A_TEST, _CELLS // 8 // len(held.classes))
        if differs.sum() > most or models[0].are_single_samples:
            most = sets_for_scores(len(held.classes), _CELLS)
            most = min(most, _SETS_FOR_ONE_TEST) if name.is_single else most
        index, count = deal(models, differs, most, resampling.seed)
        return [held.sets(each, index, count, is_dealt=False) for each in models]

    def _swappable(self, name: Name) -> Statistic:
        """The statistic in a form that spares a test most of its work on many classes."""
        tables, score = self.tables, name.of_counts
        is_mean = name.average is not None or score.name == "balanced_accuracy"
        if name.is_group_mean or not (is_mean or score is ACCURACY):
            return self._statistic(name)
        alone = replace(tables, selection=None, ignored=None)
        parts = self._parts if name.average is None else tables.narrow(self._parts)
        if name.average is None and tables.per_label:
            parts = _stacked(tables.counts_for(score))
        elif name.average is not None and tables.ignored is not None:
            parts = parts[..., tables.not_ignored()]
        if score is ACCURACY or name.average == "micro":  # all classes count as one
            alone, parts = replace(alone, per_label=False), parts.sum(-1, keepdim=True)
            return Statistic(parts, lambda sums: alone.with_counts(_unstacked(sums))[name])

        def terms(sums: Tensor) -> Tensor:
            values, weights = alone.with_counts(_unstacked(sums)).terms(name)
            return torch.stack([(values * weights).nan_to_num_(0), weights], -2)

        return Statistic(parts, lambda sums: alone.with_counts(_unstacked(sums))[name], terms=terms)

    # Intervals

    def _units(self, proportion: Proportion | None) -> Tensor | None:
        return None if self.count_units is None else self.count_units(proportion)

    def _pooled_spread(self, name: Name, level: float) -> Spread:
        score = name.of_counts
        if score.proportion is None or name.average is not None:
            return self._composite(name, level)
        counts = self.tables.counts_for(score)
        if name.is_single:
            return self._proportion(score.proportion, counts, level, self._units(None))
        units = self._units(score.proportion)
        units = None if units is None else self.tables.narrow(units)
        share = self._proportion(score.proportion, counts, level, units)
        low, high = map(score.from_proportion, (share.low, share.high))
        jackknife = self._statistic(name).jackknife(share.jackknife.held)
        return Spread(jackknife, share.groups, low, high)

    def _proportion(
        self, proportion: Proportion, counts: Counts, level: float, units: Tensor | None
    ) -> Spread:
        times = self.times
        hits, misses = (count.double() for count in proportion(counts))
        sizes = hits + misses
        all_hits, total = weighted_sum(hits, times), weighted_sum(sizes, times)
        held = sizes > 0 if times is None else (sizes > 0) * times
        share = Jackknife(all_hits / total, (all_hits - hits).div_(total - sizes), held)
        most = total if self.weights is None else self.weights.kish(sizes, units)
        bounds = wilson_over_groups(share, sizes_of(sizes, times), level, most, units)
        return Spread(share, share.groups, *bounds)

    def _composite(self, name: Name, level: float) -> Spread:
        """Any score that is no plain proportion is treated as one within its range.

        That alone would overlook a class whose few samples all happen to be right, so the
        interval also allows for the doubt in each class's own rates.
        """
        statistic, limits = self._statistic(name), name.limits
        sizes = statistic.parts[..., : self.tables.counts.tp.shape[-1]].sum(1)
        times = None if statistic.times is None else statistic.times[:, 0]
        if name.is_single:
            sizes, times = sizes.sum(-1), None if times is None else times[:, 0]
        jackknife = statistic.jackknife(sizes > 0 if times is None else (sizes > 0) * times)
        value, groups = jackknife.value, jackknife.groups
        moves = self._moved(name, level)
        if name.score.kind == "count":
            # A total that lacks a set is scaled back up to all sets.
            jackknife = replace(jackknife, left_out=jackknife.left_out * groups / (groups - 1))
            margin = jackknife.margin(level, groups - 1)
            plain = Spread(jackknife, groups, value - margin, value + margin)
            return plain.with_allowance(*_sides(moves - value), level, limits)
        share, units = jackknife.map(lambda x: to_share(x, limits)), self._units(None)
        most = math.inf if self.weights is None else self.weights.kish(self.weights.sums, units)
        bounds = wilson_over_groups(share, sizes_of(sizes, times), level, most, units)
        doubts = _sides(to_share(moves, limits) - share.value)
        found = Spread(share, groups, *bounds).with_allowance(*doubts, level, (0, 1))
        if name.is_single:
            if_found = to_share(value + absent_class(self._whole, name), limits)
            bias = bias_of_jackknife(share)
            found = widened_share(found, bias, if_found - share.value)
        low, high = from_share(found.low, limits), from_share(found.high, limits)
        return Spread(jackknife, groups, low.minimum(value), high.maximum(value))

    def _moved(self, name: Name, level: float) -> Tensor:
        """The score after each kind of move, for a few classes in turn: (moves, classes, ...)."""
        whole, moves = self._whole, self._doubts(level)[:, None]
        counts = _stacked(whole.counts)
        totals = whole.totals if self._needs_totals(name) else None
        if name.is_single:
            classes = torch.arange(counts.shape[-1], device="cpu")
            shaky = (moves[:, 0].abs().sum(1) / counts[:3].sum(0)).nan_to_num(0)
            if name.average is not None:  # an average covers the classes shown
                classes, shaky = whole.narrow(classes), whole.narrow(shaky)
            chosen = classes[shaky.topk(min(_SHAKIEST, len(classes))).indices]
            if name.average == "macro" and len(classes) > _VERY_MANY:  # only one term changes
                values, weights = whole.terms(name)
                alone = replace(whole, selection=None, ignored=None)
                before = counts[:, chosen].movedim(0, 1)
                own_moves = moves[:, 0].gather(2, chosen[:, None].expand_as(before))
                after = (before + own_moves).clamp(min=0)
                old, new = (alone.with_counts(_unstacked(x)).terms(name) for x in (before, after))
                gain = (new[0] * new[1]).nan_to_num(0) - (old[0] * old[1]).nan_to_num(0)
                return ((values * weights).nansum() + gain) / (weights.sum() + new[1] - old[1])
            moves = moves * torch.nn.functional.one_hot(chosen, counts.shape[-1])[:, :, None]
        return whole.with_counts(_unstacked((counts + moves).clamp(min=0)), totals)[name]

    def _doubts(self, level: float) -> Tensor:
        """How the counts of each class would move with more and fewer FN, and likewise FP."""
        if level in self._known_doubts:
            return self._known_doubts[level]
        counts, (tp, fp, fn, tn) = self.tables.counts, self._whole.counts
        # So many classes fit the cache. Sets that stand for several are few, and stay whole.
        step = max(1, CHUNK // 8 // len(counts.tp)) if self.times is None else len(tp)

        def allowance(proportion: Proportion, total: Tensor) -> list[Tensor]:
            units, found = self._units(proportion), []
            for start in range(0, len(total), step):
                at = slice(start, start + step)
                own = Counts(*(count[:, at] for count in counts))
                own_units = None if units is None else units[at]
                share = self._proportion(proportion, own, level, own_units)
                found.append(torch.stack(share.allowance(level)))
            return list(torch.cat(found, 1) * total)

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


@dataclass(frozen=True)
class Narrowed:
    """Only the classes that occur. Those that never do are all alike, so one stands for them."""

    whole: Tables
    rules: Tables
    classes: Tensor
    positions: Tensor  # where each class that `whole` shows is among those that `rules` shows

    def sets(self, units: Units, index: Array, count: int, is_dealt: bool) -> ScoreSets:
        options, classes = units.kind.options, self.classes.numpy()
        unit, column, amount = entries(units.counts)
        position = np.zeros(options.num_classes, np.int64)
        position[classes] = np.arange(len(classes))
        side = np.argsort([TP, FP, FN, UNKNOWN])[column & 3]  # in the order of `Counts`
        cell = (side * count + index[unit]) * len(classes) + position[column >> 2]
        sums = np.bincount(cell, amount, 4 * count * len(classes)).astype(float, copy=False)

        def by_set(values: Array) -> Tensor:
            return torch.from_numpy(np.bincount(index, values, count).astype(np.float64))

        sizes, stacked = by_set(units.sizes), torch.from_numpy(sums).view(4, count, -1)
        tp, fp, fn, unknown = stacked
        tn = unknown.add_(tp).add_(fp).add_(fn).neg_().add_(sizes[:, None])
        if options.task.sentences:
            tn.zero_()
        elif options.use_weights:  # their sums do not cancel exactly
            tn.masked_fill_(tn <= ROUNDING * sizes[:, None], 0)

        def find_totals() -> Totals | None:
            return units.totals and Totals(*(by_set(total.numpy()) for total in units.totals))

        @cache
        def count_units(proportion: Proportion | None) -> Tensor:
            if proportion is None:
                return sizes_of(torch.from_numpy(units.sizes)).effective
            return units.sizes_by_class(denominator_of(proportion))[0].effective[self.classes]

        weights = Weights(sizes, by_set(units.samples), units.are_single_samples)
        return ScoreSets(
            replace(self.rules, counts=Counts(tp, fp, fn, tn), find_totals=find_totals),
            weights=weights if options.use_weights else None,
            has_negatives=not options.task.sentences,
            count_units=count_units if is_dealt else None,
            positions=self.positions,
            source=(self.whole, units),
            stacked=stacked.movedim(0, 1),
        )


def narrowed(rules: Tables, occurs: Tensor) -> Narrowed:
    """Only the way in which `rules` shows and averages classes is used, and not its counts."""
    needed, shown = occurs.clone(), rules.narrow(torch.arange(len(occurs), device="cpu"))
    if rules.average_absent:
        needed[shown] = True
    if rules.ignored is not None:
        needed[rules.ignored] = True
    is_kept = needed[shown]
    stand_in = shown[is_kept.byte().argmin()]
    needed[stand_in] = True
    classes, position = needed.nonzero()[:, 0], needed.cumsum(0) - 1
    selection = position[shown[needed[shown]]]
    among_selected = torch.zeros_like(position)
    among_selected[selection] = torch.arange(len(selection), device="cpu")
    grades = rules.grades or range(len(occurs))  # weighted kappa goes by the original distances
    own = replace(
        rules,
        selection=None if rules.selection is None else selection.numpy(),
        ignored=None if rules.ignored is None else int(position[rules.ignored]),
        grades=rules.grades if needed.all() else tuple(grades[x] for x in classes.tolist()),
    )
    return Narrowed(rules, own, classes, among_selected[position[shown.where(is_kept, stand_in)]])


def _occurring(models: Sequence[Units]) -> Tensor:
    occurs = np.zeros(models[0].kind.options.num_classes, bool)
    for each in models:
        occurs[each.counts.indices // 4] = True
    return torch.from_numpy(occurs)


def _sides(changes: Tensor) -> tuple[Tensor, Tensor]:
    """From (moves, classes moved, ...): the largest change by each move, added up in squares."""
    changes = changes.nan_to_num(0)
    down, up = ((sign * changes).clamp(min=0).amax(1).square().sum(0).sqrt() for sign in (-1, 1))
    return down, up


def _stacked(counts: Counts) -> Tensor:
    return torch.stack(counts, -2).double()


def _unstacked(sums: Tensor) -> Counts:
    return Counts(*sums.unbind(-2))
