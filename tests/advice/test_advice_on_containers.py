"""Following each message about what holds the values, or how many there are, gives the number."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch

from tests.advice.following import advice, follow
from tests.support.helpers import NAN
from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples, Scores, evaluate

M, T = PerClassMetrics, torch.tensor
PREDS, TARGET = T([0, 1, 1, 2]), T([0, 1, 2, 2])
SCORES = torch.eye(3)[PREDS]
TIMES = np.array([1, 1, 2, 2], "datetime64[ns]")
TRUE, PREDICTED = pd.Series(["a", "a", "b", "b"]), pd.Series(["a", "b", "b", None])
LABELS = ["beach", "dog"]


def accuracy(preds=PREDS, target=TARGET, **keywords):
    return M(3, use_weights="sample_weight" in keywords)(preds, target, **keywords).accuracy


def by_time(times):
    return evaluate(preds=PREDS, target=TARGET, group=times).by_group("accuracy")


def prototype(make, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # torch says that its API may change
        return make(*arguments)


def nested(values):
    return prototype(torch.nested.nested_tensor, list(values.split([1, 3])))


def part_by_part(preds, target):
    metric = M(3)
    for part in zip(preds.unbind(), target.unbind(), strict=True):
        metric.update(*part)
    return metric.compute().accuracy


def masked(values):
    return prototype(torch.masked.masked_tensor, values, T([True, False, True, False]))


def found(threshold):
    metric = M(class_names=LABELS, task="multilabel", threshold=threshold)
    return metric([[0.6, 0.6]], [[1, 1]]).tp


def names(class_names):
    return M(class_names=class_names).compute().class_names


def wrong_sample(index, length):
    metric = PerClassSamples(3, num_samples=length)
    return metric(PREDS, TARGET, index=index).mistakes()[0].index


def merged(merges):
    scores = M(class_names=["cat", "dog", "pet"])(PREDS, TARGET)
    return scores.merge_classes(merges).accuracy


ROWS = [[0.9, 0.1], [0.2, 0.8], [0.7, 0.3]], [[1, 0], [0, 1], [0, 1]]
SWAPPED, MISSPELLED = pd.Series(["dog", "cat"], [1, 0]), pd.Series([0.7, 0.5], ["dog", "Beach"])
UNMATCHED = pd.DataFrame([[1, 1], [0, 2]], ["is a", "is b"], ["said x", "said y"])
CONTAINERS = [
    advice(lambda: by_time(TIMES), ("as strings", lambda: by_time(TIMES.astype(str)), [1, 0.5])),
    advice(
        lambda: accuracy(nested(PREDS), nested(TARGET)),
        (".unbind()", lambda: part_by_part(nested(PREDS), nested(TARGET)), 0.75),
    ),
    advice(
        lambda: accuracy(target=masked(TARGET)),
        (
            ".get_data(), and mask=target.get_mask()",
            lambda: accuracy(target=masked(TARGET).get_data(), mask=masked(TARGET).get_mask()),
            0.5,
        ),
    ),
    advice(
        lambda: accuracy(mask=masked(TARGET >= 0)),
        (".to_tensor(False)", lambda: accuracy(mask=masked(TARGET >= 0).to_tensor(False)), 0.5),
    ),
    advice(
        lambda: accuracy(SCORES.numpy().astype(np.longdouble)),
        (".astype(float)", lambda: accuracy(SCORES.numpy().astype(float)), 0.75),
    ),
    advice(
        lambda: accuracy([*SCORES[:3], SCORES[3].to("meta")]),
        ("Move them to one device", lambda: accuracy([*SCORES]), 0.75),
    ),
    advice(
        lambda: accuracy([T(0, device="meta"), 1, 1, 2]),
        ("nothing but tensors", lambda: accuracy([*PREDS]), 0.75),
        (".tolist()", lambda: accuracy([T(0).tolist(), 1, 1, 2]), 0.75),
    ),
    advice(
        lambda: accuracy(sample_weight=["1", "1", "2", "1"]),
        ("Convert them", lambda: accuracy(sample_weight=[1, 1, 2, 1]), 0.6),
    ),
    advice(
        lambda: accuracy(SCORES, [0, NAN, 2, 2]),
        ("with a mask", lambda: accuracy(SCORES, [0, NAN, 2, 2], mask=[1, 0, 1, 1]), 2 / 3),
    ),
    advice(
        lambda: accuracy(SCORES, [0, 0.75, 2, 2]),
        (
            "Soft targets need a class axis",
            lambda: accuracy(SCORES, [[1, 0, 0], [0.25, 0.75, 0], [0, 0, 1], [0, 0, 1]]),
            0.75,
        ),
    ),
    advice(
        lambda: names(SWAPPED),
        (".to_dict() to go by the index", lambda: names(SWAPPED.to_dict()), ("cat", "dog")),
        (".tolist() to go by position", lambda: names(SWAPPED.tolist()), ("dog", "cat")),
    ),
    advice(
        lambda: found(MISSPELLED),
        ("those names as its index", lambda: found(MISSPELLED.rename(str.lower)), [1, 0]),
        (".to_numpy()", lambda: found(MISSPELLED.to_numpy()), [0, 1]),
    ),
    advice(
        lambda: found({"dog": 0.7}),
        ("dict.fromkeys", lambda: found(dict.fromkeys(LABELS, 0.5) | {"dog": 0.7}), [1, 0]),
    ),
    advice(
        lambda: Scores.from_matrix(UNMATCHED),
        ("its .to_numpy()", lambda: Scores.from_matrix(UNMATCHED.to_numpy()).recall, [0.5, 1]),
    ),
    advice(
        lambda: Scores.from_matrix(pd.crosstab(TRUE, PREDICTED, dropna=False)),
        ("dropna=True", lambda: Scores.from_matrix(pd.crosstab(TRUE, PREDICTED)).recall, [0.5, 1]),
        (
            "give it a name",
            lambda: Scores.from_matrix(pd.crosstab(TRUE, PREDICTED.fillna("none"))).recall,
            [0.5, 0.5, NAN],
        ),
    ),
    advice(
        lambda: wrong_sample(torch.arange(996, 1000).bfloat16(), 1000),
        ("out of any cast", lambda: wrong_sample(torch.arange(996, 1000), 1000), 998),
    ),
    advice(
        lambda: wrong_sample([0, 1, 0, 1], 4),
        ("position in the whole data set", lambda: wrong_sample(range(4), 4), 2),
    ),
    advice(
        lambda: wrong_sample([0, 1], 4),
        ("each row's position", lambda: wrong_sample(range(4), 4), 2),
    ),
    advice(
        lambda: merged({"pet": ["cat", "dog"]}),
        ("List it", lambda: merged({"pet": ["dog", "pet"]}), 1),
        ("pick a new name", lambda: merged({"tame": ["cat", "dog"]}), 0.75),
    ),
    advice(
        lambda: M(3)(SCORES, TARGET)["auroc"],
        ("PerClassCurves", lambda: PerClassCurves(3)(SCORES, TARGET)["auroc"], [1, 5 / 6, 0.75]),
    ),
    advice(
        lambda: Scores.from_json("scores.json"),
        ("file's contents", lambda: Scores.from_json(M(3)(PREDS, TARGET).to_json()).accuracy, 0.75),
    ),
    advice(
        lambda: torch.vmap(accuracy)(PREDS[None]),
        ("update it outside", lambda: accuracy(torch.vmap(torch.abs)(PREDS[None])[0]), 0.75),
    ),
]

SIZES = [
    advice(
        lambda: M(3, task="binary"),
        ("Leave it out", lambda: M(task="binary")([0, 1], [1, 1]).accuracy, 0.5),
    ),
    advice(
        lambda: M(2, task="multilabel", keep_matrix=False),
        ("Leave it out", lambda: M(2, task="multilabel")(*ROWS).accuracy, 2 / 3),
    ),
    advice(
        lambda: PerClassCurves(3, num_groups=1000, bins=2**20),
        (
            "fewer bins",
            lambda: PerClassCurves(3, num_groups=1000, bins=256)(SCORES, TARGET, group=PREDS).auroc,
            [1, 5 / 6, 0.75],
        ),
    ),
    advice(
        lambda: wrong_sample(range(4), 2**31),
        ("a part of the data set", lambda: wrong_sample(range(4), 4), 2),
    ),
]


@pytest.mark.parametrize(("wrong", "steps"), CONTAINERS + SIZES)
def test_advice(wrong, steps):
    follow(wrong, steps)
