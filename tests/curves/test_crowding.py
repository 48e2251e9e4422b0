"""Scores that share a bin: crowded ones warn, real ties do not, and the advice works.

Any warning that a test does not expect fails it.
"""

import re
import warnings

import numpy as np
import pytest
import torch
from sklearn import datasets, ensemble
from sklearn import metrics as sk

from tests.support.helpers import close
from torch_perclass import AmbiguousInputWarning, PerClassCurves, plot_history

RNG = np.random.default_rng(0)
OWN = RNG.random(2000) < 0.5
NARROW = 0.6 * RNG.random(2000) + 0.2 * OWN
CLOSE = [0.5301, 0.5303, 0.5305, 0.5307], [0, 0, 1, 1]
EXACT = {"auroc": sk.roc_auc_score, "average_precision": sk.average_precision_score}


def binary(preds, target, weight=None, **options):
    metric = PerClassCurves(task="binary", use_weights=weight is not None, **options)
    return metric(preds, target, sample_weight=weight)


def warning_of(read):
    with pytest.warns(AmbiguousInputWarning, match="share a bin") as caught:
        read()
    (warning,) = caught
    assert warning.filename == __file__
    return str(warning.message)


def advised(text):
    """The option that a warning or a report says to pass."""
    name, value = re.search(r"pass (\w+)=(\(.*?\)|\d+)", " ".join(text.split())).groups()
    return {name: eval(value)}


@pytest.mark.parametrize(
    "read",
    [
        lambda curves: curves.auroc,
        lambda curves: curves.macro.average_precision,
        lambda curves: curves.micro.auroc,
        lambda curves: curves.to_dict(),
        lambda curves: curves.to_rows(),
        lambda curves: curves.worst(),
        lambda curves: curves.interval("auroc"),
        lambda curves: curves.plot_roc(),
        lambda curves: plot_history([curves], "auroc"),
    ],
)
def test_every_way_to_read_an_area_warns_once(read):
    assert "score_range=" in warning_of(lambda: read(binary(*CLOSE)))


def test_what_shows_the_bounds_or_reads_no_area_does_not_warn():
    curves = binary(*CLOSE)
    close(torch.stack(curves.bounds("auroc")), [0, 1])
    assert "0.0000 to 1.0000" in str(curves)
    assert "0.5000" in repr(curves)
    assert curves.to_dict("support") == {"support": 2}


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize(
    ("scores", "own", "options"),
    [
        (*CLOSE, {}),
        (0.53 + NARROW / 200, OWN, {}),
        (np.r_[0.5301 + OWN * 4e-4, 0.1], np.r_[OWN, False], {}),
        (0.53 + NARROW / 200, OWN, {"weight": np.linspace(0.1, 2, 2000)}),
        (100.1 + NARROW, OWN, {"from_logits": True}),
        (100.1 + NARROW, OWN, {"score_range": (0, 10**4)}),
        (np.r_[0.01, 0.99, 0.7 + NARROW[2:] / 100], OWN, {"score_range": (0, 1), "bins": 256}),
    ],
)
def test_the_advice_mends_the_number(scores, own, options, name):
    crowded, weight = binary(scores, own, **options), options.get("weight")
    advice = advised(warning_of(lambda: crowded[name]))
    assert advised(str(crowded)) == advice
    mended = binary(scores, own, **options | {"from_logits": False} | advice)
    close(mended[name], EXACT[name](own, scores, sample_weight=weight), 0.01)


@pytest.mark.parametrize("constant", [0.53, 0.5, -3.0, 0.0])
def test_the_advice_for_constant_scores_comes_to_an_end(constant, recwarn):
    options = {"from_logits": True}
    for _ in range(4):
        recwarn.clear()
        assert binary(np.full(2000, constant), OWN, **options).auroc == 0.5
        if not recwarn:
            break
        options |= {"from_logits": False} | advised(str(recwarn[0].message))
    assert "score_range" in options
    assert not recwarn


def test_the_warning_says_how_to_silence_it():
    curves = binary(*CLOSE)
    eval(re.search(r"warnings\..*\)", warning_of(lambda: curves.auroc))[0], {"warnings": warnings})
    assert curves.auroc == 0.5


def test_scores_beyond_the_range_and_saturated_probabilities():
    scores, own = [4.0, 5, 6, 7, -1, 0], [0, 0, 1, 1, 0, 0]
    curves = binary(scores, own, score_range=(-3, 3))
    assert "wider score_range" in warning_of(lambda: curves.average_precision)
    assert "0.5000 to 1.0000" in str(curves)
    low, high = curves.bounds("average_precision")
    assert f"{low:.4f} to {high:.4f}" in str(curves)
    assert binary(scores, own, score_range=(-1, 7)).average_precision == 1

    for logits in (torch.tensor(20 + 10 * NARROW), torch.tensor(-50 + 10 * NARROW)):
        saturated = binary(logits.sigmoid(), OWN)
        assert "from_logits=True" in warning_of(lambda: saturated.auroc)  # noqa: B023
        close(binary(logits, OWN, from_logits=True).auroc, sk.roc_auc_score(OWN, logits), 1e-3)


