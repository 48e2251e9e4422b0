"""Multilabel counts: a 2 x 2 matrix for each label, and how many rows have a mistake or none."""

from __future__ import annotations

from functools import partial
from typing import final

import numpy as np
import torch

from .._counting.decisions import Addition, Additions, Constants, Verdict
from .._counting.host.large import chunks, count_by_group, narrow
from .._counting.host.small import HostBatch, live_samples, tally_steps
from .._counting.kind import Kind
from .._counting.place_table import Lookup, lookup_for, places_in_matrix
from .._counting.tuning import FEW_LABELS, SAMPLE_CHUNK
from .._inputs.batch import Batch
from .._inputs.tensors import Array
from .._schema.backend import Backend
from .._schema.counts import Counts
from .._schema.layout import SUM, TALLIES, Cells, Part, Step
from .._schema.options import Options
from .._schema.stored_counts import StoredCounts

_ROWS = "wrong_and_right_rows"
_FP, _FN, _CELLS_PER_LABEL = 1, 2, 4  # a label's cells are TN, FP, FN and TP


@final
class Multilabel(Kind):
    def __init__(self, options: Options) -> None:
        parts = [Part("matrix", (options.num_classes, 2, 2)), Part(_ROWS, (2,))]
        super().__init__(options, parts, sample_parts=[_ROWS])

    # From a batch to counts

    def lookups(self, device: torch.device) -> Lookup | None:
        return lookup_for(self.options, device)

    def additions(self, batch: Batch, constants: Constants, backend: Backend) -> Additions:
        """Find each entry's cell in the first label's matrix, then shift it to its own label's."""
        place = places_in_matrix(batch, self.options, constants, backend)
        verdict = Verdict(batch, self.layout, place)
        place, counted = verdict.place, verdict.counted()
        wrong = (place == TALLIES + _FP).logical_or_(place == TALLIES + _FN)
        if verdict.present is not None:
            wrong &= counted
        rows = counted.any(-1, keepdim=True)
        right_rows = wrong.any(-1, keepdim=True).logical_not_()
        row_places = right_rows + self.layout.offsets[_ROWS]
        labels = constants.arange(self.options.num_classes, backend)
        place.add_(counted * labels, alpha=_CELLS_PER_LABEL)
        return Additions(verdict, [Addition(row_places, verdict.weigh(rows), SUM)], samples=rows)

    def count_on_host(self, counts: Array, batch: Batch) -> list[Step] | None:
        return count_by_group(counts, self.layout, self.options, batch, self._count_rows)

    def _count_rows(self, block: Array, given: HostBatch) -> list[Step] | None:
        """Count by summing columns of bytes, which is faster than adding entry by entry."""
        labels = self.options.num_classes
        sums = np.zeros((4, labels), np.int64)
        rows = wrong_rows = ignored = 0
        shape = max(1, SAMPLE_CHUNK // labels), labels
        for _, wide_pred, wide_target, mask in chunks(given, shape):
            live, dropped = live_samples(wide_target, mask, self.options.ignored_code)
            target, pred = np.empty_like(wide_target, np.int8), np.empty_like(wide_pred, np.int8)
            if not (narrow(wide_target, 2, live, target) and narrow(wide_pred, 2, live, pred)):
                return None
            if labels < FEW_LABELS:
                target, pred = np.asfortranarray(target), np.asfortranarray(pred)
                live = None if live is None else np.asfortranarray(live)
            if live is not None:
                target, pred = target * live, pred * live
            sums[0] += len(target) if live is None else live.sum(0, dtype=np.int32)
            for total, flags in zip(sums[1:], (target, pred, target & pred), strict=True):
                total += flags.sum(0, dtype=np.int16 if len(target) < 2**15 else np.int32)
            rows += len(target) if live is None else int(np.count_nonzero(live.any(1)))
            wrong_rows += int(np.count_nonzero((target != pred).any(1)))
            ignored += dropped
        seen, true, predicted, tp = sums
        tables = np.stack([seen - true - predicted + tp, predicted - tp, true - tp, tp], 1)
        found, cells = np.append(tables, (wrong_rows, rows - wrong_rows)), block[TALLIES:]
        return [partial(np.add, cells, found, cells), *tally_steps(block, rows, ignored)]

    # From counts to a result

    def class_counts(self, cells: Cells) -> Counts:
        tn, fp, fn, tp = cells["matrix"].flatten(-2).unbind(-1)
        return Counts(tp, fp, fn, tn)

    @staticmethod
    def row_counts(cells: Cells) -> Counts:
        """Whole rows as one class: TP if all labels are right, else FN. Accuracy is its recall."""
        wrong, right = cells[_ROWS].chunk(2, -1)
        return Counts(right, torch.zeros_like(right), wrong, torch.zeros_like(right))

    def check(self, stored: StoredCounts) -> None:
        rows, wrong_rows = stored.by_group(_ROWS), stored.by_group(_ROWS, lambda index: index == 0)
        group, index, amount = stored.parts["matrix"]
        label = index // _CELLS_PER_LABEL
        stored.each_at_most(group, label, amount, rows, "A label has more entries than rows.")

        def is_mistake(index: Array) -> Array:
            return np.isin(index % _CELLS_PER_LABEL, (_FP, _FN))

        problem = "The wrong rows do not fit the labels' mistakes."
        stored.at_most(wrong_rows, stored.by_group("matrix", is_mistake), problem)
        stored.each_at_most(group, label, amount * is_mistake(index), wrong_rows, problem)
        stored.check_samples(rows)
