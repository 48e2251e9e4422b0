"""Every kind of result can be sliced, and a slice is the result of its rows alone."""

import pickle

import numpy as np
import pytest

from tests.invariants.kinds import (
    EVERY_ROW,
    ROWS,
    SCORES,
    SITE,
    pooled,
    same_values,
    scored,
    with_interval,
)
from tests.support.helpers import close
from torch_perclass import evaluate


def single_numbers(result, names):
    """Those of the names that have intervals, with the last class after each that needs one."""
    last = result.class_names[-1]
    return [f"{name}/{last}" if result[name].ndim else name for name in with_interval(names)]


def of_arrays(kind, rows=EVERY_ROW, **changes):
    return evaluate(**kind.batch(rows) | changes, **kind.options, slice_by=SITE[rows])


def test_a_slice_is_the_result_of_its_rows_alone(kind):
    slices = kind.slices()
    assert list(slices) == ["x", "y", "z"]
    assert slices.overall == scored(kind.result())
    # A mean of counts would also take in the other sites' groups, as zeros.
    names = {*pooled(kind.names), *with_interval(kind.names)}
    for site, part in slices.items():
        same_values(part, kind.result(SITE == site), names)


def test_selecting_and_storing_commute_with_slicing(kind):
    slices = kind.slices()
    last = slices.overall.class_names[-1]
    stored = pickle.loads(pickle.dumps(slices))
    assert stored == slices
    assert str(stored) == str(slices)
    for site, part in stored.select(last).items():
        assert part == slices[site].select(last)


def test_a_slices_row_has_its_own_value_and_its_own_interval_over_groups(kind):
    slices = kind.slices()
    names = single_numbers(slices.overall, kind.some_names)
    for row in slices.to_rows(names):
        part = slices.overall if row["slice"] is None else slices[row["slice"]]
        for name in names:
            low, high = part.interval(name, resample="groups")
            for column, expected in (
                (name, part[name]),
                (f"{name}_low", low),
                (f"{name}_high", high),
            ):
                close(row[column], expected, 1e-8, column)


@pytest.mark.parametrize("name", SCORES)
def test_slicing_rows_equals_slicing_groups(name):
    kind = SCORES[name]
    by_rows, by_groups = of_arrays(kind), kind.slices()
    assert by_rows == by_groups
    assert str(by_rows) == str(by_groups)


@pytest.mark.parametrize("name", SCORES)
def test_without_groups_an_interval_holds_its_value_in_any_order_of_rows(name):
    kind, shuffled = SCORES[name], np.random.default_rng(4).permutation(ROWS)
    first, second = (of_arrays(kind, rows, group=None) for rows in (EVERY_ROW, shuffled))
    names = single_numbers(first.overall, pooled(kind.some_names))
    for row, other in zip(first.to_rows(names), second.to_rows(names), strict=True):
        for each in names:
            low, value, high = (row[each + end] for end in ("_low", "", "_high"))
            assert np.isnan(value) or low - 1e-12 <= value <= high + 1e-12, (each, row)
            close([other[f"{each}_low"], other[f"{each}_high"]], [low, high], 1e-8, each)


def test_comparing_commutes_with_slicing(kind):
    new, old = kind.slices(), kind.slices(old=True)
    compared = new.compare(old, draws=200)
    for site, part in pickle.loads(pickle.dumps(compared)).items():
        assert repr(part.to_rows()) == repr(new[site].compare(old[site], draws=200).to_rows())
        for name in kind.names:
            close(part.change(name), new[site][name] - old[site][name], name=name)
