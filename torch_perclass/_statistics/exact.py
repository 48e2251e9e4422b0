"""Exact methods for a proportion of independent samples: in two models, or against a level.

All that matters for two models is how many samples one model has right and the other wrong.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._inputs.tensors import Array
from .distributions import Bounds, Values, binomial_cdf, boundary, normal_quantile
from .sets import Test

_TIE = 1e-9  # relative; p-values this close are equal
_SMALLEST_P = 1e-300  # a smaller one would soon underflow to 0


class Discordant(NamedTuple):
    """For each class, or for a single score: the samples that became right and wrong, of all."""

    gained: Tensor
    lost: Tensor
    samples: Tensor


def unadjusted(counts: Discordant) -> Test:
    """McNemar's exact two-sided test of each class alone."""
    gained, lost = counts.gained.numpy(), counts.lost.numpy()
    tails = (binomial_cdf(k, gained + lost, 0.5) for k in (np.minimum(gained, lost), 0 * lost))
    p, best_p = (torch.from_numpy(np.asarray((2 * x).clip(_SMALLEST_P, 1))) for x in tails)
    return _test(p, best_p, counts.gained, counts.lost)


def _test(p: Tensor, best_p: Tensor, gained: Tensor, lost: Tensor) -> Test:
    floor = torch.full_like(p, _SMALLEST_P)
    return Test(p, best_p.minimum(p), gained + lost, floor, one_way=gained * lost == 0)


def mcnemar(gained: Tensor, lost: Tensor) -> Test:
    """McNemar's exact two-sided tests, adjusted for their number.

    The adjustment is the discrete step-down Bonferroni method of Westfall, Troendle and Pennello
    (2010): each test adds only the chance that it could reach so small a p-value at all.
    """
    differing = (gained + lost).reshape(-1).long().numpy()
    fewer = gained.minimum(lost).reshape(-1).long().numpy()
    # For each number of differing samples, the p-values that it can give, in rising order.
    possible = {
        n: (2 * binomial_cdf(np.arange(n // 2 + 1), n, 0.5)).clip(_SMALLEST_P, 1)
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
    return _test(p, best_p, gained, lost)


@np.errstate(invalid="ignore")  # a class without samples has no interval
def tango(counts: Discordant, level: float) -> Bounds:
    """Tango's (1998) score interval for (gained - lost) / samples."""
    # Of very many classes, most have the same few counts.
    every = torch.stack(counts).double().reshape(3, -1).numpy()
    as_bytes = np.ascontiguousarray(every.T).view("V24").ravel()
    _, first, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    samples = every[2, first]
    gained, lost = every[:2, first] / samples
    change, spread = gained - lost, normal_quantile(level) ** 2 / samples.clip(min=1)

    def holds(claimed: Array) -> Array:
        return np.asarray((change - claimed) ** 2 <= spread * _variance(gained, lost, claimed))

    ends = boundary(holds, change, np.array([[-1.0], [1.0]]))
    low, high = torch.from_numpy(ends[:, inverse]).reshape(2, *counts.samples.shape)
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


def _variance(gained: Values, lost: Values, change: Values) -> Values:
    """Of one sample's change, at the likeliest shares gained and lost that differ by `change`."""
    linear, spread = (2 - gained + lost) * change - (gained + lost), change * (1 - change)
    likeliest_lost = (abs(linear * linear + 8 * lost * spread) ** 0.5 - linear) / 4
    variance: Values = abs(2 * likeliest_lost + spread)  # only rounding can make either negative
    return variance


# One model's share against a level


def size_behind(share: Tensor, end: Tensor, level: float) -> Tensor:
    """For how many independent samples Wilson's interval of a share would have this end.

    For such samples that is their number. For any other interval it is an effective size, with
    which the exact methods below apply as Korn and Graubard (1998) have it.
    """
    size = normal_quantile(level) ** 2 * end * (1 - end) / (share - end).square()
    return size.nan_to_num(0, 0)


def lowest_share(share: Tensor, size: Tensor, level: float) -> Tensor:
    """The lower end of Clopper and Pearson's interval."""
    from scipy import special

    hits, misses = (share * size).numpy(), ((1 - share) * size).numpy()
    return torch.from_numpy(
        np.asarray(special.betaincinv(hits, misses + 1, (1 - level) / 2))
    ).nan_to_num(0)


def chance_of_so_few(share: Tensor, size: Tensor, true: Tensor) -> Tensor:
    """The one-sided binomial test: how likely so low a share is, if `true` is the real one."""
    chance = binomial_cdf((share * size).numpy(), size.numpy(), true.numpy())
    return torch.from_numpy(np.asarray(chance))


def size_to_clear(share: Array, floor: Array, level: float, power: float) -> Array:
    """With how many samples `lowest_share` would clear a floor with the chance `power`."""
    from scipy.stats import binom

    def is_too_few(logarithm: Array) -> Array:
        size = np.ceil(np.exp(logarithm))
        return np.asarray(binom.sf(binom.isf((1 - level) / 2, size, floor), size, share) < power)

    return np.asarray(np.ceil(np.exp(boundary(is_too_few, 0 * share - 1, 0 * share + 25))))
