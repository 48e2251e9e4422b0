"""A threshold with no more digits than it needs."""

from __future__ import annotations

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from torch import Tensor

from .._schema.bins import Bins
from .._schema.logits import logit


def shortest_cut(bins: Bins, filled: Tensor, edge: int, name: str, exact: float) -> float:
    """Round the "threshold" or "cutoff" at an edge, whose value is `exact`, for a report.

    Any cut in the gap between the filled bins below and above the edge gives the same counts. This
    is the number with the fewest digits in that gap.
    """
    if not math.isfinite(exact):
        return exact
    below, above = filled[: edge + 1].nonzero(), filled[edge + 1 :].nonzero()
    low = float(bins.edges[int(below[-1]) if len(below) else 0])
    high = float(bins.edges[edge + int(above[0]) if len(above) else -1])
    as_score = logit if name == "threshold" and bins.from_logits else float
    for digits in range(1, 17):
        rounded = [
            float(Context(digits, rounding).plus(Decimal(exact)))
            for rounding in (ROUND_FLOOR, ROUND_CEILING)
        ]
        for value in sorted(rounded, key=lambda value: abs(value - exact)):
            if low <= as_score(value) <= high:
                return value
    return exact
