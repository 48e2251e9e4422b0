"""Each slice is the result of its own rows, however it was cut, and bad columns are refused."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.curve_problems import curve_problem
from tests.support.entity_problems import sentences
from tests.support.helpers import close, counts_of
from tests.support.memory import peak_bytes
from tests.support.problems import problems, seeded
from tests.support.sample_problems import sample_problem
from torch_perclass import (
    InvalidInputError,
    PerClassMetrics,
    PerClassSamples,
    Slices,
    compare,
    evaluate,
)


def as_read(**arguments):
    """The result even of a few random rows, whose shapes may fit another reading too."""
    try:
        return evaluate(**arguments)
    except InvalidInputError as error:
        return error.scores


def sites_for(rows, seed):
    return np.random.default_rng(seed).choice(["Oslo", "Lima", "Rome"], rows)


def assert_same(actual, expected):
    """Sums of weights may differ in their last bits."""
    assert actual.class_names == expected.class_names
    close(counts_of(actual), counts_of(expected))
    assert actual == expected or counts_of(actual).is_floating_point()


@settings(max_examples=120)
@given(problems(), st.integers(0, 99))
def test_each_slice_is_the_result_of_its_own_rows(problem, seed):
    options = problem.options | {"num_classes": problem.classes, "num_groups": None}
    site = sites_for(len(problem), seed)
    slices = as_read(**problem.arguments, **options, slice_by=site)
    assume(isinstance(slices, Slices))
    assert list(slices) == sorted(set(site))
    assert slices.overall == evaluate(**problem.arguments, **options)
    for name, result in slices.items():
        assert_same(result, as_read(**problem.rows(torch.tensor(site == name), "cpu"), **options))


@pytest.mark.parametrize("seed", range(25))
def test_invalid_samples_are_tallied_in_their_own_slice(seed):
    problem, site = seeded(seed, 12, faults=True), sites_for(12, seed)
    options = problem.options | {"num_classes": problem.classes, "on_invalid": "skip"}
    slices = as_read(**problem.arguments, **options, slice_by=site)
    for name, result in slices.items() if isinstance(slices, Slices) else ():
        own = as_read(**problem.rows(torch.tensor(site == name), "cpu"), **options)
        assert (result.num_invalid, result.num_samples) == (own.num_invalid, own.num_samples)
        close(result.tp, own.tp)


@pytest.mark.parametrize("seed", range(6))
def test_slices_of_sentences(seed):
    problem, site, document = sentences(seed), sites_for(12, seed), np.arange(12) // 2
    options = {"task": "entities", "class_names": problem.tags, "ignore_index": -100}
    preds, target = problem.as_text()
    for group in (None, document):
        padded = {"preds": problem.logits(), "target": problem.target, "class_dim": -1}
        for arrays in (padded, {"preds": pd.Series(preds), "target": target}):
            slices = evaluate(**arrays, **options, group=group, slice_by=site)
            for name, result in slices.items():
                rows = torch.tensor(site == name)
                own = evaluate(preds=problem.preds[rows], target=problem.target[rows], **options)
                close(result.matrix, own.matrix)


def test_more_slices_than_a_byte_can_number():
    site = np.arange(600) % 300
    slices = evaluate(preds=site % 7, target=site % 7, slice_by=site)
    expected = [(2 * (np.arange(7) == at % 7)).tolist() for at in range(300)]
    assert [slices[str(at)].support.tolist() for at in range(300)] == expected


@pytest.mark.parametrize("axis", [0, -2])
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_scores_with_the_classes_on_their_first_axis(task, axis):
    preds, site = torch.rand(8, 3), list("abababcc")
    target = torch.randint(2, (8, 3) if task == "multilabel" else (8,))
    arguments = {"task": task, "sample_weight": torch.arange(8.0), "slice_by": site}
    mask = torch.rand(target.shape) < 0.8
    turned = evaluate(preds=preds.T, target=target.t(), mask=mask.t(), class_dim=axis, **arguments)
    assert turned == evaluate(preds=preds, target=target, mask=mask, **arguments)


@pytest.mark.parametrize("make", [seeded, curve_problem])
@pytest.mark.parametrize("seed", range(12))
def test_slices_of_a_result_in_groups_are_those_counted_alone(make, seed):
    problem, patient, site = make(seed, 30), torch.arange(30) % 7, sites_for(7, seed)
    problem.options |= {"num_groups": None} | ({"bins": 256} if make is curve_problem else {})

    def count(patients):
        metric = problem.metric("cpu", group_names=[f"P{i}" for i in patients])
        rows = torch.isin(patient, torch.tensor(patients))
        group = [f"P{i}" for i in patient[rows].tolist()]
        return metric(**problem.rows(rows, "cpu") | {"group": group})

    whole = count(list(range(7)))
    slices = whole.slice_by({f"P{i}": name for i, name in enumerate(site)})
    assert slices.overall is whole
    for name, result in slices.items():
        expected = count(np.flatnonzero(site == name).tolist())
        assert result.group_names == expected.group_names
        assert_same(result, expected)


@pytest.mark.parametrize("seed", range(12))
def test_slices_of_samples_are_those_of_the_arrays(seed):
    problem, site = sample_problem(seed, 60), sites_for(60, seed)
    options = problem.options | {"num_classes": problem.classes, "slice_by": site}
    for group in (None, np.arange(60) // 4):
        slices = problem.samples().scores(group, slice_by=site)
        expected = evaluate(**problem.arguments, **options, group=group)
        assert slices == expected
        assert str(slices) == str(expected)


def test_samples_keep_their_selection_and_refuse_a_shuffled_column():
    samples = PerClassSamples(3, num_samples=4)([0, 1, 2, 2], [0, 1, 2, 1]).exclude(0)
    assert samples.scores(slice_by=list("aabb"))["b"].class_names == ("1", "2")
    with pytest.raises(ValueError, match="slice_by.sort_index"):
        samples.scores(slice_by=pd.Series(list("baba")).sort_values())
    with pytest.raises(ValueError, match=r"slice_by has shape \(3,\); expected \(4,\)"):
        samples.scores(slice_by=list("aab"))


TABLE = pd.DataFrame(
    {
        "preds": ["ill", "well", "ill", "well", "well", "well"],
        "target": ["ill", "ill", "well", "well", "well", "well"],
        "patient": ["P1", "P1", "P2", "P2", "P10", "P10"],
        "site": ["Oslo", "Oslo", "Oslo", "Oslo", "Lima", "Lima"],
        "scanner": [7, 12, 7, 7, 12, 12],
    }
)


def sliced(slice_by, **options):
    return evaluate(preds=TABLE.preds, target=TABLE.target, slice_by=slice_by, **options)


def test_a_slice_may_cut_through_a_group_and_has_the_classes_of_the_whole():
    slices = sliced(TABLE.scanner, group=TABLE.patient)
    assert [each.group_names for each in slices.values()] == [("P1", "P2"), ("P1", "P10")]
    named = sliced(TABLE.scanner, group=TABLE.patient, group_names=iter(["P2", "P10", "P1", "P0"]))
    assert named["12"].group_names == ("P10", "P1")
    assert sliced(TABLE.site)["Lima"].class_names == ("ill", "well")


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, dict])
def test_each_of_several_columns_is_sliced_on_its_own(hold):
    slices = sliced(hold(TABLE[["site", "scanner"]].to_dict("list")))
    assert list(slices) == [("site", "Lima"), ("site", "Oslo"), ("scanner", "7"), ("scanner", "12")]
    assert slices["site", "Oslo"] == sliced(TABLE.site)["Oslo"]
    assert slices["scanner", 12] == sliced(TABLE.scanner)["12"]


@pytest.mark.parametrize(
    ("column", "sizes"),
    [
        (["b", None, "a", "b", np.nan, "b"], {"a": 1, "b": 3, "(missing)": 2}),
        ([0, 1, np.nan, 1, 1, 0], {"0": 2, "1": 3, "(missing)": 1}),
        (pd.array([10, 9, None, 9, 9, 10], "Int64"), {"9": 3, "10": 2, "(missing)": 1}),
        (pl.Series([2**60, None, 1, 1, 1, 1]), {"1": 4, str(2**60): 1, "(missing)": 1}),
        ([None] * 6, {"(missing)": 6}),
        (["(missing)", None, "a", "a", "a", "a"], {"(missing)": 2, "a": 4}),
        (torch.tensor([[-1], [3], [3], [3], [3], [3]]), {"-1": 1, "3": 5}),
        (torch.arange(6, dtype=torch.uint8) % 2, {"0": 3, "1": 3}),
        (np.arange(6) > 3, {"0": 4, "1": 2}),
        (
            pd.Categorical([*list("bbbaa"), None], list("cba"), True),
            {"b": 3, "a": 2, "(missing)": 1},
        ),
        (pl.Series(list("bbbaaa"), dtype=pl.Enum(list("cba"))), {"b": 3, "a": 3}),
        (pd.cut([1, 2, 30, 40, 50, 6], [0, 5, 10, 99]), {"(0, 5]": 2, "(5, 10]": 1, "(10, 99]": 3}),
    ],
)
def test_the_names_and_the_order_of_slices(column, sizes):
    found = {name: int(each.num_samples) for name, each in sliced(column).items()}
    assert list(found.items()) == list(sizes.items())


@pytest.mark.parametrize(
    ("column", "error", "says"),
    [
        (list("ab"), ValueError, r"slice_by has shape \(2,\); expected \(6,\)"),
        ({"site": TABLE.site, "age": [1]}, ValueError, r"slice_by\['age'\] has shape \(1,\)"),
        (np.zeros((6, 2)), ValueError, "several columns as a DataFrame or a dict"),
        ("site", TypeError, "expected a column"),
        ({"P1": "Oslo"}, TypeError, r"call \.slice_by"),
        ({}, ValueError, "at least one"),
        (TABLE[["site", "site"]], ValueError, "none twice"),
        (np.linspace(0, 1, 6), ValueError, "holds 0.2.*Bin the column"),
        ([np.inf] * 6, ValueError, "holds inf"),
    ],
)
def test_bad_columns(column, error, says):
    with pytest.raises(error, match=says):
        sliced(column)


def test_too_many_slices_are_refused_before_anything_is_counted():
    ids, invalid = np.arange(1001), {"preds": [5] * 1001, "target": [0] * 1001, "num_classes": 2}
    for column in (ids, {"a": ids % 600, "b": ids % 401}):
        with pytest.raises(ValueError, match="to 1,001; expected at most 1,000. Bin the column"):
            evaluate(**invalid, slice_by=column)
    assert len(evaluate(preds=ids % 2, target=ids % 2, slice_by=ids % 1000)) == 1000


def test_a_column_in_another_order_is_refused():
    with pytest.raises(ValueError, match="slice_by and target.*different orders"):
        sliced(TABLE.site[::-1])


@pytest.mark.parametrize("hold", [list, pd.Series])
def test_a_list_of_tags_for_each_row(hold):
    rows, tags = hold([["dark"], ["dark", "rain"], [], ["rain"]]), ["dark", "rain"]
    arrays = {"preds": [0, 1, 1, 0], "target": [0, 1, 0, 1]}
    with pytest.raises(ValueError, match=r"slice_by holds.*\['dark', 'rain'\].*tag in row"):
        evaluate(**arrays, slice_by=rows)
    slices = evaluate(**arrays, slice_by={tag: [tag in row for row in rows] for tag in tags})
    assert (slices["dark", True].accuracy, slices["rain", True].accuracy) == (1, 0.5)


def test_a_slice_of_nothing_but_empty_sentences():
    tags, sites = [["O", "B-PER"], [], []], ["a", "b", "b"]
    arrays = {"preds": tags, "target": tags, "task": "entities", "slice_by": sites}
    slices = evaluate(**arrays)
    assert (slices["a"].micro.f1, slices["b"].num_samples) == (1, 0)
    assert "overall" in str(slices)
    assert "overall" in str(compare(**arrays, baseline=tags))


def test_no_rows_give_no_slices():
    slices = evaluate(preds=[], target=[], num_classes=2, slice_by=[])
    assert (len(slices), slices.worst(), len(slices.to_rows())) == (0, [], 1)
    assert "overall" in str(slices)


SCORES = evaluate(preds=TABLE.preds, target=TABLE.target, group=TABLE.patient)
PATIENTS = TABLE.groupby("patient", sort=False)[["site", "scanner"]].first()


def test_groups_are_sliced_by_name():
    expected = sliced(TABLE.site, group=TABLE.patient)
    for site in (PATIENTS.site, PATIENTS.site.to_dict() | {"P99": "Rome"}):
        assert SCORES.slice_by(site) == expected
    for columns in (PATIENTS, PATIENTS.to_dict(), dict(PATIENTS.items())):
        assert SCORES.slice_by(columns)["site", "Oslo"] == expected["Oslo"]
    assert list(SCORES.slice_by({"P1": None, "P2": "b", "P10": "b"})) == ["b", "(missing)"]
    ordered = PATIENTS.site.astype(pd.CategoricalDtype(["Oslo", "Lima"], ordered=True))
    assert list(SCORES.slice_by(ordered)) == ["Oslo", "Lima"]


@pytest.mark.parametrize(
    ("site", "error", "says"),
    [
        (["Oslo", "Oslo", "Lima"], TypeError, "is a list, which names no groups"),
        (pl.Series(["Oslo", "Oslo", "Lima"]), TypeError, "names no groups"),
        (pl.DataFrame({"site": list("abc")}), TypeError, "without an index"),
        (TABLE.site, ValueError, "6 rows for 3 groups.*lacks the group 'P1'"),
        (TABLE.set_index("patient").site, ValueError, "repeated labels"),
        (PATIENTS.reset_index(), ValueError, "lacks the group"),
        ({"P1": "Oslo", "P2": "Oslo"}, ValueError, "lacks 1 of the groups, first 'P10'.*a slice"),
    ],
)
def test_what_does_not_name_the_groups_is_refused(site, error, says):
    with pytest.raises(error, match=says):
        SCORES.slice_by(site)


def test_a_column_per_row_is_refused_for_numbered_groups_too():
    scores = PerClassMetrics(2, num_groups=3)([0] * 6, [0] * 6, group=[0, 0, 1, 1, 2, 2])
    with pytest.raises(ValueError, match="6 rows for 3 groups"):
        scores.slice_by(TABLE.site)
    assert scores.slice_by(pd.Series(list("aab")).to_dict())["b"].group_names == ("2",)
    with pytest.raises(ValueError, match="no groups"):
        sliced(TABLE.site).overall.slice_by({})


def test_with_one_row_for_each_group_rows_and_groups_are_not_mistaken_for_each_other():
    table = pd.DataFrame({"case": [3, 2, 1, 0], "site": list("YYXX"), "preds": [1, 1, 0, 0]})
    arrays = {"preds": table.preds.tolist(), "target": [1] * 4}
    scores = evaluate(**arrays, group=table.case)
    with pytest.raises(ValueError, match="default index"):
        scores.slice_by(table.site)
    for named in (table.set_index("case").site, table.groupby("case").site.first()):
        assert scores.slice_by(named)["Y"].accuracy == 1

    site = pd.Series({"a": "X", "b": "X", "c": "Y", "d": "Y"})
    with pytest.raises(ValueError, match="groups' names as its index"):
        evaluate(**arrays, group=list("dcba"), slice_by=site)
    assert evaluate(**arrays, group=list("cdab"), slice_by=site[list("cdab")])["Y"].accuracy == 1
    with pytest.raises(ValueError, match="slice_by and group.*different orders"):
        evaluate(**arrays, group=table.case // 2, slice_by=table.site[::-1])


def test_the_advised_series_shows_a_slice_that_cuts_through_a_group():
    def advised(column):
        return TABLE[["patient", column]].drop_duplicates().set_index("patient")[column]

    assert SCORES.slice_by(advised("site")) == sliced(TABLE.site, group=TABLE.patient)
    with pytest.raises(ValueError, match="cuts through a group"):
        SCORES.slice_by(advised("scanner"))


def test_it_is_a_read_only_mapping():
    slices = sliced(TABLE.site)
    assert isinstance(slices, Slices)
    assert dict(slices).keys() == {"Oslo", "Lima"}
    assert ("Oslo" in slices, "Rome" in slices, slices.get("Rome")) == (True, False, None)
    assert slices != sliced(TABLE.scanner)
    assert slices != sliced(TABLE.site[::-1].to_numpy())
    with pytest.raises(KeyError, match="no slice 'Rome'.*Lima"):
        slices["Rome"]
    with pytest.raises(TypeError):
        slices["Rome"] = slices.overall
    with pytest.raises(AttributeError, match="immutable"):
        slices.overall = None


def test_select_and_exclude_narrow_every_slice():
    slices = sliced(TABLE.site, sample_weight=np.arange(1, 7))
    for narrow in (lambda x: x.select("well"), lambda x: x.exclude("ill")):
        assert narrow(slices).overall == narrow(slices.overall)
        assert narrow(slices)["Oslo"] == narrow(slices["Oslo"])
        bare, named = narrow(slices).to_rows("recall"), slices.to_rows("recall/well")
        assert [list(row.values()) for row in bare] == [list(row.values()) for row in named]


@pytest.mark.parametrize("options", [{}, {"group": TABLE.patient}, {"sample_weight": range(6)}])
def test_a_pickle_keeps_the_intervals_and_names_only_public_paths(options):
    slices = sliced(TABLE[["site", "scanner"]], **options).exclude("ill")
    stored = pickle.dumps(slices)
    assert pickle.loads(stored) == slices
    assert str(pickle.loads(stored)) == str(slices)
    assert not any("torch_perclass." in str(text) for _, text, _ in pickletools.genops(stored))


def test_slices_stay_on_their_device(gpu):
    target = torch.tensor([0, 1, 1, 0]).to(gpu.device)
    for group in (None, torch.arange(4).to(gpu.device)):
        slices = evaluate(preds=target, target=target, group=group, slice_by=target)
        assert slices["1"].recall.device == slices.overall.recall.device == target.device
        assert slices.worst() == [("0", 1), ("1", 1)]


def test_many_slices_of_many_classes_do_not_each_keep_a_matrix():
    target = torch.arange(3000) % 300

    def count_and_read():
        slices = evaluate(preds=target, target=target, slice_by=torch.arange(3000) // 50)
        assert all(each.matrix.trace() == 50 for each in slices.values())

    assert peak_bytes(count_and_read, torch.device("cpu")) < 15 * 8 * 300**2
