"""What `PerClassSamples` makes of repeats on real ranks. Each case runs on every rank."""

import pytest
import torch
import torch.distributed as dist
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader, DistributedSampler

from torch_perclass import (
    AmbiguousInputWarning,
    InvalidInputError,
    PerClassSamples,
    padding_mask,
    sample_index,
)

SCORES = torch.rand(601, 3, generator=torch.Generator().manual_seed(0))
TARGET = torch.arange(601) % 3


def count(loader, mask=None, **options):
    metric = PerClassSamples(3, num_samples=601, **options)
    for step, rows in enumerate(loader):
        kept = None if mask is None else mask[rows]
        metric.update(SCORES[rows], TARGET[rows], index=sample_index(loader, step), mask=kept)
    return metric.compute()


def masks_and_padding_are_silent(rank, size, folder):
    sampler, mask = DistributedSampler(range(601), size, rank, False), torch.arange(601) % 100 != 7
    samples = count(DataLoader(range(601), 64, sampler=sampler), mask)
    assert (samples.num_missing, samples.num_repeated) == (6, 1)

    shards = prepare_data_loader(
        DataLoader(range(601), 128), num_processes=size, process_index=rank
    )
    samples = count(shards, mask)
    assert (samples.num_missing, samples.num_repeated) == (6, 165)


def padding_as_large_as_the_data_needs_a_mask(rank, size, folder):
    loader = prepare_data_loader(
        DataLoader(range(601), 600), num_processes=size, process_index=rank
    )
    with pytest.raises(InvalidInputError, match="mask=padding_mask") as caught:
        count(loader)
    metric, (rows,) = PerClassSamples(3, num_samples=601), loader
    metric.update(SCORES[rows], TARGET[rows], index=rows, mask=padding_mask(loader, 0))
    assert metric.compute() == caught.value.scores == metric.clone()(SCORES, TARGET)


def ranks_with_the_same_samples_are_told_so(rank, size, folder):
    loader = DataLoader(range(601), 64)
    with pytest.warns(AmbiguousInputWarning, match="same counts.*process_group") as caught:
        samples = count(loader)
    assert len(caught) == 1
    own_group, _ = dist.new_subgroups(1)
    for advised in (count(loader, process_group=own_group), count(loader, sync_on_compute=False)):
        assert advised == samples
        assert advised.num_repeated == 0
