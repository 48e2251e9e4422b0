"""Per-class scores for Lightning, imported as `lightning` or as `pytorch_lightning`."""
# ruff: noqa: SLF001  (Lightning has no public way to read its loops)

from __future__ import annotations

import importlib.util
import zlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._counting.tensors import as_tensor
from .._metrics.per_class_metrics import PerClassMetrics
from .._ranks import padding, sync
from .._results.scores import USUAL, Scores
from .._schema.ambiguity import warn
from .._schema.checks import listed, unwrap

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
            several dataloaders `scores["val/dataloader_idx_0"]`. Under a strategy that forks or
            spawns, only the ranks have it; the parent process has `trainer.callback_metrics`.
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
        self._running: list[tuple[list[Any], PerClassMetrics]] = []  # loaders and their counts
        self.scores: dict[str, Scores] = {}
        # What cannot be logged fails now, not after an epoch of training.
        empty = self._new_metric().compute(sync=False)
        empty.to_dict(self._names, per_class=False)
        if log_matrix:
            empty.plot_matrix(max_classes=2)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        """Refuse a set-up in which the logged values would be wrong."""
        prefixes = [c._prefix for c in trainer.callbacks if isinstance(c, PerClassCallback)]
        if prefixes.count(self._prefix) > 1:
            raise ValueError(
                f"Two PerClassCallbacks have prefix={self._prefix!r}, so they would log under the "
                "same keys. Give each a prefix of its own, such as 'top1/' and 'top5/'."
            )
        if trainer.world_size > 1 and self._template.sync_on_compute and not sync.is_running():
            raise RuntimeError(
                f"The Trainer has {trainer.world_size} ranks, but torch.distributed is not "
                "running, as on TPUs. Each rank would log its own share as the whole. Evaluate on "
                "one device."
            )

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        """Start from zero."""
        loop = trainer._evaluation_loop
        loaders = loop._combined_loader.flattened
        # A CombinedLoader may zip its loaders into one batch, which gives one result.
        sources = [[loader] for loader in loaders] if loop._is_sequential else [loaders]
        self._running = [(source, self._new_metric()) for source in sources]
        mesh = getattr(trainer.strategy, "device_mesh", None)
        if "data_parallel" in (getattr(mesh, "mesh_dim_names", None) or ()):
            for _, metric in self._running:  # tensor-parallel ranks see the same samples
                metric.process_group = metric.process_group or mesh.get_group("data_parallel")  # type: ignore[union-attr]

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
        loaders, metric = self._running[dataloader_idx]
        arguments = _arguments(outputs)
        if self._mask_padding and trainer.world_size > 1:
            arguments = _without_padding(arguments, loaders, batch_idx)
        metric.update(**arguments)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """Sum over the ranks, once, and log."""
        running, self._running = self._running, []
        stage = "test" if trainer.testing else "val"
        for index, (loaders, metric) in enumerate(running):
            _check_one_order(trainer, loaders)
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


def _without_padding(arguments: dict[str, Any], loaders: list[Any], index: int) -> dict[str, Any]:
    """Padding comes last in a batch, so cutting it off needs no mask on the device."""
    otherwise = "pass mask_padding=False and return a mask."
    try:  # zipped loaders may start over, where they differ in length
        masks = [
            padding.real_rows(x, index % len(x) if len(loaders) > 1 else index) for x in loaders
        ]
    except (ValueError, TypeError) as error:
        raise type(error)(f"{error} With PerClassCallback, {otherwise}") from None
    if all(mask.all() for mask in masks):
        return arguments
    if all(mask.ndim == 0 and not mask for mask in masks):  # unbatched, so all of it is padding
        return arguments | {"mask": masks[0]}
    tensors = {name: as_tensor(name, value) for name, value in arguments.items()}
    preds, target = tensors["preds"].shape, tensors["target"].shape
    real = {int(mask.sum()) for mask in masks if mask.shape == preds[:1] == target[:1]}
    if len(real) != 1:
        raise ValueError(
            f"The step returned preds shaped {tuple(preds)} and a target shaped {tuple(target)} "
            f"for a batch of {' and '.join(str(mask.numel()) for mask in masks)} rows, and it is "
            "not clear which are padding. Keep one batch as the first axis, unflattened; or "
            + otherwise
        )
    return {name: x[: min(real)] if x.ndim else x for name, x in tensors.items()}


def _check_one_order(trainer: Any, loaders: list[Any]) -> None:
    """Lightning shares out a custom sampler's order, which each rank draws for itself."""
    for loader in loaders:
        if (inner := padding.wrapped_sampler(loader)) is not None:
            order = (loader.batch_sampler or loader).sampler.dataset._sampler_list
            digest = zlib.crc32(repr([unwrap(index) for index in order or ()]).encode())
            digests = trainer.strategy.all_gather(
                torch.tensor(digest, device=trainer.strategy.root_device)
            )
            if (digests != digest).any():
                warn(
                    f"The ranks drew different orders from their {type(inner).__name__}, so "
                    "samples were repeated and missed. Use a Subset in its place, or seed it alike "
                    "on all ranks. If it already shares the samples among the ranks, "
                    "pass use_distributed_sampler=False to the Trainer."
                )


def _log(trainer: Any, module: Any, values: dict[str, float]) -> None:
    """Put the values where `self.log` would: for monitors, loggers and the result of `validate`.

    `self.log` builds a metric object for each key, which takes seconds with 1,000 classes.
    """
    dtype = torch.promote_types(torch.get_default_dtype(), torch.float32)
    row = torch.tensor(list(values.values()), dtype=dtype, device=module.device)
    tensors: dict[str, Tensor] = dict(zip(values, row.unbind(), strict=True))
    trainer.callback_metrics.update(tensors)
    for outputs in trainer._evaluation_loop._logged_outputs:
        outputs.update(tensors)
