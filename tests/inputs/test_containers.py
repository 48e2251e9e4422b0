"""Lists, object arrays and columns give the counts that clean arrays give."""

import collections
import datetime
import enum
import tracemalloc
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn import metrics as sk

from tests.support.helpers import NAN, close, count
from torch_perclass import InvalidInputError, PerClassMetrics, evaluate, reference


class Animal(str, enum.Enum):
    CAT = "cat"
    DOG = "dog"
    FOX = "fox"


Plain = enum.Enum("Plain", {"CAT": "cat", "DOG": "dog", "FOX": "fox"})


def objects(values):
    return np.array(values, object)


def object_series(values):
    return pd.Series(values, dtype=object)


@pytest.mark.parametrize("hold", [list, tuple, collections.deque, objects, pd.Series])
@pytest.mark.parametrize("kind", [Animal, Plain])
def test_members_of_an_enum_stand_for_their_values(kind, hold):
    preds, target = hold([kind.CAT] * 3), hold(list(kind))
    scores = evaluate(preds=preds, target=target, group=target)
    assert scores.class_names == scores.group_names == ("cat", "dog", "fox")
    close(scores.by_group("accuracy"), [1, 0, 0])
    close(scores.accuracy, 1 / 3)
    close(PerClassMetrics(labels=kind)(preds, target).matrix, scores.matrix)


def test_a_single_member_and_nested_ones():
    metric = PerClassMetrics(class_names=Animal, group_names=Animal)
    scores = metric([[Animal.FOX, "dog"]], [["fox", Animal.CAT]], group=Animal.DOG)
    assert scores.groups["dog"].tp.tolist() == [0, 0, 1]


@pytest.mark.parametrize("gap", [NAN, None, np.float32("nan"), pd.NA, pd.NaT], ids=repr)
@pytest.mark.parametrize("name", ["preds", "target", "group"])
def test_a_gap_among_strings_is_missing(name, gap):
    arguments = dict.fromkeys(["preds", "target", "group"], ("a", "b", "a"))
    arguments[name] = ["a", "b", gap]
    with pytest.raises(InvalidInputError, match=r"first at \[2\]: missing|group that is missing"):
        evaluate(**arguments)
    scores = evaluate(**arguments, on_invalid="skip")
    assert scores.class_names == scores.group_names == ("a", "b")
    assert (scores.num_samples, scores.num_invalid) == (2, 1)


def test_the_word_nan_is_a_class():
    assert evaluate(preds=["a", "nan"], target=["a", "nan"]).class_names == ("a", "nan")


@pytest.mark.parametrize("options", [{"labels": ["a", "b"]}, {"classes": 2}])
def test_a_batch_of_nothing_but_gaps(options):
    assert count("cpu", [None], [None], on_invalid="skip", **options).num_invalid == 1


@pytest.mark.parametrize("hold", [list, pd.Series, pl.Series, pd.Categorical])
def test_one_long_string_does_not_lengthen_the_others(hold):
    target = hold(["a", "b"] * 1000)
    preds = hold(["a", "b"] * 999 + ["a", "x" * 20_000])  # 160 MB at a fixed width
    evaluate(preds=target, target=target)
    tracemalloc.start()
    try:
        scores = evaluate(preds=preds, target=target, group=preds)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert scores.tp.tolist() == [1000, 999, 0]
    assert peak < 5e6


INTEGERS = {
    "list": list,
    "list with NaN": lambda x: [NAN if value is None else value for value in x],
    "objects": object_series,
    "nullable": lambda x: pd.Series(pd.array(x)),
    "nullable array": pd.array,
    "nullable index": lambda x: pd.Index(pd.array(x)),
    "nullable frame": lambda x: pd.DataFrame({"id": pd.array(x)}),
    "categorical": lambda x: pd.Categorical(pd.array(x)),
    "polars": pl.Series,
    "polars frame": lambda x: pl.DataFrame({"id": x}),
}


