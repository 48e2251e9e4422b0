"""Merging the ranks' counts: one check that they agree, then an all-reduce.

`PerClassSamples` needs several, as its records merge by their maximum. The collectives run on the
CPU if the backend supports that, and otherwise on the accelerator. If a rank dies or never calls
`compute()`, the others fail within the group's timeout. Their own counts stay intact, except that
NCCL ends their processes.
"""

from __future__ import annotations

import hashlib
import math
import os
import sys
from collections import Counter
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from .._counting.snapshot import Snapshot
from .._schema.checks import warn
from .._schema.options import Options

LOST_GROUP = "lost in pickling"  # pickles hold this text in place of a process group
_FIELD = 64  # bytes for each option in the check


def is_running() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank_and_world() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if is_running() else (0, 1)


def group_of(given: Any) -> Any:
    """The process group behind what the user gave as `process_group`."""
    if not isinstance(given, DeviceMesh):
        return given
    if given.ndim != 1:
        raise ValueError(
            f"process_group is a DeviceMesh of {given.ndim} dimensions; expected one. Pass the "
            'dimension whose ranks see different samples, such as mesh["dp"].'
        )
    if given.get_coordinate() is None:
        return dist.GroupMember.NON_GROUP_MEMBER
    return given.get_group()


def are_several(given: Any) -> bool:
    """Whether a metric with this `process_group` would sum over more than one rank."""
    group = group_of(given)
    return is_running() and dist.get_world_size(None if group == LOST_GROUP else group) > 1


def is_needed(group: Any) -> bool:
    """Whether there are ranks to sum over."""
    alone = "or call compute(sync=False) for this rank's counts alone."
    if group == LOST_GROUP:
        raise RuntimeError(
            "This metric was pickled, and its process_group could not be. Set "
            f"metric.process_group again (None is all ranks), {alone}"
        )
    if group is None and (replicas := _xla_replicas()) > rank_and_world()[1]:
        raise RuntimeError(
            f"This is one of {replicas} XLA replicas, and no process group holds them all. First "
            f"call torch.distributed.init_process_group('xla', init_method='xla://'), {alone}"
        )
    if group is None and not is_running():
        return False
    if dist.get_rank(group) < 0:
        raise RuntimeError(
            f"Rank {dist.get_rank()} is not in the metric's process_group. Pass the group that "
            f"holds this rank, {alone}"
        )
    return True


def _xla_replicas() -> int:
    """How many replicas `torch_xla.launch` has started. It needs no process group for them."""
    xla: Any = sys.modules.get("torch_xla")
    # Asking any earlier would start XLA's runtime, which `launch` must do itself.
    if xla is None or not xla._XLAC._xla_runtime_is_initialized():
        return 1
    return int(xla.runtime.world_size())


def merge_over_ranks(own: Snapshot, group: Any) -> tuple[Snapshot, bool]:
    """The counts of all ranks, and whether the ranks seem to have counted the same samples."""
    bound = getattr(group, "bound_device_id", None) or dist.group.WORLD.bound_device_id  # type: ignore[union-attr]
    device = _device_for(dist.get_backend_config(group), bound or own.device)
    try:
        with torch.inference_mode(False):  # Gloo writes from a thread that is outside that mode
            total = own.counts.to(device, copy=True)
            fingerprints = _check_alike(own.options, fingerprint(own), group, device)
            for view, merge in own.layout.by_merge(total):
                values = view.contiguous()
                dist.all_reduce(values, getattr(dist.ReduceOp, merge.name), group=group)
                view.copy_(values)
            _run_recorded(device)
    except RuntimeError as error:
        raise RuntimeError(
            f"The sum over ranks failed: {error}\nA rank may have died or never called "
            "compute(). This rank's counts are intact: compute(sync=False) reads them."
        ) from error
    return Snapshot(own.kind, total.to(own.device)), warn_of_twins(own, fingerprints)


def _run_recorded(device: torch.device) -> None:
    """Make XLA run the operations that it has only recorded so far.

    Replicas hang unless they run a collective once each, and in the same program. So this is called
    on both sides of it: that program may hold nothing of a replica's own, such as its updates.
    """
    if device.type == "xla":
        sys.modules["torch_xla"].sync(wait=True)


def _device_for(backends: str, own: torch.device) -> torch.device:
    """A device that backends such as "cpu:gloo,cuda:nccl" take: this rank's own, if it can be."""
    # Its kind may not depend on `own`: a rank without data still has its counts on the CPU,
    # and ranks that chose different backends would wait for each other for ever.
    kinds = [pair.partition(":")[0] for pair in backends.split(",")]
    kind = "cpu" if "cpu" in kinds else kinds[0]
    if own.type == kind:
        return own
    return torch.device(kind, _own_gpu()) if kind == "cuda" else torch.device(kind)


