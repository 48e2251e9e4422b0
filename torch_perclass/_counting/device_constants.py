"""The small tensors that counting needs on its device.

They are made once, when the counts move there. Copying them in each update would wait for a GPU.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._schema.backend import Backend, widest_float
from .._schema.options import Options
from .labels import IntegerLabels
from .tuning import KEPT_RANGE


class Constants:
    def __init__(
        self, options: Options, dtype: torch.dtype, device: torch.device, lookups: Any
    ) -> None:
        self.lookups = lookups  # from `Kind.lookups`
        self.one = torch.ones((), dtype=dtype, device=device)
        cutoffs = torch.tensor(options.cutoffs, dtype=widest_float(device), device=device)
        self.cutoffs = cutoffs.squeeze(0)
        integers = options.labels is not None and not options.text_labels
        self.labels = IntegerLabels(options, device) if integers or options.group_ids else None
        kept = 0 if device.type == "cpu" else KEPT_RANGE
        self._range = torch.arange(kept, dtype=torch.int32, device=device)

    def arange(self, stop: int, backend: Backend) -> Tensor:
        """0 to `stop` - 1 as int32, if possible without an operation on the device."""
        if backend.compiled or stop > len(self._range):
            return torch.arange(stop, dtype=torch.int32, device=self.one.device)
        return self._range[:stop]
