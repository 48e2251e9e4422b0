"""The classes and groups of whole arrays. Only here do values decide what they are.

Scores have as many classes as their class axis is long. Predicted labels have those that occur,
sorted or in the order of their categories, and so do groups. The columns of scores are the classes
if they name the labels that occur. Sorting text never decides which class a score belongs to, or
which class is positive.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from torch import Tensor

from .._schema.columns import explain_lacking_column, names_in
from .._schema.faults import MISSING, advice_on_text
from .._schema.frames import (
    as_names,
    categories_of,
    column_names,
    find_twins,
    folded_label,
    ordered_categories,
    with_plain_spaces,
)
from .._schema.tags import LENIENT, SCHEMES, check_scheme
from .shapes import as_sentences, fit, joined
from .tensors import Array, as_array, as_tensor_or_text, is_text, to_array

Found = dict[str, Any]  # options for an accumulator


@dataclass(frozen=True)
class Argument:
    """One argument's values, and what its container says about them."""

    name: str
    values: Tensor | Array
    columns: list[Any] | None  # of a DataFrame
    order: list[Any] | None  # of ordered categories, as labels
    categories: list[Any] | None  # if it is a Categorical, in order or not

    @staticmethod
    def read(name: str, given: Any) -> Argument:
        values, categories = as_tensor_or_text(name, given), ordered_categories(given)
        order = None if categories is None else _as_labels(to_array(name, categories))
        return Argument(name, values, column_names(given), order, categories_of(given))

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
    ignored = _ignored(target, options)

    # Where the scores have a class axis, that tells the number of classes.
    floats = [model for model in models if model.is_float]
    wide = [model for model in floats if model.values.ndim > 1 and _width(model, class_dim) > 1]
    with_axis = wide if task == "multiclass" else []
    width = _width((with_axis or models)[0], class_dim)
    has_columns = class_dim in (1, -1) and any(model.columns for model in with_axis or models)
    if task == "multilabel" or (with_axis and target.values.shape == with_axis[0].values.shape):
        if has_columns and target.columns:
            return {"class_names": as_names(target.columns)}
        return {"num_classes": width}
    if with_axis and not target.is_text and not has_columns:
        return {"num_classes": width}

    # Otherwise the labels that occur must tell, or at least name them.
    with_scores = floats if task == "binary" else with_axis
    with_labels = [m for m in models if all(m is not other for other in with_scores)]
    live = _live(target.on_host(), mask, ignored, models[0], class_dim)
    true = _occurring(target.on_host()[live])
    found = true.union(*(_predicted_labels(model, live) for model in with_labels))
    if task == "binary" or not target.is_text:
        _refuse_scores_as_text(with_labels, true)
    if len(set(map(type, found))) > 1:
        raise TypeError(
            "One of preds and target holds strings, and the other numbers. Pass "
            "class_names=[...], which takes both."
        )
    order = _declared_order([target, *with_labels], found, ignored)
    declared = set() if target.categories is None else true.union(target.categories)
    refuse_twins({*found, *order, ignored}, declared)
    if with_axis and has_columns:
        if labels := _labels_of_columns(with_axis, found, order, ignored):
            return _as_option(labels)
    if with_axis and not target.is_text:
        return {"num_classes": width}

    refuse_filler(true, order, ignored)
    if not found.issubset(order):
        refuse_two_scales(true, found - {ignored})
    are_alike = all(model.values.shape == target.values.shape for model in models)
    if task == "multiclass" and are_alike and not with_scores and found and found <= {0, 1}:
        refuse_indicator_rows(target.on_host())
    expected = width if with_axis else 2 if task == "binary" else None
    labels = _ordered_labels(found, order, expected)
    is_sorted_text = any(isinstance(label, str) and label not in order for label in labels)
    if with_axis and found:
        raise ValueError(
            "The target holds names, and nothing says which column of the scores belongs to which. "
            f"Pass them in the order of the columns, as labels={_shown(sorted(labels))} if that "
            "is sorted. For scikit-learn's predict_proba, pass labels=model.classes_."
        )
    if task == "binary" and is_sorted_text:
        raise ValueError(
            "Nothing says which class is the positive one. Pass labels=[negative, positive]: "
            f"labels={_shown(labels)} or labels={_shown(labels[::-1])}."
        )
    return _as_option(labels) | ({"unordered": True} if is_sorted_text else {})


