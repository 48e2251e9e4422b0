"""What each rank does in test_distributed.py."""

import copy
import itertools
import pickle
import time
import warnings
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from tests.support.curve_problems import curve_problem
from tests.support.helpers import NAN, close, counts_of
from tests.support.problems import seeded
from tests.support.sample_problems import sample_problem
from torch_perclass import (
    AmbiguousInputWarning,
    InvalidInputError,
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    evaluate,
    padding_mask,
    reference,
    sample_index,
)


def device():
    return (
        torch.device("cuda", dist.get_rank())
        if "nccl" in dist.get_backend()
        else torch.device("cpu")
    )


def on_device(*labels):
    return torch.tensor(labels, dtype=torch.long, device=device())


def random_problems_equal_one_process(rank, size, folder):
    for seed in range(60):
        problem = seeded(seed)
        metric, alone = problem.metric("cpu"), problem.metric("cpu")
        metric.update(**problem.rows(slice(rank, None, size), device()))
        alone.update(**problem.arguments)
        scores = metric.compute()
        close(counts_of(scores), counts_of(alone.compute(sync=False)))
        expected = reference.scores(problem.matrix())
        for name in ("tp", "fp", "fn", "tn"):
            close(scores[name], expected[name])


def curves_equal_one_process(rank, size, folder):
    issued = dist.group.WORLD._get_sequence_number_for_group
    for seed in range(25):
        problem = curve_problem(seed)
        metric, alone = problem.metric("cpu"), problem.metric("cpu")
        metric.update(**problem.rows(slice(rank, None, size), device()))
        before = issued()
        close(counts_of(metric.compute()), counts_of(alone(**problem.arguments)))
        assert issued() == before + 2


def samples_of_a_padded_shuffled_sampler_equal_one_process(rank, size, folder):
    for seed in range(18):
        problem = sample_problem(seed, 101)
        metric, everything = problem.metric(), torch.arange(101)
        sampler = DistributedSampler(everything, size, rank, seed=seed)
        sampler.set_epoch(seed % 3)
        loader = DataLoader(everything, 16, sampler=sampler)
        for step, rows in enumerate(loader):
            metric.update(**problem.rows(rows, device()) | {"index": sample_index(loader, step)})
        samples = metric.compute()
        assert samples == problem.samples()
        assert samples.scores() == problem.scores()
        assert samples.mistakes(None) == problem.mistakes()
        if "mask" not in problem.arguments:
            assert (samples.num_missing, samples.num_repeated) == (0, -101 % size)


def an_index_within_the_rank_is_refused(rank, size, folder):
    metric = PerClassSamples(2, num_samples=5 * size)
    metric.update(on_device(0, 1, 0, 1, 0), [0] * 5, index=range(5))
    with pytest.raises(InvalidInputError, match="not in the batch or on the rank"):
        metric.compute()
    with pytest.raises(ValueError, match="num_samples is 5 on rank 0"):
        PerClassSamples(2, num_samples=5 + rank).compute()


def unlike_kinds_and_labels_are_one_error_everywhere(rank, size, folder):
    for metric, says in (
        ((PerClassCurves if rank else PerClassMetrics)(2), "curves is False on rank 0"),
        (PerClassCurves(2, bins=512 if rank else 256), "bins is 256"),
        (PerClassMetrics(labels=[0, 1 + rank], class_names=["a", "b"]), "labels is"),
        (PerClassMetrics(2, group_names=[f"site {rank}"]), "group_names is"),
    ):
        with pytest.raises(ValueError, match=says):
            metric.compute()
    same = PerClassCurves(task="binary")
    same.update(torch.linspace(0, 1, 50, device=device()), torch.arange(50) % 2)
    with pytest.warns(AmbiguousInputWarning, match="same counts"):
        same.compute()


