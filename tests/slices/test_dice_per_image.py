"""Means of Dice over images agree with their table, and with nnU-Net's and MONAI's rules."""

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from tests.support.helpers import NAN, close
from torch_perclass import evaluate

TARGET = [[1, 1, 2, 2], [1, 1, 0, 0], [1, 0, 0, 0]]
PREDS = [[1, 1, 2, 0], [1, 0, 0, 0], [0, 0, 0, 0]]


def dice_of(preds, target, empty=NAN):
    """For each image and each class but the background, by scikit-learn."""
    options = {"labels": [1, 2, 3], "average": None, "zero_division": empty}
    return np.array([sk.f1_score(t, p, **options) for p, t in zip(preds, target, strict=True)])


def sparse_masks(seed):
    """Many images lack a class on one side or on both."""
    rng = np.random.default_rng(seed)
    return rng.integers(4, size=(2, 30, 6)) * (rng.random((2, 30, 6)) < 0.4)


def test_the_average_row_is_the_mean_of_its_column():
    images = evaluate(preds=PREDS, target=TARGET, group=range(3)).exclude(0)
    rows = [line.split() for line in images.report(["group_mean/dice"]).splitlines()]
    assert rows[1:3] == [["1", "0.556"], ["2", "0.667"]]
    assert ["macro", "avg", "0.611"] in rows
    close(images["macro/group_mean/dice"], 11 / 18)
    close(images["group_mean/macro/dice"], 0.5)


def test_an_image_with_nothing_on_either_side_counts_as_zero_division_says():
    target = [[1, 1, 1, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    preds = [[1, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]
    images = evaluate(preds=preds, target=target, group=range(3), labels=[0, 1], zero_division=1)
    for shown in (images.exclude(0), images.select(1)):
        for name in ("group_mean/dice/1", "group_mean/macro/dice", "macro/group_mean/dice"):
            close(shown[name], 0.6, name=name)


@pytest.mark.parametrize("seed", range(3))
def test_the_foreground_mean_of_nnunet(seed):
    preds, target = sparse_masks(seed)
    images = evaluate(preds=preds, target=target, group=range(30)).exclude(0)
    means = np.nanmean(dice_of(preds, target), 0)
    close(images["group_mean/dice"], means)
    close(images["macro/group_mean/dice"], means.mean())
    low, high = images.interval("macro/group_mean/dice")
    assert 0 <= low < means.mean() < high < 1


def test_the_recipes_for_monai_give_what_its_dice_metric_gave():
    """The values are those of MONAI 1.6.2, with include_background=False."""
    arrays = {"preds": [*PREDS, [0, 2, 0, 0], [0] * 4], "target": [*TARGET, [0] * 4, [0] * 4]}
    images = evaluate(**arrays, group=range(5)).exclude(0)
    dice = images.by_group("dice").where(images.by_group("support") > 0, torch.nan)
    close(dice.nanmean(0), [0.5556, 0.6667], 1e-4)
    close(dice.nanmean(1).nanmean(), 0.5)

    with_empty = evaluate(**arrays, group=range(5), zero_division=1).select([1, 2])
    close(with_empty["group_mean/dice"], [0.7333, 0.7333], 1e-4)
    close(with_empty["group_mean/macro/dice"], 0.7333, 1e-4)


def test_the_mean_per_image_by_site():
    (preds, target), site = sparse_masks(0), np.array(["Oslo", "Lima", "Oslo"] * 10)
    slices = evaluate(preds=preds, target=target, group=range(30), slice_by=site).exclude(0)
    for row in slices.to_rows(["group_mean/dice/2", "macro/group_mean/dice"])[1:]:
        means = np.nanmean(dice_of(preds, target)[site == row["slice"]], 0)
        close(row["group_mean/dice/2"], means[1])
        close(row["macro/group_mean/dice"], means.mean())
        assert row["macro/group_mean/dice_low"] < means.mean() < row["macro/group_mean/dice_high"]
