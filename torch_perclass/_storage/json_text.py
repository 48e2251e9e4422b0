"""A result as JSON.

The JSON is strict, so it contains no NaN. Indentation, the order of keys and a byte order mark make
no difference. Integers above 2**53 are written as strings. The keys are:

    format         "torch_perclass.Scores", "torch_perclass.Curves" or "torch_perclass.Samples"
    version        that of a `Format` in formats.py
    options        the metric's options, with a `zero_division` of NaN as "nan"
    selection      the indices of the classes that are shown, or null for all
    by_exclusion   true if `exclude` made the selection, and else absent
    groups         an object for each group, or one object if there are no groups
    without_group  the tallies of the ignored and invalid samples that had no valid group

Each object in `groups` has `tallies`, which say how many samples were counted, ignored or invalid,
and end with the marks of _schema/layout.py. Its other keys are the parts of the counts, as nested
lists. They depend on the result:

- Scores with a confusion matrix have `matrix`.
- Scores without it have `tp`, `fn` and `fp`. With weights they also have `mistakes`, the unweighted
  sum of false positives and false negatives.
- Multilabel scores have `matrix` and `wrong_and_right_rows`.
- Scores of entities have `matrix`, with two more rows and columns than there are types. They also
  have `tokens`, the number of tokens counted, and `malformed`, the number of runs of tags in the
  target that a strict scheme dropped.
- Curves have `histograms`, shaped (classes, 2, bins). On the middle axis, the class's own samples
  come second. The binary task has one class here. The multiclass task adds `top`, shaped (2, bins),
  for the highest score where it is wrong and where it is right.
- Samples have `records`, with one integer per sample, and `rows`, the number of valid rows
  including repeats. A record of 0 means that the sample was not seen, and one from 1 to 11 is the
  position of the tally that says why it was left out. In any other record, the low 31 bits are
  T + true * classes + predicted, where T is the format's number of tallies. The bits above them are
  those of the margin as a float32, which is NaN for a predicted label.

A compact file has `"compact": true` and leaves out whatever is zero. Each of its parts is
`{"index": [...], "count": [...]}`, with flat indices in row-major order.

A file is refused if it claims more than 8 GiB of counts, or more than `_shortest_text` allows for
its length. `dump` pads a huge, nearly empty result with spaces so that it opens.
"""

from __future__ import annotations

import json
import math
import re
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._counting.kind import Kind
from .._counting.snapshot import Snapshot
from .._kinds import RESULT_NAMES
from .._kinds.matrix import Matrix
from .._schema.backend import CPU
from .._schema.checks import check_int
from .._schema.classes import Selection
from .._schema.layout import COUNTED, TALLY_NAMES, Layout, Sparse
from .._schema.stored_counts import MAX_TOTAL
from . import formats
from .formats import Format

_PREFIX = "torch_perclass."  # of "format", which goes on with the name of the result
_EXACT = 2**53  # JavaScript's tools round larger integers, so those are written as text
# The bytes of counts that any file may ask for, and those that each of its characters adds.
_FREE_MEMORY, _MEMORY_PER_CHARACTER = 2**28, 2**10


def dump(snapshot: Snapshot, selection: Selection | None, compact: bool) -> str:
    excluding = selection is not None and selection.by_exclusion
    format, options = formats.describe(snapshot.kind)
    *groups, last = _filled_groups(snapshot) if compact else _whole_groups(snapshot)
    document = {
        "format": _PREFIX + snapshot.kind.result_name,
        "version": format.version,
        **({"compact": True} if compact else {}),
        "options": options | {"ignore_index": _quote_large(options["ignore_index"])},
        "selection": selection and selection.indices,
        **({"by_exclusion": True} if excluding else {}),
        "groups": groups,
        "without_group": last.get("tallies", {}),
    }
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    return text.ljust(_shortest_text(format, snapshot.kind))


def _shortest_text(format: Format, kind: Kind) -> int:
    """How long a file must be, so that a tiny one cannot exhaust the memory of whoever prints it.

    A single confusion matrix is read from its filled cells. All other counts are first made dense.
    """
    if isinstance(kind, Matrix) and kind.layout.groups == 1:
        return 0
    return (8 * formats.stored_size(format, kind) - _FREE_MEMORY) // _MEMORY_PER_CHARACTER


