"""The rules of the release gate: whether a loss as large as the tolerance is ruled out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._schema.checks import explaining
from .._schema.classes import Classes, check_per_class
from .._scoring.formulas import POSITIVES, Score
from .._scoring.names import Name, Pick
from .._statistics import exact
from .._statistics.exact import Discordant
from .._statistics.intervals import growth_needed, lowest_gain
from .._statistics.units import FN, FP, entries
from .change import Change, alpha_of
from .gate import Check, Gate
from .pair import Pair, changes
from .protocol import Result

POWER = 0.9  # how often an equally good model should pass with the number of samples that we name
_NEARLY = 1 - 1e-12  # a loss that equals the tolerance may fall short of it by rounding


def gate(pair: Pair, pick: Pick, is_named: bool, tolerance: Any) -> Gate:
    [checks] = judge([pair], pick, is_named, tolerance)
    gated, left_out = _without_absent(pair, pick.name)
    method = "a jackknife bound that allows for an unseen outright failure"
    method = method if gated.discordant(pick.name) is None else "Tango's bound"
    facts = {"noun": pair.noun, "level": pair.resampling.level, "method": method}
    unlike = pair.new._unlike(pair.baseline)
    return Gate._of(pair.new, pick, checks, **facts, left_out=left_out, unlike=unlike)


def judge(
    pairs: Sequence[Pair], pick: Pick, is_named: bool, tolerance: Any, untested: int = 0
) -> list[list[Check]]:
    """Each pair's checks. All must pass, so only a failure is adjusted for their number."""
    if not pairs:
        return []
    _check_comparable(pairs[0], pick.name)
    tolerances = _tolerances(pairs[0], pick, tolerance)
    gated = [_without_absent(pair, pick.name)[0] for pair in pairs]
    [tested] = changes(gated, [pick.name], untested)
    found = [_checks(*each, pick, tolerances) for each in zip(gated, tested, strict=True)]
    if is_named or pick.text != "recall":
        return found

    # False alarms that cost a common class little of its recall can still drown a rare one.
    f1 = pairs[0].new._pick("f1")
    suspects = [at for at, x in enumerate(pairs) if _may_fail(x, f1.name, tolerances, len(pairs))]
    by_f1 = judge([pairs[at] for at in suspects], f1, True, tolerance, len(pairs) - len(suspects))
    for at, checks in zip(suspects, by_f1, strict=True):
        found[at] = [
            other._replace(score="f1") if other.verdict == "fail" != own.verdict else own
            for own, other in zip(found[at], checks, strict=True)
        ]
    return found


