"""Steps that take care on an accelerator, which may lack float64 and must not be waited for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._inputs.tensors import Array
from .._schema.backend import widest_float


def to_float(counts: Tensor) -> Tensor:
    """The counts in the widest float of their device."""
    return counts.double() if counts.is_cpu else counts.to(widest_float(counts.device))


def take(values: Tensor, indices: Sequence[int] | Array, axis: int = -1) -> Tensor:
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
