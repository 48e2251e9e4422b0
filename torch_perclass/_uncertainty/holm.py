"""Holm's (1979) adjustment of p-values for their number."""

from __future__ import annotations

import torch
from torch import Tensor


def holm(p: Tensor) -> Tensor:
    """The adjusted p-values. Those that are NaN stay out."""
    return holm_over_families(p.reshape(-1))[0].reshape(p.shape)


def holm_over_families(p: Tensor) -> tuple[Tensor, Tensor]:
    """Adjusts for the families on the first axis. Within each, `p` must be adjusted already.

    A family passes its share of the level on only once all its tests are rejected. Otherwise a real
    change in one class of every slice would loosen the tests of the other classes. The second
    result is the number of families that each p-value was multiplied by.
    """
    ordered, order = p.reshape(-1).sort(stable=True)
    place = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=p.device))
    place = place.reshape(p.shape)
    last_of_family = place.masked_fill(p.isnan(), -1).reshape(len(p), -1).amax(1)
    ends = last_of_family[last_of_family >= 0].bincount(minlength=len(order))
    remaining = ends.flip(0).cumsum(0).flip(0)
    adjusted = (ordered * remaining).cummax(0).values.clamp(max=1)
    return adjusted.take(place), remaining.take(place)
