"""Three operations that XLA gets wrong or hands to the CPU, and what stands in for them there."""

from __future__ import annotations

import torch
from torch import Tensor

from .._schema.backend import traits_of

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
