import pickle

import pytest
import torch
import torchmetrics
from framework_cases import LOGITS, TARGET, expected
from helpers import close
from torchmetrics import MetricCollection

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
    assert train(LOGITS[:9], TARGET[:9], group=0)["f1"] == expected(slice(9)).macro.f1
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
    with pytest.raises(ValueError, match="no score 'macro/f1'.*auroc"):
        TorchMetric(PerClassCurves(3))
    with pytest.raises(TypeError, match="PerClassMetrics or PerClassCurves"):
        TorchMetric(torchmetrics.MeanMetric())
