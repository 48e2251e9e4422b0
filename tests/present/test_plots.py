import gc
import io
import weakref

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import close, count

from torch_perclass import Scores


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
