"""An operating point: one edge of the bins for each class, and the scores of a cut there."""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, final

import torch
from torch import Tensor

from .._base.accessors import Accessors, CountAccessors
from .._base.report import Report
from .._base.scored import Scored
from .._schema.backend import send_counts, send_rounded_down, widest_float
from .._schema.bins import Bins
from .._schema.classes import Classes
from .._schema.counts import Counts
from .._schema.options import logit
from .._scoring.formulas import SCORES, Quantity, Score
from .._scoring.names import Catalogue, Name
from .._scoring.tables import Tables
from .._statistics.intervals import Weights
from .._statistics.jackknife import in_chunks
from .._statistics.samples import ScoresOfSamples
from .._statistics.score_sets import ScoreSets
from .._table.table import Table
from . import words
from .guarantee import Guarantee

if TYPE_CHECKING:
    from .curves import Curves

_SETTINGS = [Quantity(name, "setting") for name in ("threshold", "cutoff")]


@final
class OperatingPoint(Scored, Accessors, CountAccessors):
    """A threshold for each class, with the counts and per-class scores that it gives.

    The counts are float64, so that they can be NaN where a class has no such point. On a device
    without float64 they are int64, unless one is NaN; then counts beyond 2**24 stay on the CPU.
    """

    _catalogue = Catalogue([*(s for s in SCORES if s.kind != "overall"), *_SETTINGS], averages=())
    _headline = "f1"

    _FIELDS = (*Scored._FIELDS, "_chosen_on", "_edges", "_guarantee")
    _chosen_on: Curves
    _edges: Tensor  # on the CPU, for all classes, with -1 for no point
    _guarantee: Guarantee | None

    def __init__(
        self, _curves: Curves, _edges: Tensor, _guarantee: Guarantee | None = None, /
    ) -> None:
        super().__init__(_curves._snapshot, _curves._selection, _curves._rows)
        vars(self).update(_chosen_on=_curves, _edges=_edges, _guarantee=_guarantee)

    @cached_property
    def _curves(self) -> Curves:
        """Those of the classes and groups that are shown here."""
        return self._chosen_on._with(snapshot=self._snapshot, selection=self._selection)

    @property
    def _classes(self) -> Classes:
        return self._curves._classes

    @property
    def _is_scalar(self) -> bool:
        return self._curves._is_scalar

    @property
    def _usual_columns(self) -> list[str]:
        return [self._settings[0], "precision", "recall", "specificity", "support"]

    def _add_words(self, report: Report, table: Table) -> Table:
        return replace(table, notes=words.on_point(self, report))

    # Counts and scores

    def _counts_of(self, histograms: Tensor, positions: slice = slice(None)) -> Tensor:
        """TP, FP, FN and TN on the first axis, from histograms of some of the classes shown."""
        edges = self._edges[list(self._classes.indices[positions])]
        above = (torch.arange(histograms.shape[-1], device="cpu") > edges[:, None])[:, None]
        fp, tp = (histograms * above).sum(-1).unbind(-1)
        tn, fn = (histograms * ~above).sum(-1).unbind(-1)
        return torch.stack([tp, fp, fn, tn]).double().masked_fill(edges < 0, math.nan)

    @cached_property
    def _tables(self) -> Tables:
        found, start = [], 0
        for chunk in self._curves._on_cpu._chunks():
            found.append(self._counts_of(chunk, slice(start, start := start + len(chunk))))
        return Tables(counts=Counts(*torch.cat(found, -1)), average_absent=True)

    def _by_set(self, sets: Any) -> ScoreSets:
        """From the sets of the curves."""
        counts = torch.cat([self._counts_of(chunk) for chunk in in_chunks(sets.counts)], 1)
        sums = sets.counts.sum((-2, -1)).amax(-1)
        weights = None if sets.samples is None else Weights(sums, sets.samples.double())
        return ScoreSets(self._tables.with_counts(Counts(*counts)), weights=weights)

    @cached_property
    def _grouped(self) -> ScoreSets:
        return self._by_set(self._curves._on_cpu._grouped)

    def _over_units(self, apart: bool) -> ScoreSets:
        return self._by_set(self._curves._over_units(apart))

    def _over_samples(self) -> ScoresOfSamples:
        return ScoresOfSamples(self._tables, list)

    def _lacks_interval(self, name: Name) -> str:
        return ""

    def _by_group(self, name: Name) -> Tensor:
        if name.score.kind == "setting":
            raise ValueError(f"All groups share one {name}; expected a score, such as 'recall'.")
        return self._sent(name, super()._by_group(name))

    def _pooled_value(self, name: Name) -> Tensor:
        if name.score.kind == "setting":
            return self._setting(name.score.name)
        return self._sent(name, self._tables[name])

    def _sent(self, name: Name, values: Tensor) -> Tensor:
        if name.score.kind == "count" and not name.is_group_mean:
            return send_counts(values, self._snapshot.device)
        return self._deliver(values)

    def _evaluate(self, score: Score) -> Tensor:
        values = self._deliver(self._tables.evaluate(score, None))
        return values.reshape(()) if self._is_scalar else values

    # The threshold

    @property
    def threshold(self) -> Tensor:
        """A float64 probability, as `threshold=` takes it. Multiclass: of the class's softmax.

        It is NaN for a logit above 28, which no probability tells from its neighbours. With
        `from_logits` it needs all its digits, so it stays on the CPU if the device has no float64.
        """
        return self["threshold"]

    @property
    def cutoff(self) -> Tensor:
        """The threshold on the scale of the given scores: `scores > cutoff` gives these counts."""
        return self["cutoff"]

    @property
    def _settings(self) -> list[str]:
        """Which of "threshold" and "cutoff" there are."""
        bins = self._curves._kind.bins
        if bins.even:
            return ["cutoff"]
        is_softmax = bins.from_logits and not self._options.task.thresholded
        return ["threshold"] if is_softmax else ["threshold", "cutoff"]

    def _setting(self, name: str) -> Tensor:
        device = self._snapshot.device
        if name not in self._settings:
            reason = "With score_range" if name == "threshold" else "For multiclass logits"
            raise ValueError(f"{reason} there is no {name}. Use the point's {self._settings[0]}.")
        bins, edges = self._curves._kind.bins, self._edges[list(self._classes.indices)]
        values = torch.from_numpy(bins.thresholds if name == "threshold" else bins.cutoffs)
        if bins.for_probabilities:
            # The last edge calls nothing positive, not even a probability that overshoots 1.
            values = values.nan_to_num(1 if name == "threshold" else math.inf)
        values = values[edges].masked_fill(edges < 0, math.nan)
        if name == "threshold" and bins.from_logits and widest_float(device) != values.dtype:
            return values  # in float32, the probability would stand for another logit
        return send_rounded_down(values, device)

    def _readable(self, name: Name) -> Tensor:
        """A threshold or cutoff gets the fewest digits that give the same counts."""
        values = self._value(name)
        if name.score.kind != "setting":
            return values
        bins, edges = self._curves._kind.bins, self._edges[list(self._classes.indices)].tolist()
        filled = torch.cat([chunk.any(-2) for chunk in self._curves._chunks()])
        for position in (~values.isnan()).nonzero()[:, 0].tolist():
            exact = values[position].item()
            values[position] = shortest_cut(
                bins, filled[position], edges[position], name.score.name, exact
            )
        return values

    def _place_on(self, line: Curves) -> int | None:
        """Which point of `line._curve()` this threshold gives. None if the class has no point."""
        edge = int(self._edges[line._classes.indices[0]])
        filled = next(line._on_cpu._chunks())[0].any(0)
        return None if edge < 0 else int(filled[edge + 1 :].sum())

    def __getstate__(self) -> dict[str, Any]:
        guarantee = self._guarantee and self._guarantee._replace(holds_in_mean=None)._asdict()
        return {"curves": self._chosen_on, "edges": self._edges, "guarantee": guarantee}

    def __setstate__(self, state: dict[str, Any]) -> None:
        guarantee = state["guarantee"] and Guarantee(**state["guarantee"])
        OperatingPoint.__init__(self, state["curves"], state["edges"], guarantee)

    def __repr__(self) -> str:
        return self.report()


def shortest_cut(bins: Bins, filled: Tensor, edge: int, name: str, exact: float) -> float:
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
