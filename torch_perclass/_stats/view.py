"""All that reports, plots, rankings and exports may know of a result."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, TypeVar

import torch
from torch import Tensor

from .._schema.classes import Classes, Selection
from .._schema.layout import COUNTED, FIRST_FAULT, IGNORED
from .._schema.options import Options
from .._schema.snapshot import Snapshot
from .devices import send, to_float
from .formulas import Quantity
from .names import Catalogue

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

    def squeeze(self, values: Tensor) -> Tensor:
        return values.reshape(()) if self.scalar else values

    @abstractmethod
    def __getitem__(self, name: str) -> Tensor:
        """A score by name: one value per class shown, or a single one."""

    def unfilled(self, name: str) -> Tensor:
        """A per-class score with NaN where it is undefined, whatever `zero_division` says."""
        return to_float(self[name])

    @abstractmethod
    def has_interval(self, name: str, resample: str) -> bool: ...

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
