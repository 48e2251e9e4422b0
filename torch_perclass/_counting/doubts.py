"""Refuses counts whose batches all had shapes that fit another reading too.

One such batch proves nothing: with dynamic padding, a batch may happen to be as long as there are
classes. So `update` only tallies its samples under a mark, and `compute` judges them all.
"""

from __future__ import annotations

import math

import torch

from .._inputs.batch import Batch
from .._schema.faults import InvalidInputError
from .._schema.layout import COUNTED, MAYBE_ONE_HOT, TWO_CLASS_AXES
from .._schema.options import Options
from .labels import equals
from .snapshot import Snapshot


def describe_doubt(snapshot: Snapshot, tallies: list[float]) -> str | None:
    """Both readings and how to say which is meant, or None if some samples have only one."""
    samples, one_hot = tallies[COUNTED], tallies[MAYBE_ONE_HOT]
    if not samples or one_hot + tallies[TWO_CLASS_AXES] != samples:
        return None
    options = snapshot.options
    if not one_hot:
        return _describe_two_axes(options)
    could_be = _is_half_positive if options.task.thresholded else _has_only_zeros_and_ones
    if not could_be(snapshot):
        return None
    return f"{_describe_one_hot(options)} So far each value was taken as a sample."


def refuse_one_hot(batch: Batch, options: Options) -> None:
    """For a metric's first call, which may be its only one, so that `compute` never judges it."""
    if batch.doubt != MAYBE_ONE_HOT or not batch.is_on_cpu():
        return
    target, size = batch.target, options.num_labels
    ignored = equals(target, options.ignored_code if options.text_labels else options.ignore_index)  # type: ignore[arg-type]
    counted = torch.ones_like(target, dtype=torch.bool) if ignored is None else ~ignored
    counted = counted if batch.mask is None else counted & (batch.mask != 0)
    sides = [target] if options.task.thresholded else [target, batch.preds]
    if not counted.any() or any(((x != 0) & (x != 1) & counted).any() for x in sides):
        return
    # One batch is weak evidence, so this is stricter than `compute`: each row must have a single 1.
    ones = (target == 1) & counted
    axes = [axis for axis in range(1, target.ndim) if target.shape[axis] == size]
    if any(torch.equal(size * ones.sum(axis), counted.sum(axis)) for axis in axes):
        raise InvalidInputError(f"{_describe_one_hot(options)} Nothing of this batch was counted.")


# Only the target can rule a reading out, so that no error depends on how well the model does.


def _is_half_positive(snapshot: Snapshot) -> bool:
    """Whether the target could be one-hot pairs. For curves, any threshold tells as much."""
    tp, fp, fn, tn = (count.flatten()[-1].item() for count in snapshot.class_counts)
    return math.isclose(tp + fn, fp + tn)


def _has_only_zeros_and_ones(snapshot: Snapshot) -> bool:
    options, counts = snapshot.options, snapshot.class_counts
    labels, support = options.labels or range(options.num_classes), (counts.tp + counts.fn).tolist()
    return all(label in (0, 1) for label, size in zip(labels, support, strict=True) if size)


def _describe_two_axes(options: Options) -> str:
    return (
        "Both axis 1 and the last axis of preds could be the class axis, since they had the same "
        "size in every batch. Pass class_dim=1 or class_dim=-1 to say which it is. So far "
        f"{'the last' if options.task.sentences else 'axis 1'} was taken."
    )


def _describe_one_hot(options: Options) -> str:
    if options.task.thresholded:
        return (
            "preds have an axis of size 2, and exactly half of the target is positive. If that "
            "axis holds the two classes, as after a softmax, use task='multiclass'. If each value "
            "is a sample, say so with a class axis of size 1: pass preds[:, None]."
        )
    axis = 1 if options.class_dim is None else options.class_dim
    fix = "preds[:, None]" if axis == 1 else f"preds.unsqueeze({axis})"
    return (
        f"preds are integers whose axis {axis} is as long as a class axis, {options.num_classes}, "
        "and the target has only 0 and 1. If the rows are one-hot, pass the argmax of both, or "
        "preds.float(). If a sample can have several classes, use task='multilabel'. If each value "
        "is a sample, use task='binary', or keep the task and add a class axis of size 1: pass "
        f"{fix}."
    )
