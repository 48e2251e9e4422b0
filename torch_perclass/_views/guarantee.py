"""What `at(confidence=...)` promises, and how many mistakes on the samples that allows.

The bound is that of Tong, Feng and Li (2018). A threshold whose true miss rate is too high misses
at most k of n independent positives with no more than the binomial chance of that. So k is the
largest number for which this chance is at most 1 - confidence. Specificity mirrors recall.
"""

from __future__ import annotations

import math
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

from torch import Tensor

from .._schema.checks import check_choice, unwrap
from .._schema.classes import check_per_class
from .._uncertainty.binomial import log_cdf
from .._uncertainty.jackknife import ROUNDING, effective_groups
from .curves import CurvesView

_REACH = 40  # standard deviations; a count further from its mean has no chance that matters


class Guarantee(NamedTuple):
    """The tensors are on the CPU and cover all classes, with NaN for those not shown."""

    name: str  # "recall", "sensitivity" or "specificity"
    confidence: float
    over_groups: bool
    targets: Tensor
    totals: Tensor  # how many positives there are, or for specificity negatives
    independent: Tensor  # how many independent samples they count as
    needed: Tensor  # how many of those a point needs
    allowed: Tensor  # how many mistakes the point may make; negative if there are too few samples

    @property
    def is_of_positives(self) -> bool:
        return self.name != "specificity"


def of(curves: CurvesView, name: str, given: Any, confidence: Any, resample: Any) -> Guarantee:
    """The guarantee that the arguments of `at` ask for."""
    confidence = _check_request(curves, name, confidence)
    targets = check_per_class(name, given, curves.classes)
    if (targets == 1).any():
        raise ValueError(
            f"No number of samples can show with confidence that the {name} is 1. Pass a lower "
            f"{name}, such as 0.99, or leave out confidence."
        )
    over_groups = _resamples_groups(curves, resample)
    view, side = curves.on_cpu, 0 if name == "specificity" else 1
    if over_groups:
        sizes = view.grouped.counts[:, :, side].sum(-1)
        totals = sizes.sum(0)
        independent = (effective_groups(sizes) * (1 + ROUNDING)).nan_to_num(0)
    else:
        totals = independent = view.averaged(lambda chunk: chunk[:, side].sum(-1), None)

    rows = []
    per_class = targets.tolist(), totals.tolist(), independent.long().tolist()
    for target, total, size in zip(*per_class, strict=True):
        needed = _fewest_samples(target, confidence)
        # Of all samples, the same share may be wrong as of the independent ones.
        allowed = _most_mistakes(size, target, confidence) * total // size if size >= needed else -1
        rows.append([target, total, size, needed, allowed])
    found = targets.new_full((curves.options.num_classes, 5), math.nan)
    found[list(curves.classes.indices)] = targets.new_tensor(rows)
    return Guarantee(name, confidence, over_groups, *found.unbind(1))


def _check_request(curves: CurvesView, name: str, confidence: Any) -> float:
    if name in ("precision", "threshold"):
        raise ValueError(
            f"confidence goes with recall, sensitivity or specificity; got {name}. Leave it out, "
            "and see how sure a score is with the point's interval(), best on other samples."
        )
    if not isinstance(confidence := unwrap(confidence), Real) or not 0 < float(confidence) < 1:
        raise ValueError(
            f"confidence is {confidence!r:.40}; expected one number between 0 and 1, such as 0.95."
        )
    if curves.options.use_weights:
        raise ValueError(
            "Sums of weights do not tell how many samples lie behind them, so they give no "
            "confidence. Count without weights, or leave out confidence."
        )
    return float(confidence)


def _resamples_groups(curves: CurvesView, resample: Any) -> bool:
    if resample is None:
        return curves.has_groups
    if check_choice("resample", resample, ("samples", "groups")) == "groups":
        curves.check_has_groups()
    return bool(resample == "groups")


def _log_risk(confidence: float) -> float:
    """The log of the chance that may be taken. Rounding must not decide an exact tie."""
    return math.log1p(-confidence) * (1 - ROUNDING)


def _fewest_samples(target: float, confidence: float) -> int:
    """The lowest n at which no mistake at all, which has the chance target ** n, is enough."""
    return math.ceil(_log_risk(confidence) / math.log(target)) if target else 1


@lru_cache(4096)
def _most_mistakes(size: int, target: float, confidence: float) -> int:
    """For at least `_fewest_samples` independent samples."""
    rate = 1 - target
    mean, reach = size * rate, _REACH * (math.sqrt(size * rate * target) + 1)
    first, last = max(0, int(mean - reach)), min(size, int(mean + reach))
    unlikely = log_cdf(size, rate, first, last) <= _log_risk(confidence)
    return max(0, first + int(unlikely.sum()) - 1)
