"""Converts users' data into plain tensors. Types and dtypes decide how, never values."""

from __future__ import annotations

import datetime
import itertools
import uuid
from collections.abc import Callable, Sequence
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from .._schema.checks import as_name
from .._schema.classes import GAP_TYPES, is_gap
from .._schema.faults import MISSING, advice_on_text
from .._schema.frames import columns_of, is_arrow, is_frame
from .._schema.tags import JOIN_ROWS

Array = NDArray[Any]
FromText = Callable[[str, Array], Array | None]

_UNSIGNED = (torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64)
_SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
_HALVES = (torch.float16, torch.bfloat16)
_FLOATS = (*_HALVES, torch.float32, torch.float64)
_DTYPES = frozenset(_UNSIGNED + _SIGNED + _FLOATS)


def widen(values: Tensor) -> Tensor:
    """Convert half precision to float32, which is exact. Other dtypes are returned unchanged."""
    return values.float() if values.dtype in _HALVES else values


def as_array(values: Tensor) -> Array:
    """A CPU tensor as an array. It is copied only if it is in half precision or lazily negated."""
    return (values.float() if values.dtype in _HALVES else values).numpy(force=True)


def as_tensor(name: str, given: Any, from_text: FromText | None = None) -> Tensor:
    """A dense tensor of real numbers, outside any autograd graph."""
    tensor: Tensor = given
    if type(given) is not Tensor:
        found = _convert(name, given)
        tensor = found if isinstance(found, Tensor) else _look_up(name, found, from_text)
    if tensor.dtype not in _DTYPES:
        raise TypeError(
            f"{name} has dtype {tensor.dtype}; expected bool, integers or floats of 16 bits "
            "or more. Convert it first, as with .float()."
        )
    if tensor.is_nested:
        raise TypeError(f"{name} is a nested tensor; pass the parts of its .unbind() one by one.")
    if tensor.layout is not torch.strided:
        raise TypeError(f"{name} is sparse; expected a dense tensor. Pass its .to_dense().")
    return tensor.detach() if tensor.requires_grad else tensor


def as_tensor_or_text(name: str, given: Any) -> Tensor | Array:
    """As `as_tensor`, but names stay an array of objects: strings, and None for a gap."""
    found = given if isinstance(given, Tensor) else _convert(name, given)
    return as_tensor(name, found) if isinstance(found, Tensor) else found


