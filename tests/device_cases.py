"""What must hold on an accelerator. On the CPU, the same cases run the accelerator's path.

pytest runs them, and so does `make check-gpu`, for which they may need only torch and NumPy.
"""

import os
import pickle
import re
import tempfile
import warnings

import numpy as np
import torch
import torch.distributed as dist
from curve_problems import curve_problem
from helpers import UNSIGNED, close, counts_of
from problems import EVERYTHING, seeded
from worlds import LOOPBACK

from torch_perclass import AmbiguousInputWarning, PerClassMetrics
from torch_perclass._counting import dispatch


def run(case, device):
    dispatch.forced = "device" if device.type == "cpu" else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AmbiguousInputWarning)
            case(device)
    finally:
        dispatch.forced = None


def on_the_cpu_path(problem):
    forced, dispatch.forced = dispatch.forced, None
    try:
        return problem.scores("cpu", on_invalid="skip")
    finally:
        dispatch.forced = forced


def counts_equal_the_reference(device):
    for seed in range(150):
        problem = seeded(seed)
        close(problem.scores(device, keep_matrix=True).matrix, problem.matrix())


def large_batches_with_faults_are_tallied_as_on_the_cpu(device):
    for seed in range(120):
        problem = seeded(seed, [7, 4099, 20_001][seed % 3], faults=True)
        scores = problem.scores(device, on_invalid="skip")
        close(counts_of(scores), counts_of(on_the_cpu_path(problem)), 1e-7)


def many_groups_of_odd_images(device):
    rng = np.random.default_rng(0)
    for options in ({}, {"keep_matrix": False}, {"task": "multilabel"}, {"use_weights": True}):
        shape = (4, 3, 33, 129) if options.get("task") else (4, 33, 129)
        preds, target = rng.integers(-1, 3, (2, *shape))
        batch = {"preds": preds, "target": target, "mask": rng.random(shape) < 0.9}
        options = options | {"num_groups": 5000, "ignore_index": -1, "on_invalid": "skip"}
        whole, apart = (PerClassMetrics(3, device=device, **options) for _ in "ab")
        group = np.array([4999, 5000, 0, -1])
        whole.update(**batch, group=group)
        apart.update(**batch, group=np.broadcast_to(group[:, None, None], (4, 33, 129)))
        assert whole.compute().num_invalid > 0
        assert whole.compute() == apart.compute()


def nothing_is_lost_in_the_middle_of_an_epoch(device):
    def reloaded(metric):
        other = metric.clone()
        other.load_state_dict(metric.persistent().state_dict())
        return other

    changes = [
        lambda metric: metric,
        lambda metric: metric.clone(),
        lambda metric: metric.cpu().to(device),
        lambda metric: pickle.loads(pickle.dumps(metric)),
        lambda metric: problem.metric(device, on_invalid="skip").merge_state(metric),
        reloaded,
    ]
    for seed in range(20):
        problem = (
            seeded(seed, 4099, faults=True) if seed % 4 else curve_problem(seed, tasks=["binary"])
        )
        once, batch = counts_of(on_the_cpu_path(problem)), problem.rows(EVERYTHING, device)
        metric = problem.metric(device, on_invalid="skip")
        close(counts_of(metric(**batch)), once, 1e-7)
        for times, change in enumerate(changes, 2):
            metric.update(**batch)
            metric = change(metric)
            close(counts_of(metric.compute()), times * once, 1e-7)
        metric.update(**batch)
        metric.reset()
        assert not counts_of(metric.compute()).any()


def curves_equal_those_of_the_cpu(device):
    for seed in range(60):
        problem = curve_problem(seed, 601)
        curves, expected = problem.scores(device, on_invalid="skip"), on_the_cpu_path(problem)
        for name in ("auroc", "average_precision", "support"):
            close(curves[name], expected[name], 1e-4)
        if problem.options["task"] != "multiclass" or not problem.options.get("from_logits"):
            close(counts_of(curves), counts_of(expected), 1e-7)
            close(curves.at(recall=0.8).cutoff, expected.at(recall=0.8).cutoff)


def lists_and_float64_arrays_are_counted(device):
    metric = PerClassMetrics(task="binary", device=device)
    metric.update([0.5 + 1e-12, 0.5], np.array([1.0, 0.0]))
    assert metric.compute().tp.tolist() == [1, 1]


def deterministic_algorithms_count_alike(device):
    torch.use_deterministic_algorithms(True)
    try:
        for seed in range(20):
            problem = seeded(seed, 4099)
            close(counts_of(problem.scores(device)), counts_of(on_the_cpu_path(problem)), 1e-7)
    finally:
        torch.use_deterministic_algorithms(False)


def compiled_code_counts_alike_and_sorts_nothing(device):
    from torch._inductor.utils import run_and_get_code

    problems = [seeded(27, 4099, faults=True), curve_problem(3, 99)]
    for problem in problems if device.type != "mps" else ():
        metric, batch = problem.metric(device, on_invalid="skip"), problem.rows(EVERYTHING, device)
        batch = {name: x.long() if x.dtype in UNSIGNED else x for name, x in batch.items()}
        metric.update(**batch)
        once = counts_of(metric.compute())
        update = torch.compile(metric.update, fullgraph=True)
        code = "".join(run_and_get_code(update, **batch)[1])
        assert "add_at" in code
        assert "index_put" not in code
        if torch.__version__ >= "2.13":  # older compilers may copy the counts
            assert not re.search(rf"empty_strided\w*\(\({len(metric._state.counts)}, ", code)
        metric.reset()
        with torch._dynamo.config.patch(error_on_recompile=True):
            update(**batch)
            update(**batch)
        close(counts_of(metric.compute()), 2 * once, 1e-7)


def update_never_waits_and_can_be_captured(device):
    for seed in range(150):
        problem = (seeded if seed % 3 else curve_problem)(seed, 4099 if seed % 2 else None)
        metric, batch = problem.metric(device), problem.rows(EVERYTHING, device)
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


def nccl_sums_on_the_bound_device(device):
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


CUDA_ONLY = [update_never_waits_and_can_be_captured, nccl_sums_on_the_bound_device]
CASES = [
    counts_equal_the_reference,
    large_batches_with_faults_are_tallied_as_on_the_cpu,
    many_groups_of_odd_images,
    nothing_is_lost_in_the_middle_of_an_epoch,
    curves_equal_those_of_the_cpu,
    lists_and_float64_arrays_are_counted,
    deterministic_algorithms_count_alike,
    compiled_code_counts_alike_and_sorts_nothing,
    *CUDA_ONLY,
]