def settle_pairs(
    model: Argument, target: Argument, mask: Any, options: Mapping[str, Any]
) -> Argument:
    """A binary model's values, with a class axis of size 1 if the target cannot be one-hot pairs.

    That axis tells `compute` that each value is a sample, which it could not see from the counts.
    """
    shape = tuple(target.values.shape)
    axes = [axis for axis in (1, -1) if len(shape) > 1 and shape[axis] == 2]
    if options.get("task") != "binary" or not axes or model.values.shape != shape:
        return model
    true = target.on_host()
    live = _live(true, mask, _ignored(target, options), model, 1)
    if all(((true.take(0, a) == true.take(1, a)) & live.all(a)).any() for a in axes):
        return replace(model, values=model.values[:, None])
    return model


def _ignored(target: Argument, options: Mapping[str, Any]) -> Any:
    """`ignore_index` as the target spells it."""
    ignored = options.get("ignore_index")
    ignored = ignored.value if isinstance(ignored, Enum) else ignored
    return as_names([ignored])[0] if target.is_text and ignored is not None else ignored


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
    if group.categories is None and (twins := find_twins(found, with_plain_spaces)):
        raise ValueError(explain_twins(group.name, twins, "spaces"))
    names = [name for name in group.order or () if name in found]
    names += sorted(found.difference(names))
    if names == list(range(len(names))):
        return group.values, {"num_groups": max(1, len(names))}

    index: dict[Any, int] = {None: MISSING} | {name: i for i, name in enumerate(names)}
    indices = np.array([index.get(value, value) for value in distinct.tolist()])
    return indices[inverse].reshape(values.shape), {"group_names": as_names(names)}


def explain_twins(argument: str, twins: str, difference: str) -> str:
    return (
        f"{argument} holds {twins}, which differ only in {difference}. If they mean the same, "
        "spell them alike, as with .str.strip(). If they do not, pass the column as a Categorical."
    )


def ids_as_names(group: Argument) -> Tensor | Array:
    """Each sample's group as text, which can be looked up in the names of the groups."""
    if group.is_text:
        return group.values
    distinct, inverse = _distinct(group.on_host())
    names = {label: str(label) for label in _as_labels(distinct)}
    texts = np.array([names.get(value) for value in distinct.tolist()], object)
    return texts[inverse].reshape(tuple(group.values.shape))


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


def _as_labels(values: Array) -> list[Any]:
    """The strings or whole numbers. `update` then calls the rest invalid."""
    items: Iterable[Any] = values.tolist()
    if is_text(values):
        return [item for item in items if item is not None]
    return [int(item) for item in items if not item % 1 and item != MISSING]


def _occurring(values: Array) -> set[Any]:
    if is_text(values):
        return set(values.ravel().tolist()) - {None}
    if values.itemsize >= 4:  # to count, NumPy sorts, and for these that is faster than it hashes
        return set(_as_labels(np.unique(values, return_counts=True)[0]))
    return set(_as_labels(np.unique(values)))


def _predicted_labels(model: Argument, live: Array) -> set[Any]:
    if math.prod(model.values.shape) != live.size:  # `update` explains the shapes
        return set()
    return _occurring(model.on_host().reshape(live.shape)[live])


def _live(true: Array, mask: Any, ignored: Any, model: Argument, class_dim: int) -> Array:
    """Which of the target's values count."""
    live = np.ones(true.shape, bool)
    if mask is not None:
        samples = _sample_shape(model, true.shape, class_dim)
        kept = as_array(fit("mask", mask, samples, true.shape)) != 0
        live = np.broadcast_to(kept, samples).reshape(true.shape)
    return live if ignored is None else live & (true != ignored)


def _sample_shape(model: Argument, target: tuple[int, ...], class_dim: int) -> tuple[int, ...]:
    """The target's shape, without an axis of size 1 that the model's samples lack."""
    shape = list(model.values.shape)
    if shape and math.prod(shape) != math.prod(target):
        del shape[_axis(model, class_dim)]
    shorter = len(shape) < len(target) and math.prod(shape) == math.prod(target)
    return tuple(shape) if shorter else target


