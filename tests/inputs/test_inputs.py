"""What update takes, and how it answers the rest."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import torch

from tests.support.helpers import FLOATS, INF, NAN, SIGNED, UNSIGNED, close, count
from torch_perclass import InvalidInputError, PerClassMetrics, Scores

BINARY, MULTILABEL = {"task": "binary"}, {"task": "multilabel"}


def read_only(values):
    values = np.array(values)
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        read_only,
        lambda x: np.array(x[::-1])[::-1],
        lambda x: np.array(x, ">i4"),
        lambda x: np.array(x, np.ulonglong),
        lambda x: np.array([(0, v) for v in x], "i1,i4")["f1"],
        lambda x: [torch.tensor(v) for v in x],
        lambda x: torch.tensor(x)[:, None],
        lambda x: torch.tensor(x).float()[:, None],
        lambda x: torch.tensor(x).float().requires_grad_() * 1,
        lambda x: torch.nn.Parameter(torch.tensor(x).float()),
        *(lambda x, d=d: torch.tensor(x).to(d) for d in SIGNED + UNSIGNED + FLOATS[:3]),
    ],
)
def test_labels_in_any_form(device, form):
    preds, target, expected = [0, 2, 2, 1], [0, 1, 2, 2], [[1, 0, 0], [0, 0, 1], [0, 1, 1]]
    for pair in ((form(preds), target), (preds, form(target)), (form(preds), form(target))):
        assert count(device, *pair, 3).matrix.tolist() == expected


@pytest.mark.parametrize("keep_matrix", [True, False])
@pytest.mark.parametrize(
    "extra", [{}, {"ignore_index": 9}, {"mask": True}, {"group": 0, "num_groups": 1}]
)
def test_a_single_sample(device, extra, keep_matrix):
    for preds, target in ((1, 1), (1.0, 1), ([0.1, 0.7, 0.2], 1), ([0.1, 0.7, 0.2], [1]), ([1], 1)):
        scores = count(device, torch.tensor(preds), target, 3, keep_matrix=keep_matrix, **extra)
        assert scores.tp.tolist() == [0, 1, 0]
    assert count(device, torch.tensor(0.9), 1, **BINARY, **extra).tp.tolist() == [0, 1]
    assert count(device, [1, 0], [1, 1], 2, **MULTILABEL, **extra).fn.tolist() == [0, 1]


@pytest.mark.parametrize("options", [{}, BINARY, MULTILABEL])
def test_an_empty_batch(device, options):
    assert count(device, [], [], 2, **options).num_samples == 0


def test_keywords_may_have_the_targets_axis_of_size_1(device):
    preds, target = torch.zeros(2, 3, 4, 5), torch.zeros(2, 1, 4, 5)
    for shape in ((2,), (2, 1), (2, 1, 4), (2, 4), (2, 4, 5), (2, 1, 4, 5)):
        mask = torch.ones(shape)
        mask[0] = 0
        assert count(device, preds, target, 3, mask=mask).num_samples == 20


def test_labels_need_not_have_the_class_axis(device):
    assert count(device, [[0, 1]], [[0, 1]], 3, class_dim=2).tp.tolist() == [1, 1, 0]


def test_tensor_subclasses(device):
    class Tagged(torch.Tensor):
        pass

    preds = torch.eye(3, device=device).repeat(5000, 1).as_subclass(Tagged)
    for options in ({}, {"top_k": 2}):
        metric = PerClassMetrics(3, **options)
        for scores in (metric(preds, preds.argmax(1)), metric.compute()):
            assert scores.tp.tolist() == [5000] * 3
            assert type(scores.tp) is torch.Tensor


def test_inputs_are_not_kept_alive(device):
    preds = torch.randn(4, 3, device=device, requires_grad=True) * 2
    metric, alive = PerClassMetrics(3), weakref.ref(preds)
    scores = metric(preds, [0, 1, 2, 0])
    del preds
    gc.collect()
    assert alive() is None
    assert not scores.recall.requires_grad


@pytest.mark.parametrize("size", [4, 20_000])
def test_bools_whose_bytes_are_255_as_from_pillow(device, size):
    true = np.full(size, 255, np.uint8).view(bool)
    scores = count(device, true, true, mask=true, ignore_index=255, **BINARY)
    assert scores.tp.tolist() == [0, size]


def test_narrow_labels_are_widened(device):
    label = torch.tensor([18], dtype=torch.uint8)
    assert count(device, label, label, 19).matrix.nonzero().tolist() == [[18, 18]]


def test_counts_go_on_past_float32(device):
    metric, zeros = PerClassMetrics(2), torch.zeros(2**24, dtype=torch.uint8, device=device)
    metric.update(zeros, zeros)
    for _ in range(10):
        metric.update(0, 0)
    assert metric.compute().tp[0] == 16_777_226


def test_binary(device):
    scores = count(device, torch.tensor([[0.1], [0.8], [0.9]]), [0, 1, 1], **BINARY)
    assert scores.matrix.tolist() == [[1, 0], [0, 2]]


@pytest.mark.parametrize("size", [4, 2])
def test_logits_are_never_guessed_from_values(device, size):
    metric = PerClassMetrics(from_logits=True, device=device, **BINARY)
    preds, target = torch.tensor([0.2, 0.4, -3.0, 3.0]), torch.tensor([1, 1, 0, 1])
    for batch in zip(preds.split(size), target.split(size), strict=True):
        metric.update(*batch)
    assert metric.compute().matrix.tolist() == [[1, 0], [0, 3]]


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.parametrize("from_logits", [False, True])
def test_no_half_precision_score_is_rounded_across_the_threshold(device, dtype, from_logits):
    bits = torch.arange(-(2**15), 2**15).short()
    if dtype == torch.bfloat16:  # once compiled code has loaded, some threads may flush subnormals
        bits = bits[((bits & 0x7F80) != 0) | ((bits & 0x7F) == 0)]
    every = bits.view(dtype)
    every = every[~every.isnan() if from_logits else (every >= 0) & (every <= 1)]
    for threshold in (0.1, 0.3, 0.5, 0.7, 0.999):
        cutoff = np.log(threshold / (1 - threshold)) if from_logits else threshold
        truth = every.double() > cutoff
        scores = count(device, every, truth, threshold=threshold, from_logits=from_logits, **BINARY)
        assert scores.accuracy == 1


def test_top_k_ranks_the_lower_index_first(device):
    assert count(device, torch.zeros(4, 4), [0, 1, 1, 3], 4, top_k=2).accuracy == 0.75


@pytest.mark.parametrize("classes", [2**15 - 1, 2**15, 2**15 + 1, 2**16 + 2])
def test_top_k_among_more_classes_than_int16_holds(device, classes):
    preds, target = torch.zeros(2, classes), [classes - 1, classes - 2]
    assert count(device, preds, target, classes, top_k=3).accuracy == 0
    assert count(device, preds, target, classes, top_k=classes - 1).accuracy == 0.5


def test_multilabel_ignores_single_entries(device):
    target, preds = [[1, -1], [0, 1], [-1, -1]], [[1, 1], [1, 1], [0, 0]]
    scores = count(device, preds, target, 2, ignore_index=-1, **MULTILABEL)
    assert (scores.accuracy, scores.support.tolist()) == (0.5, [1, 1])
    assert (scores.num_samples, scores.num_ignored) == (2, 3)


def test_weights(device64):
    scores = count(device64, [0, 1, 1], [0, 0, 1], 2, weight=[3, 1, 2])
    close(scores.recall, [0.75, 1])
    close(scores.precision, [1, 2 / 3])
    assert scores.num_samples == 3


@pytest.mark.parametrize("keep_matrix", [True, False])
def test_a_weighted_count_of_nothing_is_exactly_zero(device64, keep_matrix):
    scores = count(
        device64, [0, 1, 0], [0, 0, 1], 2, weight=[0.2, 0.1, 0.1], keep_matrix=keep_matrix
    )
    assert scores.tn[0] == scores.specificity[0] == scores.gmean[0] == 0
    rng = np.random.default_rng(0)
    for _ in range(200):  # every sample touches class 0
        other, side = rng.integers(6, size=40), rng.integers(2, size=40)
        pair = other * side, other * (1 - side)
        assert count(device64, *pair, 6, weight=rng.random(40), keep_matrix=keep_matrix).tn[0] == 0


def test_a_huge_weight_does_not_swallow_a_small_one(device64):
    scores = count(device64, [0, 1, 1], [0, 0, 1], 2, weight=[1e20, 1, 2])
    assert (scores.fn[0], scores.tn[0]) == (1, 2)


def test_an_ignored_target_hides_a_prediction_out_of_range(device):
    scores = count(device, [0, 1, -1], [0, 1, -1], 2, ignore_index=-1)
    assert (scores.accuracy, scores.num_ignored) == (1, 1)


def test_nothing_under_a_mask_or_an_ignored_target_is_invalid(device64):
    preds = [[1.0, 0], [NAN, NAN], [NAN, 0]]
    keywords = {"mask": [1, 0, 1], "weight": [2, NAN, -1], "group": [1, 7, -1]}
    scores = count(device64, preds, [0, 5.5, 9], 2, ignore_index=9, num_groups=2, **keywords)
    assert scores.matrix.tolist() == [[2, 0], [0, 0]]
    assert (scores.num_samples, scores.num_ignored, scores.num_invalid) == (1, 1, 0)
    assert [int(group.num_ignored) for group in scores.groups] == [0, 0]


ROWS = [[1.0, 0], [0, 1.0]]
INVALID = [
    # preds, target, classes, keywords, how many, what the message says
    ([3, 1], [0, 1], 3, {}, 1, "predicted label outside 0 to 2"),
    ([-1, 1], [0, 1], 3, {}, 1, "predicted label outside 0 to 2"),
    ([1, 2, 2], [1, 2, 3], 3, {}, 1, "target outside 0 to 2"),
    ([0, 0], [0, -100], 3, {}, 1, "ignore_index"),
    ([0, 0], [0, 255], 3, {}, 1, "ignore_index"),
    ([0, 0, 0], [0.5, NAN, INF], 3, {}, 3, "not a whole number"),
    ([[NAN, NAN, NAN], [9, 0, NAN]], [0, 2], 3, {}, 2, "2 with a NaN score"),
    ([[NAN, 0, 1], [9, 0, 1]], [2, 2], 3, {"top_k": 2}, 1, "NaN score"),
    ([0.1, 0.8, 0.9], [0, 1, 1], 2, {}, 3, 'task="binary"'),
    ([0, -1, 1, -1], [0, 0, 1, 1], 2, {}, 2, "a class of its own and select"),
    (ROWS, [[1, 1], [0, 0]], 2, {"ignore_index": 0}, 2, "does not sum to 1"),
    (ROWS, [[2, -1], [NAN, 1]], 2, {}, 2, "does not sum to 1"),
    ([0.9, 0.1], [0.9, 0.1], 2, BINARY, 2, "target > 0.5"),
    ([1.0005, -0.0005, 1.002, -3], [1, 0, 1, 0], 2, BINARY, 2, "from_logits"),
    ([NAN, INF], [1, 0], 2, BINARY | {"from_logits": True}, 1, "NaN score"),
    ([2, 1], [1, 0], 2, BINARY, 1, "outside 0 to 1"),
    ([[1, 0], [1, 1]], [[1, 2], [2, 2]], 2, MULTILABEL, 3, "target outside 0 to 1"),
    ([0, 0, 0, 0], [0, 0, 0, 0], 2, {"weight": [-1, NAN, INF, 0]}, 3, "sample_weight"),
    ([0, 0, 0, 0], [0, 0, 0, 0], 2, {"group": [-1, 2, 0.5, 1], "num_groups": 2}, 3, "num_groups"),
    ([0, 0, 0], [0, 0, 0], 2, {"mask": [2, -INF, 1]}, 2, "neither 0 nor 1"),
]


@pytest.mark.parametrize(("preds", "target", "classes", "keywords", "number", "says"), INVALID)
def test_invalid_samples(device64, preds, target, classes, keywords, number, says):
    for mode in ("raise", "defer"):
        with pytest.raises(
            InvalidInputError, match=f"(?s)Found {number} invalid.*{says}"
        ) as caught:
            count(device64, preds, target, classes, on_invalid=mode, **keywords)
    skipped = count(device64, preds, target, classes, on_invalid="skip", **keywords)
    assert pickle.loads(pickle.dumps(caught.value)).scores == skipped
    assert skipped.num_invalid == number
    if "weight" not in keywords:
        assert (
            skipped.matrix.sum()
            == np.size(target if "task" in keywords else range(len(target))) - number
        )


@pytest.mark.parametrize("size", [4, 400_000])
def test_a_refused_batch_changes_nothing_and_the_message_shows_the_value(size):
    metric = PerClassMetrics(3)
    metric.update([0, 1], [0, 2])
    before, target = metric.compute(), torch.zeros(size, dtype=torch.long)
    target[-1] = 255
    for call in (metric.update, metric):
        with pytest.raises(InvalidInputError, match=rf"first at \[{size - 1}\]: 255"):
            call(torch.zeros_like(target), target)
    assert metric.compute() == before


def test_deferred_errors_wait_for_compute_and_last_until_reset(device):
    metric = PerClassMetrics(2, on_invalid="defer", device=device)
    assert metric([0, 5], [0, 0]).num_invalid == 1
    for _ in range(2):
        with pytest.raises(InvalidInputError):
            metric.compute()
    metric.reset()
    assert metric.compute() == Scores.from_matrix([[0, 0], [0, 0]])


Z, L = torch.zeros, lambda *shape: torch.zeros(shape, dtype=torch.long)


@pytest.mark.parametrize(
    ("preds", "target", "keywords", "says"),
    [
        (Z(2, 5, 3), L(2, 5), {}, "class_dim=-1"),
        (Z(4, 5), L(4), {}, r"\(4, 5\).*3 classes.*num_classes"),
        (Z(4, 3), L(5), {}, "nothing is broadcast"),
        (L(4), L(1), {}, "nothing is broadcast"),
        (L(4), Z(4, 3), {}, "order of the arguments"),
        (L(4, 3), L(4), {}, r"preds.float\(\)"),
        (Z(2, 5, 5), L(2, 5, 5), {}, r"preds.long\(\)"),
        (Z(4, 3), L(4), {"class_dim": 2}, "expected an axis from -2 to 1"),
        (L(4), L(4), {"top_k": 2}, "needs float scores"),
        (L(4), L(4), {"mask": L(1)}, r"mask has shape \(1,\)"),
        (L(4, 5), L(4, 5), {"mask": L(5)}, "leading axes"),
        (L(4, 5, 5), L(4, 5, 5), {"mask": L(4, 1, 5)}, "leading axes"),
        (Z(4, 3), Z(4, 3), {"mask": L(4, 3)}, "leading axes"),
        (L(4), L(4), {"group": L(4)}, "num_groups=None"),
        (L(4), L(4), {"num_groups": 2}, "group is missing"),
        (Z(4, 2), L(4), BINARY, "task='multiclass'"),
        (Z(4, 3), L(4), MULTILABEL, "multi-hot"),
        (Z(4, 3), L(4, 3), MULTILABEL | {"weight": Z(4, 3)}, r"expected \(4,\)"),
        ([[0, 1], [0]], L(2), {}, "does not form an array"),
        (["cat"], L(1), {}, "labels="),
        ({"logits": Z(1, 3)}, L(1), {}, "take the logits out"),
        (None, L(1), {}, "NoneType"),
        (np.ma.array([0]), L(1), {}, "masked array"),
        (Z(4, 3, dtype=torch.complex64), L(4), {}, "complex64"),
        (Z(4, 3).to_sparse(), L(4), {}, "sparse"),
    ],
)
def test_wrong_shapes_and_types(device64, preds, target, keywords, says):
    with pytest.raises((ValueError, TypeError), match=says):
        count(device64, preds, target, 2 if keywords == BINARY else 3, **keywords)


def test_weights_need_the_option(device):
    with pytest.raises(ValueError, match="use_weights=True"):
        PerClassMetrics(2, device=device).update([0], [0], sample_weight=[1])
