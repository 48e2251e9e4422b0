"""An index, column names and categories are followed, or else warned of."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as sk

from tests.support.helpers import close
from torch_perclass import AmbiguousInputWarning, PerClassMetrics, Scores, evaluate


def warns(says):
    return pytest.warns(AmbiguousInputWarning, match=says)


SCALE = ["low", "mid", "high"]
TRUE, PREDICTED = "low low mid mid high high".split(), "low mid mid high high mid".split()


def ordered(values, scale=SCALE):
    return pd.Series(pd.Categorical(values, scale, ordered=True))


@pytest.mark.parametrize(
    "hold",
    [
        ordered,
        lambda x: ordered(x).array,
        lambda x: ordered(x).to_frame(),
        lambda x: pl.Series(x, dtype=pl.Enum(SCALE)),
    ],
)
def test_ordered_categories_order_the_classes_and_groups(hold):
    for preds, target in ((hold, hold), (list, hold), (hold, list)):
        scores = evaluate(preds=preds(PREDICTED), target=target(TRUE), group=hold(TRUE))
        assert scores.class_names == scores.group_names == tuple(SCALE)
        close(scores.weighted_kappa("quadratic"), 4 / 7)
        close(scores.by_group("accuracy"), [0.5, 0.5, 0.5])


@pytest.mark.parametrize("scale", [["none", "mild", "bad", "worst"], [4, 3, 2, 1]])
def test_a_category_that_never_occurs_is_a_step_on_the_scale(scale):
    target, preds = ([scale[i] for i in each] for each in ([0, 0, 1, 3, 3], [0, 1, 3, 3, 1]))
    kappa = sk.cohen_kappa_score(target, preds, labels=scale, weights="quadratic")
    target, preds = ordered(target, scale), ordered(preds, scale)
    for scores in (
        evaluate(preds=preds, target=target),
        Scores.from_matrix(pd.crosstab(target, preds)),
        Scores.from_matrix(pd.crosstab(target, pd.Series(preds.tolist()))),
    ):
        assert scores.class_names == tuple(map(str, scale))
        close(scores.weighted_kappa("quadratic"), kappa)
        close(scores.macro.f1, sk.f1_score(target, preds, average="macro"))


def test_categories_beside_other_values():
    target = ordered(["low", "high", "?"], ["?", *SCALE])
    scores = evaluate(preds=["low", "abstain", "low"], target=target, ignore_index="?")
    assert (scores.class_names, scores.num_ignored) == ((*SCALE, "abstain"), 1)
    unordered = pd.Categorical(TRUE, SCALE)
    assert evaluate(preds=unordered, target=unordered).class_names == tuple(sorted(SCALE))


def test_categories_in_two_orders():
    arguments = {"preds": ordered(PREDICTED, sorted(SCALE)), "target": ordered(TRUE)}
    with warns("ordered both as.*labels="):
        assert evaluate(**arguments) == evaluate(**arguments, labels=SCALE)


def test_scores_are_not_assumed_to_follow_the_categories():
    target, by_alphabet = ordered(SCALE), np.eye(3)[[1, 2, 0]]  # as predict_proba has them
    with warns("sorted order.*labels="):
        assert evaluate(preds=by_alphabet, target=target).accuracy == 1
    assert evaluate(preds=np.eye(3), target=target, labels=target.cat.categories).accuracy == 1
    assert evaluate(preds=np.eye(2), target=ordered(["a", "b"], ["a", "b"])).accuracy == 1


def test_categories_do_not_change_which_class_is_positive():
    target = pl.Series(["spam", "ham", "ham", "ham"], dtype=pl.Enum(["spam", "ham"]))
    arguments = {"preds": ["spam", "spam", "ham", "ham"], "target": target, "task": "binary"}
    with warns("positive class is taken to be 'spam'.*labels="):
        assert evaluate(**arguments).recall[1] == 1
    close(evaluate(**arguments, labels=["spam", "ham"]).recall[1], 2 / 3)


def test_columns_of_scores_in_another_order_than_the_categories():
    preds = pd.get_dummies(PREDICTED, dtype=float)
    with warns(r"preds\[\['low', 'mid', 'high'\]\]"):
        close(evaluate(preds=preds, target=ordered(TRUE)).accuracy, 0.5)
    close(evaluate(preds=preds[SCALE], target=ordered(TRUE))["quadratic_kappa"], 4 / 7)


def test_columns_that_are_named_true_and_false():
    preds = pd.DataFrame({True: [0.9, 0.1], False: [0.1, 0.9]})
    with warns("taken by position as the classes"):
        evaluate(preds=preds, target=[True, False])
    assert evaluate(preds=preds.iloc[:, ::-1], target=[True, False]).accuracy == 1


@pytest.mark.parametrize("column", [pd.Series, pl.Series])
def test_a_missing_row_in_a_column_of_rows(column):
    scores = PerClassMetrics(2, on_invalid="skip")(
        column([[0.9, 0.1], None, [0.2, 0.8]]), [0, 0, 1]
    )
    assert (scores.accuracy, scores.num_invalid) == (1, 1)


def test_a_member_of_an_enum_as_ignore_index():
    cat, dog, unknown = enum.Enum("Animal", {"CAT": "cat", "DOG": "dog", "UNKNOWN": "?"})
    scores = evaluate(preds=[cat, dog, dog], target=[cat, dog, unknown], ignore_index=unknown)
    assert (scores.class_names, scores.accuracy, scores.num_ignored) == (("cat", "dog"), 1, 1)


TAGS = {"cat": [1, 0, 0, 1], "dog": [0, 1, 0, 0], "fox": [0, 0, 1, 0]}


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_in_another_order(frame, task):
    target = frame(TAGS)
    preds = (target * 1.0)[["dog", "fox", "cat"]]
    with warns(r"preds\[target.columns\].*preds.to_numpy\(\)"):
        assert evaluate(preds=preds, target=target, task=task).accuracy == 0
    scores = evaluate(preds=preds[target.columns], target=target, task=task)
    assert (scores.accuracy, scores.class_names) == (1, tuple(TAGS))
    assert evaluate(preds=preds.to_numpy(), target=target, task=task).accuracy == 0


def test_columns_against_a_mask_and_against_the_classes():
    target, options = pd.DataFrame(TAGS), {"task": "multilabel"}
    with warns("target has the columns.*and mask has"):
        evaluate(preds=target.to_numpy(), target=target, mask=target.iloc[:, ::-1], **options)
    options["class_names"] = names = ["fox", "cat", "dog"]
    with warns("taken by position as the classes.*order of the classes"):
        assert evaluate(preds=target, target=target, **options).support.tolist() == [2, 1, 1]
    scores = evaluate(preds=target[names], target=target[names], **options)
    assert scores.support.tolist() == [1, 2, 1]


@pytest.mark.parametrize("columns", [["fox", "cat", "dog"], [11, 3, 7]])
def test_the_columns_of_scores_are_the_labels_if_the_target_holds_them(columns):
    scores = evaluate(preds=pd.DataFrame(np.eye(3)[:2], columns=columns), target=columns[:2])
    assert (scores.accuracy, scores.class_names) == (1, tuple(map(str, columns)))


def test_numbered_columns_of_scores_against_a_target_that_could_be_positions():
    preds = pd.DataFrame(np.eye(3), columns=[2, 0, 1])
    with warns("taken by position as the classes"):
        assert evaluate(preds=preds, target=[2, 0, 1]).accuracy == 0
    assert evaluate(preds=preds[[0, 1, 2]], target=[2, 0, 1]).accuracy == 1

    preds = pd.DataFrame(np.eye(3)[:2], columns=[1, 2, 3])
    with warns("read as their positions.*labels="):
        assert evaluate(preds=preds, target=[1, 2]).accuracy == 0
    assert evaluate(preds=preds, target=[1, 2], labels=preds.columns).accuracy == 1
    assert evaluate(preds=preds, target=[0, 1]).accuracy == 1


def test_columns_that_say_nothing_against_the_positions():
    target = pd.DataFrame(TAGS)
    for preds in (target.add_prefix("p_"), pd.DataFrame(target.to_numpy())):
        scores = evaluate(preds=preds, target=target, task="multilabel")
        assert (scores.accuracy, scores.class_names) == (1, ("0", "1", "2"))
    assert evaluate(preds=pd.DataFrame(np.eye(2)), target=[1, 0], labels=[1, 0]).accuracy == 1


ROWS = pd.DataFrame(
    {
        "preds": [0, 0, 1, 1, 1, 0],
        "target": [0, 0, 1, 1, 0, 1],
        "mask": [1, 1, 1, 1, 1, 0],
        "sample_weight": [1, 2, 3, 4, 5, 6],
        "group": list("aaabbb"),
    }
)


@pytest.mark.parametrize("index", [range(6), list("uvwxyz"), [list("aabbcc"), [0, 1] * 3]])
@pytest.mark.parametrize("name", ROWS.columns)
def test_rows_in_another_order(name, index):
    rows = ROWS.set_axis(pd.MultiIndex.from_arrays(index) if len(index) == 2 else index)
    turned = rows[name].iloc[::-1]
    with warns(rf"{name}.*paired by position.*to_numpy\(\).*\.loc\[") as caught:
        by_position = evaluate(**{**rows, name: turned})
    assert [warning.filename for warning in caught] == [__file__]
    assert by_position == evaluate(**{**rows, name: turned.to_numpy()}) != evaluate(**rows)
    assert evaluate(**{**rows, name: turned.loc[rows.index]}) == evaluate(**rows)


def test_rows_that_were_filtered_differently():
    with warns("paired by position"):
        evaluate(preds=ROWS.preds.drop(1), target=ROWS.target.drop(3))


@pytest.mark.parametrize(
    "rows", [ROWS.sample(frac=1, random_state=0), ROWS[ROWS.target == 1], pd.concat([ROWS, ROWS])]
)
def test_an_index_that_the_columns_share_is_ordinary(rows):
    assert evaluate(**rows) == evaluate(**rows.to_dict("list"))


@pytest.mark.parametrize("split", [ROWS.iloc[[4, 0, 1]], ROWS[1:], pd.concat([ROWS, ROWS])])
def test_fresh_predictions_beside_a_test_split_are_ordinary(split):
    scores = evaluate(preds=pd.Series(split.preds.to_numpy()), target=split.target)
    close(scores.matrix, sk.confusion_matrix(split.target, split.preds))


MATRIX = sk.confusion_matrix(ROWS.target[:5], ROWS.preds[:5])


def test_a_crosstab_with_totals_under_another_name():
    table = pd.crosstab(ROWS.target[:5], ROWS.preds[:5], margins=True, margins_name="Total")
    with warns(r"'Total'.*iloc\[:-1, :-1\].*to_numpy"):
        assert Scores.from_matrix(table).class_names == ("0", "1", "Total")
    close(Scores.from_matrix(table.iloc[:-1, :-1]).matrix, MATRIX)
    assert len(Scores.from_matrix(table.to_numpy()).class_names) == 3


def test_a_crosstab_with_the_predictions_in_its_rows():
    table = pd.crosstab(ROWS.preds[:5], ROWS.target[:5])
    with warns(r"rows are called 'preds'.*\.T.*rename_axis\(None\)"):
        close(Scores.from_matrix(table).matrix, MATRIX.T)
    close(Scores.from_matrix(table.T).matrix, MATRIX)
    close(Scores.from_matrix(table.rename_axis(None)).matrix, MATRIX.T)
    close(Scores.from_matrix(table.T.rename_axis("predator")).matrix, MATRIX)


def test_a_crosstab_with_missing_values():
    target, preds = pd.Series([0, 1, 1]), pd.Series([0, 1, None])
    with warns("missing values.*dropna=True"):
        close(Scores.from_matrix(pd.crosstab(target, preds, dropna=False)).accuracy, 2 / 3)
    assert Scores.from_matrix(pd.crosstab(target, preds, dropna=True)).accuracy == 1


def test_a_matrix_with_members_of_an_enum_on_its_axes():
    members = list(enum.Enum("Animal", {"CAT": "cat", "DOG": "dog"}, type=str))
    assert Scores.from_matrix(pd.DataFrame(MATRIX, members, members)).class_names == ("cat", "dog")


def test_update_warns_of_labels_that_disagree_with_the_positions():
    target = pd.DataFrame(TAGS)
    with warns("columns are paired by position"):
        PerClassMetrics(3, task="multilabel").update(target.iloc[:, ::-1], target)
    with warns("taken by position as the classes"):
        PerClassMetrics(labels=["fox", "dog", "cat"]).update(target * 1.0, ["cat"] * 4)
    with warns("preds and mask have their index labels in different orders"):
        PerClassMetrics(2).update(ROWS.preds, ROWS.target, mask=ROWS["mask"][::-1])


def test_class_names_that_reorder_the_classes_of_a_matrix():
    table = pd.DataFrame(MATRIX, ["cat", "dog"], ["cat", "dog"])
    with warns("renames by position.*Leave class_names out.*to_numpy"):
        renamed = Scores.from_matrix(table, class_names=["dog", "cat"])
    assert renamed == Scores.from_matrix(table.to_numpy(), class_names=["dog", "cat"])
    assert Scores.from_matrix(table, class_names=["Katze", "Hund"]).class_names == ("Katze", "Hund")


@pytest.mark.parametrize("option", ["class_names", "group_names"])
def test_a_missing_value_among_the_names(option):
    column = pd.Series(["a", "b", None])
    with warns(r"missing value.*dropna\(\)"):
        PerClassMetrics(3, **{option: column.unique()})
    scores = PerClassMetrics(2, **{option: column.dropna().unique()}).compute()
    assert getattr(scores, option) == ("a", "b")
