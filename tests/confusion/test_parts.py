"""Excluding, merging and picking classes, and groups in what users read."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from sklearn import metrics as sk

from tests.support.helpers import close
from tests.support.memory import peak_bytes
from tests.support.problems import problems
from torch_perclass import PerClassMetrics, Scores, evaluate, reference

NAMES = ["car", "cat", "dog", "ship"]
MATRIX = [[5, 0, 1, 3], [0, 6, 4, 0], [1, 2, 7, 0], [2, 0, 0, 8]]
SCORES = Scores.from_matrix(MATRIX, class_names=NAMES)


def test_exclude_averages_only_the_classes_that_occur(device):
    images = [[0, 1], [0, 2]]
    scores = PerClassMetrics(4, num_groups=2, device=device)(images, images, group=[0, 1])
    close(scores.exclude(0).by_group("macro/dice"), [1.0, 1.0])
    close(scores.select([1, 2, 3]).by_group("macro/dice"), [1 / 3, 1 / 3])
    assert scores.exclude(0) != scores.select([1, 2, 3])
    assert scores.exclude(0).exclude("1") == scores.exclude([True, True, False, False])
    assert scores.select([1, 2, 3]).exclude(1) == scores.select([2, 3])
    assert scores.exclude([]) == scores
    assert scores.exclude(0).groups[0].macro.dice == 1
    assert scores.exclude(0).num_samples == 4


def test_select_takes_one_bool_per_class():
    assert SCORES.select(SCORES.recall > 0.65).class_names == ("dog", "ship")
    assert SCORES.select(["ship", "cat"]).select(np.array([False, True])).class_names == ("cat",)


@settings(max_examples=120)
@given(problems())
def test_merging_equals_the_merged_matrix(device, problem):
    options, classes = problem.options, problem.classes
    if options["task"] != "multiclass" or "top_k" in options or classes < 3:
        return
    scores = problem.scores(device, keep_matrix=True)
    merged = scores.merge_classes({"both": [classes - 1, "1"]})
    assert merged.class_names == ("both", "0", *map(str, range(2, classes - 1)))
    members = np.eye(classes - 1, dtype=int)[[1, 0, *range(2, classes - 1), 0]]
    matrix = members.T @ problem.matrix() @ members
    close(merged.matrix, matrix)
    ignored = 1 if options.get("ignore_index") == 0 else None
    expected = reference.scores(
        matrix, ignore_index=ignored, zero_division=options["zero_division"]
    )
    for name in ("specificity", "macro/precision", "mcc"):
        close(merged[name], expected[name], 1e-9)
    assert (merged.num_samples, merged.num_ignored) == (scores.num_samples, scores.num_ignored)
    if "num_groups" in options:
        close(merged.by_group("support").sum(1), scores.by_group("support").sum(1))
    for part in (merged, scores.exclude(0), scores.exclude(0).merge_classes({"x": [1, 2]})):
        assert Scores.from_json(part.to_json()) == pickle.loads(pickle.dumps(part)) == part


def test_merged_classes_come_first_and_an_exclusion_stays():
    merged = SCORES.exclude("dog").merge_classes({"vehicle": ["ship", "car"]})
    assert (merged.class_names, merged.matrix.tolist()) == (("vehicle", "cat"), [[18, 0], [0, 6]])
    weighted = Scores.from_matrix(np.array(MATRIX) / 4).merge_classes({"1": [1, 2]})
    assert weighted.tp.tolist() == [4.75, 1.25, 2]


def test_after_an_exclusion_merged_classes_still_average_only_those_that_occur():
    perfect = evaluate(preds=[0, 1, 2, 3], target=[0, 1, 2, 3], num_classes=5)
    assert perfect.exclude(0).merge_classes({"both": [1, 2]}).macro.f1 == 1


def test_most_confused_for_one_class():
    assert SCORES.most_confused(true="car") == [("car", "ship", 3), ("car", "dog", 1)]
    assert SCORES.most_confused(1, predicted="dog") == [("cat", "dog", 4)]
    assert SCORES.most_confused(true=["cat", "ship"], predicted=0) == [("ship", "car", 2)]
    assert SCORES.select("car").most_confused(predicted="dog") == [("car", "dog", 1)]


def test_predictive_values_at_another_prevalence():
    scores = Scores.from_matrix([[95, 5], [10, 90]])
    close(scores.ppv_at_prevalence(0.01)[1], 0.153846, 1e-6)
    close(scores.npv_at_prevalence(0.01)[1], 0.998938, 1e-6)
    own = SCORES.support.double() / SCORES.num_samples
    close(SCORES.ppv_at_prevalence(own), SCORES.ppv)
    close(SCORES.macro.npv_at_prevalence(own), SCORES.macro.npv)


def test_binary_accuracy_is_the_complement_of_the_hamming_loss():
    target, preds = [[1, 0], [1, 1], [0, 0], [0, 1]], [[1, 1], [1, 1], [0, 0], [0, 0]]
    scores = evaluate(preds=preds, target=target, task="multilabel")
    assert scores.binary_accuracy.tolist() == [1, 0.5]
    close(1 - scores.macro.binary_accuracy, sk.hamming_loss(target, preds))


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: SCORES.exclude(NAMES), "every class"),
        (lambda: SCORES.select([True, False]), "expected 4, one per class"),
        (lambda: SCORES.select([False] * 4), "at least one"),
        (lambda: SCORES.merge_classes({"a": [0, 1], "b": [1, 2]}), "'cat' is listed twice"),
        (lambda: SCORES.merge_classes({"dog": [0, 1]}), "already names"),
        (lambda: SCORES.merge_classes({"all": NAMES}), "at least two"),
        (lambda: SCORES.merge_classes([[0, 1]]), "expected a dict"),
        (lambda: SCORES.most_confused(true="cow"), "no class 'cow'"),
        (lambda: SCORES.ppv_at_prevalence(5), "from 0 to 1"),
        (lambda: SCORES.report(by_group=True), "no groups"),
        *(
            (lambda o=options: PerClassMetrics(3, **o).compute().merge_classes({"a": [0, 1]}), says)
            for options, says in [
                ({"top_k": 2}, "top_k"),
                ({"task": "multilabel"}, "multilabel"),
                ({"keep_matrix": False}, "keep_matrix=True"),
                ({"ignore_index": 0}, "ignore_index"),
            ]
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(call, says):
    with pytest.raises((ValueError, TypeError), match=says):
        call()


GROUPED = evaluate(
    preds=[0, 1, 1, 0, 0, 1], target=[0, 1, 1, 0, 1, 1], group=["=a"] * 3 + ["<b>|"] * 3
)


def test_groups_in_logger_keys_and_rows():
    logged = GROUPED.to_dict("recall", prefix="val/", by_group=True)
    for name, key in (("<b>|", "b"), ("=a", "a")):
        assert (
            GROUPED.groups[name].to_dict("recall", prefix=f"val/group/{key}/").items()
            < logged.items()
        )
    assert len(logged) == 3 * len(whole := GROUPED.to_dict("recall", prefix="val/"))
    assert whole.items() < logged.items()

    rows = GROUPED.to_rows(["recall", "tp"], by_group=True, intervals=0.9, escape_formulas=True)
    assert [row["group"] for row in rows[::2]] == [None, "<b>|", "'=a"]
    frame = pd.DataFrame(rows)
    assert list(frame) == ["group", "index", "class", "recall", "recall_low", "recall_high", "tp"]
    close(frame.recall[2:], GROUPED.by_group("recall").flatten())
    close(frame.recall_low[2:4], GROUPED.groups[0].interval("recall", 0.9)[0])
    resampled = GROUPED.to_rows("recall", by_group=True, intervals=True, resample="groups")
    whole_high = GROUPED.interval("recall", resample="groups")[1].tolist()
    close([row["recall_high"] for row in resampled], [*whole_high, *[1] * 4])


def test_groups_in_the_report():
    lines = [line.split() for line in GROUPED.report("recall", by_group=True).splitlines()]
    assert ["<b>|:", "1", "0.500"] in lines
    assert "<b>|" not in GROUPED.report(by_group=True, format="html")
    assert r"\<b\>\|" in GROUPED.report(by_group=True, format="markdown")
    assert (
        "+0.000" in GROUPED.report(by_group=True, baseline=GROUPED, intervals=True).splitlines()[5]
    )


def digits_by_writer():
    """Each of three writers has all ten digits, and "ones" has only ones and sevens."""
    target = torch.cat([torch.arange(300) % 10, torch.tensor([1, 7] * 45)])
    preds = target.clone()
    preds[300:302], preds[:30] = torch.tensor([4, 9]), 0
    group = ["a"] * 100 + ["b"] * 100 + ["<c>"] * 100 + ["ones"] * 90
    return evaluate(preds=preds, target=target, group=group)


def words(report):
    return [line.split() for line in report.splitlines()]


def test_a_group_that_lacks_most_classes_is_not_shown_by_a_macro_average():
    lines = words(digits_by_writer().report(by_group=True))
    assert lines[-7] == ["group", "samples", "accuracy", "balanced_accuracy"]
    assert lines[-3] == ["ones", "90", "0.978", "0.978"]
    assert lines[-1][:3] == ["overall", "390", f"{361 / 390:.3f}"]


def test_single_numbers_are_columns_of_the_groups():
    scores = digits_by_writer()
    lines = words(scores.report(["accuracy", "recall/7"], by_group=True, sort_by="accuracy"))
    assert lines[:3] == [
        ["group", "samples", "accuracy", "recall/7"],
        ["a", "100", "0.730", "0.700"],
        ["ones", "90", "0.978", "0.978"],
    ]
    both = words(scores.select(1).report(["recall", "accuracy"], by_group=True))
    assert ["ones:", "1", "0.978"] in both
    assert ["ones", "90", "0.978"] in both
    low, high = scores.groups["a"].interval("accuracy", resample="samples")
    report = scores.report(
        "accuracy", by_group=True, intervals=True, baseline=scores, resample="samples"
    )
    assert f"0.730 [{low:.3f}, {high:.3f}] +0.000" in report
    assert "<c>" not in scores.report("accuracy", by_group=True, format="html")
    with pytest.raises(ValueError, match="single number.*by_group=True"):
        scores.report("accuracy")


@pytest.mark.parametrize(("by", "first"), [("recall", "ones"), ("fp", "a")])
def test_groups_can_be_sorted_by_a_score_of_the_classes(by, first):
    lines = words(digits_by_writer().report(by_group=True, sort_by=by))
    assert lines[-6][0] == first
    assert ("macro/recall" in lines[-7]) == (by == "recall")


def test_of_many_groups_the_report_shows_the_worst_in_bounded_memory():
    target, group = torch.arange(150_000) % 3, torch.arange(150_000) // 3
    scores = evaluate(preds=target.where(group != 777, 0), target=target, group=group)
    lines = scores.report(by_group=True, max_rows=4).splitlines()
    assert lines[-7].split() == ["777", "3", "0.333", "0.333"]
    assert lines[-3] == "... 49,996 more of 50,000 groups; these are the 4 worst by accuracy"
    interval = lambda: scores.interval("macro/f1", resample="groups")  # noqa: E731
    assert peak_bytes(interval, torch.device("cpu")) < 120e6  # all draws at once would be 240 MB
