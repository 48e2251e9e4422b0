"""The scores of very many units, in a few sets that can be resampled like groups."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, cached_property

import torch
from torch import Tensor

from .._schema.counts import Counts
from .._scoring.formulas import Proportion
from .._scoring.names import Name
from .._scoring.tables import Tables, Totals
from . import dealing
from .grouped_scores import GroupedScores
from .units import Units, sizes_of

MAX_CLASSES = 2**18  # that occur, for the scores that are resampled; so many take about 2 GB


class DealtUnits:
    """Very many units of one model or more, dealt into sets over the classes that occur."""

    def __init__(self, units: Units, rules: Tables, seed: int) -> None:
        """Only the way in which `rules` shows and averages classes is used, and not its counts."""
        self.units, self._rules, self._seed = units, rules, seed
        self._indices = rules.narrow(torch.arange(units.num_classes, device="cpu"))

    @property
    def num_classes(self) -> int:
        """How many are resampled."""
        return len(self._narrowed[0])

    def at_random(self) -> list[GroupedScores]:
        return self.in_sets(self.units.sizes > 0, dealing.sets_for_scores(self.num_classes))

    def in_sets(self, among: Tensor, most: int) -> list[GroupedScores]:
        """For each model: these units dealt into sets, and all others in one more."""
        units, (classes, rules, _) = self.units, self._narrowed
        sets, count = dealing.deal(units.keys, among, most, self._seed)
        counts, totals = units.summed(sets, count + 1, classes)
        samples = None if units.samples is None else units.by_set(units.samples, sets, count + 1)
        are_samples = units.samples is not None and bool((units.samples <= 1).all())

        def grouped(model: int) -> GroupedScores:
            @cache
            def count_units(proportion: Proportion | None) -> Tensor:
                if proportion is None:
                    return sizes_of(units.sizes).effective
                return units.sizes_by_class(proportion, model)[0].effective[classes]

            tables = tables_of(rules, counts, totals, (model,))
            return GroupedScores(tables, samples, units.has_negatives, count_units, are_samples)

        return [grouped(model) for model in range(len(units.counts))]

    @cached_property
    def _narrowed(self) -> tuple[Tensor, Tables, Tensor]:
        """The classes to resample, the rules for those, and where each class shown is among them.

        The classes that never occur all have the same values, so one stands for the rest.
        """
        rules, needed = self._rules, self.units.occurring.clone()
        if self.units.totals is not None and not rules.per_label:  # weighted kappa goes by index
            needed[:] = True
        if rules.average_absent:
            needed[self._indices] = True
        if rules.ignored is not None:
            needed[rules.ignored] = True
        is_kept = needed[self._indices]
        stand_in = self._indices[is_kept.byte().argmin()]
        needed[stand_in] = True
        classes, position = needed.nonzero()[:, 0], needed.cumsum(0) - 1
        if len(classes) > MAX_CLASSES:
            raise ValueError(
                f"{len(classes):,} classes occur, and this test or interval takes up to "
                f"{MAX_CLASSES:,}. Map the rare classes to one label in preds, baseline and "
                "target, or for the multilabel task, compare some of the labels at a time."
            )
        selection = position[self._indices[needed[self._indices]]]
        among_selected = torch.zeros_like(position)
        among_selected[selection] = torch.arange(len(selection), device="cpu")
        narrowed = replace(
            rules,
            selection=None if rules.selection is None else tuple(selection.tolist()),
            ignored=None if rules.ignored is None else int(position[rules.ignored]),
        )
        return classes, narrowed, among_selected[position[self._indices.where(is_kept, stand_in)]]

    def of_shown(self, name: Name, values: Tensor) -> Tensor:
        return values if name.is_single else values[self._narrowed[2]]


def tables_of(rules: Tables, counts: Counts, totals: Totals | None, at: tuple[int, ...]) -> Tables:
    """Those of one model, or of one set of its units."""
    own = None if totals is None else Totals(*(total[at] for total in totals))
    return rules.with_counts(counts.map(lambda count: count[at]), own)
