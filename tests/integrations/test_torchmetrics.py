import collections
import functools
import operator
import pickle
import re

import pytest
import torch
import torchmetrics
from torchmetrics import MetricCollection, wrappers

from tests.integrations.framework_cases import LOGITS, TARGET, expected
from tests.support.helpers import ROOT, close
from torch_perclass import PerClassCurves, PerClassMetrics
from torch_perclass.integrations.torchmetrics import TorchMetric


def test_a_collection_never_merges_two_of_ours(device):
    top1, top2 = (TorchMetric(PerClassMetrics(3, top_k=k), "accuracy") for k in (1, 2))
    theirs = torchmetrics.Accuracy("multiclass", num_classes=3, top_k=2)
    collection = MetricCollection({"top1": top1, "top2": top2, "theirs": theirs}).to(device)
    for preds, target in ((torch.eye(3), torch.arange(3)), (LOGITS, TARGET)):  # equal at first
        collection.update(preds.to(device), target.to(device))
    values = collection.compute()
    close(values["top2"].float(), values["theirs"])
    close(values["top1"], (expected().tp.sum() + 3).double() / 104)
    assert top1.device == top1.metric.device == values["top1"].device == device


def test_a_compute_group_given_by_hand_is_an_error():
    members = {name: TorchMetric(PerClassMetrics(3), name) for name in ("accuracy", "mcc")}
    collection = MetricCollection(members, compute_groups=[list(members)])
    collection.update(LOGITS, TARGET)
    with pytest.raises(RuntimeError, match="compute_groups"):
        collection.compute()


def test_one_accumulator_serves_several_and_copies_are_independent():
    metric, curves = PerClassMetrics(3, num_groups=1), PerClassCurves(3, from_logits=True)
    members = {"f1": TorchMetric(metric), "fnr": TorchMetric(metric, "fnr")}
    train = MetricCollection(members | {"auroc": TorchMetric(curves, "macro/auroc")})
    close(train(LOGITS[:9], TARGET[:9], group=0)["f1"], expected(slice(9)).macro.f1)
    copies = [train.clone(prefix="val/"), pickle.loads(pickle.dumps(train))]
    train.reset()
    for copy in copies:
        copy.half().update(LOGITS[9:], TARGET[9:], group=0)
        close(copy["fnr"].compute(), expected().fnr)
        assert copy["auroc"].result() == curves.clone()(LOGITS, TARGET)
    assert sorted(copies[0].compute()) == ["val/auroc", "val/f1", "val/fnr"]
    assert train["f1"].result().num_samples == metric.compute().num_samples == 0
    assert (train["f1"].higher_is_better, train["fnr"].higher_is_better) == (True, False)


def test_checkpoints_merges_and_moves():
    saved, loaded = (TorchMetric(PerClassMetrics(3)) for _ in "ab")
    saved.update(LOGITS, TARGET)
    assert not saved.state_dict()
    saved.persistent(True)
    loaded.load_state_dict(saved.state_dict())
    loaded.merge_state(saved)
    assert loaded.result() == expected() + expected()
    assert loaded.to("meta").metric.device.type == "meta"


def test_a_wrong_name_fails_at_once():
    with pytest.raises(ValueError, match="name of a score.*macro/auroc"):
        TorchMetric(PerClassCurves(3))
    with pytest.raises(TypeError, match="PerClassMetrics or PerClassCurves"):
        TorchMetric(torchmetrics.MeanMetric())


def both(name="macro/f1", **options):
    """Ours, and torchmetrics' F1Score to compare it with."""
    average = "macro" if name == "macro/f1" else None
    theirs = torchmetrics.F1Score("multiclass", num_classes=3, average=average)
    return TorchMetric(PerClassMetrics(3), name, **options), theirs


