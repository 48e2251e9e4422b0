"""What pickles hold, and the module paths that old pickles name."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._schema.backend import CPU
from .._schema.classes import Selection
from .._schema.layout import Sparse
from . import formats

# The private paths that release 0.1 wrote into pickles, and what stands for each today.
OLD_PATHS = {
    "_accessors.Average": "_results.scores.Average",
    "_formulas.Counts": "_schema.counts.Counts",
    "_invalid.InvalidInputError": "InvalidInputError",
    "_metric.PerClassMetrics": "PerClassMetrics",
    "_options.Options": "_storage.pickles.OldRecord",
    "_padding.padding_mask": "padding_mask",
    "_plots._Figure": "_present.plots.figures.NotebookFigure",
    "_scores.Scores": "Scores",
    "_tables.Tables": "_storage.pickles.OldRecord",
}
_ALWAYS_WHOLE = 2**15  # cells, up to which a pickle holds the empty ones too
_PACKAGE = __name__.partition(".")[0]


class OldRecord:
    """Receives the attributes of a dataclass in a pickle of release 0.1."""


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        path = OLD_PATHS.get(f"{self.__name__.partition('.')[2]}.{name}")
        if path is None:
            raise AttributeError(name)
        module, _, attribute = f"{_PACKAGE}.{path}".rpartition(".")
        return getattr(importlib.import_module(module), attribute)


def name_public_paths(things: Iterable[Any]) -> None:
    """Have new pickles name the package, so that the files behind it are free to move."""
    for thing in things:
        thing.__module__ = _PACKAGE
        for member in vars(thing).values():
            if isinstance(member, staticmethod):
                member.__func__.__module__ = _PACKAGE
            elif isinstance(member, type) and member.__qualname__ != member.__name__:
                member.__module__ = _PACKAGE  # a nested class, such as `Samples.Mistake`


def serve_old_paths() -> None:
    for path in OLD_PATHS:
        name = f"{_PACKAGE}.{path.partition('.')[0]}"
        sys.modules[name] = _OldModule(name)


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


def from_release_0_1(options: object, counts: Tensor) -> dict[str, Any]:
    """What `pack` would have written. Those pickles are version 1 without saying so."""
    return {"version": 1, "options": vars(options), "counts": counts}


def from_old_average(tables: Any) -> dict[str, Any]:
    """Release 0.1 kept only each class's four counts behind an average.

    They become a multilabel result, which holds just that, of the classes that were averaged.
    """
    (tp, fp, fn, tn), options = tables.counts, tables.options
    multilabel = options.task == "multilabel"
    averaged = [
        index
        for index in tables.selection or range(options.num_classes)
        if multilabel
        or (index != options.ignore_index and (tables.selection or (tp + fp + fn)[index] > 0))
    ]
    cells = torch.stack([tn, fp, fn, tp], 1)[averaged] if averaged else tp.new_zeros(1, 4)
    tallies = cells.new_zeros(len(formats.VERSION_1.tallies))
    changes = {"task": "multilabel", "num_classes": len(cells), "class_names": None, "top_k": 1}
    changes |= {"threshold": 0.5, "num_groups": None, "keep_matrix": True}
    wrong = cells[:, 1:3].sum(1).max()
    rows = torch.stack([wrong, (cells.sum(1).max() - wrong).clamp(min=0)])  # any that are possible
    counts = torch.cat([rows.sum()[None], tallies[1:], cells.flatten(), rows, tallies])
    return {"version": 1, "options": vars(options) | changes, "counts": counts}
