"""The device cases, on the simulated accelerators and on any real one."""

import contextlib
import functools
from unittest import SkipTest

import pytest
import torch

from tests.devices import device_cases
from tests.support import calls
from tests.support.accelerators import REAL, SIMULATED, accelerator
from torch_perclass import PerClassMetrics

RECORDED = "simulated-cuda"
# These have no tensor on a device, or belong to ranks or to frameworks, which have their own tests.
NOT_ON_A_DEVICE = ("integrations.", "reference.", "extra_repr", "sync", "process_group")


@functools.cache
def calls_of(case):
    """Runs a case once, for both tests below. torch.compile would compile the recorder too."""
    recorder = contextlib.nullcontext(set()) if "compil" in case.__name__ else calls.recorded()
    with accelerator(RECORDED) as gpu, recorder as called:
        case(gpu)
    return called


@pytest.mark.parametrize("name", SIMULATED + REAL)
@pytest.mark.parametrize("case", device_cases.all_cases())
def test_case(name, case):
    if name == RECORDED:
        calls_of(case)
    else:
        with accelerator(name) as gpu:
            case(gpu)


@pytest.mark.parametrize("gpu", [RECORDED], indirect=True)
def test_the_cases_call_every_public_method_and_set_every_option_of_counting(gpu):
    """To add a method of a result, add an expression to a table in device_cases_reading.py."""
    called = set()
    for case in device_cases.all_cases():
        with contextlib.suppress(SkipTest):
            called |= calls_of(case)
    functions = calls.public_functions()
    wanted = set(functions)
    for name, (function, cls) in functions.items():
        if hasattr(cls, "update") and function in (cls.__init__, cls.update):
            wanted |= {label for label, _ in calls.options_of(name, function).values()}
    missing = [x for x in wanted - called if not any(part in x for part in NOT_ON_A_DEVICE)]
    assert not missing, " ".join(sorted(missing))


def test_only_real_calls_from_outside_the_package_are_recorded():
    with calls.recorded() as called:
        PerClassMetrics(3, top_k=1, ignore_index=2)([0], [0]).select(0).report()
    assert called == {
        *("PerClassMetrics", "PerClassMetrics(num_classes=)", "PerClassMetrics(ignore_index=)"),
        *("PerClassMetrics.forward", "Scores.select", "Scores.report"),
    }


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
