"""Which samples a loader's batch holds, and which of its rows only even out the ranks."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from .._schema.ambiguity import warn
from .._schema.checks import check_int, unwrap
from .sync import rank_and_world

_LISTS = (list, tuple, range, np.ndarray, Tensor)  # which serve as samplers too
_UNSHARDED = (
    data.SequentialSampler,
    data.RandomSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    *_LISTS,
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


def sample_index(loader: data.DataLoader[Any], batch_index: int) -> Tensor:
    """Each row's position in the data set: pass it to `PerClassSamples.update` as `index`.

    It follows a `DistributedSampler`, shuffled or not, in the epoch that the sampler is set to. A
    row of padding gets the position of the sample that it repeats.

    >>> from torch.utils.data import DataLoader, DistributedSampler
    >>> sampler = DistributedSampler(range(5), num_replicas=2, rank=1, shuffle=False)
    >>> sample_index(DataLoader(range(5), batch_size=4, sampler=sampler), 0)
    tensor([1, 3, 0])

    Args:
        loader: The loader that the batch came from. Its `collate_fn` must keep the rows in order.
        batch_index: The batch's place in the epoch, from 0.

    Returns:
        An int64 tensor on the CPU, with one value per row.

    Raises:
        ValueError: If the loader's order cannot be reproduced, as with `shuffle=True`.
    """
    rows = _known_rows(loader, batch_index)
    if rows is None or (index := _indices_of(rows)) is None:
        raise ValueError(
            f"Cannot know which samples this loader ({_describe(loader)}) puts into a batch. Its "
            "order must follow from its settings, which that of shuffle=True does not. Use a plain "
            "loader without shuffling, or have the data set return the index and pass that:\n"
            "    def __getitem__(self, index):\n"
            "        return image, label, index"
        )
    return index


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
    if (rows := _known_rows(loader, batch_index)) is not None:
        return rows.places < rows.length
    if rank_and_world()[1] == 1 and all(getattr(p, "num_replicas", 1) == 1 for p in _parts(loader)):
        return torch.tensor(True, device="cpu")
    raise ValueError(
        f"Cannot know the padding of this loader ({_describe(loader)}). Expected torch's or "
        "torchdata's samplers over a data set with a length, in order, or Accelerate's shards of "
        "them. Have the data set return an index or a flag, and build the mask from that."
    )


def _parts(loader: Any) -> list[Any]:
    return [loader.sampler, loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None)]


def _describe(loader: Any) -> str:
    parts = loader, loader.dataset, *_parts(loader)
    return ", ".join(dict.fromkeys(type(x).__name__ for x in parts if x is not None))


class _Rows(NamedTuple):
    """Where a batch lies in the order that all ranks share out among themselves."""

    sampler: Any
    places: Tensor  # from `length` on they are padding, which starts the order again
    length: int


def _known_rows(loader: Any, batch_index: int) -> _Rows | None:
    """None if the loader is of an unknown kind."""
    if not hasattr(loader, "batch_sampler"):  # not isinstance: Fabric wraps its loaders
        raise TypeError(f"loader is {type(loader).__name__}; expected a DataLoader.")
    index = check_int("batch_index", batch_index, 0)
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
    places = torch.arange(start, stop, device="cpu")
    places = places if batched else places[0]
    if distributed:
        return _Rows(sampler, places * sampler.num_replicas + sampler.rank, len(sampler.dataset))
    return _Rows(sampler, places, len(sampler))


def _indices_of(rows: _Rows) -> Tensor | None:
    """The indices at these places, or None if the sampler's order cannot be reproduced."""
    sampler, places = rows.sampler, rows.places % rows.length
    if isinstance(sampler, data.DistributedSampler):
        if sampler.shuffle:
            places = _shuffled(rows.length, sampler.seed + sampler.epoch).take(places)
        if not _named(sampler, "DistributedSamplerWrapper"):
            return places
        order: Any = sampler.dataset  # it keeps what the wrapped sampler drew for this epoch
    elif isinstance(sampler, data.SequentialSampler):
        return places
    elif isinstance(sampler, _LISTS):
        order = sampler
    else:
        return None
    keys = [unwrap(order[place]) for place in places.reshape(-1).tolist()]
    if not all(isinstance(key, int) for key in keys):
        return None
    return torch.tensor(keys, device="cpu").view(places.shape)


@lru_cache(maxsize=2)  # or each batch would take as long as shuffling the whole data set
def _shuffled(length: int, seed: int) -> Tensor:
    """The order of `DistributedSampler`, whose own iterator may have a state that we must keep."""
    return torch.randperm(length, generator=torch.Generator().manual_seed(seed), device="cpu")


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
