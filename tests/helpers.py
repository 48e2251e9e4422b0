"""What many tests need: short ways to count and compare."""

from pathlib import Path

import numpy as np
import torch

from torch_perclass import PerClassMetrics
from torch_perclass._results.result import view_of

ROOT = Path(__file__).parent.parent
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
    """Every count and tally, flat."""
    return view_of(result).snapshot.counts


def pick(rng, choices):
    return choices[rng.integers(len(choices))]
