"""`evaluate` keeps its rows wherever the pooled counts cannot give an interval."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.support.helpers import close
from torch_perclass import PerClassMetrics, Scores, evaluate

ROWS, _rng = 60, np.random.default_rng(0)


def noisy(target, classes):
    error = _rng.random((ROWS, *[1] * (target.ndim - 1))) / 2
    preds = np.where(_rng.random(target.shape) < error, (target + 1) % classes, target)
    return {"preds": preds, "target": target}


CASES = {
    "masks": noisy(_rng.integers(3, size=(ROWS, 5, 5)), 3),
    "entities": noisy(_rng.integers(3, size=(ROWS, 9)), 3)
    | {"task": "entities", "class_names": ["O", "B-X", "B-Y"]},
    "multilabel": noisy(_rng.integers(2, size=(ROWS, 4)), 2) | {"task": "multilabel"},
    "weights": noisy(_rng.integers(3, size=ROWS), 3) | {"sample_weight": _rng.random(ROWS)},
}


def interval(scores):
    return torch.stack(scores.interval("macro/f1"))


def part(arrays, rows):
    return evaluate(**{x: y[rows] if isinstance(y, np.ndarray) else y for x, y in arrays.items()})


@pytest.mark.parametrize("arrays", CASES.values(), ids=CASES)
def test_the_interval_is_that_of_a_group_for_each_row(arrays):
    scores = evaluate(**arrays)
    close(interval(scores), interval(evaluate(**arrays, group=range(ROWS))), 0.005)
    close(interval(pickle.loads(pickle.dumps(scores))), interval(scores))
    close(interval(part(arrays, slice(20)) + part(arrays, slice(20, None))), interval(scores))


@pytest.mark.parametrize("arrays", CASES.values(), ids=CASES)
def test_a_slice_has_one_interval_in_its_table_by_itself_and_alone(arrays):
    slices = evaluate(**arrays, slice_by=np.arange(ROWS) % 2)
    row = slices.to_rows("macro/f1")[2]
    close([row["macro/f1_low"], row["macro/f1_high"]], interval(slices["1"]))
    close(interval(slices["1"]), interval(part(arrays, slice(1, None, 2))))


def test_json_and_a_sum_with_plain_counts_drop_the_rows():
    scores = evaluate(**CASES["masks"])
    stored = Scores.from_json(scores.to_json())
    assert stored == scores
    for each in (stored, scores + PerClassMetrics(3)(**CASES["masks"])):
        with pytest.raises(ValueError, match="which of them belong together"):
            interval(each)


def test_counting_loads_no_other_dependency():
    program = """
import sys, torch
before = set(sys.modules)
from torch_perclass import PerClassCurves, PerClassMetrics
for metric in (PerClassMetrics(2), PerClassCurves(2)):
    metric.update([[0.2, 0.8]], [1])
    metric.compute().to_dict()
print(sorted({"scipy", "jinja2", "wcwidth", "matplotlib"} & sys.modules.keys() - before))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_neither_the_order_of_the_rows_nor_the_scale_of_the_weights_matters():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        target = rng.integers(4, size=24)
        preds = np.where(rng.random(24) < 0.4, rng.integers(4, size=24), target)
        arrays = {"preds": preds, "target": target, "sample_weight": rng.random(24) + 0.1}
        expected = interval(evaluate(**arrays))
        close(interval(part(arrays, slice(None, None, -1))), expected, 1e-6)
        close(
            interval(evaluate(**arrays | {"sample_weight": 7 * arrays["sample_weight"]})),
            expected,
            1e-6,
        )
