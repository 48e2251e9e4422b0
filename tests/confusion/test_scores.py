"""The result, against published and worked values."""

import csv
import gc
import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import datasets, ensemble, metrics, model_selection

from tests.support.helpers import INF, NAN, close, count
from tests.support.memory import peak_bytes
from torch_perclass import PerClassMetrics, Scores, reference

MNIST = [
    [963, 0, 0, 1, 0, 2, 11, 1, 2, 0],
    [0, 1119, 3, 2, 1, 0, 4, 1, 4, 1],
    [12, 3, 972, 9, 6, 0, 6, 9, 13, 2],
    [0, 0, 8, 975, 0, 2, 2, 10, 10, 3],
    [0, 2, 3, 0, 953, 0, 11, 2, 3, 8],
    [8, 1, 0, 21, 2, 818, 17, 2, 15, 8],
    [9, 3, 1, 1, 4, 2, 938, 0, 0, 0],
    [2, 7, 19, 2, 2, 0, 0, 975, 2, 19],
    [8, 5, 4, 8, 6, 4, 14, 11, 906, 8],
    [11, 7, 1, 12, 16, 1, 1, 6, 5, 949],
]
WORKED = {
    "tp": "963 1119 972 975 953 818 938 975 906 949",
    "fp": "50 28 39 56 37 11 66 42 54 49",
    "fn": "17 16 60 35 29 74 20 53 68 60",
    "tn": "8970 8837 8929 8934 8981 9097 8976 8930 8972 8942",
    "precision": ".95064166 .97558849 .96142433 .9456838 .96262626"
    " .986731 .93426295 .95870206 .94375 .9509018",
    "recall": ".98265306 .98590308 .94186047 .96534653 .97046843"
    " .91704036 .97912317 .94844358 .9301848 .94053518",
    "specificity": ".99445676 .99684151 .9956512 .99377086 .99589709"
    " .99879227 .99270073 .99531877 .99401728 .99455011",
}


def of_matrix(device, matrix, **options):
    return Scores.from_matrix(torch.tensor(matrix, device=device), **options)


def test_the_worked_mnist_table(device):
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(100), np.ravel(MNIST)))
    metric = PerClassMetrics(10, device=device)
    for batch in np.split(cells, [1, 8, 8, 300, 5001]):
        metric.update(torch.eye(10)[batch % 10], batch // 10)
    assert metric.compute() == of_matrix(device, MNIST)
    for scores in (metric.compute(), of_matrix(device, MNIST), reference.scores(MNIST)):
        for name, values in WORKED.items():
            close(scores[name], np.array(values.split(), float), 5e-9)


def test_a_scikit_learn_classifier(device):
    x, labels = datasets.make_multilabel_classification(
        n_samples=1000, n_features=10, n_classes=3, n_labels=1, random_state=0
    )
    split = model_selection.train_test_split(x, labels.sum(1), test_size=0.33, random_state=0)
    train_x, test_x, train_y, test_y = split
    model = ensemble.GradientBoostingClassifier(random_state=0).fit(train_x, train_y)
    scores = count(device, model.predict_proba(test_x).astype("f4"), test_y, 4)
    predicted = model.predict(test_x)
    close(scores.sensitivity, metrics.recall_score(test_y, predicted, average=None))
    close(scores.specificity, [metrics.recall_score(test_y != c, predicted != c) for c in range(4)])
    known = of_matrix(device, [[114, 7, 4, 3], [1, 110, 12, 0], [16, 24, 14, 3], [2, 5, 15, 0]])
    close(known.sensitivity, [0.890625, 0.89430894, 0.24561404, 0], 5e-9)
    close(known.specificity, [0.90594059, 0.82608696, 0.88644689, 0.98051948], 5e-9)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("mnist", {"num_classes": 10}, [0.991300, 0.991297, 0.991229, 0.991258]),
        ("cifar10", {"num_classes": 10}, [0.929400, 0.929779, 0.929400, 0.929491]),
        ("imagenet", {"num_classes": 1000}, [0.727320, 0.739040, 0.727320, 0.720482]),
        ("imdb", {"task": "binary"}, [0.895760, 0.895777, 0.895760, 0.895759]),
        (
            "audioset",
            {"num_classes": 527, "task": "multilabel"},
            [0.034166, 0.274967, 0.217016, 0.220968],
        ),
    ],
)
def test_real_predictions(device64, data, name, options, expected):
    file = np.load(data / "predictions" / f"{name}.npz")
    scores = PerClassMetrics(device=device64, **options)(file["preds"], file["target"])
    names = ("accuracy", "macro/precision", "macro/recall", "macro/f1")
    close([scores[name].item() for name in names], expected, 5e-7)
    if name == "imdb":
        assert scores.matrix.tolist() == [[11156, 1344], [1262, 11238]]


