"""The forms in which the Hugging Face `Trainer` passes predictions and labels."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor

from .._ranks.sync import rank_and_world


def batches(prediction: Any) -> Iterable[tuple[Any, Any]]:
    """With `eval_do_concat_batches=False`, the Trainer passes a list of batches."""
    outputs, labels = prediction.predictions, prediction.label_ids
    first = labels[0] if isinstance(labels, list) and labels else None
    if not isinstance(first, np.ndarray | list | tuple):
        return [(outputs, labels)]
    # Gathered objects are lists of rows, which the Trainer joins with `zip`, so a short last batch
    # cuts off all the others. What is left differs from real batches only in having no short one.
    shapes = {getattr(batch, "shape", None) for batch in labels}
    may_be_cut = rank_and_world()[1] > 1 and len(shapes) == 1 and None not in shapes
    if may_be_cut and not _trainer_keeps_batches_apart():
        raise ValueError(
            "The predictions are a list of arrays of one shape, as with eval_use_gather_object, "
            "under which the Trainer drops samples when it joins the batches. Set "
            "batch_eval_metrics=True, which counts every sample. If they are whole batches, join "
            "them with numpy.concatenate."
        )
    return zip(outputs, labels, strict=True)


def _trainer_keeps_batches_apart() -> bool:
    """The Trainer does not pass its settings, so they are looked up among the callers."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "evaluation_loop":
            settings = getattr(frame.f_locals.get("self"), "args", None)
            return not getattr(settings, "eval_do_concat_batches", True)
    return False


def one_head(outputs: Any, labels: Any, index: int | None) -> tuple[Any, Any]:
    """The output to score, and its labels."""
    if index is not None:
        return _pick("outputs", outputs, index), _pick("kinds of labels", labels, index)
    if isinstance(labels, tuple):
        raise ValueError(
            f"The model has {len(labels)} kinds of labels, as in question answering; expected one. "
            "Pass output=0 to score the first output against the first labels, and so on. Do not "
            "index the predictions yourself: with eval_do_concat_batches=False that picks a batch."
        )
    if not isinstance(outputs, tuple):
        return outputs, labels

    # The first is usually the logits, and the rest such as hidden states.
    first, *rest = shapes = [tuple(getattr(output, "shape", ())) for output in outputs]
    samples = tuple(getattr(labels, "shape", ()))
    fitting = [i for i, shape in enumerate(shapes) if shape and shape[:-1] == samples]
    if fitting and len(first) <= len(samples) and first != samples:
        raise ValueError(
            f"The model has {len(outputs)} outputs, and the first is shaped {first}, which does "
            f"not fit labels shaped {samples}. A mixture of experts puts its auxiliary loss "
            f"there. Pass output={fitting[0]} to score the one shaped {shapes[fitting[0]]}."
        )
    if first in rest:
        raise ValueError(
            f"The model has several outputs shaped {first}. Pass output=0 or another index to say "
            "which one belongs to the labels."
        )
    return outputs[0], labels


def _pick(name: str, given: Any, index: int) -> Any:
    if not isinstance(given, tuple):
        return given
    if index >= len(given):
        raise ValueError(
            f"output is {index}, but the model has {len(given)} {name}; expected 0 to "
            f"{len(given) - 1}."
        )
    return given[index]


def shifted(preds: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Each position's prediction, with the next token as its target."""
    if target.ndim != 2 or preds.shape[:2] != target.shape:
        raise ValueError(
            "shift=True expects labels shaped (batch, tokens), and predictions that start with "
            f"those axes; got {tuple(target.shape)} and {tuple(preds.shape)}."
        )
    return preds[:, :-1], target[:, 1:]
