"""Turns the strings in the arguments of `update` into the numbers of classes and groups."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._schema.faults import MISSING
from .._schema.options import Options
from .batch import Batch
from .tensors import Array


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
