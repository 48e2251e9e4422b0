"""What pickles hold: plain data under public names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .._counting.snapshot import Snapshot
from .._schema.backend import CPU
from .._schema.classes import Selection
from .._schema.layout import Sparse
from . import formats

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


def pack_result(snapshot: Snapshot, selection: Selection | None) -> dict[str, Any]:
    """A result's counts. They go by way of the CPU, so that they load on any machine."""
    indices, by_exclusion = selection or (None, False)
    shown = {"selection": indices, "by_exclusion": by_exclusion, "device": str(snapshot.device)}
    if snapshot.device.type != "meta":
        snapshot = snapshot.to(CPU)
        size = snapshot.layout.size
        if size > _ALWAYS_WHOLE and 4 * snapshot.number_filled() < size:
            format, options = formats.describe(snapshot.kind)
            slots, counts = snapshot.filled()
            packed = {"version": format.version, "options": options, "counts": counts}
            return packed | {"slots": slots} | shown
    return pack(snapshot) | shown


def unpack_selection(packed: Mapping[str, Any]) -> Selection | None:
    if (indices := packed.get("selection")) is None:
        return None
    return Selection(indices, packed.get("by_exclusion", False))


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
