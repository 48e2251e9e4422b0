"""Models that are worse in a way that recall, or a small test set, does not show."""

import numpy as np
import pytest

from tests.comparison.changes import comparison_with
from tests.support.helpers import close
from torch_perclass import compare

RNG = np.random.default_rng(0)


def test_saying_yes_to_every_label_fails():
    target = RNG.integers(2, size=(2000, 3))
    comparison = compare(preds=0 * target + 1, baseline=target, target=target, task="multilabel")
    assert sorted(comparison.gate(tolerance=0.02).failed) == ["0", "1", "2"]
    assert sorted(comparison.regressed()) == ["0", "1", "2"]
    assert "f1 regressed in 3 classes" in str(comparison)
    assert comparison.gate("recall", tolerance=0.02).verdict == "pass"


def test_a_lesion_of_twice_the_size_fails_without_its_background():
    target, doubled = np.zeros((2, 400, 50), int)
    target[:, :2], doubled[:, :4] = 1, 1
    comparison = compare(preds=doubled, baseline=target, target=target, num_classes=2)
    for narrowed in (comparison.exclude(0), comparison.select(1)):
        assert narrowed.gate(tolerance=0.02).failed == narrowed.regressed() == ["1"]


def test_a_rare_class_that_drowns_in_false_alarms_fails():
    comparison = comparison_with((0, 200, 20_000), (0, 0, 250))
    assert comparison.gate("recall", tolerance=0.02).verdict == "pass"
    gate = comparison.gate(tolerance=0.02)
    assert gate.failed == ["1"]
    assert [row["score"] for row in gate.to_rows()] == ["recall", "f1"]
    close(gate.to_rows()[1]["new"], 500 / 700)
    assert str(gate).startswith("The gate fails: f1 got worse")


def test_equally_good_models_need_not_pass_in_f1():
    comparison = comparison_with((60, 60, 20_000), (0, 0, 250))
    assert comparison.gate("f1", tolerance=0.02).verdict == "undecided"
    assert comparison.gate(tolerance=0.02).verdict == "pass"


def test_a_class_without_samples_is_undecided_until_it_is_excluded():
    target = np.arange(4000) % 2
    comparison = compare(preds=target, baseline=target, target=target, num_classes=3)
    assert comparison.gate(tolerance=0.05).undecided == ["2"]
    assert "exclude()" in str(comparison.gate(tolerance=0.05))
    assert comparison.exclude(2).gate(tolerance=0.05).verdict == "pass"
    ignoring = compare(preds=target, baseline=target, target=target, num_classes=3, ignore_index=2)
    assert ignoring.gate(tolerance=0.05).verdict == "pass"


def test_an_invented_entity_type_does_not_pass():
    target = [["B-PER", "O"]] * 1000
    arrays = {"preds": [["B-PER", "B-ORG"]] * 1000, "baseline": target, "target": target}
    gate = compare(**arrays, task="entities").gate(tolerance=0.05)
    assert (gate.verdict, gate.undecided) == ("undecided", ["ORG"])
    assert "specificity" not in str(gate)


def test_a_class_that_a_slice_lacks_is_gated_on_its_specificity():
    site = np.repeat(["a", "b"], 1000)
    target = np.c_[np.arange(2000) % 2, (np.arange(2000) % 4 < 2) & (site == "a")]
    arrays = {"baseline": target, "target": target, "task": "multilabel", "slice_by": site}
    assert compare(preds=target, **arrays).gate(tolerance=0.05).verdict == "pass"
    flooded = target | np.outer(site == "b", [0, 1])
    gate = compare(preds=flooded, **arrays).gate(tolerance=0.05)
    assert gate.failed == [("b", "1")]
    assert gate.to_rows()[-1]["score"] == "specificity"
    named = compare(preds=target, **arrays).gate("f1/1", tolerance=0.05)
    assert named.undecided == ["b"]
    assert "Without samples" in str(named)


@pytest.mark.parametrize(("invented", "verdict"), [("O", "pass"), ("B-ORG", "undecided")])
def test_an_entity_type_that_a_slice_lacks_may_not_be_predicted_more(invented, verdict):
    target = [["B-PER", "B-ORG"]] * 500 + [["B-PER", "O"]] * 500
    arrays = {"baseline": target, "target": target, "slice_by": np.repeat(["a", "b"], 500)}
    slices = compare(preds=target[:500] + [["B-PER", invented]] * 500, **arrays, task="entities")
    assert slices.gate(tolerance=0.05).verdict == verdict


def test_samples_that_moved_both_ways_support_no_claim():
    comparison = comparison_with((7, 1, 12), *[(6, 6, 100)] * 9)
    assert comparison.p_value("recall/0") > 0.05
    assert comparison.improved() == []  # and no warning
    assert "got better" not in str(comparison)


def weighted_gate(target, preds, weight, **arguments):
    comparison = compare(
        preds=preds, baseline=target, target=target, sample_weight=weight, **arguments
    )
    return comparison.gate("recall/1", tolerance=0.02)


@pytest.mark.parametrize("group", [None, np.arange(2000)], ids=["rows", "groups"])
def test_a_heavy_row_in_one_class_may_be_unseen_in_another(group):
    target, weight = np.arange(2000) % 2, np.ones(2000)
    assert weighted_gate(target, target, weight, group=group).verdict == "pass"
    weight[[0, 2]] = 20
    assert weighted_gate(target, target, weight, group=group).verdict == "undecided"


@pytest.mark.parametrize("group", [None, np.arange(4000) // 3], ids=["rows", "groups"])
def test_weights_by_class_make_a_gate_on_recall_no_stricter(group):
    target = (RNG.random(4000) < 0.2).astype(int)
    preds = np.where(RNG.random(4000) < 0.005, 1 - target, target)
    even, by_class = (
        weighted_gate(target, preds, weight, group=group).to_rows()[0]["bound"]
        for weight in (np.ones(4000), 1 + 3.0 * target)
    )
    close(by_class, even, 1e-3)
