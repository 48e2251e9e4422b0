"""The release gate: for each class, whether a loss as large as the tolerance is ruled out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._schema.classes import Classes, check_per_class
from .._scoring.formulas import Score
from .._scoring.names import Name
from .._uncertainty import exact, gate_bounds
from .comparison import Paired
from .view import Resolved

POWER = 0.9  # how often an equally good model should pass with the number of samples that we name


class Check(NamedTuple):
    """What the gate found for one class, or for a single score."""

    key: Any  # as `failed` and `undecided` list it
    label: str
    verdict: str  # "pass", "fail", "undecided", or "skipped" for a class without samples
    old: float
    new: float
    change: float
    bound: float  # the worst change that is not ruled out
    tolerance: float
    has: int  # the units that bear on the score
    needed: int | None  # for an undecided one, unless no number would do
    names: dict[str, str | None] | None = None  # what a row calls it, if not just a "class"
    is_misleading: bool = False  # a macro average that classes without samples have moved


class Findings(NamedTuple):
    score: str
    lower_is_better: bool
    noun: str  # of the units
    level: float
    method: str
    checks: list[Check]

    @property
    def verdict(self) -> str:
        verdicts = {check.verdict for check in self.checks}
        if "fail" in verdicts:
            return "fail"
        return "pass" if verdicts - {"skipped"} == {"pass"} else "undecided"

    def with_verdict(self, verdict: str) -> list[Check]:
        """The largest loss first."""
        found = [check for check in self.checks if check.verdict == verdict]
        return sorted(found, key=lambda check: -self.loss(check.change))

    def loss(self, change: float) -> float:
        """A change with the sign that makes worse positive. An undefined one is the worst."""
        if math.isnan(change):
            return math.inf
        return change if self.lower_is_better else -change


def judge(paired: Paired, resolved: Resolved, text: str, tolerance: Any) -> Findings:
    name, level = resolved.name, paired.resampling.level
    paired.check_testable(name)
    span = _span_of(name)
    tolerances = _tolerances(paired, resolved, text, tolerance, span)
    gain, (new, old) = paired.gain(name), paired.values(name)
    low, high = paired.open_interval(name)
    lowest = -high if name.score.lower_is_better else low

    if (counts := paired.discordant(name)) is not None:
        method, has = "Tango's bound", counts.samples
        needed = exact.samples_needed(counts, tolerances, level, POWER)
    else:
        method = "a jackknife bound that allows for an unseen outright failure"
        spread, (has, units) = paired.spread(name), paired.sizes(name)
        reach = (gain - lowest).nan_to_num(0)
        lowest = gate_bounds.lowest_gain(gain, lowest, spread, units, span, level)
        growth = gate_bounds.growth_needed(
            reach, spread, units.clamp(min=1), span, tolerances, level, POWER
        )
        needed = has.clamp(min=1) * growth

    # Classes that are only predicted may neither hide a loss nor make one up.
    bias = paired.averaging_bias(name)
    lowest, loss = (lowest - max(bias, 0)).clamp(min=-span), -gain + min(bias, 0)
    is_empty = _lacks_samples(paired, name, has)
    fails = (paired.direction(name) < 0) & (loss >= tolerances * (1 - 1e-12)) & ~is_empty
    passes = (-lowest < tolerances) & ~is_empty
    may_skip = resolved.is_per_class and not isinstance(tolerance, Mapping)
    bound = -lowest if name.score.lower_is_better else lowest

    columns = old, new, paired.change(name), bound, tolerances, has, needed, fails, passes, is_empty
    rows = torch.stack([column.double().reshape(-1) for column in columns], 1).tolist()
    keys = paired.new.classes.names
    if not resolved.is_per_class:
        keys, rows = (text,), [rows[resolved.position or 0]]
    checks = [_check(key, row, may_skip) for key, row in zip(keys, rows, strict=True)]
    if paired.is_misleading(name):  # and more samples would not help
        checks = [check._replace(needed=None, is_misleading=True) for check in checks]
    gated = [check for check in checks if not math.isnan(check.tolerance)]
    return Findings(str(name), name.score.lower_is_better, paired.noun, level, method, gated)


def _check(key: str, row: list[float], may_skip: bool) -> Check:
    old, new, change, bound, tolerance, has, enough, fails, passes, is_empty = row
    needed = None
    if fails or passes:
        verdict = "fail" if fails else "pass"
    elif is_empty and may_skip:
        verdict = "skipped"
    else:
        verdict = "undecided"
        needed = math.floor(enough) + 1 if math.isfinite(enough) else None
    return Check(key, key, verdict, old, new, change, bound, tolerance, int(has), needed)


def _span_of(name: Name) -> float:
    if name.score.name == "support":
        raise ValueError(
            "'support' has no better or worse direction; expected a score, such as 'recall'."
        )
    low, high = name.limits
    if math.isinf(high):
        raise ValueError(
            f"{name!r} has no upper limit, so a gate cannot bound an unseen failure in it. Gate a "
            "score with a range, such as 'recall' and 'specificity'."
        )
    return high - low


def _tolerances(paired: Paired, resolved: Resolved, text: str, given: Any, span: float) -> Tensor:
    """Shaped like the values of the plain name. It is NaN for the classes that are not gated."""
    classes = paired.new.classes
    if not resolved.is_per_class:
        if isinstance(given, Mapping):
            raise ValueError(
                f"tolerance is a dict, but {text!r} is a single score; expected one number."
            )
        classes = Classes(range(1), (text,))
    values = check_per_class("tolerance", given, classes, -math.inf, math.inf, partial=True)
    if len(odd := values[(values < 0) | (values >= span)]):
        raise ValueError(
            f"tolerance is {odd[0]:g}; expected at least 0 and less than {span:g}. It is the size "
            "of a loss in the score's own units, such as 0.02 for two percentage points."
        )
    shape = paired.change(resolved.name).shape
    return values if resolved.is_per_class else values[0].expand(shape).clone()


def _lacks_samples(paired: Paired, name: Name, units: Tensor) -> Tensor:
    """For a score such as specificity, a class needs no samples of its own."""
    is_of_targets = isinstance(name.score, Score) and name.score.is_share_of_targets
    return units == 0 if name.is_single or is_of_targets else paired.support == 0
