"""The independent units of whole arrays: their groups, or else their rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._counting.decisions import Verdict, decide, place_of, true_class
from .._counting.device_constants import Constants
from .._counting.errors import refuse_invalid
from .._counting.inputs import read
from .._inputs.batch import Batch
from .._inputs.name_lookup import Text
from .._inputs.tensors import as_tensor
from .._kinds import kind_for
from .._schema.backend import CPU, HOST
from .._schema.layout import TALLIES, Layout
from .._schema.options import Options
from .._schema.parts import Part
from .._uncertainty import dealing
from .._uncertainty.unit_counting import UnitCounter
from .._uncertainty.units import Units
from .whole_arrays import WholeArrays

_CHUNK = 2**20  # samples, or labels of multilabel rows, that are decided at a time


class _Chunk(NamedTuple):
    batch: Batch
    verdict: Verdict
    unit: Tensor  # shaped like the samples, as are the next two
    true: Tensor
    predicted: Tensor  # for curves it is the true class


class ArrayUnits:
    """Which unit each sample belongs to. `options` are those of the arrays, checked."""

    def __init__(self, arrays: WholeArrays, options: Options) -> None:
        self.arrays = arrays
        if arrays.group is not None:
            assert options.num_groups is not None
            self.count, self.noun = options.num_groups, "group"
            self._group = as_tensor("group", arrays.group, Text(options))
        elif options.num_groups is not None:
            raise ValueError(
                "num_groups or group_names is given, but no group. Pass both or neither."
            )
        else:
            self.count = arrays.number_of_rows(options)
            self.noun = _noun_of_rows(arrays, options, self.count)
            self._group = torch.arange(self.count, device="cpu")
        self._options = replace(options, num_groups=max(1, self.count))
        # A kind for a single group reads the arrays alike, and allocates nothing.
        self._kind = kind_for(replace(options, num_groups=1, group_names=None))
        self._constants = Constants(options, self._kind.layout.dtype, CPU, self._kind.lookups(CPU))

    @property
    def are_samples(self) -> bool:
        return self.noun == "sample"

    def as_groups(self) -> WholeArrays:
        """The arrays with each unit as a group."""
        options = self.arrays.options | {"num_groups": self._options.num_groups}
        return replace(self.arrays, group=self._group, options=options)

    def without_groups(self) -> WholeArrays:
        options = self.arrays.options | {"num_groups": None, "group_names": None}
        return replace(self.arrays, group=None, options=options)

    def dealt(self, units: Units, keys: Tensor, most: int, seed: int) -> WholeArrays:
        """The arrays with the units dealt into a few groups, whatever their order."""
        sets, count = dealing.deal(keys, units.sizes > 0, most, seed)
        given = self._group.cpu()
        index = given.long().clamp(0, max(0, self.count - 1))
        # A unit without samples may go anywhere, and an invalid one stays invalid.
        group = (sets[index] % count).where(index == given, -1) if self.count else index
        options = self.arrays.options | {"num_groups": count, "group_names": None}
        return replace(self.arrays, group=group, options=options)

    # Counting

    def counts(self) -> Units:
        """Each model's counts in each unit. For curves, those of a model that is always right."""
        options, models = self._options, list(self.arrays.models.values())
        models = models[:1] if options.curves else models
        counter = UnitCounter(options, self.count, len(models), self.are_samples)
        if options.task.sentences:
            self._count_entities(counter, models)
            return counter.finish()
        for chunks in self._decided(models):
            _, verdict, unit, true, _ = chunks[0]
            counted = _counted_by_all(chunks)
            predicted = torch.stack([chunk.predicted for chunk in chunks])
            weight = None if verdict.weight is None else verdict.weight.expand(unit.shape)
            if options.task.multilabel:
                rows = counted.any(-1)
                flags = true[rows].bool(), predicted[:, rows].bool(), counted[rows]
                weight = None if weight is None else weight[..., 0][rows]
                counter.add_labels(unit[..., 0][rows], *flags, weight)
            else:
                classes = true[counted].long(), predicted[:, counted].long()
                counter.add_classes(
                    unit[counted], *classes, None if weight is None else weight[counted]
                )
        return counter.finish()

    def keys_of_scores(self) -> Tensor:
        """A hash of the targets, the weights and every model's scores in each unit."""
        keys = torch.zeros(self.count, dtype=torch.int64, device="cpu")
        for chunks in self._decided(list(self.arrays.models.values())):
            _, verdict, unit, true, _ = chunks[0]
            key = true.long()
            if self._options.task.multilabel:
                key = key + 2 * torch.arange(key.shape[-1], device="cpu")
            if verdict.weight is not None:
                key = key + dealing.key_of(verdict.weight[..., None])
            for batch in (chunk.batch for chunk in chunks):
                scores = (
                    batch.preds[..., None]
                    if batch.axis is None
                    else batch.preds.movedim(batch.axis, -1)
                )
                key = dealing.mixed(key + dealing.key_of(scores))
            counted = verdict.counted()
            keys.index_add_(0, unit[counted], key[counted])
        return keys

    def _read(self, preds: Any) -> Batch:
        arrays = self.arrays
        return read(
            self._kind, preds, arrays.target, arrays.mask, arrays.sample_weight, self._group
        )

    def _on_cpu(self, batch: Batch) -> Batch:
        """With class indices in place of the user's labels."""
        batch, labels = batch.map(Tensor.cpu), self._constants.labels
        return batch if labels is None else labels.to_indices(batch, HOST)

    def _decided(self, models: list[Any]) -> Iterator[list[_Chunk]]:
        """The same few samples of each model at a time."""
        batches = [self._read(preds) for preds in models]
        for pieces in zip(
            *(_in_chunks(batch, batches, self._options) for batch in batches), strict=True
        ):
            yield [self._decide(piece) for piece in pieces]

    def _decide(self, given: Batch) -> _Chunk:
        options, batch = self._options, self._on_cpu(given)
        if options.curves:
            true = predicted = true_class(batch, options, HOST, [])
            place = self._kind.judge(batch.replace(group=None), self._constants, HOST).place
        else:
            true, predicted, reasons = decide(batch, options, self._constants, HOST)
            place = place_of(torch.zeros_like(true), reasons)
        verdict = self._judged(batch, place.clamp(max=TALLIES), given)
        assert verdict.group is not None
        return _Chunk(batch, verdict, verdict.group.expand(true.shape), true, predicted)

    def _judged(self, batch: Batch, place: Tensor, given: Batch) -> Verdict:
        verdict = Verdict(batch, Layout(self._options, [Part("counted", (1,))]), place)
        if self._options.on_invalid != "skip":
            refuse_invalid(given.map(Tensor.cpu), verdict, self._options)
        return verdict

    def _count_entities(self, counter: UnitCounter, models: list[Any]) -> None:
        layout, counted = self._kind.layout, None
        size = layout.shapes["matrix"][0]
        for model, preds in enumerate(models):
            batch = self._on_cpu(self._read(preds))
            tokens, (entities,), *_ = self._kind.additions(
                batch.replace(group=None), self._constants, HOST
            )
            verdict = self._judged(batch, tokens.place, batch)
            assert verdict.group is not None
            if counted is None:
                counted = verdict.counted()
                counter.add_sizes(verdict.group.expand(counted.shape)[counted])
            _check_same(counted, verdict.counted())
            cell = entities.at.long() - layout.offsets["matrix"]
            unit = verdict.group[..., None] if cell.ndim > verdict.group.ndim else verdict.group
            found = entities.amounts.bool() & (cell < size**2) & (unit < self.count)
            cell, unit = cell[found], unit.expand(cell.shape)[found]
            counter.add_entities(model, unit, cell // size, cell % size)


def _in_chunks(batch: Batch, every: list[Batch], options: Options) -> Iterator[Batch]:
    """Cut each model's batch at the same samples, though one has scores and another labels."""
    if not batch.preds.numel():
        return iter(())
    widest = max(1 if each.axis is None else options.num_classes for each in every)
    samples = max(1, min(_CHUNK, 8 * _CHUNK // widest))
    per_sample = 1 if batch.axis is None else options.num_classes
    return batch.chunks(samples * per_sample, options.task.multilabel)


def _counted_by_all(chunks: list[_Chunk]) -> Tensor:
    counted, *others = (chunk.verdict.counted() for chunk in chunks)
    for other in others:
        _check_same(counted, other)
    return counted


def _check_same(first: Tensor, second: Tensor) -> None:
    if not torch.equal(first, second):
        raise ValueError(
            "Some samples are invalid for only one of the two models, so on_invalid='skip' would "
            "compare them on different samples. Leave those out for both with a mask."
        )


def _noun_of_rows(arrays: WholeArrays, options: Options, rows: int) -> str:
    """A row may be a single sample, a sentence, or something else of many, such as an image."""
    if options.task.sentences:
        return "sentence"
    preds, target = arrays.models["preds"], arrays.target
    are_scores = isinstance(preds, Tensor) and preds.is_floating_point() and preds.ndim > 1
    is_soft = are_scores and not options.task.thresholded and preds.shape == target.shape
    has_classes = options.task.multilabel or is_soft
    values = rows * options.num_classes if has_classes else rows
    return "sample" if math.prod(target.shape) <= values else "row"
