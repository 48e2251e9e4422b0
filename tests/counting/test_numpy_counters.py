"""NumPy's counters against the torch operations that every device runs."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from tests.support.helpers import (
    FLOATS,
    INF,
    NAN,
    SIGNED,
    UNSIGNED,
    close,
    counted_by_torch,
    counts_of,
    numpy_takes,
    pick,
)
from tests.support.memory import peak_bytes
from tests.support.problems import problems, relaid
from torch_perclass import PerClassMetrics
from torch_perclass._counting import decisions
from torch_perclass._schema.backend import ACCELERATOR, HOST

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


@pytest.mark.parametrize(("shape", "axis"), SHAPES, ids=str)
def test_best_class_equals_torchs(shape, axis):
    rng = np.random.default_rng(shape)
    kinds = [[-INF], [-INF, -0.0, 0.0], [-INF, -2, 1, 1 + 1e-12, 2], [-1, 0, 1, INF]]
    for trial, dtype in [*enumerate(FLOATS), (2, torch.float64), (3, torch.bfloat16)]:
        scores = torch.tensor(rng.choice(kinds[trial], shape)).to(dtype)
        if trial >= 2:
            scores.view(-1)[rng.integers(scores.numel(), size=5)] = pick(rng, [NAN, -NAN])
        if trial == 3:
            scores += torch.tensor(rng.normal(size=shape)).to(dtype)
        for laid in (scores, relaid(scores, lambda x: pick(rng, x)), scores[:1].expand(shape)):
            index, nan = decisions.best_class(laid, axis, HOST)
            expected, expected_nan = decisions.best_class(laid, axis, ACCELERATOR)
            assert torch.equal(nan, expected_nan)
            assert torch.equal(index[~nan].long(), expected[~nan])


def both_ways(problem):
    """NumPy takes just the valid batches, and counts them alike."""
    metric, options = problem.metric(CPU, on_invalid="skip"), problem.options
    expected = counted_by_torch(metric, **problem.arguments)
    close(counts_of(metric(**problem.arguments)), counts_of(expected), 1e-7)
    target = problem.arguments["target"]
    soft = target.shape == problem.arguments["preds"].shape
    soft &= options["task"] == "multiclass" and "class_dim" in options
    if soft or expected.num_invalid:
        assert not numpy_takes(metric, **problem.arguments)
    elif "use_weights" not in options and "num_groups" not in options:
        assert numpy_takes(metric, **problem.arguments)


@pytest.mark.parametrize("keep_matrix", [True, False])
def test_small_batches_with_weights_and_groups_stay_in_numpy(keep_matrix):
    options = {"use_weights": True, "num_groups": 2, "ignore_index": 9, "keep_matrix": keep_matrix}
    batch = {"preds": [0, 1, 2, 2], "target": [0, 2, 9, 1], "group": [0, 1, 1, 0]}
    metric = PerClassMetrics(3, **options)
    assert numpy_takes(metric, **batch, sample_weight=[0.5, 0, 1, 2], mask=[1, 1, 1, 0])
    for bad in (-1, -1e-300, NAN, INF):
        assert not numpy_takes(metric, **batch, sample_weight=[bad, 1, 1, 1])


@settings(max_examples=400)
@given(problems(faults=True))
def test_small_batches_with_bad_values_too(problem):
    both_ways(problem)


@settings(max_examples=120)
@given(problems(9001, faults=True) | problems(50_000, extras=False, faults=True))
def test_large_batches_with_bad_values_too(problem):
    both_ways(problem)


@pytest.mark.parametrize("group", [[2, 0, 1], [1, 0, 1], 2, [[0, 1], [1, 2], [0, 0]]], ids=str)
@pytest.mark.parametrize("options", [{}, {"keep_matrix": False}, {"top_k": 2}], ids=str)
def test_groups_of_whole_images_stay_in_numpy(group, options):
    rng = np.random.default_rng(0)
    preds, target = rng.integers(3, size=(3, 4, 2, 9001)) * 1.0, rng.integers(5, size=(3, 2, 9001))
    metric = PerClassMetrics(4, num_groups=3, ignore_index=4, on_invalid="skip", **options)
    batch = {"preds": preds, "target": target, "mask": rng.random(target.shape) < 0.9}
    assert numpy_takes(metric, **batch, group=group)
    assert counted_by_torch(metric, **batch, group=group) == metric(**batch, group=group)
    assert metric(**batch, group=[0, 3, -1]).num_invalid == (batch["mask"] & (target < 4))[1:].sum()


@pytest.mark.parametrize("size", [10, 9000])
@pytest.mark.parametrize("classes", [2, 129, 182, 10_923, 70_000])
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
        for ignore in (None, value):
            metric = PerClassMetrics(classes, ignore_index=ignore, on_invalid="skip")
            expected = counted_by_torch(metric, labels, labels)
            scores = metric(labels, labels)
            assert scores == expected
            assert scores.num_ignored == size * (value == ignore)
            assert scores.num_invalid == size * (value != ignore and not 0 <= value < classes)


@pytest.mark.parametrize("side", [0, 1], ids=["preds", "target"])
@pytest.mark.parametrize("bad", [-1, 19, 65536, -(2**63)])
def test_a_fault_in_a_late_chunk(bad, side):
    labels = torch.randint(19, (2, 300_000), generator=torch.Generator().manual_seed(0))
    labels[:, 290_000] = 0
    labels[side, 290_000] = bad
    for options in ({}, {"ignore_index": 3}, {"keep_matrix": False}):
        metric = PerClassMetrics(19, on_invalid="skip", **options)
        assert not numpy_takes(metric, *labels)
        assert metric(*labels).num_invalid == 1


@pytest.mark.parametrize("voids", [False, True])
@pytest.mark.parametrize(
    ("classes", "keep_matrix"),
    [(c, True) for c in (2, 3, 16, 17, 181, 182, 1500)]
    + [(c, False) for c in (2, 3, 85, 86, 10_922, 10_923)],
)
def test_many_chunks_at_the_edges_of_each_index_type(classes, keep_matrix, voids):
    rng = np.random.default_rng(classes)
    preds, target = rng.integers(classes, size=(2, 530_001))
    mask = rng.random(len(target)) > 0.1 if voids else None
    if voids:
        target[rng.random(len(target)) < 0.1] = -100
        preds[~mask] = 2**40 + 77
    metric = PerClassMetrics(classes, keep_matrix=keep_matrix, ignore_index=-100 if voids else None)
    assert numpy_takes(metric, preds, target, mask=mask)
    expected = counted_by_torch(metric, preds, target, mask=mask)
    metric.update(preds, target, mask=mask)
    assert metric.compute() == expected


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED + FLOATS[2:], ids=str)
@pytest.mark.parametrize(
    "labels",
    [
        [0, 255],
        [-1, 1],
        [300, -200, 5],
        range(120, 7, -6),
        range(-9, 2**15 - 9, 2**11),
        [2**52, 3],
        range(0, 10**6, 10**5),
    ],
    ids=str,
)
def test_own_labels_are_found_as_a_search_finds_them(labels, dtype):
    near = [value + step for value in labels for step in (-1, 0, 1, 256, 2**16)]
    values = torch.tensor([*near, -(2**63), 2**63 - 1]).to(dtype)
    metric = PerClassMetrics(labels=labels, on_invalid="skip")
    by_torch, scores = counted_by_torch(metric, values, values), metric(values, values)
    assert scores.tp.tolist() == [values.tolist().count(label) for label in labels]
    assert scores == by_torch


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("path", ["update", "torch", "groups", "weights", "no matrix", "top_k"])
def test_segmentation_allocates_under_a_third_of_its_input(device, path, layout):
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
    update = partial(counted_by_torch, metric) if path == "torch" else metric.update
    peak = peak_bytes(lambda: update(preds, target, **keywords), device)
    assert 0 < peak <= (preds.nbytes + target.nbytes) / 3


@pytest.mark.parametrize("rows", [2**7, 2**8, 2**15 - 1, 2**15, 2**16 - 1, 2**16])
def test_a_label_that_is_always_on_overflows_no_narrow_sum(rows):
    metric, ones = PerClassMetrics(2, task="multilabel"), np.ones((rows, 2), np.int64)
    assert numpy_takes(metric, ones, ones)
    metric.update(ones, ones)
    assert metric.compute().tp.tolist() == [rows, rows]


def test_masked_padding_may_have_any_group():
    metric = PerClassMetrics(2, num_groups=2)
    batch = {"preds": [0, 1, 1], "target": [0, 1, 1], "group": [0, 1, -1], "mask": [1, 1, 0]}
    assert numpy_takes(metric, **batch)
    assert metric(**batch).by_group("tp").tolist() == [[1, 0], [0, 1]]