SPARSE = ([0, 0, 0, 1, 1], [0, 0, 2, 0, 0], 4)


def three(average, *values):
    return dict(zip((f"{average}{n}" for n in ("precision", "recall", "f1")), values, strict=True))


@pytest.mark.parametrize(
    ("target", "preds", "classes", "options", "expected"),
    [
        (
            *SPARSE,
            {},
            three("", [0.5, 0, 0, NAN], [0.666667, 0, NAN, NAN], [0.571429, 0, 0, NAN]),
        ),
        (*SPARSE, {}, three("macro/", 0.166667, 0.222222, 0.190476)),
        (*SPARSE, {}, three("weighted/", 0.3, 0.4, 0.342857)),
        (*SPARSE, {"zero_division": 1}, three("macro/", 0.5, 0.555556, 0.190476)),
        (*SPARSE, {"zero_division": NAN}, three("macro/", 0.25, 0.333333, 0.190476)),
        ([0, 1, 1], [0, 1, 1], 3, {}, {"recall": [1, 1, NAN], "macro/recall": 1}),
        ([0] * 8 + [1] * 2, [0] * 10, 2, {}, {"macro/precision": 0.4}),
        (
            [0, 1, 1, 2, 2],
            [0, 1, 0, 2, 2],
            3,
            {"ignore_index": 0},
            three("macro/", 1, 0.75, 0.833333),
        ),
        ([0, 0, 0, 1], [0] * 4, 2, {}, {"mcc": 0}),
        ([1, 1, 1], [1, 1, 1], 2, {}, {"mcc": 0, "kappa": NAN}),
        (
            [0, 0, 0, 1],
            [0, 0, 2, 1],
            3,
            {},
            {"balanced_accuracy": 0.833333, "macro/recall": 0.555556, "macro/fnr": 0.444444},
        ),
        ([0, 0, 1, 1], [0, 0, 1, 0], 2, {}, {"lr_positive": [2, INF], "lr_negative": [0, 0.5]}),
    ],
)
def test_undefined_values_and_averages(device, target, preds, classes, options, expected):
    scores = count(device, preds, target, classes, **options)
    for name, value in expected.items():
        close(scores[name], value, 5e-7, name)


def test_selected_classes_all_enter_the_average(device):
    macro = count(device, SPARSE[1], SPARSE[0], 4).select([0, 1, 2, 3]).macro
    close(
        torch.stack([macro.precision, macro.recall, macro["f1"]]), [0.125, 0.166667, 0.142857], 5e-7
    )


@pytest.mark.parametrize("void", [255, -100, 3])
def test_ignore_index_outside_the_classes(device, void):
    scores = count(device, [0, 1, 1, 2, 0], [0, 0, 1, 2, void], 3, ignore_index=void)
    assert (scores.recall.tolist(), scores.num_ignored) == ([0.5, 1, 1], 1)


