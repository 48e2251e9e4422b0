"""The slices of a comparison, whose tests are adjusted for the number of slices too."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._scoring.names import Name
from .._uncertainty.exact import Discordant
from .._uncertainty.grouped import Test
from .._uncertainty.holm import holm_over_families
from .._uncertainty.pairs import exact_test
from .columns import Column, usual_columns
from .comparison import Paired
from .gate import Check, Findings, judge
from .scores import ScoresView
from .slices import Cell, Key, Row, Sliced
from .view import Resolved

# A permutation test gets so many draws that its smallest p-value is this share of Holm's first cut.
_FLOOR_OF_CUT = 1 / 5


class SlicedComparison(Sliced):
    """`pair` builds a slice's comparison anew, since its dense counts are too large to keep."""

    def __init__(self, overall: Paired, keys: list[Key], pair: Callable[[Key], Paired]) -> None:
        self.overall, self.whole, self.keys, self._pair = overall, overall.new.on_cpu, keys, pair
        self._tests: dict[Name, dict[Key, Test]] = {}
        self._known: dict[Key, dict[tuple[str, Name], Any]] = {key: {} for key in keys}

    @property
    def has_groups(self) -> bool:
        return self.overall.noun == "group"

    def paired(self, key: Key | None) -> Paired:
        """A slice's comparison with the adjusted tests. That of the whole is as it was."""
        return self.overall if key is None else _AmongSlices(self._alone(key), self, key)

    def _alone(self, key: Key) -> Paired:
        paired = self._pair(key)
        paired._known = self._known[key]  # noqa: SLF001 (those values are small enough to keep)
        return paired

    def resolve(self, text: str) -> Resolved:
        resolved = self.overall.resolve(text)
        if resolved.scope:
            raise ValueError(f"{text!r} names one group; expected a score that every slice has.")
        self.overall.check_testable(resolved.name)
        self.overall.warn_if_far_off(resolved.name)
        return resolved

    def columns(self, texts: Sequence[str] | None) -> list[Column]:
        """By default as few as will do, since each has its own chance of a false alarm."""
        view = self.whole
        if texts is None:
            usual = usual_columns(view)
            is_overall = usual[0].name.score.kind == "overall"
            if not is_overall:
                return usual
            # Accuracy covers every class, so after a selection it would bring the others back in.
            texts = [usual[0].title if view.selection is None else "micro/f1"]
        for text in texts:
            self.resolve(text)
        return super().columns(texts)

    # Tests

    def tests(self, name: Name) -> dict[Key, Test]:
        if name not in self._tests:
            adjust = self._by_holm if self.overall.discordant(name) is None else self._by_step_down
            self._tests[name] = dict(zip(self.keys, adjust(name), strict=True))
        return self._tests[name]

    def _by_step_down(self, name: Name) -> Iterator[Test]:
        """One discrete step-down over all slices and classes."""
        counts = [self._alone(key).discordant(name) for key in self.keys]
        joined = Discordant(*map(torch.stack, zip(*filter(None, counts), strict=True)))
        return map(Test._make, zip(*exact_test(joined), strict=True))

    def _by_holm(self, name: Name) -> Iterator[Test]:
        """Each slice's own test covers its classes, and Holm's method covers the slices."""
        tests = [self._own_test(self._alone(key), name) for key in self.keys]
        own = Test(*map(torch.stack, zip(*tests, strict=True)))
        p, factor = holm_over_families(own.p)
        tested = int((~own.p.isnan()).reshape(len(tests), -1).any(1).sum())
        best_p = (own.best_p * tested).clamp(max=1).fmin(p)
        return map(Test, p, best_p, own.groups, own.floor * factor)

    def _own_test(self, paired: Paired, name: Name) -> Test:
        """A slice that could be significant gets draws enough for that after the adjustment."""
        test, resampling = paired.test(name), paired.resampling
        draws = math.ceil(len(self.keys) / (paired.alpha * _FLOOR_OF_CUT))
        is_drawn = isinstance(paired.new, ScoresView) and bool((test.floor > 0).any())
        if is_drawn and draws > resampling.draws and (test.p <= paired.alpha).any():
            more = resampling._replace(draws=draws)
            test = Paired(paired.new, paired.old, more, paired.pairing).test(name)
        return test._replace(p=test.p.masked_fill(paired.change(name).isnan(), math.nan))

    # Reading

    def row(self, key: Key | None, shown: Sequence[Column], level: float | None) -> Row:
        return self.row_of(self.paired(key), key, shown, level)

    def row_of(
        self, paired: Paired, key: Key | None, shown: Sequence[Column], level: float | None
    ) -> Row:
        """Each cell is a change. With any `level`, it has its interval at the comparison's own."""

        def cell(column: Column) -> Cell:
            name, pick = column.name, column.of(paired.new).pick
            change = pick(paired.change(name)).item()
            if level is None or math.isnan(change):
                return Cell(change, is_defined=not math.isnan(change))
            low, high = (pick(bound).item() for bound in paired.interval(name))
            return Cell(change, low, high, is_flagged=bool(pick(paired.direction(name))))

        groups = paired.num_units if self.has_groups else None
        return Row(key, int(paired.new.num_samples or 0), groups, list(map(cell, shown)))

    def listing(self, resolved: Resolved, *finders: Callable[[Paired], Tensor]) -> list[list[Any]]:
        """For each function: the slices, or pairs of slice and class, where it is above 0.

        The largest values come first.
        """
        found: list[dict[Any, float]] = [{} for _ in finders]
        names = self.whole.classes.names
        for key in self.keys:
            paired = self.paired(key)
            for sizes, find in zip(found, finders, strict=True):
                values = resolved.pick(find(paired)).double().reshape(-1)
                for at in (values > 0).nonzero()[:, 0].tolist():
                    sizes[key if resolved.is_single else (key, names[at])] = values[at].item()
        return [sorted(sizes, key=sizes.__getitem__, reverse=True) for sizes in found]

    def changed(self, resolved: Resolved, sign: int) -> list[list[Any]]:
        """What got better (1) or worse (-1), what may have, and the losses that have no test."""
        name = resolved.name
        return self.listing(
            resolved,
            lambda paired: sign * paired.direction(name),
            lambda paired: sign * paired.undecided(name),
            lambda paired: paired.untested_losses(name),
        )

    def gate(self, text: str, tolerance: Any) -> Findings:
        """Every slice must pass, so the bounds need no adjustment. A failure needs one."""
        resolved, checks = self.resolve(text), []
        for key in self.keys:
            own = judge(self.paired(key), resolved, text, tolerance).checks
            if all(check.verdict == "skipped" for check in own):  # as for a gate with no samples
                own = [check._replace(verdict="undecided") for check in own]
            checks += [_in_slice(check, key, resolved.is_single) for check in own]
        return judge(self.overall, resolved, text, tolerance)._replace(checks=checks)


def _in_slice(check: Check, key: Key, is_single: bool) -> Check:
    names = {"slice": key} if isinstance(key, str) else {"column": key[0], "slice": key[1]}
    if not is_single:
        names["class"] = check.label
    listed_as = key if is_single else (key, check.key)
    return check._replace(key=listed_as, label=": ".join(names.values()), names=dict(names))


class _AmongSlices(Paired):
    """One slice's comparison. Its flags, intervals and doubts all follow from `test`."""

    def __init__(self, alone: Paired, slices: SlicedComparison, key: Key) -> None:
        vars(self).update(vars(alone))
        self._slices, self._key = slices, key

    def test(self, name: Name) -> Test:
        self.check_testable(name)
        return self._slices.tests(name)[self._key]

    @property
    def units_needed(self) -> int:
        return math.ceil(1 - math.log2(self.alpha / len(self._slices.keys)))
