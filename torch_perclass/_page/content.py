"""The items of a data set as texts, thumbnails and coloured masks."""

from __future__ import annotations

import base64
import colorsys
import io
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from .._confusion.scores import Scores
from .._inputs.tensors import Array
from .._samples import images

Parts = dict[Any, list[dict[str, Any]]]  # by key: a "text", or an "image" that may be a mask
_MAX_TEXT = 2000  # characters
# The keys under which Hugging Face's data sets hold a text and a mask.
_TEXT_KEYS, _MASK_KEYS = ("text", "sentence", "tokens"), ("mask", "label", "labels", "annotation")
_LOSSLESS = 32  # pixels, up to which a picture is enlarged so much that JPEG's blur would show
# Black for the background, and then Okabe and Ito's colours.
_COLOURS = ("000000", "e69f00", "56b4e9", "009e73", "f0e442", "0072b2", "d55e00", "cc79a7")
_IGNORED = "ffffff"


def of(items: Iterator[tuple[Any, Any]], count: int, masks: Scores | None) -> Parts:
    """The fewer the items, the larger their pictures. Each is shrunk as soon as it is read."""
    side = min(256, max(64, round(64 * math.sqrt(2500 / max(count, 1)))))
    parts = {key: _parts(item, key, side, masks) for key, item in items}
    pictures = [part for own in parts.values() for part in own if "pixels" in part]
    scaled = images.in_unit_range([part.pop("pixels") for part in pictures])
    for part, pixels in zip(pictures, scaled, strict=True):
        is_tiny = max(pixels.shape[:2]) <= _LOSSLESS
        part["image"] = _address((255 * pixels).round(), "png" if is_tiny else "jpeg")
    return parts


def within(parts: Parts, room: int) -> Parts:
    """The first of them that fit into so many bytes, in which an escaped character takes six."""
    texts = map(json.dumps, parts.items())
    ends = accumulate(len(text) + 5 * sum(map(text.count, "<>&'")) for text in texts)
    return {key: own for (key, own), end in zip(parts.items(), ends, strict=True) if end <= room}


def _parts(item: Any, key: Any, side: int, masks: Scores | None) -> list[dict[str, Any]]:
    first, *others = _members(item, masks is not None)
    try:
        parts = [_part(first, key, side, masks)]
    except TypeError:
        found = f"has the shape {tuple(first.shape)}" if hasattr(first, "shape") else None
        raise TypeError(
            f"data[{key!r}] {found or f'is {item!r:.60}'}; expected a text, a list of tokens, an "
            "image with 1, 3 or 4 channels, a tuple that starts with one of those, or a dict with "
            f"one of the keys {', '.join(images.KEYS + _TEXT_KEYS)}. Pass a list of those."
        ) from None
    for each in others:
        with suppress(TypeError):  # a label, say
            parts.append(_part(each, key, side, masks))
    named = sorted((part for part in parts if "title" in part), key=lambda part: part["title"])
    if len(named) == 2 and named[0]["title"] == "Mask" != named[1]["title"]:
        named[0]["title"] = "Predicted mask" if named[1]["title"] == "True mask" else "True mask"
    return parts


def _members(item: Any, with_masks: bool) -> list[Any]:
    """What to show of an item. A dict with an image keeps its texts, which may be private."""
    is_tuple = isinstance(item, tuple | list) and item and not _is_sentence(item)
    first, *others = item if is_tuple else [item]
    if isinstance(first, Mapping):
        masks = [first.get(name) for name in _MASK_KEYS if with_masks]
        others += [mask for mask in masks if not isinstance(mask, str | list)]
        first = next((first[name] for name in images.KEYS + _TEXT_KEYS if name in first), first)
    if type(first).__name__ in ("NoneType", "NAType") or (type(first) is float and first != first):
        first = "(missing)"
    return [" ".join(first) if _is_sentence(first) else first, *others]


