"""Where each count lies in the flat tensor of an accumulator or a result.

There is one block per group (a single block without groups), then a last row of tallies for the
ignored and invalid samples that have no valid group:

    [tallies, cells] [tallies, cells] ... [tallies]

The *tallies* are unweighted numbers of samples: the counted ones, the ignored ones, and then the
invalid ones for each `Fault`. The last few are *marks*, which say how those samples came, and add
none. The *cells* hold the counts that scores come from, and are divided into named *parts*, such as
"matrix". A *place* is an index into one block, and a *slot* is an index into the whole tensor.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .counts import Counts
from .faults import Fault
from .options import Options

Step = partial[Any]  # one call into torch or NumPy that changes the counts


@dataclass(frozen=True)
class Merge:
    """How two values of a cell combine. It must be associative, and 0 must change nothing."""

    name: str  # as `torch.distributed.ReduceOp` spells it
    along_first_axis: Callable[[Tensor], Tensor]  # merges a stack of counts into one
    into: Callable[[Tensor, Tensor], Step]  # the call that merges the second into the first
    at: Callable[[Tensor, Tensor, Tensor], Step]  # the call that merges amounts in at given slots


SUM = Merge(
    "SUM",
    along_first_axis=lambda values: values.sum(0),
    into=lambda total, values: partial(total.add_, values),
    # Unlike scatter_add_, index_add_ takes int32 slots.
    at=lambda table, slots, amounts: partial(table.index_add_, 0, slots, amounts),
)
MAXIMUM = Merge(
    "MAX",
    along_first_axis=lambda values: values.amax(0),
    into=lambda total, values: partial(total.clamp_, min=values),
    at=lambda table, slots, amounts: partial(
        table.scatter_reduce_, 0, slots.to(torch.int64), amounts, "amax"
    ),
)


class Part(NamedTuple):
    """A named array of cells, such as the confusion matrix. Each group has its own copy."""

    name: str
    shape: tuple[int, ...]
    merge: Merge = SUM


COUNTED, IGNORED, FIRST_FAULT = 0, 1, 2
FIRST_MARK = FIRST_FAULT + len(Fault)
POOLED_ROWS = FIRST_MARK  # rows of several samples, such as images, that came without a group
SINGLE_GROUPS = FIRST_MARK + 1  # groups that were taken out of a result with groups
# The samples counted from batches whose shapes fit another reading too.
MAYBE_ONE_HOT, TWO_CLASS_AXES = FIRST_MARK + 2, FIRST_MARK + 3
TALLY_NAMES = (
    *("samples", "ignored", *(f"invalid_{fault.name.lower()}" for fault in Fault)),
    *("pooled_rows", "single_groups", "maybe_one_hot", "two_class_axes"),
)
TALLIES = len(TALLY_NAMES)

Cells = dict[str, Tensor]
Flat = TypeVar("Flat", Tensor, NDArray[Any])


class Sparse(NamedTuple):
    """Counts as amounts to add at slots. A slot may occur more than once."""

    slots: Tensor
    amounts: Tensor

    def sum_at(self, index: Tensor, size: int) -> Tensor:
        """A new tensor of this size, to which each amount is added at its index."""
        return self.amounts.new_zeros(size).index_add_(0, index, self.amounts)


class Narrow(NamedTuple):
    """The counts of a single block on the CPU, with the cells in fewer bits than the tallies."""

    tallies: NDArray[np.int64]  # the block's, and then those without a group
    cells: NDArray[Any]
    class_counts: Counts

    def as_tensor(self) -> Tensor:
        parts = self.tallies[0], self.cells, self.tallies[1]
        return torch.from_numpy(np.concatenate(parts, dtype=np.int32))


class Layout:
    """The sizes and offsets of the blocks and their parts. It holds no counts itself."""

    def __init__(self, options: Options, parts: Sequence[Part]) -> None:
        self.parts = tuple(parts)
        self.shapes = {part.name: part.shape for part in parts}
        self.offsets = {"tallies": 0}  # of each part, from the start of its block
        self.width = TALLIES
        for part in parts:
            self.offsets[part.name] = self.width
            self.width += math.prod(part.shape)
        self.groups = options.num_groups or 1
        self.size = self.groups * self.width + TALLIES
        self.weighted = options.use_weights
        self.dtype = torch.float64 if self.weighted else torch.int64
        # The sums at the start of a block merge in one step with its tallies.
        self._after_the_sums = tuple(dropwhile(lambda part: part.merge is SUM, parts))
        self.all_sums = not self._after_the_sums

    # Views

    def split(self, counts: Flat) -> tuple[Flat, Flat, Flat]:
        """Views of each group's tallies and flat cells, and of the tallies without a group."""
        blocks = counts[:-TALLIES].reshape(self.groups, self.width)
        return blocks[:, :TALLIES], blocks[:, TALLIES:], counts[-TALLIES:]

    def cells(self, counts: Tensor) -> Cells:
        """A view of each part, with the groups on its first axis."""
        return self.cells_of_block(counts[:-TALLIES].view(self.groups, self.width))

    def cells_of_block(self, block: Tensor) -> Cells:
        return {
            name: torch.unflatten(block.narrow(-1, self.offsets[name], math.prod(shape)), -1, shape)
            for name, shape in self.shapes.items()
        }

    def tallies(self, counts: Tensor) -> Tensor:
        """The tallies of all groups together."""
        # A window at each block's start. `unfold` would be plainer, but XLA hands it to the CPU.
        step = counts.stride(0)
        return counts.as_strided((self.groups + 1, TALLIES), (self.width * step, step)).sum(0)

    def one_group(self, counts: Tensor, group: int) -> Tensor:
        """A group's counts in the layout that these options have without groups."""
        block = counts[group * self.width : (group + 1) * self.width]
        last_tallies = block.new_zeros(TALLIES)
        last_tallies[SINGLE_GROUPS : SINGLE_GROUPS + 1].fill_(1)
        return torch.cat([block, last_tallies])

    def without_marks(self, counts: Tensor) -> Tensor:
        """A copy of the counts that does not tell how the samples came."""
        tallies, _, without_group = self.split(counts := counts.clone())
        tallies[:, FIRST_MARK:] = without_group[FIRST_MARK:] = 0
        return counts

    # Addresses

    def slot(self, part: str, group: Any, index: Any) -> Any:
        """The slot of a flat index into a part. For tallies without a group, pass `self.groups`."""
        return group * self.width + self.offsets[part] + index

    def by_part(self, filled: Sparse) -> dict[str, tuple[Tensor, Tensor, Tensor]]:
        """The groups, flat indices and amounts that belong to the tallies, and to each part."""
        group, place = filled.slots // self.width, filled.slots % self.width
        ends, found = [*self.offsets.values(), self.width][1:], {}
        for (name, start), end in zip(self.offsets.items(), ends, strict=True):
            inside = (place >= start) & (place < end)
            found[name] = group[inside], place[inside] - start, filled.amounts[inside]
        return found

    # Merging

    def by_merge(self, counts: Tensor) -> list[tuple[Tensor, Merge]]:
        """Views that together cover the counts, each with the way in which it merges."""
        if self.all_sums:
            return [(counts, SUM)]
        # Only plain slices: on XLA, a write through a strided view sets all the other counts to 0.
        blocks, cells = counts[:-TALLIES].view(self.groups, self.width), self.cells(counts)
        others = self._after_the_sums
        sums = [blocks[:, : self.offsets[others[0].name]], counts[-TALLIES:]]
        return [(view, SUM) for view in sums] + [(cells[p.name], p.merge) for p in others]

    def merge_steps(self, total: Tensor, counts: Tensor) -> list[Step]:
        """The calls that merge `counts` into `total`."""
        pairs = zip(self.by_merge(total), self.by_merge(counts), strict=True)
        return [merge.into(own, other) for (own, merge), (other, _) in pairs]

    def merge_copies(self, copies: Tensor) -> Tensor:
        """Merge several sets of counts, laid end to end in a flat tensor, into a new tensor."""
        rows = copies.view(-1, self.size)
        total = SUM.along_first_axis(rows)
        for part in self.parts:
            if part.merge is not SUM:
                merged = part.merge.along_first_axis(rows)
                self.cells(total)[part.name].copy_(self.cells(merged)[part.name])
        return total
