"""What the `Scores` of entities offer, and what they refuse."""

import json
import pickle

import numpy as np
import pytest
import torch

from tests.support.helpers import close
from torch_perclass import (
    AmbiguousInputWarning,
    PerClassCurves,
    PerClassMetrics,
    Scores,
    compare,
    evaluate,
)

TARGET = [["B-PER", "I-PER", "O", "B-LOC"], ["B-LOC", "O"], ["B-PER", "B-LOC", "O"]]
PREDS = [["B-PER", "O", "O", "B-LOC"], ["B-PER", "B-ORG"], ["O", "B-LOC", "O"]]
MATRIX = [[2, 0, 1, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 1, 1], [0, 0, 1, 0, 0], [0, 1, 0, 0, 0]]


@pytest.fixture
def scores():
    return evaluate(preds=PREDS, target=TARGET, task="entities", group=[0, 1, 2])


def test_reports_and_keys_lead_with_micro_f1(scores):
    assert str(scores).startswith("Micro F1: 0.400\n")
    assert "Missed 3: 1 with another type, 1 with other bounds, 1 overlooked" in str(scores)
    assert repr(scores) == "<Scores of 3 classes, micro/f1 0.4000>"
    assert ["1", "2", "0.000"] in map(
        str.split, scores.report(by_group=True, max_rows=3).splitlines()
    )
    logged = scores.to_dict(by_group=True)
    assert next(iter(logged.items())) == ("micro/f1", 0.4)
    for key, value in logged.items():
        close(scores[key], value, name=key)
    texts = [scores.report(format=name, by_group=True) for name in ("text", "markdown", "html")]
    for text in [*texts, str(logged), str(scores.to_rows())]:
        assert "specificity" not in text
        assert "accuracy" not in text.lower()


@pytest.mark.parametrize(
    "read",
    [
        *("x.specificity", "x.accuracy", "x.mcc", "x.kappa", "x.tn", "x.npv", "x.macro.fpr"),
        *("x.youden", "x.balanced_accuracy", "x.weighted_kappa('linear')", "x['fpr/PER']"),
        *("x.ppv_at_prevalence(0.1)", "x.micro.npv_at_prevalence(0.1)", "x.by_group('accuracy')"),
        *("x['group/0/accuracy']", "x['group_mean/mcc']", "x.report('tn')", "x.to_dict('mcc')"),
        *("x.worst(by='gmean')", "x.plot('specificity')", "x.compare(x).change('accuracy')"),
        *("x.interval('fpr', resample='groups')", "x.to_rows('npv')", "x.groups[0].accuracy"),
    ],
)
def test_scores_that_need_true_negatives_are_refused(scores, read):
    with pytest.raises(ValueError, match="no true negatives"):
        eval(read, {"x": scores})


def test_the_matrix_has_two_more_rows_and_columns(scores):
    assert scores.matrix.tolist() == MATRIX
    assert scores.select("PER").matrix.tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 0]]
    close(scores.normalized()[2], [0, 0, 0, 0.5, 0.5])
    close(scores.macro.fbeta(1), (0.8 + 0 + 0) / 3)
    assert scores.most_confused(true="PER") == [
        ("PER", "(other bounds)", 1),
        ("PER", "(no entity)", 1),
    ]
    assert scores.most_confused(true="(no entity)") == [("(no entity)", "ORG", 1)]
    assert scores.select("ORG").most_confused() == [("(no entity)", "ORG", 1)]


def test_the_plot_shows_them(scores):
    def ticks(result):
        return [text.get_text() for text in result.plot_matrix().axes[0].get_xticklabels()]

    assert ticks(scores) == ["LOC", "ORG", "PER", "(other bounds)", "(no entity)"]
    assert ticks(scores.select("LOC")) == ["LOC", "(other bounds)", "(no entity)", "(all others)"]
    close(scores.plot_matrix().axes[0].images[0].get_array()[0], [2 / 3, 0, 1 / 3, 0, 0])
    assert scores.plot().axes


def test_what_has_no_meaning_says_why(scores):
    with pytest.raises(ValueError, match="not independent.*Leave out resample"):
        scores.interval("micro/f1", resample="samples")
    with pytest.raises(ValueError, match="same names, in class_names"):
        scores.merge_classes({"name": ["PER", "ORG"]})
    with pytest.raises(ValueError, match="entities"):
        PerClassCurves(task="entities", class_names=["O", "B-X"])
    tokens = evaluate(
        preds=[0, 1, 2], target=[0, 1, 2], class_names=scores.class_names, group=[0, 1, 2]
    )
    with pytest.raises(ValueError, match="differ in their task"):
        scores.compare(tokens)
    assert "its task is multiclass" in scores.report(baseline=tokens)
    with pytest.raises(ValueError, match="one sentence per row"):
        compare(preds=TARGET[0], baseline=TARGET[0], target=TARGET[0], task="entities")


