"""A tiny file must not take the memory of whoever opens and prints it."""

import json
import re

import pytest
import torch

from tests.support.memory import peak_bytes
from torch_perclass import PerClassCurves, PerClassMetrics, PerClassSamples, Samples

TAGS = ["O", *(f"B-T{number}" for number in range(1000))]
# By name, an empty metric and the options that its file is made to claim.
CLAIMS = {
    "samples": (PerClassSamples(2, num_samples=3), {"num_samples": 10**9}),
    "classes": (PerClassMetrics(4, keep_matrix=False), {"num_classes": 3 * 10**8}),
    "labels": (PerClassMetrics(4, task="multilabel"), {"num_classes": 2 * 10**8}),
    "matrices": (PerClassMetrics(4, num_groups=2), {"num_classes": 20_000}),
    "bins": (PerClassCurves(4), {"num_classes": 400, "bins": 2**20}),
    "entities": (PerClassMetrics(task="entities", class_names=TAGS), {"num_groups": 1000}),
}


def claiming(metric, options):
    result = metric.compute()
    document = json.loads(result.to_json(compact=True))
    document["options"] |= options
    document["groups"] = [{}] * (document["options"]["num_groups"] or 1)
    return type(result), json.dumps(document)


@pytest.mark.parametrize("name", CLAIMS)
@pytest.mark.parametrize("encode", [str, str.encode])
def test_a_huge_claim_is_refused_before_it_costs_memory(name, encode):
    cls, text = claiming(*CLAIMS[name])

    def refused():
        with pytest.raises(ValueError, match=r"claims .* MiB"):
            cls.from_json(encode(text))

    assert peak_bytes(refused, torch.device("cpu")) < 50e6  # the edges of 2**20 bins take half


def test_the_advice_opens_a_trusted_file_and_what_is_written_opens_again():
    _, text = claiming(*CLAIMS["samples"])
    with pytest.raises(ValueError, match="ljust") as error:
        Samples.from_json(text)
    length = int(re.search(r"ljust\((\d+)\)", str(error.value))[1])
    written = Samples.from_json(text.ljust(length)).to_json(compact=True)
    assert json.loads(written)["options"]["num_samples"] == 10**9
    assert Samples.from_json(written).class_names == ("0", "1")


def test_an_empty_result_of_the_largest_default_size_is_neither_refused_nor_padded():
    cls, text = claiming(PerClassCurves(4), {"num_classes": 1024})
    assert len(cls.from_json(text).to_json()) < 1000