def _whole_groups(snapshot: Snapshot) -> list[dict[str, Any]]:
    """An object for each group, and one for the tallies without a group."""
    counts = snapshot.to(CPU).counts
    tallies, _, without_group = snapshot.layout.split(counts)
    groups = [
        {"tallies": dict(zip(TALLY_NAMES, map(_write_tally, row), strict=True))}
        for row in [*tallies.tolist(), without_group.tolist()]
    ]
    for name, part in snapshot.layout.cells(counts).items():
        for group, cells in zip(groups, _write_cells(part), strict=False):
            group[name] = cells
    return groups


def _filled_groups(snapshot: Snapshot) -> list[dict[str, Any]]:
    """As `_whole_groups`, without what is zero."""
    groups: list[dict[str, Any]] = [{} for _ in range(snapshot.layout.groups + 1)]
    parts = snapshot.layout.by_part(snapshot.filled())
    for number, place, count in zip(*map(Tensor.tolist, parts.pop("tallies")), strict=True):
        groups[number].setdefault("tallies", {})[TALLY_NAMES[place]] = _write_tally(count)
    for name, (numbers, places, amounts) in parts.items():
        indices, counts = places.tolist(), _write_cells(amounts)
        starts = numbers.numpy().searchsorted(np.arange(len(groups) + 1)).tolist()
        for group, (start, end) in zip(groups, pairwise(starts), strict=True):
            if start < end:
                group[name] = {"index": indices[start:end], "count": counts[start:end]}
    return groups


def _write_tally(count: float) -> Any:
    return None if math.isnan(count) else _quote_large(int(count))


def _write_cells(cells: Tensor) -> Any:
    return _quote_large(cells.tolist()) if (cells > _EXACT).any() else cells.tolist()