def compute_takes_two_collectives(rank, size, folder):
    issued = dist.group.WORLD._get_sequence_number_for_group
    for options in ({}, {"use_weights": True, "num_groups": 2}, {"task": "multilabel"}):
        metric = PerClassMetrics(3, **options)
        before = issued()
        metric.compute()
        assert issued() == before + 2
    metric = PerClassMetrics(3, sync_on_compute=False)
    before = issued()
    assert metric([0], [0]).num_samples == metric.compute().num_samples == 1
    assert issued() == before
    assert metric.compute(sync=True).num_samples == size


def compute_again_and_again(rank, size, folder):
    metric = PerClassMetrics(2)
    metric.update(on_device(0), [0])
    assert metric.compute().tp.tolist() == metric.compute().tp.tolist() == [size, 0]
    if rank == 0:
        metric.update(on_device(1), [1])
    with torch.inference_mode():
        assert metric.compute().tp.tolist() == [size, 1]
    assert metric.compute(sync=False).tp.tolist() == [1, rank == 0]


def ranks_without_data(rank, size, folder):
    for start in ("cpu", "meta"):
        metric = PerClassMetrics(2, device=start)
        if rank == 0:
            metric.update(on_device(0, 1), [0, 0])
        elif rank == 2:
            metric.update(on_device(), on_device())
        assert metric.compute().matrix.tolist() == [[1, 1], [0, 0]]


def padding_is_not_counted(rank, size, folder):
    flags = [False, True]
    for length, shuffle, trim, drop in itertools.product([1, 3, 10, 23], flags, flags, flags):
        data = torch.arange(length)
        seen = []
        for each in range(size):
            sampler = DistributedSampler(data, size, each, shuffle=shuffle, drop_last=trim)
            loader = DataLoader(data, 4, sampler=sampler, drop_last=drop)
            seen += [index for batch in loader for index in batch.tolist()]
            if each == rank:
                metric = PerClassMetrics(23)
                for index, batch in enumerate(loader):
                    metric.update(batch.to(device()), batch, mask=padding_mask(loader, index))
        assert metric.compute().tp.tolist() == [int(i in seen) for i in range(23)]


def the_worked_padding(rank, size, folder):
    data = TensorDataset(torch.tensor([0, 0, 0, 1, 0]), torch.tensor([1, 0, 0, 1, 0]))
    loader = DataLoader(data, 2, sampler=DistributedSampler(data, shuffle=False))
    masked, unmasked = PerClassMetrics(2), PerClassMetrics(2)
    for index, batch in enumerate(loader):
        masked.update(*batch, mask=padding_mask(loader, index))
        unmasked.update(*batch)
    assert masked.compute().matrix.tolist() == [[3, 0], [1, 1]]
    assert unmasked.compute().matrix.tolist() == [[3, 0], [2, 1]]


def unknown_loaders_are_refused(rank, size, folder):
    class Shard(torch.utils.data.Sampler):
        def __iter__(self):
            return iter(range(rank, 5, size))

    with pytest.raises(ValueError, match="Cannot know.*Shard"):
        padding_mask(DataLoader(range(5), sampler=Shard()), 0)
    assert padding_mask(DataLoader(range(5), 3, shuffle=True), 1).tolist() == [True, True]


def different_options_are_one_error_everywhere(rank, size, folder):
    usual = {"num_classes": 50, "class_names": [f"class {i}" for i in range(50)]}
    for name, odd in {
        "num_classes": {"num_classes": 51, "class_names": None},
        "class_names": {"class_names": [*usual["class_names"][:-1], "other"]},
        "use_weights": {"use_weights": True},
        "ignore_index": {"ignore_index": 0},
        "on_invalid": {"on_invalid": "skip"},
    }.items():
        metric = PerClassMetrics(**usual | (odd if rank == size - 1 else {}))
        with pytest.raises(
            ValueError, match=f"{name} is .* on rank 0 and .* on rank {size - 1}"
        ) as caught:
            metric.compute()
        messages = [None] * size
        dist.all_gather_object(messages, str(caught.value))
        assert len(set(messages)) == 1


