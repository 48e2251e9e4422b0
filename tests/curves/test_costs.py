"""The cheapest operating point."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from tests.support.helpers import INF, NAN, close
from tests.support.threshold_trials import lowest_cost
from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples

LABELS = ["beach", "dog", "night"]
RNG = np.random.default_rng(0)
OWN = RNG.random((400, 3)) < [0.5, 0.2, 0.1]
SCORES = (1 / (1 + np.exp(-RNG.normal(2 * OWN - 1)))).round(2).clip(0.01, 0.99)
CURVES = PerClassCurves(class_names=LABELS, task="multilabel")(SCORES, OWN)


@pytest.mark.parametrize(
    ("fp", "fn"), [(1, 1), (1, 10), (7.5, 0.1), (0, 1), (1, 0), ([1, 5, 1], [3, 1, 40])], ids=str
)
def test_no_cut_is_cheaper(fp, fn):
    point, costs = CURVES.cheapest(fp=fp, fn=fn), np.broadcast_arrays(fp, fn, [0] * 3)[:2]
    lowest = [lowest_cost(*each) for each in zip(SCORES.T, OWN.T, *costs, strict=True)]
    close(costs[0] * point.fp.numpy() + costs[1] * point.fn.numpy(), lowest)


def test_only_the_ratio_of_the_costs_matters():
    expected = CURVES.cheapest(fn=8).threshold
    for unit in (1e-300, 3, 1e307):
        close(CURVES.cheapest(fp=unit, fn=8 * unit).threshold, expected)


def test_a_free_mistake_is_still_not_made_for_nothing():
    close(CURVES.cheapest(fp=0).threshold, CURVES.at(recall=1).threshold)


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_costs_by_name_survive_a_pickle(kind):
    point = CURVES.cheapest(fn=kind({"night": 40, "beach": 3, "dog": 1}))
    for each in (point, pickle.loads(pickle.dumps(point))):
        close(each.threshold, CURVES.cheapest(fn=[3, 1, 40]).threshold)
    close(CURVES.select(["night", "dog"]).cheapest(fn=[40, 1]).threshold, point.threshold[[2, 1]])


def test_thresholds_are_deployed_by_label_in_any_order():
    point = CURVES.select(LABELS[::-1]).cheapest(fn=10)
    by_label = dict(zip(point.class_names, point.threshold, strict=True))
    metric = PerClassMetrics(class_names=LABELS, task="multilabel", threshold=by_label)
    scores = metric(SCORES, OWN).select(point.class_names)
    again = CURVES.at(threshold=by_label)
    for name in ("tp", "fp", "fn"):
        close(scores[name], point[name])
        close(again[name].flip(0), point[name])


def test_weights_and_groups():
    repeats, group = np.arange(400) % 3 + 1, np.arange(400) % 2
    metric = PerClassCurves(3, task="multilabel", use_weights=True, num_groups=2)
    point = metric(SCORES, OWN, sample_weight=repeats, group=group).cheapest(fn=4)
    scores, own = SCORES.repeat(repeats, 0), OWN.repeat(repeats, 0)
    lowest = [lowest_cost(*each, 1, 4) for each in zip(scores.T, own.T, strict=True)]
    close(point.fp + 4 * point.fn, lowest)
    missed = (OWN & (SCORES <= point.threshold.numpy())) * repeats[:, None]
    close(point.by_group("fn"), [missed[group == each].sum(0) for each in range(2)])


@pytest.mark.parametrize("top", [1.0, 1.00001])
def test_calling_nothing_positive_may_be_cheapest(top):
    scores = np.array([0.2, top, top])
    point = PerClassCurves(task="binary")(scores, [0, 1, 0]).cheapest(fp=10)
    assert (point.tp, point.fp, point.threshold) == (0, 0, 1)
    assert not (scores > point.cutoff.item()).any()


@pytest.mark.parametrize("copies", [1, 1000, 100_000])  # each size is counted in another way
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_threshold_of_one_deploys_as_its_point_though_scores_overshoot(copies, dtype, device64):
    scores = torch.tensor([1.001, 1.00001, 1, 1.00001, 0.2, 0.2] * copies, dtype=dtype)
    own = torch.tensor([1, 1, 1, 0, 1, 0] * copies)
    batch = scores.to(device64), own.to(device64)
    point = PerClassCurves(task="binary")(*batch).cheapest(fp=10)
    deployed = PerClassMetrics(task="binary", threshold=point.threshold)(*batch)
    assert (point.tp, point.fp, point.fn) == (0, 0, 4 * copies)
    close(deployed.matrix, [[2 * copies, 0], [4 * copies, 0]])
    by_label = PerClassMetrics(2, task="multilabel", threshold=[1, 0.5])
    close(by_label(*(torch.stack([x, x], 1) for x in batch)).tp, [0, 3 * copies])


@pytest.mark.parametrize("copies", [1, 100_000])
def test_margins_are_measured_from_a_threshold_of_one(copies):
    metric = PerClassSamples(task="binary", threshold=1, num_samples=2 * copies)
    samples = metric(torch.tensor([0.25, 1.0005] * copies), torch.tensor([1, 0] * copies))
    assert {(each.index % 2, each.margin) for each in samples.mistakes()} == {(0, 0.75)}


@pytest.mark.parametrize(("fp", "fn"), [(1, 1), (1, 10), (1, 100), (10, 1), (100, 1), (1000, 1)])
def test_within_half_a_percent_of_the_lowest_cost_on_imdb(data, fp, fn):
    with np.load(data / "predictions/imdb.npz") as imdb:
        scores, own = imdb["preds"], imdb["target"] == 1
    point = PerClassCurves(task="binary")(scores, own).cheapest(fp=fp, fn=fn)
    positive = scores > point.cutoff.item()
    cost = fp * (positive & ~own).sum() + fn * (~positive & own).sum()
    deployed = PerClassMetrics(task="binary", threshold=point.threshold)(scores, own).matrix
    assert fp * deployed[0, 1] + fn * deployed[1, 0] == cost
    assert cost <= 1.005 * lowest_cost(scores, own, fp, fn)


@pytest.mark.parametrize(
    ("costs", "says"),
    [
        ({"fp": -1}, "fp is -1; expected a number of 0 or more"),
        ({"fn": NAN}, "fn is nan"),
        ({"fn": "high"}, "fn is 'high'"),
        ({"fn": INF}, "expected a finite number"),
        ({"fp": [1, 0, 1], "fn": 0}, "both 0 for the class 'dog'"),
        ({"fn": [1, 2]}, "3"),
        ({"fn": {"dog": 2}}, "lacks 2 of the 3"),
    ],
    ids=str,
)
def test_a_cost_out_of_range_says_so(costs, says):
    with pytest.raises(ValueError, match=says):
        CURVES.cheapest(**costs)


def test_the_stated_limit_of_saturated_probabilities_and_logits_as_the_fix(data):
    with np.load(data / "predictions/imdb.npz") as imdb:
        scores, own = imdb["preds"], imdb["target"] == 1
    point = PerClassCurves(task="binary")(scores, own).cheapest(fn=1000)
    assert (point.fp + 1000 * point.fn, lowest_cost(scores, own, 1, 1000)) == (12_500, 12_300)

    logits, own = np.array([20, 21, 24, 25], np.float32), [0, 0, 1, 1]
    saturated = PerClassCurves(task="binary")(1 / (1 + np.exp(-logits)), own).cheapest()
    of_logits = PerClassCurves(task="binary", from_logits=True)(logits, own).cheapest()
    assert (saturated.fp + saturated.fn, of_logits.fp + of_logits.fn) == (2, 0)
