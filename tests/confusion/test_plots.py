import gc
import io
import re
import weakref

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

from tests.support.helpers import close, count
from torch_perclass import PerClassCurves, Scores, plot_history


def noisy(device, classes, names=None):
    rng = np.random.default_rng(0)
    target = rng.integers(classes, size=30 * classes)
    preds = np.where(rng.random(len(target)) < 0.8, target, (target + 1) % classes)
    return count(device, preds, target, classes, class_names=names)


@pytest.mark.parametrize("classes", [2, 10, 100, 1000])
@pytest.mark.parametrize("method", ["plot", "plot_matrix"])
def test_long_names_neither_overlap_nor_leave_the_figure(device, classes, method):
    scores = noisy(device, classes, [f"a rather long name of a class, {i}" for i in range(classes)])
    figure = getattr(scores, method)()
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == min(classes, 30 if method == "plot" else 20)
    assert all(box.count_overlaps(boxes) == 1 and box.x0 >= 0 for box in boxes)


def test_the_points_bars_and_cells_are_the_scores(device):
    scores, (figure, (left, right)) = noisy(device, 4), plt.subplots(1, 2)
    assert scores.plot("recall", ax=left) is scores.plot_matrix(ax=right) is figure
    plt.close(figure)
    close(left.lines[0].get_xdata(), scores.recall)
    close(np.array(left.collections[0].get_segments())[:, 0, 0], scores.interval("recall")[0])
    close(right.images[0].get_array().data, scores.normalized())


def test_names_are_not_read_as_formulas(device):
    scores = noisy(device, 2, [r"$\broken{$", "a\nb"])
    for figure in (scores.plot(), scores.plot_matrix()):
        figure.savefig(io.BytesIO(), format="svg")
        labels = [label.get_text().split(" (")[0] for label in figure.axes[0].get_yticklabels()]
        assert labels == [r"$\broken{$", r"a\nb"]


def test_other_kinds_of_results(device64):
    weighted = count(device64, [0, 1], [0, 0], 3, weight=[0.5, 2])
    assert weighted.plot().axes[0].get_xlabel() == "score"
    with pytest.raises(ValueError, match="weights"):
        weighted.plot(intervals=True)
    labels = count(device64, np.eye(40), np.eye(40)[::-1], 40, task="multilabel")
    assert labels.plot_matrix().axes[0].images[0].get_array().shape == (20, 4)
    assert labels.plot_matrix(max_classes=None)._repr_png_().startswith(b"\x89PNG")
    assert count(device64, [], [], 2).plot(["lr_positive"])._repr_png_().startswith(b"\x89PNG")


def test_a_hundred_epochs_leak_no_figure():
    scores, before = Scores.from_matrix([[3, 1], [1, 3]]), plt.get_fignums()
    figures = [
        weakref.ref(draw()) for _ in range(100) for draw in (scores.plot, scores.plot_matrix)
    ]
    gc.collect()
    assert plt.get_fignums() == before
    assert not any(figure() for figure in figures)


