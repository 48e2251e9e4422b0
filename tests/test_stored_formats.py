"""Files that released versions wrote must keep opening. Never write tests/stored again."""

import json
import pickle

import pytest
import torch
from helpers import ROOT, count

from torch_perclass import PerClassMetrics, Scores

STORED = ROOT / "tests" / "stored"
SHARED = {"class_names": ["cat", "猫", "a|b"], "ignore_index": 9, "on_invalid": "skip"}
LABELS = {"preds": [0, 1, 1, 2, 0, 7], "target": [0, 0, 1, 2, 9, 0]}
KINDS = {
    "matrix": (SHARED, LABELS),
    "margins": (
        SHARED | {"keep_matrix": False, "use_weights": True, "num_groups": 2},
        LABELS | {"sample_weight": [0.1, 2, 3, 4, 5, 6], "group": [0, 1, 1, 0, 5, 1]},
    ),
    "multilabel": (
        SHARED
        | {"task": "multilabel", "threshold": [0.2, 0.5, 0.8], "zero_division": float("nan")},
        {"preds": [[0.3, 0.3, 0.9], [0.1, 0.6, 4.0]], "target": [[1, 1, 9], [0, 1, 1]]},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_version_1_opens_whole(device64, kind):
    options, batch = KINDS[kind]
    expected = PerClassMetrics(device=device64, **options)(**batch)
    assert Scores.from_json((STORED / f"{kind}-v1.json").read_bytes()) == expected

    metric = PerClassMetrics(device=device64, **options)
    metric.load_state_dict(torch.load(STORED / f"{kind}-v1.pt", weights_only=True))
    assert metric.compute() == expected

    metric, scores = pickle.loads((STORED / f"{kind}-v1.pickle").read_bytes())
    metric.update(**batch)
    assert (scores, metric.compute()) == (expected, expected + expected)


def test_json_is_strict_and_exact_past_2_to_the_53(device):
    matrix = torch.tensor([[2**53 + 1, 1], [0, 2**60 + 3]], device=device)
    scores = Scores.from_matrix(matrix, zero_division=float("nan"))
    # As JavaScript's tools do it: every number becomes a double.
    document = json.loads(scores.to_json(), parse_int=float, parse_constant=pytest.fail)
    text = json.dumps(document).replace(".0", "")
    assert Scores.from_json(text).matrix.tolist() == matrix.tolist()


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", KINDS)
def test_json_saved_again_by_an_editor(kind, encoding):
    original = (STORED / f"{kind}-v1.json").read_bytes()
    text = json.dumps(json.loads(original), indent=4, sort_keys=True, ensure_ascii=False)
    text = text.replace("\n", "\r\n") + "\r\n"
    edited = text.encode(encoding) if encoding else "\ufeff" + text
    assert Scores.from_json(edited) == Scores.from_json(original)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('"version":1', '"version":2', "version 2.*upgrade"),
        ('"format"', '"formats"', "lacks"),
        ('"num_classes":2', '"num_classes":30000', "list of 30000"),
        ('"num_groups":null', '"num_groups":50000000', "list of 50000000"),
        ('"num_classes":2', '"num_classes":1e400', "integer"),
        ('"top_k":1,', "", "'top_k' is missing"),
        ('"top_k":1,', '"top_k":1,"top_k":2,', "twice"),
        ('"selection":null', '"selection":[2]', "selection"),
        ("[[3,", "[[4,", "do not add up"),
        *(("[[3,", f"[[{bad},", "whole number") for bad in (-3, 2.5, "NaN", "true", "null", 2**63)),
        ("[[3,", "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:24],
)
def test_damaged_json_is_refused(old, new, says):
    text = count("cpu", [0, 0, 0, 1], [0, 0, 0, 1], 2).to_json()
    assert old in text
    with pytest.raises(ValueError, match=says):
        Scores.from_json(text.replace(old, new))


def test_cut_or_foreign_json_is_refused():
    text = (STORED / "matrix-v1.json").read_text()
    for cut in range(0, len(text.rstrip()), 7):
        with pytest.raises(ValueError, match="cut short"):
            Scores.from_json(text[:cut])
    for foreign in ("[]", "3", '{"accuracy": 1}'):
        with pytest.raises(ValueError, match="lacks"):
            Scores.from_json(foreign)
