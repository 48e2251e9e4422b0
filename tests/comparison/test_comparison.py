"""Is the new model better?"""

import itertools
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from tests.support.helpers import array, close
from tests.support.problems import problems
from torch_perclass import AmbiguousInputWarning, PerClassMetrics, Scores, evaluate, reference
from torch_perclass._statistics import jackknife, permutation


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
    assert low[4] < -0.04 * 0.7 < high[4] < 0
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
        permutation = itertools.product([False, True], repeat=7)
        sizes = np.abs([np.atleast_1d(change(name, np.array(swapped))) for swapped in permutation])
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
@settings(max_examples=12)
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
            assert (np.isnan([p, low, high]) == np.isnan(change)).all()
            assert not (low == high).any() or name == "fp"
            assert (p[change == 0] == 1).all()
        assert comparison.report(["recall", "precision"], changed_only=False).count("precision") > 1


def test_chunks_change_no_result(monkeypatch):
    new, old = two_models(classes=12)
    results = []
    for chunk in (2**21, 1500):
        monkeypatch.setattr(jackknife, "CHUNK", chunk)
        monkeypatch.setattr(permutation, "CHUNK", chunk)
        comparison = new.compare(old, draws=300)
        results.append(
            [x for n in ("f1", "mcc") for x in (comparison.p_value(n), *comparison.interval(n))]
        )
    for whole, chunked in zip(*results, strict=True):
        close(chunked, whole)


@pytest.mark.parametrize("groups", [1, 4, 5])
def test_a_gate_is_warned_that_few_groups_can_show_nothing(groups):
    new, old = two_models(fall=1, groups=groups)
    with pytest.warns(AmbiguousInputWarning, match="nothing could be significant") as caught:
        assert new.compare(old).regressed() == []
    assert caught[0].filename == __file__
    assert str(new.compare(old)).startswith(f"Cannot tell: {groups} group(s) are too few")


def test_six_groups_are_enough():
    new, old = two_models(fall=1, groups=6)
    assert new.compare(old).regressed() == ["4"]


def rare_fall(holding, classes=3, noise=0.0):
    """Of 200 groups, only a few hold the last class, and the new model misses it in all."""
    rng, group = np.random.default_rng(0), np.arange(2000) // 10
    target = np.where(group < holding, classes - 1, np.arange(2000) % (classes - 1))
    old, new = (np.where(rng.random(2000) < noise, 0, target) for _ in "ab")
    old[group < holding], new[group < holding] = classes - 1, 0
    new, old = (evaluate(preds=p, target=target, group=group) for p in (new, old))
    return new.compare(old)


def test_a_fall_in_few_groups_is_named_and_has_a_width():
    comparison = rare_fall(5)
    close(comparison.p_value("recall/2"), 2 / 2**5)
    # Newcombe's interval from Wilson's bounds for 5 of 5 and 0 of 5.
    reach = proportion_confint(0, 5, method="wilson")[1]
    close(torch.stack(comparison.interval("recall/2")), [-1, -1 + 2**0.5 * reach])
    lines = str(comparison).splitlines()
    assert lines[:2] == [
        "Cannot tell by macro/f1: too few groups differ.",
        "Too few groups differ to tell whether recall got worse in 1 class.",
    ]
    assert lines[4].split()[:5] == ["2", "recall", "1.000", "0.000", "-1.000"]
    assert "Too few groups differ in recall: class 2 (in 5)" in lines
    with pytest.warns(AmbiguousInputWarning, match="recall of '2' may have got worse"):
        assert comparison.regressed() == []
    assert comparison.improved() == []


@pytest.mark.parametrize(("holding", "classes", "noise"), [(1, 3, 0), (7, 60, 0.3)])
def test_so_is_a_fall_in_one_group_or_among_many_noisy_classes(holding, classes, noise):
    with pytest.warns(AmbiguousInputWarning, match=f"of '{classes - 1}' may have got worse"):
        rare_fall(holding, classes, noise).regressed()


