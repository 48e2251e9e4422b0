"""Following each message about tags and sentences leads to the right number."""

import pytest
import torch

from tests.advice.following import advice, follow
from torch_perclass import (
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    entity_mistakes,
    evaluate,
)

TAGS = ["O", "B-PER", "I-PER"]
IDS = torch.tensor([[1, 2, 0], [0, 1, 0]])
LOGITS = torch.eye(3)[IDS]  # as many tokens as tags


def rows(text):
    return [sentence.split() for sentence in text.split("|")]


def joined(text):
    return [x for row in rows(text) for x in row]


def scores(target, preds, **options):
    return evaluate(preds=rows(preds), target=rows(target), task="entities", **options)


def f1(target, preds, **options):
    return scores(target, preds, **options).micro.f1


def f1_of_ids(preds, target, tags=TAGS, mask=None, **options):
    metric = PerClassMetrics(task="entities", class_names=tags, **options)
    metric.update(preds, target, mask=mask)
    return metric.compute().micro.f1


def renamed(texts, old, new):
    return [text.replace(old, new) for text in texts]


SUB_WORDS = "B-PER X I-PER X O B-LOC", "B-PER X O X O B-LOC"
PADDED = [f"{text} [PAD]" for text in SUB_WORDS]
SUB_WORD_IDS = [[1, 4, 0, 4, 0, 3, 0]], [[1, 4, 2, 4, 0, 3, -100]]
SPEECH = "DET NOUN NOUN VERB | PRON VERB ADV", "DET ADJ NOUN VERB | PRON VERB ADV"
SPEECH_WITH_LETTERS = renamed(renamed(SPEECH, "DET", "M"), "PRON", "O")


def token_accuracy(target, preds):
    return evaluate(preds=joined(preds), target=joined(target)).accuracy


def f1_in_groups(count):
    metric = PerClassMetrics(task="entities", class_names=TAGS, num_groups=count)
    return metric(IDS[:, :2], IDS[:, :2], group=[0, 1]).by_group("micro/f1")


def wrong_words(tokens, **options):
    found = entity_mistakes(preds=[["O", "O"]], target=[["O", "B-PER"]], tokens=tokens, **options)
    return [mistake.text for mistake in found]


PIECES, WORD_IDS = ["[CLS]", "in", "Ko", "##ba", "##ne", "[SEP]"], [None, 0, 1, 1, 1, None]
PIECE_LABELS = [-100, 0, 1, -100, -100, -100]


def missed_text(labels, tokens):
    options = {"class_names": TAGS, "ignore_index": -100}
    found = entity_mistakes(preds=[[0] * len(labels)], target=[labels], tokens=[tokens], **options)
    return [mistake.text for mistake in found]


