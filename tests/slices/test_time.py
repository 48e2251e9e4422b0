"""Slices by dates and by ordered categories, and a class that drifts."""

import pickle

import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import close
from torch_perclass import compare, evaluate, plot_history

_rng = np.random.default_rng(0)
WEEK, TARGET = _rng.integers(40, size=20_000), _rng.integers(12, size=20_000)
TARGET[(TARGET == 3) & (_rng.random(20_000) < 0.97)] = 0  # so rare that it often has no hit
_is_wrong = _rng.random(20_000) < np.where((TARGET == 7) & (WEEK == 31), 0.6, 0.15)
PREDS = np.where(_is_wrong, (TARGET + 1) % 12, TARGET)
DAY = pd.Series(pd.Timestamp("2025-10-06") + pd.to_timedelta(7 * WEEK, "D"))
DAYS = [str(day.date()) for day in sorted(set(DAY))]
NAMES = [f"week {number}" for number in range(40)]


def first_cells(report):
    return [
        line.split("  ")[0]
        for line in report.splitlines()[1:]
        if line[:4] in ("2025", "2026", "week")
    ]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (DAY, DAYS),
        (DAY.dt.date, DAYS),
        (DAY.astype(str), DAYS),
        (pd.Categorical.from_codes(WEEK, NAMES, ordered=True), NAMES),
    ],
)
def test_they_keep_their_order_however_many_there_are(column, expected):
    slices = evaluate(preds=PREDS, target=TARGET, slice_by=column).select(range(12))
    assert first_cells(pickle.loads(pickle.dumps(slices)).report("accuracy")) == expected
    assert len(slices.plot().axes[0].get_yticklabels()) == 40
    few = first_cells(slices.report("accuracy", max_rows=5))
    assert few == [name for name in expected if name in few]
    assert len(few) == 5


def test_other_slices_show_the_worst_thirty():
    assert "10 more of 40" in evaluate(preds=PREDS, target=TARGET, slice_by=WEEK).report("accuracy")


def test_the_class_and_the_week_of_a_drift():
    slices = evaluate(preds=PREDS, target=TARGET, slice_by=DAY.dt.date)
    own = (TARGET == 7) & (WEEK == 31)
    assert slices.worst(1, by="recall") == [
        ((DAYS[31], "7"), pytest.approx((PREDS[own] == 7).mean()))
    ]
    assert min(value for _, value in slices.worst(None, by="recall")) == 0
    assert slices.worst(1, by="fnr")[0][0] == (DAYS[31], "7")
    old = np.where(own, TARGET, PREDS)
    compared = compare(preds=PREDS, baseline=old, target=TARGET, slice_by=WEEK)
    assert compared.worst(1, by="recall")[0][0] == ("31", "7")

    ax = plot_history(slices, "recall").axes[0]
    close(ax.lines[0].get_ydata(), [each.recall[7] for each in slices.values()])
    assert [x.get_text() for x in ax.get_xticklabels()] == DAYS


def test_a_class_that_arrives_and_fails_is_found():
    target = np.where(WEEK == 39, 12, TARGET)
    assert evaluate(preds=PREDS, target=target, slice_by=WEEK).worst(1, "recall") == [
        (("39", "12"), 0)
    ]


def test_only_a_real_order_is_drawn_as_a_line():
    arrays = {"preds": PREDS, "target": TARGET}
    with_gap = evaluate(**arrays, slice_by=DAY.where(WEEK > 0))
    assert [x.get_text() for x in plot_history(with_gap).axes[0].get_xticklabels()] == DAYS[1:]
    for column in (DAY.dt.month_name(), [f"2026-{week % 12 + 1}" for week in WEEK]):
        with pytest.raises(ValueError, match="no order in time"):
            plot_history(evaluate(**arrays, slice_by=column))


def test_a_report_advises_compare_only_where_that_works():
    slices = evaluate(preds=PREDS, target=TARGET, slice_by=WEEK, group=np.arange(20_000) % 50)
    assert "compare" not in slices["1"].report(baseline=slices["0"])
    assert "compare" in slices["1"].report(baseline=slices["1"])
