"""The small tensors that counting needs on its device.

They are made when the counts move there, since a copy from the host would wait for a GPU.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .._schema.counts import widest_float
from .._schema.layout import Layout
from .lookup import Lookup
from .tuning import KEPT_RANGE


class Constants:
    def __init__(self, layout: Layout, device: torch.device, lean: bool) -> None:
        options = layout.options
        self.one = torch.ones((), dtype=layout.dtype, device=device)
        self._range = torch.arange(KEPT_RANGE if lean else 0, dtype=torch.int32, device=device)
        # The threshold on the scale of the scores: one value, or one per label.
        given = options.threshold if isinstance(options.threshold, tuple) else (options.threshold,)
        cutoffs = [logit(value) if options.from_logits else value for value in given]
        self.cutoffs = torch.tensor(cutoffs, dtype=widest_float(device), device=device).squeeze(0)
        tabulate = lean and not torch.compiler.is_compiling() and Lookup.serves(options)
        self.lookup = Lookup(options, cutoffs[0], device) if tabulate else None

    def arange(self, stop: int) -> Tensor:
        """0 to `stop` - 1 as int32, if possible without an operation on the device."""
        if torch.compiler.is_compiling() or stop > len(self._range):
            return torch.arange(stop, dtype=torch.int32, device=self.one.device)
        return self._range[:stop]


def logit(p: float) -> float:
    return -math.inf if p == 0 else math.inf if p == 1 else math.log(p / (1 - p))
