"""Files that released versions wrote must keep opening. Never write tests/stored again."""

import json
import pickle
import pickletools

import numpy as np
import pytest
import torch

from tests.support.facts import assert_same, facts
from tests.support.helpers import ROOT, close, count
from tests.support.memory import peak_bytes
from torch_perclass import InvalidInputError, PerClassCurves, PerClassMetrics, Scores
from torch_perclass._schema.layout import TALLY_NAMES
from torch_perclass._schema.options import Options
from torch_perclass._storage import formats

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


def result(kind):
    options, batch = KINDS[kind]
    return PerClassMetrics(**options)(**batch)


@pytest.fixture(params=["as released", "saved again"])
def stored(request):
    def load(name):
        thing = pickle.loads((STORED / f"{name}-v1.pickle").read_bytes())
        return thing if request.param == "as released" else pickle.loads(pickle.dumps(thing))

    return load


def test_version_1_averages(stored):
    expected = [
        result("matrix").macro,
        result("matrix").select([2, 0]).micro,
        result("margins").weighted,
        result("multilabel").macro,
        PerClassMetrics(5, ignore_index=0)([0, 1, 1, 2], [1, 1, 2, 2]).macro,
    ]
    for opened, average in zip(stored("average"), expected, strict=True):
        for name in ("precision", "recall", "specificity", "fpr", "lr_negative"):
            close(opened[name], average[name], name=name)
        close(opened.fbeta(2), average.fbeta(2))


def test_version_1_selection_and_error(stored):
    assert stored("selection") == result("matrix").select([2, 0])
    error = stored("error")
    assert type(error) is InvalidInputError
    assert "1 with a predicted label outside" in str(error)
    assert error.scores == result("matrix")


def test_version_1_callback(stored, tmp_path):
    from tests.integrations.framework_cases import lightning_parts

    callback = stored("callback")
    assert callback.scores == {"val": result("matrix")}
    pl, Echo, settings = lightning_parts("lightning.pytorch", 1, tmp_path)
    trainer = pl.Trainer(callbacks=[callback], logger=False, **settings)
    loader = torch.utils.data.DataLoader([(0, 0), (0, 1), (0, 9)], 2)
    logged = trainer.validate(Echo(), loader, verbose=False)
    assert logged == [{"val/top1/macro/recall": 0.5, "val/top1/accuracy": 0.5}]


def test_version_1_compute_metrics_in_the_middle_of_an_evaluation(stored):
    from transformers import EvalPrediction

    metrics = stored("compute-metrics")
    assert metrics.scores == result("matrix")
    logged = metrics(EvalPrediction(*map(np.array, LABELS.values())))
    assert list(logged) == ["macro/recall", "accuracy"]
    assert metrics.scores == result("matrix") + result("matrix")


def test_version_1_model_that_holds_a_metric():
    model = torch.load(STORED / "model-v1.pt", weights_only=False)
    assert list(model.state_dict()) == ["linear.weight", "linear.bias", "metric._state"]
    model["metric"].update(**LABELS)
    assert model.half()["metric"].compute() == result("matrix") + result("matrix")


def test_new_pickles_carry_a_version_and_name_public_paths_only(stored):
    scores = result("margins")
    things = [scores, scores.macro, scores.groups, scores.plot(), *stored("average")]
    things += map(stored, ("callback", "compute-metrics", "error"))
    curves = PerClassCurves(2)([[0.2, 0.8]], [1])
    things += [curves, curves.macro, curves.best(), scores.compare(scores), PerClassCurves(2)]
    texts = {x for _, x, _ in pickletools.genops(pickle.dumps(things)) if isinstance(x, str)}
    assert "version" in texts
    assert [text for text in texts if "torch_perclass._" in text] == []
    assert list(pickle.loads(pickle.dumps(scores.groups))) == list(scores.groups)


def test_the_newest_format_holds_every_option_and_tally():
    assert set(formats.FORMATS[-1].options) == set(Options.defaults())
    assert tuple(formats.FORMATS[-1].tallies) == TALLY_NAMES