def one_ranks_invalid_sample_raises_everywhere(rank, size, folder):
    metric = PerClassMetrics(2, on_invalid="raise" if size > 1 else "defer")
    metric.update(on_device(0, 0), [0, 7 if rank == size - 1 else 0])
    with pytest.raises(InvalidInputError, match="1 with a target outside") as caught:
        metric.compute()
    assert caught.value.scores.num_samples == 2 * size - 1


def a_nan_on_one_cpu_rank_raises_in_update_only_if_nobody_would_wait(rank, size, folder):
    preds = [[0.9, 0.1], [NAN if rank == 0 else 0.2, 0.8]]
    for metric in (PerClassMetrics(2), PerClassCurves(2), PerClassSamples(2, num_samples=2)):
        assert metric(preds, [0, 1]).num_invalid == (rank == 0)
        with pytest.raises(InvalidInputError, match="1 with a NaN"):
            metric.compute()
    alone = [dist.new_group([each]) for each in range(size)][rank]
    for options in ({"sync_on_compute": False}, {"process_group": alone}):
        with pytest.raises(InvalidInputError, match="Nothing of this batch"):
            PerClassMetrics(2, **options).update([[NAN, 0]], [0])


def shapes_with_two_readings_are_judged_over_all_ranks(rank, size, folder):
    metric = PerClassMetrics(3)
    if rank == 0:
        metric.update(torch.zeros(2, 3, 3, device=device()), torch.zeros(2, 3))
    with pytest.raises(InvalidInputError, match="class_dim"):
        metric.compute()
    if rank == size - 1:
        metric.update(torch.zeros(2, 3, 4, device=device()), torch.zeros(2, 4))
    assert metric.compute().num_samples == 14

    if size > 1:  # a first call that is one-hot on one rank must not leave the others waiting
        metric, tags = PerClassMetrics(3), [[0, 1, 0 if rank == 0 else 2]]
        metric(tags, tags)
        assert metric.compute().num_samples == 3 * size


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.metric = nn.Linear(2, 2), nn.BatchNorm1d(2), PerClassMetrics(2)

    def forward(self, label):
        self.metric.update(label, label)
        return self.norm(self.linear(torch.randn(4, 2, device=label.device))).sum()


def train_three_steps(wrapped, metric, rank):
    metric.persistent()
    for _ in range(3):
        wrapped(on_device(rank)).backward()
    assert metric.compute().matrix.tolist() == [[3, 0], [0, 3]]
    checkpoint = wrapped.state_dict()
    metric.reset()
    wrapped.load_state_dict(checkpoint)
    assert metric.compute().matrix.tolist() == [[3, 0], [0, 3]]


def child_of_ddp(rank, size, folder):
    model = Model().to(device())
    train_three_steps(nn.parallel.DistributedDataParallel(model), model.metric, rank)


def child_of_fsdp1(rank, size, folder):
    from torch.distributed.fsdp import FullyShardedDataParallel, StateDictType

    model = Model()
    wrapped = FullyShardedDataParallel(model, device_id=device())
    with FullyShardedDataParallel.state_dict_type(wrapped, StateDictType.FULL_STATE_DICT):
        train_three_steps(wrapped, model.metric, rank)


def child_of_fsdp2(rank, size, folder):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model = Model()
    fully_shard(model, mesh=init_device_mesh(device().type, (size,)))
    train_three_steps(model, model.metric, rank)


