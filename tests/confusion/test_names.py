"""Every key of `to_dict` is a name."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.metrics import cohen_kappa_score, fbeta_score, recall_score, roc_auc_score

from tests.support.helpers import close
from torch_perclass import (
    PerClassCurves,
    PerClassMetrics,
    Scores,
    evaluate,
    plot_history,
    reference,
)

CLASSES = ["macro", "a/b", "B-PER", "recall", "C++", "C#"]
GROUPS = ["night", "x/recall", "group", "macro"]
RNG = np.random.default_rng(0)
TARGET, GROUP = RNG.integers(6, size=400), np.arange(400) % 4
PREDS = (TARGET + RNG.choice([-1, 0, 0, 0, 2], 400)).clip(0, 5)
SCORES = PerClassMetrics(class_names=CLASSES, group_names=GROUPS)(PREDS, TARGET, group=GROUP)
CURVES = PerClassCurves(class_names=CLASSES, from_logits=True)(
    RNG.normal(np.eye(6)[TARGET]), TARGET
)


@pytest.mark.parametrize("scores", [SCORES, SCORES.select(["C#", "macro"])], ids=["all", "some"])
def test_every_key_of_scores_gives_its_value_and_an_interval(scores):
    logged = scores.to_dict(["recall", "weighted/f1", "quadratic_kappa"], by_group=True)
    for key, value in logged.items():
        close(scores[key], value)
        close(scores.to_dict(key)[key], value)
        low, high = scores.interval(key)
        assert low.shape == ()
        assert low < high
        assert low <= value <= high


def test_every_key_of_curves_gives_its_value():
    for curves in (CURVES, PerClassCurves(task="binary")([0.1, 0.4, 0.3], [0, 0, 1])):
        for key, value in curves.to_dict(["auroc", "brier", "support"]).items():
            close(curves[key], value)
    for read in (CURVES.interval, CURVES.bounds):
        close(torch.stack(read("auroc/a_b")), torch.stack(read("auroc"))[:, 1])
    assert CURVES.best()["threshold/B_PER"] == CURVES.best().threshold[2]


def test_a_class_or_group_goes_by_its_own_name_too():
    for index, name in enumerate(CLASSES):
        close(SCORES[f"recall/{name}"], recall_score(TARGET == index, PREDS == index))
        for number, group in enumerate(GROUPS):
            within = (PREDS[(GROUP == number) & (TARGET == index)] == index).mean()
            close(SCORES[f"group/{group}/recall/{name}"], within)
            close(SCORES.by_group(f"recall/{name}")[number], within)
    close(SCORES["macro/recall"], recall_score(TARGET, PREDS, average="macro"))
    assert list(SCORES.to_dict("recall/B-PER")) == ["recall/B_PER", "accuracy"]
    close(torch.stack(SCORES.interval("gmean/C#")), torch.stack(SCORES.interval("gmean"))[:, 5])
    (line,) = plot_history([SCORES, SCORES], "recall/a/b").axes[0].lines
    close(line.get_ydata(), SCORES.recall[[1, 1]])


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
def test_weighted_kappa_by_name_in_groups_and_with_intervals(weights):
    name = f"{weights}_kappa"

    def kappa(rows, **options):
        return cohen_kappa_score(TARGET[rows], PREDS[rows], weights=weights, **options)

    close(SCORES[name], kappa(slice(None)))
    close(SCORES.by_group(name), [kappa(GROUP == group) for group in range(4)])
    weight = np.linspace(0.1, 3, 400)
    weighted = evaluate(preds=PREDS, target=TARGET, sample_weight=weight)
    close(weighted[name], kappa(slice(None), sample_weight=weight))

    rng = np.random.default_rng(1)
    expected = np.quantile([kappa(rng.integers(400, size=400)) for _ in range(150)], [0.025, 0.975])
    singly = evaluate(preds=PREDS, target=TARGET, group=np.arange(400))
    for resample in ("samples", "groups"):
        close(torch.stack(singly.interval(name, resample=resample)), expected, 0.02)

    reversed_ = evaluate(preds=5 - PREDS, target=TARGET, group=np.arange(400))
    comparison = singly.compare(reversed_, draws=200)
    close(comparison.change(name), singly[name] - reversed_[name])
    assert comparison.p_value(name) < 0.01 < comparison.interval(name)[0]


F_SCORES = pytest.mark.parametrize(("name", "beta"), [("f2", 2), ("f0.5", 0.5)])


@F_SCORES
def test_f2_and_f_half_are_names_of_scores_averages_and_keys(name, beta):
    def expected(rows=slice(None), average=None):
        return fbeta_score(TARGET[rows], PREDS[rows], beta=beta, average=average)

    close(SCORES[name], expected())
    close(reference.scores(SCORES.matrix)[name], expected())
    for average in ("macro", "micro", "weighted"):
        close(SCORES[f"{average}/{name}"], expected(average=average))
    close(SCORES.by_group(name), [expected(GROUP == group) for group in range(4)])
    logged = SCORES.to_dict(name, by_group=True)
    close(logged[f"{name}/B_PER"], expected()[2])
    for key, value in logged.items():
        close(SCORES[key], value)
    assert SCORES.worst(1, by=name)[0][0] == CLASSES[expected().argmin()]
    assert f"{expected()[0]:.3f}" in SCORES.report(name, intervals=True)


@F_SCORES
def test_f2_and_f_half_have_intervals_and_comparisons(name, beta):
    def of(rows):
        matrix = np.bincount(6 * TARGET[rows] + PREDS[rows], minlength=36).reshape(6, 6)
        return reference.scores(matrix, beta=beta)

    rng = np.random.default_rng(1)
    drawn = [of(rng.integers(400, size=400)) for _ in range(300)]
    singly = evaluate(preds=PREDS, target=TARGET, group=np.arange(400))
    for start in ("", "macro/"):
        expected = np.quantile([each[f"{start}fbeta"] for each in drawn], [0.025, 0.975], 0)
        for resample in ("samples", "groups"):
            close(torch.stack(singly.interval(start + name, resample=resample)), expected, 0.04)

    reversed_ = evaluate(preds=5 - PREDS, target=TARGET, group=np.arange(400))
    comparison, macro = singly.compare(reversed_, draws=200), f"macro/{name}"
    close(comparison.change(name), singly.fbeta(beta) - reversed_.fbeta(beta))
    assert comparison.p_value(macro) < 0.01 < comparison.interval(macro)[0]


@F_SCORES
def test_f2_and_f_half_of_entities(name, beta):
    target, preds = [["B-X", "O", "B-X", "B-X", "O"]], [["B-X", "B-X", "O", "O", "O"]]
    scores = evaluate(preds=preds * 4, target=target * 4, task="entities", group=range(4))
    expected = fbeta_score([1, 0, 1, 1], [1, 1, 0, 0], beta=beta)
    for key in (f"{name}/X", f"micro/{name}"):
        close(scores[key], expected)
        low, high = scores.interval(key, resample="groups")
        assert low < expected < high


@F_SCORES
def test_the_best_f2_and_f_half(name, beta):
    own = TARGET > 3
    scores = (np.random.default_rng(2).random(400) * 0.7 + 0.25 * own).round(1)
    best = max(fbeta_score(own, scores > cut, beta=beta) for cut in np.unique(scores)[:-1])
    close(PerClassCurves(task="binary")(scores, own).best(name)[name], best)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: SCORES["recal"], "Did you mean 'recall'"),
        (lambda: SCORES["f1_macro"], "Did you mean 'macro/f1'"),
        (lambda: SCORES["Specifity/cat"], "Did you mean 'specificity'"),
        (lambda: SCORES["group/night/acuracy"], "Did you mean 'accuracy'"),
        (lambda: SCORES["loss"], "^.{,120}$"),
        (lambda: SCORES["recall/cow"], "no class 'cow'"),
        (lambda: SCORES.exclude("C#")["recall/5_C"], "no class"),
        (lambda: SCORES["group/day/recall"], "no group 'day'"),
        (lambda: CURVES["group/0/auroc"], "no groups"),
        (lambda: SCORES["accuracy/macro"], "no score"),
        (lambda: SCORES.worst(by="recall/macro"), "one class or group"),
        (lambda: PerClassMetrics(5, keep_matrix=False).compute()["linear_kappa"], "keep_matrix"),
        (lambda: PerClassMetrics(2, task="multilabel").compute()["linear_kappa"], "multilabel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_name_says_what_is_wrong(call, says):
    with pytest.raises(ValueError, match=says):
        call()


def test_results_can_be_summed():
    assert sum(SCORES.groups).matrix.tolist() == SCORES.matrix.tolist()
    assert sum([CURVES, CURVES]) == CURVES + CURVES
    with pytest.raises(TypeError):
        1 + SCORES


def test_an_index_that_also_names_another_class_is_refused():
    merged = Scores.from_matrix(np.diag([1, 2, 3, 4])).merge_classes({"pet": [1, 2]})
    with pytest.raises(ValueError, match="'0' or 'pet'"):
        merged.exclude(0)
    assert merged.exclude("0").support.tolist() == [5, 4]
    assert merged.exclude("pet").support.tolist() == [1, 4]
    assert merged.select(2).support.tolist() == [4]  # no class is called "2"


def test_a_group_of_curves_by_name():
    scores, own = RNG.random(400).round(2), TARGET > 2
    curves = PerClassCurves(task="binary", group_names=GROUPS)(scores, own, group=GROUP)
    exact = roc_auc_score(own[GROUP == 0], scores[GROUP == 0])
    close(curves["group/night/auroc"], exact)
    close(sum(curves.bounds("group/night/auroc")) / 2, exact)
    close(curves.at(threshold=0.5)["group/night/recall"], (scores[own & (GROUP == 0)] > 0.5).mean())


@pytest.mark.parametrize(("name", "meant"), [("tpr", "recall"), ("macro/TNR", "macro/specificity")])
def test_other_names_of_a_score_point_to_ours(name, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        SCORES[name]


def test_the_best_balanced_accuracy_is_the_best_youden_index():
    scores, target = np.array([0.125, 0.25, 0.5, 0.625, 0.75]), [0, 1, 0, 1, 1]
    curves = PerClassCurves(task="binary")(scores, target)
    with pytest.raises(ValueError, match="'youden'"):
        curves.best("balanced_accuracy")
    chosen = scores > curves.best("youden").threshold.item()
    close(recall_score(target, chosen, average="macro"), 5 / 6)


def test_keys_fit_into_250_characters_and_are_still_names():
    classes, groups = ["c" * 150 + "1", "c" * 150 + "2"], ["g" * 120 + "1", "g" * 120 + "2", "g"]
    metric = PerClassMetrics(class_names=classes, group_names=groups)
    scores = metric([0, 1, 1, 1, 0, 0], [0, 1, 0, 1, 0, 1], group=[0, 0, 1, 1, 2, 2])
    logged = scores.to_dict("recall", by_group=True)
    assert max(map(len, logged)) <= 250
    assert sum("recall/c" in key for key in logged) == 8
    assert {f"recall/{classes[0]}", f"group/g/recall/{classes[1]}"} <= logged.keys()
    close([scores[key] for key in logged], list(logged.values()))


def test_what_a_metric_logged_before_changes_no_later_dict():
    metric = PerClassMetrics(class_names=["a", "b", "c"], group_names=["day", "night"])
    target, group = [0, 1, 2, 2], [0, 0, 1, 1]
    requests = [{}, {"prefix": "val/"}, {"sep": "."}, {"per_class": False}, {"by_group": True}]
    requests += [{"names": "f1"}, {"names": "group/night/recall"}, {"names": "recall/c"}]
    for request in requests:
        for preds in ([0, 1, 2, 2], [1, 1, 0, 2]):
            scores = metric(preds, target, group=group)
            for shown in (scores, scores.exclude("a"), scores.exclude("a"), scores):
                logged = shown.to_dict(**request)
                np.testing.assert_equal(
                    logged, pickle.loads(pickle.dumps(shown)).to_dict(**request)
                )
                logged.clear()


@pytest.mark.parametrize("make", [PerClassMetrics, PerClassCurves])
def test_scores_can_weigh_a_loss_after_they_were_logged(make):
    metric, logits = make(3), torch.eye(3, requires_grad=True)
    metric.update(logits.softmax(1), [0, 1, 1])
    result = metric.compute()
    for key in result.to_dict():
        (result[key] * logits.sum()).backward()
    assert logits.grad is not None
