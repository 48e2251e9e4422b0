"""One record per score, and averages. Counts are shaped (..., classes), and a 0/0 is NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, Literal

import torch
from torch import Tensor

from .._schema.backend import running_total, send, to_float
from .._schema.counts import Counts

Formula = Callable[[Counts], Tensor]
Proportion = Callable[[Counts], tuple[Tensor, Tensor]]  # gives the hits and the misses


def _fewer_side(c: Counts) -> Tensor:
    return (c.tp + c.fn).minimum(c.fp + c.tn)


@dataclass(frozen=True, eq=False)
class Quantity:
    """What readers know of a value that a result has under a name."""

    name: str
    kind: Literal["per_class", "count", "overall", "setting"] = "per_class"
    aliases: tuple[str, ...] = ()
    lower_is_better: bool = False
    range: tuple[float, float] = (0, 1)
    has_interval: bool = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Score(Quantity):
    """A score that follows from each class's TP, FP, FN and TN."""

    formula: Formula
    complement: bool = False  # it is 1 minus another score, also where that is undefined
    # A score that rises with a proportion gets Wilson's interval, and any other a jackknife.
    proportion: Proportion | None = None
    from_proportion: Callable[[Tensor], Tensor] = lambda share: share
    is_share_of_targets: bool = False  # the proportion's denominator is the same for every model
    # The targets that the score needs. Where they exist, a 0/0 is the model's failure, and so is 0.
    needs: Formula | None = None
    # For weighted kappa: a mistake costs the distance between the classes to this power. The
    # formula then gives the mean cost by chance, which `Tables` sets against the real one.
    distance_power: int = 0
    # How many samples a class's value rests on: by default its own or the others, if fewer.
    sample_size: Formula = _fewer_side


def denominator_of(proportion: Proportion) -> Formula:
    return lambda counts: torch.add(*proportion(counts))


def divide(part: Tensor, whole: Tensor) -> Tensor:
    return to_float(part) / whole


def _share(name: str, proportion: Proportion, **traits: Any) -> Score:
    def formula(counts: Counts) -> Tensor:
        hits, misses = proportion(counts)
        return divide(hits, hits + misses)

    sample_size = denominator_of(proportion)
    return Score(name, formula=formula, proportion=proportion, sample_size=sample_size, **traits)


_of_targets = partial(_share, is_share_of_targets=True)


def fbeta(c: Counts, beta: float) -> Tensor:
    hits = (1 + beta**2) * to_float(c.tp)
    misses = c.fn if beta == 1 else beta**2 * to_float(c.fn)
    return hits / (hits + misses + c.fp)


def _f_score(name: str, beta: float, **traits: Any) -> Score:
    return Score(name, formula=partial(fbeta, beta=beta), sample_size=_IOU.sample_size, **traits)


def at_prevalence(name: str, shares: Tensor) -> Score:
    """The PPV or NPV where the class has another share of the samples."""
    formula = partial(_by_bayes, name=name, shares=shares)
    return Score(f"{name}_at_prevalence", formula=formula, needs=_fewer_side)


def _by_bayes(c: Counts, name: str, shares: Tensor) -> Tensor:
    hits = recall(c)
    # A single number reaches a device without a wait.
    p = shares[0].item() if (shares == shares[0]).all() else send(shares, hits.device)
    if name == "ppv":
        right, wrong = hits * p, fpr(c) * (1 - p)
    else:
        right, wrong = specificity(c) * (1 - p), fnr(c) * p
    return right / (right + wrong)


def _covariance(c: Counts) -> tuple[Counts, Tensor]:
    """The counts as shares of all samples, and the numerator of MCC and kappa."""
    # Written in TN, it never subtracts one huge total from another, as the usual form does.
    total = (c.tp + c.fn).sum(-1, keepdim=True)
    c = c.map(lambda count: divide(count, total))
    return c, (c.tp * c.tn - c.fp * c.fn).sum(-1)


def _mcc(c: Counts) -> Tensor:
    c, covariance = _covariance(c)
    true = ((c.tp + c.fn) * (c.tn + c.fp)).sum(-1)
    predicted = ((c.tp + c.fp) * (c.tn + c.fn)).sum(-1)
    return torch.where(true * predicted == 0, 0, covariance / (true * predicted).sqrt())


def _kappa(c: Counts) -> Tensor:
    c, covariance = _covariance(c)
    return covariance / ((c.tp + c.fn) * (c.tn + c.fn)).sum(-1)


