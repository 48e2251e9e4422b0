"""Activation checkpointing runs a forward pass twice, and its batch counts once."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from tests.support.helpers import close
from torch_perclass import PerClassMetrics

TARGET = torch.tensor([0, 1, 2, 0, 1, 1])


def logits():
    return torch.eye(3)[[0, 1, 2, 0, 1, 2]].requires_grad_()


@pytest.mark.parametrize("compiled", [None, "inside", "outside"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_the_second_pass_counts_nothing_and_gives_the_same_result(reentrant, compiled):
    updated, called, inputs = PerClassMetrics(3), PerClassMetrics(3), logits()

    def block(x):
        with torch.no_grad():
            updated.update(x, TARGET)
        return (x * called(x, TARGET).tp).sum()

    def step(x):
        return checkpoint(inner, x, use_reentrant=reentrant)

    torch.compiler.reset()
    inner = torch.compile(block, backend="aot_eager") if compiled == "inside" else block
    outer = torch.compile(step, backend="aot_eager") if compiled == "outside" else step
    outer(inputs).backward()
    assert updated.compute().num_samples == called.compute().num_samples == 6
    close(inputs.grad, [[2, 2, 1]] * 6)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_gradient_hook_counts(reentrant):
    metric = PerClassMetrics(3)

    def block(x):
        if (y := x.sin()).requires_grad:
            y.register_hook(lambda _: metric.update(y, TARGET))
        return y.sin().sum()

    checkpoint(block, logits(), use_reentrant=reentrant).backward()
    assert metric.compute().num_samples == 6
