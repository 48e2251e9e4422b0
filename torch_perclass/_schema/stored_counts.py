"""Checks that counts loaded from a file or a matrix could have come from real samples."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .layout import COUNTED, SUM, Layout, Sparse

MAX_TOTAL = 2**62  # of the samples, so that sums of counts stay within int64
_ROUNDING = 1e-6  # how far two sums of the same weights may lie apart, relative to their size


class StoredCounts:
    """The filled cells of each part, as arrays (group, index in the part, amount).

    The checks look only at these cells. So their cost depends on the size of the file, however
    many classes and groups it declares.
    """

    def __init__(self, layout: Layout, filled: Sparse) -> None:
        self.layout, self.weighted = layout, layout.weighted
        self.parts: dict[str, list[Any]] = {
            name: [tensor.numpy() for tensor in entries]
            for name, entries in layout.by_part(filled).items()
        }

    def check_amounts(self) -> None:
        for name, (_, index, amount) in self.parts.items():
            # The number of samples is NaN for a weighted matrix that came from `from_matrix`.
            unknown = np.isnan(amount) & (index == COUNTED) & (name == "tallies")
            bad = amount[~(unknown | ((amount >= 0) & np.isfinite(amount)))]
            if len(bad):
                raise ValueError(f"{name} has {bad[0]}; expected a finite number of at least 0.")
        summed = ["tallies", *(part.name for part in self.layout.parts if part.merge is SUM)]
        total = sum(self.parts[name][2].sum(dtype=np.float64) for name in summed)
        if not self.weighted and total >= 2 * MAX_TOTAL:
            raise ValueError("The counts are too large to add up in int64.")

    def check_samples(self, totals: Any) -> None:
        """Check that `totals`, the sum of each group's cells, agrees with its tally of samples."""
        samples = self.samples()
        # Weights can have any sum, but a group without samples has none.
        unequal = (totals > 0) & (samples == 0) if self.weighted else totals != samples
        if unequal.any():
            raise ValueError(f"The cells do not add up to the {samples.sum():.0f} samples.")

    def samples(self) -> Any:
        """Each group's tally of counted samples."""
        return self.by_group("tallies", lambda index: index == COUNTED)

    def by_group(self, name: str, keep: Callable[[Any], Any] | None = None) -> Any:
        """Each group's sum of a part, or of the entries whose index `keep` accepts."""
        group, index, amount = self.parts[name]
        sums = np.zeros(self.layout.groups + 1, amount.dtype)
        np.add.at(sums, group, amount if keep is None else amount * keep(index))
        return sums

    def by_key(self, group: Any, key: Any, amount: Any) -> tuple[Any, Any]:
        """Sum the amounts by group and key, such as a class. Returns the groups and the sums."""
        pairs, which = np.unique(group * self.layout.width + key, return_inverse=True)
        sums = np.zeros(len(pairs), amount.dtype)
        np.add.at(sums, which, amount)
        return pairs // self.layout.width, sums

    def at_most(self, smaller: Any, larger: Any, problem: str) -> None:
        slack = _ROUNDING * larger if self.weighted else 0
        if (smaller - larger > slack).any():
            raise ValueError(problem)

    def equal(self, first: Any, second: Any, problem: str) -> None:
        self.at_most(first, second, problem)
        self.at_most(second, first, problem)

    def each_at_most(self, group: Any, key: Any, amount: Any, limits: Any, problem: str) -> None:
        """The sum of each key in each group must be at most that group's limit."""
        groups, sums = self.by_key(group, key, amount)
        self.at_most(sums, limits[groups], problem)