def cost_by_chance(c: Counts, power: int, grades: Tensor | None = None) -> Tensor:
    """The mean of |i - j| ** power for a true grade i and a predicted j that are independent."""
    sides = torch.stack([c.tp + c.fn, c.tp + c.fp])
    if power == 1:  # the distance is the sum of the steps between classes that part i from j
        below = running_total(sides)
        true, predicted = (below / below[..., -1:]).unbind()
        parted = true * (1 - predicted) + predicted * (1 - true)
        return (parted if grades is None else parted[..., :-1] * grades.diff()).sum(-1)
    shares = divide(sides, sides.sum(-1, keepdim=True))
    if grades is None:
        grades = torch.arange(shares.shape[-1], dtype=shares.dtype, device=shares.device)
    means = (shares * grades).sum(-1)
    variances = (shares * (grades - means[..., None]).square()).sum(-1)
    return variances.sum(0) + (means[0] - means[1]).square()


def _weighted_kappa(name: str, power: int) -> Score:
    formula = partial(cost_by_chance, power=power)
    return Score(name, "overall", formula=formula, distance_power=power, range=_SIGNED)


_SIGNED, _UNBOUNDED = (-1, 1), (0, math.inf)
POSITIVES: Proportion = attrgetter("tp", "fn")
NEGATIVES: Proportion = attrgetter("tn", "fp")
_RECALL = _of_targets("recall", POSITIVES, aliases=("sensitivity",))
_SPECIFICITY = _of_targets("specificity", NEGATIVES)
_FPR = _of_targets("fpr", lambda c: (c.fp, c.tn), lower_is_better=True, complement=True)
_FNR = _of_targets("fnr", lambda c: (c.fn, c.tp), lower_is_better=True, complement=True)
_IOU = _share("iou", lambda c: (c.tp, c.fp + c.fn), aliases=("jaccard",))
_PRECISION = _share("precision", lambda c: (c.tp, c.fp), aliases=("ppv",), needs=attrgetter("fn"))
precision, recall, specificity = _PRECISION.formula, _RECALL.formula, _SPECIFICITY.formula
fpr, fnr = _FPR.formula, _FNR.formula

ACCURACY = _of_targets("accuracy", lambda c: (c.tp.sum(-1), c.fn.sum(-1)), kind="overall")
SCORES = (
    _PRECISION,
    _RECALL,
    _SPECIFICITY,
    _share("npv", lambda c: (c.tn, c.fn), needs=attrgetter("fp")),
    _FPR,
    _FNR,
    _IOU,
    _of_targets("binary_accuracy", lambda c: (c.tp + c.tn, c.fp + c.fn)),
    _f_score(
        "f1",
        beta=1,
        aliases=("dice",),
        proportion=_IOU.proportion,
        from_proportion=lambda iou: 2 * iou / (1 + iou),
    ),
    _f_score("f2", beta=2),
    _f_score("f0.5", beta=0.5),
    Score("informedness", formula=lambda c: recall(c) - fpr(c), range=_SIGNED, aliases=("youden",)),
    Score("gmean", formula=lambda c: (recall(c) * specificity(c)).sqrt()),
    Score("lr_positive", formula=lambda c: recall(c) / fpr(c), range=_UNBOUNDED),
    Score(
        "lr_negative",
        formula=lambda c: fnr(c) / specificity(c),
        range=_UNBOUNDED,
        lower_is_better=True,
    ),
    Score("tp", "count", formula=lambda c: c.tp.clone()),
    Score("fp", "count", formula=lambda c: c.fp.clone(), lower_is_better=True),
    Score("fn", "count", formula=lambda c: c.fn.clone(), lower_is_better=True),
    Score("tn", "count", formula=lambda c: c.tn.clone()),
    Score("support", "count", formula=lambda c: c.tp + c.fn),
    ACCURACY,
    Score("balanced_accuracy", "overall", formula=lambda c: recall(c).nanmean(-1)),
    Score("mcc", "overall", formula=_mcc, range=_SIGNED),
    Score("kappa", "overall", formula=_kappa, range=_SIGNED),
    _weighted_kappa("linear_kappa", 1),
    _weighted_kappa("quadratic_kappa", 2),
)


def weights_of(kind: str | None, values: Tensor, included: Tensor, support: Tensor) -> Tensor:
    """Each class's share of a "macro" or a "weighted" average. The classes are the last axis."""
    weights = to_float(~values.isnan() & included)
    if kind == "weighted":
        weights = weights * support
    return weights / weights.sum(-1, keepdim=True)


def average(kind: str | None, values: Tensor, included: Tensor, support: Tensor) -> Tensor:
    """The average of the included classes whose value is defined, or NaN if there are none."""
    weights = weights_of(kind, values, included, support)
    return (values.masked_fill(weights == 0, 0) * weights).sum(-1)
