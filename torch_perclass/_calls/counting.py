"""Reads whole arrays, finds their classes and groups, and counts them into results."""

from __future__ import annotations

import difflib
import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .._confusion.metric import PerClassMetrics
from .._counting.dispatch import read
from .._counting.kind import Kind
from .._curves.metric import PerClassCurves
from .._inputs.batch import Batch, Text
from .._inputs.discovery import (
    Argument,
    find_classes,
    find_groups,
    find_tags,
    ids_as_names,
    settle_pairs,
)
from .._inputs.shapes import sentence_of_each_token, without
from .._inputs.slices import BySlice, argument_name, columns_in, find_slices
from .._inputs.tensors import Array, as_tensor
from .._kinds import kind_for
from .._kinds.curves import Histograms
from .._schema.backend import widest_float
from .._schema.checks import check_flag, check_int, explaining
from .._schema.classes import Classes
from .._schema.columns import in_class_order
from .._schema.faults import MISSING, InvalidInputError, describe, faults_to_raise
from .._schema.frames import check_rows, column_names, has_default_index, index_of
from .._schema.options import BINARY, ENTITIES, HISTOGRAM_BUDGET, MIN_BINS, Options, with_group_ids
from .._slices.cutting import MATRIX_CLASSES, Rows, needs_rows, valid_groups
from .._statistics.sets import MOST_CURVES_WITH_ROWS, sets_for_curves
from .._statistics.units import Units, count_units, with_index

if TYPE_CHECKING:
    from .._schema.annotations import Data

_ON_ONE_RANK = ("sync_on_compute", "process_group")


def _check_options(call: str, options: Mapping[str, Any], curves: bool) -> None:
    """Refuse the keywords that a call cannot pass on to its accumulator."""
    accumulator, other = (PerClassMetrics, PerClassCurves)[:: -1 if curves else 1]
    known = options_of(accumulator)
    for name, value in options.items():
        if name in known or (value is None and name in options_of(other)):
            continue
        if name in options_of(other):
            fix = f"It goes with curves={not curves}."
        elif name == "slice_by":
            fix = "Call it on each slice's rows."
        elif name in _ON_ONE_RANK:
            fix = f"It never sums over ranks; to do that, use {accumulator.__name__}."
        elif nearest := difflib.get_close_matches(name, known, 1):
            fix = f"Did you mean {nearest[0]!r}?"
        else:
            fix = f"Expected an option of {accumulator.__name__}."
        raise TypeError(f"{call}() got an unexpected keyword argument {name!r}. {fix}")


@cache
def options_of(accumulator: type) -> list[str]:
    return [name for name in inspect.signature(accumulator).parameters if name not in _ON_ONE_RANK]


@dataclass(frozen=True)
class WholeArrays:
    """The predictions of one or more models on the same samples, and the options that fit all."""

    models: dict[str, Any]  # by the name of the argument
    target: Any  # like those, a tensor, an array of strings or a list of sentences
    mask: Data | None
    sample_weight: Data | None
    group: Tensor | Array | None  # indices from 0, unless the caller's options name the groups
    options: dict[str, Any]
    given: dict[str, Any]  # the arguments as they came, with the labels that pandas gave them

    @staticmethod
    def read(
        call: str,
        models: Mapping[str, Data],
        target: Data,
        mask: Data | None,
        sample_weight: Data | None,
        group: Data | None,
        options: Mapping[str, Any],
        curves: bool = False,
    ) -> WholeArrays:
        """Convert the arguments, and fill in the classes and groups that `options` leave open."""
        _check_options(call, options, curves := check_flag("curves", curves))
        # The options are read more than once, so an iterator of names must last.
        options = {
            name: list(value) if isinstance(value, Iterator) else value
            for name, value in options.items()
            if value is not None
        }
        options = {"use_weights": sample_weight is not None, "curves": curves} | options
        are_named = bool(options.keys() & {"num_classes", "class_names", "labels"})
        given = dict(models, target=target, mask=mask, sample_weight=sample_weight, group=group)
        check_rows(**given)
        arrays = dict(models, target=target)
        if options.get("task") != ENTITIES.name:
            read = _as_arguments(arrays, has_ratings="score_range" in options)
            if curves and "task" not in options and all(_is_one_score(x) for x in read[:-1]):
                options["task"] = "binary"  # curves of any other task need a score for each class
            options |= {} if are_named else find_classes(read[:-1], read[-1], mask, options)
            moved = _reordered({"target": target, **models, "mask": mask}, options)
            mask = moved.pop("mask", mask)
            read += _as_arguments(moved, has_ratings="score_range" in options)
            by_name = {each.name: each for each in read}
            for name in models:
                by_name[name] = settle_pairs(by_name[name], by_name["target"], mask, options)
            arrays = {name: each.values for name, each in by_name.items()}
        elif not are_named:  # sentences may differ in length, so `update` converts them
            options |= find_tags(arrays, options)

        groups = None
        if group is not None:
            argument = Argument.read("group", group)
            groups, options = argument.values, dict(with_group_ids(options))
            if options.pop("groups_are_ids", False):
                groups = ids_as_names(argument)
            elif not options.keys() & {"num_groups", "group_names"}:
                groups, found = find_groups(argument)
                options |= found

        target = arrays.pop("target")
        return WholeArrays(arrays, target, mask, sample_weight, groups, options, given)


def _as_arguments(arrays: Mapping[str, Any], has_ratings: bool) -> list[Argument]:
    """With `has_ratings`, a model's integers are scores, and become floats."""
    read = [Argument.read(*item) for item in arrays.items()]
    return [_as_scores(x) if has_ratings and x.name != "target" else x for x in read]


def _is_one_score(model: Argument) -> bool:
    return model.is_float and model.values.ndim == 1


def _as_scores(model: Argument) -> Argument:
    if not isinstance(ratings := model.values, Tensor) or ratings.is_floating_point():
        return model
    scores = ratings.to(widest_float(ratings.device))
    return replace(model, values=scores.masked_fill(scores == MISSING, torch.nan))


def _reordered(tables: Mapping[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """The DataFrames whose columns had to be put into the order of the classes."""
    if not any(map(column_names, tables.values())):
        return {}
    return in_class_order(Options.check(options | {"bins": MIN_BINS}), tables)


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
        faults = [faults_to_raise(x._snapshot.tallies.tolist(), self.options) for x in results]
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


def _naming(model: str) -> AbstractContextManager[None]:
    """Errors speak of preds, so say which argument stood in that place."""
    return explaining("" if model == "preds" else f"With {model} as the preds: ")


def _without_groups(options: Options) -> Options:
    return replace(options, num_groups=None, group_names=None, groups_are_ids=False)


def _samples_of(batch: Batch) -> tuple[int, ...]:
    shape = tuple(batch.preds.shape)
    return shape if batch.axis is None else without(shape, batch.axis)
