"""The accelerators that the device cases run on: two simulated ones, and any that is real."""

import contextlib
import importlib
import warnings
from dataclasses import dataclass
from unittest import SkipTest  # pytest takes it as a skip too

import torch

from tests.support import simulated
from tests.support.watch import Watch
from torch_perclass import AmbiguousInputWarning
from torch_perclass._schema.backend import widest_float

SIMULATED = ["simulated-cuda", "simulated-mps"]
REAL = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()


@dataclass
class Accelerator:
    device: torch.device
    rules: str  # the type of device, such as "cuda" or "mps"
    is_real: bool

    @property
    def has_float64(self):
        return widest_float(self.device) == torch.float64

    def watch(self, **options):
        return Watch(self.device, **options)

    def tensor(self, values, dtype=None):
        return torch.as_tensor(values, dtype=dtype).to(self.device)

    def as_it_sees(self, values):
        """CPU values as the device computes with them. XLA takes subnormal floats as 0."""
        if self.rules != "xla" or not values.is_floating_point() or values.dtype == torch.float16:
            return values
        return values.masked_fill(values.abs() < torch.finfo(values.dtype).tiny, 0)

    def needs(self, condition, what):
        if not condition:
            raise SkipTest(f"needs {what}")


@contextlib.contextmanager
def accelerator(name):
    """One of `SIMULATED`, or a device such as "cuda:1"."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AmbiguousInputWarning)  # random problems are ambiguous
        if name not in SIMULATED:
            if name.startswith("xla"):
                importlib.import_module("torch_xla")  # this makes the device known to torch
            device = torch.empty(0, device=name).device
            yield Accelerator(device, device.type, is_real=True)
        elif not simulated.AVAILABLE:
            raise SkipTest(f"torch {torch.__version__} cannot simulate a device")
        else:
            rules = name.removeprefix("simulated-")
            with simulated.device(rules) as device:
                yield Accelerator(device, rules, is_real=False)
