"""Per-class scores for Lightning, imported as `lightning` or as `pytorch_lightning`."""

from __future__ import annotations

import importlib.util
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._base.accumulator import Accumulator
from .._calls import steps
from .._confusion.scores import Scores
from .._ranks import sync
from .._ranks.padding import sample_index
from .._schema.checks import check_choice, check_flag, explaining, warn
from .._schema.faults import InvalidInputError
from .._storage import old_releases
from . import _logged

__all__ = ["PerClassCallback"]


_PACKAGES = [
    importlib.import_module(package)
    for package in ("lightning.pytorch", "pytorch_lightning")
    if importlib.util.find_spec(package.partition(".")[0])
]
if not _PACKAGES:
    raise ImportError(
        "PerClassCallback needs Lightning: install torch_perclass with its [lightning] extra, or "
        "run `pip install lightning`."
    )

# It needs torchmetrics, which comes with Lightning.
from . import _lightning_internals as internals  # noqa: E402

if TYPE_CHECKING:
    from lightning.pytorch import Callback as _Callback
else:  # the two packages have a Callback class each, and a Trainer takes only its own
    _Callback = type("_Callback", tuple(package.Callback for package in _PACKAGES), {})


@dataclass
class _Pass:
    """One pass over a dataloader, or over several that are zipped into one batch."""

    stage: str
    loaders: list[Any]
    metrics: dict[str, Any]
    suffix: str  # that Lightning puts behind this pass's keys
    resumed_at: int  # Lightning's index of its first batch
    num_batches: int = 0
    has_outputs: bool = False
    is_logged: bool = False
    values: dict[str, Tensor] | None = None  # once it has ended
    is_empty: bool = True  # on all ranks, once it has ended


