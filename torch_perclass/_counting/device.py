"""Verdicts to cells: the device path, which is right on every device and for every option."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor

from .._schema.faults import Example, Fault, InvalidInputError, describe
from .._schema.layout import COUNTED, TALLIES, Layout, MarginsLayout, MatrixLayout, MultilabelLayout
from .._schema.options import Options
from .decisions import Verdict
from .inputs import Batch
from .state import Steps


def count(counts: Tensor, layout: Layout, verdict: Verdict) -> Steps:
    """Add each sample to its cell, or else to the tally of its outcome, in O(batch)."""
    outcome, _, target, weight, group, present, no_group = verdict
    counted = outcome == COUNTED
    state: list[tuple[Tensor, Tensor]] = []
    block = target.new_zeros(()) if group is None else group * layout.width
    cell, samples = _CELLS[type(layout)](state, layout, verdict, counted, block)

    # Summed first: sent to one slot one by one, the samples would queue up on a GPU.
    _add(state, block + COUNTED, samples.sum_to_size(block.shape))

    # One scatter serves cells and tallies. A masked sample adds 0 to a tally.
    tally = outcome if present is None else outcome * present
    cell_if_counted = cell.add_(TALLIES).mul_(counted)
    slot = cell_if_counted.add_(tally)
    if no_group is not None:
        slot += block.masked_fill(no_group, layout.size - TALLIES)
    amount = counts.new_ones(()).expand(slot.shape) if present is None else present
    _add(state, slot, amount if weight is None else torch.where(counted, weight, amount))
    return [
        partial(counts.index_add_, 0, slots, amounts.to(counts.dtype)) for slots, amounts in state
    ]


# A function for each kind of layout. It returns each sample's cell and what counts towards
# num_samples, and adds whatever else its layout holds to the blocks that start at `block`.
Cells = tuple[Tensor, Tensor]


def _matrix(
    state: list[tuple[Tensor, Tensor]], layout: Layout, v: Verdict, counted: Tensor, block: Tensor
) -> Cells:
    return torch.add(v.pred, v.target, alpha=layout.options.num_classes), counted


def _margins(
    state: list[tuple[Tensor, Tensor]], layout: Layout, v: Verdict, counted: Tensor, block: Tensor
) -> Cells:
    """A sample is its target's TP or FN, and if it is wrong also its prediction's FP."""
    wrong = counted & (v.pred != v.target)
    _add(state, block + layout.offsets["fp"] + v.pred, _weigh(wrong, v.weight))
    if "mistakes" in layout.offsets:
        has_weight = wrong if v.weight is None else wrong & (v.weight > 0)
        _add(state, block + layout.offsets["mistakes"] + v.pred, has_weight)
        _add(state, block + layout.offsets["mistakes"] + v.target, has_weight)
    return torch.add(v.target, wrong.int(), alpha=layout.options.num_classes), counted


def _multilabel(
    state: list[tuple[Tensor, Tensor]], layout: Layout, v: Verdict, counted: Tensor, block: Tensor
) -> Cells:
    """An entry lies in its label's 2 x 2 table, and its row is wrong or right as a whole."""
    rows = counted.any(-1, keepdim=True)
    right = ~(counted & (v.pred != v.target)).any(-1, keepdim=True)
    _add(state, block + layout.offsets["wrong_and_right_rows"] + right, _weigh(rows, v.weight))
    tables = torch.arange(
        0, 4 * layout.options.num_classes, 4, dtype=torch.int32, device=v.pred.device
    )
    return torch.add(v.pred, v.target, alpha=2).add_(tables), rows


_CELLS = {MatrixLayout: _matrix, MarginsLayout: _margins, MultilabelLayout: _multilabel}


def _weigh(flags: Tensor, weight: Tensor | None) -> Tensor:
    return flags if weight is None else flags * weight


def _add(state: list[tuple[Tensor, Tensor]], slots: Tensor, amounts: Tensor) -> None:
    state.append((slots.reshape(-1), amounts.reshape(-1)))


def refuse_invalid(batch: Batch, verdict: Verdict, options: Options) -> None:
    """Raise if any sample is invalid. This reads values back."""
    outcomes = verdict.outcome.reshape(-1)
    tally = outcomes.bincount(minlength=TALLIES).tolist()
    counts = {fault: tally[fault] for fault in Fault if tally[fault]}
    if not counts:
        return
    examples = {}
    for fault in counts:
        first = tuple((verdict.outcome == fault).nonzero()[0].tolist())
        given = getattr(batch, fault.argument)
        single = given.ndim == len(first)  # one value per sample, not a row of them
        value = given.expand(verdict.outcome.shape)[first].item() if single else None
        examples[fault] = Example(list(first), value)
    message = describe(counts, options, examples)
    raise InvalidInputError(f"{message} Nothing of this batch was counted.")