@pytest.mark.parametrize("gap", [[], [None]], ids=["full", "gap"])
@pytest.mark.parametrize("hold", INTEGERS)
def test_long_ids_stay_apart(hold, gap):
    ids = [2**53, 2**53 + 1, 7, *gap]
    preds, target = [0, 1, 1, 1][: len(ids)], [0, 0, 1, 1][: len(ids)]
    scores = evaluate(preds=preds, target=target, group=INTEGERS[hold](ids), on_invalid="skip")
    assert scores.group_names == tuple(str(x) for x in sorted(ids[:3]))
    assert (scores.by_group("accuracy").tolist(), scores.num_invalid) == ([1, 1, 0], len(gap))
    options = {"ignore_index": 2**53 + 1, "on_invalid": "skip"}
    assert count("cpu", preds, INTEGERS[hold](ids), 8, **options).num_ignored == 1


@pytest.mark.parametrize(
    "group",
    [
        [2**64 - 2, 2**64 - 1, 1],
        [2**70, 2**70 + 1, 1],
        np.array([2**64 - 2, 2**64 - 1, 1], np.uint64),
        pd.Series([2**64 - 2, 2**64 - 1, 1, None], dtype="UInt64"),
        pl.Series([2**64 - 2, 2**64 - 1, 1, None], dtype=pl.UInt64),
    ],
)
def test_hashes_as_groups(group):
    zeros = [0] * len(group)
    scores = evaluate(preds=zeros, target=zeros, group=group, on_invalid="skip")
    assert set(scores.group_names) == {str(x) for x in list(group)[:3]}
    assert [part.num_samples for part in scores.groups] == [1, 1, 1]


def test_long_ids_as_classes():
    ids = pd.Series([2**53, 2**53 + 1], dtype="Int64")
    with pytest.raises(ValueError, match="as strings"):
        evaluate(preds=ids, target=ids)
    assert evaluate(preds=ids.astype(str), target=ids.astype(str)).tp.tolist() == [1, 1]


# Read as logits, the label 1 would fall short of this threshold.
STRICT = {"from_logits": True, "threshold": 0.9, "on_invalid": "skip"}


@pytest.mark.parametrize("values", [[1, 0, None], [True, False, None]])
@pytest.mark.parametrize("hold", [name for name in INTEGERS if name != "list with NaN"])
def test_labels_with_a_gap_stay_labels(hold, values):
    scores = count("cpu", INTEGERS[hold](values), [1, 0, 1], task="binary", **STRICT)
    assert (scores.tp.tolist(), scores.num_invalid) == ([1, 1], 1)


@pytest.mark.parametrize(
    "preds",
    [
        pl.DataFrame({"a": [1, None], "b": [False, True]}),
        pl.DataFrame({"a": [1, None], "b": [0, 1]}).to_struct(),
        pl.Series([[1, 0], [None, 1]]),
        pl.Series([[1, 0], [None, 1]], dtype=pl.Array(pl.Int8, 2)),
        pd.Series([[1, 0], [None, 1]]),
        pd.DataFrame({"a": pd.Categorical([1, None]), "b": [0, 1]}),
        pd.DataFrame({"a": object_series([1, None]), "b": [False, True]}),
    ],
)
def test_rows_of_labels_with_a_gap_stay_labels(preds):
    scores = count("cpu", preds, [[1, 0], [1, 1]], 2, task="multilabel", **STRICT)
    assert (scores.tp.tolist(), scores.fn.tolist(), scores.num_invalid) == ([1, 1], [0, 0], 1)


@pytest.mark.parametrize(
    "preds",
    [
        pd.Series([0.3, 0.9, None], dtype="Float32"),
        pl.Series([0.3, 0.9, None], dtype=pl.Float32),
        pl.Series([[0.3], [0.9], [None]], dtype=pl.List(pl.Float32)),
        object_series([np.float32(0.3), np.float32(0.9), None]),
    ],
)
def test_scores_with_a_gap_keep_their_precision(preds):
    scores = count("cpu", preds, [0, 1, 1], task="binary", threshold=0.3, on_invalid="skip")
    assert (scores.tp.tolist(), scores.num_invalid) == ([1, 1], 1)