def _may_fail(pair: Pair, name: Name, tolerances: Tensor, families: int) -> bool:
    """A quick look that spares most tests: with n units that got worse, p is at least 1 / 2^n."""
    has_lost_enough = (-pair.gain(name) >= tolerances * _NEARLY).numpy()
    if not has_lost_enough.any():
        return False
    new, old = pair.units
    _, column, amount = entries(new.counts - old.counts)
    got_worse = (amount > 0) & ((column % 4 == FP) | (column % 4 == FN))
    units = np.bincount(column[got_worse] // 4, minlength=pair.new._options.num_classes)
    needed = math.log2(families / alpha_of(pair.resampling.level))
    return bool((has_lost_enough & (units[pair.new._classes.indices,] >= needed)).any())


def _without_absent(pair: Pair, name: Name) -> tuple[Pair, tuple[str, ...]]:
    """Each class without samples would add the same 0 to both macro averages, and shrink a loss."""
    result, score = pair.new, name.score
    if name.average != "macro" or name.is_group_mean or not isinstance(score, Score):
        return pair, ()
    if score.is_share_of_targets and score.proportion is not POSITIVES:  # such as specificity
        return pair, ()
    absent = pair.only_predicted
    if result._options.task.multilabel or result._selection is not None:
        absent = (pair.support == 0).nonzero()[:, 0].tolist()
    names = result._classes.names if absent else ()
    return pair.with_samples if absent else pair, tuple(names[at] for at in absent)


def _checks(pair: Pair, change: Change, pick: Pick, tolerances: Tensor) -> list[Check]:
    name, has = change.name, change.sizes.held
    tolerances = tolerances.expand(change.size.shape)
    lowest, needed = _lowest_gain(pair, change, tolerances)
    is_of_targets = isinstance(name.score, Score) and name.score.is_share_of_targets
    is_empty = has == 0 if name.is_single or is_of_targets else pair.support == 0
    is_predicted_more = torch.zeros_like(is_empty)
    if is_empty.any() and "fp" in pair.new._catalogue and not name.is_single:
        is_predicted_more = torch.gt(*pair.values("fp"))
    has_lost_enough = -change.gain - change.blur >= tolerances * _NEARLY
    # The first that applies decides. All but the first three are remarks on an undecided check.
    outcomes = {
        "fail": (change.significant < 0) & has_lost_enough & ~is_empty,
        "pass": (-lowest < tolerances) & ~is_empty,
        "skipped": is_empty & (pick.is_per_class and ~pair.new._enters_averages()),
        "predicted": is_empty & is_predicted_more,
        "empty": is_empty,
        "undefined": change.size.isnan(),
        "bins": change.blur > tolerances / 2,
        "dropouts": change.bias > tolerances / 2,
        "loss": needed < has,
        "few": torch.ones_like(is_empty),
    }
    first = torch.stack(list(outcomes.values())).byte().argmax(0)
    columns = first, needed, has, change.old, change.new, change.size, name.sign * lowest
    picked = [pick.of(column) for column in (*columns, tolerances)]
    return Check.all_of(pair.new, pick, list(outcomes), picked)


def _lowest_gain(pair: Pair, change: Change, tolerances: Tensor) -> tuple[Tensor, Tensor]:
    """The gain that is not ruled out, and how many units an equally good model would need."""
    name, level, span = change.name, change.level, span_of(change.name)
    lowest = -change.bounds[1] if name.score.lower_is_better else change.bounds[0]
    if isinstance(change.basis, Discordant):
        needed = exact.samples_needed(change.basis, tolerances, level, POWER)
    else:
        (error, degrees), (has, units) = change.basis, change.sizes
        if not name.is_group_mean:  # a made-up unit is as heavy for its class as any real one is
            units = units.minimum(has / pair.units[0].finest.heaviest_ratio)
        reach = (change.gain - lowest).nan_to_num(0)
        made_up = lowest_gain(change.gain, error, degrees, units, span, level)
        lowest, units = lowest.minimum(made_up), units.clamp(min=1)
        growth = growth_needed(reach, error, units, span, tolerances, level, POWER)
        needed = has.clamp(min=1) * growth
    return (lowest - change.blur - change.bias.clamp(min=0)).clamp(min=-span), needed


def check_covers_shown(result: Result, name: Name) -> None:
    if name.score.kind == "overall" and result._selection is not None:
        raise ValueError(
            f"{name!r} covers all classes, also those that select() or exclude() left out. Gate an "
            "average of the classes that are left, such as 'micro/recall' or 'macro/recall'."
        )


def _check_comparable(pair: Pair, name: Name) -> None:
    pair.check_testable(name)
    check_covers_shown(pair.new, name)
    if unlike := pair.new._options.differences(pair.old._options, ["top_k"]):
        raise ValueError(
            f"The two results were counted differently: {unlike}. Count both with the same top_k."
        )


def span_of(name: Name) -> float:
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


def per_check(result: Result, pick: Pick, key: str, given: Any, low: float, high: float) -> Tensor:
    """A value for each class, with NaN for those that a dict leaves out, or a single one."""
    if not pick.is_per_class and isinstance(given, Mapping):
        raise ValueError(
            f"{key} is a dict, but {pick.text!r} is a single score; expected one number."
        )
    if isinstance(given, Mapping) and not given:
        raise ValueError(f"{key} is an empty dict; expected a value for at least one class.")
    classes = result._classes if pick.is_per_class else Classes(range(1), (pick.text,))
    return check_per_class(key, given, classes, low, high, partial=True)


def _tolerances(pair: Pair, pick: Pick, given: Any) -> Tensor:
    span = span_of(pick.name)
    meaning = "It is a loss in the score's own units, such as 0.02 for two percentage points."
    with explaining(after=f" {meaning}"):
        values = per_check(pair.new, pick, "tolerance", given, 0, span)
    if (values == span).any():
        raise ValueError(
            f"tolerance is {span:g}, the score's whole range; expected less. {meaning}"
        )
    return values if pick.is_per_class else values[0]