def _convert(name: str, given: Any) -> Tensor | Array:
    """A tensor, or an array if it holds names."""
    if isinstance(given, Tensor):
        return _from_subclass(name, given)
    if isinstance(given, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; pass its {advice_on_masked(name)}.")
    if hasattr(given, "toarray"):
        raise TypeError(f"{name} is sparse; expected a dense array. Pass its .toarray().")
    try:
        if isinstance(given, (list, tuple)) and _holds_only_tensors(given):
            return _stack(name, given)
        array = to_array(name, given)
    except (ValueError, RuntimeError) as error:
        raise ValueError(
            f"{name} does not form an array ({error}). If its rows differ in length and each value "
            f"is a sample, such as a word's part of speech, {JOIN_ROWS}, or pad them and mask the "
            "padding. If the values are tags such as 'B-PER', pass task='entities'. If a row lists "
            "the labels of one sample, pass a 0 or 1 for every label, and task='multilabel'."
        ) from None
    if is_text(array):
        return array
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise TypeError(
            f"{name} has dtype {array.dtype}; expected bool, integers or floats of up to 64 bits. "
            "Convert it first, as with .astype(float)."
        )
    # torch can share only writeable memory in native byte order, without negative strides.
    dtype = np.dtype(f"{array.dtype.kind}{array.itemsize}")
    has_plain_strides = all(step >= 0 and step % dtype.itemsize == 0 for step in array.strides)
    shared = array.flags.writeable and has_plain_strides
    return torch.from_numpy(array.astype(dtype, order="K", copy=not shared).view(dtype))


def _from_subclass(name: str, given: Any) -> Tensor:
    if hasattr(type(given), "full_tensor"):
        raise TypeError(
            f"{name} is a DTensor. If it is sharded by sample, pass its .to_local(). Otherwise "
            "pass its .full_tensor(), and sum only over ranks that see different samples."
        )
    if hasattr(type(given), "get_mask"):
        fix = ".to_tensor(False)" if name == "mask" else f".get_data(), and mask={name}.get_mask()"
        raise TypeError(f"{name} is a MaskedTensor; pass its {fix}.")
    tensor: Tensor = given
    if not torch.compiler.is_compiling():
        if is_fake(given):
            raise TypeError(f"{name} is a fake tensor, with no values to count. Skip the metric.")
        if hasattr(given, "trigger_wait"):  # the result of a collective that may still be running
            tensor = given.trigger_wait()
        # A subclass such as MONAI's MetaTensor would spread to the results. One that overrides the
        # dispatch may have no storage of its own.
        if type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__:
            tensor = tensor.as_subclass(Tensor)
    return tensor


def _holds_only_tensors(given: Any) -> bool:
    if isinstance(given, (list, tuple)):
        return len(given) > 0 and all(_holds_only_tensors(item) for item in given)
    return isinstance(given, Tensor)


def _stack(name: str, given: Any) -> Tensor:
    rows = [_from_subclass(name, x) if isinstance(x, Tensor) else _stack(name, x) for x in given]
    for row in rows:
        if row.device != rows[0].device:
            raise TypeError(
                f"{name} is a list of tensors on both {rows[0].device} and {row.device}. Move "
                "them to one device."
            )
    return torch.stack(rows)


def _look_up(name: str, names: Array, from_text: FromText | None) -> Tensor:
    if from_text and (numbers := from_text(name, names)) is not None:
        return torch.from_numpy(numbers)
    example = next((item for item in names.flat if item is not None), None)
    if example is None:
        gaps = np.ones(names.shape, bool)
        return torch.from_numpy(mark_gaps(name, np.zeros(names.shape, np.int64), gaps))
    if name == "group":
        fix = "To look names up, build the metric with group_names=[...]."
    elif advice := advice_on_text(name, example):
        fix = advice
    elif name in (*PREDICTIONS, "target"):
        fix = (
            "To look names up, build the metric with labels=[...] or unique class_names. Scores "
            "and multilabel input must be numbers."
        )
    else:
        fix = "Convert them, or leave out the column that holds them."
    raise TypeError(f"{name} holds names, such as {example!r:.40}; expected numbers. {fix}")


# Lists, NumPy arrays and pandas, polars or pyarrow data
#
# A *gap* is a missing value. `np.asarray` alone would turn integers with a gap into floats, turn a
# NaN among strings into "nan", and pad every string to the longest. So the values and the gaps are
# read separately, and combined afterwards.


PREDICTIONS = ("preds", "baseline")  # the arguments whose floats may be read as scores
_EXACT = 2**53  # float64 holds every integer up to here
_INTEGERS = (Integral, np.bool_)
_NUMBERS = (Real, Decimal, np.bool_)
_NAMES = (str, bytes, datetime.date, datetime.time, datetime.timedelta, uuid.UUID)
_PANDAS_NAMES = ("Interval", "Period")


def to_array(name: str, given: Any) -> Array:
    """An array of numbers, or for names an array of objects: plain strings, and None for gaps."""
    values, gaps = _read(name, given)
    if values.dtype.kind in "Mm":
        values = _dates(name, values)
    if values.dtype.kind not in "OUST":
        return values if gaps is None else mark_gaps(name, values, gaps)
    values = values.astype(object, copy=False)
    return _from_objects(name, values if gaps is None else np.where(gaps, np.array(None), values))


def is_text(array: Array) -> bool:
    """Whether a result of `to_array` holds names."""
    return array.dtype.kind == "O"


def mark_gaps(name: str, values: Array, gaps: Array) -> Array:
    """Mark the gaps with NaN, or with `MISSING` if the values must stay integers.

    They must if they are predictions, which as floats would be read as scores, or if they are too
    long for float64.
    """
    if not gaps.any():
        return values
    if values.dtype.kind not in "biu":
        return np.where(gaps, values.dtype.type(np.nan), values)
    low, high = int(values.min()), int(values.max())
    if high >= 2**63:  # such as hashes, which can only be names
        return _from_objects(name, np.where(gaps, np.array(None), values.astype(object)))
    if name in PREDICTIONS or max(high, -low) > _EXACT:
        return np.where(gaps, MISSING, values.astype(np.int64))
    return np.where(gaps, np.nan, values.astype(np.float64))


def advice_on_masked(name: str) -> str:
    return ".filled(False)" if name == "mask" else f".data, and mask=~{name}.mask"


def _leaf_types(given: Any) -> set[type]:
    """The types of the items in nested lists. If `given` is not a list, its own type."""
    leaves: set[type] = set()
    level = given if _is_list(type(given)) else [given]
    while level:
        types = set(map(type, level))
        lists = {kind for kind in types if _is_list(kind)}
        leaves |= types - lists
        rows = [item for item in level if type(item) in lists] if lists else []
        level = list(itertools.chain.from_iterable(rows))
    return leaves


def _is_list(kind: type) -> bool:
    return issubclass(kind, Sequence) and not issubclass(kind, str | bytes | memoryview)


def _read(name: str, given: Any) -> tuple[Array, Array | None]:
    """The values, and a mask of the gaps. Without a mask, gaps are NaN or None in the values."""
    if isinstance(given, np.ndarray):
        return np.asarray(given), None
    if is_frame(given):
        return _from_frame(name, given)
    if is_arrow(given):
        return _from_arrow(name, given)
    if hasattr(given, "drop_nulls"):
        return _from_polars(name, given)
    if hasattr(given, "dropna") and hasattr(given, "isna"):
        return _from_pandas(given)
    return _from_list(name, given), None


def _from_list(name: str, given: Any) -> Array:
    types = _leaf_types(given)
    if any(issubclass(kind, np.ma.MaskedArray) for kind in types):
        raise TypeError(
            f"{name} holds masked arrays. Join them with numpy.ma.stack or numpy.ma.concatenate, "
            f"and pass the result's {advice_on_masked(name)}."
        )
    if any(issubclass(kind, torch.Tensor) for kind in types):
        given = _without_tensors(name, given)
    if any(issubclass(kind, str | bytes) for kind in types):
        objects = np.array(given, object)
        if any(_is_row(kind) for kind in set(map(type, objects.flat))):
            raise ValueError("its rows have different shapes")
        return objects
    array = np.asarray(given)
    rounded = array.dtype.kind == "f" and int in types and (abs(array) >= _EXACT).any()
    return np.array(given, object) if rounded else array


def _without_tensors(name: str, given: Any) -> Any:
    """Nested lists with arrays in place of their tensors."""
    if _is_list(type(given)):
        return [_without_tensors(name, item) for item in given]
    if not isinstance(given, torch.Tensor):
        return given
    if not given.is_cpu:  # reading it back would wait for the device
        raise TypeError(
            f"{name} holds tensors on {given.device} among other values, or in a column. Pass a "
            "list of nothing but tensors on that device, or take each tensor's .tolist()."
        )
    tensor = given.float() if given.dtype == torch.bfloat16 else given
    return tensor.detach().resolve_neg().numpy()[()]


def _from_frame(name: str, frame: Any) -> tuple[Array, Array | None]:
    dtypes = set(frame.schema.types if is_arrow(frame) else frame.dtypes)
    if len(dtypes) <= 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return np.asarray(frame), None
    parts = [_read(name, column) for column in columns_of(frame)]
    dtype = _common_dtype(name, {values.dtype for values, _ in parts})
    values = [values.astype(dtype, copy=False) for values, _ in parts]
    gaps = [np.zeros(values.shape, bool) if gaps is None else gaps for values, gaps in parts]
    return np.stack(values, 1), np.stack(gaps, 1)


def _common_dtype(name: str, dtypes: set[np.dtype[Any]]) -> Any:
    floats = [dtype for dtype in dtypes if dtype.kind == "f"]
    if len(dtypes) == 1:
        return next(iter(dtypes))
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        return object
    if not floats:
        return np.int64
    # Scores keep their precision, because widening one could move it across the threshold.
    return np.result_type(*floats) if name in PREDICTIONS else np.float64


def _from_pandas(column: Any) -> tuple[Array, Array | None]:
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column), None
    # Before pandas 2.2, nullable numbers become objects unless their dtype is asked for.
    dtype = getattr(column.dtype, "numpy_dtype", None) if column.dtype.kind in "biuf" else None
    values = getattr(column, "array", column)  # far quicker than the Series around it
    return _restore_gaps(np.asarray(values.dropna(), dtype), np.asarray(values.isna()))


