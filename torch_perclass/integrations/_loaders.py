"""The samples that Lightning's distributed loaders repeat or miss."""

from __future__ import annotations

import zlib
from typing import Any

import torch

from .._counting.tensors import as_tensor_or_text
from .._ranks import padding
from .._schema.ambiguity import warn
from .._schema.checks import unwrap


def without_padding(arguments: dict[str, Any], loaders: list[Any], index: int) -> dict[str, Any]:
    """Padding comes last in a batch, so cutting it off needs no mask on the device."""
    otherwise = "pass mask_padding=False and return a mask."
    try:  # zipped loaders may start over, where they differ in length
        masks = [
            padding.real_rows(x, index % len(x) if len(loaders) > 1 else index) for x in loaders
        ]
    except (ValueError, TypeError) as error:
        raise type(error)(f"{error} With PerClassCallback, {otherwise}") from None
    if all(mask.all() for mask in masks):
        return arguments
    if all(mask.ndim == 0 and not mask for mask in masks):  # unbatched, so all of it is padding
        return arguments | {"mask": masks[0]}
    tensors = {name: as_tensor_or_text(name, value) for name, value in arguments.items()}
    preds, target = tensors["preds"].shape, tensors["target"].shape
    real = {int(mask.sum()) for mask in masks if mask.shape == preds[:1] == target[:1]}
    if len(real) != 1:
        raise ValueError(
            f"The step returned preds shaped {tuple(preds)} and a target shaped {tuple(target)} "
            f"for a batch of {' and '.join(str(mask.numel()) for mask in masks)} rows, and it is "
            "not clear which are padding. Keep one batch as the first axis, unflattened; or "
            + otherwise
        )
    return {name: x[: min(real)] if x.ndim else x for name, x in tensors.items()}


def check_one_order(trainer: Any, loaders: list[Any]) -> None:
    """Lightning shares out a custom sampler's order, which each rank draws for itself."""
    for loader in loaders:
        if (inner := padding.wrapped_sampler(loader)) is not None:
            order = (loader.batch_sampler or loader).sampler.dataset._sampler_list  # noqa: SLF001
            digest = zlib.crc32(repr([unwrap(index) for index in order or ()]).encode())
            digests = trainer.strategy.all_gather(
                torch.tensor(digest, device=trainer.strategy.root_device)
            )
            if (digests != digest).any():
                warn(
                    f"The ranks drew different orders from their {type(inner).__name__}, so "
                    "samples were repeated and missed. Use a Subset in its place, or seed it alike "
                    "on all ranks. If it already shares the samples among the ranks, "
                    "pass use_distributed_sampler=False to the Trainer."
                )
