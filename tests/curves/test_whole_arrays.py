"""`evaluate(curves=True)`: exact binary areas, groups, slices and intervals."""

import pickle

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from tests.support.helpers import FLOATS, close
from torch_perclass import Curves, PerClassCurves, compare, evaluate

BINARY = {"task": "binary", "curves": True}
SCALES = {
    "probabilities": (torch.sigmoid, {}),
    "logits": (lambda x: 3 * x, {"from_logits": True}),
    "distances": (lambda x: 100 + x, {"score_range": (0, 200)}),
    "crowded": (lambda x: 0.7 + 1e-5 * x, {}),
}


def study(rows=113, share=0.3, seed=0):
    rng = np.random.default_rng(seed)
    target = rng.random(rows) < share
    return torch.from_numpy(rng.normal(size=rows) + target), target


def check_areas(curves, scores, target, atol, **weights):
    scores = torch.as_tensor(scores).double()
    close(curves.auroc, sk.roc_auc_score(target, scores, **weights), atol)
    close(curves.average_precision, sk.average_precision_score(target, scores, **weights), atol)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", SCALES)
def test_the_areas_are_exact_and_the_cutoff_parts_the_same_samples(scale, dtype):
    (raw, target), (to_scale, options) = study(3000), SCALES[scale]
    scores = to_scale(raw).to(dtype)
    curves = evaluate(preds=scores, target=target, **BINARY, **options)
    check_areas(curves, scores, target, 1e-9)
    close(torch.stack(curves.bounds("auroc")), [curves.auroc] * 2, 1e-9)
    assert "share a bin" not in str(curves)
    for point in (curves.best(), curves.at(recall=0.9), curves.at(specificity=0.9)):
        called = (scores > point.cutoff).numpy()
        assert (point.tp, point.fp) == ((called & target).sum(), (called & ~target).sum())
        if "score_range" not in options:
            threshold = point.threshold.item()
            again = evaluate(
                preds=scores, target=target, task="binary", threshold=threshold, **options
            )
            assert (again.tp[1], again.fp[1]) == (point.tp, point.fp)


@pytest.mark.parametrize("share", [1e-4, 0.1, 0.9])
@pytest.mark.parametrize("scale", ["logits", "crowded"])
def test_the_areas_of_a_million_scores_are_nearly_exact(scale, share):
    (raw, target), (to_scale, options) = study(10**6, share), SCALES[scale]
    scores = to_scale(raw)
    check_areas(evaluate(preds=scores, target=target, **BINARY, **options), scores, target, 2e-4)


@pytest.mark.parametrize(("rows", "atol"), [(slice(None, None, 8), 1e-9), (slice(None), 2e-4)])
def test_imdb_whose_probabilities_overshoot(data, rows, atol):
    arrays = {name: x[rows] for name, x in np.load(data / "predictions" / "imdb.npz").items()}
    curves = evaluate(**arrays, **BINARY)
    check_areas(curves, arrays["preds"], arrays["target"], atol)
    point = curves.best("precision")
    assert evaluate(**arrays, task="binary", threshold=point.threshold.item()).tp[1] == point.tp


def test_only_the_samples_that_count_choose_the_bins():
    (scores, target), rng = study(20_000), np.random.default_rng(1)
    mask, weight, scores = np.arange(20_000) < 3000, rng.random(20_000), scores.sigmoid()
    named = np.where(target, "ill", "well")
    arrays = {"preds": scores, "target": named, "mask": mask, "sample_weight": weight}
    curves = evaluate(**arrays, labels=["well", "ill"], **BINARY)
    check_areas(curves, scores[mask], target[mask], 1e-9, sample_weight=weight[mask])


def test_the_auroc_by_site_over_patients():
    (scores, target), patient = study(600), np.arange(600) // 3
    site = np.array(["Lima", "Oslo"])[patient % 2]
    options = BINARY | {"from_logits": True}
    slices = evaluate(preds=scores, target=target, group=patient, slice_by=site, **options)
    for name, curves in slices.items():
        check_areas(curves, scores[site == name], target[site == name], 1e-9)
        assert len(curves.group_names) == 100
    assert "resampling groups" in str(slices)
    check_areas(
        slices["Lima"].groups["0"] + slices["Oslo"].groups["1"], scores[:6], target[:6], 1e-9
    )


def test_a_constant_baseline_has_an_area_of_one_half_and_no_warning():
    scores, target = study(500)
    comparison = compare(
        preds=scores.sigmoid(), baseline=np.full(500, 0.3), target=target, **BINARY
    )
    [row] = comparison.to_rows()
    close([row["auroc_old"], row["auroc_new"]], [0.5, sk.roc_auc_score(target, scores)])
    assert comparison.improved() == ["1"]


def test_they_are_stored_and_compared_but_not_added():
    (scores, target), options = study(), BINARY | {"from_logits": True, "group": range(113)}
    new, old = (evaluate(preds=x, target=target, **options) for x in (scores, scores.flip(0) + 1))
    assert Curves.from_json(new.to_json()) == new == pickle.loads(pickle.dumps(new)) != old
    close(new.compare(old).change("auroc"), new.auroc - old.auroc)
    with pytest.raises(ValueError, match="count each with PerClassCurves"):
        new + old


def test_other_tasks_keep_the_usual_bins_and_gain_intervals():
    logits, target = torch.randn(300, 3), torch.randint(3, (300,))
    slices = evaluate(
        preds=logits, target=target, curves=True, from_logits=True, slice_by=np.arange(300) % 2
    )
    assert slices.overall == PerClassCurves(3, from_logits=True)(logits, target)
    low, high = slices["1"].interval("macro/auroc")
    assert low < 0.5 < high
    assert slices.to_rows()[2]["macro/auroc_low"] == low


def test_pixels_are_resampled_by_image():
    target = torch.rand(20, 16, 16) < 0.5
    scores = torch.randn(20, 16, 16) + 3 * torch.rand(20, 1, 1) * target
    arrays = {"preds": scores, "target": target, "from_logits": True} | BINARY
    curves, in_groups = evaluate(**arrays), evaluate(**arrays, group=torch.arange(20))
    close(torch.stack(curves.interval("auroc")), torch.stack(in_groups.interval("auroc")))
    with pytest.raises(ValueError, match="pass group"):
        curves.at(recall=0.8, confidence=0.9)
    assert in_groups.at(recall=0.8, confidence=0.9).recall > 0.8


def test_an_option_of_the_other_result_says_so():
    with pytest.raises(TypeError, match="curves=True"):
        evaluate(preds=[0.1], target=[0], bins=256)


def test_one_score_per_sample_is_binary_and_infinite_ties_are_exact():
    logits, target = [0.1, 0.9, 0.8, -np.inf, np.inf, np.inf] * 50, [0, 1, 0, 0, 1, 0] * 50
    curves = evaluate(preds=logits, target=target, curves=True, from_logits=True)
    check_areas(curves, np.clip(logits, -9, 9), target, 1e-9)
    assert "share a bin" not in str(curves)


def test_a_score_of_decisions_says_how_to_get_it():
    with pytest.raises(ValueError, match="Leave out curves=True"):
        evaluate(preds=[0.1, 0.8], target=[0, 1], curves=True).gate("recall", at_least=0.8)
