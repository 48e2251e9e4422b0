"""Which entities are found in rows of tags."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import seqeval.scheme
import torch
from seqeval.metrics import classification_report

from tests.support.entity_problems import TYPES, sentences
from tests.support.helpers import close, counted_by_torch, numpy_takes
from torch_perclass import AmbiguousInputWarning, InvalidInputError, PerClassMetrics, evaluate

pytestmark = pytest.mark.filterwarnings("ignore:The target has")  # random tags break any scheme
TAGS = ["O", "B-X", "I-X"]


def scores_of(target, preds, **options):
    return evaluate(preds=[preds.split()], target=[target.split()], task="entities", **options)


@pytest.mark.parametrize(
    ("target", "preds", "scheme", "f1"),
    [
        ("B-X I-X I-X", "B-X I-X O", None, 0),
        ("B-X I-X", "I-X I-X", None, 1),
        ("B-X I-X", "I-X I-X", "IOB2", 0),
        ("B-X E-X S-X", "B-X I-X S-X", None, 1),
        ("B-X E-X S-X", "B-X I-X S-X", "IOBES", 2 / 3),
        ("U-X U-X", "U-X O", None, 2 / 3),
        ("B-X L-X O B-Y", "B-X L-X O O", None, 2 / 3),
        ("B-X L-X O B-Y", "B-X L-X O O", "BILOU", 1),
        ("b-per b-per o", "b-per i-per o", None, 0),
        ("PER-B PER-I O LOC-B", "PER-B PER-I O O", None, 2 / 3),
        ("B_PER I_PER O B_LOC", "B_PER I_PER O O", None, 2 / 3),
        ("B I O B", "B I O O", None, 2 / 3),
        ("B-a-b I-a-b B-a", "B-a-b I-a-b I-a-b", None, 0),
    ],
)
def test_micro_f1_of_small_sentences(target, preds, scheme, f1):
    close(scores_of(target, preds, scheme=scheme).micro.f1, f1)


def test_a_type_that_is_only_predicted_enters_the_macro_average():
    scores = scores_of("B-X O", "B-X B-Y")
    assert (scores.class_names, scores.macro.f1) == (("X", "Y"), 0.5)


def test_a_scheme_warns_when_it_drops_true_entities():
    with pytest.warns(AmbiguousInputWarning, match="1 run.*BILOU.*leave out scheme") as caught:
        scores = scores_of("B-X L-X O B-Y", "B-X L-X O O", scheme="BILOU")
    assert caught[0].filename == __file__
    assert "dropped: 1 in the target" in str(scores)


@pytest.mark.filterwarnings("error")
def test_malformed_predictions_raise_no_warning():
    assert scores_of("B-X I-X", "I-X I-X", scheme="IOB2").fn == 1


def test_entities_skip_ignored_tokens_and_end_with_their_row():
    metric = PerClassMetrics(task="entities", class_names=TAGS, ignore_index=-100)
    assert metric([[1, 2], [2, 0]], [[1, -100], [2, 0]]).tp == 2
    assert metric([[1, 0, 2]], [[1, -100, 2]]).tp == 1
    assert metric([[1, 0, 2]], [[1, 0, 2]], mask=[[1, 0, 1]]).tp == 1


@pytest.mark.parametrize("seed", range(60))
def test_both_counters_agree_with_the_reference_and_seqeval(seed):
    problem = sentences(seed)
    preds = problem.logits() if seed % 5 == 0 else problem.preds
    metric = problem.metric(zero_division=0)
    assert numpy_takes(metric, preds, problem.target)
    scores = counted_by_torch(metric, preds, problem.target)
    assert scores == metric(preds, problem.target)
    close(scores.matrix, problem.matrix())

    predicted, true = problem.as_text()
    strict, name = {}, problem.scheme
    if name == "BMES":  # which seqeval only knows with I for M
        predicted, true = ([[t.replace("M-", "I-", t[0] == "M") for t in row] for row in rows]
                           for rows in (predicted, true))  # fmt: skip
    if name is not None:
        strict = {
            "mode": "strict",
            "scheme": getattr(seqeval.scheme, name.replace("BMES", "IOBES")),
        }
    if not scores.matrix.any():
        return
    report = classification_report(true, predicted, output_dict=True, zero_division=0, **strict)
    for row, values in report.items():
        for theirs, ours in (("precision", "precision"), ("recall", "recall"), ("f1-score", "f1")):
            key = f"{ours}/{row}" if row in TYPES else f"{row.split()[0]}/{ours}"
            close(scores[key], values[theirs], name=key)


@pytest.mark.parametrize("seed", range(6))
def test_batches_groups_and_ragged_lists_give_the_same_counts(seed):
    problem, group = sentences(seed, rows=30), torch.arange(30) % 4
    metric = problem.metric(num_groups=4)
    for rows in (slice(0, 1), slice(1, 1), slice(1, 17), slice(17, 30)):
        metric.update(problem.logits()[rows], problem.target[rows], group=group[rows])
    scores = metric.compute()
    for index in range(4):
        close(scores.groups[index].matrix, problem.matrix(group == index))
    preds, target = problem.as_text()
    ragged = problem.metric(num_groups=4)(preds, target, group=group)
    for index in range(4):
        close(ragged.groups[index].matrix, problem.matrix(group == index))


@pytest.mark.parametrize("seed", range(12))
def test_both_counters_agree_on_ragged_logits_with_masks_groups_and_ignored_tokens(seed):
    problem, rng = sentences(seed, rows=20), np.random.default_rng(seed)
    lengths, group = rng.integers(0, problem.target.shape[1] + 1, 20), torch.arange(20) % 3
    mask = torch.tensor(rng.random(problem.target.shape if seed % 2 else (20, 1)) < 0.8)

    def cut(rows):
        return [row[:length] for row, length in zip(rows, lengths, strict=True)]

    metric, ragged = problem.metric(num_groups=3), (cut(problem.logits()), cut(problem.target))
    keywords = {"mask": cut(mask) if seed % 2 else mask[:, 0], "group": group}
    assert numpy_takes(metric, *ragged, **keywords)
    scores = counted_by_torch(metric, *ragged, **keywords)
    assert scores == metric(*ragged, **keywords)
    is_token = torch.arange(problem.target.shape[1]) < torch.tensor(lengths)[:, None]
    problem.target[~(is_token & mask)] = -100
    for index in range(3):
        close(scores.groups[index].matrix, problem.matrix(group == index))


@pytest.mark.parametrize("count", [PerClassMetrics.__call__, counted_by_torch])
def test_one_long_sentence_does_not_pad_the_others(count):
    rows = [["B-X", "I-X", "O"]] * 2000 + [["I-X"] * 2000]
    metric = PerClassMetrics(task="entities", class_names=TAGS)
    with torch.profiler.profile(profile_memory=True) as profile:
        assert count(metric, rows, rows).tp == 2001
    largest = max(event.cpu_memory_usage for event in profile.events())
    assert 0 < largest < 200 * sum(map(len, rows))  # padded, one bool each would take more


@pytest.mark.parametrize("seed", [0, 3])
def test_update_compiles_once(seed):
    torch.compiler.reset()
    problem = sentences(seed)
    metric = problem.metric(num_groups=2)
    update = torch.compile(metric.update, fullgraph=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for _ in range(2):
            update(problem.logits(), problem.target, group=torch.arange(12) % 2)
    close(metric.compute().matrix, 2 * problem.matrix())


@pytest.mark.parametrize("hold", [list, tuple, pd.Series, pl.Series])
def test_sentences_as_users_hold_them(hold):
    target = [["B-X", "I-X", "O"], [], ["B-Y"]]
    preds = [["B-X", "I-X", "B-X"], [], ["O"]]
    scores = evaluate(preds=hold(preds), target=hold(target), task="entities", group=[0, 1, 1])
    assert (scores.tp.tolist(), scores.fp.tolist(), scores.fn.tolist()) == ([1, 0], [1, 0], [0, 1])
    assert scores.num_samples == 4


@pytest.mark.parametrize("padding", [-100, "[PAD]"])
def test_padding_among_tags_as_text(padding):
    target, preds = [["B-X", padding, "I-X"]], [["B-X", "O", "I-X"]]
    scores = evaluate(preds=preds, target=target, task="entities", ignore_index=padding)
    assert (scores.tp, scores.num_ignored) == (1, 1)


def test_the_class_axis_may_come_first():
    problem = sentences(0)
    scores = problem.metric(class_dim=1)(problem.logits().transpose(1, 2), problem.target)
    close(scores.matrix, problem.matrix())


def test_a_tag_out_of_range_is_reported_where_it_is():
    metric = PerClassMetrics(task="entities", class_names=TAGS, ignore_index=-100)
    with pytest.raises(InvalidInputError, match=r"first at \[1, 2\]: 7"):
        metric.update([[0, 0, 0]] * 2, [[1, 2, 0], [-100, 1, 7]])
    assert metric.compute().num_samples == 0


def test_a_fault_in_ragged_sentences_is_reported_where_it_is():
    metric, rows = PerClassMetrics(task="entities", class_names=TAGS), [[0], [], [1, 2, 0]]
    with pytest.raises(InvalidInputError, match=r"first at \[2, 1\]: 7"):
        metric.update(rows, [[0], [], [1, 7, 0]])
    with pytest.raises(ValueError, match="3 float scores"):
        metric.update([torch.ones(len(row), 4) for row in rows], rows)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"class_names": ["LABEL_0", "LABEL_1"]}, "do not say where an entity begins"),
        ({"class_names": ["O", "PER", "LOC"]}, "put 'I-' before each type"),
        ({"class_names": ["O", "B-X", "I-X", "PAD"]}, "ignore_index='PAD'"),
        ({"class_names": ["O", "B-X", "L-X"], "scheme": "IOBES"}, "scheme='BILOU'"),
        ({"class_names": TAGS, "ignore_index": 0}, "would join entities"),
        ({"class_names": TAGS, "use_weights": True}, "each entity counts once"),
        ({"class_names": TAGS, "top_k": 2}, "does not apply"),
        ({"num_classes": 3}, "class_names"),
    ],
)
def test_options_that_cannot_work_are_refused_with_the_fix(options, says):
    with pytest.raises(ValueError, match=says):
        PerClassMetrics(task="entities", **options)


def test_input_that_cannot_be_read_is_refused_with_the_fix():
    with pytest.raises(ValueError, match="holds numbers.*class_names"):
        evaluate(preds=[[0, 1]], target=[[0, 1]], task="entities")
    with pytest.raises(ValueError, match="Sentence 1 has 1 tokens in preds and 2"):
        evaluate(preds=[["O"], ["B-X"]], target=[["O"], ["B-X", "O"]], task="entities")


@pytest.mark.parametrize(
    ("scheme", "counts", "f1"),
    [
        (None, [371, 168, 88], [0.7435, 0.5540, 0.7382]),
        ("IOB2", [322, 133, 137], [0.7046, 0.5459, 0.6950]),
    ],
)
def test_the_example_of_conlleval(data, scheme, counts, f1):
    blocks = (data / "chunks.txt").read_text().strip().split("\n\n")
    target, preds = ([block.split()[side::2] for block in blocks] for side in (0, 1))
    scores = evaluate(preds=preds, target=target, task="entities", scheme=scheme)
    assert [scores[name].sum() for name in ("tp", "fp", "fn")] == counts
    close(np.array([scores[f"{kind}/f1"] for kind in ("micro", "macro", "weighted")]), f1, 5e-5)
    if scheme is None:
        assert "Missed 88: 10 with another type, 78 with other bounds, 0 overlooked" in str(scores)


@pytest.mark.parametrize("scheme", [None, "IOE2"])
def test_sentences_without_any_entity(scheme):
    assert scores_of("O O", "O O", scheme=scheme).micro.f1.isnan()


def test_a_padding_tag_may_be_ignored_by_its_name():
    options = {"class_names": ["[PAD]", *TAGS], "ignore_index": "[PAD]"}
    assert PerClassMetrics(task="entities", **options)([[2, 1, 3]], [[2, 0, 3]]).tp == 1


@pytest.mark.parametrize("ignored", [None, -100, "[PAD]", "X"])
@pytest.mark.parametrize("soft", [False, True])
def test_special_tokens_are_skipped_whatever_is_ignored(ignored, soft):
    tags = ["[PAD]", *TAGS, "[CLS]", "</s>", "X" if ignored == "X" else "<pad>"]
    metric = PerClassMetrics(task="entities", class_names=tags, ignore_index=ignored)
    preds, target = torch.tensor([[2, 2, 1, 3, 2, 2]]), torch.tensor([[4, 2, 6, 3, 5, 0]])
    if soft:
        preds, target = torch.eye(7)[preds], torch.eye(7)[target]
    scores = metric(preds, target)
    assert (scores.tp, scores.fp, scores.num_samples, scores.num_ignored) == (1, 0, 2, 4)


@pytest.mark.parametrize(
    ("scheme", "tags"),
    [("IOB2", "I-X I-X O"), ("IOE2", "I-X O"), ("IOBES", "B-X I-X O"), ("BILOU", "O L-X")],
)
def test_data_in_which_a_scheme_finds_no_entity(scheme, tags):
    with pytest.warns(AmbiguousInputWarning, match="1 run.*leave out scheme"):
        scores = scores_of(tags, tags, scheme=scheme, zero_division=0)
    rows, theirs = [tags.split()], getattr(seqeval.scheme, scheme)
    assert seqeval.scheme.Entities(rows, theirs).entities == [[]]
    assert not scores.matrix.any()
    assert scores_of(tags, tags).micro.f1 == 1


def test_results_with_the_same_types_add_up_whatever_their_tags():
    assert (scores_of("B-X I-X", "B-X I-X") + scores_of("B-X", "B-X")).tp == 2


def test_slips_in_the_tags_do_not_pass_as_new_types():
    with pytest.raises(ValueError, match="'PER' and 'per'"):
        scores_of("B-PER I-PER", "b-per i-per")
    with pytest.raises(ValueError, match="have no type, but others have one"):
        scores_of("B-PER I O", "B-PER O O")
    with pytest.raises(ValueError, match="Split each sentence"):
        evaluate(preds=["B-X O", "O B-X"], target=["B-X O", "O B-X"], task="entities")
    with pytest.raises(ValueError, match="BIO is IOB2"):
        scores_of("B-X", "B-X", scheme="BIO")
