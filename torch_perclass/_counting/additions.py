"""What a batch adds to the counts.

Each sample adds to its cell, or to a tally if it is ignored or invalid. So the work grows with the
size of the batch, and not with the size of the counts.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from .._schema.layout import Merge
from .decisions import Verdict


class Addition(NamedTuple):
    """Amounts to merge into the counts. They broadcast to the shape of `at`."""

    at: Tensor  # places in the block of each sample's group; `State.flatten` makes slots of them
    amounts: Tensor
    merge: Merge  # torch 2.4 could not compile a default here


class Additions(NamedTuple):
    """All that a batch adds. Each sample adds its weight, or 1, at its place in the verdict."""

    verdict: Verdict
    # Further additions, such as a false positive. Their amount is 0 for an uncounted sample.
    others: Sequence[Addition] = ()
    samples: Tensor | None = None  # flags to tally as samples; by default, `verdict.counted()`
