"""One record per score. Counts are shaped (..., classes), and a 0/0 is NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from .._schema.counts import Counts

Formula = Callable[[Counts], Tensor]
Proportion = Callable[[Counts], tuple[Tensor, Tensor]]  # gives the hits and the misses


@dataclass(frozen=True)
class Score:
    """All that the package knows of a score."""

    name: str
    formula: Formula
    kind: Literal["per_class", "count", "overall"] = "per_class"
    aliases: tuple[str, ...] = ()
    lower_is_better: bool = False
    range: tuple[float, float] = (0, 1)
    complement: bool = False  # it is 1 minus another score, also where that is undefined
    # A score that rises with a proportion gets Wilson's interval, and any other a bootstrap.
    proportion: Proportion | None = None
    from_proportion: Callable[[Tensor], Tensor] = lambda share: share


def to_float(counts: Tensor) -> Tensor:
    return counts.float() if counts.is_mps else counts.double()


def divide(part: Tensor, whole: Tensor) -> Tensor:
    return to_float(part) / whole


def _share(name: str, proportion: Proportion, **traits: Any) -> Score:
    def formula(counts: Counts) -> Tensor:
        hits, misses = proportion(counts)
        return divide(hits, hits + misses)

    return Score(name, formula, proportion=proportion, **traits)


def fbeta(c: Counts, beta: float) -> Tensor:
    hits = (1 + beta**2) * to_float(c.tp)
    return hits / (hits + beta**2 * to_float(c.fn) + c.fp)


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


def weighted_kappa(matrix: Tensor, power: int) -> Tensor:
    shares = divide(matrix, matrix.sum())
    index = torch.arange(len(matrix), dtype=shares.dtype, device=matrix.device)
    distance = (index[:, None] - index).abs_().pow_(power)
    by_chance = (distance * shares.sum(0) * shares.sum(1, keepdim=True)).sum()
    return 1 - (distance * shares).sum() / by_chance


_SIGNED, _UNBOUNDED = (-1, 1), (0, math.inf)
_RECALL = _share("recall", lambda c: (c.tp, c.fn), aliases=("sensitivity",))
_SPECIFICITY = _share("specificity", lambda c: (c.tn, c.fp))
_FPR = _share("fpr", lambda c: (c.fp, c.tn), lower_is_better=True, complement=True)
_FNR = _share("fnr", lambda c: (c.fn, c.tp), lower_is_better=True, complement=True)
_IOU = _share("iou", lambda c: (c.tp, c.fp + c.fn), aliases=("jaccard",))
recall, specificity, fpr, fnr = (s.formula for s in (_RECALL, _SPECIFICITY, _FPR, _FNR))

ACCURACY = _share("accuracy", lambda c: (c.tp.sum(-1), c.fn.sum(-1)), kind="overall")
SCORES = (
    _share("precision", lambda c: (c.tp, c.fp)),
    _RECALL,
    _SPECIFICITY,
    _share("npv", lambda c: (c.tn, c.fn)),
    _FPR,
    _FNR,
    _IOU,
    Score(
        "f1",
        lambda c: fbeta(c, 1),
        aliases=("dice",),
        proportion=_IOU.proportion,
        from_proportion=lambda iou: 2 * iou / (1 + iou),
    ),
    Score("informedness", lambda c: recall(c) - fpr(c), range=_SIGNED),
    Score("gmean", lambda c: (recall(c) * specificity(c)).sqrt()),
    Score("lr_positive", lambda c: recall(c) / fpr(c), range=_UNBOUNDED),
    Score("lr_negative", lambda c: fnr(c) / specificity(c), range=_UNBOUNDED, lower_is_better=True),
    Score("tp", lambda c: c.tp.clone(), "count"),
    Score("fp", lambda c: c.fp.clone(), "count", lower_is_better=True),
    Score("fn", lambda c: c.fn.clone(), "count", lower_is_better=True),
    Score("tn", lambda c: c.tn.clone(), "count"),
    Score("support", lambda c: c.tp + c.fn, "count"),
    ACCURACY,
    Score("balanced_accuracy", lambda c: recall(c).nanmean(-1), "overall"),
    Score("mcc", _mcc, "overall", range=_SIGNED),
    Score("kappa", _kappa, "overall", range=_SIGNED),
)
