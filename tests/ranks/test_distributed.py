import functools

import pytest
import torch
import torch.distributed.fsdp
from torch.utils import data

from tests.integrations import framework_cases
from tests.ranks import rank_cases as cases
from tests.support import worlds
from torch_perclass import PerClassMetrics, padding_mask
from torch_perclass._ranks.sync import _device_for

ANY_SIZE = [
    cases.random_problems_equal_one_process,
    cases.curves_equal_one_process,
    cases.samples_of_a_padded_shuffled_sampler_equal_one_process,
    cases.compute_takes_two_collectives,
    cases.compute_again_and_again,
    cases.ranks_without_data,
    cases.padding_is_not_counted,
    cases.one_ranks_invalid_sample_raises_everywhere,
    cases.shapes_with_two_readings_are_judged_over_all_ranks,
]
SEVERAL = [
    *ANY_SIZE,
    cases.different_options_are_one_error_everywhere,
    cases.unlike_kinds_and_labels_are_one_error_everywhere,
    cases.a_nan_on_one_cpu_rank_raises_in_update_only_if_nobody_would_wait,
    cases.resuming,
    cases.subgroups,
    cases.twins_warn,
    cases.an_index_within_the_rank_is_refused,
]
TWO = [
    *SEVERAL,
    cases.the_worked_padding,
    cases.unknown_loaders_are_refused,
    cases.child_of_ddp,
    cases.outputs_of_tensor_parallel_layers,
]
# FSDP runs on the CPU in the releases that made its second generation public.
HAS_FSDP = hasattr(torch.distributed.fsdp, "fully_shard")
FSDP = [cases.child_of_fsdp1, cases.child_of_fsdp2] if HAS_FSDP else []
CHECKPOINTS = [
    cases.distributed_checkpoints,
    cases.a_full_state_dict_is_broadcast_without_the_counts,
]
WORLDS = {
    ("gloo", 1): ANY_SIZE,
    ("gloo", 2): TWO + FSDP + CHECKPOINTS,
    ("gloo", 3): [*SEVERAL, framework_cases.lightning_keeps_the_samples, cases.a_rank_dies],
    ("gloo", 4): [*SEVERAL, cases.a_device_mesh_stands_for_its_group],
    ("nccl", 1): ANY_SIZE,
    ("nccl", 2): TWO + FSDP,
    ("cpu:gloo,cuda:nccl", 2): [cases.random_problems_equal_one_process, cases.ranks_without_data],
}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    @functools.cache
    def start(backend, size):
        folder = tmp_path_factory.mktemp("world")
        single = PerClassMetrics(4).persistent()
        single.update([0], [0])
        torch.save(single.state_dict(), folder / "single.pt")
        return worlds.run(size, WORLDS[backend, size], folder, backend), folder

    return start


@pytest.mark.parametrize(
    ("backend", "size", "case"), [(*world, case) for world in WORLDS for case in WORLDS[world]]
)
def test_on_ranks(world, backend, size, case):
    if "nccl" in backend and torch.cuda.device_count() < size:
        pytest.skip(f"NCCL needs {size} GPU(s)")
    failures, _ = world(backend, size)
    assert not failures[case], failures[case]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_of_two_ranks_is_refused_on_one_for_its_world_size(world):
    import torch.distributed.checkpoint as dcp

    _, folder = world("gloo", 2)
    metric = PerClassMetrics(2).persistent()
    loaded = {key: metric.state_dict() for key in ("metric_rank0", "shared", "empty0")}
    dcp.load(loaded, checkpoint_id=folder / "dcp")
    metric.load_state_dict(loaded.pop("empty0"))
    for entry in loaded.values():
        with pytest.raises(RuntimeError, match="world of size 2, .* size 1. Keep the world size"):
            metric.load_state_dict(entry)


@pytest.mark.parametrize(
    ("backends", "own", "chosen"),
    [
        ("cuda:nccl", "cuda:1", "cuda:1"),
        ("cpu:gloo,cuda:gloo", "mps", "cpu"),
        ("cuda:nccl,cpu:gloo", "cuda:1", "cpu"),
    ],
)
def test_all_ranks_pick_one_kind_of_device(backends, own, chosen):
    assert _device_for(backends, torch.device(own)) == torch.device(chosen)


