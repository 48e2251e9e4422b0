"""Users' own labels and group names, and `evaluate`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from sklearn import datasets, linear_model
from sklearn import metrics as sk

from tests.support.helpers import NAN, SIGNED, UNSIGNED, close, counted_by_torch, counts_of
from tests.support.problems import problems, with_own_labels
from torch_perclass import (
    InvalidInputError,
    PerClassCurves,
    PerClassMetrics,
    Scores,
    evaluate,
)


@settings(max_examples=150)
@given(problems())
def test_any_labels_count_as_their_indices_do(device, problem):
    own, expected = with_own_labels(problem), counts_of(problem.scores(device))
    close(counts_of(own.scores(device)), expected)
    close(counts_of(counted_by_torch(own.metric(device), **own.rows(..., device))), expected)


@pytest.mark.parametrize("labels", [[3, 7, 11], [-1, 1], [255, 0], ["b", "a", "猫"]], ids=str)
def test_scikit_learns_matrix_with_no_encoder(device, labels):
    preds, target = np.random.default_rng(0).choice(labels, (2, 200))
    scores = PerClassMetrics(labels=labels, device=device)(preds, target)
    close(scores.matrix, sk.confusion_matrix(target, preds, labels=labels))
    assert scores.class_names == tuple(map(str, labels))
    close(evaluate(preds=preds, target=target).matrix, sk.confusion_matrix(target, preds))
    assert Scores.from_json(scores.to_json()) == pickle.loads(pickle.dumps(scores)) == scores


def test_a_scikit_learn_classifier_with_string_labels():
    iris = datasets.load_iris()
    inputs, y = iris.data[:, :2], iris.target_names[iris.target]
    model = linear_model.LogisticRegression().fit(inputs, y)
    scores = evaluate(preds=model.predict(inputs), target=y)
    close(scores.sensitivity, sk.recall_score(y, model.predict(inputs), average=None))
    others = [sk.recall_score(y != c, model.predict(inputs) != c) for c in model.classes_]
    close(scores.specificity, others)

    probabilities = model.predict_proba(inputs)
    assert evaluate(preds=probabilities, target=y, labels=model.classes_) == scores
    with pytest.raises(ValueError, match="labels=model.classes_"):
        evaluate(preds=probabilities, target=y)
    curves = PerClassCurves(labels=model.classes_)(probabilities, y)
    close(curves.macro.auroc, sk.roc_auc_score(y, probabilities, multi_class="ovr"), 1e-3)


@pytest.mark.parametrize(
    "hold",
    [
        *(list, tuple, np.array, pd.Series, pd.Categorical, pd.Index, pd.DataFrame),
        lambda x: np.array(x, object),
        lambda x: np.array(x, "S"),
        lambda x: pd.Series(x, dtype="string"),
        lambda x: pd.Series(x, dtype="category"),
    ],
)
@pytest.mark.parametrize("option", ["labels", "class_names", None])
def test_strings_however_they_are_held(hold, option):
    batch = {
        "preds": hold(["a", "b", "b"]),
        "target": hold(["a", "a", "b"]),
        "group": hold(["y", "x", "y"]),
    }
    options = {option: ["a", "b"], "group_names": ["x", "y"]} if option else {}
    scores = evaluate(**batch, **options)
    assert scores.matrix.tolist() == [[1, 1], [0, 1]]
    assert scores.groups["y"].accuracy == scores.groups[1].accuracy == 1
    assert (scores.class_names, scores.group_names) == (("a", "b"), ("x", "y"))


@pytest.mark.parametrize("dtype", [*SIGNED, *UNSIGNED, torch.float16, torch.float32], ids=str)
def test_no_value_wraps_into_a_label(device, dtype):
    given = torch.tensor([-1, 1, 0, 2]).to(dtype)
    scores = PerClassMetrics(labels=[-1, 1], on_invalid="skip", device=device)([1] * 4, given)
    assert scores.support.tolist() == [dtype not in UNSIGNED, 1]


def test_ignore_index_is_compared_with_the_raw_value(device):
    def result(ignore):
        return PerClassMetrics(labels=[1, 2, 3], ignore_index=ignore, device=device)

    assert result(0)([1, 1, 2], [0, 1, 2]).tp.tolist() == [1, 1, 0]
    assert result(1)([1, 1, 2], [1, 2, 2]).macro.precision == 1
    with pytest.raises(InvalidInputError):
        PerClassMetrics(labels=[1, 2, 3], ignore_index=0)([1], [-2])
    for ignore in ("?", "-100", -100):
        metric = PerClassMetrics(labels=["a", "b"], ignore_index=ignore, device=device)
        scores = metric(["a", "zebra"], ["a", ignore])
        assert (scores.num_samples, scores.num_ignored) == (1, 1)
        assert metric.merge_state(Scores.from_json(scores.to_json())).compute().num_ignored == 2


def test_binary_labels_are_negative_then_positive(device):
    options = {"task": "binary", "labels": ["well", "ill"], "device": device}
    assert PerClassMetrics(**options)([0.9, 0.2], ["ill", "well"]).accuracy == 1
    curves = PerClassCurves(**options)([0.9, 0.2], ["ill", "well"])
    assert (curves.auroc, curves.class_names) == (1, ("ill",))
    assert (
        PerClassCurves(task="binary", labels=[1, -1], device=device)([0.9, 0.2], [-1, 1]).auroc == 1
    )


def test_names_beside_integer_labels():
    metric = PerClassMetrics(labels=[0, 255], class_names=["sky", "road"])
    scores = metric(["road", "sky"], [255, 255])
    assert scores.matrix.tolist() == [[0, 0], [1, 1]]
    assert scores.select("255") == scores.select("road") == scores.select(1)
    with pytest.raises(ValueError, match="'1' or '2'"):
        PerClassMetrics(labels=[1, 2])([1], [1]).select(1)


def test_labels_compile_once(device):
    metric, batch = (
        PerClassMetrics(labels=[9, -1], device=device),
        torch.tensor([9, -1, -1], device=device),
    )
    torch.compiler.reset()
    update = torch.compile(metric.update, fullgraph=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        update(batch, batch)
        update(batch, batch)
    assert metric.compute().tp.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("options", "batch", "says"),
    [
        (
            {"labels": [3, 7]},
            ([3, 3], [7, 5]),
            r"target outside the labels 3, 7 \(first at \[1\]: 5\)",
        ),
        ({"labels": [3, 7]}, ([3, 3], [7, 3.5]), r"the labels 3, 7 \(first at \[1\]: 3.5\)"),
        ({"labels": ["a", "b"]}, (["a", "B"], ["a", "a"]), r"labels 'a', 'b'.*\[1\]: 'B'"),
        ({"class_names": ["a", "b"]}, ([0, 0], ["a", "a "]), r"labels 'a', 'b'.*'a '.*class_names"),
        ({"labels": ["a", "b"]}, (["a", "a"], ["a", None]), r"\[1\]: missing"),
        ({"labels": ["a", "b"]}, (["a", "a"], pd.Series(["a", NAN])), r"\[1\]: missing"),
        ({"labels": ["1", "2"]}, ([1], ["1"]), "preds holds numbers.*class_names"),
        ({"class_names": ["a", "a"]}, (["a"], ["a"]), "unique class_names"),
        ({"labels": [1, 1]}, (), "none twice"),
        ({"labels": [1, "a"]}, (), "only strings"),
        ({"labels": [0.5, 1]}, (), "whole numbers"),
        ({"labels": {1, 2}}, (), "in class order"),
        ({"labels": [1, 2], "num_classes": 3}, (), "labels has 2 values"),
        ({"labels": [1, 2], "class_names": ["a"]}, (), "one per label"),
        ({"labels": [1, 2], "task": "multilabel"}, (), "does not apply"),
        ({"num_classes": 2, "group_names": ["a", "a"]}, (), "none twice"),
        ({"num_classes": 2, "group_names": ["a"], "num_groups": 2}, (), "one per group"),
    ],
)
def test_refusals(options, batch, says):
    with pytest.raises((ValueError, TypeError), match=says):
        PerClassMetrics(**options).update(*batch)


def test_an_unknown_name_is_invalid_only_where_it_counts(device):
    metric = PerClassMetrics(
        labels=["a", "b"], group_names=["x"], on_invalid="defer", device=device
    )
    metric.update(["a", "?"], ["a", "?"], group=["x", "?"], mask=[True, False])
    assert metric.compute().num_samples == 1
    metric.update(["a"], ["a"], group="z")
    with pytest.raises(InvalidInputError, match="not one of 'x'"):
        metric.compute()


def test_labels_and_names_are_checked_in_merges_and_checkpoints():
    metric = PerClassMetrics(labels=[3, 7], class_names=["a", "b"], group_names=["x"]).persistent()
    metric.update([3], [3], group="x")
    for name, other in (("labels", [7, 3]), ("group_names", ["y"])):
        options = {"labels": [3, 7], "class_names": ["a", "b"], "group_names": ["x"], name: other}
        with pytest.raises(ValueError, match=name):
            PerClassMetrics(**options).merge_state(metric)
        with pytest.raises(RuntimeError, match=name):
            PerClassMetrics(**options).load_state_dict(metric.state_dict())


@pytest.mark.parametrize(
    ("arguments", "names", "support"),
    [
        ({"preds": torch.eye(3)[[0, 0]], "target": [0, 1]}, "0 1 2", [1, 1, 0]),
        (
            {"preds": torch.zeros(1, 2, 4), "target": [[0, 3]], "class_dim": -1},
            "0 1 2 3",
            [1, 0, 0, 1],
        ),
        (
            {"preds": [[0.9, 0.1, 0.9]], "target": [[1, 0, 0]], "task": "multilabel"},
            "0 1 2",
            [1, 0, 0],
        ),
        ({"preds": [0.9, 0.1], "target": [1, -1], "task": "binary"}, "-1 1", [1, 1]),
        ({"preds": [1, 1], "target": [1, 1]}, "0 1", [0, 2]),
        ({"preds": [True, False], "target": [True, True]}, "0 1", [0, 2]),
        ({"preds": [5.0, 9.0], "target": [2.0, 5.0]}, "2 5 9", [1, 1, 0]),
        ({"preds": [4, 5, 6], "target": [4, 5, 255], "ignore_index": 255}, "4 5", [1, 1]),
        ({"preds": [4, 5, 6], "target": [4, 5, 7], "mask": [1, 1, 0]}, "4 5", [1, 1]),
        (
            {"preds": ["a", "b"], "target": ["a", "c"], "sample_weight": [2, 0.5]},
            "a b c",
            [2, 0, 0.5],
        ),
        ({"preds": ["a", "b", "c"], "target": ["a", "b", "?"], "ignore_index": "?"}, "a b", [1, 1]),
        ({"preds": [0, 2], "target": [0, 2], "num_classes": 4}, "0 1 2 3", [1, 0, 1, 0]),
        ({"preds": [], "target": []}, "0 1", [0, 0]),
    ],
)
def test_evaluate_finds_the_classes(arguments, names, support):
    scores = evaluate(**arguments)
    assert (scores.class_names, scores.support.tolist()) == (tuple(names.split()), support)


def test_evaluate_finds_the_groups():
    scores = evaluate(preds=[0, 1, 1], target=[0, 0, 1], group=[1007, 1, 1007])
    assert scores.group_names == ("1", "1007")
    assert scores.groups["1007"].accuracy == 1
    assert [group.num_samples for group in scores.groups] == [1, 2]
    with pytest.raises(ValueError, match="'1' or '1007'"):
        scores.groups[1]
    assert scores.groups[-1] == next(reversed(scores.groups)) == scores.groups["1007"]
    with pytest.raises(ValueError, match="no group 'x'"):
        scores.groups["x"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"preds": [0.2, 0.7], "target": [0, 1]}, 'task="binary"'),
        ({"preds": torch.eye(3), "target": [3, 7, 11]}, "labels="),
        ({"preds": torch.eye(3), "target": ["a", "b", "b"]}, "expected 3"),
        ({"preds": ["a"], "target": ["a"]}, "expected 2"),
        ({"preds": [0, 1], "target": ["a", "b"]}, "class_names"),
        ({"preds": [0, 1], "target": [0, 1], "group": [3, NAN]}, "group that is missing"),
        ({"preds": [0, 1, 1], "target": [0, 1]}, "shape"),
    ],
)
def test_evaluate_does_not_guess_further(arguments, says):
    with pytest.raises((ValueError, TypeError), match=says):
        evaluate(**arguments)
