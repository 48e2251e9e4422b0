"""An epoch of AUROC and average precision, with its compute, beside torchmetrics and torcheval.

The error is that of the worst class, against scikit-learn on the raw scores in float64.
"""

import time
import warnings

import contenders
import numpy as np
import torch
from measure import seconds, show_bytes, show_time

from tests.support.memory import peak_bytes
from torch_perclass import PerClassCurves

# The task, the shape of a batch, how many batches, and whether the scores are logits.
ROWS = {
    "(256, 10) probabilities": ("multiclass", (256, 10), 40, False),
    "(256, 10) logits": ("multiclass", (256, 10), 40, True),
    "(256, 1000) logits": ("multiclass", (256, 1000), 40, True),
    "527 labels": ("multilabel", (256, 527), 40, False),
    "A million binary scores": ("binary", (25_000,), 40, False),
}


def epoch_of(task, shape, batches, logits):
    """A confident model's scores, the targets, and whether each score is of the sample's class."""
    torch.manual_seed(0)
    shape = (batches * shape[0], *shape[1:])
    if task == "multiclass":
        target = torch.randperm(shape[0]) % shape[1]
        own = torch.eye(shape[1], dtype=torch.bool)[target]
    else:
        target = (own := torch.rand(shape) < 0.05).long()
    scores = 2.5 * torch.randn(shape) + 7 * own - 6
    if not logits:
        scores = scores.softmax(1) if task == "multiclass" else scores.sigmoid()
    return scores, target, own


def exact(scores, own, logits):
    from sklearn.metrics import average_precision_score, roc_auc_score

    scores = scores.double().softmax(1) if logits else scores
    columns = [x.reshape(len(x), -1).T.numpy() for x in (own, scores)]
    measures = roc_auc_score, average_precision_score
    return np.array([list(map(measure, *columns)) for measure in measures])


def line_up(task, classes, logits, device):
    """For each contender, a function from the batches to (AUROC, average precision)."""

    def ours(batches):
        metric = PerClassCurves(classes, task=task, from_logits=logits, device=device)
        for batch in batches:
            metric.update(*batch)
        curves = metric.compute()
        return curves.auroc, curves.average_precision

    def torchmetrics(batches, thresholds=None):
        import torchmetrics as tm

        size = {"multiclass": "num_classes", "multilabel": "num_labels"}.get(task)
        options = {"task": task, "thresholds": thresholds, "validate_args": False}
        options |= {size: classes, "average": None} if size else {}
        both = tm.MetricCollection([tm.AUROC(**options), tm.AveragePrecision(**options)]).to(device)
        for batch in batches:
            both.update(*batch)
        return tuple(both.compute().values())

    def torcheval(batches):
        from torcheval import metrics

        if task == "multiclass":
            options = {"num_classes": classes, "average": None, "device": device}
            both = metrics.MulticlassAUROC(**options), metrics.MulticlassAUPRC(**options)
        else:
            options = {"num_tasks": 1 if task == "binary" else classes, "device": device}
            both = metrics.BinaryAUROC(**options), metrics.BinaryAUPRC(**options)
        for preds, target in batches:  # it takes no logits, and labels on the first axis
            preds = preds.softmax(1) if logits else preds
            for metric in both:
                metric.update(*((preds.T, target.T) if task == "multilabel" else (preds, target)))
        return tuple(metric.compute() for metric in both)

    every = {"torch_perclass": ours, "torchmetrics exact": torchmetrics, "torcheval": torcheval}
    every["torchmetrics, 200 thresholds"] = lambda batches: torchmetrics(batches, 200)
    known = ["torch_perclass", *contenders.installed()]
    return {name: run for name, run in every.items() if name.startswith(tuple(known))}


def rows(name, device, rounds):
    task, shape, count, logits = ROWS[name]
    scores, target, own = epoch_of(task, shape, count, logits)
    truth = exact(scores, own, logits)
    batches = list(zip(scores.to(device).chunk(count), target.to(device).chunk(count), strict=True))
    runs = line_up(task, shape[1] if shape[1:] else 2, logits, device)

    def epoch(run, batches=batches):  # each batch is new, as from a model, so keeping it costs
        return lambda: run((preds.clone(), target.clone()) for preds, target in batches)

    errors, times = {}, {}
    for contender, run in runs.items():
        start = time.perf_counter()
        found = np.array([x.cpu().double().reshape(-1).numpy() for x in epoch(run)()])
        times[contender], errors[contender] = time.perf_counter() - start, abs(found - truth).max(1)
    quick = [contender for contender in runs if times[contender] < 5]  # the rest is timed once
    turns = min(rounds, max(3, int(3 / sum(map(times.get, quick)))))
    times |= zip(quick, seconds([epoch(runs[x]) for x in quick], device, turns), strict=True)

    for contender, run in runs.items():
        # A state of fixed size has shown its peak after a few batches.
        peak = peak_bytes(epoch(run, batches[:3] if "200" in contender else batches), device)
        memory, first = show_bytes(peak), contender == "torch_perclass"
        if first:
            memory += f" ({show_bytes(peak_bytes(epoch(run, batches * 10), device))})"
        lead = "" if first else f"{times[contender] / times['torch_perclass']:.1f}x"
        error = " / ".join(f"{x:.0e}" for x in errors[contender])
        yield [name * first, contender, show_time(times[contender]), lead, error, memory]


def print_table(names, device, rounds):
    if names:
        header = (
            "Curves | Contender | Epoch | Our lead | Error: AUROC / AP | Peak (at 10x the samples)"
        )
        print(f"\n| {header} |\n| :-- | :-- |{' --: |' * 4}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the peers warn of their memory
        for name in names:
            for cells in rows(name, device, rounds):
                print(f"| {' | '.join(cells)} |", flush=True)
