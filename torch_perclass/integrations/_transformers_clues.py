"""Signs that the `Trainer`'s predictions are not what they are read as.

The Trainer does not say how it is set up, so the values must tell. Each batch gives tallies on its
own device, without a wait, and they are judged once at the end. They cannot reveal a causal model
that has learnt nothing yet, or text from a model without an encoder that happens to be as long as
its labels.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from .._results.scores import Scores
from .._schema.ambiguity import warn
from .._schema.options import Options

_GENERATED = (
    "Generated text does not line up with its labels, and the Trainer pads both with a real token. "
    "Set predict_with_generate=False to score each token given the true ones before it"
)


def check_lengths(preds: Tensor, target: Tensor, options: Options) -> None:
    """Refuse rows of tokens that are longer or shorter in the predictions than in the labels."""
    are_tokens = preds.ndim == 2 and not preds.is_floating_point()
    are_scores = preds.shape[2:] == (options.num_labels,) and options.class_dim == -1
    if options.task.thresholded or target.ndim != 2 or not (are_tokens or are_scores):
        return
    if len(preds) != len(target) or preds.shape[1] == target.shape[1]:
        return
    causes = []
    if preds.shape[1] > target.shape[1]:
        causes.append(
            "If the model puts tokens of its own in front, as in prompt tuning, keep only "
            "logits[:, -labels.shape[1]:] in the Trainer's preprocess_logits_for_metrics."
        )
    if are_tokens:
        causes.append(f"Was the text generated? {_GENERATED}.")
    raise ValueError(
        f"The predictions have {preds.shape[1]} tokens per row and the labels have "
        f"{target.shape[1]}; expected as many. {' '.join(causes) or 'Pad or cut both alike.'}"
    )


def gather(
    preds: Tensor, target: Tensor, options: Options, shift: bool | None
) -> dict[str, Tensor]:
    """The tallies of one batch, if it is made of rows of tokens."""
    if options.task.thresholded or options.task.sentences or target.ndim != 2:
        return {}
    are_tokens = preds.ndim == 2 and not preds.is_floating_point()
    are_scores = preds.shape == (*target.shape, options.num_labels) and options.class_dim == -1
    fits = are_scores or (are_tokens and preds.shape == target.shape)
    if not fits or shift is False or target.shape[1] < 2:
        return {}
    target = target.to(preds.device)
    # The Trainer pads predicted tokens as it pads the labels, and those are no hits.
    ignored = options.ignore_index if isinstance(options.ignore_index, int) else -100
    counted = target.long() != ignored
    found = {"start": _start_tallies(preds, target, counted)} if are_tokens else {}
    if shift is None:
        tokens = preds if are_tokens else preds.argmax(-1)
        found["next"] = ((tokens[:, :-1] == target[:, 1:]) & counted[:, 1:]).sum()
    return found


def _start_tallies(tokens: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    """How many rows show each sign of generated text, and how many rule it out.

    Generated rows all open with one start token, here 0, which the labels lack. A trained model
    then writes the labels one position late: [0, 5, 6, 7] for [5, 6, 7, 1]. An untrained one is
    known by labels that are padded with the start token, as T5's are: [5, 1, 0, 0].
    """
    first, second, label = tokens[:, 0], tokens[:, 1], target[:, 0]
    has_start = (first == first[:1]) & (first != label)
    late_hits = (second == label) & counted[:, 0]
    padded = (target[:, -2:] == first[:, None]).all(1)
    signs = [has_start, ~has_start, first == second, late_hits, padded, ~counted.all(1)]
    return torch.stack(signs).sum(1)


def _looks_generated(tallies: Tensor) -> bool:
    rows, without_start, start_twice, late_hits, padded, with_ignored = tallies.tolist()
    is_late = not start_twice and late_hits >= max(3, rows / 10)
    is_padded = not with_ignored and padded >= max(10, rows / 2)
    return not without_start and (is_late or is_padded)


def look_like_probabilities(preds: Tensor, options: Options) -> Tensor:
    # The Trainer pads with -100, so only the first sample can be expected to sum to 1.
    axis = 1 if options.class_dim is None else options.class_dim
    first = preds.movedim(axis, -1)[(0,) * (preds.ndim - 1)].float()
    return (preds.max() <= 1) & (first.min() >= 0) & ((first.sum() - 1).abs() < 1e-4)


def warn_of(clues: Mapping[str, Tensor], scores: Scores) -> None:
    """Judge the tallies of a whole evaluation, whose result is `scores`."""
    if clues.get("probabilities"):
        warn(
            "The predictions look like probabilities, and curves=True takes them as logits. Pass "
            "from_logits=False or from_logits=True to say which they are."
        )
    if "start" in clues and _looks_generated(clues["start"]):
        warn(
            "Every row of predictions opens with a start token that its labels lack. "
            f"{_GENERATED}, or pass shift=False if the positions do match."
        )
    elif "next" in clues:
        _warn_if_the_next_token_fits(int(clues["next"]), scores)


def _warn_if_the_next_token_fits(shifted_hits: int, scores: Scores) -> None:
    total, hits = int(scores.num_samples), int(scores.tp.sum())
    beyond_chance = 3 * math.sqrt(total)  # over four standard deviations of the difference
    # An untrained model may do better in either reading, but not better than the commonest label.
    to_beat = max(hits, int(scores.support.max()))
    has_learnt = shifted_hits - to_beat > max(beyond_chance, total / 20)
    is_far_better = shifted_hits - hits > max(beyond_chance, 0.75 * total)
    if has_learnt or is_far_better:
        warn(
            f"Of {total:,} tokens, {hits:,} are predicted at their own position and "
            f"{shifted_hits:,} one position earlier, as by a causal language model. Pass "
            "shift=True to score each position against the next token, or shift=False if the "
            "labels are shifted already."
        )
