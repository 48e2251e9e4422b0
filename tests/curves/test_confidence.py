"""Thresholds that reach their target in the population, and not only on the samples."""

import pickle

import numpy as np
import pytest
import torch
from scipy.stats import binom

from tests.support.helpers import NAN, close
from tests.support.threshold_trials import Population, share_reached, true_values
from torch_perclass import PerClassCurves, PerClassMetrics

SURE = {"confidence": 0.95}


def ladder(positives, negatives=None, group=None, **options):
    """The two kinds alternate in bins of their own, so each allowed mistake is worth making."""
    negatives = positives if negatives is None else negatives
    scores = np.r_[2 * np.arange(positives) + 1.5, 2 * np.arange(negatives) + 2.5]
    own = np.arange(len(scores)) < positives
    if group is not None:
        options["num_groups"], group = max(group) + 1, np.r_[group, group]
    metric = PerClassCurves(task="binary", score_range=(0, 4096), bins=4096, **options)
    return metric(scores, own, group=group)


def said(point):
    return " ".join(str(point).split())


@pytest.mark.parametrize(("size", "allowed"), [(59, 0), (100, 1), (300, 8), (1000, 38)])
def test_the_mistakes_that_the_binomial_bound_allows(size, allowed):
    assert ladder(size).at(sensitivity=0.95, **SURE).fn == allowed
    assert ladder(size).at(specificity=0.95, **SURE).fp == allowed


def test_any_target_and_confidence_as_scipy_has_them():
    rng = np.random.default_rng(0)
    cases = zip(rng.integers(1, 400, 60), rng.random(60) ** 0.2, rng.random(60) ** 0.3, strict=True)
    for size, target, confidence in cases:
        allowed = (binom.cdf(np.arange(size + 1), size, 1 - target) <= 1 - confidence).sum() - 1
        point = ladder(size).at(recall=target, confidence=confidence)
        close(point.fn, allowed if allowed >= 0 else NAN)


def test_billions_of_pixels_need_no_memory_in_proportion():
    curves = ladder(1000)
    for _ in range(23):
        curves += curves
    allowed = binom.ppf(0.05, 1000 * 2**23, 0.05) - 1
    assert curves.at(recall=0.95, **SURE).fn == allowed // 2**23 * 2**23


def test_an_exact_tie_is_allowed_and_a_target_of_zero_is_met():
    assert ladder(2).at(recall=0.5, confidence=0.75).fn == 0  # two hits have the chance 1/4
    assert ladder(3).at(recall=0.5, confidence=0.5).fn == 1
    assert ladder(3).at(recall=0, **SURE).fn >= 2


@pytest.mark.parametrize(("name", "kind"), [("recall", "positives"), ("specificity", "negatives")])
def test_too_few_samples_give_no_point_and_the_report_says_how_many_would(name, kind):
    def point(size):
        sizes = (size, 500) if kind == "positives" else (500, size)
        return ladder(*sizes, class_names=["well", "ill"]).at(**{name: 0.95}, **SURE)

    assert point(58).cutoff.isnan()
    assert point(58).tp.isnan()
    assert f"{kind} for 95% confidence: ill has 58 and needs 59" in said(point(58))
    assert "in the population" not in said(point(58))
    assert point(59)[name] == 1
    assert f"95% confidence: the {name} in the population is at least 0.95" in said(point(59))


def test_each_class_has_its_own_target_and_size():
    scores = np.linspace(0.01, 0.99, 600).repeat(3).reshape(600, 3)
    own = np.arange(600)[:, None] % [2, 6, 60] == 0  # 300, 100 and 10 positives
    metric = PerClassCurves(class_names=["a", "<b>", "c"], task="multilabel")
    curves = metric(scores, own)
    point = curves.at(recall={"c": 0.9, "a": 0.95, "<b>": 0.9}, **SURE)
    close(point.fn, [8, 4, NAN])
    assert "c has 10 and needs 29" in said(point)
    assert "each class's recall in the population is at least its target" in said(point)
    narrowed = curves.select(["c", "<b>"]).at(recall=[0.5, 0.999], **SURE)
    close(narrowed.fn, [1, NAN])
    assert "&lt;b&gt; has 100 and needs 2,995" in narrowed.report(format="html")


