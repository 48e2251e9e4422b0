"""The view behind `Curves`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import final

import torch
from torch import Tensor

from .._kinds.curves import Histograms
from .._schema.ambiguity import warn
from .._schema.bins import Bins
from .._schema.checks import check_int, check_level
from .._schema.classes import Classes
from .._schema.counts import Counts
from .._scoring import averages, histograms
from .._scoring.devices import send_rounded_down, take
from .._scoring.formulas import Quantity
from .._scoring.histograms import AREAS
from .._scoring.names import Catalogue, Name
from .._uncertainty import auroc
from .._uncertainty.distributions import normal_quantile
from .._uncertainty.grouped import Resampling
from .._uncertainty.grouped_curves import GroupedCurves
from . import crowding
from .view import Bounds, Resolved, View

_CHUNK = 2**17  # bins that are worked on at a time
_CATALOGUE = Catalogue(
    [
        Quantity("auroc"),
        Quantity("average_precision"),
        Quantity("brier", lower_is_better=True, has_interval=False),
        Quantity("support", "count", has_interval=False),
        Quantity("calibration_error", "overall", lower_is_better=True, has_interval=False),
    ],
)
_CALIBRATION_BINS = 15

Measure = Callable[[Tensor], Tensor]  # of histograms, with a class on the first axis of both


@final
class CurvesView(View):
    catalogue, headline = _CATALOGUE, "auroc"
    digits = 4

    @property
    def kind(self) -> Histograms:
        assert isinstance(self.snapshot.kind, Histograms)
        return self.snapshot.kind

    @property
    def classes(self) -> Classes:
        return super().classes._replace(indices=(1,)) if self.scalar else super().classes

    @property
    def scalar(self) -> bool:
        return self.kind.class_indices[0] == 1

    @property
    def averages(self) -> list[str]:
        if len(self.classes.indices) == 1:
            return []
        if self.options.task.multilabel:
            return ["macro", "weighted", "micro"]
        return ["macro", "weighted"]

    @property
    def verdicts(self) -> list[str]:
        return ["auroc" if self.scalar else "macro/auroc"]

    def chunks(self) -> Iterator[Tensor]:
        """The histograms of the classes shown, a few at a time."""
        held, indices = self.snapshot.cells["histograms"], self.classes.indices
        step = max(1, _CHUNK // held.shape[-1])
        for start in range(0, len(indices), step):
            at = slice(start, start + step)
            yield held[at] if self.selection is None or self.scalar else take(held, indices[at], 0)

    def _pooled_value(self, name: Name) -> Tensor:
        average, score = name.average, name.score
        if score.name == "calibration_error":
            return self.calibration_error(_CALIBRATION_BINS)
        if score.name == "support":
            return self._support.clone()
        if score.name == "brier":
            brier = partial(histograms.brier, probabilities=self._probabilities[1])
            return self.averaged(brier, average)
        known = None if average == "micro" else self.areas[score.name]
        return self.averaged(lambda chunk: histograms.areas(chunk)[score.name], average, known)

    @cached_property
    def areas(self) -> dict[str, Tensor]:
        chunks = [histograms.areas(chunk) for chunk in self.chunks()]
        return {name: torch.cat([chunk[name] for chunk in chunks]) for name in chunks[0]}

    @cached_property
    def _support(self) -> Tensor:
        every = self.snapshot.cells["histograms"][:, 1].sum(-1)
        return every if self.selection is None or self.scalar else take(every, self.classes.indices)

    @cached_property
    def pooled(self) -> Tensor:
        """The histograms of the classes shown added up, without one that `ignore_index` names."""
        indices, ignored = self.classes.indices, self.classes.ignored
        kept = [position for position, index in enumerate(indices) if index != ignored]
        view = self if len(kept) in (0, len(indices)) else self.at(kept)
        return torch.stack([chunk.sum(0) for chunk in view.chunks()]).sum(0)

    @cached_property
    def _probabilities(self) -> Tensor:
        return self.kind.bins.probabilities(self.snapshot.device)

    def averaged(
        self, measure: Measure, average: str | None, known: Tensor | None = None
    ) -> Tensor:
        """A measure of each class, or its average without the undefined values."""
        if average == "micro":
            return measure(self.pooled)
        values = torch.cat(list(map(measure, self.chunks()))) if known is None else known.clone()
        return self.mean_over_classes(values, average)

    def mean_over_classes(self, values: Tensor, average: str | None) -> Tensor:
        if average is None:
            return values
        by_class = values.movedim(0, -1)
        return averages.average(average, by_class, self._enters_averages(), self._support)

    def _enters_averages(self) -> Tensor:
        """Of the classes shown, all but one that `ignore_index` names."""
        every = torch.arange(self.options.num_classes, device=self.snapshot.device)
        ignored = self.classes.ignored
        return take(every, self.classes.indices) != (-1 if ignored is None else ignored)

    @cached_property
    def grouped(self) -> GroupedCurves:
        cells = self._cells_by_group()
        counts = cells["histograms"]
        if self.selection is not None and not self.scalar:
            counts = take(counts, self.classes.indices, 1)
        measure, samples = partial(_measure, self.kind.bins), self._samples_by_group()
        return GroupedCurves(counts, self._enters_averages(), measure, samples, cells.get("top"))

    def bounds(self, name: Name) -> Bounds:
        average, score = name.average, name.score
        if score.name not in AREAS:
            raise ValueError(f"{name!r} has no bounds; expected auroc or average_precision.")
        measure = partial(histograms.bounds, name=score.name, weighted=self.options.use_weights)
        if name.is_group_mean:
            low, high = (
                self.on_cpu.mean_over_groups(name, partial(_end, measure, end)) for end in (0, 1)
            )
        else:
            low, high = self.on_cpu.averaged(measure, average).unbind(-1)
        return self.deliver(low), self.deliver(high)

    def mean_over_groups(self, name: Name, measure: Measure) -> Tensor:
        """As the value of a name with `group_mean/`, for another measure of the histograms."""
        grouped = replace(self.grouped, measure=lambda _, counts: measure(counts))
        return grouped[name]

    # Intervals over samples

    def _has_interval_over_samples(self, name: Name) -> bool:
        return name.score.name == "auroc" and name.average is None

    def _shows_interval(self, name: Name, resample: str | None) -> bool:
        needs_groups = str(name) == "average_precision" and self.unit(resample) != "groups"
        return super()._shows_interval(name, resample) and not needs_groups

    def intervals_over_samples(self, names: list[Name], resampling: Resampling) -> list[Bounds]:
        for name in names:
            if not self._has_interval_over_samples(name):
                raise ValueError(
                    f"{name!r} has no interval over samples; only each class's 'auroc' has. "
                    f"{self.recipe_for_groups}"
                )
        sizes = self.averaged(lambda chunk: chunk.sum(-1), None)
        error = self.averaged(histograms.delong_error, None)
        return [auroc.over_samples(self["auroc"], error, sizes, resampling.level)] * len(names)

    def delong_interval(self, name: Name, level: float, resample: str | None) -> Bounds:
        if (unit := self.check_independent(resample)) != "samples" or str(name) != "auroc":
            fix = "Leave out method."
            if not self.has_interval(name, resample):
                fix += f" {self.recipe_for_groups}"
            elif str(name) == "auroc":
                fix += " If the groups are only sites or folds, pass resample='samples'."
            raise ValueError(
                "DeLong's method covers only each class's 'auroc', over independent samples; got "
                f"{name!r} over {unit}. {fix}"
            )
        self.check_unweighted()
        view = self.on_cpu
        margin = normal_quantile(check_level(level)) * view.averaged(histograms.delong_error, None)
        low, high = view._with_range(name, view["auroc"] - margin, view["auroc"] + margin)  # noqa: SLF001
        return self.deliver(low.clamp(0, 1)), self.deliver(high.clamp(0, 1))

    # Calibration and curves

    def reliability(self, bins: int) -> tuple[Tensor, ...]:
        """As `histograms.reliability`: of the top class if there is one, else of all shown."""
        top = self.snapshot.cells.get("top")
        counts, (starts, middles) = self.pooled if top is None else top, self._probabilities
        return histograms.reliability(counts, starts, middles, check_int("bins", bins, 1, 1000))

    def calibration_error(self, bins: int) -> Tensor:
        return histograms.calibration_error(*self.reliability(bins))

    def cuts(self) -> Iterator[tuple[Tensor, Counts]]:
        """For a few classes at a time, on the CPU: the filled bins, and the counts at each edge."""
        for chunk in self.on_cpu.chunks():
            yield chunk.any(-2), self.kind.class_counts({"histograms": chunk.double()})

    def deliver_thresholds(self, thresholds: Tensor) -> Tensor:
        """On the result's device, rounded so that a score on an edge is still not above it."""
        if self.kind.bins.from_logits:
            return -send_rounded_down(-thresholds, self.snapshot.device)
        return send_rounded_down(thresholds, self.snapshot.device)

    def curve(self) -> tuple[Counts, Tensor]:
        """The first class's counts and thresholds, from no sample called positive to all."""
        filled, counts = next(self.cuts())
        edges = filled[0].nonzero()[:, 0].flip(0)
        thresholds = torch.from_numpy(self.kind.bins.thresholds)[edges]
        table = torch.stack(counts)[:, 0]
        # The last point calls all samples positive, as no threshold does if bin 0 is filled.
        tp, fp, fn, tn = table[:, 0].tolist()
        all_positive = table.new_tensor([[tp + fn], [fp + tn], [0], [0]])
        lowest = torch.nan if filled[0, 0] else self.kind.bins.thresholds[0]
        points = Counts(*torch.cat([table[:, edges], all_positive], 1))
        return points, torch.cat([thresholds, thresholds.new_tensor([lowest])])

    # Crowded bins

    @cached_property
    def binning_errors(self) -> dict[str, Tensor]:
        """How far each area of each class shown may be off. Real ties do not count."""
        chunks = [crowding.errors(self, chunk) for chunk in self.chunks()]
        return {name: torch.cat([chunk[name] for chunk in chunks]) for name in AREAS}

    def range_in_doubt(self, name: Name) -> Bounds | None:
        if name.score.name not in AREAS:
            return None
        if not (is_far_off := crowding.error_of(self, name) > crowding.FAR_OFF).any():
            return None
        low, high = (bound.where(is_far_off, torch.nan) for bound in self.bounds(name))
        return low, high

    def completed(self, name: Name, low: Tensor, high: Tensor) -> Bounds:
        return super().completed(name, *self._with_range(name, low, high))

    def _with_range(self, name: Name, low: Tensor, high: Tensor) -> Bounds:
        """An interval that reaches as far from the ends of that range as it did from the value."""
        if (doubt := self.range_in_doubt(name)) is None:
            return low, high
        down, up = ((end - self.value(name)).nan_to_num(0) for end in doubt)
        return (low + down).clamp(min=0), (high + up).clamp(max=1)

    def warn_after_compute(self) -> None:
        if self.snapshot.device.type not in ("cpu", "meta"):
            view = self.on_cpu
            view.warn_if_far_off([view.resolve(area) for area in AREAS])

    def warn_if_far_off(self, names: Sequence[Resolved]) -> None:
        if self.snapshot.device.type != "cpu":
            return
        for each in names:
            assert isinstance(each.view, CurvesView)
            if each.score.name in AREAS and (text := crowding.warning(each.view, each)):
                warn(text)
                return

    def finer_bins(self) -> str:
        return crowding.finer_bins(self)

    @property
    def looks_like_decisions(self) -> bool:
        return crowding.looks_like_decisions(self.pooled, self.kind.bins)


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
