"""The four counts of each class against the rest, from which every score follows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Pairs(NamedTuple):
    """Cells of a confusion matrix."""

    true: Tensor
    predicted: Tensor
    amount: Tensor


class Counts(NamedTuple):
    """Each is shaped (..., classes). The leading axes may be groups or draws."""

    tp: Tensor
    fp: Tensor
    fn: Tensor
    tn: Tensor

    def map(self, function: Callable[[Tensor], Tensor]) -> Counts:
        return Counts(*map(function, self))

    def nonzero_rows(self) -> Tensor:
        """Along the leading axes, whether any count of any class is not zero."""
        return torch.stack([count.sum(-1) for count in self]).any(0)  # a sum is faster than `any`


def with_true_negatives(
    tp: Tensor, fp: Tensor, fn: Tensor, mistakes: Tensor | None = None
) -> Counts:
    """Add TN: the other classes' hits, and the mistakes among those classes.

    Sums of weights do not cancel exactly, yet a TN that should be 0 must be exactly 0. For that,
    weighted counts come with `mistakes`, the unweighted FP + FN of each class. Each mistake is in
    it twice. So a class with half of the total is part of every mistake, and the other classes
    have no mistakes among themselves.
    """
    if mistakes is None:
        support = tp + fn
        return Counts(tp, fp, fn, (support.sum(-1, keepdim=True) - support).sub_(fp))
    elsewhere = (_sum_of_others(fn) - fp).clamp_(min=0)
    elsewhere.masked_fill_(2 * mistakes == mistakes.sum(-1, keepdim=True), 0)
    return Counts(tp, fp, fn, elsewhere.add_(_sum_of_others(tp)))


def _sum_of_others(values: Tensor) -> Tensor:
    """For each value, the sum of all the others.

    Subtracting the largest value from the total could lose the small ones to rounding, so for that
    value the others are added up directly.
    """
    largest = values.argmax(-1, keepdim=True)
    rest = values.scatter(-1, largest, 0).sum(-1, keepdim=True)
    return (values.sum(-1, keepdim=True) - values).scatter_(-1, largest, rest)


def from_cells(true: Tensor, predicted: Tensor, amounts: Tensor, classes: int) -> Counts:
    """The counts of amounts, shaped (..., cells), that lie in these rows and columns.

    A cell may occur more than once. Nothing here waits for a device.
    """
    wrong = amounts * (true != predicted)

    def total(index: Tensor, values: Tensor) -> Tensor:
        return values.new_zeros(*values.shape[:-1], classes).index_add_(-1, index, values)

    tp, fp, fn = total(true, amounts - wrong), total(predicted, wrong), total(true, wrong)
    if not amounts.is_floating_point():
        return with_true_negatives(tp, fp, fn)
    mistakes = total(true, wrong.sign()) + total(predicted, wrong.sign())
    return with_true_negatives(tp, fp, fn, mistakes)
