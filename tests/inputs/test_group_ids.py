"""Integers in `group_names` are the ids in the data, as those in `labels` are."""

import enum
import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from tests.support.helpers import close
from torch_perclass import PerClassCurves, PerClassMetrics, Scores, compare, evaluate

PREDS, TARGET = torch.tensor([0, 1, 1, 0, 0, 0]), torch.tensor([0, 1, 1, 1, 1, 1])
ACCURACY = [1, 0.5, 0]
some_ids = pytest.mark.parametrize("three", [[2, 0, 1], [1, 2, 3], [2**62, -5, 1007]])


@some_ids
def test_ids_are_looked_up(device, three):
    ids = pd.Series(np.repeat(three, 2))
    metric = PerClassMetrics(2, group_names=ids.unique(), device=device)
    for group in (ids, ids.astype(str), torch.tensor(ids, device=device)):
        scores = pickle.loads(pickle.dumps(metric))(PREDS, TARGET, group=group)
        assert scores.group_names == tuple(map(str, three))
        close(scores.by_group("accuracy"), ACCURACY)
    assert Scores.from_json(scores.to_json()) == scores
    assert scores.groups[str(three[1])].accuracy == 0.5
    curves = PerClassCurves(task="binary", group_names=three)(PREDS.float(), TARGET, group=ids)
    assert curves.by_group("support").tolist() == [1, 2, 2]


@some_ids
def test_whole_arrays_look_them_up_too(three):
    arrays = {"preds": PREDS, "target": TARGET, "group": np.repeat(three, 2), "group_names": three}
    close(evaluate(**arrays).by_group("accuracy"), ACCURACY)
    later = evaluate(**arrays, slice_by=list("aabbbb"))["b"]
    assert (later.group_names, later.accuracy) == (tuple(map(str, three[1:])), 0.25)
    close(compare(**arrays, baseline=TARGET).change("accuracy"), -0.5)


def test_ids_compile(device):
    metric = PerClassMetrics(2, group_names=[9, 4, 7], device=device)
    torch.compiler.reset()
    update = torch.compile(metric.update, fullgraph=True, backend="aot_eager")
    group = torch.tensor([9, 9, 4, 4, 7, 7], device=device)
    update(PREDS.to(device), TARGET.to(device), group=group)
    close(metric.compute().by_group("accuracy"), ACCURACY)


def test_an_unknown_id_is_invalid():
    with pytest.raises(ValueError, match=r": 0\). Add it to group_names"):
        PerClassMetrics(2, group_names=[1, 2])([0], [0], group=[0])
    with pytest.raises(ValueError, match="Add it to group_names"):
        evaluate(preds=[0, 1], target=[0, 1], group=[0, 1], group_names=[1, 2])


@pytest.mark.parametrize("names", [["2", "0", "1"], {0: 2, 1: 0, 2: 1}, [0.25, 0.5, 0.75]])
def test_other_names_leave_integers_as_indices(names):
    scores = PerClassMetrics(2, group_names=names)(PREDS, TARGET, group=[0, 0, 1, 1, 2, 2])
    close(scores.by_group("accuracy"), ACCURACY)


def test_numbers_as_names_are_refused_only_if_they_could_be_indices():
    from_one = enum.IntEnum("Site", "OSLO LIMA")
    for options in ({"class_names": [2, 0, 1]}, {"num_classes": 2, "group_names": from_one}):
        with pytest.raises(ValueError, match="pass them as strings"):
            PerClassMetrics(**options)
    assert PerClassMetrics(class_names=[10, 20])([0], [0]).class_names == ("10", "20")
    assert PerClassMetrics(class_names=[1, 2], task="multilabel").num_classes == 2


def test_indices_into_integer_ids_are_told_to_use_strings():
    with pytest.raises(ValueError, match="indices.*as strings"):
        PerClassMetrics(2, group_names=[2019, 2020])([0, 1], [0, 0], group=[0, 1])
    scores = PerClassMetrics(2, group_names=["2019", "2020"])([0, 1], [0, 0], group=[0, 1])
    assert scores.groups["2019"].accuracy == 1
