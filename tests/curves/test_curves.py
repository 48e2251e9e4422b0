"""Worked cases, real models' scores, and what a user reads."""

import json
import pickle

import numpy as np
import pytest
import torch
from sklearn import metrics as sk
from statsmodels.stats.proportion import proportion_confint

from tests.support.helpers import INF, NAN, close
from torch_perclass import Curves, InvalidInputError, PerClassCurves, PerClassMetrics, Scores


def binary(preds, target, device="cpu", **options):
    return PerClassCurves(task="binary", device=device, **options)(preds, target)


def simulated(classes, samples=2000, **options):
    generator = torch.Generator().manual_seed(0)
    target = torch.arange(samples) % classes
    logits = torch.randn(samples, classes, generator=generator)
    logits[range(samples), target] += torch.linspace(3, 1, classes)[target]
    return PerClassCurves(classes, from_logits=True, **options)(logits, target), logits, target


def test_scores_that_other_libraries_cannot_tell_apart(device):
    assert binary(torch.tensor([20.0, 30]), [0, 1], device, from_logits=True).auroc == 1
    assert binary([0.001, 0.002], [0, 1], device).auroc == 1
    metric = PerClassCurves(task="binary", from_logits=True, device=device)
    metric.update([0.9], [0])
    metric.update([1.2], [1])
    assert metric.compute().auroc.shape == ()
    assert metric.compute().auroc == 1
    confident = torch.tensor([[200.0, 0, 0], [150, 0, 0], [0, -INF, 5]])
    assert PerClassCurves(3, from_logits=True, device=device)(confident, [0, 1, 2]).auroc[0] == 1


def test_an_absent_class_is_undefined_and_enters_no_average(device):
    curves = PerClassCurves(3, device=device)([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], [0, 1])
    for name in ("auroc", "average_precision"):
        close(curves[name], [1, 1, NAN])
        assert curves.macro[name] == curves.weighted[name] == 1
    assert curves.worst() == [("0", 1), ("1", 1)]
    assert "Never seen: 2" in str(curves)
    assert "No such point: class 2" in str(curves.at(recall=0.5))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_single_samples(dtype):
    curves = binary(torch.tensor(0.75, dtype=dtype), 1) + binary([[0.25]], [0]) + binary([], [])
    assert (curves.auroc, curves.num_samples) == (1, 2)
    assert PerClassCurves(2)(torch.tensor([0.2, 0.8], dtype=dtype), 1).support.tolist() == [0, 1]


def test_no_positives_and_no_samples(device):
    for curves in (binary([0.2, 0.7], [0, 0], device), PerClassCurves(task="binary").compute()):
        point = curves.best("f1")
        assert all(x.isnan() for x in (point.threshold, point.tp, *point.interval("gmean")))
        assert all(
            x.isnan() for x in (curves.auroc, *curves.bounds("auroc"), *curves.interval("auroc"))
        )
        assert "-" in curves.report(intervals=True)
        for plot in (curves.plot_roc, curves.plot_precision_recall, curves.plot_calibration):
            assert plot().axes
    assert curves.calibration_error().isnan()


def test_many_samples_do_not_overflow(device):
    target = torch.arange(100_000) >= 50_000
    curves = binary(torch.linspace(0, 0.9, 100_000) + 0.1 * target, target, device)
    close(torch.stack([curves.auroc, *curves.interval("auroc")]), [1, 1, 1], 1e-4)


def test_calibration_and_brier(device):
    close(binary([0.95, 1], [1, 0], device).calibration_error(), 0.475, 1e-4)
    curves, logits, target = simulated(4, device=device)
    p, own = logits.softmax(1).double().numpy(), np.eye(4)[target]
    close(curves.brier, [sk.brier_score_loss(own[:, c], p[:, c]) for c in range(4)], 1e-4)

    def error(claimed, found, bins):
        which = np.ceil(claimed * bins).astype(int)
        return np.abs(np.bincount(which, claimed - found)).sum() / len(claimed)

    close(curves.calibration_error(10), error(p.max(1), p.argmax(1) == target.numpy(), 10), 5e-4)
    labels = PerClassCurves(4, task="multilabel", device=device)(p, own)
    close(labels.calibration_error(), error(p.ravel(), own.ravel(), 15), 5e-4)
    close(labels.select(2)["calibration_error"], error(p[:, 2], own[:, 2], 15), 5e-4)