def _is_sentence(given: Any) -> bool:
    return isinstance(given, list) and all(isinstance(token, str) for token in given)


def _part(given: Any, key: Any, side: int, masks: Scores | None) -> dict[str, Any]:
    if isinstance(given, str):
        return {"text": given[:_MAX_TEXT] + " […]" * (len(given) > _MAX_TEXT)}
    if masks is not None and getattr(given, "mode", None) == "P":
        given = np.asarray(given)  # a PIL mask, whose palette would hide the classes
    pixels = images.image_in(given, key)
    if min(pixels.shape[:2]) == 1:
        raise TypeError("A single line is no picture, but token ids or features.")
    mask = None if masks is None else _mask(pixels, key, side, masks)
    return mask or {"pixels": _shrunk(pixels, side)}


def _size(pixels: Array, side: int) -> tuple[int, int]:
    scale = min(1, side / max(pixels.shape[:2]))
    return max(1, round(scale * pixels.shape[0])), max(1, round(scale * pixels.shape[1]))


def _shrunk(pixels: Array, side: int) -> Array:
    """It keeps bytes as bytes, since their type tells their range."""
    planes = torch.from_numpy(np.atleast_3d(pixels).astype(np.float32)).movedim(-1, 0)
    small = torch.nn.functional.adaptive_avg_pool2d(planes, _size(pixels, side))
    found = small.movedim(0, -1).squeeze(-1).numpy()
    return found.round().astype(np.uint8) if pixels.dtype == np.uint8 else found


def _mask(pixels: Array, key: Any, side: int, scores: Scores) -> dict[str, Any] | None:
    """None unless it holds only classes, and perhaps `ignore_index`."""
    if pixels.ndim != 2 or pixels.dtype.kind == "f":
        return None
    options = scores._options
    index = {value: at for at, value in enumerate(options.labels or range(options.num_classes))}
    values, inverse, sizes = np.unique(pixels, return_inverse=True, return_counts=True)
    if not {*values.tolist()} <= {*index, options.ignore_index}:
        return None
    classes = [None if x == options.ignore_index else index[x] for x in values.tolist()]
    colours = list(map(_colour, classes))
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(pixels.shape, _size(pixels, side), strict=True)
    )
    palette = np.array([list(bytes.fromhex(colour)) for colour in colours])
    return {
        "image": _address(palette[inverse.reshape(pixels.shape)[np.ix_(rows, columns)]], "png"),
        "classes": list(zip(classes, colours, strict=True)),
        "title": _title(dict(zip(classes, sizes.tolist(), strict=True)), key, scores),
    }


def _title(sizes: dict[int | None, int], key: Any, scores: Scores) -> str:
    """A data set does not say which mask is the true one, but the counts of its row often do."""
    own = scores_of_row(scores, key)
    found = [sizes.get(index, 0) for index in own._classes.indices]
    is_true, is_predicted = (found == x.tolist() for x in (own.support, own.tp + own.fp))
    return "Mask" if is_true == is_predicted else "True mask" if is_true else "Predicted mask"


def scores_of_row(scores: Scores, key: Any) -> Scores:
    units = scores._units
    row = (scores._groups.names if scores._has_groups else units.keys.tolist()).index(key)
    return Scores(units.take(np.array([row])).snapshot())


def _colour(index: int | None) -> str:
    if index is None:
        return _IGNORED
    if index < len(_COLOURS):
        return _COLOURS[index]
    # Steps of the golden ratio keep the hues of neighbours far apart.
    shares = colorsys.hls_to_rgb(index * 0.618034 % 1, (0.35, 0.55, 0.75)[index % 3], 0.7)
    return bytes(round(255 * share) for share in shares).hex()


def _address(pixels: Array, format: str) -> str:
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError(
            "Images need Pillow: install torch_perclass with its [plot] extra, or leave out data."
        ) from error
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), format, optimize=True)
    return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"
