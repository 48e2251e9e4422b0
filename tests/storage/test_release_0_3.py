"""What release 0.3 stored in format 3. Never write tests/stored again."""

import json
import pickle

import numpy as np
import pytest
import torch

from tests.storage.stored_inputs import GROUP, LOGITS, NAMES, TARGET
from tests.support.helpers import ROOT, close
from torch_perclass import (
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    Samples,
    compare,
    reference,
)

# The stored data have missing samples, malformed tags and few bins on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")

STORED = ROOT / "tests" / "stored"
TAGS = ["O", "B-X", "I-X"]
SENTENCES = {"preds": [[1, 2, 0, 2], [1, 0, 1, 1]], "target": [[1, 2, 0, 2], [1, 2, 0, -100]]}
ENTITIES = {"task": "entities", "class_names": TAGS, "ignore_index": -100}
# By name, an empty metric and its batch.
KINDS = {
    "samples": (
        PerClassSamples(class_names=NAMES, num_samples=48),
        {"preds": LOGITS, "target": TARGET},
    ),
    # A tie, an infinite margin, a repeat, an ignored and an invalid target, and a bad index.
    "odd-samples": (
        PerClassSamples(
            task="binary", num_samples=6, from_logits=True, ignore_index=9, on_invalid="skip"
        ),
        {
            "preds": [0, np.inf, np.inf, 1, 1, 1, 2],
            "target": [1, 0, 0, 9, 5, 1, 1],
            "index": [0, 1, 1, 2, 3, 6, 5],
        },
    ),
    "grouped-curves": (
        PerClassCurves(class_names=NAMES, from_logits=True, bins=256, group_names=["x", "y"]),
        {"preds": LOGITS, "target": TARGET, "group": GROUP % 2},
    ),
    "entities": (PerClassMetrics(**ENTITIES), SENTENCES),
    "strict-entities": (
        PerClassMetrics(**ENTITIES, scheme="IOB2", num_groups=2),
        SENTENCES | {"group": [1, 0]},
    ),
}


def result(kind):
    metric, batch = KINDS[kind]
    return metric.clone()(**batch)


def sparse_results():
    return [
        PerClassMetrics(1000)([0, 999], [0, 5]),
        PerClassMetrics(1000, use_weights=True)([0, 999], [0, 5], sample_weight=[0.5, 2]),
        PerClassCurves(class_names=NAMES, from_logits=True, num_groups=16)(
            LOGITS, TARGET, group=GROUP
        ),
        PerClassSamples(3, num_samples=10**5)(LOGITS, TARGET, index=np.arange(48) * 2000),
    ]


def comparisons():
    arrays = {"preds": LOGITS, "baseline": -LOGITS, "target": TARGET, "class_names": NAMES}
    binary = {"preds": LOGITS[:, 0], "baseline": LOGITS[:, 1], "target": TARGET == 0}
    old = KINDS["samples"][0].clone()(-LOGITS, TARGET)
    return [
        compare(**arrays, level=0.9),
        compare(**binary, group=GROUP, curves=True, task="binary", from_logits=True),
        result("samples").compare(old),
        result("samples").compare(old, group=GROUP),
    ]


def narrowed_results():
    entities, curves = result("strict-entities"), result("grouped-curves")
    scores = result("samples").scores(group=GROUP)
    return [
        entities.select("X"),
        entities.select_groups([1]),
        entities.groups[0],
        curves.exclude(0).merge_groups({"x": "both", "y": "both"}),
        scores.merge_groups({group: f"site {group % 2}" for group in range(16)}).select([2, 0]),
        scores.merge_classes({"pet": [0, 1]}).select_groups([3, 1]),
        result("samples").select("cat"),
    ]


def points():
    curves = result("grouped-curves")
    return [
        curves.best("precision", recall=0.5),
        curves.best("recall", specificity=[0.5, 0.75, 0.9]),
        curves.exclude(0).at(sensitivity=0.75),
    ]


def wrappers():
    """Each in the middle of an evaluation."""
    from transformers import EvalPrediction

    from torch_perclass.integrations.torchmetrics import TorchMetric
    from torch_perclass.integrations.transformers import ComputeMetrics

    metric = TorchMetric(PerClassMetrics(class_names=NAMES), "macro/recall", exclude="cat")
    metric.update(LOGITS, TARGET)
    compute_metrics = ComputeMetrics(task="entities", class_names=TAGS, shift=False)
    compute_metrics(EvalPrediction(*map(np.array, SENTENCES.values())), compute_result=False)
    return metric, compute_metrics


