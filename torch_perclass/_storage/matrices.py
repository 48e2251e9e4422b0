"""A confusion matrix from elsewhere as a snapshot."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._schema.ambiguity import warn
from .._schema.consistency import MAX_TOTAL
from .._schema.layout import COUNTED, layout_for
from .._schema.options import Options
from .._schema.snapshot import Snapshot


def align(frame: Any) -> tuple[Any, list[str] | None]:
    """A DataFrame with the same classes on both axes, and their names.

    `pandas.crosstab` leaves out the classes that are never true, or never predicted.
    """
    rows, columns = frame.index, frame.columns
    if len(rows) > 2 and rows[-1] == columns[-1] == "All":
        if (frame.iloc[:-1].sum() == frame.iloc[-1]).all():
            raise ValueError("matrix has totals in its last row and column. Pass margins=False.")
    if not rows.equals(columns):
        numbers = all(axis.dtype.kind in "biuf" for axis in (rows, columns))
        if not numbers and set(rows).isdisjoint(columns):
            warn(
                f"The matrix's rows {list(rows)!r:.40} and columns {list(columns)!r:.40} share no "
                "name, and are matched by position. Name them alike, or pass its .to_numpy()."
            )
            return frame, None
        rows = list(rows) if set(columns) <= set(rows) else list(rows.union(columns))
        frame = frame.reindex(index=rows, columns=rows, fill_value=0)
    return frame, None if list(rows) == list(range(len(rows))) else [str(name) for name in rows]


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
