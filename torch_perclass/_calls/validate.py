"""A whole pass of a model over a loader, with each sample counted once on any number of ranks."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.data import Dataset, IterableDataset

from .._base.accumulator import Accumulator, R
from .._inputs.tensors import as_tensor, as_tensor_or_text
from .._ranks import padding
from .._ranks import sync as ranks
from .._schema.backend import copy_to
from .._schema.checks import check_flag, explaining
from .._schema.frames import check_in_order
from . import steps

if TYPE_CHECKING:
    from .._schema.annotations import Data, Device


@overload
def validate(
    model: nn.Module,
    loader: Iterable[Any],
    metric: Accumulator[R],
    *,
    step: Callable[[Any], Any] | None = None,
    group: Data | None = None,
    device: Device | None = None,
    sync: bool | None = None,
    progress: bool = True,
) -> R: ...
@overload
def validate(
    model: nn.Module,
    loader: Iterable[Any],
    metric: Sequence[Accumulator[Any]],
    *,
    step: Callable[[Any], Any] | None = None,
    group: Data | None = None,
    device: Device | None = None,
    sync: bool | None = None,
    progress: bool = True,
) -> list[Any]: ...
@overload
def validate(
    model: nn.Module,
    loader: Iterable[Any],
    metric: Mapping[str, Accumulator[Any]],
    *,
    step: Callable[[Any], Any] | None = None,
    group: Data | None = None,
    device: Device | None = None,
    sync: bool | None = None,
    progress: bool = True,
) -> dict[str, Any]: ...
def validate(
    model: nn.Module,
    loader: Iterable[Any],
    metric: Any,
    *,
    step: Callable[[Any], Any] | None = None,
    group: Data | None = None,
    device: Device | None = None,
    sync: bool | None = None,
    progress: bool = True,
) -> Any:
    """Run a model over a loader and return the metric's result, without the sampler's padding.

    The model runs in eval mode and without gradients. Afterwards each of its modules has the mode
    that it had before. On several ranks, all of them must call this.

    >>> import torch
    >>> from torch.utils.data import DataLoader, TensorDataset
    >>> data = TensorDataset(torch.tensor([[2.0, 1], [0, 3], [1, 2]]), torch.tensor([0, 0, 1]))
    >>> validate(torch.nn.Identity(), DataLoader(data, 2), PerClassMetrics(2)).recall.tolist()
    [0.5, 1.0]

    Args:
        model: The module to run.
        loader: A `DataLoader`, which may be inside `tqdm`, or any other iterable of batches. A
            batch is `(inputs, target)`.
        metric: A `PerClassMetrics`, `PerClassCurves` or `PerClassSamples`. A list or a dict of them
            gives a list or a dict of results. They do not change, since empty copies count.
        step: For other batches or outputs. It takes the batch, which is on the device, and returns
            `(preds, target)`, a dict that holds the arguments of `update` by name, or None to skip
            the batch. For several heads it returns a dict of those under the metrics' names.
            Its rows must be those of the batch, in their order.
        group: The group of each sample of the data set, in its order, for the metrics that have
            `num_groups` or `group_names`.
        device: Where the batch's tensors go. None is the device of the model's first parameter.
        sync: None sums over the ranks if the loader is sharded among them, and else refuses. True
            says that each rank has a part of its own. False gives what this rank's loader holds,
            as a metric with `sync_on_compute=False` does.
        progress: Whether rank 0 shows a progress bar, on a terminal or in a notebook.

    Raises:
        ValueError: If the loader drops samples, or some might be counted twice.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"model is {type(model).__name__}; expected an nn.Module, so that it can be put into "
            "eval mode. Pass the module itself, and call it in your own way with step=."
        )
    given, loader = loader, _without_bar(loader)
    progress = check_flag("progress", progress) and given is loader
    _check_loader(loader)
    is_sharded = (padding.num_shards(loader) or 1) > 1
    metrics = [(name, _copy_for(loader, each, sync)) for name, each in _with_names(metric)]
    group_at = None if group is None else _groups_by_index(group, loader, metrics)
    device = _device_of(model) if device is None else torch.device(device)
    step = partial(_usual_step, model) if step is None else step

    returned = []
    with _in_eval_mode(model), torch.no_grad(), _shown(given, progress) as batches:
        for number, batch in enumerate(batches):
            outputs = step(batch if device is None else _moved(batch, device))
            returned.append(not steps.is_skipped(outputs))
            if returned[-1]:
                real_rows = [padding.real_rows(loader, number)] if is_sharded else []
                source = steps.Source(partial(_index, loader, number), real_rows, group_at=group_at)
                steps.count(metrics, outputs, source)
                steps.check_keys(outputs, [name for name, _ in metrics])

    results = [each.compute() for _, each in metrics]
    if returned and not any(returned) and not any(result.num_samples for result in results):
        raise ValueError("step returned None for every batch; expected (preds, target).")
    if isinstance(metric, Mapping):
        return dict(zip(metric, results, strict=True))
    return results[0] if isinstance(metric, Accumulator) else results


