"""The step between a probability and a logit, exact at the edges of the bins of curves."""

from __future__ import annotations

import math

_EDGE_BITS = 15  # the most significant bits that an edge has


def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x)) if x > -709 else 0.0


def logit(p: float) -> float:
    """For the sigmoid of an edge it is that edge exactly, and not a few last bits beside it."""
    if p in (0, 1):
        return math.inf if p else -math.inf
    mantissa, exponent = math.frexp(x := math.log(p / (1 - p)))
    edge = math.ldexp(round(mantissa * 2**_EDGE_BITS), exponent - _EDGE_BITS)
    return edge if sigmoid(edge) == p else x
