"""What `Scores` and `Curves` share: their groups, slices, comparisons, gates and logger keys."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, final, overload

import numpy as np
import torch

from .._comparison import comparison
from .._comparison.comparison import Comparison
from .._comparison.floors import Floor
from .._comparison.gate import Gate
from .._inputs.slices import find_slices
from .._schema.checks import listed
from .._slices.slices import Slices
from .._statistics.sets import Resampling, Sets
from .._statistics.units import Units
from . import export, group_names
from .result import Result
from .scored import Resample, Scored

if TYPE_CHECKING:
    from .._schema.annotations import Chosen, Data, PerClass

R = TypeVar("R", bound="Grouped")


class Grouped(Result, Scored):
    """A result that may have been counted in groups, such as images, patients or sites."""

    @property
    @abstractmethod
    def _compared(self) -> str:
        """The per-class score that a comparison tests unless another is named."""

    @property
    @abstractmethod
    def _verdicts(self) -> list[str]:
        """The single scores that a comparison shows. The first decides which model is better."""

    @abstractmethod
    def _sets(self, models: Sequence[Units], seed: int, apart: bool) -> Sequence[Sets]:
        """Each model's units in the same sets, read by this result's rules."""

    def _over_units(self, apart: bool) -> Sets:
        return self._sets([self._units], 0, apart)[0]

    def _logged(self, names: list[str] | None) -> list[str]:
        """The names that `to_dict` gives if it is asked for these."""
        return names or [name for name in self._usual_columns if name != "support"]

    def to_dict(
        self,
        names: Iterable[str] | str | None = None,
        *,
        prefix: str = "",
        sep: str = "/",
        per_class: bool = True,
        by_group: bool = False,
    ) -> dict[str, float]:
        """Flat values for a logger, under keys such as `recall/cat`, `macro/recall`, `accuracy`.

        >>> Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"]).to_dict("recall")
        {'recall/cat': 0.75, 'recall/dog': 1.0, 'macro/recall': 0.875, 'accuracy': 0.875}

        Args:
            names: The scores, by default those that `print` shows. A per-class one brings its
                macro average along; "mcc", "weighted/f1", "recall/cat" and "support" work too.
                `Scores` always add accuracy, or for entities micro F1, precision and recall.
            prefix: Put before each key, such as "val/".
            sep: Put between the parts of a key.
            per_class: False leaves out the values of single classes.
            by_group: Add each group's values, as in `group/night/macro/recall`.
        """
        texts = self._logged(None if names is None else listed(names))
        result, to_dict = self._on_cpu, export.to_dict
        if torch.compiler.is_compiling():  # floats cannot be part of a graph
            to_dict = torch.compiler.disable(to_dict)  # type: ignore[no-untyped-call]
        with torch.inference_mode():  # it makes each small operation quicker
            return to_dict(result, texts, prefix, sep, per_class, by_group)

    @property
    def groups(self: R) -> Groups[R]:
        """The result of each group, by index or name: `result.groups[g]`."""
        return Groups(self)

    def select_groups(self: R, groups: Chosen) -> R:
        """The result of some groups, given by index or name, or as one bool per group.

        They stay groups and keep their names, so an interval can still resample them.

        >>> scores = evaluate(preds=[0, 1, 1, 1], target=[0, 0, 1, 1], group=["a", "b", "c", "c"])
        >>> scores.select_groups(["a", "c"]).accuracy.item()
        1.0
        """
        return self._of_groups(self._groups.find(groups)).to(self._snapshot.device)

    def _of_groups(self: R, members: Sequence[int]) -> R:
        """On the CPU. The samples that had no valid group belong to none of them."""
        units = self._on_cpu._units.take(np.array(members))
        return self._with(snapshot=units.snapshot(list(map(self._groups.name, members))))

    def merge_groups(self: R, names: Iterable[object] | Mapping[Any, Any]) -> R:
        """The result in coarser groups, such as patients in place of their images.

        Intervals then resample the new groups. For scores by site, use `slice_by`.

        >>> scores = evaluate(preds=[0, 1, 1, 1], target=[0, 0, 1, 1], group=[0, 1, 2, 2])
        >>> patients = scores.merge_groups({0: "Ada", 1: "Ada", 2: "Bo"})
        >>> patients.group_names, patients.by_group("accuracy").tolist()
        (('Ada', 'Bo'), [0.5, 1.0])

        Args:
            names: A dict from each group to its new name, or a Series with the groups as its
                index. The new groups are then sorted. A dict from each new name to its groups, as
                in `merge_classes`, works too. Groups without names also take a list, by index.
        """
        merged, index = group_names.merged(self._groups, names)
        units = self._on_cpu._units.merged(np.array(index), len(merged))
        snapshot = units.snapshot(merged, self._on_cpu._snapshot.without_group)
        return self._with(snapshot=snapshot).to(self._snapshot.device)

    def slice_by(self: R, slices: Mapping[Any, Any] | Data) -> Slices[R]:
        """The result of each slice, such as a site, which keeps its groups for intervals.

        >>> scores = evaluate(preds=[0, 1, 1, 1], target=[0, 0, 1, 1], group=["a", "b", "c", "c"])
        >>> sites = scores.slice_by({"a": "Oslo", "b": "Oslo", "c": "Lima"})
        >>> sites["Oslo"].group_names, sites["Oslo"].accuracy.item()
        (('a', 'b'), 0.5)

        Args:
            slices: A dict from each group to its slice, or a pandas Series with exactly the
                groups' names as its index. Each column of such a DataFrame is sliced on its own.
        """
        members = find_slices(group_names.slice_columns(self._groups, slices), len(self.groups))
        return Slices(self, members.map(lambda own: self._of_groups(own.tolist())))

    def compare(
        self: R, baseline: R, *, level: float = 0.95, draws: int = 2000, seed: int = 0
    ) -> Comparison:
        """Test how this result differs from that of another model on the same samples.

        Both need the same groups, such as one for each image or patient. For independent samples,
        use `compare` or `Samples.compare`.

        >>> target, group = [0, 1] * 20, range(40)
        >>> old = evaluate(preds=[0, 0] * 10 + [0, 1] * 10, target=target, group=group)
        >>> print(evaluate(preds=target, target=target, group=group).compare(old))
        The new model is better by macro/f1.
        ...

        Args:
            baseline: The old model's result.
            level: The confidence of intervals. A p-value of at most 1 - level is significant.
            draws: The size of the permutation test of scores. Curves need none.
            seed: Seeds that test. No global generator is touched.

        Raises:
            ValueError: If the two do not have the same support in the same groups.
        """
        resampling = Resampling.checked(level, draws, seed)
        return comparison.of_groups(self, self._check_type(baseline), resampling)

    def _is_paired_with(self, baseline: Any) -> bool:
        try:
            self.compare(baseline)
        except ValueError:
            return False
        return True

    def gate(
        self,
        name: str | None = None,
        *,
        at_least: PerClass | None = None,
        at_most: PerClass | None = None,
        level: float = 0.95,
        resample: Resample = None,
    ) -> Gate:
        """Decide whether a model can ship without a baseline: every class must meet a level.

        A class passes if its bound meets the level, and fails if it misses the level beyond chance.
        Otherwise it is undecided. With groups, a proportion's mean over them must meet it too.

        >>> gate = Scores.from_matrix([[90, 10], [2, 18]]).gate("recall", at_least=0.8)
        >>> gate.verdict, gate.undecided
        ('undecided', ['1'])

        Args:
            name: Any score with a range. None is the one that `Comparison.regressed` takes.
            at_least: The level. With a dict by class name, only those classes are gated.
            at_most: Likewise, for a score such as "fpr", where lower is better.
            level: The confidence of the bound and of the test.
            resample: As in `interval`.
        """
        floor = Floor.checked(result := self._on_cpu, name, at_least, at_most, level, resample)
        return floor.gate(result, floor.judge([result])[0])


@final
class Groups(Sequence[R]):
    """Builds a group's result when it is asked for, since there may be very many groups."""

    def __init__(self, result: R) -> None:
        self._result, self._indices = result, result._groups.indices
        self._group = result._group

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[R]:
        return map(self._group, self._indices)

    def __reversed__(self) -> Iterator[R]:
        return map(self._group, reversed(self._indices))

    @overload
    def __getitem__(self, index: int | str) -> R: ...
    @overload
    def __getitem__(self, index: slice) -> list[R]: ...
    def __getitem__(self, index: int | str | slice) -> R | list[R]:
        if isinstance(index, slice):
            return [self._group(each) for each in self._indices[index]]
        if not isinstance(index, str):
            if not -len(self) <= index < len(self):
                raise IndexError(f"There is no group {index}; expected 0 to {len(self) - 1}.")
            if index < 0 and str(index) not in (self._result._options.group_indices or ()):
                return self._group(self._indices[index])
        return self._group(self._find(index))

    def _find(self, wanted: int | str) -> int:
        """Only an error needs `find_one`, which goes through all the names."""
        text, named = str(wanted), self._result._options.group_indices
        if named is None:
            if text.isdecimal() and text == str(int(text)) and int(text) in self._indices:
                return int(text)
        elif isinstance(wanted, str):
            if wanted in named:
                return named[wanted]
        elif named.get(text, wanted) == wanted:
            return wanted
        return self._result._groups.find_one(wanted)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._result, "groups")
