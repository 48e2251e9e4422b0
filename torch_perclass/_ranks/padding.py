"""Which rows of a distributed loader's batch are real, and which only even out the ranks."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.utils import data

from .._schema.ambiguity import warn
from .._schema.checks import check_int
from .sync import rank_and_world

_UNSHARDED = (
    data.SequentialSampler,
    data.RandomSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    list,
    tuple,
    range,
)
# Frameworks' samplers that keep the order of DistributedSampler, or do not shard at all.
_FRAMEWORKS = ("lightning", "lightning_fabric", "pytorch_lightning", "accelerate", "torchdata")
_BATCHERS = ("torchdata",)  # whose batch samplers cut batches as torch's does


def padding_mask(loader: data.DataLoader[Any], batch_index: int) -> Tensor:
    """Which rows of a batch are real samples: pass it to `update` as `mask`.

    `DistributedSampler` and Accelerate repeat samples so that all ranks get as many.

    >>> from torch.utils.data import DataLoader, DistributedSampler
    >>> sampler = DistributedSampler(range(5), num_replicas=2, rank=1)
    >>> padding_mask(DataLoader(range(5), batch_size=4, sampler=sampler), 0)
    tensor([ True,  True, False])

    Args:
        loader: The loader that the batch came from.
        batch_index: The batch's place in the epoch, from 0.

    Returns:
        A bool tensor on the CPU, one value per row. It is a single value for a loader that does
        not batch, and for one in a single process that cannot tell the size of its batches.

    Raises:
        ValueError: If the loader's padding cannot be known.
    """
    mask = real_rows(loader, batch_index)
    if batch_index == 0 and _named(inner := wrapped_sampler(loader), "RandomSampler"):
        warn(
            f"Each rank draws its own order from this {type(inner).__name__} and takes a share of "
            "it. Unless all draw alike, samples repeat and go missing. Evaluate with a sampler "
            "that is not random, as over a Subset."
        )
    return mask


def sampler_of(loader: Any) -> Any:
    """The sampler that gives a loader's single indices, if there is one."""
    batches = getattr(loader, "batch_sampler", None)  # it may have no length, and so no truth value
    return getattr(loader if batches is None else batches, "sampler", None)


def wrapped_sampler(loader: Any) -> Any:
    """The sampler inside Lightning's `DistributedSamplerWrapper`, if that shares it among ranks."""
    sampler = sampler_of(loader)
    if _named(sampler, "DistributedSamplerWrapper") and getattr(sampler, "num_replicas", 1) > 1:
        return getattr(getattr(sampler, "dataset", None), "_sampler", None)
    return None


def real_rows(loader: Any, batch_index: int) -> Tensor:
    if not hasattr(loader, "batch_sampler"):  # not isinstance: Fabric wraps its loaders
        raise TypeError(f"loader is {type(loader).__name__}; expected a DataLoader.")
    index = check_int("batch_index", batch_index, 0)
    real = _known_rows(loader, index)
    if real is not None:
        return real
    parts = (loader.sampler, loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None))
    if rank_and_world()[1] == 1 and all(getattr(p, "num_replicas", 1) == 1 for p in parts):
        return torch.tensor(True, device="cpu")
    kinds = ", ".join(type(x).__name__ for x in (loader, loader.dataset, *parts) if x is not None)
    raise ValueError(
        f"Cannot know the padding of this loader ({kinds}). Expected torch's or torchdata's "
        "samplers over a data set with a length, in order, or Accelerate's shards of them. Have "
        "the data set return an index or a flag, and build the mask from that."
    )


def _known_rows(loader: Any, index: int) -> Tensor | None:
    """The mask, or None if the loader is of an unknown kind."""
    if isinstance(loader.dataset, data.IterableDataset) or getattr(loader, "skip_batches", False):
        return None
    if _named(loader, "DataLoaderDispatcher") or not getattr(loader, "in_order", True):
        return None
    batches = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    shard = batches if _named(batches, "BatchSamplerShard") else None
    if shard is not None:
        batches = shard.batch_sampler
    batched = _iterates_as(batches, data.BatchSampler)
    if not batched and (shard is not None or loader.batch_sampler is not None):
        return None
    sampler, size = (batches.sampler, batches.batch_size) if batched else (batches, 1)
    distributed = _iterates_as(sampler, data.DistributedSampler)
    unsharded = (
        _iterates_as(sampler, *_UNSHARDED) or _from(type(sampler)) == "torchdata.RandomSampler"
    )
    if (shard is not None and distributed) or not (distributed or unsharded):
        return None
    check_int("batch_index", index, 0, len(loader) - 1)

    start, padded = index * size, False
    if shard is not None:
        # Accelerate deals out whole batches, or equal parts of each, and fills up the last.
        size //= shard.num_processes if shard.split_batches else 1
        start = (index * shard.num_processes + shard.process_index) * size
        padded = shard.even_batches
        if start >= len(sampler) and not padded:
            raise ValueError(f"batch_index is {index}, but this rank has no such batch.")
    stop = start + size if padded else min(start + size, len(sampler))
    position = torch.arange(start, stop, device="cpu")
    if distributed:
        real: Tensor = position * sampler.num_replicas + sampler.rank < len(sampler.dataset)
    else:
        real = position < len(sampler)
    return real if batched else real[0]


def _named(thing: object, name: str) -> bool:
    """`isinstance` for a framework's class, by the end of its name and without importing it."""
    return any(kind.__name__.endswith(name) for kind in type(thing).__mro__)


def _from(thing: object) -> str:
    """The package and the name of a class or a function."""
    package = getattr(thing, "__module__", "").partition(".")[0]
    return f"{package}.{getattr(thing, '__qualname__', '')}"


def _iterates_as(thing: object, *kinds: Any) -> bool:
    """Whether it is of one of the kinds, and no subclass has changed the order of its items."""
    iterate = getattr(type(thing), "__iter__", None)
    package = _from(iterate).partition(".")[0]
    return any(
        isinstance(thing, kind)
        and (
            iterate is kind.__iter__
            or package in (_BATCHERS if kind is data.BatchSampler else _FRAMEWORKS)
        )
        for kind in kinds
    )
