"""Groups that are chosen after counting, with one value for each sample of `Samples`."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .._counting.labels import to_int64
from .._inputs.discovery import Argument, Found, find_groups
from .._inputs.tensors import as_tensor
from .._schema.frames import warn_unless_in_order
from .._uncertainty import blocks
from .samples import SamplesView


def read(view: SamplesView, given: Any) -> tuple[Tensor, Found]:
    """Each sample's group from 0, or -1 if it has none, and the option that names the groups."""
    argument, length = Argument.read("group", given), len(view.records)
    if (shape := tuple(argument.values.shape)) not in ((length,), (length, 1)):
        raise ValueError(
            f"group has shape {shape}; expected ({length},): a value for each sample of the data "
            "set, in its order."
        )
    warn_unless_in_order("group", given)
    found, options = find_groups(argument)
    values = as_tensor("group", found).cpu().reshape(-1)
    indices = to_int64(values)
    valid = (indices >= 0) & (indices < _count(options))
    if values.is_floating_point():
        valid &= values == values.floor()
    if view.options.on_invalid != "skip" and len(ids := (view.counted & ~valid).nonzero()):
        raise ValueError(
            f"group is missing or not a whole number for {len(ids):,} samples, first index "
            f"{int(ids[0])}. Give them a group of their own, as with .fillna('unknown'). Cut "
            "measurements into ranges first, as with pandas.cut(...).astype(str)."
        )
    return indices.where(valid, -1), options


def for_comparison(view: SamplesView, given: Any) -> tuple[Tensor, Found, blocks.Dealt]:
    """As `read`, and what was dealt into blocks, if anything."""
    if given is None:
        # Numbered as they were counted, since the indices of a subset could all share a block.
        units, count = view.counted.cumsum(0) - 1, int(view.num_samples)
    else:
        units, options = read(view, given)
        if (count := _count(options)) <= blocks.BLOCKS:
            return units, options, None
    dealt, count = blocks.deal(units, count)
    return dealt, {"num_groups": count}, "samples" if given is None else "groups"


def _count(options: Found) -> int:
    count: int = options.get("num_groups") or len(options["group_names"])
    return count
