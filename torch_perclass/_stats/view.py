"""All that reports, plots, rankings and exports may know of a result."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._kinds import kind_for
from .._schema.classes import Classes, Selection
from .._schema.layout import COUNTED, FIRST_FAULT, IGNORED
from .._schema.options import Options
from . import keys
from .devices import send, to_float
from .formulas import Quantity
from .names import GROUP, Catalogue

Bounds = tuple[Tensor, Tensor]
V = TypeVar("V", bound="View")
_CPU = torch.device("cpu")


@dataclass(eq=False)
class View(ABC):
    """Names, values by name, and what this result can do. Readers ask; they catch no errors.

    A score is worked out where the counts are, without a wait. All else is read from `on_cpu`.
    """

    catalogue: ClassVar[Catalogue[Quantity]]
    headline: ClassVar[str]  # the per-class score that ranks the classes unless another is named
    always_logged: ClassVar[tuple[str, ...]] = ()

    snapshot: Snapshot
    selection: Selection | None = None

    @property
    def options(self) -> Options:
        return self.snapshot.options

    @property
    def classes(self) -> Classes:
        options = self.options
        indices = range(options.num_classes) if self.selection is None else self.selection.indices
        return Classes(indices, options.class_names, options.ignored_class, options.labels)

    @property
    def scalar(self) -> bool:
        """Whether there is only the positive class, whose values users get as 0-d tensors."""
        return False

    @property
    def remark(self) -> str:
        """A few words without which the scores would be misread, for titles."""
        return ""

    @property
    def has_groups(self) -> bool:
        return self.options.num_groups is not None

    @property
    def groups(self) -> Classes:
        count, names = self.options.num_groups, self.options.group_names
        if count is None:
            raise ValueError("This result has no groups. Build the metric with num_groups.")
        return Classes(range(count), names, None, names, "group")

    def group(self: V, index: int) -> V:
        counts = self.snapshot.layout.one_group(self.snapshot.counts, index)
        kind = kind_for(replace(self.options, num_groups=None, group_names=None))
        return replace(self, snapshot=Snapshot(kind, counts))

    @property
    def averages(self) -> list[str]:
        """The averages that add something to the classes' own values."""
        return []

    @property
    def origin(self) -> object:
        """Shared by a metric and its results, and freed with them: a key for caches."""
        return self.snapshot.layout

    def showing(self: V, selection: Selection | None) -> V:
        return replace(self, selection=selection)

    def at(self: V, positions: Sequence[int]) -> V:
        """The view of some of the classes shown."""
        indices = self.classes.indices
        return self.showing(Selection(tuple(indices[position] for position in positions)))

    def to(self: V, device: torch.device | str | int) -> V:
        moved = self.snapshot.to(torch.device(device))
        return self if moved is self.snapshot else replace(self, snapshot=moved)

    @property
    def on_cpu(self: V) -> V:
        """The twin that every reader takes, so it sees int64 and float64 after a single copy."""
        return self if self.snapshot.device == _CPU else self._twin

    @cached_property
    def _twin(self: V) -> V:
        return self.to(_CPU)

    def deliver(self, values: Tensor) -> Tensor:
        """Values that were worked out on the CPU, on the result's device in its widest float."""
        return send(values, self.snapshot.device)

    def warn_after_compute(self) -> None:  # noqa: B027
        """Give the warnings that reading a score on an accelerator cannot give without a wait."""

    def warn_if_far_off(self, names: Sequence[Resolved]) -> None:  # noqa: B027
        """Warn once if a value that is being read may be far off, and that costs no wait."""

    def squeeze(self, values: Tensor) -> Tensor:
        return values.reshape(()) if self.scalar else values

    def resolve(self, name: str) -> Resolved:
        """What a full name means here, such as "recall/cat" or "group/night/macro/f1"."""
        name = str(name)
        view, scope, rest = (
            self._group_in(name) if name.startswith(f"{GROUP}/") else (self, (), name)
        )
        plain, text = view.catalogue.split_class(rest)
        score = view.catalogue.parse(plain)[1]
        position = None if text is None else keys.find(view.classes, self.origin, text)
        return Resolved(view, scope, plain, score, position)

    def read(self, name: str) -> Tensor:
        """The value of a full name, for a user."""
        resolved = self.resolve(name)
        resolved.view.warn_if_far_off([resolved])
        return resolved.value()

    def _group_in(self, name: str) -> tuple[View, tuple[str, ...], str]:
        """The view of the group that a name starts with, that start as in a key, and the rest."""
        readings = self.catalogue.split_group(name)
        if not readings:
            self.catalogue.parse(name.split("/", 2)[-1])  # says what is wrong with the score
            return self, (), name
        groups = self.groups
        group_keys = keys.keys_of(groups, self.origin)
        known = (each for each in readings if each[0] in group_keys or each[0] in groups.names)
        text, rest = next(known, readings[0])
        index = keys.find(groups, self.origin, text)
        return self.group(index), (GROUP, group_keys[index]), rest

    @abstractmethod
    def __getitem__(self, name: str) -> Tensor:
        """A score by its plain name: one value per class shown, or a single one."""

    def readable(self, name: str) -> Tensor:
        """A value as a report prints it."""
        return self[name]

    def unfilled(self, name: str) -> Tensor:
        """A per-class score with NaN where it is undefined, whatever `zero_division` says."""
        return to_float(self[name])

    @abstractmethod
    def has_interval(self, name: str, resample: str) -> bool: ...

    @property
    def interval_advice(self) -> str:
        """What to do if the averages have no intervals."""
        return ""

    @abstractmethod
    def intervals(self, names: list[str], level: float, resample: str) -> list[Bounds]:
        """The interval of each named score, or an error that says why there is none."""

    def intervals_of(self, names: list[str], level: float, resample: str) -> dict[str, Bounds]:
        """As `intervals`, without the names whose kind of value never has one, such as counts."""
        scores = [self.catalogue.parse(name)[1] for name in names]
        names = [
            n
            for n, s in zip(names, scores, strict=True)
            if s.has_interval and s.kind in ("per_class", "overall")
        ]
        return dict(zip(names, self.intervals(names, level, resample), strict=True))

    @property
    def num_samples(self) -> Tensor | None:
        """None for a weighted matrix, which does not tell."""
        count = self.snapshot.tallies[COUNTED]
        return None if self.options.use_weights and math.isnan(count) else count.long().clone()

    @property
    def num_ignored(self) -> Tensor:
        return self.snapshot.tallies[IGNORED].long().clone()

    @property
    def num_invalid(self) -> Tensor:
        return self.snapshot.tallies[FIRST_FAULT:].sum().long()


class Resolved(NamedTuple):
    """A full name, as a plain name that a view has, and which of its values is meant."""

    view: View  # the result's own, or the one that `scope` stands for
    scope: tuple[str, ...]  # the parts of the key before the plain name, as ("group", "night")
    name: str
    score: Quantity
    position: int | None  # of the one class that is meant, among those shown

    @property
    def is_single(self) -> bool:
        """Whether users get one number, and not one per class."""
        averaged_or_overall = "/" in self.name or self.score.kind == "overall"
        return averaged_or_overall or self.position is not None or self.view.scalar

    def pick(self, values: Tensor) -> Tensor:
        """What is meant of the plain name's values, or of their bounds or changes."""
        return self.view.squeeze(values) if self.position is None else values[..., self.position]

    def value(self) -> Tensor:
        return self.pick(self.view[self.name])

    def interval(self, level: float, resample: str, *arguments: Any) -> Bounds:
        if self.scope and resample == "groups":
            raise ValueError("Within one group, only samples can be resampled. Leave out resample.")
        low, high = self.view.intervals([self.name], level, resample, *arguments)[0]
        twin = self.view.on_cpu
        twin.warn_if_far_off([self._replace(view=twin)])
        return self.pick(low), self.pick(high)
