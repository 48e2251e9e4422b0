"""What all results share: they are immutable values that add up, move and are stored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._schema.backend import CPU, send, take
from .._schema.checks import check_flag
from .._schema.classes import Classes, Selection
from .._schema.layout import COUNTED, FIRST_FAULT, FIRST_MARK, IGNORED
from .._schema.options import Options
from .._statistics.units import Units
from .._storage import json_text, pickles
from .._table.table import Note, Printable

if TYPE_CHECKING:
    from .._schema.annotations import Chosen

C = TypeVar("C", bound="Counted")
R = TypeVar("R", bound="Result")


class Counted(Printable):
    """Frozen counts on their device, and which of their classes are shown."""

    _FIELDS: ClassVar[tuple[str, ...]] = ("_snapshot", "_selection", "_rows")
    _snapshot: Snapshot
    _selection: Selection | None
    _rows: Units | None  # the counts of each row, if they came as whole arrays and are needed

    def __init__(
        self,
        _snapshot: Snapshot,
        _selection: Selection | None = None,
        _rows: Units | None = None,
        /,
    ) -> None:
        object.__setattr__(self, "_snapshot", _snapshot)
        object.__setattr__(self, "_selection", _selection)
        object.__setattr__(self, "_rows", _rows)

    def _with(self: C, **changes: Any) -> C:
        """A new result with some other fields. It shares nothing that this one has worked out."""
        twin = object.__new__(type(self))
        vars(twin).update({x: changes.get(x[1:], getattr(self, x)) for x in self._FIELDS})
        return twin

    @property
    def _options(self) -> Options:
        return self._snapshot.options

    @property
    def _classes(self) -> Classes:
        options = self._options
        indices = range(options.num_classes) if self._selection is None else self._selection.indices
        return Classes(indices, options.class_names, options.ignored_class, options.labels)

    @property
    def _is_scalar(self) -> bool:
        """Whether there is only the positive class, whose values users get as 0-d tensors."""
        return False

    @property
    def _remark(self) -> str:
        """A few words without which the scores would be misread, for titles."""
        return f"top-{self._options.top_k}" if self._options.top_k > 1 else ""

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class; without names, its index as text."""
        return self._classes.names

    def _check_type(self: C, other: object, name: str = "baseline") -> C:
        """What was given as another model's result."""
        if not isinstance(other, type(self)):
            raise TypeError(f"{name} is {type(other).__name__}; expected {type(self).__name__}.")
        return other

    def _at(self: C, positions: Sequence[int]) -> C:
        """The result of some of the classes shown."""
        indices = self._classes.indices
        return self._with(selection=Selection(tuple(indices[at] for at in positions)))

    def _enters_averages(self) -> Tensor:
        """For each class shown, whether it is not the one that `ignore_index` names."""
        every = torch.arange(self._options.num_classes, device=self._snapshot.device)
        indices, _, ignored, *_ = self._classes
        shown = every if isinstance(indices, range) else take(every, indices)
        return shown != (-1 if ignored is None else ignored)

    @property
    def _on_cpu(self: C) -> C:
        """The twin that every reader takes, so it sees int64 and float64 after a single copy."""
        return self if self._snapshot.device == CPU else self._twin

    @cached_property
    def _twin(self: C) -> C:
        return self._with(snapshot=self._snapshot.to(CPU))

    @property
    def _is_meta(self) -> bool:
        """Whether there are only shapes, and no values to show."""
        return self._snapshot.device.type == "meta"

    def _deliver(self, values: Tensor) -> Tensor:
        """Values that were worked out on the CPU, on the result's device in its widest float."""
        return send(values, self._snapshot.device)

    def _warn_after_compute(self) -> None:
        """Give the warnings that reading a score on an accelerator cannot give without a wait."""

    @property
    def _num_samples(self) -> Tensor | None:
        """None for a weighted matrix, which does not tell."""
        count = self._snapshot.tallies[COUNTED]
        return None if self._options.use_weights and math.isnan(count) else count.long().clone()

    @property
    def _num_ignored(self) -> Tensor:
        return self._snapshot.tallies[IGNORED].long().clone()

    @property
    def _num_invalid(self) -> Tensor:
        return self._snapshot.tallies[FIRST_FAULT:FIRST_MARK].sum().long()

    def _left_out(self) -> Note:
        tallies = {"ignored": int(self._num_ignored), "invalid": int(self._num_invalid)}
        return "Left out", [f"{count:,} {kind}" for kind, count in tallies.items() if count]


