"""Operating points: one edge of the bins for each class, and the scores that a cut there gives."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from typing import final

import torch
from torch import Tensor

from .._schema.backend import widest_float
from .._schema.bins import Bins
from .._schema.classes import Classes
from .._schema.counts import Counts
from .._schema.logits import logit
from .._scoring.devices import send_counts, send_rounded_down
from .._scoring.formulas import SCORES, Quantity, Score
from .._scoring.names import Catalogue, Name
from .._scoring.tables import Tables
from .._uncertainty import bootstrap
from .._uncertainty.grouped import Resampling
from .._uncertainty.grouped_scores import GroupedScores
from .._uncertainty.jackknife import in_chunks
from .curves import CurvesView
from .guarantee import Guarantee
from .view import Bounds, View

_SETTINGS = [Quantity(name, "setting") for name in ("threshold", "cutoff")]


@final
@dataclass(eq=False)
class PointView(View):
    """`counts` and `edges` are on the CPU and cover all classes, with NaN and -1 for no point."""

    catalogue = Catalogue([*(s for s in SCORES if s.kind != "overall"), *_SETTINGS], averages=())
    headline = "f1"

    counts: Counts = field(kw_only=True)
    edges: Tensor = field(kw_only=True)
    guarantee: Guarantee | None = field(default=None, kw_only=True)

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

        def total(bins: Tensor) -> Tensor:
            return torch.cat([(chunk * bins).sum(-1) for chunk in in_chunks(histograms)])

        fp, tp = total(above).unbind(-1)
        tn, fn = total(~above).unbind(-1)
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
        if bins.for_probabilities:
            # The last edge calls nothing positive, not even a probability that overshoots 1.
            values = values.nan_to_num(1 if name == "threshold" else math.inf)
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

    def place_on(self, line: CurvesView) -> int | None:
        """Which point of `line.curve()` this threshold gives. None if the class has no point."""
        edge = int(self.edges[line.classes.indices[0]])
        filled = next(line.on_cpu.chunks())[0].any(0)
        return None if edge < 0 else int(filled[edge + 1 :].sum())

    def evaluate(self, score: Score) -> Tensor:
        return self.deliver(self.tables.evaluate(score, None))

    def intervals_over_samples(self, names: list[Name], resampling: Resampling) -> list[Bounds]:
        return bootstrap.over_samples(self.tables, None, names, resampling)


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
