"""`validate` counts each sample once, and leaves the model and the metric as they were."""

import contextlib
import dataclasses
import itertools
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import torch
import torch.distributed.fsdp
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils import data
from torch.utils.data import DataLoader, DistributedSampler

from tests.advice.following import advice, follow
from tests.calls import validate_cases as cases
from tests.calls.validate_cases import DATA, INPUTS, SITE, SITES, TARGET, check, network
from tests.support import worlds
from tests.support.helpers import ROOT
from torch_perclass import (
    InvalidInputError,
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    padding_mask,
    validate,
)

LOADER = DataLoader(DATA, 16)
ON_RANKS = [
    cases.a_plain_model,
    cases.ddp_trains_on_afterwards,
    cases.unsharded_loaders_are_refused_before_any_collective,
    cases.the_shards_must_be_those_of_the_process_group,
    cases.only_rank_0_shows_progress,
    cases.accelerate,
]
if hasattr(torch.distributed.fsdp, "fully_shard"):  # in earlier releases FSDP needs an accelerator
    ON_RANKS += [cases.fsdp1_trains_on_afterwards, cases.fsdp2_trains_on_afterwards]


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    return worlds.run(3, ON_RANKS, tmp_path_factory.mktemp("world"))


@pytest.mark.parametrize("case", ON_RANKS)
def test_on_three_ranks(failures, case):
    assert not failures[case], failures[case]


def test_in_one_process():
    cases.check_everything(network(), LOADER)
    streamed = DataLoader(cases.Stream(range(100)), 7)
    for loader in (DataLoader(DATA, 16, shuffle=True), streamed, iter(LOADER), list(LOADER)):
        check(validate(network(), loader, PerClassMetrics(3)))
    check(validate(torch.compile(network(), backend="eager"), LOADER, PerClassMetrics(3)))


def test_the_metric_neither_gives_nor_gets_counts():
    metric = PerClassMetrics(3)
    before = metric([0], [1])
    check(validate(network(), LOADER, metric))
    assert metric.compute() == before


@pytest.mark.parametrize("fails", [False, True])
def test_each_module_gets_its_own_mode_back(fails):
    class Merging(nn.Identity):
        def train(self, mode=True):
            self.merged = not mode
            return super().train(mode)

    model = network().append(Merging())
    model[1].eval()

    def step(batch):
        assert not torch.is_grad_enabled()
        assert not any(module.training for module in model.modules())
        if fails:
            raise KeyboardInterrupt
        return model(batch[0]), batch[1]

    with pytest.raises(KeyboardInterrupt) if fails else contextlib.nullcontext():
        validate(model, LOADER, PerClassMetrics(3), step=step)
    assert [module.training for module in model.modules()] == [True, True, False, True, True]
    assert not model[3].merged
    assert model[1].num_batches_tracked == 0


def test_several_heads_with_masks_and_skipped_batches():
    def step(batch):
        if len(batch[0]) < 16:
            return None
        odd = {"preds": batch[0].argmax(1) % 2, "target": batch[1] % 2, "mask": batch[1] > 0}
        return {"preds": batch[0], "target": batch[1], "odd": odd}

    curves = PerClassCurves(3, from_logits=True)
    heads = {"hard": PerClassMetrics(3), "soft": curves, "odd": PerClassMetrics(2)}
    found = validate(network(), LOADER, heads, step=step)
    check(found["hard"], slice(96))
    assert found["soft"] == curves(*DATA[:96])
    assert found["odd"].num_samples == (TARGET[:96] > 0).sum()


def test_tensors_move_in_any_container(gpu):
    from transformers import BatchEncoding

    @dataclasses.dataclass(frozen=True)
    class Record:
        values: object

    one, Pair = torch.ones(1), namedtuple("Pair", "name record")
    packed = nn.utils.rnn.pack_sequence([one])
    batch = {"pairs": [Pair("a", Record(one))], "more": (packed, BatchEncoding({"ids": one}))}

    def step(moved):
        (pair,), (sequence, encoding) = moved["pairs"], moved["more"]
        assert pair.name == "a"
        assert (
            pair.record.values.device == sequence.data.device == encoding.ids.device == gpu.device
        )
        return [0], [0]

    validate(nn.Identity(), [batch], PerClassMetrics(2), step=step, device=gpu.device)
    assert batch["pairs"][0].record.values is one


def test_the_padding_of_sentences_in_lists_is_left_out():
    rows = [["B-PER"], ["O", "B-PER", "I-PER"], ["B-PER", "O"]]
    sampler = DistributedSampler(rows, 2, 1, shuffle=False)
    loader = DataLoader(rows, 2, sampler=sampler, collate_fn=lambda batch: (batch, batch))
    metric = PerClassMetrics(task="entities", class_names=["O", "B-PER", "I-PER"])
    assert validate(nn.Identity(), loader, metric, step=tuple, sync=False).support.tolist() == [1]


