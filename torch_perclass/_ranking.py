"""Finding classes: by name, by how badly they do, and by what they are mistaken for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ._formulas import COUNTS, LOWER_IS_BETTER, PER_CLASS, real
from ._options import check_int
from ._tables import per_class_name

if TYPE_CHECKING:
    from ._scores import Scores


def find(scores: Scores, classes: Any) -> tuple[int, ...]:
    """The indices of classes given by index or name."""
    classes = classes.tolist() if hasattr(classes, "tolist") else classes
    given = (
        [classes] if isinstance(classes, str) or not isinstance(classes, Iterable) else [*classes]
    )
    by_name = defaultdict(list)
    if any(isinstance(item, str) for item in given):
        for index, name in zip(scores._classes, scores.class_names, strict=True):
            by_name[name].append(index)
    shown = scores._classes if scores._selection is None else set(scores._selection)
    found = []
    for item in given:
        matches = by_name[item] if isinstance(item, str) else [check_int("A class", item)]
        if len(matches) > 1:
            raise ValueError(f"The classes {matches} are all named {item!r}. Select by index.")
        if not matches or matches[0] not in shown:
            raise ValueError(
                f"There is no class {item!r} among these {len(shown):,}. Expected an index from "
                f"0, or a name from {scores.class_names!r:.80}."
            )
        found += matches
    if not found or len(set(found)) < len(found):
        raise ValueError(f"Got the classes {found!r:.80}; expected at least one, and none twice.")
    return tuple(found)


def merit(scores: Scores, name: str) -> Tensor:
    """A value for each class that is lower the worse it does.

    It is NaN where the score is undefined, whatever `zero_division` shows in its place, and for
    the class that `ignore_index` names.
    """
    score, tables = per_class_name(name), scores._tables
    values = real((PER_CLASS | COUNTS)[score](tables.counts))
    if (ignored := scores._options.ignored_class) is not None:
        values[ignored] = torch.nan
    return tables.narrow(-values if score in LOWER_IS_BETTER else values).cpu()


def worst_first(merits: Tensor) -> list[int]:
    """All positions, sorted. NaN comes last, and ties keep their order."""
    return merits.argsort(stable=True).tolist()


def worst(scores: Scores, name: str) -> list[int]:
    """The positions of the classes whose score is defined, worst first."""
    merits = merit(scores, name)
    return worst_first(merits)[: int((~merits.isnan()).sum())]


def most_confused(scores: Scores, k: int) -> list[tuple[int, int, float]]:
    """The largest cells off the diagonal, as (row, column, count). Ties keep their order."""
    if scores._options.task == "multilabel":
        raise ValueError(
            "With task='multilabel' no label is mistaken for another. "
            "Use worst(by='fp') or worst(by='fn')."
        )
    matrix = scores.matrix.cpu().fill_diagonal_(0)
    rows, columns = matrix.nonzero(as_tuple=True)
    counts, order = matrix[rows, columns].sort(descending=True, stable=True)
    top = order[:k]
    return list(zip(rows[top].tolist(), columns[top].tolist(), counts[:k].tolist(), strict=True))
