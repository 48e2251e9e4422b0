"""Curves with groups: each group's areas, one threshold for all, reports, plots and storage."""

import pickle

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from tests.support.helpers import close, counted_by_torch
from torch_perclass import Curves, InvalidInputError, PerClassCurves, PerClassMetrics

SITES = ["oslo", "rome", "<b>$x"]
RNG = np.random.default_rng(0)
SITE, OWN = RNG.integers(3, size=900), RNG.random(900) < 0.3
SCORES = (1 / (1 + np.exp(-RNG.normal(OWN * (1 + SITE) - 1)))).round(2)
EXACT = {"auroc": sk.roc_auc_score, "average_precision": sk.average_precision_score}


@pytest.fixture
def curves():
    return PerClassCurves(task="binary", group_names=SITES)(SCORES, OWN, group=SITE)


@pytest.mark.parametrize("name", EXACT)
def test_each_groups_area_and_their_mean_equal_scikit_learns(curves, name):
    exact = [EXACT[name](OWN[SITE == site], SCORES[SITE == site]) for site in range(3)]
    close(curves.by_group(name), exact)
    close(torch.stack([group[name] for group in curves.groups]), exact)
    close(curves[f"group_mean/{name}"], np.mean(exact))
    close(curves[name], EXACT[name](OWN, SCORES))
    close(curves.to_dict(name, by_group=True)[f"group/rome/{name}"], exact[1])
    close([row[name] for row in curves.to_rows(by_group=True)[1:]], exact)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("rows", [50, 200_000])
def test_both_paths_put_a_batch_of_any_size_into_its_groups(task, rows):
    rng = np.random.default_rng(0)
    preds = rng.normal(size=rows if task == "binary" else (rows, 2)).astype(np.float32)
    target = rng.integers(2, size=preds.shape if task == "multilabel" else rows)
    group, options = rng.integers(3, size=rows), {"task": task, "from_logits": True}
    metric = PerClassCurves(2, num_groups=3, **options)
    by_torch = counted_by_torch(metric, preds, target, group=group)
    assert metric(preds, target, group=group) == by_torch
    for index, found in enumerate(by_torch.groups):
        alone = PerClassCurves(2, **options)(preds[group == index], target[group == index])
        assert found == alone
        for name in ("auroc", "macro/auroc", "micro/auroc", "brier", "calibration_error"):
            close(by_torch.by_group(name)[index], alone[name], name=name)


def test_one_threshold_serves_every_group(curves):
    point = curves.at(recall=0.9)
    metric = PerClassMetrics(task="binary", threshold=point.threshold, group_names=SITES)
    scores = metric(SCORES, OWN, group=SITE)
    for name in ("recall", "precision", "fp"):
        close(point.by_group(name), scores.by_group(name)[:, 1])
    for name in ("recall", "f1", "group_mean/recall"):
        expected = scores.interval(f"{name}/1", resample="groups")
        close(torch.stack(point.interval(name, resample="groups")), torch.stack(expected))
    assert f"{point.by_group('recall')[1]:.3f}" in point.report(by_group=True).split("rome")[1]


def test_reports_and_plots_show_each_group(curves):
    areas = curves.by_group("auroc").tolist()
    assert f"{areas[1]:.4f}" in curves.report(by_group=True).split("rome")[1].splitlines()[0]
    assert "<b>$" not in curves.report(by_group=True, format="html")
    assert "resampling groups" in curves.report(intervals=True, resample="groups")
    figure = curves.plot_roc(by_group=True)
    assert figure._repr_png_()
    legend = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert legend == [f"{site} ({area:.4f})" for site, area in zip(SITES, areas, strict=True)]
    (worst,) = curves.plot_precision_recall(by_group=True, max_classes=1).axes
    assert worst.get_legend().get_texts()[0].get_text().startswith("oslo")


def test_groups_survive_storage(curves):
    metric, restored = (PerClassCurves(task="binary", group_names=SITES) for _ in "ab")
    metric.update(SCORES, OWN, group=SITE)
    restored.persistent().load_state_dict(metric.persistent().state_dict())
    copies = Curves.from_json(curves.to_json()), pickle.loads(pickle.dumps(curves))
    for copy in (*copies, restored.compute()):
        assert (copy, copy.group_names) == (curves, tuple(SITES))
        close(copy.by_group("auroc"), curves.by_group("auroc"))


def test_bad_groups_and_sizes_are_refused():
    with pytest.raises(InvalidInputError, match="group"):
        PerClassCurves(task="binary", num_groups=2).update([0.5], [1], group=[2])
    with pytest.raises(ValueError, match="Use fewer groups: up to 3,276 fit"):
        PerClassCurves(10, num_groups=10_000)
    with pytest.raises(ValueError, match="draws one class"):
        PerClassCurves(2, num_groups=2).compute().plot_roc(by_group=True)
    with pytest.raises(ValueError, match="num_groups"):
        PerClassCurves(task="binary")(SCORES, OWN).by_group("auroc")
