"""Per-class scores for the Hugging Face `Trainer`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from torch import Tensor

from .._confusion.metric import PerClassMetrics
from .._confusion.scores import Scores
from .._curves.curves import Curves
from .._curves.metric import PerClassCurves
from .._inputs.tensors import as_tensor
from .._schema.checks import check_flag, check_int
from .._storage import old_releases
from . import _logged
from ._transformers_predictions import (
    are_rows_of_tokens,
    batches,
    check_tokens,
    judge,
    one_head,
    shifted,
    signs_of_probabilities,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import Chosen, TrainerOptions

__all__ = ["ComputeMetrics"]

_OF_CURVES = ["bins", "score_range"]
_INAPPLICABLE = ("use_weights", "num_groups", "group_names", "sync_on_compute", "process_group")


class ComputeMetrics:
    """A `compute_metrics` for sequence and token classification, and for language models.

    It works with `batch_eval_metrics` on or off. The Trainer logs the keys of `Scores.to_dict`
    behind "eval_", so `metric_for_best_model` can be "macro/f1" or "recall/B_PER".

    Args:
        num_classes: As for `PerClassMetrics`.
        names: The scores to log, as for `Scores.to_dict`.
        per_class: False logs only averages and overall scores.
        exclude: Classes to drop from the results, as `Scores.exclude` does. For scores of
            tokens that may be "O". With `task="entities"`, the classes are the entity types.
        curves: Also log AUROC and average precision. Multiclass scores are then taken as logits,
            unless you pass `from_logits=False`. Without that, probabilities are refused.
        shift: True scores each position against the next token, as a causal language model needs.
            False scores it against its own label. Rows of tokens need one of the two, unless the
            classes have names, as a tagger's do.
        output: Which of the model's outputs to score, from 0 and not counting the loss. If there
            are several kinds of labels, as in question answering, it picks the labels too.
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
        names: Iterable[str] | str | None = None,
        per_class: bool = True,
        exclude: Chosen | None = None,
        curves: bool = False,
        shift: bool | None = None,
        output: int | None = None,
        **options: Unpack[TrainerOptions],
    ) -> None:
        given: dict[str, Any] = dict(options)
        for name in _INAPPLICABLE:
            if given.get(name):
                raise ValueError(
                    f"{name} does not apply here: the Trainer passes only predictions and labels, "
                    "gathered from all ranks already. Leave it out."
                )
        if "num_samples" in given:
            raise ValueError(
                "The Trainer does not say which samples a batch holds, so ComputeMetrics cannot "
                "keep them. Call PerClassSamples(..., num_samples=len(data)) on the predictions "
                "and label_ids of trainer.predict(data)."
            )
        given.setdefault("ignore_index", -100)
        if (task := given.get("task", "multiclass")) != "binary":
            given.setdefault("class_dim", -1)
        self._curve_metric: PerClassCurves | None = None
        self._logits_assumed = False
        if check_flag("curves", curves):
            own = {name: given.pop(name) for name in _OF_CURVES if name in given}
            if task == "multiclass":
                self._logits_assumed = "from_logits" not in given and "score_range" not in own
                own["from_logits"] = given.pop("from_logits", self._logits_assumed)
            taken = inspect.signature(PerClassCurves).parameters
            shared = {name: value for name, value in given.items() if name in taken}
            self._curve_metric = PerClassCurves(num_classes, **shared, **own)
        self._metric = PerClassMetrics(num_classes, **given)
        self._names, self._per_class = _logged.chosen(names), per_class
        self._exclude = _logged.reusable(exclude)
        self._shift = None if shift is None else check_flag("shift", shift)
        self._output = None if output is None else check_int("output", output, 0)
        self._clues: dict[str, Tensor] = {}  # tallies on the device, which are read at the end
        _logged.check_names(self._results(), self._names)
        self.scores: Scores | None = None
        self.curves: Curves | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(old_releases.compute_metrics_state(state))

    def __call__(self, prediction: Any, compute_result: bool = True) -> dict[str, float]:
        """Count an `EvalPrediction`; with `compute_result`, return the scores and start afresh."""
        finished = True  # an error ends the evaluation too, and must not leak into the next
        try:
            for outputs, labels in batches(prediction):
                self._count(*one_head(outputs, labels, self._output))
            finished = compute_result
            if not finished:
                return {}
            judge(self._clues)
            results = self._results()
            self.scores, self.curves = results[0], results[1] if results[1:] else None
            logged = (_logged.values(x, self._names, "", self._per_class) for x in results)
            return {key: value for values in logged for key, value in values.items()}
        finally:
            if finished:
                self._clues = {}
                for metric in self._metrics():
                    metric.reset()

    def _metrics(self) -> list[Any]:
        return [metric for metric in (self._metric, self._curve_metric) if metric is not None]

    def _results(self) -> list[Any]:
        return [_logged.without(x.compute(sync=False), self._exclude) for x in self._metrics()]

    def _count(self, preds: Any, target: Any) -> None:
        preds, target = as_tensor("preds", preds), as_tensor("target", target)
        options = self._metric._options
        if are_rows_of_tokens(preds, target, options):
            self._tally(check_tokens(preds, target, options, self._shift))
        if self._shift:
            preds, target = shifted(preds, target)
        are_labels = preds.shape == target.shape and not preds.is_floating_point()
        if are_labels and target.ndim > 1 and not options.task.multilabel:
            # With a class axis of size 1, no axis of tokens is mistaken for one of classes.
            preds = preds.unsqueeze(1 if options.class_dim is None else options.class_dim)
        for metric in self._metrics():
            metric.update(preds, target)
        if self._logits_assumed:
            self._tally(signs_of_probabilities(preds, options))

    def _tally(self, clues: dict[str, Tensor]) -> None:
        for name, tally in clues.items():
            self._clues[name] = tally + self._clues.get(name, 0)
