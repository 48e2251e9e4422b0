"""Input with one sentence per row: its shapes, and lists of sentences that differ in length."""

from __future__ import annotations

import itertools
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._schema.ambiguity import warn
from .._schema.backend import copy_to
from .._schema.options import Options
from .batch import Batch
from .shapes import READERS, pair, shapes_match, show
from .tensors import FromText, as_tensor


def read_sentences(of_tokens: Options, preds: Tensor, target: Tensor) -> Batch:
    """A batch whose samples are shaped (sentences, tokens)."""
    are_tags = not preds.is_floating_point() or not preds.numel()
    if are_tags and shapes_match(preds.shape, target.shape):
        batch = pair(preds, target)
    else:
        batch = READERS["multiclass"](of_tokens, preds, target)
    axes = batch.preds.ndim - (batch.axis is not None)
    if axes == 2:
        return batch
    if axes != 1:
        raise ValueError(
            f"preds are {show(preds)} and target is {show(target)}. task='entities' expects one "
            "sentence per row: a target shaped (sentences, tokens)."
        )
    if target.numel():
        warn(
            "The target has only one axis, and is read as one sentence. If it is a flattened "
            "batch, entities may run on into the next sentence: pass it with one sentence per "
            "row. If it is one sentence, add a first axis to preds and target."
        )
    in_a_row = batch.map(lambda tensor: tensor[None])
    return in_a_row.replace(axis=None if batch.axis is None else batch.axis + 1)


def as_sentences(given: Any) -> Sequence[Any] | None:
    """The rows of a list or a column that holds one sequence for each sentence, or else None."""
    if hasattr(given, "to_list"):  # a column of pandas or polars
        given = given.to_list()
    elif isinstance(given, np.ndarray) and given.dtype == object:
        given = given.tolist()
    if not isinstance(given, Sequence) or not given:
        return None
    kinds = set(map(type, given))
    if any(issubclass(kind, str | bytes) or not issubclass(kind, Sized) for kind in kinds):
        return None
    return None if getattr(given[0], "ndim", 1) == 0 else given


def joined(sentences: Sequence[Any]) -> Any:
    """The tokens of all sentences, one after another."""
    filled = [sentence for sentence in sentences if len(sentence)]
    if filled and all(isinstance(sentence, Tensor) for sentence in filled):
        return torch.cat(filled)
    if filled and all(isinstance(sentence, np.ndarray) for sentence in filled):
        return np.concatenate(filled)
    return list(itertools.chain.from_iterable(filled))


def pad(preds: Any, target: Any, mask: Any, from_text: FromText | None) -> tuple[Any, Any, Any]:
    """Pad sentences of different lengths into tensors, and mask the padding.

    Returns preds, target and mask, which are unchanged if all sentences have the same length.
    """
    given = {"preds": preds, "target": target, "mask": mask}
    lists = {name: found for name, x in given.items() if (found := as_sentences(x)) is not None}
    lengths = {name: list(map(len, sentences)) for name, sentences in lists.items()}
    if len({length for own in lengths.values() for length in own}) <= 1:
        return preds, target, mask
    expected = _same_lengths(lengths)
    is_token = np.arange(max(expected)) < np.array(expected)[:, None]
    where = torch.from_numpy(np.flatnonzero(is_token))

    def padded(name: str) -> Tensor:
        tokens = as_tensor(name, joined(lists[name]), None if name == "mask" else from_text)
        flat = tokens.new_zeros(is_token.size, *tokens.shape[1:])
        flat.index_copy_(0, copy_to(where, flat.device), tokens)
        return flat.view(*is_token.shape, *tokens.shape[1:])

    present = torch.from_numpy(is_token)
    if "mask" in lists:
        present = padded("mask")
    elif mask is not None:
        by_sentence = as_tensor("mask", mask)
        if by_sentence.shape != (len(expected),):
            raise ValueError(
                f"mask is {show(by_sentence)}; expected one value for each of the "
                f"{len(expected):,} sentences, or a list of one for each token, like the target."
            )
        present = copy_to(present, by_sentence.device) * by_sentence[:, None]
    return padded("preds"), padded("target"), present


def _same_lengths(lengths: dict[str, list[int]]) -> list[int]:
    if not lengths.keys() >= {"preds", "target"}:
        raise ValueError(
            "The sentences differ in length, but preds and target are not both lists of "
            "sentences. Pass both as such lists, or pad both and pass ignore_index or a mask."
        )
    expected = lengths["target"]
    for name, own in lengths.items():
        if len(own) != len(expected):
            raise ValueError(
                f"{name} has {len(own):,} sentences; expected {len(expected):,}, as in the target."
            )
        if own != expected:
            index = next(i for i in range(len(own)) if own[i] != expected[i])
            raise ValueError(
                f"Sentence {index:,} has {own[index]:,} tokens in {name} and {expected[index]:,} "
                "in the target; expected as many. If a tokenizer cut it short, add 'O' for the "
                "missing predictions, so that their entities count as missed."
            )
    return expected
