"""Which samples of a CPU batch count, whether they are all valid, and their tallies."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch

from .._schema.faults import OVERSHOOT
from .._schema.layout import COUNTED, IGNORED
from .state import Steps
from .tensors import Array
from .tuning import THREADED_SAMPLES


def are_valid(scores: Array, from_logits: bool) -> bool:
    highest: float = scores.item(scores.argmax())  # or the first NaN
    if from_logits:
        return highest == highest
    return highest <= 1 + OVERSHOOT and bool(scores.item(scores.argmin()) >= -OVERSHOOT)


def live_samples(target: Array, mask: Array | None, ignore: int | None) -> tuple[Array | None, int]:
    """Which samples count (None: all), and how many are ignored."""
    if ignore is None:
        return mask, 0
    live = target != ignore
    if mask is None:
        return live, target.size - int(np.count_nonzero(live))
    live &= mask
    return live, int(np.count_nonzero(mask) - np.count_nonzero(live))


def narrow(labels: Array, limit: int, live: Array | None, out: Array) -> bool:
    """Copy labels into `out`. False if a live one is not a whole number below `limit`."""
    if labels.dtype.kind == "f":
        labels, live = whole_numbers(labels if live is None else np.where(live, labels, 0)), None
    kind = labels.dtype.kind
    if kind == "f":
        return False
    # Seen as unsigned, a negative label is a large one, so one comparison checks both ends.
    unsigned = labels.view(f"u{labels.itemsize}")
    top = min(limit, 1 << (8 * labels.itemsize - (kind == "i"))) - 1
    if live is not None:
        bad = ((unsigned > top) & live).any()
    elif labels.dtype == np.int64 and threaded(labels):
        # Reading wide labels is most of the work, and torch spreads it over its threads.
        wide = torch.from_numpy(labels)
        low, high = wide.aminmax()
        torch.from_numpy(out).copy_(wide)
        return low.item() >= 0 and high.item() <= top
    else:
        bad = unsigned.item(unsigned.argmax()) > top  # quicker than max()
    out[...] = labels
    return not bad


def threaded(labels: Array) -> bool:
    return labels.size > THREADED_SAMPLES and torch.get_num_threads() > 1


def with_tallies(step: partial[Any], tallies: Array, counted: int, ignored: int) -> Steps:
    steps = [step, partial(tallies.__setitem__, COUNTED, tallies.item(COUNTED) + counted)]
    if ignored:
        steps.append(partial(tallies.__setitem__, IGNORED, tallies.item(IGNORED) + ignored))
    return steps


def whole_numbers(labels: Array) -> Array:
    """Floats as integers, if they are whole. What stays float is refused as an index."""
    if labels.dtype.kind != "f":
        return labels
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int32)
    return whole if (whole == labels).all() else labels