def outputs_of_tensor_parallel_layers(rank, size, folder):
    from torch.distributed._functional_collectives import AsyncCollectiveTensor
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor.parallel import RowwiseParallel, parallelize_module

    torch.manual_seed(0)
    whole, inputs = nn.Linear(4, 3).to(device()), torch.randn(50, 4).to(device())
    target, mesh = torch.randint(3, (50,)), init_device_mesh(device().type, (size,))
    expected = reference.confusion_matrix(whole(inputs), target, 3)
    split = parallelize_module(copy.deepcopy(whole), mesh, RowwiseParallel())

    def logits():
        output = split(inputs.chunk(size, 1)[rank])
        assert isinstance(output, AsyncCollectiveTensor)
        return output

    for mode in (torch.enable_grad, torch.no_grad):
        with mode():
            close(PerClassMetrics(3)(logits(), target).matrix, expected)
            close(PerClassMetrics(3)([logits()[0], *logits()[1:]], target).matrix, expected)
            close(evaluate(preds=logits(), target=target).matrix, expected)
            close(reference.confusion_matrix(logits(), target, 3), expected)
            curves = PerClassCurves(3, from_logits=True)
            close(curves(logits(), target).auroc, curves(whole(inputs), target).auroc, 1e-3)

    layer = parallelize_module(whole, mesh, RowwiseParallel(use_local_output=False))
    output = layer(inputs.chunk(size, 1)[rank])
    with pytest.raises(TypeError, match=r"DTensor.*full_tensor\(\)"):
        PerClassMetrics(3).update(output, target)
    close(PerClassMetrics(3)(output.full_tensor(), target).matrix, expected)


def resuming(rank, size, folder):
    metric = PerClassMetrics(4).persistent()
    torch.save(metric.state_dict(), folder / f"empty-{rank}.pt")
    metric.update([rank], [rank])
    torch.save(metric.state_dict(), folder / f"counts-{rank}.pt")
    dist.barrier()

    def load(name):
        resumed = PerClassMetrics(4)
        resumed.load_state_dict(torch.load(folder / name, weights_only=True))
        return resumed

    assert load(f"counts-{rank}.pt").compute() == metric.compute()
    assert load("empty-0.pt").compute().num_samples == 0
    if rank > 0:
        with pytest.raises(RuntimeError, match=f"of rank 0 .* this is rank {rank}"):
            load("counts-0.pt")
    with pytest.raises(RuntimeError, match=f"world of size 1, .* world of size {size}"):
        load("single.pt")


def subgroups(rank, size, folder):
    groups = [dist.new_group([r for r in range(size) if r % 2 == parity]) for parity in (0, 1)]
    members = [r for r in range(size) if r % 2 == rank % 2]
    metric = PerClassMetrics(4, process_group=groups[rank % 2])
    metric.update(on_device(rank, 0), [rank, rank])
    expected = reference.confusion_matrix(members + [0] * len(members), members * 2, 4)
    close(metric.compute().matrix, expected)

    for twin in (metric.clone(), copy.deepcopy(nn.ModuleList([metric]))[0]):
        assert twin.compute() == metric.compute()
        twin.reset()
        assert (twin.compute().num_samples, metric.compute().num_samples) == (0, expected.sum())

    unpickled = pickle.loads(pickle.dumps(metric))
    with pytest.raises(RuntimeError, match="Set metric.process_group again"):
        unpickled.compute()
    assert unpickled.compute(sync=False).num_samples == 2
    unpickled.process_group = metric.process_group
    assert unpickled.compute() == metric.compute()
    with pytest.raises(RuntimeError, match="not in the metric's process_group"):
        PerClassMetrics(2, process_group=groups[1 - rank % 2]).compute()


def a_rank_dies(rank, size, folder):
    metric = PerClassMetrics(2, process_group=dist.new_group(timeout=timedelta(seconds=5)))
    metric.update([1], [1])
    dist.barrier()
    if rank == 1:
        time.sleep(1)  # until the others wait for it in compute
        return
    start = time.monotonic()
    with pytest.raises(RuntimeError, match="counts are intact"):
        metric.compute()
    assert time.monotonic() - start < 30  # the default group would wait for 90 seconds
    assert metric.compute(sync=False).tp.tolist() == [0, 1]