@pytest.mark.parametrize(
    ("local_rank", "current", "in_use", "chosen"),
    [
        pytest.param("1", 0, [], 1, id="no device was set"),
        pytest.param("1", 0, [0, 1], 1, id="a stray tensor on GPU 0"),
        pytest.param("1", 2, [], 2, id="another was set"),
        pytest.param("1", 0, [0], 0, id="GPU 0 was set, and holds the model"),
        pytest.param("4", 0, [], 0, id="the rank does not see that GPU"),
        pytest.param(None, 0, [], 0, id="no launcher"),
    ],
)
def test_the_gpu_of_a_rank_without_data(monkeypatch, local_rank, current, in_use, chosen):
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    if local_rank is not None:
        monkeypatch.setenv("LOCAL_RANK", local_rank)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    monkeypatch.setattr(torch.cuda, "memory_reserved", in_use.count)
    assert _device_for("cuda:nccl", torch.device("cpu")) == torch.device("cuda", chosen)


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(range(3))


class Reversed(data.DistributedSampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


def test_a_loader_that_is_not_distributed_has_no_padding():
    assert padding_mask(data.DataLoader(range(5), 3), 1).tolist() == [True, True]
    for loader in (
        data.DataLoader(Stream(), 2),
        data.DataLoader(range(3), batch_sampler=[[0], [1, 2]]),
    ):
        assert padding_mask(loader, 1).tolist() is True


def test_a_loader_that_does_not_batch():
    loader = data.DataLoader(range(3), None, sampler=data.DistributedSampler(range(3), 2, 1))
    assert [padding_mask(loader, i).tolist() for i in range(2)] == [True, False]


def test_padding_mask_refuses_what_it_cannot_know():
    with pytest.raises(ValueError, match="Cannot know.*Reversed"):
        padding_mask(data.DataLoader(range(5), 2, sampler=Reversed(range(5), 2, 0)), 0)
    with pytest.raises(ValueError, match="batch_index is 3; expected 0 to 2"):
        padding_mask(data.DataLoader(range(5), 2), 3)
    with pytest.raises(TypeError, match="expected a DataLoader"):
        padding_mask([1, 2], 0)


@pytest.mark.parametrize("split_batches", [False, True])
@pytest.mark.parametrize("even_batches", [False, True])
@pytest.mark.parametrize("drop_last", [False, True])
def test_accelerates_shards(split_batches, even_batches, drop_last):
    from accelerate.data_loader import prepare_data_loader

    for length in (1, 2, 6, 7, 12, 18, 20, 41):
        real, seen = [], set()
        for rank in range(3):
            loader = prepare_data_loader(
                data.DataLoader(range(length), 6, drop_last=drop_last),
                num_processes=3,
                process_index=rank,
                split_batches=split_batches,
                even_batches=even_batches,
            )
            for index, rows in enumerate(loader.batch_sampler):
                real += torch.tensor(rows)[padding_mask(loader, index)].tolist()
                seen.update(rows)
        assert sorted(real) == sorted(seen)


def test_torchdatas_stateful_loader_and_sampler():
    from torchdata.stateful_dataloader import StatefulDataLoader
    from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler

    real = []
    for rank in range(2):
        sampler = StatefulDistributedSampler(range(101), 2, rank)
        loader = StatefulDataLoader(range(101), 16, sampler=sampler)
        real += [
            x for i, batch in enumerate(loader) for x in batch[padding_mask(loader, i)].tolist()
        ]
    assert sorted(real) == list(range(101))
    assert padding_mask(StatefulDataLoader(range(5), 3, shuffle=True), 1).tolist() == [True, True]


def test_lightnings_wrapper_around_a_random_sampler_is_refused():
    from lightning.fabric.utilities.distributed import DistributedSamplerWrapper

    def loader(sampler):
        return data.DataLoader(range(5), 3, sampler=DistributedSamplerWrapper(sampler, 2, 1))

    with pytest.raises(ValueError, match="SubsetRandomSampler"):
        padding_mask(loader(data.SubsetRandomSampler(range(5))), 0)
    assert padding_mask(loader([4, 3, 2, 1, 0]), 0).tolist() == [True, True, False]
