"""The arguments of one update, as tensors whose shapes fit each other, with names looked up."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from torch import Tensor

from .._schema.faults import MISSING
from .._schema.options import Options
from .tensors import Array

_TENSORS = ("preds", "target", "mask", "weight", "group")


@dataclass(slots=True)
class Batch:
    """One batch. Each tensor has all the axes of the samples, with size 1 where it is broadcast.

    Multiclass scores and soft targets have the class axis `axis` as well. For multilabel a
    sample is an entry, and the last axis holds the labels.
    """

    preds: Tensor
    target: Tensor
    axis: int | None = None
    mask: Tensor | None = None
    weight: Tensor | None = None
    group: Tensor | None = None  # for `PerClassSamples`, each sample's index in the data set
    unknown: tuple[Any, ...] = ()  # strings that could not be looked up, for the error message
    lengths: tuple[int, ...] | None = None  # of sentences that were joined into a single row
    doubt: int | None = None  # if the shapes fit another reading too, the mark that says which

    def tensors(self) -> dict[str, Tensor]:
        """The tensors that were given, by the name of their field."""
        return {name: x for name in _TENSORS if (x := getattr(self, name)) is not None}

    def map(self, function: Callable[[Tensor], Tensor]) -> Batch:
        """The batch with a function applied to each of its tensors."""
        return self.replace(**{name: function(x) for name, x in self.tensors().items()})

    def replace(self, **changes: Any) -> Batch:
        """As `dataclasses.replace`, which torch 2.4 cannot compile."""
        kept = {name: getattr(self, name) for name in _FIELDS if name not in changes}
        return Batch(**kept, **changes)

    def is_on_cpu(self) -> bool:
        """Whether all tensors are on the CPU. A loop here would measurably slow small batches."""
        return (
            self.preds.is_cpu
            and self.target.is_cpu
            and (self.mask is None or self.mask.is_cpu)
            and (self.weight is None or self.weight.is_cpu)
            and (self.group is None or self.group.is_cpu)
        )

    def is_soft(self) -> bool:
        """Whether the target is one-hot or soft, and so has the class axis too."""
        return self.axis is not None and self.target.ndim == self.preds.ndim

    def sample_shape(self) -> tuple[int, ...]:
        """The shape of the target, without the class axis that a soft one has."""
        shape, axis = self.target.shape, self.axis
        return shape if axis is None or not self.is_soft() else (*shape[:axis], *shape[axis + 1 :])

    def pooled_rows(self, multilabel: bool) -> int:
        """How many rows hold several samples, such as pixels, and have no group that says so."""
        if self.target.ndim < (3 if multilabel else 2) or self.group is not None:
            return 0
        if self.lengths is not None:
            return len(self.lengths)
        samples = self.target.shape[:-1] if multilabel else self.sample_shape()
        return samples[0] if math.prod(samples[1:]) > 1 else 0

    def label_arguments(self, thresholded: bool) -> list[str]:
        """Which of preds and target hold labels, and not scores."""
        has_scores = self.axis is not None or (thresholded and self.preds.is_floating_point())
        holds_labels = {"preds": not has_scores, "target": not self.is_soft()}
        return [name for name, labels in holds_labels.items() if labels]

    def position_as_given(self, position: tuple[int, ...]) -> list[int]:
        """Where the caller finds a sample, even if the sentences have been joined."""
        if self.lengths is None:
            return list(position)
        sentence, token = 0, position[-1]
        while token >= self.lengths[sentence]:
            token -= self.lengths[sentence]
            sentence += 1
        return [sentence, token]

    def chunks(self, limit: int, multilabel: bool) -> Iterator[Batch]:
        """Views of the batch with about `limit` scores each. No row of scores is cut."""
        whole_axis = self.preds.ndim - 1 if multilabel else self.axis
        shape, scores = self.preds.shape, self.preds.numel()
        cuttable = [axis for axis, size in enumerate(shape) if size > 1 and axis != whole_axis]
        if scores <= limit or not cuttable:
            yield self
            return
        axis = cuttable[0]
        step = max(1, limit * shape[axis] // scores)
        for start in range(0, shape[axis], step):
            length = min(step, shape[axis] - start)
            yield from self._narrow(axis, start, length).chunks(limit, multilabel)

    def _narrow(self, axis: int, start: int, length: int) -> Batch:
        """A slice of the batch along one axis of preds."""
        is_after_classes = self.axis is not None and axis > self.axis

        def narrow(tensor: Tensor) -> Tensor:
            own_axis = axis - 1 if is_after_classes and tensor.ndim < self.preds.ndim else axis
            is_broadcast = tensor.shape[own_axis] == 1
            return tensor if is_broadcast else tensor.narrow(own_axis, start, length)

        return self.map(narrow)


_FIELDS = tuple(field.name for field in fields(Batch))


class Text:
    """Looks up the strings in the arguments of one update."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._arguments: list[str] = []  # those that were strings
        self._unknown: list[Any] = []

    def __call__(self, name: str, array: Array) -> Array | None:
        """The numbers that stand for the strings, or None if there are no names to look them up in.

        An unknown string gets its own number just above `MISSING`, so that an error can name it.
        """
        options = self._options
        if (codes := options.group_codes if name == "group" else options.class_codes) is None:
            return None
        self._arguments.append(name)
        items = array.ravel().tolist()
        found: dict[str | None, int] = {None: MISSING}
        for item in dict.fromkeys(items):
            if item in codes:
                found[item] = codes[item]
            elif item is not None:
                self._unknown.append(item)
                found[item] = MISSING + len(self._unknown)
        numbers = np.fromiter(map(found.__getitem__, items), np.int64, len(items))
        return numbers.reshape(array.shape)

    def finish(self, batch: Batch) -> Batch:
        """Refuse numbers if the labels are strings, and note the unknown strings in the batch."""
        if self._options.text_labels and batch.preds.numel():
            for name in batch.label_arguments(self._options.task.thresholded):
                if name not in self._arguments:
                    raise TypeError(
                        f"{name} holds numbers, but the labels are {self._options.labels!r:.60}. "
                        "If it holds class indices, pass those strings as class_names, which "
                        "takes both."
                    )
        batch.unknown = tuple(self._unknown)
        return batch
