"""Counts whole arrays into `Units`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .._counting import dispatch
from .._counting.additions import Additions
from .._counting.device_constants import Constants
from .._counting.kind import Kind
from .._counting.snapshot import Snapshot
from .._counting.state import State
from .._inputs.batch import Batch
from .._inputs.tensors import Array
from .._kinds import kind_for
from .._kinds.multilabel import Multilabel
from .._schema.backend import CPU, HOST
from .._schema.layout import COUNTED, TALLIES
from .units import Units, with_groups

_CHUNK = 2**18  # scores or labels that are decided at a time


def with_index(kind: Kind, count: int = 1) -> Kind:
    """The kind that reads each sample's unit as its group, and tallies invalid samples."""
    groups = {"num_groups": count, "group_names": None, "groups_are_ids": False}
    return kind_for(replace(kind.options, on_invalid="skip", **groups))  # type: ignore[arg-type]


def count_units(kind: Kind, batch: Batch, count: int, noun: str) -> Units:
    """`batch.group` has each sample's unit u, or ~u if the sample's group was invalid."""
    kind, batch = with_groups(kind, None), batch.replace(doubt=None)
    assert batch.group is not None
    if 0 < count * kind.layout.width <= batch.target.numel() and batch.group.min() >= 0:
        # There are more samples than cells, as in images, and the usual counting is far quicker.
        state = State(with_index(kind, count), CPU)
        dispatch.update(state, batch, HOST)
        return replace(Units.of_groups(Snapshot(state.kind, state.release()), noun), kind=kind)
    found = [np.zeros(0, np.int32)] * 3, *_entries(with_index(kind), batch)
    unit, place, amount = map(np.concatenate, zip(*found, strict=True))
    return Units.of_entries(kind, count, noun, unit, place, amount)


def _entries(kind: Kind, batch: Batch) -> Iterator[list[Array]]:
    """The unit, the place and the amount of all that the batch adds, a part at a time."""
    task = kind.options.task
    if _are_plain_labels(kind, batch):
        yield from _entries_of_labels(kind, batch)
        return
    constants = Constants(kind.options, kind.layout.dtype, CPU, kind.lookups(CPU))
    # A cut could run through an entity.
    for chunk in [batch] if task.sentences else batch.chunks(_CHUNK, task.multilabel):
        if not chunk.preds.numel():
            continue
        chunk = chunk.map(Tensor.cpu)
        assert chunk.group is not None
        index = chunk.group.int()
        unit, chunk = index, chunk.replace(group=None)
        if index.min() < 0:
            unit, chunk.group = index.maximum(~index), index.clamp(-1, 0)
        if constants.labels is not None:
            chunk = constants.labels.to_indices(chunk, HOST)
        for places, amounts in _added(kind, kind.additions(chunk, constants, HOST)):
            units = unit[..., None] if places.ndim > unit.ndim else unit
            arrays = np.broadcast_arrays(units.numpy(), places.numpy(), amounts.numpy())
            kept = arrays[2] != 0
            yield [each.ravel() if kept.all() else each[kept] for each in arrays]


def _are_plain_labels(kind: Kind, batch: Batch) -> bool:
    """Whether these are multilabel rows of 0 and 1 that all count."""
    options, sides = kind.options, (batch.preds, batch.target)
    others = options.labels, options.ignore_index, batch.mask
    if not isinstance(kind, Multilabel) or options.use_weights:
        return False
    if any(x is not None for x in others):
        return False
    if batch.group is None or batch.group.shape != (len(batch.preds), 1) or (batch.group < 0).any():
        return False
    are_integers = all(x.numel() and x.is_cpu and not x.is_floating_point() for x in sides)
    return are_integers and all(x.numpy().min() >= 0 and x.numpy().max() <= 1 for x in sides)


def _entries_of_labels(kind: Kind, batch: Batch) -> Iterator[list[Array]]:
    """Most labels are true negatives, which need no entry."""
    assert batch.group is not None
    unit = batch.group.numpy()[:, 0]
    preds, target = (x.numpy().astype(bool) for x in (batch.preds, batch.target))
    row, label = np.divmod(np.flatnonzero(preds | target), preds.shape[1])
    cell = 2 * target[row, label] + preds[row, label]
    is_right = np.bincount(row, cell != 3, len(unit)) == 0
    yield [unit[row], TALLIES + 4 * label + cell, np.ones_like(row)]
    yield [unit, kind.layout.offsets["wrong_and_right_rows"] + is_right, np.ones_like(unit)]


def _added(kind: Kind, additions: Additions) -> Iterator[tuple[Tensor, Tensor]]:
    verdict = additions.verdict
    samples = verdict.counted() if additions.samples is None else additions.samples
    amounts = verdict.amounts(torch.ones((), dtype=torch.bool, device="cpu"))
    if not kind.sample_parts:
        yield torch.full_like(samples, COUNTED, dtype=torch.int32), samples
    if kind.options.task.multilabel and not kind.options.curves:  # as `Units` keep these
        negatives = TALLIES + 4 * torch.arange(kind.options.num_classes, device="cpu").int()
        amounts = amounts * (verdict.place != negatives)
        yield negatives, verdict.weigh(samples & ~verdict.counted())
    yield verdict.place, amounts
    for other in additions.others:
        yield other.at, other.amounts
