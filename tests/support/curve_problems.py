"""Seeded problems for curves, and each class's raw scores to check them against."""

import numpy as np
import torch

from tests.support.helpers import INF, array, pick
from tests.support.problems import WIDE, Problem, relaid
from torch_perclass import PerClassCurves

FLOATS = [torch.float32, torch.float16, torch.bfloat16, *[torch.float64] * WIDE]


class CurveProblem(Problem):
    """Scores have the classes on axis 1."""

    def metric(self, device, **options):
        return PerClassCurves(self.classes, device=device, **self.options | options)

    def columns(self):
        """For each class: its raw scores, whether each sample is its own, and their weights."""
        preds, target = (array(self.arguments[name].double()) for name in ("preds", "target"))
        task = self.options["task"]
        live = (target != -1) & array(self.arguments.get("mask", True))
        weight = array(self.arguments.get("sample_weight", np.ones(len(target))))
        weight = np.broadcast_to(weight.reshape(-1, *[1] * (target.ndim - 1)), target.shape)
        if task == "binary":
            return [(preds[live], target[live], weight[live])]
        if task == "multilabel":
            parts = zip(*(x.swapaxes(0, 1) for x in (preds, target, weight, live)), strict=True)
            return [(p[keep], t[keep], w[keep]) for p, t, w, keep in parts]
        if self.options.get("from_logits"):  # ranked as the softmax is, which would saturate
            rest = [np.logaddexp.reduce(np.delete(preds, c, 1), 1) for c in range(self.classes)]
            preds = (preds - np.stack(rest, 1)).astype(np.float32)
        return [(preds[:, c][live], target[live] == c, weight[live]) for c in range(self.classes)]


def curve_problem(seed, rows=None, tasks=("multiclass", "binary", "multilabel"), dtype=None):
    rng = np.random.default_rng(seed)
    task, kind = pick(rng, tasks), pick(rng, ["probabilities", "logits", "range"])
    classes = 2 if task == "binary" else pick(rng, [2, 3, 5])
    samples = [rows or rng.integers(1, 40), *[7] * rng.integers(2)]
    shape = samples if task == "binary" else [samples[0], classes, *samples[1:]]
    options = {"task": task, "bins": pick(rng, [None, None, 256, 1000]), "ignore_index": -1}

    raw = rng.normal(size=shape) * pick(rng, [1e-5, 0.01, 1, 8, 40])
    if rng.random() < 0.3:
        raw = raw.round()
    special = [0, 1, 0.5, 1e-30]
    if kind == "probabilities":
        raw = 1 / (1 + np.exp(-raw))
    elif kind == "logits":
        options["from_logits"] = True
        special = [0, -0.0, 30, -800, 1e6] + [INF, -INF] * (task != "multiclass")
    else:
        options["score_range"], special = (-3, 5.5), [-3, 5.5, INF, -INF]
    raw = np.where(rng.random(shape) < pick(rng, [0, 0.2]), rng.choice(special, shape), raw)
    if task == "multiclass" and kind == "logits":
        raw = raw.clip(-6e4, 6e4)

    labels = classes if task == "multiclass" else 2
    target = rng.integers(-1, labels, shape if task == "multilabel" else samples)
    arguments = {"preds": torch.tensor(raw).to(dtype or pick(rng, FLOATS))}
    arguments["target"] = torch.tensor(target).to(
        pick(rng, [torch.int64, torch.int8, torch.float32])
    )
    if rng.random() < 0.3:
        arguments["mask"] = torch.tensor(rng.random(target.shape) < 0.8)
    if WIDE and rng.random() < 0.25:
        options["use_weights"] = True
        arguments["sample_weight"] = torch.tensor(rng.choice([0, 0.01, 1, 2.5], samples[0]))
    if rng.random() < 0.3:
        options["num_groups"] = 3
        shape = samples if task != "multilabel" and rng.random() < 0.5 else samples[0]
        arguments["group"] = torch.tensor(rng.integers(3, size=shape))
    laid = {name: relaid(x, lambda choices: pick(rng, choices)) for name, x in arguments.items()}
    return CurveProblem(classes, options, laid)
