"""The stored formats as frozen data, and the step between any of them and today's counts.

JSON, checkpoints and pickles all hold a version, the options and the flat counts. Never edit a
released `Format`. A new option or fault needs a new one, and older files get its default or 0.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._schema.layout import TALLY_NAMES, Layout, layout_for
from .._schema.options import Options
from .._schema.snapshot import Snapshot


class Format(NamedTuple):
    version: int
    options: Sequence[str]
    tallies: Sequence[str]  # in the order in which they start each block


VERSION_1 = Format(
    1,
    """task num_classes class_names ignore_index class_dim top_k threshold from_logits
    zero_division on_invalid use_weights num_groups keep_matrix""".split(),
    """samples ignored invalid_target_range invalid_target_fraction invalid_target_row
    invalid_preds_range invalid_preds_fraction invalid_preds_nan invalid_preds_probability
    invalid_weight_value invalid_group_value invalid_mask_value""".split(),
)
FORMATS = [VERSION_1]


def find(version: object) -> Format:
    for format in FORMATS:
        if version == format.version and version is not True:
            return format
    raise ValueError(
        f"This has format version {version!r}, and this release reads up to version "
        f"{FORMATS[-1].version}. If it is newer, upgrade torch_perclass."
    )


def describe(options: Options) -> tuple[Format, dict[str, Any]]:
    """The format to write, and the options as it holds them."""
    format, plain = FORMATS[-1], options.plain()
    return format, {name: plain[name] for name in format.options}


def read_layout(format: Format, stored: Mapping[str, Any]) -> Layout:
    """Today's layout for stored options. It refuses sizes past the limit and allocates nothing."""
    given = {name: stored[name] for name in format.options}
    if given["zero_division"] == "nan":
        given["zero_division"] = math.nan
    return layout_for(Options.check(given))


def upgrade(format: Format, layout: Layout, stored: Tensor) -> Snapshot:
    """Stored counts in today's layout. Each tally finds its slot by name."""
    tallies, cells = len(format.tallies), layout.width - len(TALLY_NAMES)
    if len(stored) != layout.groups * (tallies + cells) + tallies:
        raise ValueError(f"There are {len(stored):,} counts, which does not fit the options.")
    if tuple(format.tallies) == TALLY_NAMES:
        return Snapshot(layout, stored)
    counts, slots = stored.new_zeros(layout.size), [TALLY_NAMES.index(n) for n in format.tallies]
    new_tallies, new_cells, without_group = layout.split(counts)
    old_tallies, old_cells = torch.split(
        stored[:-tallies].view(layout.groups, -1), [tallies, cells], 1
    )
    new_tallies[:, slots], new_cells[:], without_group[slots] = (
        old_tallies,
        old_cells,
        stored[-tallies:],
    )
    return Snapshot(layout, counts)
