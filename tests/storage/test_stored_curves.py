"""Stored curves cost what they hold, and counts that contradict each other are refused."""

import json
import pickle

import pytest
import torch

from tests.support.memory import peak_bytes
from torch_perclass import Curves, PerClassCurves

CPU = torch.device("cpu")


def nearly_empty(classes):
    scores = torch.rand(4, classes, generator=torch.Generator().manual_seed(0)).softmax(1)
    return PerClassCurves(classes)(scores, [0, 1, 2, 1])


def test_a_pickle_grows_with_the_filled_bins():
    curves = nearly_empty(1000)
    assert len(pickle.dumps(curves)) < 200_000
    assert pickle.loads(pickle.dumps(curves)) == curves
    point = curves.select([0, 1]).at(recall=0.5)
    assert len(pickle.dumps(point)) < 200_000
    assert str(pickle.loads(pickle.dumps(point))) == str(point)


def test_a_short_file_with_many_classes_is_read_without_their_bins():
    text = PerClassCurves(3).compute().to_json()
    huge = text.replace('"num_classes":3', '"num_classes":30000')
    assert len(huge) < 700
    assert peak_bytes(lambda: Curves.from_json(huge.ljust(4 * 10**6)), CPU) < 20e6
    with pytest.raises(ValueError, match="limit is 8 GiB"):
        Curves.from_json(text.replace('"num_classes":3', '"num_classes":70000'))


def move(cells, source, destination):
    """Move a sample to another cell of compact JSON."""
    cells["index"][source] = destination


@pytest.mark.parametrize(
    ("task", "damage", "says"),
    [
        ("binary", lambda group: group["tallies"].update(samples=3), "add up to the 3 samples"),
        ("multiclass", lambda group: group["tallies"].update(samples=3), "add up to the 3 samples"),
        ("multiclass", lambda group: move(group["histograms"], -1, 300), "the same samples"),
        ("multiclass", lambda group: move(group["histograms"], 0, 300), "the same samples"),
        ("multiclass", lambda group: move(group["top"], 0, 3), "where no class has one"),
        ("multilabel", lambda group: group["tallies"].update(samples=1), "more entries than rows"),
        ("multilabel", lambda group: group["tallies"].update(samples=9), "more rows than entries"),
    ],
)
def test_contradictory_counts_are_refused(task, damage, says):
    batch = {
        "binary": ([0.2, 0.7], [0, 1]),
        "multiclass": ([[0.8, 0.2], [0.6, 0.4]], [0, 1]),
        "multilabel": ([[0.8, 0.2], [0.6, 0.4]], [[0, 1], [1, 1]]),
    }[task]
    document = json.loads(PerClassCurves(2, task=task, bins=256)(*batch).to_json())
    damage(document["groups"][0])
    with pytest.raises(ValueError, match=f"damaged.*{says}"):
        Curves.from_json(json.dumps(document))
