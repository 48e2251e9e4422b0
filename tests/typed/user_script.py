"""A user's script that mypy and pyright must accept, and that runs.

test_user_script.py fails until it uses every public name. To add one, call it in the function for
its result, and wrap the call in `assert_type` so that it cannot be `Any`.
"""

import tempfile
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset
from typing_extensions import assert_type

from torch_perclass import (
    AmbiguousInputWarning,
    Comparison,
    Curves,
    EntityMistake,
    Gate,
    InvalidInputError,
    Leaderboard,
    OperatingPoint,
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    Samples,
    Scores,
    Slices,
    __version__,
    compare,
    entity_mistakes,
    evaluate,
    leaderboard,
    padding_mask,
    plot_history,
    reference,
    sample_index,
    validate,
    write_page,
)

Bounds = tuple[Tensor, Tensor]
Rows = list[dict[str, Any]]

NAMES = ["cat", "dog", "eel"]
TARGET = torch.arange(60) % 3
HOT = torch.eye(3)[TARGET]
LOGITS = torch.arange(180.0).square().sin().view(60, 3) + HOT
GROUP = np.arange(60) // 5


def some_scores() -> Scores:
    return PerClassMetrics(class_names=NAMES, num_groups=12)(LOGITS, TARGET, group=GROUP)


def some_curves() -> Curves:
    metric = PerClassCurves(class_names=NAMES, from_logits=True, num_groups=12, bins=2048)
    return metric(LOGITS, TARGET, group=GROUP)


def count_batches() -> None:
    loader = DataLoader(TensorDataset(LOGITS, TARGET), batch_size=16)
    metric, curves = PerClassMetrics(3), PerClassCurves(3, from_logits=True)
    samples = PerClassSamples(3, num_samples=60)
    for step, (logits, target) in enumerate(loader):
        metric.update(logits, target, mask=assert_type(padding_mask(loader, step), Tensor))
        curves.update(logits, target)
        samples.update(logits, target, index=assert_type(sample_index(loader, step), Tensor))
    assert_type(metric.compute(), Scores)
    assert_type(curves.compute(sync=False), Curves)
    assert_type(samples.compute(), Samples)
    assert_type(metric.clone().persistent().merge_state(metric).to("cpu"), PerClassMetrics)
    assert_type(curves.clone().persistent().merge_state(curves.compute()), PerClassCurves)
    assert_type(samples.clone().persistent().merge_state(samples), PerClassSamples)
    assert_type(metric(LOGITS, TARGET), Scores)
    assert_type(curves(LOGITS, TARGET, mask=TARGET >= 0), Curves)
    assert_type(samples(LOGITS, TARGET, index=range(60)), Samples)
    for each in (metric, curves, samples):
        assert_type(each.device, torch.device)
        assert_type(each.num_classes, int)
        each.reset()


def pass_inputs_of_every_kind() -> None:
    for threshold in (np.full(3, 0.5), torch.full((3,), 0.5), [0.25, 0.5, 0.75], np.float32(0.5)):
        PerClassMetrics(3, task="multilabel", threshold=threshold)
    PerClassMetrics(labels=["a", "b"], task="binary", threshold=np.array(0.5))
    PerClassMetrics(class_names=["a", "b"], task="multilabel", threshold={"a": 0.4, "b": 0.7})
    PerClassSamples(task="binary", num_samples=2, threshold=torch.tensor(0.5))
    PerClassMetrics(labels=np.array([-1, 1]), class_names={0: "no", 1: "yes"}, device="cpu")
    evaluate(preds=LOGITS.sigmoid(), target=HOT, task="multilabel", threshold=np.full(3, 0.5))
    evaluate(preds=["a", None], target=["a", "b"], on_invalid="skip")
    evaluate(preds=[0, None], target=np.array([0, 1]), on_invalid="skip", group=["x", "y"])
    evaluate(preds=[["B-X"], ["O", "O"]], target=[["B-X"], ["O", "B-X"]], task="entities")
    scores = some_scores()
    scores.select(scores.support > 0).exclude(scores.support.numpy() == 0)
    scores.select(np.array([0, 2])).select(np.int64(2)).select(["eel"])
    scores.select(scores.recall.argmin())
    scores.select_groups(scores.by_group("accuracy") > 0)
    scores.most_confused(true=scores.support > 0, predicted=np.array([0, 1]))
    scores.merge_classes({"pet": np.array([0, 1])})
    scores.ppv_at_prevalence(np.full(3, 0.1))
    PerClassSamples(2, num_samples=2, on_invalid="skip")([0, 1], [0, 1]).scores(["x", None])


