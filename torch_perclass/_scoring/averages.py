"""The average over classes of values that may be undefined, such as areas and means over groups."""

from __future__ import annotations

from torch import Tensor

from .devices import to_float


def weights_of(kind: str | None, values: Tensor, included: Tensor, support: Tensor) -> Tensor:
    """Each class's share of a "macro" or a "weighted" average. The classes are the last axis."""
    weights = to_float(~values.isnan() & included)
    if kind == "weighted":
        weights = weights * support
    return weights / weights.sum(-1, keepdim=True)


def average(kind: str | None, values: Tensor, included: Tensor, support: Tensor) -> Tensor:
    """The average of the included classes whose value is defined, or NaN if there are none."""
    weights = weights_of(kind, values, included, support)
    return (values.masked_fill(weights == 0, 0) * weights).sum(-1)
