"""Conversions between probabilities and logits that are exact at the bin edges of curves."""

from __future__ import annotations

import math

OVERSHOOT = 0.001  # how far a probability may lie outside [0, 1]
_EDGE_BITS = 15  # no bin edge has more significant bits than this


def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x)) if x > -709 else 0.0


def logit(p: float) -> float:
    """The inverse of `sigmoid`. If `p` is the sigmoid of a bin edge, it returns exactly that edge.

    A threshold chosen on curves then gives the same counts in `PerClassMetrics`.
    """
    if p in (0, 1):
        return math.inf if p else -math.inf
    mantissa, exponent = math.frexp(x := math.log(p / (1 - p)))
    edge = math.ldexp(round(mantissa * 2**_EDGE_BITS), exponent - _EDGE_BITS)
    return edge if sigmoid(edge) == p else x
