"""What counting must do on an accelerator, simulated or real. Each case compares with the CPU.

pytest runs these and the cases of `device_cases_*.py`, and so does `make check-gpu`. So they may
need only torch and NumPy.
"""

import importlib
import os
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

from tests.support.curve_problems import curve_problem
from tests.support.helpers import INF, NAN, ROOT, UNSIGNED, close, counts_of, raises
from tests.support.problems import EVERYTHING, seeded, with_own_labels
from tests.support.worlds import LOOPBACK
from torch_perclass import (
    InvalidInputError,
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    evaluate,
    reference,
)


def mixed_problems(count, rows=(None, 7, 4099)):
    """Both accumulators with all their options, and with invalid samples."""
    for seed in range(count):
        size = rows[seed // 4 % len(rows)]
        problem = seeded(seed, size, faults=True) if seed % 4 else curve_problem(seed, size)
        yield with_own_labels(problem) if seed % 5 == 0 else problem


def same_counts(result, expected, problem, gpu):
    if "bins" in problem.options and problem.options.get("from_logits") and not gpu.has_float64:
        # Log odds in float32 may fall into a neighbouring bin.
        close(result.support, expected.support)
        close(result.auroc, expected.auroc, 0.01)
    else:
        close(counts_of(result), counts_of(expected), 1e-7)


def counts_equal_the_reference(gpu):
    for seed in range(30):
        problem = seeded(seed)
        close(problem.scores(gpu.device, keep_matrix=True).matrix, problem.matrix())


def every_option_counts_as_on_the_cpu_and_never_waits(gpu):
    watched = 0
    for problem in mixed_problems(120):
        problem.arguments["preds"] = gpu.as_it_sees(problem.arguments["preds"])
        metric, batch = problem.metric(gpu.device, on_invalid="skip"), problem.rows(..., gpu.device)
        with gpu.watch() as watch:
            metric.update(**batch)
            alone = metric(**batch)
        if all(x.device == metric.device == gpu.device for x in batch.values()):
            assert watch.waits == [], problem.options
            watched += 1
        expected = problem.scores("cpu", on_invalid="skip")
        same_counts(alone, expected, problem, gpu)
        same_counts(metric.compute(), expected + expected, problem, gpu)
    assert watched > 50


def counts_on_the_cpu_follow_their_inputs(gpu):
    metric, labels = PerClassMetrics(3), gpu.tensor([0, 2, 2])
    metric.update([1], [1])
    # Not even a linear layer runs on XLA under inference mode.
    with torch.no_grad() if gpu.rules == "xla" else torch.inference_mode():
        metric.update(labels, labels)
    with gpu.watch() as watch:
        metric.update(labels, labels, mask=torch.tensor([True, True, False]))  # as padding_mask's
    assert watch.waits == [] or gpu.rules == "mps"
    assert metric.half().device == gpu.device
    assert metric.compute().tp.tolist() == [2, 1, 3]


def many_groups_of_odd_images(gpu):
    rng = np.random.default_rng(0)
    for options in ({}, {"keep_matrix": False}, {"task": "multilabel"}, {"use_weights": True}):
        shape = (4, 3, 33, 129) if options.get("task") else (4, 33, 129)
        preds, target = rng.integers(-1, 3, (2, *shape))
        batch = {"preds": preds, "target": target, "mask": rng.random(shape) < 0.9}
        batch["group"] = np.array([4999, 5000, 0, -1])
        options = options | {"num_groups": 5000, "ignore_index": -1, "on_invalid": "skip"}
        scores = PerClassMetrics(3, device=gpu.device, **options)(**batch)
        assert scores.num_invalid > 0
        assert scores == PerClassMetrics(3, **options)(**batch)


def a_large_matrix_in_the_call_form(gpu):
    preds, target = torch.randint(-1, 400, (2, 500), generator=torch.Generator().manual_seed(0))
    for options in ({}, {"use_weights": True}, {"num_groups": 2}):
        batch = {"preds": preds, "target": target, "mask": preds % 5 > 0}
        batch |= {"group": target % 2} if "num_groups" in options else {}
        options = options | {"ignore_index": 3, "on_invalid": "skip"}
        on_cpu, metric = (PerClassMetrics(400, device=at, **options) for at in ("cpu", gpu.device))
        on_cpu.update(**batch)
        expected = on_cpu.compute()
        for scores in (metric(**batch), on_cpu(**batch)):
            for name in ("tp", "fp", "fn", "tn", "accuracy"):
                close(scores[name], expected[name])
            assert scores.most_confused() == expected.most_confused()
            assert scores.num_invalid.item() == expected.num_invalid.item()
            assert scores == expected == metric.compute()


def nothing_is_lost_in_the_middle_of_an_epoch(gpu):
    def reloaded(metric):
        other = metric.clone()
        other.load_state_dict(metric.persistent().state_dict())
        return other

    changes = [
        lambda metric: metric.clone(),
        lambda metric: metric.cpu().to(gpu.device),
        lambda metric: pickle.loads(pickle.dumps(metric)),
        lambda metric: problem.metric(gpu.device, on_invalid="skip").merge_state(metric),
        reloaded,
    ]
    for problem in mixed_problems(8, [4099]):
        metric, batch = problem.metric(gpu.device, on_invalid="skip"), problem.rows(..., gpu.device)
        once = counts_of(metric(**batch)).cpu()
        for times, change in enumerate(changes, 2):
            metric.update(**batch)
            metric = change(metric)
            close(counts_of(metric.compute()), times * once, 1e-7)
        metric.reset()
        assert not counts_of(metric.compute()).any()


def records_survive_a_merge(gpu):
    """Their tallies and their cells merge in different ways, so each through a view of its own."""
    metric, labels = PerClassSamples(2, num_samples=4, device=gpu.device), gpu.tensor([0, 1])
    first = metric(labels, labels, index=labels)
    metric(labels, 1 - labels, index=labels + 2)
    samples = metric.merge_state(first).compute()
    assert samples.scores().matrix.tolist() == [[1, 1], [1, 1]]
    assert samples.num_repeated.item() == 2


def scores_at_the_edges_fall_as_on_the_cpu(gpu):
    edges = [-INF, -0.001, -0.0, 0.3, -0.8472978603872037, 1, 1.001, INF, NAN]
    for dtype in [torch.float32, torch.float64][: 1 + gpu.has_float64]:
        at = torch.tensor(edges, dtype=dtype)
        scores = gpu.as_it_sees(torch.cat([at, at.nextafter(at + 1), at.nextafter(at - 1)]))
        batch = {"target": torch.ones(27), "group": torch.arange(27)}
        for threshold, from_logits in [(t, x) for t in (0, 0.3, 1) for x in (False, True)]:
            options = {"threshold": threshold, "from_logits": from_logits, "on_invalid": "skip"}
            metric = PerClassMetrics(task="binary", num_groups=27, **options)
            assert metric(scores, **batch) == metric(gpu.tensor(scores), **batch)


def a_nan_among_the_scores_is_found_wherever_it_lies(gpu):
    """XLA's maximum passes over a NaN."""
    scores, target = gpu.tensor(torch.full((4, 4), 0.25).fill_diagonal_(NAN)), gpu.tensor([0] * 4)
    for metric in (PerClassMetrics(4), PerClassMetrics(4, top_k=2), PerClassCurves(4)):
        metric.update(scores, target)
        raises(InvalidInputError, "4 with a NaN score", metric.compute)


def large_labels_in_float32_are_counted(gpu):
    target = gpu.tensor([20240100, 20240200, 20240200, 20240102, NAN, INF], torch.float32)
    metric = PerClassMetrics(labels=[20240100, 20240200], on_invalid="skip")
    scores = metric(gpu.tensor([[1.0, 0.0]] * 6), target)
    assert (scores.matrix.tolist(), scores.num_invalid.item()) == ([[1, 0], [2, 0]], 3)
    for ignore_index, ignored in ((2**31 - 1, 0), (2**31, 1)):
        metric = PerClassMetrics(2, ignore_index=ignore_index, on_invalid="skip")
        scores = metric(gpu.tensor([0, 1, 1]), gpu.tensor([0, 1, 2**31], torch.float32))
        assert (scores.tp.tolist(), scores.num_ignored.item()) == ([1, 1], ignored)


def invalid_samples_raise_in_compute_wherever_they_are_counted(gpu):
    """If `update` raised on one rank, the others would wait for it."""
    preds, target = gpu.tensor([0, 1]), gpu.tensor([0, 7])
    for options, batch in (
        ({}, {"target": target}),
        ({"use_weights": True}, {"target": target, "sample_weight": gpu.tensor([1.0, 2.0])}),
        ({}, {"target": np.array([0.0, 7.0])}),
    ):
        metric = PerClassMetrics(2, device=gpu.device, **options)
        metric.update(preds, **batch)
        metric(preds, **batch)
        error = raises(InvalidInputError, "2 with a target outside", metric.compute)
        assert error.scores.tp.tolist() == [2, 0]


def lists_and_float64_arrays_are_counted(gpu):
    metric = PerClassMetrics(task="binary", device=gpu.device)
    metric.update([0.5 + 1e-12, 0.5], np.array([1.0, 0.0]))
    assert metric.compute().tp.tolist() == [1, 1]
    metric.update([gpu.tensor(1)] * 2, [1, 1])
    assert metric.compute().tp.tolist() == [1, 3]
    raises(TypeError, "among other values", metric.update, [gpu.tensor(1), 0], [1, 1])


def evaluate_and_the_reference_take_device_tensors(gpu):
    preds, target = gpu.tensor([3, 7, 7]), gpu.tensor([3, 3, 7])
    assert evaluate(preds=preds, target=target, group=target).matrix.tolist() == [[1, 1], [0, 1]]
    assert reference.confusion_matrix(preds // 4, target // 4, 2).tolist() == [[1, 1], [0, 1]]


def compute_metrics_waits_once_and_not_for_each_batch(gpu):
    from types import SimpleNamespace

    from torch_perclass.integrations.transformers import ComputeMetrics

    metrics = ComputeMetrics(3, curves=True, shift=False)
    logits, target = gpu.tensor([[[2.0, 0, 1], [0, 3, 1], [0, 1, 2]]]), gpu.tensor([[0, 1, 2]])
    batch = SimpleNamespace(predictions=logits, label_ids=target)
    metrics(batch, compute_result=False)  # the counts move to the device
    with gpu.watch() as watch:
        metrics(batch, compute_result=False)
    assert watch.waits == []
    assert metrics(batch)["macro/auroc"] == 1


def deterministic_algorithms_count_and_score_alike(gpu):
    torch.use_deterministic_algorithms(True)
    try:
        for problem in mixed_problems(24):
            problem.arguments["preds"] = gpu.as_it_sees(problem.arguments["preds"])
            result, expected = (problem.scores(at, on_invalid="skip") for at in (gpu.device, "cpu"))
            same_counts(result, expected, problem, gpu)
            name = "auroc" if "bins" in problem.options else "macro/f1"
            close(result[name], expected[name], 0.01)
    finally:
        torch.use_deterministic_algorithms(False)


def compiled_code_counts_alike_and_sorts_nothing(gpu):
    gpu.needs(gpu.is_real and gpu.rules == "cuda", "a real CUDA GPU")
    check_compiled_code(gpu.device)


def check_compiled_code(device):
    from torch._inductor.utils import run_and_get_code

    for problem in [seeded(27, 4099, faults=True), curve_problem(3, 99)]:
        metric, batch = problem.metric(device, on_invalid="skip"), problem.rows(EVERYTHING, device)
        batch = {name: x.long() if x.dtype in UNSIGNED else x for name, x in batch.items()}
        metric.update(**batch)
        once = counts_of(metric.compute())
        update = torch.compile(metric.update, fullgraph=True)
        code = "".join(run_and_get_code(update, **batch)[1])
        assert "merge_at" in code
        assert "index_put" not in code
        if torch.__version__ >= "2.13":  # older compilers may copy the counts
            assert not re.search(rf"empty_strided\w*\(\({len(metric._state.counts)}, ", code)
        metric.reset()
        with torch._dynamo.config.patch(error_on_recompile=True):
            update(**batch)
            update(**batch)
        with torch.inference_mode():
            update(**batch)
        close(counts_of(metric.compute()), 3 * once, 1e-7)


def cuda_sees_no_wait_and_captures_a_graph(gpu):
    gpu.needs(gpu.is_real and gpu.rules == "cuda", "a real CUDA GPU")
    for problem in mixed_problems(150):
        metric, batch = problem.metric(gpu.device, on_invalid="skip"), problem.rows(..., gpu.device)
        torch.cuda.set_sync_debug_mode("error")
        try:
            once = metric(**batch)
            metric.update(**batch | {"mask": torch.tensor(False)})  # on the CPU, like padding_mask
        finally:
            torch.cuda.set_sync_debug_mode("default")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            metric.update(**batch)
        metric.reset()
        graph.replay()
        graph.replay()
        close(counts_of(metric.compute()), counts_of(once + once), 1e-7)


def nccl_sums_on_the_bound_device(gpu):
    gpu.needs(gpu.is_real and gpu.rules == "cuda", "a real CUDA GPU")
    os.environ["NCCL_SOCKET_IFNAME"] = LOOPBACK
    last = torch.device("cuda", torch.cuda.device_count() - 1)
    with tempfile.TemporaryDirectory() as folder:
        store = dist.FileStore(f"{folder}/store", 1)
        dist.init_process_group("nccl", store=store, rank=0, world_size=1, device_id=last)
        try:
            metric = PerClassMetrics(2)
            assert metric.compute().num_samples == 0
            metric.update(torch.ones(3, device=last), [1, 1, 0])
            assert metric.compute().tp.tolist() == [0, 2]
        finally:
            dist.destroy_process_group()


def two_xla_replicas_sum_their_counts_or_say_how(gpu):
    gpu.needs(gpu.rules == "xla" and os.environ.get("PJRT_DEVICE") == "CPU", "XLA's CPU backend")
    command = [sys.executable, "-m", f"{__package__}.xla_replicas"]
    subprocess.run(
        command, cwd=ROOT, env=os.environ | {"CPU_NUM_DEVICES": "2"}, check=True, timeout=600
    )


CASES = [
    counts_equal_the_reference,
    every_option_counts_as_on_the_cpu_and_never_waits,
    counts_on_the_cpu_follow_their_inputs,
    many_groups_of_odd_images,
    a_large_matrix_in_the_call_form,
    nothing_is_lost_in_the_middle_of_an_epoch,
    records_survive_a_merge,
    scores_at_the_edges_fall_as_on_the_cpu,
    a_nan_among_the_scores_is_found_wherever_it_lies,
    large_labels_in_float32_are_counted,
    invalid_samples_raise_in_compute_wherever_they_are_counted,
    lists_and_float64_arrays_are_counted,
    evaluate_and_the_reference_take_device_tensors,
    compute_metrics_waits_once_and_not_for_each_batch,
    deterministic_algorithms_count_and_score_alike,
    compiled_code_counts_alike_and_sorts_nothing,
    cuda_sees_no_wait_and_captures_a_graph,
    nccl_sums_on_the_bound_device,
    two_xla_replicas_sum_their_counts_or_say_how,
]


def all_cases():
    others = sorted(Path(__file__).parent.glob("device_cases_*.py"))
    modules = [importlib.import_module(f"{__package__}.{file.stem}") for file in others]
    return CASES + [case for module in modules for case in module.CASES]