def test_a_format_with_fewer_options_and_tallies_is_upgraded_by_name(monkeypatch):
    options = [name for name in formats.VERSION_1.options if name != "top_k"]
    older = formats.Format(0, options, ["ignored", "invalid_preds_range", "samples"])
    monkeypatch.setattr(formats, "FORMATS", [older, *formats.FORMATS])
    document = json.loads((STORED / "margins-v1.json").read_text()) | {"version": 0}
    del document["options"]["top_k"]
    assert Scores.from_json(json.dumps(document)) == result("margins")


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
        ('"version":', '"version":9', r"version 9\d.*upgrade"),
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


@pytest.mark.parametrize(
    ("kind", "changes", "says"),
    [
        ("multilabel", {"matrix": [[[0, 0], [0, 9]]] * 3}, "more entries than rows"),
        ("multilabel", {"wrong_and_right_rows": [0, 2]}, "wrong rows"),
        ("margins", {"fp": [5, 0, 0], "fn": [5, 0, 0]}, "more fp and fn"),
        ("margins", {"fp": [0, 1, 0]}, "same number of mistakes"),
        ("margins", {"tp": [-1.0, 0, 0]}, "at least 0"),
    ],
)
def test_counts_that_no_samples_could_give_are_refused(kind, changes, says):
    document = json.loads((STORED / f"{kind}-v1.json").read_text())
    document["groups"][0] |= changes
    with pytest.raises(ValueError, match=says):
        Scores.from_json(json.dumps(document))


def test_a_damaged_pickle_is_refused():
    state = result("matrix").__getstate__()
    state["counts"] = state["counts"].flip(0)
    with pytest.raises(ValueError, match="do not add up"):
        Scores.__new__(Scores).__setstate__(state)


def test_the_newest_format_is_written():
    assert json.loads(result("matrix").to_json())["version"] == formats.FORMATS[-1].version


def test_compact_json_costs_what_it_holds_not_what_it_claims():
    text = PerClassMetrics(4096)(range(256), range(1, 257)).to_json(compact=True)
    assert len(text) < 5000
    huge = text.replace('"num_classes":4096', '"num_classes":32000')
    assert peak_bytes(lambda: str(Scores.from_json(huge)), torch.device("cpu")) < 20e6
    with pytest.raises(ValueError, match="limit is 8 GiB"):
        Scores.from_json(text.replace('"num_classes":4096', '"num_classes":40000'))
    for old, new in (("[4096,", "[-1,"), ("[4096,", "[8193,"), ('"count":[1,', '"count":[')):
        assert old in text
        with pytest.raises(ValueError, match="damaged"):
            Scores.from_json(text.replace(old, new))


def test_compact_json_of_a_weighted_matrix_has_its_scores():
    scores = Scores.from_matrix([[1.5, 0.5], [0, 2]])
    close(Scores.from_json(scores.to_json(compact=True)).recall, [0.75, 1])


VERSION_2 = {
    "labels": (
        lambda: PerClassMetrics(labels=[7, -1, 3], group_names=["day", "夜"], ignore_index=0),
        {"preds": [7, 3, 3, 7], "target": [7, -1, 3, 0], "group": ["day", "夜", "夜", "day"]},
    ),
    "curves": (
        lambda: PerClassCurves(labels=["a", "b", "c"], from_logits=True, bins=256),
        {"preds": [[2.0, 0, -1], [0.5, 3, 1], [1, 1, 0]], "target": ["a", "c", "b"]},
    ),
    "ranges": (
        lambda: PerClassCurves(
            3, task="multilabel", score_range=(-1, 9), bins=300, use_weights=True
        ),
        {
            "preds": [[2.0, 0, -4], [0.5, 30, 1]],
            "target": [[1, 0, 1], [0, 1, 0]],
            "sample_weight": [1, 0.5],
        },
    ),
}


@pytest.mark.parametrize("kind", VERSION_2)
def test_version_2_opens_whole(kind):
    build, batch = VERSION_2[kind]
    expected = build()(**batch)
    part = expected.exclude(0)
    assert type(part).from_json((STORED / f"{kind}-v2.json").read_bytes()) == part

    metric = build()
    metric.load_state_dict(torch.load(STORED / f"{kind}-v2.pt", weights_only=True))
    assert metric.compute() == expected

    metric, result, derived = pickle.loads((STORED / f"{kind}-v2.pickle").read_bytes())
    metric.update(**batch)
    assert (result, metric.compute()) == (part, expected + expected)
    again = part.compare(part) if kind == "labels" else part.at(recall=0.5)
    assert_same(facts(derived), facts(again))
