"""What release 0.2 stored beside its metrics and results. Never write tests/stored again."""

import pickle

import pytest
import torch

from tests.storage.stored_inputs import GROUP, LOGITS, NAMES, TARGET
from tests.support.facts import assert_same, facts
from tests.support.helpers import ROOT, close
from torch_perclass import (
    AmbiguousInputWarning,
    Curves,
    InvalidInputError,
    PerClassCurves,
    PerClassMetrics,
    Scores,
)

STORED = ROOT / "tests" / "stored"
FEW_BINS = pytest.mark.filterwarnings("ignore:Many scores share a bin")


def scores(logits=LOGITS):
    return PerClassMetrics(class_names=NAMES, num_groups=16)(logits, TARGET, group=GROUP)


def curves():
    return PerClassCurves(class_names=NAMES, from_logits=True, bins=256)(LOGITS, TARGET)


def binary_metric():
    return PerClassCurves(task="binary", bins=256)


def binary():
    return binary_metric()([0, 0.125, 0.5, 0.25, 0.75, 1], [0, 0, 0, 1, 1, 1])


@pytest.fixture(params=["as released", "saved again"])
def stored(request):
    def load(name):
        thing = pickle.loads((STORED / f"{name}-v2.pickle").read_bytes())
        return thing if request.param == "as released" else pickle.loads(pickle.dumps(thing))

    return load


def test_compact_scores_and_binary_curves():
    assert Scores.from_json((STORED / "compact-v2.json").read_bytes()) == scores().select([2, 0])
    assert Curves.from_json((STORED / "binary-v2.json").read_bytes()) == binary()
    metric = binary_metric()
    metric.load_state_dict(torch.load(STORED / "binary-v2.pt", weights_only=True))
    assert metric.compute() == binary()


def test_averages_groups_and_merged_classes(stored):
    parts = stored("parts")
    close(parts["average"].f1, scores().exclude(0).weighted.f1)
    close(parts["curves average"].auroc, curves().micro.auroc)
    assert list(parts["groups"]) == list(scores().groups)
    assert parts["merged"] == scores().merge_classes({"pet": [0, 1]})


def test_operating_points(stored):
    expected = [
        binary().at(specificity=1),
        binary().at(threshold=0.5),
        curves().at(precision=[0.5, 0.6, 0.7]),
        curves().best("informedness"),
    ]
    for opened, point in zip(stored("points"), expected, strict=True):
        for name in ("threshold", "tp", "fp"):
            close(opened[name], point[name])


def test_a_comparison_keeps_its_counts_and_level(stored):
    assert_same(facts(stored("comparison")), facts(scores().compare(scores(-LOGITS))))
    assert "90%" in stored("comparison").report()


def test_errors_and_warnings(stored):
    error, warning, *_ = stored("functions")
    assert (type(error), error.scores.num_invalid) == (InvalidInputError, 1)
    assert type(warning) is AmbiguousInputWarning


def test_a_torch_metric_in_the_middle_of_an_epoch(stored):
    from torch_perclass.integrations.torchmetrics import TorchMetric

    metric = stored("torchmetric")
    close(metric.compute(), curves().macro.auroc)
    metric.update(LOGITS, TARGET)
    assert metric.result() == curves() + curves()

    fresh = TorchMetric(PerClassMetrics(class_names=NAMES, num_groups=16))
    fresh.load_state_dict(torch.load(STORED / "torchmetric-v2.pt", weights_only=True))
    assert fresh.result() == scores()


@FEW_BINS
def test_a_callback_with_two_heads_and_a_history(stored, tmp_path):
    from tests.integrations.framework_cases import lightning_parts

    callback = stored("callback")
    assert callback.history["val/soft"] == [curves().exclude(0)]
    pl, Echo, settings = lightning_parts("lightning.pytorch", 1, tmp_path)
    loader = torch.utils.data.DataLoader(list(zip(LOGITS, TARGET, strict=True)), 16)
    trainer = pl.Trainer(callbacks=[callback], logger=False, **settings)
    (logged,) = trainer.validate(Echo(), loader, verbose=False)
    close(logged["val/hard/macro/recall"], scores().exclude(0).macro.recall, 1e-6)
    assert callback.history["val/soft"] == [curves().exclude(0)] * 2


@FEW_BINS
def test_compute_metrics_with_curves_in_the_middle_of_an_evaluation(stored):
    from transformers import EvalPrediction

    metrics = stored("compute-metrics")
    close(metrics.curves.auroc, curves().exclude(0).auroc)
    logged = metrics(EvalPrediction(LOGITS, TARGET))
    close(logged["macro/auroc"], curves().exclude(0).macro.auroc)
    assert metrics.scores.num_samples == metrics.curves.num_samples == 96