def _refuse_scores_as_text(models: Sequence[Argument], true: set[Any]) -> None:
    for model in models:
        for label in _occurring(model.on_host()) - true if model.is_text else ():
            if advice := advice_on_text(model.name, label):
                raise TypeError(f"{model.name} holds the text {label!r:.40}. {advice}")


def _labels_of_columns(
    models: Sequence[Argument], found: set[Any], order: list[Any], ignored: Any
) -> list[Any] | None:
    """The labels that the columns of every model's scores name. None if they go by position."""
    first, *others = (_named_by(model, found, order, ignored) for model in models)
    if first is None or None in others:
        return None
    if not isinstance(first[0], str):
        first = sorted(first)
    return [label for label in order if label in first] + [x for x in first if x not in order]


def _named_by(model: Argument, found: set[Any], order: list[Any], ignored: Any) -> list[Any] | None:
    """The label that each column names. Some may be classes that do not occur."""
    if not model.columns or not found:
        return None
    wanted = set(as_names(found))
    columns = tuple(as_names(model.columns))
    stems = names_in(columns, tuple(sorted(wanted)))
    if wanted.isdisjoint(stems):
        return None
    lacking = wanted.difference(stems)
    with_column = [label for label in found if str(label) not in lacking]
    refuse_filler(found, order + with_column, ignored)
    if lacking or len(set(stems)) < len(stems):
        raise ValueError(explain_lacking_column(model.name, model.columns, lacking))
    are_names = all(isinstance(label, str) for label in found)
    odd = [stem for stem in stems if not re.fullmatch(r"-?\d+", stem)]
    if odd and not are_names:
        raise ValueError(
            f"{model.name} has the columns {model.columns!r:.80}, which name the target's numbers, "
            f"but also {odd[0]!r:.40}; expected a number in each. Drop or rename that column. If "
            f"the target holds the columns' positions, pass {model.name}.to_numpy()."
        )
    known = wanted.union(as_names(order))
    further = {index: model.columns[index] for index, x in enumerate(stems) if x not in known}
    share_ends = all(stems[index] != columns[index] for index in further)
    refuse_further_columns(model.name, model.on_host(), further, share_ends or not odd)
    return list(stems if are_names else map(int, stems))


def _declared_order(arguments: Sequence[Argument], found: set[Any], ignored: Any) -> list[Any]:
    """The classes in the order of the categories, if there are any.

    A category that never occurs is a class too: weighted kappa counts it as a step on the scale.
    """
    orders = [argument.order for argument in arguments if argument.order]
    longest = max(orders, key=len, default=[])
    for order in orders:
        shared = set(order) & set(longest)
        if [x for x in order if x in shared] != [x for x in longest if x in shared]:
            raise ValueError(
                f"The categories are ordered both as {longest!r:.60} and as {order!r:.60}. Pass "
                "labels=[...] to say which order is meant."
            )
    return [label for label in longest if label != ignored or label in found]


def _ordered_labels(found: set[Any], order: list[Any], expected: int | None) -> list[Any]:
    """The categories, and then the other labels sorted. There must be as many as `expected`."""
    labels = order + sorted(found.difference(order))
    if expected not in (None, len(labels)):
        labels = [label for label in labels if label in found]
    if len(labels) < 2 and set(labels) <= {0, 1}:
        labels = [0, 1]
    if len(labels) != (expected or max(2, len(labels))):
        raise ValueError(
            f"{len(labels)} label(s) occur, {labels!r:.80}; expected {expected or 2}. Pass "
            "labels=[...] with all classes in order, and a value that is no class as ignore_index."
        )
    return labels


def _shown(labels: list[Any]) -> str:
    """A list that can be copied into code, unless it is long."""
    return repr(labels) if len(labels) <= 20 else f"{repr(labels[:5])[:-1]}, ...]"


def _as_option(labels: list[Any]) -> Found:
    if labels == list(range(len(labels))):
        return {"num_classes": len(labels)}
    if any(isinstance(label, int) and abs(label) >= 2**53 for label in labels):
        raise ValueError(
            f"The labels {labels!r:.80} reach 2**53; expected smaller numbers. Pass preds and "
            "target as strings."
        )
    return {"labels": labels}


