"""Three counts per class in place of the matrix: TP, FN and FP.

With weights there is a fourth, the unweighted `mistakes` that `with_true_negatives` needs.
"""

from __future__ import annotations

from functools import partial
from typing import final

import numpy as np
import torch
from torch import Tensor

from .._counting import host
from .._counting.decisions import Addition, Additions, Constants, Verdict, decide, place_of
from .._counting.kind import Kind
from .._counting.tuning import FEW_SAMPLES
from .._inputs.batch import Batch
from .._inputs.tensors import Array
from .._schema.backend import Backend
from .._schema.counts import Counts, with_true_negatives
from .._schema.layout import SUM, TALLIES, Cells, Part, Step
from .._schema.options import Options
from .._schema.stored_counts import StoredCounts


@final
class Margins(Kind):
    def __init__(self, options: Options) -> None:
        names = ["tp", "fn", "fp", "mistakes"] if options.use_weights else ["tp", "fn", "fp"]
        parts = [Part(name, (options.num_classes,)) for name in names]
        super().__init__(options, parts, sample_parts=["tp", "fn"])

    # From a batch to counts

    def additions(self, batch: Batch, constants: Constants, backend: Backend) -> Additions:
        """A sample's place is its target's TP or FN. If it is wrong, it is also an FP."""
        offsets = self.layout.offsets
        target, pred, reasons = decide(batch, self.options, constants, backend)
        cell = torch.add(target, pred != target, alpha=self.options.num_classes)
        verdict = Verdict(batch, self.layout, place_of(cell, reasons))
        wrong = verdict.counted() & (verdict.place >= offsets["fn"])
        others = [Addition(pred + offsets["fp"], verdict.weigh(wrong), SUM)]
        if self.options.use_weights:
            has_weight = wrong if verdict.weight is None else wrong & (verdict.weight > 0)
            for side in (pred, target):
                others.append(Addition(side + offsets["mistakes"], has_weight, SUM))
        return Additions(verdict, others)

    def count_on_host(self, counts: Array, batch: Batch) -> list[Step] | None:
        layout, options, classes = self.layout, self.options, self.options.num_classes
        if batch.target.numel() > FEW_SAMPLES:
            count = partial(host.large.count_labels, options, self._to_cells, 2)
            return host.large.count_by_group(counts, layout, options, batch, count)
        if (given := host.small.read(batch, options, layout)) is None:
            return None
        steps = given.flatten_and_tally(counts, options.ignored_code)
        target = host.small.cells_of((given.target,), (classes,))
        pred = host.small.cells_of((given.pred,), (classes,))
        if steps is None or target is None or pred is None:
            return None
        wrong = target != pred
        starts = {name: offset - TALLIES for name, offset in layout.offsets.items()}
        steps.append(given.step_to_add(counts, target + wrong * starts["fn"]))
        steps.append(given.step_to_add(counts, pred + starts["fp"], wrong))
        if options.use_weights:
            has_weight = wrong if given.weight is None else wrong & (given.weight > 0)
            for side in (pred, target):
                cells = side + starts["mistakes"]
                steps.append(given.step_to_add(counts, cells, has_weight, weighted=False))
        return steps

    def _to_cells(self, target: Array, pred: Array, live: Array | None) -> int:
        """A target becomes its TP or FN cell, and a wrong prediction its FP cell."""
        classes, wrong = self.options.num_classes, target != pred
        if live is not None:
            wrong &= live
            target *= live
        target += wrong * target.dtype.type(classes)
        pred += 2 * classes
        pred *= wrong
        return int(np.count_nonzero(wrong))

    # From counts to a result

    def class_counts(self, cells: Cells) -> Counts:
        return with_true_negatives(cells["tp"], cells["fp"], cells["fn"], cells.get("mistakes"))

    def outcomes(self, cells: Cells) -> Tensor:
        return torch.stack([cells["tp"], cells["fn"]], -1)

    def check(self, stored: StoredCounts) -> None:
        mistakes = stored.by_group("fn")
        problem = "fp and fn do not add up to the same number of mistakes."
        stored.equal(stored.by_group("fp"), mistakes, problem)
        both = zip(stored.parts["fp"], stored.parts["fn"], strict=True)
        group, index, amount = map(np.concatenate, both)
        problem = "A class has more fp and fn than there are mistakes."
        stored.each_at_most(group, index, amount, mistakes, problem)
        stored.check_samples(stored.by_group("tp") + mistakes)
