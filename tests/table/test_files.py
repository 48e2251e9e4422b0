"""CSV and LaTeX keep users' names as text."""

import csv
import io
import re

import pytest

from torch_perclass import PerClassSamples, compare, evaluate, leaderboard

NAMES = ["=SUM(A1)", "-1", '@a,"b"\nc']
TARGET, PREDS = [0, 1, 2] * 8, [0, 1, 1] * 8


def results(names):
    arrays = {"preds": PREDS, "target": TARGET, "class_names": names}
    comparison = compare(**arrays, baseline=TARGET)
    return [
        evaluate(**arrays),
        evaluate(**arrays, slice_by=names * 8),
        comparison,
        comparison.gate(tolerance=0.1),
        PerClassSamples(class_names=names, num_samples=24)(PREDS, TARGET),
        leaderboard(preds=dict.fromkeys(names, PREDS), target=TARGET),
    ]


@pytest.mark.parametrize("result", results(NAMES), ids=lambda x: type(x).__name__)
def test_csv_holds_the_rows_and_no_formula(result):
    rows = list(csv.DictReader(io.StringIO(result.to_csv(), newline="")))
    expected = result.to_rows(escape_formulas=True)
    assert rows == [
        {x: "" if y is None or y != y else str(y) for x, y in row.items()} for row in expected
    ]
    cells = {cell for row in rows for cell in row.values()}
    assert {"'=SUM(A1)", "-1", "'" + NAMES[2]} <= cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


@pytest.mark.parametrize(
    "result", results(["50% a&b", "x_1^2~#", r"\input{a}$"]), ids=lambda x: type(x).__name__
)
def test_latex_has_a_booktabs_table_and_only_its_own_commands(result):
    text = result.report(format="latex")
    commands = (
        "begin end toprule midrule bottomrule leq textbackslash textasciitilde textasciicircum"
    )
    assert (
        {"toprule", "textbackslash"}
        <= set(re.findall(r"\\([a-z]+)", text))
        <= set(commands.split())
    )
    assert not re.search(r"(?<!\\)[%#_^~]", text)
    columns = len(re.search(r"tabular}{(\w+)}", text)[1])
    rows = [line for line in text.splitlines() if line.endswith(r"\\")]
    assert {len(re.split(r"(?<!\\)&", row)) for row in rows} == {columns}
