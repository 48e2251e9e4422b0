"""Groups that are chosen after counting, with one value for each sample of `Samples`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .._counting.labels import to_int64
from .._inputs.discovery import Argument, Found, find_groups
from .._inputs.tensors import as_tensor
from .._schema.frames import warn_unless_in_order
from .._uncertainty.jackknife import CHUNK
from .._uncertainty.unit_counting import UnitCounter
from .comparison import MATRIX_CLASSES, Pairing, fit_as_groups
from .samples import SamplesView
from .scores import ScoresView


def read(view: SamplesView, given: Any) -> tuple[Tensor, Found]:
    """Each sample's group from 0, or -1 if it has none, and the option that names the groups."""
    argument, length = Argument.read("group", given), len(view.records)
    if (shape := tuple(argument.values.shape)) not in ((length,), (length, 1)):
        raise ValueError(
            f"group has shape {shape}; expected ({length},): a value for each sample of the data "
            "set, in its order."
        )
    warn_unless_in_order("group", given)
    found, options = find_groups(argument)
    values = as_tensor("group", found).cpu().reshape(-1)
    indices = to_int64(values)
    valid = (indices >= 0) & (indices < _count(options))
    if values.is_floating_point():
        valid &= values == values.floor()
    if view.options.on_invalid != "skip" and len(ids := (view.counted & ~valid).nonzero()):
        raise ValueError(
            f"group is missing or not a whole number for {len(ids):,} samples, first index "
            f"{int(ids[0])}. Give them a group of their own, as with .fillna('unknown'). Cut "
            "measurements into ranges first, as with pandas.cut(...).astype(str)."
        )
    return indices.where(valid, -1), options


def for_comparison(
    new: SamplesView, old: SamplesView, given: Any
) -> tuple[ScoresView, ScoresView, Pairing]:
    """Both models' scores, and their independent units: the groups, or else the samples."""
    view = new.on_cpu
    view.check_same_samples(old.on_cpu)
    options = replace(view.options, keep_matrix=view.options.num_classes <= MATRIX_CLASSES)
    if given is None:
        unit, count = torch.arange(len(view.records), device="cpu"), len(view.records)
    else:
        unit, found = read(view, given)
        if fit_as_groups(count := _count(found), options):
            return new.scores(unit, **found), old.scores(unit, **found), Pairing()

    counter = UnitCounter(options, count, models=2, are_samples=given is None)
    (true, mine), (_, theirs) = view.true_and_predicted(), old.on_cpu.true_and_predicted()
    for ids in torch.split((view.counted & (unit >= 0)).nonzero()[:, 0], CHUNK):
        predicted = torch.stack([mine[ids], theirs[ids]]).long()
        counter.add_classes(unit[ids], true[ids].long(), predicted)
    pairing = Pairing("sample" if given is None else "group", counter.finish())
    return new.scores(), old.scores(), pairing


def _count(options: Found) -> int:
    count: int = options.get("num_groups") or len(options["group_names"])
    return count
