"""Every public name of the package."""

import importlib
import inspect

MODULES = [
    "",
    ".reference",
    ".integrations.lightning",
    ".integrations.transformers",
    ".integrations.torchmetrics",
]


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("torch_perclass")]
    special = ("__add__", "__call__", "__eq__", "__getitem__")
    names = {name for base in ours for name in vars(base) if name[0] != "_" or name in special}
    return {name: getattr(cls, name) for name in sorted(names)}


def returned_classes():
    """The public classes that have no public name, by a call that returns each."""
    package = importlib.import_module("torch_perclass")
    curves = package.PerClassCurves(2).compute()
    return {
        "Scores.macro()": type(package.PerClassMetrics(2).compute().macro),
        "Curves.macro()": type(curves.macro),
    }


def public_things():
    """Every public name, and the members of the classes among them."""
    returned = returned_classes()
    things = dict(returned)
    for path in MODULES:
        module = importlib.import_module(f"torch_perclass{path}")
        things |= {f"{path}.{name}".lstrip("."): getattr(module, name) for name in module.__all__}
    for name, thing in list(things.items()):
        if inspect.isclass(thing):
            things |= {f"{name}.{member}": value for member, value in members(thing).items()}
    # Users get those that are returned, and never build one.
    return {name: thing for name, thing in things.items() if name not in returned}
