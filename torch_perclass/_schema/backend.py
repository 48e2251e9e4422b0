"""What each device can do, and how an update runs on it. Other code asks here, not the device."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from .layout import Layout

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Backend:
    """How one update runs. `dispatch` chooses it, and passes it to every step."""

    reads_back: bool = False  # the values are on the CPU, so NumPy can count them without a wait
    raises_in_update: bool = False  # otherwise invalid samples are tallied, and `compute` raises
    compiled: bool = False  # operations are fused, and sizes may be symbolic


HOST = Backend(reads_back=True, raises_in_update=True)
ACCELERATOR = Backend()
COMPILED = Backend(compiled=True)
# The CPU counts, but `compute` raises: for an accelerator that lacks a dtype, or one of many ranks.
DEFERRING = Backend(reads_back=True)


@dataclass(frozen=True)
class DeviceTraits:
    """The abilities in which devices differ."""

    has_float64: bool = True
    adds_int64_by_index: bool = True
    takes_int64_maximum_by_index: bool = True
    # Whether a non-blocking copy has read pageable host memory by the time that the call returns.
    takes_host_memory_at_once: bool = False
    # Without these, `_counting/portable.py` takes other ways.
    maximum_keeps_nan: bool = True
    has_bucketize: bool = True
    views_floats_as_bits: bool = True


_USUAL_TRAITS = DeviceTraits()
_WITHOUT_FLOAT64 = DeviceTraits(has_float64=False)
TRAITS = {
    "cuda": DeviceTraits(takes_host_memory_at_once=True),
    "mps": DeviceTraits(
        has_float64=False,
        adds_int64_by_index=torch.__version__ >= "2.9",
        takes_int64_maximum_by_index=False,  # only the newest torch has it, from macOS 15
    ),
    "xla": DeviceTraits(
        takes_host_memory_at_once=True,
        maximum_keeps_nan=False,
        has_bucketize=False,
        views_floats_as_bits=False,
    ),
}


def traits_of(device: torch.device) -> DeviceTraits:
    # Some of Intel's GPUs have float64, and others, such as the Arc A series, do not.
    if device.type == "xpu" and not torch.xpu.get_device_properties(device).has_fp64:
        return _WITHOUT_FLOAT64
    return TRAITS.get(device.type, _USUAL_TRAITS)


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float64 if traits_of(device).has_float64 else torch.float32


def can_hold(device: torch.device, dtype: torch.dtype) -> bool:
    return dtype != torch.float64 or traits_of(device).has_float64


def home_of_counts(device: torch.device, layout: Layout) -> torch.device:
    """Where to keep the counts: on `device` if it can hold and merge them, and else on the CPU."""
    traits = traits_of(device)
    merges = traits.adds_int64_by_index and (layout.all_sums or traits.takes_int64_maximum_by_index)
    return device if merges and can_hold(device, layout.dtype) else CPU


def copy_to(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to a device, without waiting for its queued work if that is safe."""
    at_once = tensor.is_cpu and traits_of(device).takes_host_memory_at_once
    if at_once and not torch.compiler.is_compiling():
        has_started = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
        if has_started and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                f"An argument of shape {tuple(tensor.shape)}, such as a mask, is on the CPU while "
                "a CUDA graph is captured, so a replay could not read it. Keep every argument in "
                "a tensor on the GPU, and copy_ each batch's values into it before the replay."
            )
        # Pinned memory is read later, when the caller may have changed it.
        return tensor.to(device, non_blocking=not tensor.is_pinned())
    return tensor.to(device)
