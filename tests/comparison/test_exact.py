"""The exact methods for independent samples."""

import numpy as np
import pytest
import torch
from scipy import optimize, stats
from statsmodels.stats.contingency_tables import mcnemar

from tests.comparison.changes import arrays_with, comparison_with, of_every_kind
from tests.support.helpers import close
from torch_perclass import PerClassSamples, compare, reference

KINDS = of_every_kind()


@pytest.mark.parametrize(
    ("counts", "p", "interval"),
    [
        ((40, 61, 1000), 0.046044, (-0.041207, -0.001325)),
        ((0, 8, 50), 0.007812, (-0.285142, -0.077237)),
        ((3, 12, 100), 0.035156, (-0.173743, -0.015977)),
        ((0, 0, 50), 1, (-0.071348, 0.071348)),
    ],
)
def test_known_p_values_and_intervals(counts, p, interval):
    comparison = comparison_with(counts)
    for name in ("recall/0", "accuracy"):
        assert (comparison.gained(name), comparison.lost(name)) == counts[:2]
        close(comparison.p_value(name), p, 1e-6)
        close(torch.stack(comparison.interval(name)), interval, 1e-6)
    close(reference.mcnemar(counts[:1], counts[1:2]), [p], 1e-6)
    close(reference.tango_interval(*counts), interval, 1e-6)


def test_known_adjusted_p_values():
    comparison = comparison_with((0, 8, 50), (3, 12, 100), (1, 1, 20), (0, 0, 50))
    close(comparison.p_value("recall"), [0.015198, 0.035156, 1, 1], 1e-6)
    close(reference.mcnemar([0, 3, 1, 0], [8, 12, 1, 0]), [0.015198, 0.035156, 1, 1], 1e-6)
    assert comparison.regressed() == ["0", "1"]


@pytest.mark.parametrize("seed", range(8))
def test_random_counts_agree_with_the_reference(seed):
    rng = np.random.default_rng(seed)
    gained, lost = rng.integers([[6], [14]], size=(2, 7))
    changes = list(zip(gained, lost, gained + lost + rng.integers(0, 30, 7) + 1, strict=True))
    comparison = comparison_with(*changes, level=0.9)
    close(comparison.p_value("recall"), reference.mcnemar(gained, lost), 1e-9)
    expected = np.array([reference.tango_interval(*counts, level=0.9) for counts in changes])
    is_open = (comparison.p_value("recall") > 0.1).numpy()
    close(torch.stack(comparison.interval("recall"), 1)[is_open], expected[is_open], 1e-9)


@pytest.mark.parametrize(
    "counts", [(1, 0, 1), (0, 9, 9), (7, 7, 20), (2, 11, 40), (900, 1000, 5000)]
)
def test_statsmodels_and_scipy_agree(counts):
    gained, lost, samples = counts
    comparison = comparison_with(counts)
    close(comparison.p_value("accuracy"), mcnemar([[0, lost], [gained, 0]]).pvalue, 1e-9)

    def score_statistic(change):
        """Tango's, with the likeliest share of lost samples found by search."""

        def unlikeliness(share):
            shares = np.clip([share + change, share, 1 - 2 * share - change], 1e-300, 1)
            return -np.dot([gained, lost, samples - gained - lost], np.log(shares))

        bounds, options = (max(0, -change), (1 - change) / 2), {"xatol": 1e-12}
        share = optimize.minimize_scalar(unlikeliness, bounds=bounds, options=options).x
        variance = samples * (2 * share + change * (1 - change))
        return (gained - lost - samples * change) / np.sqrt(variance)

    for bound, tail in zip(comparison.interval("accuracy"), (0.975, 0.025), strict=True):
        if abs(bound) < 1:
            close(score_statistic(float(bound)), stats.norm.ppf(tail), 1e-4)


