"""From rows to results: of all the data, and of each slice."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from .._comparison.protocol import Result
from .._counting.decisions import group_indices
from .._counting.snapshot import Snapshot
from .._inputs.slices import Key
from .._inputs.tensors import Array
from .._schema.classes import Classes
from .._schema.layout import TALLIES
from .._schema.options import Options
from .._statistics.sets import sets_for_curves
from .._statistics.units import Units

R = TypeVar("R", bound=Result)
MATRIX_CLASSES = 256  # up to this many, a comparison keeps the matrix, which weighted kappa needs
_MOST_GROUPS, _MOST_CELLS = 2**14, 2**22  # that the results of a comparison keep apart


def needs_rows(options: Options, noun: str) -> bool:
    """Whether the pooled counts cannot give every interval."""
    is_enough = noun == "sample" and options.keep_matrix and not options.task.multilabel
    return options.curves or options.use_weights or not is_enough


@dataclass(frozen=True)
class Rows(Generic[R]):
    """The samples of one model or more, which can be counted into any units."""

    # Each model's units, from each sample's unit, their number and their noun. A sample whose group
    # is invalid has ~u in place of its unit u, so that it is tallied there and not counted.
    count: Callable[[Array, int, str], Sequence[Units]]
    make: Callable[[Snapshot, Units | None], R]
    row: Array  # of each sample. It and `group` broadcast to the samples' shape
    length: int
    noun: str  # of a row
    keeps_units: bool  # whether results need theirs, even without groups
    group: Array | None = None  # with -1 for none that is valid
    groups: Classes | None = None

    def whole(self) -> list[R]:
        if self.group is not None and self.groups is not None:
            total = len(self.groups.indices)
            models = self.count(np.where(self.group < 0, ~total, self.group), total + 1, "group")
            return [self._in_groups(each, self.groups.names) for each in models]
        if self.keeps_units:
            return [self._pooled(each) for each in self.count(self.row, self.length, self.noun)]
        return [self._pooled(each) for each in self.count(0 * self.row, 1, self.noun)]

    def sliced(
        self, wholes: Sequence[R], slices: Mapping[Key, Array]
    ) -> Iterator[tuple[Key, list[R]]]:
        """Each slice's results. `slices` has its rows."""
        if self.groups is None and self.keeps_units:
            for key, rows in slices.items():
                yield key, [self._pooled(each._units.take(rows)) for each in wholes]
            return
        # The slices of one column do not overlap, so they are counted together.
        for _, column in itertools.groupby(slices, lambda key: isinstance(key, tuple) and key[0]):
            keys, codes = list(column), np.zeros(self.length, np.int64)
            for code, key in enumerate(keys):
                codes[slices[key]] = code
            yield from zip(keys, self._of_column(codes[self.row], len(keys)), strict=True)

    def _of_column(self, codes: Array, total: int) -> Iterator[list[R]]:
        if self.group is None or self.groups is None:
            models = self.count(codes, total, self.noun)
            for at in range(total):
                yield [self._pooled(each.take(slice(at, at + 1))) for each in models]
            return
        # A unit is a group within a slice. The samples without a group are one more, the last.
        width = len(self.groups.indices) + 1
        pairs, index = _numbered(codes * width + self.group % width, total * width)
        models = self.count(np.where(self.group < 0, ~index, index), len(pairs), "group")
        starts = pairs.searchsorted(np.arange(total + 1) * width).tolist()
        for start, end in itertools.pairwise(starts):
            members = [group for group in (pairs[start:end] % width).tolist() if group < width - 1]
            names = list(map(self.groups.name, members))
            yield [self._in_groups(each.take(slice(start, end)), names) for each in models]

    def _pooled(self, units: Units) -> R:
        return self.make(units.snapshot(), units if self.keeps_units else None)

    def _in_groups(self, units: Units, names: Sequence[str]) -> R:
        """A further unit has the samples without a valid group."""
        own, options = units.take(slice(len(names))), units.kind.options
        stray = torch.from_numpy(units.cells[len(names) :, :TALLIES].sum(0))
        if self.keeps_units and not _fit_as_groups(len(names), options):
            return self.make(own.snapshot(None, stray), own)
        return self.make(own.snapshot(names or ["0"], stray), None)


def _fit_as_groups(groups: int, options: Options) -> bool:
    classes = options.num_classes
    if options.curves:
        return groups <= sets_for_curves(options)
    cells = classes * (classes if options.keep_matrix and not options.task.multilabel else 3)
    return groups <= _MOST_GROUPS and groups * cells <= _MOST_CELLS


def _numbered(codes: Array, limit: int) -> tuple[Array, Any]:
    """As `np.unique` with `return_inverse`, without sorting if there are few possible codes."""
    if limit > 8 * codes.size:
        values, inverse = np.unique(codes, return_inverse=True)
        return values, inverse.reshape(codes.shape)
    occurs = np.zeros(limit, bool)
    occurs[codes] = True
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[codes]


def valid_groups(given: Tensor, count: int) -> Array:
    """Each sample's group, or -1 if that is not one of so many."""
    groups = group_indices(given.cpu(), count).numpy()
    return np.where(groups == count, -1, groups)
