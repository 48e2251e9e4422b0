"""Per-class scores for the Hugging Face `Trainer`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

from .._metrics.per_class_metrics import PerClassMetrics
from .._results.scores import USUAL, Scores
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
        preds, target = prediction.predictions, prediction.label_ids
        if isinstance(preds, tuple):  # the logits, then such as hidden states
            preds = preds[0]
        if isinstance(target, tuple):
            raise ValueError(
                f"The model has {len(target)} kinds of labels; expected one. "
                "Set label_names in the TrainingArguments."
            )
        finished = True  # an error ends the evaluation too, and must not leak into the next
        try:
            with warnings.catch_warnings():
                # These are labels from preprocess_logits_for_metrics, as many tokens as classes.
                warnings.filterwarnings("ignore", "preds are .* each value is read as a label")
                self._metric.update(preds, target)
            if not (finished := compute_result):
                return {}
            self.scores = self._metric.compute(sync=False)
            return self._export(self.scores)
        finally:
            if finished:
                self._metric.reset()

    def _export(self, scores: Scores) -> dict[str, float]:
        return scores.to_dict(self._names, per_class=self._per_class)