def test_the_matrix_of_a_selection_shows_the_mistakes_with_other_classes(device):
    ax = Scores.from_matrix([[1, 9], [0, 5]]).to(device).select([0]).plot_matrix().axes[0]
    close(ax.images[0].get_array().data, [[0.1, 0.9]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "(all others)"]


def test_plots_say_top_k_and_what_was_resampled(device):
    scores = count(device, np.eye(3), [0, 1, 0], 3, top_k=2, num_groups=3, group=[0, 1, 2])
    assert "top-2" in scores.plot().axes[0].get_title()
    assert "top-2" in scores.plot_matrix().axes[0].get_title()
    assert scores.plot(resample="samples").axes[0].get_xlabel().endswith("samples, not groups")
    assert scores.plot().axes[0].get_xlabel().endswith("resampling groups")


def test_two_results_on_one_ax_share_their_classes_and_can_be_told_apart():
    first, second = (Scores.from_matrix(np.diag(d) + 1) for d in ([1, 5, 9], [9, 5, 1]))
    ax = first.plot("recall", max_classes=2).axes[0]
    second.plot("recall", max_classes=2, ax=ax)
    a, b = ax.lines
    assert [t.get_text() for t in ax.get_legend().texts] == [
        "recall (result 1)",
        "recall (result 2)",
    ]
    assert a.get_color() != b.get_color()
    assert (a.get_ydata() != b.get_ydata()).all()
    close(b.get_xdata(), second.recall[:2])
    close(np.array(ax.collections[1].get_segments())[:, 0, 1], b.get_ydata())
    with pytest.raises(ValueError, match="axes of its own"):
        noisy("cpu", 2, ["x", "y"]).plot(ax=ax)


@pytest.mark.parametrize("classes", [3, 1000])
def test_history_draws_the_worst_classes_inside_the_figure(device, classes):
    names = [f"_a rather long name of a class, {i}" for i in range(classes)]
    last = noisy(device, classes, names)
    epochs = [count(device, [0], [1], classes, class_names=names), last, last]
    figure = plot_history(epochs, "recall")
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert len(ax.lines) == len(ax.get_legend().get_texts()) == min(classes, 11)
    assert figure.bbox.contains(*ax.get_legend().get_window_extent().max)
    for line in ax.lines[:10]:  # a long name is cut, but keeps its number
        index = int(re.search(r"(\d+) \(", line.get_label())[1])
        close(line.get_ydata()[-1], last.recall[index])
        assert classes == 3 or last.recall[index] < last.recall.quantile(0.05)
    close(plot_history(epochs, "accuracy").axes[0].lines[0].get_ydata()[1], last.accuracy)


def test_history_needs_results_of_the_same_classes():
    for results, says in (
        ([], "a list"),
        (noisy("cpu", 2), "a list"),
        ([noisy("cpu", 2), noisy("cpu", 3)], "Result 1"),
    ):
        with pytest.raises((TypeError, ValueError), match=says):
            plot_history(results)


NAMES = [f"a rather long name of class {i}" for i in range(3)]
SCORES = noisy("cpu", 3, NAMES)
CURVES = PerClassCurves(class_names=NAMES, from_logits=True)(
    np.random.default_rng(0).normal(4 * np.eye(3)[np.arange(600) % 3]), np.arange(600) % 3
)
LABELLED = {
    "scores": SCORES.plot,
    "roc": CURVES.plot_roc,
    "precision_recall": CURVES.plot_precision_recall,
    "calibration": CURVES.plot_calibration,
    "history": lambda **options: plot_history([SCORES, SCORES], **options),
}


@pytest.mark.parametrize("draw", LABELLED.values(), ids=LABELLED)
def test_two_models_on_the_users_axes_are_named_and_readable(draw):
    ax = Figure().add_subplot()
    for label in ("_old", r"$\new{$"):
        figure = draw(ax=ax, label=label)
    figure.draw_without_rendering()
    texts = [text.get_text() for text in ax.get_legend().texts]
    assert "_old" in texts[0]
    assert r"$\new{$" in texts[-1]
    assert all(figure.bbox.contains(*corner) for corner in ax.get_tightbbox().corners())


def test_the_users_figure_changes_only_where_text_would_be_lost():
    figure = Figure(figsize=(12, 5))
    left, right = figure.subplots(1, 2)
    before = left.get_position().bounds
    CURVES.plot_roc(ax=left)
    assert left.get_position().bounds == before
    SCORES.plot_matrix(ax=right)
    assert not left.get_tightbbox().overlaps(right.get_tightbbox())
    assert right.get_tightbbox().y0 >= 0


def test_the_logarithmic_axis_of_the_roc_is_an_option():
    scales = [CURVES.plot_roc(log_fpr=x).axes[0].get_xscale() for x in (None, False, True)]
    assert scales == ["symlog", "linear", "symlog"]
    poor = PerClassCurves(task="binary")([0.2, 0.4, 0.6], [0, 1, 0])
    scales = [poor.plot_roc(log_fpr=x).axes[0].get_xscale() for x in (None, True)]
    assert scales == ["linear", "symlog"]
