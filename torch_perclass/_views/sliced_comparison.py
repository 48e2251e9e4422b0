"""The slices of a comparison, whose tests are adjusted for the number of slices too."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch

from .._scoring.names import Name
from .._uncertainty.exact import Discordant
from .._uncertainty.grouped import Test
from .._uncertainty.holm import holm_over_families
from .._uncertainty.pairs import exact_test
from .columns import Column, deciding_columns
from .comparison import Paired
from .gate import Check, Findings, judge, judge_by
from .scores import ScoresView
from .slices import Cell, Key, Row, Sliced
from .view import Resolved

# A permutation test gets so many draws that its smallest p-value is this share of Holm's first cut.
_FLOOR_OF_CUT = 1 / 5
_EMPTY = ("empty", "predicted")  # the gate's remarks on a class without samples


class Changes(NamedTuple):
    """Slices, or pairs of slice and class, with the largest change first."""

    worse: list[Any]  # beyond chance, like the next
    better: list[Any]
    maybe_worse: list[Any]  # too few units differ to tell, as in the next
    maybe_better: list[Any]
    untested: list[Any]  # the change is undefined
    untested_losses: list[Any]
    misleading: list[Any]  # a macro average that classes without samples have moved
    of_whole: list[float]  # the significant gains on all the data


class SlicedComparison(Sliced):
    """`pair` builds a slice's comparison anew, since its dense counts are too large to keep."""

    def __init__(self, overall: Paired, keys: list[Key], pair: Callable[[Key], Paired]) -> None:
        self.overall, self.whole, self.keys, self._pair = overall, overall.new.on_cpu, keys, pair
        self._tests: dict[Name, dict[Key, Test]] = {}
        self._known: dict[Key, dict[tuple[str, Name], Any]] = {key: {} for key in keys}
        self.looks = 1  # how many scores share the chance of a false alarm

    @cached_property
    def usual(self) -> dict[str, Resolved]:
        """What is tested without a name: the printed scores, and each class."""
        printed = deciding_columns(self.whole)
        found = {column.title: column.of(self.whole) for column in printed}
        if printed[0].name.is_single:
            found[self.whole.compared] = self.resolve(self.whole.compared)
        return found

    @cached_property
    def jointly(self) -> SlicedComparison:
        """These slices, with Bonferroni's adjustment for testing all of `usual`."""
        joint = copy.copy(self)
        # Sensitivity and specificity are the two classes' recalls, whose test covers both already.
        joint.looks = len({each.name.is_single for each in self.usual.values()})
        return joint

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
        if texts is None:
            return deciding_columns(self.whole)
        for text in texts:
            self.resolve(text)
        return super().columns(texts)

    # Tests

    def test(self, key: Key, name: Name) -> Test:
        if name not in self._tests:
            adjust = self._by_holm if self.overall.discordant(name) is None else self._by_step_down
            self._tests[name] = dict(zip(self.keys, adjust(name), strict=True))
        test = self._tests[name][key]
        p, best_p, floor = (
            (self.looks * x).clamp(max=1) for x in (test.p, test.best_p, test.floor)
        )
        return test._replace(p=p, best_p=best_p, floor=floor)

    def _by_step_down(self, name: Name) -> Iterator[Test]:
        """One discrete step-down over all slices and classes."""
        counts = [self._alone(key).discordant(name) for key in self.keys]
        exact = [each for each in counts if each is not None]  # all are, if the whole is
        joined = Discordant(*map(torch.stack, zip(*exact, strict=True)))
        return map(Test._make, zip(*exact_test(joined), strict=True))

    def _by_holm(self, name: Name) -> Iterator[Test]:
        """Each slice's own test covers its classes, and Holm's method covers the slices."""
        tests = [self._own_test(self._alone(key), name) for key in self.keys]
        own = Test(*map(torch.stack, zip(*tests, strict=True)))
        p, factor = holm_over_families(own.p)
        tested = int((~own.p.isnan()).reshape(len(tests), -1).any(1).sum())
        best_p = (own.best_p * tested).clamp(max=1).fmin(p)
        return map(Test, p, best_p, own.groups, own.floor * factor, own.one_way)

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
            return Cell(change, low, high, is_flagged=bool(pick(paired.found(name))))

        groups = paired.num_units if self.has_groups else None
        cells, classes = list(map(cell, shown)), int(paired.support.count_nonzero())
        return Row(key, int(paired.new.num_samples or 0), groups, cells, classes)

    def changes(self, resolved: Resolved) -> Changes:
        name, names = resolved.name, self.whole.classes.names
        sizes: dict[str, dict[Any, float]] = {field: {} for field in Changes._fields[:-1]}
        for key in self.keys:
            paired = self.paired(key)
            found, undecided = paired.found(name), paired.undecided(name)
            by_field = {
                "worse": -found,
                "better": found,
                "maybe_worse": -undecided,
                "maybe_better": undecided,
                "untested": paired.untested(name),
                "untested_losses": paired.untested_losses(name),
                "misleading": torch.full_like(found, paired.is_misleading(name)),
            }
            for field, values in by_field.items():
                for at, size in enumerate(resolved.pick(values).reshape(-1).tolist()):
                    if size > 0:
                        sizes[field][key if resolved.is_single else (key, names[at])] = size
        lists = {
            field: sorted(each, key=each.__getitem__, reverse=True) for field, each in sizes.items()
        }
        of_whole = resolved.pick(self.overall.found(name)).reshape(-1)
        return Changes(**lists, of_whole=of_whole[of_whole != 0].tolist())

    def gate(self, text: str | None, tolerance: Any) -> Findings:
        """Every slice must pass, so the bounds need no adjustment. A failure needs one."""
        resolved, checks = self.resolve(text or self.whole.compared), []
        overall = judge(self.overall, resolved, text, tolerance)
        for key in self.keys:
            own = judge(self.paired(key), resolved, text, tolerance).checks
            if not resolved.is_single:
                own = self._without_samples(key, own, overall.checks, tolerance)
            checks += [_in_slice(check, key, resolved.is_single) for check in own]
        return overall._replace(checks=checks)

    def _without_samples(
        self, key: Key, own: list[Check], overall: list[Check], tolerance: Any
    ) -> list[Check]:
        """All that can go wrong with a class that only other slices have is false alarms."""
        absent = [
            at
            for at, (here, anywhere) in enumerate(zip(own, overall, strict=True))
            if here.remark in _EMPTY and anywhere.remark not in _EMPTY
        ]
        if not absent:
            return own
        checks = list(own)
        if "specificity" in self.whole.catalogue:
            by_specificity = judge_by(self.paired(key), "specificity", tolerance)
            for at in absent:
                checks[at] = by_specificity[at]
        elif len(absent) < len(own):
            for at in absent:
                if own[at].remark == "empty":  # and so it is predicted no more often
                    checks[at] = own[at]._replace(verdict="skipped", remark=None)
        return checks


def _in_slice(check: Check, key: Key, is_single: bool) -> Check:
    names = {"slice": key} if isinstance(key, str) else {"column": key[0], "slice": key[1]}
    label = ": ".join(names.values())
    if is_single:
        return check._replace(key=key, label=label, names=dict(names))
    label = f"{label} (class {check.label})"
    return check._replace(key=(key, check.key), label=label, names={**names, "class": check.label})


class _AmongSlices(Paired):
    """One slice's comparison. Its flags, intervals and doubts all follow from `test`."""

    def __init__(self, alone: Paired, slices: SlicedComparison, key: Key) -> None:
        vars(self).update(vars(alone))  # a shallow copy, since building it again would be slow
        self._slices, self._key = slices, key

    def test(self, name: Name) -> Test:
        self.check_testable(name)
        return self._slices.test(self._key, name)

    @property
    def units_needed(self) -> int:
        return math.ceil(1 - math.log2(self.alpha / len(self._slices.keys)))