def _with_names(given: Any) -> list[tuple[str, Accumulator[Any]]]:
    several = given if isinstance(given, list | tuple) and given else [given]
    return [pair for each in several for pair in steps.named(each).items()]


# The loader


def _without_bar(loader: Any) -> Any:
    is_bar = any(kind.__name__ == "tqdm" for kind in type(loader).__mro__)
    return _without_bar(loader.iterable) if is_bar else loader


def _check_loader(loader: Any) -> None:
    is_data_set = isinstance(loader, Dataset) and not isinstance(loader, IterableDataset)
    if is_data_set or not isinstance(loader, Iterable):
        raise TypeError(
            f"loader is {type(loader).__name__}; expected batches, as from DataLoader(data, 64)."
        )
    if padding.hides_padding(loader):
        raise ValueError(
            "This loader may repeat samples to even out the ranks, and it does not tell which. "
            "That goes for Accelerate's iterable and dispatched loaders, and for shards in a batch "
            "sampler of your own. Use plain batches of a data set with a length, without "
            "dispatch_batches. Or give each rank a loader of its own part, and pass sync=True."
        )
    if padding.drops_samples(loader):
        raise ValueError(
            "The loader or its sampler has drop_last=True, which leaves samples out of the scores. "
            "Pass drop_last=False. If batches must be full, choose a Subset that fills them."
        )
    padding.check_not_random(loader)


def _copy_for(loader: Any, metric: Accumulator[Any], sync: bool | None) -> Accumulator[Any]:
    """An empty copy that sums over the ranks if it should. This issues no collective."""
    empty = steps.empty_copy(metric, [loader])
    if sync is not None:
        empty.sync_on_compute = check_flag("sync", sync)
    elif empty.sync_on_compute:
        group = ranks.group_of(empty.process_group)
        size = dist.get_world_size(group) if ranks.is_needed(group) else 1
        _check_shards(padding.num_shards(loader) or 1, size)
    return empty


def _check_shards(shards: int, size: int) -> None:
    if shards == size:
        return
    if shards > 1:
        raise ValueError(
            f"The loader is sharded into {shards} parts, but the metric's process group has {size} "
            f"rank{'s' * (size > 1)}. Give the metric the process_group of the ranks that share "
            "the samples, such as mesh['dp']. Or pass sync=True if each rank has a part of its "
            "own, or sync=False for this rank's part alone."
        )
    raise ValueError(
        f"There are {size} ranks, but the loader is not sharded in a way that validate knows. Give "
        "it a DistributedSampler. Or pass sync=True if each rank has a part of its own, which no "
        "other rank repeats, or sync=False if this rank has all the samples."
    )


def _index(loader: Any, number: int) -> Tensor:
    if not hasattr(loader, "batch_sampler"):
        raise TypeError(
            f"loader is {type(loader).__name__}, which does not say which samples a batch holds, "
            "as group= and PerClassSamples need. Pass the DataLoader itself, or a step that "
            "returns each row's position in the data set in a dict, as 'index'."
        )
    fix = "With validate, pass a step that returns the index in a dict, as 'index'."
    with explaining(after=f"\n{fix}"):
        return padding.sample_index(loader, number)


