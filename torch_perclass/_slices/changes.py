"""What changed in which slice, and whether all slices can ship."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .._comparison import judging
from .._comparison.change import Change
from .._comparison.comparison import Comparison
from .._comparison.floors import Floor
from .._comparison.gate import EMPTY, Check, Gate
from .._comparison.pair import changes
from .._comparison.protocol import Result
from .._comparison.report import UNDEFINED
from .._inputs.slices import Key
from .._scoring.names import Pick
from .._table.cells import first_few


class Tested(NamedTuple):
    """One name's change in all the data, under the key None, and in each slice."""

    pick: Pick
    changes: dict[Key | None, Change]
    class_names: Sequence[str]

    def where(self, aspect: str, sign: int = 1) -> list[Any]:
        """The slices, or pairs of slice and class, in which an attribute of `Change` has this sign.

        The largest come first.
        """
        keys = [key for key in self.changes if key is not None]
        if not keys:
            return []
        rows = [torch.as_tensor(getattr(self.changes[key], aspect), device="cpu") for key in keys]
        sizes = sign * torch.stack(rows).double()
        if sizes.ndim > 1:
            sizes = self.pick.of(sizes)
        places = (sizes > 0).nonzero()
        found = places[sizes[sizes > 0].argsort(descending=True, stable=True)].tolist()
        if sizes.ndim == 1:
            return [keys[at] for (at,) in found]
        return [(keys[at], self.class_names[position]) for at, position in found]

    def of_whole(self) -> list[float]:
        """The gains beyond chance on all the data."""
        gains = self.pick.of(self.changes[None].found).reshape(-1)
        return gains[gains != 0].tolist()


def tested(
    overall: Comparison, parts: Mapping[Key, Comparison], picks: Sequence[Pick] | None
) -> list[Tested]:
    """Each name is adjusted for the slices. Without names, the usual ones are adjusted together.

    Those are the numbers that decide, and each class unless these cover the classes already.
    """
    pairs, result = [part._pair for part in parts.values()], overall._pair.new
    usual = result._usual_numbers(deciding=True)
    if picks is None and usual[0].name.is_single:
        picks = [*usual, result._pick(result._compared)]
        found = changes(pairs, [pick.name for pick in picks])
    else:
        picks = picks or usual
        found = [changes(pairs, [pick.name])[0] for pick in picks]
    every = []
    for pick, own in zip(picks, found, strict=True):
        by_key = {None: overall._tested(pick.text)[1]} | dict(zip(parts, own, strict=True))
        every.append(Tested(pick, by_key, overall.class_names))
    return every


def doubts(tested: Tested, sign: int) -> list[str]:
    """Why a list of what got better (1) or worse (-1) may be too short."""
    word, text, found = "better" if sign > 0 else "worse", tested.pick.text, []
    if undecided := tested.where("undecided", sign):
        found.append(
            f"The {text} may have got {word} in {_quoted(undecided)}, but too few "
            f"{tested.changes[None].noun}s differ to tell among these slices, so it is not in this "
            "list. Merge small slices, or test on more data. To decide whether to ship, use gate()."
        )
    if sign < 0 and (losses := tested.where("untested_losses")):
        found.append(f"The {text} in {_quoted(losses)} {UNDEFINED}")
    if misleading := tested.where("is_misleading"):
        found.append(
            f"In {_quoted(misleading)}, the change in {text} comes mostly from classes or groups "
            "that only one model's average covers, so it is not in this list. Test a micro average "
            "instead."
        )
    if not tested.where("found", sign) and any(sign * gain > 0 for gain in tested.of_whole()):
        found.append(
            f"On all the data, the {text} got {word} beyond chance, although no single slice shows "
            "that. See .overall."
        )
    return found


def _quoted(keys: list[Any]) -> str:
    return ", ".join(first_few(list(map(repr, keys))))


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
