"""The gate of one model against a level."""

import pickle

import numpy as np
import pytest
from scipy.stats import binom, binomtest
from statsmodels.stats.multitest import multipletests

from tests.support.helpers import close
from torch_perclass import PerClassMetrics, Scores, compare, evaluate


def with_hits(hits, size):
    """Each class has so many samples, and its misses go to the next class."""
    hits = np.array(hits)
    return Scores.from_matrix(np.diag(hits) + np.roll(np.diag(size - hits), 1, 1))


@pytest.mark.parametrize("seed", range(10))
def test_proportions_get_clopper_and_pearsons_bound_and_holms_binomial_tests(seed):
    hits = np.random.default_rng(seed).integers(140, 185, 6)
    scores = with_hits(hits, 200)
    gate, tests = scores.gate("recall", at_least=0.8), [binomtest(x, 200) for x in hits]
    bounds = [test.proportion_ci().low for test in tests]
    close([row["bound"] for row in gate.to_rows()], bounds, 1e-9)
    fails = multipletests((2 * binom.cdf(hits, 200, 0.8)).clip(max=1), method="holm")[0]
    expected = np.where(fails, "fail", np.where(np.array(bounds) >= 0.8, "pass", "undecided"))
    assert [row["verdict"] for row in gate.to_rows()] == expected.tolist()
    mirror = scores.gate("fnr", at_most=0.2)
    assert (mirror.failed, mirror.undecided) == (gate.failed, gate.undecided)
    close([row["bound"] for row in mirror.to_rows()], 1 - np.array(bounds), 1e-9)


