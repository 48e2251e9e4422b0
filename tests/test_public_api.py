"""Programs written against a release keep working: its names, parameters and defaults stay."""

import json
from pathlib import Path

import pytest

from tests.support.public_api import parameters, surface

RELEASES = sorted((Path(__file__).parent / "stored").glob("api-*.json"))


def breaks(released, today):
    """Whether a call that was right for the released parameters could now fail or differ."""
    if released is None or today is None:
        return released != today
    positional = [p for p in released if "POSITIONAL" in p]
    added = [p for p in today if p not in released]
    return (
        today[: len(positional)] != positional
        or not set(released) <= set(today)
        or any(len(p.split()) == 2 and "VAR_" not in p for p in added)
    )


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_names_parameters_and_defaults_stay(release):
    released, today = json.loads(release.read_text()), surface()
    assert [name for name in released if name not in today] == []
    assert [name for name in released if breaks(released[name], today[name])] == []


@pytest.mark.parametrize(
    ("changed", "broken"),
    [
        (lambda a, b=1, *, c=2, new=3: 0, False),
        (lambda a, b=1, new=3, *, c=2: 0, False),
        (lambda a, new=3, b=1, *, c=2: 0, True),
        (lambda a, b=1, *, c=2, new: 0, True),
        (lambda a, b=1, *, c=3: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda renamed, b=1, *, c=2: 0, True),
    ],
)
def test_what_counts_as_a_break(changed, broken):
    assert breaks(parameters(lambda a, b=1, *, c=2: 0), parameters(changed)) is broken
