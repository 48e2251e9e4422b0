"""Verdicts to additions: the device path, which is right on every device and for every option.

Each sample adds to its cell, or else to its tally, so the work is in proportion to the batch.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .._schema.layout import COUNTED, TALLIES, CurvesLayout, MarginsLayout, MultilabelLayout, Sparse
from . import lanes
from .decisions import Verdict
from .state import State
from .tuning import LANES

Additions = list[Sparse]


def additions(state: State, verdict: Verdict, tally_samples: bool) -> Additions:
    """What the batch adds. Without `tally_samples`, the reader derives that from the cells."""
    layout, (place, _, present, weight, group) = state.layout, verdict
    others = _OTHER_CELLS.get(type(layout))
    found: Additions = []
    if others or tally_samples or weight is not None:
        samples = counted = verdict.counted()
        if others:
            samples = others(state, verdict, counted, found)
        if tally_samples:  # summed first, or the samples would queue up at one address
            total = samples.sum_to_size(() if group is None else group.shape)
            found.append(Sparse(torch.full_like(total, COUNTED, dtype=torch.int32), total))
    amount = state.constants.one if present is None else present  # a masked sample adds 0
    found.append(Sparse(place, amount if weight is None else torch.where(counted, weight, amount)))
    return [_in_group(state, slots, amounts.to(layout.dtype), group) for slots, amounts in found]


def _in_group(state: State, places: Tensor, amounts: Tensor, group: Tensor | None) -> Sparse:
    """Places in a block as flat slots. The places may be overwritten."""
    layout, amounts = state.layout, amounts.expand(places.shape)
    if group is None:
        return Sparse(places.reshape(-1), amounts.reshape(-1))
    images = group.numel()
    if state.lean and state.lanes < LANES and places.numel() // images >= 2 * layout.width:
        # Many groups leave no room for lanes, so each image gets lanes of its own for a moment.
        amounts = lanes.count_rows(
            places.reshape(images, -1), amounts.reshape(images, -1), layout.width, state.constants
        )
        places = state.constants.arange(layout.width).expand(amounts.shape)
        # The tallies without a group have no cells behind them, and add only zeros there.
        slots = places.add(group.reshape(-1, 1, 1), alpha=layout.width).clamp_(max=layout.size - 1)
    else:
        slots = places.add_(group, alpha=layout.width)
        if type(layout) in _OTHER_CELLS:
            slots.clamp_(max=layout.size - 1)
    return Sparse(slots.reshape(-1), amounts.reshape(-1))


# What a layout counts beside each sample's place. These return what counts as a sample.


def _margins(state: State, verdict: Verdict, counted: Tensor, found: Additions) -> Tensor:
    """A sample's place is its target's TP or FN. If it is wrong, it is also an FP."""
    offsets, (place, pred, _, weight, _) = state.layout.offsets, verdict
    assert pred is not None
    wrong = counted & (place >= offsets["fn"])
    found.append(Sparse(pred + offsets["fp"], _weigh(wrong, weight)))
    if "mistakes" in offsets:
        has_weight = wrong if weight is None else wrong & (weight > 0)
        found.append(Sparse(pred + offsets["mistakes"], has_weight))
        found.append(Sparse(place + (offsets["mistakes"] - offsets["fn"]), has_weight))
    return counted


def _multilabel(state: State, verdict: Verdict, counted: Tensor, found: Additions) -> Tensor:
    """An entry moves to its label's 2 x 2 table, and its row is wrong or right as a whole."""
    layout, place, weight = state.layout, verdict.place, verdict.weight
    wrong = (place == TALLIES + 1).logical_or_(place == TALLIES + 2)
    if verdict.present is not None:
        wrong &= counted
    rows, wrong_rows = counted.any(-1, keepdim=True), wrong.any(-1, keepdim=True)
    slots = wrong_rows.logical_not_() + layout.offsets["wrong_and_right_rows"]
    found.append(Sparse(slots, _weigh(rows, weight)))
    place.add_(counted * state.constants.arange(layout.options.num_classes), alpha=4)
    return rows


def _curves(state: State, verdict: Verdict, counted: Tensor, found: Additions) -> Tensor:
    """A multiclass sample is also in one of the two histograms of every class."""
    if verdict.pred is not None:
        found.append(Sparse(verdict.pred, _weigh(counted, verdict.weight)[..., None]))
    return counted.any(-1, keepdim=True) if state.layout.options.task.multilabel else counted


def _weigh(flags: Tensor, weight: Tensor | None) -> Tensor:
    return flags if weight is None else flags * weight


_OTHER_CELLS = {CurvesLayout: _curves, MarginsLayout: _margins, MultilabelLayout: _multilabel}
