"""The manual's examples run, print what it says, and agree with the libraries it names."""

import contextlib
import doctest
import inspect
import io
import re
import warnings

import pytest
import torch
import torchmetrics.functional.classification as tm
from sklearn import metrics as sk
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torch_perclass
from tests.support.helpers import NAN, ROOT, close
from tests.support.public_api import public_things
from tools import api_page
from torch_perclass import PerClassCurves, PerClassMetrics, reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXT = {page: page.read_text(encoding="utf-8") for page in PAGES}
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in TEXT[p]], ids=lambda p: p.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for code, expected in EXAMPLE.findall(TEXT[page]):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        if "print(" in code:
            assert printed.getvalue() == expected
    if page.name == "frameworks.md":
        events = EventAccumulator("logs").Reload()
        close(events.Scalars("val/macro/f1")[0].value, names["scores"].macro.f1, 1e-6)
        assert events.Tags()["images"] == ["val/matrix"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXT[page]):
        target = (page.parent / (file or page.name)).resolve()
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", TEXT[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def table_rows(columns):
    lines = TEXT[ROOT / "docs" / "migrating.md"].splitlines()
    rows = [line.split("|")[1:-1] for line in lines if line.startswith("|") and "`" in line]
    found = [[cell.strip(" `") for cell in row] for row in rows if len(row) == columns]
    assert found
    return found


@pytest.mark.parametrize("row", table_rows(3), ids=lambda row: row[2])
def test_the_same_numbers_as_the_other_libraries(device, row):
    p, t = torch.randint(4, (2, 300), generator=torch.Generator().manual_seed(0))
    scores = PerClassMetrics(4, device=device)(p, t)
    x = (torch.randn(300, 4, generator=torch.Generator().manual_seed(0)) + torch.eye(4)[t]).softmax(
        1
    )
    names = {
        "x": x,
        "c": PerClassCurves(4, device=device)(x, t),
        "tm": tm,
        "sk": sk,
        "p": p,
        "t": t,
        "C": 4,
        "s": scores,
        "PerClassMetrics": PerClassMetrics,
    }
    for theirs in filter(None, row[:2]):
        close(eval(row[2], names), eval(theirs, names), 5e-3 if row[2].startswith("c.") else 1e-6)


@pytest.mark.parametrize("row", table_rows(5), ids=lambda row: row[0][:30])
def test_the_deliberate_differences(row):
    warnings.simplefilter("ignore")
    names = {
        "tm": tm,
        "sk": sk,
        "M": PerClassMetrics,
        "K": PerClassCurves,
        "T": torch.tensor,
        "nan": NAN,
    }
    for call, value in (row[1:3], row[3:5]):
        close(float(eval(call, names)), float(value), 1e-6, call)


PUBLIC = {name: thing for name, thing in public_things().items() if name != "__version__"}
PUBLIC["reference"] = reference


def test_the_page_of_all_names_is_up_to_date():
    assert TEXT[api_page.PAGE] == api_page.page(), "run python -m tools.api_page"


def test_every_public_name_has_a_docstring():
    assert len(PUBLIC) > 50
    assert [name for name, thing in PUBLIC.items() if not thing.__doc__] == []


def test_every_method_of_a_result_that_takes_arguments_has_an_example():
    methods = {
        n: x
        for n, x in PUBLIC.items()
        if re.fullmatch(r"(Scores|Curves|Samples)\.[a-z_]+", n) and "__" not in n and callable(x)
    }
    taking = [n for n, x in methods.items() if set(inspect.signature(x).parameters) - {"self"}]
    assert len(taking) > 10
    assert [name for name in taking if ">>>" not in methods[name].__doc__] == []


@pytest.mark.parametrize(
    "name", [n for n, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")]
)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {n: getattr(m, n) for m in (torch_perclass, reference) for n in m.__all__}
    names["TorchMetric"] = PUBLIC["integrations.torchmetrics.TorchMetric"]
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0