def test_a_column_of_a_split_table_goes_by_position():
    table = pd.DataFrame({"site": pd.Categorical(SITE * 2)})
    column = train_test_split(table, test_size=0.5, random_state=0)[1]["site"]
    scores = validate(network(), LOADER, PerClassMetrics(3, group_names=SITES), group=column)
    check(scores.groups["east"], torch.tensor((column == "east").to_numpy()))


def test_groups_may_be_whole_numbers_of_any_size():
    ids = np.array([7, 1001, 2, 2] * 25)
    metric = PerClassMetrics(3, group_names=sorted(set(ids)))
    check(validate(network(), LOADER, metric, group=ids).groups["1001"], slice(1, None, 4))


def test_an_invalid_sample_raises_with_the_rest():
    batches = [(INPUTS, TARGET), (torch.full((1, 3), torch.nan), TARGET[:1])]
    with pytest.raises(InvalidInputError) as caught:
        validate(network(), batches, PerClassMetrics(3, on_invalid="defer"))
    check(caught.value.scores)


def loaders_of_all_ranks(length, drop_last):
    from accelerate.data_loader import prepare_data_loader
    from lightning.pytorch.overrides.distributed import UnrepeatedDistributedSampler

    rows, ranks = range(length), range(3)
    plain = DataLoader(rows, 3, drop_last=drop_last)
    yield [plain]
    yield [
        DataLoader(rows, 2, sampler=DistributedSampler(rows, 3, r, drop_last=drop_last))
        for r in ranks
    ]
    for kind in (DistributedSampler, UnrepeatedDistributedSampler):
        yield [DataLoader(rows, 2, sampler=kind(rows, 3, r), drop_last=drop_last) for r in ranks]
    for split in (False, True):
        options = {"num_processes": 3, "split_batches": split}
        yield [prepare_data_loader(plain, process_index=r, **options) for r in ranks]


def test_drop_last_is_refused_on_every_rank_exactly_where_it_drops_a_sample():
    def count(loader, length):
        metric = PerClassMetrics(length)
        return validate(nn.Identity(), loader, metric, step=lambda x: (x, x), sync=False).support

    for length, drop_last in itertools.product(range(3, 20), (False, True)):
        for loaders in loaders_of_all_ranks(length, drop_last):
            if len({row for x in loaders for rows in x.batch_sampler for row in rows}) == length:
                assert sum(count(loader, length) for loader in loaders).tolist() == [1] * length
                continue
            for loader in loaders:
                with pytest.raises(ValueError, match="drop_last"):
                    count(loader, length)


def test_shares_of_a_random_order_are_refused_but_not_draws_with_replacement():
    from lightning.fabric.utilities.distributed import DistributedSamplerWrapper

    def shared(sampler):
        return DataLoader(DATA, 16, sampler=DistributedSamplerWrapper(sampler, 2, 1))

    with pytest.raises(ValueError, match="its own order.*Subset"):
        validate(network(), shared(data.SubsetRandomSampler(range(5))), PerClassMetrics(3))
    assert padding_mask(shared(data.WeightedRandomSampler([1] * 5, 5)), 0).sum() == 2


def test_progress_shows_only_on_a_terminal(capsys):
    validate(network(), LOADER, PerClassMetrics(3))
    assert capsys.readouterr() == ("", "")
    for progress in (True, False):
        with contextlib.redirect_stderr(cases.Terminal()) as shown:
            check(validate(network(), LOADER, PerClassMetrics(3), progress=progress))
        assert ("/7" in shown.getvalue()) == progress


@pytest.mark.parametrize("disable", [False, True])
def test_a_loader_inside_a_progress_bar(disable):
    from tqdm.auto import tqdm

    with pytest.raises(ValueError, match="drop_last"):
        accuracy(tqdm(DataLoader(DATA, 16, drop_last=True), disable=disable))
    with contextlib.redirect_stderr(cases.Terminal()) as shown:
        padded = tqdm(DataLoader(DATA, 16, sampler=THIRD), disable=disable)
        check(validate(network(), padded, PerClassMetrics(3), sync=True), slice(2, None, 3))
    assert "validate" not in shown.getvalue()
    assert ("3/3" in shown.getvalue()) != disable


def test_heads_may_have_any_name_but_no_key_goes_unread():
    heads, both = {"val/a": PerClassMetrics(3)}, {"preds": INPUTS, "target": TARGET}
    check(validate(network(), [{"val/a": both, "loss": 0}], heads, step=dict)["val/a"])
    for outputs, key in (
        (both | {"masks": TARGET > 0}, "masks"),
        ({"val/a": both | {"weight": TARGET}}, "weight"),
        ({"val/a": both, "mask": TARGET > 0}, "mask"),
    ):
        with pytest.raises(ValueError, match=f"the key '{key}'"):
            validate(network(), [outputs], heads, step=dict)


def test_an_exported_module():
    exported = torch.export.export(network().eval(), (INPUTS,)).module()
    for model in (exported, nn.Sequential(nn.Dropout(), exported)):
        with pytest.raises(TypeError, match=r"torch.export.*nn.Identity\(\)"):
            accuracy([DATA[:]], model)
    assert model.training
    assert model[0].training
    assert accuracy([DATA[:]], nn.Identity(), step=lambda x: (exported(x[0]), x[1])) == right()