@pytest.mark.parametrize(
    ("name", "auroc", "precision"),
    [("mnist", 0.999931, 0.999408), ("cifar10", 0.996449, 0.977667), ("imdb", 0.958054, 0.955125)],
)
def test_real_scores(data, device, name, auroc, precision):
    preds, target = map(np.load(data / "predictions" / f"{name}.npz").get, ("preds", "target"))
    options = {"task": "binary"} if name == "imdb" else {"num_classes": 10}
    curves = PerClassCurves(device=device, **options)(preds, target)
    own, clipped = target if name == "imdb" else np.eye(10)[target], preds.clip(0, 1)
    close(curves.auroc, sk.roc_auc_score(own, clipped, average=None), 5e-5)
    close(curves.average_precision, sk.average_precision_score(own, clipped, average=None), 1e-3)
    close(curves.macro.auroc, auroc, 5e-5)
    close(curves.macro.average_precision, precision, 1e-3)
    assert "share a bin" not in str(curves)
    if name == "imdb":
        close(curves.at(recall=0.93).specificity, 0.85616, 5e-4)
        for point in (curves.at(recall=0.93), curves.at(threshold=0.99), curves.best("precision")):
            scores = PerClassMetrics(task="binary", threshold=point.threshold)(preds, target)
            assert (scores.tp[1], scores.fp[1]) == (point.tp.item(), point.fp.item())


def test_a_point_has_the_scores_and_intervals_of_its_counts():
    curves, logits, target = simulated(3)
    point = curves.at(recall=[0.9, 0.8, 0.7])
    assert (point.recall >= torch.tensor([0.9, 0.8, 0.7])).all()
    metric = PerClassMetrics(3, task="multilabel", threshold=point.threshold)
    scores = metric(logits.double().softmax(1), torch.eye(3)[target])
    for name in ("tp", "fp", "fn", "tn", "support", "ppv", "f1", "lr_positive"):
        close(getattr(point, name), scores[name])
    close(point.ppv_at_prevalence(0.1), scores.ppv_at_prevalence(0.1))
    close(torch.stack(point.interval("gmean")), torch.stack(scores.interval("gmean")))
    expected = proportion_confint(scores.tn, scores.tn + scores.fp, method="wilson")
    close(torch.stack(point.interval("specificity")), expected)
    close(curves.at(threshold=point.threshold).tp, point.tp)
    close(curves.select([2, 0]).at(recall=[0.7, 0.9]).threshold, point.threshold[[2, 0]])
    assert point.to_rows(intervals=True)[1]["recall_low"] == point.interval("recall")[0][1]
    assert str(pickle.loads(pickle.dumps(point))) == str(point)


def test_logits_too_large_for_a_probability_keep_their_cutoff():
    point = binary([40.0, 50.0], [0, 1], from_logits=True).best()
    assert (point.cutoff, point.threshold.isnan(), point.f1) == (40, True, 1)
    assert "use cutoff" in str(point)
    apart = binary([-1000.0, 1000.0], [0, 1], from_logits=True).best()
    scores = PerClassMetrics(task="binary", from_logits=True, threshold=apart.threshold)
    assert scores([-1000.0, 1000.0], [0, 1]).accuracy == 1


@pytest.mark.filterwarnings("ignore:Many scores share a bin")  # as they do in so few bins
@pytest.mark.parametrize("classes", [3, 1000])
def test_the_report_fits_a_terminal_with_the_worst_first(classes):
    curves, _, _ = simulated(classes, bins=512)
    lines = curves.report(intervals=True).splitlines()
    assert len(lines) < 40
    assert max(map(len, lines)) <= 80
    assert lines[1].split()[0] == curves.worst(1)[0][0] == str(int(curves.auroc.argmin()))
    assert "Bins: 512 per class, fewer than the usual 8,192" in lines
    assert len(curves.to_dict()) == 2 * classes + 2
    assert curves.to_rows(intervals=True)[0].keys() >= {"auroc_low", "average_precision"}
    for plot in (curves.plot_roc, curves.plot_precision_recall):
        assert len(plot().axes[0].get_legend().get_texts()) == min(classes, 10)


def test_names_stay_text():
    names = ["_hidden", r"$\frac{$", "<b>|x"]
    curves = simulated(3, class_names=names)[0]
    figure = curves.plot_roc()
    assert figure._repr_png_()
    assert [
        t.get_text().rpartition(" ")[0] for t in figure.axes[0].get_legend().get_texts()
    ] == names
    assert "<b>|" not in curves._repr_html_() + curves.best()._repr_html_()