def handle_faults() -> None:
    try:
        evaluate(preds=[0, 5], target=[0, 1], num_classes=2, on_invalid="defer")
    except InvalidInputError as error:
        assert_type(error.scores, Scores | Curves | Samples | None)
    category: type[Warning] = AmbiguousInputWarning
    version: str = __version__
    print(category, version)


def read_what_all_results_share() -> None:
    samples = PerClassSamples(class_names=NAMES, num_samples=60)(LOGITS, TARGET)
    for result in (some_scores(), some_curves(), samples):
        assert_type(result.class_names, tuple[str, ...])
        for count in (result.num_samples, result.num_ignored, result.num_invalid):
            assert_type(count, Tensor)
        assert_type(result.select([0, 1]).exclude("cat").to("cpu").to_json(compact=True), str)
        assert_type(result.report(format="markdown"), str)
        assert_type(result.to_rows(escape_formulas=True), Rows)
        assert_type(result.to_csv(), str)
    for grouped in (some_scores(), some_curves()):
        assert_type(grouped.group_names, tuple[str, ...])
        assert_type(grouped.by_group("support"), Tensor)
        assert_type(grouped.select_groups([0, 1]).merge_groups({0: "a", 1: "a"}).support, Tensor)
        assert_type(grouped.to_dict(prefix="val/"), dict[str, float])
        assert_type(grouped.worst(2), list[tuple[str, float]])


def read_each_score() -> None:
    scores, point = some_scores(), some_curves().at(recall=np.full(3, 0.5))
    for each in (scores, scores.macro, scores.micro, scores.weighted, point):
        values = (
            *(each.precision, each.ppv, each.npv, each.recall, each.sensitivity, each.specificity),
            *(each.f1, each.dice, each.iou, each.jaccard, each.fnr, each.fpr, each.gmean),
            *(each.informedness, each.youden, each.f2, each.lr_negative, each.lr_positive),
            *(each.binary_accuracy, each.fbeta(2), each["f1"]),
            *(each.ppv_at_prevalence(0.1), each.npv_at_prevalence(torch.tensor(0.1))),
        )
        for value in values:
            assert_type(value, Tensor)
    for counted in (scores, point):
        for count in (counted.tp, counted.fp, counted.fn, counted.tn, counted.support):
            assert_type(count, Tensor)
        assert_type(counted.interval("recall", 0.9, resample="groups"), Bounds)


def read_scores() -> None:
    scores = Scores.from_json(some_scores().to_json())
    for value in (scores.accuracy, scores.balanced_accuracy, scores.kappa, scores.mcc):
        assert_type(value, Tensor)
    for value in (scores.matrix, scores.normalized("pred"), scores.weighted_kappa("linear")):
        assert_type(value, Tensor)
    assert_type(scores.groups[0] + scores.groups["1"], Scores)
    assert_type(scores.merge_classes({"pet": ["cat", "dog"]}), Scores)
    assert_type(scores == Scores.from_matrix([[3, 1], [0, 4]]), bool)
    assert_type(scores.most_confused(2), list[tuple[str, str, float]])
    assert_type(scores.plot(), Figure)
    assert_type(scores.plot_matrix(), Figure)
    assert_type(plot_history([scores, scores]), Figure)


def read_curves() -> None:
    curves = Curves.from_json(some_curves().to_json())
    for each in (curves, curves.macro, curves.micro, curves.weighted):
        for value in (each.auroc, each.average_precision, each["auroc"]):
            assert_type(value, Tensor)
    for value in (curves.brier, curves.calibration_error(), *curves.roc("cat")):
        assert_type(value, Tensor)
    assert_type(curves.precision_recall(0), tuple[Tensor, Tensor, Tensor])
    assert_type(curves.bounds("auroc"), Bounds)
    assert_type(curves.interval("auroc", method="delong", resample="samples"), Bounds)
    assert_type(curves.groups[0] + curves.groups[1], Curves)
    assert_type(curves == curves.select(0), bool)
    for figure in (curves.plot_roc(), curves.plot_precision_recall(), curves.plot_calibration()):
        assert_type(figure, Figure)

    sure = curves.at(sensitivity=0.5, confidence=0.9, resample="samples")
    assert_type(curves.plot_roc(point=sure), Figure)
    assert_type(curves.cheapest(fp=1, fn={"cat": 10, "dog": 2, "eel": 1}).threshold, Tensor)
    point = assert_type(curves.best("f1"), OperatingPoint)
    assert_type(PerClassCurves(task="binary")([0.25, 0.75], [0, 1]).best().cutoff, Tensor)
    for value in (point.threshold, point.by_group("recall")):
        assert_type(value, Tensor)
    assert_type(point.class_names + point.group_names, tuple[str, ...])
    assert_type(point.report() + point.to_csv(), str)
    assert_type(point.to_rows(), Rows)


