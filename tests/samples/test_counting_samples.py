"""What `PerClassSamples` keeps: the reference's mistakes, however the samples arrive."""

import numpy as np
import pandas as pd
import pytest
import torch

from tests.support.helpers import INF, NAN, close
from tests.support.sample_problems import sample_problem, shuffled_batches
from torch_perclass import (
    InvalidInputError,
    PerClassMetrics,
    PerClassSamples,
)

RANDOM_INPUT = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")


@RANDOM_INPUT
def test_mistakes_equal_the_reference_and_scores_those_of_the_plain_metric():
    found = 0
    for seed in range(150):
        problem = sample_problem(seed)
        samples = problem.samples()
        assert samples.mistakes(None) == problem.mistakes(), seed
        assert samples.mistakes(3) == samples.mistakes(None)[:3], seed
        assert samples.scores() == problem.scores(), seed
        found += len(samples.mistakes(None))
    assert found > 1000


@RANDOM_INPUT
def test_batch_cuts_order_and_repeats_change_nothing():
    for seed in range(90):
        problem = sample_problem(seed)
        problem.options["on_invalid"] = "skip"  # in a tiny part, most rows may be repeats
        whole, first, second = (problem.metric() for _ in range(3))
        for step, index in enumerate(shuffled_batches(len(problem), seed, repeats=seed % 5)):
            whole.update(**problem.rows(index))
            (first if step % 2 else second).update(**problem.rows(index))
        expected = problem.samples()
        assert whole.compute() == expected == first.compute() + second.compute(), seed
        assert first.merge_state(second).compute().scores() == problem.scores(), seed


@RANDOM_INPUT
@pytest.mark.parametrize("seed", range(6))
def test_update_compiles_once_with_the_same_records(seed):
    torch.compiler.reset()
    problem = sample_problem(seed, 60)
    metric = problem.metric()
    update = torch.compile(metric.update, fullgraph=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for index in torch.arange(60).flip(0).view(3, 20):
            update(**problem.rows(index))
    assert metric.compute() == problem.samples()


def test_inductor_keeps_the_same_margins():
    torch.compiler.reset()
    logits = torch.randn(50, 4, generator=torch.Generator().manual_seed(0))
    logits[:3] = torch.tensor([[INF, INF, 0, 0], [0, 0, INF, 0], [1, 1, 1, 1]])
    target, metric = torch.ones(50, dtype=torch.long), PerClassSamples(4, num_samples=50)
    torch.compile(metric.update, fullgraph=True)(logits, target, index=torch.arange(50))
    assert metric.compute() == PerClassSamples(4, num_samples=50)(logits, target)


def test_ties_and_infinite_scores():
    logits = [[1.0, 1.0], [INF, 0.0], [INF, INF], [0.0, -INF], [-0.0, 0.0], [0.0, 2.0]]
    samples = PerClassSamples(2, num_samples=6)(logits, [1] * 6)
    found = [(mistake.index, mistake.margin) for mistake in samples.mistakes()]
    assert found == [(1, INF), (3, INF), (0, 0), (2, 0), (4, 0)]


@pytest.mark.parametrize("levels", [1, 4, 10**6])
def test_the_first_few_of_many_mistakes(levels):
    margins = np.random.default_rng(0).integers(levels, size=50_000).astype(np.float32)
    samples = PerClassSamples(2, num_samples=50_000)(np.c_[margins, 0 * margins], [1] * 50_000)
    expected = np.argsort(-margins, kind="stable")[:5].tolist()
    assert [mistake.index for mistake in samples.mistakes(5)] == expected


def test_input_forms():
    scores, names = torch.tensor([[0.25, 0.75, 0], [0, 0, 1], [1, 0, 0]]), ["a", "b", "c"]
    metric = PerClassSamples(class_names=names, num_samples=3)
    expected = metric(scores, [0, 2, 1])
    assert expected.mistakes() == [(2, "b", "a", 1.0), (0, "a", "b", 0.5)]
    assert metric(scores, ["a", "c", "b"], index=range(3)) == expected
    assert metric(scores, torch.eye(3)[[0, 2, 1]], index=np.arange(3, dtype=np.uint16)) == expected
    assert metric(scores[:, :, None], [[0], [2], [1]], index=[[0.0], [1.0], [2.0]]) == expected
    assert metric(scores.T.contiguous().T, pd.Series([0, 2, 1]), index=pd.RangeIndex(3)) == expected
    own = PerClassSamples(labels=[10, 30, 20], class_names=names, num_samples=3)
    assert own(scores, [10, 20, 30]).mistakes() == expected.mistakes()


def test_the_most_classes():
    last = 2**15 - 1
    samples = PerClassSamples(last + 1, num_samples=2)([last, last - 1], [last, last])
    assert samples.mistakes() == [(1, str(last), str(last - 1), None)]


def test_the_state_is_8_bytes_per_sample():
    sizes = [PerClassSamples(1000, num_samples=n)._state.counts.nbytes for n in (1, 100_001)]
    assert sizes[1] - sizes[0] == 800_000
    assert sizes[0] < 300


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"task": "multilabel"}, "multilabel"),
        ({"task": "entities"}, "entities|task"),
        ({"num_classes": 2**15 + 1}, "32,768"),
        ({"num_samples": 0}, "num_samples"),
        ({"num_samples": None}, "num_samples"),
        ({"num_samples": 10**10}, "samples"),
    ],
)
def test_what_it_cannot_keep_is_refused(options, says):
    with pytest.raises((ValueError, TypeError), match=says):
        PerClassSamples(**{"num_classes": 3, "num_samples": 5} | options)


