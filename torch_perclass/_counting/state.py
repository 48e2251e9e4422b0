"""The running counts of an accumulator. Changing, moving and reading them all happens here."""

from __future__ import annotations

import inspect
import operator
import threading
import traceback
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._inputs.tensors import Array
from .._schema.backend import CPU, HOST, Backend, home_of_counts
from .._schema.layout import COUNTED, MAXIMUM, POOLED_ROWS, SUM, Merge, Sparse, Step
from .decisions import Addition, Additions, Constants
from .kind import Kind
from .snapshot import Snapshot
from .tuning import LANE_BYTES, LANE_SAMPLES, LANES


class State:
    """The flat tensor of counts on its device, with the constants that counting needs there.

    The tensor is not a module buffer, because DDP would overwrite a buffer with that of rank 0, and
    SWA and EMA would average it.

    On an accelerator it holds several copies of the counts, the *lanes*. To save operations there,
    updates skip the tally of samples, which is derived from the cells when they are read.
    """

    on_cpu: bool
    chunk_size: int
    lanes: int
    constants: Constants

    def __init__(self, kind: Kind, device: torch.device, like: State | None = None) -> None:
        self.kind, self.layout = kind, kind.layout
        # Compiled code cannot take a lock. It is re-entrant, in case a signal handler reads counts.
        self.lock: Any = None if torch.compiler.is_compiling() else threading.RLock()
        self._array: Array | None = None
        self._lasts = like is None
        if like is None:
            self.counts = torch.empty(self.layout.size, device="meta")
            self.move(device)
        else:  # for one batch. It borrows the constants, since new ones would wait for a GPU
            self.lanes, self.constants = like.lanes, like.constants
            self.on_cpu, self.chunk_size = like.on_cpu, like.chunk_size
            self.counts = torch.zeros_like(like.counts)

    @property
    def device(self) -> torch.device:
        return self.counts.device

    @property
    def _derives_samples(self) -> bool:
        return not self.on_cpu and len(self.kind.sample_parts) > 0

    # Moving

    def move(self, device: torch.device) -> None:
        """Put a new copy of the counts on `device`. Leaving the meta device gives zeros."""
        device = home_of_counts(device, self.layout)
        if torch.compiler.is_compiling():
            self._allocate(device)
        else:
            # Made in inference mode, the counts could not be updated outside it.
            with self.lock, torch.inference_mode(False):
                self._allocate(device)

    def _allocate(self, device: torch.device) -> None:
        size, dtype = self.layout.size, self.layout.dtype
        count = 1 if device.type == "cpu" else max(1, min(LANES, LANE_BYTES // (8 * size)))
        new = torch.zeros(count * size, dtype=dtype, device=device)
        if not self.counts.is_meta:
            new[:size] = self.release()
        self.constants = Constants(self.kind.options, dtype, device, self.kind.lookups(device))
        self.counts, self.lanes, self._array = new, count, None
        self.on_cpu, self.chunk_size = device.type == "cpu", self.kind.chunk_size(device)

    def _writable(self) -> Tensor:
        """The counts, ready to change in place.

        A move in compiled code may have made them an inference tensor, which is replaced first.
        """
        if not torch.compiler.is_compiling() and self.counts.is_inference():
            self.move(self.device)
        return self.counts

    # Changing

    def array(self) -> Array:
        """Counts on the CPU as NumPy sees them. The view is kept, for speed."""
        if self._array is None:
            self._array = self.counts.numpy()
        return self._array

    def flatten(
        self, additions: Additions, mark: int | None, backend: Backend, complete: bool
    ) -> list[Addition]:
        """The additions with flat slots, and with the tallies. This overwrites their places.

        The samples are also tallied under `mark`. With `complete`, they are never left to derive.
        """
        verdict, others, samples = additions
        group = verdict.group
        flat = [self._in_slots(other, group, backend, may_overrun=True) for other in others]
        tallies = [COUNTED] if complete or not self._derives_samples else []
        if mark is not None:
            tallies.append(mark)
        for tally in tallies:
            flags = verdict.counted() if samples is None else samples
            # Sum them first, because a GPU makes additions to the same address one after another.
            totals = flags.sum_to_size(() if group is None else group.shape)
            places = torch.full_like(totals, tally, dtype=torch.int32)
            flat.append(self._in_slots(Addition(places, totals, SUM), group, backend))
        own = Addition(verdict.place, verdict.amounts(self.constants.one), SUM)
        return [*flat, self._in_slots(own, group, backend)]

    def _in_slots(
        self, addition: Addition, group: Tensor | None, backend: Backend, may_overrun: bool = False
    ) -> Addition:
        """Move each place to the block of its group, and flatten it all."""
        slots, amounts, merge = addition
        amounts, width = amounts.to(self.layout.dtype).expand(slots.shape), self.layout.width
        if group is not None:
            lacks_lanes = not self.on_cpu and self.lanes < LANES
            if lacks_lanes and merge is SUM and slots.numel() // group.numel() >= 2 * width:
                each = Addition(slots, amounts, SUM)
                slots, amounts = _count_by_image(each, group, width, self.constants, backend)
                may_overrun = True
            else:
                group = group[..., None] if slots.ndim > group.ndim else group  # a place per class
                if slots.dtype == group.dtype:
                    slots.add_(group, alpha=width)
                else:  # MPS cannot add mixed dtypes in place
                    slots = slots.add(group, alpha=width)
            # An invalid group has tallies but no cells. It adds 0 to cells, so any slot will do.
            if may_overrun:
                slots.clamp_(max=self.layout.size - 1)
        return Addition(slots.reshape(-1), amounts.reshape(-1), merge)

    def steps_to_add(self, additions: Additions, mark: int | None, backend: Backend) -> list[Step]:
        """The calls that make these additions, spread over the lanes."""
        counts, steps = self._writable(), []
        for slots, amounts, merge in self.flatten(additions, mark, backend, complete=False):
            _spread(slots, self.lanes, self.layout.size, self.constants, backend)
            steps.append(merge_at(counts, slots, amounts, merge, backend, self._lasts))
        return steps

    def with_mark(self, steps: list[Step], mark: int) -> list[Step]:
        """NumPy's calls, within two that add to a mark what those add to the counted samples."""
        tallies, _, _ = self.layout.split(self.array())
        marked, counted = tallies[:, mark], tallies[:, COUNTED]
        if self.layout.weighted and np.isnan(counted).any():  # as after merging a weighted matrix
            return steps
        before, after = (partial(ufunc, marked, counted, marked) for ufunc in (np.subtract, np.add))
        return [before, *steps, after]

    def pooled(self, rows: int, backend: Backend) -> Addition:
        """The addition that marks rows of several samples."""
        slot = self.constants.arange(POOLED_ROWS + 1, backend)[POOLED_ROWS:]
        return Addition(slot, self.counts.new_full((1,), rows), SUM)

    def step_to_pool(self, rows: int, backend: Backend) -> Step:
        """The call that makes that addition. In eager code it takes one operation, and not two."""
        if backend.compiled:
            return merge_at(self.counts, *self.pooled(rows, backend), backend, self._lasts)
        if backend.reads_back:
            counts = self.array()
            return partial(counts.__setitem__, POOLED_ROWS, counts.item(POOLED_ROWS) + rows)
        return partial(self._writable()[POOLED_ROWS : POOLED_ROWS + 1].add_, rows)

    def merge(self, counts: Tensor | Sparse, backend: Backend = HOST) -> None:
        """Merge in other counts of this layout, from any device."""
        if backend.compiled and self.layout.all_sums and isinstance(counts, Tensor):
            if not (counts.is_meta or self.counts.is_meta):  # only `merge_at` skips a recomputation
                counts = Sparse(self.constants.arange(self.layout.size, backend), counts)
        if isinstance(counts, Sparse):
            slots, amounts = (x.to(self.device) for x in counts)
            merge_at(self._writable(), slots, amounts, SUM, backend, self._lasts)()
        elif not counts.is_meta:
            if self.counts.is_meta:
                self.move(counts.device)
            own = self._writable()
            first_lane = own if self.lanes == 1 else own[: self.layout.size]
            commit(self.layout.merge_steps(first_lane, counts.to(self.device)), backend)

    def reset(self) -> None:
        self._writable().zero_()

    # Reading

    def snapshot(self, narrow: bool = False) -> Snapshot:
        """A copy of the counts, with `narrow` in fewer bits. On the meta device they are zeros."""
        with self.lock:
            if narrow and self.on_cpu and (held := self.kind.narrow_copy(self.array())) is not None:
                return Snapshot(self.kind, held)
            with torch.inference_mode(False):
                if self.counts.is_meta:
                    counts = torch.zeros(self.layout.size, dtype=self.layout.dtype, device=CPU)
                else:
                    counts = self.counts.clone() if self.on_cpu else self._merge_lanes()
        return Snapshot(self.kind, counts)

    def release(self) -> Tensor:
        """The counts, perhaps without a copy. The state must not change afterwards."""
        return self.counts if self.on_cpu else self._merge_lanes()

    def _merge_lanes(self) -> Tensor:
        counts = self.layout.merge_copies(self.counts)
        if self._derives_samples:
            cells, (tallies, _, _) = self.layout.cells(counts), self.layout.split(counts)
            totals = [cells[name].flatten(1).sum(1) for name in self.kind.sample_parts]
            tallies[:, COUNTED] = sum(totals[1:], totals[0])
        return counts


# A batch is first prepared as a list of calls, which then all run together.

_backward_pass = torch._C._current_graph_task_id
# Checkpointing runs the forward pass from torch's own module, or from the backward of an autograd
# function, as DeepSpeed's and Megatron's do. The engine calls a gradient hook directly.
_RECOMPUTING, _ENGINE = ("torch.utils.checkpoint", "torch.autograd.function"), "torch.autograd"


def is_recomputing() -> bool:
    """Whether a forward pass is running again, inside `backward`. A gradient hook does not."""
    if _backward_pass() == -1:
        return False
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module in _RECOMPUTING or module.startswith(_ENGINE):
            return module in _RECOMPUTING
    return False


_call = getattr(operator, "call", partial.__call__)  # `call` is faster, but needs Python 3.11
_MERGES = {merge.name: merge for merge in (SUM, MAXIMUM)}

# Inductor turns `index_add_` into a sort on CUDA, and `scatter_add_` into two copies of the whole
# table. A custom operator avoids both, because Inductor leaves it unchanged.
_LIBRARY: Any = torch.library.Library("torch_perclass", "FRAGMENT")  # type: ignore[no-untyped-call]


def _merge_at(table: Tensor, slots: Tensor, amounts: Tensor, merge: str, lasts: bool) -> None:
    if not (lasts and is_recomputing()):  # compiled code can ask this only here, as it runs
        _MERGES[merge].at(table, slots, amounts)()


_LIBRARY.define(
    "merge_at(Tensor(a!) table, Tensor slots, Tensor amounts, str merge, bool lasts) -> ()"
)
_LIBRARY.impl("merge_at", _merge_at, "CompositeExplicitAutograd")
_LIBRARY.impl("merge_at", lambda *_: None, "Meta")


def merge_at(
    table: Tensor, slots: Tensor, amounts: Tensor, merge: Merge, backend: Backend, lasts: bool
) -> Step:
    """The call that merges flat amounts into a table at flat slots.

    `lasts` says whether the table outlives the batch, and so must not get it twice.
    """
    if backend.compiled:
        return partial(torch.ops.torch_perclass.merge_at, table, slots, amounts, merge.name, lasts)
    return merge.at(table, slots, amounts)


def commit(steps: list[Step], backend: Backend) -> None:
    """Run the steps. In eager code no Python runs between them, so Ctrl-C cannot split them."""
    if backend.compiled:
        for step in steps:
            step()
    else:
        [*map(_call, steps)]


# Lanes are copies of a table that neighbouring samples take turns to add to. A GPU serves atomic
# additions to one address one after another, so without lanes the pixels of a large background
# would all wait in one queue. The lanes are summed when the counts are read. They must fit into
# `LANE_BYTES`, so there are under 16 past about 180 classes, and only one past 500.


def _spread(slots: Tensor, lanes: int, size: int, constants: Constants, backend: Backend) -> None:
    """Move the flat slots of a large batch, in place, into `lanes` tables of `size` slots."""
    if lanes > 1 and (backend.compiled or len(slots) >= LANE_SAMPLES):
        _deal(slots[None], constants.arange(lanes, backend)[None], size, constants, backend)


def _count_by_image(
    addition: Addition, group: Tensor, size: int, constants: Constants, backend: Backend
) -> tuple[Tensor, Tensor]:
    """Count each image into temporary lanes, and return the slots and amounts of their totals.

    This is for a state with so many groups that it cannot afford all its lanes. Each lane is a
    block of `size` places, and together they are no larger than the input.
    """
    images, lanes = group.numel(), LANES
    places, amounts = addition.at.reshape(images, -1), addition.amounts.reshape(-1)
    while lanes * size > places.shape[1]:
        lanes //= 2
    numbers = constants.arange(images * lanes, backend).view(images, lanes)
    _deal(places, numbers, size, constants, backend)
    tables = amounts.new_zeros(images * lanes * size)
    merge_at(tables, places.reshape(-1), amounts, SUM, backend, lasts=False)()
    every_place = constants.arange(size, backend).expand(images, lanes, size)
    return every_place.add(group.reshape(-1, 1, 1), alpha=size), tables


def _deal(slots: Tensor, tables: Tensor, size: int, constants: Constants, backend: Backend) -> None:
    """Deal each row's slots out to that row's tables in turn. The tables are numbered from 0."""
    (rows, samples), lanes = slots.shape, tables.shape[1]
    if backend.compiled:  # this fuses, and is the same for any number of samples
        slots.add_(tables[:, :1] + constants.arange(samples, backend) % lanes, alpha=size)
        return
    whole = samples // lanes * lanes
    slots[:, :whole].view(rows, -1, lanes).add_(tables[:, None], alpha=size)
    # Those left over go to their row's first table. With a single row, they are there already.
    if whole < samples and rows > 1:
        slots[:, whole:].add_(tables[:, :1], alpha=size)