def _groups_by_index(
    group: Any, loader: Any, metrics: list[tuple[str, Accumulator[Any]]]
) -> Callable[[Any], Any]:
    if not any(steps.has_groups(metric) for _, metric in metrics):
        raise ValueError(
            "group is given, but no metric has groups. Build it with "
            "group_names=sorted(set(group)), or with num_groups if the groups are numbered from 0. "
            "Samples take their groups afterwards, in samples.scores(group)."
        )
    check_in_order("group", group)
    column, data = as_tensor_or_text("group", group), getattr(loader, "dataset", None)
    if column.ndim == 0 or (isinstance(data, Sized) and len(column) != len(data)):
        length = f" {len(data):,}" if isinstance(data, Sized) else ""
        raise ValueError(
            f"group has shape {tuple(column.shape)}; expected a value for each of the{length} "
            "samples of the loader's data set. For a Subset, pass only the values at its indices."
        )

    def group_at(index: Any) -> Any:
        positions = as_tensor("index", index).long()
        if isinstance(column, Tensor):
            return column[positions.to(column.device)]
        return column[positions.cpu().numpy()]

    return group_at


def _shown(loader: Any, progress: bool) -> AbstractContextManager[Iterable[Any]]:
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (progress and is_watched and ranks.rank_and_world()[0] == 0):
        return nullcontext(loader)
    from tqdm.auto import tqdm  # type: ignore[import-untyped, unused-ignore]

    bar: AbstractContextManager[Iterable[Any]] = tqdm(loader, "validate", leave=False, unit="batch")
    return bar


# The model


@contextmanager
def _in_eval_mode(model: nn.Module) -> Iterator[None]:
    # A frozen TorchScript module has no mode.
    modes = [(module, module.training) for module in model.modules() if hasattr(module, "training")]
    try:
        _set_eval_mode(model)
        yield
    finally:
        for module, mode in modes:
            if module.training != mode:
                with suppress(NotImplementedError):  # from an exported module within it
                    module.train(mode)  # it may do more than set the flag, as LoRA layers do
        for module, mode in modes:  # a later parent may have overruled a module that two share
            module.training = mode


def _set_eval_mode(model: nn.Module) -> None:
    try:
        model.eval()
    except NotImplementedError as error:
        raise TypeError(
            "The model cannot be put into eval mode, as a module from torch.export keeps the mode "
            "that it was exported in. If that was eval mode, pass nn.Identity() as the model, with "
            "step=lambda batch: (exported(batch[0]), batch[1]) and the device."
        ) from error


def _device_of(model: nn.Module) -> torch.device | None:
    """None if it has no tensors, or only offloaded ones, whose hooks move the inputs."""
    tensors = itertools.chain(model.parameters(), model.buffers())
    return next((tensor.device for tensor in tensors if not tensor.is_meta), None)


def _moved(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, Tensor):
        return copy_to(batch, device)
    if callable(getattr(batch, "to", None)):  # such as a PackedSequence or a BatchEncoding
        return batch.to(device)
    if isinstance(batch, Mapping):
        moved = copy.copy(batch) if isinstance(batch, MutableMapping) else {}
        moved.update({key: _moved(value, device) for key, value in batch.items()})
        return moved
    if isinstance(batch, tuple | list):
        items = (_moved(item, device) for item in batch)
        return getattr(batch, "_make", type(batch))(items)  # named tuples have `_make`
    if dataclasses.is_dataclass(batch) and not isinstance(batch, type):
        names = [field.name for field in dataclasses.fields(batch) if field.init]
        return dataclasses.replace(batch, **{x: _moved(getattr(batch, x), device) for x in names})
    return batch


def _usual_step(model: nn.Module, batch: Any) -> tuple[Tensor, Any]:
    if not (isinstance(batch, tuple | list) and len(batch) == 2):
        length = f" of length {len(batch)}" if isinstance(batch, tuple | list) else ""
        raise TypeError(
            f"A batch is a {type(batch).__name__}{length}; expected (inputs, target). Pass a step "
            "that returns the predictions and the target, such as "
            "step=lambda batch: (model(batch['image']), batch['label'])."
        )
    if not isinstance(preds := model(batch[0]), Tensor):
        raise TypeError(
            f"The model returned a {type(preds).__name__}; expected a tensor. Pass a step that "
            "picks the predictions, such as step=lambda batch: (model(batch[0])[0], batch[1])."
        )
    return preds, batch[1]
