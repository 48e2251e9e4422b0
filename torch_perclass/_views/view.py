"""All that reports, plots, rankings and exports may know of a result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._kinds import kind_for
from .._schema.checks import check_choice, listed
from .._schema.classes import Classes
from .._schema.layout import COUNTED, POOLED_ROWS, SINGLE_GROUPS, Cells
from .._scoring.devices import to_float
from .._scoring.formulas import Quantity
from .._scoring.names import GROUP, Catalogue, Name
from .._uncertainty.distributions import Bounds as Bounds
from .._uncertainty.grouped import Grouped, Resampling
from . import logger_keys
from .base import BaseView

V = TypeVar("V", bound="View")
RESAMPLED = ("samples", "groups")


@dataclass(eq=False)
class View(BaseView, ABC):
    """Names, values by name, and what this result can do. Readers ask; they catch no errors.

    A score is worked out where the counts are, without a wait. All else is read from `on_cpu`.
    """

    catalogue: ClassVar[Catalogue]
    headline: ClassVar[str]  # the per-class score that ranks the classes unless another is named
    usual_average: ClassVar[str] = "macro"  # the one that stands for a group in a report
    logged_first: ClassVar[tuple[str, ...]] = ()  # in every `to_dict`, before the names asked for
    always_logged: ClassVar[tuple[str, ...]] = ()  # likewise, after them
    digits: ClassVar[int] = 3  # in the report of a comparison

    @property
    def has_groups(self) -> bool:
        return self.options.num_groups is not None

    @property
    def groups(self) -> Classes:
        self.check_has_groups()
        names = self.options.group_names
        return Classes(range(self.snapshot.layout.groups), names, labels=names, noun="group")

    def check_has_groups(self) -> None:
        if not self.has_groups:
            raise ValueError(
                "This result has no groups. Pass group to evaluate or Samples.scores, or build the "
                "metric with num_groups and pass group to update."
            )

    def group(self: V, index: int) -> V:
        counts = self.snapshot.layout.one_group(self.snapshot.counts, index)
        kind = kind_for(replace(self.options, num_groups=None, group_names=None))
        return replace(self, snapshot=Snapshot(kind, counts))

    @property
    @abstractmethod
    def grouped(self) -> Grouped[Any]:
        """The counts of each group, from which intervals over groups and comparisons follow."""

    def by_group(self, name: Name) -> Tensor:
        """A name's value in each group, on the first axis. One group is its own mean."""
        if name.is_group_mean:
            return self.grouped.where_defined(name.pooled)
        return self.grouped.by_group(name)

    def _cells_by_group(self) -> Cells:
        self.check_has_groups()
        return self.snapshot.layout.cells(self.snapshot.counts)

    def _samples_by_group(self) -> Tensor | None:
        """None unless the counts are sums of weights, which do not tell."""
        tallies = self.snapshot.layout.split(self.snapshot.counts)[0]
        return tallies[:, COUNTED] if self.options.use_weights else None

    def unlike(self, other: View) -> str:
        """The options in which the two differ that make their scores mean different things."""
        names = ("ignore_index", "threshold", "use_weights", "zero_division", "scheme")
        ranks = [f"top-{view.options.top_k}" for view in (self, other)]
        found = []
        if ranks[0] != ranks[1]:
            found.append(f"it is {ranks[1]}, and these scores are {ranks[0]}")
        tasks = self.options.task, other.options.task
        if len({(task.multilabel, task.sentences) for task in tasks}) > 1:
            found.append(f"its task is {tasks[1].name}, and this one is {tasks[0].name}")
        return "; ".join(filter(None, [*found, self.options.differences(other.options, names)]))

    def same_classes(self, baseline: V) -> V:
        """A baseline's view of the classes that this one shows."""
        shown = set(baseline.classes.indices).issuperset(self.classes.indices)
        if self.selection is not None and shown:
            baseline = baseline.showing(self.selection)
        if baseline.classes.names != self.classes.names:
            raise ValueError(
                f"baseline has the classes {baseline.classes.names!r:.60}; expected the same as "
                f"here, {self.classes.names!r:.60}. Give both the same labels or class_names."
            )
        return baseline

    @property
    def averages(self) -> list[str]:
        """The averages that add something to the classes' own values."""
        return []

    @property
    def compared(self) -> str:
        """The per-class score that a comparison tests unless another is named."""
        return self.headline

    @property
    def verdicts(self) -> list[str]:
        """The single scores that a comparison shows. The first decides which model is better."""
        return ["macro/f1", "accuracy"]

    def warn_if_far_off(self, names: Sequence[Resolved]) -> None:
        """Warn once if a value that is being read may be far off, and that costs no wait."""

    def squeeze(self, values: Tensor) -> Tensor:
        return values.reshape(()) if self.scalar else values

    def resolve(self, text: str) -> Resolved:
        """What a full name means here, such as "recall/cat" or "group/night/macro/f1"."""
        view, rest = self, (text := str(text))
        scope: tuple[str, ...] = ()
        if text.startswith(f"{GROUP}/"):
            view, scope, rest = self._group_in(text)
        plain, of_class = view.catalogue.split_class(rest)
        name = view.catalogue.parse(plain)
        if name.is_group_mean and not view.has_groups:
            raise ValueError(
                f"{text!r} is a mean over groups, and there are none here. Count with num_groups "
                "or group_names, or leave out 'group_mean/'."
            )
        position = None if of_class is None else logger_keys.find(view.classes, of_class)
        return Resolved(view, name, scope, position)

    def columns(self, texts: Iterable[str] | str) -> list[Name]:
        """One name or several, each of which must have a value per class."""
        return [self.catalogue.per_class(text) for text in listed(texts)]

    def read(self, text: str) -> Tensor:
        """The value of a full name, for a user."""
        resolved = self.resolve(text)
        resolved.view.warn_if_far_off([resolved])
        return resolved.value()

    def read_by_group(self, text: str) -> Tensor:
        """The value of a full name in each group, for a user."""
        resolved = self.resolve(text)
        values = resolved.by_group()
        self.warn_if_far_off([resolved._replace(name=resolved.name._replace(is_group_mean=True))])
        return values

    def _group_in(self: V, text: str) -> tuple[V, tuple[str, ...], str]:
        """The view of the group that a name starts with, that start as in a key, and the rest."""
        readings = self.catalogue.split_group(text)
        if not readings:
            self.catalogue.parse(text.split("/", 2)[-1])  # says what is wrong with the score
            return self, (), text
        groups = self.groups
        group_keys = logger_keys.keys_of(groups)
        known = (each for each in readings if each[0] in group_keys or each[0] in groups.names)
        group, rest = next(known, readings[0])
        index = logger_keys.find(groups, group)
        return self.group(index), (GROUP, group_keys[index]), rest

    def __getitem__(self, text: str) -> Tensor:
        """As `value`, for a name that the code spells out, such as "support"."""
        return self.value(self.catalogue.parse(text))

    def value(self, name: Name) -> Tensor:
        """One value per class shown, or a single one."""
        if not name.is_group_mean:
            return self._pooled_value(name)
        if name.averages_last:
            return self.grouped.over_classes(name.average, self.value(name.unaveraged))
        return to_float(self.by_group(name)).nanmean(0)

    @abstractmethod
    def _pooled_value(self, name: Name) -> Tensor:
        """The score of all groups' samples together."""

    def readable(self, name: Name) -> Tensor:
        """A value as a report prints it."""
        return self.value(name)

    def range_in_doubt(self, name: Name) -> Bounds | None:
        """Where a value may be far off, the range that the true one lies in, and else NaN."""
        return None

    def unfilled(self, name: Name) -> Tensor:
        """A per-class score with NaN where it is undefined, whatever `zero_division` says."""
        return to_float(self.value(name))

    def unit(self, resample: str | None) -> str | None:
        """What is independent: "groups" if there are any, and else "samples" if each is a row.

        None means that the counts pooled samples that belong together.
        """
        if resample is not None and check_choice("resample", resample, RESAMPLED) == "samples":
            return "samples"
        tallies = self.on_cpu.snapshot.tallies
        if self.has_groups or tallies[SINGLE_GROUPS] == 1:
            return "groups"
        if resample is not None:
            self.check_has_groups()
        return None if tallies[POOLED_ROWS] or tallies[SINGLE_GROUPS] else "samples"

    def check_independent(self, resample: str | None) -> str:
        """As `unit`, but it refuses where that is not known."""
        if (unit := self.unit(resample)) is not None:
            return unit
        if self.on_cpu.snapshot.tallies[SINGLE_GROUPS]:
            cause, fix = "This is a sum of several groups", "Take them with select_groups([...])"
        else:
            cause = "Each row held several samples, such as pixels or tokens"
            fix = (
                "Pass group, with a value for each image, sentence or patient; a metric then needs "
                "num_groups"
            )
        raise ValueError(
            f"{cause}, and the counts do not tell which of them belong together. {fix}. Only if "
            "all samples are independent, pass resample='samples'."
        )

    def has_interval(self, name: Name, resample: str | None) -> bool:
        unit = self.unit("groups" if name.is_group_mean else resample)
        if unit != "samples":
            return unit == "groups"
        return not self.options.use_weights and self._has_interval_over_samples(name)

    def _has_interval_over_samples(self, name: Name) -> bool:
        return True

    @property
    def interval_advice(self) -> str:
        """What to do about a score that has no interval over samples."""
        return "leave out resample" if self.has_groups else "count with groups"

    @property
    def recipe_for_groups(self) -> str:
        if self.has_groups:
            return "Leave out resample, so that the interval goes by the groups."
        return (
            "Count with a group for each patient, image or sentence. Independent rows can be dealt "
            "into random groups: torch.randint(256, (len(data),)) has one for each, with "
            "num_groups=256."
        )

    def check_has_interval(self, name: Name) -> None:
        """Refuse the kinds of values that never have one."""
        score = name.score
        example = f"expected a score, such as {self.headline!r}."
        if score.kind == "count":
            raise ValueError(f"{name!r} is a count; {example}")
        if score.kind == "setting" or not score.has_interval:
            raise ValueError(f"{name!r} has no interval; {example}")

    def intervals(
        self,
        names: list[Name],
        level: float,
        resample: str | None,
        draws: int = 1000,
        seed: int = 0,
    ) -> list[Bounds]:
        """The interval of each named score, or an error that says why there is none."""
        resampling, view, found = Resampling.checked(level, draws, seed), self.on_cpu, {}
        for name in names:
            self.check_has_interval(name)
            if self.check_independent("groups" if name.is_group_mean else resample) == "groups":
                found[name] = view.interval_over_groups(name, resampling.level)
        if rest := [name for name in names if name not in found]:
            view.check_unweighted()
            found |= zip(rest, view.intervals_over_samples(rest, resampling), strict=True)
        bounds = (view.completed(name, *found[name]) for name in names)
        return [(self.deliver(low), self.deliver(high)) for low, high in bounds]

    def interval_over_groups(self, name: Name, level: float) -> Bounds:
        if self.has_groups and self.grouped.filled.sum() > 1:
            return self.grouped.interval(name, level)
        unknown = torch.full_like(to_float(self.value(name)), torch.nan)
        return unknown, unknown

    def completed(self, name: Name, low: Tensor, high: Tensor) -> Bounds:
        """A value gets its whole range where the method has no bounds, or nothing to vary."""
        value = self.value(name)
        is_unknown = ~(low < high) & ~value.isnan()
        return low.masked_fill(is_unknown, name.limits[0]), high.masked_fill(
            is_unknown, name.limits[1]
        )

    def check_unweighted(self) -> None:
        if self.options.use_weights:
            raise ValueError(
                "Sums of weights do not tell how many samples lie behind them, so they give no "
                f"valid interval. {self.recipe_for_groups}"
            )

    @abstractmethod
    def intervals_over_samples(self, names: list[Name], resampling: Resampling) -> list[Bounds]:
        """On the CPU, for unweighted samples that are independent."""

    def intervals_of(
        self, names: list[Name], level: float, resample: str | None
    ) -> dict[Name, Bounds]:
        """As `intervals`, without the names that tables show bare, such as counts."""
        names = [name for name in names if self._shows_interval(name, resample)]
        return dict(zip(names, self.intervals(names, level, resample), strict=True))

    def _shows_interval(self, name: Name, resample: str | None) -> bool:
        score = name.score
        return score.has_interval and score.kind in ("per_class", "overall")


