"""The way of a batch into a state: read it, choose the device, and count by NumPy or by torch."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._inputs.batch import Batch, Text
from .._inputs.shapes import class_axis, fit, read_ragged
from .._inputs.tensors import as_tensor
from .._schema.backend import (
    ACCELERATOR,
    CPU,
    DEFERRING,
    Backend,
    can_hold,
    copy_to,
    home_of_counts,
)
from .._schema.columns import in_class_order
from .._schema.faults import MISSING, Example, Fault, InvalidInputError, describe
from .._schema.frames import check_rows, is_frame
from .._schema.layout import TALLIES, Sparse
from .._schema.options import Options
from .decisions import Additions, Verdict
from .kind import Kind
from .state import State, commit


def read(kind: Kind, preds: Any, target: Any, mask: Any, weight: Any, group: Any) -> Batch:
    """Work out what the arguments are, or refuse them. Shapes and dtypes decide, never values."""
    options = kind.options
    tensors = type(preds) is Tensor is type(target)
    if not tensors and not is_compiling():
        check_rows(preds=preds, target=target, mask=mask, sample_weight=weight, group=group)
        if is_frame(preds) or is_frame(target):
            tables = {"target": target, "preds": preds, "mask": mask}
            target, preds, mask = (tables | in_class_order(options, tables)).values()
    tensors = tensors and (group is None or type(group) is Tensor)
    text = None if tensors and options.labels is None else Text(options)
    if (group is None) != (options.num_groups is None):
        raise ValueError(
            f"group is {'missing' if group is None else 'given'}, but the metric has "
            f"num_groups={options.num_groups}. Pass both or neither."
        )
    if weight is not None and not options.use_weights:
        fix = "Build it with use_weights=True."
        if options.task.sentences:
            fix = "Each entity counts once, so leave it out. To drop tokens, pass a mask."
        raise ValueError(f"sample_weight is given, but the metric counts no weights. {fix}")
    if text is not None and options.task.sentences:
        if (ragged := read_ragged(options, preds, target, mask, group, text)) is not None:
            return text.finish(ragged)
    preds, target = as_tensor("preds", preds, text), as_tensor("target", target, text)
    batch = kind.read(preds, target)
    if mask is not None and options.task.multilabel:  # it may go by entry
        whole = preds if preds.ndim > target.ndim else target
        mask = fit("mask", mask, whole.shape, target.shape)
        batch.mask = mask.movedim(class_axis(options, whole), -1)
    elif mask is not None:
        batch.mask = fit("mask", mask, batch.sample_shape(), target.shape)
    if weight is not None:
        batch.weight = _fit("sample_weight", weight, batch, target, options)
    if group is not None:
        group = group if text is None else as_tensor("group", group, text)
        batch.group = _fit("group", group, batch, target, options)
    return batch if text is None else text.finish(batch)


def _fit(name: str, given: Any, batch: Batch, target: Tensor, options: Options) -> Tensor:
    """Shape weights or groups to broadcast to the samples. `target` is as it was given."""
    samples = batch.sample_shape()
    if options.task.multilabel:  # they go by row, and not by entry
        return fit(name, given, samples[:-1])[..., None]
    if options.task.sentences:  # an entity has one group
        return fit(name, given, samples[:1])[:, None]
    return fit(name, given, samples, target.shape)


def update(state: State, given: Batch, backend: Backend) -> None:
    """Add a batch to the state. The backend is the one to use if all is on the CPU."""
    if not backend.compiled and state.on_cpu and given.is_on_cpu():  # a shortcut for small batches
        count_into(state, given, backend)
    elif not _is_dry_run(state, given):
        batch, backend = _to_common_device(state, given, backend)
        if batch.target.device == state.device:
            count_into(state, batch, backend)
        else:
            state.merge(_count_alone(state, batch, backend), backend)


def update_and_keep(state: State, given: Batch, backend: Backend) -> Tensor | Sparse:
    """As `update`, and return the counts of this batch alone."""
    if not backend.compiled and state.on_cpu and given.is_on_cpu():
        batch = given
    elif _is_dry_run(state, given):
        return State(state.kind, torch.device("meta")).release()
    else:
        batch, backend = _to_common_device(state, given, backend)
    counts = _count_alone(state, batch, backend)
    state.merge(counts, backend)
    return counts


# Choosing the device and the backend


def _is_dry_run(state: State, batch: Batch) -> bool:
    """Whether to skip a batch of meta tensors. Moving the counts to meta would erase them."""
    return not state.counts.is_meta and any(x.is_meta for x in batch.tensors().values())


def _to_common_device(state: State, given: Batch, backend: Backend) -> tuple[Batch, Backend]:
    """Move the counts to the batch's device if they are on the CPU, and else the batch to them.

    A batch that the device cannot take, such as float64 for MPS, goes to the CPU.
    """
    tensors = list(given.tensors().values())
    off_cpu = [x for x in tensors if not x.is_cpu]
    if (state.on_cpu or state.counts.is_meta) and not any(x.is_meta for x in tensors):
        # FSDP moves modules without telling them, so the counts follow the inputs.
        home = home_of_counts(off_cpu[0].device if off_cpu else CPU, state.layout)
        if home != state.device:
            state.move(home)
    device = state.device if all(can_hold(state.device, x.dtype) for x in tensors) else CPU

    if not backend.compiled and (off_cpu or state.device != CPU):
        backend = DEFERRING if device == CPU else ACCELERATOR
    return given.map(lambda tensor: copy_to(tensor, device)), backend


# Counting


def _count_alone(state: State, batch: Batch, backend: Backend) -> Tensor | Sparse:
    """The counts of this batch alone. The state does not change; only its constants are used."""
    device = batch.target.device
    if device == state.device and state.kind.keeps_sparse(batch):
        additions = _additions(state, batch, _with_indices(state, batch, backend), backend)
        found = state.flatten(additions, batch.doubt, backend, complete=True)
        if (rows := batch.pooled_rows(state.kind.options.task.multilabel)) > 0:
            found.append(state.pooled(rows, backend))
        slots, amounts = [each.at for each in found], [each.amounts for each in found]
        return Sparse(torch.cat(slots).long(), torch.cat(amounts))
    own = State(state.kind, device, like=state if device == state.device else None)
    count_into(own, batch, backend)
    return own.release()


def count_into(state: State, batch: Batch, backend: Backend) -> None:
    """Add a batch to counts on the same device."""
    scores, multilabel = batch.preds.numel(), state.kind.options.task.multilabel
    if backend.compiled or scores <= state.chunk_size:
        if scores > 0:  # torch 2.4 would compile `if scores` anew for each size
            _count_chunk(state, batch, backend, batch.pooled_rows(multilabel))
        return
    chunks = list(batch.chunks(state.chunk_size, multilabel))
    if _raises_on_invalid(state, backend):  # check all chunks before any is counted
        if any(count_faults(_judge(state, chunk, backend)) for chunk in chunks):
            refuse_invalid(batch, _judge(state, batch, backend), state.kind.options)
    for number, chunk in enumerate(chunks):
        _count_chunk(state, chunk, backend, 0 if number else batch.pooled_rows(multilabel))


def _count_chunk(state: State, given: Batch, backend: Backend, pooled_rows: int) -> None:
    """Count a batch or a chunk of one: by NumPy if the kind can, and else by torch."""
    batch = _with_indices(state, given, backend)
    steps = state.kind.count_on_host(state.array(), batch) if backend.reads_back else None
    if steps is None:
        steps = state.steps_to_add(_additions(state, given, batch, backend), batch.doubt, backend)
    elif batch.doubt is not None:
        steps = state.with_mark(steps, batch.doubt)
    if pooled_rows > 0:
        steps.append(state.step_to_pool(pooled_rows, backend))
    commit(steps, backend)


def _with_indices(state: State, batch: Batch, backend: Backend) -> Batch:
    """The batch with class indices in place of users' own integer labels."""
    labels = state.constants.labels
    return batch if labels is None else labels.to_indices(batch, backend)


def _additions(state: State, given: Batch, with_indices: Batch, backend: Backend) -> Additions:
    additions = state.kind.additions(with_indices, state.constants, backend)
    if _raises_on_invalid(state, backend):
        refuse_invalid(given, additions.verdict, state.kind.options)
    return additions


def _judge(state: State, batch: Batch, backend: Backend) -> Verdict:
    return state.kind.judge(_with_indices(state, batch, backend), state.constants, backend)


def _raises_on_invalid(state: State, backend: Backend) -> bool:
    """Whether an invalid sample raises now, and leaves its whole batch uncounted."""
    return backend.raises_in_update and state.kind.options.on_invalid == "raise"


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
