"""A row of a table of advice: a call that goes wrong, and where each piece of its advice leads."""

import re
import warnings

import numpy as np
import pytest

from tests.support.helpers import close
from torch_perclass import AmbiguousInputWarning


def advice(wrong, *steps):
    """Each step has words of the message, a call that does as they say, and its right result."""
    return pytest.param(wrong, steps, id=re.sub(r"\W+", " ", steps[0][0]).strip())


def follow(wrong, steps):
    with warnings.catch_warnings():
        warnings.simplefilter("error", AmbiguousInputWarning)
        with pytest.raises((ValueError, TypeError, RuntimeError, AmbiguousInputWarning)) as caught:
            wrong()
        for words, fixed, expected in steps:
            assert words in str(caught.value)
            if np.asarray(expected).dtype.kind in "UO":
                assert fixed() == expected
            else:
                close(fixed(), expected, 1e-6, words)