def test_groups_count_as_kish_says_and_the_same_share_may_be_missed():
    equal = ladder(500, group=np.arange(500) // 5)  # as 100 samples, of which 1 may be missed
    assert equal.at(recall=0.95, **SURE).fn == 5
    assert equal.at(specificity=0.95, **SURE, resample="groups").fp == 5
    assert "mean over groups" in said(equal.at(recall=0.95, **SURE))

    # 100 groups of 1 and 100 of 5 count as 600 ** 2 / 2600 = 138, of which 2 may be missed.
    unequal = ladder(600, group=np.arange(200).repeat([1, 5] * 100))
    point = unequal.at(recall=0.95, **SURE)
    assert point.fn == 600 * 2 // 138
    assert point.by_group("fn").sum() == point.fn
    assert point.report(by_group=True, intervals=True, resample="groups")


def test_the_advice_on_too_few_groups_leads_to_a_point():
    sites = ladder(300, group=np.arange(300) % 3)
    assert "class 1 has 300 that count as 3 and needs 59" in said(sites.at(recall=0.95, **SURE))
    assert "add groups, or pass resample='samples'" in said(sites.at(recall=0.95, **SURE))
    point = sites.at(recall=0.95, **SURE, resample="samples")
    assert point.fn == 8
    assert "taking samples as independent, not groups" in said(point)
    assert ladder(300, group=np.arange(300) % 60).at(recall=0.95, **SURE).fn == 0


@pytest.mark.parametrize(
    ("name", "sign", "says"),
    [
        ("recall", 1, "positives have a probability of exactly 0"),
        ("specificity", -1, "negatives have a probability of exactly 1"),
    ],
)
def test_the_advice_on_saturated_probabilities_leads_to_a_point(name, sign, says):
    logits = torch.tensor([-200.0] * 10 + [2.0] * 190 + [-2.0] * 200) * sign
    own = (torch.arange(400) < 200) == (sign > 0)
    curves = PerClassCurves(task="binary")(logits.sigmoid(), own)
    advice = f"{says}: count finite logits, or lower the target"
    assert advice in said(curves.at(**{name: 0.95}, **SURE))
    lower = curves.at(**{name: 0.9}, **SURE)
    close(lower[name], 0.95)
    assert says not in said(lower)
    of_logits = PerClassCurves(task="binary", from_logits=True)(logits, own)
    assert of_logits.at(**{name: 0.95}, **SURE)[name] == 1


def test_the_advice_on_a_label_with_too_few_positives_keeps_its_target_on_the_samples():
    scores = np.linspace(0.01, 0.99, 600).repeat(2).reshape(600, 2)
    own = np.arange(600)[:, None] % [2, 25] == 0  # 300 and 24 positives
    curves = PerClassCurves(2, task="multilabel")(scores, own)
    sure = curves.at(recall=0.95, **SURE).threshold
    with pytest.raises(ValueError, match=r"at\(\) without confidence.*keeps no target"):
        PerClassMetrics(2, task="multilabel", threshold=sure)
    filled = sure.where(~sure.isnan(), curves.at(recall=0.95).threshold)
    deployed = PerClassMetrics(2, task="multilabel", threshold=filled)(scores, own)
    close(deployed.recall, [292 / 300, 23 / 24])


def test_a_point_keeps_its_confidence_in_a_pickle():
    curves = ladder(500, group=np.arange(500) // 5)
    for resample in (None, "samples"):
        point = curves.at(recall=torch.tensor(0.9), confidence=np.float64(0.9), resample=resample)
        stored = pickle.dumps(point)
        assert str(pickle.loads(stored)) == str(point)
        assert b"torch_perclass._" not in stored


def test_curves_without_samples_have_no_point():
    for options in ({}, {"num_groups": 2}):
        point = PerClassCurves(2, **options).compute().at(recall=0.9, **SURE)
        assert point.threshold.isnan().all()
        assert "class 0 has 0 and needs 29" in said(point)


COARSE, FINE = {"score_range": (-60, 60), "bins": 256}, {"score_range": (-5, 5), "bins": 256}


@pytest.mark.parametrize("name", ["recall", "specificity"])
@pytest.mark.parametrize(
    "population",
    [Population(29), Population(150, options=COARSE), Population(150, step=0.25, options=FINE)],
    ids=["fewest", "coarse", "tied"],
)
def test_the_target_is_reached_in_the_population(population, name):
    values = true_values(population, name, 0.9, 400, **SURE)
    assert not values.isnan().any()
    assert share_reached(values, 0.9) >= 0.93  # 400 trials have a standard error of 0.01


def test_without_confidence_it_is_reached_about_half_the_time():
    assert 0.4 < share_reached(true_values(Population(150), "recall", 0.9, 200), 0.9) < 0.65


@pytest.mark.parametrize("name", ["recall", "specificity"])
def test_patients_need_the_bound_over_groups(name):
    patients = Population(80, {1: 3, 3: 2, 10: 1}, correlation=1, harder=0.3, options=FINE)
    assert share_reached(true_values(patients, name, 0.8, 200, **SURE), 0.8) >= 0.9
    naive = true_values(patients, name, 0.8, 200, **SURE, resample="samples")
    assert share_reached(naive, 0.8) < 0.85


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        *[
            ({"recall": 0.9, "confidence": wrong}, "confidence is .*between 0 and 1")
            for wrong in (0, 1, 95, -0.5, NAN, True, "0.95", [0.9, 0.9])
        ],
        ({"precision": 0.9, **SURE}, "got precision"),
        ({"threshold": 0.5, **SURE}, "got threshold"),
        ({"recall": 95, **SURE}, "from 0 to 1"),
        ({"specificity": 1, **SURE}, "No number of samples"),
        ({"recall": 0.9, **SURE, "resample": "groups"}, "no groups"),
        ({"recall": 0.9, **SURE, "resample": "patients"}, "expected one of"),
        ({"recall": 0.9, "resample": "samples"}, "without confidence"),
    ],
    ids=str,
)
def test_a_confidence_that_cannot_be_given_says_why(arguments, says):
    with pytest.raises((ValueError, TypeError), match=says):
        ladder(100).at(**arguments)


def test_weights_give_no_confidence():
    metric = PerClassCurves(task="binary", use_weights=True)
    curves = metric([0.2, 0.4, 0.8], [0, 1, 1], sample_weight=[1, 100, 900])
    with pytest.raises(ValueError, match=r"Sums of weights .* leave out confidence"):
        curves.at(recall=0.9, **SURE)
    assert curves.at(recall=0.95).recall == 1
