"""Input that could be taken for something else is counted right or refused."""

import enum

import numpy as np
import pandas as pd
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from tests.support.helpers import count
from torch_perclass import InvalidInputError, PerClassMetrics

Animal = enum.IntEnum("Animal", {"DOG": 1, "CAT": 0})
FROM_ONE = enum.IntEnum("FromOne", ["CAT", "DOG"])


@pytest.mark.parametrize("names", [[1, 0], [1, 2, 3], np.array([2, 0, 1]), [True, False], FROM_ONE])
def test_names_that_look_like_label_values_are_refused(names):
    with pytest.raises(ValueError, match="pass them as strings"):
        PerClassMetrics(class_names=names)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["1", "0"], ("1", "0")),
        (range(2), ("0", "1")),
        ({0: 7, 1: 3}, ("7", "3")),
        (Animal, ("CAT", "DOG")),
        (pd.Series(["cat", "dog"]), ("cat", "dog")),
    ],
)
def test_names_that_are_clear(names, expected):
    assert PerClassMetrics(class_names=names).compute().class_names == expected


def test_a_series_of_names_with_another_index():
    def names(given):
        return PerClassMetrics(class_names=given).compute().class_names

    series = pd.Series(["c", "a", "b"], [2, 0, 1])
    with pytest.raises(ValueError, match=r"to_dict\(\).*tolist\(\)"):
        names(series)
    assert (names(series.to_dict()), names(series.tolist())) == (("a", "b", "c"), ("c", "a", "b"))


@pytest.mark.parametrize("dtypes", [("Int64", "Int64"), ("bool", "int8"), ("boolean", "UInt8")])
def test_frames_with_nullable_or_mixed_columns(device64, dtypes):
    preds, target = [[1, 0], [1, 1], [0, 1]], [[1, 1], [0, 1], [0, 1]]
    frames = [pd.DataFrame(x).astype(dict(enumerate(dtypes))) for x in (preds, target)]
    options = {"task": "multilabel", "from_logits": True, "threshold": 0.9}  # not for labels
    assert count(device64, *frames, 2, **options) == count(device64, preds, target, 2, **options)
    floats = pd.DataFrame([[0.2, 0.9]], dtype="Float64")
    assert count(device64, floats, pd.Series([1], dtype="Int8"), 2).tp.tolist() == [0, 1]


@pytest.mark.parametrize("on_invalid", ["raise", "defer"])
@pytest.mark.parametrize("name", ["preds", "target", "mask"])
def test_a_missing_value_is_called_missing(name, on_invalid):
    arguments = {"preds": [1, 1], "target": [1, 1], name: pd.Series([1, None], dtype="Int64")}
    with pytest.raises(InvalidInputError, match=r"1 with .*missing"):
        count("cpu", classes=2, on_invalid=on_invalid, **arguments)
    assert count("cpu", classes=2, on_invalid="skip", **arguments).num_samples == 1


@pytest.mark.parametrize(
    ("preds", "target", "options"),
    [
        (torch.eye(3)[1:2], torch.tensor([1]), {}),
        (torch.ones(1, 3, 4, 5), torch.zeros(1, 4, 5), {}),
        (torch.ones(1, 1), torch.ones(1, 1), {"task": "binary"}),
        (torch.ones(1, 3), torch.ones(1, 3), {"task": "multilabel"}),
    ],
)
def test_a_last_batch_of_one_that_was_squeezed(device, preds, target, options):
    classes, mask = 2 if options.get("task") == "binary" else 3, torch.ones_like(target).squeeze()
    expected = count(device, preds, target, classes, **options)
    assert count(device, preds, target.squeeze(), classes, mask=mask, **options) == expected


@pytest.mark.parametrize("options", [{}, {"top_k": 2}])
def test_the_negative_bit(options):
    preds = torch.complex(torch.eye(3), -torch.eye(3)).conj().imag
    assert preds.is_neg()
    assert count("cpu", preds, preds.diagonal(), 3, **options) == count(
        "cpu", torch.eye(3), [1, 1, 1], 3, **options
    )


def test_lists_of_tensors_that_require_grad(device):
    rows = [list(row) for row in torch.eye(2, device=device, requires_grad=True) * 2]
    assert count(device, rows, [0, 1], 2).accuracy == 1


@pytest.mark.filterwarnings("ignore")
def test_tracers_and_transforms_are_refused():
    metric, scores, target = PerClassMetrics(2), torch.eye(2), torch.arange(2)

    def step(x):
        metric.update(x, target)
        return x.sum()

    traced = [(lambda: torch.jit.trace(step, scores), "torch.jit.trace")]
    for call, says in (
        *(traced if hasattr(torch.jit, "trace") else []),  # torch 2.16 has none
        (lambda: torch.func.grad(step)(scores), "torch.func"),
        (lambda: torch.vmap(step)(scores[None]), "torch.func"),
        (lambda: make_fx(step)(scores), "make_fx"),
        (lambda: step(FakeTensorMode().from_tensor(scores)), "fake tensor"),
    ):
        with pytest.raises((RuntimeError, TypeError), match=says):
            call()
    assert metric.compute().num_samples == 0
