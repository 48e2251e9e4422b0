"""What release 0.4 pickled for the first time. Never write tests/stored again."""

import lzma
import pickle

import numpy as np
import pytest

from tests.storage import stored_comparisons as inputs
from tests.storage.stored_comparisons import CASES, INDEX
from tests.support.helpers import ROOT, close
from torch_perclass import PerClassCurves, PerClassMetrics, compare, entity_mistakes, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")

FILE = ROOT / "tests" / "stored" / "results-0.4.pickle.xz"
SITE = np.array(["Oslo", "猫", "a|b"])[INDEX // 300]
COMPARED = ["samples", "masked samples", "selected samples", "scores", "curves", "sentences"]
COMPARED += ["curves of rows", "curves of many groups"]


def of_new(arguments):
    return {name: value for name, value in arguments.items() if name != "baseline"}


def curves():
    metric = PerClassCurves(3, from_logits=True, bins=256, num_groups=30)
    return metric(inputs.PLAIN["preds"], inputs.PLAIN["target"], **inputs.FEW)


def scores():
    return evaluate(**of_new(inputs.PLAIN), **inputs.FEW)


SITE_OF = {group: SITE[30 * group] for group in range(30)}
BUILT = {f"comparison of {name}": CASES[name].comparison for name in COMPARED} | {
    "comparison with weights": lambda: compare(**inputs.PLAIN, **inputs.WEIGHTS),
    "comparison of labels": lambda: compare(**inputs.MULTILABEL),
    "gate": lambda: compare(**inputs.PLAIN).gate(tolerance=0.03),
    "gate of slices": lambda: compare(**inputs.PLAIN, slice_by=SITE).gate(tolerance=0.05),
    "slices of rows": lambda: evaluate(**of_new(inputs.PLAIN), slice_by=SITE),
    "slices of columns": lambda: evaluate(
        **of_new(inputs.MULTILABEL), slice_by={"site": SITE, "half": INDEX % 2}
    ),
    "slices of groups": lambda: scores().slice_by(SITE_OF).exclude(1),
    "slices of curves": lambda: curves().slice_by(SITE_OF),
    "slices of a comparison": lambda: compare(**inputs.PLAIN, **inputs.FEW, slice_by=SITE),
    "point with a confidence": lambda: curves().at(recall=0.5, confidence=0.9),
    "cheapest point": lambda: curves().cheapest(fp=1, fn=[1, 2, 10]),
    "entity mistakes": lambda: entity_mistakes(**of_new(inputs.ENTITIES))[:20],
    "metric with thresholds by name": lambda: PerClassMetrics(
        task="multilabel", class_names=["a", "b"], threshold={"b": 0.7, "a": 0.2}
    )([[0.5, 0.5]], [[1, 1]]),
}
STORED = pickle.loads(lzma.decompress(FILE.read_bytes()))


def rows_of(result):
    return [each._asdict() for each in result] if isinstance(result, list) else result.to_rows()


@pytest.mark.parametrize("name", BUILT)
def test_it_opens_as_what_the_same_call_gives_today(name):
    assert b"torch_perclass._" not in STORED[name]
    opened, today = pickle.loads(STORED[name]), BUILT[name]()
    assert type(opened) is type(today)
    for row, expected in zip(rows_of(opened), rows_of(today), strict=True):
        assert row.keys() == expected.keys()
        for key, value in expected.items():
            if isinstance(value, float):
                close(row[key], value, 1e-6, key)
            else:
                assert row[key] == value
    assert str(opened) == str(today)
