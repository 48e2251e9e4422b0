"""Confidence intervals: Wilson's for proportions, a seeded bootstrap for the rest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ._formulas import COUNTS, OVERALL, PER_CLASS, PROPORTIONS, Counts, real
from ._options import check_choice, check_int
from ._tables import Tables, complete, parse

if TYPE_CHECKING:
    from ._scores import Scores

Bounds = tuple[Tensor, Tensor]
_CHUNK = 2**21  # numbers drawn at a time, which bounds the memory


def level_of(intervals: bool | float) -> float | None:
    """The confidence that an `intervals=` argument asks for."""
    return None if intervals is False else 0.95 if intervals is True else intervals


def intervals(
    scores: Scores, names: list[str], level: float, resample: str, draws: int = 1000, seed: int = 0
) -> list[Bounds]:
    """The interval of each named score. Averages share one bootstrap."""
    check_choice("resample", resample, ("samples", "groups"))
    draws, seed = check_int("draws", draws, 100), check_int("seed", seed, 0)
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level is {level!r}; expected a number between 0 and 1, such as 0.95.")
    if resample == "samples" and scores._options.use_weights:
        raise ValueError(
            "Sums of weights do not tell how many samples lie behind them, so they give no honest "
            "interval. Count without weights, or with num_groups and pass resample='groups'."
        )
    device, scores = scores._counts.device, scores.to("cpu")
    tables = scores._tables
    groups = _filled_groups(scores) if resample == "groups" else None

    found: dict[str, Bounds] = {}
    for name in names:
        average, score = parse(name)
        if score in COUNTS:
            raise ValueError(f"{name!r} is a count; expected a score, such as 'recall'.")
        if groups is None and average is None and score in (*PROPORTIONS, "f1", "accuracy"):
            found[name] = _wilson_of(tables, score, level)
        elif average is None and score not in OVERALL:
            found[name] = _bootstrap_classes(tables, groups, score, level, draws, seed)

    if joint := [name for name in names if name not in found]:
        estimates = [tables[name] for name in joint]
        rng = np.random.default_rng(seed)
        chunks = (
            _draw_samples(scores, draws, rng)
            if groups is None
            else _draw_groups(groups, draws, rng)
        )
        values = torch.cat([torch.stack([t[name] for name in joint], 1) for t in chunks])
        for name, estimate, column in zip(joint, estimates, values.T, strict=True):
            found[name] = _debiased(name, column, estimate, level)
    like = real(torch.empty(0, device=device))
    return [(found[name][0].to(like), found[name][1].to(like)) for name in names]


def _wilson_of(tables: Tables, score: str, level: float) -> Bounds:
    counts = tables.counts
    if score == "accuracy":
        rows = tables.rows
        hits, misses = (counts.tp.sum(), counts.fn.sum()) if rows is None else (rows[1], rows[0])
        return _wilson(hits, misses, level)
    if score == "f1":  # F1 = 2 IoU / (1 + IoU) rises with IoU, so its bounds carry over
        low, high = _wilson_of(tables, "iou", level)
        return 2 * low / (1 + low), 2 * high / (1 + high)
    return _wilson(*PROPORTIONS[score](tables.selected), level)


def _wilson(hits: Tensor, misses: Tensor, level: float) -> Bounds:
    hits, misses = hits.double(), misses.double()
    z: Tensor = -torch.special.ndtri(hits.new_tensor((1 - level) / 2))
    spread = z * (hits * misses / (hits + misses) + z**2 / 4).sqrt()

    def lower(k: Tensor) -> Tensor:
        # The usual (k + z²/2 - spread) / (n + z²), in a form that is exactly 0 at k = 0.
        return k.square() / ((hits + misses) * (k + z.square() / 2 + spread))

    return lower(hits), 1 - lower(misses)


def _filled_groups(scores: Scores) -> Tables:
    """The tables of the groups that have samples."""
    tables = scores._group_tables()
    filled = torch.stack([count.any(-1) for count in tables.counts]).any(0)
    if (found := int(filled.sum())) < 2:
        raise ValueError(f"{found} group(s) have samples; resampling them needs at least 2.")
    rows = None if tables.rows is None else tables.rows[filled].double()
    return tables.with_counts(tables.counts.map(lambda count: count[filled].double()), rows)


def _sizes(total: int, cost: int) -> Iterator[int]:
    """`total` items in chunks, where each item takes `cost` numbers."""
    step = max(1, _CHUNK // cost)
    return (min(step, total - start) for start in range(0, total, step))


def _multinomial(rng: np.random.Generator, total: int, odds: Tensor, draws: int) -> Tensor:
    """How `total` samples fall into the cells on the last axis, with the draws as a first axis."""
    shares = (odds / odds.sum(-1, keepdim=True)).numpy()
    return torch.from_numpy(rng.multinomial(total, shares, size=(draws, *odds.shape[:-1])))


def _draw_groups(groups: Tables, draws: int, rng: np.random.Generator) -> Iterator[Tables]:
    count, classes = groups.counts.tp.shape
    for size in _sizes(draws, max(count, classes)):
        times = _multinomial(rng, count, groups.counts.tp.new_ones(count), size).double()
        rows = None if groups.rows is None else times @ groups.rows
        yield groups.with_counts(groups.counts.map(times.matmul), rows)


def _draw_samples(scores: Scores, draws: int, rng: np.random.Generator) -> Iterator[Tables]:
    """Resampling the samples is a multinomial draw over the filled cells of the matrix."""
    if scores._options.task == "multilabel":
        raise ValueError(
            "Multilabel counts do not tell which labels go together, so they give no honest "
            "interval for an average. Spread the rows over num_groups and pass resample='groups'."
        )
    matrix = scores._whole_matrix()
    total = int(matrix.sum())
    # Draws from a flawless result would all be flawless, and its interval a point. So the odds
    # gain one hit and one mistake, shared among the classes that occur.
    odds, support = matrix.double(), matrix.sum(1)
    seen = (support > 0).nonzero()[:, 0] if total else support.new_zeros(1)
    odds[seen, seen] += 1 / len(seen)
    odds[seen, seen.roll(1)] += 1 / len(seen)
    true, predicted = odds.nonzero(as_tuple=True)
    for size in _sizes(draws, max(len(true), len(matrix))):
        cells = _multinomial(rng, total, odds[true, predicted], size)
        zeros, wrong = cells.new_zeros(size, len(matrix)), cells * (true != predicted)
        tp = zeros.index_add(1, true, cells - wrong)
        fp, fn = zeros.index_add(1, predicted, wrong), zeros.index_add(1, true, wrong)
        yield scores._tables.with_counts(complete(tp, fp, fn))


def _bootstrap_classes(
    tables: Tables, groups: Tables | None, score: str, level: float, draws: int, seed: int
) -> Bounds:
    """Percentiles of a per-class score. A class needs only its own four counts."""
    formula, rng = PER_CLASS[score], np.random.default_rng(seed)
    counts = (groups or tables).selected
    bounds = []
    for part in zip(*(torch.split(c, max(1, _CHUNK // draws), -1) for c in counts), strict=True):
        if groups is None:
            # Half a sample more in each cell, or an empty one could never fill.
            cells = torch.stack(part, -1)
            odds = cells.double() + 0.5
            drawn = [Counts(*_multinomial(rng, int(cells.sum(-1).max()), odds, draws).unbind(-1))]
        else:
            some = replace(groups, counts=Counts(*part), rows=None)
            drawn = [t.counts for t in _draw_groups(some, draws, rng)]
        bounds.append(_percentiles(torch.cat([formula(c) for c in drawn]), level))
    low, high = torch.cat(bounds, 1)
    estimate = formula(tables.selected)  # NaN where it is undefined, and so are its bounds
    return low.minimum(estimate), high.maximum(estimate)


def _percentiles(values: Tensor, level: float) -> Tensor:
    """The central `level` of the first axis, as (2, ...). Undefined draws are left out."""
    # Not interpolated: between two infinite ratios that would give NaN.
    low = values.nanquantile((1 - level) / 2, 0, interpolation="lower")
    high = values.nanquantile((1 + level) / 2, 0, interpolation="higher")
    return torch.stack([low, high])


def _debiased(name: str, values: Tensor, estimate: Tensor, level: float) -> Bounds:
    """Percentiles, widened by the bootstrap's bias.

    Over many small classes the noise of an average cancels and its bias does not. The draws lie
    as far from the estimate as that lies from the truth, so plain percentiles miss it twice over.
    """
    low, high = _percentiles(values, level)
    bias = (values.nanmean() - estimate).nan_to_num(0, 0, 0)
    low, high = low - 2 * bias.clamp(min=0), high - 2 * bias.clamp(max=0)
    score = parse(name)[1]
    least = -1 if score in ("informedness", "mcc", "kappa") else 0
    most = None if score in ("lr_positive", "lr_negative") else 1
    return low.minimum(estimate).clamp(least, most), high.maximum(estimate).clamp(least, most)
