"""The report of a result with scores: a table of its classes, and on request of its groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from torch import Tensor

from .._scoring.names import Name, Pick
from .._table.cells import Cell, Number, count, labels, labels_of, listing, title_of, titled
from .._table.table import OVERALL, Note, Request, Section, Table
from . import ranking

if TYPE_CHECKING:
    from .scored import Scored


@dataclass(frozen=True)
class Report:
    """The arguments of `report`, parsed. The results are on the CPU."""

    result: Scored
    request: Request
    columns: list[Name]
    numbers: Sequence[Pick] = ()  # the names of one number, which only a table of groups can show
    sort_by: Name | None = None
    in_class_order: bool = False  # the user asked for that, in place of a score to sort by
    sort_groups_by: Pick | None = None
    resample: str | None = None
    baseline: Scored | None = None

    @staticmethod
    def of(
        result: Scored,
        request: Request,
        texts: list[str],
        sort_by: str | None = None,
        resample: str | None = None,
        baseline: Scored | None = None,
    ) -> Report:
        """A table also shows what it is sorted by."""

        def split(texts: list[str]) -> tuple[list[Name], list[Pick]]:
            grouped = texts if result._has_groups else []
            singles = [text for text in grouped if not result._scoped(text)[2].is_per_class]
            names = [result._catalogue.per_class(text) for text in texts if text not in singles]
            return names, list(map(result._pick_one, singles))

        if resample is not None:
            result._independent(resample)  # for its checks
        by, groups_by = split([] if sort_by in (None, "class") else [str(sort_by)])
        names, numbers = split(texts)
        names += [name for name in by if not any(map(name.is_alias_of, names))]
        numbers += [pick for pick in groups_by if not any(map(pick.is_alias_of, numbers))]
        first, first_number = next(iter(by), None), next(iter(groups_by), None)
        order = first, sort_by == "class", first_number
        return Report(result, request, names, numbers, *order, resample, baseline)

    def tables(self, by_group: bool) -> list[Table]:
        result = self.result
        if self.numbers and not by_group:
            raise ValueError(
                f"{self.numbers[0].text!r} is a single number; expected one with a value per "
                "class. With by_group=True, a report shows it for each group."
            )
        if not self.columns:
            notes = self._on_intervals([pick.name for pick in self.numbers])
            return [replace(self._groups(), notes=notes)]
        classes = self._classes()
        if not by_group:
            return [classes]
        # An average over the classes would not do for a group: one that lacks most classes has a
        # low macro recall, however right the model is.
        rows = int(result._grouped.filled.sum()) * len(result._classes.indices)
        if result._averages and rows > self.request.limit(rows):
            return [classes, self._groups()]
        classes = replace(classes, sections=[*classes.sections, self._classes_of_groups()])
        return [classes, self._groups()] if self.numbers else [classes]

    @property
    def _bare(self) -> Report:
        """Without intervals."""
        return replace(self, request=self.request._replace(level=None))

    def cells(self, names: Sequence[Name]) -> dict[Name, list[Number]]:
        """Each name's values, with their intervals and their changes."""
        found = self.result._numbers(names, self.request.level, self.resample)
        for name in names:
            if self.baseline is not None and name.score.kind in ("per_class", "overall"):
                changes = (self.result._value(name) - self.baseline._value(name)).reshape(-1)
                both = zip(found[name], changes.tolist(), strict=True)
                found[name] = [number._replace(change=change) for number, change in both]
        return found

    def listing(self, title: str, flags: Tensor) -> Note:
        """A note that names some classes."""
        positions = (flags & self.result._enters_averages()).nonzero()[:, 0].tolist()
        return title, listing(self.result._classes, positions, self.request.room)

    def usual_order(self) -> Name | None:
        """The column that ranks the classes by default: the headline, or else the first."""
        ranked = [name for name in self.columns if name.score.kind != "setting"]
        headline = filter(self.result._catalogue.parse(self.result._headline).is_alias_of, ranked)
        return next(iter([*headline, *_scores(ranked), *ranked]), None)

    def _on_intervals(self, names: Sequence[Name]) -> list[Note]:
        result = self.result
        is_notable = result._has_groups or result._independent(self.resample) != "samples"
        shown = self.request.level and is_notable
        return [("Intervals", result._resampled(names, self.resample))] if shown else []

    # The classes

    def _classes(self) -> Table:
        """Only the classes shown get their intervals worked out."""
        result, (positions, omitted) = self.result, self._choose_classes()
        baseline = self.baseline and self.baseline._at(positions)
        shown = replace(self, result=result._at(positions), baseline=baseline)
        names = labels_of(result._classes, shown.result._classes.indices)
        rows = [[name, *row] for name, row in zip(names, shown._rows(), strict=True)]

        scores, kinds = _scores(self.columns), result._averages
        notes = self._on_intervals(self.columns)
        bounded = self
        macro = (name.averaged("macro") for name in scores if name.has_interval and kinds)
        if self.request.level and not all(result._has_interval(x, self.resample) for x in macro):
            bounded = self._bare
            notes.append(("Averages have no intervals", [result._advice_on_averages]))
        found = bounded.cells([name.averaged(kind) for kind in kinds for name in scores])
        averages: list[list[Cell]] = []
        for kind in kinds if scores else ():
            cells = (found[x.averaged(kind)][0] if x in scores else None for x in self.columns)
            averages.append([f"{kind} avg", *cells])
        header = [titled("class", result._remark), *map(str, self.columns)]
        sections = [Section(rows, omitted), Section(averages, is_total=True)]
        table = result._add_words(self, Table(header, sections, digits=self.request.digits))
        if self.baseline is not None:
            advice = ["scores.compare(baseline) tests them"]
            advice += ["which overlapping intervals cannot"] if self.request.level else []
            if not result._is_paired_with(self.baseline):
                advice = ["not tested", "so they may be due to chance"]
            notes[:0] = [result._note_on_baseline(self.baseline), ("Changes", advice)]
        return replace(table, notes=[*table.notes, *notes])

    def _rows(self) -> list[tuple[Any, ...]]:
        found = self.cells(self.columns)
        return list(zip(*(found[name] for name in self.columns), strict=True))

    def _choose_classes(self) -> tuple[list[int], str]:
        """The positions of the classes to show, and a line on those left out."""
        limit = self.request.limit(total := len(self.result._classes.indices))
        by, always_sorts = self.sort_by, self.result._always_sorted
        if by is None and (total > limit or always_sorts) and not self.in_class_order:
            by = self.usual_order()
        if by is None:
            order, rule = list(range(min(limit, total))), f"the first {limit}"
        else:
            order, rule = ranking.most_troubled(self.result, by, limit, self.baseline)
            rule = f"the {limit} worst {rule}"
        omitted = f"... {total - limit:,} more of {total:,} classes; these are {rule}"
        return order, omitted if total > limit else ""

    # The groups

    def _within(self, index: int) -> Report:
        """That of one group, whose interval over groups would only be the whole range."""
        baseline, result = self.baseline, self.result
        is_paired = baseline and baseline._has_groups and baseline._groups == result._groups
        own = baseline._group(index) if baseline is not None and is_paired else None
        report = self if self.resample == "samples" else self._bare
        columns = [name.pooled for name in self.columns]
        return replace(report, result=result._group(index), columns=columns, baseline=own)

    def _classes_of_groups(self) -> Section:
        result, by = self.result, self.sort_by or self.usual_order()
        if by is None or by.score.kind == "setting":
            by = result._catalogue.parse(result._headline)
        order, classes = ranking.worst_groups(result, by), result._classes
        size = len(classes.indices)
        limit = max(1, self.request.limit(len(order) * size) // size)
        shown, omitted = _choose(order, limit, str(by), keep_order=self.sort_by is None)
        room = self.request.room and self.request.room // 2
        rows: list[list[Cell]] = []
        names = labels(classes, classes.indices, room)
        for index, group in zip(shown, labels(result._groups, shown, room), strict=True):
            for name, row in zip(names, self._within(index)._rows(), strict=True):
                # A threshold is shown once, since all groups share it.
                rows.append([f"{group}: {name}", *(None if x.style == "exact" else x for x in row)])
        return Section(rows, omitted)

    def _groups(self) -> Table:
        """A row for each group, with the single numbers that were asked for, or the usual ones."""
        result, room, by = self.result, self.request.room, self.sort_groups_by
        picks, per_class = list(self.numbers or result._usual_numbers()), None
        if by is None and result._averages and (per_class := self.sort_by) in _scores(self.columns):
            by = result._pick(str(ranking.usual_average(result, per_class)))
            picks += [] if any(map(by.is_alias_of, picks)) else [by]
        if by is None and per_class is not None:  # a count
            order, rule = ranking.worst_groups(result, per_class), str(per_class)
        else:
            first = by or picks[0]
            values = first.of(result._by_group(first.name))
            order = ranking.by_value(result, first.name.sign * values)
            rule = title_of(first, result._classes, room)
        keep_order = by is None and per_class is None
        shown, omitted = _choose(order, self.request.limit(len(order)), rule, keep_order)

        pooled = [pick._replace(name=pick.name.pooled) for pick in picks]
        names = labels(result._groups, shown, room)
        rows = [
            self._within(index)._row(name, pooled) for index, name in zip(shown, names, strict=True)
        ]
        header = ["group", "tokens" if result._options.task.sentences else "samples"]
        header += [title_of(pick, result._classes, room) for pick in picks]
        sections = [Section(rows, omitted), Section([self._row(OVERALL, picks)], is_total=True)]
        return Table(header, sections, digits=self.request.digits)

    def _row(self, title: str, picks: Sequence[Pick]) -> list[Cell]:
        row: list[Cell] = [title, count(int(self.result._num_samples or 0))]
        for pick in picks:
            report = self if self.result._has_interval(pick.name, self.resample) else self._bare
            row.append(report.cells([pick.name])[pick.name][pick.position or 0])
        return row


def _scores(names: Sequence[Name]) -> list[Name]:
    return [name for name in names if name.score.kind == "per_class"]


def _choose(order: list[int], limit: int, by: str, keep_order: bool) -> tuple[list[int], str]:
    """The groups to show, and a line on those left out."""
    if (total := len(order)) <= limit:
        return sorted(order) if keep_order else order, ""
    omitted = f"... {total - limit:,} more of {total:,} groups; these are the {limit} worst by {by}"
    return order[:limit], omitted
