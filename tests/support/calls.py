"""Which public methods and options some code really calls."""

import contextlib
import inspect
import sys
from collections import defaultdict
from pathlib import Path

import torch_perclass
from tests.support.public_api import public_things, returned_classes

PACKAGE = str(Path(torch_perclass.__file__).parent) + "/"


def function_behind(thing):
    """The function that runs when a public thing is called or read, or None."""
    function = inspect.unwrap(getattr(thing, "fget", None) or getattr(thing, "func", thing))
    is_ours = inspect.isfunction(function) and function.__code__.co_filename.startswith(PACKAGE)
    return function if is_ours else None


def public_functions():
    """By name, each function and the class that it is a member of, or None."""
    things = public_things()
    classes = {name: x for name, x in things.items() if inspect.isclass(x)} | returned_classes()
    found = {name: (thing, classes.get(name.rpartition(".")[0])) for name, thing in things.items()}
    for name, cls in classes.items():
        if hasattr(cls, "update"):  # users build accumulators, and never results
            found[name] = (cls.__init__, cls)
    return {name: (f, cls) for name, (thing, cls) in found.items() if (f := function_behind(thing))}


def options_of(name, function):
    """For each parameter that has a default, its name as "owner(option=)" and that default."""
    parameters = inspect.signature(function).parameters.values()
    return {
        p.name: (f"{name}({p.name}=)", p.default) for p in parameters if p.default is not p.empty
    }


def _is_called_by_the_package(frame):
    while frame := frame.f_back:
        if frame.f_code.co_filename.startswith(PACKAGE):
            return True
    return False


@contextlib.contextmanager
def recorded():
    """A set that gains each public name that is called, and each option that is not at its default.

    An inherited method counts only for the class that it was called on. What the package calls
    by itself does not count.
    """
    calls, by_code = set(), defaultdict(list)
    for name, (function, cls) in public_functions().items():
        by_code[function.__code__].append((name, cls, options_of(name, function)))

    def on_call(frame, event, _):
        if frame.f_code not in by_code or _is_called_by_the_package(frame):
            return
        given = frame.f_locals
        for name, cls, options in by_code[frame.f_code]:
            if "self" not in given or isinstance(given["self"], cls):
                calls.add(name)
                for option, (label, default) in options.items():
                    if type(given[option]) is not type(default) or given[option] != default:
                        calls.add(label)

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield calls
    finally:
        sys.settrace(before)
