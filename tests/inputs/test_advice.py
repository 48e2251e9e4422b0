"""Each test follows the advice of a message, and checks the number that it leads to."""

import re

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn import metrics as sk

from tests.support.helpers import INF, NAN, close, count
from torch_perclass import InvalidInputError, PerClassMetrics

T = torch.tensor


def scores(*arguments, **keywords):
    return count("cpu", *arguments, **keywords)


def refusal(says, *arguments, **keywords):
    with pytest.raises((ValueError, TypeError), match=says) as caught:
        scores(*arguments, **keywords)
    return str(caught.value)


@pytest.mark.parametrize("options", [{"classes": 2}, {"task": "binary"}])
@pytest.mark.parametrize("values", [(0, 255), (-1, 1)])
def test_two_classes_with_other_values(values, options):
    target, finds_nothing = T(values)[[0, 0, 1]], T([0, 0, 0])
    message = refusal("as in labels=.*ignore_index: that drops", finds_nothing, target, **options)
    assert "start at 1" not in message
    options = options | {"labels": (labels := eval(re.search(r"labels=(\[.*?\])", message)[1]))}
    close(scores(T(labels)[finds_nothing], target, **options).iou, [2 / 3, 0])
    if values[0]:
        refusal(r"torch.tensor\(labels\)\[preds\]", finds_nothing, target, **options)


def test_multilabel_with_other_values():
    target = T([[0, 255], [255, 255]])
    refusal("pass target == 255", [[0, 0], [1, 0]], target, 2, task="multilabel")
    close(scores([[0, 0], [1, 0]], target == 255, 2, task="multilabel").recall, [1, 0])


def test_labels_that_start_at_1():
    preds, target = T([1, 2, 2]), T([1, 2, 3])
    refusal(r"labels=range\(1, 4\)", preds, target, 3)
    close(scores(preds, target, 3, labels=range(1, 4)).matrix, sk.confusion_matrix(target, preds))
    assert "start at 1" not in refusal("ignore_index", preds, T([1, 2, 255]), 3)
    assert scores(preds, [1, 2, 255], 3, ignore_index=255).accuracy == 1


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64])
def test_one_hot_preds(dtype):
    preds, target = torch.eye(3, dtype=dtype)[[0, 1, 1]], torch.eye(3, dtype=dtype)
    with pytest.raises(InvalidInputError, match=r"preds.float\(\).*task='multilabel'"):
        scores(preds, target, 3)
    refusal(r"preds.float\(\)", preds, [0, 1, 2], 3)
    for given in (target, [0, 1, 2]):
        close(scores(preds.float(), given, 3).recall, [1, 1, 0])
    close(scores(preds, target, 3, task="multilabel").recall, [1, 1, 0])


def test_one_probability_per_pixel():
    preds, target = torch.full((1, 3, 3), 0.9), torch.ones(1, 3, 3)
    refusal("task='binary'.*whole numbers, pass preds.long", preds, target, 2)
    assert scores(preds, target, task="binary").accuracy == 1
    refusal('task="binary".*from_logits', [2.5, -0.5], [1, 0], 2)
    assert scores([2.5, -0.5], [1, 0], task="binary", from_logits=True).accuracy == 1


def test_log_probabilities():
    preds = T([0.9, 0.2]).log()
    refusal(r"log-probabilities, pass preds.exp\(\)", preds, [1, 0], task="binary")
    assert scores(preds.exp(), [1, 0], task="binary").accuracy == 1


def test_soft_binary_targets_beside_missing_and_ignored_ones():
    target, options = T([0.9, NAN, -100]), {"task": "binary", "ignore_index": -100}
    refusal(r"with a mask.*target.round\(\)", [1, 1, 1], target, **options)
    assert scores([1, 1, 1], target.round(), mask=~target.isnan(), **options).accuracy == 1


def test_a_model_that_abstains():
    preds, target = T([0, -1, 1, -1]), [0, 0, 1, 1]
    refusal("a class of its own and select", preds, target, 3)
    assert scores(preds % 3, target, 3).select([0, 1]).macro.recall == 0.5


def test_an_additive_attention_mask():
    mask = T([0, -INF])
    refusal("mask == 0", [1, 0], [1, 1], 2, mask=mask)
    assert scores([1, 0], [1, 1], 2, mask=mask == 0).accuracy == 1


def test_masked_arrays():
    target = np.ma.array([1, 0], mask=[False, True])
    refusal("mask=~target.mask", [1, 1], target, 2)
    assert scores([1, 1], target.data, 2, mask=~target.mask).accuracy == 1
    mask = np.ma.array([False, True], mask=[False, True])
    refusal(r"filled\(False\)", [1, 1], [1, 0], 2, mask=mask)
    assert scores([1, 1], [1, 0], 2, mask=mask.filled(False)).num_samples == 0


@pytest.mark.parametrize("sparse", [scipy.sparse.eye(2).tocsr(), torch.eye(2).to_sparse()])
def test_sparse_input(sparse):
    message = refusal("target is sparse", np.eye(2), sparse, 2, task="multilabel")
    dense = getattr(sparse, re.search(r"\.(\w+)\(\)", message)[1])()
    assert scores(np.eye(2), dense, 2, task="multilabel").accuracy == 1


def test_rows_of_unequal_length():
    preds, target, metric = [[0, 1], [1]], [[0, 1], [0]], PerClassMetrics(3)
    refusal("pad them and mask", preds, target, 3)
    for row in zip(preds, target, strict=True):
        metric.update(*row)
    assert metric.compute() == scores([[0, 1], [1, 0]], [[0, 1], [0, 0]], 3, mask=[[1, 1], [1, 0]])


def test_string_groups():
    refusal("group_names=", [0, 1], [0, 0], 2, group=["a", "b"], num_groups=2)
    by_group = scores([0, 1], [0, 0], 2, group=["a", "b"], group_names=["a", "b"])
    assert by_group.by_group("accuracy").tolist() == [1, 0]


def test_several_ignored_values():
    target, values = T([0, 1, 254, 255]), [254, 255]
    message = refusal("mask=", [0, 1, 0, 0], target, 2, ignore_index=values)
    mask = eval(re.search(r"mask=(.*) to update", message)[1])
    assert scores([0, 1, 0, 0], target, 2, mask=mask).tp.tolist() == [1, 1]


def test_an_interval_with_weights_stays_that_of_the_weighted_score():
    preds, target = [0, 1] * 200, [0] * 400
    with pytest.raises(ValueError, match="Count with a group for each"):
        scores(preds, target, 2, weight=[9, 1] * 200).interval("accuracy")
    grouped = scores(preds, target, 2, weight=[9, 1] * 200, group=range(400), num_groups=400)
    low, high = grouped.interval("accuracy", resample="groups")
    assert 0.85 < low < 0.9 < high