WITH_X = [*TAGS, "B-LOC", "X"]
STRAY = "B-P O B-P I-P", "S-P O B-P I-P"
PHRASES = "DT NN -LRB- NP-S", "DT DT -LRB- NP-S"
RAGGED = [LOGITS[0], LOGITS[1, :2]], [IDS[0], IDS[1, :2]]
ADVICE = [
    advice(
        lambda: missed_text(PIECE_LABELS, ["in", "Kobane"]),
        (
            "word_ids(index)",
            lambda: missed_text(
                [PIECE_LABELS[WORD_IDS.index(i)] for i in (0, 1)], ["in", "Kobane"]
            ),
            ["Kobane"],
        ),
        ("ends at its last sub-word that", lambda: missed_text(PIECE_LABELS, PIECES), ["Ko"]),
    ),
    advice(
        lambda: f1("B-PER O B_LOC", "B-PER O O"),
        ("Correct the spelling of 'B_LOC'", lambda: f1("B-PER O B-LOC", "B-PER O O"), 2 / 3),
    ),
    advice(
        lambda: f1("B-PER 0 0", "B-PER B-LOC 0"),
        ("words outside any entity, rename", lambda: f1("B-PER O O", "B-PER B-LOC O"), 2 / 3),
    ),
    advice(
        lambda: f1(*STRAY, scheme="IOB2"),
        ("Correct such tags", lambda: f1(*renamed(STRAY, "S-", "B-"), scheme="IOB2"), 1),
        ("leave out scheme", lambda: f1(*STRAY), 1),
    ),
    advice(
        lambda: f1_of_ids(*SUB_WORD_IDS, WITH_X),
        (
            "padding, rename it '[PAD]'",
            lambda: f1_of_ids(*SUB_WORD_IDS, renamed(WITH_X, "X", "[PAD]"), ignore_index=-100),
            0.5,
        ),
    ),
    advice(
        lambda: f1_of_ids(*SUB_WORD_IDS, WITH_X, ignore_index="X"),
        (
            "pass it as ignore_index, and rename the tag 'X' to '[PAD]'",
            lambda: f1_of_ids(*SUB_WORD_IDS, renamed(WITH_X, "X", "[PAD]"), ignore_index=-100),
            0.5,
        ),
    ),
    advice(lambda: f1(*PHRASES), ("leave out task", lambda: token_accuracy(*PHRASES), 0.75)),
    advice(
        lambda: evaluate(preds=[["B-P", "B-P"]], target=[["B-P", None]], task="entities"),
        (
            "a tag in target that is missing",
            lambda: f1_of_ids([["B-P"] * 2], [["B-P", None]], ["O", "B-P"], mask=[[1, 0]]),
            1,
        ),
    ),
    advice(
        lambda: wrong_words(["Hi Ada"]),
        ("sentence.split()", lambda: wrong_words(rows("Hi Ada")), ["Ada"]),
    ),
    advice(
        lambda: wrong_words([[7, 8]]),
        ("convert_ids_to_tokens", lambda: wrong_words([["Hi", "Ada"]]), ["Ada"]),
    ),
    advice(
        lambda: wrong_words([["Ada"]]),
        ("with the special tokens", lambda: wrong_words([["[CLS]", "Ada"]]), ["Ada"]),
    ),
    advice(
        lambda: wrong_words(None, task="multiclass"),
        ("Leave it out", lambda: wrong_words([["Hi", "Ada"]]), ["Ada"]),
        (
            "use PerClassSamples",
            lambda: PerClassSamples(2, num_samples=2)([0, 0], [0, 1]).mistakes()[0].index,
            1,
        ),
    ),
    advice(
        lambda: PerClassSamples(task="entities", class_names=TAGS, num_samples=2),
        ("use entity_mistakes", lambda: wrong_words([["Hi", "Ada"]]), ["Ada"]),
    ),
    advice(
        lambda: f1_of_ids(IDS, IDS, ["O", "[PAD]"]),
        ("Pass all tags", lambda: f1_of_ids(IDS, IDS), 1),
    ),
    advice(lambda: f1_in_groups(2**28), ("fewer groups", lambda: f1_in_groups(2), [1, 1])),
    advice(
        lambda: f1_of_ids(*RAGGED, TAGS[:2]),
        ("class_names has every tag", lambda: f1_of_ids(*RAGGED), 1),
    ),
    advice(
        lambda: f1(*SUB_WORDS), ("ignore_index='X'", lambda: f1(*SUB_WORDS, ignore_index="X"), 0.5)
    ),
    advice(lambda: f1(*PADDED), ("ignore_index='X'", lambda: f1(*PADDED, ignore_index="X"), 0.5)),
    advice(
        lambda: f1_of_ids(*SUB_WORD_IDS, [*TAGS, "B-LOC", "X"], ignore_index=-100),
        (
            "rename it '[PAD]'",
            lambda: f1_of_ids(*SUB_WORD_IDS, [*TAGS, "B-LOC", "[PAD]"], ignore_index=-100),
            0.5,
        ),
    ),
    advice(
        lambda: f1("B-PER 0 I-PER", "B-PER 0 0"),
        ("rename it to the letter 'O'", lambda: f1("B-PER O I-PER", "B-PER O O"), 2 / 3),
    ),
    advice(
        lambda: evaluate(preds=rows(SPEECH[1]), target=rows(SPEECH[0])),
        ("[x for row in rows for x in row]", lambda: token_accuracy(*SPEECH), 6 / 7),
    ),
    advice(
        lambda: f1(*SPEECH), ("leave out task, and join", lambda: token_accuracy(*SPEECH), 6 / 7)
    ),
    advice(
        lambda: f1(*SPEECH_WITH_LETTERS),
        ("leave out task, and join", lambda: token_accuracy(*SPEECH_WITH_LETTERS), 6 / 7),
    ),
    advice(
        lambda: f1("PER PER O LOC", "PER O O LOC"),
        ("put 'I-' before each type", lambda: f1("I-PER I-PER O I-LOC", "I-PER O O I-LOC"), 0.5),
    ),
    advice(
        lambda: evaluate(preds=rows("B-PER O | O"), target=rows("B-PER O | B-PER")),
        ("task='entities'", lambda: f1("B-PER O | B-PER", "B-PER O | O"), 2 / 3),
    ),
    advice(
        lambda: f1_of_ids(IDS, IDS, ["LABEL_0", "LABEL_1", "LABEL_2"]),
        ("the data set's tags as class_names", lambda: f1_of_ids(IDS, IDS), 1),
    ),
    advice(
        lambda: evaluate(preds=IDS, target=IDS, task="entities"),
        ("Pass the tags as class_names", lambda: f1_of_ids(IDS, IDS), 1),
    ),
    advice(
        lambda: f1_of_ids(IDS, IDS, TAGS[:2]),
        ("every tag in class_names", lambda: f1_of_ids(IDS, IDS), 1),
    ),
    advice(
        lambda: f1_of_ids(LOGITS.transpose(1, 2), IDS),
        ("class_dim=1", lambda: f1_of_ids(LOGITS.transpose(1, 2), IDS, class_dim=1), 1),
        ("class_dim=-1", lambda: f1_of_ids(LOGITS, IDS, class_dim=-1), 1),
    ),
    advice(
        lambda: f1_of_ids(LOGITS[:, :2].transpose(1, 2), IDS[:, :2]),
        (
            "pass class_dim=1",
            lambda: f1_of_ids(LOGITS[:, :2].transpose(1, 2), IDS[:, :2], class_dim=1),
            1,
        ),
    ),
    advice(
        lambda: f1_of_ids([1, 2], [1, 2]),
        ("one sentence per row", lambda: f1_of_ids([[1], [2]], [[1], [0]]), 2 / 3),
        ("add a first axis", lambda: f1_of_ids([[1, 2]], [[1, 2]]), 1),
    ),
    advice(
        lambda: f1_of_ids(IDS[None], IDS[None]),
        ("(sentences, tokens)", lambda: f1_of_ids(IDS, IDS), 1),
    ),
    advice(
        lambda: f1("O | B-PER B-PER", "O | B-PER"),
        ("add 'O' for the missing", lambda: f1("O | B-PER B-PER", "O | B-PER O"), 2 / 3),
    ),
    advice(
        lambda: f1_of_ids(IDS, [[1, 2, 0], [0, 1]]),
        (
            "pad both and pass ignore_index",
            lambda: f1_of_ids(IDS, [[1, 2, 0], [0, 1, -100]], ignore_index=-100),
            1,
        ),
    ),
    advice(
        lambda: f1_of_ids([[1], [1, 0]], [[1], [0, 0]], mask=[1, 0, 0]),
        (
            "one value for each of the 2",
            lambda: f1_of_ids([[1], [1, 0]], [[1], [0, 0]], mask=[1, 0]),
            1,
        ),
    ),
    advice(
        lambda: evaluate(preds=["B-PER O"], target=["B-PER B-PER"], task="entities"),
        ("sentence.split()", lambda: f1("B-PER B-PER", "B-PER O"), 2 / 3),
    ),
    advice(
        lambda: f1_of_ids([[1, None]], [[1, 1]]),
        ("predict 'O'", lambda: f1_of_ids([[1, 0]], [[1, 1]]), 2 / 3),
    ),
    advice(
        lambda: f1_of_ids([[1, 1, 1]], [[1, 0, 0]], ignore_index=0),
        ("such as -100", lambda: f1_of_ids([[1, 1, 1]], [[1, 0, -100]], ignore_index=-100), 2 / 3),
    ),
    advice(
        lambda: f1("B-PER L-PER", "B-PER L-PER", scheme="IOBES"),
        ("scheme='BILOU'", lambda: f1("B-PER L-PER", "B-PER L-PER", scheme="BILOU"), 1),
    ),
    advice(
        lambda: f1("I-PER B-PER", "I-PER O", scheme="IOB2"),
        ("leave out scheme", lambda: f1("I-PER B-PER", "I-PER O"), 2 / 3),
    ),
    advice(
        lambda: f1("B-PER O", "B-PER I-LOC", scheme="BIO"),
        ("BIO is IOB2", lambda: f1("B-PER O", "B-PER I-LOC", scheme="IOB2"), 1),
    ),
    advice(
        lambda: f1("B-PER I", "B-PER I"),
        ("the type of its entity", lambda: f1("B-PER I-PER", "B-PER I-PER"), 1),
    ),
    advice(lambda: f1("B-PER", "B-per"), ("spell them alike", lambda: f1("B-PER", "B-PER"), 1)),
    advice(
        lambda: PerClassMetrics(task="entities", class_names=TAGS)(IDS, IDS, sample_weight=[1, 0]),
        ("pass a mask", lambda: f1_of_ids(IDS * torch.tensor([[1], [0]]), IDS, mask=[1, 0]), 1),
    ),
    advice(
        lambda: scores("B-PER O", "O O").accuracy,
        ("task='multiclass'", lambda: token_accuracy("B-PER O", "O O"), 0.5),
    ),
    advice(
        lambda: scores("B-CITY I-LAND", "B-LAND I-LAND").merge_classes({"LOC": ["CITY", "LAND"]}),
        ("the same names", lambda: f1_of_ids([[1, 2]], [[0, 2]], ["B-LOC", "B-LOC", "I-LOC"]), 1),
    ),
    advice(
        lambda: PerClassCurves(task="entities", class_names=TAGS),
        (
            "task='multiclass' with class_dim=-1",
            lambda: PerClassCurves(3, class_dim=-1)(LOGITS, IDS).auroc,
            [1, 1, 1],
        ),
    ),
]


