"""The script that `make lint` gives to mypy and pyright runs, and leaves out no public name."""

import inspect

import pytest

import torch_perclass
from tests.support.calls import public_functions, recorded
from tests.typed import user_script
from torch_perclass._schema import annotations


@pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")
def test_the_script_runs_and_calls_every_public_function():
    with recorded() as calls:
        for _, part in inspect.getmembers(user_script, inspect.isfunction):
            if part.__module__ == user_script.__name__:
                part()
    # Frameworks call most of the integrations' methods, and torch calls `extra_repr`.
    wanted = {name for name in public_functions() if not name.startswith("integrations.")}
    missing = sorted(name for name in wanted - calls if not name.endswith("extra_repr"))
    assert not missing, " ".join(missing)


def test_the_script_imports_every_public_name():
    assert [name for name in torch_perclass.__all__ if name not in vars(user_script)] == []


def test_the_typed_options_are_those_of_the_accumulators_but_for_ranks():
    metrics, curves = (
        set(inspect.signature(cls).parameters) - {"sync_on_compute", "process_group"}
        for cls in (torch_perclass.PerClassMetrics, torch_perclass.PerClassCurves)
    )
    assert annotations.MetricOptions.__optional_keys__ == metrics
    assert annotations.ArrayOptions.__optional_keys__ == metrics | curves
