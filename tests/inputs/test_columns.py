"""The columns of a DataFrame go by name wherever they name the classes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics as sk

from tests.support.helpers import close
from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples, compare, evaluate

TAGS = {"cat": [1, 0, 0, 1], "cow": [0, 1, 0, 0], "fox": [0, 0, 1, 0]}
ANIMALS = ["cat", "cow", "fox", "cat"]
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


def scores_of(names, spell="{}".format, frame=pd.DataFrame):
    """A perfect model's scores, in columns of this order."""
    return frame({spell(name): np.array(TAGS.get(name, [0] * 4), float) for name in names})


@frames
@pytest.mark.parametrize("spell", [str, "prob_{}".format, "P({})".format, str.upper])
def test_scores_against_names(frame, spell):
    preds = scores_of(["fox", "cat", "cow"], spell, frame)
    found = evaluate(preds=preds, target=ANIMALS)
    assert (found.accuracy, found.class_names) == (1, ("fox", "cat", "cow"))
    assert evaluate(preds=preds, target=ANIMALS, labels=list(TAGS)).tp.tolist() == [2, 1, 1]
    assert PerClassMetrics(class_names=list(TAGS))(preds, [0, 1, 2, 0]).accuracy == 1
    assert PerClassCurves(labels=list(TAGS))(preds, ANIMALS).macro.auroc == 1
    assert not PerClassSamples(labels=list(TAGS), num_samples=4)(preds, ANIMALS).mistakes()


@pytest.mark.parametrize("spell", ["p{}".format, "p{:02}".format, float])
def test_numbered_columns_in_another_order(spell):
    target = np.arange(12)
    preds = pd.DataFrame(np.eye(12)).rename(columns=spell).sort_index(axis=1, ascending=False)
    assert evaluate(preds=preds, target=target) == evaluate(preds=target, target=target)
    assert PerClassCurves(12)(preds, target).macro.auroc == 1


@pytest.mark.parametrize("columns", [[2, 0, 1], [1, 2, 3], [11, 3, 7], ["p3", "p1", "p2"]])
def test_further_columns_are_classes_that_the_target_lacks(columns):
    labels = [int(str(column).lstrip("p")) for column in columns]
    scores = evaluate(preds=pd.DataFrame(np.eye(3)[:2], columns=columns), target=labels[:2])
    assert (scores.accuracy, scores.class_names) == (1, tuple(map(str, sorted(labels))))


def test_a_further_name_and_the_order_of_the_categories():
    target = pd.Categorical(ANIMALS, ["cow", "fox", "cat"], ordered=True)
    scores = evaluate(preds=scores_of(["owl", *TAGS], "prob_{}".format), target=target)
    assert (scores.accuracy, scores.class_names) == (1, ("cow", "fox", "cat", "owl"))


@frames
def test_further_columns_that_are_no_classes(frame):
    logits = {name: 3.0 * np.array(column) - 1 for name, column in TAGS.items()}
    probabilities = dict(scores_of(TAGS, "prob_{}".format).items())
    for columns, further, target in (
        (logits, "id", ANIMALS),
        (probabilities, "prob_max", ANIMALS),
        (probabilities, "prob_max", ["cat", "cow", "cow", "cat"]),
    ):
        with pytest.raises(ValueError, match=rf"\['{further}'\].*drop them.*labels="):
            evaluate(preds=frame(columns | {further: [1.0, 2, 3, 4]}), target=target)
    preds = frame(logits | {"owl": [-5.0] * 4})
    assert evaluate(preds=preds, target=ANIMALS, labels=[*TAGS, "owl"]).accuracy == 1


def test_logits_of_a_class_that_the_target_lacks():
    logits = pd.DataFrame(5 * np.eye(3)[:2] - 1)
    for columns, target in ((["z_a", "z_b", "z_c"], ["a", "b"]), ([3, 1, 2], [3, 1])):
        scores = evaluate(preds=logits.set_axis(columns, axis=1), target=target)
        assert (scores.accuracy, len(scores.class_names)) == (1, 3)


def test_columns_that_are_named_true_and_false():
    preds = pd.DataFrame({True: [0.9, 0.1], False: [0.1, 0.9]})
    for named in (preds, preds.add_prefix("p_")):
        assert evaluate(preds=named, target=[True, False]).accuracy == 1


def test_only_some_classes_have_a_column():
    preds = scores_of(["cow", "cat", "wolf"], "prob_{}".format)
    for options in ({}, {"labels": list(TAGS)}):
        with pytest.raises(ValueError, match="but not 'fox'"):
            evaluate(preds=preds, target=ANIMALS, **options)
    with pytest.raises(ValueError, match="ignore_index=-100"):
        evaluate(preds=pd.DataFrame(np.eye(2), columns=["p0", "p1"]), target=[1, -100])
    with pytest.raises(ValueError, match="also 'id'"):
        evaluate(preds=pd.DataFrame(np.eye(3), columns=["id", "0", "1"]), target=[0, 1, 1])


@frames
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_preds_and_target_in_other_orders(frame, task):
    preds = scores_of(["cow", "fox", "cat"], "prob_{}".format, frame)
    scores = evaluate(preds=preds, target=frame(TAGS), task=task)
    assert (scores.accuracy, scores.class_names) == (1, tuple(TAGS))
    target = scores_of(TAGS, "is_{}".format, frame)
    assert PerClassMetrics(3, task=task)(preds, target).tp.tolist() == [2, 1, 1]
    named = PerClassMetrics(class_names=["fox", "cat", "cow"], task=task)
    assert named(preds, target).tp.tolist() == [1, 2, 1]


def test_a_mask_goes_by_name_too():
    target = pd.DataFrame(TAGS)
    mask = (target * 0 + [1, 1, 0]).iloc[:, ::-1]
    scores = evaluate(preds=target, target=target, mask=mask, task="multilabel")
    assert scores.support.tolist() == [2, 1, 0]


def test_each_model_has_its_own_order_also_in_slices():
    new, old = scores_of(["fox", "cat", "cow"]), scores_of(TAGS, "p_{}".format)
    slices = compare(preds=new, baseline=old, target=ANIMALS, slice_by=list("aabb"))
    assert slices.overall.change("accuracy") == slices["b"].change("accuracy") == 0
    with pytest.raises(ValueError, match="labels="):
        compare(preds=new, baseline=old.to_numpy(), target=ANIMALS)
    told = compare(preds=new, baseline=old.to_numpy(), target=ANIMALS, labels=list(TAGS))
    assert told.change("accuracy") == 0


def test_columns_that_name_no_class_go_by_position():
    assert evaluate(preds=scores_of(TAGS), target=[0, 1, 2, 0]).accuracy == 1
    for numbered in (pd.DataFrame(np.eye(2)), pl.DataFrame(np.eye(2))):
        assert evaluate(preds=numbered, target=[1, 0], labels=[1, 0]).accuracy == 1
    table = pd.DataFrame(TAGS).set_axis(["label1", "label2", "label3"], axis=1)
    scores = PerClassMetrics(3, task="multilabel")(table.to_numpy()[::-1], table)
    close(scores.accuracy, sk.accuracy_score(table, table[::-1]))
