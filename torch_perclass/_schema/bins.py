"""The bins of `PerClassCurves`.

A bin holds the scores above the edge before it, up to and including its own edge, so a cut at an
edge means "strictly above". The edges for probabilities and logits are floats with a short
mantissa: they are dense in both tails, and every device finds the same bin without a logarithm.

Whole arrays of the binary task add edges from their own scores, which makes the areas exact.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .backend import widest_float
from .options import Options, sigmoid

# The powers of two between which the edges lie. An octave runs from one power to the next.
# Probabilities have 64 octaves in all, and so do logits.
BELOW_HALF, ABOVE_HALF = (-41, -1), (-25, -1)  # of p, and of 1 - p
MAGNITUDES = (-16, 16)  # of logits, on either side of 0
LARGEST_LOGIT = 1e30  # replaces an infinite logit, so that a difference of logits is never NaN

_LARGEST = [torch.finfo(x).max for x in (torch.half, torch.bfloat16, torch.float, torch.double)]
_CLEAR_LOGITS = 20  # up to here, a float64 probability tells neighbouring float32 logits apart
_EXACT_LOGITS = (-700, 28)  # beyond these, a float64 probability cannot tell edges apart

# These tensors are never freed, because a non-blocking copy may read them much later.
_PROBABILITIES: dict[tuple[bool, int, torch.dtype], Tensor] = {}


class Bins:
    """The edges of the bins: evenly spaced with `score_range`, and else dense in the tails."""

    @np.errstate(all="ignore")  # edges may overflow or underflow in float32; that is handled
    def __init__(self, options: Options) -> None:
        assert options.bins is not None
        self.from_logits, self.even = options.from_logits, options.score_range is not None
        self.for_probabilities = not (self.from_logits or self.even)
        self.mantissa_bits = options.bins.bit_length() - 7  # 64 octaves share the bins
        if options.score_range is not None:
            inner = np.linspace(*options.score_range, options.bins + 1)[1:-1]
            if (np.diff(inner.astype(np.float32)) > 0).all():  # so float32 can compare with them
                inner = inner.astype(np.float32)
            edges = np.r_[-np.inf, inner.astype(np.float64), np.inf]
        elif self.from_logits:
            positive = self._octaves(*MAGNITUDES)
            edges = np.r_[-np.inf, -positive[::-1], 0, positive, np.inf]
        else:  # exactly 0 and exactly 1 have a bin each, which also takes what overshoots them
            upper = 1 - self._octaves(*ABOVE_HALF)[-2::-1]
            edges = np.r_[0, self._octaves(*BELOW_HALF), upper, np.nextafter(1, 0), 1]
        self.are_fitted = options.edges is not None
        self._below, self._at = np.reshape(options.edges or (), (-1, 2)).T
        edges = np.union1d(edges, options.edges) if options.edges else edges
        self.edges: NDArray[np.float64] = edges
        # Compiled code asks for the length, and under inference mode it cannot guard on an array.
        self._size = len(edges)
        # The `exact` bins hold a single value: 0 and 1 for probabilities, and else -inf. The two
        # `outermost` bins hold all other scores that lie beyond the regular edges.
        last = len(edges) - 1
        self.exact = [0, int(edges.searchsorted(1))] if self.for_probabilities else [0]
        self.exact += np.flatnonzero(np.isin(edges, self._at)).tolist()  # and the fitted ones
        if np.isin(self._at, _LARGEST).any():  # only +inf lies beyond
            self.exact.append(last)
        self.outermost = [1, last - 1] if self.for_probabilities else [1, last]
        single = edges.astype(np.float32)
        self.fits_float32: NDArray[np.bool_] = single == edges
        single = np.where(single > edges, np.nextafter(single, np.float32(-np.inf)), single)
        # For `bucketize`. Rounded down to float32, an edge still splits float32 scores the same.
        self.boundaries = {x.dtype: x[:-1] for x in map(torch.from_numpy, (edges, single))}

    def __len__(self) -> int:
        return self._size

    def _octaves(self, low: int, high: int) -> NDArray[np.float64]:
        """Every float with `mantissa_bits` from 2**low to 2**high."""
        steps = 1 + np.arange(2**self.mantissa_bits) / 2**self.mantissa_bits
        return np.append(np.outer(2.0 ** np.arange(low, high), steps), 2.0**high)

    @cached_property
    def cutoffs(self) -> NDArray[np.float64]:
        """Each edge, or NaN where `scores > edge` may not pick exactly the bins above it."""
        return (
            np.where(self.edges < 1, self.edges, np.nan) if self.for_probabilities else self.edges
        )

    @cached_property
    def thresholds(self) -> NDArray[np.float64]:
        """Each cutoff as a probability for `threshold=`, or NaN if no probability is exact.

        With `score_range` there are no probabilities, and the cutoffs are returned as they are.
        """
        if not self.from_logits:
            return self.cutoffs
        low, high = _EXACT_LOGITS
        edges = self.edges.copy()
        # `logit` cannot restore a fitted edge exactly, so its threshold keeps clear of the score.
        score = np.where(self._at <= _CLEAR_LOGITS, self._at, np.nan)
        margin = 1e-15 * (1 + np.exp(score) + abs(score))
        edges[self.edges.searchsorted(self._below)] = np.minimum(
            self._below + margin, score - margin
        )
        edges[self.edges.searchsorted(self._at)] = score + margin
        return np.array(
            [sigmoid(x) if low <= x <= high or math.isinf(x) else np.nan for x in edges.tolist()]
        )

    def probabilities(self, device: torch.device) -> Tensor:
        """Each bin's lower edge and its middle, as two rows. Copying them does not wait."""
        if self.even:
            raise ValueError(
                "With score_range the scores are not probabilities, so they have no calibration "
                "or Brier score. Count probabilities or logits for that."
            )
        dtype = widest_float(device)
        key = self.from_logits, self.mantissa_bits, dtype
        if self.are_fitted:  # there is no end to such bins, so they cannot be kept for ever
            return self._starts_and_middles().to(dtype).to(device)
        if key not in _PROBABILITIES:
            _PROBABILITIES[key] = self._starts_and_middles().to(dtype)
        return _PROBABILITIES[key].to(device, non_blocking=True)

    def _starts_and_middles(self) -> Tensor:
        ends = torch.from_numpy(self.edges)
        ends = ends.sigmoid() if self.from_logits else ends.clamp(max=1)
        starts = torch.cat([ends[:1], ends[:-1]])
        return torch.stack([starts, (starts + ends) / 2])


