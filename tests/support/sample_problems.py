"""Seeded problems for `PerClassSamples`, with ties, infinities, masks and ignored targets."""

from dataclasses import dataclass

import numpy as np
import torch

from tests.support.helpers import FLOATS, INF, pick
from torch_perclass import PerClassMetrics, PerClassSamples, reference


@dataclass
class SampleProblem:
    """Row i of each argument is sample i."""

    classes: int
    options: dict
    arguments: dict

    def __len__(self):
        return len(self.arguments["target"])

    def metric(self, device="cpu", **options):
        return PerClassSamples(
            self.classes, num_samples=len(self), device=device, **self.options | options
        )

    def rows(self, index, device="cpu"):
        batch = {name: x[index] for name, x in self.arguments.items()} | {"index": index}
        return {name: x.to(device) for name, x in batch.items()}

    def samples(self, device="cpu"):
        return self.metric(device)(**self.rows(torch.arange(len(self)), device))

    def scores(self, group=None, **options):
        metric = PerClassMetrics(self.classes, **self.options | options)
        return metric(**self.arguments, group=group)

    def mistakes(self):
        """Those of the reference, with the classes by name."""
        found = reference.mistakes(**self.arguments, num_classes=self.classes, **self.options)
        return [(i, str(true), str(predicted), margin) for i, true, predicted, margin in found]


def sample_problem(seed, rows=None, floats=FLOATS):
    rng = np.random.default_rng(seed)
    rows, form = rows or pick(rng, [1, 7, 60]), seed % 6
    binary = form in (1, 4)
    classes = 2 if binary else pick(rng, [3, 5, 90])
    options = {"task": "binary"} if binary else {}
    target = torch.from_numpy(rng.integers(classes, size=rows))

    if form in (4, 5):
        preds = torch.from_numpy(rng.integers(classes, size=rows))
    else:
        preds = torch.from_numpy(rng.random(rows if binary else (rows, classes)))
        if rng.random() < 0.5:
            preds = (preds * 4).round() / 4  # ties
        from_logits = rng.random() < 0.5
        if from_logits:
            preds = preds * 8 - 4
            preds[torch.from_numpy(rng.random(preds.shape) < 0.1)] = INF
            preds[torch.from_numpy(rng.random(preds.shape) < 0.1)] = -INF
        preds = preds.to(pick(rng, floats))
        if binary:
            options |= {"threshold": pick(rng, [0.5, 0.3]), "from_logits": from_logits}
        elif form == 2:
            options["top_k"] = 2

    if rng.random() < 0.4:
        options["ignore_index"] = -100 if binary else pick(rng, [-100, 0])
        target[torch.from_numpy(rng.random(rows) < 0.2)] = options["ignore_index"]
    arguments = {"preds": preds, "target": target.to(pick(rng, [torch.int64, torch.int16]))}
    if rng.random() < 0.4:
        arguments["mask"] = torch.from_numpy(rng.random(rows) < 0.8)
    return SampleProblem(classes, options, arguments)


def shuffled_batches(length, seed, repeats=0):
    """Every index and some twice, in a random order and in batches of random sizes."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(np.r_[np.arange(length), rng.integers(length, size=repeats)])
    return torch.from_numpy(order).tensor_split(
        sorted(rng.integers(len(order) + 1, size=3).tolist())
    )
