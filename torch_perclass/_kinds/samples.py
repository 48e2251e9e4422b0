"""One record for each sample of a data set. Records merge by maximum, so repeats change nothing.

A record is an int64. Its low 31 bits are the place that the sample would have in a confusion
matrix: a cell, or the tally that says why it was left out. Above them lie the bits of its margin
as a float32, which is never negative and so sorts as its bits do. A sample never seen has 0.
"""

from __future__ import annotations

import math
from functools import partial
from typing import final

import numpy as np
import torch
from torch import Tensor

from .._counting import host
from .._counting.decisions import Addition, Additions, Constants, Verdict, best_class
from .._counting.kind import Kind
from .._counting.labels import to_int64
from .._counting.place_table import Lookup, lookup_for, places_in_matrix
from .._inputs.batch import Batch
from .._inputs.shapes import show
from .._inputs.tensors import Array, widen
from .._schema.backend import INFINITY_BITS, Backend, float_bits
from .._schema.counts import Counts, from_cells
from .._schema.faults import Fault
from .._schema.layout import COUNTED, FIRST_MARK, IGNORED, MAXIMUM, TALLIES, Cells, Part, Step
from .._schema.options import Options
from .._schema.stored_counts import StoredCounts

_PLACE_BITS = 31
_NO_MARGIN = 0x7FC00000  # the bits of a float32 NaN
# There are no groups, so the index travels as `Batch.group` and has that argument's tally.
BAD_INDEX = int(Fault.GROUP_VALUE)

# NumPy is quicker with arrays than with Python's numbers, and with one axis they keep their dtype.
_MARGIN_UNIT, _FIRST_CELL = np.array([2**_PLACE_BITS], np.int64), np.array([TALLIES], np.int64)
_maximum_at = np.maximum.at


def places_of(records: Tensor) -> Tensor:
    return records.bitwise_and(2**_PLACE_BITS - 1)


def margins_of(records: Tensor) -> Tensor:
    """NaN for a predicted label."""
    return (records >> _PLACE_BITS).int().view(torch.float32)


