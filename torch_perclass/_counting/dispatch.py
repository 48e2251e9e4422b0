"""The one place that picks how a batch is counted."""

from __future__ import annotations

from typing import Literal

import torch

from . import cpu, cpu_argmax, decisions, device
from .inputs import Batch
from .state import State

# Tests set this. "device" runs just what an accelerator runs, and "cpu" must take the batch.
forced: Literal["cpu", "device"] | None = None


def count(state: State, batch: Batch) -> None:
    """Add a batch that is on the state's device."""
    if batch.target.numel() == 0:
        return
    # Only here can a value be read back without a wait or a graph break.
    eager_cpu = state.counts.is_cpu and not torch.compiler.is_compiling() and forced != "device"
    if eager_cpu and cpu.try_count(state, batch):
        return
    if forced == "cpu":
        raise RuntimeError("The CPU path was forced, but it declined this batch.")
    options = state.layout.options
    best = cpu_argmax.best_class if eager_cpu else decisions.best_class
    verdict = decisions.decide(batch, options, state.cutoffs, best)
    if eager_cpu and options.on_invalid == "raise":
        device.refuse_invalid(batch, verdict, options)
    device.count(state.writable(), state.layout, verdict)
