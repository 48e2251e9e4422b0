"""The order of rows, batches, groups and classes changes nothing that is not random."""

import numpy as np
import pytest

from tests.invariants.kinds import (
    EVERY_ROW,
    GROUP,
    GROUPED,
    GROUPS,
    KINDS,
    ROWS,
    pooled,
    same_values,
)
from tests.support.helpers import close
from torch_perclass import PerClassCurves, PerClassSamples, compare

SHUFFLED = np.random.default_rng(1).permutation(ROWS)
RENUMBERED = np.random.default_rng(2).permutation(GROUPS)


def test_the_order_of_rows_and_batches_changes_nothing(kind):
    metric, expected = kind.metric(), kind.result()
    for rows in np.split(SHUFFLED, [1, 1, 40, 47]):
        metric.update(**kind.batch(rows))
    assert metric.compute() == expected
    assert str(metric.compute()) == str(expected)
    same_values(metric.compute(), expected, kind.names)


def test_the_order_of_groups_changes_no_value_and_no_interval(grouped):
    first, second = grouped.result(), grouped.result(group=RENUMBERED[GROUP])
    same_values(first, second, grouped.names)
    for name in pooled(grouped.names):
        close(second.by_group(name)[RENUMBERED], first.by_group(name), name=name)
    for name in grouped.some_names:
        bounds = (result.interval(name, resample="groups") for result in (first, second))
        for one, other in zip(*bounds, strict=True):
            close(one, other, 1e-8, name)


def test_the_order_of_groups_changes_no_interval_of_a_change(grouped):
    first, second = grouped.comparison(), grouped.comparison(group=RENUMBERED[GROUP])
    for name in grouped.some_names:
        for one, other in zip(first.interval(name), second.interval(name), strict=True):
            close(one, other, 1e-8, name)


@pytest.mark.parametrize("name", ["multiclass", "no matrix", "multilabel", "curves"])
def test_the_order_of_classes_only_moves_their_values(name):
    kind, order = GROUPED[name], np.array([2, 0, 1])
    batch = kind.batch()
    target = batch["target"]
    batch["target"] = target[:, order] if target.ndim > 1 else order.argsort()[target]
    batch["preds"] = batch["preds"][:, order]
    result, moved = kind.result(), kind.metric()(**batch)
    for each in kind.names:
        close(moved[each], result[each][order] if result[each].ndim else result[each], name=each)


@pytest.mark.parametrize("name", GROUPED)
def test_the_order_of_rows_changes_no_comparison_of_whole_arrays(name):
    kind = GROUPED[name]
    rows = np.tile(EVERY_ROW, 3)  # too many to be kept apart
    curves = kind.accumulator is PerClassCurves

    def compared(rows):
        batch = kind.batch(rows) | {"baseline": kind.arrays[1][rows], "group": None}
        return compare(**batch, **kind.options, curves=curves, draws=200)

    first, second = compared(rows), compared(np.random.default_rng(3).permutation(rows))
    names = ["auroc", "macro/average_precision"] if curves else ["recall", "precision", "macro/f1"]
    for each in names:
        close(first.p_value(each), second.p_value(each), 1e-8, each)
        for one, other in zip(first.interval(each), second.interval(each), strict=True):
            close(one, other, 1e-8, each)


@pytest.mark.parametrize("stride", [2, 64, 256, 1024])
def test_samples_at_a_regular_stride_compare_like_any_others(stride):
    new, _, target = KINDS["samples"].arrays
    worse = np.where(EVERY_ROW % 2, 1, new.argmax(1))

    def compared(index):
        metric = PerClassSamples(3, num_samples=ROWS * stride)
        return metric(worse, target, index=index).compare(metric(new, target, index=index))

    spread, packed = compared(EVERY_ROW * stride), compared(EVERY_ROW)
    assert "0" in spread.regressed("recall")
    assert spread.to_rows(["recall", "f1"]) == packed.to_rows(["recall", "f1"])