def _own_gpu() -> int:
    """The GPU of a rank whose counts are not on one: the one that was set, or else `LOCAL_RANK`."""
    current, local = torch.cuda.current_device(), int(os.environ.get("LOCAL_RANK", "0"))
    if current != 0 or local >= torch.cuda.device_count():
        return current
    # GPU 0 is current both if it was set and if none was. In the first case, the model is on it.
    return 0 if torch.cuda.memory_reserved(0) and not torch.cuda.memory_reserved(local) else local


def _check_alike(options: Options, note: str, group: Any, device: torch.device) -> list[str]:
    """Gather a note from each rank. All raise the same error if any two differ in an option."""
    values = options.plain()
    fields = [list(_field(ascii(value))) for value in values.values()] + [list(_field(note))]
    mine = torch.tensor(fields, dtype=torch.uint8, device=device)
    gathered = [torch.empty_like(mine) for _ in range(dist.get_world_size(group))]
    _run_recorded(device)
    dist.all_gather(gathered, mine, group=group)
    _run_recorded(device)

    table = torch.stack(gathered).cpu().numpy()
    ranks = dist.get_process_group_ranks(group or dist.group.WORLD)
    differences = []
    for name, column in zip(values, table.swapaxes(0, 1), strict=False):
        if other := int((column != column[0]).any(1).argmax()):
            sides = [
                f"{column[i].tobytes().decode().strip()} on rank {ranks[i]}" for i in (0, other)
            ]
            differences.append(f"{name} is {' and '.join(sides)}")
    if differences:
        raise ValueError(
            f"The ranks' metrics differ: {'; '.join(differences)}. Build the metric alike on "
            "every rank, and compute several metrics in the same order."
        )
    return [row[-1].tobytes().decode().strip() for row in table]


def _field(text: str) -> bytes:
    """A value in a fixed size: readable if it is short, else its start and a hash."""
    if len(text) > _FIELD:
        text = f"{text[:36]}... (hash {hashlib.sha256(text.encode()).hexdigest()[:16]})"
    return text.ljust(_FIELD).encode()


# Twins are ranks that counted the same samples, so that their sum is a multiple of the truth.
#
# False warnings are rare. When the ranks saw different samples of two classes, the warning came in
# at most 0.64% of runs on two ranks, in at most 0.02% on three or four, and never on 8 to 64. Those
# are the worst of 96 simulated settings, with 4 to 3,000 samples per rank and 600 to 20,000 trials
# each. `make twin-ranks` repeats the trials.

CHANCE = 0.008  # two ranks with different samples may agree at most this often


def fingerprint(own: Snapshot) -> str:
    """Equal for equal counts, and "" for none."""
    counts = own.kind.outcomes(own.cells).contiguous()
    if not counts.any():
        return ""
    # Sums of the same weights may differ in their last digits on a GPU.
    rounded = counts.float() if counts.is_floating_point() else counts
    return hashlib.sha256(rounded.cpu().numpy().data).hexdigest()[:32]


def warn_of_twins(own: Snapshot, fingerprints: list[str]) -> bool:
    """Warn if every rank with samples has a twin and chance cannot explain that, and say if so."""
    copies = Counter(filter(None, fingerprints))
    if not copies or min(copies.values()) < 2:
        return False
    # Among many ranks, each has many chances to find a twin.
    if not _log_chance_of_a_twin(own) < math.log(min(CHANCE, 0.5 / len(fingerprints))):
        return False
    warn(
        f"Every rank has the same counts as another, so each sample was probably counted "
        f"{min(copies.values())} times. If the loader is not sharded, or the inputs were "
        "gathered, pass sync_on_compute=False. Under tensor parallelism, pass the "
        "data-parallel process_group. If the ranks did see different samples, filter "
        "AmbiguousInputWarning around this call."
    )
    return True


def _log_chance_of_a_twin(own: Snapshot) -> float:
    """By the normal approximation to the multinomial distribution of each class's outcomes.

    The classes' sizes are no evidence, since a sampler may deal them out evenly.
    """
    if own.options.num_samples is not None:  # take each record that agrees for a coin's toss
        return int(own.cells["records"].count_nonzero()) * math.log(0.5)
    outcomes = own.kind.outcomes(own.cells).cpu().double()
    if own.options.use_weights:
        outcomes = outcomes * (float(own.tallies[0]) / outcomes.sum())

    def log_spread(counts: Tensor) -> float:
        return float((4 * math.pi * counts[counts >= 1]).log().sum()) / 2

    return log_spread(outcomes.sum(-1)) - log_spread(outcomes)
