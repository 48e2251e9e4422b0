"""All that reports, plots, rankings and exports may know of a result."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, TypeVar

import torch
from torch import Tensor

from .._schema.classes import Classes
from .._schema.layout import COUNTED, FIRST_FAULT, IGNORED
from .._schema.snapshot import Snapshot
from .formulas import Score
from .names import Catalogue

Bounds = tuple[Tensor, Tensor]
V = TypeVar("V", bound="View")


class View(ABC):
    """Names, values by name, and what this result can do. Readers ask; they catch no errors."""

    catalogue: ClassVar[Catalogue]
    headline: ClassVar[str]  # the per-class score that ranks the classes unless another is named

    def __init__(self, snapshot: Snapshot, selection: tuple[int, ...] | None = None) -> None:
        self.snapshot, self.selection, self.options = snapshot, selection, snapshot.options

    @property
    def classes(self) -> Classes:
        indices = range(self.options.num_classes) if self.selection is None else self.selection
        return Classes(indices, self.options.class_names, self.options.ignored_class)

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
        if self.options.task.multilabel:
            return ["macro", "weighted", "micro"] * (len(self.classes.indices) > 1)
        # Two classes mirror each other: the recall of one is the specificity of the other.
        return ["macro", "weighted"] * (
            len(self.classes.indices) > 1 and self.options.num_classes > 2
        )

    @property
    def origin(self) -> object:
        """Shared by a metric and its results, and freed with them: a key for caches."""
        return self.snapshot.layout

    def at(self: V, positions: Sequence[int]) -> V:
        """The view of some of the classes shown."""
        indices = self.classes.indices
        return type(self)(self.snapshot, tuple(indices[position] for position in positions))

    def to(self: V, device: torch.device | str | int) -> V:
        return type(self)(self.snapshot.to(torch.device(device)), self.selection)

    @abstractmethod
    def __getitem__(self, name: str) -> Tensor:
        """A score by name: one value per class shown, or a single one."""

    @abstractmethod
    def unfilled(self, score: Score) -> Tensor:
        """A per-class score with NaN where it is undefined, whatever `zero_division` says."""

    @abstractmethod
    def has_interval(self, name: str, resample: str) -> bool: ...

    @abstractmethod
    def intervals(self, names: list[str], level: float, resample: str) -> list[Bounds]:
        """The interval of each named score, or an error that says why there is none."""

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
