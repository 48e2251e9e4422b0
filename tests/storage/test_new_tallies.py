"""Files keep their meaning when a release adds a fault, and with it a tally.

No release has done so yet. So these tests make up an older format that lacks some of today's
tallies, and write its counts as _storage/json_text.py describes them.
"""

import json

import numpy as np
import pytest
import torch

from tests.support.helpers import NAN, counts_of
from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples
from torch_perclass._schema.layout import TALLY_NAMES
from torch_perclass._storage import formats

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")

# One is missing before the tallies in use and one after them, and two have changed places.
OLD = [name for name in TALLY_NAMES if name not in ("invalid_target_row", "invalid_mask_value")]
OLD[2], OLD[3] = OLD[3], OLD[2]
FORMAT = formats.Format(99, formats.FORMATS[-1].options, OLD)

# An ignored target, one out of range and a NaN; the last row also has no valid group or index.
BATCH = {
    "preds": [
        [0.5, 0.25, 0.25],
        [0, 1, 0],
        [0, 0.25, 0.75],
        [1, 0, 0],
        [1, 0, 0],
        [NAN, 0, 1],
        [1, 0, 0],
    ],
    "target": [0, 2, 2, 9, 5, 1, 0],
}
GROUPED = BATCH | {"group": [0, 1, 1, 0, 1, 0, 7]}
SHARED = {"ignore_index": 9, "on_invalid": "skip"}
KINDS = {
    "matrix": (PerClassMetrics(3, **SHARED), BATCH),
    "groups": (PerClassMetrics(3, num_groups=2, **SHARED), GROUPED),
    "weights": (
        PerClassMetrics(3, num_groups=2, keep_matrix=False, use_weights=True, **SHARED),
        GROUPED | {"sample_weight": [0.5, 2, 3, 1, 1, 1, 1]},
    ),
    "curves": (PerClassCurves(3, num_groups=2, bins=256, **SHARED), GROUPED),
    "samples": (PerClassSamples(3, num_samples=8, **SHARED), BATCH | {"index": [*range(6), 8]}),
}


@pytest.fixture(params=KINDS)
def kind(request, monkeypatch):
    """An empty metric, a result of it, and that result as JSON in the older format."""
    monkeypatch.setattr(formats, "FORMATS", [FORMAT, *formats.FORMATS])
    metric, batch = KINDS[request.param]
    result = metric.clone()(**batch)
    document = json.loads(result.to_json(compact=True)) | {"version": FORMAT.version}
    document["options"] = metric._options.plain()
    for group in document["groups"]:
        if "records" in group:
            group["records"]["count"] = [old_record(int(x)) for x in group["records"]["count"]]
    return metric.clone(), result, document


def old_record(record):
    if record < len(TALLY_NAMES):
        return OLD.index(TALLY_NAMES[record])
    return record - len(TALLY_NAMES) + len(OLD)


def old_counts(metric, document):
    layout, counts = metric._state.layout, []
    for group in document["groups"]:
        counts += [group["tallies"].get(name, 0) for name in OLD]
        for name, shape in layout.shapes.items():
            part = group.get(name, {"index": [], "count": []})
            cells = dict(zip(part["index"], part["count"], strict=True))
            counts += [cells.get(index, 0) for index in range(np.prod(shape))]
    counts += [document["without_group"].get(name, 0) for name in OLD]
    return torch.tensor(counts, dtype=layout.dtype)


def unpickled(result, document, **counts):
    opened = object.__new__(type(result))
    opened.__setstate__({"version": FORMAT.version, "options": document["options"], **counts})
    return opened


def test_json(kind):
    _, result, document = kind
    assert torch.equal(counts_of(result.from_json(json.dumps(document))), counts_of(result))


def test_a_dense_pickle(kind):
    metric, result, document = kind
    counts = old_counts(metric, document)
    assert torch.equal(counts_of(unpickled(result, document, counts=counts)), counts_of(result))
    on_meta = unpickled(result, document, counts=counts.to("meta"))
    assert counts_of(on_meta).shape == counts_of(result).shape
    with pytest.raises(ValueError, match="does not fit"):
        unpickled(result, document, counts=counts_of(result))


def test_a_sparse_pickle(kind):
    metric, result, document = kind
    counts = old_counts(metric, document)
    slots = counts.nonzero()[:, 0]
    opened = unpickled(result, document, slots=slots, counts=counts[slots])
    assert torch.equal(counts_of(opened), counts_of(result))
    with pytest.raises(ValueError, match="do not fit"):
        unpickled(result, document, slots=torch.tensor([len(counts)]), counts=counts[:1])


def test_a_checkpoint(kind):
    metric, result, document = kind
    text = json.dumps(document["options"]).encode()
    words = torch.frombuffer(bytearray(text + b" " * (-len(text) % 8)), dtype=torch.int64)
    header = torch.tensor([FORMAT.version, 0, 1, len(words)])
    bits = old_counts(metric, document).view(torch.int64)
    metric.load_state_dict({"_state": torch.cat([header, words, bits])})
    assert torch.equal(counts_of(metric.compute()), counts_of(result))
