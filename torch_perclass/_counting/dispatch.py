"""The one place that picks how a batch is counted."""
# ruff: noqa: SLF001  (torch has no public way to ask what is tracing)

from __future__ import annotations

from typing import Any, Literal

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
    if eager_cpu:
        batch = batch.without_negative_bit()
        if (steps := cpu.count(state, batch)) is not None:
            return state.commit(steps)
    if forced == "cpu":
        raise RuntimeError("The CPU path was forced, but it declined this batch.")
    options = state.layout.options
    best = cpu_argmax.best_class if eager_cpu else decisions.best_class
    verdict = decisions.decide(batch, options, state.cutoffs, best)
    if eager_cpu and options.on_invalid == "raise":
        device.refuse_invalid(batch, verdict, options)
    state.commit(device.count(state.writable(), state.layout, verdict))


def refuse_tracing() -> None:
    """A tracer would record none of the counting, and a transform cannot change the counts."""
    internals: Any = torch._C
    if internals._is_tracing():
        inside = "torch.jit.trace"
    elif internals._are_functorch_transforms_active():
        inside = "a torch.func transform"
    elif internals._len_torch_dispatch_stack() and (
        internals._get_dispatch_mode(internals._TorchDispatchModeKey.PROXY)
        or internals._get_dispatch_mode(internals._TorchDispatchModeKey.FAKE)
    ):
        inside = "make_fx or a fake tensor mode"
    else:
        return
    raise RuntimeError(
        f"A metric cannot count inside {inside}. Return the predictions and update it outside, "
        "or use torch.compile."
    )
