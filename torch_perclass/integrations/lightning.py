"""Per-class scores for Lightning, imported as `lightning` or as `pytorch_lightning`."""

from __future__ import annotations

import importlib.util
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from torch.utils._pytree import tree_leaves

from .._counting.inputs import as_tensor
from .._metrics.per_class_metrics import PerClassMetrics
from .._ranks.padding import padding_mask
from .._results.scores import USUAL, Scores
from .._schema.checks import listed

__all__ = ["PerClassCallback"]


def _callback_classes() -> tuple[type, ...]:
    """The two packages have a Callback class each, and a Trainer takes only its own."""
    found = []
    for package in ("lightning.pytorch", "pytorch_lightning"):
        if importlib.util.find_spec(package.partition(".")[0]):
            found.append(importlib.import_module(package).Callback)
    if not found:
        raise ImportError(
            "PerClassCallback needs Lightning: install torch_perclass with its [lightning] "
            "extra, or run `pip install lightning`."
        )
    return tuple(found)


if TYPE_CHECKING:
    from lightning.pytorch import Callback as _Callback
else:
    _Callback = type("_Callback", _callback_classes(), {})

_ARGUMENTS = ("preds", "target", "mask", "sample_weight", "group")


class PerClassCallback(_Callback):
    """Logs per-class scores each validation and test epoch, exactly, on any number of ranks.

    `validation_step` and `test_step` return `(preds, target)`, or a dict that holds the
    arguments of `update` by name. Keys are those of `Scores.to_dict` behind "val/" or "test/",
    and with several dataloaders end in "/dataloader_idx_0" and so on, as Lightning's own do.

    Args:
        metric: The options to count with. Each dataloader gets an empty copy of it.
        names: The scores to log, as for `Scores.to_dict`.
        per_class: False logs only averages and overall scores.
        prefix: Put between "val/" and the rest, to keep two callbacks apart.
        log_matrix: Also send the plot of the matrix to each TensorBoard logger.
        mask_padding: Leave out the samples that a distributed sampler repeats. Pass False if
            `padding_mask` does not know your sampler, and return your own mask.

    Attributes:
        scores: The last result of each stage: `scores["val"]`, `scores["test"]`, and with
            several dataloaders `scores["val/dataloader_idx_0"]`.
    """

    def __init__(
        self,
        metric: PerClassMetrics,
        *,
        names: Iterable[str] | str = USUAL,
        per_class: bool = True,
        prefix: str = "",
        log_matrix: bool = False,
        mask_padding: bool = True,
    ) -> None:
        if not isinstance(metric, PerClassMetrics):
            raise TypeError(f"metric is {type(metric).__name__}; expected a PerClassMetrics.")
        self._template = metric
        self._names, self._per_class, self._prefix = listed(names), per_class, prefix
        self._log_matrix, self._mask_padding = log_matrix, mask_padding
        self._running: list[tuple[Any, PerClassMetrics]] = []  # a dataloader and its counts
        self.scores: dict[str, Scores] = {}
        # What cannot be logged fails now, not after an epoch of training.
        empty = self._new_metric().compute(sync=False)
        empty.to_dict(self._names, per_class=False)
        if log_matrix:
            empty.plot_matrix(max_classes=2)

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        """Start from zero."""
        loaders = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
        # A CombinedLoader may instead zip its loaders into one batch, which gives one result.
        in_turn = getattr(trainer._evaluation_loop, "_is_sequential", True)  # noqa: SLF001
        loaders = tree_leaves(loaders) if in_turn else [loaders]
        self._running = [(loader, self._new_metric()) for loader in loaders]

    def on_validation_batch_end(
        self,
        trainer: Any,
        pl_module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        """Count what the step returned."""
        loader, metric = self._running[dataloader_idx]
        arguments = _arguments(outputs)
        if self._mask_padding and trainer.world_size > 1:
            arguments = _without_padding(arguments, loader, batch_idx)
        metric.update(**arguments)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """Sum over the ranks, once, and log."""
        running, self._running = self._running, []
        stage = "test" if trainer.testing else "val"
        for index, (_, metric) in enumerate(running):
            scores = metric.compute()
            if trainer.sanity_checking:  # it has shown that counting works, and is no result
                continue
            start = f"{stage}/{self._prefix}"
            end = f"/dataloader_idx_{index}" if len(running) > 1 else ""
            self.scores[stage + end] = scores
            values = scores.to_dict(self._names, prefix=start, per_class=self._per_class)
            _log(trainer, pl_module, {key + end: value for key, value in values.items()})
            for logger in trainer.loggers if self._log_matrix and trainer.is_global_zero else []:
                if hasattr(logger.experiment, "add_figure"):
                    figure = scores.plot_matrix()
                    logger.experiment.add_figure(f"{start}matrix{end}", figure, trainer.global_step)

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def _new_metric(self) -> PerClassMetrics:
        metric = self._template.clone()
        metric.reset()
        return metric


def _arguments(outputs: Any) -> dict[str, Any]:
    if isinstance(outputs, Mapping) and "preds" in outputs and "target" in outputs:
        return {name: outputs[name] for name in _ARGUMENTS if outputs.get(name) is not None}
    if isinstance(outputs, tuple | list) and len(outputs) == 2:
        return {"preds": outputs[0], "target": outputs[1]}
    given = f"the keys {list(outputs)}" if isinstance(outputs, Mapping) else type(outputs).__name__
    raise TypeError(
        f"The step returned {given}; PerClassCallback expects (preds, target), or a dict with "
        "'preds' and 'target'. Return them from validation_step and test_step."
    )


def _without_padding(arguments: dict[str, Any], loader: Any, batch_index: int) -> dict[str, Any]:
    """Padding comes last in a batch, so cutting it off needs no mask on the device."""
    real = padding_mask(loader, batch_index)
    if real.all():
        return arguments
    if real.ndim == 0:  # the loader does not batch, so the whole item is padding
        return arguments | {"mask": real}
    tensors = {name: as_tensor(name, value) for name, value in arguments.items()}
    for name in ("preds", "target"):
        if tensors[name].shape[:1] != real.shape:
            raise ValueError(
                f"The step returned {name} of shape {tuple(tensors[name].shape)} for a batch of "
                f"{len(real)} rows, some of them padding. Keep the batch as the first axis, "
                "unflattened; or pass mask_padding=False and return a mask."
            )
    return {name: x[: int(real.sum())] if x.ndim else x for name, x in tensors.items()}


def _log(trainer: Any, module: Any, values: dict[str, float]) -> None:
    # The values are the same on all ranks, so Lightning's advice to sync them is wrong here. It
    # gives that advice when a logged value is first read, so that is done here, quietly.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"It is recommended to use `self\.log\('(val|test)/")
        module.log_dict(values, add_dataloader_idx=False)
        _ = trainer.callback_metrics
