"""What `evaluate` makes of values that could mean something else."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as sk

from tests.support.helpers import close
from torch_perclass import compare, entity_mistakes, evaluate


@pytest.mark.parametrize("dtype", [int, bool])
def test_rows_of_0_and_1(dtype):
    target = np.eye(10, dtype=dtype)
    preds = np.roll(target, 1, 1)
    says = r"argmax of both.*task='multilabel'.*task='binary'"
    with pytest.raises(ValueError, match=says):
        evaluate(preds=preds, target=target)
    assert evaluate(preds=preds.argmax(1), target=target.argmax(1)).accuracy == 0
    assert evaluate(preds=preds, target=target, task="multilabel").accuracy == 0
    for meant in ({"task": "binary"}, {"labels": [0, 1]}):
        close(evaluate(preds=preds, target=target, **meant).accuracy, 0.8)


def test_two_columns_of_0_and_1():
    with pytest.raises(ValueError, match="one-hot"):
        evaluate(preds=np.eye(2, dtype=int), target=np.eye(2, dtype=int))


def test_one_image_and_a_table_of_labels_cannot_be_told_apart():
    y, x = np.mgrid[:24, :32]
    target, preds = np.hypot(y - 9, x - 12) < 5, np.hypot(y - 10, x - 12) < 5
    sorted_labels = np.kron(np.eye(3, dtype=int), np.ones((100, 4), int))
    for rows in (target, sorted_labels, target[:, 11:13], target[9:10]):
        with pytest.raises(ValueError, match="task='multilabel'.*task='binary'"):
            evaluate(preds=rows, target=rows)
        assert evaluate(preds=rows, target=rows, task="binary").support[1] == rows.sum()
    expected = sk.f1_score(target.ravel(), preds.ravel())
    close(evaluate(preds=preds, target=target, task="binary").f1[1], expected)


def test_masks_of_1_against_masks_of_255():
    mask = np.array([0, 1, 1, 0])
    for preds, target in ((mask, mask * 255), (mask * 255, mask), (mask > 0, mask * 0 + 255)):
        with pytest.raises(ValueError, match=r"preds > 0 and target > 0.*labels=\[0, 1, 255\]"):
            evaluate(preds=preds, target=target)
        assert evaluate(preds=preds, target=target, labels=[0, 1, 255]).tp[1:].sum() == 0
    with pytest.raises(ValueError, match="both 1 and 255"):
        compare(preds=mask * 255, baseline=mask, target=mask * 255)


def test_one_hot_images_are_refused_and_stacks_of_masks_are_not():
    labels = np.random.default_rng(0).integers(3, size=(2, 4, 5))
    for axis in (1, -1):
        hot = np.moveaxis(np.eye(3, dtype=int)[labels], -1, axis)
        with pytest.raises(ValueError, match="one-hot"):
            evaluate(preds=hot, target=hot)
    for masks in (labels == 1, (labels == 1)[:, None], (labels == 1).reshape(-1, 1)):
        assert evaluate(preds=masks, target=masks).support[1] == masks.sum()


@pytest.mark.parametrize(
    ("classes", "filler"),
    [
        *[([0, 1], -100), ([0, 1, 2], -1), ([0, 900], -1)],
        *[([0, 1], 255), ([0, 15], 255), ([3, 4, 149], 255)],
        *[(["a", "b"], "-100"), (["a", "b"], "-1"), (["0", "1"], "-100.0")],
        *[(["0", "1", "2"], "-1"), (["0", "1", "2"], "255")],
    ],
)
def test_a_value_that_marks_unlabelled_samples(classes, filler):
    target, kept = [*classes, filler], [1] * len(classes) + [0]
    for last in (classes[0], filler):  # whatever the model predicts
        with pytest.raises(ValueError, match=f"ignore_index={filler!r}.*labels="):
            evaluate(preds=[*classes, last], target=target)
    arguments = {"preds": [*classes, classes[0]], "target": target}
    assert evaluate(**arguments, ignore_index=filler).accuracy == 1
    assert evaluate(**arguments, mask=kept).accuracy == 1
    close(evaluate(**arguments, labels=target).accuracy, np.mean(kept))


def test_a_second_value_that_marks_unlabelled_samples():
    with pytest.raises(ValueError, match="holds -100.*with a mask"):
        evaluate(preds=[0, 1, 0, 0], target=[0, 1, 9, -100], ignore_index=9)


@pytest.mark.parametrize(
    ("preds", "target"),
    [
        ([1, 1], [-1, 1]),
        ([0, 0], [0, 255]),
        ([-1, 0, 0], [-1, 0, 1]),
        ([0, 0, 0], [-1, 0, 1]),
        ([0, 0, 0, 0, 0], [-2, -1, 0, 1, 2]),
        ([0, 0, 0], [0, 255, 128]),
        ([0, 0, 0], [0, 85, 255]),
        ([0, 0, 0, 0], [0, 29, 76, 255]),
        (["0", "0", "0"], ["-1", "0", "+1"]),
        (["0", "0"], ["0", "255"]),
        ([0] * 256, range(256)),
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
    comparison = compare(**models, target=target, group=[9, 4, 4])
    assert comparison.class_names == tuple("abcd")
    new, old = (sk.confusion_matrix(target, x, labels=list("abcd")) for x in models.values())
    close(comparison.change("tp"), np.diag(new - old))
    assert repr(comparison).endswith("2 groups>")

    comparison = compare(preds=[0, 1, 1], baseline=np.eye(4)[:3], target=[0, 1, 1])
    assert comparison.change("tp").tolist() == [0, 1, 0, 0]

    models = {"preds": [0.1, 0.9], "baseline": [0.9, 0.1]}
    assert compare(**models, target=[-1, 1], task="binary", curves=True).change("auroc") == 1


def test_binary_pairs_whose_target_is_not_one_hot_are_samples():
    pairs = [[1, 1], [0, 0]] * 4
    assert evaluate(preds=pairs, target=pairs, task="binary").num_samples == 16


@pytest.mark.parametrize("name", ["cifar10", "imagenet", "imdb", "mnist"])
def test_real_predictions_are_not_refused(data, name):
    stored = np.load(data / "predictions" / f"{name}.npz")
    target, preds = stored["target"], stored["preds"]
    labels = preds.argmax(1) if preds.ndim > 1 else preds.round()
    for rows in (slice(None), slice(300)):
        scores = evaluate(preds=labels[rows], target=target[rows])
        close(scores.accuracy, sk.accuracy_score(target[rows], labels[rows]))


def test_real_multi_hot_rows(data):
    stored = np.load(data / "predictions" / "audioset.npz")
    target, preds = stored["target"][:500], stored["preds"][:500]
    with pytest.raises(ValueError, match="task='multilabel'"):
        evaluate(preds=preds, target=target)
    scores = evaluate(preds=preds, target=target, task="multilabel")
    close(scores.accuracy, sk.accuracy_score(target, preds))


GRADES = ["low", "medium", "high"]
TRUE, PREDICTED = GRADES * 2, ["low", "high", "high", "medium", "medium", "high"]


def test_only_classes_that_were_sorted_as_text_have_no_weighted_kappa():
    arrays = {"preds": PREDICTED, "target": TRUE}
    slices = evaluate(**arrays, slice_by=list("aaabbb"))
    for scores in (evaluate(**arrays), slices.overall, slices["a"]):
        with pytest.raises(ValueError, match="labels="):
            scores.weighted_kappa("quadratic")
    for groups in (None, range(6)):
        with pytest.raises(ValueError, match="labels="):
            compare(**arrays, baseline=TRUE, group=groups).change("quadratic_kappa")

    expected = sk.cohen_kappa_score(TRUE, PREDICTED, labels=GRADES, weights="quadratic")
    for told in (
        {"labels": GRADES},
        {"target": pd.Categorical(TRUE, GRADES, ordered=True)},
        {"preds": pd.get_dummies(PREDICTED, dtype=float)[GRADES]},
    ):
        close(evaluate(**arrays | told).weighted_kappa("quadratic"), expected)


def test_compare_takes_integer_ratings_as_scores():
    rng = np.random.default_rng(0)
    target = rng.integers(2, size=200)
    new, old = rng.integers(8, size=200) + 3 * target, rng.integers(10, size=200) + target
    options = {"target": target, "task": "binary", "curves": True, "score_range": (0, 11)}
    comparison = compare(preds=new, baseline=old, **options)
    expected = sk.roc_auc_score(target, new) - sk.roc_auc_score(target, old)
    close(comparison.change("auroc"), expected)
    with pytest.raises(ValueError, match="missing"):
        compare(preds=[None, *new[1:].tolist()], baseline=old, **options)


@pytest.mark.parametrize(
    ("option", "says"),
    [
        ({"ignore_idx": None}, "'ignore_idx'. Did you mean 'ignore_index'"),
        ({"process_group": None}, "never sums over ranks"),
        ({"sync_on_compute": True}, "never sums over ranks"),
        ({"unordered": True}, "'unordered'"),
    ],
)
def test_a_keyword_that_would_be_ignored(option, says):
    arrays = {"preds": [["O", "B-PER"]], "target": [["O", "B-PER"]], "task": "entities"}
    for call, more in ((evaluate, {}), (entity_mistakes, {}), (compare, {"baseline": [["O"] * 2]})):
        with pytest.raises(TypeError, match=f"{call.__name__}.*{says}"):
            call(**arrays, **more, **option)


def test_an_option_that_is_none_has_its_default():
    arrays = {"preds": [0, 1], "target": [0, 1], "labels": None, "group_names": None}
    assert evaluate(**arrays, group=[4, 2]).group_names == ("2", "4")
    assert compare(**arrays, baseline=[0, 0], bins=None).change("accuracy") == 0.5
    with pytest.raises(TypeError, match=r"'bins'.*curves=True"):
        compare(**arrays, baseline=[0, 0], bins=256)
