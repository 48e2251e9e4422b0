"""From whole arrays to results: of all the data, and of each slice."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from .._base.grouped import Grouped
from .._confusion.metric import PerClassMetrics
from .._counting.inputs import read
from .._counting.kind import Kind
from .._curves.metric import PerClassCurves
from .._inputs.batch import Batch
from .._inputs.name_lookup import Text
from .._inputs.sentences import sentence_of_each_token
from .._inputs.shapes import without
from .._inputs.slices import BySlice, argument_name, columns_in, find_slices
from .._inputs.tensors import Array, as_tensor
from .._kinds import kind_for
from .._kinds.curves import Histograms
from .._schema.checks import check_int
from .._schema.classes import Classes
from .._schema.faults import Fault, InvalidInputError, describe
from .._schema.frames import check_rows, has_default_index, index_of
from .._schema.option_rules import HISTOGRAM_BUDGET, MIN_BINS
from .._schema.options import Options
from .._schema.tasks import BINARY
from .._slices.cutting import MATRIX_CLASSES, Rows, needs_rows, valid_groups
from .._statistics.counting import count_units, with_index
from .._statistics.dealing import MOST_CURVES_WITH_ROWS, sets_for_curves
from .._statistics.units import Units
from .whole_arrays import WholeArrays

MAX_CURVE_BYTES = 2**31  # for each model of a comparison, even if `bins` asks for more
_MOST_SCORES = 2**25  # of which curves keep the rows, at 12 bytes each


class Counter:
    """Counts each model. Those that are to be compared keep their units, whatever those are."""

    def __init__(self, arrays: WholeArrays, options: Options) -> None:
        self.arrays, self.options = arrays, options
        self._accumulator: Any = PerClassCurves if options.curves else PerClassMetrics
        self._is_compared = len(arrays.models) > 1
        if arrays.group is None and options.num_groups is not None:
            raise ValueError(
                "num_groups or group_names is given, but no group. Pass both or neither."
            )

    @staticmethod
    def of(arrays: WholeArrays) -> Counter:
        """With options for the arrays. Those of several models leave memory to resample them."""
        given = arrays.options
        if len(arrays.models) > 1 and given["curves"]:
            options = Options.check(given | {"bins": MIN_BINS})
            units = options.num_groups or Counter(arrays, options)._rows.length
            return Counter(arrays, _with_bins_for_sets(options, given, units))
        options = Options.check(given)
        has_choice = not (options.task.multilabel or options.task.sentences)
        if len(arrays.models) > 1 and has_choice and "keep_matrix" not in given:
            options = replace(options, keep_matrix=options.num_classes <= MATRIX_CLASSES)
        return Counter(arrays, options)

    def results(self, slice_by: Any) -> tuple[list[Any], BySlice[list[Any]] | None]:
        """Each model's result of all the data, and of each slice if there is `slice_by`."""
        if slice_by is None:
            return self._whole(), None
        columns = columns_in(slice_by)
        slices = find_slices(columns, self._rows.length)
        for name, column in columns.items():
            self._check_index(argument_name(name), column)
        wholes = self._whole()
        return wholes, slices.like(self._rows.sliced([each._on_cpu for each in wholes], slices))

    def _whole(self) -> list[Any]:
        if not self._is_compared and (self.arrays.group is not None or not self._rows.keeps_units):
            return self._by_metric(self.options)
        batches = self._batches
        if any(batch.preds.is_meta for batch in batches):
            return self._by_metric(self.options)
        results = self._rows.whole()
        faults = [_faults(each) if self.options.on_invalid != "skip" else {} for each in results]
        is_plain = all(batch.doubt is None and batch.is_on_cpu() for batch in batches)
        if any(faults) or not is_plain or "device" in self.arrays.options:
            # A metric knows best what is wrong with the samples, and where a result belongs.
            groups = self.options.num_groups if results[0]._has_groups else None
            plain = self._by_metric(self.options if groups else _without_groups(self.options))
            for found in filter(None, faults):
                raise InvalidInputError(describe(found, self.options, {}))
            return [x.to(y._snapshot.device) for x, y in zip(results, plain, strict=True)]
        for result in results:
            result._warn_after_compute()
        return results

    def _by_metric(self, options: Options) -> list[Any]:
        arrays, results = self.arrays, []
        group = None if options.num_groups is None else arrays.group
        others = {"mask": arrays.mask, "sample_weight": arrays.sample_weight}
        for (name, preds), edges in zip(arrays.models.items(), self._edges, strict=True):
            own = replace(options, edges=edges) if edges is not None else options
            metric = self._accumulator._of_options(own, arrays.options.get("device"))
            with _naming(name):
                metric.update(preds, arrays.target, **others, group=group)
                results.append(metric.compute())
        return results

    # The arrays as rows

    @cached_property
    def _kind(self) -> Kind:
        return kind_for(_without_groups(self.options))

    @cached_property
    def _edges(self) -> list[tuple[float, ...] | None]:
        """The bins of binary curves are fitted to each model's scores."""
        kind = self._kind if self.options.curves and self.options.task is BINARY else None
        if not isinstance(kind, Histograms) or any(x.preds.is_meta for x in self._batches):
            return [None] * len(self.arrays.models)
        return list(map(kind.fitted_edges, self._batches))

    @cached_property
    def _batches(self) -> list[Batch]:
        arrays, kind, group, batches = self.arrays, self._kind, None, []
        if arrays.group is not None:
            kind, group = with_index(kind), as_tensor("group", arrays.group, Text(self.options))
        for name, preds in arrays.models.items():
            with _naming(name):
                batches.append(
                    read(kind, preds, arrays.target, arrays.mask, arrays.sample_weight, group)
                )
        return batches

    @cached_property
    def _rows(self) -> Rows[Any]:
        options, batch = self.options, self._batches[0]
        row, length = self._row_of(batch)
        samples = _samples_of(batch)[: -1 if options.task.multilabel else None]
        noun = "sample" if math.prod(samples) <= length else "row"
        noun = "sentence" if options.task.sentences else noun
        keeps_rows = batch.group is None and needs_rows(options, noun)
        if options.curves:
            entries = min(batch.preds.numel(), length * self._kind.layout.width)
            keeps_rows &= entries <= _MOST_SCORES and options.num_classes <= MOST_CURVES_WITH_ROWS
        groups = Classes(range(options.num_groups or 0), options.group_names)
        result = self._accumulator._result_type
        return Rows(
            count=self._count,
            make=lambda snapshot, units: result(snapshot, None, units),
            row=row,
            length=length,
            noun=noun,
            keeps_units=self._is_compared or keeps_rows,
            group=None if batch.group is None else valid_groups(batch.group, len(groups.indices)),
            groups=None if batch.group is None else groups,
        )

    def _row_of(self, batch: Batch) -> tuple[Array, int]:
        """Each sample's row, shaped to broadcast, and the number of rows."""
        if batch.lengths is not None:
            return sentence_of_each_token(batch.lengths)[None], len(batch.lengths)
        shape = _samples_of(batch)
        length = shape[0] if len(shape) > self.options.task.multilabel else 1
        return np.arange(length).reshape([length, *[1] * len(shape)][: len(shape)]), length

    def _count(self, index: Array, total: int, noun: str) -> list[Units]:
        found = []
        for batch, edges in zip(self._batches, self._edges, strict=True):
            kind = self._kind
            kind = kind if edges is None else kind_for(replace(kind.options, edges=edges))
            # The models' samples may differ by an axis of size 1.
            shapes = self._row_of(batch)[0].shape, () if batch.group is None else batch.group.shape
            own = np.broadcast_to(index, np.broadcast_shapes(index.shape, self._rows.row.shape))
            shape = np.broadcast_shapes(*shapes) if own.size > self._rows.row.size else shapes[0]
            unit = torch.from_numpy(own.reshape(shape).copy())
            found.append(count_units(kind, batch.replace(group=unit), total, noun))
        return found

    def _check_index(self, name: str, column: Any) -> None:
        """Refuse a column whose index suggests other rows than its positions do."""
        if (index := index_of(column)) is None:
            return
        given, group, groups = self.arrays.given, self._rows.group, self._rows.groups
        indexed = (
            key for key in ("target", "preds", "group") if index_of(given.get(key)) is not None
        )
        if other := next(indexed, None):
            check_rows(**{name: column, other: given[other]})
            if index.equals(index_of(given[other])):
                return
        if group is None or groups is None or has_default_index(column):
            return
        rows = groups.rows_in(index) if len(index) == len(groups.indices) else None
        if rows is not None and not np.array_equal(group.ravel(), np.argsort(rows)):
            raise ValueError(
                f"{name} has the groups' names as its index, so it could hold a value for each "
                "group or for each row. To go by name, pass it to .slice_by(...) of the result. If "
                "it has a value for each row, pass its .to_numpy()."
            )


