"""Each library behind one interface. A peer gets the least glue that makes it take the input."""

import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import torch

from torch_perclass import PerClassMetrics


class Contender(NamedTuple):
    name: str
    update: Callable[[], object]
    counts: Callable[[], dict]  # what it has counted, under the names that Scores uses
    glued: bool = False  # whether the input is reshaped or filtered for it
    export: Callable[[], dict] | None = None  # precision, recall and specificity as floats


def ours(work, device):
    metric = PerClassMetrics(work.num_classes, device=device, **work.options)
    (preds, target), keywords = work.for_us(), work.keywords | {"mask": work.mask}

    def counts():
        scores = metric.compute()
        names = ["tp", "fp", "fn", "support", "accuracy"]
        if work.options.get("keep_matrix", True):
            names.append("matrix")
        return {name: getattr(scores, name) for name in names}

    return Contender(
        "torch_perclass",
        (lambda: metric(preds, target).accuracy)
        if work.call
        else lambda: metric.update(preds, target, **keywords),
        counts,
        False,
        lambda: metric.compute().to_dict(("precision", "recall", "specificity")),
    )


def feeder(work, ignore, *, flat=False):
    """A function that gives (preds, target) as a peer takes them, and whether that needs glue.

    The class axis comes second, and the mask becomes the target `ignore`. With `flat`, samples
    are rows, and those that do not count are taken out.
    """
    last = work.options.get("class_dim") == -1
    void = work.options.get("ignore_index")
    if not last and work.mask is None and not (flat and (work.preds.ndim > 2 or void is not None)):
        batch = work.preds, work.target
        return (lambda: batch), False

    def feed():
        preds, target = work.preds, work.target
        if last or (flat and preds.ndim > 2):
            preds, target = preds.movedim(-1 if last else 1, -1).flatten(0, -2), target.flatten()
        if flat and (work.mask is not None or void is not None):
            keep = work.mask.flatten() if void is None else target != void
            if void is not None and work.mask is not None:
                keep &= work.mask.flatten()
            return preds[keep], target[keep]
        return preds, target if work.mask is None else target.masked_fill(~work.mask, ignore)

    return feed, True


def as_floats(tensors):
    floats = {}
    for name, tensor in tensors.items():
        if tensor.ndim:
            floats.update({f"{name}/{i}": value for i, value in enumerate(tensor.tolist())})
        else:
            floats[name] = tensor.item()
    return floats


def torchmetrics(work, device):
    import torchmetrics as tm

    ignore = work.options.get("ignore_index", None if work.mask is None else -1)
    task = work.options.get("task", "multiclass")
    size = {"multiclass": "num_classes", "multilabel": "num_labels"}.get(task)
    shared = {"task": task, "ignore_index": ignore} | ({size: work.num_classes} if size else {})
    feed, glued = feeder(work, ignore)

    if work.call or "top_k" in work.options:
        top_k = work.options.get("top_k", 1)
        accuracy = tm.Accuracy(**shared, top_k=top_k, validate_args=False).to(device)
        step = accuracy if work.call else accuracy.update
        yield Contender(
            "torchmetrics accuracy", lambda: step(*feed()), lambda: {"accuracy": accuracy.compute()}
        )
        return

    matrix = tm.ConfusionMatrix(**shared, validate_args=False).to(device)
    yield Contender(
        "torchmetrics matrix",
        lambda: matrix.update(*feed()),
        lambda: {"matrix": matrix.confmat},
        glued,
    )

    kinds = {"precision": tm.Precision, "recall": tm.Recall, "specificity": tm.Specificity}
    shared["compute_with_cache"] = False
    members = {name: kind(**shared, average=None) for name, kind in kinds.items()}
    if work.compute:  # the other values that to_dict gives
        members |= {
            f"macro/{name}": kind(**shared, average="macro") for name, kind in kinds.items()
        }
        members["accuracy"] = tm.Accuracy(**shared)
    collection = tm.MetricCollection(members).to(device)
    yield Contender(
        "torchmetrics collection",
        lambda: collection.update(*feed()),
        lambda: {name: getattr(collection["recall"], name) for name in ("tp", "fp", "fn")},
        glued,
        lambda: as_floats(collection.compute()),
    )


def torcheval(work, device):
    from torcheval import metrics

    task, (feed, glued) = work.options.get("task", "multiclass"), feeder(work, None, flat=True)
    if task == "multilabel" or work.call:  # it has no counts by label, and no call form
        return
    if "top_k" in work.options:
        accuracy = metrics.MulticlassAccuracy(k=work.options["top_k"], device=device)
        yield Contender(
            "torcheval accuracy",
            lambda: accuracy.update(*feed()),
            lambda: {"accuracy": accuracy.compute()},
        )
        return
    if work.target.dtype == torch.uint8:  # it takes only int64 labels
        return
    if task == "binary":
        matrix = metrics.BinaryConfusionMatrix(device=device)
    else:
        matrix = metrics.MulticlassConfusionMatrix(work.num_classes, device=device)
        recall = metrics.MulticlassRecall(num_classes=work.num_classes, average=None, device=device)
        yield Contender(
            "torcheval recall",
            lambda: recall.update(*feed()),
            lambda: {"tp": recall.num_tp, "support": recall.num_labels},
            glued,
        )
    yield Contender(
        "torcheval matrix",
        lambda: matrix.update(*feed()),
        lambda: {"matrix": matrix.compute()},
        glued,
    )


def ignite(work, device):
    from ignite import metrics

    task, (feed, glued) = work.options.get("task", "multiclass"), feeder(work, -1)
    if work.call or "top_k" in work.options:  # it has no call form, and its top k sorts all
        return
    if task == "multilabel":
        matrix = metrics.MultiLabelConfusionMatrix(work.num_classes, device=device)
        yield Contender(
            "ignite",
            lambda: matrix.update(((work.preds > 0.5).long(), work.target)),
            lambda: {"matrix": matrix.compute()},
            glued=True,
        )
    elif work.preds.ndim > work.target.ndim:  # it takes only scores with a class axis
        matrix = metrics.ConfusionMatrix(work.num_classes, device=device)
        yield Contender(
            "ignite", lambda: matrix.update(feed()), lambda: {"matrix": matrix.compute()}, glued
        )


PEERS = {"torchmetrics": torchmetrics, "torcheval": torcheval, "ignite": ignite}


def installed():
    """The peers that can run here. torcheval 0.0.7 needs TorchScript, which torch 2.16 lacks."""
    found = [name for name in PEERS if importlib.util.find_spec(name)]
    return [name for name in found if name != "torcheval" or hasattr(torch.jit, "script")]


def line_up(work, device):
    """Ours, then the peers, each after one update that must have counted the same."""
    contenders = [ours(work, device), *(c for n in installed() for c in PEERS[n](work, device))]
    contenders = [c for c in contenders if c.export or not work.compute]
    for contender in contenders:
        contender.update()
    expected = contenders[0].counts()
    for contender in contenders[1:]:
        for name, counts in contender.counts().items():
            if name == "accuracy":
                agree = abs(float(counts) - float(expected[name])) < 1e-6
            else:  # of a binary task, a peer may count the positive class alone
                agree = torch.equal(
                    counts.long().cpu(), expected[name][-len(counts) :].long().cpu()
                )
            if not agree:
                raise SystemExit(f"{contender.name} and torch_perclass disagree on {name}.")
    return contenders
