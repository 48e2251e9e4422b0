"""Per-class scores for the Hugging Face `Trainer`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._counting.tensors import as_tensor
from .._metrics.per_class_curves import PerClassCurves
from .._metrics.per_class_metrics import PerClassMetrics
from .._results.curves import Curves
from .._results.scores import USUAL, Scores
from .._schema.ambiguity import warn
from .._schema.checks import check_flag, listed
from . import _logged

__all__ = ["ComputeMetrics"]


class ComputeMetrics:
    """A `compute_metrics` for sequence and token classification, and for language models.

    It works with `batch_eval_metrics` on or off. The Trainer logs the keys of `Scores.to_dict`
    behind "eval_", so `metric_for_best_model` can be "macro/f1" or "recall/B_PER".

    Args:
        num_classes: As for `PerClassMetrics`.
        names: The scores to log, as for `Scores.to_dict`.
        per_class: False logs only averages and overall scores.
        exclude: Classes to drop from the results, such as "O", as `Scores.exclude` does.
        curves: Also log AUROC and average precision. Multiclass scores are then taken as logits,
            unless you pass `from_logits=False`.
        shift: True scores each position against the next token, as a causal language model needs.
            None does not, and warns if the Trainer's model is one.
        **options: Those of `PerClassMetrics`, and with `curves` of `PerClassCurves`. Here
            `ignore_index` is -100 and `class_dim` -1 unless they are given.

    Attributes:
        scores: The result of the last evaluation, or None before the first.
        curves: Its curves, or None.
    """

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        names: Iterable[str] | str = USUAL,
        per_class: bool = True,
        exclude: Iterable[int | str] | int | str | None = None,
        curves: bool = False,
        shift: bool | None = None,
        **options: Any,
    ) -> None:
        for name in (
            "use_weights",
            "num_groups",
            "group_names",
            "sync_on_compute",
            "process_group",
        ):
            if options.get(name):
                raise ValueError(
                    f"{name} does not apply here: the Trainer passes only predictions and labels, "
                    "gathered from all ranks already. Leave it out."
                )
        options.setdefault("ignore_index", -100)
        if (task := options.get("task", "multiclass")) != "binary":
            options.setdefault("class_dim", -1)
        self._curve_metric: PerClassCurves | None = None
        self._logits_assumed = False
        if check_flag("curves", curves):
            own: dict[str, Any] = {
                name: options.pop(name) for name in ("bins", "score_range") if name in options
            }
            if task == "multiclass":
                self._logits_assumed = "from_logits" not in options and "score_range" not in own
                own["from_logits"] = options.pop("from_logits", self._logits_assumed)
            shared = options.keys() & inspect.signature(PerClassCurves).parameters
            self._curve_metric = PerClassCurves(
                num_classes, **{name: options[name] for name in shared}, **own
            )
        self._metric = PerClassMetrics(num_classes, **options)
        self._names, self._per_class = listed(names), per_class
        self._exclude = _logged.reusable(exclude)
        self._shift = None if shift is None else check_flag("shift", shift)
        _logged.check_names(self._results(), self._names)
        self.scores: Scores | None = None
        self.curves: Curves | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        added = ("curves", "_curve_metric", "_logits_assumed", "_exclude", "_shift")  # since 0.1
        vars(self).update(dict.fromkeys(added) | state)

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Count an `EvalPrediction`; with `compute_result`, return the scores and start afresh."""
        finished = True  # an error ends the evaluation too, and must not leak into the next
        try:
            for preds, target in _batches(prediction.predictions, prediction.label_ids):
                self._count(*_one_head(preds, target))
            if not (finished := compute_result):
                return {}
            if self._shift is None:
                _warn_of_a_causal_model()
            results = self._results()
            self.scores, self.curves = results[0], results[1] if results[1:] else None
            logged = (_logged.values(x, self._names, "", self._per_class) for x in results)
            return {key: value for values in logged for key, value in values.items()}
        finally:
            for metric in self._metrics() if finished else ():
                metric.reset()

    def _metrics(self) -> list[Any]:
        return [metric for metric in (self._metric, self._curve_metric) if metric is not None]

    def _results(self) -> list[Any]:
        return [_logged.without(x.compute(sync=False), self._exclude) for x in self._metrics()]

    def _count(self, preds: Any, target: Any) -> None:
        preds, target = as_tensor("preds", preds), as_tensor("target", target)
        if self._shift:
            if target.ndim != 2 or preds.shape[:2] != target.shape:
                raise ValueError(
                    f"shift=True expects labels shaped (batch, tokens), and predictions that start "
                    f"with those axes; got {tuple(target.shape)} and {tuple(preds.shape)}."
                )
            preds, target = preds[:, :-1], target[:, 1:]
        labels = preds.shape == target.shape and not preds.is_floating_point()
        task = self._metric._options.task  # noqa: SLF001
        if not task.multilabel and labels and target.ndim > 1:
            # From preprocess_logits_for_metrics. Flat, no axis of tokens looks like one of classes.
            preds, target = preds.flatten(), target.flatten()
        for metric in self._metrics():
            metric.update(preds, target)
        # The Trainer pads with -100, so only the first sample can be expected to sum to 1.
        if self._logits_assumed and preds.numel() and preds.amax() <= 1:
            first = preds[(0,) * (preds.ndim - 1)].float()
            if first.min() >= 0 and abs(first.sum() - 1) < 1e-4:
                warn(
                    "The predictions look like probabilities, and curves=True takes them as "
                    "logits. Pass from_logits=False or from_logits=True to say which they are."
                )


def _batches(preds: Any, target: Any) -> Iterable[tuple[Any, Any]]:
    """With `eval_do_concat_batches=False`, the Trainer passes a list of batches."""
    if not (
        isinstance(target, list) and target and isinstance(target[0], np.ndarray | list | tuple)
    ):
        return [(preds, target)]
    arguments: Any = getattr(_trainer(), "args", None)
    if getattr(arguments, "eval_use_gather_object", False) and arguments.eval_do_concat_batches:
        raise ValueError(
            "With eval_use_gather_object=True, the Trainer drops samples when it joins the "
            "batches. Turn that off, or set eval_do_concat_batches=False."
        )
    return zip(preds, target, strict=True)


def _warn_of_a_causal_model() -> None:
    model = getattr(_trainer(), "model", None)
    names = [type(part).__name__ for part in (model.modules() if model else ())]
    if any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in names):
        warn(
            "The model is a causal language model, whose output at each position predicts the next "
            "token. Pass shift=True, or shift=False if the labels are shifted already."
        )


def _trainer() -> Any:
    """The Trainer that is calling, if any. What it passes does not tell how it is set up."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "evaluation_loop":
        frame = frame.f_back
    return frame and frame.f_locals.get("self")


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
