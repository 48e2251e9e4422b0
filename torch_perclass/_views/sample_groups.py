"""Groups that are chosen after counting, with one value for each sample of `Samples`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._counting.labels import to_int64
from .._inputs.discovery import Argument, Found, find_groups
from .._inputs.tensors import as_tensor
from .._schema.classes import Classes
from .._schema.frames import check_in_order
from .._uncertainty.jackknife import CHUNK
from .._uncertainty.unit_counting import UnitCounter
from .._uncertainty.units import Units
from .comparison import MATRIX_CLASSES, Pairing, fit_as_groups
from .samples import SamplesView
from .scores import ScoresView


class SampleRows(NamedTuple):
    """The samples of one model or of two, and their groups if they have some."""

    views: tuple[SamplesView, ...]
    group: Tensor | None  # on the CPU, from 0, with -1 for a sample without one
    options: Found  # that name the groups

    @staticmethod
    def read(views: tuple[SamplesView, ...], group: Any) -> SampleRows:
        if group is None:
            return SampleRows(views, None, {})
        return SampleRows(views, *_read(views[0].on_cpu, group))

    @property
    def groups(self) -> Classes:
        return Classes(range(_count(self.options)), self.options.get("group_names"))


def _read(view: SamplesView, given: Any) -> tuple[Tensor, Found]:
    """Each sample's group from 0, or -1 if it has none, and the option that names the groups."""
    argument, length = Argument.read("group", given), len(view.records)
    if (shape := tuple(argument.values.shape)) not in ((length,), (length, 1)):
        raise ValueError(
            f"group has shape {shape}; expected ({length},): a value for each sample of the data "
            "set, in its order."
        )
    check_in_order("group", given)
    found, options = find_groups(argument)
    indices = valid_groups(as_tensor("group", found).cpu().reshape(-1), _count(options))
    if view.options.on_invalid != "skip" and len(ids := (view.counted & (indices < 0)).nonzero()):
        raise ValueError(
            f"group is missing or not a whole number for {len(ids):,} samples, first index "
            f"{int(ids[0])}. Give them a group of their own, as with .fillna('unknown'). Cut "
            "measurements into ranges first, as with pandas.cut(...).astype(str)."
        )
    return indices, options


def valid_groups(values: Tensor, count: int) -> Tensor:
    """The values as int64, with -1 for those that are not the index of a group."""
    indices = to_int64(values)
    valid = (indices >= 0) & (indices < count)
    if values.is_floating_point():
        valid &= values == values.floor()
    return indices.where(valid, -1)


def for_comparison(rows: SampleRows) -> tuple[ScoresView, ScoresView, Pairing]:
    """Both models' scores, and their independent units: the groups, or else the samples."""
    new, old = rows.views
    options = replace(new.options, keep_matrix=new.options.num_classes <= MATRIX_CLASSES)
    if rows.group is not None and fit_as_groups(_count(rows.options), options):
        mine, theirs = (view.scores(rows.group, **rows.options) for view in rows.views)
        return mine, theirs, Pairing()
    noun = "sample" if rows.group is None else "group"
    return new.scores(), old.scores(), Pairing(noun, units_of(rows, options.keep_matrix))


def units_of(rows: SampleRows, keep_matrix: bool) -> Units:
    """Each model's counts in each group, or else for each sample."""
    views = [view.on_cpu for view in rows.views]
    first, are_samples = views[0], rows.group is None
    count = len(first.records) if are_samples else _count(rows.options)
    unit = torch.arange(count, device="cpu") if rows.group is None else rows.group
    options = replace(first.options, keep_matrix=keep_matrix)
    counter = UnitCounter(options, count, len(views), are_samples)
    sides = [view.true_and_predicted() for view in views]
    for ids in torch.split((first.counted & (unit >= 0)).nonzero()[:, 0], CHUNK):
        predicted = torch.stack([own[ids] for _, own in sides]).long()
        counter.add_classes(unit[ids], sides[0][0][ids].long(), predicted)
    return counter.finish()


def _count(options: Found) -> int:
    count: int = options.get("num_groups") or len(options["group_names"])
    return count