def test_parts_and_ignored_classes():
    curves, logits, target = simulated(4)
    close(curves.exclude("0").auroc, curves.auroc[1:])
    close(curves.select([3, 1]).macro.auroc, curves.auroc[[3, 1]].mean())
    assert Curves.from_json(curves.exclude(0).to_json()) == curves.exclude(0) != curves
    ignoring = PerClassCurves(4, from_logits=True, ignore_index=0)(logits, target)
    assert ignoring.micro.auroc == ignoring.exclude(0).micro.auroc
    soft = PerClassCurves(4, from_logits=True)(logits, torch.eye(4)[target])
    assert soft == curves
    close(
        PerClassCurves(4, from_logits=True)(logits.log_softmax(1), target).auroc, curves.auroc, 1e-5
    )


def test_the_bins_are_halved_to_fit():
    def bins(classes, **options):
        return PerClassCurves(classes, device="meta", **options)._options.bins

    assert [bins(c) for c in (2, 1024, 1025, 32_768)] == [8192, 8192, 4096, 256]
    with pytest.raises(ValueError, match="Pass bins=256"):
        bins(32_769)
    assert (bins(32_769, bins=256), bins(2, bins=300), bins(2, bins=300, score_range=(0, 1))) == (
        256,
        512,
        300,
    )


CURVES = binary([0.2, 0.7], [0, 1])
EVEN = binary([0.2, 0.7], [0, 1], score_range=(0, 1))


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: binary([0, 1], [0, 1]), "float scores"),
        (lambda: PerClassCurves(2)([0.0, 1.0], [0, 1]), "no class axis.*task='binary'"),
        (lambda: binary([-0.5, 2], [0, 1]), "from_logits=True.*score_range"),
        (lambda: PerClassCurves(2)([[-0.5, 0.2]], [0]), "probability outside"),
        (lambda: binary([NAN], [0], score_range=(0, 1)), "NaN score"),
        (lambda: binary([0.5], [0], score_range=(1, 0)), "low < high"),
        (lambda: binary([0.5], [0], score_range=(0, 1), from_logits=True), "Leave out one"),
        (lambda: binary([0.5], [0], bins=100), "256 to"),
        (lambda: PerClassCurves(1000, bins=2**20), "limit is 8 GiB. Use fewer bins"),
        (lambda: CURVES.at(), "expected one of"),
        (lambda: CURVES.at(recall=0.9, precision=0.9), "expected one of"),
        (lambda: CURVES.at(recall=95), "from 0 to 1"),
        (lambda: CURVES.at(recall=[0.1, 0.2]), "one per class"),
        (lambda: CURVES.best("accuracy"), "single number"),
        (lambda: CURVES.interval("macro/auroc"), "each class's 'auroc'.*group for each"),
        (lambda: CURVES.bounds("brier"), "no bounds"),
        (lambda: CURVES.select(0), "no class 0"),
        (lambda: binary([0.5], [0], use_weights=True).interval("auroc"), "weights"),
        (lambda: EVEN.brier, "not probabilities"),
        (lambda: EVEN.best().threshold, "Use the point's cutoff"),
        (lambda: simulated(3)[0].best().cutoff, "Use the point's threshold"),
        (lambda: simulated(3)[0].roc(), "3 classes. Name one"),
        (lambda: CURVES + EVEN, "score_range"),
        (lambda: PerClassMetrics(task="binary").merge_state(CURVES), "holds curves"),
        (lambda: Scores.from_json(CURVES.to_json()), "Curves.from_json"),
        (
            lambda: Curves.from_json(Scores.from_matrix([[1, 0], [0, 1]]).to_json()),
            "Scores.from_json",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(call, says):
    with pytest.raises((ValueError, TypeError), match=says):
        call()


@pytest.mark.parametrize("row", [0, 200_000, -1])
def test_a_fault_in_any_chunk_refuses_the_whole_batch(row):
    metric, preds = PerClassCurves(task="binary"), torch.rand(400_000)
    preds[row] = NAN
    with pytest.raises(InvalidInputError, match="NaN"):
        metric.update(preds, preds > 0.5)
    assert metric.compute().num_samples == 0


def test_deferred_faults_keep_the_rest(device):
    metric = PerClassCurves(task="binary", on_invalid="defer", device=device)
    metric.update([0.1, 1.0005, 1.002, -0.0005], [0, 1, 1, 0])
    with pytest.raises(InvalidInputError, match="1 with a probability") as caught:
        metric.compute()
    assert (caught.value.scores.auroc, caught.value.scores.num_samples) == (1, 3)


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_histograms_that_no_samples_could_give_are_refused(task):
    document = json.loads(PerClassCurves(2, task=task)([[0.2, 0.8]], [[0, 1]]).to_json())
    document["groups"][0]["histograms"]["count"][0] = 2
    with pytest.raises(ValueError, match="same samples|more entries"):
        Curves.from_json(json.dumps(document))