class Resolved(NamedTuple):
    """A full name, as a plain name that a view has, and which of its values is meant."""

    view: View  # the result's own, or the one that `scope` stands for
    name: Name
    scope: tuple[str, ...] = ()  # the parts of the key before the plain name, as ("group", "night")
    position: int | None = None  # of the one class that is meant, among those shown

    @property
    def score(self) -> Quantity:
        return self.name.score

    @property
    def is_per_class(self) -> bool:
        """Whether the name asks for every class shown, even if that is only the positive one."""
        return self.position is None and not self.name.is_single

    @property
    def is_single(self) -> bool:
        """Whether users get one number, and not one per class."""
        return not self.is_per_class or self.view.scalar

    def pick(self, values: Tensor) -> Tensor:
        """What is meant of the plain name's values, or of their bounds or changes."""
        return self.view.squeeze(values) if self.position is None else values[..., self.position]

    def value(self) -> Tensor:
        return self.pick(self.view.value(self.name))

    def by_group(self) -> Tensor:
        """The value in each group, on the first axis."""
        if self.scope:
            raise ValueError(
                f"by_group gives every group; expected names without a group, as {self.name!r}."
            )
        values = self.view.by_group(self.name)
        if self.view.scalar:
            return values.reshape(-1)
        return values if self.position is None else values[:, self.position]

    def interval(self, level: float, resample: str | None, *arguments: Any) -> Bounds:
        return self.read_bounds(self.view.intervals([self.name], level, resample, *arguments)[0])

    def read_bounds(self, bounds: Bounds) -> Bounds:
        """What is meant of the plain name's bounds, for a user."""
        (low, high), twin = bounds, self.view.on_cpu
        twin.warn_if_far_off([self._replace(view=twin)])
        return self.pick(low), self.pick(high)