@pytest.mark.parametrize("hold", [object_series, objects, pl.Series, pd.Categorical])
def test_every_argument_may_hold_its_numbers_as_objects(hold):
    given = {
        "preds": [0, 1, 2, 2],
        "target": [0, 1, 1, 2],
        "mask": [True, True, True, False],
        "sample_weight": [0.5, 1.0, 2.0, 3.0],
    }
    expected = reference.confusion_matrix(num_classes=3, **given)
    close(evaluate(**{name: hold(x) for name, x in given.items()}).matrix, expected)


def test_decimals_and_a_column_of_rows():
    rows = pd.Series([np.array([0.2, 0.8]), np.array([0.6, 0.4])])
    scores = evaluate(preds=rows, target=[1, 1], sample_weight=[Decimal("1.5"), Decimal(2)])
    assert scores.matrix.tolist() == [[0, 0], [2, 1.5]]


def test_intervals_as_classes_and_groups():
    ages, guesses, edges = [3, 7, 7, 15], [3, 3, 7, 15], [0, 5, 10, 20]
    target, preds = pd.cut(ages, edges), pd.cut(guesses, edges)
    scores = evaluate(preds=preds, target=target, group=target)
    assert scores.class_names == scores.group_names == ("(0, 5]", "(5, 10]", "(10, 20]")
    close(scores.matrix, sk.confusion_matrix(target.codes, preds.codes))
    metric = PerClassMetrics(class_names=target.categories, group_names=target.categories)
    close(metric(preds, target, group=target).by_group("accuracy"), [1, 0.5, 1])


DAYS = ["2024-01-02", "2024-01-01", "2024-01-02"]


@pytest.mark.parametrize(
    "group",
    [
        [datetime.date.fromisoformat(day) for day in DAYS],
        np.array(DAYS, "M8[D]"),
        np.array(DAYS, "M8[ns]"),
        pd.Series(pd.to_datetime(DAYS)),
        pd.Series(pd.to_datetime(DAYS, utc=True)),
        pd.Categorical(pd.to_datetime(DAYS)),
        pd.PeriodIndex(DAYS, freq="D"),
        pl.Series(DAYS).str.to_date(),
    ],
)
def test_dates_as_groups(group):
    scores = evaluate(preds=[0, 1, 1], target=[0, 0, 1], group=group)
    assert [name[:10] for name in scores.group_names] == ["2024-01-01", "2024-01-02"]
    assert scores.by_group("accuracy").tolist() == [0, 1]


def test_dates_and_uuids_are_looked_up_in_the_group_names():
    days = pd.Series(pd.to_datetime([*DAYS[:2], None]))
    for group, names in ((days, days.dropna()), ([uuid.UUID(int=1), uuid.UUID(int=2), None],) * 2):
        options = {"group_names": list(names)[:2], "on_invalid": "skip"}
        scores = count("cpu", [0, 1, 1], [0, 0, 1], 2, group=group, **options)
        assert (scores.by_group("accuracy").tolist(), scores.num_invalid) == ([1, 0], 1)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"preds": [{"label": 0}, {"label": 1}]}, "holds objects of type dict"),
        ({"preds": iter([0, 1])}, "is of type list_iterator.*a list of them"),
        ({"preds": [["a", "b"], ["a"]]}, "rows differ in length"),
        ({"preds": pd.Series([[0, 1], [0]])}, "rows differ in length"),
        ({"preds": np.array([0j, 1j])}, "dtype complex128"),
        ({"mask": ["yes", "no"]}, "mask holds names, such as 'yes'"),
        ({"sample_weight": ["1.5", NAN]}, "sample_weight holds names, such as '1.5'"),
        ({"group": np.array([1, 2], "M8[ns]")}, "finer than a microsecond"),
    ],
)
def test_refusals_name_the_cause(arguments, says):
    with pytest.raises((TypeError, ValueError), match=says):
        evaluate(**{"preds": [0, 1], "target": [0, 1]} | arguments)


