"""Choosing an operating point, and passing its threshold on."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as sk

from tests.support.helpers import NAN, close
from torch_perclass import Curves, PerClassCurves, PerClassMetrics

RNG = np.random.default_rng(0)
OWN = RNG.random(300) < 0.4
LOGITS = RNG.normal(2 * OWN - 1)
PROBABILITIES = 1 / (1 + np.exp(-LOGITS))


def binary(preds, target, **options):
    return PerClassCurves(task="binary", **options)(preds, target)


@pytest.mark.parametrize("options", [{}, {"score_range": (0, 1)}], ids=str)
def test_a_score_that_equals_the_threshold_is_not_positive(options):
    assert binary([0.6, 0.7, 0.7, 0.8], [0, 1, 1, 1], **options).at(threshold=0.7).recall == 1 / 3
    scores = PROBABILITIES.round(2)
    curves = binary(scores, OWN, **options)
    for threshold in np.arange(100) / 100:
        point, positive = curves.at(threshold=threshold), scores > threshold
        assert (point.tp, point.fp) == ((positive & OWN).sum(), (positive & ~OWN).sum())
    assert curves.at(threshold=NAN).tp.isnan()


def test_thresholds_at_and_beyond_the_ends():
    ratings = binary([1.0, 1, 3, 5], [0, 1, 1, 1], score_range=(1, 5))
    for threshold, tp, fp in [(-np.inf, 3, 1), (0.5, 3, 1), (1, 2, 0), (5, 0, 0), (9, 0, 0)]:
        point = ratings.at(threshold=threshold)
        assert (point.tp, point.fp) == (tp, fp)
    point = binary([0.0, 0.5, 1, 1], [0, 1, 1, 0]).at(threshold=1)
    assert (point.recall, point.fp, point.threshold, float(printed(point))) == (0, 0, 1, 1)


@pytest.mark.parametrize(
    "read",
    [
        lambda curves, values: curves.at(recall=values),
        lambda curves, values: curves.best(threshold=values),
        lambda curves, values: curves.at(threshold=0.1).ppv_at_prevalence(values),
        lambda _, values: PerClassMetrics(class_names=["a", "b"])(
            [0, 0, 1], [0, 1, 1]
        ).npv_at_prevalence(values),
    ],
)
def test_a_series_in_another_order_than_the_classes_is_read_by_name(read):
    curves = PerClassCurves(class_names=["a", "b"])([[0.8, 0.2], [0.3, 0.7]], [0, 1])
    assert str(read(curves, pd.Series({"b": 0.5, "a": 0.9}))) == str(read(curves, [0.9, 0.5]))


def test_a_score_on_an_edge_of_calibration_belongs_to_the_bin_below():
    close(binary([0.35, 0.4, 0.6, 0.65], [1, 0, 1, 0]).calibration_error(10), 0.325, 1e-3)
    for tenths in range(1, 10):  # one is too low and the other too high, which must not cancel
        p = tenths / 10
        error = binary([p, p + 0.05], [1, 0]).calibration_error(10)
        close(error, ((1 - p) + (p + 0.05)) / 2, 1e-3)


@pytest.mark.parametrize("target", ["recall", "specificity", "precision"])
def test_no_point_is_chosen_without_positives(target):
    assert binary([0.2, 0.7], [0, 0]).at(**{target: 0}).threshold.isnan()


def test_targets_bound_the_best_point():
    scores = PROBABILITIES.round(2)
    curves, cuts = binary(scores, OWN), np.arange(100) / 100
    positive = scores > cuts[:, None]
    tp, called = (positive & OWN).sum(1), positive.sum(1)
    values = {
        "recall": tp / OWN.sum(),
        "precision": tp / called.clip(1),
        "specificity": 1 - (called - tp) / (~OWN).sum(),
        "f1": 2 * tp / (called + OWN.sum()),
        "threshold": cuts,
    }
    for name, targets in [
        ("precision", {"recall": 0.6}),
        ("f1", {"specificity": 0.95}),
        ("f1", {"precision": 0.9, "recall": 0.2}),
        ("f1", {"threshold": 0.8}),
    ]:
        allowed = np.all([values[key] >= low for key, low in targets.items()], 0)
        point = curves.best(name, **targets)
        close(point[name], values[name][allowed].max())
        assert all(point[key] >= low for key, low in targets.items())
        assert pickle.loads(pickle.dumps(point)).threshold == point.threshold
    assert curves.best(recall=1, specificity=1).f1.isnan()


def test_the_names_of_medicine():
    curves = binary(PROBABILITIES.round(2), OWN)
    fpr, tpr, _ = sk.roc_curve(OWN, PROBABILITIES.round(2), drop_intermediate=False)
    close(curves.at(sensitivity=0.9).fpr, fpr[tpr >= 0.9].min())
    close(curves.best("youden").youden, (tpr - fpr).max())


def printed(point):
    return str(point).splitlines()[1].split()[1]


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_a_printed_threshold_gives_the_same_counts(from_logits, dtype):
    scores = torch.tensor(6 * LOGITS if from_logits else PROBABILITIES).to(dtype)
    curves = binary(scores, OWN, from_logits=from_logits)
    for point in [curves.at(recall=recall) for recall in np.linspace(0.05, 1, 20)]:
        options = {"from_logits": from_logits, "threshold": float(printed(point))}
        counted = PerClassMetrics(task="binary", **options)(scores, OWN)
        assert (counted.tp[1], counted.fp[1]) == (point.tp, point.fp)


def test_a_printed_threshold_has_the_fewest_digits():
    assert printed(binary([0.123, 0.129], [0, 1]).best()) == "0.124"
    assert printed(binary([-1.3, 2.0], [0, 1], from_logits=True).best()) == "0.3"
    assert printed(binary([0.1, 0.9], [0, 1]).at(threshold=0.7)) == "0.7"
    assert printed(binary([12.3, 18.0], [0, 1], score_range=(0, 20)).best()) == "13.0"


@pytest.mark.parametrize(
    "options", [{}, {"from_logits": True}, {"score_range": (0, 1)}, {"score_range": (0, 1e-44)}]
)
@pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")
def test_reading_does_not_depend_on_numpys_error_state(options):
    text = binary(PROBABILITIES, OWN, **options).to_json()

    def read():
        curves = Curves.from_json(text)
        points = curves.best(), curves.at(threshold=0.5)
        return [each.report(intervals=True) for each in (curves, *points)], curves.to_dict()

    with np.errstate(all="raise"):
        strict = read()
    assert strict == read()


def test_logits_far_apart_are_counted_when_numpy_raises_on_underflow():
    with np.errstate(all="raise"):
        curves = PerClassCurves(3, from_logits=True)([[900.0, 0, -900], [0, 900, -900]], [0, 1])
    assert curves.auroc[:2].tolist() == [1, 1]
