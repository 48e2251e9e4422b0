"""Names that differ only in how they are written never become two classes, slices or groups."""

import json
import string

import pandas as pd
import polars as pl
import pytest

from torch_perclass import PerClassMetrics, PerClassSamples, Scores, compare, evaluate

SPACES = [("cat", "cat "), ("New York", "New\u00a0York")]
LETTERS = [("Cat", "cat"), ("caf\u00e9", "cafe\u0301"), ("\uff21", "A")]
NUMBERS = [("1", "1.0")]
TWO = {"preds": [0, 1], "target": [0, 1]}


@pytest.mark.parametrize(("one", "other"), SPACES + LETTERS + NUMBERS)
def test_labels(one, other):
    target, twin = [one, "dog"], [other, "dog"]
    with pytest.raises(ValueError, match="labels=") as caught:
        evaluate(preds=twin, target=target)
    assert all(repr(x) in str(caught.value) or ascii(x) in str(caught.value) for x in (one, other))
    with pytest.raises(ValueError, match="spell them alike"):
        compare(preds=target, baseline=twin, target=target)
    assert evaluate(preds=twin, target=target, labels=[one, other, "dog"]).accuracy == 0.5


def test_a_categorical_target_says_that_its_labels_differ():
    for target in (pd.Categorical(list("aA")), pl.Series(list("aA"), dtype=pl.Categorical)):
        assert evaluate(preds=list("aa"), target=target).accuracy == 0.5
    assert evaluate(preds=list("aA"), target=pd.Categorical(list("aa"), list("aA"))).accuracy == 0.5
    with pytest.raises(ValueError, match="'A' and 'a'"):
        evaluate(preds=pd.Categorical(list("Ab")), target=pd.Categorical(list("ab")))


def test_a_label_that_is_spelled_almost_like_ignore_index():
    with pytest.raises(ValueError, match="'Unknown' and 'unknown'"):
        evaluate(preds=["a", "b", "a"], target=["a", "b", "Unknown"], ignore_index="unknown")


def test_letters_of_both_cases_with_labels():
    letters = list(string.digits + string.ascii_letters)
    assert evaluate(preds=letters, target=letters, labels=letters).class_names == tuple(letters)


@pytest.mark.parametrize("names", SPACES + LETTERS)
def test_slices(names):
    for sliced in (
        lambda column: evaluate(**TWO, slice_by=column),
        lambda column: PerClassSamples(2, num_samples=2)(**TWO).scores(slice_by=column),
    ):
        with pytest.raises(ValueError, match="slice_by holds.*Categorical"):
            sliced(names)
        for column in (pd.Categorical(names), pl.Series(names, dtype=pl.Categorical)):
            assert set(sliced(column)) == set(names)


def test_slices_that_are_versions():
    assert len(evaluate(**TWO, slice_by=["1", "1.0"])) == 2


@pytest.mark.parametrize("names", SPACES)
def test_groups_that_differ_in_spaces(names):
    with pytest.raises(ValueError, match="group holds.*Categorical"):
        evaluate(**TWO, group=names)
    assert len(evaluate(**TWO, group=pd.Series(names, dtype="category")).groups) == 2


@pytest.mark.parametrize("names", [("aB3x", "Ab3x"), ("1 23", "12 3")])
def test_ids_of_groups_may_differ_in_little(names):
    assert len(evaluate(**TWO, group=names).groups) == 2


def test_types_of_entities():
    with pytest.raises(ValueError, match="'PER' and 'per'"):
        evaluate(preds=[["B-per"]], target=[["B-PER"]], task="entities")
    with pytest.raises(ValueError, match="'PER' and 'per'"):
        PerClassMetrics(class_names=["O", "B-PER", "B-per"], task="entities")


def test_stored_types_of_entities_still_open():
    scores = evaluate(preds=[["B-PER", "B-pet"]], target=[["B-PER", "O"]], task="entities")
    text = json.dumps(json.loads(scores.to_json())).replace('pet"', 'per"')
    assert Scores.from_json(text).class_names == ("PER", "per")
