"""From whole arrays to results: of all the data, and of each slice."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from .._base.accumulator import Accumulator
from .._base.grouped import Grouped
from .._counting.inputs import read
from .._counting.kind import Kind
from .._inputs.batch import Batch
from .._inputs.name_lookup import Text
from .._inputs.sentences import sentence_of_each_token
from .._inputs.shapes import without
from .._inputs.slices import Key, argument_name, columns_in, find_slices
from .._inputs.tensors import Array, as_tensor
from .._kinds import kind_for
from .._schema.classes import Classes
from .._schema.faults import Fault, InvalidInputError, describe
from .._schema.frames import check_rows, has_default_index, index_of
from .._schema.options import Options
from .._slices.cutting import Rows, needs_rows, valid_groups
from .._statistics.counting import count_units, with_index
from .._statistics.units import Units
from .whole_arrays import WholeArrays

R = TypeVar("R", bound=Grouped)


class Counter(Generic[R]):
    """Counts each model. Those that are to be compared keep their units, whatever those are."""

    def __init__(
        self,
        arrays: WholeArrays,
        options: Options,
        accumulator: type[Accumulator[R]],
        is_compared: bool,
    ) -> None:
        self.arrays, self.options, self._accumulator = arrays, options, accumulator
        self._is_compared = is_compared
        if arrays.group is None and options.num_groups is not None:
            raise ValueError(
                "num_groups or group_names is given, but no group. Pass both or neither."
            )

    def results(self, slice_by: Any) -> tuple[list[R], dict[Key, list[R]] | None]:
        """Each model's result of all the data, and of each slice if there is `slice_by`."""
        if slice_by is None:
            return self._whole(), None
        columns = columns_in(slice_by)
        slices = find_slices(columns, self._rows.length)
        for name, column in columns.items():
            self._check_index(argument_name(name), column)
        wholes = self._whole()
        return wholes, dict(self._rows.sliced([each._on_cpu for each in wholes], slices))

    def _whole(self) -> list[R]:
        if not self._is_compared and (self.arrays.group is not None or not self._rows.keeps_units):
            return self._by_metric(self.options)
        batches = self._batches
        if any(batch.preds.is_meta for batch in batches):
            return self._by_metric(self.options)
        results = self._rows.whole()
        faults = [_faults(each) if self.options.on_invalid != "skip" else {} for each in results]
        if (
            any(faults)
            or any(x.doubt is not None or not x.is_on_cpu() for x in batches)
            or "device" in self.arrays.options
        ):
            # A metric knows best what is wrong with the samples, and where a result belongs.
            groups = self.options.num_groups if results[0]._has_groups else None
            plain = self._by_metric(self.options if groups else _without_groups(self.options))
            for found in filter(None, faults):
                raise InvalidInputError(describe(found, self.options, {}))
            return [x.to(y._snapshot.device) for x, y in zip(results, plain, strict=True)]
        for result in results:
            result._warn_after_compute()
        return results

    def _by_metric(self, options: Options) -> list[R]:
        arrays, results = self.arrays, list[R]()
        group = None if options.num_groups is None else arrays.group
        metric: Any = self._accumulator._of_options(options, arrays.options.get("device"))
        for name, preds in arrays.models.items():
            if results:
                metric.reset()
            with _naming(name):
                metric.update(
                    preds,
                    arrays.target,
                    mask=arrays.mask,
                    sample_weight=arrays.sample_weight,
                    group=group,
                )
                results.append(metric.compute())
        return results

    # The arrays as rows

    @property
    def num_rows(self) -> int:
        return self._rows.length

    @cached_property
    def _kind(self) -> Kind:
        return kind_for(_without_groups(self.options))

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
    def _rows(self) -> Rows[R]:
        options, batch = self.options, self._batches[0]
        row, length = self._row_of(batch)
        samples = _samples_of(batch)[: -1 if options.task.multilabel else None]
        noun = (
            "sentence"
            if options.task.sentences
            else "sample"
            if math.prod(samples) <= length
            else "row"
        )
        groups = Classes(range(options.num_groups or 0), options.group_names)
        result = self._accumulator._result_type
        return Rows(
            count=self._count,
            make=lambda snapshot, units: result(snapshot, None, units),
            row=row,
            length=length,
            noun=noun,
            keeps_units=self._is_compared or (batch.group is None and needs_rows(options, noun)),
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
        for batch in self._batches:
            # The models' samples may differ by an axis of size 1.
            shapes = self._row_of(batch)[0].shape, () if batch.group is None else batch.group.shape
            own = np.broadcast_to(index, np.broadcast_shapes(index.shape, self._rows.row.shape))
            shape = np.broadcast_shapes(*shapes) if own.size > self._rows.row.size else shapes[0]
            unit = torch.from_numpy(own.reshape(shape).copy())
            found.append(count_units(self._kind, batch.replace(group=unit), total, noun))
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
