"""Valid problems with all options mixed: from Hypothesis, or from a seed where ranks must agree."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from tests.support.helpers import FLOATS, INF, NAN, SIGNED, UNSIGNED, array, pick
from torch_perclass import PerClassMetrics, reference
from torch_perclass._schema.backend import can_hold

EVERYTHING = slice(None)
WIDE = not torch.backends.mps.is_available()  # whether every device here has float64
AS_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def rows_of(tensor, rows):
    """`tensor[rows]`, which torch 2.4 lacks for wide unsigned types."""
    return tensor.view(AS_SIGNED.get(tensor.dtype, tensor.dtype))[rows].view(tensor.dtype)


@dataclass
class Problem:
    classes: int
    options: dict  # for the metric
    arguments: dict  # for update; every tensor has the samples on its first axis

    def metric(self, device, **options):
        return PerClassMetrics(self.classes, device=device, **self.options | options)

    def rows(self, rows, device):
        """What the device cannot hold stays on the CPU."""
        taken = {name: rows_of(value, rows) for name, value in self.arguments.items()}
        return {
            name: value.to(device if can_hold(torch.device(device), value.dtype) else "cpu")
            for name, value in taken.items()
        }

    def scores(self, device, **options):
        metric = self.metric(device, **options)
        metric.update(**self.rows(EVERYTHING, device))
        return metric.compute()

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


def problems(rows=None, *, extras=True, faults=False):
    from hypothesis import strategies as st  # `make check-gpu` must run without it

    @st.composite
    def problem(draw):
        def choose(choices):
            return draw(st.sampled_from(choices))

        def fill(values, shape):
            if (size := math.prod(shape)) > 40:  # too many to shrink one by one
                return np.random.default_rng(draw(st.integers(0, 999))).choice(values, shape)
            return np.reshape([choose(values) for _ in range(size)], shape)

        built = build(choose, fill, rows, extras)
        return spoil(built, choose) if faults else built

    return problem()


def seeded(seed, rows=None, *, extras=True, faults=False):
    choose = functools.partial(pick, rng := np.random.default_rng(seed))
    built = build(choose, rng.choice, rows, extras)
    return spoil(built, choose) if faults else built


def build(choose, fill, rows, extras):
    """The first of all choices is the simplest. `extras` allows weights, groups and top_k."""
    floats = FLOATS if WIDE else FLOATS[:3]
    numbers = SIGNED[::-1] + UNSIGNED + floats
    task = choose(["multiclass", "multiclass", "binary", "multilabel"])
    classes = 2 if task == "binary" else choose([2, 3, 5, 11])
    samples = [rows or choose(range(1, 14)), *(choose([1, 2, 3]) for _ in range(choose([0, 1, 2])))]
    samples[1:] = [4 if size == classes else size for size in samples[1:]]  # no second reading
    axis = choose(range(1, len(samples) + 1))
    with_classes = [*samples[:axis], classes, *samples[axis:]]
    shape = with_classes if task == "multilabel" else samples
    labels = list(range(classes if task == "multiclass" else 2))
    options = {"task": task, "zero_division": choose([None, None, 0, 1, NAN])}
    if task != "multilabel":
        options["keep_matrix"] = choose([None, True, False])

    def one_in(n):
        return choose(range(n)) == n - 1

    def tensor(values, shape, dtypes):
        return torch.tensor(fill(values, shape)).to(choose(dtypes))

    target_type, voids = choose(numbers), []
    if one_in(2):
        outside = [100] if target_type in UNSIGNED else [100, -100, -1]
        options["ignore_index"] = choose(outside + [0] * (task != "multilabel"))
        voids = [options["ignore_index"]] * (1 + len(labels) // 4)
    target = tensor(labels + voids, shape, [target_type])

    if one_in(3):
        preds = tensor(labels, shape, SIGNED[::-1] + UNSIGNED + [torch.bool] * (len(labels) == 2))
    elif task == "multiclass":
        preds = tensor([0.0, -0.0, 0.25, 0.25, -1.5, 3, -INF, INF], with_classes, floats)
        options["class_dim"] = choose([axis, axis - len(with_classes)])
        if extras and one_in(3):
            options["top_k"] = choose(range(2, classes + 1))
        if one_in(5) and options.get("ignore_index", 0) == 0:
            hot = torch.nn.functional.one_hot(target.long(), classes).movedim(-1, axis)
            target = [hot, hot.bool(), (0.9 * hot + 0.1 / classes).to(choose(floats))][
                choose([0, 1, 2])
            ]
    else:
        thresholds = fill([0.5, 0.5, 0, 0.1, 0.3, 0.7, 1], [classes]).tolist()
        options["threshold"] = thresholds if task == "multilabel" and one_in(2) else thresholds[0]
        options["from_logits"] = logits = one_in(2)
        near = [0, 1e-4, -0.8472979, 0.8472979, -2.1972246, 9, -INF, INF]
        preds = tensor(near if logits else [0, 1, 0.1, 0.3, 0.5, 0.5001, 0.7], shape, floats)
    if task == "multilabel":
        options["class_dim"] = axis

    def leading(of):
        return of[: choose(range(1, len(of) + 1))]

    arguments = {"preds": preds, "target": target}
    if one_in(3):
        dtypes = [torch.bool, torch.int64, torch.float32]
        arguments["mask"] = tensor([1, 1, 1, 1, 0], leading(shape), dtypes)
    if extras and WIDE and one_in(3):
        options["use_weights"] = True
        weights = [1, 0.01, 0.1, 0.7, 2.3, math.pi]
        arguments["sample_weight"] = tensor(weights, leading(samples), [torch.float64])
    if extras and one_in(3):
        options["num_groups"] = groups = choose([1, 2, 3])
        arguments["group"] = tensor(list(range(groups)), leading(samples), numbers)
    return Problem(classes, options, {name: relaid(x, choose) for name, x in arguments.items()})


def with_own_labels(problem, step=-3):
    """The same problem with other values than 0, 1, ... for the classes, if it can have them."""
    options, batch = dict(problem.options), dict(problem.arguments)
    has_scores = batch["preds"].is_floating_point()
    is_soft = has_scores and batch["target"].shape == batch["preds"].shape
    if options["task"] == "multilabel" or (is_soft and options["task"] == "multiclass"):
        return problem
    options["labels"] = [7 + step * index for index in range(problem.classes)]
    if "ignore_index" in options:
        options["ignore_index"] = 7 + step * options["ignore_index"]
    for name in ["target"] if has_scores else ["preds", "target"]:
        given = batch[name]
        batch[name] = 7 + step * (given.float() if given.is_floating_point() else given.long())
    return replace(problem, options=options, arguments=batch)


def relaid(tensor, choose):
    """The same values in another memory layout: axes permuted, perhaps with gaps."""
    axes = list(range(tensor.ndim))
    order = [axes.pop(choose(range(len(axes)))) for _ in range(tensor.ndim)]
    stored = tensor.permute(order).contiguous()
    if choose([False, False, True]):
        stored = torch.stack([stored, stored], -1)[..., 0]
    return stored.permute(np.argsort(order).tolist())


def spoil(problem, choose):
    """Put a few values that are probably invalid into the arguments."""
    for _ in range(choose([0, 1, 2, 5])):
        name = choose(list(problem.arguments))
        given = problem.arguments[name]
        floats = given.is_floating_point()
        bad = [NAN, INF, -INF, 0.5, 1.001, 1.002, -0.001, 65536, -1] if floats else [-1, 99, 257]
        spoilt = given.double().contiguous().clone()
        spoilt.view(-1)[choose(range(min(3, spoilt.numel())))] = choose(bad)
        problem.arguments[name] = (spoilt if floats else spoilt.long()).to(given.dtype)
    return problem
