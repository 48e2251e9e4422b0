"""Threads, Ctrl-C and other processes lose no count."""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

from tests.support.helpers import ROOT
from torch_perclass import Curves, PerClassCurves, PerClassMetrics, Scores
from torch_perclass._kinds import curves

KINDS = [
    {},
    {"keep_matrix": False},
    {"task": "multilabel"},
    {"num_groups": 2},
    {"keep_matrix": False, "use_weights": True},
]


def batch(options, size):
    shape = (size, 300) if options.get("task") else (size,)
    limit = 2 if options.get("task") else 300
    preds, target = torch.randint(limit, (2, *shape), generator=torch.Generator().manual_seed(0))
    target[::7] = -1
    return {"preds": preds, "target": target, "group": 1 if "num_groups" in options else None}


@pytest.mark.parametrize("options", KINDS, ids=str)
def test_threads_share_a_metric(device64, options):
    metric, alone = (
        PerClassMetrics(300, ignore_index=-1, device=device64, **options) for _ in "ab"
    )
    arguments = batch(options, 300 if options.get("task") else 60_000)

    def work(_):
        for _ in range(10):
            metric.update(**arguments)
        metric(**arguments)
        Scores.from_json(metric.compute().to_json(compact=True))  # it agrees with itself

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    for _ in range(44):
        alone.update(**arguments)
    assert metric.compute() == alone.compute()


def interrupted(call, after):
    """Raise KeyboardInterrupt at the given line that the package runs. False if there is none."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(str(ROOT / "torch_perclass")):
            return None
        if event == "line" and next(lines) == after:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.parametrize("size", [20, 9000])
@pytest.mark.parametrize("options", KINDS, ids=str)
def test_ctrl_c_counts_all_of_a_batch_or_none(options, size):
    metric = PerClassMetrics(300, ignore_index=-1, **options)
    arguments = batch(options, size // 10 if options.get("task") else size)
    nothing, whole = metric.compute(), metric(**arguments)
    for line in itertools.count():
        metric.reset()
        stopped = interrupted(lambda: metric.update(**arguments), line)
        assert metric.compute() in (nothing, whole)
        if not stopped:
            break
    assert line > 20


def test_ctrl_c_in_the_first_update_leaves_a_working_metric():
    labels = list(range(0, 30, 3))
    for line in itertools.count():
        metric = PerClassMetrics(labels=labels, on_invalid="skip")
        stopped = interrupted(partial(metric.update, labels, labels), line)
        assert metric(labels, labels).tp.tolist() == [1] * 10
        if not stopped:
            break
    assert line > 20


def test_weights_whose_sum_overflows_do_not_split_a_batch():
    metric = PerClassMetrics(2, use_weights=True)
    with np.errstate(all="raise"):
        metric.update([0, 0], [0, 0], sample_weight=[1e308, 1e308])
    assert metric.compute().num_samples == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["by NumPy", "by torch"])
def test_ctrl_c_leaves_curves_that_agree_with_themselves(dtype, monkeypatch):
    monkeypatch.setattr(curves, "CPU_SCORE_CHUNK", 30)
    metric, preds = PerClassCurves(3, bins=256), torch.rand(20, 3, dtype=dtype)
    counted = set()
    for line in itertools.count(0, 7):
        metric.reset()
        stopped = interrupted(lambda: metric.update(preds, [1] * 20), line)
        counted.add(int(Curves.from_json(metric.compute().to_json()).num_samples))
        if not stopped:
            break
    assert counted == {0, 10, 20}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_metric_sent_through_a_queue_shares_no_memory_with_a_fork():
    metric, queue = PerClassMetrics(2), torch.multiprocessing.SimpleQueue()
    metric.update([1], [1])
    queue.put(metric)
    received = queue.get()
    if (child := os.fork()) == 0:
        metric.reset()
        received.reset()
        os._exit(0)
    os.waitpid(child, 0)
    metric.update([0], [0])
    assert (metric.compute().tp.tolist(), received.compute().tp.tolist()) == ([1, 1], [0, 1])