def test_agreement_scores(device):
    close(count(device, [1, 0, 3, 1], [0, 1, 3, 3], 4).weighted_kappa("quadratic"), 0.52)
    close(of_matrix(device, [[20_000_000, 3], [2, 6]]).mcc, 0.707107, 5e-7)
    close(of_matrix(device, [[2 * 10**17, 3], [2, 6]]).mcc, 0.707107, 5e-7)
    graded = of_matrix(device, [[46, 0, 0], [4, 40, 0], [0, 0, 10]])
    kappas = [graded.kappa, graded.weighted_kappa("linear"), graded.weighted_kappa("quadratic")]
    close(torch.stack(kappas), [0.9315, 0.9412, 0.9541], 5e-5)
    test = of_matrix(device, [[231, 27], [32, 54]])
    values = [test.sensitivity[0], test.specificity[0], test.precision[0], test.npv[0], test.kappa]
    close(torch.stack(values), [0.8953, 0.6279, 0.8783, 0.6667, 0.5336], 5e-5)


@pytest.mark.parametrize("zero_division", [None, 0, 1])
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_without_samples_every_ratio_is_nan(device, task, zero_division):
    scores = PerClassMetrics(3, task=task, zero_division=zero_division, device=device).compute()
    names = [
        "recall",
        "fpr",
        "micro/f1",
        "weighted/npv",
        *["mcc", "kappa"] * (task == "multiclass"),
    ]
    for shown in (scores, scores.select([0])):
        assert np.isnan(list(shown.to_dict(names).values())).all()
    assert scores.normalized().isnan().all()


@pytest.fixture
def pets(device):
    return of_matrix(device, [[5, 3, 0], [1, 8, 1], [0, 4, 2]], class_names=["cat", "dog", "fox"])


def test_select(pets):
    some = pets.select(["fox", 0])
    assert some.class_names == ("fox", "cat")
    assert some.matrix.tolist() == [[2, 0], [0, 5]]
    close(some.recall, [2 / 6, 5 / 8])
    assert some.accuracy == pets.accuracy
    assert some.select(0) == pets.select("cat") == pets.select(torch.tensor([0]))
    for wrong in (["owl"], [3], [-1], [], [0, "cat"], [1]):
        with pytest.raises(ValueError, match="no class|none twice"):
            some.select(wrong)
    with pytest.raises(ValueError, match="Select by index"):
        Scores.from_matrix(pets.matrix, class_names=["crane", "owl", "crane"]).select("crane")


def test_a_result_cannot_be_changed(pets):
    twin = pickle.loads(pickle.dumps(pets))
    for name in ("matrix", "tp", "fp", "fn", "tn", "support", "recall", "num_samples"):
        getattr(pets, name).zero_()
    pets.most_confused()
    pets.worst(by="tp")
    assert pets == twin
    assert pets.to_dict(["tp", "fp", "fn", "tn"]) == twin.to_dict(["tp", "fp", "fn", "tn"])
    with pytest.raises(AttributeError, match="immutable"):
        pets.recall = 1


@pytest.mark.parametrize("total", [2**x + y for x in (7, 8, 15, 16, 31, 32) for y in (-1, 0, 9)])
def test_counts_around_the_end_of_a_narrow_dtype_stay_exact(device, total):
    matrix = np.array([[total - 8, 5], [2, 1]])
    given = Scores.from_matrix(matrix)
    scores = PerClassMetrics(2, device=device).merge_state(given).compute()
    assert scores.num_samples == total
    assert scores.tn.tolist() == [1, total - 8]
    assert (scores + scores).matrix.tolist() == (2 * matrix).tolist()
    assert scores == given == pickle.loads(pickle.dumps(scores))
    assert scores.to_json() == given.to_json()
    for part in (scores, scores.select([0])):
        for name in ("matrix", "tp", "fp", "fn", "tn", "support", "num_samples"):
            assert getattr(part, name).dtype == torch.int64, name
    expected = reference.scores(matrix)
    for name in ("precision", "specificity", "macro/f1", "accuracy"):
        close(scores[name], expected[name], name=name)


