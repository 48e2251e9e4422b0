"""Finding classes by how badly they do, and by what they are mistaken for."""

from __future__ import annotations

import torch
from torch import Tensor

from .scores_view import ScoresView
from .view import View


def quality(view: View, name: str) -> Tensor:
    """A value for each class that is lower the worse it does.

    It is NaN where the score is undefined, and for the class that `ignore_index` names.
    """
    score, classes = view.catalogue.per_class(name), view.classes
    values = view.unfilled(score).cpu() * (-1 if score.lower_is_better else 1)
    if classes.ignored is not None and classes.ignored in classes.indices:
        values[classes.indices.index(classes.ignored)] = torch.nan
    return values


def worst_first(qualities: Tensor) -> list[int]:
    """All positions, sorted. NaN comes last, and ties keep their order."""
    return qualities.argsort(stable=True).tolist()


def worst(view: View, name: str) -> list[int]:
    """The positions of the classes whose score is defined, worst first."""
    qualities = quality(view, name)
    return worst_first(qualities)[: int((~qualities.isnan()).sum())]


def most_confused(view: ScoresView, k: int) -> list[tuple[int, int, float]]:
    """The largest cells off the diagonal, as (row, column, count). Ties keep their order."""
    if view.per_label:
        raise ValueError(
            "With task='multilabel' no label is mistaken for another. "
            "Use worst(by='fp') or worst(by='fn')."
        )
    matrix = view.matrix().cpu().fill_diagonal_(0)
    rows, columns = matrix.nonzero(as_tuple=True)
    counts, order = matrix[rows, columns].sort(descending=True, stable=True)
    top = order[:k]
    return list(zip(rows[top].tolist(), columns[top].tolist(), counts[:k].tolist(), strict=True))
