"""What an update asks of an accelerator: few operations, short queues, and kernels that exist."""

import functools
from pathlib import Path

import pytest
import torch
import torchgen
import yaml

from tests.support import simulated
from tests.support.curve_problems import curve_problem
from tests.support.problems import EVERYTHING, seeded
from tests.support.watch import Watch
from torch_perclass import PerClassMetrics
from torch_perclass._schema.backend import TRAITS, DeviceTraits

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")


def update_of(kind, size, device):
    """One update in which every sample has the same target and prediction."""
    zeros = functools.partial(torch.zeros, device=device)
    scores, labels = zeros(2, 19, size), zeros(2, size, dtype=torch.long)
    voids, group = {"ignore_index": 255}, {"group": torch.arange(2, device=device)}
    options, preds, target, keywords = {
        "scores": ({}, scores, labels, {}),
        "1,000 classes": ({"num_classes": 1000}, zeros(256, 1000), zeros(256).long(), {}),
        "ignore_index": (voids, scores, labels, {}),
        "mask": (voids, scores, labels, {"mask": labels == 0}),
        "labels": (voids, labels, labels, {}),
        "binary": ({"num_classes": 2, "task": "binary"}, zeros(2, size), labels, {}),
        "few groups": (voids | {"num_groups": 2}, scores, labels, group),
        "many groups": (voids | {"num_groups": 2000}, scores, labels, group),
        "multilabel": ({"task": "multilabel"}, zeros(size, 19), zeros(size, 19).long(), {}),
        "no matrix": ({"keep_matrix": False}, scores, labels, {}),
        "weights": ({"use_weights": True}, scores, labels, {}),
    }[kind]
    metric = PerClassMetrics(**{"num_classes": 19, "device": device} | options)
    return lambda: metric.update(preds, target, **keywords), target.numel()


# Rows of several samples without groups take one operation for their mark.
MOST = {"scores": 8, "1,000 classes": 6, "ignore_index": 8, "mask": 9, "labels": 6, "binary": 8}
MOST |= {"few groups": 12, "many groups": 16, "multilabel": 20}


@pytest.mark.parametrize("size", [128, 2**12, 2**14 + 7])
@pytest.mark.parametrize("kind", MOST)
def test_the_number_of_operations(kind, size):
    update, _ = update_of(kind, size, "meta")
    with Watch(torch.device("meta")) as watch:
        update()
    assert 0 < len(watch.operations) <= MOST[kind], watch.operations


@pytest.mark.parametrize("size", [2**15, 2**15 + 7])
@pytest.mark.parametrize(
    "kind", [*(kind for kind in MOST if kind[0] != "1"), "no matrix", "weights"]
)
def test_no_address_takes_more_than_a_sixteenth(gpu, kind, size):
    update, samples = update_of(kind, size, gpu.device)
    with gpu.watch(queues=True) as watch:
        update()
    assert 0 < watch.longest_queue <= samples / 16


@pytest.mark.parametrize("classes", [19, 500, 1024, 2000])
def test_the_extra_memory_is_a_few_megabytes(gpu, classes):
    before = simulated.bytes_held()
    metric = PerClassMetrics(classes, device=gpu.device)
    assert 0 < simulated.bytes_held() - before - 8 * metric.num_classes**2 < 5.5e6


def test_a_mask_on_the_cpu_is_refused_while_a_graph_is_captured(gpu, monkeypatch):
    metric, labels = PerClassMetrics(2, device=gpu.device), gpu.tensor([0, 1, 1])
    mask = torch.tensor([True, True, False])
    on_gpu = mask.to(gpu.device)
    with monkeypatch.context() as capturing:
        capturing.setattr(torch.cuda, "is_initialized", lambda: True)
        capturing.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        with pytest.raises(RuntimeError, match="CUDA graph.*on the GPU"):
            metric.update(labels, labels, mask=mask)
        metric.update(labels, labels, mask=on_gpu)
    assert metric.compute().tp.tolist() == [1, 1]


def test_counts_stay_on_the_cpu_if_the_device_cannot_add_them(gpu, monkeypatch):
    """As on MPS before torch 2.9."""
    monkeypatch.setitem(TRAITS, gpu.device.type, DeviceTraits(adds_int64_by_index=False))
    metric, labels = PerClassMetrics(2, device=gpu.device), gpu.tensor([0, 1, 1])
    assert metric(labels, labels).tp.tolist() == [1, 2]
    assert metric.device.type == "cpu"


def test_cuda_and_mps_have_a_kernel_for_every_operation():
    """By the installed torch's own list of kernels. It tells nothing of their dtypes."""
    updates = [update_of(kind, 2**15 + 7, "meta")[0] for kind in MOST]
    for problem in [*map(seeded, range(150)), *map(curve_problem, range(30))]:
        updates.append(
            functools.partial(problem.metric("meta").update, **problem.rows(EVERYTHING, "meta"))
        )
    with Watch(torch.device("meta")) as watch:
        for update in updates:
            update()
    used = {str(x).removeprefix("aten.").removesuffix(".default") for x in watch.operations}

    text = (
        Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    ).read_text()
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    listed = {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, loader)}
    assert len(used) > 25
    for name in used:
        entry = listed[name]
        keys = ", ".join(
            listed[entry.get("structured_delegate", name)].get("dispatch", ["Composite"])
        )
        assert "Composite" in keys or ("CUDA" in keys and "MPS" in keys), (name, keys)