@pytest.mark.parametrize("bits", [8, 15, 16])
@pytest.mark.parametrize("beyond", [-1, 0, 1])
@pytest.mark.parametrize("cells", [[(0, 1)], [(0, 1), (0, 2)], [(1, 0), (2, 0)]])
def test_mistakes_that_pile_up_in_a_cell_a_row_or_a_column_stay_exact(bits, beyond, cells):
    matrix = np.zeros((40, 40), int)
    for cell in cells:
        matrix[cell] = 2**bits // len(cells)
    matrix[cells[0]] += beyond
    scores = PerClassMetrics(40).merge_state(Scores.from_matrix(matrix)).compute()
    assert (scores.fp.tolist(), scores.fn.tolist()) == (list(matrix.sum(0)), list(matrix.sum(1)))
    assert scores.tn.tolist() == list(matrix.sum() - matrix.sum(0) - matrix.sum(1))
    assert scores.matrix.tolist() == matrix.tolist()


def test_more_ignored_samples_than_int32_holds(device):
    metric = PerClassMetrics(2, ignore_index=-1, device=device)
    metric.update([0], [-1])
    for _ in range(32):
        metric.merge_state(metric.compute())
    assert metric.compute().num_ignored == 2**32


def test_adding_and_comparing(pets):
    assert (pets + pets.to("cpu")).matrix.tolist() == (2 * pets.matrix).tolist()
    unnamed, filled = (
        Scores.from_matrix(pets.matrix),
        Scores.from_matrix(pets.matrix, zero_division=1),
    )
    assert pets == pets.to("cpu")
    assert all(pets != other for other in (pets + pets, unnamed, pets.select([0, 1]), "pets"))
    assert unnamed != filled
    for a, b, says in ((pets, unnamed, "class_names"), (unnamed, filled, "zero_division")):
        with pytest.raises(ValueError, match=says):
            a + b


@pytest.mark.parametrize(
    "matrix", [[1, 2], [[1, 2]], [[1, -1], [0, 1]], [[1, NAN], [0, 1]], [[2**62, 0], [0, 2**62]]]
)
def test_from_matrix_refuses_what_is_no_matrix_of_counts(matrix):
    with pytest.raises(ValueError, match="matrix has"):
        Scores.from_matrix(matrix)


def test_a_matrix_of_weights_does_not_invent_a_number_of_samples(device64):
    scores = of_matrix(device64, [[0.5, 0.25], [0, 1]])
    close(scores.recall, [2 / 3, 1])
    assert Scores.from_json(scores.to_json()) == scores
    assert "samples" not in str(scores)
    with pytest.raises(ValueError, match="num_samples is unknown"):
        _ = scores.num_samples


def test_what_does_not_exist_is_an_error(pets, device):
    labels = count(device, [[1, 0]], [[1, 1]], 2, task="multilabel")
    for call, says in (
        (lambda: pets["recal"], "no score 'recal'"),
        (lambda: pets["macro/accuracy"], "no score"),
        (lambda: pets.worst(by="accuracy"), "single number"),
        (lambda: pets.fbeta(-1), "beta"),
        (lambda: pets.groups, "num_groups"),
        (lambda: labels.mcc, "multilabel"),
        (lambda: labels.weighted_kappa("linear"), "multilabel"),
        (labels.most_confused, "multilabel"),
    ):
        with pytest.raises(ValueError, match=says):
            call()


def test_worst_and_most_confused(pets, device):
    assert [name for name, _ in pets.worst(2)] == ["fox", "cat"]
    assert pets.worst(1, by="fpr") == [("dog", 0.5)]
    assert pets.most_confused(9) == [
        ("fox", "dog", 4),
        ("cat", "dog", 3),
        ("dog", "cat", 1),
        ("dog", "fox", 1),
    ]
    unseen = count(device, [0, 1], [0, 0], 3, zero_division=0)
    assert unseen.worst() == [("0", 0.5)]
    background = count(device, [0, 1], [1, 1], 2, ignore_index=0)
    assert [name for name, _ in background.worst(by="f1")] == ["1"]


