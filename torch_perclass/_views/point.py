"""Operating points: one edge of the bins for each class, and the scores that a cut there gives."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from typing import Any, final

import numpy as np
import torch
from torch import Tensor

from .._schema.backend import widest_float
from .._schema.bins import Bins
from .._schema.classes import Classes, check_per_class
from .._schema.counts import Counts
from .._schema.logits import logit
from .._scoring.devices import send_counts, send_rounded_down
from .._scoring.formulas import SCORES, Quantity, Score
from .._scoring.names import CATALOGUE, Catalogue, Name
from .._scoring.tables import Tables
from .._uncertainty import bootstrap
from .._uncertainty.grouped import Resampling
from .._uncertainty.grouped_scores import GroupedScores
from .._uncertainty.jackknife import in_chunks
from .curves import CurvesView
from .view import Bounds, View

_SETTINGS = [Quantity(name, "setting") for name in ("threshold", "cutoff")]

# Each class's edge, or -1, from its filled bins and its counts at each edge. It gets a few classes
# at a time, and their slice among those shown.
Pick = Callable[[Tensor, Counts, slice], Tensor]


@final
@dataclass(eq=False)
class PointView(View):
    """`counts` and `edges` are on the CPU and cover all classes, with NaN and -1 for no point."""

    catalogue = Catalogue([*(s for s in SCORES if s.kind != "overall"), *_SETTINGS], averages=())
    headline = "f1"

    counts: Counts = field(kw_only=True)
    edges: Tensor = field(kw_only=True)

    @property
    def curves(self) -> CurvesView:
        return CurvesView(self.snapshot, self.selection)

    @property
    def classes(self) -> Classes:
        return self.curves.classes

    @property
    def scalar(self) -> bool:
        return self.curves.scalar

    def group(self, index: int) -> PointView:
        """One group's samples at the same thresholds."""
        counts = self._counts_by_group.map(lambda count: count[index])
        return replace(super().group(index), counts=counts)

    @cached_property
    def _counts_by_group(self) -> Counts:
        """Shaped (groups, all classes)."""
        curves, shown = self.curves.on_cpu, list(self.classes.indices)
        edges, histograms = self.edges[shown], curves.grouped.counts
        above = (torch.arange(histograms.shape[-1], device="cpu") > edges[:, None])[:, None]
        (fp, tp), (tn, fn) = (
            torch.cat([(some * side).sum(-1) for some in in_chunks(histograms)]).unbind(-1)
            for side in (above, ~above)
        )
        found = self.counts.tp.new_full((4, len(histograms), len(self.edges)), math.nan)
        found[..., shown] = torch.stack([tp, fp, fn, tn]).double().masked_fill(edges < 0, math.nan)
        return Counts(*found)

    @cached_property
    def grouped(self) -> GroupedScores:
        tables = self.tables.with_counts(self._counts_by_group)
        return GroupedScores(tables, self.on_cpu._samples_by_group())  # noqa: SLF001

    def by_group(self, name: Name) -> Tensor:
        kind = name.score.kind
        if kind == "setting":
            raise ValueError(f"All groups share one {name}; expected a score, such as 'recall'.")
        values = super().by_group(name)
        if kind == "count" and not name.is_group_mean:
            return send_counts(values, self.snapshot.device)
        return self.deliver(values)

    @property
    def tables(self) -> Tables:
        return Tables(
            counts=self.counts, selection=tuple(self.classes.indices), average_absent=True
        )

    @property
    def settings(self) -> list[str]:
        """Which of "threshold" and "cutoff" there are."""
        bins = self.curves.kind.bins
        if bins.even:
            return ["cutoff"]
        is_softmax = bins.from_logits and not self.options.task.thresholded
        return ["threshold"] if is_softmax else ["threshold", "cutoff"]

    def _pooled_value(self, name: Name) -> Tensor:
        if name.score.kind == "setting":
            return self._setting(name.score.name)
        if name.score.kind == "count":
            return send_counts(self.tables[name], self.snapshot.device)
        return self.deliver(self.tables[name])

    def _setting(self, name: str) -> Tensor:
        device = self.snapshot.device
        if name not in self.settings:
            reason = "With score_range" if name == "threshold" else "For multiclass logits"
            raise ValueError(f"{reason} there is no {name}. Use the point's {self.settings[0]}.")
        bins, edges = self.curves.kind.bins, self.tables.narrow(self.edges)
        values = torch.from_numpy(bins.thresholds if name == "threshold" else bins.cutoffs)
        if bins.for_probabilities:  # the last edge is never chosen, but threshold=1 asks for it
            values = values.nan_to_num(1)
        values = values[edges].masked_fill(edges < 0, math.nan)
        if name == "threshold" and bins.from_logits and widest_float(device) != values.dtype:
            return values  # in float32, the probability would stand for another logit
        return send_rounded_down(values, device)

    def readable(self, name: Name) -> Tensor:
        """A threshold or cutoff gets the fewest digits that give the same counts."""
        values = self.value(name)
        if name.score.kind != "setting":
            return values
        bins, edges = self.curves.kind.bins, self.tables.narrow(self.edges).tolist()
        filled = torch.cat([chunk.any(-2) for chunk in self.curves.chunks()])
        for position in (~values.isnan()).nonzero()[:, 0].tolist():
            exact = values[position].item()
            values[position] = _shortest_cut(
                bins, filled[position], edges[position], name.score.name, exact
            )
        return values

    def evaluate(self, score: Score) -> Tensor:
        return self.deliver(self.tables.evaluate(score, None))

    def intervals_over_samples(self, names: list[Name], resampling: Resampling) -> list[Bounds]:
        return bootstrap.over_samples(self.tables, None, names, resampling)


