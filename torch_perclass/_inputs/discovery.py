"""The classes and groups of whole arrays. Only here do values decide what they are.

Scores have as many classes as their class axis is long. Predicted labels have those that occur,
sorted or in the order of their categories, and so do groups. The column names of scores become the
classes if the target holds those names or has the same columns.

Two cases go by the sorted labels, as scikit-learn does, even if the target has ordered categories:
scores without column names against strings, and the binary task, whose positive class sorts last.
Where the input suggests another order, a warning asks for `labels`.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from torch import Tensor

from .._schema.ambiguity import warn
from .._schema.faults import MISSING
from .._schema.frames import as_names, column_names, ordered_categories
from .._schema.tags import LENIENT, SCHEMES, check_scheme
from .arrays import is_text, to_array
from .sentences import as_sentences, joined
from .shapes import fit
from .tensors import Array, as_array, as_tensor_or_text

Found = dict[str, Any]  # options for an accumulator


@dataclass(frozen=True)
class Argument:
    """One argument's values, and what its container says about them."""

    name: str
    values: Tensor | Array
    columns: list[Any] | None  # of a DataFrame
    order: list[Any] | None  # of ordered categories, as labels

    @staticmethod
    def read(name: str, given: Any) -> Argument:
        values, categories = as_tensor_or_text(name, given), ordered_categories(given)
        order = None if categories is None else _as_labels(to_array(name, categories))
        return Argument(name, values, column_names(given), order)

    @property
    def is_text(self) -> bool:
        return not isinstance(self.values, Tensor)

    @property
    def is_float(self) -> bool:
        return isinstance(self.values, Tensor) and self.values.is_floating_point()

    def on_host(self) -> Array:
        return as_array(self.values) if isinstance(self.values, Tensor) else self.values


def find_classes(
    models: Sequence[Argument], target: Argument, mask: Any, options: Mapping[str, Any]
) -> Found:
    """The option that gives every model the same classes."""
    task, class_dim = options.get("task", "multiclass"), options.get("class_dim", 1)
    ignored = options.get("ignore_index")
    ignored = ignored.value if isinstance(ignored, Enum) else ignored
    if target.is_text and ignored is not None:
        [ignored] = as_names([ignored])

    # Where the scores have a class axis, that tells the number of classes.
    with_axis = [m for m in models if task == "multiclass" and _has_class_scores(m, class_dim)]
    width = _width((with_axis or models)[0], class_dim)
    columns = _first_columns(with_axis or models) if class_dim in (1, -1) else None
    if task == "multilabel" or (with_axis and target.values.shape == with_axis[0].values.shape):
        if columns and target.columns == columns:
            return {"class_names": as_names(columns)}
        return {"num_classes": width}
    if with_axis and not target.is_text and not columns:
        return {"num_classes": width}

    # Otherwise the labels that occur must tell, or at least name them.
    with_scores = [m for m in models if m.is_float] if task == "binary" else with_axis
    with_labels = [m for m in models if all(m is not other for other in with_scores)]
    true, predicted = _labels_in_use(with_labels, target, mask, ignored, models, class_dim)
    found = true | predicted
    if len(set(map(type, found))) > 1:
        raise TypeError(
            "One of preds and target holds strings, and the other numbers. Pass "
            "class_names=[...], which takes both."
        )
    if with_axis and columns and (labels := _columns_as_labels(columns, found)):
        _warn_if_off_the_scale(labels, target.order)
        return {"labels": labels}
    if with_axis and not target.is_text:
        return {"num_classes": width}

    expected = width if with_axis else 2 if task == "binary" else None
    declared = _declared_order([target, *with_labels], found, ignored, expected)
    # Scores and the positive class go by sorted labels whatever the categories, as in scikit-learn.
    labels = declared if declared and expected is None else sorted(declared or found)
    if len(labels) < 2 and set(labels) <= {0, 1}:
        labels = [0, 1]
    if len(labels) != (expected or max(2, len(labels))):
        raise ValueError(
            f"{len(labels)} label(s) occur, {labels!r:.80}; expected {expected or 2}. Pass "
            "labels=[...] with all classes in order, and a value that is no class as ignore_index."
        )

    is_reordered = declared is not None and labels != declared
    is_guessed = declared is None and target.is_text and bool(found)
    if with_scores and (is_reordered or is_guessed):
        warn(
            f"The scores are taken to belong to the labels in sorted order, {labels!r:.60}, as "
            "in scikit-learn. Pass labels=[...] to say which order they have."
        )
    elif is_reordered:
        warn(
            f"The positive class is taken to be {labels[1]!r}, which sorts last, although the "
            "categories have it first. Pass labels=[negative, positive] to say which it is."
        )
    if not with_scores and task == "multiclass" and found and found <= {0, 1}:
        _warn_of_indicator_rows(target)
    _warn_of_filler(true, predicted, ignored)
    return _as_option(labels)


