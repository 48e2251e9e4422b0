"""Labels that would give a wrong number if they were taken as the classes of whole arrays."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from .._schema.spellings import find_twins, folded_label
from .arrays import Array


def refuse_twins(labels: set[Any]) -> None:
    if twins := find_twins(labels, folded_label):
        raise ValueError(
            f"The labels {twins} differ only in spaces, letter case or the way they are written. "
            "If they are one class, spell them alike, as with .str.strip().str.lower(). If they "
            "are two, pass labels=[...] with all classes."
        )


def refuse_filler(true: set[Any], declared: Collection[Any], ignored: Any) -> None:
    """Data sets mark unlabelled samples with -100, or with -1 or 255 beside classes from 0.

    Only the target decides, so that the outcome does not depend on how well the model does.
    """
    for value in (-100, "-100", -1, 255):
        if value in true and value not in declared and _is_filler(value, true - {value}):
            fix = f"pass ignore_index={value}" if ignored is None else "leave them out with a mask"
            raise ValueError(
                f"The target holds {value}, which data sets use for samples without a label. If "
                f"it marks those, {fix}. If it is a class, pass labels=[...] with all classes."
            )


def _is_filler(value: int | str, others: set[Any]) -> bool:
    if value not in (-1, 255):
        return True
    if len(others) < 2 or min(others) < 0:
        return False
    if value == -1:
        return others != {0, 1}
    # The grey levels of a mask, such as 0, 128 and 255, are evenly spread.
    return bool(255 - max(others) > 1.5 * np.diff(sorted(others)).max())


def refuse_indicator_rows(true: Array) -> None:
    """0 and 1 would be read as two classes, which is right for masks and wrong for such rows."""
    if true.ndim < 2 or true.shape[1] == 2:  # `compute` refuses an axis that fits the two classes
        return
    if true.ndim == 2:
        suspect = true.shape[1] > 1 and not _is_image(true == 1)
    else:  # a stack of masks is ordinary
        suspect = any(true.shape[axis] > 1 and (true.sum(axis) == 1).all() for axis in (1, -1))
    if suspect:
        raise ValueError(
            f"preds and target hold only 0 and 1 in the shape {true.shape}, so either a row or a "
            "single value could be a sample. If the rows are one-hot, pass the argmax of both. If "
            "a row can have several classes, pass task='multilabel'. If each value is a sample, as "
            "in a mask, pass task='binary' or labels=[0, 1]."
        )


def _is_image(mask: Array) -> bool:
    """Whether the ones form patches: on both axes, neighbours differ half as often as by chance.

    In a table of labels, the order of the columns or that of the rows means nothing.
    """
    share = mask.mean()
    edges = [np.diff(mask, axis=axis) for axis in (0, 1)]
    return all(each.size and each.mean() <= share * (1 - share) for each in edges)
