"""The release gate: for each class, whether a loss as large as the tolerance is ruled out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._schema.classes import Classes, check_per_class
from .._scoring.formulas import POSITIVES, Score
from .._scoring.names import Name
from .._uncertainty import exact, gate_bounds
from .comparison import Paired
from .scores import ScoresView
from .view import Resolved

POWER = 0.9  # how often an equally good model should pass with the number of samples that we name
_NEARLY = 1 - 1e-12  # a loss that equals the tolerance may fall short of it by rounding


class Check(NamedTuple):
    """What the gate found for one class, or for a single score."""

    key: Any  # as `failed` and `undecided` list it
    label: str
    verdict: str  # "pass", "fail", "undecided", or "skipped" for a class that it cannot concern
    old: float
    new: float
    change: float
    bound: float  # the worst change that is not ruled out
    tolerance: float
    has: int  # the units that bear on the score
    needed: int | None  # for an undecided one, unless no number would do
    names: dict[str, str | None] | None = None  # what a row calls it, if not just a "class"
    remark: str | None = None  # what stands in its way, as a key of the report's `_REMARKS`
    score: str | None = None  # if it is not that of the whole gate


class Findings(NamedTuple):
    score: str
    lower_is_better: bool
    noun: str  # of the units
    level: float
    method: str
    checks: list[Check]
    left_out: tuple[str, ...] = ()  # the classes without samples, of a macro average
    unlike: str = ""  # how the baseline was counted differently

    @property
    def verdict(self) -> str:
        verdicts = {check.verdict for check in self.checks}
        if "fail" in verdicts:
            return "fail"
        return "pass" if verdicts - {"skipped"} == {"pass"} else "undecided"

    @property
    def num_gated(self) -> int:
        return sum(check.verdict != "skipped" for check in self.checks)

    def with_verdict(self, verdict: str) -> list[Check]:
        """The largest loss first."""
        found = [check for check in self.checks if check.verdict == verdict]
        return sorted(found, key=lambda check: -self.loss(check.change))

    def loss(self, change: float) -> float:
        """A change with the sign that makes worse positive. An undefined one is the worst."""
        if math.isnan(change):
            return math.inf
        return change if self.lower_is_better else -change


def judge(paired: Paired, resolved: Resolved, text: str | None, tolerance: Any) -> Findings:
    """`text` is None if the user named no score. A class then also fails by its F1."""
    findings = _judge(paired, resolved, text or str(resolved.name), tolerance)
    if text is not None or str(resolved.name) != "recall":
        return findings
    # False alarms that cost a common class little of its recall can still drown a rare one.
    f1 = paired.resolve("f1")
    if not (-paired.gain(f1.name) >= _tolerances(paired, f1, "f1", tolerance) * _NEARLY).any():
        return findings
    pairs = zip(findings.checks, judge_by(paired, "f1", tolerance), strict=True)
    checks = [by_f1 if by_f1.verdict == "fail" != own.verdict else own for own, by_f1 in pairs]
    return findings._replace(checks=checks)


def judge_by(paired: Paired, score: str, tolerance: Any) -> list[Check]:
    """Each class's check by another score than the gate's own."""
    checks = _judge(paired, paired.resolve(score), score, tolerance).checks
    return [check._replace(score=score) for check in checks]


def _judge(paired: Paired, resolved: Resolved, text: str, tolerance: Any) -> Findings:
    name, view = resolved.name, paired.new
    _check_comparable(paired, name)
    tolerances = _tolerances(paired, resolved, text, tolerance)
    left_out: tuple[str, ...] = ()
    is_macro = name.average == "macro" and not name.is_group_mean
    if is_macro and isinstance(view, ScoresView) and _needs_own_samples(name):
        # Each class without samples would add the same 0 for both models, and shrink the loss.
        absent = paired.only_predicted
        if view.per_label or view.selection is not None:
            absent = (paired.support.reshape(-1) == 0).nonzero()[:, 0].tolist()
        if absent:
            paired, left_out = paired.with_samples, tuple(view.classes.names[at] for at in absent)

    columns = _columns(paired, name, tolerances)
    rows = zip(*(column.reshape(-1).tolist() for column in columns), strict=True)
    found = [_Numbers(*row) for row in rows]
    if resolved.is_per_class:
        classes = view.classes
        checks = [
            _check(classes.name(index), numbers, is_ignored=index == classes.ignored)
            for index, numbers in zip(classes.indices, found, strict=True)
            if not math.isnan(numbers.tolerance)
        ]
    else:
        checks = [_check(text, found[resolved.position or 0])]
    method = "Tango's bound"
    if paired.discordant(name) is None:
        method = "a jackknife bound that allows for an unseen outright failure"
    return Findings(
        score=str(name) if resolved.position is None else f"one class's {name}",
        lower_is_better=name.score.lower_is_better,
        noun=paired.noun,
        level=paired.resampling.level,
        method=method,
        checks=checks,
        left_out=left_out,
        unlike=view.unlike(paired.old),
    )


class _Numbers(NamedTuple):
    """Tensors for all classes, or plain values for one."""

    old: Any
    new: Any
    bound: Any
    tolerance: Any
    has: Any
    needed: Any
    passes: Any
    fails: Any
    is_empty: Any
    is_predicted_more: Any
    is_blurred: Any  # by the bins
    is_biased: Any  # by groups that only one model's mean covers


def _columns(paired: Paired, name: Name, tolerances: Tensor) -> _Numbers:
    gain, (new, old), level = paired.gain(name), paired.values(name), paired.resampling.level
    sign, span = (-1 if name.score.lower_is_better else 1), _span_of(name)
    low, high = paired.open_interval(name)
    lowest = -high if name.score.lower_is_better else low  # the lowest gain
    if (counts := paired.discordant(name)) is not None:
        has, needed = counts.samples, exact.samples_needed(counts, tolerances, level, POWER)
    else:
        spread, (has, units) = paired.spread(name), paired.sizes(name)
        if not name.is_group_mean:  # a made-up unit is as heavy for its class as any real one is
            units = units.minimum(has / paired.pair.shown.units.heaviest_ratio)
        reach = (gain - lowest).nan_to_num(0)
        lowest = gate_bounds.lowest_gain(gain, lowest, spread, units, span, level)
        growth = gate_bounds.growth_needed(
            reach, spread, units.clamp(min=1), span, tolerances, level, POWER
        )
        needed = has.clamp(min=1) * growth

    blur, bias = paired.binning_error(name), paired.averaging_bias(name).clamp(min=0)
    lowest = (lowest - blur - bias).clamp(min=-span)
    has_lost_enough = -gain - blur >= tolerances * _NEARLY
    is_empty = has == 0 if name.is_single or _is_of_targets(name) else paired.support == 0
    is_predicted_more = torch.zeros_like(is_empty)
    if isinstance(paired.new, ScoresView) and not name.is_single:
        is_predicted_more = paired.change(paired.new.catalogue.parse("fp")) > 0
    return _Numbers(
        old=old,
        new=new,
        bound=sign * lowest,
        tolerance=tolerances,
        has=has,
        needed=needed,
        passes=(-lowest < tolerances) & ~is_empty,
        fails=(paired.direction(name) < 0) & has_lost_enough & ~is_empty,
        is_empty=is_empty,
        is_predicted_more=is_predicted_more,
        is_blurred=blur > tolerances / 2,
        is_biased=bias > tolerances / 2,
    )


def _check(key: str, found: _Numbers, is_ignored: bool = False) -> Check:
    change, has = found.new - found.old, int(found.has)
    verdict, needed, remark = "undecided", None, None
    if found.fails or found.passes:
        verdict = "fail" if found.fails else "pass"
    elif found.is_empty and is_ignored:
        verdict = "skipped"
    elif found.is_empty:
        remark = "predicted" if found.is_predicted_more else "empty"
    elif math.isnan(change):
        remark = "undefined"
    elif found.is_blurred or found.is_biased:
        remark = "bins" if found.is_blurred else "dropouts"
    elif math.isfinite(found.needed):
        needed = math.floor(found.needed) + 1
        remark = "loss" if needed <= has else None
    numbers = found.old, found.new, change, found.bound, found.tolerance
    return Check(key, key, verdict, *numbers, has, needed, remark=remark)


def _check_comparable(paired: Paired, name: Name) -> None:
    paired.check_testable(name)
    if name.score.kind == "overall" and paired.new.selection is not None:
        raise ValueError(
            f"{name!r} covers all classes, also those that select() or exclude() left out. Gate an "
            "average of the classes that are left, such as 'micro/recall' or 'macro/recall'."
        )
    if unlike := paired.new.options.differences(paired.old.options, ["top_k"]):
        raise ValueError(
            f"The two results were counted differently: {unlike}. Count both with the same top_k."
        )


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


def _tolerances(paired: Paired, resolved: Resolved, text: str, given: Any) -> Tensor:
    """Shaped like the values of the plain name. It is NaN for the classes that are not gated."""
    classes, span = paired.new.classes, _span_of(resolved.name)
    if not resolved.is_per_class:
        if isinstance(given, Mapping):
            raise ValueError(
                f"tolerance is a dict, but {text!r} is a single score; expected one number."
            )
        classes = Classes(range(1), (text,))
    meaning = "It is a loss in the score's own units, such as 0.02 for two percentage points."
    try:
        values = check_per_class("tolerance", given, classes, 0, span, partial=True)
    except ValueError as error:
        raise ValueError(f"{error} {meaning}") from None
    if (values == span).any():
        raise ValueError(
            f"tolerance is {span:g}, the score's whole range; expected less. {meaning}"
        )
    shape = paired.change(resolved.name).shape
    return values if resolved.is_per_class else values[0].expand(shape).clone()


def _is_of_targets(name: Name) -> bool:
    return isinstance(name.score, Score) and name.score.is_share_of_targets


def _needs_own_samples(name: Name) -> bool:
    """A class has a specificity, for example, even without samples of its own."""
    return not _is_of_targets(name) or name.of_counts.proportion is POSITIVES
