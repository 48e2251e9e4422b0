"""Whether all slices can ship."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._comparison import judging
from .._comparison.comparison import Comparison
from .._comparison.floors import Floor
from .._comparison.gate import EMPTY, Check, Gate
from .._comparison.protocol import Result
from .._inputs.slices import Key
from .._scoring.names import Pick


def of_comparisons(
    overall: Comparison, parts: Mapping[Key, Comparison], name: str | None, tolerance: Any
) -> Gate:
    pick, whole = overall._pick(name), overall.gate(name, tolerance=tolerance)
    pairs = [part._pair for part in parts.values()]
    found = judging.judge(pairs, pick, name is not None, tolerance)

    # All that can go wrong with a class that only other slices have is false alarms.
    absent = _absent(pick, whole._checks, found)
    lacking = [number for number, own in enumerate(absent) if own]
    if "specificity" in overall._new._catalogue:
        others, untested = [pairs[number] for number in lacking], len(pairs) - len(lacking)
        instead = judging.judge(others, overall._pick("specificity"), True, tolerance, untested)
        for number, checks in zip(lacking, instead, strict=True):
            for at in absent[number]:
                found[number][at] = checks[at]._replace(score="specificity")
    else:
        _skip(found, absent)
    return _of_slices(whole, dict(zip(parts, found, strict=True)), pick.is_single)


def of_results(floor: Floor, overall: Result, parts: Mapping[Key, Result]) -> Gate:
    [whole], found = floor.judge([overall]), floor.judge(list(parts.values()))
    _skip(found, _absent(floor.pick, whole, found))
    return _of_slices(
        floor.gate(overall, whole), dict(zip(parts, found, strict=True)), floor.pick.is_single
    )


def _absent(pick: Pick, whole: list[Check], found: list[list[Check]]) -> list[list[int]]:
    """For each slice, the positions of the classes that only other slices have."""
    occurs = [not pick.is_single and check.remark not in EMPTY for check in whole]
    return [[at for at, x in enumerate(own) if x.remark in EMPTY and occurs[at]] for own in found]


def _skip(found: list[list[Check]], absent: list[list[int]]) -> None:
    for own, positions in zip(found, absent, strict=True):
        for at in positions if len(positions) < len(own) else ():
            if own[at].remark == "empty":  # and so it is predicted no more often
                own[at] = own[at]._replace(verdict="skipped", remark=None)


def _of_slices(whole: Gate, checks: Mapping[Key, list[Check]], is_single: bool) -> Gate:
    every = [_in_slice(check, key, is_single) for key, own in checks.items() for check in own]
    return Gate(**whole._fields(checks=every))


def _in_slice(check: Check, key: Key, is_single: bool) -> Check:
    names = {"slice": key} if isinstance(key, str) else {"column": key[0], "slice": key[1]}
    label = ": ".join(names.values())
    if is_single:
        return check._replace(key=key, label=label, names=dict(names))
    label = f"{label} (class {check.label})"
    return check._replace(key=(key, check.key), label=label, names={**names, "class": check.label})
