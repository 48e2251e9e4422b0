"""Holm's (1979) adjustment of p-values for their number."""

from __future__ import annotations

import torch
from torch import Tensor


def holm(p: Tensor) -> Tensor:
    """The adjusted p-values. Those that are NaN stay out."""
    each = torch.arange(p.numel(), device="cpu")
    return holm_over_families(p.reshape(-1), each)[0].reshape(p.shape)


def holm_over_families(p: Tensor, family: Tensor, untested: int = 0) -> tuple[Tensor, Tensor]:
    """Adjusts flat p-values for the number of families. Within each, they must be adjusted already.

    A family passes its share of the level on only once all its tests are rejected. Otherwise a real
    change in one class of every slice would loosen the tests of the other classes. The second
    result is the number of families that each p-value was multiplied by.
    """
    ordered, order = p.sort(stable=True)
    place = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device="cpu"))
    last = torch.full_like(place, -1).scatter_reduce_(
        0, family, place.where(~p.isnan(), -1), "amax"
    )
    remaining = last[last >= 0].bincount(minlength=len(order)).flip(0).cumsum(0).flip(0) + untested
    adjusted = (ordered * remaining).cummax(0).values.clamp(max=1)
    return adjusted[place], remaining[place]
