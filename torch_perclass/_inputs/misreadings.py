"""Labels and columns that would give a wrong number as the classes of whole arrays."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from .._schema.spellings import find_twins, folded_label
from .arrays import Array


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
            "as in a mask, use task='binary'."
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
