"""Intervals and comparisons of areas. Each correction has a case that fails without it."""

import numpy as np
import pytest
import torch
from scipy import optimize, stats
from sklearn.metrics import average_precision_score, roc_auc_score
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from tests.support.helpers import close
from tests.support.trial_data import paired_delong, ranked
from torch_perclass import AmbiguousInputWarning, PerClassCurves

EXACT = {"auroc": roc_auc_score, "average_precision": average_precision_score}


def curves_of(scores, target, group=None):
    """Scores are rounded to fit their bins, so the areas are exactly those of the scores."""
    options = {"score_range": (-40.005, 40.005), "bins": 8001}
    options |= {} if group is None else {"num_groups": int(max(group)) + 1}
    if target.ndim == 1:
        return PerClassCurves(task="binary", **options)(scores, target, group=group)
    return PerClassCurves(target.shape[1], task="multilabel", **options)(
        scores, target, group=group
    )


def drawn(*setting, seed=0, **options):
    scores, target, patient = ranked(*setting, **options)(np.random.default_rng(seed))
    return scores.round(1).squeeze(), target.squeeze(), patient


def bounds(curves, name="auroc", **options):
    return torch.stack(curves.interval(name, **options))


def newcombe(area, m, n, z=1.959964):
    """The lower end of the interval of Newcombe (2006), method 5."""

    def excess(t):
        pairs = 1 + ((m + n) / 2 - 1) * ((1 - t) / (2 - t) + t / (1 + t))
        return (area - t) ** 2 - z**2 * t * (1 - t) * pairs / (m * n)

    return optimize.brentq(excess, 1e-6, area - 1e-9)


def jackknife_error(statistic, group):
    left_out = [statistic(group != each) for each in np.unique(group)]
    return np.sqrt((len(left_out) - 1) * np.var(left_out))


def test_a_perfect_auroc_gets_newcombes_interval_and_delongs_is_a_point():
    target = np.arange(210) < 10
    curves = curves_of(target * 1.0, target)
    close(bounds(curves), [newcombe(1, 10, 200), 1], 1e-6)
    close(bounds(curves, method="delong"), [1, 1])


def test_a_small_variance_is_not_trusted_while_few_samples_are_misranked():
    target = np.arange(210) < 10
    curves = curves_of(np.r_[[2.0] * 10, 3, [0.0] * 199], target)
    close(bounds(curves)[0], newcombe(0.995, 10, 200), 0.004)


def test_a_large_variance_is_trusted_at_once():
    target = np.arange(1050) < 50
    curves = curves_of(np.r_[-1, [2.0] * 49, [0.0] * 1000], target)
    ratio = 0.02**2 / (0.98 * 0.02 * (1 + 524 * (0.02 / 1.02 + 0.98 / 1.98)) / 50_000)
    close(bounds(curves)[0], newcombe(0.98, 50, 1000, 1.959964 * ratio**0.5), 1e-6)


def test_a_large_set_gets_delongs_width():
    scores, target, _ = drawn([0.95], 2000, 2000)
    curves = curves_of(scores, target)
    close(bounds(curves).diff() / bounds(curves, method="delong").diff(), [1], 0.02)


def test_the_visits_of_flawless_patients_count_once():
    patient = np.arange(400) // 4
    curves = curves_of((patient < 20) * 1.0, patient < 20, patient)
    close(bounds(curves, resample="groups"), [newcombe(1, 20, 80), 1], 1e-6)
    wilson = proportion_confint(20, 20, method="wilson")
    close(bounds(curves, "average_precision", resample="groups"), wilson, 1e-6)


@pytest.mark.parametrize("name", EXACT)
def test_few_groups_get_students_t(name):
    scores, target, patient = drawn([0.8], 2000, 2000)
    group = patient % 4
    scores = (scores + target * group / 4).round(1)
    error = jackknife_error(lambda rows: EXACT[name](target[rows], scores[rows]), group)
    width = bounds(curves_of(scores, target, group), name, resample="groups").diff()
    close(width / (2 * stats.t.isf(0.025, 3) * error), [1], 0.05)


def test_an_average_allows_for_the_class_that_happens_to_be_flawless():
    scores, target, patient = drawn([0.9], 500, 500, labels=2)
    target[:, 1] = patient < 5
    scores[:, 1] = target[:, 1]
    curves = curves_of(scores, target, patient % 50)
    alone = bounds(curves, resample="groups")[0, 1]
    low = bounds(curves, "macro/auroc", resample="groups")[0]
    assert low < (curves.auroc[0] + alone) / 2


@pytest.mark.filterwarnings("ignore:Many scores share a bin")
def test_an_average_of_precisions_allows_for_its_bias():
    """With few positives, average precision is too high, and that does not average out."""
    draw = ranked([0.8], 4, 196, labels=60)
    (scores,), target, _ = ranked([0.8], 4, 196)(np.random.default_rng(1), 500)
    truth = average_precision_score(target, scores)
    held = []
    for seed in range(8):
        (scores,), target, patient = draw(np.random.default_rng(seed))
        metric = PerClassCurves(60, task="multilabel", from_logits=True, bins=1024, num_groups=20)
        curves = metric(scores, target, group=patient % 20)
        held.append(bounds(curves, "macro/average_precision", resample="groups")[0] <= truth)
    assert sum(held) >= 7


@pytest.mark.parametrize("name", EXACT)
def test_a_change_is_tested_by_its_jackknife_with_holms_adjustment(name):
    (new, old), target, patient = drawn([0.88, 0.85], 100, 300, labels=3)
    group, p = patient % 12, []
    for label in range(3):

        def change(rows, label=label):
            return np.subtract(
                *(EXACT[name](target[rows, label], x[rows, label]) for x in (new, old))
            )

        p.append(2 * stats.t.sf(abs(change(...)) / jackknife_error(change, group), 11))
    comparison = curves_of(new, target, group).compare(curves_of(old, target, group))
    close(comparison.p_value(name), multipletests(p, method="holm")[1], 1e-8)


def test_the_test_is_near_delongs_whatever_the_scale_of_the_scores():
    (new, old), target, patient = drawn([0.87, 0.85], 200, 800)
    expected = paired_delong(np.stack([new, old]), target)
    group = patient % 250
    baseline = curves_of(old, target, group)
    plain, scaled = (curves_of(new * k, target, group).compare(baseline) for k in (1, 4))
    close(plain.p_value("auroc"), scaled.p_value("auroc"))
    close(stats.norm.isf(plain.p_value("auroc") / 2), stats.norm.isf(expected / 2), 0.3)


def test_a_fall_among_three_ill_patients_is_not_significant_and_says_so():
    patient = np.arange(100)
    target = patient < 3
    new, old = (curves_of(target * sign, target, patient) for sign in (-1.0, 1.0))
    comparison = new.compare(old)
    close(comparison.p_value("auroc"), 2 / 2**3)
    with pytest.warns(AmbiguousInputWarning, match="too few groups differ"):
        assert comparison.regressed() == []
    assert str(comparison).startswith("Cannot tell by auroc")
