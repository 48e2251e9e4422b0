"""What `at(confidence=...)` promises, and how many mistakes on the samples that allows.

The bound is that of Tong, Feng and Li (2018). A threshold whose true miss rate is too high misses
at most k of n independent positives with no more than the binomial chance of that. So k is the
largest number for which this chance is at most 1 - confidence. Specificity mirrors recall.

Over groups, no bound on all samples together can cover an unseen group of any size. So the groups'
shares of mistakes must add up to no more than that k either, and the promise is for their mean.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from functools import lru_cache
from itertools import repeat
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._schema.checks import unwrap
from .._schema.classes import check_per_class
from .._statistics.distributions import binomial_cdf
from .._statistics.jackknife import ROUNDING, in_chunks, sizes_of

if TYPE_CHECKING:
    from .curves import Curves


class Guarantee(NamedTuple):
    """The tensors are on the CPU and cover all classes, with NaN for those not shown."""

    name: str  # "recall", "sensitivity" or "specificity"
    confidence: float
    over_groups: bool
    # Over groups, for each class shown and each edge: whether the mean over groups keeps the bound.
    holds_in_mean: Tensor | None
    targets: Tensor
    totals: Tensor  # how many positives there are, or for specificity negatives
    independent: Tensor  # how many independent samples they count as
    needed: Tensor  # how many of those a point needs
    allowed: Tensor  # how many mistakes the point may make; negative if there are too few samples

    @property
    def is_of_positives(self) -> bool:
        return self.name != "specificity"


def of(curves: Curves, name: str, given: Any, confidence: Any, resample: Any) -> Guarantee:
    """The guarantee that the arguments of `at` ask for."""
    confidence = _check_request(curves, name, confidence)
    targets = check_per_class(name, given, curves._classes)
    if (targets == 1).any():
        raise ValueError(
            f"No number of samples can show with confidence that the {name} is 1. Pass a lower "
            f"{name}, such as 0.99, or leave out confidence."
        )
    if (unit := curves._independent(resample)) is None:
        raise ValueError(curves._why_not_independent())
    if unit == "rows":
        raise ValueError(
            "Each row holds several samples, which belong together. For confidence, pass group to "
            "evaluate, with a value for each row or for its patient."
        )
    over_groups = unit == "groups"
    result, side = curves._on_cpu, 0 if name == "specificity" else 1
    totals = independent = result._averaged(lambda chunk: chunk[:, side].sum(-1), None)
    holds_in_mean = None
    if over_groups and result._has_groups:
        histograms = result._grouped.counts[:, :, side]
        independent = sizes_of(histograms.sum(-1)).effective * (1 + ROUNDING)
        holds_in_mean = _holds_in_mean(histograms, side, targets, confidence)
    elif over_groups:  # a single group
        independent = totals.sign()
    rows = []
    per_class = targets.tolist(), totals.tolist(), independent.long().tolist()
    for target, total, size in zip(*per_class, strict=True):
        needed = _fewest_samples(target, confidence)
        # Of all samples, the same share may be wrong as of the independent ones.
        allowed = _most_mistakes(size, target, confidence) * total // size if size >= needed else -1
        rows.append([target, total, size, needed, allowed])
    found = targets.new_full((curves._options.num_classes, 5), math.nan)
    found[list(curves._classes.indices)] = targets.new_tensor(rows)
    return Guarantee(name, confidence, over_groups, holds_in_mean, *found.unbind(1))


def _check_request(curves: Curves, name: str, confidence: Any) -> float:
    if name in ("precision", "threshold"):
        raise ValueError(
            f"confidence goes with recall, sensitivity or specificity; got {name}. Leave it out, "
            "and see how sure a score is with the point's interval(), best on other samples."
        )
    if not isinstance(confidence := unwrap(confidence), Real) or not 0 < float(confidence) < 1:
        raise ValueError(
            f"confidence is {confidence!r:.40}; expected one number between 0 and 1, such as 0.95."
        )
    if curves._options.use_weights:
        raise ValueError(
            "Sums of weights do not tell how many samples lie behind them, so they give no "
            "confidence. Count without weights, or leave out confidence."
        )
    return float(confidence)


def _holds_in_mean(histograms: Tensor, side: int, targets: Tensor, confidence: float) -> Tensor:
    """From each group's histograms of the negatives (`side` 0) or of the positives (1)."""
    shares = histograms.new_zeros(histograms.shape[1:], dtype=torch.float64)
    for chunk in in_chunks(histograms):
        shares += (chunk.double() / chunk.sum(-1, keepdim=True)).nan_to_num(0).sum(0)
    groups, below = histograms.sum(-1).count_nonzero(0), shares.cumsum(-1)
    mistakes = below if side else groups[:, None] - below
    allowed = list(map(_most_mistakes, groups.tolist(), targets.tolist(), repeat(confidence)))
    return mistakes <= shares.new_tensor(allowed)[:, None] + ROUNDING * groups[:, None]


def _log_risk(confidence: float) -> float:
    """The log of the chance that may be taken. Rounding must not decide an exact tie."""
    return math.log1p(-confidence) * (1 - ROUNDING)


def _fewest_samples(target: float, confidence: float) -> int:
    """The lowest n at which no mistake at all, which has the chance target ** n, is enough."""
    return math.ceil(_log_risk(confidence) / math.log(target)) if target else 1


@lru_cache(4096)
def _most_mistakes(size: int, target: float, confidence: float) -> int:
    """Among so many independent samples. It is -1 if they are too few."""
    if size < _fewest_samples(target, confidence):
        return -1

    def log_chance(mistakes: int) -> float:
        return math.log(max(float(binomial_cdf(np.array(mistakes), size, 1 - target)), 1e-300))

    return max(0, bisect_right(range(size + 1), _log_risk(confidence), key=log_chance) - 1)
