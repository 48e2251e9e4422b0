"""Confidence intervals on the CPU: Wilson's for proportions, a seeded bootstrap for the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._schema.checks import check_int, check_level
from .._schema.counts import Counts, with_true_negatives
from .formulas import Score
from .names import CATALOGUE
from .tables import Tables
from .view import Bounds

_CHUNK = 2**21  # numbers drawn at a time, which bounds the memory
NOT_FROM_WEIGHTS = (
    "Sums of weights do not tell how many samples lie behind them, so they give no valid interval."
)


class Request(NamedTuple):
    level: float
    draws: int
    seed: int


def request(level: float, draws: int, seed: int) -> Request:
    return Request(check_level(level), check_int("draws", draws, 100), check_int("seed", seed, 0))


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return -float(
        torch.special.ndtri(torch.tensor((1 - level) / 2, dtype=torch.float64, device="cpu"))
    )


def is_joint(name: str) -> bool:
    """Whether the score's interval needs to know how the classes vary together."""
    average, score = CATALOGUE.parse(name)
    return average is not None or (score.kind == "overall" and score.proportion is None)


def over_samples(
    tables: Tables, matrix: Tensor | None, names: list[str], request: Request
) -> list[Bounds]:
    """Intervals for independent samples. Joint scores need the matrix, and share one bootstrap."""
    found = {}
    if matrix is not None:
        joint = [name for name in names if is_joint(name)]
        found = _bootstrap_jointly(tables, _draw_samples(tables, matrix, request), joint, request)
    for name, score in _scores(names, found):
        if score.proportion is None:
            found[name] = _bootstrap_classes(tables, tables.selected, score, _draw_cells, request)
        else:
            low, high = _wilson(*score.proportion(tables.counts_for(score)), request.level)
            found[name] = score.from_proportion(low), score.from_proportion(high)
    return [found[name] for name in names]


def over_groups(tables: Tables, groups: Tables, names: list[str], request: Request) -> list[Bounds]:
    """Intervals from a bootstrap of whole groups."""
    groups, found = _with_samples(groups), {}
    if joint := [name for name in names if CATALOGUE.is_single(name)]:
        rng = np.random.default_rng(request.seed)
        draws = (
            groups.with_counts(groups.counts.map(times), groups.rows and groups.rows.map(times))
            for times in _group_draws(groups.counts, request.draws, rng)
        )
        found = _bootstrap_jointly(tables, draws, joint, request)
    for name, score in _scores(names, found):
        found[name] = _bootstrap_classes(tables, groups.selected, score, _draw_groups, request)
    return [found[name] for name in names]


def _scores(names: list[str], found: dict[str, Bounds]) -> Iterator[tuple[str, Score]]:
    """The scores that are still without an interval."""
    for name in [name for name in names if name not in found]:
        if (score := CATALOGUE.parse(name)[1]).kind == "count":
            raise ValueError(f"{name!r} is a count; expected a score, such as 'recall'.")
        yield name, score


def _wilson(hits: Tensor, misses: Tensor, level: float) -> Bounds:
    hits, misses = hits.double(), misses.double()
    z = normal_quantile(level)
    spread = z * (hits * misses / (hits + misses) + z**2 / 4).sqrt()

    def lower(k: Tensor) -> Tensor:
        # The usual (k + z²/2 - spread) / (n + z²), in a form that is exactly 0 at k = 0.
        return k.square() / ((hits + misses) * (k + z**2 / 2 + spread))

    return lower(hits), 1 - lower(misses)


def _with_samples(groups: Tables) -> Tables:
    """The tables of the groups that have samples, as floats."""
    filled = groups.counts.nonzero_rows()
    if (found := int(filled.sum())) < 2:
        raise ValueError(f"{found} group(s) have samples; resampling them needs at least 2.")

    def pick(count: Tensor) -> Tensor:
        return count[filled].double()

    return groups.with_counts(groups.counts.map(pick), groups.rows and groups.rows.map(pick))


