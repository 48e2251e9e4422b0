"""The one place that picks how a batch is counted."""
# ruff: noqa: SLF001  (torch has no public way to ask what is tracing)

from __future__ import annotations

from typing import Any, Literal

import torch
from torch import Tensor

from .._schema.layout import CurvesLayout, MatrixLayout, Sparse
from . import binning, cpu, cpu_argmax, decisions, device
from .batch import Batch
from .decisions import Verdict
from .state import State, commit
from .tuning import CPU_SCORE_BLOCK, SCORE_BLOCK, SPARSE_CELLS

# Tests set this. "cpu" must take the batch, "device" runs just what an accelerator runs, and
# "rules" is that without the lookup table, as in compiled code.
forced: Literal["cpu", "device", "rules"] | None = None


def count(state: State, batch: Batch) -> None:
    """Add a batch that `State.to_common_device` has returned."""
    if batch.target.numel() == 0:
        return
    eager_cpu = _can_read_back(state)
    if not eager_cpu and batch.target.device != state.device:
        count_and_keep(state, batch)
    elif state.layout.options.curves and not torch.compiler.is_compiling():
        for block in _blocks(state, batch, eager_cpu):
            _count_whole(state, block, eager_cpu)
    else:
        _count_whole(state, batch, eager_cpu)


def _count_whole(state: State, batch: Batch, eager_cpu: bool) -> None:
    if eager_cpu and (steps := cpu.count(state, _indices(state, batch))) is not None:
        commit(steps)
    else:
        state.add_all(device.additions(state, _decide(state, batch), not state.derives_samples))


def _blocks(state: State, batch: Batch, eager_cpu: bool) -> list[Batch]:
    """Each score of curves is an addition, so a whole batch would take many times its memory."""
    options, limit = state.layout.options, CPU_SCORE_BLOCK if state.counts.is_cpu else SCORE_BLOCK
    if batch.preds.numel() <= limit:
        return [batch]
    blocks = list(batch.blocks(limit, options.task.multilabel))
    if eager_cpu and options.on_invalid == "raise":  # before any block is counted
        if any(decisions.tally_faults(_judge(state, block)) for block in blocks):
            decisions.refuse_invalid(batch, _judge(state, batch), options)
    return blocks


def _judge(state: State, batch: Batch) -> Verdict:
    """A verdict on curves that leaves out the bins."""
    place = decisions.place_of(*binning.judge(_indices(state, batch), state.layout.options))
    return decisions.finish(batch, state.layout, place, None)


def _indices(state: State, batch: Batch) -> Batch:
    return batch if (labels := state.constants.labels) is None else labels.to_indices(batch)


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


def _decide(state: State, given: Batch) -> Verdict:
    if forced == "cpu":
        raise RuntimeError("The CPU path was forced, but it declined this batch.")
    eager_cpu, layout, constants = _can_read_back(state), state.layout, state.constants
    batch, place, pred = _indices(state, given), None, None
    if isinstance(layout, CurvesLayout):
        place, pred = binning.by_bins(batch, layout, constants, eager_cpu)
    elif not torch.compiler.is_compiling() and forced != "rules" and constants.lookup:
        place = constants.lookup.places(batch)
    if place is None:
        best = cpu_argmax.best_class if eager_cpu else decisions.best_class
        place, pred = decisions.by_rules(batch, layout, constants, best)
    verdict = decisions.finish(batch, layout, place, pred)
    if eager_cpu and layout.options.on_invalid == "raise":
        decisions.refuse_invalid(given, verdict, layout.options)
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
