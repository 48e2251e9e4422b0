"""Per-class scores for Lightning, imported as `lightning` or as `pytorch_lightning`."""
# ruff: noqa: SLF001  (Lightning has no public way to read its loops)

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .._metrics.accumulator import Accumulator
from .._ranks import sync
from .._results.scores import USUAL, Scores
from .._schema.ambiguity import warn
from .._schema.checks import check_choice, check_flag, listed
from . import _loaders, _logged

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


class _Running(NamedTuple):
    """The counts of one dataloader, or of several that are zipped into one batch."""

    loaders: list[Any]
    metrics: dict[str, Any]


class PerClassCallback(_Callback):
    """Logs per-class scores each epoch, exactly, on any number of ranks.

    A step returns `(preds, target)`, or a dict that holds the arguments of `update` by name. For
    several heads it returns a dict of those under the accumulators' names. Keys are those of
    `to_dict` behind "val/", "test/" or "train/", then the accumulator's name if there are several.
    With several dataloaders they end in "/dataloader_idx_0" and so on, as Lightning's own do.

    Args:
        metric: A `PerClassMetrics` or `PerClassCurves`, or a dict of them by name. Each stage and
            dataloader gets an empty copy.
        names: The scores to log. An accumulator that has none of them logs its usual ones.
        per_class: False logs only averages and overall scores.
        prefix: Put between "val/" and the rest, to keep two callbacks apart.
        log_matrix: Also send the plot of the matrix to each TensorBoard logger.
        mask_padding: Leave out the samples that a distributed sampler repeats. Pass False if
            `padding_mask` does not know your sampler, and return your own mask.
        stages: Add "train" to count what `training_step` returns beside its loss.
        exclude: Classes to drop from the results, as `Scores.exclude` does. For several heads,
            a dict of them by name.
        keep_history: Keep every epoch's result, on the CPU.

    Attributes:
        scores: The last result under each key: "val", or such as "val/top5" and
            "val/dataloader_idx_0". Under a strategy that forks or spawns, only the ranks have it;
            the parent process has `trainer.callback_metrics`.
        history: With `keep_history`, the list of all results under each of those keys.
    """

    def __init__(
        self,
        metric: Accumulator[Any] | Mapping[str, Accumulator[Any]],
        *,
        names: Iterable[str] | str = USUAL,
        per_class: bool = True,
        prefix: str = "",
        log_matrix: bool = False,
        mask_padding: bool = True,
        stages: Iterable[str] | str = ("val", "test"),
        exclude: Any = None,
        keep_history: bool = False,
    ) -> None:
        self._templates = _named(metric)
        self._names, self._per_class, self._prefix = listed(names), per_class, prefix
        self._log_matrix, self._mask_padding = log_matrix, mask_padding
        stages = [stages] if isinstance(stages, str) else stages
        self._stages = [check_choice("stage", stage, ("train", "val", "test")) for stage in stages]
        if not isinstance(exclude, Mapping):
            exclude = dict.fromkeys(self._templates, _logged.reusable(exclude))
        self._exclude = {name: _logged.reusable(classes) for name, classes in exclude.items()}
        if unknown := self._exclude.keys() - self._templates.keys():
            raise ValueError(f"exclude has {unknown}; expected names from {list(self._templates)}.")
        self._keep_history = check_flag("keep_history", keep_history)
        self._running: dict[str, list[_Running]] = {}  # by stage
        self.scores: dict[str, Any] = {}
        self.history: dict[str, list[Any]] = {}

        empty = [self._result(name, each, sync=False) for name, each in self._empty().items()]
        _logged.check_names(empty, self._names)
        for result in empty:
            if log_matrix and isinstance(result, Scores):
                result.plot_matrix(max_classes=2)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_running": {}}  # it holds loaders, and each epoch starts it anew

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_template" in state:  # release 0.1
            state |= {"_templates": {"": state.pop("_template")}, "_stages": ["val", "test"]}
            state |= {"_exclude": {}, "_keep_history": False, "_running": {}, "history": {}}
        vars(self).update(state)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        """Refuse a set-up in which the logged values would be wrong."""
        others = [c for c in trainer.callbacks if isinstance(c, PerClassCallback) and c is not self]
        if any(self._starts() & other._starts() for other in others):
            raise ValueError(
                f"Two PerClassCallbacks have prefix={self._prefix!r}, so they would log under the "
                "same keys. Give each a prefix of its own, such as 'top1/' and 'top5/'."
            )
        synced = any(metric.sync_on_compute for metric in self._templates.values())
        if trainer.world_size > 1 and synced and not sync.is_running():
            raise RuntimeError(
                f"The Trainer has {trainer.world_size} ranks, but torch.distributed is not "
                "running, as on TPUs. Each rank would log its own share as the whole. Evaluate on "
                "one device."
            )
        self._running = {}

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        """Start from zero."""
        loop = trainer._evaluation_loop
        loaders = loop._combined_loader.flattened
        # A CombinedLoader may zip its loaders into one batch, which gives one result.
        self._start(
            trainer, _stage(trainer), [[x] for x in loaders] if loop._is_sequential else [loaders]
        )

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
        if running := self._running.get(_stage(trainer)):
            self._count(trainer, running[dataloader_idx], outputs, batch_idx)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """Sum over the ranks, once, and log."""
        for loaders, _ in self._running.get(_stage(trainer), []):
            _loaders.check_one_order(trainer, loaders)
        values = self._finish(trainer, pl_module, _stage(trainer))
        for outputs in trainer._evaluation_loop._logged_outputs:
            outputs.update(values)

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Count what the step returned beside its loss, unless it skipped the batch."""
        if "train" not in self._stages:
            return
        if "train" not in self._running:  # a resumed epoch has no hook at its start
            self._start(trainer, "train", [trainer.fit_loop._combined_loader.flattened])
            if batch_idx:
                warn(f"This epoch resumed at batch {batch_idx}. Its train/ scores cover the rest.")
        if outputs is not None and not (isinstance(outputs, Mapping) and not outputs):
            self._count(trainer, self._running["train"][0], outputs, batch_idx)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """Sum over the ranks, once, and log at the step of the epoch's last batch."""
        if values := self._finish(trainer, pl_module, "train"):
            step = max(0, trainer.fit_loop.epoch_loop._batches_that_stepped - 1)
            trainer._logger_connector.log_metrics(values | {"epoch": trainer.current_epoch}, step)

    def _empty(self) -> dict[str, Any]:
        metrics = {name: template.clone() for name, template in self._templates.items()}
        for metric in metrics.values():
            metric.reset()
        return metrics

    def _result(self, name: str, metric: Any, sync: bool | None = None) -> Any:
        return _logged.without(metric.compute(sync=sync), self._exclude.get(name))

    def _key_start(self, stage: str, name: str) -> str:
        return f"{stage}/{self._prefix}{name}{'/' * bool(name)}"

    def _starts(self) -> set[str]:
        return {self._key_start(stage, name) for stage in self._stages for name in self._templates}

    def _start(self, trainer: Any, stage: str, sources: list[list[Any]]) -> None:
        running = [_Running(loaders, self._empty()) for loaders in sources if stage in self._stages]
        mesh: Any = getattr(trainer.strategy, "device_mesh", None)
        if "data_parallel" in (getattr(mesh, "mesh_dim_names", None) or ()):
            for metric in (metric for each in running for metric in each.metrics.values()):
                # Tensor-parallel ranks see the same samples.
                metric.process_group = metric.process_group or mesh.get_group("data_parallel")
        self._running[stage] = running

    def _count(self, trainer: Any, running: _Running, outputs: Any, index: int) -> None:
        grouped = {name for name, metric in running.metrics.items() if metric._options.num_groups}
        for name, metric in running.metrics.items():
            own = bool(name) and isinstance(outputs, Mapping) and name in outputs
            if own and outputs[name] is None:  # this batch has nothing for that head
                continue
            arguments = _arguments(outputs[name] if own else outputs, name)
            if grouped and name not in grouped:
                arguments.pop("group", None)
            if self._mask_padding and trainer.world_size > 1:
                arguments = _loaders.without_padding(arguments, running.loaders, index)
            metric.update(**arguments)

    def _finish(self, trainer: Any, module: Any, stage: str) -> dict[str, Any]:
        """Keep the results, and give their values to monitors.

        `self.log` would build a metric object for each key, which takes seconds with 1,000 classes.
        """
        running = self._running.pop(stage, [])
        values: dict[str, float] = {}
        for index, (_, metrics) in enumerate(running):
            end = f"/dataloader_idx_{index}" if len(running) > 1 else ""
            for name, metric in metrics.items():
                result, start = self._result(name, metric), self._key_start(stage, name)
                if trainer.sanity_checking:  # it has shown that counting works, and is no result
                    continue
                key = f"{stage}{'/' * bool(name)}{name}{end}"
                self.scores[key] = result
                if self._keep_history:
                    self.history.setdefault(key, []).append(result.to("cpu"))
                logged = _logged.values(result, self._names, start, self._per_class)
                values |= {key + end: value for key, value in logged.items()}
                if self._log_matrix and trainer.is_global_zero and isinstance(result, Scores):
                    _log_matrix(trainer, f"{start}matrix{end}", result)
        dtype = torch.promote_types(torch.get_default_dtype(), torch.float32)
        row = torch.tensor(list(values.values()), dtype=dtype, device=module.device)
        tensors = dict(zip(values, row.unbind(), strict=True))
        if tensors:
            trainer.callback_metrics.update(tensors)
        return tensors


