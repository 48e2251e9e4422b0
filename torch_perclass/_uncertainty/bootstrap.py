"""Intervals for independent samples: Wilson's for proportions, a seeded bootstrap for the rest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._schema.counts import Counts
from .._scoring.formulas import Score
from .._scoring.names import Name
from .._scoring.tables import Tables
from . import allowances, wilson
from .distributions import Bounds
from .grouped import Resampling
from .jackknife import CHUNK


def is_joint(name: Name) -> bool:
    """Whether the score's interval needs to know how the classes vary together."""
    return name.average is not None or (name.is_single and name.of_counts.proportion is None)


def over_samples(
    tables: Tables, matrix: Tensor | None, names: list[Name], resampling: Resampling
) -> list[Bounds]:
    """Intervals for independent samples. Joint scores need the matrix, and share one bootstrap."""
    found = {}
    if matrix is not None:
        joint = [name for name in names if is_joint(name)]
        found = _bootstrap_jointly(
            tables, _draw_samples(tables, matrix, resampling), joint, resampling
        )
    for name in [name for name in names if name not in found]:
        score = name.of_counts
        if score.proportion is None:
            found[name] = _bootstrap_classes(tables.selected, score, resampling)
        else:
            hits, misses = score.proportion(tables.counts_for(score))
            low, high = wilson.over_samples(hits, misses, resampling.level)
            found[name] = score.from_proportion(low), score.from_proportion(high)
    return [found[name] for name in names]


def _multinomial(rng: np.random.Generator, total: Any, odds: Tensor, draws: int) -> Tensor:
    """How `total` samples fall into the cells on the last axis, with the draws as a first axis."""
    shares = (odds / odds.sum(-1, keepdim=True)).numpy()
    return torch.from_numpy(rng.multinomial(total, shares, size=(draws, *odds.shape[:-1])))


def _draw_cells(counts: Counts, draws: int, rng: np.random.Generator) -> Counts:
    """Each class at its own size, since a label may be known for only some of the rows."""
    cells = torch.stack(counts, -1).nan_to_num(0).long()
    odds = cells.double() + 0.5  # half a sample more in each, or an empty cell could never fill
    return Counts(*_multinomial(rng, cells.sum(-1).numpy(), odds, draws).unbind(-1))


def _draw_samples(tables: Tables, matrix: Tensor, resampling: Resampling) -> Iterator[Tables]:
    """Resampling the samples is a multinomial draw over the filled cells of the matrix."""
    rng, total = np.random.default_rng(resampling.seed), int(matrix.sum())
    # Draws from a flawless result would all be flawless, and its interval a point. So the odds
    # gain one hit and one mistake, shared among the classes that occur.
    odds, support = matrix.double(), matrix.sum(1)
    seen = (support > 0).nonzero()[:, 0] if total else support.new_zeros(1)
    odds[seen, seen] += 1 / len(seen)
    odds[seen, seen.roll(1) if len(seen) > 1 else seen - 1] += 1 / len(seen)
    true, predicted = odds.nonzero(as_tuple=True)
    step = max(1, CHUNK // max(len(true), len(matrix)))
    for start in range(0, resampling.draws, step):
        cells = _multinomial(rng, total, odds[true, predicted], min(step, resampling.draws - start))
        yield tables.with_cells(true, predicted, cells)


def _bootstrap_classes(counts: Counts, score: Score, resampling: Resampling) -> Bounds:
    """Percentiles of a per-class score. A class needs only its own four counts."""
    rng, bounds = np.random.default_rng(resampling.seed), []
    for some in torch.split(torch.stack(counts), max(1, CHUNK // resampling.draws), -1):
        drawn = _draw_cells(Counts(*some), resampling.draws, rng)
        bounds.append(_percentiles(score.formula(drawn), resampling.level))
    low, high = torch.cat(bounds, 1)
    estimate = score.formula(counts)  # NaN where it is undefined, and so are its bounds
    return low.minimum(estimate), high.maximum(estimate)


def _bootstrap_jointly(
    tables: Tables, draws: Iterator[Tables], names: list[Name], resampling: Resampling
) -> dict[Name, Bounds]:
    """Percentiles of averages and overall scores, with our allowances."""
    estimates = [tables[name] for name in names]
    drawn = torch.cat([torch.stack([each[name] for name in names], 1) for each in draws])
    found = {}
    for name, estimate, values in zip(names, estimates, drawn.T, strict=True):
        low, high = _percentiles(values, resampling.level)
        bias = allowances.bias_of_bootstrap(values, estimate)
        low, high = allowances.widened((low, high), bias, allowances.absent_class(tables, name))
        limits = name.score.range
        found[name] = low.minimum(estimate).clamp(*limits), high.maximum(estimate).clamp(*limits)
    return found


def _percentiles(values: Tensor, level: float) -> Tensor:
    """The central `level` of the first axis, as (2, ...). Undefined draws are left out."""
    # Not interpolated: between two infinite ratios that would give NaN.
    low = values.nanquantile((1 - level) / 2, 0, interpolation="lower")
    high = values.nanquantile((1 + level) / 2, 0, interpolation="higher")
    return torch.stack([low, high])
