"""The stored formats as frozen data, and the step between any of them and today's counts.

JSON, checkpoints and pickles all hold a version, the options and the flat counts. Never edit a
released `Format`. A new option or fault needs a new one, and older files get its default or 0.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from .._schema import consistency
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
VERSION_2 = Format(  # it also adds compact JSON, and results with excluded classes
    2,
    [*VERSION_1.options, *"curves labels group_names score_range bins".split()],
    VERSION_1.tallies,
)
FORMATS = [VERSION_1, VERSION_2]


def find(version: object) -> Format:
    for format in FORMATS:
        if version == format.version and version is not True:
            return format
    raise ValueError(
        f"This has format version {version!r}, and this release reads up to version "
        f"{FORMATS[-1].version}. If it is newer, upgrade torch_perclass."
    )


def describe(options: Options, at_least: int = 1) -> tuple[Format, dict[str, Any]]:
    """The oldest format that holds these counts, so older releases read them, and its options."""
    plain, defaults = options.plain(), options.defaults()
    format = next(
        format
        for format in FORMATS
        if format.version >= at_least
        and tuple(format.tallies) == TALLY_NAMES
        and all(plain[name] == defaults[name] for name in plain if name not in format.options)
    )
    return format, {name: plain[name] for name in format.options}


def tally_slots(format: Format) -> list[int]:
    """Where each of the format's tallies lies today."""
    return [TALLY_NAMES.index(name) for name in format.tallies]


def read_layout(format: Format, stored: Mapping[str, Any]) -> Layout:
    """Today's layout for stored options. It refuses sizes past the limit and allocates nothing."""
    given = {name: stored[name] for name in format.options}
    if given["zero_division"] == "nan":
        given["zero_division"] = math.nan
    return layout_for(Options.check(given))


def upgrade(format: Format, layout: Layout, stored: Tensor) -> Snapshot:
    """Stored counts, checked and in today's layout. Each tally finds its slot by name."""
    tallies, cells = len(format.tallies), layout.width - len(TALLY_NAMES)
    if len(stored) != layout.groups * (tallies + cells) + tallies:
        raise ValueError(f"There are {len(stored):,} counts, which does not fit the options.")
    counts, slots = stored, tally_slots(format)
    if tuple(format.tallies) != TALLY_NAMES:
        counts, blocks = stored.new_zeros(layout.size), stored[:-tallies].view(layout.groups, -1)
        new_tallies, new_cells, without_group = layout.split(counts)
        new_tallies[:, slots], new_cells[:] = blocks[:, :tallies], blocks[:, tallies:]
        without_group[slots] = stored[-tallies:]
    snapshot = Snapshot(layout, counts)
    return snapshot if counts.is_meta else consistency.check(snapshot)