class Result(Counted):
    """What an accumulator computes."""

    _always_compact: ClassVar[bool] = False

    def __getstate__(self) -> dict[str, Any]:
        return pickles.pack_result(self._snapshot, self._selection, self._rows)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Counted.__init__(self, *pickles.unpack_result(state))

    @property
    def num_samples(self) -> Tensor:
        """How many samples were counted, unweighted. For multilabel, rows."""
        if (count := self._num_samples) is None:
            raise ValueError(
                "num_samples is unknown for a weighted matrix. support.sum() is its weight."
            )
        return count

    @property
    def num_ignored(self) -> Tensor:
        """How many targets were `ignore_index`. For multilabel, entries."""
        return self._num_ignored

    @property
    def num_invalid(self) -> Tensor:
        """How many samples were left out as invalid. For multilabel, entries."""
        return self._num_invalid

    def select(self: R, classes: Chosen) -> R:
        """Narrow the per-class values, the averages and any matrix to some classes.

        They are given by index or name, or as one bool per class. As with scikit-learn's
        `labels=`, mistakes with the other classes still count, and every selected class enters the
        averages. Overall scores stay as they are. An index always means the metric's own class.

        >>> scores = Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> scores.select("cat").recall.tolist()
        [0.75]
        """
        return self._with(selection=Selection(self._classes.find(classes)))

    def exclude(self: R, classes: Chosen) -> R:
        """Drop classes, such as a background, from the per-class values and the averages.

        Their samples still count. Unlike with `select`, the averages still cover only the classes
        that occur.

        >>> scores = Scores.from_matrix([[9, 1, 0], [0, 4, 0], [0, 0, 0]]).exclude(0)
        >>> scores.class_names, scores.macro.precision.item()
        (('1', '2'), 0.8)
        """
        if not (dropped := set(self._classes.find(classes, allow_none=True))):
            return self
        if not (kept := tuple(index for index in self._classes.indices if index not in dropped)):
            raise ValueError("That excludes every class; expected at least one to remain.")
        by_exclusion = self._selection is None or self._selection.by_exclusion
        return self._with(selection=Selection(kept, by_exclusion))

    def to(self: R, device: torch.device | str | int) -> R:
        """The same result on another device. Without float64 there, weights stay on the CPU.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).to("cpu").tp
        tensor([3, 4])
        """
        return self._with(snapshot=self._snapshot.to(torch.device(device)))

    def to_json(self, *, compact: bool = False) -> str:
        """The whole result as strict, versioned JSON, which `from_json` reads back exactly.

        >>> len(PerClassMetrics(4096)([1], [2]).to_json(compact=True)) < 1000
        True

        Args:
            compact: Leave out the counts that are zero, and the samples that were not seen.
                Curves are always written that way.
        """
        result, compact = self._on_cpu, check_flag("compact", compact)
        return json_text.dump(result._snapshot, result._selection, compact or self._always_compact)

    def __add__(self: R, other: R) -> R:
        """The result of both results' samples together."""
        if not isinstance(other, type(self)):
            return NotImplemented
        if differences := self._options.counting_differences(other._options):
            fix = " Give each the same, and pass labels, or evaluate finds only those that occur."
            fix *= self.class_names != other.class_names
            raise ValueError(f"Cannot add counts made with other options: {differences}.{fix}")
        if self._presentation() != other._presentation():
            raise ValueError(
                "Cannot add results that differ in zero_division or in their selection of "
                "classes. Use one zero_division, and select after adding."
            )
        rows = None if self._rows is None or other._rows is None else self._rows.joined(other._rows)
        return self._with(snapshot=self._snapshot.merged_with(other._snapshot), rows=rows)

    def __radd__(self: R, other: int) -> R:
        """Lets `sum(results)` work, which starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same counts and give the same scores, on whatever device."""
        if not isinstance(other, type(self)):
            return NotImplemented
        if self._presentation() != other._presentation() or self.class_names != other.class_names:
            return False
        mine, theirs = self._on_cpu._compared_counts(), other._on_cpu._compared_counts()
        return mine.dtype == theirs.dtype and torch.equal(mine, theirs)

    def _compared_counts(self) -> Tensor:
        """-1 stands in for the unknown num_samples of a weighted matrix."""
        return self._snapshot.layout.without_marks(self._snapshot.counts).nan_to_num_(-1)

    def _presentation(self) -> tuple[object, ...]:
        """What decides the values shown, beside the counts and the names."""
        options, kind = self._options, self._snapshot.kind
        rules = options.ignored_class, repr(options.zero_division), kind.meaning_of_cells()
        return kind.layout.shapes, options.num_groups, options.group_names, self._selection, rules