@pytest.fixture(params=["as released", "saved again"])
def stored(request):
    def load(name):
        thing = pickle.loads((STORED / f"{name}-v3.pickle").read_bytes())
        return thing if request.param == "as released" else pickle.loads(pickle.dumps(thing))

    return load


def from_json(kind):
    return type(result(kind)).from_json((STORED / f"{kind}-v3.json").read_bytes())


@pytest.mark.parametrize("kind", KINDS)
def test_version_3_opens_whole(stored, kind):
    (empty, batch), expected = KINDS[kind], result(kind)
    assert json.loads((STORED / f"{kind}-v3.json").read_bytes())["version"] == 3
    assert from_json(kind) == expected

    metric = empty.clone()
    metric.load_state_dict(torch.load(STORED / f"{kind}-v3.pt", weights_only=True))

    pickled, opened = stored(kind)
    assert opened == expected
    for resumed in (metric, pickled):
        assert resumed.compute() == expected
        if kind == "samples":  # a second pass over the same samples is refused
            resumed.reset()
        resumed.update(**batch)
        assert resumed.compute() == expected + expected


def test_stored_records_keep_their_meaning():
    wrong = reference.mistakes(LOGITS, TARGET, 3)
    named = [(index, NAMES[true], NAMES[pred], margin) for index, true, pred, margin in wrong]
    assert from_json("samples").mistakes(None) == named
    odd = from_json("odd-samples")
    assert odd.mistakes() == [(1, "0", "1", np.inf), (0, "1", "0", 0)]
    counts = odd.num_samples, odd.num_ignored, odd.num_invalid, odd.num_missing, odd.num_repeated
    assert counts == (3, 1, 2, 1, 1)
    compact = Samples.from_json((STORED / "compact-samples-v3.json").read_bytes())
    assert compact == result("samples").exclude(0)


@pytest.mark.parametrize(("kind", "scheme"), [("entities", None), ("strict-entities", "IOB2")])
def test_stored_entities_keep_their_meaning(kind, scheme):
    preds, target = (
        [[TAGS[i] for i in x[0]], [TAGS[i] for i in x[1][:3]]] for x in SENTENCES.values()
    )
    close(from_json(kind).matrix, reference.entity_matrix(preds, target, ["X"], scheme=scheme))


def test_pickles_of_the_filled_cells(stored):
    assert stored("sparse") == sparse_results()
    assert (STORED / "sparse-v3.pickle").stat().st_size < 20_000


def test_comparisons_keep_their_changes_and_level(stored):
    opened, expected = stored("comparisons"), comparisons()
    names = ["recall", "auroc", "recall", "recall"]
    for comparison, fresh, name in zip(opened, expected, names, strict=True):
        # Today's areas are exact, and the stored ones are those of 256 bins.
        close(comparison.change(name), fresh.change(name), 0.002 if name == "auroc" else 1e-10)
    assert "90%" in opened[0].report()


def test_parts_of_results(stored):
    parts, curves = stored("parts"), result("grouped-curves")
    assert list(parts["groups"]) == list(curves.groups)
    close(parts["point"].threshold, curves.at(recall=0.5).threshold)
    close(parts["entities average"].f1, result("entities").micro.f1)
    assert parts["mistake"]._asdict() == result("samples").mistakes()[0]._asdict()


def test_a_callback_that_keeps_samples(stored, tmp_path):
    from tests.integrations.framework_cases import lightning_parts

    callback = stored("callback")
    pl, Echo, settings = lightning_parts("lightning.pytorch", 1, tmp_path)
    loader = torch.utils.data.DataLoader(list(zip(LOGITS, TARGET, strict=True)), 16)
    pl.Trainer(callbacks=[callback], logger=False, **settings).validate(
        Echo(), loader, verbose=False
    )
    assert callback.history["val"] == [result("samples")] * 2


def test_narrowed_results_and_constrained_points(stored):
    assert stored("narrowed") == narrowed_results()
    for opened, point in zip(stored("points"), points(), strict=True):
        assert opened.class_names == point.class_names
        close(opened.threshold, point.threshold)
        close(opened.by_group("tp"), point.by_group("tp"))


def test_wrappers_in_the_middle_of_an_evaluation(stored):
    from transformers import EvalPrediction

    metric, compute_metrics = stored("wrappers")
    assert metric.result() == result("samples").scores().exclude("cat")
    close(metric.compute(), metric.result().macro.recall)
    compute_metrics(EvalPrediction(*map(np.array, SENTENCES.values())))
    close(compute_metrics.scores.matrix, 2 * result("entities").matrix)
