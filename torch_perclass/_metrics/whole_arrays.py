"""Scores for whole arrays. Only here do values decide what the classes and the groups are."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from .._counting.inputs import fit
from .._counting.tensors import Array, as_array, as_tensor_or_text
from .._results.scores import Scores
from .._schema.ambiguity import warn
from .._schema.faults import MISSING
from .per_class_metrics import PerClassMetrics

if TYPE_CHECKING:
    from .accumulator import Data


def evaluate(
    *,
    preds: Data,
    target: Data,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    group: Data | None = None,
    **options: Any,
) -> Scores:
    """The `Scores` of whole arrays in one call, never summed over ranks.

    Unless told, it takes the classes from the class axis of the scores, or else from the sorted
    labels that occur, and the groups likewise. The arguments are keywords, since scikit-learn
    has them the other way round.

    >>> scores = evaluate(preds=["cat", "dog", "dog"], target=["cat", "cat", "dog"])
    >>> scores.class_names, scores.sensitivity.tolist(), scores.specificity.tolist()
    (('cat', 'dog'), [0.5, 1.0], [1.0, 0.5])

    Args:
        preds: As for `PerClassMetrics.update`, like the next four.
        **options: Those of `PerClassMetrics`.
    """
    options = {name: value for name, value in options.items() if value is not None}
    options.setdefault("use_weights", sample_weight is not None)
    if not options.keys() & {"num_classes", "class_names", "labels"}:
        options |= _classes(preds, target, mask, options)
    if group is not None and not options.keys() & {"num_groups", "group_names"}:
        group, found = _groups(group)
        options |= found
    metric = PerClassMetrics(**options)
    metric.update(preds, target, mask=mask, sample_weight=sample_weight, group=group)
    return metric.compute(sync=False)


def _values(given: Tensor | Array) -> Array:
    return as_array(given) if isinstance(given, Tensor) else given


def _occurring(values: Array) -> set[Any]:
    """The strings or whole numbers. `update` then calls the rest invalid."""
    if values.dtype.kind in "biuf":
        return {int(x) for x in np.unique(values).tolist() if not x % 1 and x != MISSING}
    items = set(values.ravel().tolist())
    return {x.decode() if isinstance(x, bytes) else x for x in items if isinstance(x, str | bytes)}


def _classes(preds: Any, target: Any, mask: Any, options: dict[str, Any]) -> dict[str, Any]:
    preds, target = as_tensor_or_text("preds", preds), as_tensor_or_text("target", target)
    task, floats = (
        options.get("task", "multiclass"),
        isinstance(preds, Tensor) and preds.is_floating_point(),
    )
    axis = options.get("class_dim", 1) % preds.ndim if preds.ndim > 1 else 0
    width = preds.shape[axis] if preds.ndim else 1
    if task == "multilabel":
        return {"num_classes": width}
    ranked = task != "binary" and floats and preds.ndim > 1 and width > 1
    if ranked and isinstance(target, Tensor):
        return {"num_classes": width}

    true, ignore = _values(target), options.get("ignore_index")
    live = (
        np.ones(true.shape, bool) if mask is None else as_array(fit("mask", mask, true.shape)) != 0
    )
    live = np.broadcast_to(live, true.shape)
    if ignore is not None:
        live = live & (true != (str(ignore) if true.dtype.kind == "U" else ignore))
    found, scores = _occurring(true[live]), ranked or (task == "binary" and floats)
    if not scores and math.prod(preds.shape) == true.size:
        found |= _occurring(_values(preds).reshape(true.shape)[live])

    if len(set(map(type, found))) > 1:
        raise TypeError(
            "One of preds and target holds strings, and the other numbers. Pass "
            "class_names=[...], which takes both."
        )
    labels = sorted(found)
    if found <= {0, 1} or (task != "binary" and labels == list(range(len(labels)))):
        return {"num_classes": max(2, len(labels))}
    expected = width if ranked else 2 if task == "binary" else max(2, len(labels))
    if len(labels) != expected:
        raise ValueError(
            f"{len(labels)} label(s) occur, {labels!r:.80}; expected {expected}. Pass labels=[...] "
            "with all classes in order, and a value that is no class as ignore_index."
        )
    if scores and not isinstance(target, Tensor):
        warn(
            f"The scores are taken to belong to the labels in sorted order, {labels!r:.60}, as "
            "in scikit-learn. Pass labels=[...] to say which order they have."
        )
    return {"labels": labels}


def _groups(given: Any) -> tuple[Any, dict[str, Any]]:
    """The groups as `update` will take them, and the option that they need."""
    given = as_tensor_or_text("group", given)
    found = sorted(_occurring(values := _values(given)))
    if found == list(range(len(found))):
        return given, {"num_groups": max(1, len(found))}
    if isinstance(given, Tensor):
        given = np.where(np.isin(values, found), np.searchsorted(found, values), -1)
    return given, {"group_names": [str(name) for name in found]}