def reaching(curves: CurvesView, name: str, given: Any) -> PointView:
    """Of the points that reach a target recall the most specific, and else the most sensitive."""
    if name == "threshold":
        return _point(curves, _upper_edge(curves, given))
    for_recall = CATALOGUE.per_class(name).score.name == "recall"

    def merit(counts: Counts) -> Tensor:
        return -counts.fp if for_recall else counts.tp

    return _best(curves, merit, {name: given})


def maximising(curves: CurvesView, name: str, targets: Mapping[str, Any]) -> PointView:
    score = CATALOGUE.per_class(name).of_counts
    if score.kind == "count":
        raise ValueError(f"{name!r} is a count; expected a score, such as 'f1'.")
    sign = -1 if score.lower_is_better else 1
    return _best(curves, lambda counts: sign * score.formula(counts), targets)


def _upper_edge(curves: CurvesView, given: Any) -> Pick:
    """The end of a threshold's bin, so that a score equal to the threshold is not above it."""
    bins = curves.kind.bins
    low, high = (-math.inf, math.inf) if bins.even else (0, 1)
    wanted = check_per_class("threshold", given, curves.classes, low, high, nan=True)
    if curves.options.score_range is not None:  # the first bin is open-ended, and lies above it
        wanted = wanted.masked_fill(wanted < curves.options.score_range[0], -math.inf)
    thresholds = torch.from_numpy(bins.thresholds)

    def pick(filled: Tensor, _: Counts, at: slice) -> Tensor:
        # float32 would round another edge, perhaps past a score.
        usable = (filled | torch.from_numpy(bins.fits_float32 | bins.even)) & ~thresholds.isnan()
        number = torch.arange(len(bins), device="cpu")
        first = number.where(usable & (thresholds >= wanted[at, None]), len(bins)).amin(-1)
        last = number.where(usable, -1).amax(-1)  # just below 1, there may be no usable edge above
        if bins.for_probabilities:
            last = last.masked_fill(wanted[at] == 1, len(bins) - 1)
        return first.minimum(last).masked_fill(wanted[at].isnan(), -1)

    return pick


