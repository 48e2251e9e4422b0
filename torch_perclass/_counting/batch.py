"""The arguments of one update, once it is known what they are."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class Batch(NamedTuple):
    """Tensors shaped like the samples, or broadcastable to that shape.

    Multiclass scores and soft targets have the class axis `axis` as well. For multilabel a
    sample is an entry, and the last axis holds the labels.
    """

    preds: Tensor
    target: Tensor
    axis: int | None = None
    mask: Tensor | None = None
    weight: Tensor | None = None
    group: Tensor | None = None
    unknown: tuple[Any, ...] = ()  # the strings that are no label, for an error to show

    def is_soft(self) -> bool:
        """Whether the target has the class axis too."""
        return self.axis is not None and self.target.ndim == self.preds.ndim

    def label_arguments(self, thresholded: bool) -> list[str]:
        """Which of preds and target hold labels, and not scores."""
        scores = self.axis is not None or (thresholded and self.preds.is_floating_point())
        return ["preds"] * (not scores) + ["target"] * (not self.is_soft())

    def blocks(self, limit: int, multilabel: bool) -> Iterator[Batch]:
        """Views of whole samples, or rows, with about `limit` scores each. There are no groups."""
        preds, target, axis = self[:3]
        if axis is not None:
            preds, target = (
                preds.movedim(axis, -1),
                target.movedim(axis, -1) if self.is_soft() else target,
            )
        entries = preds.shape if axis is None else preds.shape[:-1]
        mask, weight = (x if x is None else x.expand(entries) for x in (self.mask, self.weight))
        if len(entries) == multilabel:  # a single sample
            yield self
            return
        cut = 0  # the first axis along which one step holds few enough scores
        while cut < len(entries) - 1 - multilabel and math.prod(preds.shape[cut + 1 :]) > limit:
            cut += 1
        step = max(1, limit // math.prod(preds.shape[cut + 1 :]))
        for outer in np.ndindex(*entries[:cut]):
            for start in range(0, entries[cut], step):
                at = (*outer, slice(start, start + step))
                keywords = (x if x is None else x[at] for x in (mask, weight))
                last = None if axis is None else preds.ndim - cut - 1
                yield Batch(preds[at], target[at], last, *keywords)  # type: ignore[arg-type]

    def to(self, device: torch.device) -> Batch:
        moved: list[Any] = [_send(x, device) if isinstance(x, Tensor) else x for x in self]
        return Batch(*moved)


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    # A blocking copy of, say, a padding mask would wait for all the GPU's queued work. CUDA takes
    # pageable memory at once; pinned memory it reads later, when the caller may have changed it.
    to_gpu = tensor.is_cpu and device.type == "cuda" and not torch.compiler.is_compiling()
    return tensor.to(device, non_blocking=to_gpu and not tensor.is_pinned())