def find_tags(arguments: Mapping[str, Any], options: Mapping[str, Any]) -> Found:
    """The option that names every tag in these sentences, which may differ in length."""
    ignored, scheme = options.get("ignore_index"), str(options.get("scheme"))
    sources = {name: _tags_in(name, given) for name, given in arguments.items()}
    tags = {"O"}.union(*sources.values()) - {str(ignored)}
    if scheme in SCHEMES:  # only here can the error say which argument has a foreign letter
        check_scheme(sorted(tags), None, scheme, sources)
    if tags <= {"O", "o"}:  # a result needs a class, even if it is one without any entity
        tags |= set(SCHEMES.get(scheme, LENIENT).letters)
    return {"class_names": sorted(tags) + ([ignored] if isinstance(ignored, str) else [])}


def _tags_in(name: str, given: Any) -> set[str]:
    sentences = as_sentences(given)
    tokens = given if sentences is None else joined(sentences)
    if isinstance(tokens, list) and tokens and isinstance(tokens[0], str):
        tokens = list(set(tokens))
    values = as_tensor_or_text(name, tokens)
    if isinstance(values, Tensor):
        if not values.numel():
            return set()
        raise ValueError(
            f"{name} holds numbers, which do not say where an entity begins. Pass the tags as "
            "class_names, in the order of their ids, such as ['O', 'B-PER', 'I-PER']."
        )
    tags = _occurring(values)
    if sentences is None and (spaced := [tag for tag in tags if len(tag.split()) > 1]):
        raise ValueError(
            f"{name} holds the text {min(spaced)!r:.60}; expected a list of tags for each "
            "sentence. Split each sentence, as with sentence.split()."
        )
    return tags


def find_groups(group: Argument) -> tuple[Tensor | Array, Found]:
    """Each sample's group as an index, and the option that names the groups.

    A sample without a group keeps its NaN or fraction, or gets `MISSING`, for the error to show.
    """
    values = group.on_host()
    distinct, inverse = _distinct(values)
    found = set(_as_labels(distinct))
    names = [name for name in group.order or () if name in found]
    names += sorted(found.difference(names))
    if names == list(range(len(names))):
        return group.values, {"num_groups": max(1, len(names))}

    index: dict[Any, int] = {None: MISSING} | {name: i for i, name in enumerate(names)}
    indices = np.array([index.get(value, value) for value in distinct.tolist()])
    return indices[inverse].reshape(values.shape), {"group_names": as_names(names)}


def _distinct(values: Array) -> tuple[Array, Array]:
    """As `np.unique` with `return_inverse`. Strings are hashed once each, and left unsorted."""
    if not is_text(values):
        return np.unique(values, return_inverse=True)
    seen: dict[Any, int] = defaultdict(itertools.count().__next__)
    inverse = np.fromiter(map(seen.__getitem__, values.ravel().tolist()), np.intp, values.size)
    return np.array(list(seen), object), inverse


def _axis(model: Argument, class_dim: int) -> int:
    return class_dim % model.values.ndim if model.values.ndim > 1 else 0


def _width(model: Argument, class_dim: int) -> int:
    return model.values.shape[_axis(model, class_dim)] if model.values.ndim else 1


def _has_class_scores(model: Argument, class_dim: int) -> bool:
    return model.is_float and model.values.ndim > 1 and _width(model, class_dim) > 1


def _first_columns(models: Sequence[Argument]) -> list[Any] | None:
    """The column names of the first model that has some. Others that disagree get a warning."""
    return next((model.columns for model in models if model.columns), None)


def _as_labels(values: Array) -> list[Any]:
    """The strings or whole numbers. `update` then calls the rest invalid."""
    items: Iterable[Any] = values.tolist()
    if is_text(values):
        return [item for item in items if item is not None]
    return [int(item) for item in items if not item % 1 and item != MISSING]


def _occurring(values: Array) -> set[Any]:
    if is_text(values):
        return set(values.ravel().tolist()) - {None}
    return set(_as_labels(np.unique(values)))


def _labels_in_use(
    labelled: Sequence[Argument],
    target: Argument,
    mask: Any,
    ignored: Any,
    models: Sequence[Argument],
    class_dim: int,
) -> tuple[set[Any], set[Any]]:
    """The true and the predicted labels of the samples that count."""
    true = target.on_host()
    live = np.ones(true.shape, bool)
    if mask is not None:
        samples = _sample_shape(models[0], true.shape, class_dim)
        kept = as_array(fit("mask", mask, samples, true.shape)) != 0
        live = np.broadcast_to(kept, samples).reshape(true.shape)
    if ignored is not None:
        live = live & (true != ignored)
    predicted: set[Any] = set()
    for model in labelled:
        if math.prod(model.values.shape) == true.size:  # or else `update` explains the shapes
            predicted |= _occurring(model.on_host().reshape(true.shape)[live])
    return _occurring(true[live]), predicted


