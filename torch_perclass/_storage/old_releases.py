"""What only the pickles of old releases need: their private paths, and their states as today's.

Older options and tallies need no code here, since formats.py fills them in by name.
"""

from __future__ import annotations

import importlib
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._kinds import kind_for
from .._scoring.tables import Totals
from .._statistics.units import FN, FP, TP, UNKNOWN, Units, sparse_table, with_groups
from . import formats

# The private paths that release 0.1 wrote into pickles, and what stands for each today.
OLD_PATHS = {
    "_accessors.Average": "_confusion.scores.Average",
    "_formulas.Counts": "_schema.counts.Counts",
    "_invalid.InvalidInputError": "InvalidInputError",
    "_metric.PerClassMetrics": "PerClassMetrics",
    "_options.Options": "_storage.old_releases.OldRecord",
    "_scores.Scores": "_storage.old_releases.scores_of_0_1",
    "_tables.Tables": "_storage.old_releases.OldRecord",
}
_SIGNS = {"start": 7, "sums": 2}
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


def scores_of_0_1(options: object, counts: Tensor, selection: Any) -> Any:
    kind = sys.modules[_PACKAGE].Scores
    (scores := kind.__new__(kind)).__setstate__(
        from_release_0_1(options, counts) | {"selection": selection}
    )
    return scores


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
    # Release 0.4 tallied other signs of misread input, in an evaluation that was under way.
    clues = {x: y for x, y in state.get("_clues", {}).items() if y.shape == (_SIGNS.get(x),)}
    return dict.fromkeys(added) | state | {"_clues": clues}


class OldUnits(Units):
    """One model's units as release 0.4 stored them: four counts of each class, and no cells."""

    stored: dict[str, Any]

    @staticmethod
    def of(whole: Snapshot, noun: str, stored: dict[str, Any], model: int = 0) -> OldUnits:
        model %= len(stored["counts"])  # those of curves hold only the targets, once
        own = {
            x: stored[x][model, None].cpu() for x in ("counts", "totals") if stored[x] is not None
        }
        stored = {x: y.cpu() if isinstance(y, Tensor) else y for x, y in stored.items()} | own
        options, sizes = whole.options, stored["sizes"].double().numpy()
        keep_matrix = options.keep_matrix and (options.task.multilabel or options.task.sentences)
        kind = kind_for(replace(with_groups(whole.kind, None).options, keep_matrix=keep_matrix))
        columns = 4 * stored["index"].long().numpy() + np.array([[TP], [FP], [FN], [UNKNOWN]])
        amounts = stored["counts"].double().numpy().ravel()
        entries = np.tile(stored["unit"].numpy(), 4), columns.ravel(), amounts
        counts = sparse_table(*entries, (len(sizes), 4 * options.num_classes))
        samples = sizes if stored["samples"] is None else stored["samples"].double().numpy()
        totals = None if stored["totals"] is None else Totals(*stored["totals"][0].double())
        # What other units derive from their cells is known here from the start.
        vars(units := OldUnits(kind, counts, noun)).update(
            stored=stored, counts=counts, sizes=sizes, samples=samples, totals=totals
        )
        return units


def comparison_state(comparison: Any, state: dict[str, Any]) -> dict[str, Any]:
    """Releases 0.3 and 0.4 kept the units beside the results, or counted rows as groups."""
    if "dealt" in state:  # the pickle has just called `compare` on rows that were pooled
        state = comparison.__getstate__() | {"noun": "data part", "units": None}
    noun, stored, results = state["noun"], state["units"], []
    for model, result in enumerate(state["results"]):
        snapshot = result._on_cpu._snapshot
        rows: Units | None = stored and OldUnits.of(snapshot, noun, stored, model)
        if result._has_groups and (noun != "group" or stored):
            rows = replace(Units.of_groups(snapshot, noun), finer=rows)
            snapshot = rows.snapshot(None, snapshot.without_group)
        results.append(result._with(snapshot=snapshot.to(result._snapshot.device), rows=rows))
    return {"results": results, "resampling": state["resampling"]}


def slices(
    overall: Any, parts: dict[Any, Any], units: dict[Any, Any], noun: str
) -> tuple[Any, Any]:
    """Release 0.4 kept the units beside the results, and each slice's comparison as its state."""

    def today(key: Any, part: Any) -> Any:
        if isinstance(part, dict):
            (comparison := object.__new__(type(overall))).__setstate__(part)
            return comparison
        return (
            part._with(rows=OldUnits.of(part._snapshot, noun, units[key])) if key in units else part
        )

    return today(None, overall), {key: today(key, part) for key, part in parts.items()}
