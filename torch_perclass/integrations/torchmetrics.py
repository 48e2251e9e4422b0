"""Either accumulator as a `torchmetrics.Metric`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._metrics.accumulator import Accumulator
from .._results.result import view_of

try:
    from torchmetrics import Metric
except ImportError as error:
    raise ImportError(
        "TorchMetric needs torchmetrics: install torch_perclass with its [torchmetrics] extra, "
        "or run `pip install torchmetrics`."
    ) from error

if TYPE_CHECKING:
    from .._metrics.accumulator import Data

__all__ = ["TorchMetric"]


class TorchMetric(Metric):
    """One score of a `PerClassMetrics` or `PerClassCurves`, for `self.log` and `MetricCollection`.

    >>> f1 = TorchMetric(PerClassMetrics(2), "macro/f1")
    >>> f1.update([0, 1, 1], [0, 0, 1])
    >>> round(f1.compute().item(), 3), f1.result().recall.tolist()
    (0.667, [0.5, 1.0])

    Args:
        metric: The accumulator. It is copied, so one can serve for several of these.
        name: What `compute` returns, such as "accuracy" or "macro/auroc".

    Attributes:
        metric: The copy that counts.
    """

    def __init__(self, metric: Accumulator[Any], name: str = "macro/f1") -> None:
        if not isinstance(metric, Accumulator):
            raise TypeError(
                f"metric is {type(metric).__name__}; expected PerClassMetrics or PerClassCurves."
            )
        # It registers no state, so torchmetrics neither syncs it nor finds it equal to another.
        # A cached value would let one rank skip a sum that the others wait in.
        super().__init__(sync_on_compute=False, compute_with_cache=False)
        self.metric, self.name, self._own_updates = metric.clone(), name, 0
        view = view_of(self.metric.compute(sync=False))
        view[name]  # a wrong name fails now
        self._has_groups = view.has_groups
        rising = not view.catalogue.parse(name)[1].lower_is_better
        vars(self).update(higher_is_better=rising, is_differentiable=False)  # setattr refuses them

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
        self._own_updates += 1
        counter: Any = self.metric
        counter.update(preds, target, **self._keywords(mask, sample_weight, group))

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
        value: Tensor = self.metric(preds, target, **self._keywords(mask, sample_weight, group))[
            self.name
        ]
        self._update_count, self._own_updates = self._update_count + 1, self._own_updates + 1
        self._forward_cache: Any = value  # what Lightning logs on a step
        return value

    def _keywords(self, mask: Any, sample_weight: Any, group: Any) -> dict[str, Any]:
        keywords = {"mask": mask, "sample_weight": sample_weight}
        return keywords | {"group": group} if self._has_groups else keywords

    def compute(self) -> Tensor:
        """The named score of `result()`."""
        value: Tensor = self.result()[self.name]
        return value

    def result(self) -> Any:
        """The whole `Scores` or `Curves`, summed over the ranks, which must all call this."""
        if self._update_count > self._own_updates:
            raise RuntimeError(
                "This metric was put into a compute group, and missed the batches that went to "
                "the group's first metric. Leave it out of compute_groups."
            )
        return self.metric.compute()

    def reset(self) -> None:
        """Set the counts to zero."""
        super().reset()
        self.metric.reset()
        self._own_updates = 0

    def persistent(self, mode: bool = False) -> None:
        """Whether this rank's counts go into `state_dict()`."""
        self.metric.persistent(mode)

    def merge_state(self, incoming_state: Any) -> None:
        """Add the counts of another `TorchMetric`."""
        self.metric.merge_state(getattr(incoming_state, "metric", incoming_state))
