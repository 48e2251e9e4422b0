"""What `PerClassSamples` and `Samples` must do on an accelerator. See device_cases.py."""

import importlib.util
import pickle
import tempfile

import torch
from torch.utils.data import DataLoader

from tests.support.helpers import FLOATS, NAN, raises
from tests.support.sample_problems import sample_problem, shuffled_batches
from torch_perclass import (
    InvalidInputError,
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    Samples,
    padding_mask,
    sample_index,
    validate,
    write_page,
)


def samples_are_kept_as_on_the_cpu_without_a_wait(gpu):
    for seed in range(48):
        problem = sample_problem(seed, floats=FLOATS if gpu.has_float64 else FLOATS[:3])
        metric, on_cpu = problem.metric(gpu.device), problem.metric()
        for index in shuffled_batches(len(problem), seed, repeats=2):
            batch = problem.rows(index, gpu.device)
            with gpu.watch() as watch:
                metric.update(**batch)
            # MPS cannot take the maximum of int64 by index, so there the records are on the CPU.
            assert watch.waits == [] or gpu.rules == "mps", problem.options
            on_cpu.update(**problem.rows(index))
        assert metric.device.type == ("cpu" if gpu.rules == "mps" else gpu.device.type)
        samples, expected = metric.compute(), on_cpu.compute()
        assert samples == expected, seed
        for name in ("num_samples", "num_ignored", "num_missing", "num_repeated"):
            assert getattr(samples, name).item() == getattr(expected, name).item(), (seed, name)


def the_index_and_mask_of_a_loader_cost_no_wait(gpu):
    metric, loader = PerClassSamples(2, num_samples=5, device=gpu.device), DataLoader(range(5), 3)
    preds, target = gpu.tensor([1, 0]), gpu.tensor([0, 0])
    with gpu.watch() as watch:
        metric.update(preds, target, index=sample_index(loader, 1), mask=padding_mask(loader, 1))
    assert watch.waits == [] or gpu.rules == "mps"
    assert metric.compute().mistakes() == [Samples.Mistake(3, "0", "1", None)]


def validate_moves_each_batch_and_waits_no_more_for_many_than_for_one(gpu):
    logits, target = torch.randn(12, 3), torch.arange(12) % 3
    data, group = list(zip(logits, target, strict=True)), torch.arange(12) % 2
    metrics = [PerClassMetrics(3, num_groups=2), PerClassSamples(3, num_samples=12)]
    expected = [metrics[0].clone()(logits, target, group=group), metrics[1].clone()(logits, target)]
    with_buffer, waits = torch.nn.Identity(), []
    with_buffer.register_buffer("place", gpu.tensor([0.0]))
    for model, size, device in ((with_buffer, 12, None), (torch.nn.Identity(), 2, gpu.device)):
        arguments = model, DataLoader(data, size), metrics
        found = validate(*arguments, group=group, device=device)
        assert found[0].recall.device.type == gpu.device.type
        assert found == expected
        if gpu.rules == "xla":  # it gets views wrong on tensors that are made under a watch
            continue
        with gpu.watch() as watch:
            validate(*arguments, group=group, device=device)
        waits.append(len(watch.waits))
    assert gpu.rules in ("mps", "xla") or waits[0] == waits[1]


def a_bad_index_or_score_raises_in_compute(gpu):
    metric = PerClassSamples(2, num_samples=3)
    preds = gpu.tensor([[0.0, 1.0]] * 3 + [[NAN, 0.0]])
    metric.update(preds, gpu.tensor([0] * 4), index=gpu.tensor([1, -1, 3, 2]))
    samples = raises(InvalidInputError, "index", metric.compute).scores
    assert samples.mistakes() == [(1, "0", "1", 1.0)]
    assert (samples.num_invalid.item(), samples.num_missing.item()) == (3, 1)


def samples_are_read_as_on_the_cpu(gpu):
    generator = torch.Generator().manual_seed(0)
    logits, images = torch.randn(2, 40, 3, generator=generator), torch.rand(40, 1, 4, 4)
    target = torch.arange(40) % 3

    def read(device):
        metric = PerClassSamples(3, num_samples=40, device=device)
        old, new = (metric(each.to(device), target.to(device)).to(device) for each in logits)
        group = (torch.arange(40) % 8).to(device)
        assert new.scores().f1.device == new.num_missing.device == group.device
        return [
            *(str(new), repr(new), new.to_rows(), new.to_json(), new.mistakes(since=old)),
            *(new.scores(group), str(new.compare(old, group=group)), new + new, new.exclude(0)),
            *(pickle.loads(pickle.dumps(new)), new.scores(slice_by=group).to_rows()),
            *(new.to_csv(), new.most_confused(), new.compare(old).gained().tolist()),
            *(new.compare(old).lost().tolist(), new.compare(old).to_rows()),
            *(new.report(), new.class_names, new.select([2, 0]), Samples.from_json(new.to_json())),
        ], new

    (found, samples), (expected, _) = read(gpu.device), read("cpu")
    assert found == expected
    gpu.needs(importlib.util.find_spec("matplotlib"), "matplotlib")
    assert len(samples.plot(images.to(gpu.device), 3).axes) == 3


def a_page_is_written_as_on_the_cpu(gpu):
    gpu.needs(importlib.util.find_spec("PIL"), "Pillow")
    preds, images = torch.randint(1, 8, (2, 40, 3)) / 8, torch.rand(40, 1, 4, 4)

    def page(device):
        target = (torch.arange(40) % 3).to(device)
        metric = PerClassSamples(3, num_samples=40, device=device)
        old, new = (metric(each.to(device), target).to(device) for each in preds)
        curves = PerClassCurves(task="binary", device=device)(
            preds[0, :, 0].to(device), target == 0
        )
        results = new, new.compare(old), new.scores(slice_by=target)
        with tempfile.TemporaryDirectory() as folder:
            first = write_page(f"{folder}/a.html", *results, data=images.to(device), since=old)
            return first.read_bytes(), write_page(f"{folder}/b.html", curves).read_bytes()

    assert page(gpu.device) == page("cpu")


def cuda_captures_an_update_of_samples(gpu):
    gpu.needs(gpu.is_real and gpu.rules == "cuda", "a real CUDA GPU")
    for seed in range(12):
        problem = sample_problem(seed)
        metric = problem.metric(gpu.device)
        batch = problem.rows(torch.arange(len(problem)), gpu.device)
        metric.update(**batch)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            metric.update(**batch)
        metric.reset()
        graph.replay()
        assert metric.compute() == problem.samples()


CASES = [
    samples_are_kept_as_on_the_cpu_without_a_wait,
    the_index_and_mask_of_a_loader_cost_no_wait,
    validate_moves_each_batch_and_waits_no_more_for_many_than_for_one,
    a_bad_index_or_score_raises_in_compute,
    samples_are_read_as_on_the_cpu,
    a_page_is_written_as_on_the_cpu,
    cuda_captures_an_update_of_samples,
]
