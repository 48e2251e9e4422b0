"""What all results share: they are immutable values that add up, move and are stored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

from .._schema.checks import check_flag
from .._schema.classes import Selection
from .._storage import json_text, old_releases, pickles
from .._views.base import BaseView
from .._views.view import View

if TYPE_CHECKING:
    from .._schema.annotations import Chosen

B = TypeVar("B", bound=BaseView)
V = TypeVar("V", bound=View)  # of a result that has scores
R = TypeVar("R", bound="Result[Any]")


class Printable(ABC):
    """An immutable value whose report is what `print` and notebooks show."""

    @abstractmethod
    def report(self, *, format: Any = "text") -> str:
        """The result as a table."""

    def __str__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        return self.report(format="html")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Cannot set {name!r}: {type(self).__name__} is immutable.")


class Result(Printable, Generic[B]):
    """Counts behind a view, which does the work."""

    _view_type: ClassVar[Callable[..., BaseView]]  # takes a snapshot and a selection
    _always_compact: ClassVar[bool] = False
    _view: B

    def __init__(self, _view: B, /, *_old: Any) -> None:
        if _old:  # pickles of release 0.1 call this with the options, the counts and the selection
            state = old_releases.from_release_0_1(_view, _old[0])
            self.__setstate__(state | {"selection": _old[1]})
        else:
            object.__setattr__(self, "_view", _view)

    def __getstate__(self) -> dict[str, Any]:
        return pickles.pack_result(self._view.snapshot, self._view.selection)

    def __setstate__(self, state: dict[str, Any]) -> None:
        view = self._view_type(pickles.unpack(state), pickles.unpack_selection(state))
        object.__setattr__(self, "_view", view)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class; without names, its index as text."""
        return self._view.classes.names

    @property
    def num_samples(self) -> Tensor:
        """How many samples were counted, unweighted. For multilabel, rows."""
        if (count := self._view.num_samples) is None:
            raise ValueError(
                "num_samples is unknown for a weighted matrix. support.sum() is its weight."
            )
        return count

    @property
    def num_ignored(self) -> Tensor:
        """How many targets were `ignore_index`. For multilabel, entries."""
        return self._view.num_ignored

    @property
    def num_invalid(self) -> Tensor:
        """How many samples were left out as invalid. For multilabel, entries."""
        return self._view.num_invalid

    def select(self: R, classes: Chosen) -> R:
        """Narrow the per-class values, the averages and any matrix to some classes.

        They are given by index or name, or as one bool per class. As with scikit-learn's
        `labels=`, mistakes with the other classes still count, and every selected class enters the
        averages. Overall scores stay as they are. An index always means the metric's own class.

        >>> scores = Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
        >>> scores.select("cat").recall.tolist()
        [0.75]
        """
        return type(self)(self._view.showing(Selection(self._view.classes.find(classes))))

    def exclude(self: R, classes: Chosen) -> R:
        """Drop classes, such as a background, from the per-class values and the averages.

        Their samples still count. Unlike with `select`, the averages still cover only the classes
        that occur.

        >>> scores = Scores.from_matrix([[9, 1, 0], [0, 4, 0], [0, 0, 0]]).exclude(0)
        >>> scores.class_names, scores.macro.precision.item()
        (('1', '2'), 0.8)
        """
        view = self._view
        if not (dropped := set(view.classes.find(classes, allow_none=True))):
            return self
        if not (kept := tuple(index for index in view.classes.indices if index not in dropped)):
            raise ValueError("That excludes every class; expected at least one to remain.")
        by_exclusion = view.selection is None or view.selection.by_exclusion
        return type(self)(view.showing(Selection(kept, by_exclusion)))

    def to(self: R, device: torch.device | str | int) -> R:
        """The same result on another device. Without float64 there, weights stay on the CPU.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).to("cpu").tp
        tensor([3, 4])
        """
        return type(self)(self._view.to(device))

    def to_json(self, *, compact: bool = False) -> str:
        """The whole result as strict, versioned JSON, which `from_json` reads back exactly.

        >>> len(PerClassMetrics(4096)([1], [2]).to_json(compact=True)) < 1000
        True

        Args:
            compact: Leave out the counts that are zero, and the samples that were not seen.
                Curves are always written that way.
        """
        view, compact = self._view.on_cpu, check_flag("compact", compact)
        return json_text.dump(view.snapshot, view.selection, compact or self._always_compact)

    def __add__(self: R, other: R) -> R:
        """The result of both results' samples together."""
        if not isinstance(other, type(self)):
            return NotImplemented
        mine, theirs = self._view, view_of(other)
        if differences := mine.options.counting_differences(theirs.options):
            raise ValueError(
                f"Cannot add counts made with other options: {differences}. Give each the same. "
                "evaluate finds only the classes that occur, unless you pass labels."
            )
        if _presentation(mine) != _presentation(theirs):
            raise ValueError(
                "Cannot add results that differ in zero_division or in their selection of "
                "classes. Use one zero_division, and select after adding."
            )
        total = mine.snapshot.merged_with(theirs.snapshot)
        return type(self)(self._view_type(total, mine.selection))

    def __radd__(self: R, other: int) -> R:
        """Lets `sum(results)` work, which starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same counts and give the same scores, on whatever device."""
        if not isinstance(other, type(self)):
            return NotImplemented
        views = self._view, view_of(other)
        snapshots = [view.on_cpu.snapshot for view in views]
        # -1 stands in for the unknown num_samples of a weighted matrix.
        mine, theirs = (x.layout.without_marks(x.counts).nan_to_num_(-1) for x in snapshots)
        return (
            _presentation(views[0]) == _presentation(views[1])
            and self.class_names == other.class_names
            and mine.dtype == theirs.dtype
            and torch.equal(mine, theirs)
        )


def view_of(result: Result[B]) -> B:
    """The view behind a result, for the code in this layer and above."""
    return result._view  # noqa: SLF001


def baseline_view(result: Result[B], baseline: object, name: str = "baseline") -> B:
    """The view behind what was given as another model's result."""
    if not isinstance(baseline, type(result)):
        raise TypeError(f"{name} is {type(baseline).__name__}; expected {type(result).__name__}.")
    return view_of(baseline)


def _presentation(view: BaseView) -> tuple[object, ...]:
    """What decides the values shown, beside the counts and the names."""
    options, shapes = view.options, view.snapshot.layout.shapes
    rules = options.ignored_class, repr(options.zero_division)
    scale = view.snapshot.kind.meaning_of_cells()
    return shapes, options.num_groups, options.group_names, view.selection, rules, scale
