"""What an average's interval must allow for a class that is predicted, but has no samples."""

from __future__ import annotations

import torch
from torch import Tensor

from .._scoring.tables import Tables


def shift_if_found(tables: Tables, name: str) -> Tensor:
    """How far an average would move if one such class had a recall of 1, and not a stand-in.

    A rare class is often missing from a test set by chance, and no resampling brings it back.
    """
    counts = tables.counts.map(Tensor.double)
    indices = tables.narrow(torch.arange(len(counts.tp), device="cpu"))
    absent = indices[tables.narrow((counts.tp + counts.fn == 0) & (counts.fp > 0))]
    absent = absent[absent != tables.ignored] if tables.ignored is not None else absent
    if not name.startswith("macro/") or not len(absent):
        return counts.tp.new_zeros(())
    tp = counts.tp.clone()
    tp[absent[0]] = 1e-12 * counts.fp[absent[0]]  # too little to move any other value
    return (tables.with_counts(counts._replace(tp=tp))[name] - tables[name]).nan_to_num(0, 0, 0)
