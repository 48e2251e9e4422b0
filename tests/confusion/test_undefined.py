"""Values that are 0/0 by the model's own fault, and scores that need an order of the classes."""

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.support.helpers import NAN, close
from torch_perclass import PerClassMetrics, Scores, compare, evaluate

MISSED = [[5, 0, 0], [3, 0, 0], [0, 0, 0]]


def test_a_class_that_is_all_missed_has_a_precision_of_0():
    scores = Scores.from_matrix(MISSED)
    close(scores.precision, [5 / 8, 0, NAN])
    close(scores.npv, [0, 5 / 8, 1])
    close(scores.ppv_at_prevalence(0.1), [0.1, 0, NAN])
    close(scores.interval("precision/1"), [0, 1])
    assert scores.worst(1, by="precision") == [("1", 0)]
    for given in (1, NAN):
        close(Scores.from_matrix(MISSED, zero_division=given)["precision/1"], given)


def test_missed_images_lower_the_mean_precision():
    target = np.tile([0, 1, 1], (10, 1))
    scores = evaluate(
        preds=target * (np.arange(10) == 0)[:, None], target=target, group=range(10), task="binary"
    )
    close(scores["group_mean/precision/1"], 0.1)
    worst = scores.slice_by({group: group == 0 for group in range(10)}).worst(1, "precision/1")
    assert worst == [("0", 0)]


def test_labels_that_occur_on_neither_side_stay_out_of_averages():
    target = np.eye(10, dtype=int)[np.arange(60) % 6]
    arrays = {"preds": target, "target": target, "task": "multilabel"}
    scores = evaluate(**arrays)
    close([scores.macro.f1, scores.macro.precision, scores.exclude(0).macro.recall], [1, 1, 1])
    expected = sk.f1_score(target, target, average="macro", zero_division=0)
    close(evaluate(**arrays, zero_division=0).macro.f1, expected)
    close(scores.select(range(10)).macro.f1, expected)
    wrong = np.roll(target[:, :6], 1, 1) @ np.eye(6, 10, dtype=int)
    close(
        evaluate(**arrays | {"preds": wrong}).macro.binary_accuracy,
        1 - sk.hamming_loss(target, wrong),
    )
    close(evaluate(preds=0 * target, target=0 * target, task="multilabel").macro.f1, 0)


def test_one_stray_label_does_not_decide_which_model_is_better():
    target = np.eye(4, dtype=int)[np.arange(600) % 3]
    new, old = target.copy(), target.copy()
    old[:12, 3], new[:60] = 1, 0
    comparison = compare(preds=new, baseline=old, target=target, task="multilabel")
    assert comparison.change("macro/f1") > 0
    assert str(comparison).startswith("The new model is worse")


@pytest.mark.parametrize("over", ["true", "pred", "all"])
def test_shares_are_of_the_whole_matrix(over):
    matrix = np.array([[50, 3, 1], [8, 2, 0], [5, 0, 5]])
    whole = Scores.from_matrix(matrix)
    close(whole.exclude(0).normalized(over), whole.normalized(over)[1:, 1:])
    close(whole.exclude(0).normalized().diagonal(), [0.2, 0.5])


GRADES = np.random.default_rng(0).integers(3, size=(2, 300))
GRADES[1, :200] = GRADES[0, :200]


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
def test_integer_labels_keep_their_distances(weights):
    preds, target = np.array([0, 1, 4])[GRADES]
    expected, name = (
        sk.cohen_kappa_score(preds, target, labels=range(5), weights=weights),
        f"{weights}_kappa",
    )
    scores = evaluate(preds=preds, target=target)
    close(scores[name], expected)
    low, high = scores.interval(name)
    assert low < expected < high
    close(compare(preds=preds, baseline=target, target=target).change(name), expected - 1)
    close(evaluate(preds=preds, target=target, group=np.arange(300) % 9)[name], expected)


def test_text_that_was_sorted_is_no_scale():
    order = ["low", "medium", "high"]
    preds, target = np.array(order)[GRADES]
    found = evaluate(preds=preds, target=target)
    for each in (found, found + found, Scores.from_json(found.to_json())):
        with pytest.raises(ValueError, match="labels="):
            each.weighted_kappa("quadratic")
    told = evaluate(preds=preds, target=target, labels=order)
    close(told.weighted_kappa("quadratic"), sk.cohen_kappa_score(*GRADES, weights="quadratic"))
    assert found == evaluate(preds=preds, target=target, labels=sorted(order))


def test_classes_that_were_merged_out_of_order_are_no_scale():
    scores = PerClassMetrics(4)(GRADES[0] + np.arange(300) % 2, GRADES[1] + np.arange(300) % 2)
    with pytest.raises(ValueError, match="list every class"):
        scores.merge_classes({"severe": [2, 3]}).weighted_kappa("linear")
    merged = scores.merge_classes({"none": 0, "mild": 1, "severe": [2, 3]})
    expected = sk.cohen_kappa_score(*(GRADES + np.arange(300) % 2).clip(max=2), weights="linear")
    close(merged.weighted_kappa("linear"), expected)
