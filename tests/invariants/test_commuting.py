"""Selecting, adding, merging and storing commute, and agree with counting afresh."""

import pickle
from collections import Counter

import numpy as np
import pytest

from tests.invariants.kinds import (
    COARSE,
    EVERY_ROW,
    GROUP,
    GROUPED,
    GROUPS,
    SAMPLES,
    pooled,
    same_values,
    scored,
)
from tests.support.helpers import close
from torch_perclass import entity_mistakes

HALVES = EVERY_ROW[:50], EVERY_ROW[50:]


def steps(result):
    """Each way in which this result can be narrowed or merged, as a function of a result."""
    names = list(result.class_names)
    found = {"nothing": lambda x: x, "select": lambda x: x.select(names[::-1][:2])}
    if len(names) > 1:
        found["exclude"] = lambda x: x.exclude(names[0])
    if hasattr(result, "groups"):
        found["select_groups"] = lambda x: x.select_groups([7, 0, 3])
        found["merge_groups"] = lambda x: x.merge_groups(COARSE)
    return found


def stored_copies(result):
    yield type(result).from_json(result.to_json())
    yield type(result).from_json(result.to_json(compact=True))
    yield pickle.loads(pickle.dumps(result))


def test_adding_commutes_with_every_step(kind):
    first, second = map(kind.result, HALVES)
    assert first + second == second + first == kind.result()
    assert kind.metric().merge_state(first).merge_state(second).compute() == kind.result()
    for name, step in steps(first).items():
        assert step(first) + step(second) == step(kind.result()), name


def test_storing_commutes_with_every_step(kind):
    result = kind.result()
    for name, step in steps(result).items():
        for stored_first, stored_last in zip(
            stored_copies(result), stored_copies(step(result)), strict=True
        ):
            assert step(stored_first) == stored_last == step(result), name
            assert str(stored_last) == str(step(result)), name
    for stored in stored_copies(result):
        same_values(stored, result, kind.names)


def test_steps_on_classes_commute_with_steps_on_groups(grouped):
    result = grouped.result()
    found = steps(result)
    for on_classes in found.keys() & {"select", "exclude"}:
        for on_groups in ("select_groups", "merge_groups"):
            first, second = found[on_classes], found[on_groups]
            assert first(second(result)) == second(first(result)), (on_classes, on_groups)


def test_a_selection_keeps_each_classs_values(kind):
    result = kind.result()
    last = result.class_names[-1]
    whole, selected = scored(result), scored(result.select(last))
    for name in kind.names:
        if whole[name].ndim:
            close(selected[name][0], whole[name][-1], name=name)
            close(whole[f"{name}/{last}"], whole[name][-1], name=name)


def test_selecting_and_storing_commute_with_comparing(kind):
    new, old, comparison = kind.result(), kind.result(old=True), kind.comparison()
    first, *rest = new.class_names
    stored = pickle.loads(pickle.dumps(comparison))
    assert str(stored) == str(comparison)
    assert str(stored.select(first)) == str(new.select(first).compare(old.select(first), draws=200))
    if rest:
        expected = new.exclude(first).compare(old.exclude(first), draws=200)
        assert str(stored.exclude(first)) == str(expected)


def test_each_groups_value_is_that_of_its_rows_alone(grouped):
    result = grouped.result()
    for group in (0, GROUPS - 1):
        alone = grouped.result(GROUP == group)
        same_values(result.groups[group], alone, pooled(grouped.names))
        for name in pooled(grouped.names):
            close(result.by_group(name)[group], alone[name], name=name)


def test_regrouping_equals_counting_in_the_new_groups(grouped):
    result = grouped.result()
    merged = grouped.result(group=GROUP % 3, num_groups=3, group_names=list("xyz"))
    assert result.merge_groups(COARSE) == merged
    kept = grouped.result(GROUP < 4, num_groups=4)
    same_values(result.select_groups(range(4)), kept, grouped.names)


def test_samples_without_a_group_are_in_no_selection_but_survive_a_merge(grouped):
    result = grouped.result(group=np.where(EVERY_ROW < 5, -1, GROUP), on_invalid="skip")
    assert result.num_invalid > 0
    assert result.merge_groups(COARSE).num_invalid == result.num_invalid
    for groups in ([0], [GROUPS - 1], range(GROUPS)):
        selected = result.select_groups(groups)
        assert selected.num_invalid == 0
        assert selected.num_ignored == sum(result.groups[group].num_ignored for group in groups)


@pytest.mark.parametrize("name", ["multiclass", "weights", "images"])
def test_merging_classes_equals_counting_the_merged_labels(name):
    kind, classes = GROUPED[name], {"ac": ["a", "c"]}
    batch, merged = kind.batch(), kind.result().merge_classes(classes)
    batch |= {"preds": batch["preds"].argmax(1) % 2, "target": batch["target"] % 2}
    same_values(merged, kind.metric(class_names=["ac", "b"])(**batch), kind.names)
    assert sum(kind.result(rows).merge_classes(classes) for rows in HALVES) == merged
    assert all(stored == merged for stored in stored_copies(merged))


@pytest.mark.parametrize(
    ("name", "twin"), [("samples", "multiclass"), ("binary samples", "binary")]
)
def test_the_scores_of_samples_are_those_of_counting(name, twin):
    same_values(SAMPLES[name].result(), GROUPED[twin].result(), GROUPED[twin].names)
    assert SAMPLES[name].result().most_confused(None) == GROUPED[twin].result().most_confused(None)


def test_the_wrong_entities_add_up_to_the_confusions():
    kind = GROUPED["entities"]
    preds, _, target = kind.arrays
    listed = entity_mistakes(preds=preds, target=target, class_names=kind.options["class_names"])
    matrix = kind.result().matrix
    assert len(listed) == matrix.sum() - matrix.trace()
    pairs = Counter((each.true, each.predicted) for each in listed)
    assert pairs == {(true, other): n for true, other, n in kind.result().most_confused(None)}


@pytest.mark.parametrize("name", SAMPLES)
def test_new_mistakes_are_those_that_the_earlier_result_had_right(name):
    new, earlier = SAMPLES[name].result(), SAMPLES[name].result(old=True)
    was_right = {row["index"] for row in earlier.to_rows() if row["correct"]}
    expected = [mistake for mistake in new.mistakes(None) if mistake.index in was_right]
    assert 0 < len(expected) < len(new.mistakes(None))
    assert new.mistakes(None, since=earlier) == expected
