"""Every interval holds its value, and every comparison agrees with its two results."""

import pickle

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from tests.invariants.kinds import CURVES, KINDS, SAMPLES, known, pooled, scored, with_interval
from tests.support.helpers import close
from tests.support.public_api import members
from torch_perclass import PerClassCurves, PerClassMetrics, evaluate

POINTS = {
    "at": lambda curves: curves.at(recall=0.7),
    "best": lambda curves: curves.best("f2"),
    "cheapest": lambda curves: curves.cheapest(fp=1, fn=3),
}


def check_holds(bounds, value, name):
    low, high = bounds
    assert low.shape == high.shape == value.shape, name
    holds = (low <= value + 1e-12) & (value - 1e-12 <= high)
    assert holds[~value.isnan()].all(), (name, low, value, high)
    assert (low < high)[value.isfinite()].all(), (name, "is a point", low)


def test_the_names_are_found():
    assert {"recall", "tn", "mcc", "micro/iou", "group_mean/macro/f1"} < {*KINDS["images"].names}
    assert {"brier", "weighted/auroc", "group_mean/average_precision"} < {*KINDS["curves"].names}
    assert {"precision", "micro/f1"} < {*KINDS["entities"].names} - {"specificity"}


def test_an_interval_over_groups_holds_its_value(grouped):
    result = grouped.result()
    for name in with_interval(grouped.names):
        check_holds(result.interval(name, resample="groups"), result[name], name)


@pytest.mark.parametrize(
    ("accumulator", "name"),
    [
        (PerClassMetrics, "weighted/recall"),
        (PerClassCurves, "weighted/auroc"),
        (PerClassCurves, "weighted/average_precision"),
    ],
)
def test_a_label_with_three_samples_hardly_widens_a_weighted_interval(accumulator, name):
    rng, rows = np.random.default_rng(0), np.arange(2000)
    target = np.stack([rows % 2, rows < 3], 1)
    logits = rng.normal(size=target.shape) + (2 * target - 1) * [1, 6]
    metric = accumulator(2, task="multilabel", from_logits=True, num_groups=40)
    both = metric(logits, target, group=rng.integers(40, size=2000))
    common = both.select(0).interval(name, resample="groups")
    for bound, expected in zip(both.interval(name, resample="groups"), common, strict=True):
        close(bound, expected, 3 / 1003, name)  # the rare label's share of the average


def test_an_interval_over_samples_holds_its_value_or_says_what_it_needs(grouped):
    result, refusals = grouped.result(), {}
    names = pooled(with_interval(grouped.names))
    for name in names:
        try:
            check_holds(result.interval(name, resample="samples"), result[name], name)
        except ValueError as error:
            refusals[name] = str(error)
    for text in refusals.values():
        assert "Leave out resample" in text or "keep_matrix=True" in text
    if not grouped.needs_groups:
        assert {"recall", "auroc"} & {*names} - {*refusals}


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize("way", POINTS)
def test_an_operating_points_interval_holds_its_value(name, way):
    point = POINTS[way](CURVES[name].result())
    names = with_interval(known(point, members(type(point))))
    assert "precision" in names
    for each in names:
        check_holds(point.interval(each, resample="groups"), point[each], each)


@pytest.mark.parametrize("name", CURVES)
def test_no_point_is_cheaper_than_the_cheapest(name):
    costs = {}
    for way, choose in POINTS.items():
        point = choose(CURVES[name].result())
        costs[way] = point.fp + 3 * point.fn
    assert all((costs["cheapest"] <= cost).all() for cost in costs.values())
    assert (costs["cheapest"] < costs["at"]).any()


@pytest.mark.parametrize("name", [name for name in CURVES if not CURVES[name].needs_groups])
@pytest.mark.parametrize("score", ["recall", "specificity"])
def test_more_confidence_leaves_more_room(name, score):
    curves = CURVES[name].result()
    plain, fair, sure = (curves.at(**{score: 0.5}, confidence=x)[score] for x in (None, 0.7, 0.95))
    assert ((plain <= fair) & (fair <= sure) & (plain < sure)).all()