@pytest.mark.parametrize(
    ("batch", "error", "says"),
    [
        ({"index": None}, ValueError, "index is missing"),
        ({"index": [1]}, ValueError, r"index has shape \(1,\)"),
        ({"index": [True, False]}, TypeError, "pass it as mask"),
        ({"index": ["a.png", "b.png"]}, TypeError, "index holds names"),
        *(({"index": [1, bad]}, InvalidInputError, "index") for bad in (4, -1, 1.5, NAN, 2**40)),
        ({"target": [0, 3]}, InvalidInputError, "target"),
        ({"preds": [[0, 1.0, 0], [NAN, 1, 0]]}, InvalidInputError, "NaN"),
        ({"preds": torch.rand(2, 3, 4), "target": [[0] * 4] * 2}, ValueError, "4 decisions per"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(batch, error, says):
    metric = PerClassSamples(3, num_samples=4)
    before = metric([2], [1], index=[3])
    with pytest.raises(error, match=says):
        metric.update(**{"preds": [0, 1], "target": [0, 0], "index": [0, 1]} | batch)
    assert metric.compute().to_json() == before.to_json()


def test_deferred_and_skipped_samples():
    batch = {"preds": [1, 1, 1, 1], "target": [0, 7, 0, 0], "index": [0, 1, 9, 9]}
    batch["mask"] = [True, True, True, False]
    deferring = PerClassSamples(2, num_samples=3, on_invalid="defer")
    deferring.update(**batch)
    with pytest.raises(InvalidInputError, match="index") as caught:
        deferring.compute()
    for samples in (
        caught.value.scores,
        PerClassSamples(2, num_samples=3, on_invalid="skip")(**batch),
    ):
        assert samples.mistakes() == [(0, "0", "1", None)]
        assert (samples.num_invalid, samples.num_missing, samples.num_repeated) == (2, 1, 0)
        assert samples.scores().num_invalid == 2


def test_an_index_within_the_batch_is_refused_and_a_part_of_the_data_is_not():
    wrong, part = (PerClassSamples(2, num_samples=8) for _ in range(2))
    for start in (0, 4):
        wrong.update([0] * 4, [1] * 4, index=range(4))
        part.update([0] * 2, [1] * 2, index=[start, start + 1])
    with pytest.raises(InvalidInputError, match="4 of the 8 samples were never seen") as caught:
        wrong.compute()
    assert caught.value.scores.num_repeated == 4
    assert (part.compute().num_missing, part.compute().num_repeated) == (4, 0)


def test_cifar_10(data):
    file = np.load(data / "predictions" / "cifar10.npz")
    preds, target = file["preds"], file["target"]
    metric = PerClassSamples(10, num_samples=10_000)
    for index in shuffled_batches(10_000, 0, repeats=2):
        metric.update(preds[index.numpy()], target[index.numpy()], index=index)
    samples = metric.compute()
    assert len(samples.mistakes(None)) == 706
    assert len(samples.mistakes(None, true=3, predicted=5)) == 78
    assert [(x.index, x.true) for x in samples.mistakes(3)] == [
        (2405, "3"),
        (6786, "3"),
        (3977, "3"),
    ]
    close([x.margin for x in samples.mistakes(3)], [0.999802, 0.999729, 0.999526], 1e-6)
    assert samples.scores() == PerClassMetrics(10)(preds, target)

    broken = metric(preds * np.where(np.arange(10) == 2, 0.05, 1), target)
    assert len(broken.mistakes(None, since=samples)) == 77
    assert broken.compare(samples).regressed("recall") == ["2"]


@pytest.mark.parametrize("length", [10, 100])
def test_a_second_epoch_without_a_reset_is_refused(length):
    def two_epochs(reset=False, **options):
        metric = PerClassSamples(2, num_samples=length, **options)
        metric.update([0] * length, [1] * length)
        if reset:
            metric.reset()
        metric.update([1] * length, [1] * length)
        return metric.compute()

    with pytest.raises(InvalidInputError, match="reset().*on_invalid='skip'") as caught:
        two_epochs()
    assert two_epochs(reset=True).scores().accuracy == 1
    assert two_epochs(on_invalid="skip") == caught.value.scores
    assert caught.value.scores.num_repeated == length


def counted_at(index, length, mask=None):
    metric = PerClassSamples(2, num_samples=length)
    metric.update([0] * len(index), [1] * len(index), index=index, mask=mask)
    return metric.compute()


@pytest.mark.parametrize(
    ("index", "length"),
    [
        ([*range(600), *range(300)], 600),  # other samples after them, without a reset
        ([*range(200), *range(100)], 200),
        ([*range(50_000), *range(5000)], 50_000),
        ([*range(960), *range(40)], 1000),  # within the batch, and the second is short
        ([*range(8)] * 3, 1000),  # within the batch, on a part of the data
        (np.random.default_rng(0).integers(100, size=100), 100),  # drawn with replacement
    ],
)
def test_repeats_that_padding_cannot_explain_are_refused(index, length):
    with pytest.raises(InvalidInputError, match="position in the whole data set"):
        counted_at(index, length)


@pytest.mark.parametrize(
    ("length", "masked", "padding"),
    [(5, [2], 1), (5, [4], 1), (101, [3, 50, 77], 3), (101, range(40, 101), 3), (10_000, [], 240)],
)
def test_masked_rows_and_padding_are_not_refused(length, masked, padding):
    index = [*range(length), *range(padding)]
    samples = counted_at(index, length, mask=[i not in masked for i in index])
    assert (samples.num_missing, samples.num_repeated) == (len(masked), padding)


def test_a_wrong_index_is_refused_in_a_call_and_in_a_sum():
    metric = PerClassSamples(2, num_samples=4)
    with pytest.raises(InvalidInputError, match="never seen"):
        metric([0, 0, 1, 1], [0, 0, 1, 1], index=[0, 0, 1, 1])
    shard = metric([0, 1], [0, 1], index=[0, 1])
    with pytest.raises(InvalidInputError, match="never seen"):
        shard + metric([1, 1], [0, 0], index=[0, 1])
    assert shard + shard == shard


def test_a_batch_may_repeat_a_sample_by_chance():
    batch = PerClassSamples(2, num_samples=1000)([0] * 4, [1] * 4, index=[7, 7, 9, 9])
    assert batch.num_samples == 2


def test_an_index_that_may_have_been_rounded_is_refused():
    with pytest.raises(TypeError, match="cannot hold every position"):
        PerClassSamples(2, num_samples=3000).update([0], [0], index=torch.tensor([2531]).half())


def test_adding_up_padded_shards_is_silent():
    shards = [list(torch.utils.data.DistributedSampler(range(1001), 8, rank)) for rank in range(8)]
    metric = PerClassSamples(3, num_samples=1001)
    total = sum(metric(index % 3, index % 3, index=index) for index in map(torch.tensor, shards))
    assert (total.num_samples, total.num_missing, total.num_repeated) == (1001, 0, 7)
