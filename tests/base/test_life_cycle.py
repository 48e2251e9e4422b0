"""The state through everything that a model goes through."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.optim import swa_utils

from torch_perclass import PerClassMetrics, Scores

START = [[2049, 1], [0, 2**40 + 1]]  # no half or single precision float holds these


class Model(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.linear, self.metric = nn.Linear(2, 2), PerClassMetrics(2, **options)


@pytest.fixture
def model(device):
    model = Model().to(device)
    model.metric.merge_state(Scores.from_matrix(START))
    return model


def assert_counts_on(metric):
    metric.update(torch.tensor([[0.0, 1.0]]), [0])
    assert metric.compute().matrix.tolist() == [[2049, 2], [0, 2**40 + 1]]


def through_file(thing, **options):
    file = io.BytesIO()
    torch.save(thing, file)
    file.seek(0)
    return torch.load(file, **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.half(),
        lambda m: m.to(torch.bfloat16),
        lambda m: m.type(torch.float16),
        lambda m: m.cpu(),
        lambda m: m.to(memory_format=torch.channels_last),
        lambda m: m.to_empty(device="cpu"),
        lambda m: m.share_memory(),
        copy.deepcopy,
        lambda m: pickle.loads(pickle.dumps(m)),
        lambda m: through_file(m, weights_only=False),
    ],
)
@pytest.mark.parametrize("inference", [False, True])
def test_counts_survive(model, change, inference):
    with torch.inference_mode(inference):
        model = change(model)
    assert not model.metric._state.counts.is_inference()
    assert_counts_on(model.metric)


def test_weighted_sums_stay_float64(device64):
    metric = PerClassMetrics(2, use_weights=True, device=device64).half()
    metric.update([0], [0], sample_weight=[0.1])
    assert metric.float().compute().tp.tolist() == [0.1, 0]


def test_built_and_reset_under_inference_mode(device):
    with torch.inference_mode():
        metric = PerClassMetrics(2, num_groups=1, device=device)
        metric.update([1], [1], group=0)
        metric.reset()
    metric.update([0], [0], group=0)
    assert metric.compute().tp.tolist() == [1, 0]


@pytest.mark.parametrize("ema", [False, True])
@pytest.mark.parametrize("use_buffers", [False, True])
def test_weight_averaging_leaves_counts_alone(model, ema, use_buffers):
    rule = swa_utils.get_ema_multi_avg_fn() if ema else None
    averaged = swa_utils.AveragedModel(model, multi_avg_fn=rule, use_buffers=use_buffers)
    for _ in range(2):
        model.metric.update([1], [1])
        averaged.update_parameters(model)
    assert_counts_on(averaged.module.metric)


@pytest.mark.parametrize("size", [3, 30_000])
def test_autocast_and_changed_defaults_change_no_count(device, size):
    preds = torch.tensor([[1.0, 1.0001]] * size, device=device)  # equal in half precision
    target = torch.ones(size, device=device)
    metric = PerClassMetrics(2, device=device)
    torch.set_default_dtype(torch.float16)
    try:
        with torch.device("meta"), torch.autocast(device.type, torch.bfloat16):
            metric.update(preds, target)
            metric.update([0.0], [0])
            scores = metric.compute()
            assert scores.tp.tolist() == [1, size]
            assert scores.macro.f1 == 1
            assert "1.000" in scores.report(intervals=True)
            assert Scores.from_json(scores.to_json()) == scores
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("leave", ["to_empty", "to", "update"])
def test_leaving_the_meta_device_gives_zeros(device, leave):
    with torch.device("meta"):
        metric = PerClassMetrics(2, task="multilabel", threshold=[0.2, 0.8]).half()
    assert metric.device.type == "meta"
    assert metric.compute().num_samples == 0
    if leave != "update":
        getattr(metric, leave)(device=device)
        assert metric.device == device
    metric.update(torch.tensor([[0.5, 0.5]], device=device), [[1, 1]])
    assert metric.device == device
    assert metric.compute().tp.tolist() == [1, 0]


def test_a_dry_run_on_meta_erases_nothing(model):
    preds, target = (
        torch.empty(4, 2, device="meta"),
        torch.empty(4, dtype=torch.long, device="meta"),
    )
    model.metric.update(preds, target)
    assert model.metric(preds, target).recall.is_meta
    assert_counts_on(model.metric)


def test_the_state_follows_its_inputs_off_the_cpu_and_stays(device):
    metric = PerClassMetrics(2)
    metric.update([0], [0])
    metric.update(torch.ones(1, device=device), [1])
    metric.update([0], [0])
    assert metric.device == metric.compute().tp.device == device
    assert metric.compute().tp.tolist() == [2, 1]


def test_a_data_parallel_replica_refuses(model):
    with pytest.raises(RuntimeError, match="DataParallel"):
        model.metric._replicate_for_data_parallel().update([0], [0])


def test_results_and_copies_are_independent(model):
    kept, twins = model.metric.compute(), [model.metric.clone(), copy.copy(model.metric)]
    model.metric.update([1], [0])
    model.metric.reset()
    assert kept.matrix.tolist() == START
    for twin in twins:
        assert_counts_on(twin)
    assert model.metric.compute().num_samples == 0


def test_merging(model):
    other = PerClassMetrics(2, on_invalid="skip", sync_on_compute=False)
    assert_counts_on(other.merge_state(model.metric))
    for wrong, says in (
        (PerClassMetrics(2, top_k=2), "top_k is 1 here and 2 there"),
        (PerClassMetrics(3).compute(), "num_classes is 2 here and 3 there"),
        (PerClassMetrics(class_names=["a", "b"]), "class_names"),
        (other.compute().select([0]), "selection"),
        ([other], "expected a metric or its result"),
    ):
        with pytest.raises((ValueError, TypeError), match=says):
            model.metric.merge_state(wrong)
    assert_counts_on(model.metric)


def test_a_metric_adds_nothing_to_a_checkpoint_unless_asked(model):
    checkpoint = model.state_dict()
    assert list(checkpoint) == ["linear.weight", "linear.bias"]
    model.metric.persistent()
    model.load_state_dict(checkpoint, strict=True)
    assert_counts_on(model.metric)


@pytest.mark.parametrize("persistent", [False, True])
def test_resuming_an_epoch(model, device, persistent):
    model.metric.persistent()
    checkpoint = through_file(model.state_dict(), weights_only=True)
    resumed = Model().to(device)
    resumed.metric.persistent(persistent).update([1], [1])
    for _ in range(2):
        resumed.load_state_dict(checkpoint, strict=True)
    assert_counts_on(resumed.metric)


def test_a_checkpoint_whose_first_group_is_empty_keeps_the_others():
    saved, resumed = (PerClassMetrics(3, num_groups=2).persistent() for _ in range(2))
    saved.update([0, 2], [1, 2], group=[1, 1])
    resumed.load_state_dict(saved.state_dict())
    assert resumed.compute().by_group("support").tolist() == [[0, 0, 0], [0, 1, 1]]


def test_empty_counts_load_into_any_metric(model):
    model.metric.load_state_dict(PerClassMetrics(7, use_weights=True).persistent().state_dict())
    assert model.metric.compute().num_samples == 0


def with_first_row(entry, row):
    """The entry of a 2 x 2 matrix, whose first cell holds its last count, with that row."""
    first = entry.nonzero().max()
    return torch.cat([entry[:first], torch.tensor(row), entry[first + 2 :]])


@pytest.mark.parametrize(
    ("options", "spoil", "says"),
    [
        ({"ignore_index": 5}, lambda x: x, "ignore_index is None here and 5 there"),
        ({}, lambda x: x.float(), "not as state_dict"),
        ({}, lambda x: x[:-1], "not as state_dict"),
        ({}, lambda x: x[:9], "not as state_dict"),
        ({}, lambda x: x + 98, r"version \d+.*upgrade"),
        ({}, lambda x: with_first_row(x, [2, -1]), "matrix has -1"),
        ({}, lambda x: with_first_row(x, [2, 0]), "do not add up"),
    ],
)
def test_foreign_counts_are_refused_and_lose_nothing(model, options, spoil, says):
    other = PerClassMetrics(2, **options).persistent()
    other.update([0], [0])
    with pytest.raises(RuntimeError, match=says):
        model.metric.load_state_dict({key: spoil(x) for key, x in other.state_dict().items()})
    assert_counts_on(model.metric)
