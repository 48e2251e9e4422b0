"""Whole arrays cut into slices. One slice's rows are then counted as any whole arrays are."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._inputs.name_lookup import Text
from .._inputs.sentences import as_sentences
from .._inputs.slices import Key, argument_name, columns_in, find_slices
from .._inputs.tensors import Array, as_tensor, as_tensor_or_text
from .._schema.classes import Classes
from .._schema.frames import check_rows, has_default_index, index_of
from .._schema.options import Options
from .._views.slicing import own_groups
from .whole_arrays import WholeArrays

# torch cannot take rows of its wide unsigned integers.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def cut(arrays: WholeArrays, checked: Options, slice_by: Any) -> Iterator[tuple[Key, WholeArrays]]:
    """The arrays of each slice, with the classes of the whole and only the slice's own groups.

    `slice_by` is checked at once. Rows are taken only when they are asked for, so counting the
    whole can come first, and report any fault of the other arguments.
    """
    columns = columns_in(slice_by)
    slices = find_slices(columns, arrays.number_of_rows(checked))
    for name, column in columns.items():
        _check_index(argument_name(name), column, arrays, checked)
    return _parts(arrays, checked, slices)


def _check_index(name: str, column: Any, arrays: WholeArrays, checked: Options) -> None:
    """Refuse a column whose index suggests other rows than its positions do."""
    if (index := index_of(column)) is None:
        return
    given = {key: arrays.given[key] for key in ("target", "preds", "group")}
    if other := next((key for key, each in given.items() if index_of(each) is not None), None):
        check_rows(**{name: column, other: given[other]})
        if index.equals(index_of(given[other])):
            return
    if arrays.group is None or len(index) != checked.num_groups or has_default_index(column):
        return
    if (rows := _groups(checked).rows_in(index)) is not None:
        group = as_tensor("group", arrays.group, Text(checked)).reshape(-1).tolist()
        if group != np.argsort(rows).tolist():
            raise ValueError(
                f"{name} has the groups' names as its index, so it could hold a value for each "
                "group or for each row. To go by name, pass it to .slice_by(...) of the result. If "
                "it has a value for each row, pass its .to_numpy()."
            )


def _groups(checked: Options) -> Classes:
    return Classes(range(checked.num_groups or 0), checked.group_names)


def _parts(
    arrays: WholeArrays, checked: Options, slices: dict[Key, Array]
) -> Iterator[tuple[Key, WholeArrays]]:
    given = {"target": arrays.target, "mask": arrays.mask, "sample_weight": arrays.sample_weight}
    if arrays.group is not None:
        given["group"] = as_tensor("group", arrays.group, Text(checked))
    takers = {
        name: _taker(arrays, checked, name, values)
        for name, values in (arrays.models | given).items()
        if values is not None
    }
    groups = _groups(checked)
    for key, rows in slices.items():
        own = {name: take(rows) for name, take in takers.items()}
        models, options = {name: own.pop(name) for name in arrays.models}, arrays.options
        if "group" in own:
            own["group"], found = own_groups(own["group"], groups)
            options = options | found
        yield key, replace(arrays, models=models, options=options, given={}, **own)


def _taker(arrays: WholeArrays, checked: Options, name: str, given: Any) -> Callable[[Array], Any]:
    """A function that takes some rows of an argument, which is converted only once."""
    if checked.task.sentences and (sentences := as_sentences(given)) is not None:
        return lambda rows: [sentences[row] for row in rows.tolist()]
    values = as_tensor_or_text(name, given)
    lacks_labels = checked.task.multilabel and name in ("sample_weight", "group")
    axis = 0 if lacks_labels else arrays.row_axis(checked, values)
    if values.ndim <= axis:  # it holds for all rows alike
        return lambda _: values
    if values.shape[axis] != (expected := arrays.number_of_rows(checked)):
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}; expected the {expected:,} rows of target "
            f"and slice_by on axis {axis}."
        )
    if not isinstance(values, Tensor):
        return lambda rows: values.take(rows, axis)
    dtype, device = values.dtype, values.device
    bits = values.view(_SIGNED[dtype]) if dtype in _SIGNED else values
    return lambda rows: bits.index_select(axis, torch.from_numpy(rows).to(device)).view(dtype)