def _with_bins_for_sets(options: Options, given: dict[str, Any], units: int) -> Options:
    """The bins share the memory with the sets that stand in for the units."""
    classes, bins = options.num_classes, given.get("bins")
    sets = max(1, min(sets_for_curves(options), units))
    size = 16 * sets * classes * (MIN_BINS if bins is None else check_int("bins", bins))
    if size > (limit := HISTOGRAM_BUDGET if bins is None else MAX_CURVE_BYTES):
        fix = (
            "Compare some of the classes at a time, with task='multilabel' on their columns. For "
            "the multiclass task, take those of the softmax and of a one-hot target."
        )
        if (fewest := 16 * sets * classes * MIN_BINS) <= MAX_CURVE_BYTES:
            fix = f"Pass bins={MIN_BINS} to spend {fewest >> 20:,} MiB on each model."
        raise ValueError(
            f"Comparing the curves of {classes:,} classes needs {size >> 20:,} MiB for each model; "
            f"the limit is {limit >> 20:,} MiB. {fix}"
        )
    in_sets = {"num_groups": sets, "group_names": None}
    return replace(options, bins=Options.check(given | in_sets).bins)


@contextmanager
def _naming(model: str) -> Iterator[None]:
    """Errors speak of preds, so say which argument stood in that place."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if model != "preds":
            error.args = (f"With {model} as the preds: {error}",)
        raise


def _without_groups(options: Options) -> Options:
    return replace(options, num_groups=None, group_names=None, groups_are_ids=False)


def _samples_of(batch: Batch) -> tuple[int, ...]:
    shape = tuple(batch.preds.shape)
    return shape if batch.axis is None else without(shape, batch.axis)


def _faults(result: Grouped) -> dict[Fault, int]:
    tallies = result._snapshot.tallies.tolist()
    return {fault: int(tallies[fault]) for fault in Fault if tallies[fault]}
