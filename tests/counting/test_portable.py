"""What stands in for the operations that a device lacks gives what those operations give."""

from types import SimpleNamespace

import pytest
import torch

from tests.support.helpers import INF, NAN
from torch_perclass._schema import backend


@pytest.fixture
def _like_xla(monkeypatch):
    monkeypatch.setitem(backend.TRAITS, "cpu", backend.TRAITS["xla"])


@pytest.mark.usefixtures("_like_xla")
@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 8, 100])
def test_the_binary_search(count, right):
    edges = torch.arange(count).float()
    values = torch.cat([edges, edges + 0.5, torch.tensor([-INF, -1, INF])])
    expected = torch.bucketize(values, edges, right=right)
    assert backend.bucketize(values, edges, right=right).tolist() == expected.tolist()


@pytest.mark.usefixtures("_like_xla")
def test_the_bits_of_floats_around_every_power_of_two():
    powers = torch.arange(1, 255, dtype=torch.int32) << 23
    anywhere = torch.randint(1, backend.INFINITY_BITS, (10_000,), dtype=torch.int32)
    ends = torch.tensor([1, backend.INFINITY_BITS - 1, backend.INFINITY_BITS], dtype=torch.int32)
    bits = torch.cat([powers - 1, powers, powers + 1, anywhere, ends])
    # Once torch 2.4 has loaded a compiled kernel, the process takes subnormal numbers as zero.
    bits = bits[bits.view(torch.float32) > 0]
    assert torch.equal(backend.float_bits(bits.view(torch.float32)), bits)


@pytest.mark.usefixtures("_like_xla")
def test_a_nan_is_found_though_the_maximum_dropped_it():
    scores = torch.tensor([[1, NAN], [1, 2]])
    assert backend.has_nan(scores, 1, torch.tensor([1.0, 2.0])).tolist() == [True, False]


def test_each_intel_gpu_is_asked_for_float64(monkeypatch):
    def properties(device):
        return SimpleNamespace(has_fp64=device.index == 1)

    monkeypatch.setattr(torch.xpu, "get_device_properties", properties)
    widest = [backend.widest_float(torch.device("xpu", index)) for index in (0, 1)]
    assert widest == [torch.float32, torch.float64]
