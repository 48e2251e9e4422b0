"""Following each message about Trainers, loaders and checkpoints leads to the right number."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection
from transformers import EvalPrediction

from tests.advice.following import advice, follow
from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples, sample_index
from torch_perclass.integrations.torchmetrics import TorchMetric
from torch_perclass.integrations.transformers import ComputeMetrics

SCORES, TARGET = np.eye(3)[[0, 1, 1, 2]] * 0.7 + 0.1, np.array([0, 1, 2, 2])
PERFECT = np.eye(3)[TARGET]
INDEXED = TensorDataset(torch.tensor(SCORES), torch.tensor(TARGET), torch.arange(4))
SAMPLES = PerClassSamples(3, num_samples=4)(SCORES, TARGET)


def logged(outputs, labels, key="accuracy", **options):
    return ComputeMetrics(3, **options)(EvalPrediction(outputs, labels))[key]


def wrong_sample(loader, from_loader):
    metric = PerClassSamples(3, num_samples=4)
    for step, (scores, target, own) in enumerate(loader):
        metric.update(scores, target, index=sample_index(loader, step) if from_loader else own)
    return metric.compute().mistakes()[0].index


def resumed(**options):
    saved, metric = PerClassMetrics(3, top_k=2).persistent(), PerClassMetrics(3, **options)
    saved.update(SCORES, TARGET)
    metric.load_state_dict(saved.state_dict())
    return metric.compute().num_samples


def loaded_in_half_precision(keep_counts):
    model = torch.nn.ModuleDict({"layer": torch.nn.Linear(1, 1), "metric": PerClassMetrics(3)})
    model.metric.persistent().update(SCORES, TARGET)
    state = {key: value.half() for key, value in model.state_dict().items()}
    state["layer.bias"].fill_(2)
    if not keep_counts:
        del state["metric._state"]
    model.load_state_dict(state)
    return model.layer.bias.item()


def collected(compute_groups):
    members = {name: TorchMetric(PerClassMetrics(3), name) for name in ("accuracy", "micro/f1")}
    collection = MetricCollection(members, compute_groups=compute_groups)
    collection.update(SCORES, TARGET)
    return collection.compute()["micro/f1"]


def binary_f1(*name, **options):
    return TorchMetric(PerClassMetrics(task="binary", **options), *name)([0, 0, 0, 1], [0, 0, 1, 1])


def images_drawn(data):
    return sum(len(axes.images) for axes in SAMPLES.plot(data).axes)


ADVICE = [
    advice(
        lambda: logged((SCORES, PERFECT), (TARGET, TARGET)),
        ("Pass output=0", lambda: logged((SCORES, PERFECT), (TARGET, TARGET), output=0), 0.75),
    ),
    advice(
        lambda: logged((np.zeros(1), SCORES), TARGET),
        ("Pass output=1", lambda: logged((np.zeros(1), SCORES), TARGET, output=1), 0.75),
    ),
    advice(
        lambda: logged((SCORES, PERFECT), TARGET),
        ("or another index", lambda: logged((SCORES, PERFECT), TARGET, output=1), 1),
    ),
    advice(
        lambda: logged(SCORES, TARGET, curves=True),
        (
            "from_logits=False",
            lambda: logged(SCORES, TARGET, "auroc/2", curves=True, from_logits=False),
            0.75,
        ),
    ),
    advice(
        lambda: logged(SCORES, np.array([0, 1, 255, -100])),
        ("replace it with", lambda: logged(SCORES, np.array([0, 1, -100, -100])), 1),
    ),
    advice(
        lambda: logged(SCORES[None], TARGET[None, :3]),
        (
            "logits[:, -labels.shape[1]:]",
            lambda: logged(SCORES[None][:, -3:], TARGET[None, 1:], shift=False),
            2 / 3,
        ),
    ),
    advice(
        lambda: logged(TARGET[None], TARGET[None, 1:], shift=True),
        ("prompt tuning", lambda: logged(np.array([[2, 2, 0]]), TARGET[None, 1:], shift=True), 1),
        (
            "predict_with_generate=False",
            lambda: logged(PERFECT[None], TARGET[None], shift=False),
            1,
        ),
    ),
    advice(
        lambda: logged(PERFECT[None], TARGET[None]),
        ("shift=False", lambda: logged(PERFECT[None], TARGET[None], shift=False), 1),
        ("shift=True", lambda: logged(np.roll(PERFECT, -1, 0)[None], TARGET[None], shift=True), 1),
    ),
    advice(
        lambda: binary_f1(),
        ("'f1/1'", lambda: binary_f1("f1/1"), 2 / 3),
        ("'macro/f1'", lambda: binary_f1("macro/f1"), (2 / 3 + 4 / 5) / 2),
    ),
    advice(
        lambda: binary_f1(class_names=["ham", "spam"]),
        ("'f1/spam'", lambda: binary_f1("f1/spam", class_names=["ham", "spam"]), 2 / 3),
    ),
    advice(
        lambda: TorchMetric(PerClassCurves(task="binary")),
        (
            "'auroc'",
            lambda: TorchMetric(PerClassCurves(task="binary"), "auroc")([0.2, 0.7], [0, 1]),
            1,
        ),
    ),
    advice(
        lambda: ComputeMetrics(3, num_samples=4),
        ("Call PerClassSamples", lambda: SAMPLES.mistakes()[0].index, 2),
    ),
    advice(
        lambda: TorchMetric(PerClassSamples(3, num_samples=4), "accuracy"),
        (
            "Wrap a PerClassMetrics",
            lambda: TorchMetric(PerClassMetrics(3), "accuracy")(SCORES, TARGET),
            0.75,
        ),
    ),
    advice(
        lambda: wrong_sample(DataLoader(INDEXED, 3, shuffle=True), from_loader=True),
        ("without shuffling", lambda: wrong_sample(DataLoader(INDEXED, 3), from_loader=True), 2),
        (
            "return the index",
            lambda: wrong_sample(DataLoader(INDEXED, 3, shuffle=True), from_loader=False),
            2,
        ),
    ),
    advice(
        lambda: loaded_in_half_precision(keep_counts=True),
        ("delete the entry", lambda: loaded_in_half_precision(keep_counts=False), 2),
    ),
    advice(resumed, ("Use the same ones", lambda: resumed(top_k=2), 4)),
    advice(
        lambda: images_drawn(torch.zeros(9, 5, 5)),
        ("the data set that was counted", lambda: images_drawn(torch.zeros(4, 5, 5)), 1),
    ),
    advice(
        lambda: images_drawn([(torch.zeros(5, 5), 0)] * 4),
        ("the images alone", lambda: images_drawn([torch.zeros(5, 5)] * 4), 1),
        ("a dict by index", lambda: images_drawn({2: torch.zeros(5, 5)}), 1),
    ),
    advice(
        lambda: images_drawn({"image": [torch.zeros(5, 5)] * 4}),
        ("the column of images", lambda: images_drawn([torch.zeros(5, 5)] * 4), 1),
    ),
    advice(
        lambda: images_drawn(["text"] * 4),
        ("a tuple that starts", lambda: images_drawn([(torch.zeros(5, 5), t) for t in TARGET]), 1),
        ("the indices that mistakes() gives", lambda: SAMPLES.mistakes()[0].index, 2),
    ),
    advice(
        lambda: logged(SCORES, TARGET, use_weights=True),
        ("Leave it out", lambda: logged(SCORES, TARGET), 0.75),
    ),
    advice(
        lambda: collected([["accuracy", "micro/f1"]]),
        ("out of compute_groups", lambda: collected(True), 0.75),
    ),
]


@pytest.mark.parametrize(("wrong", "steps"), ADVICE)
def test_advice(wrong, steps):
    follow(wrong, steps)