def _sample_shape(model: Argument, target: tuple[int, ...], class_dim: int) -> tuple[int, ...]:
    """The target's shape, without an axis of size 1 that the model's samples lack."""
    shape = list(model.values.shape)
    if shape and math.prod(shape) != math.prod(target):
        del shape[_axis(model, class_dim)]
    shorter = len(shape) < len(target) and math.prod(shape) == math.prod(target)
    return tuple(shape) if shorter else target


def _columns_as_labels(columns: list[Any], found: set[Any]) -> list[Any] | None:
    """The column names of scores, if they are the labels in the target."""
    labels = _as_labels(to_array("columns", columns)) if _are_plain(columns) else []
    if len(set(labels)) < len(columns) or not found or not found <= set(labels):
        return None
    positions = range(len(columns))
    if not found <= set(positions):
        return labels
    if set(labels) != set(positions):  # otherwise they agree, or `warn_if_misaligned` says so
        warn(
            f"The scores have the columns {labels!r:.60}, but the target is read as their "
            "positions, from 0. If it holds their names, pass the columns as labels=[...]. If it "
            "holds positions, pass the scores' .to_numpy()."
        )
    return None


def _warn_if_off_the_scale(columns: list[Any], order: list[Any] | None) -> None:
    """Weighted kappa goes by the order of the classes."""
    if order and (scale := [label for label in order if label in columns]) != columns:
        warn(
            f"The classes take the order of the scores' columns, {columns!r:.60}, and not that of "
            f"the target's categories. To keep that order, pass preds[{scale!r:.60}]. If the "
            "columns' order is meant, pass them as labels=[...]."
        )


def _are_plain(columns: list[Any]) -> bool:
    return all(isinstance(column, str | int | float) for column in columns)


def _declared_order(
    arguments: Sequence[Argument], found: set[Any], ignored: Any, expected: int | None
) -> list[Any] | None:
    """The classes in the order of the categories, and then any others that were found.

    A category that never occurs is a class too: weighted kappa counts it as a step on the scale.
    """
    orders = [argument.order for argument in arguments if argument.order]
    if not orders:
        return None
    longest = max(orders, key=len)
    for order in orders:
        shared = set(order) & set(longest)
        if [x for x in order if x in shared] != [x for x in longest if x in shared]:
            warn(
                f"The categories are ordered both as {longest!r:.60} and as {order!r:.60}; taking "
                "the first. Pass labels=[...] to say which order is meant."
            )
    labels = [label for label in longest if label != ignored or label in found]
    labels += sorted(found.difference(labels))
    if expected in (None, len(labels)):
        return labels
    return [label for label in labels if label in found]


def _as_option(labels: list[Any]) -> Found:
    if labels == list(range(len(labels))):
        return {"num_classes": len(labels)}
    if any(isinstance(label, int) and abs(label) >= 2**53 for label in labels):
        raise ValueError(
            f"The labels {labels!r:.80} reach 2**53; expected smaller numbers. Pass preds and "
            "target as strings."
        )
    return {"labels": labels}


def _warn_of_indicator_rows(target: Argument) -> None:
    """0 and 1 are read as two classes, which is right for masks and wrong for indicator rows."""
    shape = tuple(target.values.shape)
    if len(shape) < 2 or shape[1] == 2:  # `update` warns of an axis that fits the two classes
        return
    if len(shape) == 2:
        suspect = shape[1] > 1
    else:  # a stack of masks is ordinary
        true = target.on_host()
        suspect = any(shape[axis] > 1 and (true.sum(axis) == 1).all() for axis in (1, -1))
    if suspect:
        warn(
            f"preds and target hold only 0 and 1 in the shape {shape}, and each value is read as a "
            "sample of one of two classes. If the rows are one-hot, pass the argmax of both. If a "
            "row can have several classes, pass task='multilabel'. If each value is a sample, as "
            "in a mask, pass task='binary' or labels=[0, 1]."
        )


def _warn_of_filler(true: set[Any], predicted: set[Any], ignored: Any) -> None:
    """Data sets mark unlabelled samples with -100, or with -1 or 255 beside classes from 0.

    Such a value is still counted as a class. -1 and 255 are suspect only if they are never
    predicted, and there are at least two other classes, all from 0 to 253.
    """
    fillers = true & {-100, "-100"}
    for value in (true - predicted) & {-1, 255}:  # either may be a class, which models predict
        others = (true | predicted) - {value}
        if len(others) > 1 and others <= set(range(254)):
            fillers.add(value)
    for value in fillers:
        fix = f"pass ignore_index={value}" if ignored is None else "leave them out with a mask"
        warn(
            f"The target holds {value}, which is counted as a class. If it marks unlabelled "
            f"samples, {fix}. If it is a class, pass labels=[...] with all classes."
        )
