"""What `Scores` and `Curves` do with their groups."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, final, overload

from torch import Tensor

from .._views import merge_groups
from .._views.view import View
from .comparison import Comparison, compared
from .result import Result, V, view_of
from .slices import Slices, of_groups

if TYPE_CHECKING:
    from .._schema.annotations import Chosen, Data

R = TypeVar("R", bound="GroupedResult[Any]")


class GroupedResult(Result[V]):
    """A result that may have been counted in groups, such as images, patients or sites."""

    @property
    def groups(self: R) -> Groups[R]:
        """The result of each group, by index or name: `result.groups[g]`."""
        return Groups(self)

    @property
    def group_names(self) -> tuple[str, ...]:
        """The name of each group; without names, its index as text."""
        return self._view.groups.names

    def by_group(self, name: str) -> Tensor:
        """A score in each group: (groups, classes), or (groups,) for one such as "macro/f1".

        >>> scores = PerClassMetrics(2, num_groups=2)([0, 1, 1], [0, 0, 1], group=[0, 0, 1])
        >>> scores.by_group("accuracy").tolist(), scores["group_mean/accuracy"].item()
        ([0.5, 1.0], 0.75)
        """
        return self._view.read_by_group(name)

    def select_groups(self: R, groups: Chosen) -> R:
        """The result of some groups, given by index or name, or as one bool per group.

        They stay groups and keep their names, so an interval can still resample them.

        >>> scores = evaluate(preds=[0, 1, 1, 1], target=[0, 0, 1, 1], group=["a", "b", "c", "c"])
        >>> scores.select_groups(["a", "c"]).accuracy.item()
        1.0
        """
        return type(self)(merge_groups.select(self._view, groups))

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
        return type(self)(merge_groups.merge(self._view, names))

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
        return of_groups(self, slices)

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
        return compared(self, baseline, level, draws, seed)


@final
class Groups(Sequence[R]):
    """Builds a group's result when it is asked for, since there may be very many groups."""

    def __init__(self, result: R) -> None:
        self._result, self._indices = result, view_of(result).groups.indices

    def _group(self, index: int) -> R:
        return type(self._result)(view_of(self._result).group(index))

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
            if index < 0 and str(index) not in (view_of(self._result).options.group_indices or ()):
                return self._group(self._indices[index])
        return self._group(self._find(index))

    def _find(self, wanted: int | str) -> int:
        """Only an error needs `find_one`, which goes through all the names."""
        view: View = view_of(self._result)
        text, named = str(wanted), view.options.group_indices
        if named is None:
            if text.isdecimal() and text == str(int(text)) and int(text) in self._indices:
                return int(text)
        elif isinstance(wanted, str):
            if wanted in named:
                return named[wanted]
        elif named.get(text, wanted) == wanted:
            return wanted
        return view.groups.find_one(wanted)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._result, "groups")
