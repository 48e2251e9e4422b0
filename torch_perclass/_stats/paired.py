"""The change between two models that saw the same groups of samples, on the CPU.

Intervals come from a bootstrap that draws the same groups for both. p-values come from a
permutation test that swaps the two models' counts in random groups.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._schema.counts import Counts
from .intervals import Request, chunks, class_chunks, normal_quantile, percentiles
from .scores_view import ScoresView
from .tables import Tables
from .view import Bounds

_RECIPE = (
    "Count both models on the same samples in the same groups, as in "
    "evaluate(preds=..., target=y, group=np.arange(len(y)) % 256), or with num_groups=256 and "
    "update(..., group=index % 256). Where samples belong together, as the pixels of an image do, "
    "give them one group."
)
_ROUNDING = 1e-9  # relative; differences below it come from the order of sums

# From each group's counts of the new model, and the new less the old, to both models' in each draw.
Draw = Callable[[Counts, Counts], tuple[Counts, Counts]]


class Paired:
    """Values are worked out when they are asked for, and p-values kept."""

    def __init__(self, new: ScoresView, baseline: ScoresView, request: Request) -> None:
        self.new, self.old, self.request = new, new.same_classes(baseline), request
        self._p_values: dict[str, Tensor] = {}
        if (1 - request.level) * (request.draws + 1) < 1:
            raise ValueError(
                f"With draws={request.draws}, nothing could be significant at level="
                f"{request.level}. Pass draws={math.ceil(10 / (1 - request.level))} or more."
            )
        if not (new.has_groups and baseline.has_groups):
            raise ValueError(f"A comparison needs results with groups. {_RECIPE}")
        if differences := new.options.differences(baseline.options, ["num_groups", "group_names"]):
            raise ValueError(f"The groups differ: {differences}. {_RECIPE}")
        if (
            new.per_label != baseline.per_label
            or new.options.num_classes != baseline.options.num_classes
        ):
            raise ValueError("The two results differ in their task or their number of classes.")
        here, there = new.to("cpu"), self.old.to("cpu")
        # Both get the new result's rules for 0/0, so that those make no difference.
        self.new_values = here.tables
        self.old_values = here.tables.with_counts(there.tables.counts, there.tables.rows)
        mine, theirs = here.group_tables(), there.group_tables()
        filled = mine.counts.nonzero_rows() | theirs.counts.nonzero_rows()
        self.groups = int(filled.sum())  # those with samples
        self._classes = self._pair(mine.counts, theirs.counts, filled)
        self._rows = mine.rows and theirs.rows and self._pair(mine.rows, theirs.rows, filled)

    def _pair(self, mine: Counts, theirs: Counts, filled: Tensor) -> tuple[Counts, Counts]:
        """The new model's counts in the groups with samples, and how they differ from the old."""
        weighted = mine.tp.is_floating_point() or theirs.tp.is_floating_point()
        noise = (mine.tp + mine.fp + mine.fn + mine.tn).double() * (_ROUNDING * weighted)
        change = Counts(*((a - b).double() for a, b in zip(mine, theirs, strict=True)))
        for side in (change.tp + change.fn, change.fp + change.tn):
            if len(unequal := (side.abs() > noise).any(-1).nonzero()):
                raise ValueError(
                    "The two results do not hold the same samples: their support differs in "
                    f"group {self.new.groups.name(int(unequal[0]))!r}. {_RECIPE}"
                )
        change = change.map(lambda x: x.where(x.abs() > noise / 1000, 0)[filled])
        return mine.map(lambda count: count[filled].double()), change

    @property
    def too_few_groups(self) -> bool:
        return self.groups < self.groups_needed

    @property
    def groups_needed(self) -> int:
        """Of all ways to swap, two are as extreme as any: none of the groups, and all."""
        return math.ceil(1 - math.log2(1 - self.request.level) - _ROUNDING)

    def change(self, name: str) -> Tensor:
        return (self.new_values[name] - self.old_values[name]).double()

    def interval(self, name: str, positions: Sequence[int] | None = None) -> Bounds:
        estimate = self.change(name) if positions is None else self.change(name)[list(positions)]
        if self.groups < 2:
            return estimate * math.nan, estimate * math.nan
        drawn = self._changes(name, self._resamples, positions)
        found = torch.cat([percentiles(values, self.request.level) for values in drawn], 1)
        low, high = found.reshape(2, *estimate.shape)
        # A few groups understate their own spread. So the interval is stretched from the normal
        # quantile to Student's t, which is taken from its series in 1 / (degrees of freedom).
        z, free = normal_quantile(self.request.level), self.groups - 1
        t_over_z = 1 + (z**2 + 1) / (4 * free) + (5 * z**4 + 16 * z**2 + 3) / (96 * free**2)
        stretch = t_over_z * math.sqrt(self.groups / free)
        below, above = (estimate - low).clamp(min=0), (high - estimate).clamp(min=0)
        score = self.new.catalogue.parse(name)[1]
        most = math.inf if score.kind == "count" else score.range[1] - score.range[0]
        return (estimate - stretch * below).clamp(min=-most), (estimate + stretch * above).clamp(
            max=most
        )

    def p_value(self, name: str) -> Tensor:
        """Single-step max-T (Westfall and Young), which for a single value is the plain test."""
        if name not in self._p_values:
            observed, largest = [], torch.zeros(1, dtype=torch.float64, device="cpu")
            for changes in self._changes(name, self._swaps):
                sizes = changes.abs().nan_to_num(0, 0)
                sizes[sizes < _ROUNDING / 1000] = 0
                standard = (sizes / sizes.square().mean(0).sqrt()).nan_to_num(0)
                observed.append(standard[0].clone())  # the first draw swaps nothing
                largest = largest.maximum(standard.amax(1))
            smaller = torch.searchsorted(
                largest.sort().values, torch.cat(observed) * (1 - _ROUNDING)
            )
            change = self.change(name)
            p = ((len(largest) - smaller).double() / len(largest)).reshape(change.shape)
            self._p_values[name] = p.where(change.isfinite(), math.nan)
        return self._p_values[name].clone()

    def direction(self, name: str) -> Tensor:
        """The size of each significant change: above 0 for better, below for worse, and else 0."""
        sign = -1 if self.new.catalogue.parse(name)[1].lower_is_better else 1
        significant = self.p_value(name) <= (1 - self.request.level) * (1 + _ROUNDING)
        return (sign * self.change(name)).where(significant, 0)

    def changed(self, name: str, sign: int) -> list[int]:
        """The positions of the classes that got better (1) or worse (-1), largest change first."""
        self.new.catalogue.per_class(name)
        size = sign * self.direction(name)
        return size.argsort(descending=True, stable=True)[: int((size > 0).sum())].tolist()

    def _changes(
        self,
        name: str,
        draws: Callable[[int], Iterator[Draw]],
        positions: Sequence[int] | None = None,
    ) -> Iterator[Tensor]:
        """The change in every draw, shaped (draws, values), for a few classes at a time."""
        indices = self.new.classes.indices
        indices = indices if positions is None else [indices[position] for position in positions]
        parts: (
            list[tuple[Tables, tuple[Counts, Counts]]]
            | Iterator[tuple[Tables, tuple[Counts, Counts]]]
        )
        if single := self.new.catalogue.is_single(name):
            parts = [(self.new_values, self._classes)]
        else:  # a class needs only its own counts
            alone = replace(self.new_values, selection=None, ignored=None)
            blocks = class_chunks(indices, self.request.draws)
            parts = ((alone, _columns(self._classes, block)) for block in blocks)
        for tables, pair in parts:
            found = []
            for draw in draws(pair[0].tp.shape[1]):
                rows = draw(*self._rows) if self._rows and single else (None, None)
                new, old = (
                    tables.with_counts(*x)[name] for x in zip(draw(*pair), rows, strict=True)
                )
                found.append((new - old).reshape(len(new), -1))
            yield torch.cat(found)

    def _resamples(self, classes: int) -> Iterator[Draw]:
        rng = np.random.default_rng(self.request.seed)
        for size in chunks(self.request.draws, max(self.groups, classes)):
            picks = (
                np.bincount(rng.integers(self.groups, size=self.groups), None, self.groups)
                for _ in range(size)
            )
            times = torch.from_numpy(np.stack(list(picks))).double()

            def draw(new: Counts, change: Counts, times: Tensor = times) -> tuple[Counts, Counts]:
                drawn = new.map(times.matmul)
                return drawn, self._less(drawn, times @ change.tp, times @ change.fp)

            yield draw

    def _swaps(self, classes: int) -> Iterator[Draw]:
        """Every way to swap if there are few, and else random ones. The first swaps nothing."""
        rng, differing, start = np.random.default_rng(self.request.seed), self._differing, 0
        groups = len(differing)
        every = groups < 63 and 2**groups <= self.request.draws
        for size in chunks(2**groups if every else self.request.draws + 1, max(groups, classes)):
            numbers = np.arange(start, start := start + size)[:, None]
            bits = numbers >> np.arange(groups) & 1 if every else rng.random((size, groups)) < 0.5
            swapped = torch.from_numpy(bits * (numbers > 0)).double()

            def draw(
                new: Counts, change: Counts, swapped: Tensor = swapped
            ) -> tuple[Counts, Counts]:
                total, tp, fp = (
                    new.map(lambda x: x.sum(0)),
                    change.tp[differing],
                    change.fp[differing],
                )
                moved = swapped @ tp, swapped @ fp
                old = self._less(total, tp.sum(0) - moved[0], fp.sum(0) - moved[1])
                return self._less(total, *moved), old

            yield draw

    @cached_property
    def _differing(self) -> Tensor:
        """The groups in which a swap changes anything."""
        differs = self._classes[1].nonzero_rows()
        if self._rows:
            differs |= self._rows[1].nonzero_rows()
        return differs.nonzero()[:, 0]

    def _less(self, counts: Counts, tp: Tensor, fp: Tensor) -> Counts:
        """The samples stay, so what TP and FP lose, FN and TN gain."""
        found = Counts(counts.tp - tp, counts.fp - fp, counts.fn + tp, counts.tn + fp)
        if not (self.new.options.use_weights or self.old.options.use_weights):
            return found
        noise = (counts.tp + counts.fp + counts.fn + counts.tn) * (_ROUNDING / 1000)
        return found.map(lambda count: count.where(count > noise, 0))


def _columns(pair: tuple[Counts, Counts], indices: list[int]) -> tuple[Counts, Counts]:
    new, change = (counts.map(lambda count: count[:, indices]) for counts in pair)
    return new, change
