"""Shapes that fit two readings are refused by compute, unless a batch or the target tells."""

import numpy as np
import pytest
import torch

from tests.advice.following import advice, follow
from tests.support.helpers import close, count
from torch_perclass import InvalidInputError, PerClassCurves, PerClassMetrics, compare, evaluate

TRUE, PREDICTED = torch.tensor([0, 0, 0, 1, 1]), torch.tensor([0, 0, 0, 0, 1])
HOT, SOFTMAX = torch.eye(2)[TRUE], torch.eye(2)[PREDICTED] * 0.8 + 0.1
ROWS = torch.eye(3).long()[PREDICTED], torch.eye(3).long()[TRUE]
TOKENS = torch.tensor([[0, 0, 1], [2, 2, 2]])
LOGITS = torch.eye(3)[TOKENS]  # the classes are last; on axis 1, four of six are wrong
MULTILABEL, BINARY = {"task": "multilabel"}, {"task": "binary"}
ENTITIES = {"task": "entities", "class_names": ["O", "B-X", "B-Y"]}
TAGS = ["B-X", "O", "B-Y"]
MASKS = dict.fromkeys(("preds", "target"), torch.ones(3, 2, 4, 4).tril().long())


def accuracy(preds, target, classes=3, **options):
    return count("cpu", preds, target, classes, **options).accuracy


def entities(preds, target, **options):
    return evaluate(preds=preds, target=target, **ENTITIES, **options).tp.sum()


def auroc(preds, target, **options):
    metric = PerClassCurves(2, **options)
    metric.update(preds, target)
    return metric.compute().macro.auroc


ADVICE = [
    advice(
        lambda: accuracy(*ROWS),
        ("preds.float()", lambda: accuracy(ROWS[0].float(), ROWS[1]), 4 / 5),
        ("task='multilabel'", lambda: accuracy(*ROWS, **MULTILABEL), 4 / 5),
        ("preds[:, None]", lambda: accuracy(ROWS[0][:, None], ROWS[1]), 13 / 15),
    ),
    advice(
        lambda: accuracy(*ROWS, class_dim=-1, on_invalid="skip"),
        ("unsqueeze(-1)", lambda: accuracy(ROWS[0].unsqueeze(-1), ROWS[1], class_dim=-1), 13 / 15),
    ),
    advice(
        lambda: evaluate(**MASKS, labels=[0, 1]),
        ("task='binary'", lambda: evaluate(**MASKS, **BINARY).support, [36, 60]),
    ),
    advice(
        lambda: accuracy(SOFTMAX, HOT, 2, **BINARY),
        ("task='multiclass'", lambda: count("cpu", SOFTMAX, HOT, 2).recall, [1, 0.5]),
        ("[:, None]", lambda: count("cpu", SOFTMAX[:, None], HOT, **BINARY).recall, [0.8, 0.8]),
    ),
    advice(
        lambda: auroc(SOFTMAX, HOT, **BINARY),
        ("softmax", lambda: auroc(SOFTMAX, HOT), 0.75),
        ("preds[:, None]", lambda: auroc(SOFTMAX[:, None], HOT, **BINARY), 0.8),
    ),
    advice(
        lambda: accuracy(LOGITS, TOKENS),
        ("class_dim=-1", lambda: accuracy(LOGITS, TOKENS, class_dim=-1), 1),
        ("class_dim=1", lambda: accuracy(LOGITS.mT, TOKENS, class_dim=1), 1),
    ),
    advice(
        lambda: accuracy(LOGITS, LOGITS, **MULTILABEL),
        ("last axis", lambda: count("cpu", LOGITS, LOGITS, 3, class_dim=2, **MULTILABEL).tp[2], 3),
    ),
    advice(
        lambda: entities(LOGITS, TOKENS),
        ("the last was taken", lambda: entities(LOGITS, TOKENS, class_dim=-1), 4),
    ),
    advice(
        lambda: entities(TAGS, TAGS),
        ("[tags]", lambda: entities([TAGS], [TAGS]), 2),
        ("a flat row of 3 tags", lambda: entities([TAGS], [TAGS]), 2),
    ),
    advice(
        lambda: PerClassMetrics(**ENTITIES).update(LOGITS.flatten(0, 1), TOKENS.flatten()),
        ("tags[None]", lambda: entities(TOKENS[0][None], TOKENS[0][None]), 1),
    ),
]


@pytest.mark.parametrize(("wrong", "steps"), ADVICE)
def test_the_advice_leads_to_the_right_number(wrong, steps):
    follow(wrong, steps)


DOUBTFUL = {
    "one-hot rows": (*ROWS, {"num_classes": 3}),
    "one-hot masks": (*(x[..., None, None].expand(5, 3, 2, 4) for x in ROWS), {"num_classes": 3}),
    "two columns": (SOFTMAX, HOT, BINARY),
    "two channels": (*(x[..., None].expand(5, 2, 4) for x in (SOFTMAX, HOT)), BINARY),
    "two axes": (LOGITS, TOKENS, {"num_classes": 3}),
    "two axes of a large matrix": (torch.eye(600)[None], torch.arange(600)[None], {}),
    "two axes of tags": (LOGITS, TOKENS, ENTITIES),
}


