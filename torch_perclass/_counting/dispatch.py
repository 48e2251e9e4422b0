"""The one place that picks how a batch is counted."""
# ruff: noqa: SLF001  (torch has no public way to ask what is tracing)

from __future__ import annotations

from typing import Any, Literal

import torch
from torch import Tensor

from .._schema.layout import MatrixLayout, Sparse
from . import cpu, cpu_argmax, decisions, device
from .decisions import Verdict
from .inputs import Batch
from .state import State, commit
from .tuning import SPARSE_CELLS

# Tests set this. "cpu" must take the batch, "device" runs just what an accelerator runs, and
# "rules" is that without the lookup table, as in compiled code.
forced: Literal["cpu", "device", "rules"] | None = None


def count(state: State, batch: Batch) -> None:
    """Add a batch that `State.to_common_device` has returned."""
    if batch.target.numel() == 0:
        return
    if _can_read_back(state):
        if (steps := cpu.count(state, batch)) is not None:
            return commit(steps)
    elif batch.target.device != state.device:
        count_and_keep(state, batch)
        return
    verdict = _decide(state, batch)
    state.add_all(device.additions(state, verdict, not state.derives_samples))


def count_and_keep(state: State, batch: Batch) -> Tensor | Sparse:
    """As `count`, and return the counts of this batch alone."""
    layout, samples = state.layout, batch.target.numel()
    at_home = batch.target.device == state.device
    kept: Tensor | Sparse
    if at_home and isinstance(layout, MatrixLayout) and 0 < samples < layout.size - SPARSE_CELLS:
        # A large matrix would take longer to clear, add and sum than the batch takes to count.
        found = device.additions(state, _decide(state, batch), True)
        slots, amounts = zip(*found, strict=True)
        kept = Sparse(torch.cat(slots).long(), torch.cat(amounts))
    else:
        own = State(layout, batch.target.device, like=state if at_home else None)
        count(own, batch)
        kept = own.release()
    state.add(kept)
    return kept


def _can_read_back(state: State) -> bool:
    """Only eager code on the CPU can, without a wait or a graph break."""
    if forced in ("device", "rules") and not state.lean:
        state.move(state.device, lean=True)
    return not (state.lean or torch.compiler.is_compiling())


def _decide(state: State, batch: Batch) -> Verdict:
    if forced == "cpu":
        raise RuntimeError("The CPU path was forced, but it declined this batch.")
    eager_cpu, layout, constants = _can_read_back(state), state.layout, state.constants
    place = pred = None
    if not torch.compiler.is_compiling() and forced != "rules" and constants.lookup:
        place = constants.lookup.places(batch)
    if place is None:
        best = cpu_argmax.best_class if eager_cpu else decisions.best_class
        place, pred = decisions.by_rules(batch, layout, constants, best)
    verdict = decisions.finish(batch, layout, place, pred)
    if eager_cpu and layout.options.on_invalid == "raise":
        decisions.refuse_invalid(batch, verdict, layout.options)
    return verdict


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
