"""One class, one label, one sample and no samples all print and plot."""

import inspect
import pickle

import pytest
import torch

from tests.invariants.kinds import BINARY, EVERY_ROW, GROUPS, KINDS, ROWS, Kind
from torch_perclass import Curves, PerClassCurves, PerClassMetrics, Samples, leaderboard

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")

COLUMN = tuple(array[:, None] for array in BINARY)
ONE_LABEL = {"task": "multilabel", "num_classes": 1}
SMALL = {
    "one label": (Kind(PerClassMetrics, COLUMN, ONE_LABEL), EVERY_ROW, False),
    "curves of one label": (
        Kind(PerClassCurves, COLUMN, ONE_LABEL | {"bins": 256}),
        EVERY_ROW,
        False,
    ),
}
for _name, _kind in KINDS.items():
    _first_class = ~_kind.arrays[2].reshape(ROWS, -1).any(1)
    SMALL[f"{_name}, one class shown"] = _kind, EVERY_ROW, True
    SMALL[f"{_name}, one class seen"] = _kind, EVERY_ROW[_first_class], False
    SMALL[f"{_name}, one row"] = _kind, EVERY_ROW[:1], False
    SMALL[f"{_name}, no rows"] = _kind, EVERY_ROW[:0], False

# Drawing is slow, and the other kinds share the plots of these.
_DRAWN = ("multiclass", "entities", "curves", "samples", "one label", "curves of one label")
DRAWN = [name for name in SMALL if name.partition(",")[0] in _DRAWN and "one row" not in name]


def both(name, make=Kind.result):
    kind, rows, one_class = SMALL[name]
    results = [make(kind, rows), make(kind, rows, old=True)]
    first = kind.result(rows).class_names[0]
    return [each.select(first) for each in results] if one_class else results


def check_prints(result):
    assert repr(result)
    assert str(result) == result.report()
    assert "<" in result._repr_html_()
    assert result.report(format="markdown")
    assert isinstance(result.to_rows(), list)


def check_draws(figure):
    figure.draw_without_rendering()
    assert b"torch_perclass._" not in pickle.dumps(figure)


@pytest.mark.parametrize("name", SMALL)
def test_a_small_result_prints(name):
    result, _ = both(name)
    check_prints(result)
    if isinstance(result, Samples):
        check_prints(result.scores())
        return
    # An interval over groups needs two that hold samples.
    intervals = {"intervals": not SMALL[name][0].needs_groups}
    if (result.by_group("support").reshape(GROUPS, -1).sum(1) > 0).sum() > 1:
        intervals = {"intervals": True, "resample": "groups"}
    assert result.report(**intervals)
    assert result.report(by_group=True)
    assert result.to_dict()
    assert len(result.to_rows()) == len(result.class_names)
    assert repr(result.macro)
    if isinstance(result, Curves):
        assert result.best().report(**intervals)


@pytest.mark.parametrize("name", SMALL)
def test_a_small_comparison_and_its_gate_print(name):
    new, old = both(name)
    comparison = new.compare(old, draws=200)
    check_prints(comparison)
    check_prints(comparison.gate(tolerance=0.02))
    check_prints(leaderboard({"new": new, "old": old}, draws=200))
    check_prints((new.scores() if isinstance(new, Samples) else new).gate(at_least=0.5))


@pytest.mark.parametrize("name", SMALL)
def test_small_slices_their_comparison_and_its_gate_print(name):
    new, old = both(name, Kind.slices)
    compared = new.compare(old, draws=200)
    for each in (new, compared, compared.gate(tolerance=0.02), new.gate(at_least=0.5)):
        check_prints(each)
    if name in DRAWN:
        for each in (new, compared):
            check_draws(each.plot())


@pytest.mark.parametrize("name", DRAWN)
def test_a_small_result_and_its_comparison_plot(name):
    new, old = both(name)
    figures = [new.compare(old, draws=200).plot(), leaderboard({1: new, 2: old}).plot()]
    for method, plot in inspect.getmembers(type(new), inspect.isfunction):
        if method.startswith("plot"):
            images = [torch.rand(ROWS, 1, 2, 2), 2] if isinstance(new, Samples) else []
            figures.append(plot(new, *images))
    assert len(figures) > 2
    for figure in figures:
        check_draws(figure)