def test_to_dict(pets):
    values = pets.to_dict(["recall", "weighted/f1", "mcc", "support"], prefix="val.", sep=".")
    assert list(values) == [
        *(f"val.{name}.{pet}" for name in ("recall", "support") for pet in pets.class_names),
        *("val.macro.recall", "val.weighted.f1", "val.mcc", "val.accuracy"),
    ]
    assert {type(value) for value in values.values()} == {float}
    assert values["val.recall.cat"] == 5 / 8
    assert list(pets.to_dict("f1", per_class=False)) == ["macro/f1", "accuracy"]


def test_keys_are_safe_and_unique(device):
    names = ["tench, Tinca", "(x)", "猫", "Cat", "C++", "C#", "cat", "4_C", "2"]
    keys = ["tench_Tinca", "x", "2", "3_Cat", "4_C", "5_C", "6_cat", "7_4_C", "8_2"]
    scores = PerClassMetrics(class_names=names, device=device).compute()
    assert list(scores.to_dict("recall"))[:-2] == [f"recall/{key}" for key in keys]
    assert next(iter(scores.select("C#").to_dict("recall"))) == "recall/5_C"


def test_rows_suit_pandas_and_csv(device):
    names = ['a,"b"\n', "=1+1"]
    scores = of_matrix(device, [[3, 1], [0, 0]], class_names=names)
    frame = pd.DataFrame(scores.to_rows())
    assert frame["class"].tolist() == names
    assert frame["support"].tolist() == [4, 0]
    close(frame["recall"].to_numpy(), [0.75, NAN])
    rows, file = scores.to_rows(escape_formulas=True), io.StringIO(newline="")
    writer = csv.DictWriter(file, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    file.seek(0)
    assert [row["class"] for row in csv.DictReader(file)] == [names[0], "'=1+1"]


def test_a_crosstab_is_aligned_by_its_axes():
    target, preds = ["a", "b", "c"], ["a", "b", "d"]
    scores = Scores.from_matrix(pd.crosstab(pd.Series(target), pd.Series(preds)))
    assert scores.class_names == ("a", "b", "c", "d")
    close(scores.matrix, metrics.confusion_matrix(target, preds))
    numbered = pd.crosstab(pd.Series([0, 1, 2]), pd.Series([0, 1, 3]))
    assert Scores.from_matrix(numbered) == Scores.from_matrix(scores.matrix)
    swapped = pd.DataFrame([[1, 5], [7, 2]], ["y", "x"], ["x", "y"])
    assert Scores.from_matrix(swapped).matrix.tolist() == [[5, 1], [2, 7]]
    assert Scores.from_matrix(swapped.add_prefix("as ")).tp.tolist() == [5, 7]
    with pytest.raises(ValueError, match="margins=False"):
        Scores.from_matrix(pd.crosstab(pd.Series(target), pd.Series(target), margins=True))


@pytest.mark.parametrize("weight", [None, [0.5, 2]])
def test_a_report_does_not_copy_the_matrix(weight):
    scores = count("cpu", [1, 4000], [2, 4000], 4096, weight=weight)
    assert peak_bytes(lambda: str(scores), torch.device("cpu")) < 30e6  # it takes 134 MB


def test_logger_keys_of_many_metrics_take_bounded_memory():
    def kept_after(metrics):
        for number in metrics:
            names = [f"class {number} {i}" for i in range(100)]
            PerClassMetrics(class_names=names).compute().to_dict()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    first, second = kept_after(range(100, 130)), kept_after(range(130, 190))
    tracemalloc.stop()
    assert second < 1.2 * first


def test_names_from_elsewhere_lead_to_ours():
    scores = Scores.from_matrix([[3, 1], [2, 4]])
    with pytest.raises(ValueError, match="Did you mean 'f1'"):
        scores["f1_score"]
    with pytest.raises(ValueError, match="PerClassCurves"):
        scores["macro/auroc"]


def test_none_lists_all():
    scores = Scores.from_matrix(torch.ones(7, 7, dtype=torch.int64))
    assert (len(scores.worst(None)), len(scores.most_confused(None))) == (7, 42)