def classes_of(records: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    """The true and the predicted class. Both are 0 for a sample that was not counted."""
    cells = places_of(records).int().sub_(TALLIES).clamp_(min=0)
    true = cells // num_classes
    return true, cells.sub_(true, alpha=num_classes)


@final
class Records(Kind):
    result_name = "Samples"
    advice_on_size = "Look at a part of the data set at a time."

    def __init__(self, options: Options) -> None:
        assert options.num_samples is not None
        self.length = options.num_samples
        # "rows" counts each valid row, so with repeats it exceeds the number of records.
        parts = [Part("rows", (1,)), Part("records", (self.length,), MAXIMUM)]
        super().__init__(options, parts, sample_parts=["rows"])

    def describe_size(self) -> str:
        return f"{self.length:,} samples"

    # From a batch to counts

    def with_index(self, batch: Batch, index: Tensor | None) -> Batch:
        """The batch with a single axis of samples, and with each one's index as its group."""
        if batch.preds.ndim != (1 if batch.axis is None else 2) or batch.axis == 0:
            batch = self._in_rows(batch)
        rows = batch.preds.shape[0]
        if index is None:
            if rows != self.length:
                raise ValueError(
                    f"index is missing, and the batch has {rows:,} rows of {self.length:,}. Unless "
                    "it is the whole data set, pass each row's position in that, as with "
                    "index=sample_index(loader, step)."
                )
            index = torch.arange(rows, device=batch.target.device)
        elif index.dtype == torch.bool:
            raise TypeError(
                f"index is {show(index)}; expected each row's position in the data set. To leave "
                "rows out, pass it as mask."
            )
        elif index.is_floating_point() and self.length - 1 > 2 / torch.finfo(index.dtype).eps:
            raise TypeError(
                f"index is {show(index)}, which cannot hold every position up to "
                f"{self.length - 1:,}; expected integers. Keep it out of any cast of the batch."
            )
        elif index.shape != (rows,):
            if index.numel() != rows or index.squeeze().ndim > 1:
                raise ValueError(
                    f"index has shape {tuple(index.shape)}; expected ({rows},): each row's "
                    "position in the data set, as from sample_index(loader, step)."
                )
            index = index.reshape(rows)
        batch.group = index
        return batch

    def _in_rows(self, batch: Batch) -> Batch:
        """Bring the classes to the last axis, and drop the other axes of size 1."""
        axis, classes, samples = batch.axis, self.options.num_classes, batch.sample_shape()
        if math.prod(samples[1:]) != 1:
            raise ValueError(
                f"preds are {show(batch.preds)}, which is {math.prod(samples[1:]):,} decisions per "
                "row; PerClassSamples keeps one. Flatten them and give each an index of its own, "
                "or use PerClassMetrics with a group for each row."
            )

        def flatten(tensor: Tensor) -> Tensor:
            if axis is not None and tensor.ndim > len(samples):
                return tensor.movedim(axis, -1).reshape(-1, classes)
            return tensor.reshape(-1)

        return batch.map(flatten).replace(axis=None if axis is None else 1)

    def lookups(self, device: torch.device) -> Lookup | None:
        return lookup_for(self.options, device)

    def additions(self, batch: Batch, constants: Constants, backend: Backend) -> Additions:
        """A bad index outranks every other fault, so each other tally's samples have a record."""
        assert batch.group is not None
        given, batch = widen(batch.group), batch.replace(group=None)
        index = to_int64(given).clamp(0, self.length - 1)
        bad_index = index != (given if given.is_floating_point() else given.long())

        place = places_in_matrix(batch, self.options, constants, backend)
        verdict = Verdict(batch, self.layout, place)
        margins = self._margin_bits(batch, verdict.place >= TALLIES, backend)
        records = torch.add(verdict.place, margins.long(), alpha=2**_PLACE_BITS)
        records.masked_fill_(bad_index, 0)
        if verdict.present is not None:
            records.mul_(verdict.present)
        # From here on, the place of every valid row is the one cell of "rows".
        verdict.place.clamp_(max=TALLIES).masked_fill_(bad_index, BAD_INDEX)
        places = index.add_(self.layout.offsets["records"])
        return Additions(verdict, [Addition(places, records, MAXIMUM)])

    def _margin_bits(self, batch: Batch, in_cell: Tensor, backend: Backend) -> Tensor:
        scores = batch.preds
        if batch.axis is not None:
            true = best_class(batch.target, 1, backend)[0] if batch.is_soft() else batch.target
            true = true.long().clamp(0, self.options.num_classes - 1)
            margins = widen(scores.amax(1)) - widen(scores.gather(1, true[:, None])[:, 0])
        elif self.options.task.thresholded and scores.is_floating_point():
            margins = (widen(scores) - self.options.margin_origin).abs_()
        else:
            return in_cell * _NO_MARGIN
        # A tie can also give -0.0, and between infinite scores it gives NaN.
        return float_bits(margins.float()) * (margins > 0).logical_and_(in_cell)

    def count_on_host(self, counts: Array, batch: Batch) -> list[Step] | None:
        if (found := host.samples.read(batch, self.options, self.layout)) is None:
            return None
        index, cells, margins, ignored = found
        if margins is None:
            cells += (_NO_MARGIN << _PLACE_BITS) + TALLIES
        else:
            bits = margins.view(np.uint32)
            if bits.item(bits.argmax()) > INFINITY_BITS:  # a NaN or -0.0, which torch deals with
                return None
            cells += np.multiply(bits, _MARGIN_UNIT)
            cells += _FIRST_CELL
        records, counted = counts[self.layout.offsets["records"] :], len(index)
        steps = host.small.tally_steps(counts, counted, len(ignored))
        steps.append(partial(counts.__setitem__, TALLIES, counts.item(TALLIES) + counted))
        steps.append(partial(_maximum_at, records, index, cells))
        if len(ignored):
            steps.append(partial(_maximum_at, records, ignored, IGNORED))
        return steps

    # From counts to a result

    def class_counts(self, cells: Cells) -> Counts:
        records, classes = cells["records"], self.options.num_classes
        true, predicted = classes_of(records, classes)
        return from_cells(true, predicted, (records >= TALLIES).long(), classes)

    def outcomes(self, cells: Cells) -> Tensor:
        return cells["records"]

    def check(self, stored: StoredCounts) -> None:
        stored.check_samples(stored.by_group("rows"))
        records, classes = stored.parts["records"][2], self.options.num_classes
        bits, places = np.divmod(records, 2**_PLACE_BITS)
        is_cell = (places >= TALLIES) & (places < TALLIES + classes**2)
        has_margin = (bits <= INFINITY_BITS) | (bits == _NO_MARGIN)
        if not self.options.task.thresholded and self.options.top_k == 1:
            is_right = (places - TALLIES) % (classes + 1) == 0
            has_margin &= ~is_right | (bits == 0) | (bits == _NO_MARGIN)
        if self.options.ignored_class is not None:
            is_cell &= (places - TALLIES) // classes != self.options.ignored_class
        is_left_out = (records < FIRST_MARK) & (records != BAD_INDEX)
        if len(odd := records[~((is_cell & has_margin) | is_left_out)]):
            raise ValueError(f"records has {odd[0]}, which is no sample's classes and margin.")

        _, tally, amount = stored.parts["tallies"]
        rows = np.zeros(TALLIES, np.int64)
        np.add.at(rows, tally, amount)
        recorded = np.bincount(np.where(is_cell, COUNTED, records), minlength=TALLIES)
        stored.at_most(recorded, rows, "There are more records than the tallies have samples.")
        if rows[FIRST_MARK:].any():
            raise ValueError("The tallies tell of rows or groups of several samples.")
        if rows[COUNTED] and not recorded[COUNTED]:
            raise ValueError("Samples were counted, but none has a record.")
