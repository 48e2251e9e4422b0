"""Which samples a loader's batch holds, and which of its rows only even out the ranks."""

from __future__ import annotations

from collections.abc import Sized
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from .._schema.checks import check_int, unwrap
from .sync import rank_and_world

_LISTS = (list, tuple, range, np.ndarray, Tensor)  # which serve as samplers too
_RANDOM = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)
_UNSHARDED = (data.SequentialSampler, *_RANDOM, *_LISTS)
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
        ValueError: If the loader's padding cannot be known, or each rank draws its own order.
    """
    check_not_random(loader)
    return real_rows(loader, batch_index)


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


def draws_with_replacement(loader: Any) -> bool:
    """Whether the loader is meant to repeat samples, as one that balances the classes is."""
    samplers = wrapped_sampler(loader), *_parts(loader)
    return any(getattr(sampler, "replacement", False) for sampler in samplers)


def check_not_random(loader: Any) -> None:
    """Refuse Lightning's shares of a random order."""
    inner = wrapped_sampler(loader)
    if _named(inner, "RandomSampler") and not draws_with_replacement(loader):
        raise ValueError(
            f"Each rank draws its own order from this {type(inner).__name__} and takes a share of "
            "it. Unless all draw alike, samples repeat and go missing. Give the loader a Subset of "
            "the data set in place of the sampler."
        )


def num_shards(loader: Any) -> int | None:
    """Into how many parts the loader divides its samples. None if it is of an unknown kind."""
    if (plan := _plan_of(loader)) is None:
        return None
    if plan.shard is not None:
        return int(plan.shard.num_processes)
    return int(plan.sampler.num_replicas) if plan.distributed else 1


def hides_padding(loader: Any) -> bool:
    """Whether the loader is of a kind that pads, but does not tell in which rows."""
    if _plan_of(loader) is not None:
        return False
    is_iterable = isinstance(getattr(loader, "dataset", None), data.IterableDataset)
    is_sharded_stream = is_iterable and _named(loader, "DataLoaderShard")
    if is_sharded_stream or _named(loader, "DataLoaderDispatcher"):
        return True
    return any(
        (_named(part, "BatchSamplerShard") and part.even_batches)
        or (_iterates_as(part, data.DistributedSampler) and part.total_size > len(part.dataset))
        for part in _parts(loader)
    )


def drops_samples(loader: Any) -> bool:
    """Whether a `drop_last` may cost a sample on any rank."""
    return any(_drops(part) for part in _parts(loader) if getattr(part, "drop_last", False))


def _drops(part: Any) -> bool:
    if isinstance(part, data.DistributedSampler):
        dataset: Any = part.dataset
        return part.total_size < len(dataset)
    together = 1  # how many batches must be full for any of them to be kept
    if _named(part, "BatchSamplerShard"):
        part, together = part.batch_sampler, 1 if part.split_batches else part.num_processes
    if not _iterates_as(part, data.BatchSampler) or not isinstance(part.sampler, Sized):
        return True
    sampler, lengths = part.sampler, [len(part.sampler)]
    if isinstance(sampler, data.DistributedSampler):  # so that all ranks give the same answer
        ranks = sampler.num_replicas
        lengths = [len(range(rank, sampler.total_size, ranks)) for rank in range(ranks)]
    return any(length % (part.batch_size * together) for length in lengths)


def _parts(outer: Any) -> list[Any]:
    """The samplers and batch samplers within a loader, at any depth."""
    inner = (getattr(outer, name, None) for name in ("sampler", "batch_sampler"))
    return [each for part in inner if part is not None for each in (part, *_parts(part))]


def _describe(loader: Any) -> str:
    parts = loader, loader.dataset, *_parts(loader)
    return ", ".join(dict.fromkeys(type(x).__name__ for x in parts))


class _Plan(NamedTuple):
    """How a loader of a known kind cuts the order of its sampler into batches."""

    sampler: Any
    distributed: bool
    batch_size: int | None  # None if it does not batch
    shard: Any  # Accelerate's BatchSamplerShard, or None


def _plan_of(loader: Any) -> _Plan | None:
    if not hasattr(loader, "batch_sampler"):
        return None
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
    sampler, size = (batches.sampler, batches.batch_size) if batched else (batches, None)
    distributed = _iterates_as(sampler, data.DistributedSampler)
    is_torchdatas = _from(type(sampler)) == "torchdata.RandomSampler"
    unsharded = is_torchdatas or _iterates_as(sampler, *_UNSHARDED)
    if (shard is not None and distributed) or not (distributed or unsharded):
        return None
    return _Plan(sampler, distributed, size, shard)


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
    if (plan := _plan_of(loader)) is None:
        return None
    sampler, shard, size = plan.sampler, plan.shard, plan.batch_size or 1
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
    places = places[0] if plan.batch_size is None else places
    if plan.distributed:
        return _Rows(sampler, places * sampler.num_replicas + sampler.rank, len(sampler.dataset))
    return _Rows(sampler, places, len(sampler))


def _indices_of(rows: _Rows) -> Tensor | None:
    """The indices at these places, or None if the sampler's order cannot be reproduced."""
    sampler, places = rows.sampler, rows.places % rows.length
    if isinstance(sampler, data.DistributedSampler):
        if sampler.shuffle:
            # Lightning's sampler without padding takes a seed, but shuffles by the epoch alone.
            seed = 0 if _named(sampler, "UnrepeatedDistributedSampler") else sampler.seed
            places = _shuffled(rows.length, seed + sampler.epoch).take(places)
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
    trusted = _BATCHERS if data.BatchSampler in kinds else _FRAMEWORKS
    is_trusted = _from(iterate).partition(".")[0] in trusted
    return any(isinstance(thing, x) and (is_trusted or iterate is x.__iter__) for x in kinds)
