"""What only the pickles of old releases need: their private paths, and their states as today's.

Older options and tallies need no code here, since formats.py fills them in by name.
"""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from . import formats

# The private paths that release 0.1 wrote into pickles, and what stands for each today.
OLD_PATHS = {
    "_accessors.Average": "_results.scores.Average",
    "_formulas.Counts": "_schema.counts.Counts",
    "_invalid.InvalidInputError": "InvalidInputError",
    "_metric.PerClassMetrics": "PerClassMetrics",
    "_options.Options": "_storage.old_releases.OldRecord",
    "_scores.Scores": "Scores",
    "_tables.Tables": "_storage.old_releases.OldRecord",
}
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


def serve_old_paths() -> None:
    for path in OLD_PATHS:
        name = f"{_PACKAGE}.{path.partition('.')[0]}"
        sys.modules[name] = _OldModule(name)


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


def callback_state(state: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1's callback had a single accumulator, and no history."""
    if "_template" in state:
        state |= {"_templates": {"": state.pop("_template")}, "_stages": ["val", "test"]}
        state |= {"_exclude": {}, "_keep_history": False, "_running": {}, "history": {}}
    return state


def compute_metrics_state(state: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1's `ComputeMetrics` had no curves, and fewer options."""
    added = ("curves", "_curve_metric", "_logits_assumed", "_exclude", "_shift", "_output")
    return dict.fromkeys(added) | {"_clues": {}} | state