def _best(
    curves: CurvesView, merit: Callable[[Counts], Tensor], targets: Mapping[str, Any]
) -> PointView:
    """The highest merit among the points that reach all targets. A class needs positives."""
    bins = curves.kind.bins
    lowest_edge = _upper_edge(curves, targets["threshold"]) if "threshold" in targets else None
    minima = {
        name: check_per_class(name, given, curves.classes)[:, None]
        for name, given in targets.items()
        if name != "threshold"
    }
    has_threshold = np.flatnonzero(~np.isnan(bins.thresholds))
    after = np.searchsorted(has_threshold, np.arange(len(bins))).clip(max=len(has_threshold) - 1)
    next_with_threshold = torch.from_numpy(has_threshold[after])

    def pick(filled: Tensor, counts: Counts, at: slice) -> Tensor:
        usable = filled.clone()
        usable[:, 0] = filled.any(-1)  # the cut below all scores
        if lowest_edge is not None:
            lowest = lowest_edge(filled, counts, at)[:, None]
            number = torch.arange(len(bins), device="cpu")
            usable = (usable & (number > lowest) & (lowest >= 0)) | (number == lowest)
        tp, fp, fn, tn = counts
        usable &= ~torch.from_numpy(bins.cutoffs).isnan() & (tp + fn > 0)
        for name, minimum in minima.items():
            usable &= CATALOGUE.per_class(name).of_counts.formula(counts) >= minimum[at]
        informedness = (tp / (tp + fn)).nan_to_num(0) - (fp / (fp + tn)).nan_to_num(0)
        edge = _highest(merit(counts).where(usable, math.nan), informedness)
        # A huge logit has no probability. Any edge in the gap above it gives the same counts.
        moved, passed = next_with_threshold[edge], filled.cumsum(-1)
        same = passed.gather(1, torch.stack([edge.clamp(min=0), moved], 1)).diff()[:, 0] == 0
        return moved.where(same & (edge >= 0), edge)

    return _point(curves, pick)


def _highest(merit: Tensor, among_ties: Tensor) -> Tensor:
    """Where each row has its highest value that is not NaN, or -1."""
    top = merit.where(~merit.isnan(), -math.inf).amax(-1, keepdim=True)
    best = among_ties.where(merit == top, -math.inf).argmax(-1)
    return best.masked_fill((merit != top).all(-1), -1)


def _point(curves: CurvesView, pick: Pick) -> PointView:
    total, indices, start = curves.options.num_classes, curves.classes.indices, 0
    edges = torch.full((total,), -1, device="cpu")
    found = torch.full((4, total), math.nan, dtype=torch.float64, device="cpu")
    for filled, counts in curves.cuts():
        at = slice(start, start + len(filled))
        start = at.stop
        edges[list(indices[at])] = edge = pick(filled, counts, at)
        chosen = torch.stack(
            [count.gather(1, edge.clamp(min=0)[:, None])[:, 0] for count in counts]
        )
        found[:, list(indices[at])] = chosen.masked_fill(edge < 0, math.nan)
    return PointView(curves.snapshot, curves.selection, counts=Counts(*found), edges=edges)


def _shortest_cut(bins: Bins, filled: Tensor, edge: int, name: str, exact: float) -> float:
    """Round the "threshold" or "cutoff" at an edge, whose value is `exact`, for a report.

    Any cut in the gap between the filled bins below and above the edge gives the same counts. This
    is the number with the fewest digits in that gap.
    """
    if not math.isfinite(exact):
        return exact
    below, above = filled[: edge + 1].nonzero(), filled[edge + 1 :].nonzero()
    low = float(bins.edges[int(below[-1]) if len(below) else 0])
    high = float(bins.edges[edge + int(above[0]) if len(above) else -1])
    as_score = logit if name == "threshold" and bins.from_logits else float
    for digits in range(1, 17):
        rounded = [
            float(Context(digits, rounding).plus(Decimal(exact)))
            for rounding in (ROUND_FLOOR, ROUND_CEILING)
        ]
        for value in sorted(rounded, key=lambda value: abs(value - exact)):
            if low <= as_score(value) <= high:
                return value
    return exact
