"""`Samples` as rows, which give scores and comparisons in groups and slices chosen afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from .._confusion.scores import Scores
from .._counting.kind import Kind
from .._inputs.batch import Batch
from .._inputs.discovery import Argument, Found, find_groups
from .._inputs.slices import BySlice, argument_name, columns_in, find_slices
from .._inputs.tensors import Array, as_tensor
from .._kinds import kind_for
from .._kinds.samples import BAD_INDEX
from .._schema.classes import Classes
from .._schema.frames import check_in_order
from .._schema.layout import Sparse
from .._schema.options import Options
from .._slices.cutting import MATRIX_CLASSES, Rows, needs_rows, valid_groups
from .._statistics.units import Units, count_units, with_groups

if TYPE_CHECKING:
    from .samples import Samples


def results(
    models: Sequence[Samples], group: Any, slice_by: Any
) -> tuple[list[Scores], BySlice[list[Scores]]]:
    """Each model's scores on all the data, and in each slice. Several models are to be compared."""
    first, is_compared = models[0]._on_cpu, len(models) > 1
    indices, found = (None, {}) if group is None else _read_groups(first, group)
    kinds = [_kind_of_scores(each._options, found, is_compared) for each in models]

    def count(index: Array, total: int, noun: str) -> list[Units]:
        pairs = zip(models, kinds, strict=True)
        return [_count(each._on_cpu, kind, index, total, noun) for each, kind in pairs]

    names = found.get("group_names")
    groups = Classes(range(found.get("num_groups") or len(names or ())), names)
    rows = Rows(
        count=count,
        make=lambda snapshot, units: Scores(snapshot, None, units),
        row=np.arange(len(first._records)),
        length=len(first._records),
        noun="sample",
        keeps_units=is_compared or (group is None and needs_rows(kinds[0].options, "sample")),
        group=indices,
        groups=None if group is None else groups,
    )
    slices = BySlice[Array]()
    if slice_by is not None:
        slices = find_slices(columns := columns_in(slice_by), rows.length)
        for name, column in columns.items():
            check_in_order(argument_name(name), column)

    def shown(results: list[Scores]) -> list[Scores]:
        return [x._with(selection=y._selection) for x, y in zip(results, models, strict=True)]

    wholes = rows.whole()
    parts = slices.like(rows.sliced(wholes, slices)).map(shown)
    pairs = zip(shown(wholes), models, strict=True)
    return [_with_bad_indices(x, y._on_cpu).to(y._snapshot.device) for x, y in pairs], parts


def _kind_of_scores(options: Options, groups: Found, is_compared: bool) -> Kind:
    given = options.plain() | {"zero_division": options.zero_division, "num_samples": None}
    if is_compared:
        return kind_for(
            Options.check(given | {"keep_matrix": options.num_classes <= MATRIX_CLASSES})
        )
    return kind_for(Options.check(given | groups | {"keep_matrix": None}))


def _count(samples: Samples, kind: Kind, index: Array, total: int, noun: str) -> Units:
    """The records hold decisions by class index, so nothing is left to look up or to ignore."""
    plain = kind_for(replace(kind.options, labels=None, ignore_index=None))
    true, predicted = samples._true_and_predicted()
    batch = Batch(predicted, true, mask=samples._counted, group=torch.from_numpy(index))
    units = count_units(plain, batch, total, noun)
    # A sample that was left out has the place of its tally as its record.
    left_out = np.flatnonzero((~samples._counted & (samples._records != 0)).numpy())
    unit, places = np.maximum(index[left_out], ~index[left_out]), samples._records.numpy()[left_out]
    tallies = Units.of_entries(
        with_groups(kind, None), total, noun, unit, places, np.ones_like(places)
    )
    return replace(tallies, cells=units.cells + tallies.cells if len(left_out) else units.cells)


def _with_bad_indices(scores: Scores, samples: Samples) -> Scores:
    """A row whose index was invalid has no record, and so belongs to no unit."""
    if not (bad := samples._snapshot.tallies[BAD_INDEX, None]):
        return scores
    own = scores._snapshot
    slot = torch.tensor([own.layout.slot("tallies", own.layout.groups, BAD_INDEX)], device="cpu")
    return scores._with(snapshot=own.merged_with(type(own)(own.kind, Sparse(slot, bad))))


def _read_groups(samples: Samples, given: Any) -> tuple[Array, Found]:
    """Each sample's group from 0, or -1 if it has none, and the option that names the groups."""
    argument, length = Argument.read("group", given), len(samples._records)
    if (shape := tuple(argument.values.shape)) not in ((length,), (length, 1)):
        raise ValueError(
            f"group has shape {shape}; expected ({length},): a value for each sample of the data "
            "set, in its order."
        )
    check_in_order("group", given)
    found, options = find_groups(argument)
    total = options.get("num_groups") or len(options["group_names"])
    indices = valid_groups(as_tensor("group", found).reshape(-1), total)
    lacking = np.flatnonzero(samples._counted.numpy() & (indices < 0))
    if samples._options.on_invalid != "skip" and len(lacking):
        raise ValueError(
            f"group is missing or not a whole number for {len(lacking):,} samples, first index "
            f"{lacking[0]}. Give them a group of their own, as with .fillna('unknown'). Cut "
            "measurements into ranges first, as with pandas.cut(...).astype(str)."
        )
    return indices, options