def test_any_single_number_can_be_a_gate():
    new, old = two_models(class_names=list("abcde"))
    comparison = new.compare(old)
    for name in ("macro/f1", "accuracy", "recall/e", "quadratic_kappa"):
        assert (comparison.regressed(name), comparison.improved(name)) == ([name], [])
        assert old.compare(new).improved(name) == [name]
        close(comparison.change(name), new[name] - old[name])
    assert comparison.regressed("recall/a") == []
    close(comparison.change("group/7/recall/e"), new.groups[7].recall[4] - old.groups[7].recall[4])
    assert comparison.report(by="recall/a").startswith("No clear difference in the first row's")


def test_a_ratio_that_becomes_infinite_is_tested():
    target, group = np.arange(400) % 2, np.arange(400) // 4
    old = np.where(np.arange(400) % 10 == 0, 1, target)
    new, old = (evaluate(preds=p, target=target, group=group) for p in (target, old))
    comparison = new.compare(old)
    assert comparison.improved("lr_positive") == ["1"]
    low, high = comparison.interval("lr_positive/1")
    assert 0 < low < high == np.inf
    assert "Not tested, as the change in lr_positive is undefined: 0" in comparison.report(
        "lr_positive"
    )


def test_models_that_agree_on_every_sample_may_still_differ():
    """As by the rule of three, a few samples in a thousand might have gone either way."""
    _, old = two_models(samples=1000)
    low, high = old.compare(old).interval("accuracy")
    assert 0.003 < high == -low < 0.006


def test_a_change_that_rests_on_one_sample_reaches_as_far_as_its_exact_interval():
    target = np.arange(1000) % 2
    old = np.where(np.arange(1000) % 5 < 2, 1 - target, target)
    new = np.r_[target[:1], old[1:]]
    new, old = (evaluate(preds=p, target=target, group=range(1000)) for p in (new, old))
    exact = proportion_confint(1, 1000, method="beta")[1]
    close(new.compare(old).interval("accuracy")[1], exact, 5e-4)


def test_rows_plot_and_formats_keep_names_as_text():
    new, old = two_models(class_names=["a", "b", "c", "d", "=<i>$x"])
    comparison = new.compare(old)
    row = comparison.to_rows(escape_formulas=True)[4]
    assert (row["class"], row["recall_new"]) == ("'=<i>$x", new.recall[4])
    assert (row["recall_low"], row["recall_high"]) == tuple(
        bound[4] for bound in comparison.interval("recall")
    )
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
        (
            lambda: NEW.groups[0].compare(OLD.groups[0]),
            r"needs results with groups.*Samples.compare",
        ),
        (lambda: NEW.compare(two_models(400, groups=100)[1]), "num_groups is 200 here and 100"),
        (lambda: NEW.compare(two_models(401)[1]), "support differs in group '0'.*same group"),
        (lambda: NEW.compare(two_models(400, classes=4)[1]), "baseline has the classes"),
        (
            lambda: NEW.compare(PerClassMetrics(5, task="multilabel", num_groups=200).compute()),
            "task",
        ),
        (lambda: NEW.compare(OLD.to_json()), "expected Scores"),
        (lambda: NEW.compare(OLD, level=0.9999), "Pass draws=100"),
        (lambda: NEW.compare(OLD).p_value("group/3/recall"), "within one group"),
        (lambda: NEW.compare(OLD).report(by="f1"), "expected a single number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(call, says):
    with pytest.raises((ValueError, TypeError), match=says):
        call()


def test_random_swaps_never_give_less_than_the_smallest_p_value():
    target = np.zeros(40, int)
    new, old = (
        evaluate(preds=preds, target=target, group=range(40), num_classes=2)
        for preds in (target, (np.arange(40) < 8).astype(int))
    )
    for seed in range(40):
        assert new.compare(old, draws=250, seed=seed).p_value("accuracy") >= 2 / 2**8
