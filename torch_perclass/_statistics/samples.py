"""Intervals from pooled counts, where each sample is independent and unweighted."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._schema.counts import Counts, Pairs
from .._scoring.formulas import ACCURACY, Proportion, denominator_of
from .._scoring.names import Name
from .._scoring.tables import Tables
from .distributions import Bounds
from .intervals import auroc_over_samples, wilson_over_samples
from .score_sets import ScoreSets, narrowed
from .sets import sets_for_scores


@dataclass(eq=False)
class ScoresOfSamples:
    """Wilson's interval for proportions. For other scores, each sample is left out in turn."""

    tables: Tables
    pairs: Callable[[], Iterable[Pairs]]  # only a joint score asks for the matrix

    def interval(self, name: Name, level: float) -> Bounds:
        score, counts = name.of_counts, self.tables.counts
        if score.name == "balanced_accuracy" and (counts.tp + counts.fn).count_nonzero() == 1:
            name = name._replace(score=(score := ACCURACY))  # with one true class, they are equal
        if name.is_joint:
            return self._in_cells.interval(name, level)
        if score.proportion is None:
            return self._by_class.interval(name, level)
        low, high = wilson_over_samples(*score.proportion(self.tables.counts_for(score)), level)
        return score.from_proportion(low), score.from_proportion(high)

    @cached_property
    def _by_class(self) -> ScoreSets:
        """To a single class, a sample is one of four kinds, so four sets stand for them all."""
        times = torch.stack(self.tables.counts).double().nan_to_num(0)
        kinds = torch.eye(4, dtype=torch.float64, device="cpu")[..., None].expand(4, *times.shape)
        return ScoreSets(self.tables.with_counts(Counts(*kinds)), times)

    @cached_property
    def _in_cells(self) -> ScoreSets:
        """A set stands for the samples of each filled cell. Those of many cells are dealt."""
        true, predicted, amount = map(torch.cat, zip(*self.pairs(), strict=True))
        tp, fp, fn, _ = counts = self.tables.counts
        held = narrowed(self.tables, tp + fp + fn > 0)
        true, predicted = (torch.searchsorted(held.classes, side) for side in (true, predicted))
        rules = replace(held.rules, counts=counts.map(lambda count: count[held.classes]))
        most = sets_for_scores(len(held.classes))
        if len(amount) <= most:
            each = torch.eye(len(amount), dtype=torch.int64, device="cpu")
            return ScoreSets(rules.with_cells(true, predicted, each), amount.double()[:, None])

        def count_units(proportion: Proportion | None) -> Tensor:
            sizes = amount.sum() if proportion is None else denominator_of(proportion)(rules.counts)
            return sizes.double()

        dealt = np.random.default_rng(0).multinomial(amount.numpy(), np.full(most, 1 / most))
        tables = rules.with_cells(true, predicted, torch.from_numpy(dealt).T)
        return ScoreSets(tables, count_units=count_units)


@dataclass(eq=False)
class AreasOfSamples:
    """The score interval of each class's AUROC."""

    area: Tensor
    error: Tensor  # DeLong's
    sizes: Tensor  # the negatives and the positives, on the last axis

    def interval(self, name: Name, level: float) -> Bounds:
        return auroc_over_samples(self.area, self.error, self.sizes, level)
