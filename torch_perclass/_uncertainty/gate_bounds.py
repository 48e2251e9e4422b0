"""The largest loss that a comparison leaves possible, where no exact method applies."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .distributions import normal_quantile, t_quantile
from .pairs import Spread

_MADE_UP = 4  # units: two that gain the score's whole range, and two that lose it


def with_made_up_units(
    gain: Tensor, error: Tensor, units: Tensor, span: float, quantile: Tensor | float
) -> Tensor:
    """The lowest gain, allowing for a failure that no unit happened to show.

    After Bonett and Price (2012), it adds made-up units. Each has the size Σn² / Σn, so its share
    of the whole is 1 over Kish's count of the real `units`.
    """
    share = 1 / units
    total = 1 + _MADE_UP * share
    centre = gain / total
    of_real = error.square() + share * (gain - centre).square()
    of_made_up = _MADE_UP * share.square() * (span**2 + centre.square())
    return centre - quantile * (of_real + of_made_up).sqrt() / total


def lowest_gain(
    gain: Tensor, by_interval: Tensor, spread: Spread, units: Tensor, span: float, level: float
) -> Tensor:
    """The more cautious of the interval's bound and that with made-up units."""
    quantile = t_quantile(level, (spread.degrees + _MADE_UP).clamp(min=1))
    bound = with_made_up_units(gain, spread.error, units, span, quantile)
    return bound.nan_to_num(-span).minimum(by_interval).clamp(min=-span)


def growth_needed(
    reach: Tensor,
    spread: Spread,
    units: Tensor,
    span: float,
    tolerance: Tensor,
    level: float,
    power: float,
) -> Tensor:
    """How many times as many units would let an equally good model pass with the chance `power`.

    `reach` is how far the interval now reaches below the change. Of that, the standard error falls
    with the root of the number of units, and the allowances with their number.
    """
    z, for_power = normal_quantile(level), normal_quantile(2 * power - 1)
    error = spread.error.where(spread.error.isfinite(), 0)
    allowance = (reach - z * error).clamp(min=0).where(spread.error.isfinite(), 0)
    too_few, enough = torch.full_like(tolerance, -10), torch.full_like(tolerance, 30)  # logarithms
    for _ in range(40):
        middle = (too_few + enough) / 2
        times = middle.exp()
        own = error / times.sqrt()
        made_up = -with_made_up_units(0 * own, own, units * times, span, z)
        # With a handful of units, the made-up ones outweigh them and pull the bound in again.
        passes = made_up.maximum(z * own + allowance / times) + for_power * own < tolerance
        passes &= units * times >= _MADE_UP
        too_few, enough = too_few.where(passes, middle), middle.where(passes, enough)
    return enough.exp().where(tolerance > 0, math.inf)
