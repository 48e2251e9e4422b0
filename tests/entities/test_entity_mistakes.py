"""The list of wrong entities agrees with the matrix, and with seqeval's entities."""

import pickle
import re
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import seqeval.scheme
import torch
from seqeval.metrics.sequence_labeling import get_entities

from tests.support.entity_problems import TYPES, sentences
from tests.support.helpers import ROOT
from torch_perclass import (
    EntityMistake,
    InvalidInputError,
    entity_mistakes,
    evaluate,
)

pytestmark = pytest.mark.filterwarnings("ignore:The target has")  # random tags break any scheme
OTHER, NONE = "(other bounds)", "(no entity)"
WORDS = [["Ada", "King", "left", "York"], ["It", "rained"], ["Kew", "won"]]
TRUE = [["B-PER", "I-PER", "O", "B-LOC"], ["O", "O"], ["B-ORG", "O"]]
PREDICTED = [["B-PER", "O", "O", "B-ORG"], ["B-PER", "O"], ["O", "O"]]
MISTAKES = [
    (0, 0, 1, "Ada", OTHER, "PER"),
    (0, 0, 2, "Ada King", "PER", OTHER),
    (0, 3, 4, "York", "LOC", "ORG"),
    (1, 0, 1, "It", NONE, "PER"),
    (2, 0, 1, "Kew", "ORG", NONE),
]


@pytest.mark.parametrize("hold", [list, tuple, pd.Series, pl.Series])
def test_each_kind_of_mistake_in_the_order_of_the_text(hold):
    assert entity_mistakes(preds=hold(PREDICTED), target=hold(TRUE), tokens=hold(WORDS)) == MISTAKES


def test_without_tokens_there_is_no_text():
    found = entity_mistakes(preds=PREDICTED, target=TRUE, task="entities")
    assert found == [EntityMistake(*each)._replace(text=None) for each in MISTAKES]


def entities_by_seqeval(tags, scheme):
    """The type of each entity in a sentence, by the indices of its first and last tag."""
    if scheme is None:
        return {(first, last): name for name, first, last in get_entities(tags)}
    if scheme == "BMES":  # which seqeval only knows with I for M
        tags, scheme = [f"I{tag[1:]}" if tag[0] == "M" else tag for tag in tags], "IOBES"
    [found] = seqeval.scheme.Entities([tags], getattr(seqeval.scheme, scheme)).entities
    return {(each.start, each.end - 1): each.tag for each in found}


def mistakes_by_seqeval(problem, counted):
    expected = []
    for row, (preds, target) in enumerate(zip(problem.preds, problem.target, strict=True)):
        at = counted[row].nonzero()[:, 0].tolist()
        tags = [[problem.tags[i] for i in ids[at]] for ids in (target, preds)]
        entities = [entities_by_seqeval(side, problem.scheme) for side in tags]
        for first, last in sorted(entities[0] | entities[1]):
            true, predicted = (
                found.get((first, last), NONE if set(side[first : last + 1]) == {"O"} else OTHER)
                for found, side in zip(entities, tags, strict=True)
            )
            if true != predicted:
                text = " ".join(f"{row}:{i}" for i in range(at[first], at[last] + 1))
                expected.append((row, at[first], at[last] + 1, text, true, predicted))
    return expected


@pytest.mark.parametrize("seed", range(72))
def test_the_list_is_the_matrix_off_its_diagonal_and_has_seqevals_entities(seed):
    problem, rng = sentences(seed), np.random.default_rng(seed)
    form, is_ragged, is_masked = seed // 6 % 3, seed // 18 % 2, seed // 36
    rows, length = problem.target.shape
    given = {"preds": problem.preds, "target": problem.target}
    given["tokens"] = [[f"{row}:{i}" for i in range(length)] for row in range(rows)]
    counted = problem.target != -100
    if form == 1:
        given["preds"] = problem.logits()
    elif form == 2:
        names = dict(enumerate(problem.tags)) | {-100: "-100"}
        for side in ("preds", "target"):
            given[side] = [[names[i] for i in ids] for ids in given[side].tolist()]
    if is_masked:
        given["mask"] = torch.tensor(rng.random((rows, length)) < 0.8)
        counted &= given["mask"]
    if is_ragged:
        ends = rng.integers(0, length + 1, rows)
        given = {key: [x[row][: ends[row]] for row in range(rows)] for key, x in given.items()}
        counted &= torch.arange(length) < torch.tensor(ends)[:, None]

    options = {"class_names": problem.tags, "scheme": problem.scheme, "ignore_index": -100}
    options |= {"task": "entities", "class_dim": -1}
    found = entity_mistakes(**given, **options)
    assert found == mistakes_by_seqeval(problem, counted)

    del given["tokens"]
    matrix, axis = evaluate(**given, **options).matrix.clone(), [*TYPES, OTHER, NONE]
    cells = matrix.fill_diagonal_(0).nonzero().tolist()
    off_diagonal = {(axis[row], axis[column]): matrix[row, column] for row, column in cells}
    assert Counter((each.true, each.predicted) for each in found) == off_diagonal


