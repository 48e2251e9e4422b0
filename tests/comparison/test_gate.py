"""Can the new model ship?"""

import math
import pickle

import numpy as np
import pytest
from scipy.special import expit

from tests.comparison.changes import arrays_with, comparison_with, of_every_kind
from tests.support.helpers import close
from torch_perclass import AmbiguousInputWarning, compare, evaluate, reference

MIXED = comparison_with((1, 1, 1000), (0, 20, 100), (0, 0, 50), (0, 0, 0), class_names=list("abcd"))


def verdicts(gate):
    return {row["class"]: row["verdict"] for row in gate.to_rows()}


def words(gate):
    return " ".join(str(gate).split())


def test_each_class_passes_fails_or_is_undecided():
    gate = MIXED.gate("recall", tolerance=0.05)
    assert verdicts(gate) == {"a": "pass", "b": "fail", "c": "undecided", "d": "undecided"}
    assert (gate.verdict, gate.failed, gate.undecided) == ("fail", ["b"], ["d", "c"])
    close(gate.to_rows()[0]["bound"], reference.tango_interval(1, 1, 1000)[0], 1e-9)
    assert [row["needed"] for row in gate.to_rows()] == [None, None, 73, None]
    lines = str(gate).splitlines()
    assert lines[0].startswith("The gate fails")
    assert [line.split()[0] for line in lines[3:6]] == ["b", "d", "c"]
    assert repr(gate) == str(gate) == str(pickle.loads(pickle.dumps(gate)))
    assert verdicts(MIXED.gate("fnr", tolerance=0.05)) == verdicts(gate)


def test_a_dict_gates_only_its_classes():
    assert MIXED.gate("recall", tolerance={"a": 0.01, "c": 0.1}).verdict == "pass"
    assert MIXED.gate("recall", tolerance={"a": 0.01, "c": 0.05}).verdict == "undecided"
    assert verdicts(MIXED.gate(tolerance={"d": 0.5})) == {"d": "undecided"}
    with pytest.raises(ValueError, match="empty dict"):
        MIXED.gate(tolerance={})
    assert MIXED.select("d").gate(tolerance=0.5).verdict == "undecided"


def test_a_real_loss_below_the_tolerance_does_not_fail():
    comparison = comparison_with((0, 30, 1000))
    assert comparison.regressed() == ["0"]
    found = [comparison.gate("recall/0", tolerance=each).verdict for each in (0.03, 0.035, 0.05)]
    assert found == ["fail", "undecided", "pass"]


def test_a_single_score_is_listed_by_its_name():
    for name in ("accuracy", "macro/recall", "recall/b"):
        assert MIXED.gate(name, tolerance=0.005).failed == [name]


@pytest.mark.parametrize(("samples", "verdict"), [(72, "undecided"), (73, "pass")])
def test_identical_models_pass_with_the_number_that_is_needed(samples, verdict):
    assert comparison_with((0, 0, samples)).gate("recall/0", tolerance=0.05).verdict == verdict


def test_equally_good_models_pass_nine_times_in_ten_with_the_number_that_is_needed():
    needed = comparison_with((3, 3, 100)).gate(tolerance=0.03).to_rows()[0]["needed"]
    draws = np.random.default_rng(0).multinomial(needed, [0.03, 0.03, 0.94], 1000)
    passed = [
        reference.tango_interval(gained, lost, needed)[0] > -0.03 for gained, lost, _ in draws
    ]
    assert 0.87 < np.mean(passed) < 0.93


@pytest.mark.parametrize(("classes", "factor"), [(10, 2), (100, 3)])
def test_many_classes_pass_together_with_the_multiples_in_the_guide(classes, factor):
    gate = comparison_with((3, 3, 100), (3, 3, 100)).gate(tolerance=0.03)
    assert "passing every row at once takes more" in words(gate)
    assert "every row" not in words(comparison_with((3, 3, 100)).gate("recall/0", tolerance=0.03))
    size = factor * gate.to_rows()[0]["needed"]
    draws = np.random.default_rng(0).multinomial(size, [0.03, 0.03, 0.94], 4000)
    rows, repeats = np.unique(draws, axis=0, return_counts=True)
    passed = [reference.tango_interval(gained, lost, size)[0] > -0.03 for gained, lost, _ in rows]
    assert np.average(passed, weights=repeats) ** classes > 0.9


def test_with_enough_samples_the_observed_loss_is_the_obstacle():
    gate = comparison_with((0, 40, 1000)).gate(tolerance=0.05)
    assert "Enough samples, but the observed loss is the obstacle: class 0" in words(gate)


