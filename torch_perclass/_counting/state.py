"""The running counts. Every read, move and reset goes through here, and so sees all lanes."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._schema.layout import Layout, Sparse
from . import lanes
from .batch import Batch
from .constants import Constants
from .tensors import Array
from .tuning import LANE_BYTES, LANES

Steps = list[partial[Any]]  # calls into NumPy or torch that together add one batch
CPU = torch.device("cpu")


def commit(steps: Steps) -> None:
    """No Python code runs between the steps, so Ctrl-C cannot split them."""
    deque(map(partial.__call__, steps), 0)


def can_hold(device: torch.device, dtype: torch.dtype, release: Any = torch.__version__) -> bool:
    """MPS has no float64, and before torch 2.9 cannot add into int64 by index."""
    return device.type != "mps" or (dtype != torch.float64 and release >= "2.9")


class State:
    """Never a buffer: DDP would overwrite it with rank 0's, and SWA and EMA would average it.

    On an accelerator it is *lean*, which saves operations: it has a lookup table and lanes, and
    leaves the tally of samples to be derived when it is read.
    """

    lanes: int
    constants: Constants

    def __init__(self, layout: Layout, device: torch.device, like: State | None = None) -> None:
        self.layout = layout
        # Compiled code cannot take a lock. A signal handler may re-enter this one.
        self.lock: Any = None if torch.compiler.is_compiling() else threading.RLock()
        self._arrays: tuple[int, tuple[Array, Array]] | None = None
        if like is None:
            self.counts, self.lean = torch.empty(layout.size, device="meta"), False
            self.move(device)
        else:  # for one batch. It shares the constants, since making them would wait for a GPU
            self.lean, self.lanes, self.constants = like.lean, like.lanes, like.constants
            self.counts = torch.zeros_like(like.counts)

    @property
    def device(self) -> torch.device:
        return self.counts.device

    @property
    def derives_samples(self) -> bool:
        return self.lean and bool(self.layout.parts_with_samples)

    def move(self, device: torch.device, lean: bool = False) -> None:
        """Put a new copy of the counts on `device`. Leaving the meta device gives zeros."""
        device = self._home(device)
        if torch.compiler.is_compiling():
            self._allocate(device, lean or device.type != "cpu")
        else:
            # Made in inference mode, the counts could not be updated outside it.
            with self.lock, torch.inference_mode(False):
                self._allocate(device, lean or device.type != "cpu")

    def _home(self, device: torch.device) -> torch.device:
        return device if can_hold(device, self.layout.dtype) else CPU

    def _allocate(self, device: torch.device, lean: bool) -> None:
        size = self.layout.size
        count = max(1, min(LANES, LANE_BYTES // (8 * size))) if lean else 1
        new = torch.zeros(count * size, dtype=self.layout.dtype, device=device)
        if not self.counts.is_meta:
            new[:size] = self._folded() if self.lean else self.counts
        self.constants = Constants(self.layout, device, lean)
        self.counts, self.lanes, self.lean, self._arrays = new, count, lean, None

    def _folded(self) -> Tensor:
        """A copy of lean counts as the layout describes them."""
        counts = self.counts.view(self.lanes, -1).sum(0)
        if self.derives_samples:
            self.layout.count_samples(counts)
        return counts

    def to_common_device(self, batch: Batch) -> Batch | None:
        """Bring the counts and the batch to one device. None for a dry run on meta tensors.

        A batch that the device cannot take, such as float64 for MPS, goes to the CPU.
        """
        counts, (preds, target, _, mask, weight, group, _) = self.counts, batch
        if counts.is_cpu and preds.is_cpu and target.is_cpu and weight is group is None:
            if mask is None or mask.is_cpu:  # spares small CPU batches the search below
                return batch

        given = [x for x in batch if isinstance(x, Tensor)]
        if any(x.is_meta for x in given):
            if not counts.is_meta:  # following them would erase the counts
                return None
        elif counts.is_cpu or counts.is_meta:
            # FSDP moves modules without telling them, so the counts follow the inputs.
            device = self._home(([x for x in given if not x.is_cpu] or given)[0].device)
            if device != counts.device:
                self.move(device)
        fits = all(can_hold(self.device, x.dtype) for x in given)
        return batch.to(self.device if fits else CPU)

    def writable(self) -> Tensor:
        """The counts, copied out first if a compiled move left them an inference tensor."""
        if not torch.compiler.is_compiling() and self.counts.is_inference():
            self.move(self.device, self.lean)
        return self.counts

    def arrays(self, group: int) -> tuple[Array, Array]:
        """NumPy views of a group's tallies and flat cells, for counts on the CPU."""
        if self._arrays is None or self._arrays[0] != group:  # the last is kept, for speed
            tallies, cells, _ = self.layout.split(self.counts.numpy())
            self._arrays = group, (tallies[group], cells[group])
        return self._arrays[1]

    def add_all(self, additions: Iterable[Sparse]) -> None:
        """Make these additions, spread over the lanes. Their slots are overwritten."""
        counts, where = self.writable(), (self.lanes, self.layout.size, self.constants)
        steps = [lanes.adder(counts, lanes.spread(s, *where), amounts) for s, amounts in additions]
        if torch.compiler.is_compiling():
            for step in steps:
                step()
        else:
            commit(steps)

    def read(self, for_result: bool = False) -> Tensor:
        """A copy of the counts. On the meta device they are zeros."""
        with self.lock, torch.inference_mode(False):
            if self.counts.is_meta:
                return torch.zeros(self.layout.size, dtype=self.layout.dtype, device=CPU)
            if self.lean:
                return self._folded()
            return self.layout.copy_for_result(self.counts) if for_result else self.counts.clone()

    def release(self) -> Tensor:
        """The counts of a state that is not used again."""
        return self._folded() if self.lean else self.counts

    def add(self, counts: Tensor | Sparse) -> None:
        if isinstance(counts, Sparse):
            lanes.adder(self.writable(), *(x.to(self.device) for x in counts))()
        elif not counts.is_meta:
            if self.counts.is_meta:
                self.move(counts.device)
            first = self.writable() if self.lanes == 1 else self.writable()[: self.layout.size]
            first.add_(counts.to(self.device))

    def reset(self) -> None:
        self.writable().zero_()
