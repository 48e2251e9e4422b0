"""pyarrow's columns and tables are read as pandas' are."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from torch_perclass import PerClassMetrics, evaluate


def in_chunks(column):
    return pa.chunked_array([column[:1], column[1:]])


def in_pandas(column):
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


holders = pytest.mark.parametrize(
    "hold", [pa.array, in_chunks, in_pandas, lambda column: pa.table({"x": column})]
)


@holders
@pytest.mark.parametrize("encode", [pa.array, lambda x: pa.array(x).dictionary_encode()])
@pytest.mark.parametrize(("no", "yes"), [("cat", "dog"), (0, 1), (False, True)])
def test_nulls_are_missing_labels(hold, encode, no, yes):
    arrays = {"preds": hold(encode([no, yes, None, None])), "target": [no, yes, yes, no]}
    options = {"task": "binary", "labels": [no, yes]}
    with pytest.raises(ValueError, match="2 with a predicted label.*missing"):
        evaluate(**arrays, **options)
    scores = evaluate(**arrays, **options, on_invalid="skip")
    assert (scores.accuracy, scores.num_invalid) == (1, 2)


@holders
def test_an_ordered_dictionary_orders_the_classes(hold):
    grades = ["low", "medium", "high"]
    column = hold(pa.DictionaryArray.from_arrays([2, 0, 0], grades, ordered=True))
    assert evaluate(preds=column, target=column).class_names == tuple(grades)


def test_columns_of_rows():
    scores = pa.array([[0.9, 0.1], None, [0.2, 0.8]], pa.list_(pa.float32()))
    assert PerClassMetrics(2, on_invalid="skip")(scores, [0, 0, 1]).tp.tolist() == [1, 1]
    metric = PerClassMetrics(2, task="multilabel", on_invalid="skip")
    assert metric(pa.array([[1, None], [0, 1]]), np.ones((2, 2))).num_invalid == 1
    tags = pa.array([["B-PER", "O"], ["B-LOC"]])
    assert evaluate(preds=tags, target=tags, task="entities").tp.tolist() == [1, 1]


def test_a_table_of_slices_and_a_column_of_names():
    table = pa.table({"site": ["Oslo", None], "scanner": [7, 7]})
    slices = evaluate(preds=[0, 1], target=[0, 0], slice_by=table)
    assert list(slices) == [("site", "Oslo"), ("site", "(missing)"), ("scanner", "7")]
    assert PerClassMetrics(labels=in_chunks(["b", "a"])).compute().class_names == ("b", "a")
