"""Converts users' data into plain tensors. Types and dtypes decide how, never values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from .._schema.faults import advice_on_text
from .._schema.tags import JOIN_ROWS
from .arrays import PREDICTIONS, advice_on_masked, is_text, mark_gaps, to_array
from .arrays import Array as Array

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