def _named(given: Any) -> dict[str, Accumulator[Any]]:
    """The accumulators by name. A single one has the name ""."""
    named = dict(given) if isinstance(given, Mapping) else {"": given}
    for metric in named.values() or [None]:
        if not isinstance(metric, Accumulator):
            raise TypeError(
                f"metric is {type(metric).__name__}; expected a PerClassMetrics, a PerClassCurves "
                "or a dict of them."
            )
    for name in named if isinstance(given, Mapping) else ():
        plain = isinstance(name, str) and re.fullmatch(r"[\w-]+", name, re.ASCII)
        if not plain or name in (*_ARGUMENTS, "loss"):
            raise ValueError(
                f"An accumulator is named {name!r}; expected ASCII letters, digits, _ and -, which "
                "all loggers take, and not 'loss' or an argument of update."
            )
    return named


def _stage(trainer: Any) -> str:
    return "test" if trainer.testing else "val"


def _arguments(outputs: Any, name: str) -> dict[str, Any]:
    if isinstance(outputs, Mapping) and "preds" in outputs and "target" in outputs:
        return {key: outputs[key] for key in _ARGUMENTS if outputs.get(key) is not None}
    if isinstance(outputs, tuple | list) and len(outputs) == 2:
        return {"preds": outputs[0], "target": outputs[1]}
    given = f"the keys {list(outputs)}" if isinstance(outputs, Mapping) else type(outputs).__name__
    heads = f", for all heads or under {name!r}" * bool(name)
    raise TypeError(
        f"The step returned {given}; PerClassCallback expects (preds, target), or a dict with "
        f"'preds' and 'target'{heads}. In training_step, put them into a dict beside 'loss'."
    )


def _log_matrix(trainer: Any, key: str, scores: Scores) -> None:
    for logger in trainer.loggers:
        if hasattr(logger.experiment, "add_figure"):
            logger.experiment.add_figure(key, scores.plot_matrix(), trainer.global_step)