@pytest.mark.parametrize(("wrong", "steps"), ADVICE)
def test_advice(wrong, steps):
    follow(wrong, steps)


@pytest.mark.parametrize("odd", ["B_LOC", "0", "LOC", "BLOC"])
def test_ignoring_is_not_offered_for_a_tag_that_may_be_misspelled(odd):
    with pytest.raises(ValueError, match="Correct the spelling") as caught:
        f1(f"B-PER O {odd}", "B-PER O O")
    assert "ignore_index" not in str(caught.value)


def test_another_scheme_is_offered_only_for_the_letters_of_the_target():
    with pytest.raises(ValueError, match="preds holds the tag 'S-P'") as caught:
        f1(*STRAY, scheme="IOB2")
    assert "IOBES" not in str(caught.value)
    with pytest.raises(ValueError, match=r"target holds the tag 'E-P'.*scheme='IOBES'"):
        f1("B-P E-P", "U-P S-P", scheme="IOB2")


def test_the_mistakes_of_a_flat_row_are_refused_too():
    with pytest.raises(ValueError, match="one sentence per row"):
        entity_mistakes(preds=["B-P"], target=["O"], tokens=["a"])
    assert entity_mistakes(preds=[["B-P"]], target=[["O"]], tokens=[["a"]])[0].text == "a"
