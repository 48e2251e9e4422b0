"""An index, column names and categories are followed, or else refused."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as sk

from tests.support.helpers import close
from torch_perclass import PerClassMetrics, Scores, compare, evaluate


def refused(says):
    return pytest.raises(ValueError, match=says)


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


def test_a_crosstab_that_sorted_text_has_no_weighted_kappa():
    table = pd.crosstab(pd.Series(TRUE), pd.Series(PREDICTED))
    with refused("reindex"):
        Scores.from_matrix(table).weighted_kappa("quadratic")
    in_order = table.reindex(index=SCALE, columns=SCALE)
    close(Scores.from_matrix(in_order).weighted_kappa("quadratic"), 4 / 7)


def test_categories_beside_other_values():
    target = ordered(["low", "high", "?"], ["?", *SCALE])
    scores = evaluate(preds=["low", "abstain", "low"], target=target, ignore_index="?")
    assert (scores.class_names, scores.num_ignored) == ((*SCALE, "abstain"), 1)
    unordered = pd.Categorical(TRUE, SCALE)
    assert evaluate(preds=unordered, target=unordered).class_names == tuple(sorted(SCALE))


def test_categories_in_two_orders():
    arguments = {"preds": ordered(PREDICTED, sorted(SCALE)), "target": ordered(TRUE)}
    with refused("ordered both as.*labels="):
        evaluate(**arguments)
    close(evaluate(**arguments, labels=SCALE).weighted_kappa("quadratic"), 4 / 7)


def test_scores_are_not_assumed_to_follow_the_categories():
    target, by_alphabet = ordered(SCALE), np.eye(3)[[1, 2, 0]]  # as predict_proba has them
    with refused(r"labels=\['high', 'low', 'mid'\]"):
        evaluate(preds=by_alphabet, target=target)
    assert evaluate(preds=by_alphabet, target=target, labels=["high", "low", "mid"]).accuracy == 1


@pytest.mark.parametrize("preds", [[0.9, 0.8, 0.1, 0.2], ["ill", "ill", "normal", "normal"]])
def test_the_positive_class_is_never_the_one_that_sorts_last(preds):
    target, scale = ["ill", "normal", "normal", "normal"], ["normal", "ill"]
    with refused(r"labels=\['normal', 'ill'\]"):
        evaluate(preds=preds, target=target, task="binary")
    scores = evaluate(preds=preds, target=target, task="binary", labels=scale)
    close(scores.recall, [2 / 3, 1])
    for column in (ordered(target, scale), pl.Series(target, dtype=pl.Enum(scale))):
        assert evaluate(preds=preds, target=column, task="binary") == scores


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
    with refused(rf"{name}.*by position.*to_numpy\(\).*\.loc\["):
        evaluate(**{**rows, name: turned})
    assert evaluate(**{**rows, name: turned.to_numpy()}) != evaluate(**rows)
    assert evaluate(**{**rows, name: turned.loc[rows.index]}) == evaluate(**rows)


def test_rows_that_were_filtered_differently():
    with refused("paired by position"):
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


def test_predictions_joined_from_batches_beside_a_test_split_are_ordinary():
    split = ROWS.iloc[[4, 0, 1, 5]]
    preds = pd.concat([pd.Series(batch) for batch in np.split(split.preds.to_numpy(), 2)])
    scores = evaluate(preds=preds, target=split.target)
    close(scores.matrix, sk.confusion_matrix(split.target, split.preds))


MATRIX = sk.confusion_matrix(ROWS.target[:5], ROWS.preds[:5])


def test_a_crosstab_with_totals_under_another_name():
    table = pd.crosstab(ROWS.target[:5], ROWS.preds[:5], margins=True, margins_name="Total")
    with refused(r"'Total'.*iloc\[:-1, :-1\].*to_numpy"):
        Scores.from_matrix(table)
    close(Scores.from_matrix(table.iloc[:-1, :-1]).matrix, MATRIX)
    assert len(Scores.from_matrix(table.to_numpy()).class_names) == 3


def test_a_crosstab_with_the_predictions_in_its_rows():
    table = pd.crosstab(ROWS.preds[:5], ROWS.target[:5])
    with refused(r"rows are called 'preds'.*\.T.*rename_axis\(None\)"):
        Scores.from_matrix(table)
    close(Scores.from_matrix(table.T).matrix, MATRIX)
    close(Scores.from_matrix(table.rename_axis(None)).matrix, MATRIX.T)
    close(Scores.from_matrix(table.T.rename_axis("predator")).matrix, MATRIX)


def test_a_crosstab_with_missing_values():
    target, preds = pd.Series([0, 1, 1]), pd.Series([0, 1, None])
    with refused("missing values.*dropna=True"):
        Scores.from_matrix(pd.crosstab(target, preds, dropna=False))
    assert Scores.from_matrix(pd.crosstab(target, preds, dropna=True)).accuracy == 1


def test_a_matrix_with_members_of_an_enum_on_its_axes():
    members = list(enum.Enum("Animal", {"CAT": "cat", "DOG": "dog"}, type=str))
    assert Scores.from_matrix(pd.DataFrame(MATRIX, members, members)).class_names == ("cat", "dog")


def test_update_refuses_rows_in_another_order():
    with refused("preds and mask have their index labels in different orders"):
        PerClassMetrics(2).update(ROWS.preds, ROWS.target, mask=ROWS["mask"][::-1])


def test_a_matrix_whose_axes_spell_the_classes_differently():
    table = pd.DataFrame(MATRIX, ["is cat", "is dog"], ["said cat", "said dog"])
    close(Scores.from_matrix(table.iloc[:, ::-1]).matrix, MATRIX)
    with refused("'Cat' and 'cat'"):
        Scores.from_matrix(pd.DataFrame(MATRIX, ["cat", "dog"], ["Cat", "dog"]))
    close(Scores.from_matrix(pd.DataFrame(MATRIX, ["a", "A"], ["a", "A"])).matrix, MATRIX)


def test_class_names_that_reorder_the_classes_of_a_matrix():
    table = pd.DataFrame(MATRIX, ["cat", "dog"], ["cat", "dog"])
    with refused("another order.*Leave class_names out.*to_numpy"):
        Scores.from_matrix(table, class_names=["dog", "cat"])
    assert Scores.from_matrix(MATRIX, class_names=[1, 2]).class_names == ("1", "2")
    assert Scores.from_matrix(table, class_names=["Katze", "Hund"]).class_names == ("Katze", "Hund")


@pytest.mark.parametrize("option", ["class_names", "group_names"])
def test_a_missing_value_among_the_names(option):
    column = pd.Series(["a", "b", None])
    with refused(r"missing value.*dropna\(\)"):
        PerClassMetrics(3, **{option: column.unique()})
    scores = PerClassMetrics(2, **{option: column.dropna().unique()}).compute()
    assert getattr(scores, option) == ("a", "b")


def test_names_in_a_series_that_kept_its_row_numbers():
    names = pd.Series(["dog", "dog", "cat", "fox"]).drop_duplicates()
    assert PerClassMetrics(class_names=names).compute().class_names == ("dog", "cat", "fox")


@pytest.mark.parametrize("index", [["Dog", "Cat"], ["dog", "fox"], [1, 0], [4, 7]])
def test_a_series_for_each_class_is_not_taken_by_position(index):
    values, names = pd.Series([0.9, 0.1], index), ["cat", "dog"]
    with refused("as its index.*to_numpy"):
        PerClassMetrics(class_names=names, task="multilabel", threshold=values)
    comparison = compare(preds=names, baseline=names, target=names)
    with refused("as its index.*to_numpy"):
        comparison.gate("recall", tolerance=values)