def twins_warn(rank, size, folder):
    generator = torch.Generator().manual_seed(0)
    data = torch.randint(3, (size, 2, 101), generator=generator).to(device())
    for options in ({}, {"keep_matrix": False}, {"use_weights": True}):
        same, honest = PerClassMetrics(3, **options), PerClassMetrics(3, **options)
        same.update(*data[0])
        honest.update(*data[rank])
        with pytest.warns(AmbiguousInputWarning, match=f"counted {size} times") as caught:
            assert same.compute().num_samples == 101 * size
        assert caught[0].filename == __file__
        assert same.compute(sync=False).num_samples == 101
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            honest.compute()
            for preds, target in (([0, 1, 2], [0, 1, 1]), ([0, 1] * 500, [0, 1] * 500)):
                honest.reset()  # too few samples, or no mistakes, to rule out chance
                honest.update(preds, target)
                honest.compute()
    if size == 4:  # two tensor-parallel pairs
        same.reset()
        same.update(*data[rank // 2])
        with pytest.warns(AmbiguousInputWarning, match="counted 2 times"):
            same.compute()


def distributed_checkpoints(rank, size, folder):
    import torch.distributed.checkpoint as dcp

    metric, resumed = PerClassMetrics(2).persistent(), PerClassMetrics(2).persistent()
    empty = metric.state_dict()
    metric.update([0] * (rank + 1), [0] * (rank + 1))
    only_on = [metric.state_dict() if rank == each else empty for each in range(size)]
    own = f"metric_rank{rank}"
    saved = {"shared": metric.state_dict(), own: metric.state_dict(), f"empty{rank}": empty}
    saved |= {f"only on {each}": entry for each, entry in enumerate(only_on)}
    dcp.save(saved, checkpoint_id=folder / "dcp")
    loaded = {key: resumed.state_dict() for key in saved}
    dcp.load(loaded, checkpoint_id=folder / "dcp")
    for key in ("shared", "only on 0", "only on 1"):
        if loaded[key]["_state"][1] != rank:  # torch kept the other rank's entry
            with pytest.raises(RuntimeError, match="key that has the rank in it"):
                resumed.load_state_dict(loaded[key])
    resumed.load_state_dict(loaded[own])
    assert resumed.compute(sync=False).num_samples == rank + 1
    resumed.load_state_dict(loaded[f"empty{rank}"])
    assert resumed.compute().num_samples == 0


def a_device_mesh_stands_for_its_group(rank, size, folder):
    from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

    mesh = init_device_mesh("cpu", (size // 2, 2), mesh_dim_names=("dp", "tp"))
    given, assigned = PerClassMetrics(4, process_group=mesh["dp"]), PerClassMetrics(4)
    assigned.process_group = mesh["dp"]
    for metric in (given, assigned):
        metric.update([rank], [rank])
        expected = [int(other % 2 == rank % 2 and other < size) for other in range(4)]
        assert metric.clone().compute().tp.tolist() == expected
    with pytest.raises(ValueError, match=r"2 dimensions.*mesh\["):
        PerClassMetrics(4, process_group=mesh)
    of_rank_0 = PerClassMetrics(4, process_group=DeviceMesh("cpu", [0]))
    if rank > 0:
        with pytest.raises(RuntimeError, match="not in the metric's process_group"):
            of_rank_0.compute()


def a_full_state_dict_is_broadcast_without_the_counts(rank, size, folder):
    from torch.distributed.checkpoint import state_dict as api

    saved, model = Model(), Model()
    for each in (saved, model):
        each.metric.persistent()
    checkpoint = {k: v for k, v in saved.state_dict().items() if not k.endswith("._state")}
    options = api.StateDictOptions(
        full_state_dict=True, broadcast_from_rank0=True, cpu_offload=True
    )
    api.set_model_state_dict(model, checkpoint if rank == 0 else {}, options=options)
    dist.broadcast(saved.linear.weight.data, 0)
    assert torch.equal(model.linear.weight, saved.linear.weight)
