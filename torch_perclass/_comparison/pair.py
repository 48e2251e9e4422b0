"""Two models on the same units, and the one function that gives a change between them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._kinds import kind_for
from .._schema.classes import Selection
from .._schema.counts import Counts
from .._scoring.formulas import NEGATIVES, POSITIVES, Proportion, Score, denominator_of
from .._scoring.names import Name
from .._statistics import exact
from .._statistics.distributions import Bounds
from .._statistics.exact import Discordant
from .._statistics.intervals import interval_of_change
from .._statistics.jackknife import Sizes, sizes_of
from .._statistics.sets import Resampling, Sets, Test
from .._statistics.units import Units, entries
from .change import ROUNDING, Change, Error, adjusted, alpha_of, units_needed
from .protocol import Result

RECIPE = (
    "Pass whole arrays to compare(preds=..., baseline=..., target=...), use Samples.compare, or "
    "count both models on the same samples with the same group for each patient or image."
)
# A permutation test whose smallest p-value is over half of Holm's first cut is done again, with so
# many draws that it is this share.
_FLOOR_OF_CUT = 1 / 5

Exact = tuple[Discordant, Bounds]  # the samples gained and lost, and Tango's interval


def changes(pairs: Sequence[Pair], names: Sequence[Name], untested: int = 0) -> list[list[Change]]:
    """For each name, its change in each pair, all under one adjustment."""
    families, found = len(pairs) * len(names) + untested, []
    exacts = {name: _find_exact(pairs, name) for name in names}
    for pair in pairs:
        found += [pair._unadjusted(name, families, exacts[name].get(pair)) for name in names]
        if len(pairs) > 1:
            pair.forget_sets()
    found = adjusted(found, untested)
    return [found[start :: len(names)] for start in range(len(names))]


def _find_exact(pairs: Sequence[Pair], name: Name) -> dict[Pair, Exact]:
    """For the pairs whose change is exact and not yet known. One search serves them all."""
    unknown = (pair for pair in pairs if (name, pair.resampling.draws) not in pair._changes)
    found = {pair: counts for pair in unknown if (counts := pair.discordant(name)) is not None}
    if not found:
        return {}
    together = Discordant(*map(torch.stack, zip(*found.values(), strict=True)))
    lows, highs = exact.tango(together, pairs[0].resampling.level)
    each = zip(found.items(), lows, highs, strict=True)
    return {pair: (counts, (low, high)) for (pair, counts), low, high in each}


class Pair:
    """Both results are on the CPU. What is worked out is kept."""

    def __init__(self, new: Result, baseline: Result, resampling: Resampling) -> None:
        self.new, self.baseline, self.resampling = new._on_cpu, baseline._on_cpu, resampling
        self.old = _by_rules_of(self.new, self.new._same_classes(self.baseline))
        self._changes: dict[tuple[Name, int], Change] = {}
        self._tested: dict[Name, Change] = {}
        self._sets: dict[bool, Sequence[Sets]] = {}

    @cached_property
    def units(self) -> list[Units]:
        return [self.new._units, self.old._units]

    @property
    def noun(self) -> str:
        return self.units[0].noun

    @cached_property
    def num_units(self) -> int:
        return int(np.count_nonzero(self.units[0].finest.sizes))

    @property
    def too_few_units(self) -> bool:
        return self.num_units < units_needed(self.resampling.level)

    def check_same_samples(self) -> None:
        """Each unit must have the same targets in both."""
        new = self.units[0]
        unequal = np.zeros(len(new), bool)
        for side in (POSITIVES, NEGATIVES) if new.kind.options.task.multilabel else (POSITIVES,):
            mine, theirs = (each.linear(denominator_of(side)) for each in self.units)
            noise = ROUNDING * new.sizes * any(x.kind.options.use_weights for x in self.units)
            unit, _, amount = entries(mine.table - theirs.table)
            unequal |= abs(mine.usual - theirs.usual) > noise
            unequal[unit[abs(amount) > noise[unit]]] = True
        if not unequal.any():
            return
        if self.new._has_groups and self.new._options.on_invalid != "skip":
            raise ValueError(
                "The two results do not hold the same samples: their support differs in "
                f"group {self.new._groups.name(int(unequal.argmax()))!r}. {RECIPE}"
            )
        raise ValueError(
            "Some samples are invalid for only one of the two models, so on_invalid='skip' would "
            "compare them on different samples. Leave those out for both with a mask."
        )

    def check_testable(self, name: Name) -> None:
        name.check_not_worst()
        if not name.score.has_interval:
            raise ValueError(
                f"A change in {name!r} has no interval or test; expected a score such as "
                f"{self.new._compared!r}. Its size is change({name!r})."
            )

    # The change

    def values(self, name: Name | str) -> tuple[Tensor, Tensor]:
        """Those of the new model, and of the old."""
        parsed = self.new._catalogue.parse(name) if isinstance(name, str) else name
        return self.new._value(parsed), self.old._value(parsed)

    def gain(self, name: Name) -> Tensor:
        return name.sign * torch.sub(*self.values(name)).double()

    def tested(self, name: Name) -> Change:
        """The change, adjusted for the number of classes alone."""
        if name not in self._tested:
            [[self._tested[name]]] = changes([self], [name])
        return self._tested[name]

    def _unadjusted(self, name: Name, families: int, by_exact: Exact | None) -> Change:
        """For `changes` alone. If it could be significant among so many, it gets draws enough."""
        self.check_testable(name)
        draws = self.resampling.draws
        if (name, draws) not in self._changes:
            self._changes[name, draws] = self._change(name, by_exact)
        change = self._changes[name, draws]
        enough = math.ceil(families / (alpha_of(self.resampling.level) * _FLOOR_OF_CUT))
        is_drawn = isinstance(change.basis, Error) and not self.new._options.curves
        if families == 1 or 2 * _FLOOR_OF_CUT * enough <= draws or not is_drawn:
            return change
        if not (change.test.floor.any() and change.significant.any()):
            return change
        if (name, enough) not in self._changes:
            self._changes[name, enough] = replace(change, test=self._test(name, enough))
        return self._changes[name, enough]

    def _change(self, name: Name, by_exact: Exact | None) -> Change:
        (new, old), level = self.values(name), self.resampling.level
        basis: Discordant | Error
        if by_exact is not None:
            counts, (low, high) = by_exact
            low, high = (-high, -low) if name.score.lower_is_better else (low, high)
            # Without samples, `zero_division` may stand in for the score, which could be anything.
            is_unknown = (counts.samples == 0) & ~(new - old).isnan()
            bounds = low.masked_fill(is_unknown, -1), high.masked_fill(is_unknown, 1)
            basis, test, sizes = counts, exact.unadjusted(counts), Sizes(*[counts.samples] * 2)
            methods = "McNemar's exact test and Tango's interval"
        else:
            (bounds, basis), sizes = self.spread(name), self.sizes(name)
            test = self._test(name, self.resampling.draws)
            methods = f"{self.sets(name)[0].test_name} and a widened jackknife interval"
        errors = [each._binning_error(name) for each in (self.new, self.old)]
        blur = sum((x for x in errors if x is not None), torch.zeros_like(bounds[0])).nan_to_num(0)
        return Change(
            name=name,
            old=old,
            new=new,
            bounds=bounds,
            test=test,
            basis=basis,
            sizes=sizes,
            blur=blur,
            bias=torch.zeros_like(blur) + self._bias(name),
            level=level,
            noun=self.noun,
            are_single_samples=self.units[0].are_single_samples,
            methods=methods,
        )

    def discordant(self, name: Name) -> Discordant | None:
        """The samples gained and lost, if the exact methods apply."""
        score, options = name.score, self.new._options
        is_exact = isinstance(score, Score) and score.is_share_of_targets and name.average is None
        if not is_exact or options.use_weights or not self.units[0].are_single_samples:
            return None
        if name.is_single:
            new, old = (each.right_rows for each in self.units)
            moved = (new > old).sum(), (new < old).sum(), self.num_units
            return Discordant(*torch.tensor(moved, dtype=torch.float64, device="cpu"))
        proportion = name.of_counts.proportion
        assert proportion is not None
        new, old = (each.linear(lambda c: proportion(c)[0]).table for each in self.units)
        hits = new - old
        sides = (hits.indices[side] for side in (hits.data > 0, hits.data < 0))
        totals = np.stack([np.bincount(each, minlength=options.num_classes) for each in sides])
        gained, lost = torch.from_numpy(totals[:, self.new._classes.indices]).double()
        if name.of_counts.complement:  # its "hits" are mistakes
            gained, lost = lost, gained
        counts = Counts(*(self.values(count)[0] for count in Counts._fields))
        return Discordant(gained, lost, denominator_of(proportion)(counts).double())

    # Resampling

    def sets(self, name: Name) -> Sequence[Sets]:
        if (apart := name.is_group_mean) not in self._sets:
            self._sets[apart] = self.new._sets(self.units, self.resampling.seed, apart)
        return self._sets[apart]

    def forget_sets(self) -> None:
        """They are dense, so those of many slices would not fit in memory together."""
        self._sets.clear()

    def _test(self, name: Name, draws: int) -> Test:
        new, old = self.sets(name)
        return new.test(old, name, self.resampling._replace(draws=draws))

    def spread(self, name: Name) -> tuple[Bounds, Error]:
        """Our cautious interval, and the plain jackknife's error."""
        sets, level = self.sets(name), self.resampling.level
        new, old = (each.spread(name, level) for each in sets)
        change = new.jackknife - old.jackknife
        found = *interval_of_change(new, old, name.limits, level), change.error, change.groups - 1
        low, high, *error = (sets[0].shown(name, each) for each in found)
        return (low, high), Error(*error)

    def sizes(self, name: Name) -> Sizes:
        """How the units share the score's denominator, in the model where that is less even."""
        if name.is_group_mean:
            return self.sets(name)[0].sizes_of_mean(name)
        return sizes_of_score(self.new, [each.finest for each in self.units], name)

    # Averages that cover other classes or groups in the two models

    @cached_property
    def support(self) -> Tensor:
        return self.values("support")[0]

    @cached_property
    def _strays(self) -> Tensor:
        """For the new model and the old, whether it predicts each class that has no samples."""
        options, selection = self.new._options, self.new._selection
        is_selected = selection is not None and not selection.by_exclusion
        covers_all = options.zero_division is not None or is_selected
        if options.curves or (options.task.multilabel and covers_all):
            return torch.zeros(2, len(self.support), dtype=torch.bool, device="cpu")
        predicted = torch.stack(self.values("fp")) > 0
        return predicted & (self.support == 0) & self.new._enters_averages()

    @cached_property
    def only_predicted(self) -> list[int]:
        """The positions of the classes that a model predicts, but that have no samples."""
        return self._strays.any(0).nonzero()[:, 0].tolist()

    @cached_property
    def with_samples(self) -> Pair:
        """The pair of the classes that have samples. It is this one if all have, or none."""
        positions = self.support.nonzero()[:, 0].tolist()
        if len(positions) in (0, len(self.support)):
            return self
        indices = tuple(map(self.new._classes.indices.__getitem__, positions))
        new = self.new._with(selection=Selection(indices, by_exclusion=True))
        return Pair(new, self.baseline, self.resampling)

    def _bias(self, name: Name) -> Tensor | float:
        """A class that is only predicted adds a 0 to the macro average of a model that predicts it.

        A mean over groups leaves out those in which that model's score is undefined. Here such a
        group counts as the worst, unless it was that already.
        """
        if name.is_group_mean:
            sets, worst = self.sets(name), name.worst
            new, old = (each.values_of_mean(name) for each in sets)
            has_dropped_out = new.isnan() & (old != worst) & math.isfinite(worst)
            paired = (new.masked_fill(has_dropped_out, worst) - old).nanmean(0)
            if name.averages_last:
                paired = sets[0].over_classes(name.average, paired)
            return (self.gain(name) - name.sign * sets[0].shown(name, paired)).nan_to_num(0, 0, 0)
        if name.average == "macro" and self._strays[0].sum() != self._strays[1].sum():
            return (self.gain(name) - self.with_samples.gain(name)).nan_to_num(0)
        return 0.0

    def verdicts(self) -> list[tuple[Pair, Name]]:
        """The single scores to show, each with the pair that has it. The first decides."""
        parse = self.new._catalogue.parse
        first, *others = map(parse, self.new._verdicts)
        if self.new._selection is not None:  # overall scores would bring the other classes back in
            others = [name for name in others if name.score.kind != "overall"]
        decider = self
        # Each class that is only predicted would add a 0 to a macro average.
        if self.only_predicted and first.average != "macro":
            others = []
        elif self.only_predicted and self.new._compared == "recall":
            first = parse("balanced_accuracy")
        elif self.only_predicted:
            decider = self.with_samples
        return [(decider, first), *((self, name) for name in others)]