def track_classes(metric):
    classwise = wrappers.ClasswiseWrapper(metric, prefix="f1_")
    return wrappers.MetricTracker(MetricCollection({"f1": classwise}), maximize=None)


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("macro/f1", lambda m: wrappers.BootStrapper(m, 4, quantile=torch.tensor([0.1, 0.9]))),
        ("macro/f1", wrappers.MinMaxMetric),
        ("macro/f1", lambda m: MetricCollection({"error": 1 - m})),
        ("f1", track_classes),
    ],
)
def test_wrappers_give_what_they_give_for_f1_score(name, wrap):
    values = []
    for metric in map(wrap, both(name)):
        torch.manual_seed(0)
        tracks = isinstance(metric, wrappers.MetricTracker)
        for rows in (slice(50), slice(50, None)):
            if tracks:
                metric.increment()
            metric.update(LOGITS[rows], TARGET[rows])
        values.append(metric.best_metric() if tracks else metric.compute())
    assert values[0]
    torch.testing.assert_close(*values, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["macro/f1", "f1"])
def test_the_plot_is_that_of_f1_score(name):
    from matplotlib.figure import Figure

    drawn = []
    for metric in both(name):
        metric.update(LOGITS, TARGET)
        _, ax = metric.plot(ax=Figure().subplots())
        drawn.append([*(line.get_ydata().item() for line in ax.lines), *ax.get_ylim()])
    close(*drawn, 1e-6)


def test_a_failed_update_leaves_no_trace():
    metric = TorchMetric(PerClassMetrics(3))
    for count in (metric.update, metric):
        with pytest.raises(TypeError, match="weights"):
            count(LOGITS, TARGET, weights=1)
    metric.update(LOGITS, TARGET)
    close(metric.compute(), expected().macro.f1)
    assert metric.update_count == 1


def test_running_says_why_it_cannot_work_and_what_does():
    with pytest.raises(ValueError, match="TorchMetric, whose counts are no states.*deque"):
        wrappers.Running(TorchMetric(PerClassMetrics(3)))
    metric, last = PerClassMetrics(3), collections.deque(maxlen=2)
    theirs = wrappers.Running(both()[1], window=2)
    for batch in zip(LOGITS.split(16), TARGET.split(16), strict=True):
        last.append(metric(*batch))
        theirs.update(*batch)
    close(theirs.compute(), functools.reduce(operator.add, last).macro.f1)


def test_ways_to_sync_that_it_cannot_honour_are_refused():
    metric = TorchMetric(PerClassMetrics(3))
    with pytest.raises(ValueError, match="cannot honour dist_sync_on_step"):
        metric.dist_sync_on_step = True
    with pytest.raises(ValueError, match="cannot honour dist_sync_fn"):
        metric.sync(dist_sync_fn=print)
    with pytest.raises(TypeError, match="dist_sync_on_step"):
        TorchMetric(PerClassMetrics(3), dist_sync_on_step=True)


def test_classes_can_be_excluded():
    ours, theirs = both("f1", exclude=iter([0]))
    close(ours(LOGITS, TARGET), theirs(LOGITS, TARGET)[1:])
    close(ours.clone().compute(), theirs.compute()[1:])
    assert ours.result().class_names == ("1", "2")
    assert len(track_classes(ours).maximize) == 2


def test_counts_stay_exact():
    metric = TorchMetric(PerClassMetrics(2, use_weights=True), "support")
    assert metric([0], [0], sample_weight=[2**24 + 1]).tolist() == [2**24 + 1, 0]


def test_the_manuals_replacements_for_binary_metrics():
    page = (ROOT / "docs" / "migrating.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(Binary\w+)\(\)` \| `(.*)` \|$", page, re.MULTILINE)
    assert "BinaryF1Score" in dict(rows)
    preds, target = LOGITS.softmax(1)[:, 1], (TARGET == 1).long()
    for kind, replacement in rows:
        ours, theirs = eval(replacement), getattr(torchmetrics.classification, kind)()
        close(ours(preds, target), theirs(preds, target), 1e-3, kind)
        close(ours.compute(), theirs.compute(), 1e-3, kind)


def test_every_key_of_a_result_is_a_name():
    metric = PerClassMetrics(class_names=["macro", "a/b", "fox"], group_names=["day", "night"])
    batch, group = (LOGITS, TARGET), torch.arange(101) % 2
    keys = metric.clone()(*batch, group=group).to_dict(["fnr", "linear_kappa"], by_group=True)
    for key, value in keys.items():
        named = TorchMetric(metric, key)
        close(named(*batch, group=group), value, name=key)
        assert named.higher_is_better == ("fnr" not in key)
    with pytest.raises(ValueError, match="fox"):
        TorchMetric(metric, "recall/fox", exclude="fox")
