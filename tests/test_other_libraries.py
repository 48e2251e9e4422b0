"""Calls that match torchmetrics' and scikit-learn's, and corner cases that differ on purpose.

docs/migrating.md shows the commonest of both, and explains the short names.
"""

import pytest
import torch
import torchmetrics.functional.classification as tm
from sklearn import metrics as sk

from tests.support.helpers import INF, NAN, close
from torch_perclass import PerClassCurves, PerClassMetrics

NAMES = {
    "tm": tm,
    "sk": sk,
    "M": PerClassMetrics,
    "K": PerClassCurves,
    "T": torch.tensor,
    "nan": NAN,
}

# By our call, theirs.
MATCHING = {
    "s.normalized('true')": [
        "tm.multiclass_confusion_matrix(p, t, C, normalize='true')",
        "sk.confusion_matrix(t, p, normalize='true')",
    ],
    "s.precision": [
        "tm.multiclass_precision(p, t, C, average=None)",
        "sk.precision_score(t, p, average=None)",
    ],
    "s.specificity": ["tm.multiclass_specificity(p, t, C, average=None)"],
    "s.npv": ["tm.multiclass_negative_predictive_value(p, t, C, average=None)"],
    "s.weighted.fbeta(2)": [
        "tm.multiclass_fbeta_score(p, t, 2.0, C, average='weighted')",
        "sk.fbeta_score(t, p, beta=2, average='weighted')",
    ],
    "s.micro.iou": [
        "tm.multiclass_jaccard_index(p, t, C, average='micro')",
        "sk.jaccard_score(t, p, average='micro')",
    ],
    "s.mcc": ["tm.multiclass_matthews_corrcoef(p, t, C)", "sk.matthews_corrcoef(t, p)"],
    "s.kappa": ["tm.multiclass_cohen_kappa(p, t, C)", "sk.cohen_kappa_score(t, p)"],
    "s.weighted_kappa('linear')": [
        "tm.multiclass_cohen_kappa(p, t, C, weights='linear')",
        "sk.cohen_kappa_score(t, p, weights='linear')",
    ],
    "M(task='binary')(p % 2, t % 2)['f1/1']": [
        "tm.binary_f1_score(p % 2, t % 2)",
        "sk.f1_score(t % 2, p % 2)",
    ],
    "c.average_precision": [
        "tm.multiclass_average_precision(x, t, C, average=None)",
        "sk.average_precision_score(t, x, average=None)",
    ],
    "c.calibration_error()": ["tm.multiclass_calibration_error(x, t, C)"],
    "c.brier[0]": ["sk.brier_score_loss(t == 0, x[:, 0])"],
}
# Their call and its value, then ours and its value.
DIFFERING = [
    # A class without samples has an unknown recall, not a bad one.
    (
        ("tm.multiclass_recall(T([0, 1]), T([0, 0]), 2, average=None)[1]", 0),
        ("M(2)([0, 1], [0, 0]).recall[1]", NAN),
    ),
    # One probability just over 1 makes torchmetrics read the whole batch as logits.
    (
        ("tm.binary_accuracy(T([0.1, 1.00001]), T([0, 1]))", 0.5),
        ("M(task='binary')([0.1, 1.00001], [0, 1]).accuracy", 1),
    ),
    # A sample with a NaN score is invalid, and never counts as right.
    (
        ("tm.multiclass_accuracy(T([[nan, 0], [1, 0]]), T([0, 1]), 2, 'micro')", 0.5),
        ("M(2, on_invalid='skip')([[nan, 0], [1, 0]], [0, 1]).accuracy", 0),
    ),
    # MCC is 0 when only one class occurs, as in scikit-learn.
    (("tm.binary_matthews_corrcoef(T([1, 1]), T([1, 1]))", 1), ("M(2)([1, 1], [1, 1]).mcc", 0)),
    # When scores tie in top k, the lower index ranks first, as in `argmax`.
    (
        ("sk.top_k_accuracy_score([0], [[0, 0, 0]], k=2, labels=[0, 1, 2])", 0),
        ("M(3, top_k=2)([[0.0, 0, 0]], [0]).accuracy", 1),
    ),
    # Weighted kappa measures distances between class indices, even if a class in between never
    # occurs.
    (
        ("sk.cohen_kappa_score([0, 1, 3, 3], [1, 0, 3, 1], weights='quadratic')", 0.4),
        ("M(4)([1, 0, 3, 1], [0, 1, 3, 3]).weighted_kappa('quadratic')", 0.52),
    ),
    # A class whose samples all have weight 0 is absent, as if they were masked.
    (
        ("sk.recall_score([0, 1], [0, 1], average='macro', sample_weight=[1, 0])", 0.5),
        ("M(2, use_weights=True)([0, 1], [0, 1], sample_weight=[1, 0]).macro.recall", 1),
    ),
    # The positive likelihood ratio is infinite, not undefined, when there are no false positives.
    (
        ("sk.class_likelihood_ratios([0, 1], [0, 1])[0]", NAN),
        ("M(2)([0, 1], [0, 1]).lr_positive[1]", INF),
    ),
    # Sums of weights are float64, even if the weights are integers.
    (
        ("sk.confusion_matrix([0, 1], [0, 1], sample_weight=[2, 3]).dtype.kind == 'f'", 0),
        ("M(2, use_weights=True)([0], [0], sample_weight=[2]).matrix.is_floating_point()", 1),
    ),
    # The shares in an empty column of a normalised matrix are unknown, not 0.
    (
        ("sk.confusion_matrix([0, 1], [0, 0], normalize='pred')[1, 1]", 0),
        ("M(2)([0, 0], [0, 1]).normalized('pred')[1, 1]", NAN),
    ),
    # A score is positive if it is `>` the threshold. scikit-learn's curves use `>=`, so the same
    # point has another threshold.
    (
        ("sk.roc_curve([0, 1], [0.25, 0.75])[2][1]", 0.75),
        ("K(task='binary')([0.25, 0.75], [0, 1]).roc()[2][1]", 0.25),
    ),
    # Large logits are still ranked, although their sigmoids are equal in float32.
    (
        ("tm.binary_auroc(T([20.0, 30]), T([0, 1]))", 0.5),
        ("K(task='binary', from_logits=True)(T([20.0, 30]), [0, 1]).auroc", 1),
    ),
]


@pytest.mark.parametrize("ours", MATCHING)
def test_the_same_numbers(device, ours):
    generator = torch.Generator().manual_seed(0)
    p, t = torch.randint(4, (2, 300), generator=generator)
    x = (torch.randn(300, 4, generator=generator) + torch.eye(4)[t]).softmax(1)
    s, c = PerClassMetrics(4, device=device)(p, t), PerClassCurves(4, device=device)(x, t)
    names = NAMES | {"p": p, "t": t, "x": x, "C": 4, "s": s, "c": c}
    for theirs in MATCHING[ours]:
        close(eval(ours, names), eval(theirs, names), 5e-3 if ours.startswith("c.") else 1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("theirs", "ours"), DIFFERING, ids=lambda pair: pair[0][:30])
def test_a_deliberate_difference(theirs, ours):
    for call, value in (theirs, ours):
        close(float(eval(call, dict(NAMES))), value, 1e-6, call)