def test_positions_count_skipped_tokens_and_padding_needs_no_tokens(device):
    logits = torch.eye(3, device=device)[torch.tensor([[0, 1, 0, 0, 1, 1]])].transpose(1, 2)
    found = entity_mistakes(
        preds=logits,
        target=torch.tensor([[-100, 1, -100, 2, -100, -100]], device=device),
        tokens=[["[CLS]", "Love", "##lace", "Jr"]],
        class_names=["O", "B-PER", "I-PER"],
        ignore_index=-100,
        class_dim=1,
    )
    assert found == [(0, 1, 2, "Love", OTHER, "PER"), (0, 1, 4, "Love ##lace Jr", "PER", OTHER)]


@pytest.mark.parametrize("rows", [[[]], [[], []], [["O"], []], TRUE])
def test_no_mistakes(rows):
    assert entity_mistakes(preds=rows, target=rows, tokens=rows) == []


def test_one_flat_sentence_is_refused():
    with pytest.raises(ValueError, match="one sentence per row"):
        entity_mistakes(preds=PREDICTED[0], target=TRUE[0], tokens=WORDS[0])


def test_invalid_input_is_refused_or_skipped_as_in_evaluate():
    given = {"preds": PREDICTED, "target": TRUE, "tokens": WORDS, "group": ["a", None, "b"]}
    for on_invalid in ("raise", "defer"):
        with pytest.raises(InvalidInputError, match="2 with a group that is missing"):
            entity_mistakes(**given, on_invalid=on_invalid)
    assert entity_mistakes(**given, on_invalid="skip") == MISTAKES[:3] + MISTAKES[4:]
    with pytest.raises(ValueError, match="use PerClassSamples"):
        entity_mistakes(preds=[0], target=[1], task="binary")
    with pytest.raises(TypeError, match="shceme"):
        entity_mistakes(preds=PREDICTED, target=TRUE, shceme="IOB2")


@pytest.mark.parametrize(
    ("tokens", "says"),
    [
        (WORDS[:2], "tokens has 2 sentences; expected 3"),
        ([" ".join(row) for row in WORDS], r"sentence.split\(\)"),
        ([[1, 2, 3, 4], [5, 6], [7, 8]], "convert_ids_to_tokens"),
        ([WORDS[0], ["It"], WORDS[2]], "Sentence 1 has 1 tokens.*2 positions"),
        ([["[CLS]", *row] for row in WORDS], "Sentence 0 has 5 tokens.*4 positions"),
    ],
)
def test_tokens_that_do_not_fit_the_tags_are_refused(tokens, says):
    with pytest.raises((ValueError, TypeError), match=says):
        entity_mistakes(preds=PREDICTED, target=TRUE, tokens=tokens)


def test_tokens_in_another_order_than_the_target():
    with pytest.raises(ValueError, match="tokens and target have their index labels"):
        entity_mistakes(preds=PREDICTED, target=pd.Series(TRUE), tokens=pd.Series(WORDS, [0, 2, 1]))


def test_mistakes_pickle_under_a_public_path_and_make_a_table():
    found = entity_mistakes(preds=PREDICTED, target=TRUE, tokens=WORDS)
    pickled = pickle.dumps(found)
    assert pickle.loads(pickled) == found
    assert b"torch_perclass._" not in pickled
    assert pd.DataFrame(found).text.tolist() == [each[3] for each in MISTAKES]


def test_the_manuals_way_from_word_ids_to_the_list():
    import tokenizers
    import transformers

    page, names = (ROOT / "docs" / "entities.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"def tag_words.*?(?=```)", page, re.DOTALL)[0], names)
    pieces = {"[UNK]": "O", "[CLS]": "B-LOC", "[SEP]": "B-LOC", "Ada": "B-PER", "Love": "I-PER"}
    pieces |= {"##lace": "B-LOC", "left": "O", "York": "B-PER", "Kent": "B-LOC"}
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    splitter = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary))
    splitter.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, model_max_length=7)

    words = ["Ada", "Lovelace", "left", "York", "Kent"]  # the last is cut off
    encoding = tokenizer([words], is_split_into_words=True, truncation=True, return_tensors="pt")
    logits, id2label = torch.eye(len(pieces))[encoding.input_ids], dict(enumerate(pieces.values()))
    preds = names["tag_words"](logits[0], encoding.word_ids(0), words, id2label)
    target = ["B-PER", "I-PER", "O", "B-LOC", "B-LOC"]
    found = entity_mistakes(preds=[preds], target=[target], tokens=[words])
    assert found == [(0, 3, 4, "York", "LOC", "PER"), (0, 4, 5, "Kent", "LOC", NONE)]