def read_samples() -> None:
    metric = PerClassSamples(class_names=NAMES, num_samples=60)
    old, new = metric(-LOGITS, TARGET), Samples.from_json(metric(LOGITS, TARGET).to_json())
    for mistake in new.mistakes(true=new.scores().support > 0, since=old):
        assert_type(mistake, Samples.Mistake)
        assert_type(mistake.margin, float | None)
    assert_type(new.num_missing + new.num_repeated, Tensor)
    assert_type(new + PerClassSamples(class_names=NAMES, num_samples=60).compute(), Samples)
    assert_type(new == old, bool)
    assert_type(new.most_confused(2), list[tuple[str, str, float]])
    assert_type(new.scores(group=GROUP), Scores)
    assert_type(new.compare(old, group=GROUP), Comparison)
    assert_type(new.plot(torch.rand(60, 1, 4, 4), k=2), Figure)


def read_entities() -> None:
    for mistake in entity_mistakes(preds=[["B-X", "O"]], target=[["O", "O"]], tokens=[["a", "b"]]):
        assert_type(mistake, EntityMistake)
        assert_type(mistake.text, str | None)


def compare_models() -> None:
    assert_type(some_scores().compare(some_scores(), level=0.9), Comparison)
    assert_type(some_curves().compare(some_curves()), Comparison)
    compare(preds=LOGITS, baseline=-LOGITS, target=TARGET, curves=True, from_logits=True, bins=256)
    comparison = compare(preds=LOGITS, baseline=-LOGITS, target=TARGET, class_names=NAMES)
    assert_type(comparison, Comparison)
    assert_type(comparison.class_names, tuple[str, ...])
    assert_type(comparison.change("f1"), Tensor)
    assert_type(comparison.p_value("accuracy"), Tensor)
    assert_type(comparison.interval("recall"), Bounds)
    assert_type(comparison.regressed() + comparison.improved("recall"), list[str])
    assert_type(comparison.report() + comparison.to_csv(), str)
    assert_type(comparison == comparison.select(0), bool)
    assert_type(comparison.to_rows(), Rows)
    assert_type(comparison.plot(), Figure)
    assert_type(comparison.gained("recall") - comparison.lost("recall"), Tensor)
    assert_type(comparison.select([0, 1]).exclude("cat"), Comparison)

    gate = assert_type(comparison.gate("recall", tolerance={"cat": 0.02}), Gate)
    assert_type(gate.verdict, Literal["pass", "fail", "undecided"])
    assert_type(gate.failed + gate.undecided, list[Any])
    assert_type(gate.report(format="latex") + gate.to_csv(), str)
    assert_type(gate.to_rows(), Rows)


def slice_the_data() -> None:
    site, by_group = np.where(GROUP < 6, "Oslo", "Lima"), {n: "ab"[n % 2] for n in range(12)}
    samples = PerClassSamples(class_names=NAMES, num_samples=60)(LOGITS, TARGET)
    assert_type(evaluate(preds=LOGITS, target=TARGET, slice_by={"site": site}), Slices[Scores])
    assert_type(samples.scores(GROUP, slice_by=site), Slices[Scores])
    assert_type(samples.compare(samples, slice_by=site), Slices[Comparison])
    assert_type(some_curves().slice_by(by_group)["a"], Curves)

    slices = assert_type(some_scores().slice_by(by_group), Slices[Scores])
    assert_type(slices.overall, Scores)
    assert_type(slices.select([0, 1]).exclude("cat"), Slices[Scores])
    assert_type(slices == slices.select(0), bool)
    assert_type(slices.worst(1, by="recall/cat"), list[tuple[Any, float]])
    assert_type(slices.report(["accuracy", "macro/f1"], intervals=0.9) + slices.to_csv(), str)
    assert_type(slices.to_rows(), Rows)
    assert_type(slices.plot(), Figure)
    assert_type(slices.compare(slices), Slices[Comparison])

    compared = compare(preds=LOGITS, baseline=-LOGITS, target=TARGET, slice_by=site)
    assert_type(compared["Oslo"], Comparison)
    assert_type(compared.regressed() + compared.improved("accuracy"), list[Any])
    assert_type(compared.gate("accuracy", tolerance=0.02), Gate)


