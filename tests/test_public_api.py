"""Programs written against a release keep working: its names, parameters and defaults stay."""

import importlib
import inspect
import json
from pathlib import Path

import pytest

MODULES = [
    "",
    ".reference",
    ".integrations.lightning",
    ".integrations.transformers",
    ".integrations.torchmetrics",
]
RELEASES = sorted((Path(__file__).parent / "stored").glob("api-*.json"))


def parameters(thing):
    """Each parameter as "name KIND" or "name KIND default". None for what is not called."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Warning)):
        return None
    return [
        f"{p.name} {p.kind.name}" + ("" if p.default is p.empty else f" {p.default!r}")
        for p in inspect.signature(thing).parameters.values()
        if not p.name.startswith("_")
    ]


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("torch_perclass")]
    special = ("__add__", "__call__", "__eq__", "__getitem__")
    names = {name for base in ours for name in vars(base) if name[0] != "_" or name in special}
    return {name: getattr(cls, name) for name in sorted(names)}


def public_things():
    """Every public name, and the members of the classes among them."""
    package = importlib.import_module("torch_perclass")
    curves = package.PerClassCurves(2).compute()
    returned = {"Scores.macro()": type(package.PerClassMetrics(2).compute().macro)}
    returned |= {"Curves.macro()": type(curves.macro), "Curves.at()": type(curves.best())}
    things = dict(returned)
    for path in MODULES:
        module = importlib.import_module(f"torch_perclass{path}")
        things |= {f"{path}.{name}".lstrip("."): getattr(module, name) for name in module.__all__}
    for name, thing in list(things.items()):
        if inspect.isclass(thing):
            things |= {f"{name}.{member}": value for member, value in members(thing).items()}
    # Users get those that are returned, and never build one.
    return {name: thing for name, thing in things.items() if name not in returned}


def surface():
    return {name: parameters(thing) for name, thing in public_things().items()}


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
