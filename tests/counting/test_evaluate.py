"""What `evaluate` makes of values that could mean something else."""

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from tests.support.helpers import close
from torch_perclass import AmbiguousInputWarning, PerClassCurves, PerClassMetrics, evaluate
from torch_perclass._metrics.whole_arrays import WholeArrays


@pytest.mark.parametrize("dtype", [int, bool])
def test_rows_of_0_and_1(dtype):
    target = np.eye(10, dtype=dtype)
    preds = np.roll(target, 1, 1)
    says = r"argmax of both.*task='multilabel'.*task='binary' or labels=\[0, 1\]"
    with pytest.warns(AmbiguousInputWarning, match=says):
        close(evaluate(preds=preds, target=target).accuracy, 0.8)
    assert evaluate(preds=preds.argmax(1), target=target.argmax(1)).accuracy == 0
    assert evaluate(preds=preds, target=target, task="multilabel").accuracy == 0
    for meant in ({"task": "binary"}, {"labels": [0, 1]}):
        close(evaluate(preds=preds, target=target, **meant).accuracy, 0.8)


def test_two_columns_of_0_and_1_get_one_warning():
    with pytest.warns(AmbiguousInputWarning, match="one-hot.*multilabel") as caught:
        evaluate(preds=np.eye(2, dtype=int), target=np.eye(2, dtype=int))
    assert len(caught) == 1


def test_one_hot_images_warn_and_stacks_of_masks_do_not():
    labels = np.random.default_rng(0).integers(3, size=(2, 4, 5))
    for axis in (1, -1):
        hot = np.moveaxis(np.eye(3, dtype=int)[labels], -1, axis)
        with pytest.warns(AmbiguousInputWarning, match="one-hot"):
            evaluate(preds=hot, target=hot)
    for masks in (labels == 1, (labels == 1)[:, None], (labels == 1).reshape(-1, 1)):
        assert evaluate(preds=masks, target=masks).support[1] == masks.sum()


@pytest.mark.parametrize(
    ("classes", "filler"), [([0, 1], -100), ([0, 1], -1), ([0, 3], 255), (["a", "b"], -100)]
)
def test_a_value_that_marks_unlabelled_samples(classes, filler):
    arguments = {"preds": [*classes, classes[0]], "target": [*classes, filler]}
    with pytest.warns(AmbiguousInputWarning, match=f"ignore_index={filler}.*labels="):
        scores = evaluate(**arguments)
    close(scores.accuracy, 2 / 3)
    assert evaluate(**arguments, ignore_index=filler).accuracy == 1
    assert evaluate(**arguments, mask=[1, 1, 0]).accuracy == 1
    labels = list(map(type(classes[0]), scores.class_names))
    assert evaluate(**arguments, labels=labels) == scores


def test_a_second_value_that_marks_unlabelled_samples():
    with pytest.warns(AmbiguousInputWarning, match="holds -100.*with a mask"):
        evaluate(preds=[0, 1, 0, 0], target=[0, 1, 9, -100], ignore_index=9)


@pytest.mark.parametrize(
    ("preds", "target"),
    [
        ([1, 1], [-1, 1]),
        ([0, 0], [0, 255]),
        ([-1, 0, 0], [-1, 0, 1]),
        ([0, 128, 255], [0, 255, 128]),
        ([0, 1, 900], [0, 255, 900]),
    ],
)
def test_the_same_values_as_ordinary_classes(preds, target):
    close(evaluate(preds=preds, target=target).matrix, sk.confusion_matrix(target, preds))


def test_a_mask_may_lack_the_targets_axis_of_size_1():
    target, mask = torch.tensor([[[[3, 7, 9]] * 4]]), torch.tensor([[[1, 1, 0]] * 4])
    assert evaluate(preds=target[:, 0], target=target, mask=mask).support.tolist() == [4, 4]


def test_several_models_get_the_same_classes_and_groups():
    target, models = ["a", "b", "b"], {"preds": ["a", "b", "c"], "baseline": ["a", "d", "a"]}
    results = WholeArrays.read(models, target, None, None, [9, 4, 4], {}).count(PerClassMetrics)
    for name, preds in models.items():
        close(results[name].matrix, sk.confusion_matrix(target, preds, labels=list("abcd")))
        assert results[name].group_names == ("4", "9")

    models = {"preds": [0, 1, 1], "baseline": np.eye(4)[:3]}
    results = WholeArrays.read(models, [0, 1, 1], None, None, None, {}).count(PerClassMetrics)
    assert [result.tp.tolist() for result in results.values()] == [[1, 2, 0, 0], [1, 1, 0, 0]]

    models = {"preds": [0.1, 0.9], "baseline": [0.9, 0.1]}
    arrays = WholeArrays.read(models, [-1, 1], None, None, None, {"task": "binary"})
    assert [curves.auroc for curves in arrays.count(PerClassCurves).values()] == [1, 0]


@pytest.mark.parametrize("name", ["cifar10", "imagenet", "imdb", "mnist"])
def test_real_predictions_give_no_warning(data, name):
    stored = np.load(data / "predictions" / f"{name}.npz")
    target, preds = stored["target"], stored["preds"]
    labels = preds.argmax(1) if preds.ndim > 1 else preds.round()
    for rows in (slice(None), slice(300)):
        scores = evaluate(preds=labels[rows], target=target[rows])
        close(scores.accuracy, sk.accuracy_score(target[rows], labels[rows]))


def test_real_multi_hot_rows(data):
    stored = np.load(data / "predictions" / "audioset.npz")
    target, preds = stored["target"][:500], stored["preds"][:500]
    with pytest.warns(AmbiguousInputWarning, match="task='multilabel'"):
        evaluate(preds=preds, target=target)
    scores = evaluate(preds=preds, target=target, task="multilabel")
    close(scores.accuracy, sk.accuracy_score(target, preds))
