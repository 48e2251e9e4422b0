"""What an update asks of an accelerator: few operations, short queues, and kernels that exist."""

import functools
from pathlib import Path

import operations
import pytest
import torch
import torchgen
import yaml
from curve_problems import curve_problem
from helpers import INF, NAN, close, counted_on, counts_of, on_path
from problems import EVERYTHING, seeded
from torch.utils._python_dispatch import TorchDispatchMode

from torch_perclass import PerClassMetrics
from torch_perclass._counting import state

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


MOST = {"scores": 7, "1,000 classes": 6, "ignore_index": 7, "mask": 8, "labels": 5, "binary": 7}
MOST |= {"few groups": 12, "many groups": 16, "multilabel": 20}


@pytest.mark.parametrize("size", [128, 2**16, 2**16 + 7])
@pytest.mark.parametrize("kind", MOST)
def test_the_number_of_operations(kind, size):
    tally = operations.count(update_of(kind, size, "meta")[0])
    assert 0 < len(tally.operations) <= MOST[kind], tally.operations
    assert tally.waits == 0


@pytest.mark.parametrize("size", [2**15, 2**15 + 7])
@pytest.mark.parametrize(
    "kind", [*(kind for kind in MOST if kind[0] != "1"), "no matrix", "weights"]
)
def test_no_address_takes_more_than_a_sixteenth(kind, size):
    update, samples = update_of(kind, size, "cpu")
    assert 0 < operations.count(update).longest_queue <= samples / 16


def test_compiled_code_spreads_many_groups_too():
    metric, labels = PerClassMetrics(3, num_groups=50_000), torch.arange(2 * 999).view(2, -1) % 3
    batch, graphs = {"preds": labels, "target": labels, "group": torch.tensor([7, 9])}, []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    with on_path("device"):
        once = metric(**batch)
    torch.compiler.reset()
    torch.compile(metric.update, fullgraph=True, backend=backend)(**batch)
    assert metric.compute() == once + once
    assert graphs[0].code.count("torch_perclass.add_at(") == 2


@pytest.mark.parametrize("classes", [19, 500, 1024, 4096])
def test_the_extra_memory_is_a_few_megabytes(classes):
    def tensors(thing):
        if isinstance(thing, torch.Tensor):
            yield thing.untyped_storage()
        elif isinstance(thing, dict) or type(thing).__module__.startswith("torch_perclass._c"):
            for part in getattr(thing, "__dict__", thing).values():
                yield from tensors(part)

    held = PerClassMetrics(classes)._state
    held.move(held.device, lean=True)
    total = sum({storage.data_ptr(): storage.nbytes() for storage in tensors(held)}.values())
    assert 0 < total - 8 * held.layout.size < 5.5e6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("threshold", [0, 0.3, 1])
@pytest.mark.parametrize("from_logits", [False, True])
def test_the_table_and_the_rules_agree_at_every_edge(dtype, threshold, from_logits):
    edges = [-INF, -0.001, -0.0, 0.3, -0.8472978603872037, 1, 1.001, INF, NAN]
    edges = torch.tensor(edges, dtype=dtype)
    scores = torch.cat([edges, edges.nextafter(edges + 1), edges.nextafter(edges - 1)])
    metric = PerClassMetrics(
        task="binary", threshold=threshold, from_logits=from_logits, on_invalid="skip"
    )
    for score in scores:
        results = [counted_on(path, metric, score, 1) for path in (None, "device", "rules")]
        assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("options", [{}, {"use_weights": True}, {"num_groups": 2}], ids=str)
@pytest.mark.parametrize("path", [None, "device"])
def test_the_call_form_with_a_large_matrix(options, path):
    preds, target = torch.randint(-1, 400, (2, 500), generator=torch.Generator().manual_seed(0))
    batch = {"preds": preds, "target": target, "mask": preds % 5 > 0}
    batch |= {"group": target % 2} if "num_groups" in options else {}
    metric = PerClassMetrics(400, ignore_index=3, on_invalid="skip", **options)
    expected = counted_on(None, metric, **batch)
    with on_path(path):
        scores = metric(**batch)
    for name in ("tp", "fp", "fn", "tn", "accuracy"):
        close(scores[name], expected[name])
    assert scores.most_confused() == expected.most_confused()
    assert (scores.num_samples, scores.num_invalid) == (expected.num_samples, expected.num_invalid)
    assert scores == expected == metric.compute()


@pytest.mark.parametrize(
    ("dtype", "release", "held"),
    [
        (torch.int64, "2.8.0", False),
        (torch.int64, "2.10.0", True),
        (torch.float64, "2.13.0", False),
    ],
)
def test_what_mps_can_hold(dtype, release, held):
    release = type(torch.__version__)(release)
    assert state.can_hold(torch.device("mps"), dtype, release) is held
    assert state.can_hold(torch.device("cuda"), dtype, release)


def test_a_device_without_float64(monkeypatch):
    # The meta device stands in for MPS, which few machines have.
    monkeypatch.setattr(
        state, "can_hold", lambda at, dtype: at.type == "cpu" or dtype != torch.float64
    )
    weighted = PerClassMetrics(2, use_weights=True, device="meta")
    counts = weighted._state.counts
    weighted.update([0], [0])
    assert weighted._state.counts is counts
    assert counts_of(PerClassMetrics(task="binary", device="meta")([0.7], [1])).sum() == 2


def test_cuda_and_mps_have_a_kernel_for_every_operation():
    """By the installed torch's own list of kernels. It tells nothing of their dtypes."""
    used = set()

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            used.add(str(func).removeprefix("aten.").removesuffix(".default"))
            return func(*args, **kwargs or {})

    updates = [update_of(kind, 2**15 + 7, "meta")[0] for kind in MOST]
    for problem in [*map(seeded, range(150)), *map(curve_problem, range(30))]:
        updates.append(
            functools.partial(problem.metric("meta").update, **problem.rows(EVERYTHING, "meta"))
        )
    with Record():
        for update in updates:
            update()

    text = (
        Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    ).read_text()
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    listed = {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, loader)}
    assert len(used) > 30
    for name in used:
        entry = listed[name]
        keys = ", ".join(
            listed[entry.get("structured_delegate", name)].get("dispatch", ["Composite"])
        )
        assert "Composite" in keys or ("CUDA" in keys and "MPS" in keys), (name, keys)
