"""What a stored thing must keep in every release: its names, counts and values, as plain data.

Wording is left out, and so is all that a later release may work out better, such as intervals.
"""

import math
from collections.abc import Mapping

import pytest

from torch_perclass import (
    Comparison,
    Curves,
    Gate,
    InvalidInputError,
    Leaderboard,
    Samples,
    Scores,
    Slices,
)


def facts(thing):
    if isinstance(thing, Slices):
        return {"overall": facts(thing.overall), "slices": facts(dict(thing))}
    if isinstance(thing, Scores | Curves | Samples):
        return of_result(thing)
    if isinstance(thing, Comparison):
        return of_comparison(thing)
    if isinstance(thing, Leaderboard):
        return [[row[key] for key in ("model", "score", "value")] for row in thing.to_rows()]
    if isinstance(thing, Gate):  # it holds its findings, and not the counts behind them
        keys = ("verdict", "change", "value", "bound")
        rows = [[row[key] for key in keys if key in row] for row in thing.to_rows()]
        return [thing.verdict, thing.failed, thing.undecided, rows]
    if isinstance(thing, InvalidInputError):
        return [str(thing), facts(thing.scores)]
    if hasattr(type(thing), "cutoff"):  # an operating point
        threshold = if_offered(lambda: values(thing, "threshold")) or values(thing, "cutoff")
        return [thing.class_names, threshold | values(thing, "tp", "fp", "fn")]
    if hasattr(thing, "merge_state"):
        return facts(thing.compute())
    if isinstance(thing, Mapping):
        return {key: facts(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return list(map(facts, thing))
    return thing


def of_rows(thing):
    """What a pickle holds beyond the counts, from release 0.5 on."""
    if isinstance(thing, Slices):
        return "more of" in thing.report()  # whether they have no order
    if isinstance(thing, Scores | Curves):
        name = "macro/f1" if isinstance(thing, Scores) else "macro/auroc"
        hardest = isinstance(thing, Scores) and if_offered(lambda: thing.hardest(None))
        return [hardest, bool(if_offered(lambda: thing.interval(name)))]
    return None


def values(result, *names):
    return {name: result[name].tolist() for name in names}


def of_result(result):
    tallies = result.num_samples, result.num_ignored, result.num_invalid
    found = {"classes": result.class_names, "tallies": list(map(int, tallies))}
    if isinstance(result, Samples):
        return found | {"mistakes": facts(result.mistakes()), "scores": facts(result.scores())}
    names = ("support", "auroc") if isinstance(result, Curves) else ("tp", "fp", "fn")
    if by_group := if_offered(lambda: result.by_group(names[0]).tolist()):
        found |= {"groups": result.group_names, "by group": by_group}
    return found | values(result, *names)


def of_comparison(comparison):
    names = ["auroc"] if if_offered(lambda: comparison.to_rows("auroc")) else ["tp", "fp", "fn"]
    found = {name: comparison.change(name).tolist() for name in names}
    moved = if_offered(lambda: [comparison.gained().tolist(), comparison.lost().tolist()])
    return found | {"classes": comparison.class_names, "gained and lost": moved}


def if_offered(read):
    try:
        return read()
    except (ValueError, KeyError):
        return None


def assert_same(found, expected, where=""):
    """Floats need only be close, and a list is as good as a tuple."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), where
        for key, value in expected.items():
            assert_same(found[key], value, f"{where}/{key}")
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected), where
        for index, value in enumerate(expected):
            assert_same(found[index], value, f"{where}/{index}")
    elif isinstance(expected, float) and math.isfinite(expected):
        assert found == pytest.approx(expected, abs=1e-6), where
    else:
        assert str(found) == str(expected), where
