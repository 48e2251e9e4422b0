"""The errors of an update whose samples are invalid, or which runs under a tracer."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._inputs.batch import Batch
from .._schema.faults import MISSING, Example, Fault, InvalidInputError, describe
from .._schema.layout import TALLIES
from .._schema.options import Options
from .decisions import Verdict


def count_faults(verdict: Verdict) -> dict[Fault, int]:
    """How many samples have each fault. This reads values back."""
    if not verdict.place.numel() or verdict.place.min() >= TALLIES:
        return {}
    tally = _tally_places(verdict).reshape(-1).bincount(minlength=TALLIES).tolist()
    return {fault: tally[fault] for fault in Fault if tally[fault]}


def _tally_places(verdict: Verdict) -> Tensor:
    """The tally of each sample, or TALLIES for one that is counted or masked."""
    place = verdict.place.clamp(max=TALLIES)
    return place if verdict.present is None else place.masked_fill_(~verdict.present, TALLIES)


def refuse_invalid(batch: Batch, verdict: Verdict, options: Options) -> None:
    """Raise if any sample is invalid, and show the first with each fault."""
    if not (counts := count_faults(verdict)):
        return
    place = _tally_places(verdict)
    examples = {}
    for fault in counts:
        first = tuple((place == fault).nonzero()[0].tolist())
        given = getattr(batch, fault.argument)
        single = given.ndim == len(first)  # one value per sample, not a row of them
        value = given.expand(place.shape)[first].item() if single else None
        if isinstance(value, int) and 0 < value - MISSING <= len(batch.unknown):
            value = batch.unknown[value - MISSING - 1]
        examples[fault] = Example(batch.position_as_given(first), value)
    message = describe(counts, options, examples)
    raise InvalidInputError(f"{message} Nothing of this batch was counted.")


def refuse_tracing() -> None:
    """Raise inside a tracer, which would miss the counting, or a transform, which forbids it."""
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