def _from_polars(name: str, column: Any) -> tuple[Array, Array | None]:
    if hasattr(column.dtype, "fields"):
        return _from_frame(name, column.struct.unnest())
    if hasattr(column.dtype, "inner") and "Float" not in str(column.dtype):
        return _from_list(name, column.to_list()), None  # polars makes floats of rows with a null
    return _restore_gaps(column.drop_nulls().to_numpy(), column.is_null().to_numpy())


def _from_arrow(name: str, column: Any) -> tuple[Array, Array | None]:
    if hasattr(column.type, "index_type"):  # a dictionary, which may have nulls among its values
        column = column.cast(column.type.value_type)
    if column.type.num_fields and "float" not in str(column.type):
        # Arrow would make floats of rows with a null.
        return np.fromiter(column.to_pylist(), object, len(column)), None
    return _restore_gaps(np.asarray(column.drop_null()), np.asarray(column.is_null()))


def _restore_gaps(present: Array, gaps: Array) -> tuple[Array, Array | None]:
    """Put the values that are present back at their positions, with zeros in the gaps."""
    if not gaps.any():
        return present, None
    values = np.zeros((len(gaps), *present.shape[1:]), present.dtype)
    values[~gaps] = present
    return values, np.broadcast_to(gaps.reshape(-1, *[1] * (values.ndim - 1)), values.shape)


