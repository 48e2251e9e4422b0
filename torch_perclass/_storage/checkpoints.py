"""One rank's counts as an entry of a `state_dict`.

Everything is in one int64 tensor, so that no checkpoint writer can cast it, refuse it, or pair
one rank's counts with another's header:

    [version, rank, world size, n, the options as JSON in n words, the bits of the counts]
"""

from __future__ import annotations

import json
import weakref

import numpy as np
import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._schema.options import Options
from . import formats

_HEADER = 4
_WRITTEN_HERE: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def pack(snapshot: Snapshot, rank_and_world: tuple[int, int]) -> Tensor:
    format, options = formats.describe(snapshot.kind)
    text = json.dumps(options).encode()
    words = np.frombuffer(text + b" " * (-len(text) % 8), "<i8")
    header = np.array([format.version, *rank_and_world, len(words)], np.int64)
    bits = snapshot.counts.cpu().numpy().view(np.int64)
    entry = torch.from_numpy(np.concatenate([header, words, bits]))
    _WRITTEN_HERE[id(entry)] = entry
    return entry


def unpack(stored: object, options: Options, rank_and_world: tuple[int, int]) -> Tensor | None:
    """The counts, or None if they are empty: those fit any metric on any rank."""
    damaged = ValueError(
        "The entry is not as state_dict() wrote it. Checkpoints must not be cast, cut or "
        "averaged with counts in them; delete the entry to load the rest."
    )
    if not isinstance(stored, Tensor) or stored.dtype != torch.int64:
        raise damaged
    if stored.ndim != 1 or len(stored) < _HEADER:
        raise damaged
    # torch.distributed.checkpoint loads by overwriting the receiver's own entry in place.
    refilled = _WRITTEN_HERE.get(id(stored)) is stored
    stored = stored.cpu().contiguous()
    version, rank, world, length = stored[:_HEADER].tolist()
    format = formats.find(version)
    words, bits = stored[_HEADER : _HEADER + length], stored[_HEADER + length :]
    try:
        kind = formats.read_kind(format, json.loads(words.numpy().astype("<i8").tobytes()))
        saved = formats.upgrade(format, kind, bits.view(kind.layout.dtype))
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{damaged} {error}") from None
    own_rank, own_world = rank_and_world
    fix = "or delete the entry and count the epoch again."
    if refilled and world == own_world and rank != own_rank:  # even if that rank had no counts
        raise ValueError(
            f"The entry was overwritten with that of rank {rank}, so any counts of this rank are "
            "lost. torch.distributed.checkpoint keeps one rank's entry per key. Save the metric "
            f"under a key that has the rank in it, {fix}"
        )
    if not bits.any():
        return None
    if differences := options.counting_differences(saved.options):
        raise ValueError(
            f"Its counts were made with other options: {differences}. Use the same ones, {fix}"
        )
    if (rank, world) == (own_rank, own_world):
        return saved.counts
    advice = "Save and load one file per rank" if world == own_world else "Keep the world size"
    raise ValueError(
        f"Its counts are those of rank {rank} in a world of size {world}, and this is rank "
        f"{own_rank} in a world of size {own_world}. {advice}, {fix}"
    )