def test_counting_needs_no_tqdm():
    script = (
        "import sys; sys.modules['tqdm'] = None; import torch, torch_perclass as p;"
        "p.validate(torch.nn.Identity(), [(torch.eye(2), [0, 1])], p.PerClassMetrics(2))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True)


class Twice(nn.Module):
    def forward(self, inputs):
        return inputs, inputs


def accuracy(loader=LOADER, model=None, metric=None, **options):
    return validate(model or network(), loader, metric or PerClassMetrics(3), **options).accuracy


def right(rows=slice(None)):
    return (INPUTS.argmax(1) == TARGET)[rows].double().mean()


def first_mistake(loader, **options):
    samples = validate(nn.Identity(), loader, PerClassSamples(3, num_samples=100), **options)
    return min(mistake.index for mistake in samples.mistakes(None))


def in_the_east(group, loader=LOADER, **options):
    scores = validate(network(), loader, PerClassMetrics(3, **options), group=group)
    return scores.groups["east"].accuracy


def with_index(batch):
    return dict(zip(("preds", "target", "index"), batch, strict=True))


DICTS = [{"image": INPUTS, "label": TARGET}]
INDEXED = DataLoader(data.TensorDataset(INPUTS, TARGET, torch.arange(100)), 16, shuffle=True)
THIRD = DistributedSampler(DATA, 3, 2, shuffle=False)
FIRST_HALF = DataLoader(data.Subset(DATA, range(50)), 16)
ADVICE = [
    advice(
        lambda: accuracy(model=lambda x: x),
        ("Pass the module itself", lambda: accuracy(step=tuple), right()),
    ),
    advice(lambda: accuracy(DATA), ("DataLoader(data, 64)", accuracy, right())),
    advice(
        lambda: accuracy(DICTS),
        (
            "batch['label']",
            lambda: accuracy(DICTS, step=lambda x: (x["image"], x["label"])),
            right(),
        ),
    ),
    advice(
        lambda: accuracy(model=Twice()),
        ("picks the", lambda: accuracy(step=lambda x: (Twice()(x[0])[0], x[1])), right()),
    ),
    advice(
        lambda: accuracy(step=lambda batch: None),
        ("expected (preds, target)", lambda: accuracy(step=tuple), right()),
    ),
    advice(
        lambda: accuracy(DataLoader(cases.Stream(range(100)), 16, drop_last=True)),
        ("drop_last=False", lambda: accuracy(DataLoader(cases.Stream(range(100)), 16)), right()),
        (
            "a Subset that fills them",
            lambda: accuracy(DataLoader(data.Subset(DATA, range(96)), 16, drop_last=True)),
            right(slice(96)),
        ),
    ),
    advice(
        lambda: accuracy(DataLoader(DATA, 16, sampler=THIRD)),
        (
            "sync=False for this rank's part",
            lambda: accuracy(DataLoader(DATA, 16, sampler=THIRD), sync=False),
            right(slice(2, None, 3)),
        ),
    ),
    advice(
        lambda: accuracy(
            DataLoader(DATA, 34, sampler=THIRD),
            step=lambda x: (x[0].repeat(2, 1), x[1].repeat(2)),
            sync=False,
        ),
        (
            "unflattened",
            lambda: accuracy(
                DataLoader(DATA, 34, sampler=THIRD),
                step=lambda x: (x[0][..., None].repeat(1, 1, 2), x[1][:, None].repeat(1, 2)),
                sync=False,
            ),
            right(slice(2, None, 3)),
        ),
    ),
    advice(
        lambda: first_mistake(INDEXED, step=lambda batch: batch[:2]),
        (
            "as 'index'",
            lambda: first_mistake(INDEXED, step=with_index),
            np.flatnonzero(INPUTS.argmax(1) != TARGET)[0],
        ),
    ),
    advice(
        lambda: accuracy(INDEXED, step=tuple),
        ("tuple of length 3", lambda: accuracy(INDEXED, step=with_index), right()),
    ),
    advice(
        lambda: in_the_east(SITE, list(LOADER), group_names=SITES),
        (
            "Pass the DataLoader itself",
            lambda: in_the_east(SITE, group_names=SITES),
            right(slice(3, None, 4)),
        ),
    ),
    advice(
        lambda: in_the_east(SITE),
        (
            "group_names=sorted(set(group))",
            lambda: in_the_east(SITE, group_names=sorted(set(SITE))),
            right(slice(3, None, 4)),
        ),
    ),
    advice(
        lambda: in_the_east(SITE, FIRST_HALF, group_names=SITES),
        (
            "the values at its indices",
            lambda: in_the_east(SITE[:50], FIRST_HALF, group_names=SITES),
            right(slice(3, 50, 4)),
        ),
    ),
]


@pytest.mark.parametrize(("wrong", "steps"), ADVICE)
def test_advice(wrong, steps):
    follow(wrong, steps)
