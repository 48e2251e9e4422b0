"""Which classes a report or a plot shows when not all of them fit."""

import numpy as np
import pytest

from torch_perclass import PerClassCurves, PerClassMetrics, plot_history

# Like a language model's tokens: 300 are seen once or twice and never found, 10 are common and
# mostly found, and 3 are common and mostly missed.
NAMES = [
    *(f"rare{i}" for i in range(300)),
    *(f"good{i}" for i in range(10)),
    "bad0",
    "bad1",
    "bad2",
]
BAD = ["bad0", "bad1", "bad2"]
SIZES = np.array([1, 2] * 150 + [200] * 13)
HITS = np.array([0] * 300 + [190] * 10 + [10, 40, 70])
TARGET = np.arange(313).repeat(SIZES)


def predictions(hits):
    found = np.concatenate([np.arange(size) < hit for size, hit in zip(SIZES, hits, strict=True)])
    return np.where(found, TARGET, 300 + np.arange(len(TARGET)) % 10)


def counted(hits=HITS, sample_weight=None, group=None, **options):
    metric = PerClassMetrics(class_names=NAMES, **options)
    return metric(predictions(hits), TARGET, sample_weight=sample_weight, group=group)


def rows(report, count=3):
    return [line.split()[0] for line in report.splitlines()[1 : 1 + count]]


@pytest.mark.parametrize(
    "name", ["f1", "recall", "fnr", "iou", "f2", "gmean", "youden", "lr_negative"]
)
def test_rare_classes_do_not_crowd_out_those_that_are_surely_bad(name):
    report = counted().report(name)
    assert rows(report) == BAD
    assert f"the 20 worst by {name}, allowing for chance" in " ".join(report.split())


def test_worst_and_a_full_table_keep_the_order_of_the_scores():
    first = ["rare0", "rare1", "rare2"]
    assert counted().worst(3) == [(name, 0) for name in first]
    assert rows(counted().report(sort_by="f1", max_rows=None)) == first


def test_classes_of_one_size_keep_the_order_of_their_scores():
    common = counted().select(NAMES[:299:-1])
    assert rows(common.report("recall", max_rows=4), 4) == [*BAD, "good9"]


def test_counts_and_sums_of_weights_are_ranked_as_they_are():
    assert "the 20 worst by fn\n" in counted().report("fn")
    weighted = counted(sample_weight=np.full(len(TARGET), 0.01), use_weights=True)
    assert "the 20 worst by f1\n" in weighted.report()


def test_a_mean_over_groups_rests_on_the_groups_that_have_the_class():
    scores = counted(group=np.arange(len(TARGET)) % 50, num_groups=50, keep_matrix=False)
    assert rows(scores.report("group_mean/recall")) == BAD


def test_rare_classes_do_not_crowd_out_a_sure_fall():
    before = counted(np.r_[SIZES[:300], [190] * 10, 60, 80, 100])
    assert rows(counted().report("recall", baseline=before)) == BAD


def test_plots_choose_as_reports_do():
    scores = counted()
    ax = scores.plot(max_classes=3).axes[0]
    assert [label.get_text().split()[0] for label in ax.get_yticklabels()] == BAD
    legend = plot_history([scores, scores], "recall", max_classes=3).axes[0].get_legend()
    assert [text.get_text().split()[0] for text in legend.texts[:3]] == BAD


def test_curves_and_points_are_ranked_likewise():
    own = np.eye(313, dtype=bool)[TARGET]
    found = own & (predictions(HITS) == TARGET)[:, None]
    metric = PerClassCurves(class_names=NAMES, task="multilabel", bins=256)
    curves = metric(np.where(found, 0.75, 0), own)
    assert curves.worst(1) == [("rare0", 0.5)]
    assert rows(curves.report()) == rows(curves.at(threshold=0.5).report("recall")) == BAD
    legend = curves.plot_precision_recall(max_classes=3).axes[0].get_legend()
    assert [text.get_text().split()[0] for text in legend.texts] == BAD
