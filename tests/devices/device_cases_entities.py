"""Entities on an accelerator: counted without a wait, and read as on the CPU."""

import torch

from tests.support.entity_problems import sentences
from tests.support.helpers import close, raises
from torch_perclass import InvalidInputError, entity_mistakes


def entities_count_as_the_reference_and_never_wait(gpu):
    for seed in range(12):  # twice in each scheme
        problem, group = sentences(seed), torch.arange(12) % 3
        metric = problem.metric(num_groups=3, device=gpu.device)
        preds = gpu.tensor(problem.logits() if seed < 6 else problem.preds)
        batch = {"target": gpu.tensor(problem.target), "group": gpu.tensor(group)}
        with gpu.watch() as watch:
            metric.update(preds, **batch)
            alone = metric(preds, **batch)
            alone.micro.f1, alone.select([2, 0]).matrix, alone["group_mean/micro/f1"]
        assert watch.waits == []
        close(alone.groups[1].matrix, problem.matrix(group == 1))
        close(metric.compute().matrix, 2 * problem.matrix())


def entities_are_read_as_on_the_cpu_after_one_copy(gpu):
    problem, group = sentences(1, rows=40), torch.arange(40)
    readers = [str, repr, lambda x: x.to_dict(by_group=True), lambda x: x.most_confused()]
    readers += [lambda x: x.report(intervals=True, resample="groups"), lambda x: str(x.compare(x))]
    here, there = (
        problem.metric(num_groups=40, device=at)(problem.preds, problem.target, group=group)
        for at in ("cpu", gpu.device)
    )
    with gpu.watch() as watch:
        assert [str(read(there)) for read in readers] == [str(read(here)) for read in readers]
    assert len(watch.waits) == 1


def a_tag_out_of_range_raises_in_compute(gpu):
    metric = sentences(0).metric(device=gpu.device)
    metric.update(gpu.tensor([[0, 1]]), gpu.tensor([[0, 99]]))
    raises(InvalidInputError, "1 with a target outside", metric.compute)


def the_wrong_entities_are_those_of_the_cpu(gpu):
    problem = sentences(1, rows=40)
    options = {"class_names": problem.tags, "scheme": problem.scheme, "ignore_index": -100}
    here, there = (
        entity_mistakes(preds=problem.preds.to(at), target=problem.target.to(at), **options)
        for at in ("cpu", gpu.device)
    )
    assert there == here != []


CASES = [
    the_wrong_entities_are_those_of_the_cpu,
    entities_count_as_the_reference_and_never_wait,
    entities_are_read_as_on_the_cpu_after_one_copy,
    a_tag_out_of_range_raises_in_compute,
]
