"""The running counts, and what counting needs beside them on their device."""

from __future__ import annotations

import threading
from collections import deque
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._schema.counts import widest_float
from .._schema.layout import Layout
from .cpu_argmax import Array
from .decisions import make_cutoffs
from .inputs import Batch

Steps = list[partial[Any]]  # calls into NumPy or torch that together add one batch


class State:
    """Never a buffer: DDP would overwrite it with rank 0's, and SWA and EMA would average it."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self.layout = layout
        # Compiled code cannot take a lock. A signal handler may re-enter this one.
        self.lock: Any = None if torch.compiler.is_compiling() else threading.RLock()
        self.counts = torch.empty(layout.size, dtype=layout.dtype, device="meta")
        self.move(device)

    @property
    def device(self) -> torch.device:
        return self.counts.device

    def move(self, device: torch.device) -> None:
        """Put a new copy of the counts on `device`. Leaving the meta device gives zeros."""
        if self.layout.dtype.is_floating_point and widest_float(device) != torch.float64:
            device = torch.device("cpu")
        if torch.compiler.is_compiling():
            self._allocate(device)
        else:
            # Made in inference mode, the counts could not be updated outside it.
            with self.lock, torch.inference_mode(False):
                self._allocate(device)

    def _allocate(self, device: torch.device) -> None:
        new = torch.zeros_like(self.counts, device=device)
        self.counts = new if self.counts.is_meta else new.copy_(self.counts)
        self.cutoffs = make_cutoffs(self.layout.options, device)
        self._arrays: tuple[Array, Array] | None = None

    def to_common_device(self, batch: Batch) -> Batch | None:
        """Bring the counts and the batch to one device. None for a dry run on meta tensors."""
        counts, (preds, target, _, mask, weight, group) = self.counts, batch
        if counts.is_cpu and preds.is_cpu and target.is_cpu and weight is group is None:
            if mask is None or mask.is_cpu:  # spares small CPU batches the search below
                return batch

        given = [x.device for x in batch if isinstance(x, Tensor)]
        if any(device.type == "meta" for device in given):
            if not counts.is_meta:  # following them would erase the counts
                return None
        elif counts.is_cpu or counts.is_meta:
            # FSDP moves modules without telling them, so the counts follow the inputs.
            device = ([device for device in given if device.type != "cpu"] or given)[0]
            if device != counts.device:
                self.move(device)
        return batch.to(self.device)

    def writable(self) -> Tensor:
        """The counts, copied out first if a compiled move left them an inference tensor."""
        if not torch.compiler.is_compiling() and self.counts.is_inference():
            self.move(self.device)
        return self.counts

    def arrays(self) -> tuple[Array, Array]:
        """NumPy views of the tallies and the flat cells, for CPU counts without groups."""
        if self._arrays is None:
            tallies, cells, _ = self.layout.split(self.counts)
            self._arrays = tallies.numpy()[0], cells.numpy()[0]
        return self._arrays

    def commit(self, steps: Steps) -> None:
        if torch.compiler.is_compiling():
            for step in steps:
                step()
        else:  # no Python code runs between the steps, so Ctrl-C cannot split them
            deque(map(partial.__call__, steps), maxlen=0)

    def read(self, for_result: bool = False) -> Tensor:
        """A copy of the counts. On the meta device they are zeros."""
        with self.lock, torch.inference_mode(False):
            if self.counts.is_meta:
                return torch.zeros_like(self.counts, device="cpu")
            return self.layout.copy_for_result(self.counts) if for_result else self.counts.clone()

    def add(self, counts: Tensor) -> None:
        if not counts.is_meta:
            if self.counts.is_meta:
                self.move(counts.device)
            self.writable().add_(counts.to(self.device))

    def reset(self) -> None:
        self.writable().zero_()
