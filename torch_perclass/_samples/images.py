"""The items of a data set as arrays that can be drawn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from .._inputs.tensors import Array, as_array

KEYS = ("image", "img", "pixel_values")  # under which Hugging Face's data sets hold an image
_CHANNELS = (1, 3, 4)
_ROUNDING = 0.01  # how far resizing or a cast may push a value beyond 0 to 1
_STRAY = 0.001  # the share of values that may lie further out without changing the scale


def image_in(item: Any, index: int) -> Array:
    """The image of one item, shaped (height, width) or (height, width, 3)."""
    image = item[0] if isinstance(item, tuple | list) and item else item
    if isinstance(image, Mapping):
        image = next((image[key] for key in KEYS if key in image), image)
    is_tensor = isinstance(image, Tensor)
    if is_tensor:
        image = as_array(image)
    elif hasattr(image, "getbands"):  # a PIL image, which may have a palette or be CMYK
        is_grey = len(image.getbands()) == 1 and image.mode != "P"
        image = np.asarray(image if is_grey else image.convert("RGB"))

    if isinstance(image, np.ndarray) and image.dtype.kind in "biuf" and image.size:
        if image.ndim == 2:
            return image
        # If both ends could be the channels, tensors have them first and arrays last.
        for axis in (0, -1) if is_tensor else (-1, 0):
            if image.ndim == 3 and image.shape[axis] in _CHANNELS:
                last = np.moveaxis(image, axis, -1)
                # A fourth channel need not be opacity, and as such it could hide the image.
                return last[..., 0] if last.shape[-1] == 1 else last[..., :3]
    found = f"has the shape {image.shape}" if isinstance(image, np.ndarray) else f"is {image!r:.60}"
    raise TypeError(
        f"The image in data[{index}] {found}; expected a tensor or an array with a height, a width "
        "and 1, 3 or 4 channels, or a PIL image. Pass a data set that gives one, or a tuple that "
        "starts with one. For other data, look up the indices that mistakes() gives."
    )


def in_unit_range(images: list[Array]) -> list[Array]:
    """The images as floats from 0 to 1. Those of one sort share a scale, so dark ones stay dark."""
    scaled: dict[int, Array] = {}
    for sort in {(image.shape[2:], image.dtype) for image in images}:
        alike = {i: x for i, x in enumerate(images) if (x.shape[2:], x.dtype) == sort}
        low, high = _range_of(list(alike.values()))
        span = np.where(high > low, high - low, 1)
        scaled |= {i: np.nan_to_num((x - low) / span).clip(0, 1) for i, x in alike.items()}
    return [scaled[i] for i in range(len(images))]


def _range_of(images: list[Array]) -> tuple[Array, Array]:
    """The values that stand for black and for white, in each channel or in all."""
    if images[0].dtype == np.uint8 and images[0].ndim == 3:
        return np.array(0.0), np.array(255.0)
    pixels = np.concatenate([x.reshape(-1, *x.shape[2:]) for x in images]).astype(np.float32)
    finite = np.isfinite(pixels)
    low = pixels.min(0, where=finite, initial=np.inf)
    high = pixels.max(0, where=finite, initial=-np.inf)
    if low.min() < -_ROUNDING:
        # Normalising shifts and scales each channel on its own. That can be undone only if all of
        # them run from black to white; stretching a narrower one would change the colours.
        all_are_wide = (high - low).min() > 0.7 * (high.max() - low.min())
        return (low, high) if all_are_wide else (low.min(), high.max())
    is_unit_range = (pixels > 1 + _ROUNDING).mean() < _STRAY
    return np.array(0.0), np.array(1.0 if is_unit_range else high.max())
