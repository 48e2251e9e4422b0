"""The groups or rows on which a model does worst."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .._schema.counts import Counts
from .._scoring.names import Pick
from .._scoring.tables import Tables

if TYPE_CHECKING:
    from .scores import Scores

_CELLS = 2**21  # units times classes that are made dense at a time


def of(scores: Scores, k: int | None, by: str) -> list[tuple[Any, float]]:
    _check_has_units(scores)
    pick, units = scores._pick(by), scores._units
    if pick.name.is_group_mean or pick.name.score.name == "support":
        raise ValueError(f"by is {by!r}; expected a score that each row has, such as 'f1'.")
    counts, filled = _pooled(scores, pick), np.flatnonzero(units.sizes)
    if pick.name.is_single and pick.name.average != "micro":
        values = torch.full_like(counts.tp[:, 0], torch.nan)
        values[filled] = _by_unit(scores, pick, filled)
    else:
        values = Tables(counts=counts).unfilled(pick.name.unaveraged)[:, 0]
    mistakes = (counts.fp + counts.fn)[:, 0].numpy()
    kept = filled[~np.isnan(values.numpy()[filled])]
    order = kept[np.lexsort((-mistakes[kept], pick.name.sign * values.numpy()[kept]))][:k]
    keys: Any = (
        map(scores._groups.name, order) if scores._has_groups else units.keys[order].tolist()
    )
    return list(zip(keys, values[order].tolist(), strict=True))


def _pooled(scores: Scores, pick: Pick) -> Counts:
    """Each unit's counts, summed over the classes that are meant, as those of a single class."""
    shown = np.array(scores._classes.indices)
    meant = np.zeros(scores._options.num_classes)
    meant[shown[scores._enters_averages().numpy() if pick.position is None else pick.position]] = 1
    sums = (scores._units.sum_over_classes(lambda c, x=x: c[x], meant) for x in range(4))  # type: ignore[misc]
    return Counts(*(torch.from_numpy(each)[:, None] for each in sums))


def _by_unit(scores: Scores, pick: Pick, filled: np.ndarray[Any, Any]) -> Tensor:
    """A score that needs each class's own counts."""
    name, found = pick.name, [torch.zeros(0, dtype=torch.float64, device="cpu")]
    step = max(1, _CELLS // scores._options.num_classes)
    for start in range(0, len(filled), step):
        [sets] = scores._sets([scores._units.take(filled[start : start + step])], 0, apart=True)
        if name.is_worst:
            each = name.unaveraged
            found.append(scores._worst(name, sets.shown(each, sets.unfilled(each)))[:-1])
        else:
            found.append(sets.where_defined(name)[:-1])  # the last set is a spare one
    return torch.cat(found)


def _check_has_units(scores: Scores) -> None:
    is_single = scores._independent(None) == "samples" and not scores._options.task.multilabel
    if is_single and not scores._options.task.sentences:
        raise ValueError(
            "Each row is a single decision, which is either right or wrong. For the most "
            "confident mistakes, count with PerClassSamples and call mistakes() on its result. To "
            "rank patients, pass group."
        )
    if not scores._has_groups and scores._rows is None:
        raise ValueError(
            "These counts do not tell the rows apart. Pass whole arrays to evaluate, or build the "
            "metric with num_groups and pass each row's index as group to update."
        )
