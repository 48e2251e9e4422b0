"""The life cycle that all accumulators share: device, reset, merge, sync, checkpoint, pickle."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from .._counting import dispatch
from .._counting.dispatch import read, refuse_tracing
from .._counting.doubts import describe_doubt, refuse_one_hot
from .._counting.snapshot import Snapshot
from .._counting.state import State, is_recomputing
from .._inputs.batch import Batch
from .._kinds import kind_for
from .._ranks import sync as ranks
from .._schema.backend import COMPILED, DEFERRING, HOST, Backend
from .._schema.checks import check_flag
from .._schema.faults import InvalidInputError, describe, faults_to_raise
from .._schema.layout import FIRST_FAULT
from .._schema.options import Options
from .._storage import checkpoints, old_releases, pickles
from .result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import Data, PerSample

T = TypeVar("T")
R = TypeVar("R", bound=Result)
A = TypeVar("A", bound="Accumulator[Any]")

_REPLICA = (
    "This metric is a replica made by nn.DataParallel, whose counts would be lost. "
    "Update it outside the wrapped module, or use DistributedDataParallel."
)


class Accumulator(nn.Module, Generic[R]):
    """A module that adds batches to counts of a fixed size, and gives a result of type `R`."""

    _result_type: type[R]
    _is_replica = False  # nn.DataParallel sets it on its copies
    _was_called = False

    def __init__(self, options: Options, arguments: Mapping[str, Any]) -> None:
        super().__init__()
        self._options, self._persistent = options, False
        self.sync_on_compute = check_flag("sync_on_compute", arguments["sync_on_compute"])
        self.process_group = ranks.group_of(arguments["process_group"])
        self._state = State(kind_for(options), torch.empty(0, device=arguments["device"]).device)

    @classmethod
    def _of_options(cls: type[A], options: Options, device: Any) -> A:
        """One that stays on its rank. Whole arrays tell options that the signature lacks."""
        alone = {"sync_on_compute": False, "process_group": None, "device": device}
        Accumulator.__init__(metric := cls.__new__(cls), options, alone)
        return metric

    @property
    def num_classes(self) -> int:
        """The number of classes, or of labels."""
        return self._options.num_classes

    @property
    def device(self) -> torch.device:
        """Where the counts are."""
        return self._state.device

    def _write(self, change: Callable[[State, Any, Backend], T], argument: Any = None) -> T:
        """Change the counts, one thread at a time."""
        if self._is_replica:
            raise RuntimeError(_REPLICA)
        state = self._state
        if is_compiling():
            return change(state, argument, COMPILED)
        refuse_tracing()
        if is_recomputing():  # the call form must still give its result
            state = State(state.kind, state.device, like=state)
        with state.lock:
            try:
                return change(state, argument, HOST)
            except InvalidInputError:  # nothing was counted
                if not self._has_other_ranks():
                    raise
            return change(state, argument, DEFERRING)

    def _has_other_ranks(self) -> bool:
        """If this rank alone raised, those would wait for it. In `compute`, all raise."""
        return self.sync_on_compute and ranks.are_several(self.process_group)

    def _count_and_score(self, batch: Batch) -> R:
        is_first = not is_compiling() and not self._was_called
        if is_first and batch.doubt is not None and self._state.on_cpu:
            defers = self._options.on_invalid == "defer" or self._has_other_ranks()
            if not defers and not self._state.counts.any():
                refuse_one_hot(batch, self._options)
        counts = self._write(dispatch.update_and_keep, batch)
        if is_first:
            self._was_called = True
        return self._result_type(Snapshot(self._state.kind, counts))

    def compute(self, *, sync: bool | None = None) -> R:
        """The result of all batches since the last `reset`. The metric does not change.

        Args:
            sync: Whether to sum over the ranks, which must then all call this. None follows
                `sync_on_compute`.

        Raises:
            InvalidInputError: If invalid samples were deferred, or if the shapes of every batch
                could be read in two ways. Its `scores` hold what was counted.
        """
        if is_compiling():  # it reads values back, and with NumPy that torch cannot mimic
            return cast(R, torch.compiler.disable(self.compute)(sync=sync))  # type: ignore[no-untyped-call]
        wanted = self.sync_on_compute if sync is None else check_flag("sync", sync)
        has_twins = False
        if wanted and ranks.is_needed(group := ranks.group_of(self.process_group)):
            snapshot, has_twins = ranks.merge_over_ranks(self._state.snapshot(), group)
        else:
            snapshot = self._state.snapshot(narrow=True)
        result = self._result_type(snapshot)
        if problem := self._describe_problem(snapshot):
            counted: Any = result
            raise InvalidInputError(problem, counted)
        if not has_twins:  # their repeats would be blamed on a wrong index
            self._check(result)
        return result

    def _check(self, result: R) -> None:
        """Judge what only the counts of all batches can show."""
        result._warn_after_compute()

    def _describe_problem(self, snapshot: Snapshot) -> str | None:
        """Why `compute` must raise, if it must. It is the same on every rank."""
        if not any((tallies := snapshot.tallies.tolist())[FIRST_FAULT:]):
            return None
        if faults := faults_to_raise(tallies, self._options):
            return f"{describe(faults, self._options, {})} This error's .scores has the rest."
        if doubt := describe_doubt(snapshot, tallies):
            return f"{doubt} This error's .scores has that result."
        return None

    def reset(self) -> None:
        """Set the counts to zero, in place, so compiled code and CUDA graphs stay valid."""
        self._write(lambda state, *_: state.reset())

    def clone(self: A) -> A:
        """An independent copy with the same options, counts and process group."""
        return copy.deepcopy(self)

    def merge_state(self: A, other: Accumulator[Any] | Result) -> A:
        """Add the counts of another metric or of a result, and return this metric."""
        if isinstance(other, Accumulator):
            snapshot = other._state.snapshot()
        elif not isinstance(other, Result):
            raise TypeError(f"Got {type(other).__name__}; expected a metric or its result.")
        elif other._selection is None:
            snapshot = other._snapshot
        else:
            raise ValueError("Cannot merge a selection of classes. Merge first, then select.")
        if differences := self._options.counting_differences(snapshot.options):
            raise ValueError(f"Cannot merge counts made with other options: {differences}.")
        self._write(State.merge, snapshot.counts)
        return self

    def persistent(self: A, mode: bool = True) -> A:
        """Put this rank's counts into `state_dict()`, to resume an epoch. Returns this metric."""
        self._persistent = check_flag("mode", mode)
        return self

    def _apply(self: A, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> A:
        # Only the device is taken from `fn`: a cast would round the counts.
        try:
            device = fn(torch.empty(0, device=self.device)).device
        except (NotImplementedError, RuntimeError):
            if self.device.type != "meta":
                raise
            device = fn(torch.empty(0, device="cpu")).device  # nothing can be copied off meta
        if device != self.device:
            self._state.move(device)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._persistent:
            entry = checkpoints.pack(self._state.snapshot(), ranks.rank_and_world())
            destination[prefix + "_state"] = entry

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        # torch hands each module a dict of its own, so this does not touch the caller's.
        stored = state_dict.pop(prefix + "_state", None)
        super()._load_from_state_dict(state_dict, prefix, *args)
        if stored is None:
            return
        try:
            counts = checkpoints.unpack(stored, self._options, ranks.rank_and_world())
        except ValueError as error:
            errors = args[-1]
            errors.append(f"Cannot load {prefix}_state. {error}")
            return
        self.reset()
        if counts is not None:
            self._write(State.merge, counts)

    def _attributes(self) -> dict[str, Any]:
        """What a copy or a pickle takes as it is."""
        own = ("_options", "_state", "_compiled_call_impl", "process_group")
        return {name: value for name, value in vars(self).items() if name not in own}

    def _restore(
        self, attributes: dict[str, Any], snapshot: Snapshot, device: torch.device
    ) -> None:
        super().__setstate__(attributes)  # type: ignore[no-untyped-call]
        # A new state is outside inference mode, and shares no memory with the sender.
        self._options, self._state = snapshot.options, State(snapshot.kind, device)
        if device.type != "meta":
            self._state.merge(snapshot.counts)

    def __getstate__(self) -> dict[str, Any]:
        # It holds a copy, since torch's queues move the tensors that they send to shared memory.
        packed = pickles.pack(self._state.snapshot().to(self.device))
        group = None if self.process_group is None else ranks.LOST_GROUP
        return self._attributes() | {"_state": packed, "process_group": group}

    def __setstate__(self, state: dict[str, Any]) -> None:
        packed = state["_state"]
        if isinstance(packed, Tensor):
            packed = old_releases.from_release_0_1(state["_options"], packed)
        snapshot = pickles.unpack(packed)
        self._restore(state, snapshot, snapshot.device)

    def __deepcopy__(self: A, memo: dict[int, Any]) -> A:
        twin = memo[id(self)] = type(self).__new__(type(self))
        attributes = copy.deepcopy(self._attributes(), memo) | {"process_group": self.process_group}
        Accumulator._restore(twin, attributes, self._state.snapshot(), self.device)
        return twin

    def __copy__(self: A) -> A:
        return self.clone()

    def extra_repr(self) -> str:
        """The task and the number of classes, for `repr`."""
        return f"num_classes={self.num_classes}, task={self._options.task.name!r}"


class GroupedAccumulator(Accumulator[R]):
    """One whose samples may have weights and groups."""

    def update(
        self,
        preds: Data,
        target: Data,
        *,
        mask: Data | None = None,
        sample_weight: Data | None = None,
        group: Data | None = None,
    ) -> None:
        """Add a batch. Once the counts are on an accelerator, this reads nothing back from it.

        Args:
            preds: Float scores, or for `PerClassMetrics` also labels, as a tensor, an array, a list
                or a pandas column.
            target: Labels; or, against multiclass scores, one-hot or soft rows.
            mask: Where it is False or 0, a sample is as if never given.
            sample_weight: How much each sample counts. Needs `use_weights`.
            group: Each sample's group: its index, or its name or id in `group_names`.

        The three keywords are shaped like the target or like its leading axes.

        Raises:
            InvalidInputError: For invalid values, as `on_invalid` says. Nothing is counted then.
        """
        batch = read(self._state.kind, preds, target, mask, sample_weight, group)
        self._write(dispatch.update, batch)

    def forward(
        self,
        preds: Data,
        target: Data,
        *,
        mask: Data | None = None,
        sample_weight: Data | None = None,
        group: Data | None = None,
    ) -> R:
        """As `update`, and return the result of this batch alone, on this rank alone."""
        batch = read(self._state.kind, preds, target, mask, sample_weight, group)
        return self._count_and_score(batch)

    if TYPE_CHECKING:  # torch types a call of a module as `Any`

        def __call__(self, preds: Data, target: Data, **others: Unpack[PerSample]) -> R: ...
