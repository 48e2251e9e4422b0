"""What the callback needs of Lightning's inner workings: its loaders, and when it reads a log."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from .._ranks import padding
from .._schema.checks import explaining, unwrap

OWN_MASK = "pass mask_padding=False and return a mask."


def loaders_of_evaluation(trainer: Any) -> list[list[Any]]:
    """The loaders behind each result. A CombinedLoader may zip several into one batch."""
    # The public `val_dataloaders` does not tell whether they are zipped, and after `fit` it
    # still gives the loaders of `fit` to `validate`.
    loop = trainer._evaluation_loop
    loaders = loop._combined_loader.flattened
    return [[loader] for loader in loaders] if loop._is_sequential else [loaders]


def real_rows(loaders: list[Any], batch_index: int, resumed_at: int) -> list[Tensor]:
    """For each loader, which rows of its batch are no padding."""
    masks, cycles = [], len(loaders) > 1
    for loader in loaders:
        # In a resumed epoch Lightning counts on, while a loader without a state starts over.
        # So may zipped loaders, where they differ in length.
        position = batch_index if hasattr(loader, "load_state_dict") else batch_index - resumed_at
        with explaining(after=f" With PerClassCallback, {OWN_MASK}"):
            masks.append(padding.real_rows(loader, position % len(loader) if cycles else position))
    return masks


def check_one_order(trainer: Any, loaders: list[Any]) -> None:
    """Lightning shares out a custom sampler's order, which each rank draws for itself."""
    for loader in loaders:
        if (inner := padding.wrapped_sampler(loader)) is not None:
            drawn = padding.sampler_of(loader).dataset
            order = [unwrap(drawn[position]) for position in range(len(drawn))]
            digest = zlib.crc32(repr(order).encode())
            own = torch.tensor(digest, device=trainer.strategy.root_device)
            if (trainer.strategy.all_gather(own) != digest).any():
                raise ValueError(
                    f"The ranks drew different orders from their {type(inner).__name__}, so "
                    "samples were repeated and missed. Use a Subset in its place, or seed it alike "
                    "on all ranks. If it already shares the samples among the ranks, "
                    "pass use_distributed_sampler=False to the Trainer."
                )


# Values for `log_pending` that are summed over the ranks already, or not yet known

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


def log_pending(module: Any, keys: Iterable[str], values: Values) -> None:
    """Log the keys for the epoch. Lightning calls `values` on every rank once it needs them."""
    for key in keys:
        # Without a `metric_attribute`, Lightning would look for the metric in the module.
        module.log(key, _Pending(values, key), on_step=False, on_epoch=True, metric_attribute=key)
