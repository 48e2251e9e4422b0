"""Reads the predictions and labels of the Hugging Face `Trainer`, in each form that it passes."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._ranks.sync import rank_and_world
from .._schema.options import Options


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


# Signs that the predictions are not what they are read as
#
# The Trainer does not say how it is set up, so the values must tell. Each batch gives tallies on
# its own device, without a wait, and they are judged once at the end. They cannot reveal text from
# a model without an encoder that happens to be as long as its labels.

_PADDING = -100  # with which the Trainer evens out batches
_GENERATED = (
    "Generated text does not line up with its labels, and the Trainer pads both with a real token. "
    "Set predict_with_generate=False to score each token given the true ones before it"
)


def are_rows_of_tokens(preds: Tensor, target: Tensor, options: Options) -> bool:
    are_tokens = preds.ndim == 2 and not preds.is_floating_point()
    are_scores = preds.shape[2:] == (options.num_labels,) and options.class_dim == -1
    are_rows = target.ndim == 2 and (are_tokens or are_scores) and len(preds) == len(target)
    return are_rows and not options.task.thresholded


def check_tokens(
    preds: Tensor, target: Tensor, options: Options, shift: bool | None
) -> dict[str, Tensor]:
    """Refuse rows of tokens that may not line up, and tally the signs of generated text."""
    if preds.shape[1] != target.shape[1]:
        raise ValueError(_explain_lengths(preds, target))
    if target.shape[1] <= 1 or options.task.sentences:  # that is no text
        return {}
    # Without `shift`, only names for the classes tell a tagger from a language model.
    if shift is None and not (options.class_names or options.labels):
        raise ValueError(
            f"The labels are rows of tokens, shaped {tuple(target.shape)}, and ComputeMetrics "
            "cannot know which token each position predicts. Pass shift=True for a causal language "
            "model, which predicts the next one. Pass shift=False for a tagger, a masked language "
            "model, a model with an encoder and a decoder, or labels that are shifted already."
        )
    if preds.ndim != 2:  # scores are never generated
        return {}
    target = target.to(preds.device)
    # The Trainer pads predicted tokens as it pads the labels, and those are no hits.
    ignored = options.ignore_index if isinstance(options.ignore_index, int) else _PADDING
    return {"start": _start_tallies(preds, target, target.long() != ignored, bool(shift))}


def _explain_lengths(preds: Tensor, target: Tensor) -> str:
    causes = []
    if preds.shape[1] > target.shape[1]:
        causes.append(
            "If the model puts tokens of its own in front, as in prompt tuning, keep only "
            "logits[:, -labels.shape[1]:] in the Trainer's preprocess_logits_for_metrics."
        )
    if preds.ndim == 2:
        causes.append(f"Was the text generated? {_GENERATED}.")
    return (
        f"The predictions have {preds.shape[1]} tokens per row and the labels have "
        f"{target.shape[1]}; expected as many. {' '.join(causes) or 'Pad or cut both alike.'}"
    )


def _start_tallies(tokens: Tensor, target: Tensor, counted: Tensor, shift: bool) -> Tensor:
    """How many rows show each sign of generated text, and how many rule it out.

    Generated rows all open with one start token, here 0, which the labels lack. A trained model
    then writes the labels one position late: [0, 5, 6, 7] for [5, 6, 7, 1]. An untrained one is
    known by labels that are padded with the start token, as T5's are: [5, 1, 0, 0].

    A start token may end or pad the labels, but no text follows it there. A poor tagger hits the
    second label about as often as the first. A causal model's labels often open with one token.
    """
    first, second, label = tokens[:, 0], tokens[:, 1], target[:, 0]
    is_start = target == first[:, None]
    is_text = counted & ~is_start
    text_follows = is_text[:, 1:-1] & is_text[:, 2:] & (target[:, 1:-1] != target[:, 2:])
    has_start = (first == first[:1]) & ~is_start[:, 0] & ~(is_start[:, :-2] & text_follows).any(1)
    late_hits = (second == label) & counted[:, 0]
    hits = (second == target[:, 1]) & ~late_hits
    padded = is_start[:, -2:].all(1)
    if shift:
        padded = padded & (label != label[:1]).any()
    signs = [has_start, ~has_start, first == second, late_hits, hits, padded, ~counted.all(1)]
    return torch.stack(signs).sum(1)


def _looks_generated(tallies: Tensor) -> bool:
    rows, without_start, start_twice, late_hits, hits, padded, with_ignored = tallies.tolist()
    is_late = not start_twice and late_hits - 5 * hits >= max(3, rows**0.5, rows / 10)
    is_padded = not with_ignored and padded >= max(10, rows / 2)
    return not without_start and (is_late or is_padded)


def signs_of_probabilities(preds: Tensor, options: Options) -> dict[str, Tensor]:
    """How many samples have scores that could be probabilities, and how many have others."""
    axis = 1 if options.class_dim is None else options.class_dim
    lowest, total = preds.amin(axis), preds.sum(axis, dtype=torch.float32)
    fits = (lowest >= 0) & ((total - 1).abs() < 1e-4)
    return {"sums": torch.stack([fits.sum(), (~fits & (lowest != _PADDING)).sum()])}


def judge(clues: Mapping[str, Tensor]) -> None:
    """Refuse a whole evaluation by its tallies."""
    if "sums" in clues and clues["sums"][0] and not clues["sums"][1]:
        raise ValueError(
            "Every sample's scores sum to 1, as probabilities do, but curves=True takes them as "
            "logits. Pass from_logits=False or from_logits=True to say which they are."
        )
    if "start" in clues and _looks_generated(clues["start"]):
        raise ValueError(
            "Every row of predictions opens with a start token that its labels lack. "
            f"{_GENERATED}. If the positions do match, pass the logits in place of their argmax."
        )