def fitted_edges(scores: Tensor, is_own: Tensor, bins: int, are_probabilities: bool) -> Tensor:
    """Pairs of edges that give a bin of its own to each score of the rarer class.

    No pair of samples from the two classes then shares a bin, unless it really ties. Of more scores
    than a quarter of the bins, the quantiles are taken. The quantiles of all scores bound the rest.
    """
    values = scores.to(torch.promote_types(scores.dtype, torch.float32)).numpy()
    flags, limits = is_own.numpy(), torch.finfo(scores.dtype)
    rarer = values.compress(flags if 2 * np.count_nonzero(flags) <= len(flags) else ~flags)
    chosen = np.union1d(_quantiles(rarer, bins // 4), _quantiles(values, bins // 8))
    chosen = chosen[chosen > (0 if are_probabilities else limits.min)].clip(max=limits.max)
    at = torch.from_numpy(np.unique(chosen)).to(scores.dtype)
    # In the scores' own dtype, so that `scores > cutoff` parts them as the edge does.
    return torch.stack([at.nextafter(torch.full_like(at, -math.inf)), at], 1).flatten()


def _quantiles(values: NDArray[Any], most: int) -> NDArray[Any]:
    """The distinct values, or if those are too many, `most` of them at even ranks."""
    rising = np.sort(values)
    if np.count_nonzero(rising[1:] != rising[:-1]) < most:
        return np.unique(rising)
    return rising[np.linspace(0, len(rising) - 1, most).astype(np.int64)]
