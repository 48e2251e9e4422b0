"""Finding classes and groups by how badly they do. All on the CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .._schema.backend import to_float
from .._schema.checks import check_k
from .._scoring.names import Name
from .._statistics.intervals import wilson_over_samples
from .._statistics.sets import to_share

if TYPE_CHECKING:
    from .scored import Scored

_RISK = 0.05  # that any class at all is better than `most_troubled` allows for


def quality(result: Scored, name: Name) -> Tensor:
    """A value for each class that is lower the worse it does.

    It is NaN where the score is undefined, and for the class that `ignore_index` names.
    """
    score, classes = name.score, result._classes
    values = result._unfilled(name) * (-1 if score.lower_is_better else 1)
    if classes.ignored is not None and classes.ignored in classes.indices:
        values[classes.indices.index(classes.ignored)] = torch.nan
    return values


def worst_first(qualities: Tensor) -> list[int]:
    """All positions, sorted. NaN comes last, and ties keep their order."""
    return qualities.argsort(stable=True).tolist()


def most_troubled(
    result: Scored, name: Name, limit: int, baseline: Scored | None = None
) -> tuple[list[int], str]:
    """The positions of the `limit` classes that do worst, and by what, as in "by f1".

    If not all classes fit, those seen once or twice would fill the list by bad luck alone. So a
    class is then ranked by the best score that it may really have: the end of Wilson's interval,
    with Bonferroni's correction for having looked at every class. With a baseline, classes are
    ranked by their change times the root of their size, which goes as its standard score.
    """
    qualities, rule = quality(result, name), f"by {name}"
    if baseline is not None:
        qualities, rule = qualities - quality(baseline, name), f"{rule} change"
    is_counted = name.has_interval and (name.is_group_mean or not result._options.use_weights)
    if len(qualities) <= limit or not is_counted:
        return worst_first(qualities)[:limit], rule
    sizes = result._sample_sizes(name)
    if baseline is not None:
        ranks = qualities * sizes.sqrt()
    else:
        shares = to_share(result._unfilled(name), name.limits).clamp(0, 1)
        shares = 1 - shares if name.score.lower_is_better else shares
        level = 1 - _RISK / len(shares)
        _, ranks = wilson_over_samples(shares * sizes, (1 - shares) * sizes, level)
    order = worst_first(ranks.masked_fill(qualities.isnan(), torch.nan))
    return order[:limit], f"{rule}, allowing for chance"


def to_draw(result: Scored, max_classes: int | None, by: Name, title: str) -> tuple[list[int], str]:
    """The positions of the classes that a plot draws, and a title that says which they are."""
    from .._figures import limit, titled

    positions = list(range(total := len(result._classes.indices)))
    if total > (most := limit(max_classes, total)):
        positions, rule = most_troubled(result, by, most)
        title = f"The {most} worst of {total:,} classes {rule}"
    return positions, titled(title, result._remark)


def worst(result: Scored, k: int | None, by: str) -> list[tuple[str, float]]:
    """Up to `k` of the classes whose score is defined, each with its value, the worst first."""
    qualities = quality(result, result._catalogue.per_class(by))
    positions = worst_first(qualities)[: int((~qualities.isnan()).sum())]
    names, values = result._classes.names, result[by].reshape(-1).tolist()
    return [(names[at], values[at]) for at in positions[: check_k(k)]]


def worst_groups(result: Scored, name: Name) -> list[int]:
    """The groups with samples, by the average of a score or the sum of a count."""
    name = name.pooled
    if name.score.kind == "count":
        return by_value(result, name.sign * to_float(result._grouped.by_set(name).nansum(-1)))
    return by_value(result, name.sign * result._grouped.by_set(usual_average(result, name)))


def usual_average(result: Scored, name: Name) -> Name:
    """The one that stands for a group in a report."""
    return name.pooled.averaged("micro" if result._options.task.sentences else "macro")


def by_value(result: Scored, qualities: Tensor) -> list[int]:
    """The groups with samples, the lowest first."""
    filled = result._grouped.filled.tolist()
    return [group for group in worst_first(qualities) if filled[group]]
