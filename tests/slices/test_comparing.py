"""Slices of a comparison: which of them changed, the adjustment for their number, and the gate."""

import io
import pickle

import numpy as np
import pytest
from scipy import stats

from tests.support.helpers import close
from tests.support.slice_trials import SITES, at_sites
from torch_perclass import AmbiguousInputWarning, PerClassSamples, compare, evaluate

ARRAYS = at_sites(np.random.default_rng(0), rows=400, visits=4, fall=0.3)
TARGET, PATIENT, SITE = (ARRAYS[name] for name in ("target", "group", "slice_by"))
SLICES = compare(**ARRAYS)


def flipped(changes, rows=40, **options):
    """Two classes, where the slices gain and lose so many samples of class 1."""
    target, site = np.tile(np.arange(rows) % 2, len(changes)), np.repeat(list(changes), rows)
    new, old = target.copy(), target.copy()
    for key, (gained, lost) in changes.items():
        ones = np.flatnonzero((site == key) & (target == 1))
        old[ones[:gained]], new[ones[gained : gained + lost]] = 0, 0
    return compare(preds=new, baseline=old, target=target, slice_by=site, **options)


def p_values(slices, name):
    return np.array([row[f"{name}_p_value"] for row in slices.to_rows(name)[1:]])


def holm(p):
    order = p.argsort()
    return np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)[order.argsort()]


@pytest.mark.parametrize("group", [None, PATIENT], ids=["rows", "patients"])
def test_each_slice_is_the_comparison_of_its_own_rows(group):
    arrays = ARRAYS | {"group": group}
    slices = compare(**arrays)
    del arrays["slice_by"]
    assert str(slices.overall) == str(compare(**arrays))
    for key in SITES[:3]:
        own = {name: x[key == SITE] for name, x in arrays.items() if x is not None}
        if group is not None:
            own["group"] = np.unique(own["group"], return_inverse=True)[1]
        assert slices[key].to_rows() == compare(**own).to_rows()


def test_the_one_site_that_regressed_is_found_by_every_way_in():
    models = [ARRAYS["preds"], ARRAYS["baseline"]]
    new, old = (PerClassSamples(3, num_samples=len(TARGET))(each, TARGET) for each in models)
    counted = [evaluate(preds=each, target=TARGET, group=PATIENT) for each in models]
    mine, theirs = (each.slice_by(dict(zip(PATIENT, SITE, strict=True))) for each in counted)
    for slices in (SLICES, new.compare(old, group=PATIENT, slice_by=SITE), mine.compare(theirs)):
        assert slices.regressed("accuracy") == slices.regressed("macro/f1") == [SITES[0]]
        assert slices.improved("accuracy") == []
        assert slices.to_rows() == SLICES.to_rows()
    assert theirs.compare(mine).improved("accuracy") == [SITES[0]]
    change = np.subtract(*[np.mean((each == TARGET)[SITES[0] == SITE]) for each in models])
    assert SLICES.worst(1) == [(SITES[0], pytest.approx(change))]


def test_without_a_name_the_list_is_what_the_report_says():
    assert str(SLICES).startswith("Beyond chance, accuracy regressed in 1 of 20 slices.")
    assert f"Regressed in accuracy: {SITES[0]}" in str(SLICES)
    assert SLICES.regressed() == [SITES[0]]

    target, site = np.arange(120) % 2, np.repeat(list("abc"), 40)
    new = np.select([site == "a", site == "b"], [0, 1], target)
    binary = compare(preds=new, baseline=target, target=target, slice_by=site, task="binary")
    assert "Regressed in sensitivity/1: a\nRegressed in specificity/1: b" in str(binary)
    assert binary.regressed() == ["a", "b"]


def test_a_name_with_a_value_per_class_gives_pairs_with_the_largest_change_first():
    slices = flipped({"a": (0, 10), "b": (12, 0), "c": (0, 15), "d": (3, 3)})
    assert slices.regressed("recall") == [("c", "1"), ("a", "1")]
    assert slices.improved("recall") == [("b", "1")]
    assert slices.regressed("recall/1") == ["c", "a"]
    assert slices.exclude(1).regressed("recall") == []


