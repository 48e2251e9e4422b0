"""A result as JSON. docs/reading.md describes the format."""

from __future__ import annotations

import json
import math
import re
from typing import Any

import torch
from torch import Tensor

from .._schema.checks import check_int
from .._schema.layout import TALLY_NAMES
from .._schema.options import Options
from .._schema.snapshot import Snapshot
from . import formats
from .formats import Format

FORMAT = "torch_perclass.Scores"
MAX_TOTAL = 2**62  # of all counts, so that sums of them stay within int64
_EXACT = 2**53  # JavaScript's tools round larger integers, so those are written as text


def dump(snapshot: Snapshot, selection: tuple[int, ...] | None) -> str:
    layout, counts = snapshot.layout, snapshot.counts.cpu()
    format, options = formats.describe(snapshot.options)
    (tallies, _, without_group), cells = layout.split(counts), layout.cells(counts)
    groups = [
        {"tallies": _write_tallies(tallies[group])}
        | {name: _write_cells(part[group]) for name, part in cells.items()}
        for group in range(layout.groups)
    ]
    document = {
        "format": FORMAT,
        "version": format.version,
        "options": options | {"ignore_index": _quote_large(options["ignore_index"])},
        "selection": selection,
        "groups": groups,
        "without_group": _write_tallies(without_group),
    }
    return json.dumps(document, allow_nan=False, separators=(",", ":"))


def _write_tallies(tallies: Tensor) -> dict[str, Any]:
    return {
        name: None if math.isnan(count) else _quote_large(int(count))
        for name, count in zip(TALLY_NAMES, tallies.tolist(), strict=True)
    }


def _write_cells(cells: Tensor) -> Any:
    return _quote_large(cells.tolist()) if cells.max() > _EXACT else cells.tolist()


def _quote_large(value: Any) -> Any:
    if isinstance(value, list):
        return [_quote_large(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) > _EXACT else value


def load(text: str | bytes) -> tuple[Snapshot, tuple[int, ...] | None]:
    if not isinstance(text, str | bytes):
        raise TypeError(
            f"Got {type(text).__name__}; expected JSON text, as from path.read_bytes()."
        )
    try:
        # Bytes have their encoding and byte order mark found by json itself.
        text = text.removeprefix("\ufeff") if isinstance(text, str) else text
        document = json.loads(text, object_pairs_hook=_unique_keys)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"This is not valid JSON ({error}). The file may be cut short; "
            "or, if this is a path, pass the file's contents."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'This JSON lacks "format": "{FORMAT}"; expected what to_json() writes.')
    format = formats.find(document.get("version"))
    try:
        return _read(document, format)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        problem = f"{error} is missing." if isinstance(error, KeyError) else error
        raise ValueError(f"These scores are damaged; write the file again. {problem}") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has a key twice")
    return members


def _read(document: dict[str, Any], format: Format) -> tuple[Snapshot, tuple[int, ...] | None]:
    stored = document["options"]
    layout = formats.read_layout(
        format, stored | {"ignore_index": _unquote(stored["ignore_index"])}
    )
    options = layout.options

    # The state is built from the numbers that are in the file, never from the sizes it claims.
    counts: list[Any] = []
    for group in _items(document["groups"], layout.groups, "groups"):
        tallies = _read_tallies(group["tallies"], format, options)
        cells = {
            name: _read_cells(group[name], shape, name, options.use_weights)
            for name, shape in layout.shapes.items()
        }
        if not options.use_weights:
            _check_sums(cells, tallies[format.tallies.index("samples")])
        counts += tallies
        for values in cells.values():
            counts += values
    counts += _read_tallies(document["without_group"], format, options)
    if not options.use_weights and sum(counts) >= 2 * MAX_TOTAL:
        raise ValueError("The counts are too large to add up in int64.")

    selection = document["selection"]
    if selection is not None:
        selection = tuple(check_int("selection", i, 0, options.num_classes - 1) for i in selection)
        if not selection or len(set(selection)) < len(selection):
            raise ValueError("selection is empty or has a class twice.")
    return formats.upgrade(
        format, layout, torch.tensor(counts, dtype=layout.dtype, device="cpu")
    ), selection


def _check_sums(cells: dict[str, list[int]], samples: int) -> None:
    sums = {name: sum(values) for name, values in cells.items()}
    if "tp" in sums:
        totals = {sums["tp"] + sums["fn"], sums["tp"] + sums["fp"]}
    else:
        totals = {sums.get("wrong_and_right_rows", sums["matrix"])}
    if totals != {samples}:
        raise ValueError(f"The cells do not add up to the {samples} samples.")


def _items(value: Any, length: int, name: str) -> list[Any]:
    if not isinstance(value, list) or len(value) != length:
        raise ValueError(f"{name} has {value!r:.40} in place of a list of {length}.")
    return value


def _read_tallies(tallies: dict[str, Any], format: Format, options: Options) -> list[Any]:
    unknown = options.use_weights and tallies["samples"] is None  # from a matrix of weights
    return [
        math.nan if unknown and name == "samples" else _count(tallies[name], name)
        for name in format.tallies
    ]


def _read_cells(value: Any, shape: tuple[int, ...], name: str, weighted: bool) -> list[Any]:
    cells = [value]
    for length in shape:
        cells = [item for row in cells for item in _items(row, length, name)]
    return [_weight(cell, name) if weighted else _count(cell, name) for cell in cells]


def _unquote(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch("-?[0-9]+", value) else value


def _count(value: Any, name: str) -> int:
    if type(value) is float and value.is_integer() and value <= _EXACT:
        value = int(value)
    if type(value := _unquote(value)) is not int or not 0 <= value < MAX_TOTAL:
        raise ValueError(f"{name} has {value!r:.40}; expected a whole number from 0 to 2**62.")
    return value


def _weight(value: Any, name: str) -> float:
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise ValueError(f"{name} has {value!r:.40}; expected a finite number of at least 0.")
    return float(value)