@pytest.mark.parametrize(("hits", "level"), [(50, 0.95), (48, 0.9), (43, 0.8), (8, 0.1)])
def test_needed_lets_a_model_of_this_value_pass_nine_times_in_ten(hits, level):
    needed = with_hits([hits, 50], 50).gate("recall/0", at_least=level).to_rows()[0]["needed"]
    fewest = next(k for k in range(needed + 1) if binom.sf(k - 1, needed, level) <= 0.025)
    assert 0.9 <= binom.sf(fewest - 1, needed, hits / 50)
    assert binom.sf(binom.isf(0.025, needed * 3 // 4, level), needed * 3 // 4, hits / 50) < 0.9


def test_below_the_level_no_number_is_needed():
    gate = with_hits([39, 50], 50).gate("recall", at_least={"0": 0.8})
    assert [(row["class"], row["verdict"], row["needed"]) for row in gate.to_rows()] == [
        ("0", "undecided", None)
    ]
    assert "The value itself misses the level" in str(gate)
    assert str(pickle.loads(pickle.dumps(gate))) == str(gate)


def test_patients_that_fail_outright_are_allowed_for():
    """Of 40 patients, often none is among the 4% on whom the model fails."""
    rng, group, passes = np.random.default_rng(0), np.arange(4000) // 100, 0
    for _ in range(40):
        preds = (rng.random(40) > 0.04)[group] & (rng.random(4000) < 0.95)
        scores = evaluate(preds=preds, target=np.ones(4000, bool), group=group, task="binary")
        passes += scores.gate("recall/1", at_least=0.96 * 0.95).verdict == "pass"
    assert passes <= 2


def test_the_mean_over_groups_must_meet_the_level_too():
    group = np.repeat(np.arange(400), [50] * 300 + [1] * 100)
    arrays = {"preds": group < 300, "target": np.ones_like(group), "task": "binary"}
    scores = evaluate(**arrays, group=group)
    gate = scores.gate("recall/1", at_least=0.9)
    assert (gate.verdict, gate.to_rows()[0]["needed"]) == ("undecided", None)
    assert "The mean over groups misses" in str(gate)
    assert scores.gate("recall/1", at_least=0.6).verdict == "pass"
    assert scores.gate("recall/1", at_least=0.9, resample="samples").verdict == "pass"


def test_a_class_without_samples_never_passes():
    scores = Scores.from_matrix([[500, 0], [0, 0]], zero_division=1)
    assert scores.gate("recall", at_least=0.5).undecided == ["1"]
    assert scores.exclude(1).gate("recall", at_least=0.5).verdict == "pass"
    ignoring = PerClassMetrics(3, ignore_index=0)([1, 2] * 50, [1, 2] * 50)
    assert ignoring.gate(at_least=0.5).verdict == "pass"


def test_without_a_name_a_model_that_says_yes_to_everything_fails():
    target = np.random.default_rng(0).random((500, 4)) < 0.2
    scores = evaluate(preds=np.ones_like(target), target=target, task="multilabel")
    assert len(scores.gate(at_least=0.8).failed) == 4


def test_slices_share_the_adjustment_and_skip_the_classes_of_others():
    target, site = np.tile([0, 1], 2000), np.arange(4000) // 200
    target[site == 19] = 0
    preds = np.where((np.arange(4000) < 2 * 29) & (target == 1), 0, target)
    slices = evaluate(preds=preds, target=target, slice_by=site)
    assert slices["0"].gate("recall/1", at_least=0.8).verdict == "fail"
    assert slices.gate("recall", at_least=0.8).undecided == [("0", "1")]
    assert slices.gate("recall", at_least=0.9).failed == [("0", "1")]
    assert slices.gate("recall", at_least=0.5).verdict == "pass"
    assert slices.gate("recall/1", at_least=0.5).undecided == ["19"]


@pytest.mark.parametrize("positives", [10, 50, 300])
def test_an_auroc_allows_for_positives_that_are_missed_outright(positives):
    """Such a model's AUROC is the share that it finds, so the number of misses is binomial."""
    target = np.arange(3000) < positives
    for misses in range(6):
        preds = np.where(target & (np.arange(3000) >= misses), 0.9, np.where(target, 0.1, 0.3))
        [row] = evaluate(preds=preds, target=target, curves=True).gate(at_least=0.5).to_rows()
        assert binom.cdf(misses, positives, 1 - row["bound"]) <= 0.05


def test_the_report_names_what_the_score_does_not_cover():
    scores = evaluate(preds=[0] * 999, target=[0] * 900 + [1] * 99, class_names=["a", "b", "c"])
    assert "as they have no samples: c" in str(scores.gate("balanced_accuracy", at_least=0.1))
    assert "rests on no samples: b" in str(scores.gate("precision", at_least=0.4))


def test_curves():
    rng = np.random.default_rng(0)
    target = rng.random(1000) < 0.5
    curves = evaluate(
        preds=rng.normal(size=1000) + 2 * target,
        target=target,
        task="binary",
        curves=True,
        from_logits=True,
    )
    low, high = curves.interval("auroc")
    verdicts = [
        curves.gate(at_least=float(x)).verdict for x in (low - 0.02, low + 0.001, high + 0.01)
    ]
    assert verdicts == ["pass", "undecided", "fail"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("recall", {"at_least": 80}, "80"),
        ("recall", {"at_least": 1}, "between 0 and 1"),
        ("recall", {"at_most": 0.8}, "takes at_least="),
        ("fpr", {"at_least": 0.1}, "takes at_most="),
        ("recall", {}, "takes at_least="),
        ("accuracy", {"at_least": {"0": 0.5}}, "single score"),
        ("recall", {"at_least": {}}, "empty dict"),
        ("fp", {"at_most": 3}, "no upper limit"),
    ],
)
def test_a_level_that_makes_no_sense_is_refused(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        with_hits([40, 40], 50).gate(name, **arguments)


def test_slices_take_a_level_or_a_tolerance_as_fits_them():
    arrays = {"preds": [0, 1], "target": [0, 1], "slice_by": ["a", "b"]}
    with pytest.raises(TypeError, match="slices of one model"):
        evaluate(**arrays).gate(tolerance=0.1)
    with pytest.raises(TypeError, match="tolerance= alone"):
        compare(**arrays, baseline=[0, 1]).gate(at_least=0.5)


def test_no_slices_are_undecided():
    none = np.zeros(0, int)
    gate = evaluate(preds=none, target=none, num_classes=3, slice_by=[]).gate(at_least=0.5)
    assert str(gate).startswith("The gate is undecided")
