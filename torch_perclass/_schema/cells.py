"""From the filled cells of a confusion matrix to the counts of each class."""

from __future__ import annotations

from torch import Tensor

from .counts import Counts, with_true_negatives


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