def _dates(name: str, values: Array) -> Array:
    """Convert to Python's dates and durations, which go no finer than microseconds."""
    if np.datetime_data(values.dtype)[0] in ("ns", "ps", "fs", "as"):
        coarse = values.astype(f"{values.dtype.kind}8[us]")
        if not np.array_equal(coarse, values, equal_nan=True):
            raise TypeError(f"{name} holds times finer than a microsecond. Pass them as strings.")
        values = coarse
    return values.astype(object)


def _from_objects(name: str, array: Array) -> Array:
    items = array.ravel().tolist()
    types = set(map(type, items))
    if array.ndim and types <= {str, type(None)}:
        return array
    if any(issubclass(kind, Enum) for kind in types):
        items = [item.value if isinstance(item, Enum) else item for item in items]
        types = set(map(type, items))
    if any(_is_row(kind) for kind in types):  # such as a column with each sample's scores
        blank = np.full(np.shape(next(x for x in items if _is_row(type(x)))), None)
        rows = to_array(name, [x if _is_row(type(x)) or not is_gap(x) else blank for x in items])
        return rows.reshape(*array.shape, *rows.shape[1:])
    _refuse_other_objects(name, types, array.ndim)

    gaps = np.fromiter(map(is_gap, items), bool, len(items))
    present = list(itertools.compress(items, ~gaps))
    if (numbers := _as_numbers(present)) is not None:
        return mark_gaps(name, _restore_gaps(numbers, gaps)[0], gaps).reshape(array.shape)
    names = np.full(len(items), None, object)
    known = {item: as_name(item) for item in set(present)}
    names[~gaps] = np.array([known[item] for item in present], object)
    return names.reshape(array.shape)


def _refuse_other_objects(name: str, types: set[type], ndim: int) -> None:
    expected = "expected a tensor, array or list of numbers or strings."
    for kind in types:
        gap = ndim > 0 and kind.__name__ in GAP_TYPES
        if not (gap or issubclass(kind, _NUMBERS + _NAMES) or kind.__name__ in _PANDAS_NAMES):
            problem = f"of type {kind.__name__}; {expected}"
            if ndim:
                raise TypeError(f"{name} holds objects {problem} Replace each with its label.")
            raise TypeError(
                f"{name} is {problem} If it is a model's output, take the logits out. If it "
                "yields the samples, pass a list of them."
            )


def _is_row(kind: type) -> bool:
    return _is_list(kind) or (hasattr(kind, "__array__") and not issubclass(kind, np.generic))


def _as_numbers(items: list[Any]) -> Array | None:
    """The items as an array of numbers, or None if there are none or any of them is a name.

    Integers that are too long for int64 count as names.
    """
    types = set(map(type, items))
    if not types or not all(issubclass(kind, _NUMBERS) for kind in types):
        return None
    if not all(issubclass(kind, _INTEGERS) for kind in types):
        return np.array(items, np.float32 if types == {np.float32} else np.float64)
    integers = list(map(int, items))
    return np.array(integers, np.int64) if max(map(abs, integers)) < 2**63 else None
