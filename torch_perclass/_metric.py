"""The module: its options, its state, and the state's life cycle."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor, nn

from . import _checkpoint, _counting, _cpu_argmax, _cpu_counting, _decisions, _distributed
from ._inputs import Batch, read
from ._invalid import Fault, InvalidInputError, describe
from ._layout import Layout
from ._options import check_flag, check_options
from ._scores import Scores

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch.distributed import ProcessGroup

    Data = Tensor | ArrayLike


class PerClassMetrics(nn.Module):
    """Counts a classifier's hits and mistakes batch by batch, on the device.

    >>> metric = PerClassMetrics(class_names=["cat", "dog"])
    >>> metric.update([0, 1, 1], [0, 0, 1])
    >>> metric.compute().recall.tolist()
    [0.5, 1.0]

    Args:
        num_classes: The number of classes, or of labels for multilabel. It may be left out
            with `class_names` and for the binary task.
        class_names: Names in class order, or a mapping from index to name. They may repeat.
        task: "multiclass" (segmentation and token tagging too), "binary" or "multilabel".
        ignore_index: Samples with this target are dropped. It may be a class, or lie outside.
        class_dim: The class axis of the scores. None is axis 1, as in `cross_entropy`.
        top_k: The prediction is the target where it is among the k best, else the best.
        threshold: A probability above it is positive. Multilabel also takes one a label.
        from_logits: Whether binary or multilabel scores are logits. It is never guessed.
        zero_division: The value of a 0/0: 0, 1 or NaN, as in scikit-learn. With None it shows
            as NaN for its class and counts as 0 in averages.
        on_invalid: "raise" raises in `update` on the CPU, and in `compute` on an accelerator or
            compiled. "defer" always raises in `compute`. "skip" tallies and leaves them out.
        use_weights: Keep float64 sums, and let `update` take `sample_weight`.
        num_groups: Keep counts for each of so many groups; `update` then needs `group`.
        keep_matrix: False keeps three counts a class in place of the matrix. None keeps the
            matrix while it fits 128 MiB.
        sync_on_compute: Whether `compute` sums over the ranks by default.
        process_group: The ranks to sum over. None is all of them.
        device: Where the counts start. From the CPU they follow the inputs to their device.
    """

    _is_replica = False  # nn.DataParallel sets it on its copies

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        class_names: Iterable[object] | Mapping[Any, object] | None = None,
        task: Literal["multiclass", "binary", "multilabel"] = "multiclass",
        ignore_index: int | None = None,
        class_dim: int | None = None,
        top_k: int = 1,
        threshold: float | Sequence[float] | Tensor = 0.5,
        from_logits: bool = False,
        zero_division: float | None = None,
        on_invalid: Literal["raise", "defer", "skip"] = "raise",
        use_weights: bool = False,
        num_groups: int | None = None,
        keep_matrix: bool | None = None,
        sync_on_compute: bool = True,
        process_group: ProcessGroup | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        super().__init__()
        self._options = check_options(
            num_classes,
            class_names=class_names,
            task=task,
            ignore_index=ignore_index,
            class_dim=class_dim,
            top_k=top_k,
            threshold=threshold,
            from_logits=from_logits,
            zero_division=zero_division,
            on_invalid=on_invalid,
            use_weights=use_weights,
            num_groups=num_groups,
            keep_matrix=keep_matrix,
        )
        self._layout = Layout(self._options)
        self._persistent = False
        self.sync_on_compute = check_flag("sync_on_compute", sync_on_compute)
        self.process_group = process_group
        # Never a buffer: DDP would overwrite it with rank 0's, and SWA and EMA would average it.
        self._state = torch.empty(self._layout.size, dtype=self._layout.dtype, device="meta")
        self._move(torch.empty(0, device=device).device)

    @property
    def num_classes(self) -> int:
        """The number of classes, or of labels."""
        return self._options.num_classes

    @property
    def device(self) -> torch.device:
        """Where the counts are."""
        return self._state.device

    def update(
        self,
        preds: Data,
        target: Data,
        *,
        mask: Data | None = None,
        sample_weight: Data | None = None,
        group: Data | None = None,
    ) -> None:
        """Add a batch. On an accelerator this never waits for the device.

        Args:
            preds: Float scores or integer labels, as a tensor, an array or a list.
            target: Labels; or, against multiclass scores, one-hot or soft rows.
            mask: Where it is False or 0, a sample is as if never given.
            sample_weight: How much each sample counts. Needs `use_weights`.
            group: The index of each sample's group. Needs `num_groups`.

        The three keywords are shaped like the target or like its leading axes.

        Raises:
            InvalidInputError: For invalid values, as `on_invalid` says. Nothing is counted then.
        """
        batch = self._meet(read(self._options, preds, target, mask, sample_weight, group))
        if batch is not None:
            self._count(self._writable_state(), batch)

    def forward(
        self,
        preds: Data,
        target: Data,
        *,
        mask: Data | None = None,
        sample_weight: Data | None = None,
        group: Data | None = None,
    ) -> Scores:
        """As `update`, and return the scores of this batch alone, on this rank alone."""
        batch = self._meet(read(self._options, preds, target, mask, sample_weight, group))
        counts = torch.zeros_like(self._state, device="meta" if batch is None else None)
        if batch is not None:
            self._count(counts, batch)
            self._writable_state().add_(counts)
        return Scores(self._options, counts)

    def compute(self, *, sync: bool | None = None) -> Scores:
        """The scores of all batches since the last `reset`. The metric does not change.

        Args:
            sync: Whether to sum over the ranks, which must then all call this. None follows
                `sync_on_compute`.

        Raises:
            InvalidInputError: If invalid samples were deferred. Its `scores` hold the rest.
        """
        with torch.inference_mode(False):  # Gloo writes from a thread that is outside that mode
            counts = self._readable_state()
            if self.sync_on_compute if sync is None else check_flag("sync", sync):
                counts = _distributed.sum_over_ranks(counts, self._options, self.process_group)
            if counts is self._state:
                counts = self._layout.snapshot(counts)
        scores = Scores(self._options, counts)
        if self._options.on_invalid != "skip":
            tallies = self._layout.tallies(counts).tolist()
            if faults := {fault: int(tallies[fault]) for fault in Fault if tallies[fault]}:
                message = describe(faults, self._options, {})
                raise InvalidInputError(f"{message} This error's .scores has the rest.", scores)
        return scores

    def reset(self) -> None:
        """Set the counts to zero, in place, so compiled code and CUDA graphs stay valid."""
        self._writable_state().zero_()

    def clone(self) -> PerClassMetrics:
        """An independent copy with the same options, counts and process group."""
        return copy.deepcopy(self)

    def merge_state(self, other: PerClassMetrics | Scores) -> PerClassMetrics:
        """Add the counts of another metric or of a result, and return this metric."""
        if not isinstance(other, PerClassMetrics | Scores):
            raise TypeError(f"Got {type(other).__name__}; expected PerClassMetrics or Scores.")
        if differences := self._options.counting_differences(other._options):
            raise ValueError(f"Cannot merge counts made with other options: {differences}.")
        if isinstance(other, Scores) and other._selection is not None:
            raise ValueError("Cannot merge a selection of classes. Merge first, then select.")
        counts = other._state
        if not counts.is_meta:
            if self._state.is_meta:
                self._move(counts.device)
            self._writable_state().add_(counts.to(self.device))
        return self

    def persistent(self, mode: bool = True) -> PerClassMetrics:
        """Put this rank's counts into `state_dict()`, to resume an epoch. Returns this metric."""
        self._persistent = check_flag("mode", mode)
        return self

    def _meet(self, batch: Batch) -> Batch | None:
        """Bring the state and the batch to one device. None for a dry run on meta tensors."""
        if self._is_replica:
            raise RuntimeError(
                "This metric is a replica made by nn.DataParallel, whose counts would be lost. "
                "Update it outside the wrapped module, or use DistributedDataParallel."
            )
        state, (preds, target, _, mask, weight, group) = self._state, batch
        if state.is_cpu and preds.is_cpu and target.is_cpu and weight is group is None:
            if mask is None or mask.is_cpu:  # spares small CPU batches the search below
                return batch

        given = [x.device for x in batch if isinstance(x, Tensor)]
        if any(device.type == "meta" for device in given):
            if not state.is_meta:  # following them would erase the counts
                return None
        elif state.is_cpu or state.is_meta:
            # FSDP moves modules without telling them, so the state follows its inputs.
            device = ([device for device in given if device.type != "cpu"] or given)[0]
            if device != state.device:
                self._move(device)
        return batch.to(self._state.device)

    def _count(self, state: Tensor, batch: Batch) -> None:
        if batch.target.numel() == 0:
            return
        options, cutoffs = self._options, self._cutoffs
        eager_cpu = state.is_cpu and not torch.compiler.is_compiling()
        if eager_cpu and _cpu_counting.try_count(state, batch, options, cutoffs):
            return
        best = _cpu_argmax.best_class if eager_cpu else _decisions.best_class
        verdict = _decisions.decide(batch, options, cutoffs, best)
        if eager_cpu and options.on_invalid == "raise":
            _counting.refuse_invalid(batch, verdict, options)
        _counting.count(state, self._layout, verdict)

    def _move(self, device: torch.device) -> None:
        """Put a new copy of the state on `device`. Leaving the meta device gives zeros."""
        if self._options.use_weights and _decisions.widest_float(device) != torch.float64:
            device = torch.device("cpu")

        def allocate() -> None:
            old = self._state
            new = torch.zeros_like(old, device=device)
            self._state = new if old.is_meta else new.copy_(old)
            self._cutoffs = _decisions.make_cutoffs(self._options, device)

        if torch.compiler.is_compiling():
            allocate()
        else:
            with torch.inference_mode(False):  # or it could not be updated outside that mode
                allocate()

    def _writable_state(self) -> Tensor:
        """The state, copied out first if a compiled move left it an inference tensor."""
        if not torch.compiler.is_compiling() and self._state.is_inference():
            self._move(self._state.device)
        return self._state

    def _readable_state(self) -> Tensor:
        state = self._state
        return torch.zeros_like(state, device="cpu") if state.is_meta else state

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> PerClassMetrics:
        # Only the device is taken from `fn`: a cast would round the counts.
        try:
            device = fn(torch.empty(0, device=self.device)).device
        except (NotImplementedError, RuntimeError):
            if not self._state.is_meta:
                raise
            device = fn(torch.empty(0, device="cpu")).device  # nothing can be copied off meta
        if device != self.device:
            self._move(device)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._persistent:
            destination[prefix + "_state"] = _checkpoint.pack(self._readable_state(), self._options)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        # torch hands each module a dict of its own, so this does not touch the caller's.
        stored = state_dict.pop(prefix + "_state", None)
        super()._load_from_state_dict(state_dict, prefix, *args)
        if stored is None:
            return
        try:
            counts = _checkpoint.unpack(stored, self._options)
        except ValueError as error:
            errors = args[-1]
            errors.append(f"Cannot load {prefix}_state: {error}")
            return
        self.reset()
        if counts is not None:
            self.merge_state(Scores(self._options, counts))

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in vars(self).items() if k not in _NOT_STORED}
        if self.process_group is not None:
            state["process_group"] = _distributed.LOST_GROUP
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._layout = Layout(self._options)
        self._move(self.device)  # out of inference mode, and of memory shared with the sender

    def __deepcopy__(self, memo: dict[int, Any]) -> PerClassMetrics:
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        twin.process_group = self.process_group
        return twin

    def __copy__(self) -> PerClassMetrics:
        return self.clone()

    def extra_repr(self) -> str:
        """The task and the number of classes, for `repr`."""
        return f"num_classes={self.num_classes}, task={self._options.task!r}"


_NOT_STORED = ("_layout", "_cutoffs", "_compiled_call_impl")