def test_flawless_patients_leave_room_for_one_who_fails_outright():
    """Of 50 patients, none fails in a fifth of all trials if 3% do."""
    target = np.ones(5000, int)
    options = {"target": target, "task": "binary"}
    few = compare(preds=target, baseline=target, group=np.arange(5000) // 100, **options)
    gate = few.gate(tolerance=0.03)
    assert gate.verdict == "undecided"
    needed = gate.to_rows()[1]["needed"]
    for groups, verdict in [(needed * 9 // 10, "undecided"), (needed * 21 // 20, "pass")]:
        many = compare(preds=target, baseline=target, group=np.arange(5000) % groups, **options)
        assert many.gate("recall/1", tolerance=0.03).verdict == verdict


def test_a_class_that_improved_may_still_hide_a_failure():
    rng, target = np.random.default_rng(0), np.ones((50, 1000), int)
    old = (rng.random(target.shape) < 0.9).astype(int)
    new = np.where(np.arange(1000) < 100, 1, old)
    comparison = compare(preds=new, baseline=old, target=target, task="binary")
    assert comparison.improved() == ["1"]
    assert comparison.gate(tolerance=0.01).verdict == "undecided"


def test_one_large_group_makes_the_bound_more_cautious():
    target = np.ones(4000, int)
    equal, unequal = np.arange(4000) % 400, np.minimum(np.arange(4000), 399)
    gates = [
        compare(preds=target, baseline=target, target=target, task="binary", group=group).gate(
            "recall/1", tolerance=0.02
        )
        for group in (equal, unequal)
    ]
    assert [gate.verdict for gate in gates] == ["pass", "undecided"]


@pytest.mark.parametrize("kind", of_every_kind())
def test_no_model_fails_against_itself_and_no_bound_is_inside_the_interval(kind):
    arguments = of_every_kind()[kind] | {"draws": 200}
    itself = compare(**arguments | {"preds": arguments["baseline"]})
    assert itself.gate(tolerance=0.3).verdict == "pass"
    assert itself.gate(tolerance=0).verdict == "undecided"
    comparison = compare(**arguments)
    for name in ["auroc", "average_precision"] if "curves" in kind else ["recall", "precision"]:
        bounds = np.array([row["bound"] for row in comparison.gate(name, tolerance=0.1).to_rows()])
        assert not (bounds > comparison.interval(name)[0].numpy() + 1e-12).any()


def test_a_class_that_is_no_longer_predicted_does_not_pass():
    target = [0, 1, 2] * 400
    gate = compare(preds=[0, 1, 1] * 400, baseline=target, target=target).gate(
        "precision", tolerance=0.1
    )
    assert verdicts(gate) == {"0": "pass", "1": "fail", "2": "fail"}


def test_names_stay_text():
    names = ["=<i>|*x*", "b"]
    gate = compare(**arrays_with((0, 20, 50), (0, 0, 9)), class_names=names).gate(
        "recall", tolerance=0.1
    )
    assert "<i>" not in gate.report(format="html") + gate.report(format="markdown")
    assert gate.to_rows(escape_formulas=True)[0]["class"] == "'=<i>|*x*"
    assert gate.failed == names[:1]


def test_a_gate_is_not_true_or_false():
    with pytest.raises(TypeError, match="gate.verdict"):
        bool(MIXED.gate(tolerance=0.5))


@pytest.mark.parametrize(
    ("name", "tolerance", "says"),
    [
        ("recall", -0.02, "from 0 to 1"),
        ("recall", 2, "0.02 for two percentage points"),
        ("recall", math.nan, "tolerance"),
        ("recall", "0.02", "tolerance"),
        ("recall", None, "tolerance"),
        ("recall", True, "tolerance"),
        ("recall", {"a": math.nan}, "tolerance"),
        ("recall", {"e": 0.02}, "'e'"),
        ("accuracy", {"a": 0.02}, "single score"),
        ("support", 0.02, "direction"),
        ("lr_positive", 0.02, "no upper limit"),
        ("fp", 0.02, "no upper limit"),
        ("recal", 0.02, "recall"),
        (["recall", "f1"], 0.02, "one score's name"),
    ],
)
def test_refusals(name, tolerance, says):
    with pytest.raises((ValueError, TypeError, KeyError), match=says):
        MIXED.gate(name, tolerance=tolerance)


def test_a_class_that_is_only_predicted_neither_hides_a_loss_nor_makes_one_up():
    target = np.arange(1200) % 2
    stray = np.where(np.arange(1200) < 12, 2, target)
    worse = np.where(np.arange(1200) < 240, 1 - target, target)
    for new, old, verdict in [(worse, stray, "fail"), (stray, target, "pass")]:
        comparison = compare(preds=new, baseline=old, target=target)
        gate = comparison.gate("macro/f1", tolerance=0.05)
        assert gate.verdict == verdict
        assert "Left out of the average, as they have no samples: class 2" in words(gate)
        with pytest.warns(AmbiguousInputWarning, match="classes that have no samples"):
            comparison.improved("macro/f1")
        assert "comes mostly from classes" in comparison.report(by="macro/f1")
        assert comparison.exclude(2).regressed("macro/f1") == ["macro/f1"]


def test_classes_without_samples_do_not_dilute_a_loss():
    index = np.arange(4000)
    target = index % 4
    old = np.where(index < 400, 4 + index % 40, target)
    new = np.where(index >= 3600, (target + 1) % 4, old)
    labels = {"preds": new, "baseline": old, "target": target}
    hot = {name: np.eye(44, dtype=int)[each] for name, each in labels.items()}
    for comparison in (compare(**labels), compare(**hot, task="multilabel")):
        assert comparison.change("macro/recall") > -0.01
        gate = comparison.gate("macro/recall", tolerance=0.02)
        assert gate.verdict == "fail"
        close(gate.to_rows()[0]["change"], -0.1)
        specificity = comparison.gate("macro/specificity", tolerance=0.02).to_rows()[0]
        close(specificity["change"], comparison.change("macro/specificity"))


def test_a_flood_on_a_label_without_samples_is_named():
    target = np.c_[np.arange(400) % 2, np.zeros(400, int)]
    comparison = compare(preds=target | [0, 1], baseline=target, target=target, task="multilabel")
    assert comparison.gate(tolerance=0.1).undecided == ["1"]
    assert "predicted more often" in words(comparison.gate(tolerance=0.1))
    assert comparison.gate("specificity", tolerance=0.1).failed == ["1"]
    assert "By accuracy, though, it is worse." in str(comparison)


def test_an_overall_score_of_a_selection_is_refused():
    comparison = comparison_with((0, 0, 9000), (0, 50, 50)).exclude(0)
    with pytest.raises(ValueError, match="covers all classes.*'micro/recall'"):
        comparison.gate("accuracy", tolerance=0.02)
    assert comparison.gate("micro/recall", tolerance=0.02).verdict == "fail"
    assert "covers all classes" in comparison.report(by="accuracy")


def test_results_with_another_top_k_are_refused():
    arguments = of_every_kind()["top_k"] | {"group": np.arange(600) // 10}
    del arguments["baseline"]
    with pytest.raises(ValueError, match="same top_k"):
        evaluate(**arguments).compare(evaluate(**arguments | {"top_k": 1})).gate(tolerance=0.02)


@pytest.mark.filterwarnings("ignore:Many scores share a bin")
@pytest.mark.parametrize("squeezed", ["preds", "baseline"])
def test_scores_that_share_bins_decide_nothing(squeezed):
    rng = np.random.default_rng(0)
    target = rng.integers(2, size=40_000)
    old = 3.5 * target + rng.normal(size=40_000)
    logits = {"preds": old + 0.5 * rng.normal(size=40_000), "baseline": old}
    options = {"target": target, "task": "binary", "curves": True}
    squeezed = {name: expit(x + 15.5 * (name == squeezed)) for name, x in logits.items()}
    gate = compare(**squeezed, **options).gate(tolerance=0.005)
    assert gate.verdict != "pass"
    assert gate.verdict == "fail" or "pass logits" in words(gate)
    assert compare(**logits, **options, from_logits=True).gate(tolerance=0.005).verdict == "fail"


def test_a_mean_over_other_groups_does_not_hide_a_loss():
    target = np.zeros((1000, 8), int)
    target[200:, :4] = 1
    speckled, smaller = target.copy(), target.copy()
    speckled[:200, 0], smaller[:, 0] = 1, 0  # the old model's images without a lesion score 0
    sloppy, silent = target.copy(), target.copy()
    sloppy[700:], silent[700:] = 1, 0
    arrays = {"target": target, "group": range(1000), "task": "binary"}
    missed = compare(preds=silent, baseline=sloppy, **arrays)
    assert missed.gate("group_mean/precision/1", tolerance=0.02).verdict == "fail"
    comparison, name = compare(preds=smaller, baseline=speckled, **arrays), "group_mean/dice/1"
    assert comparison.change(name) > 0
    gate = comparison.gate(name, tolerance=0.02)
    assert gate.verdict == "undecided"
    assert "gate it without group_mean/" in words(gate)
    with pytest.warns(AmbiguousInputWarning, match="defined for only one of the models"):
        assert comparison.improved(name) == []