def test_multiclass_logits_get_more_bins():
    target = np.arange(600) % 3
    logits = RNG.normal(np.eye(3)[target]) / 1000
    crowded = PerClassCurves(3, from_logits=True)(logits, target)
    advice = advised(warning_of(lambda: crowded.macro.auroc))
    exact = sk.roc_auc_score(target, torch.tensor(logits).softmax(1), multi_class="ovr")
    close(PerClassCurves(3, from_logits=True, **advice)(logits, target).macro.auroc, exact, 2e-3)


def test_only_the_value_that_is_read_counts():
    scores = np.tile(NARROW[:, None], 40)
    scores[:, 7] = 0.53 + NARROW / 1000
    curves = PerClassCurves(40, task="multilabel")(scores, np.tile(OWN[:, None], 40))
    assert "'auroc/7'" in warning_of(lambda: curves.auroc)
    assert "'auroc/7'" in warning_of(lambda: curves["auroc/7"])
    exact = sk.roc_auc_score(OWN, NARROW)
    for value in (curves["auroc/8"], curves.exclude(7).auroc[0], curves.macro.auroc):
        close(value, exact, 0.02)
    assert len(curves.to_dict(per_class=False)) == 2


@pytest.mark.parametrize("seed", range(40))
def test_an_area_of_continuous_scores_is_close_or_warns(seed, recwarn):
    rng = np.random.default_rng(seed)
    own = np.arange(300) % rng.choice([2, 10]) == 0
    scores = rng.uniform(0.3, 0.7) + rng.normal(2 * own) * 10 ** rng.uniform(-5, -1.5)
    for name, exact in EXACT.items():
        recwarn.clear()
        error = abs(binary(scores, own)[name] - exact(own, scores))
        assert error < 0.02 or len(recwarn) == 1


def test_real_ties_are_exact_and_do_not_warn():
    inputs, target = datasets.load_breast_cancer(return_X_y=True)
    forest = ensemble.RandomForestClassifier(10, random_state=0).fit(inputs[:99, :2], target[:99])
    ratings = (5 * NARROW / 0.8).astype(int) + 1.0
    for scores, own, options in [
        (forest.predict_proba(inputs[:, :2])[:, 1], target, {}),
        (ratings, OWN, {"score_range": (0, 6)}),
        (ratings, OWN, {"score_range": (1, 5)}),
        (ratings, OWN, {"from_logits": True}),
        (np.zeros(2000), OWN, {}),
    ]:
        for name, value in binary(scores, own, **options).to_dict().items():
            close(value, EXACT[name](own, scores))


def test_scores_of_only_0_and_1_are_said_to_look_like_decisions():
    curves = binary([0.0, 0, 1, 1], [0, 1, 1, 1])
    for shown in (curves, curves.at(recall=0.9)):
        assert "look like decisions" in str(shown)
    for other in (binary([0.0, 0.4, 1, 1], [0, 1, 1, 1]), binary([], [])):
        assert "decisions" not in str(other) + str(other.at(recall=0.9))


def squeezed(shift=2, **groups):
    """Probabilities of 0.7 +- 0.001, with their exact AUROC."""
    rng = np.random.default_rng(0)
    target = rng.integers(2, size=4000)
    preds = 0.7 + 0.0003 * rng.normal(shift * (target - 0.5))
    group = {"group": np.arange(4000) % 40} if groups else {}
    curves = PerClassCurves(task="binary", **groups)(preds, target, **group)
    return curves, sk.roc_auc_score(target, preds)


@pytest.mark.filterwarnings("ignore:Many scores share a bin")
@pytest.mark.parametrize("groups", [{}, {"num_groups": 40}], ids=["samples", "groups"])
def test_reports_and_intervals_take_in_what_the_bins_hide(groups):
    curves, exact = squeezed(**groups)
    assert abs(curves.auroc - exact) > 0.05
    low, high = curves.interval("auroc")
    assert low < exact < high
    assert "{:.4f} to {:.4f}".format(*curves.bounds("auroc")) in str(curves)
    assert f"{curves.auroc:.4f}" not in str(curves)


@pytest.mark.filterwarnings("ignore:Many scores share a bin")
def test_a_change_that_the_bins_could_explain_is_no_finding():
    (new, exact), (old, before) = squeezed(num_groups=40), squeezed(1.8, num_groups=40)
    comparison = new.compare(old)
    low, high = comparison.interval("auroc")
    assert low < min(0, exact - before) < max(0, exact - before) < high
    assert comparison.improved() == comparison.regressed() == []
    assert " to " in new.slice_by(dict.fromkeys(range(40), "all")).report(intervals=False)
