"""One rank's counts as an entry of a `state_dict`.

Everything is in one int64 tensor, so that no checkpoint writer can cast it, refuse it, or pair
one rank's counts with another's header. Format 1:

    [1, rank, world size, n, the options as JSON in n words, the bits of the state]
"""

from __future__ import annotations

import json

import numpy as np
import torch
from torch import Tensor

from ._distributed import rank_and_world
from ._layout import Layout
from ._options import Options

VERSION = 1
_HEADER = 4


def pack(counts: Tensor, options: Options) -> Tensor:
    text = json.dumps(options.plain()).encode()
    words = np.frombuffer(text + b" " * (-len(text) % 8), "<i8")
    header = np.array([VERSION, *rank_and_world(), len(words)], np.int64)
    return torch.from_numpy(np.concatenate([header, words, counts.cpu().numpy().view(np.int64)]))


def unpack(stored: object, options: Options) -> Tensor | None:
    """The counts, or None if they are empty: those fit any metric on any rank."""
    damaged = ValueError(
        "the entry is not as state_dict() wrote it. Checkpoints must not be cast, cut or "
        "averaged with counts in them; delete the entry to load the rest."
    )
    if not isinstance(stored, Tensor) or stored.dtype != torch.int64 or stored.ndim != 1:
        raise damaged
    if len(stored) < _HEADER:
        raise damaged
    stored = stored.cpu().contiguous()
    version, rank, world, length = stored[:_HEADER].tolist()
    if version != VERSION:
        raise ValueError(
            f"it has format version {version}, and this release reads version {VERSION}. "
            "Upgrade torch_perclass."
        )
    words, counts = stored[_HEADER : _HEADER + length], stored[_HEADER + length :]
    try:
        saved = Options.from_plain(json.loads(words.numpy().astype("<i8").tobytes()))
    except (ValueError, TypeError, KeyError):
        raise damaged from None
    layout = Layout(saved)
    if len(counts) != layout.size:
        raise damaged
    if not counts.any():
        return None
    fix = "or delete the entry to start from zero."
    if differences := options.counting_differences(saved):
        raise ValueError(
            f"its counts were made with other options: {differences}. Use the same ones, {fix}"
        )
    if (rank, world) != (here := rank_and_world()):
        raise ValueError(
            f"its counts are those of rank {rank} in a world of size {world}, and this is rank "
            f"{here[0]} in a world of size {here[1]}. Save and load one file a rank, {fix}"
        )
    return counts.view(layout.dtype)
