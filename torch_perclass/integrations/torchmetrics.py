"""A score of `PerClassMetrics` or `PerClassCurves` as a `torchmetrics.Metric`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._base.accumulator import Accumulator
from .._calls import steps
from .._samples.metric import PerClassSamples
from . import _logged

try:
    from torchmetrics import Metric
except ImportError as error:
    raise ImportError(
        "TorchMetric needs torchmetrics: install torch_perclass with its [torchmetrics] extra, "
        "or run `pip install torchmetrics`."
    ) from error

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import Chosen, Data, PerSample

__all__ = ["TorchMetric"]

_OF_THE_ACCUMULATOR = ("process_group", "sync_on_compute")
_REFUSED = {
    "dist_sync_on_step": "a batch's value is that of one rank. Log the epoch's, which covers all",
    "dist_sync_fn": "it sums with torch.distributed. Set process_group to choose the ranks",
}
# `Running` refuses any `full_state_update` but False, and quotes the value in its error. This text
# serves as that value, so that the error says why.
_WHY_NOT_RUNNING = (
    "a TorchMetric, whose counts are no states of torchmetrics. For a running score, call the "
    "accumulator on each batch, keep its last results in a deque, and add them up."
)


def _refuse(name: str, value: Any) -> None:
    if name in _REFUSED and value:
        raise ValueError(f"TorchMetric cannot honour {name}: {_REFUSED[name]}.")


def _usual_name(metric: Accumulator[Any]) -> str:
    options = metric._options
    if options.curves:
        usual = "auroc" if options.task.name == "binary" else "macro/auroc"
        raise ValueError(f"TorchMetric needs the name of a score, such as {usual!r}.")
    if options.task.name != "binary":
        return "macro/f1"
    positive = steps.empty_copy(metric).compute(sync=False).class_names[1]
    raise ValueError(
        f"TorchMetric needs the name of a score for the binary task. Pass {f'f1/{positive}'!r} for "
        "the F1 of the positive class, as torchmetrics gives it, or 'macro/f1' for the mean of "
        "both classes."
    )


class TorchMetric(Metric):
    """One score of a `PerClassMetrics` or `PerClassCurves`, for `self.log` and `MetricCollection`.

    >>> f1 = TorchMetric(PerClassMetrics(2), "macro/f1")
    >>> f1.update([0, 1, 1], [0, 0, 1])
    >>> round(f1.compute().item(), 3), f1.result().recall.tolist()
    (0.667, [0.5, 1.0])

    Within torchmetrics it behaves as follows:

    - `compute()` returns float32, as torchmetrics does, unless the default dtype is float64. The
      counts stay exact, and `result()` has full precision.
    - A value that is logged on a step is that of this rank's batch. On an accelerator it leaves out
      invalid samples, which only the epoch's value reports.
    - `sync`, `unsync` and `sync_context` work, but `state_dict()` always holds this rank's own
      counts. `dist_sync_on_step` and `dist_sync_fn` are refused.
    - `plot()`, `BootStrapper`, `ClasswiseWrapper`, `MinMaxMetric` and `MetricTracker` work.
      `Running` cannot reach the counts. For a running score, call a `PerClassMetrics` on each
      batch, keep its last results in a `deque`, and add them up.
    - A `MetricCollection` never puts two of them into one compute group, so each counts for itself.
      For many scores of one metric, `self.log_dict(metric.compute().to_dict())` is cheaper.

    Args:
        metric: The accumulator. It is copied, so one can serve for several of these.
        name: What `compute` returns: any name that the result takes, such as "accuracy",
            "macro/auroc" or "recall/cat". None is "macro/f1", but curves and the binary task need
            a name. `BinaryF1Score` is "f1/" and the name of the positive class, which is "f1/1"
            unless the classes have names or labels of their own.
        exclude: Classes to drop from the result, as `Scores.exclude` does.

    Attributes:
        metric: The copy that counts.
        process_group: That of `metric`, to read and to set. So is `sync_on_compute`.
    """

    def __init__(
        self, metric: Accumulator[Any], name: str | None = None, *, exclude: Chosen | None = None
    ) -> None:
        if not isinstance(metric, Accumulator):
            raise TypeError(
                f"metric is {type(metric).__name__}; expected PerClassMetrics or PerClassCurves."
            )
        if isinstance(metric, PerClassSamples):
            raise TypeError(
                "TorchMetric gives one score, and PerClassSamples gives samples. Wrap a "
                "PerClassMetrics for the score. Keep the PerClassSamples beside it as a module of "
                "its own, or pass it to PerClassCallback."
            )
        name = _usual_name(metric) if name is None else name
        # It registers no state, so torchmetrics neither syncs it nor finds it equal to another.
        # A cached value would let one rank skip a sum that the others wait in.
        super().__init__(sync_on_compute=False, compute_with_cache=False)
        self.metric, self.name, self._exclude = metric.clone(), name, _logged.reusable(exclude)
        self._own_updates = 0
        self._synced: Any = None  # the result of all ranks, between `sync` and `unsync`
        self._describe()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"_exclude": None, "_synced": None} | state)
        if "_exclude" not in state:  # release 0.2
            self._describe()

    def _describe(self) -> None:
        """Set what torchmetrics and its wrappers read of a metric."""
        for name in _OF_THE_ACCUMULATOR:  # Metric's own would hide the accumulator's
            delattr(self, name)
        empty = steps.empty_copy(self.metric)
        result = _logged.without(empty.compute(sync=False), self._exclude)
        result[self.name]  # a wrong name fails now
        score = result._scoped(self.name)[2].name.score
        low, high = (bound if math.isfinite(bound) else None for bound in score.range)
        self._is_count = score.kind == "count"
        vars(self).update(  # Metric's __setattr__ refuses most of these
            num_classes=len(result.class_names),
            higher_is_better=not score.lower_is_better,
            is_differentiable=False,
            full_state_update=_WHY_NOT_RUNNING,
            plot_lower_bound=None if self._is_count else low,
            plot_upper_bound=None if self._is_count else high,
            plot_legend_name="Class",
        )

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_ACCUMULATOR:
            return getattr(self.metric, name)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        _refuse(name, value)
        if name in _OF_THE_ACCUMULATOR and hasattr(self, "metric"):
            setattr(self.metric, name, value)
        else:
            super().__setattr__(name, value)

    def _wrap_update(self, update: Any) -> Any:
        # Its wrapper would count calls that fail, which `result` would take for missed batches.
        return update

    @property
    def device(self) -> torch.device:
        """Where the counts are."""
        return self.metric.device

    def update(
        self,
        preds: Data,
        target: Data,
        *,
        mask: Data | None = None,
        sample_weight: Data | None = None,
        group: Data | None = None,
    ) -> None:
        """As the accumulator's `update`. One without groups takes no notice of `group`."""
        counter: Any = self.metric
        self._add(counter.update, preds, target, mask, sample_weight, group)

    def forward(
        self,
        preds: Data,
        target: Data,
        *,
        mask: Data | None = None,
        sample_weight: Data | None = None,
        group: Data | None = None,
    ) -> Tensor:
        """As `update`, and return the score of this batch alone, on this rank alone."""
        result = self._add(self.metric, preds, target, mask, sample_weight, group)
        value = self._score(_logged.without(result, self._exclude))
        self._forward_cache: Any = value  # what Lightning logs on a step
        return value

    if TYPE_CHECKING:  # torch types a call of a module as `Any`

        def __call__(self, preds: Data, target: Data, **others: Unpack[PerSample]) -> Tensor:
            """As `forward`."""

    def _add(self, count: Any, preds: Any, target: Any, mask: Any, weight: Any, group: Any) -> Any:
        if self._synced is not None:
            raise RuntimeError("This metric is synced, so it takes no batch. Call unsync() first.")
        groups = {"group": group} if steps.has_groups(self.metric) else {}
        returned = count(preds, target, mask=mask, sample_weight=weight, **groups)
        self._update_count += 1
        self._own_updates += 1
        return returned

    def compute(self) -> Tensor:
        """The named score of `result()`, in float32 unless the default dtype is float64."""
        return self._score(self.result())

    def _score(self, result: Any) -> Tensor:
        # Wrappers mix it with tensors of the default dtype, as BootStrapper does with `quantile`.
        value: Tensor = result[self.name]
        return value if self._is_count else value.to(_logged.usual_float())

    def result(self) -> Any:
        """The whole `Scores` or `Curves`, summed over the ranks, which must all call this."""
        if self._update_count > self._own_updates:
            raise RuntimeError(
                "This metric was put into a compute group, and missed the batches that went to "
                "the group's first metric. Leave it out of compute_groups."
            )
        whole = self.metric.compute() if self._synced is None else self._synced
        return _logged.without(whole, self._exclude)

    def sync(
        self,
        dist_sync_fn: Any = None,
        process_group: Any = None,
        should_sync: bool = True,
        distributed_available: Any = None,
    ) -> None:
        """Sum over the ranks now. Until `unsync`, any one of them can `compute` on its own."""
        if not should_sync:
            return
        _refuse("dist_sync_fn", dist_sync_fn)
        summed = self.metric.clone()
        summed.process_group = process_group or summed.process_group
        is_distributed = distributed_available or self.distributed_available_fn
        self._synced = summed.compute(sync=bool(is_distributed()))

    def unsync(self, should_unsync: bool = True) -> None:
        """Go back to this rank's own counts."""
        if should_unsync:
            self._synced = None

    @contextlib.contextmanager
    def sync_context(
        self,
        dist_sync_fn: Any = None,
        process_group: Any = None,
        should_sync: bool = True,
        should_unsync: bool = True,
        distributed_available: Any = None,
    ) -> Iterator[None]:
        """`sync` at the start of a block, and `unsync` at its end."""
        self.sync(dist_sync_fn, process_group, should_sync, distributed_available)
        try:
            yield
        finally:
            self.unsync(should_sync and should_unsync)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot the score, or the given values of it, as torchmetrics does."""
        return self._plot(val, ax)

    def reset(self) -> None:
        """Set the counts to zero."""
        super().reset()
        self.metric.reset()
        self._own_updates, self._synced = 0, None

    def persistent(self, mode: bool = False) -> None:
        """Whether this rank's counts go into `state_dict()`."""
        self.metric.persistent(mode)

    def merge_state(self, incoming_state: Any) -> None:
        """Add the counts of another `TorchMetric`."""
        self.metric.merge_state(getattr(incoming_state, "metric", incoming_state))
