"""Input with one sentence per row: its shapes, and lists of sentences that differ in length."""

from __future__ import annotations

import itertools
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._schema.backend import copy_to
from .._schema.layout import TWO_CLASS_AXES
from .._schema.options import Options
from .batch import Batch
from .shapes import READERS, fit, pair, shapes_match, show
from .tensors import Array, FromText, as_tensor


def read_sentences(of_tokens: Options, preds: Tensor, target: Tensor, axis_is_named: bool) -> Batch:
    """A batch whose samples are shaped (sentences, tokens).

    `axis_is_named` says whether the user chose the `class_dim` of these options.
    """
    are_tags = not preds.is_floating_point() or not preds.numel()
    if are_tags and shapes_match(preds.shape, target.shape):
        batch = pair(preds, target)
    else:
        batch = READERS["multiclass"](of_tokens, preds, target)
    axes = batch.preds.ndim - (batch.axis is not None)
    if axes == 2:
        if batch.axis is not None and not axis_is_named and preds.shape[1] == preds.shape[2]:
            batch.doubt = TWO_CLASS_AXES
        return batch
    if axes != 1:
        raise ValueError(
            f"preds are {show(preds)} and target is {show(target)}. task='entities' expects one "
            "sentence per row: a target shaped (sentences, tokens)."
        )
    # One of the two may have been squeezed, while the other still shows a batch of one.
    is_one_row = (1, *batch.target.shape) in (preds.shape, target.shape)
    if target.numel() and not is_one_row:
        raise ValueError(
            f"target is a flat row of {target.numel():,} tags, which could be one sentence or a "
            "flattened batch, where entities would run on into the next sentence. Pass a batch "
            "with one sentence per row. For a single sentence, add a first axis: [tags] for a "
            "list, or tags[None]."
        )
    return _in_one_row(batch)


def _in_one_row(batch: Batch) -> Batch:
    in_a_row = batch.map(lambda tensor: tensor[None])
    return in_a_row.replace(axis=None if batch.axis is None else batch.axis + 1)


def as_sentences(given: Any) -> Sequence[Any] | None:
    """The rows of a list or a column that holds one sequence for each sentence, or else None."""
    if hasattr(given, "to_list"):  # a column of pandas or polars
        given = given.to_list()
    elif hasattr(given, "to_pylist"):  # of pyarrow
        given = given.to_pylist()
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
    filled = list(filter(len, sentences))
    if filled and all(isinstance(sentence, Tensor) for sentence in filled):
        return torch.cat(filled)
    if filled and all(isinstance(sentence, np.ndarray) for sentence in filled):
        return np.concatenate(filled)
    return list(itertools.chain.from_iterable(filled))


def sentence_of_each_token(lengths: Sequence[int] | Array) -> Array:
    """For sentences of these lengths, one after another."""
    return np.arange(len(lengths)).repeat(lengths)


def read_ragged(
    options: Options, preds: Any, target: Any, mask: Any, group: Any, from_text: FromText | None
) -> Batch | None:
    """Sentences that differ in length, joined into a single row. None if they do not differ.

    Padding them would take memory in proportion to the longest.
    """
    given = {"preds": preds, "target": target, "mask": mask}
    lists = {name: found for name, x in given.items() if (found := as_sentences(x)) is not None}
    lengths_of = {name: list(map(len, sentences)) for name, sentences in lists.items()}
    if len({length for own in lengths_of.values() for length in own}) <= 1:
        return None
    lengths = _same_lengths(lengths_of)

    def for_each_token(name: str, by_sentence: Tensor) -> Tensor:
        values = fit(name, by_sentence, (len(lengths),)).expand(len(lengths))
        return values[copy_to(torch.from_numpy(sentence_of_each_token(lengths)), values.device)]

    preds, target = (as_tensor(x, joined(lists[x]), from_text) for x in ("preds", "target"))
    batch = _read_tokens(options, preds, target)
    if "mask" in lists:
        batch.mask = fit("mask", joined(lists["mask"]), (sum(lengths),))
    elif mask is not None:
        mask = as_tensor("mask", mask)
        if mask.shape != (len(lengths),):
            raise ValueError(
                f"mask is {show(mask)}; expected one value for each of the {len(lengths):,} "
                "sentences, or a list of one for each token, like the target."
            )
        batch.mask = for_each_token("mask", mask)
    if group is not None:
        batch.group = for_each_token("group", as_tensor("group", group, from_text))
    return _in_one_row(batch).replace(lengths=tuple(lengths))


def _read_tokens(options: Options, preds: Tensor, target: Tensor) -> Batch:
    """A batch of joined sentences. The first axis holds their tokens, whatever `class_dim` is."""
    tokens, tags = len(target), options.num_labels
    one_each = ((tokens,), (tokens, 1))
    if preds.is_floating_point() and preds.shape == (tokens, tags):
        if target.shape == preds.shape:
            return Batch(preds, target, 1)
        if target.shape in one_each:
            return Batch(preds, target.reshape(tokens), 1)
    elif preds.shape in one_each and target.shape in one_each:
        return Batch(preds.reshape(tokens), target.reshape(tokens))
    raise ValueError(
        f"With the sentences joined, preds are {show(preds)} and target is {show(target)}. "
        f"Expected for each token a true tag, and a predicted tag or {tags} float scores. Check "
        "that class_names has every tag."
    )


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
                "missing predictions, so that their entities count as missed. If the model tags "
                "sub-words, keep the prediction for the first of each word, by its word_ids."
            )
    return expected
