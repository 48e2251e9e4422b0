"""Means over groups, some of the groups, and coarser groups, for scores and for curves."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics as sk

from tests.support.helpers import close
from torch_perclass import PerClassCurves, PerClassMetrics, evaluate

RNG = np.random.default_rng(0)
TARGET, IMAGE = RNG.integers(3, size=600), np.arange(600) // 100
LOGITS = RNG.normal(np.eye(3)[TARGET]).round(1)
NAMES, SITES = list("abcdef"), ["south", "north", "south", "north", "north", "west"]


@pytest.fixture(params=[PerClassMetrics, PerClassCurves])
def count(request):
    def count(rows, group, names):
        options = {"from_logits": True} if request.param is PerClassCurves else {}
        return request.param(3, group_names=names, **options)(
            LOGITS[rows], TARGET[rows], group=group
        )

    return count


def test_selected_groups_are_those_counted_alone(count):
    whole, rows = count(..., IMAGE, NAMES), np.isin(IMAGE, [1, 4])
    expected = count(rows, IMAGE[rows] // 4, ["b", "e"])
    flags = np.isin(range(6), [1, 4])
    for wanted in (["b", "e"], [1, 4], flags, flags.tolist(), torch.tensor(flags)):
        assert whole.select_groups(wanted) == expected
    assert whole.select([2, 0]).select_groups(["b", "e"]) == expected.select([2, 0])


def test_merged_groups_are_those_counted_together(count):
    whole, sites = count(..., IMAGE, NAMES), ["north", "south", "west"]
    site = np.array([sites.index(name) for name in SITES])[IMAGE]
    assert whole.merge_groups(dict(zip(NAMES, SITES, strict=True))) == count(..., site, sites)
    merged = whole.merge_groups({"north": ["b", "d", "e"], "south": [0, 2]})
    assert merged == count(..., site, ["north", "south", "f"])


def test_mistaken_groups_are_refused(count):
    whole = count(..., IMAGE, NAMES)
    with pytest.raises(ValueError, match="expected 6, one for each"):
        whole.merge_groups(SITES[:5])
    with pytest.raises(ValueError, match="listed twice"):
        whole.merge_groups({"x": ["a"], "y": ["a"]})
    with pytest.raises(ValueError, match="no group 'z'"):
        whole.select_groups("z")
    with pytest.raises(ValueError, match="by position"):
        whole.merge_groups(pd.Series(SITES, list("fedcbz")))


def test_a_series_that_names_the_groups_is_read_by_name(count):
    whole, site = count(..., IMAGE, NAMES), pd.Series(SITES, NAMES).iloc[[3, 5, 0, 1, 4, 2]]
    assert whole.merge_groups(site) == whole.merge_groups(site.to_dict())
    assert whole.select_groups(site == "south") == whole.select_groups(["a", "c"])
    assert whole.select_groups(pd.Series(SITES) == "south") == whole.select_groups(["a", "c"])


@pytest.mark.parametrize("hold", [list, np.array, pd.Series])
def test_a_list_for_groups_that_were_sorted_is_refused(hold):
    sites, arrays = hold(["Oslo"] * 6 + ["Lima"] * 6), {"preds": [1] * 12, "target": [1] * 12}
    scores = evaluate(**arrays, group=[f"case{i}" for i in range(12)])
    for named in (scores, evaluate(**arrays, group=range(10, 22))):
        with pytest.raises(ValueError, match="Pass a dict"):
            named.merge_groups(sites)
    merged = scores.merge_groups({f"case{i}": site for i, site in enumerate(sites)})
    assert evaluate(**arrays, group=range(12)).merge_groups(sites) == merged


@pytest.mark.parametrize("labels", [["a", "b", "c"], [0, 1, 2], [5.0, 7.0, 9.0]])
def test_bools_from_value_counts_are_read_by_name(labels):
    target = pd.Series([labels[i] for i in (0, 1, 1, 2, 2, 2)])
    scores, rare = evaluate(preds=target, target=target), target.value_counts() < 2
    assert scores.exclude(rare).support.tolist() == [2, 3]
    assert scores.select(rare).support.tolist() == [1]
    if not isinstance(labels[0], float):
        named = evaluate(preds=target, target=target, labels=labels, class_names=list("xyz"))
        assert named.select(rare).class_names == ("x",)


def test_a_series_of_thresholds_is_read_by_name_unless_it_has_the_default_index():
    arrays = {"preds": [[0.5, 0.5]], "target": [[1, 1]], "task": "multilabel"}
    for index, recall in ((["b", "a"], [1, 0]), (None, [0, 1])):
        threshold = pd.Series([0.9, 0.1], index)
        close(evaluate(**arrays, class_names=["a", "b"], threshold=threshold).recall, recall)


def test_an_index_of_class_indices_beside_names_has_two_readings():
    target = pd.Series([0, 1, 1, 2, 2, 2])
    scores = evaluate(preds=target, target=target, class_names=list("xyz"))
    with pytest.raises(ValueError, match="as its index"):
        scores.select(target.value_counts() < 2)


@pytest.mark.parametrize("ids", [[0, 1, 2], ["a", "b", "c"], [10, 20, 30]])
def test_a_group_is_found_by_name_or_index(ids):
    groups = evaluate(preds=[0, 1, 0], target=[1, 1, 1], group=ids).groups
    assert [groups[str(name)].accuracy for name in ids] == [0, 1, 0]
    assert [groups[index].accuracy for index in (0, 1, -2)] == [0, 1, 1]
    for wrong in ("3", "01", "z"):
        with pytest.raises(ValueError, match="no group"):
            groups[wrong]


def test_the_mean_over_images_leaves_out_those_where_dice_is_undefined():
    preds, target = LOGITS.argmax(1), TARGET.copy()
    preds[IMAGE == 0], target[IMAGE == 0] = preds[IMAGE == 0] % 2, target[IMAGE == 0] % 2
    scores = evaluate(preds=preds, target=target, group=IMAGE)
    pairs = [(target[IMAGE == image], preds[IMAGE == image]) for image in range(6)]
    each = [sk.f1_score(*p, labels=[0, 1, 2], average=None, zero_division=np.nan) for p in pairs]
    close(scores["group_mean/dice"], np.nanmean(each, 0))
    macro = np.mean([sk.f1_score(*pair, average="macro") for pair in pairs])
    logged = scores.to_dict("group_mean/dice")
    close(logged["group_mean/macro/dice"], macro)
    for key in (key for key in logged if key.startswith("group_mean")):
        close(scores[key], logged[key])
        assert scores.interval(key) == scores.interval(key, resample="groups")


def test_with_a_group_per_row_it_is_the_average_over_samples():
    preds, target = RNG.integers(2, size=(2, 50, 6))
    preds[:10], target[5:15] = 0, 0  # so that each score is undefined in some rows
    arrays = {"preds": preds, "target": target, "task": "multilabel", "group": range(50)}
    for ours, theirs in ((np.nan, np.nan), (0, 0), (1, 1)):
        scores = evaluate(**arrays, zero_division=ours)
        expected = sk.precision_recall_fscore_support(
            target, preds, average="samples", zero_division=theirs
        )
        for name, value in zip(("precision", "recall", "f1"), expected, strict=False):
            close(scores[f"group_mean/micro/{name}"], value)


@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
def test_a_class_that_an_image_lacks_does_not_lower_a_perfect_mean(average):
    masks = np.array([[0, 0, 0, 0], [0, 1, 1, 0], [2, 0, 0, 0], [1, 2, 0, 0]])
    channels = np.eye(3, dtype=int)[masks].transpose(0, 2, 1)
    of_masks = evaluate(preds=masks, target=masks, group=range(4))
    of_channels = evaluate(preds=channels, target=channels, group=range(4), task="multilabel")
    name = f"group_mean/{average}/dice"
    for scores in (of_masks, of_channels):
        for shown in (scores, scores.exclude(0), scores.select([1, 2])):
            assert shown[name] == shown.interval(name)[1] == 1


def test_groups_merge_by_their_names_whatever_their_order():
    site = {"P1": "Oslo", "P2": "Oslo", "P10": "Lima", "P11": "Lima"}
    for ids in (list(site), [7, 30, 4, 100], [3, 2, 1, 0]):
        scores = evaluate(preds=[1, 1, 0, 0], target=[1, 1, 1, 1], group=ids)
        by_id = dict(zip(ids, site.values(), strict=True))
        for given in (by_id, pd.Series(by_id).to_dict() | {"absent": "Rome"}):
            sites = scores.merge_groups(given)
            assert (sites.group_names, sites.by_group("recall/1").tolist()) == (
                ("Lima", "Oslo"),
                [0, 1],
            )
        with pytest.raises(ValueError, match="lacks 3 of the groups"):
            scores.merge_groups({ids[0]: "Oslo"})
    assert scores.merge_groups({0: 0, 1: 0, 2: 1, 3: 1}).by_group("recall/1").tolist() == [0, 1]
    of_tensors = dict(enumerate(torch.tensor([0, 0, 1, 1])))
    assert scores.merge_groups(of_tensors).by_group("recall/1").tolist() == [0, 1]
    for incomplete in ({0: 0, 1: 0, 2: 1}, {1: 0, 2: 0, 3: 1, 4: 1}, {0: 1, 1: 0}):
        with pytest.raises(ValueError, match="The dict lacks"):
            scores.merge_groups(incomplete)
    assert scores.merge_groups({"first": 0}).group_names == ("first", "1", "2", "3")


def test_a_mean_over_groups_needs_groups():
    with pytest.raises(ValueError, match="mean over groups"):
        evaluate(preds=TARGET, target=TARGET)["group_mean/dice"]
