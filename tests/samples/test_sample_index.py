"""`sample_index` names what real loaders yield. Each data set here is its own indices."""

import pytest
import torch
from torch.utils import data

from torch_perclass import sample_index


def check(loader):
    batches = [torch.as_tensor(batch).tolist() for batch in loader]
    assert [sample_index(loader, step).tolist() for step in range(len(batches))] == batches


def test_plain_loaders():
    check(data.DataLoader(range(10), 4))
    check(data.DataLoader(range(10), 4, drop_last=True))
    check(data.DataLoader(range(10), 2, sampler=[7, 2, 5]))
    check(data.DataLoader(range(3), None))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("drop_last", [False, True])
def test_distributed_samplers_in_any_epoch(shuffle, drop_last):
    for length in (1, 2, 9, 20):
        for rank in range(3):
            sampler = data.DistributedSampler(range(length), 3, rank, shuffle, 5, drop_last)
            for epoch in range(2):
                sampler.set_epoch(epoch)
                check(data.DataLoader(range(length), 3, sampler=sampler))


@pytest.mark.parametrize("split_batches", [False, True])
@pytest.mark.parametrize("even_batches", [False, True])
def test_accelerates_shards(split_batches, even_batches):
    from accelerate.data_loader import prepare_data_loader

    options = {"split_batches": split_batches, "even_batches": even_batches, "num_processes": 3}
    for length in (1, 2, 7, 18, 20, 41):
        for rank in range(3):
            loader = data.DataLoader(range(length), 6)
            loader = prepare_data_loader(loader, process_index=rank, **options)
            for step, rows in enumerate(loader.batch_sampler):
                assert sample_index(loader, step).tolist() == rows


def test_the_samplers_of_torchdata_and_lightning():
    from lightning.fabric.utilities.distributed import DistributedSamplerWrapper
    from torchdata.stateful_dataloader import StatefulDataLoader
    from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler

    sampler = StatefulDistributedSampler(range(11), 2, 1)
    check(StatefulDataLoader(range(11), 4, sampler=sampler))
    for shuffle in (False, True):
        sampler = DistributedSamplerWrapper([9, 4, 7, 0, 2], 2, 1, shuffle=shuffle)
        check(data.DataLoader(range(11), 2, sampler=sampler))


@pytest.mark.parametrize("shuffle", [False, True])
def test_lightnings_samplers_without_padding(shuffle):
    from lightning.pytorch.overrides import distributed as lightning

    for kind in ("UnrepeatedDistributedSampler", "UnrepeatedDistributedSamplerWrapper"):
        for rank in range(3):
            sampler = getattr(lightning, kind)(range(10, 30), 3, rank, shuffle=shuffle, seed=42)
            for epoch in range(2):
                sampler.set_epoch(epoch)
                check(data.DataLoader(range(30), 3, sampler=sampler))


def test_an_order_that_cannot_be_reproduced_is_refused():
    for loader in (
        data.DataLoader(range(9), 3, shuffle=True),
        data.DataLoader(range(9), 3, sampler=data.SubsetRandomSampler(range(4))),
        data.DataLoader(range(9), batch_sampler=[[0], [1, 2]]),
    ):
        with pytest.raises(ValueError, match="return image, label, index"):
            sample_index(loader, 0)
    with pytest.raises(ValueError, match="batch_index is 3; expected 0 to 2"):
        sample_index(data.DataLoader(range(9), 3), 3)


@pytest.mark.parametrize("order", [torch.tensor([4, 0, 2]), torch.tensor([4, 0, 2]).numpy()])
def test_an_array_as_the_sampler(order):
    assert sample_index(data.DataLoader(range(5), 2, sampler=order), 0).tolist() == [4, 0]
