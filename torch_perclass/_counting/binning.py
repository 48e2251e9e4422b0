"""Scores to bins: the decisions of `PerClassCurves`. Nothing here reads a value back."""

from __future__ import annotations

import torch
from torch import Tensor

from .._schema.bins import LARGEST_LOGIT
from .._schema.counts import widest_float
from .._schema.layout import CurvesLayout
from .._schema.options import Options
from . import cpu_curves
from .batch import Batch
from .constants import Constants
from .decisions import Reasons, best_class, place_of, score_faults, true_class
from .tensors import widen


def judge(batch: Batch, options: Options) -> tuple[Tensor, Reasons]:
    """Each sample's true class, and the reasons not to count it."""
    reasons: Reasons = []
    target = true_class(batch, options, best_class, reasons)
    lowest = highest = batch.preds if batch.axis is None else batch.preds.amax(batch.axis)
    if probabilities := not options.from_logits and options.score_range is None:
        highest = widen(highest)
        lowest = highest if batch.axis is None else widen(batch.preds.amin(batch.axis))
    return target, reasons + score_faults(lowest, highest, probabilities)


def by_bins(
    batch: Batch, layout: CurvesLayout, constants: Constants, eager_cpu: bool
) -> tuple[Tensor, Tensor | None]:
    """Each sample's place. With a class axis that is by its top class, and then each score's."""
    options, size = layout.options, len(layout.bins)
    target, reasons = judge(batch, options)
    if batch.axis is None:
        scores = widen(batch.preds)
    else:
        scores = batch.preds.movedim(batch.axis, -1)
        top = scores.max(-1, keepdim=True).indices
        scores = log_odds(scores, top) if options.from_logits else widen(scores)
    if eager_cpu and cpu_curves.serves(layout.bins, scores):
        bins = torch.from_numpy(cpu_curves.find(layout.bins, scores.numpy(force=True)))
    else:
        edges = constants.edges[scores.dtype]
        bins = torch.bucketize(scores.contiguous(), edges, out_int32=True)

    classes = constants.arange(options.num_classes)
    if batch.axis is None:
        cell = bins.add_(target, alpha=size)
        if options.task.multilabel:
            cell.add_(classes, alpha=2 * size)
        return place_of(cell, reasons), None
    own = target[..., None]
    cell = bins.gather(-1, top).add_(top == own, alpha=size)[..., 0]
    bins.add_(classes == own, alpha=size).add_(classes * (2 * size) + layout.offsets["histograms"])
    return place_of(cell, reasons), bins


def log_odds(logits: Tensor, top: Tensor) -> Tensor:
    """Each class's logit against all the others together. `top` is the index of the highest.

    Unlike a softmax, it does not saturate. It is worked out in float64 and then rounded, so that
    the order of the sums, which may depend on the shape of the batch, does not move a score.
    """
    wide = logits.to(widest_float(logits.device)).clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
    highest, others = wide.gather(-1, top), wide.scatter(-1, top, -torch.inf)
    second = others.amax(-1, keepdim=True)
    # Shares of the runner-up, so that their sum is at least 1 however far the top class leads.
    shares = others.sub_(second).exp_()
    total, lead = shares.sum(-1, keepdim=True), highest - second
    rest = shares.neg_().add_(total).mul_(lead.neg().exp_()).log1p_()
    odds = wide.sub_(highest).sub_(rest).scatter_(-1, top, lead - total.log())
    return odds.float()
