"""Finding classes by how badly they do, and by what they are mistaken for. All on the CPU."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._schema.checks import check_k
from .._scoring.devices import to_float
from .._scoring.names import Name
from .._uncertainty import wilson
from .._uncertainty.grouped import to_share
from .point import PointView
from .samples import SamplesView
from .scores import ScoresView
from .view import View

_RISK = 0.05  # that any class at all is better than `most_troubled` allows for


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


def most_troubled(
    view: View, name: Name, limit: int, baseline: View | None = None
) -> tuple[list[int], str]:
    """The positions of the `limit` classes that do worst, and by what, as in "by f1".

    If not all classes fit, those seen once or twice would fill the list by bad luck alone. So a
    class is then ranked by the best score that it may really have: the end of Wilson's interval,
    with Bonferroni's correction for having looked at every class. With a baseline, classes are
    ranked by their change times the root of their size, which goes as its standard score.
    """
    qualities, rule = quality(view, name), f"by {name}"
    if baseline is not None:
        qualities, rule = qualities - quality(baseline, name), f"{rule} change"
    if len(qualities) <= limit or (sizes := _sample_sizes(view, name)) is None:
        return worst_first(qualities)[:limit], rule
    if baseline is not None:
        ranks = qualities * sizes.sqrt()
    else:
        shares = to_share(view.unfilled(name), name.limits).clamp(0, 1)
        shares = 1 - shares if name.score.lower_is_better else shares
        level = 1 - _RISK / len(shares)
        _, ranks = wilson.over_samples(shares * sizes, (1 - shares) * sizes, level)
    order = worst_first(ranks.masked_fill(qualities.isnan(), torch.nan))
    return order[:limit], f"{rule}, allowing for chance"


def _sample_sizes(view: View, name: Name) -> Tensor | None:
    """How many samples or groups each class's score rests on. None if that cannot be told."""
    score = name.score
    if score.kind != "per_class" or not score.has_interval:
        return None
    if name.is_group_mean:
        return (~view.by_group(name).isnan()).sum(0).double()
    if view.options.use_weights:
        return None
    if isinstance(view, ScoresView | PointView):
        return name.of_counts.sample_size(view.tables.selected).double()
    return view["support"].double()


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
    view: ScoresView | SamplesView, k: int | None, only: tuple[Any, Any] = (None, None)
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
            if indices is not None:
                kept &= torch.isin(side, indices)
        kept = kept.nonzero()[:, 0]
        kept = kept[(rows[kept] * 2 * total + columns[kept]).argsort()]
        kept = kept[count[kept].argsort(descending=True, stable=True)[:k]]
        found += zip(
            *(x[kept].tolist() for x in (-count, rows, columns, true, predicted)), strict=True
        )
    return [(true, predicted, -minus) for minus, _, _, true, predicted in sorted(found)[:k]]
