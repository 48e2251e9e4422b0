"""What many tests need: short ways to count and compare, and random problems."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from torch_perclass import PerClassMetrics, _counting, _decisions, _inputs, reference

ROOT = Path(__file__).parent.parent
NAN, INF = float("nan"), float("inf")
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
SIGNED = [torch.int8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint8, torch.uint16, torch.uint32, torch.uint64]


def count(device, preds, target, classes=None, *, mask=None, weight=None, group=None, **options):
    metric = PerClassMetrics(classes, device=device, use_weights=weight is not None, **options)
    metric.update(preds, target, mask=mask, sample_weight=weight, group=group)
    return metric.compute()


def array(value):
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach().cpu()
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy()


def close(actual, expected, atol=1e-10, name=""):
    actual, expected = np.asarray(array(actual)), np.asarray(array(expected))
    assert actual.shape == expected.shape, name
    tolerance = max(atol, 1e-5) if actual.dtype == np.float32 else atol
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=tolerance, err_msg=name)


def plain_update(metric, preds, target, mask=None, sample_weight=None, group=None):
    """The path that accelerators take, on any device."""
    batch = _inputs.read(metric._options, preds, target, mask, sample_weight, group)
    batch = batch.to(metric.device)
    verdict = _decisions.decide(batch, metric._options, metric._cutoffs, _decisions.best_class)
    _counting.count(metric._state, metric._layout, verdict)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def relaid(tensor, rng):
    """The same values in another memory layout: axes permuted, perhaps with gaps."""
    order = rng.permutation(tensor.ndim).tolist()
    stored = tensor.permute(order).contiguous()
    if rng.random() < 0.3:
        stored = torch.stack([stored, stored], -1)[..., 0]
    return stored.permute(np.argsort(order).tolist())


@dataclass
class Problem:
    classes: int
    options: dict  # for the metric
    arguments: dict  # for update; every tensor has the samples on its first axis

    def metric(self, device, **options):
        return PerClassMetrics(self.classes, device=device, **self.options | options)

    def rows(self, rows, device):
        return {name: value[rows].to(device) for name, value in self.arguments.items()}

    def for_reference(self, *dropped):
        skip = ("use_weights", "keep_matrix", "zero_division", *dropped)
        given = self.options | {name: array(value) for name, value in self.arguments.items()}
        return {name: value for name, value in given.items() if name not in skip}

    def matrix(self):
        """The reference's, summed over the groups."""
        given = self.for_reference("group", "num_groups")
        return reference.confusion_matrix(num_classes=self.classes, **given)

    def __len__(self):
        return len(self.arguments["target"])


def draw(seed, rows=None, *, extras=True, wide=True):
    """A valid problem, with every option drawn at once. `extras`: weights, groups and top_k."""
    rng = np.random.default_rng(seed)
    floats = FLOATS if wide else FLOATS[:3]
    task = pick(rng, ["multiclass", "multiclass", "binary", "multilabel"])
    classes = 2 if task == "binary" else int(pick(rng, [2, 3, 5, 11]))
    samples = [rows or int(rng.integers(1, 14)), *rng.integers(1, 4, rng.integers(3)).tolist()]
    axis = int(rng.integers(1, len(samples) + 1))
    with_classes = [*samples[:axis], classes, *samples[axis:]]
    shape = with_classes if task == "multilabel" else samples
    limit = classes if task == "multiclass" else 2
    options = {"task": task, "zero_division": pick(rng, [None, None, 0, 1, NAN])}
    if task != "multilabel":
        options["keep_matrix"] = pick(rng, [None, True, False])

    target = rng.integers(limit, size=shape)
    target_type = pick(rng, SIGNED + UNSIGNED + floats)
    if rng.random() < 0.5:
        outside = [100] if target_type in UNSIGNED else [100, -100, -1]
        options["ignore_index"] = ignore = pick(rng, outside + [0] * (task != "multilabel"))
        target[rng.random(shape) < 0.2] = ignore
    target = torch.tensor(target).to(target_type)

    if rng.random() < 0.3:
        preds = torch.tensor(rng.integers(limit, size=shape))
        preds = preds.to(pick(rng, SIGNED + UNSIGNED + [torch.bool] * (limit == 2)))
    elif task == "multiclass":
        values = rng.choice([-INF, -1.5, -0.0, 0.0, 0.25, 0.25, 3, INF], with_classes)
        preds = torch.tensor(values).to(pick(rng, floats))
        options["class_dim"] = pick(rng, [axis, axis - len(with_classes)])
        if extras and rng.random() < 0.3:
            options["top_k"] = int(rng.integers(2, classes + 1))
        if rng.random() < 0.15 and options.get("ignore_index", 0) == 0:
            hot = torch.nn.functional.one_hot(target.long(), classes).movedim(-1, axis)
            target = pick(rng, [hot, hot.bool(), (0.9 * hot + 0.1 / classes).to(pick(rng, floats))])
    else:
        thresholds = rng.choice([0, 0.1, 0.3, 0.5, 0.5, 0.7, 1], classes).tolist()
        options["threshold"] = pick(rng, [thresholds[0], *[thresholds] * (task == "multilabel")])
        options["from_logits"] = logits = bool(rng.random() < 0.5)
        near = [-INF, -2.1972246, -0.8472979, 0, 1e-4, 0.8472979, 9, INF]
        values = rng.choice(near if logits else [0, 0.1, 0.3, 0.5, 0.5001, 0.7, 1], shape)
        preds = torch.tensor(values).to(pick(rng, floats))
    if task == "multilabel":
        options["class_dim"] = axis

    def leading(of):
        return of[: rng.integers(1, len(of) + 1)]

    arguments = {"preds": preds, "target": target}
    if rng.random() < 0.4:
        mask = torch.tensor(rng.random(leading(shape)) < 0.8)
        arguments["mask"] = mask.to(pick(rng, [torch.bool, torch.int64, torch.float32]))
    if extras and wide and rng.random() < 0.4:
        options["use_weights"] = True
        arguments["sample_weight"] = torch.tensor(rng.uniform(0.01, 3, leading(samples)))
    if extras and rng.random() < 0.4:
        options["num_groups"] = groups = int(rng.integers(1, 4))
        group = torch.tensor(rng.integers(groups, size=leading(samples)))
        arguments["group"] = group.to(pick(rng, SIGNED + UNSIGNED + floats))
    return Problem(classes, options, {name: relaid(x, rng) for name, x in arguments.items()})