def _quote_large(value: Any) -> Any:
    if isinstance(value, list):
        return [_quote_large(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) > _EXACT else value


def load(text: str | bytes, result_name: str) -> tuple[Snapshot, Selection | None]:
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
    found = document.get("format") if isinstance(document, dict) else None
    expected = _PREFIX + result_name
    if found != expected and str(found).removeprefix(_PREFIX) in RESULT_NAMES:
        raise ValueError(f"This JSON holds another kind of result. Read it with {found}.from_json.")
    if found != expected:
        raise ValueError(f'This JSON lacks "format": "{expected}"; expected what to_json() writes.')
    format = formats.find(document.get("version"))
    try:
        snapshot, selection = _read(document, format)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        problem = f"{error} is missing." if isinstance(error, KeyError) else error
        raise ValueError(f"This result is damaged; write the file again. {problem}") from None
    if len(text) < (shortest := _shortest_text(format, snapshot.kind)):
        raise ValueError(
            f"This JSON has {len(text):,} characters, but claims {snapshot.kind.describe_size()}, "
            f"which need {snapshot.layout.size >> 17:,} MiB. If you trust it and have the memory, "
            f"pad it with spaces: from_json(text.ljust({shortest}))."
        )
    return snapshot, selection


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has a key twice")
    return members


def _read(document: dict[str, Any], format: Format) -> tuple[Snapshot, Selection | None]:
    """Memory and time follow the numbers that are in the file, never the sizes that it claims."""
    stored, compact = document["options"], document.get("compact") is True
    if not any(isinstance(label, str) for label in stored.get("labels") or ()):
        stored = stored | {"ignore_index": _unquote(stored["ignore_index"])}
    kind = formats.read_kind(format, stored)
    layout = kind.layout
    if _PREFIX + kind.result_name != document["format"]:
        raise ValueError("Its options are those of another kind of result.")
    groups = _items(document["groups"], layout.groups, "groups")
    tallies = [group.get("tallies", {}) for group in groups] + [document["without_group"]]
    parts = [_read_tallies(tallies, format, layout, compact)]
    parts += [(_read_filled if compact else _read_whole)(groups, layout, n) for n in layout.shapes]
    slots, amounts = (torch.from_numpy(np.concatenate(side)) for side in zip(*parts, strict=True))

    selection = document["selection"]
    if selection is not None:
        first, last = kind.class_indices[0], kind.class_indices[-1]
        indices = tuple(check_int("selection", i, first, last) for i in selection)
        if not indices or len(set(indices)) < len(indices):
            raise ValueError("selection is empty or has a class twice.")
        selection = Selection(indices, document.get("by_exclusion") is True)
    snapshot = formats.upgrade_amounts(format, kind, Sparse(slots, amounts.to(layout.dtype)))
    return snapshot if compact else Snapshot(kind, snapshot.counts), selection


def _read_tallies(tallies: list[Any], format: Format, layout: Layout, compact: bool) -> Any:
    slots, counts = [], []
    places = dict(zip(format.tallies, formats.tally_places(format), strict=True))
    for group, named in enumerate(tallies):
        for name in named if compact else places:
            if (value := named[name]) == 0:
                continue
            unknown = value is None and places[name] == COUNTED and layout.weighted
            slots.append(layout.slot("tallies", group, places[name]))
            counts.append(math.nan if unknown else _count(value, name))
    return np.array(slots, np.int64), np.array(counts, _dtype(layout))


def _read_whole(groups: list[Any], layout: Layout, name: str) -> Any:
    shape, rows = layout.shapes[name], [group[name] for group in groups]
    for length in shape[:-1]:
        rows = [row for outer in rows for row in _items(outer, length, name)]
    # Counting zeros is far quicker than converting them, and a large matrix is mostly zeros.
    used = [i for i, row in enumerate(rows) if _items(row, shape[-1], name).count(0) < len(row)]
    counts = _numbers(list(chain.from_iterable(rows[i] for i in used)), layout, name)
    row, column = np.divmod(filled := np.flatnonzero(counts), shape[-1])
    group, index = np.divmod(np.array(used, np.int64)[row] * shape[-1] + column, math.prod(shape))
    return layout.slot(name, group, index), counts[filled]


def _read_filled(groups: list[Any], layout: Layout, name: str) -> Any:
    numbers, indices, counts = [], [], []
    for number, group in enumerate(groups):
        if name in group:
            indices += (index := group[name]["index"])
            counts += _items(group[name]["count"], len(index), name)
            numbers += [number] * len(index)
    last = math.prod(layout.shapes[name]) - 1
    if set(map(type, indices)) != {int} or not 0 <= min(indices) <= max(indices) <= last:
        indices = [check_int(name, index, 0, last) for index in indices]
    slots = layout.slot(name, np.array(numbers, np.int64), np.array(indices, np.int64))
    if not np.diff(np.sort(slots)).all():
        raise ValueError(f"{name} has a cell twice.")
    return slots, _numbers(counts, layout, name)


def _items(value: Any, length: int, name: str) -> list[Any]:
    if not isinstance(value, list) or len(value) != length:
        raise ValueError(f"{name} has {value!r:.40} in place of a list of {length}.")
    return value


def _dtype(layout: Layout) -> Any:
    return np.float64 if layout.weighted else np.int64


def _numbers(values: list[Any], layout: Layout, name: str) -> Any:
    kinds = set(map(type, values))
    if layout.weighted:
        if not kinds <= {int, float}:
            odd = next(value for value in values if type(value) not in (int, float))
            raise ValueError(f"{name} has {odd!r:.40}; expected a number.")
    elif kinds != {int} or not 0 <= min(values) <= max(values) < MAX_TOTAL:
        values = [_count(value, name) for value in values]
    return np.fromiter(values, _dtype(layout), len(values))


def _unquote(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch("-?[0-9]+", value) else value


def _count(value: Any, name: str) -> int:
    if type(value) is float and value.is_integer() and value <= _EXACT:
        value = int(value)
    if type(value := _unquote(value)) is not int or not 0 <= value < MAX_TOTAL:
        raise ValueError(f"{name} has {value!r:.40}; expected a whole number from 0 to 2**62.")
    return value
