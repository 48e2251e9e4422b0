"""One short function a score. Counts are shaped (..., classes), and a 0/0 is NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ._decisions import widest_float


class Counts(NamedTuple):
    """Each class against the rest."""

    tp: Tensor
    fp: Tensor
    fn: Tensor
    tn: Tensor

    def map(self, function: Callable[[Tensor], Tensor]) -> Counts:
        return Counts(*map(function, self))


Formula = Callable[[Counts], Tensor]


def real(counts: Tensor) -> Tensor:
    return counts.to(widest_float(counts.device))


def divide(part: Tensor, whole: Tensor) -> Tensor:
    return real(part) / whole


# The scores that are a share of some samples, as (hits, misses).
PROPORTIONS: dict[str, Callable[[Counts], tuple[Tensor, Tensor]]] = {
    "precision": lambda c: (c.tp, c.fp),
    "recall": lambda c: (c.tp, c.fn),
    "specificity": lambda c: (c.tn, c.fp),
    "npv": lambda c: (c.tn, c.fn),
    "fpr": lambda c: (c.fp, c.tn),
    "fnr": lambda c: (c.fn, c.tp),
    "iou": lambda c: (c.tp, c.fp + c.fn),
}


def _share(name: str) -> Formula:
    def formula(counts: Counts) -> Tensor:
        hits, misses = PROPORTIONS[name](counts)
        return divide(hits, hits + misses)

    return formula


recall, specificity, fpr, fnr = map(_share, ("recall", "specificity", "fpr", "fnr"))


def fbeta(c: Counts, beta: float) -> Tensor:
    hits = (1 + beta**2) * real(c.tp)
    return hits / (hits + beta**2 * real(c.fn) + c.fp)


PER_CLASS: dict[str, Formula] = {
    **{name: _share(name) for name in PROPORTIONS},
    "f1": lambda c: fbeta(c, 1),
    "informedness": lambda c: recall(c) - fpr(c),
    "gmean": lambda c: (recall(c) * specificity(c)).sqrt(),
    "lr_positive": lambda c: recall(c) / fpr(c),
    "lr_negative": lambda c: fnr(c) / specificity(c),
}
COUNTS: dict[str, Formula] = {
    "tp": lambda c: c.tp.clone(),
    "fp": lambda c: c.fp.clone(),
    "fn": lambda c: c.fn.clone(),
    "tn": lambda c: c.tn.clone(),
    "support": lambda c: c.tp + c.fn,
}
ALIASES = {"sensitivity": "recall", "dice": "f1", "jaccard": "iou"}
COMPLEMENTS = ("fpr", "fnr")  # 1 minus another score, where undefined too
LOWER_IS_BETTER = ("fpr", "fnr", "lr_negative", "fp", "fn")


def accuracy(c: Counts) -> Tensor:
    return divide(c.tp.sum(-1), (c.tp + c.fn).sum(-1))


def balanced_accuracy(c: Counts) -> Tensor:
    return recall(c).nanmean(-1)


def _covariance(c: Counts) -> tuple[Counts, Tensor]:
    """The counts as shares of all samples, and the numerator of MCC and kappa."""
    # Written in TN, it never subtracts one huge total from another, as the usual form does.
    total = (c.tp + c.fn).sum(-1, keepdim=True)
    c = c.map(lambda count: divide(count, total))
    return c, (c.tp * c.tn - c.fp * c.fn).sum(-1)


def mcc(c: Counts) -> Tensor:
    c, covariance = _covariance(c)
    true = ((c.tp + c.fn) * (c.tn + c.fp)).sum(-1)
    predicted = ((c.tp + c.fp) * (c.tn + c.fn)).sum(-1)
    return torch.where(true * predicted == 0, 0, covariance / (true * predicted).sqrt())


def kappa(c: Counts) -> Tensor:
    c, covariance = _covariance(c)
    return covariance / ((c.tp + c.fn) * (c.tn + c.fn)).sum(-1)


OVERALL: dict[str, Formula] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "mcc": mcc,
    "kappa": kappa,
}


def weighted_kappa(matrix: Tensor, power: int) -> Tensor:
    shares = divide(matrix, matrix.sum())
    index = torch.arange(len(matrix), dtype=shares.dtype, device=matrix.device)
    distance = (index[:, None] - index).abs_().pow_(power)
    by_chance = (distance * shares.sum(0) * shares.sum(1, keepdim=True)).sum()
    return 1 - (distance * shares).sum() / by_chance
