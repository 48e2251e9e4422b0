"""The rules of a gate without a baseline: whether a score surely meets a level."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._schema.checks import check_level
from .._scoring.formulas import Score
from .._scoring.names import Name, Pick
from .._statistics import exact
from .._statistics.distributions import holm, normal_quantile
from .._statistics.intervals import lowest_gain
from .._statistics.sets import Estimate, to_share
from .change import alpha_of
from .gate import Check, Gate
from .judging import POWER, check_covers_shown, per_check, span_of
from .pair import sizes_of_score
from .protocol import Result


class Floor(NamedTuple):
    """What a gate is asked for."""

    pick: Pick
    levels: Tensor  # one for each class, with NaN for those that are not gated, or a single one
    confidence: float
    resample: str | None

    @staticmethod
    def checked(
        result: Result, text: Any, at_least: Any, at_most: Any, level: float, resample: str | None
    ) -> Floor:
        if not isinstance(text, str | None):
            raise ValueError(f"name is {text!r}; expected one score's name. Gate each in turn.")
        pick = result._pick(result._compared if text is None else text)
        name = pick.name
        name.check_not_worst()
        span_of(name)
        check_covers_shown(result, name)
        key, given, wrong = ("at_least", at_least, at_most)
        if name.score.lower_is_better:
            key, given, wrong = ("at_most", at_most, at_least)
        if given is None or wrong is not None:
            better = "lower" if name.score.lower_is_better else "higher"
            raise ValueError(f"A {better} {name} is better, so its gate takes {key}= alone.")
        levels = per_check(result, pick, key, given, *name.limits)
        if any((levels == end).any() for end in name.limits):
            low, high = name.limits
            raise ValueError(
                f"{key} is at an end of the range of {name}, which no number of samples can "
                f"decide; expected a level between {low} and {high}."
            )
        return Floor(pick, levels[0] if pick.is_single else levels, check_level(level), resample)

    def gate(self, result: Result, checks: list[Check]) -> Gate:
        name, has_units = self.pick.name, _has_units(result, self.pick.name, self.resample)
        method = "Clopper and Pearson's bound"
        if has_units or name.score.name == "auroc":
            method = "a bound that allows for an unseen outright failure"
        elif not isinstance(name.score, Score) or name.score.proportion is None or name.average:
            method += " for an effective number of samples"
        left_out: list[str] = []
        if name.average == "macro" or name.score.name == "balanced_accuracy":
            is_absent = (result["support"] == 0) & result._enters_averages()
            left_out = list(compress(result._classes.names, is_absent.tolist()))
        noun = result._units.noun if has_units else "sample"
        return Gate._of(
            result,
            self.pick,
            checks,
            noun=noun,
            level=self.confidence,
            method=method,
            is_floor=True,
            left_out=tuple(left_out),
        )

    def judge(self, results: Sequence[Result]) -> list[list[Check]]:
        """Each result's checks. All must pass, so only a failure is adjusted for their number."""
        if not results:
            return []
        name, floor = self.pick.name, _goodness(self.pick.name, self.levels)
        adjusted = 1 - (1 - self.confidence) / (len(results) * int((~floor.isnan()).sum()))
        chances = []
        for result in results:
            [estimate] = result._estimates([name], adjusted, self.resample)
            estimate = Estimate(*map(self.pick.of, estimate))
            chances.append(chance_of_shortfall(name, estimate, self.levels, adjusted))
        fails = holm(2 * torch.stack(chances)) <= alpha_of(self.confidence)
        return [self._checks(*each) for each in zip(results, fails, strict=True)]

    def _checks(self, result: Result, fails: Tensor) -> list[Check]:
        pick, name, floor = self.pick, self.pick.name, _goodness(self.pick.name, self.levels)
        result._warn_if_far_off([pick])
        names = [name, *_mean_over_groups(result, name, self.resample)]
        every = zip(*(self._evidence(result, each) for each in names), strict=True)
        shares, sizes, held = (torch.stack([pick.of(x) for x in each]) for each in every)
        lowest = exact.lowest_share(shares, sizes, self.confidence)
        lowest = lowest.where(~shares.isnan(), math.inf).amin(0).where(~shares[0].isnan(), math.nan)
        is_empty = held[0] == 0
        if not name.is_single:
            is_empty &= pick.of(result._value(result._catalogue.parse("support"))) == 0
        # The first that applies decides, as for a comparison.
        outcomes = {
            "skipped": is_empty & (pick.is_per_class and pick.of(~result._enters_averages())),
            "empty": is_empty,
            "no value": shares[0].isnan(),
            "never": held[0] == 0,
            "fail": fails,
            "pass": lowest >= floor,
            "misses": shares[0] <= floor,
            "mean": shares[-1] <= floor,
            "few": torch.ones_like(is_empty),
        }
        first = torch.stack(list(outcomes.values())).byte().argmax(0)
        needed = torch.zeros_like(shares)
        if (is_open := (first == len(outcomes) - 1) & (shares > floor)).any():
            share, least = (x.expand_as(shares)[is_open].numpy() for x in (shares, floor))
            enough = torch.from_numpy(exact.size_to_clear(share, least, self.confidence, POWER))
            needed[is_open] = enough * (held / sizes)[is_open]
        needed = (needed.amax(0) * (1 - 1e-9)).maximum(held[0])

        value, (low, high) = pick.of(result._value(name)), name.limits
        bound = high - lowest * (high - low) if name.sign < 0 else low + lowest * (high - low)
        columns = first, needed, held[0], self.levels, value, value - self.levels, bound
        tolerance = 0 * self.levels  # it is NaN for a class that is not gated
        return Check.all_of(result, pick, list(outcomes), [*columns, tolerance])

    def _evidence(self, result: Result, name: Name) -> tuple[Tensor, Tensor, Tensor]:
        """How good the value is from 0 to 1, the samples that it is worth, and its units."""
        [(value, low, high)] = result._estimates([name], self.confidence, self.resample)
        share, end = _goodness(name, value), _goodness(name, low if name.sign > 0 else high)
        if (blur := result._binning_error(name)) is not None:
            end = end - blur.nan_to_num(0)
        made_up = None  # the standard error, its degrees of freedom, and the units that count
        if _has_units(result, name, self.resample):
            sets, units = result._over_units(name.is_group_mean), result._units.finest
            jackknife = sets.spread(name, self.confidence).jackknife
            error, groups = (sets.shown(name, x) for x in (jackknife.error, jackknife.groups))
            if name.is_group_mean:
                held, effective = sets.sizes_of_mean(name)
            else:  # a made-up unit is as heavy for its class as any real one is
                held, effective = sizes_of_score(result, [units], name)
                effective = effective.minimum(held / units.heaviest_ratio)
            made_up = error / span_of(name), groups - 1, effective
        else:
            held = result.num_samples.double() if name.is_single else result._sample_sizes(name)
            if name.score.name == "auroc":  # a few positives often lack one that is missed outright
                made_up = (high - value) / normal_quantile(self.confidence), held, held
        if made_up:  # they lie at both ends of the range, half of it away from the middle
            lowest = 0.5 + lowest_gain(share - 0.5, *made_up, 0.5, self.confidence)
            end = end.minimum(lowest)
        return share, exact.size_behind(share, end.clamp(min=0), self.confidence), held


