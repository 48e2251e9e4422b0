"""The stored formats as frozen data, and the step between any of them and today's counts.

JSON, checkpoints and pickles all hold a version, the options and the flat counts. Never edit a
released `Format`. A new option or tally needs a new one, and older files get its default or 0.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._counting.kind import Kind
from .._counting.snapshot import Snapshot
from .._kinds import kind_for
from .._kinds.samples import Records, places_of
from .._schema.layout import TALLY_NAMES, Sparse
from .._schema.options import Options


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
VERSION_3 = Format(  # it also adds curves with groups, and pickles of the filled cells alone
    3,
    [*VERSION_2.options, "num_samples", "scheme", "tags"],
    VERSION_1.tallies,
)
VERSION_4 = Format(
    4,
    [*VERSION_3.options, "unordered", "groups_are_ids", "edges"],
    [*VERSION_1.tallies, *"pooled_rows single_groups maybe_one_hot two_class_axes".split()],
)
FORMATS = [VERSION_1, VERSION_2, VERSION_3, VERSION_4]


def find(version: object) -> Format:
    for format in FORMATS:
        if version == format.version and version is not True:
            return format
    raise ValueError(
        f"This has format version {version!r}, and this release reads up to version "
        f"{FORMATS[-1].version}. If it is newer, upgrade torch_perclass."
    )


def describe(kind: Kind) -> tuple[Format, dict[str, Any]]:
    """The format that is written, which is the newest, and the options as it holds them."""
    plain = kind.options.plain()
    return FORMATS[-1], {name: plain[name] for name in FORMATS[-1].options}


def tally_places(format: Format) -> list[int]:
    """Where each of the format's tallies lies today."""
    return [TALLY_NAMES.index(name) for name in format.tallies]


def read_kind(format: Format, stored: Mapping[str, Any]) -> Kind:
    """Today's kind for stored options. It refuses sizes past the limit and allocates nothing."""
    given = {name: stored[name] for name in format.options}
    if given["zero_division"] == "nan":
        given["zero_division"] = math.nan
    return kind_for(Options.check(given))


def upgrade(format: Format, kind: Kind, stored: Tensor) -> Snapshot:
    """Stored counts, checked and in today's layout."""
    if len(stored) != stored_size(format, kind):
        raise ValueError(f"There are {len(stored):,} counts, which does not fit the options.")
    if stored.is_meta:
        return Snapshot(kind, stored.new_empty(kind.layout.size))
    if tuple(format.tallies) == TALLY_NAMES:
        return Snapshot(kind, stored).checked()
    slots = stored.nonzero()[:, 0]
    return Snapshot(kind, upgrade_filled(format, kind, Sparse(slots, stored[slots])).counts)


def upgrade_filled(format: Format, kind: Kind, stored: Sparse) -> Snapshot:
    """As `upgrade`, for the cells that are not zero."""
    slots, amounts = stored
    dtypes_fit = (slots.dtype, amounts.dtype) == (torch.int64, kind.layout.dtype)
    shapes_fit = slots.ndim == 1 and slots.shape == amounts.shape
    size = stored_size(format, kind)
    if not (dtypes_fit and shapes_fit) or ((slots < 0) | (slots >= size)).any():
        raise ValueError("The stored cells do not fit the options.")
    width = _stored_width(format, kind)
    slots = slots // width * kind.layout.width + places_today(format, slots % width)
    return upgrade_amounts(format, kind, Sparse(slots, amounts))


def upgrade_amounts(format: Format, kind: Kind, stored: Sparse) -> Snapshot:
    """As `upgrade_filled`, for slots that are today's already.

    The record of a sample holds a place in a block, so a new tally changes it too.
    """
    slots, amounts = stored
    if isinstance(kind, Records):
        first = kind.layout.offsets["records"]
        is_record = (slots >= first) & (slots < first + kind.length)
        places = places_of(amounts)
        amounts = amounts + (places_today(format, places) - places).where(is_record, 0)
    return Snapshot(kind, Sparse(slots, amounts)).checked()


def places_today(format: Format, places: Tensor) -> Tensor:
    """Each tally finds its place by name, and the cells move up by the number of new tallies."""
    tallies = len(format.tallies)
    of_tallies = places.new_tensor(tally_places(format))[places.clamp(max=tallies - 1)]
    return of_tallies.where(places < tallies, places + len(TALLY_NAMES) - tallies)


def _stored_width(format: Format, kind: Kind) -> int:
    return kind.layout.width - len(TALLY_NAMES) + len(format.tallies)


def stored_size(format: Format, kind: Kind) -> int:
    return kind.layout.groups * _stored_width(format, kind) + len(format.tallies)