def test_labels_that_cycle_do_not_hide_a_fall():
    target = np.arange(25600) % 256
    new = np.where((target == 7) & (np.arange(25600) < 40 * 256), 8, target)
    assert compare(preds=new, baseline=target, target=target).regressed() == ["7"]


def test_forty_orders_of_the_rows_give_one_p_value():
    arrays, rng = arrays_with((40, 61, 1000)), np.random.default_rng(0)
    for _ in range(40):
        order = rng.permutation(1000)
        shuffled = {name: values[order] for name, values in arrays.items()}
        close(compare(**shuffled).p_value("recall/0"), 0.046044, 1e-6)


def outcomes(arguments):
    """Whether each class is true, is predicted by each model, and is known, as (rows, classes)."""
    target, models = arguments["target"], [arguments["preds"], arguments["baseline"]]
    known = arguments.get("mask", np.ones(target.shape, bool))
    if target.ndim == 2:
        return target == 1, [preds == 1 for preds in models], known
    if "top_k" in arguments:
        is_hit = [(x.argsort(1)[:, -2:] == target[:, None]).any(1) for x in models]
        models = [np.where(hit, target, x.argmax(1)) for hit, x in zip(is_hit, models, strict=True)]
    flags = np.eye(target.max() + 1, dtype=bool)
    return flags[target], [flags[preds] for preds in models], known[:, None] & flags[0].any()


@pytest.mark.parametrize("kind", ["samples", "mask", "top_k", "multilabel", "unknown labels"])
def test_gained_and_lost_count_the_samples_that_changed(kind):
    comparison = compare(**KINDS[kind])
    true, predicted, known = outcomes(KINDS[kind])
    new, old = (each == true for each in predicted)
    for names, among in [("recall fnr", true), ("specificity fpr", ~true), ("binary_accuracy", 1)]:
        gained, lost = ((a & ~b & among & known).sum(0) for a, b in [(new, old), (old, new)])
        for name in names.split():
            assert comparison.gained(name).tolist() == gained.tolist()
            assert comparison.lost(name).tolist() == lost.tolist()
            close(comparison.p_value(name), reference.mcnemar(gained, lost), 1e-9)
    new, old = ((each | ~known).all(1) for each in (new, old))
    assert comparison.gained("accuracy") == (new & ~old).sum()
    assert comparison.lost("accuracy") == (old & ~new).sum()


def test_a_rate_of_errors_has_the_interval_of_its_complement_turned_round():
    comparison = comparison_with((3, 12, 100))
    close(torch.stack(comparison.interval("fnr/0")), [0.015977, 0.173743], 1e-6)
    assert comparison.regressed("fnr") == ["0"]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *[(kind, "recall") for kind in ("weights", "images", "sentences", "groups")],
        *[("samples", name) for name in ("precision", "macro/recall", "balanced_accuracy")],
        ("multilabel", "micro/recall"),
        ("curves", "auroc"),
    ],
)
def test_a_row_with_several_outcomes_gets_no_exact_method(kind, name):
    with pytest.raises(ValueError, match="no gained and lost samples"):
        compare(**KINDS[kind]).gained(name)


def test_samples_compare_as_arrays_do():
    arguments = KINDS["samples"]
    new, old = (
        PerClassSamples(4, num_samples=600)(arguments[model], arguments["target"])
        for model in ("preds", "baseline")
    )
    names = ["recall", "precision"]
    assert new.compare(old).to_rows(names) == compare(**arguments).to_rows(names)


def test_a_vocabulary_costs_only_the_classes_that_occur():
    arrays = arrays_with((0, 9, 60), (1, 2, 300))
    few, many = (compare(**arrays, num_classes=classes) for classes in (2, 151_936))
    assert many.regressed() == few.regressed() == ["0"]
    for name in ("macro/f1", "precision/1"):  # only the random draws differ
        close(many.p_value(name), few.p_value(name), 0.003)
        close(torch.stack(many.interval(name)), torch.stack(few.interval(name)), 0.01)