def chance_of_shortfall(name: Name, estimate: Estimate, true: Tensor, level: float) -> Tensor:
    """How likely so bad a value is if the real one is `true`. `level` is that of the estimate."""
    share, end = (_goodness(name, x) for x in (estimate.value, estimate[2 if name.sign > 0 else 1]))
    chance = exact.chance_of_so_few(
        share, exact.size_behind(share, end, level), _goodness(name, true)
    )
    return chance.masked_fill((share + true).isnan(), math.nan)


def _goodness(name: Name, values: Tensor) -> Tensor:
    """From 0 for the worst possible value to 1 for the best."""
    shares = to_share(values.double(), name.limits)
    return shares if name.sign > 0 else 1 - shares


def _has_units(result: Result, name: Name, resample: str | None) -> bool:
    """Whether the bound goes by groups or rows, one of which may outweigh a single sample."""
    is_pooled = result._independent(resample) != "samples"
    is_mean = name.is_group_mean or (name.is_single and result._options.curves)
    return is_pooled or is_mean or result._options.use_weights


def _mean_over_groups(result: Result, name: Name, resample: str | None) -> list[Name]:
    """No bound on all samples together covers an unseen group of any size, so this must pass too.

    Only a proportion means the same within a group as in all the data.
    """
    is_proportion = isinstance(name.score, Score) and name.score.proportion is not None
    if name.is_group_mean or not is_proportion or not result._has_groups or resample == "samples":
        return []
    mean = name.unaveraged._replace(is_group_mean=True)
    return [mean if name.average is None else mean.averaged(name.average)]
