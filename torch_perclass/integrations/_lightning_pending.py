"""Values for Lightning's `log` that are summed over the ranks already, or not yet known."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import Tensor
from torchmetrics import Metric

Values = Callable[[], Mapping[str, Tensor]]


class _Pending(Metric):
    """Lightning asks a metric for its value when the loader ends, and never reduces it again."""

    def __init__(self, values: Values, key: str) -> None:
        super().__init__()
        self._values, self._key = values, key
        self.update()  # or torchmetrics would warn in compute

    def update(self) -> None:
        pass

    def compute(self) -> Tensor:
        return self._values()[self._key]

    def reset(self) -> None:
        super().reset()
        self._values = dict  # Lightning keeps this object, which must not keep the counts alive


def log(module: Any, keys: Iterable[str], values: Values) -> None:
    """Log the keys for the epoch. Lightning calls `values` on every rank once it needs them."""
    for key in keys:
        # Without a `metric_attribute`, Lightning would look for the metric in the module.
        module.log(key, _Pending(values, key), on_step=False, on_epoch=True, metric_attribute=key)
