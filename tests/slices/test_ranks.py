"""Results that were counted in groups on several real ranks give the slices of the whole."""

import numpy as np

from tests.support import worlds
from torch_perclass import PerClassCurves, PerClassMetrics


def slices_equal_those_of_one_process(rank, size, _):
    rng = np.random.default_rng(0)
    target, patient = rng.integers(2, size=300), rng.integers(30, size=300)
    logits, site = rng.normal(2 * target - 1), {each: f"site {each % 4}" for each in range(30)}
    for accumulator in (PerClassMetrics, PerClassCurves):
        metric = accumulator(task="binary", from_logits=True, num_groups=30)
        alone = metric.clone()(logits, target, group=patient).slice_by(site)
        for rows in np.array_split(np.arange(rank, 300, size), 3):
            metric.update(logits[rows], target[rows], group=patient[rows])
        slices = metric.compute().slice_by(site)
        assert slices == alone
        assert str(slices) == str(alone)
        assert slices["site 1"].num_samples == (patient % 4 == 1).sum()


def test_three_ranks(tmp_path):
    [failure] = worlds.run(3, [slices_equal_those_of_one_process], tmp_path).values()
    assert not failure