def test_lists_that_mix_tensors_with_numbers():
    score = torch.tensor(0.9, dtype=torch.bfloat16, requires_grad=True)
    assert count("cpu", [score, 0.2], [torch.tensor(1), 0], task="binary").accuracy == 1
    elsewhere = torch.tensor(1, device="meta")
    with pytest.raises(TypeError, match="tensors on meta among other values"):
        count("cpu", [elsewhere, 0], [1, 0], 2)
    with pytest.raises(TypeError, match="on both meta and cpu"):
        count("cpu", [elsewhere, torch.tensor(0)], [1, 0], 2)


@pytest.mark.filterwarnings("ignore:.*MaskedTensors is in prototype")
def test_masked_tensors():
    masked = torch.masked.masked_tensor(torch.tensor([1, 1]), torch.tensor([True, False]))
    with pytest.raises(TypeError, match=r"get_data\(\), and mask=target.get_mask\(\)"):
        count("cpu", [1, 0], masked, 2)
    assert count("cpu", [1, 0], masked.get_data(), 2, mask=masked.get_mask()).accuracy == 1
    with pytest.raises(TypeError, match=r"to_tensor\(False\)"):
        count("cpu", [1, 0], [1, 1], 2, mask=masked)
    assert count("cpu", [1, 0], [1, 1], 2, mask=masked.to_tensor(False)).accuracy == 1


def test_subclasses_and_lists_of_tensors_compile():
    metric, rows = PerClassMetrics(2), torch.nn.Parameter(torch.eye(2))
    torch.compiler.reset()
    update = torch.compile(metric.update, fullgraph=True, backend="eager")
    update(rows, [torch.tensor(0), torch.tensor(0)])
    assert metric.compute().matrix.tolist() == [[1, 1], [0, 0]]


def test_the_reference_takes_tensors_as_models_give_them(device):
    def tensor(values, dtype=torch.bfloat16):
        return torch.tensor(values, dtype=dtype, device=device, requires_grad=True)

    preds, target, weight = [[0.25, 0.75], [0.75, 1]], [[0, 1], [0, 1]], [1, 2]
    matrix = reference.confusion_matrix(
        [tensor(preds[0]), preds[1]],
        tensor(target),
        2,
        task="multilabel",
        threshold=tensor([0.5, 0.5]),
        mask=tensor([1, 1]),
        sample_weight=tensor(weight),
    )
    decisions = np.array(preds) > 0.5
    close(matrix, sk.multilabel_confusion_matrix(target, decisions, sample_weight=weight))
    close(reference.exact_match(tensor(preds), tensor(target), sample_weight=tensor(weight)), 1 / 3)
    assert reference.auroc(tensor(preds[0]), tensor([0, 1]), sample_weight=tensor(weight)) == 1
    second = torch.tensor([1], device=device)
    assert reference.scores(tensor([[1, 1], [1, 3]]), classes=second)["macro/recall"] == 0.75


@pytest.mark.parametrize("hold", [list, pd.Series])
def test_a_list_of_masked_arrays(hold):
    rows = [np.ma.array([0, 1, 1], mask=[0, 0, 1])] * 2
    preds = np.array([[0, 1, 0]] * 2)
    with pytest.raises(TypeError, match=r"numpy\.ma\.stack.*mask=~target\.mask"):
        PerClassMetrics(2).update(preds, hold(rows))
    target = np.ma.stack(rows)
    assert PerClassMetrics(2)(preds, target.data, mask=~target.mask).accuracy == 1


class WithMetadata(torch.Tensor):
    """Like MONAI's MetaTensor, it spreads to the result of every operation."""


@pytest.mark.parametrize("groups", [2, 5000])
def test_results_of_a_subclass_hold_plain_tensors(groups):
    labels = torch.tensor([0, 1, 1]).as_subclass(WithMetadata)
    scores = PerClassMetrics(8, num_groups=groups)(labels, labels, group=labels)
    assert {type(x) for x in (scores.matrix, scores.recall, scores.by_group("f1"))} == {
        torch.Tensor
    }
    assert scores.matrix.diagonal()[:2].tolist() == [1, 2]
