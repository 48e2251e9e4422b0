"""Operating points by confidence and by cost: chosen on the CPU, and sent to the device."""

import importlib.util
import pickle

import numpy as np

from tests.support.helpers import close
from torch_perclass import PerClassCurves, PerClassMetrics

RNG = np.random.default_rng(0)
OWN = RNG.random((400, 3)) < [0.5, 0.4, 0.01]  # the last label has too few for a confidence
LOGITS, GROUP = RNG.normal(2 * OWN - 1).astype(np.float32), np.arange(400) // 4
OPTIONS = {"class_names": ["a", "b", "c"], "task": "multilabel", "from_logits": True}


def counted(device):
    metric = PerClassCurves(**OPTIONS, num_groups=100, bins=512, device=device)
    return metric(LOGITS, OWN, group=GROUP)


def points_by_confidence_and_cost_are_those_of_the_cpu(gpu):
    here, there = counted("cpu"), counted(gpu.device)
    costs = gpu.tensor([1, 5, 50])
    for choose in (
        lambda curves: curves.at(recall=0.8, confidence=0.95),
        lambda curves: curves.at(specificity=0.8, confidence=0.9, resample="samples"),
        lambda curves: curves.cheapest(fp=2, fn=costs),
        lambda curves: curves.best("f0.5"),
    ):
        expected, point = choose(here), choose(there)
        assert point.cutoff.device == point.f2.device == gpu.device
        for name in ("cutoff", "tp", "fp", "f2"):
            close(point[name], expected[name])
        close(point.by_group("fn"), expected.by_group("fn"))
        assert str(point) == str(pickle.loads(pickle.dumps(point))) == str(expected)


def a_cheapest_point_is_deployed_by_label(gpu):
    point = counted(gpu.device).cheapest(fn=5)
    by_label = dict(zip(point.class_names, point.threshold, strict=True))
    scores = PerClassMetrics(**OPTIONS, threshold=by_label, device=gpu.device)(LOGITS, OWN)
    close(scores.tp, point.tp)
    close(scores.fp, point.fp)


def a_point_is_marked_as_on_the_cpu(gpu):
    gpu.needs(importlib.util.find_spec("matplotlib"), "matplotlib")
    here, there = counted("cpu").select("a"), counted(gpu.device).select("a")
    expected, point = here.best(), there.best()
    (on_roc,) = there.plot_roc(point=point).axes[0].collections
    close(on_roc.get_offsets().data, [[expected.fpr.item(), expected.recall.item()]])
    (dot,) = there.plot_precision_recall(point=point).axes[0].collections
    close(dot.get_offsets().data, [[expected.recall.item(), expected.precision.item()]])


CASES = [
    points_by_confidence_and_cost_are_those_of_the_cpu,
    a_cheapest_point_is_deployed_by_label,
    a_point_is_marked_as_on_the_cpu,
]
