"""What pickles hold: plain data under public names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .._counting.snapshot import Snapshot
from .._schema.backend import CPU
from .._schema.classes import Selection
from .._schema.layout import Sparse
from .._statistics.units import Units
from . import formats
from .old_releases import OldUnits

_ALWAYS_WHOLE = 2**15  # cells, up to which a pickle holds the empty ones too
_PACKAGE = __name__.partition(".")[0]


def name_public_paths(things: Iterable[Any]) -> None:
    """Have new pickles name the package, so that the files behind it are free to move."""
    for thing in things:
        thing.__module__ = _PACKAGE
        for member in vars(thing).values():
            if isinstance(member, staticmethod):
                member.__func__.__module__ = _PACKAGE
            elif isinstance(member, type) and member.__qualname__ != member.__name__:
                member.__module__ = _PACKAGE  # a nested class, such as `Samples.Mistake`


def pack(snapshot: Snapshot) -> dict[str, Any]:
    """An accumulator's counts. They stay on their device, so `map_location` can move them."""
    format, options = formats.describe(snapshot.kind)
    return {"version": format.version, "options": options, "counts": snapshot.counts}


def pack_result(
    snapshot: Snapshot, selection: Selection | None, rows: Units | None
) -> dict[str, Any]:
    """A result's counts. They go by way of the CPU, so that they load on any machine."""
    indices, by_exclusion = selection or (None, False)
    shown: dict[str, Any] = {"selection": indices, "by_exclusion": by_exclusion}
    shown |= {"device": str(snapshot.device), "rows": _pack_rows(rows)}
    if snapshot.device.type != "meta":
        snapshot = snapshot.to(CPU)
        size = snapshot.layout.size
        if size > _ALWAYS_WHOLE and 4 * snapshot.number_filled() < size:
            format, options = formats.describe(snapshot.kind)
            slots, counts = snapshot.filled()
            packed = {"version": format.version, "options": options, "counts": counts}
            return packed | {"slots": slots} | shown
    return pack(snapshot) | shown


def unpack_result(packed: Mapping[str, Any]) -> tuple[Snapshot, Selection | None, Units | None]:
    indices, snapshot = packed.get("selection"), unpack(packed)
    selection = None if indices is None else Selection(indices, packed.get("by_exclusion", False))
    return snapshot, selection, _unpack_rows(packed.get("rows"), snapshot)


def _pack_rows(rows: Units | None) -> dict[str, Any] | None:
    if rows is None:
        return None
    if isinstance(rows, OldUnits):
        return {"noun": rows.noun, "old": rows.stored}
    (format, options), table = formats.describe(rows.kind), rows.cells
    arrays = {"sizes": np.diff(table.indptr), "places": table.indices, "amounts": table.data}
    arrays |= {} if rows.positions is None else {"positions": rows.positions}
    packed = {"version": format.version, "options": options, "noun": rows.noun}
    packed |= {name: torch.from_numpy(array) for name, array in arrays.items()}
    return packed | {"finer": _pack_rows(rows.finer)}


def _unpack_rows(packed: Mapping[str, Any] | None, whole: Snapshot) -> Units | None:
    if packed is None:
        return None
    if "old" in packed:
        return OldUnits.of(whole, packed["noun"], packed["old"])
    format = formats.find(packed["version"])
    kind, sizes = formats.read_kind(format, packed["options"]), packed["sizes"].cpu()
    places = formats.places_today(format, packed["places"].cpu().long())
    arrays = (x.cpu().numpy() for x in (torch.repeat_interleave(sizes), places, packed["amounts"]))
    rows = Units.of_entries(kind, len(sizes), packed["noun"], *arrays)
    positions = packed["positions"].cpu().numpy() if "positions" in packed else None
    return replace(rows, finer=_unpack_rows(packed["finer"], whole), positions=positions)


def unpack(packed: Mapping[str, Any]) -> Snapshot:
    format = formats.find(packed["version"])
    kind, counts = formats.read_kind(format, packed["options"]), packed["counts"]
    if "slots" in packed:
        snapshot = formats.upgrade_filled(format, kind, Sparse(packed["slots"], counts))
    else:
        snapshot = formats.upgrade(format, kind, counts)
    # Counts that `map_location` has put on a device stay there.
    if "device" in packed and counts.is_cpu and _exists(packed["device"]):
        return snapshot.to(torch.device(packed["device"]))
    return snapshot


def _exists(device: str) -> bool:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError):  # which one depends on the kind of device
        return False
    return True
