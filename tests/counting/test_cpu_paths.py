"""The CPU path against the device path, both through the dispatch."""

import numpy as np
import pytest
import torch
from helpers import FLOATS, INF, NAN, SIGNED, UNSIGNED, close, counted_on, counts_of, on_path, pick
from hypothesis import given, settings
from measure import peak_bytes
from problems import problems, relaid

from torch_perclass import PerClassMetrics
from torch_perclass._counting import cpu_argmax, cpu_histogram, decisions

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")
CPU = torch.device("cpu")

SHAPES = [
    ((7, 3), 1),
    ((3000, 10), 1),
    ((30_001, 10), 1),
    ((301, 1000), 1),
    ((3, 70_001), 1),
    ((300_001,), 0),
    ((10, 3001), 0),
    ((2, 19, 131, 129), 1),
    ((2, 3, 41, 43, 47), 1),
    ((1, 5, 1, 2001), 1),
    ((5000, 4, 1, 1), 1),
    ((40, 31, 9, 7), 2),
    ((3, 1501, 70), 2),
]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("shape", "axis"), SHAPES, ids=str)
def test_best_class_equals_torchs(shape, axis, dtype):
    rng = np.random.default_rng(shape)
    for trial in range(4):
        values = [[-INF], [-INF, -0.0, 0.0], [-INF, -2, 1, 1 + 1e-12, 2], [-1, 0, 1, INF]][trial]
        scores = torch.tensor(rng.choice(values, shape)).to(dtype)
        if trial >= 2:
            scores.view(-1)[rng.integers(scores.numel(), size=5)] = pick(rng, [NAN, -NAN])
        if trial == 3:
            scores += torch.tensor(rng.normal(size=shape)).to(dtype)
        for laid in (scores, relaid(scores, lambda x: pick(rng, x)), scores[:1].expand(shape)):
            index, nan = cpu_argmax.best_class(laid, axis)
            expected, expected_nan = decisions.best_class(laid, axis)
            assert torch.equal(nan, expected_nan)
            assert torch.equal(index[~nan].long(), expected[~nan])


def both_paths(problem):
    """The dispatch takes the CPU path for just the valid batches, and both count alike."""
    metric = problem.metric(CPU, on_invalid="skip")
    expected = counted_on("device", metric, **problem.arguments)
    by_rules = counted_on("rules", metric, **problem.arguments)
    with on_path() as ran:
        metric.update(**problem.arguments)
    for result in (by_rules, metric.compute()):  # sums of weights depend on their order
        close(counts_of(result), counts_of(expected), 1e-7)
    soft = problem.arguments["target"].shape == problem.arguments["preds"].shape
    soft &= problem.options["task"] == "multiclass" and "class_dim" in problem.options
    if "use_weights" not in problem.options and "num_groups" not in problem.options:
        assert ran == ["device" if soft or expected.num_invalid else "cpu"]


@settings(max_examples=400)
@given(problems(faults=True))
def test_small_batches_with_bad_values_too(problem):
    both_paths(problem)


@settings(max_examples=120)
@given(problems(9001, faults=True) | problems(50_000, extras=False, faults=True))
def test_large_batches_with_bad_values_too(problem):
    both_paths(problem)


@pytest.mark.parametrize("group", [[2, 0, 1], [1, 0, 1], 2, [[0, 1], [1, 2], [0, 0]]], ids=str)
@pytest.mark.parametrize("options", [{}, {"keep_matrix": False}, {"top_k": 2}], ids=str)
def test_groups_of_whole_images_stay_on_the_cpu_path(group, options):
    rng = np.random.default_rng(0)
    preds, target = rng.integers(3, size=(3, 4, 2, 9001)) * 1.0, rng.integers(5, size=(3, 2, 9001))
    metric = PerClassMetrics(4, num_groups=3, ignore_index=4, on_invalid="skip", **options)
    batch = {"preds": preds, "target": target, "mask": rng.random(target.shape) < 0.9}
    results = [counted_on(path, metric, **batch, group=group) for path in ("cpu", "device")]
    assert results[0] == results[1]
    assert metric(**batch, group=[0, 3, -1]).num_invalid == (batch["mask"] & (target < 4))[1:].sum()


def test_a_forced_path_that_declines_raises():
    with pytest.raises(RuntimeError, match="declined"):
        counted_on("cpu", PerClassMetrics(2, use_weights=True), [0], [0])


