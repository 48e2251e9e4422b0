"""Scores by name, with their intervals, and the reports and rows that they give."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar, Literal, TypeVar

from torch import Tensor

from .._counting.snapshot import Snapshot
from .._schema.backend import to_float
from .._schema.checks import check_choice, check_level, level_of, listed
from .._schema.classes import Classes
from .._schema.counts import Counts
from .._schema.layout import POOLED_ROWS, SINGLE_GROUPS, Cells
from .._scoring.formulas import Score
from .._scoring.names import CATALOGUE, GROUP, WORST, Catalogue, Name, Pick
from .._statistics.distributions import Bounds
from .._statistics.sets import MOST_CURVES_WITH_ROWS, Estimate, Resampled, Sets, estimate
from .._statistics.units import Units, with_groups
from .._table.cells import Number
from .._table.table import Format, Note, Request, Table
from . import export
from .report import Report
from .result import Counted

S = TypeVar("S", bound="Scored")
_UNITS = "samples", "groups"
Resample = Literal["samples", "groups"] | None


class Scored(Counted):
    """A score is worked out where the counts are, without a wait. All else is read on the CPU."""

    _headline: ClassVar[str]  # the per-class score that ranks the classes unless another is named
    _digits: ClassVar[int] = 3
    _always_sorted: ClassVar[bool] = False  # in a report, even if all classes fit

    # What each kind of result says of itself

    @property
    @abstractmethod
    def _catalogue(self) -> Catalogue: ...

    @property
    @abstractmethod
    def _usual_columns(self) -> list[str]: ...

    @property
    def _averages(self) -> list[str]:
        """The averages that add something to the classes' own values."""
        return []

    @abstractmethod
    def _pooled_value(self, name: Name) -> Tensor:
        """The score of all groups' samples together."""

    @property
    @abstractmethod
    def _grouped(self) -> Sets:
        """The dense counts of each group, on the result's device."""

    @abstractmethod
    def _over_units(self, apart: bool) -> Sets:
        """The groups or the rows as sets. With `apart`, none may share a set."""

    @abstractmethod
    def _over_samples(self) -> Resampled:
        """The pooled counts, as those of independent samples."""

    @abstractmethod
    def _lacks_interval(self, name: Name) -> str:
        """Why the pooled counts of independent samples give a name no interval, or else ""."""

    @property
    def _advice_on_averages(self) -> str:
        """How the averages in a report could get intervals."""
        return "leave out resample" if self._has_groups or self._rows else "count with groups"

    @abstractmethod
    def _add_words(self, report: Report, table: Table) -> Table:
        """The table of classes with what else the report should say."""

    def _warn_if_far_off(self, picks: Sequence[Pick]) -> None:
        """Warn once if a value that is being read may be far off, and that costs no wait."""

    def _binning_error(self, name: Name) -> Tensor | None:
        """How far bins may have moved a value."""
        return None

    def _range_in_doubt(self, name: Name) -> Bounds | None:
        """Where a value may be far off, the range that the true one lies in, and else NaN."""
        return None

    def _unfilled(self, name: Name) -> Tensor:
        """A score with NaN where it would only stand in for a 0/0."""
        return to_float(self._value(name))

    def _readable(self, name: Name) -> Tensor:
        """A value as a report prints it."""
        return self._value(name)

    # Names and their values

    def __getitem__(self, name: str) -> Tensor:
        """A score by name, such as "recall", "macro/f1", "worst/recall" or "recall/cat".

        Every key of `to_dict` is a name.
        Whatever follows a per-class score is a class, as in "recall/macro" or "recall/a/b". It may
        be spelled as in the keys, so "recall/B-PER" and "recall/B_PER" are the same.
        """
        result, _, pick = self._scoped(name)
        result._warn_if_far_off([pick])
        return pick.of(result._value(pick.name))

    def _scoped(self: S, text: str) -> tuple[S, tuple[str, ...], Pick]:
        """For a name like "group/night/macro/f1": that group, its part of a key, and the rest."""
        if not (text := str(text)).startswith(f"{GROUP}/"):
            return self, (), self._pick(text)
        if not (readings := self._catalogue.split_group(text)):
            self._catalogue.parse(text.split("/", 2)[-1])  # says what is wrong with the score
            return self, (), self._pick(text)
        groups = self._groups
        keys = export.keys_of(groups)
        known = (each for each in readings if each[0] in keys or each[0] in groups.names)
        group, rest = next(known, readings[0])
        result = self._group(index := export.find(groups, group))
        return result, (GROUP, keys[index]), result._pick(rest)

    def _pick(self, text: str) -> Pick:
        """What a name without a group means here, such as "recall/cat"."""
        plain, of_class = self._catalogue.split_class(text := str(text))
        name = self._catalogue.parse(plain)
        if name.is_group_mean and not self._has_groups:
            raise ValueError(
                f"{text!r} is a mean over groups, and there are none here. For a mean over images, "
                "pass group=range(len(target)) to evaluate. A metric also needs num_groups. "
                "Within one group, leave out 'group_mean/'."
            )
        position = None if of_class is None else export.find(self._classes, of_class)
        return Pick(text, name, position, self._is_scalar)

    def _pick_one(self, text: str) -> Pick:
        """The name of one number, for a table with a row for each slice or group."""
        if self._catalogue.split_group(str(text)):
            raise ValueError(
                f"{text!r} names one group; expected a score that every row of the table has."
            )
        pick = self._pick(text)
        if pick.is_per_class and len(self._classes.indices) > 1:
            examples = [f"{text}/{self.class_names[-1]}"]
            if pick.name.score.kind == "per_class":
                examples.append(str(pick.name.averaged("macro")))
            raise ValueError(
                f"{text!r} has a value for each class; expected the name of one number, such as "
                f"{' or '.join(map(repr, examples))}."
            )
        return pick._replace(position=0) if pick.is_per_class else pick

    def _usual_numbers(self, deciding: bool = False) -> list[Pick]:
        """Numbers that suit the task, and stay right in a part of the data that lacks classes.

        With `deciding`, only those by which parts are ranked and tested.
        """
        return [self._pick_one(self._headline)]

    def _value(self, name: Name) -> Tensor:
        """One value per class shown, or a single one."""
        if name.is_worst:
            return self._worst(name, self._unfilled(name.unaveraged))
        if not name.is_group_mean:
            return self._pooled_value(name)
        if name.averages_last:
            return self._grouped.over_classes(name.average, self._value(name.unaveraged))
        return to_float(self._by_group(name)).nanmean(0)

    def _worst(self, name: Name, values: Tensor) -> Tensor:
        """The worst of the classes' values on the last axis, or NaN if no class has one."""
        has_none = values.isnan() | ~self._enters_averages()
        worst = (name.sign * values).masked_fill(has_none, math.inf).amin(-1)
        return (name.sign * worst).masked_fill(has_none.all(-1), math.nan)

    def _plain(self, text: str) -> Tensor:
        """As `_value`, for a name that the code spells out, such as "support"."""
        return self._value(self._catalogue.parse(text))

    # Groups

    @property
    def _has_groups(self) -> bool:
        return self._options.num_groups is not None

    @property
    def _groups(self) -> Classes:
        self._check_has_groups()
        names = self._options.group_names
        return Classes(range(self._snapshot.layout.groups), names, labels=names, noun="group")

    def _check_has_groups(self) -> None:
        if not self._has_groups:
            raise ValueError(
                "This result has no groups. Pass group to evaluate or Samples.scores, or build the "
                "metric with num_groups and pass group to update."
            )

    @property
    def group_names(self) -> tuple[str, ...]:
        """The name of each group; without names, its index as text."""
        return self._groups.names

    def _group(self: S, index: int) -> S:
        counts = self._snapshot.layout.one_group(self._snapshot.counts, index)
        return self._with(snapshot=Snapshot(with_groups(self._snapshot.kind, None), counts))

    def by_group(self, name: str) -> Tensor:
        """A score in each group: (groups, classes), or (groups,) for one such as "macro/f1".

        >>> scores = PerClassMetrics(2, num_groups=2)([0, 1, 1], [0, 0, 1], group=[0, 0, 1])
        >>> scores.by_group("accuracy").tolist(), scores["group_mean/accuracy"].item()
        ([0.5, 1.0], 0.75)
        """
        _, scope, pick = self._scoped(name)
        export.check_no_group(scope, pick)
        values = pick.of(self._by_group(pick.name))
        self._warn_if_far_off([pick._replace(name=pick.name._replace(is_group_mean=True))])
        return values

    def _by_group(self, name: Name) -> Tensor:
        """A name's value in each group, on the first axis. One group is its own mean."""
        if name.average == WORST:
            return self._worst(name, self._grouped.unfilled(name.unaveraged.pooled))
        if name.is_group_mean:
            return self._grouped.where_defined(name.pooled)
        return self._grouped.by_set(name)

    def _cells_by_group(self) -> Cells:
        self._check_has_groups()
        return self._snapshot.layout.cells(self._snapshot.counts)

    # Intervals

    @cached_property
    def _units(self) -> Units:
        """The groups, or else the rows that were kept."""
        return Units.of_groups(self._snapshot) if self._rows is None else self._rows

    def _independent(self, resample: str | None) -> str | None:
        """What is independent: "groups" if there are any, and else "rows" or single "samples".

        None means that the counts pooled samples that belong together.
        """
        if resample is not None and check_choice("resample", resample, _UNITS) == "samples":
            return "samples"
        tallies = self._on_cpu._snapshot.tallies
        if self._has_groups or tallies[SINGLE_GROUPS] == 1:
            return "groups"
        if resample is not None:
            self._check_has_groups()
        if self._rows is not None and not self._rows.are_single_samples:
            return "rows"
        return None if tallies[POOLED_ROWS] or tallies[SINGLE_GROUPS] else "samples"

    def _source(self, name: Name, resample: str | None) -> tuple[str, str]:
        """What a name's interval resamples. If it has none, the second text says why."""
        unit = self._independent("groups" if name.is_group_mean else resample)
        if unit is None:
            return "", self._why_not_independent()
        lack = self._lacks_interval(name) if unit == "samples" else ""
        if unit == "samples" and self._options.use_weights:
            lack = (
                "Sums of weights do not tell how many samples lie behind them, so they give no "
                f"valid interval. {self._recipe_for_groups}"
            )
        if lack and self._rows is not None and self._rows.are_single_samples:
            return "rows", ""
        return unit, lack

    def _why_not_independent(self) -> str:
        if self._on_cpu._snapshot.tallies[SINGLE_GROUPS]:
            cause, fix = "This is a sum of several groups", "Take them with select_groups([...])"
        else:
            cause = "Each row held several samples, such as pixels or tokens"
            fix = (
                "Pass group to update, with a value for each image, sentence or patient, and build "
                "the metric with num_groups; or pass whole arrays to evaluate, whose rows a pickle "
                "keeps and JSON does not"
            )
        return (
            f"{cause}, and the counts do not tell which of them belong together. {fix}. Only if "
            "all samples are independent, pass resample='samples'."
        )

    @property
    def _recipe_for_groups(self) -> str:
        if self._has_groups or self._rows is not None:
            return "Leave out resample, so that the interval goes by the groups or rows."
        is_large = self._options.curves and self._options.num_classes > MOST_CURVES_WITH_ROWS
        arrays = "" if is_large else ", or pass whole arrays to evaluate"
        return (
            f"Count with a group for each patient, image or sentence{arrays}. Independent rows can "
            "be dealt into random groups: torch.randint(256, (len(data),)) has one for each, with "
            "num_groups=256."
        )

    def _sample_sizes(self, name: Name) -> Tensor:
        """How many unweighted samples, or how many groups, each class's score rests on."""
        if name.is_group_mean:
            return (~self._by_group(name).isnan()).sum(0).double()
        if not isinstance(name.score, Score):
            return self._plain("support").double()
        parse = CATALOGUE.parse  # the result's own would refuse the TN of entities
        return name.score.sample_size(
            Counts(*(self._value(parse(x)) for x in Counts._fields))
        ).double()

    def _has_interval(self, name: Name, resample: str | None) -> bool:
        return name.has_interval and not self._source(name, resample)[1]

    def _resampled(self, names: Sequence[Name], resample: str | None) -> list[str]:
        """Words for what the intervals take to be independent."""
        sources = {self._source(name, resample)[0] for name in names if name.has_interval}
        if sources == {"groups", "samples"}:
            return ["resampling samples", "but groups for group_mean"]
        if "rows" in sources and self._rows is not None:
            axis = ["along the first axis"] * (self._rows.noun == "row")
            return [f"resampling {self._rows.noun}s", *axis]
        if "groups" in sources:
            return ["resampling groups", *["but this is a single one"] * (not self._has_groups)]
        return ["resampling samples, not groups" if self._has_groups else "resampling samples"]

    def _estimates(
        self, names: Sequence[Name], level: float, resample: str | None
    ) -> list[Estimate]:
        """The one way to an interval, or to an error that says why there is none. On the CPU."""
        result, level = self._on_cpu, check_level(level)

        @cache
        def counts(source: str, apart: bool) -> Resampled | None:
            if source == "samples":
                return result._over_samples()
            if source == "groups" and not result._has_groups:  # it lies within a single one
                return None
            return sets if (sets := result._over_units(apart)).filled.sum() > 1 else None

        found = []
        for name in names:
            name.check_not_worst()
            if not name.has_interval:
                problem = "is a count" if name.score.kind == "count" else "has no interval"
                raise ValueError(
                    f"{name!r} {problem}; expected a score, such as {self._headline!r}."
                )
            source, lack = result._source(name, resample)
            if lack:
                raise ValueError(lack)
            value = to_float(result._value(name))
            own = estimate(counts(source, name.is_group_mean), name, value, level)
            found.append(own.taking_in(result._range_in_doubt(name)))
        return found

    def interval(
        self, name: str, level: float = 0.95, *, resample: Resample = None
    ) -> tuple[Tensor, Tensor]:
        """A confidence interval (low, high), each shaped like the score.

        Over independent samples, proportions and F1 get Wilson's interval. All other intervals
        follow from leaving out each group, row or sample in turn. An operating point takes its
        threshold as given, and not as chosen on these samples.

        >>> low, high = Scores.from_matrix([[30, 10], [0, 40]]).interval("accuracy")
        >>> f"{low:.2f} to {high:.2f}"
        '0.78 to 0.93'

        Args:
            name: A score, such as "recall", "macro/f1", "recall/cat" or "accuracy".
            level: The confidence, between 0 and 1.
            resample: What is independent. None is the groups if there are any, and else the rows.
                Pass "samples" if your groups are only sites or folds.

        Raises:
            ValueError: Where the counts cannot give a valid interval, as for weights, pixels or
                tokens that a metric counted without groups.
        """
        result, _, pick = self._scoped(name)
        [(_, low, high)] = result._estimates([pick.name], level, resample)
        result._on_cpu._warn_if_far_off([pick])
        return self._deliver(pick.of(low)), self._deliver(pick.of(high))

    def _numbers(
        self, names: Sequence[Name], level: float | None, resample: str | None = None
    ) -> dict[Name, list[Number]]:
        """The cells of a table, for each class or a single one. The result must be on the CPU."""
        bounded = [name for name in names if level and self._shows_interval(name, resample)]
        each = self._estimates(bounded, level or 0.95, resample)
        estimates = dict(zip(bounded, each, strict=True))
        found = {}
        for name in names:
            values = self._readable(name).reshape(-1).tolist()
            bounds = _spans(estimates[name][1:] if name in estimates else None, len(values))
            doubts = _spans(self._range_in_doubt(name), len(values))
            style: Any = {"count": "count", "setting": "exact"}.get(name.score.kind, "score")
            cells = zip(values, bounds, doubts, strict=True)
            found[name] = [Number(value, style, span, doubt=doubt) for value, span, doubt in cells]
        return found

    def _shows_interval(self, name: Name, resample: str | None) -> bool:
        """Tables show some names bare, such as counts. For the others, they refuse to."""
        return name.has_interval

    # Beside another result

    def _unlike(self, other: Scored) -> str:
        """The options in which the two differ that make their scores mean different things."""
        mine, theirs, found = self._options, other._options, []
        if mine.top_k != theirs.top_k:
            found.append(f"it is top-{theirs.top_k}, and these scores are top-{mine.top_k}")
        if len({(x.task.multilabel, x.task.sentences) for x in (mine, theirs)}) > 1:
            found.append(f"its task is {theirs.task.name}, and this one is {mine.task.name}")
        names = ("ignore_index", "threshold", "use_weights", "zero_division", "scheme")
        return "; ".join(filter(None, [*found, mine.differences(theirs, names)]))

    def _note_on_baseline(self, baseline: Scored) -> Note:
        return "The baseline was counted differently", list(filter(None, [self._unlike(baseline)]))

    def _is_paired_with(self, baseline: Any) -> bool:
        """Whether `compare` would take the baseline."""
        return False

    def _same_classes(self: S, baseline: S) -> S:
        """A baseline with the classes that this result shows."""
        mine = self._classes
        if self._selection is not None and set(baseline._classes.indices).issuperset(mine.indices):
            baseline = baseline._with(selection=self._selection)
        theirs = baseline._classes
        if theirs[:2] != mine[:2] and theirs.names != mine.names:
            raise ValueError(
                f"baseline has the classes {theirs.names!r:.60}; expected the same as here, "
                f"{mine.names!r:.60}. Give both the same labels or class_names."
            )
        return baseline

    # Reading

    def _columns(self, names: Iterable[str] | str | None) -> list[str]:
        return self._usual_columns if names is None else listed(names)

    def report(
        self: S,
        columns: Iterable[str] | str | None = None,
        *,
        sort_by: str | None = None,
        max_rows: int | None = 20,
        digits: int | None = None,
        intervals: bool | float = False,
        resample: Resample = None,
        format: Format = "text",
        baseline: S | None = None,
        by_group: bool = False,
    ) -> str:
        """A table of the classes and their averages, and what to beware of.

        >>> print(Scores.from_matrix([[3, 1], [0, 4]]).report("recall", digits=2))
        class  recall
        0        0.75
        1        1.00
        ...

        Args:
            columns: The per-class scores and counts to show. None shows what `print` does.
            sort_by: A score to show and sort by, worst first, or "class" for their own order. With
                None they keep their order if all fit, and else go by F1 or the first score shown.
                Curves are always sorted.
            max_rows: How many classes to show. None shows all. If some are left out, they are
                ranked by how surely they are bad, so that rare ones do not crowd out the rest.
            digits: The decimals of a score. None is 3, or for curves 4.
            intervals: True or a confidence level adds an interval to each score.
            resample: As in `interval`.
            format: "text", "markdown", "html" or "latex", which needs the package booktabs.
            baseline: An earlier result of the same classes. Each score gains its change, and
                sorting goes by the change.
            by_group: Add a row for each group and class, or if those do not fit, a table of the
                worst groups. `columns` and `sort_by` may then name one number, as "accuracy".
        """
        digits, texts = self._digits if digits is None else digits, self._columns(columns)
        request = Request.checked(format, digits, max_rows, intervals)
        if baseline is not None:
            baseline = self._same_classes(self._check_type(baseline)._on_cpu)
        report = Report.of(self._on_cpu, request, texts, sort_by, resample, baseline)
        return "\n\n".join(table.render(format) for table in report.tables(by_group))

    def to_rows(
        self,
        names: Iterable[str] | str | None = None,
        *,
        escape_formulas: bool = False,
        intervals: bool | float = False,
        resample: Resample = None,
        by_group: bool = False,
    ) -> list[dict[str, Any]]:
        """A dict of plain values for each class, ready for pandas.

        >>> Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"]).to_rows("recall")[0]
        {'index': 0, 'class': 'cat', 'recall': 0.75}

        Args:
            names: The per-class scores and counts that follow "index" and "class". By default,
                those of the report.
            escape_formulas: Put `'` before a name that a spreadsheet would run as a formula.
            intervals: True or a confidence level adds columns such as `recall_low`, `recall_high`.
            resample: As in `interval`.
            by_group: Add each group's rows, and a column "group" that is None for the whole.
        """
        texts, level = self._columns(names), level_of(intervals)
        return export.table(self._on_cpu, texts, level, resample, by_group).rows(escape_formulas)

    def to_csv(
        self,
        names: Iterable[str] | str | None = None,
        *,
        intervals: bool | float = False,
        resample: Resample = None,
        by_group: bool = False,
    ) -> str:
        """The rows of `to_rows` as CSV text, in which no name can run as a formula.

        >>> print(Scores.from_matrix([[3, 1], [0, 4]], class_names=["=1", "-1"]).to_csv("recall"))
        index,class,recall
        0,'=1,0.75
        1,-1,1.0
        <BLANKLINE>
        """
        texts, level = self._columns(names), level_of(intervals)
        return export.table(self._on_cpu, texts, level, resample, by_group).csv()


def _spans(bounds: Sequence[Tensor] | None, length: int) -> list[Any]:
    if bounds is None:
        return [None] * length
    return list(zip(*(bound.reshape(-1).tolist() for bound in bounds), strict=True))
