"""The device cases, on the simulated accelerators and on any real one."""

import inspect
import re
from pathlib import Path

import pytest
import torch

from tests.devices import device_cases
from tests.support.accelerators import REAL, SIMULATED
from tests.support.public_api import public_things
from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples


@pytest.mark.parametrize("gpu", SIMULATED + REAL, indirect=True)
@pytest.mark.parametrize("case", device_cases.all_cases())
def test_case(gpu, case):
    case(gpu)


def test_the_cases_use_every_public_method_and_option():
    files = [
        *Path(__file__).parent.glob("device_cases*.py"),
        *Path(__file__).parents[1].glob("support/*problems.py"),
    ]
    words = set(re.findall(r"\w+", " ".join(file.read_text() for file in files)))
    public = {
        name for name in public_things() if not name.startswith(("integrations", "reference"))
    }
    wanted = {name.rpartition(".")[2] for name in public}
    for accumulator in (PerClassMetrics, PerClassCurves, PerClassSamples):
        wanted |= set(inspect.signature(accumulator).parameters)
    # These have no tensor on a device, or belong to ranks.
    wanted -= {"Comparison", "AmbiguousInputWarning", "extra_repr", "forward", "num_classes"}
    wanted -= {"sync_on_compute", "process_group"}
    assert {name for name in wanted - words if not name.startswith("__")} == set()


@pytest.mark.parametrize("gpu", ["simulated-mps"], indirect=True)
def test_the_simulation_is_strict(gpu):
    values = gpu.tensor([1, 2], torch.int32)
    with pytest.raises(RuntimeError, match="same device"):
        values + torch.ones(2)
    with pytest.raises(RuntimeError, match="same device"):
        torch.stack([values[0], torch.tensor(1)])
    with pytest.raises(TypeError, match="NumPy"):
        values.numpy()
    with pytest.raises(TypeError, match="no float64"):
        values.double()
    with pytest.raises(RuntimeError, match="no kernel"):
        values.add_(values.long(), alpha=2)
    waits = ["x[0].item()", "x.tolist()", "x[x > 1]", "x[[0]]", "x.nonzero()", "bool(x.any())"]
    for wait in [*waits, "x.unique(dim=0)", "x.allclose(x)"]:
        with gpu.watch() as watch:
            eval(wait, {"x": values})
        assert len(watch.waits) == 1, wait
