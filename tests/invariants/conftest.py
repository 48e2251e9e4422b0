import warnings

import pytest

from tests.invariants import kinds


@pytest.fixture(autouse=True)
def _few_bins():
    """The curves here have few bins, to be quick. Any other warning is an error."""
    warnings.filterwarnings("ignore", "Many scores share a bin")


@pytest.fixture(params=kinds.KINDS)
def kind(request):
    return kinds.KINDS[request.param]


@pytest.fixture(params=kinds.GROUPED)
def grouped(request):
    """A kind whose result has groups of its own."""
    return kinds.GROUPED[request.param]
