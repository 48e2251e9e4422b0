"""Intervals over groups. Each correction has a case that fails without it."""

import numpy as np
import pytest
import torch
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from tests.support import trial_data
from tests.support.helpers import close
from torch_perclass import Scores, evaluate
from torch_perclass._statistics.distributions import holm, t_quantile, t_tail


def screening(found, sizes, false_alarms=None):
    """Ill patients with so many images, of which so many are found, and 180 healthy ones."""
    false_alarms = np.arange(180) % 5 == 0 if false_alarms is None else false_alarms
    ill = [[[0, 0], [n - k, k]] for k, n in np.broadcast(found, sizes)]
    healthy = [[[4 - k, k], [0, 0]] for k in false_alarms.astype(int)]
    return trial_data.scores_of(np.array(ill + healthy))


def bounds(scores, name, level=0.95):
    return [bound.item() for bound in scores.interval(name, level, resample="groups")]


def wilson(share, size, quantile):
    return proportion_confint(share * size, size, 2 * stats.norm.sf(quantile), "wilson")


def test_students_t_equals_scipy():
    degrees = torch.tensor([1, 2, 3, 7, 30, 255, 1000], dtype=torch.float64)
    for level in (0.5, 0.95, 0.9999):
        expected = stats.t.isf((1 - level) / 2, degrees)
        np.testing.assert_allclose(t_quantile(level, degrees), expected, 1e-8)
    for t in (0, 0.3, -2, 9, np.inf):
        expected = 2 * stats.t.sf(abs(t), 100 * degrees)
        np.testing.assert_allclose(t_tail(0 * degrees + t, 100 * degrees), expected, 1e-8)


def test_holm_equals_statsmodels_and_leaves_out_what_is_undefined():
    p = np.array([0.04, 0.001, np.nan, 0.03, 0.9, 0.011])
    expected = np.insert(multipletests(p[~np.isnan(p)], method="holm")[1], 2, np.nan)
    close(holm(torch.from_numpy(p)), expected)


def test_without_a_mistake_each_patient_counts_once():
    close(bounds(screening([4] * 20, 4), "recall/1"), [0.839, 1], 5e-4)
    sizes = [1] * 10 + [9] * 10  # as good as 100² / 820 patients of one size
    close(bounds(screening(sizes, sizes), "recall/1"), wilson(1, 100**2 / 820, 1.959964), 1e-6)


def test_a_proportion_gets_wilsons_interval_for_its_effective_size():
    found = np.array([4, 4, 1, 0, 3, 4, 2, 4])
    size = found.mean() / 4 * (1 - found.mean() / 4) / stats.sem(found / 4) ** 2
    for level in (0.8, 0.95):
        expected = wilson(found.mean() / 4, size, stats.t.isf((1 - level) / 2, 7))
        close(bounds(screening(found, 4), "recall/1", level), expected)


def test_the_effective_size_is_at_most_the_number_of_samples():
    close(
        bounds(screening([3] * 19 + [2], 4), "recall/1"),
        wilson(59 / 80, 80, stats.t.isf(0.025, 19)),
    )


def test_one_missed_patient_does_not_rule_out_a_model_that_often_gives_that():
    high = bounds(screening([4] * 19 + [0], 4), "recall/1")[1]
    close(1 - high**20, 0.05, 0.015)  # how often such a model misses any patient


def test_a_few_large_groups_leave_few_degrees_of_freedom():
    sizes, found = np.array([900, 800, 700] + [20] * 9), np.array([800, 500, 600] + [15] * 9)
    share, left_out = found.sum() / sizes.sum(), (found.sum() - found) / (sizes.sum() - sizes)
    size = share * (1 - share) / (11 * left_out.var())
    close(bounds(screening(found, sizes), "recall/1"), wilson(share, size, stats.t.isf(0.025, 3)))


def test_a_class_in_one_group_could_be_anything():
    assert bounds(screening([3], 4), "recall/1") == [0, 1]


@pytest.mark.parametrize("name", ["macro/recall", "balanced_accuracy", "gmean/1", "informedness/1"])
def test_a_score_allows_for_the_class_that_happens_to_be_flawless(name):
    """With a recall of 0.88, all 20 patients are found in 8% of test sets."""
    plausible = Scores.from_matrix([[0.95, 0.05], [0.12, 0.88]])[name]
    assert bounds(screening([4] * 20, 4), name)[0] < plausible


def test_a_ratio_without_false_alarms_has_a_finite_lower_bound():
    low, high = bounds(screening([3] * 10 + [4] * 10, 4, np.zeros(180)), "lr_positive/1")
    assert 20 < low < 0.875 / (3 / 180)  # at most what the rule of three allows
    assert high == np.inf


@pytest.mark.parametrize("name", ["macro/f1", "weighted/precision", "mcc", "quadratic_kappa"])
def test_with_independent_samples_groups_give_about_the_bootstraps_interval(name):
    rng = np.random.default_rng(0)
    target = rng.integers(4, size=3000)
    preds = np.where(rng.random(3000) < 0.7, target, rng.integers(4, size=3000))
    scores = evaluate(preds=preds, target=target, group=np.arange(3000) % 500)
    close(bounds(scores, name), torch.stack(scores.interval(name)), 0.004)


def test_empty_groups_and_the_scale_of_weights_change_nothing():
    rng = np.random.default_rng(0)
    preds, target = rng.integers(3, size=(2, 200))
    weight, group = rng.random(200), np.arange(200) % 10
    one, other = (
        evaluate(preds=preds, target=target, group=group, sample_weight=w, num_groups=n)
        for w, n in ((weight, 10), (weight * 1e-4, 500))
    )
    for name in ("recall/0", "gmean/1", "macro/f1", "mcc"):
        close(bounds(one, name), bounds(other, name))


def coverage(draw, name, trials):
    truth = trial_data.true_scores(draw(np.random.default_rng(1), 5000), [name])[name]
    rng = np.random.default_rng(0)
    found = [bounds(trial_data.scores_of(draw(rng)), name) for _ in range(trials)]
    return np.mean([low <= truth <= high for low, high in found])


def test_an_average_over_many_small_classes_allows_for_its_bias():
    draw = trial_data.dealt(trial_data.population(300, 0.7), 1500, 16)
    assert coverage(draw, "macro/f1", 20) >= 0.9


def test_an_average_allows_for_a_class_that_is_predicted_but_missing():
    """Had its one sample been in the test set and been found, the average would be 0.89."""
    scores = trial_data.scores_of(np.tile([[40, 5, 1], [5, 25, 0], [0, 0, 0]], (50, 1, 1)))
    assert bounds(scores, "macro/recall")[1] > (40 / 46 + 25 / 30 + 1) / 3


def test_a_mean_over_images_allows_for_a_failure_that_none_of_them_shows():
    assert coverage(trial_data.images(20, missed=0.05), "group_mean/f1/1", 100) >= 0.9
