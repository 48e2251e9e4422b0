"""What an interval takes to be independent, when the caller does not say."""

import pickle

import numpy as np
import pytest
from scipy.stats import binom
from statsmodels.stats.proportion import proportion_confint

from tests.support.helpers import close
from tests.support.threshold_trials import Population, share_reached, true_values
from tests.support.trial_data import images, patients, scores_of, true_scores
from torch_perclass import PerClassCurves, PerClassMetrics, Scores, evaluate

RNG = np.random.default_rng(0)
MASKS = RNG.random((70, 8, 8)) < 0.3
SOFT = (0.4 * MASKS + 0.6 * RNG.random(MASKS.shape)).astype(np.float32)
ROWS = {"group": np.arange(70)}


def binary(kind, preds=SOFT, target=MASKS, **arguments):
    groups = {"num_groups": 70} if "group" in arguments else {}
    return kind(task="binary", **groups)(preds, target, **arguments)


@pytest.mark.parametrize(
    "draw", [patients(0.9, 0.8, 30, 60), images(30)], ids=["patients", "images"]
)
def test_the_plain_interval_holds_over_groups(draw):
    rng, truth = np.random.default_rng(0), true_scores(draw(RNG, 2000), ["recall/1"])["recall/1"]
    bounds = np.array([scores_of(draw(rng)).interval("recall/1") for _ in range(200)])
    assert np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])) >= 0.9


def test_every_reader_goes_by_the_groups():
    curves = binary(PerClassCurves, **ROWS)
    for result, name in [
        (binary(PerClassMetrics, **ROWS), "recall"),
        (curves, "auroc"),
        (curves.at(recall=0.8), "recall"),
    ]:
        for read in (result.report, result.to_rows):
            plain = read(name, intervals=True)
            assert plain == read(name, intervals=True, resample="groups")
            assert plain != read(name, intervals=True, resample="samples")
        close(result.interval(name)[0], result.interval(name, resample="groups")[0])
    with pytest.raises(ValueError, match="resample='samples'"):
        curves.interval("auroc", method="delong")


def test_a_slice_has_the_interval_of_its_row_in_the_table():
    slices = evaluate(preds=SOFT, target=MASKS, task="binary", slice_by=np.arange(70) % 2, **ROWS)
    close(slices.to_rows("f1/1")[1]["f1/1_low"], slices["0"].interval("f1/1")[0])


def test_pixels_without_groups_have_no_interval():
    scores, flat = binary(PerClassMetrics), binary(PerClassMetrics, SOFT.ravel(), MASKS.ravel())
    kept = Scores.from_json(scores.to_json()), pickle.loads(pickle.dumps(scores))
    for each in (scores, flat + scores, scores.exclude(0), *kept):
        with pytest.raises(ValueError, match="Pass group.*resample='samples'"):
            each.interval("recall")
        assert not each.plot().axes[0].collections
    assert flat.plot().axes[0].collections
    close(scores.interval("recall", resample="samples")[0], flat.interval("recall")[0])


def test_pixels_without_groups_have_no_confidence():
    curves = binary(PerClassCurves)
    for call in (lambda: curves.at(recall=0.9, confidence=0.95), lambda: curves.interval("auroc")):
        with pytest.raises(ValueError, match="Pass group"):
            call()
    assert binary(PerClassCurves, **ROWS).at(recall=0.9, confidence=0.95).recall >= 0.9


def test_within_one_group_the_interval_is_the_whole_range():
    scores = binary(PerClassMetrics, **ROWS)
    for one in (scores.groups[3], Scores.from_json(scores.groups[3].to_json())):
        close(one.interval("recall/1"), [0, 1])
        close(one.interval("mcc"), [-1, 1])
    close(scores.interval("group/3/recall/1"), [0, 1])
    close(scores.select_groups([3]).interval("recall/1"), [0, 1])
    assert binary(PerClassCurves, **ROWS).groups[3].at(recall=0.1, confidence=0.95).tp.isnan()
    with pytest.raises(ValueError, match="select_groups"):
        (scores.groups[3] + scores.groups[4]).interval("recall")


def test_the_mean_over_groups_must_clear_the_bound_too():
    """One large patient's easy samples must not buy the others more misses."""
    group = np.r_[np.arange(400), np.full(5, 400)]
    scores = np.r_[np.arange(400), np.full(5, 500)].astype(float)
    metric = PerClassCurves(task="binary", score_range=(-1, 511), bins=1024, num_groups=401)
    metric.update(scores, np.ones(405, int), group=group)
    metric.update(scores - 0.5, np.zeros(405, int), group=group)
    point = metric.compute().at(recall=0.9, confidence=0.95)
    assert binom.cdf(float((1 - point.by_group("recall")).sum()), 401, 0.1) <= 0.05
    assert "mean over groups" in str(point)


def test_a_threshold_holds_where_a_few_patients_have_many_hard_samples():
    bins = {"score_range": (-5, 5), "bins": 256}
    population = Population(100, {1: 98, 8: 2}, 1, 1.5, options=bins)
    assert share_reached(true_values(population, "recall", 0.9, 400, confidence=0.95), 0.9) > 0.94


@pytest.mark.parametrize("groups", [500, 50])
def test_a_few_heavy_rows_do_not_narrow_an_interval(groups):
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        target, weight = rng.integers(2, size=500), rng.lognormal(0, 1.5, 500)
        preds = np.where(rng.random(500) < 0.95, target, 1 - target)
        metric = PerClassMetrics(2, use_weights=True, num_groups=groups)
        scores = metric(preds, target, sample_weight=weight, group=np.arange(500) % groups)
        low, high = scores.interval("recall/1")
        held.append(low <= 0.95 <= high)
    assert np.mean(held) >= 0.93


def test_equal_weights_leave_an_interval_as_it_is():
    weighted = PerClassMetrics(task="binary", use_weights=True, num_groups=70)
    scores = weighted(SOFT, MASKS, sample_weight=np.full(70, 0.25), **ROWS)
    close(scores.interval("recall/1"), binary(PerClassMetrics, **ROWS).interval("recall/1"), 1e-9)


def test_no_interval_of_a_single_class_is_a_point():
    scores = PerClassMetrics(2)([0, 0], [0, 0])
    close(scores.interval("balanced_accuracy"), proportion_confint(2, 2, method="wilson"))
    for name in ("macro/recall", "macro/f1", "weighted/precision", "micro/f1", "mcc"):
        low, high = scores.interval(name)
        assert high - low > 0.5, name
