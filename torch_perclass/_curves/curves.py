"""The result of `PerClassCurves`: frozen histograms, and everything that follows from them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, final

import torch
from torch import Tensor

from .._base import ranking
from .._base.grouped import Grouped
from .._base.report import Report
from .._base.scored import Resample
from .._kinds.curves import Histograms
from .._schema.backend import send_rounded_down, take
from .._schema.bins import Bins
from .._schema.checks import check_choice, check_int, check_level, warn
from .._schema.classes import Classes, Selection
from .._schema.counts import Counts
from .._schema.layout import COUNTED, Cells
from .._scoring import formulas, histograms
from .._scoring.formulas import SCORES, Quantity, fpr, precision, recall
from .._scoring.histograms import AREAS, FAR_OFF
from .._scoring.names import Catalogue, Name, Pick
from .._statistics.curve_sets import CurveSets
from .._statistics.distributions import Bounds, normal_quantile
from .._statistics.samples import AreasOfSamples
from .._statistics.sets import Estimate, deal, sets_for_curves
from .._statistics.units import Units, summed
from .._storage import json_text
from .._table.table import Table
from . import crowding, guarantee, search, words
from .point import OperatingPoint

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._schema.annotations import PerClass

_CHUNK = 2**17  # bins that are worked on at a time

_CATALOGUE = Catalogue(
    [
        Quantity("auroc"),
        Quantity("average_precision"),
        Quantity("brier", lower_is_better=True, has_interval=False),
        Quantity("support", "count", has_interval=False),
        Quantity("calibration_error", "overall", lower_is_better=True, has_interval=False),
    ],
    lacking=[score for score in SCORES if score.name != "support"],
    why="needs decisions. Leave out curves=True with whole arrays, or count with PerClassMetrics. "
    "To read it at a threshold of your choice, use at() or best().",
)

_CALIBRATION_BINS = 15
_MANY_UNITS, _SETS_OF_MANY = 2**17, 64  # more sets would narrow such small intervals by 2% at most

Measure = Callable[[Tensor], Tensor]  # of histograms, with a class on the first axis of both


@final
class Curves(Grouped):
    """An immutable result, from `PerClassCurves`, `evaluate` or `from_json`.

    Each class is scored against the rest. Values have one entry per class; for the binary task
    they are 0-d and describe the positive class. `print(curves)` shows the report. Reading an area
    warns if crowded bins may have moved it by more than 0.02.

    >>> curves = PerClassCurves(task="binary")([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    >>> curves.auroc.item(), curves.at(recall=1).specificity.item()
    (0.75, 0.5)
    """

    _always_compact = True  # most bins are empty
    _always_sorted, _digits = True, 4
    _catalogue, _usual_columns = _CATALOGUE, [*AREAS, "support"]
    _headline = _compared = "auroc"

    @property
    def _kind(self) -> Histograms:
        assert isinstance(self._snapshot.kind, Histograms)
        return self._snapshot.kind

    @property
    def _classes(self) -> Classes:
        return super()._classes._replace(indices=(1,)) if self._is_scalar else super()._classes

    @property
    def _is_scalar(self) -> bool:
        return self._kind.class_indices[0] == 1

    @property
    def _is_narrowed(self) -> bool:
        """Whether the classes shown are not simply those that have histograms."""
        return self._selection is not None and not self._is_scalar

    @property
    def _averages(self) -> list[str]:
        if len(self._classes.indices) == 1:
            return []
        return ["macro", "weighted", *["micro"] * self._options.task.multilabel]

    @property
    def _verdicts(self) -> list[str]:
        return ["auroc" if self._is_scalar else "macro/auroc"]

    def _usual_numbers(self, deciding: bool = False) -> list[Pick]:
        return [self._pick_one("auroc" if len(self._classes.indices) == 1 else "macro/auroc")]

    def _add_words(self, report: Report, table: Table) -> Table:
        return replace(table, notes=words.on_curves(self, report))

    # Values

    @property
    def auroc(self) -> Tensor:
        """The area under the ROC curve. It is NaN without positives or without negatives."""
        return self["auroc"]

    @property
    def average_precision(self) -> Tensor:
        """The mean precision at each positive sample's score. It is NaN without positives."""
        return self["average_precision"]

    @property
    def brier(self) -> Tensor:
        """The mean squared difference between the class's probability and its 0 or 1."""
        return self["brier"]

    @property
    def support(self) -> Tensor:
        """The samples of each class, or their weight."""
        return self["support"]

    @property
    def macro(self) -> CurvesAverage:
        """The plain mean over the classes whose value is defined, as in `curves.macro.auroc`."""
        return CurvesAverage(self, "macro")

    @property
    def weighted(self) -> CurvesAverage:
        """The mean over those classes, weighted by support."""
        return CurvesAverage(self, "weighted")

    @property
    def micro(self) -> CurvesAverage:
        """The values of one curve over all classes' scores."""
        return CurvesAverage(self, "micro")

    def calibration_error(self, bins: int = 15) -> Tensor:
        """The expected calibration error over so many even bins of the probability.

        It is that of the top class for multiclass, and else of the probabilities of all labels.
        A probability on the edge between two of these bins belongs to the lower one.

        >>> curves = PerClassCurves(task="binary")([0.95, 1.0], [1, 0])
        >>> round(curves.calibration_error().item(), 3)
        0.475
        """
        return histograms.calibration_error(*self._reliability(bins))

    def bounds(self, name: str) -> tuple[Tensor, Tensor]:
        """(low, high), between which an AUROC or average precision of the raw scores must lie.

        >>> curves = PerClassCurves(task="binary")([0.1, 0.7001, 0.7002], [0, 0, 1])
        >>> [round(bound.item(), 3) for bound in curves.bounds("auroc")]
        [0.5, 1.0]
        """
        result, _, pick = self._scoped(name)
        low, high = map(pick.of, result._bounds(pick.name))
        return low, high

    def _chunks(self) -> Iterator[Tensor]:
        """The histograms of the classes shown, a few at a time."""
        held, indices = self._snapshot.cells["histograms"], self._classes.indices
        step = max(1, _CHUNK // held.shape[-1])
        for start in range(0, len(indices), step):
            at = slice(start, start + step)
            yield take(held, indices[at], 0) if self._is_narrowed else held[at]

    def _pooled_value(self, name: Name) -> Tensor:
        average, score = name.average, name.score
        if score.name == "calibration_error":
            return self.calibration_error(_CALIBRATION_BINS)
        if score.name == "support":
            return self._support.clone()
        if score.name == "brier":
            brier = partial(histograms.brier, probabilities=self._probabilities[1])
            return self._averaged(brier, average)
        known = None if average == "micro" else self._areas[score.name]
        return self._averaged(lambda chunk: histograms.areas(chunk)[score.name], average, known)

    @cached_property
    def _areas(self) -> dict[str, Tensor]:
        chunks = [histograms.areas(chunk) for chunk in self._chunks()]
        return {name: torch.cat([chunk[name] for chunk in chunks]) for name in chunks[0]}

    @cached_property
    def _support(self) -> Tensor:
        every = self._snapshot.cells["histograms"][:, 1].sum(-1)
        return take(every, self._classes.indices) if self._is_narrowed else every

    @cached_property
    def _pooled(self) -> Tensor:
        """The histograms of the classes shown added up, without one that `ignore_index` names."""
        indices, ignored = self._classes.indices, self._classes.ignored
        kept = [position for position, index in enumerate(indices) if index != ignored]
        result = self if len(kept) in (0, len(indices)) else self._at(kept)
        return torch.stack([chunk.sum(0) for chunk in result._chunks()]).sum(0)

    @cached_property
    def _probabilities(self) -> Tensor:
        return self._kind.bins.probabilities(self._snapshot.device)

    def _averaged(
        self, measure: Measure, average: str | None, known: Tensor | None = None
    ) -> Tensor:
        """A measure of each class, or its average without the undefined values."""
        if average == "micro":
            return measure(self._pooled)
        values = torch.cat(list(map(measure, self._chunks()))) if known is None else known.clone()
        return self._mean_over_classes(values, average)

    def _mean_over_classes(self, values: Tensor, average: str | None) -> Tensor:
        if average is None:
            return values
        by_class = values.movedim(0, -1)
        return formulas.average(average, by_class, self._enters_averages(), self._support)

    def _bounds(self, name: Name) -> Bounds:
        average, score = name.average, name.score
        if score.name not in AREAS:
            raise ValueError(f"{name!r} has no bounds; expected auroc or average_precision.")
        if name.is_worst:
            low, high = (self._worst(name, x) for x in self._bounds(name.unaveraged))
            return low, high
        bins, weighted, tied = self._kind.bins, self._options.use_weights, None
        if bins.are_fitted:
            tied = torch.zeros(len(bins), dtype=torch.bool, device="cpu")
            tied[bins.exact] = True
        measure = partial(histograms.bounds, name=score.name, weighted=weighted, tied=tied)
        if name.is_group_mean:
            low, high = (
                self._on_cpu._mean_over_groups(name, partial(_end, measure, end)) for end in (0, 1)
            )
        else:
            low, high = self._on_cpu._averaged(measure, average).unbind(-1)
        return self._deliver(low), self._deliver(high)

    def _mean_over_groups(self, name: Name, measure: Measure) -> Tensor:
        """As the value of a name with `group_mean/`, for another measure of the histograms."""
        grouped = replace(self._grouped, measure=lambda _, counts: measure(counts))
        return grouped.mean(name).value()

    def _reliability(self, bins: int) -> tuple[Tensor, ...]:
        """As `histograms.reliability`: of the top class if there is one, else of all shown."""
        top = self._snapshot.cells.get("top")
        counts, (starts, middles) = self._pooled if top is None else top, self._probabilities
        return histograms.reliability(counts, starts, middles, check_int("bins", bins, 1, 1000))

    # Crowded bins

    @cached_property
    def _binning_errors(self) -> dict[str, Tensor]:
        """How far each area of each class shown may be off. Real ties do not count."""
        chunks = [crowding.errors(self, chunk) for chunk in self._chunks()]
        return {name: torch.cat([chunk[name] for chunk in chunks]) for name in AREAS}

    def _binning_error(self, name: Name) -> Tensor | None:
        return crowding.error_of(self, name) if name.score.name in AREAS else None

    def _range_in_doubt(self, name: Name) -> Bounds | None:
        if (error := self._binning_error(name)) is None or not (error > FAR_OFF).any():
            return None
        low, high = (bound.where(error > FAR_OFF, torch.nan) for bound in self._bounds(name))
        return low, high

    def _warn_after_compute(self) -> None:
        if self._snapshot.device.type not in ("cpu", "meta"):
            self._on_cpu._warn_if_far_off(list(map(self._pick, AREAS)))

    def _warn_if_far_off(self, picks: Sequence[Pick]) -> None:
        areas = [pick for pick in picks if pick.name.score.name in AREAS]
        for pick in areas if self._snapshot.device.type == "cpu" else ():
            if text := crowding.warning(self, pick):
                return warn(text)

    # Intervals

    @cached_property
    def _grouped(self) -> CurveSets:
        cells = self._cells_by_group()
        tallies = self._snapshot.layout.split(self._snapshot.counts)[0]
        return self._as_sets(self._kind, cells, tallies[:, COUNTED])

    def _sets(self, models: Sequence[Units], seed: int, apart: bool) -> list[CurveSets]:
        filled = models[0].samples > 0
        most = len(filled) if self._has_groups else sets_for_curves(self._options)
        if not self._has_groups and filled.sum() > _MANY_UNITS:
            most = min(most, _SETS_OF_MANY)
        index, count = deal(models, filled, most, seed)
        is_dealt, found = filled.sum() > most or models[0].finer is not None, []
        for units in models:
            assert isinstance(units.kind, Histograms)
            blocks = torch.from_numpy(summed(units.cells, index, count))
            cells = units.kind.layout.cells_of_block(blocks)
            sets = self._as_sets(units.kind, cells, blocks[:, COUNTED])
            # Only their positives and negatives matter, which are the same for all models.
            if is_dealt:
                sets.dealt = models[0].finest, torch.tensor(self._classes.indices, device="cpu")
            found.append(sets)
        return found

    def _as_sets(self, kind: Histograms, cells: Cells, samples: Tensor) -> CurveSets:
        counts = cells["histograms"]
        if self._is_narrowed:
            counts = take(counts, self._classes.indices, 1)
        measure = partial(_measure, kind.bins)
        # Without weights, `Units` may leave the tally of samples at 0.
        weighted = samples if kind.options.use_weights else None
        return CurveSets(counts, self._enters_averages(), measure, weighted, cells.get("top"))

    def _over_samples(self) -> AreasOfSamples:
        sizes = self._averaged(lambda chunk: chunk.sum(-1), None)
        error = self._averaged(histograms.delong_error, None)
        return AreasOfSamples(self._plain("auroc"), error, sizes)

    def _sample_sizes(self, name: Name) -> Tensor:
        if str(name) != "auroc":
            return super()._sample_sizes(name)
        return self._over_samples().sizes.amin(-1).double()

    def _lacks_interval(self, name: Name) -> str:
        if str(name) == "auroc":
            return ""
        return (
            f"{name!r} has no interval over samples; only each class's 'auroc' has. "
            f"{self._recipe_for_groups}"
        )

    def _shows_interval(self, name: Name, resample: str | None) -> bool:
        is_bare = str(name) != "auroc" and not self._has_interval(name, resample)
        return name.has_interval and not is_bare

    def interval(
        self,
        name: str,
        level: float = 0.95,
        *,
        resample: Resample = None,
        method: Literal["score", "delong"] = "score",
    ) -> tuple[Tensor, Tensor]:
        """A confidence interval (low, high) for an AUROC or an average precision.

        >>> curves = PerClassCurves(task="binary")([0.1, 0.4, 0.35, 0.8] * 25, [0, 0, 1, 1] * 25)
        >>> "{:.2f} to {:.2f}".format(*curves.interval("auroc"))
        '0.64 to 0.83'

        Args:
            name: Such as "auroc" or "auroc/cat". Average precision and averages need groups, or
                the rows that `evaluate` keeps.
            level: The confidence, between 0 and 1.
            resample: What is independent, as in `Scores.interval`.
            method: "score" is a score interval. "delong" is DeLong's, which papers often cite,
                but which is too narrow with few positives or a high AUROC.
        """
        if check_choice("method", method, ("score", "delong")) == "score":
            return super().interval(name, level, resample=resample)
        result, _, pick = self._scoped(name)
        _, low, high = result._on_cpu._delong(pick, check_level(level), resample)
        return self._deliver(pick.of(low)), self._deliver(pick.of(high))

    def _delong(self, pick: Pick, level: float, resample: Resample) -> Estimate:
        (unit, lack), name = self._source(pick.name, resample), pick.name
        if unit == "groups" or str(name) != "auroc":
            if not lack and str(name) == "auroc":
                lack = "If the groups are only sites or folds, pass resample='samples'."
            raise ValueError(
                "DeLong's method covers only each class's 'auroc', over independent samples; got "
                f"{name!r} over {unit or 'rows'}. Leave out method. {lack}".rstrip()
            )
        if lack:
            raise ValueError(lack)
        self._warn_if_far_off([pick])
        area, error = self._value(name), self._averaged(histograms.delong_error, None)
        low, high = ((area + x * normal_quantile(level) * error).clamp(0, 1) for x in (-1, 1))
        return Estimate(area, low, high).taking_in(self._range_in_doubt(name))

    # Curves and points on them

    def roc(self, cls: int | str | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """(false positive rate, recall, threshold) of one class, from the highest threshold down.

        A threshold is NaN where none gives that point. With `score_range` they are cutoffs.
        On a device without float64, those of logits are only as exact as float32.

        >>> [x.tolist() for x in PerClassCurves(task="binary")([0.25, 0.75], [0, 1]).roc()]
        [[0.0, 0.0, 1.0], [0.0, 1.0, 1.0], [0.75, 0.25, 0.0]]
        """
        counts, thresholds = self._curve_of(cls, "roc")
        return self._deliver(fpr(counts)), self._deliver(recall(counts)), thresholds

    def precision_recall(self, cls: int | str | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """(precision, recall, threshold) at the points of `roc` that call some sample positive.

        >>> curves = PerClassCurves(task="binary")([0.25, 0.75], [0, 1])
        >>> [x.tolist() for x in curves.precision_recall()]
        [[1.0, 0.5], [1.0, 1.0], [0.25, 0.0]]
        """
        counts, thresholds = self._curve_of(cls, "precision_recall")
        precisions, recalls = (self._deliver(x(counts)[1:]) for x in (precision, recall))
        return precisions, recalls, thresholds[1:]

    def _curve_of(self, cls: int | str | None, method: str) -> tuple[Counts, Tensor]:
        classes = self._classes
        if cls is None and len(classes.indices) > 1:
            raise ValueError(
                f"These curves have {len(classes.indices):,} classes. Name one, as in "
                f"{method}({classes.names[0]!r:.40})."
            )
        index = classes.indices[0] if cls is None else classes.find_one(cls)
        counts, thresholds = self._on_cpu._with(selection=Selection((index,)))._curve()
        # They are rounded so that a score on an edge is still not above it.
        sign = -1 if self._kind.bins.from_logits else 1
        return counts, sign * send_rounded_down(sign * thresholds, self._snapshot.device)

    def _cuts(self) -> Iterator[tuple[Tensor, Counts]]:
        """For a few classes at a time, on the CPU: the filled bins, and the counts at each edge."""
        for chunk in self._on_cpu._chunks():
            yield chunk.any(-2), self._kind.class_counts({"histograms": chunk.double()})

    def _curve(self) -> tuple[Counts, Tensor]:
        """The first class's counts and thresholds, from no sample called positive to all."""
        filled, counts = next(self._cuts())
        edges = filled[0].nonzero()[:, 0].flip(0)
        thresholds = torch.from_numpy(self._kind.bins.thresholds)[edges]
        table = torch.stack(counts)[:, 0]
        # The last point calls all samples positive, as no threshold does if bin 0 is filled.
        tp, fp, fn, tn = table[:, 0].tolist()
        all_positive = table.new_tensor([[tp + fn], [fp + tn], [0], [0]])
        lowest = torch.nan if filled[0, 0] else self._kind.bins.thresholds[0]
        points = Counts(*torch.cat([table[:, edges], all_positive], 1))
        return points, torch.cat([thresholds, thresholds.new_tensor([lowest])])

    def at(
        self,
        *,
        recall: PerClass | None = None,
        specificity: PerClass | None = None,
        precision: PerClass | None = None,
        threshold: PerClass | None = None,
        sensitivity: PerClass | None = None,
        confidence: float | None = None,
        resample: Resample = None,
    ) -> OperatingPoint:
        """An operating point for each class, with NaN where there is none.

        Pass one target: a number, or one per class. Without `confidence`, the point reaches it on
        these samples, and on new ones only about half the time.

        >>> curves = PerClassCurves(task="binary")([0.125, 0.5, 0.25, 0.75], [0, 0, 1, 1])
        >>> point = curves.at(recall=0.95)
        >>> point.threshold.item(), point.specificity.item()
        (0.125, 0.5)

        Args:
            recall: The most specific point with at least this recall.
            specificity: The point with the highest recall and at least this specificity.
            precision: The point with the highest recall and at least this precision.
            threshold: A probability, or with `score_range` a score. It moves up to the end of its
                bin, so a score that equals it is not positive. A probability of 1 calls nothing
                positive, and a score below `score_range` everything.
            sensitivity: Another name for `recall`.
            confidence: How sure it must be, such as 0.95, that a class's recall or specificity
                reaches the target in the population that the samples came from. A class with too
                few samples has no point, and the report says how many it needs.
            resample: What `confidence` takes to be independent: by default the groups, if there
                are any. Over groups, the promise is for the mean of the groups' values.
        """
        given = _targets(locals())
        if len(given) > 1 and confidence is not None:
            raise TypeError(
                f"Got {' and '.join(given)}; expected one target with confidence. Pass the one "
                "that must hold, and read the other from the point."
            )
        if len(given) != 1:
            raise TypeError(
                f"Got {' and '.join(given) or 'no target'}; expected one of recall, specificity, "
                "precision and threshold. best() takes several."
            )
        ((name, value),) = given.items()
        if confidence is not None:
            return search.keeping(self, guarantee.of(self, name, value, confidence, resample))
        if resample is not None:
            raise TypeError("Got resample without confidence; pass both, or neither.")
        return search.reaching(self, name, value)

    def best(
        self,
        name: str = "f1",
        *,
        recall: PerClass | None = None,
        specificity: PerClass | None = None,
        precision: PerClass | None = None,
        threshold: PerClass | None = None,
        sensitivity: PerClass | None = None,
    ) -> OperatingPoint:
        """The operating point with the best value of a per-class score of `Scores`.

        The keywords are the targets of `at`. Each is a minimum that the point must reach.

        >>> curves = PerClassCurves(task="binary")([0.125, 0.5, 0.25, 0.75], [0, 0, 1, 1])
        >>> curves.best("f1").f1.item(), curves.best("precision", recall=0.6).threshold.item()
        (0.8, 0.125)
        """
        return search.maximising(self, name, _targets(locals()))

    def cheapest(self, *, fp: PerClass = 1, fn: PerClass = 1) -> OperatingPoint:
        """The operating point at which the mistakes on these samples cost least in all.

        It is the cheapest in use too only if the classes are as frequent there as here. Scores that
        share a bin cannot be parted, so a cut between the raw scores may cost less. That matters
        most if one cost is hundreds of times the other and probabilities saturate; prefer logits.

        >>> curves = PerClassCurves(task="binary")([0.125, 0.5, 0.25, 0.75], [0, 0, 1, 1])
        >>> curves.cheapest(fn=10).threshold.item(), curves.cheapest(fp=10).threshold.item()
        (0.125, 0.5)

        Args:
            fp: The cost of one false positive: a number, or one per class.
            fn: Likewise, of one false negative.
        """
        return search.cheapest(self, fp, fn)

    # Reading

    def worst(self, k: int | None = 5, by: str = "auroc") -> list[tuple[str, float]]:
        """Up to `k` pairs (name, value), the worst first. Undefined values are left out.

        >>> metric = PerClassCurves(2, task="multilabel")
        >>> metric([[0.1, 0.9], [0.9, 0.1]], [[0, 0], [1, 1]]).worst(1)
        [('1', 0.0)]
        """
        return ranking.worst(self._on_cpu, k, by)

    def plot_roc(
        self,
        *,
        max_classes: int | None = 10,
        ax: Axes | None = None,
        label: str | None = None,
        log_fpr: bool | None = None,
        by_group: bool = False,
        point: OperatingPoint | None = None,
    ) -> Figure:
        """Draw each class's ROC curve, or of many the worst, and return the figure.

        >>> PerClassCurves(task="binary")([0.25, 0.75], [0, 1]).plot_roc().savefig("roc.png")

        Args:
            max_classes: Of more classes than this, the worst are drawn. None draws all.
            ax: As in `Scores.plot`.
            label: Names this result in the legend, beside others on the same axes.
            log_fpr: Whether the false positive rate has a logarithmic axis. With None it has one
                if the AUROCs are near 1.
            by_group: Draw a line for each group, of a result that has one class or is binary.
                `max_classes` then limits the groups.
            point: Marks on each line where this point's threshold falls. It may have been chosen
                on other samples, such as a validation split.
        """
        from .plots import plot_curves

        return plot_curves(self._on_cpu, "auroc", max_classes, ax, label, by_group, point, log_fpr)

    def plot_precision_recall(
        self,
        *,
        max_classes: int | None = 10,
        ax: Axes | None = None,
        label: str | None = None,
        by_group: bool = False,
        point: OperatingPoint | None = None,
    ) -> Figure:
        """Draw each class's precision over its recall, or of many the worst, and return the figure.

        The arguments are those of `plot_roc`.

        >>> curves = PerClassCurves(task="binary")([0.25, 0.75], [0, 1])
        >>> curves.plot_precision_recall().savefig("precision.png")
        """
        from .plots import plot_curves

        return plot_curves(
            self._on_cpu, "average_precision", max_classes, ax, label, by_group, point
        )

    def plot_calibration(
        self, *, bins: int = 15, ax: Axes | None = None, label: str | None = None
    ) -> Figure:
        """Draw the reliability diagram behind `calibration_error`, and return the figure.

        >>> curves = PerClassCurves(task="binary")([0.25, 0.75], [0, 1])
        >>> curves.plot_calibration().savefig("calibration.png")
        """
        from .plots import plot_calibration

        return plot_calibration(self._on_cpu, bins, ax, label)

    @staticmethod
    def from_json(text: str | bytes) -> Curves:
        """Read what `to_json` wrote, onto the CPU. Anything else raises `ValueError`.

        >>> curves = PerClassCurves(task="binary")([0.25, 0.75], [0, 1])
        >>> Curves.from_json(curves.to_json()) == curves
        True
        """
        return Curves(*json_text.load(text, "Curves"))

    def __repr__(self) -> str:
        count = len(self._classes.indices)
        what = "the positive class" if self._is_scalar else f"{count:,} classes"
        title = "macro AUROC" if count > 1 else "AUROC"
        value = "" if self._is_meta else f", {title} {self._on_cpu._plain('macro/auroc'):.4f}"
        return f"<Curves of {what}{value}>"


def _targets(arguments: dict[str, Any]) -> dict[str, Any]:
    names = ("recall", "sensitivity", "specificity", "precision", "threshold")
    return {name: arguments[name] for name in names if arguments[name] is not None}


def _measure(bins: Bins, name: str, counts: Tensor) -> Tensor:
    """A value without an average, from histograms with any leading axes."""
    if name in AREAS:
        return histograms.areas(counts)[name]
    if name == "support":
        return counts[..., 1, :].sum(-1)
    starts, middles = bins.probabilities(counts.device)
    if name == "brier":
        return histograms.brier(counts, middles)
    reliability = histograms.reliability(counts, starts, middles, _CALIBRATION_BINS)
    return histograms.calibration_error(*reliability)


def _end(bounds: Measure, end: int, counts: Tensor) -> Tensor:
    return bounds(counts)[..., end]


@final
class CurvesAverage:
    """The classes' values averaged in one way: `curves.macro`, `.weighted` or `.micro`."""

    def __init__(self, curves: Curves, average: str) -> None:
        self._curves, self._average = curves, average

    def __getitem__(self, name: str) -> Tensor:
        """The average of a value, by its name."""
        return self._curves[f"{self._average}/{name}"]

    @property
    def auroc(self) -> Tensor:
        """The average of `Curves.auroc`."""
        return self["auroc"]

    @property
    def average_precision(self) -> Tensor:
        """The average of `Curves.average_precision`."""
        return self["average_precision"]

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._curves, self._average)

    def __repr__(self) -> str:
        curves = self._curves._on_cpu
        values = (f"{name}={curves[f'{self._average}/{name}']:.4f}" for name in AREAS)
        return f"{self._average}({', '.join(values)})"
