"""The per-class scores as attributes, shared by a result, its averages and operating points."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor

from .._schema.classes import Classes, check_per_class
from .._scoring.formulas import Score, at_prevalence, fbeta

if TYPE_CHECKING:
    from .._schema.annotations import PerClass


class Accessors(ABC):
    """Each score as a tensor: one value per class, or a single one for an average."""

    @abstractmethod
    def __getitem__(self, name: str) -> Tensor: ...

    @abstractmethod
    def _evaluate(self, score: Score) -> Tensor:
        """The values of a score that has no name, because it takes an argument."""

    @property
    @abstractmethod
    def _classes(self) -> Classes: ...

    def _at_prevalence(self, name: str, p: PerClass) -> Tensor:
        shares = check_per_class("prevalence", p, self._classes)
        return self._evaluate(at_prevalence(name, shares))

    @property
    def precision(self) -> Tensor:
        """TP / (TP + FP): how often a prediction of the class is right.

        It is 0 for a class that has samples and is never predicted.
        """
        return self["precision"]

    @property
    def ppv(self) -> Tensor:
        """Another name for `precision`: the positive predictive value."""
        return self["ppv"]

    @property
    def recall(self) -> Tensor:
        """TP / (TP + FN): how much of the class is found."""
        return self["recall"]

    @property
    def sensitivity(self) -> Tensor:
        """Another name for `recall`."""
        return self["sensitivity"]

    @property
    def specificity(self) -> Tensor:
        """TN / (TN + FP): how much of the other classes is kept out."""
        return self["specificity"]

    @property
    def npv(self) -> Tensor:
        """TN / (TN + FN): the negative predictive value."""
        return self["npv"]

    @property
    def fpr(self) -> Tensor:
        """FP / (FP + TN): the false positive rate, 1 - specificity."""
        return self["fpr"]

    @property
    def fnr(self) -> Tensor:
        """FN / (FN + TP): the false negative rate, 1 - recall."""
        return self["fnr"]

    @property
    def f1(self) -> Tensor:
        """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall."""
        return self["f1"]

    @property
    def dice(self) -> Tensor:
        """Another name for `f1`."""
        return self["dice"]

    @property
    def f2(self) -> Tensor:
        """`fbeta(2)`, which favours recall. Its opposite, `fbeta(0.5)`, has the name "f0.5"."""
        return self["f2"]

    @property
    def iou(self) -> Tensor:
        """TP / (TP + FP + FN): intersection over union."""
        return self["iou"]

    @property
    def jaccard(self) -> Tensor:
        """Another name for `iou`."""
        return self["jaccard"]

    @property
    def binary_accuracy(self) -> Tensor:
        """(TP + TN) / all. For multilabel, its macro average is 1 minus the Hamming loss."""
        return self["binary_accuracy"]

    @property
    def informedness(self) -> Tensor:
        """Recall + specificity - 1: Youden's J."""
        return self["informedness"]

    @property
    def youden(self) -> Tensor:
        """Another name for `informedness`."""
        return self["youden"]

    @property
    def gmean(self) -> Tensor:
        """The geometric mean of recall and specificity."""
        return self["gmean"]

    @property
    def lr_positive(self) -> Tensor:
        """Recall / FPR: the positive likelihood ratio. It may be infinite."""
        return self["lr_positive"]

    @property
    def lr_negative(self) -> Tensor:
        """FNR / specificity: the negative likelihood ratio. It may be infinite."""
        return self["lr_negative"]

    def fbeta(self, beta: float) -> Tensor:
        """The F-score that holds recall `beta` times as important as precision.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).fbeta(2).round(decimals=2).tolist()
        [0.79, 0.95]
        """
        if not 0 <= beta < math.inf:
            raise ValueError(f"beta is {beta}; expected a finite number of at least 0.")
        return self._evaluate(Score("fbeta", formula=partial(fbeta, beta=float(beta))))

    def ppv_at_prevalence(self, p: PerClass) -> Tensor:
        """The precision where the class makes up the share `p`: one number, or one per class.

        It follows from recall and specificity by Bayes' rule.

        >>> round(Scores.from_matrix([[95, 5], [10, 90]]).ppv_at_prevalence(0.01)[1].item(), 4)
        0.1538
        """
        return self._at_prevalence("ppv", p)

    def npv_at_prevalence(self, p: PerClass) -> Tensor:
        """The NPV where the class makes up the share `p`, as `ppv_at_prevalence`.

        >>> round(Scores.from_matrix([[95, 5], [10, 90]]).npv_at_prevalence(0.01)[1].item(), 4)
        0.9989
        """
        return self._at_prevalence("npv", p)


class CountAccessors(ABC):
    """Each class's counts against the rest."""

    @abstractmethod
    def __getitem__(self, name: str) -> Tensor: ...

    @property
    def tp(self) -> Tensor:
        """True positives: samples of the class that were predicted as it."""
        return self["tp"]

    @property
    def fp(self) -> Tensor:
        """False positives: other samples that were predicted as the class."""
        return self["fp"]

    @property
    def fn(self) -> Tensor:
        """False negatives: samples of the class that were predicted as another."""
        return self["fn"]

    @property
    def tn(self) -> Tensor:
        """True negatives: other samples that were not predicted as the class."""
        return self["tn"]

    @property
    def support(self) -> Tensor:
        """TP + FN: the samples of each class, or their weight."""
        return self["support"]
