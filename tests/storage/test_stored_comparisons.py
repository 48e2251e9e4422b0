"""Comparisons that release 0.3 pickled. Never write tests/stored again.

Their counts must open whole. Their intervals and p-values may be corrected, so those need only stay
near what release 0.3 said.
"""

import lzma
import pickle

import pytest
import torch

from tests.storage.stored_comparisons import CASES
from tests.support.helpers import ROOT, close
from torch_perclass import Comparison

pytestmark = pytest.mark.filterwarnings("ignore:Many scores share a bin")

FILE = ROOT / "tests" / "stored" / "comparisons-0.3.pickle.xz"
# By name, the pickle, and the interval and regressed classes of its default score.
STORED = pickle.loads(lzma.decompress(FILE.read_bytes()))


@pytest.mark.parametrize("name", STORED)
def test_a_comparison_opens_with_its_counts_and_its_finding(name):
    case, stored = CASES[name], STORED[name]
    score = "auroc" if case.curves else "recall"
    others = ["average_precision", "support"] if case.curves else ["tp", "fp", "fn", "f1"]
    new, old = case.results()
    opened = pickle.loads(stored["pickle"])
    assert type(opened) is Comparison
    assert opened.class_names == new.class_names

    for each in (score, *others, f"macro/{score}", f"micro/{score}"):
        close(opened.change(each), new[each] - old[each], name=each)
    rows = opened.to_rows(score)
    close([row[f"{score}_new"] for row in rows], new[score].reshape(-1))
    close([row[f"{score}_old"] for row in rows], old[score].reshape(-1))

    low, high = opened.interval(score)
    width = torch.tensor(stored["high"]) - torch.tensor(stored["low"])
    assert ((low <= opened.change(score)) & (opened.change(score) <= high)).all()
    most = 5 if case.curves else 3  # an area's interval now takes in what its bins leave open
    ends_at_zero = (low == 0) | (high == 0)  # as a significant change's now does
    assert (((width / 3 < high - low) | ends_at_zero) & (high - low < most * width)).all()
    if stored["regressed"]:
        assert opened.regressed(score)[0] == stored["regressed"][0]

    again = pickle.loads(pickle.dumps(opened))
    assert again.to_rows(score) == rows
    assert again.report() == opened.report()


def test_every_case_is_stored():
    assert list(STORED) == list(CASES)


@pytest.mark.parametrize("name", ["rows", "many groups", "samples", "samples in many groups"])
def test_what_was_dealt_together_does_not_open_as_the_users_groups(name):
    with pytest.raises(ValueError, match="group"):
        pickle.loads(STORED[name]["pickle"]).change("group_mean/recall")


@pytest.mark.parametrize("name", ["few groups", "scores", "scores of many groups"])
def test_the_users_groups_open_as_they_were(name):
    new, old = CASES[name].results(CASES[name].arguments["group"])
    opened = pickle.loads(STORED[name]["pickle"])
    close(opened.change("group_mean/recall"), new["group_mean/recall"] - old["group_mean/recall"])
