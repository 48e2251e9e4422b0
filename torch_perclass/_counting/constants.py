"""The small tensors that counting needs on its device.

They are made when the counts move there, since a copy from the host would wait for a GPU.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._schema.counts import widest_float
from .._schema.layout import CurvesLayout, Layout
from .labels import IntegerLabels
from .lookup import Lookup
from .tuning import KEPT_RANGE


class Constants:
    def __init__(self, layout: Layout, device: torch.device, lean: bool) -> None:
        options = layout.options
        self.one = torch.ones((), dtype=layout.dtype, device=device)
        self._range = torch.arange(KEPT_RANGE if lean else 0, dtype=torch.int32, device=device)
        self.cutoffs = torch.tensor(
            layout.cutoffs, dtype=widest_float(device), device=device
        ).squeeze(0)
        integers = options.labels is not None and not options.text_labels
        self.labels = IntegerLabels(options, device) if integers else None
        boundaries = layout.bins.boundaries if isinstance(layout, CurvesLayout) else {}
        floats = torch.float32, widest_float(device)
        self.edges = {dtype: x.to(device) for dtype, x in boundaries.items() if dtype in floats}
        tabulate = lean and not torch.compiler.is_compiling() and Lookup.serves(options)
        self.lookup = Lookup(options, layout.cutoffs[0], device) if tabulate else None

    def arange(self, stop: int) -> Tensor:
        """0 to `stop` - 1 as int32, if possible without an operation on the device."""
        if torch.compiler.is_compiling() or stop > len(self._range):
            return torch.arange(stop, dtype=torch.int32, device=self.one.device)
        return self._range[:stop]
