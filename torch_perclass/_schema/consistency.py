"""The one check of counts that come from outside, whatever their format."""

from __future__ import annotations

from typing import Any

import numpy as np

from .layout import COUNTED, CurvesLayout, MarginsLayout, MultilabelLayout
from .snapshot import Snapshot

MAX_TOTAL = 2**62  # of the samples, so that sums of counts stay within int64
_ROUNDING = 1e-6  # how far two sums of the same weights may lie apart, relative to their size


def check(snapshot: Snapshot) -> Snapshot:
    """Raise unless some samples could have given these counts. It reads only the filled cells."""
    layout, weighted = snapshot.layout, snapshot.options.use_weights
    filled = snapshot.filled()
    parts = {
        name: [tensor.cpu().numpy() for tensor in part]
        for name, part in layout.by_part(filled).items()
    }
    for name, (_, index, amount) in parts.items():
        unknown = np.isnan(amount) & (index == COUNTED) & (name == "tallies")  # a weighted matrix
        if len(bad := amount[~(unknown | ((amount >= 0) & np.isfinite(amount)))]):
            raise ValueError(f"{name} has {bad[0]}; expected a finite number of at least 0.")
    if not weighted and filled.amounts.cpu().double().sum() >= 2 * MAX_TOTAL:
        raise ValueError("The counts are too large to add up in int64.")

    def by_group(name: str, keep: Any = None) -> Any:
        """Each group's sum of a part, or of the entries whose index `keep` accepts."""
        group, index, amount = parts[name]
        sums = np.zeros(layout.groups + 1, amount.dtype)
        np.add.at(sums, group, amount if keep is None else amount * keep(index))
        return sums

    def at_most(smaller: Any, larger: Any, problem: str) -> None:
        if (smaller - larger > (_ROUNDING * larger if weighted else 0)).any():
            raise ValueError(problem)

    def each_class_at_most(group: Any, index: Any, amount: Any, limits: Any, problem: str) -> None:
        keys, which = np.unique(group * layout.width + index, return_inverse=True)
        sums = np.zeros(len(keys), amount.dtype)
        np.add.at(sums, which, amount)
        at_most(sums, limits[keys // layout.width], problem)

    if isinstance(layout, MarginsLayout):
        totals, mistakes = by_group("tp") + by_group("fn"), by_group("fn")
        for pair in ((by_group("fp"), mistakes), (mistakes, by_group("fp"))):
            at_most(*pair, "fp and fn do not add up to the same number of mistakes.")
        group, index, amount = map(np.concatenate, zip(parts["fp"], parts["fn"], strict=True))
        problem = "A class has more fp and fn than there are mistakes."
        each_class_at_most(group, index, amount, mistakes, problem)
    elif isinstance(layout, MultilabelLayout):
        totals, (group, index, amount) = by_group("wrong_and_right_rows"), parts["matrix"]
        each_class_at_most(group, index // 4, amount, totals, "A label has more entries than rows.")
        wrong_rows = by_group("wrong_and_right_rows", lambda index: index == 0)
        mistakes = by_group("matrix", lambda index: np.isin(index % 4, (1, 2)))
        problem = "The wrong rows do not fit the labels' mistakes."
        at_most(wrong_rows, mistakes, problem)
        each_class_at_most(
            group, index // 4, amount * np.isin(index % 4, (1, 2)), wrong_rows, problem
        )
    elif isinstance(layout, CurvesLayout):
        (_, index, amount), bins = parts["histograms"], len(layout.bins)
        sums = np.zeros(2 * layout.shapes["histograms"][0], amount.dtype)
        np.add.at(sums, index // bins, amount)
        each = sums[::2] + sums[1::2]
        if layout.options.task.multilabel:
            totals = by_group("tallies", lambda index: index == COUNTED)
            at_most(each * (not weighted), totals[0], "A label has more entries than rows.")
        else:
            totals = by_group("top" if "top" in parts else "histograms")
            each = np.append(each, sums[1::2].sum()) if "top" in parts else each
            for smaller, larger in ((each, totals[0]), (totals[0], each)):
                at_most(smaller, larger, "The histograms do not all hold the same samples.")
    else:
        totals = by_group("matrix")
    if not weighted and (totals != (samples := by_group("tallies", lambda i: i == COUNTED))).any():
        raise ValueError(f"The cells do not add up to the {samples.sum()} samples.")
    return snapshot