def sizes_of_score(result: Result, models: Sequence[Units], name: Name) -> Sizes:
    """A score that is no proportion goes by the positives, or by the negatives if fewer."""
    own = name.score.proportion if isinstance(name.score, Score) else None
    if own is not None and name.score.kind == "overall":
        return sizes_of(torch.from_numpy(models[0].sizes))
    shown = torch.tensor(result._classes.indices, device="cpu")

    def sizes(proportion: Proportion, units: Units) -> Sizes:
        by_class, totals = units.sizes_by_class(denominator := denominator_of(proportion))
        if not name.is_single:
            return Sizes(by_class.held[shown], by_class.effective[shown])
        # A pooled average weighs each sample alike, and any other score each class.
        is_pooled = name.average in ("micro", "weighted")
        weights = torch.ones_like(totals) if is_pooled else (1 / totals).where(totals > 0, 0)
        if name.average is not None:
            weights *= torch.zeros_like(totals).index_fill_(0, shown[result._enters_averages()], 1)
        return units.sizes_of_sum(denominator, weights)

    if own is None:  # these go by the targets, which all models share
        found = [sizes(side, models[0]) for side in (POSITIVES, NEGATIVES)]
    else:
        found = [sizes(own, each) for each in models]
    held, effective = (torch.stack(each) for each in zip(*found, strict=True))
    fewest = effective.where(effective > 0, math.inf).argmin(0, keepdim=True)
    return Sizes(held.gather(0, fewest)[0], effective.gather(0, fewest)[0])


def _by_rules_of(new: Result, old: Result) -> Result:
    """The baseline with the new result's rules for 0/0 and averages, so those change nothing."""
    mine, theirs = new._options, old._options
    if mine.differences(theirs, ["zero_division"]) or mine.ignored_class != theirs.ignored_class:
        rules = {name: getattr(mine, name) for name in ("zero_division", "ignore_index", "labels")}
        kind = kind_for(replace(theirs, **rules))
        old = old._with(snapshot=Snapshot(kind, old._snapshot.filled()))
    return old._with(selection=new._selection)
