import enum

import numpy as np
import pandas as pd
import pytest
import torch

from tests.support.helpers import counts_of
from tests.support.memory import peak_bytes
from torch_perclass import PerClassCurves, PerClassMetrics, evaluate


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"num_classes": None}, "needs num_classes or class_names"),
        ({"num_classes": 1}, "task='binary'"),
        ({"num_classes": 0}, "at least 1"),
        ({"num_classes": 3.0}, "expected an integer"),
        ({"num_classes": True}, "expected an integer"),
        ({"class_names": ["a", "b"]}, "2 names; expected 3"),
        ({"class_names": "abc"}, "list of names"),
        ({"class_names": {"a", "b", "c"}}, "in order"),
        ({"class_names": {"a": 0, "b": 1, "c": 2}}, "invert"),
        ({"class_names": {1: "a", 2: "b", 3: "c"}}, "indices 0 to 2"),
        ({"task": "segmentation"}, "expected one of"),
        ({"task": "binary"}, "has 2"),
        ({"ignore_index": [0, 1]}, "expected an integer"),
        ({"top_k": 4}, "1 to 3"),
        ({"top_k": 2, "task": "multilabel"}, "does not apply"),
        ({"threshold": 0.3}, "does not apply"),
        ({"from_logits": True}, "does not apply"),
        ({"num_classes": 2, "task": "binary", "class_dim": 1}, "does not apply"),
        ({"num_classes": 2, "task": "binary", "threshold": [0.1, 0.2]}, "one number"),
        ({"task": "multilabel", "keep_matrix": False}, "does not apply"),
        ({"task": "multilabel", "threshold": [0.5, 0.5]}, "2 values"),
        ({"task": "multilabel", "threshold": -2}, "probability"),
        ({"task": "multilabel", "threshold": float("nan")}, "probability"),
        ({"task": "multilabel", "threshold": "0.5"}, "expected a number"),
        ({"zero_division": "warn"}, "expected None, 0, 1"),
        ({"zero_division": 0.5}, "expected None, 0, 1"),
        ({"on_invalid": "ignore"}, "expected one of"),
        ({"use_weights": [1, 2, 3]}, "True or False"),
        ({"num_groups": 0}, "at least 1"),
        ({"num_classes": 10**6, "keep_matrix": True}, "limit is 8 GiB"),
        ({"num_groups": 10**12}, "limit is 8 GiB"),
    ],
)
def test_wrong_options_are_refused(options, says):
    with pytest.raises((ValueError, TypeError), match=says):
        PerClassMetrics(**{"num_classes": 3} | options)


class Pet(str, enum.Enum):
    CAT = "cat"
    DOG = "dog"


@pytest.mark.parametrize(
    "names", [np.array(["cat", "dog"]), {1: "dog", 0: "cat"}, {"0": "cat", "1": "dog"}, Pet]
)
def test_names_become_plain_strings(device, names):
    stored = PerClassMetrics(class_names=names, device=device).compute().class_names
    assert stored == ("cat", "dog")
    assert {type(name) for name in stored} == {str}


@pytest.mark.parametrize(
    ("classes", "groups", "kept"), [(4096, None, True), (4097, None, False), (1000, 17, False)]
)
def test_the_matrix_is_kept_while_it_fits(classes, groups, kept):
    metric = PerClassMetrics(classes, num_groups=groups, device="meta")
    assert metric._options.keep_matrix is kept


def test_a_million_classes(device):
    metric = PerClassMetrics(10**6, device=device)
    metric.update([5, 999_999, 7], [5, 999_999, 8])
    scores = metric.compute()
    assert counts_of(scores).nbytes < 25e6
    assert scores.macro.f1 == 0.5
    assert scores.worst(1) == [("8", 0)]
    assert "999,980 more" in str(scores)
    for needs_cells in (
        lambda: scores.matrix,
        scores.normalized,
        scores.most_confused,
        lambda: scores.weighted_kappa("linear"),
        lambda: scores.interval("macro/f1"),
    ):
        with pytest.raises(ValueError, match="needs the confusion matrix.* too large"):
            needs_cells()


@pytest.mark.parametrize("classes", [4096, 10**6])
@pytest.mark.parametrize("use_weights", [False, True])
def test_an_update_allocates_by_the_batch_not_by_the_classes(device64, classes, use_weights):
    metric = PerClassMetrics(classes, use_weights=use_weights, device=device64)
    preds, target = torch.randint(classes, (2, 256), device=device64)
    assert peak_bytes(lambda: metric.update(preds, target), device64) < 100_000


def test_a_tuned_threshold_that_is_nan_names_its_label_and_the_fix():
    preds, target = [[0.9, 0.2], [0.1, 0.3]], [[1, 0], [0, 0]]
    options = {"task": "multilabel", "class_names": ["rain", "snow"]}
    tuned = PerClassCurves(**options)(preds, target).best().threshold
    with pytest.raises(ValueError, match=r"the label 'snow' is NaN.*nan_to_num\(0.5\)"):
        PerClassMetrics(**options, threshold=tuned)
    scores = PerClassMetrics(**options, threshold=tuned.nan_to_num(0.5))(preds, target)
    assert scores.accuracy == 1


@pytest.mark.parametrize("hold", [dict, pd.Series])
def test_thresholds_are_read_by_name(hold):
    preds, target = pd.DataFrame({"beach": [0.5], "dog": [0.5]}), [[1, 0]]
    options = {"task": "multilabel", "threshold": hold({"dog": 0.7, "beach": 0.4})}
    assert PerClassMetrics(class_names=["beach", "dog"], **options)(preds, target).accuracy == 1
    assert (
        evaluate(
            preds=preds, target=pd.DataFrame(target, columns=preds.columns), **options
        ).accuracy
        == 1
    )
    by_index = PerClassMetrics(2, task="multilabel", threshold=hold({1: 0.7, 0: 0.4}))
    assert by_index(preds.to_numpy(), target).accuracy == 1


@pytest.mark.parametrize(
    ("threshold", "says"),
    [
        ({"dog": 0.7}, "lacks 1 of the 2 classes, first 'beach'"),
        ({"dog": 0.7, "beach": 0.4, "cat": 0.1}, "keys of threshold.*no class 'cat'"),
        ({"dog": 7, "beach": 0.4}, "the label 'dog' is 7"),
        ({"dog": 0.7, 1: 0.4}, "none twice"),
    ],
)
def test_thresholds_by_name_must_fit_the_labels(threshold, says):
    with pytest.raises(ValueError, match=says):
        PerClassMetrics(class_names=["beach", "dog"], task="multilabel", threshold=threshold)
