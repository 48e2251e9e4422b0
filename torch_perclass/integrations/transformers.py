"""Per-class scores for the Hugging Face `Trainer`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._counting.tensors import as_tensor
from .._metrics.per_class_metrics import PerClassMetrics
from .._results.scores import USUAL, Scores
from .._schema.ambiguity import warn
from .._schema.checks import listed

__all__ = ["ComputeMetrics"]


class ComputeMetrics:
    """A `compute_metrics` for sequence and token classification.

    It works with `batch_eval_metrics` on or off. The Trainer logs the keys of `Scores.to_dict`
    behind "eval_", so `metric_for_best_model` can be "macro/f1" or "recall/B_PER".

    Args:
        num_classes: As for `PerClassMetrics`.
        names: The scores to log, as for `Scores.to_dict`.
        per_class: False logs only averages and overall scores.
        **options: Those of `PerClassMetrics`. Here `ignore_index` is -100 and `class_dim` -1
            unless they are given.

    Attributes:
        scores: The result of the last evaluation, or None before the first.
    """

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        names: Iterable[str] | str = USUAL,
        per_class: bool = True,
        **options: Any,
    ) -> None:
        for name in ("use_weights", "num_groups", "sync_on_compute", "process_group"):
            if options.get(name):
                raise ValueError(
                    f"{name} does not apply here: the Trainer passes only predictions and labels, "
                    "gathered from all ranks already. Leave it out."
                )
        options.setdefault("ignore_index", -100)
        if options.get("task") != "binary":
            options.setdefault("class_dim", -1)
        self._metric = PerClassMetrics(num_classes, **options)
        self._names, self._per_class = listed(names), per_class
        self._export(self._metric.compute(sync=False))  # a wrong name fails now, not after training
        self.scores: Scores | None = None

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Count an `EvalPrediction`; with `compute_result`, return the scores and start afresh."""
        finished = True  # an error ends the evaluation too, and must not leak into the next
        try:
            for preds, target in _batches(prediction.predictions, prediction.label_ids):
                self._count(*_one_head(preds, target))
            if not (finished := compute_result):
                return {}
            self.scores = self._metric.compute(sync=False)
            return self._export(self.scores)
        finally:
            if finished:
                self._metric.reset()

    def _count(self, preds: Any, target: Any) -> None:
        preds, target = as_tensor("preds", preds), as_tensor("target", target)
        labels = preds.shape == target.shape and not preds.is_floating_point()
        task = self._metric._options.task  # noqa: SLF001
        if not task.multilabel and labels and target.ndim > 1:
            # From preprocess_logits_for_metrics. Flat, no axis of tokens looks like one of classes.
            preds, target = preds.flatten(), target.flatten()
        self._metric.update(preds, target)

    def _export(self, scores: Scores) -> dict[str, float]:
        return scores.to_dict(self._names, per_class=self._per_class)


def _batches(preds: Any, target: Any) -> Iterable[tuple[Any, Any]]:
    """With `eval_do_concat_batches=False`, the Trainer passes a list of batches."""
    if not (
        isinstance(target, list) and target and isinstance(target[0], np.ndarray | list | tuple)
    ):
        return [(preds, target)]
    arguments = _training_arguments()
    if getattr(arguments, "eval_use_gather_object", False) and arguments.eval_do_concat_batches:
        raise ValueError(
            "With eval_use_gather_object=True, the Trainer drops samples when it joins the "
            "batches. Turn that off, or set eval_do_concat_batches=False."
        )
    return zip(preds, target, strict=True)


def _training_arguments() -> Any:
    """Those of the Trainer that is calling, if any. What it passes does not tell them."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "evaluation_loop":
        frame = frame.f_back
    return frame and getattr(frame.f_locals.get("self"), "args", None)


def _one_head(preds: Any, target: Any) -> tuple[Any, Any]:
    pick = (
        "Score one output against its own labels, with a ComputeMetrics for each: "
        "lambda p: metrics(EvalPrediction(p.predictions[i], p.label_ids[i]))."
    )
    if isinstance(target, tuple):
        raise ValueError(
            f"The model has {len(target)} kinds of labels, as in question answering; expected "
            f"one. {pick}"
        )
    if not isinstance(preds, tuple):
        return preds, target
    logits, *rest = preds  # the rest is usually such as hidden states
    if any(getattr(other, "shape", None) == logits.shape for other in rest):
        warn(
            "The model has several outputs of one shape, and the first is scored. Pick the one "
            "that belongs to the labels in preprocess_logits_for_metrics."
        )
    return logits, target
