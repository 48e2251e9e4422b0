"""Exact methods for a proportion that two models have on the same independent samples.

All that matters then is how many samples one model has right and the other wrong.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .binomial import log_cdf
from .distributions import Bounds, normal_quantile

_TIE = 1e-9  # relative; p-values this close are equal
SMALLEST_P = 1e-300  # a smaller one would soon underflow to 0


class Discordant(NamedTuple):
    """For each class, or for a single score: the samples that became right and wrong, of all."""

    gained: Tensor
    lost: Tensor
    samples: Tensor


def mcnemar(gained: Tensor, lost: Tensor) -> tuple[Tensor, Tensor]:
    """McNemar's exact two-sided p-values, adjusted for their number.

    The adjustment is the discrete step-down Bonferroni method of Westfall, Troendle and Pennello
    (2010): each test adds only the chance that it could reach so small a p-value at all. The second
    result is what each would have got if all of its samples that differ had moved the same way.
    """
    differing = (gained + lost).reshape(-1).long().numpy()
    fewer = gained.minimum(lost).reshape(-1).long().numpy()
    # For each number of differing samples, the p-values that it can give, in rising order.
    possible = {
        n: (2 * log_cdf(n, 0.5)[: n // 2 + 1].exp()).clamp(SMALLEST_P, 1).numpy()
        for n in np.unique(differing).tolist()
    }
    raw, smallest = np.ones(len(fewer)), np.ones(len(fewer))
    for n, values in possible.items():
        raw[differing == n], smallest[differing == n] = values[fewer[differing == n]], values[0]

    order = raw.argsort(kind="stable")
    rising, steps, best = raw[order], np.zeros(len(raw)), np.zeros(len(raw))
    for n, values in possible.items():
        remaining = np.cumsum((differing[order] == n)[::-1])[::-1]
        chances = np.append(0, values)  # of a p-value of at most x: the largest possible up to x
        steps += remaining * chances[values.searchsorted(rising * (1 + _TIE), "right")]
        best += remaining[0] * chances[values.searchsorted(smallest * (1 + _TIE), "right")]
    adjusted = np.empty(len(raw))
    adjusted[order] = np.maximum.accumulate(steps).clip(max=1)
    p, best_p = (torch.from_numpy(x).reshape(gained.shape) for x in (adjusted, best))
    return p, best_p.minimum(p)


def tango(counts: Discordant, level: float) -> Bounds:
    """Tango's (1998) score interval for (gained - lost) / samples."""
    # Of very many classes, most have the same few counts.
    every = torch.stack(counts).double().reshape(3, -1).numpy()
    as_bytes = np.ascontiguousarray(every.T).view("V24").ravel()
    _, first, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    gained, lost, samples = torch.from_numpy(every[:, first])

    change, z = (gained - lost) / samples, normal_quantile(level)
    inside, outside = change.expand(2, -1), torch.stack([0 * change - 1, 0 * change + 1])
    for _ in range(50):
        middle = (inside + outside) / 2
        variance = _variance(gained / samples, lost / samples, middle)
        kept = samples * (change - middle).square() <= z**2 * variance
        inside, outside = middle.where(kept, inside), outside.where(kept, middle)
    low, high = outside[:, torch.from_numpy(inverse)].reshape(2, *counts.samples.shape)
    return low, high


def samples_needed(counts: Discordant, tolerance: Tensor, level: float, power: float) -> Tensor:
    """With how many samples Tango's bound would rule out a loss of `tolerance` (Nam, 1997).

    It would do so with the chance `power`, for equally good models that differ as often as these.
    """
    differing = ((counts.gained + counts.lost) / counts.samples).nan_to_num(0)
    at_tolerance = _variance(differing / 2, differing / 2, -tolerance)
    reach = normal_quantile(level) * at_tolerance.sqrt()
    reach += normal_quantile(2 * power - 1) * differing.sqrt()
    return (reach / tolerance).square().nan_to_num(math.inf, math.inf)


def _variance(gained: Tensor, lost: Tensor, change: Tensor) -> Tensor:
    """Of one sample's change, at the likeliest shares gained and lost that differ by `change`."""
    linear = (2 - gained + lost) * change - gained - lost
    constant = -lost * change * (1 - change)
    likeliest_lost = ((linear.square() - 8 * constant).clamp(min=0).sqrt() - linear) / 4
    return (2 * likeliest_lost + change * (1 - change)).clamp(min=0)
