"""What releases 0.4 and 0.5 stored, beside what `facts` read from it then. Never write it again.

There are comparisons, gates and slices of every sort, operating points, errors, and results of
input that later releases refuse.
"""

import io
import lzma
import pickle

import numpy as np
import pytest
import torch

from tests.support.facts import assert_same, facts, of_rows
from tests.support.helpers import ROOT, close
from torch_perclass import PerClassMetrics

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")


def read(name):
    return pickle.loads(lzma.decompress((ROOT / "tests" / "stored" / name).read_bytes()))


MORE = read("more-0.4.pickle.xz")
THINGS = MORE["things"] | {
    f"{name}, of 900 rows": {"pickle": stored, "facts": MORE["facts of results-0.4"][name]}
    for name, stored in read("results-0.4.pickle.xz").items()
}
LATER = read("results-0.5.pickle.xz")
THINGS |= {f"0.5, {name}": thing for name, thing in LATER["things"].items()}

# A point is stored as the call that gave it, and with groups that call now bounds over the groups.
GROUPED_POINT = THINGS.pop("point with a confidence, of 900 rows")


def with_a(key):
    return [name for name in THINGS if key in THINGS[name]]


def opened(name):
    return pickle.loads(THINGS[name]["pickle"])


@pytest.mark.parametrize("name", THINGS)
def test_a_pickle_opens_with_its_counts_prints_and_can_be_saved_again(name):
    thing = opened(name)
    assert_same(facts(thing), THINGS[name]["facts"])
    assert str(thing)
    again = pickle.dumps(thing)
    assert b"torch_perclass._" not in again
    assert_same(facts(pickle.loads(again)), THINGS[name]["facts"])


@pytest.mark.parametrize("name", with_a("rows"))
def test_a_pickle_keeps_its_rows_and_its_order(name):
    assert_same(of_rows(opened(name)), THINGS[name]["rows"])


@pytest.mark.parametrize("name", with_a("interval"))
def test_a_comparison_keeps_its_units(name):
    """Its interval may be corrected, but would be far off if it lost what is independent."""
    score, low, high = THINGS[name]["interval"]
    then, (low, high) = np.subtract(high, low), opened(name).interval(score)
    now = (high - low).numpy()
    assert ((then / 3 <= now) & (now <= 3 * then)).all()


@pytest.mark.parametrize("name", [x for x in THINGS if x.startswith(("slices", "sliced comp"))])
def test_slices_keep_what_their_intervals_need(name):
    score = "macro/auroc" if "curves" in name else "micro/f1"
    for row in opened(name).to_rows(score):
        assert row[f"{score}_low"] < row[f"{score}_high"]


@pytest.mark.parametrize("name", with_a("json"))
def test_json(name):
    thing = opened(name)
    kind = type(thing.compute() if hasattr(thing, "compute") else thing)
    assert_same(facts(kind.from_json(THINGS[name]["json"])), THINGS[name]["facts"])


def checkpoint(name):
    return torch.load(io.BytesIO(THINGS[name]["checkpoint"]), weights_only=True)


@pytest.mark.parametrize("name", with_a("checkpoint"))
def test_a_checkpoint(name):
    (metric := opened(name)).reset()
    metric.load_state_dict(checkpoint(name))
    assert_same(facts(metric), THINGS[name]["facts"])


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_is_loaded_in_its_own_size(tmp_path):
    import torch.distributed.checkpoint as dcp

    writer = dcp.FileSystemWriter(tmp_path, per_thread_copy_ahead=0)  # leave simulated devices be
    dcp.save({"metric_rank0": checkpoint("metric with two class axes")}, storage_writer=writer)
    entries = dcp.FileSystemReader(tmp_path).read_metadata().state_dict_metadata
    entry = torch.empty(entries["metric_rank0._state"].size, dtype=torch.int64)
    dcp.load({"metric_rank0": {"_state": entry}}, checkpoint_id=tmp_path)
    (metric := PerClassMetrics(3)).load_state_dict({"_state": entry})
    assert metric.compute().tp.tolist() == [1, 1, 0]


def test_a_point_with_a_confidence_opens_no_less_cautious_than_it_was():
    _, then = GROUPED_POINT["facts"]
    assert (pickle.loads(GROUPED_POINT["pickle"]).tp >= torch.tensor(then["tp"])).all()


def test_a_metric_goes_on_reading_its_groups_as_it_did():
    metric = opened("metric with integer group names")
    metric.update([1], [1], group=[0])
    assert metric.compute().by_group("tp").tolist() == [[1, 1], [0, 1], [0, 0]]


def test_wrappers_with_options_that_later_releases_refuse():
    from transformers import EvalPrediction

    wrappers = pickle.loads(MORE["wrappers"])
    assert wrappers["torchmetric"].result().matrix.tolist() == [[1, 1], [0, 1]]
    assert wrappers["callback"].scores["val/a"].class_names == ("1", "3")
    wrappers["compute_metrics"](EvalPrediction(np.array([0]), np.array([0])))
    close(wrappers["compute_metrics"].scores.tp, [2, 1, 0])


def test_the_wrappers_of_release_0_5():
    from transformers import EvalPrediction

    wrappers = pickle.loads(LATER["wrappers"])
    assert wrappers["torchmetric"].compute() == 0.5
    assert wrappers["callback"].scores == {}
    assert (
        wrappers["compute_metrics"](EvalPrediction(np.array([0]), np.array([0])))["accuracy"] == 1
    )