def refuse_twins(labels: set[Any], declared: set[Any]) -> None:
    """Labels that are both `declared` are known to differ."""
    one_of_each = {folded_label(x): x for x in sorted(x for x in declared if isinstance(x, str))}
    if twins := find_twins([*one_of_each.values(), *(labels - declared)], folded_label):
        raise ValueError(
            f"The labels {twins} differ only in spaces, letter case or the way they are written. "
            "If they are one class, spell them alike, as with .str.strip().str.lower(). If they "
            "are two, pass labels=[...] with all classes, or the target as a Categorical with both."
        )


def refuse_filler(true: set[Any], declared: Collection[Any], ignored: Any) -> None:
    """Data sets mark unlabelled samples with -100, or with -1 or 255 beside classes from 0.

    Only the target decides, so that the outcome does not depend on how well the model does.
    """
    values = {label: _as_number(label) for label in true}
    for label, value in values.items():
        is_suspect = value in (-100, -1, 255) and label not in declared
        if is_suspect and _is_filler(value, set(values.values()) - {value}):
            ignore = f"pass ignore_index={label!r}"
            fix = ignore if ignored is None else "leave them out with a mask"
            raise ValueError(
                f"The target holds {label!r}, which data sets use for samples without a label. If "
                f"it marks those, {fix}. If it is a class, pass labels=[...] with all classes."
            )


def _as_number(label: Any) -> Any:
    """The number that a label spells, or else the label."""
    is_numeral = isinstance(label, str) and re.fullmatch(r"\s*[-+]?\d+(\.\d*)?\s*", label)
    return float(label) if is_numeral else label


def _is_filler(value: float, others: set[Any]) -> bool:
    if value == -100:
        return True
    numbers = {other for other in others if not isinstance(other, str)}
    if len(others) < 2 or min(numbers, default=0) < 0:
        return False
    if value == -1:
        return others != {0, 1}
    # One image may show any few of 20 classes. Grey levels, such as 0, 85 and 255, lie far apart.
    has_neighbours = any(number + 1 in numbers for number in numbers)
    return numbers == others and max(numbers) <= (200 if has_neighbours else 20)


def refuse_two_scales(true: set[Any], found: set[Any]) -> None:
    """A mask of 0 and 1 against one of 0 and 255."""
    if found - {0} == {1, 255} and len(true - {0}) < 2:
        raise ValueError(
            "The predictions and the target hold both 1 and 255, and the target does not use both. "
            "If those are one class, as in masks of 0 and 1 and of 0 and 255, pass preds > 0 and "
            "target > 0 with task='binary'. If they are two, pass labels=[0, 1, 255]."
        )


def refuse_indicator_rows(true: Array) -> None:
    """0 and 1 would be read as two classes, which is right for masks and wrong for such rows."""
    if true.ndim <= 2:
        suspect = true.ndim == 2 and true.shape[1] > 1
    else:  # a stack of masks is ordinary
        suspect = any(true.shape[axis] > 1 and (true.sum(axis) == 1).all() for axis in (1, -1))
    if suspect:
        raise ValueError(
            f"preds and target hold only 0 and 1 in the shape {true.shape}, so either a row or a "
            "single value could be a sample. If the rows are one-hot, pass the argmax of both. If "
            "a sample can have several classes, use task='multilabel'. If each value is a sample, "
            "use task='binary', and give a single mask a first axis for the image, as mask[None]."
        )


def refuse_further_columns(
    argument: str, scores: Array, further: dict[int, Any], look_like_classes: bool
) -> None:
    """Columns that name no label, by position, may be absent classes or such as an id."""
    scores = scores[np.isfinite(scores).all(1)]
    total = scores.sum(1, dtype=float)
    if not further or _are_ones(total):
        return
    spare = [index for index in further if _are_ones(total - scores[:, index])]
    if spare or not look_like_classes or _are_ones(total - scores[:, list(further)].sum(1)):
        raise ValueError(
            f"{argument} has the columns {[further[index] for index in spare or further]!r:.80}, "
            "which name no label that occurs, and its rows do not sum to 1 with them. If they are "
            "no classes, drop them. If they are, pass labels=[...] with all classes."
        )


def _are_ones(sums: Array) -> bool:
    return bool((abs(sums - 1) <= 0.02).all())  # probabilities in a table are often rounded