class PerClassCallback(_Callback):
    """Logs per-class scores each epoch, exactly, on any number of ranks.

    A step returns `(preds, target)`, a dict that holds the arguments of `update` by name, or None
    to skip the batch. For several heads it returns a dict of those under the accumulators' names.

    Keys are those of `to_dict` behind "val/", "test/" or "train/", then the accumulator's name if
    there are several. With several dataloaders they end in "/dataloader_idx_0" and so on, as
    Lightning's own do, and a `PerClassSamples` needs a `num_samples` that covers the longest.

    It puts nothing into checkpoints, and warns of what a resume from the middle of an epoch does.
    The training scores of that epoch cover only the batches since the resume. With a stateful
    loader, Lightning 2.2 numbers those one too low, so the sampler's padding is counted in that
    epoch. After a checkpoint that was saved during a validation, or in 2.2 at its end, Lightning
    runs only a part of the first validation.

    Args:
        metric: A `PerClassMetrics`, `PerClassCurves` or `PerClassSamples`, or a dict of them by
            name. Each stage and dataloader gets an empty copy. A `PerClassSamples` logs its
            `scores()`. In validation and tests it gets its index from the loader, unless the
            step returns an "index". Of a sample that is drawn several times, it keeps the row with
            the largest margin.
        names: The scores to log, as for `to_dict`, such as "f1" or "recall/cat". With None, or
            if it has none of them, an accumulator logs its usual ones.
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
        names: Iterable[str] | str | None = None,
        per_class: bool = True,
        prefix: str = "",
        log_matrix: bool = False,
        mask_padding: bool = True,
        stages: Iterable[str] | str = ("val", "test"),
        exclude: Any = None,
        keep_history: bool = False,
    ) -> None:
        self._templates = steps.named(metric)
        if odd := [name for name in self._templates if re.search(r"[^\w-]", name, re.ASCII)]:
            raise ValueError(
                f"An accumulator is named {odd[0]!r}; expected ASCII letters, digits, _ and -, "
                "which all loggers take."
            )
        self._names, self._per_class, self._prefix = _logged.chosen(names), per_class, prefix
        self._log_matrix, self._mask_padding = log_matrix, mask_padding
        stages = [stages] if isinstance(stages, str) else stages
        self._stages = [check_choice("stage", stage, ("train", "val", "test")) for stage in stages]
        if not isinstance(exclude, Mapping):
            exclude = dict.fromkeys(self._templates, _logged.reusable(exclude))
        self._exclude = {name: _logged.reusable(classes) for name, classes in exclude.items()}
        if unknown := self._exclude.keys() - self._templates.keys():
            raise ValueError(f"exclude has {unknown}; expected names from {list(self._templates)}.")
        self._keep_history = check_flag("keep_history", keep_history)
        self._running: dict[str, list[_Pass]] = {}  # by stage
        self.scores: dict[str, Any] = {}
        self.history: dict[str, list[Any]] = {}

        copies = {name: steps.empty_copy(each) for name, each in self._templates.items()}
        empty = [_logged.scored(self._empty_result(*pair)) for pair in copies.items()]
        _logged.check_names(empty, self._names)
        for result in empty:
            if log_matrix and isinstance(result, Scores):
                result.plot_matrix(max_classes=2)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_running": {}}  # it holds loaders, and each epoch starts it anew

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(old_releases.callback_state(state))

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
        self._start(trainer, _stage(trainer), internals.loaders_of_evaluation(trainer))

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        """With several loaders, announce each one's keys while it runs."""
        # Keys that are logged after the epoch would go into the results of every loader.
        stage = _stage(trainer)
        passes = self._running.get(stage, [])
        if len(passes) < 2 or passes[dataloader_idx].is_logged or trainer.sanity_checking:
            return
        current = passes[dataloader_idx]
        keys: list[str] = []
        for name, metric in current.metrics.items():
            keys += self._values(stage, name, self._empty_result(name, metric))
        so_far = passes[: dataloader_idx + 1]
        internals.log_pending(pl_module, keys, partial(self._end_in_order, trainer, so_far))
        current.is_logged = True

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
        if passes := self._running.get(_stage(trainer)):
            self._count(trainer, passes[dataloader_idx], outputs, batch_idx)

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """Sum over the ranks, once, and log."""
        stage = _stage(trainer)
        passes = self._running.pop(stage, [])
        for each in passes:
            internals.check_one_order(trainer, each.loaders)
        if trainer.sanity_checking:  # it shows that counting works, and is no result
            for each in passes:
                for metric in each.metrics.values():
                    _compute(metric, is_trial=True)
            return
        self._finish(trainer, pl_module, passes)
        # Only a resumed fit validates before it has trained.
        if trainer.state.fn == "fit" and "train" not in self._running:
            _warn_if_cut_short(passes, trainer.num_val_batches)
        else:
            _check_outputs(stage, passes)

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_start = on_validation_batch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Count what the step returned beside its loss."""
        if "train" not in self._running:  # a resumed epoch has no hook at its start
            loaders = _PACKAGES[0].utilities.CombinedLoader(trainer.train_dataloader).flattened
            self._start(trainer, "train", [loaders], resumed_at=batch_idx)
            if batch_idx and "train" in self._stages:
                warn(
                    f"This epoch resumed at batch {batch_idx}, so its train/ scores cover only the "
                    "batches since then. Those of the next epoch are whole."
                )
        for each in self._running["train"]:
            self._count(trainer, each, outputs, batch_idx)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """Sum over the ranks, once, and log."""
        passes = self._running.pop("train", [])
        self._finish(trainer, pl_module, passes)
        _check_outputs("train", [each for each in passes if not each.resumed_at])

    def _empty_result(self, name: str, metric: Any) -> Any:
        return _logged.without(metric.compute(sync=False), self._exclude.get(name))

    def _values(self, stage: str, name: str, result: Any) -> dict[str, float]:
        start = self._key_start(stage, name)
        return _logged.values(_logged.scored(result), self._names, start, self._per_class)

    def _key_start(self, stage: str, name: str) -> str:
        return f"{stage}/{self._prefix}{name}/" if name else f"{stage}/{self._prefix}"

    def _starts(self) -> set[str]:
        return {self._key_start(stage, name) for stage in self._stages for name in self._templates}

    def _start(
        self, trainer: Any, stage: str, sources: list[list[Any]], resumed_at: int = 0
    ) -> None:
        self._running[stage] = []
        if stage not in self._stages:
            return
        mesh: Any = getattr(trainer.strategy, "device_mesh", None)
        for index, loaders in enumerate(sources):
            metrics = {name: steps.empty_copy(x, loaders) for name, x in self._templates.items()}
            if "data_parallel" in (getattr(mesh, "mesh_dim_names", None) or ()):
                for metric in metrics.values():  # tensor-parallel ranks see the same samples
                    metric.process_group = metric.process_group or mesh.get_group("data_parallel")
            suffix = f"/dataloader_idx_{index}" if len(sources) > 1 else ""
            self._running[stage].append(_Pass(stage, loaders, metrics, suffix, resumed_at))

    def _count(self, trainer: Any, current: _Pass, outputs: Any, batch_idx: int) -> None:
        current.num_batches = batch_idx + 1
        if steps.is_skipped(outputs):
            return
        current.has_outputs = True
        real_rows = []
        if self._mask_padding and trainer.world_size > 1:
            real_rows = internals.real_rows(current.loaders, batch_idx, current.resumed_at)
        index = partial(_index, trainer, current, batch_idx)
        source = steps.Source(index, real_rows, f"; or {internals.OWN_MASK}")
        steps.count(list(current.metrics.items()), outputs, source)

    def _finish(self, trainer: Any, module: Any, passes: list[_Pass]) -> None:
        """End the passes that are still open, and log those that are not logged yet."""
        for each in passes:
            values = self._end(trainer, each)
            if len(passes) == 1:
                internals.log_pending(module, values, partial(self._end, trainer, each))
            elif not each.is_logged:  # it had no batch on this rank, but monitors need its keys
                trainer.callback_metrics.update({k + each.suffix: v for k, v in values.items()})

    def _end_in_order(self, trainer: Any, passes: list[_Pass]) -> dict[str, Tensor]:
        """The last pass's values. A rank must first join the sums of any that gave it no batch."""
        return [self._end(trainer, each) for each in passes][-1]

    def _end(self, trainer: Any, ended: _Pass) -> dict[str, Tensor]:
        """The values to log. The first call sums over the ranks and keeps the results."""
        if ended.values is not None:
            return ended.values
        stage, values = ended.stage, dict[str, float]()
        for name, metric in ended.metrics.items():
            whole = _compute(metric, _is_trial(trainer, stage))
            result = _logged.without(whole, self._exclude.get(name))
            key = (f"{stage}/{name}" if name else stage) + ended.suffix
            self.scores[key] = result
            if self._keep_history:
                self.history.setdefault(key, []).append(result.to("cpu"))
            values |= self._values(stage, name, result)
            ended.is_empty = ended.is_empty and not result.num_samples
            scores = _logged.scored(result)
            if self._log_matrix and trainer.is_global_zero and isinstance(scores, Scores):
                _log_matrix(trainer, f"{self._key_start(stage, name)}matrix{ended.suffix}", scores)
        device = trainer.lightning_module.device
        row = torch.tensor(list(values.values()), dtype=_logged.usual_float(), device=device)
        ended.values = dict(zip(values, row.unbind(), strict=True))
        return ended.values


