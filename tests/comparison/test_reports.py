"""A comparison's report agrees with itself, and names its methods."""

import re

import numpy as np
import pytest
import torch
from scipy import stats
from statsmodels.stats.multitest import multipletests

from tests.comparison.changes import comparison_with, of_every_kind
from tests.support.helpers import close
from tests.support.trial_data import paired_delong, ranked
from torch_perclass import compare, evaluate

KINDS = of_every_kind()
BINARY_CURVES = {"task": "binary", "curves": True, "from_logits": True}


def words(comparison):
    return " ".join(str(comparison).split())


def test_the_report_shows_gained_and_lost_and_ends_in_its_methods():
    comparison = comparison_with((0, 8, 50), (1, 1, 50))
    assert "0 recall 1.000 0.840 -0.160 [-0.285, -0.077] 0.0078 0 8" in words(comparison)
    assert re.search(
        "Methods: McNemar's exact test and Tango's interval for recall.* permutation test and a "
        "widened jackknife interval for macro/f1$",
        words(comparison),
    )


def test_a_flagged_change_has_no_interval_on_both_sides_of_0():
    draw, ended = ranked((0.9995, 0.9985), positives=1000, negatives=1000), 0
    for seed in range(5):
        (new, old), target, _ = draw(np.random.default_rng(seed))
        arrays = {"preds": new[:, 0], "baseline": old[:, 0], "target": target[:, 0]}
        comparison = compare(**arrays, **BINARY_CURVES)
        low = comparison.interval("auroc")[0]
        assert comparison.p_value("auroc") > 0.05 or low >= 0
        assert comparison.to_rows()[0]["auroc_low"] == low
        if low == 0:
            ended += 1
            assert comparison.gate(tolerance=0.01).to_rows()[0]["bound"] < 0
    assert ended


def test_an_interval_that_leaves_out_0_is_marked_unless_the_test_confirms_it():
    comparison = comparison_with((0, 5, 50), (0, 12, 50))
    rows = {line[0]: line for line in comparison.report(changed_only=False).splitlines() if line}
    assert comparison.interval("recall/0")[1] < 0
    assert ("?" in rows["0"], "?" in rows["1"]) == (True, False)
    assert "the test does not confirm" in rows["?"]


def test_the_plain_jackknife_of_a_mean_over_groups_is_the_paired_t_interval():
    arguments = of_every_kind(rows=25)["images"]
    new, old = ((arguments[x] == arguments["target"]).mean((1, 2)) for x in ("preds", "baseline"))
    comparison = compare(**arguments, group=np.arange(25))
    found = comparison.interval("group_mean/accuracy", method="jackknife")
    close(torch.stack(found), stats.ttest_rel(new, old).confidence_interval(), 1e-9)
    with pytest.raises(ValueError, match="'cautious'"):
        comparison.interval("accuracy", method="bootstrap")


def test_the_plain_jackknife_of_an_auroc_is_close_to_delongs():
    scores, target, _ = ranked((0.87, 0.85), 400, 600)(np.random.default_rng(0))
    (new, old), target = scores[..., 0], target[:, 0]
    comparison = compare(preds=new, baseline=old, target=target, **BINARY_CURVES)
    low, high = comparison.interval("auroc", method="jackknife")
    z = stats.norm.isf(paired_delong(scores[..., 0], target) / 2)
    close((high - low) / 2 / (1.96 * abs(comparison.change("auroc")) / z), 1, 0.12)


def test_a_tiny_change_shows_its_sign_and_a_p_value_its_floor():
    text = words(comparison_with((0, 30, 200_000), (0, 0, 10)))
    assert "1.000 1.000 -0.0001" in text
    assert not re.search(r"-0\.0+\b", text)
    assert "≤0.0005" in text


def stray_answers():
    target = np.array(list("ABCD") * 500, dtype=object)
    old = np.where(np.arange(2000) < 400, np.roll(target, 1), target)
    new = np.where(np.arange(2000) < 120, target, old)
    new[120:140] = [f"stray {number}" for number in range(20)]
    return compare(preds=new.tolist(), baseline=old.tolist(), target=target.tolist())


def test_classes_that_are_only_predicted_do_not_decide_the_verdict():
    comparison = stray_answers()
    close(comparison.change("macro/f1"), 0.144 - 0.8, 1e-3)
    assert words(comparison).startswith("The new model is better by balanced_accuracy.")
    assert "Only predicted, and never true: stray 0, stray 1" in words(comparison)
    assert comparison.report(by="macro/f1").startswith("Cannot tell by macro/f1.")
    assert words(comparison.exclude("A")).startswith("The new model is better by macro/f1.")


def test_a_background_stays_out_of_the_verdict():
    comparison = comparison_with((0, 30, 100), (0, 0, 100), (0, 6, 100), (0, 6, 100))
    assert (comparison.p_value("recall") <= 0.05).tolist() == [True, False, False, False]
    rest = comparison.exclude(0)
    assert rest.class_names == ("1", "2", "3")
    assert "accuracy" not in str(rest)
    assert comparison.select([2]).regressed() == ["2"]  # no longer adjusted for the others
    close(rest.change("macro/recall"), -0.04)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "binary"])
def test_a_selection_has_the_changes_of_the_selected_results(kind):
    arguments = dict(KINDS[kind])
    chosen = compare(**arguments, draws=200).select([1])
    models = arguments.pop("preds"), arguments.pop("baseline")
    if "curves" not in kind:
        new, old = (evaluate(preds=preds, **arguments).select([1]) for preds in models)
        close(chosen.change("macro/f1"), new["macro/f1"] - old["macro/f1"])
    assert "Methods:" in str(chosen)
    assert len(chosen.to_rows()) == 1


def test_scipy_reproduces_the_permutation_test_of_a_mean_over_groups():
    arguments = of_every_kind(rows=10)["images"]
    new, old = ((arguments[x] == arguments["target"]).mean((1, 2)) for x in ("preds", "baseline"))
    expected = stats.permutation_test((new - old,), np.mean, permutation_type="samples").pvalue
    close(compare(**arguments, group=range(10)).p_value("group_mean/accuracy"), expected)


def test_statsmodels_reproduces_the_adjustment_of_curves():
    comparison = compare(**KINDS["curves"])
    alone = [comparison.select([index]).p_value("auroc").item() for index in range(3)]
    close(comparison.p_value("auroc"), multipletests(alone, method="holm")[1])
