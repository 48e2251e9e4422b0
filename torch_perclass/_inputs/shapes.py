"""Decides by shape and dtype whether preds and target are scores, labels or sentences."""

from __future__ import annotations

import itertools
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._schema.backend import copy_to
from .._schema.layout import MAYBE_ONE_HOT, TWO_CLASS_AXES
from .._schema.options import Options
from .batch import Batch
from .tensors import Array, FromText, as_tensor

Shape = tuple[int, ...]


def _read_multiclass(options: Options, preds: Tensor, target: Tensor) -> Batch:
    shape, classes = preds.shape, options.num_classes
    floats = preds.is_floating_point()
    if floats and len(shape) == 2 and options.class_dim is None:
        # A shortcut for the usual batch. For a small one, the checks below cost more than counting.
        if shape[1] == classes and target.shape == (shape[0],):
            return Batch(preds, target, 1)

    if floats or (options.class_dim or 0) in range(-len(shape), len(shape)):
        axis = class_axis(options, preds)
        size = shape[axis] if shape else 1
    else:  # class_dim describes scores, so integer labels need not have that axis
        axis = size = 0
    if floats and size == classes:
        samples = without(shape, axis)
        soft = len(shape) > 1 and target.shape == shape
        with_axis = (*shape[:axis], 1, *shape[axis + 1 :])
        if soft or target.shape in (samples, with_axis) or _lost_batch_axis(target.shape, samples):
            doubt = _doubt_of_axis(options, shape) if soft or target.shape == shape[:-1] else None
            return Batch(preds, target if soft else _reshape(target, samples), axis, doubt=doubt)

    if (not floats or len(shape) <= 1 or size == 1) and shapes_match(shape, target.shape):
        if options.top_k > 1:
            raise ValueError(
                f"top_k={options.top_k} needs float scores with a class axis of size {classes}, "
                f"but preds are labels: {show(preds)}. Pass the model's scores."
            )
        return pair(preds, target, MAYBE_ONE_HOT if len(shape) > 1 and size == classes else None)

    if floats and len(shape) > 1 and shape[-1] == classes and target.shape in (shape[:-1], shape):
        fix = "The class axis seems to be the last: pass class_dim=-1."
    elif floats and shape[1:2] == (classes,) and target.shape in (without(shape, 1), shape):
        fix = "The class axis seems to be axis 1: pass class_dim=1."
    elif not floats and size == classes:
        fix = "Integer preds are always labels; if they are scores or one-hot, pass preds.float()."
    elif floats and len(shape) > 1 and shapes_match(shape, target.shape):
        fix = (
            "If each value is the probability or logit of one class, use task='binary'. If they "
            "are whole numbers, pass preds.long(). Otherwise check num_classes."
        )
    else:
        fix = "Check num_classes, class_dim and the order of the arguments; nothing is broadcast."
    raise ValueError(
        f"preds are {show(preds)} and target is {show(target)}. Expected float scores with "
        f"{classes} classes on axis {axis} and a target without that axis, or labels of one "
        f"shape. {fix}"
    )


def _read_binary(options: Options, preds: Tensor, target: Tensor) -> Batch:
    if not shapes_match(preds.shape, target.shape) and not preds.numel() == target.numel() == 1:
        raise ValueError(
            f"preds are {show(preds)} and target is {show(target)}. task='binary' expects one "
            "score or label for each target. For two scores per sample, use task='multiclass'."
        )
    if preds.ndim > 1 and preds.shape == target.shape and 2 in (preds.shape[1], preds.shape[-1]):
        return pair(preds, target, MAYBE_ONE_HOT)
    return pair(preds, target)


def _read_multilabel(options: Options, preds: Tensor, target: Tensor) -> Batch:
    if _lost_batch_axis(target.shape, preds.shape):
        target = target[None]
    elif _lost_batch_axis(preds.shape, target.shape):
        preds = preds[None]
    shape, labels = preds.shape, options.num_classes
    axis = class_axis(options, preds)
    if shape == (0,) == target.shape:
        return Batch(preds.reshape(0, labels), target.reshape(0, labels))
    if shape != target.shape or not shape or shape[axis] != labels:
        raise ValueError(
            f"preds are {show(preds)} and target is {show(target)}. task='multilabel' expects "
            f"one shape for both, with {labels} labels on axis {axis}. Pass a multi-hot target, "
            "and class_dim=-1 if the labels are on the last axis."
        )
    doubt = _doubt_of_axis(options, shape)
    return Batch(preds.movedim(axis, -1), target.movedim(axis, -1), doubt=doubt)


READERS = {"multiclass": _read_multiclass, "binary": _read_binary, "multilabel": _read_multilabel}


def class_axis(options: Options, preds: Tensor) -> int:
    if preds.ndim <= 1:
        return 0
    if options.class_dim is None:
        return 1
    if not -preds.ndim <= options.class_dim < preds.ndim:
        raise ValueError(
            f"class_dim is {options.class_dim}, but preds are {show(preds)}; "
            f"expected an axis from {-preds.ndim} to {preds.ndim - 1}."
        )
    return options.class_dim % preds.ndim


def pair(preds: Tensor, target: Tensor, doubt: int | None = None) -> Batch:
    """A batch of two tensors whose shapes match. Both get the shape with fewer axes."""
    shape = preds.shape if preds.ndim < target.ndim else target.shape
    return Batch(_reshape(preds, shape), _reshape(target, shape), doubt=doubt)


def fit(name: str, given: Any, shape: Shape, target: Shape = ()) -> Tensor:
    """Make an argument broadcast to `shape`. It must have that shape, or its leading axes."""
    tensor = as_tensor(name, given)
    own: Shape = tensor.shape
    if own == shape:
        return tensor
    if len(own) > len(shape) and shapes_match(own, shape):
        return tensor.reshape(shape)
    if own == shape[: len(own)]:
        return tensor.reshape((*own, *[1] * (len(shape) - len(own))))
    # It may have an axis of size 1 that the target came with.
    if own == target[: len(own)] and shapes_match(target, shape):
        return fit(name, tensor, target).expand(target).reshape(shape)
    raise ValueError(
        f"{name} has shape {tuple(own)}; expected {tuple(shape)} or its leading axes. "
        "Nothing else is broadcast: expand it first."
    )


def shapes_match(a: Shape, b: Shape) -> bool:
    """Whether two shapes are equal, give or take one axis of size 1."""
    short, long = (a, b) if len(a) < len(b) else (b, a)
    return a == b or any(n == 1 and without(long, i) == short for i, n in enumerate(long))


def _lost_batch_axis(squeezed: Shape, shape: Shape) -> bool:
    """Whether `squeezed` is `shape` without its first axis, as after squeezing a batch of one."""
    return (1, *squeezed) == tuple(shape)


def without(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], *shape[axis + 1 :])


def _reshape(tensor: Tensor, shape: Shape) -> Tensor:
    return tensor if tensor.shape == shape else tensor.reshape(shape)


def show(tensor: Tensor) -> str:
    return f"{tensor.dtype} of shape {tuple(tensor.shape)}"


def _doubt_of_axis(options: Options, shape: Shape) -> int | None:
    """The mark for scores whose last axis could hold the classes as well as their axis 1."""
    fits_both = options.class_dim is None and len(shape) > 2 and shape[-1] == options.num_classes
    return TWO_CLASS_AXES if fits_both else None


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
        given = given.tolist() if hasattr(given, "tolist") else given.to_list()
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
