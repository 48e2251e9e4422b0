"""Finding classes by how badly they do, and by what they are mistaken for. All on the CPU."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._schema.checks import check_k
from .._scoring.devices import to_float
from .._scoring.names import Name
from .scores import ScoresView
from .view import View


def quality(view: View, name: Name) -> Tensor:
    """A value for each class that is lower the worse it does.

    It is NaN where the score is undefined, and for the class that `ignore_index` names.
    """
    score, classes = name.score, view.classes
    values = view.unfilled(name) * (-1 if score.lower_is_better else 1)
    if classes.ignored is not None and classes.ignored in classes.indices:
        values[classes.indices.index(classes.ignored)] = torch.nan
    return values


def worst_first(qualities: Tensor) -> list[int]:
    """All positions, sorted. NaN comes last, and ties keep their order."""
    return qualities.argsort(stable=True).tolist()


def worst(view: View, k: int | None, by: str) -> list[tuple[str, float]]:
    """Up to `k` of the classes whose score is defined, each with its value, the worst first."""
    qualities = quality(view, view.catalogue.per_class(by))
    positions = worst_first(qualities)[: int((~qualities.isnan()).sum())]
    names, values = view.classes.names, view.read(by).reshape(-1).tolist()
    return [(names[at], values[at]) for at in positions[: check_k(k)]]


def worst_groups(view: View, name: Name) -> list[int]:
    """The groups with samples, by the average of a score or the sum of a count."""
    score, grouped, name = name.score, view.grouped, name.pooled
    if score.kind == "count":
        values = to_float(grouped.by_group(name).nansum(-1))
    else:
        values = grouped.by_group(name.averaged(view.usual_average))
    filled = grouped.filled.tolist()
    order = worst_first(values * (-1 if score.lower_is_better else 1))
    return [group for group in order if filled[group]]


def most_confused(
    view: ScoresView, k: int | None, only: tuple[Any, Any] = (None, None)
) -> list[tuple[int, int, float]]:
    """The most frequent mistakes that involve a class shown, as (true, predicted, count).

    The classes are given by index. Ties keep the order of the classes shown. `only` may name
    the true and the predicted classes to look at.
    """
    every, device = view.showing(None).axis, view.snapshot.device
    total = len(every.indices)
    position = torch.arange(total, device=device)
    if view.selection is not None:
        position += total
        shown = list(view.selection.indices)
        position[shown] = torch.arange(len(shown), device=device)
    wanted = [None if x is None else torch.tensor(every.find(x), device=device) for x in only]
    found: list[tuple[Any, ...]] = []
    for true, predicted, count in view.pairs():
        rows, columns = position[true], position[predicted]
        kept = (rows != columns) & (rows.minimum(columns) < total) & (count > 0)
        for side, indices in zip((true, predicted), wanted, strict=True):
            kept = kept if indices is None else kept & torch.isin(side, indices)
        kept = kept.nonzero()[:, 0]
        kept = kept[(rows[kept] * 2 * total + columns[kept]).argsort()]
        kept = kept[count[kept].argsort(descending=True, stable=True)[:k]]
        found += zip(
            *(x[kept].tolist() for x in (-count, rows, columns, true, predicted)), strict=True
        )
    return [(true, predicted, -minus) for minus, _, _, true, predicted in sorted(found)[:k]]
