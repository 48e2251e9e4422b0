"""The manual's examples run, print what it says, and agree with the libraries it names."""

import contextlib
import inspect
import io
import re
import warnings

import pytest
import torch
import torchmetrics.functional.classification as tm
from helpers import NAN, ROOT, close
from sklearn import metrics as sk
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torch_perclass
from torch_perclass import PerClassMetrics, reference
from torch_perclass.integrations import lightning, transformers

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
            assert anchor in [h.lower().replace(",", "").replace(" ", "-") for h in headings]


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
    names = {
        "tm": tm,
        "sk": sk,
        "p": p,
        "t": t,
        "C": 4,
        "s": scores,
        "PerClassMetrics": PerClassMetrics,
    }
    for theirs in filter(None, row[:2]):
        close(eval(row[2], names), eval(theirs, names), 1e-6)


@pytest.mark.parametrize("row", table_rows(5), ids=lambda row: row[0][:30])
def test_the_deliberate_differences(row):
    warnings.simplefilter("ignore")
    names = {"tm": tm, "sk": sk, "M": PerClassMetrics, "T": torch.tensor, "nan": NAN}
    for call, value in (row[1:3], row[3:5]):
        close(float(eval(call, names)), float(value), 1e-6, call)


def test_every_public_name_has_a_docstring():
    modules = (torch_perclass, reference, lightning, transformers)
    things = [getattr(m, name) for m in modules for name in m.__all__ if name != "__version__"]
    bases = [
        b for t in things if inspect.isclass(t) for b in t.__mro__ if "perclass" in b.__module__
    ]
    members = [getattr(b, name) for b in bases for name in vars(b) if not name.startswith("_")]
    assert len(members) > 50
    assert [thing for thing in things + members if not thing.__doc__] == []
