"""What each device can do, and how an update runs on it. Other code asks here, not the device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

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
    # Without these, `has_nan`, `bucketize` and `float_bits` take other ways.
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


# Steps that take care on an accelerator, which may lack float64 and must not be waited for


def to_float(counts: Tensor) -> Tensor:
    """The counts in the widest float of their device."""
    return counts.double() if counts.is_cpu else counts.to(widest_float(counts.device))


def take(values: Tensor, indices: Sequence[int] | NDArray[Any], axis: int = -1) -> Tensor:
    """A copy of the values at some indices along an axis."""
    if values.is_cpu:
        return values.index_select(axis, torch.from_numpy(np.asarray(indices)))
    # Sending the indices to the device would wait for it, so join slices of consecutive ones.
    starts = [i for i in range(len(indices)) if i == 0 or indices[i] != indices[i - 1] + 1]
    runs = zip(starts, [*starts[1:], len(indices)], strict=True)
    return torch.cat([values.narrow(axis, int(indices[i]), end - i) for i, end in runs], axis)


def running_total(counts: Tensor) -> Tensor:
    """The cumulative sum along the last axis, as floats."""
    if counts.is_cpu:
        return counts.cumsum(-1, dtype=torch.float64)
    if not counts.is_floating_point():
        return to_float(counts.cumsum(-1))
    # Before torch 2.6, CUDA refuses a cumsum of floats under deterministic algorithms.
    # Hillis and Steele's scan needs only additions: each step doubles the span that is summed.
    span = 1
    while span < counts.shape[-1]:
        counts = torch.cat([counts[..., :span], counts[..., span:] + counts[..., :-span]], -1)
        span *= 2
    return counts


def send(values: Tensor, device: torch.device) -> Tensor:
    """Floats from the CPU, on a device and in its widest float."""
    return values.to(widest_float(device)).to(device)


def send_rounded_down(values: Tensor, device: torch.device) -> Tensor:
    """As `send`. Rounded down, a cutoff parts the device's floats exactly as it did before."""
    rounded = values.to(widest_float(device))
    below = rounded.nextafter(torch.full_like(rounded, -torch.inf))
    return below.where(rounded > values, rounded).to(device)


def send_counts(counts: Tensor, device: torch.device) -> Tensor:
    """Counts in float64, which may be NaN, in a dtype of the device that holds them exactly.

    Where it has none, they stay on the CPU.
    """
    if widest_float(device) == counts.dtype:
        return counts.to(device)
    if not counts.isnan().any():
        return counts.long().to(device)
    known = counts.nan_to_num(0)
    return send(counts, device) if torch.equal(known.float().double(), known) else counts


# Three operations that XLA gets wrong or hands to the CPU, and what stands in for them there

INFINITY_BITS = 0x7F800000  # of a float32
_MANTISSA_BITS, _LOWEST_EXPONENT = 23, -126


def has_nan(scores: Tensor, axis: int, highest: Tensor) -> Tensor:
    """Where a score along an axis is NaN. Most devices show that in `highest`, their maximum."""
    if traits_of(scores.device).maximum_keeps_nan:
        return highest.isnan()
    return scores.isnan().any(axis)


def bucketize(values: Tensor, edges: Tensor, *, right: bool = False) -> Tensor:
    """As `torch.bucketize`, in int32. A NaN gets an arbitrary bucket."""
    if traits_of(values.device).has_bucketize:
        return torch.bucketize(values.contiguous(), edges, out_int32=True, right=right)
    # A binary search that settles one bit of the bucket at a time, starting with the highest.
    bucket = torch.zeros_like(values, dtype=torch.int32)
    for bit in reversed(range(len(edges).bit_length())):
        further = (bucket + 2**bit).clamp(max=len(edges))
        edge = edges[further - 1]
        bucket = torch.where(edge <= values if right else edge < values, further, bucket)
    return bucket


def float_bits(values: Tensor) -> Tensor:
    """The bits of positive float32 values, as int32. Other values give arbitrary numbers."""
    if traits_of(values.device).views_floats_as_bits:
        return values.view(torch.int32)
    # The logarithm of a power of two may round down. The mantissa is then 2, and the sum the same.
    wide = values.double()
    exponent = wide.log2().floor().clamp(min=_LOWEST_EXPONENT)
    mantissa = wide / 2.0**exponent
    bits: Tensor = ((exponent - _LOWEST_EXPONENT + mantissa) * 2**_MANTISSA_BITS).round().int()
    return bits.masked_fill(values == torch.inf, INFINITY_BITS)
