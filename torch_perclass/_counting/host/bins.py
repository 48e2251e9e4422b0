"""Finds the bin of each score from its bits, because a binary search is slow on the CPU."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..._inputs.tensors import Array
from ..._schema.bins import ABOVE_HALF, BELOW_HALF, LARGEST_LOGIT, MAGNITUDES, Bins
from ..tuning import LONG_ROW

_IN_CACHE = 2**14  # scores


def serves(bins: Bins, scores: Tensor) -> bool:
    """Whether `find` can handle these bins and scores."""
    return scores.dtype != torch.float64 and scores.ndim > 0 and not (bins.even or bins.are_fitted)


def find(bins: Bins, scores: Array) -> Array:
    """The bin of each float32 score: how many edges lie below it. A NaN gets an arbitrary bin.

    The edges are symmetric about 0 for logits, and nearly so about 1/2 for probabilities. Those in
    the upper half (logits) or the lower half (probabilities) are counted from the score's own bits,
    and the others from the bits of its mirror image, -x or 1 - p.
    """
    # Positive floats are ordered as their bits are, and there is an edge every `step` of those.
    shift = 23 - bins.mantissa_bits
    step = 1 << shift
    # Clipping to these bits stops each count at the ends of its edges, and removes negative floats.
    if bins.from_logits:
        first, last = map(_bits, MAGNITUDES)
        own_low, own_high = first, last + 1
        mirrored, mirror_low, mirror_high = -scores, first - 1, last
    else:
        own_low, own_high = map(_bits, BELOW_HALF)
        first, last = map(_bits, ABOVE_HALF)
        # Only a float32 of 1 comes this close to 1, so it takes one more step to its own bin.
        mirrored, mirror_low, mirror_high = np.float32(1) - scores, first - 1 - step, last

    # The edges below the score are ceil((own - own_low) / step) by its own bits, and
    # mirror_high / step - floor(mirror / step) by its mirror's. To save passes over the scores,
    # all the constants of both are added at once, before the shift.
    round_up = step - 1
    found: Array = np.maximum(scores.view(np.int32), np.int32(own_low))
    np.minimum(found, np.int32(own_high), out=found)
    found += round_up - own_low + mirror_high
    found >>= shift
    mirror = mirrored.view(np.int32)
    np.maximum(mirror, np.int32(mirror_low), out=mirror)
    np.minimum(mirror, np.int32(mirror_high), out=mirror)
    mirror >>= shift
    found -= mirror
    # The edges at 0 and at -inf belong to neither series.
    found += scores > 0
    if bins.from_logits:
        found += scores > -np.inf
    return found


def search(edges: Array, scores: Array) -> Array:
    """As `find`, for any edges. All scores take each step of a binary search at once."""
    padded = np.full(2 ** len(edges).bit_length(), np.inf, edges.dtype)
    padded[: len(edges)] = edges
    # The edges that each step may ask about: the middle one, then the two quartiles, and so on.
    steps = reversed(range(len(edges).bit_length()))
    levels = [padded[2**bit - 1 :: 2 ** (bit + 1)].copy() for bit in steps]
    found, flat = np.zeros(scores.size, np.intp), scores.ravel()
    for start in range(0, len(flat), _IN_CACHE):
        own, values = found[start : start + _IN_CACHE], flat[start : start + _IN_CACHE]
        for level in levels:
            is_above = level.take(own, mode="clip") < values  # that mode spares a check
            own += own
            own += is_above
    return found.reshape(scores.shape)


def log_odds(logits: Array, top: Array) -> Array:
    """As `_log_odds` in `_kinds/curves.py`, for rows of logits."""
    # NumPy vectorises short rows badly, so transpose them into one long row per class.
    wide = logits.T.astype(np.float64, order="C" if logits.shape[1] < LONG_ROW else "K")
    np.maximum(np.minimum(wide, LARGEST_LOGIT, out=wide), -LARGEST_LOGIT, out=wide)
    at = top, np.arange(len(top))
    highest, wide[at] = wide[at], -np.inf
    second = wide.max(0)
    with np.errstate(under="ignore"):  # a class that is far behind has a share of 0
        shares = np.exp(wide - second)
        total, lead = shares.sum(0), highest - second
        wide -= highest
        wide -= np.log1p((total - shares) * np.exp(-lead))
        wide[at] = lead - np.log(total)
        return wide.T.astype(np.float32)


def _bits(exponent: int) -> int:
    """The bits of 2**exponent as a float32."""
    return (127 + exponent) << 23
