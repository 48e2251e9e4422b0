"""The view behind `Curves`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import final

import torch
from torch import Tensor

from .._schema.checks import check_int, check_level
from .._schema.classes import Classes
from .._schema.counts import Counts
from .._schema.layout import CurvesLayout
from . import histograms
from .formulas import Quantity
from .intervals import NOT_FROM_WEIGHTS, normal_quantile
from .names import Catalogue
from .view import Bounds, View

_BLOCK = 2**17  # bins that are worked on at a time
_CATALOGUE = Catalogue(
    [
        Quantity("auroc"),
        Quantity("average_precision", has_interval=False),
        Quantity("brier", lower_is_better=True, has_interval=False),
        Quantity("support", "count"),
        Quantity("calibration_error", "overall", lower_is_better=True, has_interval=False),
    ]
)

Measure = Callable[[Tensor], Tensor]  # of histograms, with a class on the first axis of both


@final
class CurvesView(View):
    catalogue, headline = _CATALOGUE, "auroc"

    @property
    def layout(self) -> CurvesLayout:
        assert isinstance(self.snapshot.layout, CurvesLayout)
        return self.snapshot.layout

    @property
    def classes(self) -> Classes:
        return super().classes._replace(indices=(1,)) if self.scalar else super().classes

    @property
    def scalar(self) -> bool:
        return self.layout.first_class == 1

    @property
    def averages(self) -> list[str]:
        kinds = ["macro", "weighted", *["micro"] * self.options.task.multilabel]
        return kinds * (len(self.classes.indices) > 1)

    def blocks(self) -> Iterator[Tensor]:
        """The histograms of the classes shown, a few at a time and in float64."""
        held, indices = self.snapshot.cells["histograms"], self.classes.indices
        step = max(1, _BLOCK // held.shape[-1])
        for start in range(0, len(indices), step):
            at = slice(start, start + step)
            yield _to_float64(
                held[at if self.selection is None or self.scalar else list(indices[at])]
            )

    def __getitem__(self, name: str) -> Tensor:
        average, score = self.catalogue.parse(name)
        if score.name == "calibration_error":
            return self.calibration_error(15)
        if score.name == "support":
            return self._support.to(self.snapshot.device, self.layout.dtype, copy=True)
        if score.name == "brier":
            brier = partial(histograms.brier, probabilities=self._probabilities)
            return self._averaged(brier, average)
        known = None if average == "micro" else self._areas[score.name]
        return self._averaged(lambda block: histograms.areas(block)[score.name], average, known)

    @cached_property
    def _areas(self) -> dict[str, Tensor]:
        blocks = [histograms.areas(block) for block in self.blocks()]
        return {name: torch.cat([block[name] for block in blocks]) for name in blocks[0]}

    @cached_property
    def _support(self) -> Tensor:
        every = self.snapshot.cells["histograms"][:, 1].sum(-1)
        return every if self.selection is None or self.scalar else every[list(self.classes.indices)]

    @cached_property
    def _pooled(self) -> Tensor:
        """The histograms of the classes shown added up, without one that `ignore_index` names."""
        indices, ignored = self.classes.indices, self.classes.ignored
        kept = [position for position, index in enumerate(indices) if index != ignored]
        view = self if len(kept) in (0, len(indices)) else self.at(kept)
        return torch.stack([block.sum(0) for block in view.blocks()]).sum(0)

    @cached_property
    def _probabilities(self) -> Tensor:
        middles = torch.from_numpy(self.layout.bins.probabilities)
        return middles if self.snapshot.device.type == "mps" else middles.to(self.snapshot.device)

    def _averaged(
        self, measure: Measure, average: str | None, known: Tensor | None = None
    ) -> Tensor:
        """A measure of each class, or its average without the undefined values."""
        if average == "micro":
            return self.deliver(measure(self._pooled))
        values = torch.cat(list(map(measure, self.blocks()))) if known is None else known.clone()
        if average is None:
            return self.deliver(values)
        weights = (
            _to_float64(self._support) if average == "weighted" else values.new_ones(len(values))
        )
        if self.classes.ignored is not None:
            weights = weights * weights.new_tensor(
                [i != self.classes.ignored for i in self.classes.indices]
            )
        values = values.movedim(0, -1)
        return self.deliver((values * weights).nansum(-1) / (~values.isnan() * weights).sum(-1))

    def bounds(self, name: str) -> Bounds:
        average, score = self.catalogue.parse(name)
        if score.name not in ("auroc", "average_precision"):
            raise ValueError(f"{name!r} has no bounds; expected auroc or average_precision.")
        measure = partial(histograms.bounds, name=score.name, weighted=self.options.use_weights)
        low, high = self._averaged(measure, average).unbind(-1)
        return low, high

    def has_interval(self, name: str, resample: str) -> bool:
        return name == "auroc" and not self.options.use_weights

    def intervals(self, names: list[str], level: float, resample: str) -> list[Bounds]:
        for name in names:
            if self.catalogue.parse(name) != self.catalogue.parse("auroc"):
                raise ValueError(f"DeLong's interval is for each class's 'auroc'; got {name!r}.")
            if self.options.use_weights:
                raise ValueError(f"{NOT_FROM_WEIGHTS} Count without weights.")
        if not names:
            return []
        margin = normal_quantile(check_level(level)) * self._averaged(histograms.delong_error, None)
        return [((self["auroc"] - margin).clamp(0, 1), (self["auroc"] + margin).clamp(0, 1))]

    def reliability(self, bins: int) -> tuple[Tensor, ...]:
        """As `histograms.reliability`: of the top class if there is one, else of all shown."""
        top = self.snapshot.cells.get("top")
        counts = self._pooled if top is None else _to_float64(top)
        return histograms.reliability(counts, self._probabilities, check_int("bins", bins, 1, 1000))

    def calibration_error(self, bins: int) -> Tensor:
        share, claimed, found = self.reliability(bins)
        return self.deliver((share * (claimed - found).abs().nan_to_num(0)).sum())

    def cuts(self) -> Iterator[tuple[Tensor, Counts]]:
        """For a few classes at a time, on the CPU: the filled bins, and the counts at each edge."""
        for block in self.blocks():
            yield (block := block.cpu()).any(-2), self.layout.class_counts({"histograms": block})

    def curve(self) -> tuple[Counts, Tensor]:
        """The first class's counts and thresholds, from no sample called positive to all."""
        filled, counts = next(self.cuts())
        edges = filled[0].nonzero()[:, 0].flip(0)
        thresholds = torch.from_numpy(self.layout.bins.thresholds)[edges]
        tp, fp, fn, tn = counts.map(lambda count: count[0])
        every = Counts(tp[:1] + fn[:1], fp[:1] + tn[:1], 0 * fn[:1], 0 * tn[:1])
        # No threshold lies below the lowest bin.
        last = torch.nan if filled[0, 0] else self.layout.bins.thresholds[0]
        points = (
            torch.cat([x[edges], end]) for x, end in zip((tp, fp, fn, tn), every, strict=True)
        )
        return Counts(*points), torch.cat([thresholds, thresholds.new_tensor([last])])

    def crowding(self) -> tuple[float, float, int]:
        """The edges between which all scores lie, and the bin that ties the most pairs."""
        filled, edges = self._pooled.any(0).nonzero()[:, 0].tolist(), self.layout.bins.edges
        tied = torch.stack([block.prod(1).sum(0) for block in self.blocks()]).sum(0)
        return float(edges[max(filled[0] - 1, 0)]), float(edges[filled[-1]]), int(tied.argmax())


def _to_float64(counts: Tensor) -> Tensor:
    return (counts.cpu() if counts.is_mps else counts).double()