def _warn_if_cut_short(passes: list[_Pass], planned: list[float]) -> None:
    """Lightning skips as many batches as a checkpoint's validation had run, and their counts."""
    if len(passes) == 1:
        planned = [min(planned)]  # zipped loaders may end with the shortest
    seen = sum(each.num_batches for each in passes)
    if passes and seen < sum(planned) < math.inf:
        warn(
            f"After the resume, Lightning ran only {seen} of the {sum(planned)} validation "
            "batches, so these val/ scores cover only a part of the samples. The next validation "
            "is whole. To avoid this, resume from a checkpoint that was saved after an epoch."
        )


def _is_trial(trainer: Any, stage: str) -> bool:
    """Whether the run is only a try with a batch or a few. All ranks must give the same answer."""
    limit = getattr(trainer, f"limit_{stage}_batches")  # `overfit_batches` sets it too
    return bool(trainer.fast_dev_run) or (isinstance(limit, int) and limit == 1)  # 1.0 means all


def _compute(metric: Accumulator[Any], is_trial: bool) -> Any:
    """A trial raises for invalid samples only: its batches may have an unclear shape by chance."""
    try:
        return metric.compute()
    except InvalidInputError as error:
        if not is_trial or error.scores is None or error.scores.num_invalid:
            raise
        return error.scores


def _check_outputs(stage: str, passes: list[_Pass]) -> None:
    """A step may skip some batches, but not all of a whole epoch."""
    had_batches = any(each.num_batches for each in passes)
    if had_batches and all(each.is_empty and not each.has_outputs for each in passes):
        raise ValueError(
            f"Every {stage} step returned None, so PerClassCallback counted nothing. Return the "
            f"predictions and the target, or leave {stage!r} out of its stages."
        )


def _stage(trainer: Any) -> str:
    return "test" if trainer.testing else "val"


def _index(trainer: Any, current: _Pass, batch_idx: int) -> Tensor:
    """The loader's index, for a step that returns none."""
    # After a resume, a training loader may draw its order before Lightning sets its epoch.
    if trainer.training or len(current.loaders) > 1:
        raise ValueError(
            "PerClassCallback cannot know which samples a batch holds in training, or if loaders "
            "are zipped. Have the data set return each sample's index, and return that from the "
            "step in a dict, as 'index'."
        )
    fix = "With PerClassCallback, return the index from the step in a dict, as 'index'."
    with explaining(after=f"\n{fix}"):
        return sample_index(current.loaders[0], batch_idx)


def _log_matrix(trainer: Any, key: str, scores: Scores) -> None:
    for logger in trainer.loggers:
        if hasattr(logger.experiment, "add_figure"):
            logger.experiment.add_figure(key, scores.plot_matrix(), trainer.global_step)