@pytest.mark.parametrize("extra", ["", "mask", "group", "sample_weight"])
@pytest.mark.parametrize("case", DOUBTFUL)
def test_only_compute_refuses_and_nothing_is_lost(device64, case, extra):
    preds, target, options = DOUBTFUL[case]
    if options is ENTITIES and extra == "sample_weight":
        return
    rows = torch.arange(len(target))
    given = {"mask": rows != 1, "group": rows % 2, "sample_weight": rows + 0.1}
    given = {extra: given[extra]} if extra else {}
    metric = PerClassMetrics(
        **options or {"num_classes": 600},
        num_groups=2 if extra == "group" else None,
        use_weights=extra == "sample_weight",
        device=device64,
    )
    metric.update(preds, target, **given)
    result = metric(preds, target, **given)
    with pytest.raises(InvalidInputError) as caught:
        metric.compute()
    close(caught.value.scores.tp, 2 * result.tp)
    assert result.num_invalid == 0
    metric.reset()
    assert metric.compute().num_samples == 0


@pytest.mark.parametrize("case", ["one-hot rows", "two columns", "two axes"])
def test_compiled_code_and_whole_arrays_are_refused_too(case):
    preds, target, options = DOUBTFUL[case]
    metric = PerClassMetrics(**options)
    torch.compiler.reset()
    torch.compile(metric.update, fullgraph=True, backend="aot_eager")(preds, target)
    for call in (
        metric.compute,
        lambda: evaluate(preds=preds, target=target, **options),
        lambda: compare(preds=preds, baseline=preds, target=target, **options),
    ):
        with pytest.raises(InvalidInputError):
            call()


@pytest.mark.parametrize("case", ["one-hot rows", "one-hot masks", "two columns", "two channels"])
def test_a_first_call_refuses_a_one_hot_target_and_counts_nothing(case):
    preds, target, options = DOUBTFUL[case]
    metric = PerClassMetrics(**options)
    for _ in range(2):
        with pytest.raises(InvalidInputError, match=r"preds\[:, None\]"):
            metric(preds, target)
    assert metric.compute().num_samples == 0
    assert metric(preds[:, None], target).num_samples == target.numel()


def test_a_call_takes_rows_that_are_not_one_hot_or_come_later_in_a_run():
    tags = torch.tensor([[0, 1, 0], [0, 1, 1]])
    metric = PerClassMetrics(3)
    assert metric(tags, tags).num_samples == 6
    metric.reset()
    assert metric(tags[:1], tags[:1]).num_samples == 3  # one-hot by chance, in a later epoch


def test_a_first_call_judges_the_samples_that_count():
    padded = ROWS[1].index_fill(0, torch.tensor(0), -100)
    metric = PerClassMetrics(3, ignore_index=-100)
    for target in (padded + 7, padded):  # a refused batch is no first call
        with pytest.raises(InvalidInputError):
            metric(ROWS[0], target)
    mask = torch.arange(10).view(5, 2) > 0
    assert PerClassMetrics(**BINARY)(SOFTMAX, HOT, mask=mask).num_samples == 9
    assert PerClassMetrics(3)([[0, 2, 0]], [[0, 1, 0]]).num_samples == 3
    assert PerClassMetrics(3, on_invalid="defer")(*ROWS).num_samples == 15


def test_one_such_batch_among_others_is_normal(device):
    metric = PerClassMetrics(3, device=device)
    for length in (3, 4):
        metric.update(torch.zeros(2, 3, length), torch.zeros(2, length))
        metric.update(torch.zeros(2, length).long(), torch.zeros(2, length))
    assert metric.compute().num_samples == 28


def test_the_target_can_rule_out_the_other_reading(device):
    assert count(device, TOKENS * 0, TOKENS, 3).num_samples == 6
    assert count(device, ROWS[0] * 5, ROWS[1] * 5, labels=[0, 5, 9]).num_samples == 15
    assert count(device, SOFTMAX, HOT * TRUE[:, None], **BINARY).num_samples == 10


def test_a_slice_is_read_as_the_whole_is():
    arrays = {"preds": TOKENS, "target": TOKENS, "num_classes": 3, "slice_by": ["a", "b"]}
    assert evaluate(**arrays)["a"].accuracy == 1
    assert compare(baseline=TOKENS, **arrays)["a"].change("accuracy") == 0


def test_a_squeezed_batch_of_one_sentence_is_still_one_sentence():
    for preds in (TOKENS[1:], np.eye(3)[TOKENS[1:]]):
        assert entities(preds, TOKENS[1], class_dim=-1) == 3
    assert entities(TOKENS[1], TOKENS[1:]) == 3
