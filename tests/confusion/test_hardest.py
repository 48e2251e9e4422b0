"""The hardest rows, and the worst class as one number."""

import pickle

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from tests.support.helpers import NAN, close
from torch_perclass import PerClassCurves, PerClassMetrics, Scores, compare, evaluate
from torch_perclass.integrations.torchmetrics import TorchMetric

_rng = np.random.default_rng(0)
TARGET = _rng.integers(3, size=(30, 6, 6)) * (np.arange(30) % 10 > 0)[:, None, None]
PREDS = np.where(_rng.random(TARGET.shape) < _rng.random((30, 1, 1)), 0, TARGET)
MASKS = {"preds": PREDS, "target": TARGET, "class_names": ["background", "liver", "kidney"]}


def dice(row, labels=(1, 2), average="micro"):
    pair = TARGET[row].ravel(), PREDS[row].ravel()
    return sk.f1_score(*pair, labels=labels, average=average, zero_division=np.nan)


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        (None, dice),
        ("dice/liver", lambda row: dice(row, [1])),
        ("macro/dice", lambda row: dice(row, average="macro")),
        ("worst/dice", lambda row: np.fmin.reduce(dice(row, average=None))),
    ],
)
def test_the_masks_go_by_the_dice_of_the_classes_shown(by, expected):
    found = evaluate(**MASKS).exclude("background").hardest(None, by)
    values = {row: value for row in range(30) if not np.isnan(value := expected(row))}
    assert dict(found) == pytest.approx(values)
    assert len(values) < 30
    assert [value for _, value in found] == sorted(value for _, value in found)


def test_a_missed_organ_comes_before_a_stray_pixel():
    scores = evaluate(preds=[[0, 0, 0, 1], [0, 0, 0, 0]], target=[[0, 0, 0, 0], [0, 2, 2, 2]])
    assert scores.exclude(0).hardest() == [(1, 0), (0, 0)]
    assert scores.hardest(1, by="fp/1") == [(0, 1)]


def test_keys_are_positions_in_the_arrays_as_given_or_names_of_groups():
    slices = evaluate(**MASKS, slice_by=np.arange(30) % 2).exclude("background")
    every = slices.overall.hardest(None)
    odd = [pair for pair in every if pair[0] % 2]
    assert slices["1"].hardest(None) == pickle.loads(pickle.dumps(slices))["1"].hardest(None) == odd
    assert sorted((slices["0"] + slices["1"]).hardest(None)) == sorted(every)
    assert len(dict((slices["1"] + slices["1"]).hardest(None))) == 2 * len(odd)
    assert {key % 2 for key, _ in slices["1"].merge_classes({"organ": [1, 2]}).hardest(None)} == {1}
    named = evaluate(**MASKS, group=[f"scan {row:02}" for row in range(30)]).exclude("background")
    assert named.hardest(None) == [(f"scan {row:02}", value) for row, value in every]


def test_multilabel_rows_with_weights_and_sentences():
    target, preds = _rng.random((2, 50, 8)) < 0.3
    scores = evaluate(preds=preds, target=target, task="multilabel", sample_weight=_rng.random(50))
    expected = sk.f1_score(target.T, preds.T, average=None, zero_division=np.nan)
    assert dict(scores.hardest(None)) == pytest.approx(
        {i: x for i, x in enumerate(expected) if x == x}
    )
    tags = [["B-X", "O"], ["B-X", "O", "B-Y"], ["O"]]
    found = evaluate(preds=[["B-X", "O"], ["B-X", "O", "O"], ["O"]], target=tags, task="entities")
    assert found.hardest() == [(1, pytest.approx(2 / 3)), (0, 1)]


def test_without_rows_the_error_says_where_to_look():
    with pytest.raises(ValueError, match="PerClassSamples"):
        evaluate(preds=[0, 1], target=[1, 1]).hardest()
    with pytest.raises(ValueError, match="evaluate"):
        PerClassMetrics(3)(PREDS, TARGET).hardest()


def test_the_worst_class_is_the_worst_that_has_a_value():
    for fill in (None, 0, 1):
        scores = Scores.from_matrix([[3, 1, 0], [2, 2, 0], [0, 0, 0]], zero_division=fill)
        assert scores.to_dict(["worst/recall", "worst/fpr"]) == {
            "worst/recall": 0.5,
            "worst/fpr": 0.5,
            "accuracy": 0.625,
        }
    assert scores.exclude(1)["worst/recall"] == 0.75
    assert scores.select(2)["worst/recall"].isnan()
    assert PerClassMetrics(3, ignore_index=0)([0, 1, 2], [1, 1, 2])["worst/f1"] == 2 / 3


def test_the_worst_class_in_groups_in_curves_and_in_torchmetrics():
    scores = PerClassMetrics(2, num_groups=3)([0, 1, 1, 1], [0, 0, 1, 1], group=[0, 0, 0, 1])
    close(scores.by_group("worst/recall"), [0.5, 1, NAN])
    close([scores["group_mean/worst/recall"], scores["worst/group_mean/recall"]], [0.75, 0.5])
    logits, target = torch.randn(50, 4), torch.randint(3, (50,))
    curves = PerClassCurves(4, from_logits=True)(logits, target)
    assert curves["worst/auroc"] == curves.auroc[:3].min()
    assert curves.bounds("worst/auroc")[0] == curves.bounds("auroc")[0][:3].min()
    metric = TorchMetric(PerClassMetrics(4), "worst/recall")
    close(
        metric(logits, target),
        sk.recall_score(target, logits.argmax(1), labels=range(3), average=None).min(),
    )


def test_the_worst_class_has_no_interval_or_test():
    scores, comparison = evaluate(**MASKS), compare(**MASKS, baseline=TARGET)
    for read in (scores.interval, comparison.p_value, lambda x: scores.gate(x, at_least=0.5)):
        with pytest.raises(ValueError, match="Use 'recall'"):
            read("worst/recall")
    close(comparison.change("worst/recall"), scores.recall.min() - 1)
