"""A confusion matrix from elsewhere as a snapshot."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._schema.layout import COUNTED, layout_for
from .._schema.options import Options
from .._schema.snapshot import Snapshot
from .json_text import MAX_TOTAL


def load(matrix: Tensor, options: dict[str, Any]) -> Snapshot:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"matrix has shape {tuple(matrix.shape)}; expected (classes, classes).")
    floats = matrix.cpu().double()
    if not (floats.ge(0).all() and floats.sum() < MAX_TOTAL):
        raise ValueError(
            f"matrix has values from {floats.min()} to {floats.max()}; expected counts of "
            "at least 0 that sum to less than 2**62."
        )
    weighted = bool((floats != floats.floor()).any())
    implied = {"num_classes": len(matrix), "use_weights": weighted, "keep_matrix": True}
    layout = layout_for(Options.check(options | implied))
    counts = matrix.new_zeros(layout.size, dtype=layout.dtype)
    layout.cells(counts)["matrix"].copy_(matrix)
    layout.split(counts)[0][0, COUNTED] = torch.nan if weighted else counts.sum()
    return Snapshot(layout, counts)
