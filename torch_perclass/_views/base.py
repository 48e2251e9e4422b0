"""What the views of all results share, whether or not they have scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._schema.backend import CPU
from .._schema.classes import Classes, Selection
from .._schema.layout import COUNTED, FIRST_FAULT, FIRST_MARK, IGNORED
from .._schema.options import Options
from .._scoring.devices import send

V = TypeVar("V", bound="BaseView")


@dataclass(eq=False)
class BaseView:
    """Frozen counts on their device, and which of their classes are shown."""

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
        return f"top-{self.options.top_k}" if self.options.top_k > 1 else ""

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
        return self if self.snapshot.device == CPU else self._twin

    @cached_property
    def _twin(self: V) -> V:
        return self.to(CPU)

    @property
    def is_meta(self) -> bool:
        """Whether there are only shapes, and no values to show."""
        return self.snapshot.device.type == "meta"

    def deliver(self, values: Tensor) -> Tensor:
        """Values that were worked out on the CPU, on the result's device in its widest float."""
        return send(values, self.snapshot.device)

    def warn_after_compute(self) -> None:
        """Give the warnings that reading a score on an accelerator cannot give without a wait."""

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
        return self.snapshot.tallies[FIRST_FAULT:FIRST_MARK].sum().long()