def finish_the_job() -> None:
    assert_type(some_scores().hardest(3, by="recall"), list[tuple[Any, float]])
    assert_type(some_scores().gate("recall", at_least={"cat": 0.8}), Gate)
    curves = evaluate(preds=LOGITS, target=TARGET, curves=True, from_logits=True, bins=256)
    assert_type(assert_type(curves, Curves).gate(at_least=0.8), Gate)
    sites = evaluate(preds=LOGITS.softmax(1), target=TARGET, curves=True, slice_by=GROUP % 2)
    assert_type(assert_type(sites, Slices[Curves]).gate(at_least=0.8), Gate)
    assert_type(plot_history(sites, "auroc"), Figure)

    board = assert_type(leaderboard(preds={"a": LOGITS, "b": -LOGITS}, target=TARGET), Leaderboard)
    assert_type(list(board) + board.contenders + board.beaten_by("b"), list[str])
    assert_type(board["a", "b"], Comparison)
    assert_type(board.report() + board.to_csv(), str)
    assert_type(board.to_rows(), Rows)
    assert_type(board.plot(), Figure)
    assert_type(leaderboard({1: some_scores(), 2: some_scores()}, by="accuracy"), Leaderboard)


def check_against_the_reference() -> None:
    reference.scores(reference.confusion_matrix(LOGITS, TARGET, 3))["macro/f1"].item()
    reference.entity_matrix([["B-X"]], [["O"]], ["X"]).sum()
    assert_type(reference.auroc(LOGITS[:, 0], TARGET == 0), float)
    assert_type(reference.average_precision(LOGITS[:, 0], TARGET == 0), float)
    assert_type(reference.exact_match(LOGITS.sigmoid(), HOT), float)
    assert_type(reference.mcnemar([0], [6]), list[float])
    assert_type(reference.tango_interval(0, 8, 50), tuple[float, float])
    assert_type(reference.mistakes(LOGITS, TARGET, 3), list[tuple[int, int, int, float | None]])


def validate_a_model() -> None:
    model, loader = torch.nn.Identity(), DataLoader(TensorDataset(LOGITS, TARGET), 4)
    hard, soft = PerClassMetrics(3), PerClassCurves(3, from_logits=True)
    assert_type(validate(model, loader, hard), Scores)
    assert_type(validate(model, loader, soft, step=tuple, device="cpu", progress=False), Curves)
    assert_type(validate(model, loader, [hard, soft], sync=False), list[Any])
    grouped = {"hard": PerClassMetrics(3, num_groups=3)}
    assert_type(validate(model, loader, grouped, group=TARGET), dict[str, Any])


def write_a_page() -> None:
    samples = PerClassSamples(3, num_samples=len(TARGET))(LOGITS, TARGET)
    results = samples.scores(slice_by=TARGET), samples.compare(samples).gate(tolerance=0.1)
    with tempfile.TemporaryDirectory() as folder:
        assert_type(write_page(f"{folder}/page.html", samples, *results, since=samples), Path)


def use_frameworks() -> None:
    from torch_perclass.integrations.lightning import PerClassCallback
    from torch_perclass.integrations.torchmetrics import TorchMetric
    from torch_perclass.integrations.transformers import ComputeMetrics

    PerClassCallback({"hard": PerClassMetrics(3), "soft": PerClassCurves(3)}, exclude=0)
    compute_metrics = ComputeMetrics(3, curves=True, bins=256, class_names=NAMES)
    assert_type(compute_metrics.scores, Scores | None)
    metric = TorchMetric(PerClassMetrics(3), "macro/f1", exclude=np.array([0]))
    assert_type(metric(LOGITS, TARGET), Tensor)
    metric.update(LOGITS, TARGET)
    assert_type(metric.compute(), Tensor)