@pytest.mark.parametrize("size", [10, 9000])
@pytest.mark.parametrize("classes", [2, 127, 129, 181, 182, 300, 10_922, 10_923, 70_000])
@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED, ids=str)
def test_no_label_wraps_into_range(size, classes, dtype):
    edges = [
        -(2**63),
        -(2**32),
        -65536,
        -256,
        -128,
        -100,
        -1,
        0,
        1,
        126,
        180,
        255,
        256,
        65537,
        2**32,
    ]
    for edge in edges:
        labels = torch.tensor([edge] * size).to(dtype)
        value = labels[0].item()
        for ignore in (None, -100, value):
            metric = PerClassMetrics(classes, ignore_index=ignore, on_invalid="skip")
            expected = counted_on("device", metric, labels, labels)
            scores = metric(labels, labels)
            assert scores == expected
            assert scores.num_ignored == size * (value == ignore)
            assert scores.num_invalid == size * (value != ignore and not 0 <= value < classes)


@pytest.fixture(params=[1, 2], ids="{} threads".format)
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("side", [0, 1], ids=["preds", "target"])
@pytest.mark.parametrize("bad", [None, -1, 19, 65536, -(2**63)])
def test_many_blocks_on_any_number_of_threads(threads, bad, side):
    labels = torch.randint(19, (2, 600_000), generator=torch.Generator().manual_seed(0))
    labels[:, 400_000] = 0
    if bad is not None:
        labels[side, 400_000] = bad
    for options in ({}, {"ignore_index": 3}, {"keep_matrix": False}):
        metric = PerClassMetrics(19, on_invalid="skip", **options)
        scores = counted_on("cpu" if bad is None else None, metric, *labels)
        assert scores == counted_on("device", metric, *labels)
        assert scores.num_invalid == (bad is not None)


@pytest.mark.parametrize("voids", [False, True])
@pytest.mark.parametrize(
    ("classes", "keep_matrix"),
    [(c, True) for c in (2, 3, 16, 17, 181, 182)]
    + [(c, False) for c in (2, 3, 85, 86, 10_922, 10_923)],
)
def test_many_blocks_at_the_edges_of_each_index_type(threads, classes, keep_matrix, voids):
    rng = np.random.default_rng(classes)
    preds, target = rng.integers(classes, size=(2, 600_001))
    mask = rng.random(len(target)) > 0.1 if voids else None
    if voids:
        target[rng.random(len(target)) < 0.1] = -100
        preds[~mask] = 2**40 + 77
    metric = PerClassMetrics(classes, keep_matrix=keep_matrix, ignore_index=-100 if voids else None)
    results = [counted_on(path, metric, preds, target, mask=mask) for path in ("cpu", "device")]
    assert results[0] == results[1]


@pytest.mark.parametrize("size", [1, 100, 600_000, 2**22 + 1])
@pytest.mark.parametrize("cells", [6, 7, 128, 129, 256, 257, 512, 513, 2**15, 2**15 + 1])
def test_histogram_equals_numpy(size, cells):
    rng = np.random.default_rng(cells)
    index, before = rng.integers(cells, size=size), rng.integers(2**40, size=cells)
    counts = before.copy()
    cpu_histogram.adder(counts, index.astype(cpu_histogram.index_type(cells)))()
    assert np.array_equal(counts - before, np.bincount(index, minlength=cells))


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("path", ["update", "device", "groups", "weights", "no matrix", "top_k"])
def test_segmentation_allocates_under_a_third_of_its_input(device, path, layout, deterministic):
    if device.type == "mps":
        pytest.skip("MPS has no measure of peak memory")
    preds = torch.randn(2, 19, 512, 512, device=device).contiguous(memory_format=layout)
    target = torch.randint(20, (2, 512, 512), device=device)
    options, keywords = {
        "groups": ({"num_groups": 2}, {"group": torch.arange(2, device=device)}),
        "weights": ({"use_weights": True}, {"sample_weight": torch.ones(2, device=device)}),
        "no matrix": ({"keep_matrix": False}, {}),
        "top_k": ({"top_k": 3}, {}),
    }.get(path, ({}, {}))
    metric = PerClassMetrics(19, ignore_index=19, device=device, **options)
    torch.use_deterministic_algorithms(deterministic)
    try:
        with on_path("device" if path == "device" else None):
            peak = peak_bytes(lambda: metric.update(preds, target, **keywords), device)
    finally:
        torch.use_deterministic_algorithms(False)
    assert 0 < peak <= (preds.nbytes + target.nbytes) / 3