def test_tags_of_one_name_merge_their_types():
    names = ["O", "B-name", "I-name", "B-name", "I-name"]
    assert PerClassMetrics(task="entities", class_names=names)([[1, 4]], [[3, 4]]).tp == 1


def test_a_report_of_tokens_names_the_task_for_entities():
    assert "task='entities'" in str(evaluate(preds=["O", "B-PER"], target=["O", "B-PER"]))
    assert "entities" not in str(evaluate(preds=["B-cell", "T-cell"], target=["B-cell", "T-cell"]))


def test_storing_adding_and_regrouping(scores):
    for result in (scores, scores.exclude("ORG"), scores.merge_groups("a a b".split())):
        for text in (result.to_json(), result.to_json(compact=True)):
            assert str(Scores.from_json(text)) == str(result)
        assert str(pickle.loads(pickle.dumps(result + result))) == str(result + result)
    close((scores + scores).matrix, 2 * np.array(MATRIX))
    assert scores.select_groups([1]).matrix.tolist() == scores.groups[1].matrix.tolist()


def test_a_checkpoint_of_another_scheme_is_refused():
    options = {"task": "entities", "class_names": ["O", "B-X", "I-X"]}
    metric, twin = (PerClassMetrics(**options).persistent() for _ in range(2))
    metric.update([[2, 2]], [[1, 2]])
    twin.load_state_dict(metric.state_dict())
    assert twin.compute().tp == 1
    with pytest.raises(RuntimeError, match="scheme"):
        PerClassMetrics(**options, scheme="IOB2").persistent().load_state_dict(metric.state_dict())


def test_impossible_counts_are_refused():
    stored = json.loads(evaluate(preds=PREDS, target=TARGET, task="entities").to_json())
    text = json.dumps(stored)
    for row, says in (([0, 1, 0, 0, 1], "neither true"), ([0, 99, 0, 0, 0], "more entities")):
        with pytest.raises(ValueError, match=says):
            Scores.from_json(text.replace(str(MATRIX[-1]), str(row)))


def test_a_model_that_invents_entities_is_worse():
    target = [["B-PER", "O"] + ["O"] * (i % 3) for i in range(600)]
    preds = [[row[0], "B-PER", *row[2:]] if i < 60 else row for i, row in enumerate(target)]
    preds[-1] = ["B-PER", "B-ORG", "O", "O"]
    for group in (None, np.arange(600) // 5):
        comparison = compare(
            preds=preds, baseline=target, target=target, group=group, task="entities"
        )
        assert str(comparison).startswith("The new model is worse by micro/f1.")
        with pytest.warns(AmbiguousInputWarning, match="f1 of 'ORG' is undefined.*looks worse"):
            assert comparison.regressed() == ["PER"]
        assert comparison.improved() == []
        with pytest.warns(
            AmbiguousInputWarning, match="fp of 'ORG' may have got worse, but too few"
        ):
            assert comparison.regressed("fp") == ["PER"]
        close(comparison.change("micro/f1"), 1200 / 1261 - 1)


def tagged(rng, rows, slip):
    """Sentences with a few long entities, of which hard sentences get several wrong."""
    target = np.tile([1, 2, 0, 3, 4, 0], (rows, 2))
    target[np.repeat(rng.random((rows, 4)) < 0.5, 3, 1)] = 0
    wrong = rng.random(target.shape) < slip * np.where(rng.random((rows, 1)) < 0.2, 4, 0.25)
    return torch.tensor(np.where(wrong, rng.integers(5, size=target.shape), target)), target


@pytest.mark.parametrize("slip", [0.01, 0.15])
def test_intervals_over_few_sentences_cover_the_truth(slip):
    rng, names = np.random.default_rng(0), ["micro/f1", "macro/f1", "f1/X"]
    options = {"task": "entities", "class_names": ["O", "B-X", "I-X", "B-Y", "I-Y"]}
    truth = PerClassMetrics(**options)(*tagged(rng, 100_000, slip))
    metric, covered = PerClassMetrics(**options, num_groups=30), []
    for _ in range(100):
        scores = metric(*tagged(rng, 30, slip), group=range(30))
        bounds = [scores.interval(name, resample="groups") for name in names]
        covered.append([a <= truth[name] <= b for name, (a, b) in zip(names, bounds, strict=True)])
    assert np.mean(covered, 0).min() >= 0.9
