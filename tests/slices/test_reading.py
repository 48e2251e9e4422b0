"""The table, the rows, the ranking and the plot of slices of scores and curves."""

import io
import math
import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import metrics as sk

from tests.support.entity_problems import sentences
from tests.support.helpers import close
from torch_perclass import AmbiguousInputWarning, PerClassCurves, PerClassSamples, evaluate

RNG = np.random.default_rng(0)
PATIENT = np.arange(1200) // 10
SITE = np.array(["Oslo", "Lima", "Rome"])[PATIENT % 3]
ILL = PATIENT % 4 == 0
LOGITS = RNG.normal(
    np.where(SITE == "Lima", 0.5, 2) * (2 * ILL - 1) + RNG.normal(size=120)[PATIENT]
)
BINARY = {"task": "binary", "from_logits": True, "class_names": ["well", "ill"]}
SLICES = evaluate(preds=LOGITS, target=ILL, group=PATIENT, slice_by=SITE, **BINARY)


def words(report):
    return [line.split() for line in report.splitlines()]


def numbers(row, name):
    return [row[name], row[f"{name}_low"], row[f"{name}_high"]]


def test_sensitivity_and_specificity_by_site_with_intervals_over_patients():
    rows, lines = SLICES.to_rows(), words(str(SLICES))
    assert [row["slice"] for row in rows] == [None, "Lima", "Oslo", "Rome"]
    assert lines[0] == ["slice", "samples", "groups", "sensitivity/ill", "specificity/ill"]
    assert lines[-1] == ["Intervals:", "95%,", "resampling", "groups"]
    for row in rows:
        own = (SITE == row["slice"]) | (row["slice"] is None)
        alone = evaluate(preds=LOGITS[own], target=ILL[own], group=PATIENT[own], **BINARY)
        printed = [row["slice"] or "overall", f"{own.sum():,}", str(own.sum() // 10)]
        for name, label in (("sensitivity/ill", True), ("specificity/ill", False)):
            value = sk.recall_score(ILL[own], LOGITS[own] > 0, pos_label=label)
            low, high = alone.interval(name, resample="groups")
            close(numbers(row, name), [value, low, high])
            printed += [f"{value:.3f}", f"[{low:.3f},", f"{high:.3f}]"]
        assert printed in lines
        assert (row["samples"], row["groups"]) == (own.sum(), own.sum() // 10)


def test_three_ill_patients_are_three_however_many_images_they_have():
    patient = np.arange(400) // 20
    ill = np.isin(patient, [0, 1, 2, 10, 11, 12, 13])
    slices = evaluate(preds=ill, target=ill, group=patient, slice_by=patient // 10, task="binary")
    expected = stats.binomtest(3, 3).proportion_ci(method="wilson")
    close(numbers(slices.to_rows()[1], "sensitivity/1"), [1, *expected], 1e-3)


def test_a_slice_with_a_single_group_rules_nothing_out():
    slices = evaluate(preds=LOGITS, target=ILL, group=PATIENT, slice_by=PATIENT == 0, **BINARY)
    row = slices.to_rows()[2]
    assert numbers(row, "sensitivity/ill")[1:] == [0, 1]
    assert all(map(math.isnan, numbers(row, "specificity/ill")))


def test_independent_samples_get_wilsons_interval():
    slices = evaluate(preds=LOGITS > 0, target=ILL, slice_by=SITE)
    for row in slices.to_rows(intervals=0.9)[1:]:
        right = ((LOGITS > 0) == ILL)[SITE == row["slice"]]
        expected = stats.binomtest(right.sum(), len(right)).proportion_ci(0.9, "wilson")
        close(numbers(row, "accuracy"), [right.mean(), *expected])
    assert "groups" not in str(slices)


def without_groups(kind):
    """Arrays of 600 rows whose plain counts lack some intervals, and the names to ask for."""
    rng = np.random.default_rng(1)
    shape = {"multilabel": (600, 4), "images": (600, 5, 5)}.get(kind, (600,))
    target = rng.integers(2 if kind == "multilabel" else 3, size=shape)
    wrong = rng.random(shape) < rng.choice([0, 0.6], 600).reshape(-1, *[1] * (len(shape) - 1))
    arrays = {"preds": np.where(wrong, 0, target), "target": target}
    if kind == "weights":
        arrays["sample_weight"] = rng.lognormal(size=600)
    if kind == "entities":
        problem = sentences(1, rows=600)
        arrays = dict(zip(arrays, map(pd.Series, problem.as_text()), strict=True))
    options = {"task": kind} if kind in ("multilabel", "entities") else {}
    return arrays, options | ({"keep_matrix": False} if kind == "no matrix" else {})


KINDS = ["multilabel", "images", "weights", "no matrix", "entities"]


@pytest.mark.parametrize("kind", KINDS)
def test_without_groups_each_row_is_a_unit(kind):
    (arrays, options), site, names = without_groups(kind), np.arange(600) // 480, ["macro/f1"]
    slices = evaluate(**arrays, **options, slice_by=site)
    by_row = evaluate(**arrays, **options, slice_by=site, group=range(600))
    for row, expected in zip(slices.to_rows(names), by_row.to_rows(names), strict=True):
        (value, low, high), (_, lowest, highest) = (numbers(x, *names) for x in (row, expected))
        assert low < value < high
        assert 0.8 < (high - low) / (highest - lowest) < 1.25
    for report in (str(slices), slices.plot().axes[0].get_xlabel()):
        assert re.search("resampling (row|sample|sentence)s", report)
        assert "group" not in report
        assert "block" not in report


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_do_not_depend_on_the_order_of_the_rows(kind):
    (arrays, options), order = without_groups(kind), np.random.default_rng(2).permutation(600)
    arrays["slice_by"] = np.arange(600) // 480
    shuffled = {name: np.asarray(values)[order] for name, values in arrays.items()}
    tables = [pd.DataFrame(evaluate(**each, **options).to_rows()) for each in (arrays, shuffled)]
    pd.testing.assert_frame_equal(*tables, rtol=1e-9)


def test_the_pixels_of_an_image_are_not_taken_to_be_independent():
    target = np.ones((20, 30, 30), int)
    preds = target * (np.arange(20) % 10 > 1)[:, None, None]
    [_, row, _] = evaluate(preds=preds, target=target, slice_by=np.arange(20) // 10).to_rows()
    assert row["accuracy_low"] < 0.55 < 0.9 < row["accuracy_high"]


def test_samples_of_very_many_classes_have_every_interval():
    target = torch.arange(400) % 20
    samples = PerClassSamples(5000, num_samples=400)(target * (torch.arange(400) % 7 > 0), target)
    for row in samples.scores(slice_by=torch.arange(400) // 200).to_rows():
        assert (
            row["balanced_accuracy_low"] < row["balanced_accuracy"] < row["balanced_accuracy_high"]
        )


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("weights", ["accuracy", "balanced_accuracy"]),
        ("multilabel", ["micro/f1"]),
        ("entities", ["micro/f1"]),
    ],
)
def test_the_usual_columns_suit_the_task(kind, names):
    arrays, options = without_groups(kind)
    assert words(str(evaluate(**arrays, **options, slice_by=[0] * 600)))[0][2:] == names


def test_the_usual_columns_stay_right_in_a_slice_that_lacks_most_classes():
    target = np.r_[np.arange(100) % 10, [1, 7] * 45]
    preds = np.r_[target[:100], 4, 9, target[102:]]
    row = evaluate(preds=preds, target=target, slice_by=np.arange(190) >= 100).to_rows()[2]
    close([row["accuracy"], row["balanced_accuracy"]], [88 / 90, 88 / 90])


def test_slices_of_curves():
    curves = PerClassCurves(num_groups=120, **BINARY)(LOGITS, ILL, group=PATIENT)
    slices = curves.slice_by(dict(zip(PATIENT, SITE, strict=True)))
    for row in slices.to_rows(["auroc", "brier"])[1:]:
        own = SITE == row["slice"]
        close(row["auroc"], sk.roc_auc_score(ILL[own], LOGITS[own]), 1e-3)
        close(numbers(row, "auroc")[1:], slices[row["slice"]].interval("auroc", resample="groups"))
        assert "brier_low" not in row
    assert words(str(slices))[0] == ["slice", "samples", "groups", "auroc"]
    assert slices.worst(1)[0][0] == slices.worst(1, "brier")[0][0] == "Lima"


def test_an_area_that_is_far_off_in_one_slice_warns():
    scores = np.where(PATIENT < 6, 0.9 + LOGITS * 1e-7, 1 / (1 + np.exp(-LOGITS)))
    scores[:60:7] -= 0.01
    curves = PerClassCurves(task="binary", num_groups=120, bins=256)(scores, ILL, group=PATIENT)
    with pytest.warns(AmbiguousInputWarning, match="Many scores share a bin"):
        curves.slice_by({patient: patient < 6 for patient in range(120)}).to_rows()


def accuracies(sizes_and_mistakes):
    preds = [i < wrong for size, wrong in sizes_and_mistakes.values() for i in range(size)]
    site = [name for name, (size, _) in sizes_and_mistakes.items() for _ in range(size)]
    return evaluate(preds=preds, target=[False] * len(preds), slice_by=site)


def test_tiny_unlucky_slices_do_not_crowd_out_one_that_is_surely_worse():
    slices = accuracies({"tiny": (2, 1), "good": (900, 90), "bad": (300, 90), "best": (50, 0)})
    assert slices.worst() == [("bad", 0.7), ("tiny", 0.5), ("good", 0.9), ("best", 1)]
    assert slices.worst(2, "fnr/0") == [("bad", 0.3), ("tiny", 0.5)]
    assert slices.worst(2, "fp/1") == [("bad", 90), ("good", 90)]
    assert [line[0] for line in words(slices.report(sort_by="fnr/0"))[1:3]] == ["bad", "tiny"]
    lines = slices.report(max_rows=1).splitlines()
    assert lines[1].startswith("bad")
    assert lines[2].startswith("... 3 more of 4 slices; these are the 1 worst by accuracy")


def test_the_worst_slice_among_several_columns():
    table = pd.DataFrame({"site": SITE, "sex": PATIENT % 2, "weekday": np.arange(1200) % 7})
    slices = evaluate(preds=LOGITS > 0, target=ILL, group=PATIENT, slice_by=table)
    [(key, value)] = slices.worst(1)
    assert key == ("site", "Lima")
    close(value, ((LOGITS > 0) == ILL)[SITE == "Lima"].mean())
    rows = slices.to_rows()
    assert [(row["column"], row["slice"]) for row in rows[:2]] == [(None, None), key]
    assert words(str(slices))[1][:2] == ["site:", "Lima"]


def test_a_slice_without_any_label_is_not_the_worst():
    tags = [[1, 0], [0, 0]]
    slices = evaluate(preds=tags, target=tags, task="multilabel", slice_by=["news", "code"])
    assert slices.worst() == [("news", 1)]
    assert "A value only stands in for 0/0 in: code" in str(slices)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: SLICES.report("recall"), "one number, such as 'recall/ill' or 'macro/recall'"),
        (lambda: SLICES.worst(by="recal/ill"), "Did you mean 'recall'"),
        (lambda: SLICES.to_rows("recall/cat"), "no class 'cat'"),
        (lambda: SLICES.plot("group/0/accuracy"), "names one group"),
        (lambda: SLICES.report(format="csv"), "format is 'csv'"),
        (lambda: SLICES.report(intervals=95), "level is 95"),
        (lambda: SLICES.plot(max_slices=0), "max_slices is 0"),
        (lambda: SLICES.worst(-1), "k is -1"),
        (lambda: accuracies({"a": (2, 1)}).report("group_mean/accuracy"), "mean over groups"),
    ],
)
def test_bad_arguments(call, says):
    with pytest.raises(ValueError, match=says):
        call()


def test_names_stay_text():
    odd = ["<b>$x$|*", "=1+1\n"]
    arrays = {"preds": odd * 2, "target": odd * 2, "labels": odd[::-1], "task": "binary"}
    slices = evaluate(**arrays, slice_by={"@<i>": [*odd, *odd[::-1]]})
    for limit in (1, 2):
        html, markdown = (slices.report(format=f, max_rows=limit) for f in ("html", "markdown"))
        assert "<b>$" not in html
        assert "@<i>" not in html
        assert "<b>" not in markdown
        assert markdown.splitlines()[0].count(r"\<b\>\$x\$\|\*") == 2
    assert slices._repr_html_() == slices.report(format="html")
    assert str(slices).splitlines()[2].startswith(r"@<i>: =1+1\n ")
    row = slices.to_rows(escape_formulas=True)[2]
    assert (row["column"], row["slice"]) == ("'@<i>", "'=1+1\n")

    [ax] = evaluate(**arrays, slice_by=[r"$\frac$"] * 4).plot().axes
    ax.figure.savefig(io.BytesIO())
    assert not any(x.get_parse_math() for x in (ax.title, ax.xaxis.label, *ax.get_yticklabels()))


def test_the_plot_shows_each_value_and_interval_against_the_whole():
    [ax], [whole, *rows] = SLICES.plot("recall/ill").axes, SLICES.to_rows("recall/ill")
    dots, line = ax.lines
    assert [text.get_text() for text in ax.get_yticklabels()] == [
        f"{k} (40 groups)" for k in SLICES
    ]
    close(dots.get_xdata(), [row["recall/ill"] for row in rows])
    bars = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    close(bars, [numbers(row, "recall/ill")[1:] for row in rows])
    close(line.get_xdata()[0], whole["recall/ill"])
    [ax] = SLICES.plot(max_slices=1).axes
    assert ax.get_title().endswith("Of 3, the 1 worst by sensitivity/ill, allowing for chance")
    assert ax.get_yticklabels()[0].get_text() == "Lima (40 groups)"
    [ax] = evaluate(preds=[0, 1], target=[0, 1], slice_by=list("ab")).plot("recall/1").axes
    assert [text.get_text() for text in ax.get_yticklabels()] == ["a (n=1, undefined)", "b (n=1)"]


def test_a_binary_slice_that_is_bad_only_in_specificity_is_shown_and_is_the_worst():
    target, site = np.arange(8000) % 2, np.arange(8000) // 200
    preds = np.where(site == 7, 1, np.where(np.arange(8000) % 20 < 2, 1 - target, target))
    slices = evaluate(preds=preds, target=target, slice_by=site, task="binary")
    assert words(str(slices))[1][0] == "7"
    assert slices.worst(1) == [("7", 0)]

    arrays = {"preds": [0, 1, 1, 0], "target": [0, 1, 0, 0], "task": "binary"}
    assert evaluate(**arrays, slice_by=list("aabb")).worst(1) == [("b", 0.5)]


def test_a_note_names_the_slices_whose_average_lacks_classes():
    target, site = np.r_[np.arange(30) % 3, np.arange(30) % 2], np.repeat(["all", "two"], 30)
    note = "Some classes are missing from the averages of: two\n"
    slices = evaluate(preds=target, target=target, slice_by=site)
    assert note in str(slices)
    assert "missing" not in slices.report("accuracy")
    curves = PerClassCurves(3, num_groups=60)(np.eye(3)[target], target, group=range(60))
    assert note in str(curves.slice_by(dict(enumerate(site))))


def test_after_exclude_the_background_does_not_decide_which_slice_is_the_worst():
    target = np.tile(np.r_[[0] * 96, 1, 1, 2, 2], 2)
    preds = np.r_[[0] * 100, [1] * 6, target[106:]]
    slices = evaluate(preds=preds, target=target, slice_by=np.repeat(["blind", "eager"], 100))
    assert slices.worst(1) == [("eager", 0.94)]
    assert slices.exclude(0).worst(1) == [("blind", 0)]
    assert words(str(slices.exclude(0)))[0] == ["slice", "samples", "micro/f1"]