@pytest.mark.parametrize("name", CURVES)
def test_the_bounds_of_an_area_hold_its_value(name):
    curves = CURVES[name].result()
    for each in with_interval(CURVES[name].names):
        low, high = curves.bounds(each)
        assert ((low <= curves[each] + 1e-12) & (curves[each] - 1e-12 <= high)).all(), each


def test_a_change_is_new_minus_old_and_lies_in_its_interval(kind):
    new, old, comparison = scored(kind.result()), scored(kind.result(old=True)), kind.comparison()
    names = kind.names if kind.has_groups else pooled(kind.names)
    for name in names:
        close(comparison.change(name), new[name] - old[name], name=name)
    for name in (name for name in kind.some_names if name in names):
        check_holds(comparison.interval(name), comparison.change(name), name)
        p = comparison.p_value(name)
        assert ((p > 0) & (p <= 1))[~comparison.change(name).isnan()].all(), name
        low, high = comparison.interval(name)
        assert not ((p <= 0.05) & (low < 0) & (high > 0)).any(), (name, "is flagged across 0")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_change_of_recall_is_the_samples_gained_minus_those_lost(name):
    new, old = (SAMPLES[name].result(old=old) for old in (False, True))
    comparison, support = new.compare(old), new.scores().support
    close((comparison.gained() - comparison.lost()).double() / support, comparison.change("recall"))
    assert comparison.lost("accuracy") == len(new.mistakes(None, since=old))
    assert comparison.gained("accuracy") == len(old.mistakes(None, since=new))


def test_a_gate_agrees_with_its_bounds_and_softens_as_the_tolerance_grows(kind):
    comparison, order = kind.comparison(), ["fail", "undecided", "pass"]
    gates = {tolerance: comparison.gate(tolerance=tolerance) for tolerance in (0.001, 0.1, 0.99)}
    for tolerance, gate in gates.items():
        rows = [row for row in gate.to_rows() if row["verdict"] != "skipped"]
        assert gate.verdict == min((row["verdict"] for row in rows), key=order.index)
        assert str(pickle.loads(pickle.dumps(gate))) == str(gate)
        for row in rows:
            assert row["bound"] <= row["change"], row
            assert (row["verdict"] == "pass") == (row["bound"] > -tolerance), row
    verdicts = [gate.verdict for gate in gates.values()]
    assert verdicts == sorted(verdicts, key=order.index)
    assert verdicts[0] != "pass" == verdicts[-1]


def test_a_model_has_not_changed_against_itself(kind):
    comparison = kind.result().compare(kind.result(), draws=200)
    for name in pooled(kind.some_names):
        change = comparison.change(name)
        assert (change.nan_to_num(0) == 0).all(), name
        assert (comparison.p_value(name)[~change.isnan()] == 1).all(), name


@pytest.mark.parametrize("table", [(96, 1, 1, 2), (95, 2, 1, 2)])
def test_a_change_between_two_good_models_is_as_uncertain_as_newcombe_finds_it(table):
    """Newcombe's (1998) interval for paired proportions, from two of Wilson's.

    The table counts the samples that both models, the new one, the old one and neither have right.
    """
    both, gained, lost, neither = table
    rows, new, old = sum(table), both + gained, both + lost
    phi = (both * neither - gained * lost) / np.sqrt(new * (rows - new) * old * (rows - old))
    (new_down, new_up), (old_down, old_up) = (
        np.abs(np.subtract(proportion_confint(hits, rows, method="wilson"), hits / rows))
        for hits in (new, old)
    )
    sides = (new_down, old_up), (new_up, old_down)
    width = sum(np.sqrt(a**2 + b**2 - 2 * phi * a * b) for a, b in sides)

    def scores(preds):
        return evaluate(preds=np.repeat(preds, table), target=[1] * rows, group=range(rows))

    low, high = scores([1, 1, 0, 0]).compare(scores([1, 0, 1, 0])).interval("recall/1")
    assert width <= high - low <= 1.2 * width
