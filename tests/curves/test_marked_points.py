"""An operating point on the plots of curves."""

import numpy as np
import pytest

from tests.support.helpers import close
from torch_perclass import PerClassCurves

LABELS = ["beach", "dog", "night"]
RNG = np.random.default_rng(0)
OWN, SITE = RNG.random((600, 3)) < 0.3, np.arange(600) % 2
SCORES = (1 / (1 + np.exp(-RNG.normal(2 * OWN - 1)))).round(2)


def counted(rows=slice(None), **options):
    metric = PerClassCurves(task="multilabel", num_groups=2, **{"class_names": LABELS} | options)
    return metric(SCORES[rows], OWN[rows], group=SITE[rows])


def marks(figure):
    return np.array([dot.get_offsets()[0] for dot in figure.axes[0].collections])


def rates(rows, threshold):
    """The false positive rate, recall and precision of each label, from the raw scores."""
    called, own = SCORES[rows] > threshold.numpy(), OWN[rows]
    tp, fp = (called & own).sum(0), (called & ~own).sum(0)
    return np.stack([fp / (~own).sum(0), tp / own.sum(0), tp / (tp + fp)], 1)


@pytest.mark.parametrize("drawn", [slice(300), slice(300, None)], ids=["same", "other"])
def test_the_mark_is_where_the_threshold_falls_on_the_samples_drawn(drawn):
    point, curves = counted(slice(300)).cheapest(fn=3), counted(drawn)
    expected = rates(drawn, point.threshold)
    close(marks(curves.plot_roc(point=point)), expected[:, :2])
    close(marks(curves.plot_precision_recall(point=point)), expected[:, 1:])


def test_each_group_is_marked_at_the_shared_threshold():
    point = counted().best("f2")
    figure = counted().select("dog").plot_roc(point=point, by_group=True)
    close(marks(figure), [rates(SITE == site, point.threshold)[1, :2] for site in range(2)])


def test_a_class_without_a_point_has_no_mark():
    curves = counted()
    for point in (curves.select("dog").best(), curves.at(threshold=[np.nan, 0.5, np.nan])):
        assert len(marks(curves.plot_roc(point=point))) == 1
    nothing = curves.at(threshold=1)  # its precision is undefined
    close(marks(curves.plot_roc(point=nothing)), np.zeros((3, 2)))
    assert len(marks(curves.plot_precision_recall(point=nothing))) == 0
    assert len(marks(curves.plot_roc())) == 0


@pytest.mark.parametrize("options", [{}, {"score_range": (0, 1)}], ids=str)
def test_a_point_of_other_bins_is_refused_with_advice_that_works(options):
    point, curves = counted(bins=256, **options).best(), counted(**options)
    with pytest.raises(ValueError, match="other bins") as caught:
        curves.plot_roc(point=point)
    advised = eval(str(caught.value).partition("as in point=")[2].removesuffix("."))
    close(marks(curves.plot_roc(point=advised))[:, 1], point.recall)


def test_a_point_of_other_classes_or_a_bare_threshold_is_refused():
    curves = counted().select("dog")
    for point in (counted(class_names=LABELS[::-1]).best(), counted().select("night").best()):
        with pytest.raises(ValueError, match="point has the classes"):
            curves.plot_precision_recall(point=point)
    with pytest.raises(ValueError, match="the same from_logits and score_range"):
        curves.plot_roc(point=counted(score_range=(0, 1)).best())
    with pytest.raises(TypeError, match=r"curves.at\(threshold=0.5\)"):
        curves.plot_roc(point=0.5)
