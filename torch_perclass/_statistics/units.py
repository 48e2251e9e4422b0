"""The counts of each independent unit: a group, or else a row, which may be a single sample."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from .._counting import dispatch
from .._counting.decisions import Additions, Constants
from .._counting.kind import Kind
from .._counting.snapshot import Snapshot
from .._counting.state import State
from .._inputs.batch import Batch
from .._inputs.tensors import Array
from .._kinds import kind_for
from .._kinds.multilabel import Multilabel
from .._schema.backend import CPU, HOST
from .._schema.counts import Counts
from .._schema.layout import COUNTED, POOLED_ROWS, TALLIES, Sparse
from .._scoring.tables import Totals, grades_of
from .jackknife import ROUNDING, Sizes, sizes_of

SparseTable: TypeAlias = Any  # a `scipy.sparse.csr_array`
UNKNOWN, FP, FN, TP = range(4)  # a class's columns in `Units.counts`
_FEW_ENTRIES = 2**12  # below this, building a sparse table takes longer than reading one


class Linear(NamedTuple):
    """A count of each class in each unit, as `usual[:, None] + table`, so that it stays sparse."""

    usual: Array
    table: SparseTable


@dataclass(frozen=True, eq=False)
class Units:
    """A sparse table with a row for each unit. Its columns are the places of a block of counts.

    A label's true negatives would fill the table. So for the multilabel task, their column holds
    the samples for which the label is not known. The tally of counted samples would double the
    entries of single samples, so it is left out where the kind's `sample_parts` give it.
    """

    kind: Kind  # without groups
    cells: SparseTable
    noun: str  # what users call a unit: "group", "sample", "row" or "sentence"
    # Old pickles of compared curves hold sets of units, and the units only for their sizes.
    finer: Units | None = None
    positions: Array | None = None  # among the rows that were given, if these are only some

    @staticmethod
    def of_entries(
        kind: Kind, count: int, noun: str, unit: Array, place: Array, amount: Array
    ) -> Units:
        """From amounts to add. A pair of unit and place may occur more than once."""
        if kind.sample_parts and (place == COUNTED).any():  # as from groups, or a pickle
            amount = amount * (place != COUNTED)
        amount = amount.astype(np.float64 if kind.layout.weighted else np.int64, copy=False)
        return Units(kind, sparse_table(unit, place, amount, (count, kind.layout.width)), noun)

    @staticmethod
    def of_groups(snapshot: Snapshot, noun: str = "group") -> Units:
        snapshot = _swap_negatives_and_unknown(snapshot.to(CPU))
        layout = snapshot.layout
        slots, amounts = (each.numpy() for each in snapshot.filled())
        kept = slots < layout.groups * layout.width
        group, place = np.divmod(slots[kept], layout.width)
        kind = with_groups(snapshot.kind, None)
        return Units.of_entries(kind, layout.groups, noun, group, place, amounts[kept])

    def __len__(self) -> int:
        return int(self.cells.shape[0])

    @property
    def are_single_samples(self) -> bool:
        return self.noun == "sample" and self.finer is None

    @property
    def finest(self) -> Units:
        return self if self.finer is None else self.finer

    @cached_property
    def keys(self) -> Array:
        return np.arange(len(self)) if self.positions is None else self.positions

    def take(self, rows: Array | slice) -> Units:
        return replace(self, cells=self.cells[rows], positions=self.keys[rows])

    def merged(self, index: Array, count: int, noun: str = "group") -> Units:
        """The sums of the units that have the same index."""
        return Units(self.kind, indicator(index, count) @ self.cells, noun)

    @cached_property
    def _pooled(self) -> Units:
        """All units as one, unless that would take longer than reading them as they are."""
        if self.cells.nnz < max(_FEW_ENTRIES, self.cells.shape[1]):
            return self
        return Units(self.kind, type(self.cells)(self.cells.sum(0)[None]), "group")

    def differs_from(self, other: Units) -> Array:
        """Whether another model has other counts in each unit."""
        same_places = self.kind.layout.shapes == other.kind.layout.shapes
        change = self.cells - other.cells if same_places else self.counts - other.counts
        return np.asarray(np.diff(change.indptr) > 0)

    def joined(self, other: Units) -> Units | None:
        """The units of both. None if they hold different counts."""
        from scipy import sparse

        shapes = [each.kind.layout.shapes for each in (self, other)]
        if shapes[0] != shapes[1] or not type(self) is type(other) is Units:
            return None
        noun = self.noun if self.noun == other.noun else "row"
        both = Units(self.kind, sparse.vstack([self.cells, other.cells], "csr"), noun)
        if self.positions is None or other.positions is None:
            return both
        if np.isin(self.positions, other.positions).any():  # they are of different arrays
            return both
        return replace(both, positions=np.concatenate([self.positions, other.positions]))

    def snapshot(self, names: Sequence[str] | None = None, stray: Tensor | None = None) -> Snapshot:
        """The counts of a result: of all units together, or with `names` in groups.

        `stray` has the tallies of the samples that belong to no unit.
        """
        kind = with_groups(self.kind, names)
        units = self if names is not None else self._pooled
        unit, place, amounts = entries(units.cells)
        if kind.sample_parts:
            unit, place = np.r_[unit, : len(units)], np.r_[place, np.full(len(units), COUNTED)]
            amounts = np.r_[amounts, units.samples.astype(amounts.dtype)]
        slots = place if names is None else unit * kind.layout.width + place
        last = np.zeros(TALLIES, amounts.dtype) if stray is None else stray.numpy().copy()
        if names is None and self.noun in ("row", "sentence"):
            last[POOLED_ROWS] = len(self)
        slots = np.concatenate([slots, np.arange(kind.layout.size - TALLIES, kind.layout.size)])
        held = Sparse(torch.from_numpy(slots), torch.from_numpy(np.concatenate([amounts, last])))
        return _swap_negatives_and_unknown(Snapshot(kind, held)).compact()

    # What each unit holds

    def _part(self, name: str) -> tuple[Array, Array, Array]:
        """The unit, the flat index and the amount of each entry in a part of the block."""
        start, shape = self.kind.layout.offsets[name], self.kind.layout.shapes.get(name, (TALLIES,))
        return entries(self.cells[:, start : start + math.prod(shape)])

    def _by_unit(self, unit: Array, amount: Array) -> Array:
        return np.bincount(unit, amount, len(self)).astype(np.float64, copy=False)

    @cached_property
    def samples(self) -> Array:
        """How many samples each unit has, unweighted. For the multilabel task those are rows."""
        layout, is_counted = self.kind.layout, np.zeros(self.cells.shape[1], bool)
        is_counted[COUNTED] = not self.kind.sample_parts
        for name in self.kind.sample_parts:
            is_counted[layout.offsets[name] :][: math.prod(layout.shapes[name])] = True
        return np.asarray(self.cells @ is_counted, np.float64)

    @cached_property
    def sizes(self) -> Array:
        """Each unit's samples, or their weight."""
        options = self.kind.options
        if not options.use_weights:
            return self.samples
        if options.curves:
            return np.asarray(self._sides.sum(-1).max(-1, initial=0))
        if options.task.multilabel:
            unit, _, amount = self._part("wrong_and_right_rows")
            return self._by_unit(unit, amount)
        unit, column, amount = entries(self.counts)
        return self._by_unit(unit, amount * (column % 4 >= FN))

    @cached_property
    def _sides(self) -> Array:
        """For curves, the negatives and the positives: (units, classes with histograms, 2)."""
        classes, _, bins = self.kind.layout.shapes["histograms"]
        unit, cell, amount = self._part("histograms")
        sums = np.bincount(unit * 2 * classes + cell // bins, amount, len(self) * 2 * classes)
        return sums.reshape(-1, classes, 2)

    @cached_property
    def counts(self) -> SparseTable:
        """Four columns for each class. All other samples of a unit are its true negatives.

        Curves count as a model that is always right.
        """
        options, shapes = self.kind.options, self.kind.layout.shapes
        if options.curves:
            unknown = self.sizes[:, None] - self._sides.sum(-1)
            unknown[unknown <= ROUNDING * self.sizes[:, None]] = 0
            both = np.stack([unknown, self._sides[..., 1]], -1)
            unit, index, side = both.nonzero()
            first = self.kind.class_indices[0]
            found = [(unit, 4 * (first + index) + side * TP, both[unit, index, side])]
        elif options.task.multilabel:
            found = [self._part("matrix")]
        elif "matrix" in shapes:
            unit, cell, amount = self._part("matrix")
            true, predicted = np.divmod(cell, shapes["matrix"][1])
            # Entities have further rows and columns, which are no classes.
            own = true < options.num_classes
            wrong = (true != predicted) & (predicted < options.num_classes)
            found = [
                (unit[own], (4 * true + np.where(true == predicted, TP, FN))[own], amount[own]),
                (unit[wrong], 4 * predicted[wrong] + FP, amount[wrong]),
            ]
        else:
            parts = {TP: self._part("tp"), FP: self._part("fp"), FN: self._part("fn")}
            found = [(unit, 4 * index + count, x) for count, (unit, index, x) in parts.items()]
        unit, column, amount = map(np.concatenate, zip(*found, strict=True))
        shape = len(self), 4 * options.num_classes
        return sparse_table(unit, column, amount.astype(np.float64), shape)

    @cached_property
    def totals(self) -> Totals | None:
        """Those of each unit. None without a matrix."""
        options = self.kind.options
        if options.task.multilabel:
            unit, is_right, amount = self._part("wrong_and_right_rows")
            right, wrong = (self._by_unit(unit, amount * x) for x in (is_right, 1 - is_right))
            return Totals.of_rows(torch.from_numpy(right), torch.from_numpy(wrong))
        if not options.keep_matrix or options.task.sentences:
            return None
        unit, cell, amount = self._part("matrix")
        each = (torch.from_numpy(x)[:, None] for x in (*divmod(cell, options.num_classes), amount))
        true, predicted, amounts = each
        totals = Totals.of_cells(true, predicted, amounts, grades_of(options))
        return Totals(*(torch.from_numpy(self._by_unit(unit, x.numpy())) for x in totals))

    @property
    def right_rows(self) -> Array:
        """How many samples each unit has right, or for the multilabel task whole rows."""
        if self.kind.options.task.multilabel and self.totals is not None:
            return self.totals.right_rows.numpy()
        unit, column, amount = entries(self.counts)
        return self._by_unit(unit, amount * (column % 4 == TP))

    def linear(self, count: Callable[[Counts], Tensor]) -> Linear:
        """A sum of some of each class's four counts, such as TP + FN."""
        tp, fp, fn, tn = count(Counts(*torch.eye(4, device="cpu"))).tolist()
        tn *= not self.kind.options.task.sentences  # entities have no true negatives
        table, shape = self.counts, (len(self), self.kind.options.num_classes)
        amount = table.data * np.array([-tn, fp - tn, fn - tn, tp - tn])[table.indices & 3]
        table = type(table)((amount, table.indices >> 2, table.indptr.copy()), shape)
        table.eliminate_zeros()
        table.sum_duplicates()
        return Linear(tn * self.sizes, table)

    def sum_over_classes(self, count: Callable[[Counts], Tensor], weights: Array) -> Array:
        """For each unit, the sum of such a count of every class times that class's weight."""
        usual, table = self.linear(count)
        sums = (usual := usual * weights.sum()) + table @ weights
        return np.where(sums > ROUNDING * usual, sums, 0)  # sums of weights do not cancel exactly

    # How evenly the units share a denominator

    @cached_property
    def _whole(self) -> Counts:
        unknown, fp, fn, tp = torch.from_numpy(self._pooled.counts.sum(0)).view(-1, 4).T
        tn = (self.sizes.sum() - unknown - fp - fn - tp) * (not self.kind.options.task.sentences)
        return Counts(tp, fp, fn, tn)

    def sizes_by_class(self, denominator: Callable[[Counts], Tensor]) -> tuple[Sizes, Tensor]:
        """For each class: how its denominator is shared, and that denominator."""
        if self.are_single_samples and not self.kind.options.use_weights:  # each has 0 or 1
            sums = denominator(self._whole)
            return Sizes(sums, sums), sums
        usual, table = self.linear(denominator)
        unit, index, amount = entries(table)
        own = usual[unit] + amount
        own[own <= ROUNDING * usual[unit]] = 0  # sums of weights do not cancel exactly

        def total(of: Callable[[Array], Array]) -> Tensor:
            beyond_usual = np.bincount(index, of(own) - of(usual[unit]), table.shape[1])
            return torch.from_numpy(of(usual).sum() + beyond_usual.astype(np.float64))

        held, sums, squares = total(np.sign), total(np.asarray), total(np.square)
        return Sizes(held, (sums.square() / squares).where(held > 0, 0)), sums.where(held > 0, 0)

    def sizes_of_sum(self, denominator: Callable[[Counts], Tensor], weights: Tensor) -> Sizes:
        """The same for the sum of all classes' denominators, each times its weight."""
        return sizes_of(torch.from_numpy(self.sum_over_classes(denominator, weights.numpy())))

    @cached_property
    def heaviest_ratio(self) -> float:
        """The largest ratio of a sample's weight to the mean weight of its class, in any class.

        Only a unit that is all of one class tells such a weight. Rows without a label form a class.
        """
        if not self.kind.options.use_weights:
            return 1.0
        unit, index, own = entries(self.linear(lambda c: c.tp + c.fn).table)
        is_whole = own >= self.sizes[unit] * (1 - ROUNDING)
        bare = np.setdiff1d(np.flatnonzero((self.samples == 1) & (self.sizes > 0)), unit)
        unit = np.concatenate([unit[is_whole], bare])
        index = np.concatenate([index[is_whole], np.full_like(bare, self.kind.options.num_classes)])
        weight = self.sizes[unit] / self.samples[unit]
        mean = np.bincount(index, weight)[index] / np.bincount(index)[index]
        return float((weight / mean).max(initial=1))


def sparse_table(rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> SparseTable:
    """The sums of the values, without those that are zero."""
    from scipy import sparse

    narrow = np.int32 if max(*shape, len(values)) < 2**31 else np.int64
    rows, columns = (each.astype(narrow, copy=False) for each in (rows, columns))
    table = sparse.csr_array((values, (rows, columns)), shape)
    table.eliminate_zeros()
    return table


def entries(table: SparseTable) -> tuple[Array, Array, Array]:
    """The row, the column and the value of each entry."""
    rows = np.arange(table.shape[0]).repeat(np.diff(table.indptr))
    return rows, table.indices.astype(np.int64), table.data


def indicator(index: Array, count: int) -> SparseTable:
    """The matrix that adds up the rows with the same index."""
    return sparse_table(index, np.arange(len(index)), np.ones_like(index), (count, len(index)))


def with_groups(kind: Kind, names: Sequence[str] | None) -> Kind:
    """The kind with groups of these names, or with none. "0", "1", ... are as good as no names."""
    if names is None and kind.options.num_groups is None:
        return kind
    numbered = all(name == str(index) for index, name in enumerate(names or ()))
    options = replace(
        kind.options,
        num_groups=None if names is None else len(names),
        group_names=None if numbered else tuple(names or ()),
        groups_are_ids=False,
    )
    return kind_for(options)


def _swap_negatives_and_unknown(snapshot: Snapshot) -> Snapshot:
    """Turn each label's true negatives into its unknown samples, or back: it is the same step."""
    if not snapshot.options.task.multilabel or snapshot.options.curves:
        return snapshot
    cells = snapshot.layout.cells(counts := snapshot.counts.clone())
    sizes = cells["wrong_and_right_rows"].sum(-1, keepdim=True)
    rest = sizes - cells["matrix"].sum((-2, -1))
    cells["matrix"][..., 0, 0] = rest.where(rest > ROUNDING * sizes, 0)
    return Snapshot(snapshot.kind, counts)


def summed(table: SparseTable, index: Array, count: int) -> Array:
    """The dense sums of the rows with the same index."""
    from scipy import sparse

    rows = index.astype(table.indices.dtype).repeat(np.diff(table.indptr))
    shape = count, table.shape[1]
    return np.asarray(sparse.coo_array((table.data, (rows, table.indices)), shape).toarray())


# From whole arrays to units

_CHUNK = 2**18  # scores or labels that are decided at a time


def with_index(kind: Kind, count: int = 1) -> Kind:
    """The kind that reads each sample's unit as its group, and tallies invalid samples."""
    groups = {"num_groups": count, "group_names": None, "groups_are_ids": False}
    return kind_for(replace(kind.options, on_invalid="skip", **groups))  # type: ignore[arg-type]


def count_units(kind: Kind, batch: Batch, count: int, noun: str) -> Units:
    """`batch.group` has each sample's unit u, or ~u if the sample's group was invalid."""
    kind, batch = with_groups(kind, None), batch.replace(doubt=None)
    assert batch.group is not None
    if 0 < count * kind.layout.width <= batch.target.numel() and batch.group.min() >= 0:
        # There are more samples than cells, as in images, and the usual counting is far quicker.
        state = State(with_index(kind, count), CPU)
        dispatch.update(state, batch, HOST)
        return replace(Units.of_groups(Snapshot(state.kind, state.release()), noun), kind=kind)
    found = [np.zeros(0, np.int32)] * 3, *_entries(with_index(kind), batch)
    unit, place, amount = map(np.concatenate, zip(*found, strict=True))
    return Units.of_entries(kind, count, noun, unit, place, amount)


def _entries(kind: Kind, batch: Batch) -> Iterator[list[Array]]:
    """The unit, the place and the amount of all that the batch adds, a part at a time."""
    task = kind.options.task
    if _are_plain_labels(kind, batch):
        yield from _entries_of_labels(kind, batch)
        return
    constants = Constants(kind.options, kind.layout.dtype, CPU, kind.lookups(CPU))
    # A cut could run through an entity.
    for chunk in [batch] if task.sentences else batch.chunks(_CHUNK, task.multilabel):
        if not chunk.preds.numel():
            continue
        chunk = chunk.map(Tensor.cpu)
        assert chunk.group is not None
        index = chunk.group.int()
        unit, chunk = index, chunk.replace(group=None)
        if index.min() < 0:
            unit, chunk.group = index.maximum(~index), index.clamp(-1, 0)
        if constants.labels is not None:
            chunk = constants.labels.to_indices(chunk, HOST)
        for places, amounts in _added(kind, kind.additions(chunk, constants, HOST)):
            units = unit[..., None] if places.ndim > unit.ndim else unit
            arrays = np.broadcast_arrays(units.numpy(), places.numpy(), amounts.numpy())
            kept = arrays[2] != 0
            yield [each.ravel() if kept.all() else each[kept] for each in arrays]


def _are_plain_labels(kind: Kind, batch: Batch) -> bool:
    """Whether these are multilabel rows of 0 and 1 that all count."""
    options, sides = kind.options, (batch.preds, batch.target)
    others = options.labels, options.ignore_index, batch.mask
    if not isinstance(kind, Multilabel) or options.use_weights:
        return False
    if any(x is not None for x in others):
        return False
    if batch.group is None or batch.group.shape != (len(batch.preds), 1) or (batch.group < 0).any():
        return False
    are_integers = all(x.numel() and x.is_cpu and not x.is_floating_point() for x in sides)
    return are_integers and all(x.numpy().min() >= 0 and x.numpy().max() <= 1 for x in sides)


def _entries_of_labels(kind: Kind, batch: Batch) -> Iterator[list[Array]]:
    """Most labels are true negatives, which need no entry."""
    assert batch.group is not None
    unit = batch.group.numpy()[:, 0]
    preds, target = (x.numpy().astype(bool) for x in (batch.preds, batch.target))
    row, label = np.divmod(np.flatnonzero(preds | target), preds.shape[1])
    cell = 2 * target[row, label] + preds[row, label]
    is_right = np.bincount(row, cell != 3, len(unit)) == 0
    yield [unit[row], TALLIES + 4 * label + cell, np.ones_like(row)]
    yield [unit, kind.layout.offsets["wrong_and_right_rows"] + is_right, np.ones_like(unit)]


def _added(kind: Kind, additions: Additions) -> Iterator[tuple[Tensor, Tensor]]:
    verdict = additions.verdict
    samples = verdict.counted() if additions.samples is None else additions.samples
    amounts = verdict.amounts(torch.ones((), dtype=torch.bool, device="cpu"))
    if not kind.sample_parts:
        yield torch.full_like(samples, COUNTED, dtype=torch.int32), samples
    if kind.options.task.multilabel and not kind.options.curves:  # as `Units` keep these
        negatives = TALLIES + 4 * torch.arange(kind.options.num_classes, device="cpu").int()
        amounts = amounts * (verdict.place != negatives)
        yield negatives, verdict.weigh(samples & ~verdict.counted())
    yield verdict.place, amounts
    for other in additions.others:
        yield other.at, other.amounts
