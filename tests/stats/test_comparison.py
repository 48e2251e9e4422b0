"""Is the new model better?"""

import itertools
import pickle

import numpy as np
import pytest
import torch
from helpers import array, close
from hypothesis import given, settings
from problems import problems
from statsmodels.stats.contingency_tables import mcnemar

from torch_perclass import PerClassMetrics, Scores, evaluate, reference
from torch_perclass._stats import intervals


def two_models(samples=4000, classes=5, fall=0.04, groups=200, **options):
    """Both err on the same samples, and the new one also on a few more of the last class."""
    rng = np.random.default_rng(0)
    target = rng.integers(classes, size=samples)
    old = np.where(rng.random(samples) < 0.7, target, (target + 1) % classes)
    new = np.where((target == classes - 1) & (rng.random(samples) < fall), 0, old)
    group = np.arange(samples) % groups
    return [evaluate(preds=preds, target=target, group=group, **options) for preds in (new, old)]


def test_a_fall_that_overlapping_intervals_hide_is_found(device):
    new, old = two_models(device=device)
    assert (new.interval("recall")[1] > old.interval("recall")[0]).all()
    comparison = new.compare(Scores.from_json(old.to_json()))
    assert (comparison.regressed(), comparison.improved()) == (["4"], [])
    assert comparison.regressed("fnr") == old.compare(new).improved() == ["4"]
    close(comparison.change("recall"), new.recall - old.recall)
    low, high = comparison.interval("recall")
    assert low[4] < comparison.change("recall")[4] < high[4] < 0
    lines = str(comparison).splitlines()
    assert lines[:2] == [
        "The new model is worse by macro/f1.",
        "Beyond chance, recall regressed in 1 class.",
    ]
    assert [line.split()[0] for line in lines[3:5]] == ["class", "4"]
    assert max(map(len, lines)) <= 80
    assert str(old.compare(new)).startswith("The new model is better")
    assert str(old.compare(old)).startswith("No clear difference in macro/f1.\nNo class changed")
    assert "compare(baseline)" in new.report(baseline=old)
    assert str(pickle.loads(pickle.dumps(comparison))) == str(comparison)


@pytest.mark.parametrize(("only_old", "only_new"), [(8, 1), (3, 5), (0, 6), (25, 11)])
def test_with_a_group_per_sample_it_is_mcnemars_exact_test(only_old, only_new):
    old, new = np.repeat([[0, 1, 0], [1, 0, 0]], [only_old, only_new, 40], 1)
    new, old = (evaluate(preds=p, target=0 * p, group=range(len(p))) for p in (new, old))
    expected = mcnemar([[40, only_old], [only_new, 0]], exact=True).pvalue
    close(
        new.compare(old, draws=20_000).p_value("accuracy"),
        expected,
        1e-12 if only_old < 9 else 0.005,
    )


@pytest.mark.parametrize("weights", [None, [0.1, 0.7, 2.3]])
def test_p_values_equal_max_t_over_every_swap(weights):
    rng = np.random.default_rng(1)
    target, group = rng.integers(3, size=90), np.arange(90) % 7
    old, new = (np.where(rng.random(90) < p, target, rng.integers(3, size=90)) for p in (0.8, 0.3))
    weight = {"sample_weight": weights and np.tile(weights, 30)}

    def change(name, swapped):
        pair = np.where(swapped[group], [old, new], [new, old])
        matrices = (reference.confusion_matrix(preds, target, 3, **weight) for preds in pair)
        return np.subtract(*(reference.scores(matrix)[name] for matrix in matrices))

    results = [evaluate(preds=p, target=target, group=group, **weight) for p in (new, old)]
    for name in ("precision", "mcc"):
        swaps = itertools.product([False, True], repeat=7)
        sizes = np.abs([np.atleast_1d(change(name, np.array(swapped))) for swapped in swaps])
        sizes /= np.sqrt(np.square(sizes).mean(0))
        expected = (sizes.max(1)[:, None] >= sizes[0] - 1e-9).mean(0)
        close(results[0].compare(results[1]).p_value(name).reshape(-1), expected)


def test_the_interval_is_near_the_normal_one_for_paired_samples():
    new, old = two_models(fall=0.3, groups=4000)
    lost = float(old.accuracy - new.accuracy)
    margin = 1.96 * np.sqrt(lost * (1 - lost) / 4000)
    close(
        torch.stack(new.compare(old).interval("accuracy")), [-lost - margin, -lost + margin], 1e-3
    )


@pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")
@settings(max_examples=60)
@given(problems(24))
def test_every_task_and_option(device, problem):
    problem.options["num_groups"], problem.arguments["group"] = 8, torch.arange(24) % 8
    old, preds = problem.scores(device), problem.arguments["preds"]
    problem.arguments["preds"] = (
        preds[list(range(23, -1, -1))] if preds.is_floating_point() else preds.long().flip(0)
    )
    new = problem.scores(device)
    for mine in (new, new.select([1, 0]), new.exclude(0)):
        theirs = old.select(mine.class_names) if mine != new.exclude(0) else old.exclude(0)
        comparison = mine.compare(old, draws=100)
        for name in ("recall", "lr_positive", "fp", "micro/f1", "weighted/npv", "accuracy"):
            if mine is not new or "/" not in name:
                close(comparison.change(name), mine[name] - theirs[name])
            change, p = array(comparison.change(name)), array(comparison.p_value(name))
            low, high = map(array, comparison.interval(name))
            assert change.shape == p.shape == low.shape
            assert not ((p <= 0) | (p > 1) | (low > change) | (high < change)).any()
            assert (p[change == 0] == 1).all()
        assert comparison.report(["recall", "precision"], changed_only=False).count("precision") > 1


def test_chunks_change_no_result(monkeypatch):
    new, old = two_models(classes=12)
    results = []
    for chunk in (2**21, 1500):
        monkeypatch.setattr(intervals, "_CHUNK", chunk)
        comparison = new.compare(old, draws=300)
        results.append(
            [x for n in ("f1", "mcc") for x in (comparison.p_value(n), *comparison.interval(n))]
        )
    for whole, chunked in zip(*results, strict=True):
        close(chunked, whole)


@pytest.mark.parametrize("groups", [1, 5, 6])
def test_too_few_groups_are_named(groups):
    new, old = two_models(fall=0.9, groups=groups)
    comparison = new.compare(old)
    assert ("too few" in str(comparison)) == (comparison.regressed() == []) == (groups < 6)


def test_rows_plot_and_formats_keep_names_as_text():
    new, old = two_models(class_names=["a", "b", "c", "d", "=<i>$x"])
    comparison = new.compare(old)
    row = comparison.to_rows(escape_formulas=True)[4]
    assert (row["class"], row["recall_new"]) == ("'=<i>$x", new.recall[4])
    assert row["recall_low"] < row["recall_change"] < row["recall_high"]
    assert row["recall_p_value"] < 0.01
    assert "<i>$" not in comparison._repr_html_() + comparison.report(format="markdown")
    figure = comparison.plot(["recall", "f1"], max_classes=2)
    assert figure._repr_png_()
    assert figure.axes[0].get_yticklabels()[0].get_text() == "=<i>$x *"
    with pytest.raises(AttributeError, match="immutable"):
        comparison.level = 0.5


def test_unlike_options_are_named():
    logits, target = torch.randn(60, 4), torch.arange(60) % 4
    new, old = (evaluate(preds=logits, target=target, group=range(60), top_k=k) for k in (3, 1))
    assert "it is top-1, and these scores are top-3" in " ".join(str(new.compare(old)).split())


NEW, OLD = two_models(samples=400)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: NEW.groups[0].compare(OLD.groups[0]), r"needs results with groups.*% 256"),
        (lambda: NEW.compare(two_models(400, groups=100)[1]), "num_groups is 200 here and 100"),
        (lambda: NEW.compare(two_models(401)[1]), "support differs in group '0'.*% 256"),
        (lambda: NEW.compare(two_models(400, classes=4)[1]), "baseline has the classes"),
        (
            lambda: NEW.compare(PerClassMetrics(5, task="multilabel", num_groups=200).compute()),
            "task",
        ),
        (lambda: NEW.compare(OLD.to_json()), "expected Scores"),
        (lambda: NEW.compare(OLD, level=0.9999), "Pass draws=100"),
        (lambda: NEW.compare(OLD).regressed("accuracy"), "single number"),
        (lambda: NEW.compare(OLD).report(by="f1"), "expected a single number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(call, says):
    with pytest.raises((ValueError, TypeError), match=says):
        call()
