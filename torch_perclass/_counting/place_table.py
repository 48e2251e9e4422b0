"""A precomputed table of the place of every pair of a target and a prediction.

It gives the same places as the rules in `decisions`, in three to five operations instead of a
dozen. That matters on a GPU, where each operation launches a kernel. Compiled code fuses the rules,
so it does not use the table.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from .._inputs.batch import Batch
from .._inputs.tensors import widen
from .._schema.backend import Backend, traits_of, widest_float
from .._schema.faults import Fault
from .._schema.layout import IGNORED, TALLIES
from .._schema.options import OVERSHOOT, Options
from .decisions import Constants, decide, place_of
from .labels import EXACT_IN_FLOAT32
from .tuning import TABLE_CLASSES


def lookup_for(options: Options, device: torch.device) -> Lookup | None:
    """The table for these options and this device, or None if it would not work or not help."""
    serves = (
        device.type != "cpu"
        and traits_of(device).has_bucketize
        and traits_of(device).maximum_keeps_nan
        and not torch.compiler.is_compiling()
        and options.num_labels <= TABLE_CLASSES
        and options.top_k == 1
        and not isinstance(options.threshold, tuple)
        and abs(options.ignored_code or 0) < EXACT_IN_FLOAT32  # and so is its successor
    )
    return Lookup(options, device) if serves else None


def places_in_matrix(
    batch: Batch, options: Options, constants: Constants, backend: Backend
) -> Tensor:
    """Each sample's place, if the cells are a matrix with true labels in rows."""
    lookup: Lookup | None = constants.lookups
    if lookup is not None and not backend.compiled and lookup.covers(batch):
        return lookup.places(batch)
    target, pred, reasons = decide(batch, options, constants, backend)
    return place_of(torch.add(pred, target, alpha=options.num_labels), reasons)


class Lookup:
    """A table of places, with a row for each target and a column for each prediction.

    `bucketize` finds the row and the column. Invalid values have rows and columns of their own, so
    the same call also checks the range.
    """

    def __init__(self, options: Options, device: torch.device) -> None:
        labels, ignore = options.num_labels, options.ignored_code
        special = {*range(labels), *([] if ignore is None else [ignore])}
        edges = np.array(sorted(special | {value + 1 for value in special}))
        values = np.append(edges[0] - 1, edges)  # one from each bucket
        valid = (values >= 0) & (values < labels)

        rows = np.where(valid, TALLIES + values * labels, Fault.TARGET_RANGE)
        rows = np.append(np.where(values == ignore, IGNORED, rows), Fault.TARGET_FRACTION)[:, None]

        def table(*columns: int) -> Tensor:
            """Each column is a predicted class or a negated fault. A fault of the target wins."""
            preds = np.array(columns)
            places = np.where(rows < TALLIES, rows, np.where(preds < 0, -preds, rows + preds))
            return torch.from_numpy(places.astype(np.int32)).to(device)

        # In each table, the last column is for NaN or a fraction.
        by_label = np.where(valid, values, -Fault.PREDS_RANGE)
        if options.task.thresholded:
            beyond = [] if options.from_logits else [-Fault.PREDS_PROBABILITY]
            self._by_label = table(*by_label, -Fault.PREDS_FRACTION)
            self._by_score = table(*beyond, 0, 1, *beyond, -Fault.PREDS_NAN)
        else:  # these two are large, so they share their memory
            whole = table(*by_label, -Fault.PREDS_FRACTION, -Fault.PREDS_NAN)
            self._by_label, self._by_score = whole[:, :-1], whole[:, int(valid.argmax()) :]

        floats = {torch.float32, widest_float(device)}
        self._label_edges = {
            dtype: torch.tensor(edges.tolist(), dtype=dtype, device=device)
            for dtype in (torch.int64, *floats)
        }
        self._score_edges = {dtype: _score_edges(options, dtype).to(device) for dtype in floats}
        self._thresholded = options.task.thresholded

    @staticmethod
    def covers(batch: Batch) -> bool:
        """Whether the table can be used. It has no rows for soft targets or huge uint64 values."""
        return not batch.is_soft() and torch.uint64 not in (batch.preds.dtype, batch.target.dtype)

    def places(self, batch: Batch) -> Tensor:
        preds, target, axis = batch.preds, batch.target, batch.axis
        # Flatten everything, because indexing with a 0-d tensor would wait for the device.
        if axis is None and not (self._thresholded and preds.is_floating_point()):
            table, column = self._by_label, self._bucket(preds, self._by_label.shape[1] - 1)
        else:
            if axis is None:
                scores = widen(preds).flatten().contiguous()
                column = torch.bucketize(scores, self._score_edges[scores.dtype])
            else:
                scores, column = (found.flatten() for found in preds.max(axis))
            table = self._by_score
            column.masked_fill_(scores.isnan(), table.shape[1] - 1)
            del scores
        return table[self._bucket(target, len(table) - 1), column].view(target.shape)

    def _bucket(self, labels: Tensor, fraction: int) -> Tensor:
        floats = labels.is_floating_point()
        labels = (widen(labels) if floats else labels.long()).flatten().contiguous()
        bucket = torch.bucketize(labels, self._label_edges[labels.dtype], right=True)
        return bucket.masked_fill_(labels != labels.floor(), fraction) if floats else bucket


def _score_edges(options: Options, dtype: torch.dtype) -> Tensor:
    """The edges that split scores into too low, negative, positive and too high.

    A bucket includes its upper edge, so the first edge lies just below the lowest valid score.
    """
    (cutoff,) = options.cutoffs
    edges = torch.tensor([-OVERSHOOT, cutoff, 1 + OVERSHOOT], dtype=dtype, device="cpu")
    edges[0] = edges[0].nextafter(edges[0] - 1)
    return edges[1:2].clone() if options.from_logits else edges
