"""Builds `Units` from what became of each sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._schema.options import Options
from .._scoring.tables import Totals, grades_of
from .units import Units

_TP, _FP, _FN = range(3)


class _Entries(NamedTuple):
    keys: Tensor  # unit * classes + class, each once
    counts: Tensor


class UnitCounter:
    """Takes samples a chunk at a time, on the CPU. Predictions have the models on a first axis."""

    def __init__(self, options: Options, units: int, models: int, are_samples: bool) -> None:
        self._options, self._models, self._are_samples = options, models, are_samples
        self._dtype = torch.uint8 if are_samples else torch.int64  # there may be millions
        if options.use_weights:
            self._dtype = torch.float64
        self._sizes = torch.zeros(units, dtype=self._dtype, device="cpu")
        self._samples = torch.zeros_like(self._sizes) if options.use_weights else None
        self._totals, self._grades = None, grades_of(options)
        if options.keep_matrix and not options.task.sentences:
            dtype = torch.int32 if self._dtype == torch.uint8 else self._dtype
            dtype = dtype if self._grades is None else torch.float64
            self._totals = torch.zeros(
                models, len(Totals._fields), units, dtype=dtype, device="cpu"
            )
        none = torch.zeros(0, dtype=torch.int64, device="cpu")
        self._entries = [_Entries(none, self._sizes.new_zeros(models, 4, 0))]

    def add_sizes(self, unit: Tensor, weight: Tensor | None = None) -> Tensor:
        """Count samples into the sizes of their units. Returns the amount of each."""
        amount = torch.ones_like(unit, dtype=self._dtype) if weight is None else weight
        self._sizes.index_add_(0, unit, amount)
        if self._samples is not None:
            self._samples.index_add_(0, unit, torch.ones_like(amount))
        return amount

    def add_classes(
        self, unit: Tensor, true: Tensor, predicted: Tensor, weight: Tensor | None = None
    ) -> None:
        """Samples that have one true and one predicted class."""
        amount = self.add_sizes(unit, weight)
        for model, own in enumerate(predicted):
            totals = Totals.of_cells(true[:, None], own[:, None], amount[:, None], self._grades)
            self._add_totals(model, unit, totals)
        self._add([self._of_cells(*each, unit, true, amount) for each in enumerate(predicted)])

    def add_entities(self, model: int, unit: Tensor, true: Tensor, predicted: Tensor) -> None:
        """One model's cells of the matrix. The rows and columns past the classes are left out."""
        found = self._of_cells(model, predicted, unit, true, torch.ones_like(unit))
        is_class = found[1] < self._options.num_classes
        self._add([tuple(each[is_class] for each in found)])

    def add_labels(
        self, unit: Tensor, true: Tensor, predicted: Tensor, known: Tensor, weight: Tensor | None
    ) -> None:
        """Rows of flags, one for each label. A row counts if any of its labels is known."""
        amount, true, predicted = self.add_sizes(unit, weight), true & known, predicted & known
        for model, own in enumerate(predicted):
            is_wrong = (own != true).any(-1)
            self._add_totals(model, unit, Totals.of_rows(amount * ~is_wrong, amount * is_wrong))
        row, index = (true | predicted.any(0) | ~known).nonzero(as_tuple=True)
        true, predicted = true[row, index], predicted[:, row, index]
        unknown = ~known[row, index].expand_as(predicted)
        flags = torch.stack([true & predicted, ~true & predicted, true & ~predicted, unknown], 1)
        keys = unit[row] * self._options.num_classes + index
        self._entries.append(_Entries(keys, flags * amount[row]))

    def finish(self) -> Units:
        keys = torch.cat([each.keys for each in self._entries])
        counts = torch.cat([each.counts for each in self._entries], -1)
        self._entries.clear()
        if not self._are_samples:  # a unit may lie in several chunks
            keys, which = _unique(keys)
            counts = counts.new_zeros(self._models, 4, len(keys)).index_add_(-1, which, counts)
        classes = self._options.num_classes
        return Units(
            num_classes=classes,
            has_negatives=not self._options.task.sentences,
            sizes=self._sizes,
            samples=self._samples,
            totals=self._totals,
            unit=(keys // classes).int(),
            index=(keys % classes).int(),
            counts=counts,
        )

    def _add_totals(self, model: int, unit: Tensor, totals: Totals) -> None:
        if self._totals is not None:
            self._totals[model].index_add_(-1, unit, torch.stack(totals).to(self._totals.dtype))

    def _of_cells(
        self, model: int, predicted: Tensor, unit: Tensor, true: Tensor, amount: Tensor
    ) -> tuple[Tensor, ...]:
        """The unit, class, count and amount of each TP or FN, and then of each FP."""
        is_wrong = true != predicted
        wrong = is_wrong.nonzero()[:, 0]
        count = torch.cat([torch.where(is_wrong, _FN, _TP), torch.full_like(wrong, _FP)])
        index = torch.cat([true, predicted[wrong]])
        unit, amount = (torch.cat([each, each[wrong]]) for each in (unit, amount))
        return unit, index, 4 * model + count, amount

    def _add(self, parts: Sequence[tuple[Tensor, ...]]) -> None:
        unit, index, count, amount = map(torch.cat, zip(*parts, strict=True))
        keys, which = _unique(unit * self._options.num_classes + index)
        counts = self._sizes.new_zeros(self._models * 4 * len(keys))
        counts.index_add_(0, count * len(keys) + which, amount.to(self._dtype))
        self._entries.append(_Entries(keys, counts.view(self._models, 4, len(keys))))


def _unique(keys: Tensor) -> tuple[Tensor, Tensor]:
    values, which = np.unique(keys.numpy(), return_inverse=True)
    return torch.from_numpy(values), torch.from_numpy(which)
