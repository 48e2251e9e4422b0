"""The largest loss that a comparison leaves possible, where no exact method applies."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .distributions import boundary, normal_quantile, t_quantile

_MADE_UP = 4  # units: two that gain the score's whole range, and two that lose it


def _with_made_up_units(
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
    gain: Tensor, error: Tensor, degrees: Tensor, units: Tensor, span: float, level: float
) -> Tensor:
    """That bound by Student's t, for the jackknife's standard error and its degrees of freedom."""
    quantile = t_quantile(level, (degrees + _MADE_UP).clamp(min=1))
    return _with_made_up_units(gain, error, units, span, quantile).nan_to_num(-span)


def growth_needed(
    reach: Tensor,
    error: Tensor,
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
    allowance = (reach - z * error).clamp(min=0).where(error.isfinite(), 0)
    error = error.where(error.isfinite(), 0)

    def is_too_few(logarithm: Tensor) -> Tensor:
        times = logarithm.exp()
        own = error / times.sqrt()
        made_up = -_with_made_up_units(0 * own, own, units * times, span, z)
        passes = made_up.maximum(z * own + allowance / times) + for_power * own < tolerance
        # With a handful of units, the made-up ones outweigh them and pull the bound in again.
        return ~passes | (units * times < _MADE_UP)

    enough = boundary(is_too_few, torch.full_like(tolerance, -10), torch.full_like(tolerance, 30))
    return enough.exp().where(tolerance > 0, math.inf)
