"""Following each message of curves, points and their plots leads to the right number."""

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.advice.following import advice, follow
from torch_perclass import PerClassCurves

SCORES, OWN = np.array([0.125, 0.5, 0.25, 0.75]), np.array([0, 0, 1, 1])
LOGITS, TARGET = np.array([[2.0, 0, 0], [0, 2, 0], [0, 1, 2], [1, 0, 0]]), np.array([0, 1, 2, 2])


def binary(weight=None, copies=1, group=None, **options):
    metric = PerClassCurves(task="binary", use_weights=weight is not None, **options)
    return metric(np.tile(SCORES, copies), np.tile(OWN, copies), sample_weight=weight, group=group)


def with_a_negative_at_one():
    return PerClassCurves(task="binary")([0.125, 1, 0.25, 1], OWN)


def mistakes(point):
    return [point.fp.item(), point.fn.item()]


def in_groups():
    return binary(copies=64, group=np.random.default_rng(0).integers(256, size=256), num_groups=256)


def multiclass(**options):
    return PerClassCurves(3, from_logits=True, **options)(
        LOGITS, TARGET, group=[0, 1, 0, 1] if options else None
    )


def holds(bounds, value):
    return bool(0 < bounds[0] < value < bounds[1] < 1)


def softmax_hits():
    point = multiclass().at(recall=1)
    softmax = np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
    return ((softmax > point.threshold.numpy() + 1e-9) & np.eye(3, dtype=bool)[TARGET]).sum(0)


def mark(figure):
    return figure.axes[0].collections[0].get_offsets().data[0]


def lines(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().texts]


PRECISION = sk.average_precision_score(OWN, SCORES)
ADVICE = [
    advice(
        lambda: in_groups().at(recall=0.6, resample="samples"),
        ("both", lambda: in_groups().at(recall=0.45, confidence=0.95, resample="samples").fn, 0),
        ("neither", lambda: in_groups().at(recall=0.45).fn, 64),
    ),
    advice(
        lambda: binary().plot_roc(point=multiclass().best()),
        ("of the same classes", lambda: mark(binary().plot_roc(point=binary().best())), [0.5, 1]),
    ),
    advice(
        lambda: binary().plot_roc(point=binary(score_range=(0, 1)).best()),
        ("the same from_logits", lambda: mark(binary().plot_roc(point=binary().best())), [0.5, 1]),
    ),
    advice(lambda: multiclass().roc(), ("roc('0')", lambda: multiclass().roc("0")[1][:2], [0, 1])),
    advice(
        lambda: multiclass().precision_recall(),
        ("precision_recall('0')", lambda: multiclass().precision_recall("0")[0][0], 1),
    ),
    advice(
        lambda: binary().at(recall=0.5, precision=0.9),
        ("best() takes several", lambda: binary().best(recall=0.5, precision=0.9).threshold, 0.5),
    ),
    advice(
        lambda: binary().best("fn"),
        ("such as 'f1'", lambda: binary().best("f1").f1, 0.8),
        ("cheapest(fp=..., fn=...)", lambda: binary().cheapest(fp=1, fn=5).fn, 0),
    ),
    advice(
        lambda: binary().cheapest(fn=np.inf),
        ("such as 1e9", lambda: mistakes(binary().cheapest(fn=1e9)), [1, 0]),
        ("such as 1e9", lambda: mistakes(binary().cheapest(fp=1e9)), [0, 1]),
        ("such as 1e9", lambda: mistakes(with_a_negative_at_one().cheapest(fp=1e9)), [0, 2]),
    ),
    advice(
        lambda: binary(copies=15).at(sensitivity=0.9, specificity=0.5, confidence=0.9),
        (
            "Pass the one that must hold",
            lambda: binary(copies=15).at(sensitivity=0.9, confidence=0.9).specificity,
            0.5,
        ),
    ),
    advice(
        lambda: binary().at(recall=1, confidence=0.95),
        ("such as 0.99", lambda: binary(copies=150).at(recall=0.99, confidence=0.95).fn, 0),
        ("leave out confidence", lambda: binary().at(recall=1).fn, 0),
    ),
    advice(
        lambda: binary().at(precision=0.6, confidence=0.95),
        (
            "interval()",
            lambda: holds(binary().at(precision=0.6).interval("precision"), 2 / 3),
            True,
        ),
    ),
    advice(
        lambda: binary([1, 2, 3, 4]).at(recall=0.2, confidence=0.9),
        ("Count without weights", lambda: binary().at(recall=0.2, confidence=0.9).recall, 1),
        ("leave out confidence", lambda: binary([1, 2, 3, 4]).at(recall=0.2).recall, 4 / 7),
    ),
    advice(
        lambda: binary(score_range=(0, 1)).best().threshold,
        (
            "Use the point's cutoff",
            lambda: SCORES > binary(score_range=(0, 1)).best().cutoff.item(),
            [False, True, True, True],
        ),
    ),
    advice(
        lambda: multiclass().best().cutoff, ("Use the point's threshold", softmax_hits, [1, 1, 2])
    ),
    advice(
        lambda: multiclass(num_groups=2).best().by_group("threshold"),
        ("such as 'recall'", lambda: multiclass(num_groups=2).best().by_group("recall")[0, 0], 1),
    ),
    advice(
        lambda: binary().bounds("brier"),
        ("auroc or average_precision", lambda: binary().bounds("auroc")[0], 0.75),
    ),
    advice(
        lambda: binary().interval("average_precision"),
        (
            "with a group for each",
            lambda: holds(in_groups().interval("average_precision"), PRECISION),
            True,
        ),
    ),
    advice(
        lambda: in_groups().interval("auroc", resample="groups", method="delong"),
        (
            "Leave out method",
            lambda: holds(in_groups().interval("auroc", resample="groups"), 0.75),
            True,
        ),
    ),
    advice(
        lambda: in_groups().interval("average_precision", method="delong"),
        (
            "Leave out method",
            lambda: holds(in_groups().interval("average_precision"), PRECISION),
            True,
        ),
    ),
    advice(
        lambda: multiclass(num_groups=2).plot_roc(by_group=True),
        (
            "select('0')",
            lambda: lines(multiclass(num_groups=2).select("0").plot_roc(by_group=True)),
            ["0 (1.0000)", "1 (-)"],
        ),
    ),
    advice(
        lambda: binary().plot_roc(point=0.5),
        (
            "curves.at(threshold=0.5)",
            lambda: mark(binary().plot_roc(point=binary().at(threshold=0.5))),
            [0, 0.5],
        ),
    ),
]


@pytest.mark.parametrize(("wrong", "steps"), ADVICE)
def test_the_advice_leads_to_the_right_number(wrong, steps):
    follow(wrong, steps)


def test_a_cutoff_stands_in_where_no_probability_is_extreme_enough():
    logits = np.array([40.0, 50, 60, 70])
    point = PerClassCurves(task="binary", from_logits=True)(logits, OWN).best()
    assert "No probability is this extreme; use cutoff" in str(point)
    assert (logits > point.cutoff.item()).tolist() == [False, False, True, True]
