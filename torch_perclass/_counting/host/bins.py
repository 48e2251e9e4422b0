"""Finds the bin of each score from its bits, because a binary search is slow on the CPU."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..._inputs.tensors import Array
from ..._schema.bins import ABOVE_HALF, BELOW_HALF, LARGEST_LOGIT, MAGNITUDES, Bins
from ..tuning import LONG_ROW


def serves(bins: Bins, scores: Tensor) -> bool:
    """Whether `find` can handle these bins and scores."""
    return scores.dtype != torch.float64 and scores.ndim > 0 and not bins.even


def find(bins: Bins, scores: Array) -> Array:
    """The bin of each float32 score: how many edges lie below it. A NaN gets an arbitrary bin.

    The edges are symmetric about 0 for logits, and nearly so about 1/2 for probabilities. Those in
    the upper half (logits) or the lower half (probabilities) are counted from the score's own bits,
    and the others from the bits of its mirror image, -x or 1 - p.
    """
    shift = 23 - bins.mantissa_bits
    if bins.from_logits:
        low, high = map(_bits, MAGNITUDES)
        rising, mirrored, falling = (low, high + 1), -scores, (low - 1, high)
    else:  # only a float32 of 1 comes this close to 1, so it takes one more step to its own bin
        low, high = map(_bits, ABOVE_HALF)
        rising = _bits(BELOW_HALF[0]), _bits(BELOW_HALF[1])
        mirrored, falling = np.float32(1) - scores, (low - 1 - (1 << shift), high)

    # Positive floats are ordered as their bits are, and negative ones are clipped away.
    below = np.maximum(scores.view(np.int32), np.int32(rising[0]))
    np.minimum(below, np.int32(rising[1]), out=below)
    below -= rising[0] + 1 - (1 << shift) - falling[1]  # so that the shift rounds up
    below >>= shift
    above = mirrored.view(np.int32)
    np.maximum(above, np.int32(falling[0]), out=above)
    np.minimum(above, np.int32(falling[1]), out=above)
    above >>= shift
    below -= above
    below += scores > 0
    if bins.from_logits:
        below += scores > -np.inf
    found: Array = below
    return found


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