def test_exact_tests_get_one_step_down_in_which_slices_without_changes_cost_nothing():
    alone = stats.binomtest(0, 7).pvalue
    quiet = {f"quiet {number}": (1, 1) for number in range(30)}
    slices = flipped({"a": (0, 7)} | quiet)
    close(p_values(slices, "recall/1")[0], alone)
    assert slices.regressed("recall") == [("a", "1")]

    # Where all have as many changes, it is Holm's method.
    changes = {"a": (1, 15), "b": (3, 13), "c": (5, 11), "d": (8, 8)}
    raw = np.array([stats.binomtest(gained, 16).pvalue for gained, _ in changes.values()])
    close(p_values(flipped(changes), "accuracy"), holm(raw))


def test_a_change_that_is_only_the_unluckiest_of_many_is_not_listed():
    slices = flipped({"a": (3, 13)} | {f"other {number}": (8, 8) for number in range(19)})
    assert slices["a"].regressed("accuracy") == ["accuracy"]
    assert slices.regressed("accuracy") == []
    assert str(slices).startswith("No slice changed beyond chance in accuracy.")


def test_other_tests_get_holms_method():
    rng, site = np.random.default_rng(0), np.arange(600) // 150
    ill = np.arange(600) % 3 == 0
    new, old = rng.normal(ill * np.array([0.5, 1.4, 2, 2])[site]), rng.normal(ill * 2.0)
    arrays = {"preds": new, "baseline": old, "target": ill, "group": np.arange(600) // 3}
    slices = compare(**arrays, slice_by=site, task="binary", from_logits=True, curves=True)
    raw = np.array([each.p_value("auroc").item() for each in slices.values()])
    close(p_values(slices, "auroc"), holm(raw))
    assert slices.regressed()[0] == "0"


def test_a_permutation_test_gets_draws_enough_for_the_number_of_slices():
    slices = compare(**ARRAYS, draws=100)
    assert slices[SITES[0]].p_value("accuracy") * len(slices) > 0.05
    assert slices.regressed("accuracy") == [SITES[0]]


def test_slices_with_too_few_patients_for_their_number_cannot_tell():
    """Six patients give p = 2 / 64 at best, which is enough for one slice and not for 20."""
    patient = np.arange(480) // 4
    target, site = np.arange(480) % 2, patient // 6
    new = np.where(site == 3, 1 - target, target)
    slices = compare(preds=new, baseline=target, target=target, group=patient, slice_by=site)
    assert slices["3"].regressed("accuracy") == ["accuracy"]
    with pytest.warns(AmbiguousInputWarning, match="got worse in '3', but too few groups differ"):
        assert slices.regressed("accuracy") == []
    assert str(slices).startswith("Cannot tell by accuracy in 1 of 20 slices.")
    assert slices.gate("accuracy", tolerance=0.1).verdict == "undecided"


def test_a_class_that_is_no_longer_predicted_has_regressed():
    assert ("a", "1") in flipped({"a": (0, 20), "b": (0, 0)}).regressed("precision")


def test_a_macro_average_that_an_absent_class_has_moved_is_no_finding():
    target = np.r_[np.arange(1200) % 3, np.arange(1200) % 2]
    new, old, site = target.copy(), target.copy(), np.repeat(["a", "b"], 1200)
    old[1200:1212], new[1500:1740] = 2, 1 - new[1500:1740]
    slices = compare(preds=new, baseline=old, target=target, slice_by=site)
    for find in (slices.improved, slices.regressed):
        with pytest.warns(AmbiguousInputWarning, match="In 'b', the change in macro/f1 comes"):
            assert find("macro/f1") == []
    assert slices.report("macro/f1").startswith("Cannot tell by macro/f1 in 1 of 2 slices.")
    assert slices.gate("macro/f1", tolerance=0.02).verdict != "pass"
    assert slices.regressed("balanced_accuracy") == ["b"]


def test_a_class_that_collapses_is_named_although_accuracy_stays():
    target, site = np.arange(120) % 3, np.repeat(["a", "b"], 60)
    new, old = (np.where((site == "a") & (target == lost), 1, target) for lost in (2, 0))
    slices = compare(preds=new, baseline=old, target=target, slice_by=site)
    assert (slices.regressed(), slices.regressed("accuracy")) == (["a"], [])
    assert slices.improved() == ["a"]  # in another class
    assert "A class's recall regressed in 1 of the slices, though." in str(slices)
    assert "Regressed in recall: a (class 2)" in str(slices)


def test_a_regression_that_is_spread_over_all_slices_is_not_passed_over():
    slices = flipped({f"site {number}": (0, 3) for number in range(20)}, 200)
    assert "On all the data, accuracy regressed." in str(slices)
    with pytest.warns(AmbiguousInputWarning, match="On all the data, the accuracy got worse"):
        assert slices.regressed("accuracy") == []


def test_a_slice_that_regressed_in_a_later_column_keeps_its_row():
    target, site = np.arange(400) % 2, np.arange(400) // 100
    new = np.where(site == 3, 1, target)
    slices = compare(preds=new, baseline=target, target=target, slice_by=site, task="binary")
    assert slices.worst(1) == [("3", -1)]
    assert "\n3  " in slices.report(max_rows=1)


def test_the_gate_passes_only_if_every_slice_does():
    assert flipped({"a": (1, 1), "b": (0, 0)}, 400).gate(tolerance=0.05).verdict == "pass"

    slices = flipped({"a": (0, 30), "b": (30, 0), "c": (3, 9), "d": (0, 0)}, 400)
    assert slices.overall.gate(tolerance=0.05).verdict == "pass"
    gate = slices.gate("recall", tolerance=0.05)
    assert (gate.verdict, gate.failed, gate.undecided) == ("fail", [("a", "1")], [("c", "1")])
    assert [(row["slice"], row["class"]) for row in gate.to_rows()][:2] == [("a", "0"), ("a", "1")]
    assert slices.gate("accuracy", tolerance=0.05).failed == ["a"]
    assert slices.gate("recall", tolerance={"0": 0.05}).verdict == "pass"


def test_a_slice_without_samples_keeps_the_gate_from_passing():
    slices = flipped({"a": (0, 0), "b": (0, 0)}, 400, mask=np.arange(800) < 400)
    gate = slices.gate("accuracy", tolerance=0.05)
    assert (gate.verdict, gate.undecided) == ("undecided", ["b"])


def test_two_sets_of_slices_that_differ_are_refused():
    def sliced(site, group=(0, 1, 2, 3)):
        return evaluate(preds=[0, 1, 0, 1], target=[0, 1, 0, 1], group=group, slice_by=list(site))

    with pytest.raises(ValueError, match=r"differ in their slices: \['b'\] are not in baseline"):
        sliced("aabb").compare(sliced("aacc"))
    with pytest.raises(ValueError, match="In the slice 'a': The groups differ"):
        sliced("aabb").compare(sliced("abab"))
    with pytest.raises(ValueError, match="needs results with groups"):
        sliced("aabb", None).compare(sliced("aabb", None))
    with pytest.raises(TypeError, match="baseline is Scores; expected Slices"):
        sliced("aabb").compare(sliced("aabb").overall)
    with pytest.raises(TypeError, match="slices of one model"):
        sliced("aabb").regressed()


@pytest.mark.parametrize("group", [None, PATIENT], ids=["rows", "patients"])
def test_a_pickle_gives_the_same_findings(group):
    slices = compare(**ARRAYS | {"group": group}).exclude(0)
    stored = pickle.loads(pickle.dumps(slices))
    assert stored.to_rows("recall/1") == slices.to_rows("recall/1")
    assert stored == slices != compare(**ARRAYS | {"group": group}, seed=1).exclude(0)


def test_names_stay_text():
    slices = flipped({"=<b>$x$|": (0, 15), "b": (0, 0)})
    for result in (slices, slices.gate(tolerance=0.05)):
        assert "<b>$" not in result.report(format="html")
        assert "<b>" not in result.report(format="markdown")
        assert "'=<b>$x$|" in [row["slice"] for row in result.to_rows(escape_formulas=True)]


def test_the_plot_shows_each_change_and_marks_those_beyond_chance():
    [ax] = flipped({r"$\frac$": (0, 10), "b": (3, 1)}).plot().axes
    ax.figure.savefig(io.BytesIO())
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"$\frac$ (n=40) *", "b (n=40)"]
    close(ax.lines[0].get_xdata(), [-10 / 40, 2 / 40])
