"""Data as users hold it to plain tensors. Only types and dtypes decide how, never values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from .._schema.faults import MISSING

Array = NDArray[Any]
FromText = Callable[[str, Array], Array | None]

_UNSIGNED = (torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64)
_SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
_HALVES = (torch.float16, torch.bfloat16)
_FLOATS = (*_HALVES, torch.float32, torch.float64)
_DTYPES = frozenset(_UNSIGNED + _SIGNED + _FLOATS)


def widen(values: Tensor) -> Tensor:
    """Half precision to float32, which holds each of its values exactly. The rest stays."""
    return values.float() if values.dtype in _HALVES else values


def equals(labels: Tensor, value: int | None) -> Tensor | None:
    """Where the labels are exactly `value`, which their dtype may be unable to hold."""
    if value is None:
        return None
    if labels.is_floating_point():
        wide = widen(labels) if abs(value) <= 2**24 else labels.double()
        return wide == float(value) if float(value) == value else None
    if labels.dtype == torch.uint64:
        return labels.long() == (value + 2**63) % 2**64 - 2**63 if value >= 0 else None
    return labels.long() == value if value < 2**63 else None


def as_array(values: Tensor) -> Array:
    """A CPU tensor for NumPy. It is copied only if it is in half precision, or negated lazily."""
    return (values.float() if values.dtype in _HALVES else values).numpy(force=True)


def as_tensor(name: str, given: Any, from_text: FromText | None = None) -> Tensor:
    """A dense tensor of real numbers, outside any autograd graph."""
    tensor = given if type(given) is Tensor else _convert(name, given, from_text)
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
    """As `as_tensor`, but strings stay an array of strings."""
    texts = []

    def keep(_: str, array: Array) -> Array:
        texts.append(array)
        return np.zeros(0)

    tensor = as_tensor(name, given, keep)
    return texts[0] if texts else tensor


def _convert(name: str, given: Any, from_text: FromText | None = None) -> Tensor:
    if isinstance(given, Tensor):
        if hasattr(given, "full_tensor"):
            raise TypeError(
                f"{name} is a DTensor. If it is sharded by sample, pass its .to_local(). Otherwise "
                "pass its .full_tensor(), and sum only over ranks that see different samples."
            )
        if not torch.compiler.is_compiling() and is_fake(given):
            raise TypeError(f"{name} is a fake tensor, with no values to count. Skip the metric.")
        return given
    if isinstance(given, np.ma.MaskedArray):
        fix = ".filled(False)" if name == "mask" else f".data, and mask=~{name}.mask"
        raise TypeError(f"{name} is a masked array; pass its {fix}.")
    if hasattr(given, "toarray"):
        raise TypeError(f"{name} is sparse; expected a dense array. Pass its .toarray().")
    try:
        if isinstance(given, list | tuple) and _holds_only_tensors(given):
            return torch.stack([_convert(name, item) for item in given])
        array = _from_pandas(name, given) if hasattr(given, "iloc") else np.asarray(given)
    except (ValueError, RuntimeError) as error:
        raise ValueError(
            f"{name} does not form an array ({error}). If its rows differ in length, pass them one "
            "by one, or pad them and mask the padding."
        ) from None
    if from_text and is_text(array) and (numbers := from_text(name, array)) is not None:
        array = numbers
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise TypeError(
            f"{name} is {type(given).__name__} of {array.dtype}; expected a tensor, array or list "
            f"of numbers. {_advice(name, array)}"
        )
    # torch shares only memory that is writeable, in native byte order and strides forward.
    dtype = np.dtype(f"{array.dtype.kind}{array.itemsize}")
    shared = array.flags.writeable and all(
        s >= 0 and s % dtype.itemsize == 0 for s in array.strides
    )
    return torch.from_numpy(array.astype(dtype, order="K", copy=not shared).view(dtype))


def is_text(array: Array) -> bool:
    if array.dtype.kind == "O":
        return not array.size or any(isinstance(item, str | bytes) for item in array.flat)
    return array.dtype.kind in "UST"


def _holds_only_tensors(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and all(_holds_only_tensors(item) for item in given)
    return isinstance(given, Tensor)


def _from_pandas(name: str, given: Any) -> Any:
    """Nullable columns, and bools beside numbers, would become objects in NumPy."""
    dtypes = list(given.dtypes) if given.ndim == 2 else [given.dtype]
    kinds = {dtype.kind for dtype in dtypes}
    plain = len(kinds) == 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes)
    if plain or not kinds <= set("biuf"):
        return np.asarray(given)
    if name == "preds" and "f" not in kinds:  # as floats, these labels would be read as scores
        return given.astype("Int64").to_numpy(np.int64, na_value=MISSING)
    widest = max(dtype.itemsize for dtype in dtypes if dtype.kind == "f" or "f" not in kinds)
    precision = np.float32 if name == "preds" and widest <= 4 else np.float64
    return given.astype("Float64").to_numpy(precision, na_value=np.nan)


def _advice(name: str, array: Any) -> str:
    if is_text(array) and name in ("preds", "target"):
        return "To look strings up, build the metric with labels=[...] or unique class_names."
    if is_text(array) and name == "group":
        return "To look strings up, build the metric with group_names=[...]."
    if array.ndim == 0:
        return "If it is a model's output, take the logits out."
    return "If some values are None, put NaN in their place and mask them."
