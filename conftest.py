import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.support.accelerators import REAL, accelerator

os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("HF_HUB_OFFLINE", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    """Untrained models and `torch.rand` give the same values whichever tests ran before."""
    torch.manual_seed(0)


@pytest.fixture(params=["simulated-cuda"])
def gpu(request):
    """An accelerator, for tests of the code that only an accelerator runs."""
    with accelerator(request.param) as found:
        yield found


@pytest.fixture(params=["cpu", *REAL])
def device(request):
    return torch.empty(0, device=request.param).device


@pytest.fixture
def device64(device):
    """A device for tests of what needs float64: weights, and ratios to many digits."""
    if device.type == "mps":
        pytest.skip("MPS has no float64")
    return device


@pytest.fixture
def data():
    """The folder that TORCH_PERCLASS_DATA names.

    It has mnist/ (the four IDX files) and predictions/{mnist,cifar10,imagenet,imdb,audioset}.npz.
    Each of those has the arrays `preds` and `target`: the model outputs that Northcutt, Athalye and
    Mueller published with "Pervasive Label Errors in Test Sets Destabilize Machine Learning
    Benchmarks", and the labels of each data set's makers.
    """
    if not os.environ.get("TORCH_PERCLASS_DATA"):
        pytest.skip("TORCH_PERCLASS_DATA does not name a folder of real data")
    return Path(os.environ["TORCH_PERCLASS_DATA"])
