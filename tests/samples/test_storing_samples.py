"""Samples come back from JSON, checkpoints and pickles as they were. Damaged ones do not."""

import json
import pickle

import pytest
import torch

from tests.support.sample_problems import sample_problem, shuffled_batches
from torch_perclass import PerClassSamples, Samples, Scores

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")


def test_every_form_in_the_middle_of_an_epoch():
    for seed in range(36):
        problem = sample_problem(seed)
        metric = problem.metric().persistent()
        *early, last = shuffled_batches(len(problem), seed, repeats=2)
        metric.update(**problem.rows(torch.cat(early)))
        samples = metric.compute()
        for copy in (
            Samples.from_json(samples.to_json()),
            Samples.from_json(samples.to_json(compact=True)),
            pickle.loads(pickle.dumps(samples)),
        ):
            assert (copy, copy.num_repeated, str(copy)) == (
                samples,
                samples.num_repeated,
                str(samples),
            )
        loaded = problem.metric()
        loaded.load_state_dict(metric.state_dict())
        for resumed in (loaded, pickle.loads(pickle.dumps(metric))):
            resumed.update(**problem.rows(last))
            assert resumed.compute() == problem.samples(), seed


def test_a_few_samples_of_a_large_set_make_a_small_pickle():
    samples = PerClassSamples(2, num_samples=10**6)([[0.25, 0.75]], [0], index=[999_999])
    stored = pickle.dumps([samples, samples.mistakes()])
    assert len(stored) < 3000
    assert b"torch_perclass._" not in stored
    assert pickle.loads(stored) == [samples, [(999_999, "0", "1", 0.5)]]


def test_json_survives_tools_whose_numbers_are_doubles():
    samples = sample_problem(0, 60).samples()
    document = json.loads(samples.to_json(), parse_int=lambda text: int(float(text)))
    assert Samples.from_json(json.dumps(document)) == samples


def counted():
    metric = PerClassSamples(2, num_samples=3).persistent()
    metric.update([[0.25, 0.75], [1.0, 0.0]], [0, 0], index=[0, 1])
    return metric


# Each takes the records of a mistake, a right sample and an unseen one.
DAMAGES = {
    "negative": lambda wrong, right, _: [-wrong, right, 0],
    "no such class": lambda wrong, right, _: [wrong + 4, right, 0],
    "a margin that is no float": lambda wrong, right, _: [wrong | 0x7FFFFFFF << 31, right, 0],
    "a right sample with a margin": lambda wrong, right, _: [wrong - 1, right, 0],
    "more records than rows": lambda wrong, right, _: [wrong, right, right],
    "no records": lambda *_: [0, 0, 0],
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_records_are_refused(damage):
    metric = counted()
    document = json.loads(metric.compute().to_json())
    records = DAMAGES[damage](*map(int, document["groups"][0]["records"]))
    document["groups"][0]["records"] = list(map(str, records))
    with pytest.raises(ValueError, match="damaged"):
        Samples.from_json(json.dumps(document))

    checkpoint, tallies = metric.state_dict(), len(document["without_group"])
    checkpoint["_state"][-tallies - 3 : -tallies] = torch.tensor(records)
    with pytest.raises(RuntimeError, match="not as state_dict"):
        metric.load_state_dict(checkpoint)
    assert metric.compute() == counted().compute()

    state = metric.compute().__getstate__()
    state["counts"][-tallies - 3 : -tallies] = torch.tensor(records)
    with pytest.raises(ValueError, match="record|negative|count"):
        Samples.__new__(Samples).__setstate__(state)


def test_other_results_and_data_sets_are_refused():
    samples = counted().compute()
    with pytest.raises(ValueError, match="Samples.from_json"):
        Scores.from_json(samples.to_json())
    with pytest.raises(ValueError, match="Scores.from_json"):
        Samples.from_json(samples.scores().to_json())
    with pytest.raises(ValueError, match="list of 4"):
        Samples.from_json(samples.to_json().replace('"num_samples":3', '"num_samples":4'))
    with pytest.raises(RuntimeError, match="num_samples"):
        PerClassSamples(2, num_samples=4).load_state_dict(counted().state_dict())
