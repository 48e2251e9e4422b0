"""`validate` on three real ranks, against one process. Each case runs on every rank."""

import contextlib
import io

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, Subset, TensorDataset

from tests.support.helpers import close
from torch_perclass import PerClassMetrics, PerClassSamples, reference, validate

GENERATOR = torch.Generator().manual_seed(0)
TARGET = torch.randint(3, (100,), generator=GENERATOR)
INPUTS = torch.randn(100, 3, generator=GENERATOR) + torch.eye(3)[TARGET]
DATA, SITE = TensorDataset(INPUTS, TARGET), ["north", "south", "south", "east"] * 25
SITES = ["east", "north", "south"]


class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return (DATA[row] for row in self.rows)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def network():
    """In eval mode its best class is that of its input. In training mode it is not."""
    linear = nn.Linear(3, 3, bias=False)
    nn.init.eye_(linear.weight)
    return nn.Sequential(linear, nn.BatchNorm1d(3), nn.Dropout(0.5))


def check(scores, rows=slice(None)):
    close(scores.matrix, reference.confusion_matrix(INPUTS[rows], TARGET[rows], 3))


def check_everything(model, loader):
    metrics = [PerClassMetrics(3, group_names=SITES), PerClassSamples(3, num_samples=100)]
    scores, samples = validate(model, loader, metrics, group=SITE)
    check(scores)
    check(scores.groups["east"], slice(3, None, 4))
    wrong = (INPUTS.argmax(1) != TARGET).nonzero()[:, 0].tolist()
    assert sorted(mistake.index for mistake in samples.mistakes(None)) == wrong
    assert samples.num_missing == samples.num_repeated == 0
    assert all(module.training for module in model.modules())


def sharded(batch_size=11, **options):
    """With 11 rows in a batch, the last batch of two ranks is nothing but padding."""
    return DataLoader(DATA, batch_size, sampler=DistributedSampler(DATA, **options))


def a_plain_model(rank, size, folder):
    check_everything(network(), sharded(shuffle=False))
    check_everything(network(), sharded(16, seed=5))
    one = Subset(DATA, [0])
    loader = DataLoader(one, 4, sampler=DistributedSampler(one))
    check(validate(network(), loader, PerClassMetrics(3)), [0])


def ddp_trains_on_afterwards(rank, size, folder):
    model = nn.parallel.DistributedDataParallel(network())
    check_everything(model, sharded())
    model(INPUTS[rank::size]).sum().backward()


def fsdp1_trains_on_afterwards(rank, size, folder):
    from torch.distributed.fsdp import FullyShardedDataParallel

    model = FullyShardedDataParallel(network(), device_id=torch.device("cpu"))
    check_everything(model, sharded())
    model(INPUTS[rank::size]).sum().backward()


def fsdp2_trains_on_afterwards(rank, size, folder):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model, mesh = network(), init_device_mesh("cpu", (size,))
    for module in (model[0], model):
        fully_shard(module, mesh=mesh)
    check_everything(model, sharded())
    model(INPUTS[rank::size]).sum().backward()


def unsharded_loaders_are_refused_before_any_collective(rank, size, folder):
    issued = dist.group.WORLD._get_sequence_number_for_group
    model, metric, own = network(), PerClassMetrics(3), range(rank, 100, size)
    whole, before = DataLoader(DATA, 16), issued()
    parts = [DataLoader(Subset(DATA, own), 16), DataLoader(Stream(own), 11), [DATA[list(own)]]]
    for loader in (whole, *parts):
        with pytest.raises(ValueError, match="DistributedSampler.*sync=True.*sync=False"):
            validate(model, loader, metric)
    check(validate(model, whole, metric, sync=False))
    check(validate(model, whole, PerClassMetrics(3, sync_on_compute=False)))
    assert issued() == before
    for loader in parts:
        check(validate(model, loader, metric, sync=True))
    check(validate(model, [] if rank else whole, metric, sync=True))


def the_shards_must_be_those_of_the_process_group(rank, size, folder):
    groups = [dist.new_group(ranks) for ranks in ([0, 1], [2])]
    loader = sharded(num_replicas=2, rank=rank % 2)
    with pytest.raises(ValueError, match="2 parts.*3 ranks.*process_group"):
        validate(network(), loader, PerClassMetrics(3))
    metric = PerClassMetrics(3, process_group=groups[rank // 2])
    check(validate(network(), loader if rank < 2 else DataLoader(DATA, 16), metric))


def only_rank_0_shows_progress(rank, size, folder):
    with contextlib.redirect_stderr(Terminal()) as shown:
        validate(network(), sharded(), PerClassMetrics(3))
    assert bool(shown.getvalue()) == (rank == 0)


def accelerate(rank, size, folder):
    from accelerate import Accelerator
    from accelerate.data_loader import prepare_data_loader

    accelerator = Accelerator(cpu=True)
    assert accelerator.num_processes == size
    model, loader = accelerator.prepare(network(), DataLoader(DATA, 15))
    check_everything(model, loader)
    for options in ({"split_batches": True}, {"even_batches": False}):
        check_everything(model, prepare_data_loader(DataLoader(DATA, 15), **options))
    shuffled = accelerator.prepare(DataLoader(DATA, 15, shuffle=True))
    check(validate(model, shuffled, PerClassMetrics(3)))

    stream = DataLoader(Stream(range(100)), 15)
    for unknown in (
        accelerator.prepare(stream),
        prepare_data_loader(stream, dispatch_batches=False),
        prepare_data_loader(DataLoader(DATA, 15), dispatch_batches=True, put_on_device=True),
        accelerator.skip_first_batches(loader, 1),
    ):
        with pytest.raises(ValueError, match="iterable and dispatched"):
            validate(model, unknown, PerClassMetrics(3), sync=True)
