"""What many tests need: short ways to count and compare."""

from pathlib import Path

import numpy as np
import torch

from torch_perclass import PerClassMetrics
from torch_perclass._counting import dispatch
from torch_perclass._schema.backend import ACCELERATOR

ROOT = Path(__file__).parents[2]
NAN, INF = float("nan"), float("inf")
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
SIGNED = [torch.int8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint8, torch.uint16, torch.uint32, torch.uint64]


def count(device, preds, target, classes=None, *, mask=None, weight=None, group=None, **options):
    metric = PerClassMetrics(classes, device=device, use_weights=weight is not None, **options)
    metric.update(preds, target, mask=mask, sample_weight=weight, group=group)
    return metric.compute()


def array(value):
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach().cpu()
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy()


def close(actual, expected, atol=1e-10, name=""):
    actual, expected = np.asarray(array(actual)), np.asarray(array(expected))
    assert actual.shape == expected.shape, name
    tolerance = max(atol, 1e-5) if actual.dtype == np.float32 else atol
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=tolerance, err_msg=name)


def counts_of(result):
    """Every count and tally, flat, without the marks of how the samples came."""
    snapshot = result._snapshot
    return snapshot.layout.without_marks(snapshot.counts)


def raises(kind, says, call, *arguments):
    """The error that a call must raise, for the cases that run without pytest."""
    error = None
    try:
        call(*arguments)
    except kind as caught:
        error = caught
    assert says in str(error), error
    return error


def counted_by_torch(
    metric, preds, target, *, mask=None, sample_weight=None, group=None, backend=ACCELERATOR
):
    """The result of one batch as an accelerator or compiled code counts it, on any device."""
    twin = metric.clone()
    batch = dispatch.read(twin._state.kind, preds, target, mask, sample_weight, group)
    dispatch.count_into(twin._state, batch, backend)
    return twin.compute()


def numpy_takes(metric, preds, target, *, mask=None, sample_weight=None, group=None):
    """Whether the NumPy counter takes the batch, and does not leave it to torch."""
    state = metric._state
    batch = dispatch.read(state.kind, preds, target, mask, sample_weight, group)
    return state.kind.count_on_host(state.array(), batch) is not None


def pick(rng, choices):
    return choices[rng.integers(len(choices))]