def chunks(total: int, cost: int) -> Iterator[int]:
    """`total` items in chunks, where each item takes `cost` numbers."""
    step = max(1, _CHUNK // cost)
    return (min(step, total - start) for start in range(0, total, step))


def class_chunks(indices: Sequence[int], draws: int) -> Iterator[list[int]]:
    step = max(1, _CHUNK // draws)
    return (list(indices[start : start + step]) for start in range(0, len(indices), step))


def _multinomial(rng: np.random.Generator, total: Any, odds: Tensor, draws: int) -> Tensor:
    """How `total` samples fall into the cells on the last axis, with the draws as a first axis."""
    shares = (odds / odds.sum(-1, keepdim=True)).numpy()
    return torch.from_numpy(rng.multinomial(total, shares, size=(draws, *odds.shape[:-1])))


def _group_draws(
    groups: Counts, draws: int, rng: np.random.Generator
) -> Iterator[Callable[[Tensor], Tensor]]:
    """For each chunk of draws, a function from each group's counts to each draw's."""
    count, classes = groups.tp.shape
    for size in chunks(draws, max(count, classes)):
        yield _multinomial(rng, count, groups.tp.new_ones(count), size).double().matmul


def _draw_groups(groups: Counts, draws: int, rng: np.random.Generator) -> Iterator[Counts]:
    return map(groups.map, _group_draws(groups, draws, rng))


def _draw_cells(counts: Counts, draws: int, rng: np.random.Generator) -> Iterator[Counts]:
    """Each class at its own size, since a label may be known for only some of the rows."""
    cells = torch.stack(counts, -1).nan_to_num(0).long()
    odds = cells.double() + 0.5  # half a sample more in each, or an empty cell could never fill
    yield Counts(*_multinomial(rng, cells.sum(-1).numpy(), odds, draws).unbind(-1))


def _draw_samples(tables: Tables, matrix: Tensor, request: Request) -> Iterator[Tables]:
    """Resampling the samples is a multinomial draw over the filled cells of the matrix."""
    rng, total = np.random.default_rng(request.seed), int(matrix.sum())
    # Draws from a flawless result would all be flawless, and its interval a point. So the odds
    # gain one hit and one mistake, shared among the classes that occur.
    odds, support = matrix.double(), matrix.sum(1)
    seen = (support > 0).nonzero()[:, 0] if total else support.new_zeros(1)
    odds[seen, seen] += 1 / len(seen)
    odds[seen, seen.roll(1)] += 1 / len(seen)
    true, predicted = odds.nonzero(as_tuple=True)
    for size in chunks(request.draws, max(len(true), len(matrix))):
        cells = _multinomial(rng, total, odds[true, predicted], size)
        zeros, wrong = cells.new_zeros(size, len(matrix)), cells * (true != predicted)
        tp = zeros.index_add(1, true, cells - wrong)
        fp, fn = zeros.index_add(1, predicted, wrong), zeros.index_add(1, true, wrong)
        yield tables.with_counts(with_true_negatives(tp, fp, fn))


def _bootstrap_classes(
    tables: Tables,
    counts: Counts,
    score: Score,
    draw: Callable[[Counts, int, np.random.Generator], Iterator[Counts]],
    request: Request,
) -> Bounds:
    """Percentiles of a per-class score. A class needs only its own four counts."""
    rng, bounds = np.random.default_rng(request.seed), []
    for at in class_chunks(range(counts.tp.shape[-1]), request.draws):
        part = Counts(*(count[..., at] for count in counts))
        values = [score.formula(drawn) for drawn in draw(part, request.draws, rng)]
        bounds.append(percentiles(torch.cat(values), request.level))
    low, high = torch.cat(bounds, 1)
    estimate = score.formula(tables.selected)  # NaN where it is undefined, and so are its bounds
    return low.minimum(estimate), high.maximum(estimate)


def _bootstrap_jointly(
    tables: Tables, draws: Iterator[Tables], names: list[str], request: Request
) -> dict[str, Bounds]:
    """Percentiles of averages and overall scores, widened by the bootstrap's bias.

    Over many small classes the noise of an average cancels and its bias does not. The draws lie
    as far from the estimate as that lies from the truth, so plain percentiles miss it twice over.
    """
    estimates = [tables[name] for name in names]
    drawn = torch.cat([torch.stack([each[name] for name in names], 1) for each in draws])
    found = {}
    for name, estimate, values in zip(names, estimates, drawn.T, strict=True):
        low, high = percentiles(values, request.level)
        bias = (values.nanmean() - estimate).nan_to_num(0, 0, 0)
        low, high = low - 2 * bias.clamp(min=0), high - 2 * bias.clamp(max=0)
        limits = CATALOGUE.parse(name)[1].range
        found[name] = low.minimum(estimate).clamp(*limits), high.maximum(estimate).clamp(*limits)
    return found


def percentiles(values: Tensor, level: float) -> Tensor:
    """The central `level` of the first axis, as (2, ...). Undefined draws are left out."""
    # Not interpolated: between two infinite ratios that would give NaN.
    low = values.nanquantile((1 - level) / 2, 0, interpolation="lower")
    high = values.nanquantile((1 + level) / 2, 0, interpolation="higher")
    return torch.stack([low, high])
