"""All that reports, plots, rankings and exports may know of a result."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._counting.snapshot import Snapshot
from .._kinds import kind_for
from .._schema.checks import check_choice
from .._schema.classes import Classes, Selection
from .._schema.layout import COUNTED, FIRST_FAULT, IGNORED, Cells
from .._schema.options import Options
from .._scoring.devices import send, to_float
from .._scoring.formulas import Quantity
from .._scoring.names import GROUP, GROUP_MEAN, Catalogue
from .._uncertainty.distributions import Bounds as Bounds
from .._uncertainty.grouped import Grouped, Resampling
from . import logger_keys

V = TypeVar("V", bound="View")
_CPU = torch.device("cpu")


@dataclass(eq=False)
class View(ABC):
    """Names, values by name, and what this result can do. Readers ask; they catch no errors.

    A score is worked out where the counts are, without a wait. All else is read from `on_cpu`.
    """

    catalogue: ClassVar[Catalogue[Quantity]]
    headline: ClassVar[str]  # the per-class score that ranks the classes unless another is named
    usual_average: ClassVar[str] = "macro"  # the one that stands for a group in a report
    logged_first: ClassVar[tuple[str, ...]] = ()  # in every `to_dict`, before the names asked for
    always_logged: ClassVar[tuple[str, ...]] = ()  # likewise, after them

    snapshot: Snapshot
    selection: Selection | None = None

    @property
    def options(self) -> Options:
        return self.snapshot.options

    @property
    def classes(self) -> Classes:
        options = self.options
        indices = range(options.num_classes) if self.selection is None else self.selection.indices
        return Classes(indices, options.class_names, options.ignored_class, options.labels)

    @property
    def scalar(self) -> bool:
        """Whether there is only the positive class, whose values users get as 0-d tensors."""
        return False

    @property
    def remark(self) -> str:
        """A few words without which the scores would be misread, for titles."""
        return ""

    @property
    def has_groups(self) -> bool:
        return self.options.num_groups is not None

    @property
    def groups(self) -> Classes:
        count, names = self.options.num_groups, self.options.group_names
        if count is None:
            raise ValueError("This result has no groups. Build the metric with num_groups.")
        return Classes(range(count), names, None, names, "group")

    def group(self: V, index: int) -> V:
        counts = self.snapshot.layout.one_group(self.snapshot.counts, index)
        kind = kind_for(replace(self.options, num_groups=None, group_names=None))
        return replace(self, snapshot=Snapshot(kind, counts))

    @property
    @abstractmethod
    def grouped(self) -> Grouped[Any]:
        """The counts of each group, from which intervals over groups and comparisons follow."""

    def by_group(self, name: str) -> Tensor:
        """A plain name's value in each group, on the first axis. One group is its own mean."""
        if name.startswith(GROUP_MEAN):
            return self.grouped.where_defined(name.removeprefix(GROUP_MEAN))
        return self.grouped.by_group(name)

    def _cells_by_group(self) -> Cells:
        self.groups  # noqa: B018 (it raises if there are none)
        return self.snapshot.layout.cells(self.snapshot.counts)

    def _samples_by_group(self) -> Tensor | None:
        """None unless the counts are sums of weights, which do not tell."""
        tallies = self.snapshot.layout.split(self.snapshot.counts)[0]
        return tallies[:, COUNTED] if self.options.use_weights else None

    def unlike(self, other: View) -> str:
        """The options in which the two differ that make their scores mean different things."""
        names = ("ignore_index", "threshold", "use_weights", "zero_division", "scheme")
        ranks = [f"top-{view.options.top_k}" for view in (self, other)]
        found = [f"it is {ranks[1]}, and these scores are {ranks[0]}"] * (ranks[0] != ranks[1])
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
    def origin(self) -> object:
        """Shared by a metric and its results, and freed with them: a key for caches."""
        return self.snapshot.layout

    def showing(self: V, selection: Selection | None) -> V:
        return replace(self, selection=selection)

    def at(self: V, positions: Sequence[int]) -> V:
        """The view of some of the classes shown."""
        indices = self.classes.indices
        return self.showing(Selection(tuple(indices[position] for position in positions)))

    def to(self: V, device: torch.device | str | int) -> V:
        moved = self.snapshot.to(torch.device(device))
        return self if moved is self.snapshot else replace(self, snapshot=moved)

    @property
    def on_cpu(self: V) -> V:
        """The twin that every reader takes, so it sees int64 and float64 after a single copy."""
        return self if self.snapshot.device == _CPU else self._twin

    @cached_property
    def _twin(self: V) -> V:
        return self.to(_CPU)

    @property
    def is_meta(self) -> bool:
        """Whether there are only shapes, and no values to show."""
        return self.snapshot.device.type == "meta"

    def deliver(self, values: Tensor) -> Tensor:
        """Values that were worked out on the CPU, on the result's device in its widest float."""
        return send(values, self.snapshot.device)

    def warn_after_compute(self) -> None:  # noqa: B027
        """Give the warnings that reading a score on an accelerator cannot give without a wait."""

    def warn_if_far_off(self, names: Sequence[Resolved]) -> None:  # noqa: B027
        """Warn once if a value that is being read may be far off, and that costs no wait."""

    def squeeze(self, values: Tensor) -> Tensor:
        return values.reshape(()) if self.scalar else values

    def resolve(self, name: str) -> Resolved:
        """What a full name means here, such as "recall/cat" or "group/night/macro/f1"."""
        name = str(name)
        view, scope, rest = (
            self._group_in(name) if name.startswith(f"{GROUP}/") else (self, (), name)
        )
        plain, text = view.catalogue.split_class(rest)
        score = view.catalogue.parse(plain)[1]
        if plain.startswith(GROUP_MEAN) and not view.has_groups:
            raise ValueError(
                f"{name!r} is a mean over groups, and there are none here. Count with num_groups "
                "or group_names, or leave out 'group_mean/'."
            )
        position = None if text is None else logger_keys.find(view.classes, self.origin, text)
        return Resolved(view, scope, plain, score, position)

    def read(self, name: str) -> Tensor:
        """The value of a full name, for a user."""
        resolved = self.resolve(name)
        resolved.view.warn_if_far_off([resolved])
        return resolved.value()

    def read_by_group(self, name: str) -> Tensor:
        """The value of a full name in each group, for a user."""
        resolved = self.resolve(name)
        values = resolved.by_group()
        mean = GROUP_MEAN + resolved.name.removeprefix(GROUP_MEAN)
        self.warn_if_far_off([resolved._replace(name=mean)])
        return values

    def _group_in(self, name: str) -> tuple[View, tuple[str, ...], str]:
        """The view of the group that a name starts with, that start as in a key, and the rest."""
        readings = self.catalogue.split_group(name)
        if not readings:
            self.catalogue.parse(name.split("/", 2)[-1])  # says what is wrong with the score
            return self, (), name
        groups = self.groups
        group_keys = logger_keys.keys_of(groups, self.origin)
        known = (each for each in readings if each[0] in group_keys or each[0] in groups.names)
        text, rest = next(known, readings[0])
        index = logger_keys.find(groups, self.origin, text)
        return self.group(index), (GROUP, group_keys[index]), rest

    def __getitem__(self, name: str) -> Tensor:
        """A score by its plain name: one value per class shown, or a single one."""
        if not name.startswith(GROUP_MEAN):
            return self._value(name)
        self.catalogue.parse(name)
        return to_float(self.by_group(name)).nanmean(0)

    @abstractmethod
    def _value(self, name: str) -> Tensor:
        """The score of all groups' samples together."""

    def readable(self, name: str) -> Tensor:
        """A value as a report prints it."""
        return self[name]

    def unfilled(self, name: str) -> Tensor:
        """A per-class score with NaN where it is undefined, whatever `zero_division` says."""
        return to_float(self[name])

    def has_interval(self, name: str, resample: str) -> bool:
        if resample == "groups" or name.startswith(GROUP_MEAN):
            return self.has_groups
        return not self.options.use_weights and self._has_interval_over_samples(name)

    def _has_interval_over_samples(self, name: str) -> bool:
        return True

    @property
    def interval_advice(self) -> str:
        """What to do about a score that has no interval over samples."""
        return "pass resample='groups'" + ("" if self.has_groups else " after counting in groups")

    @property
    def recipe_for_groups(self) -> str:
        if self.has_groups:
            return "Pass resample='groups'."
        return (
            "Count with num_groups=256 and update(..., group=index % 256), or with a group for "
            "each patient or image, and pass resample='groups'."
        )

    def check_has_interval(self, name: str) -> None:
        """Refuse the kinds of values that never have one."""
        score = self.catalogue.parse(name)[1]
        example = f"expected a score, such as {self.headline!r}."
        if score.kind == "count":
            raise ValueError(f"{name!r} is a count; {example}")
        if score.kind == "setting" or not score.has_interval:
            raise ValueError(f"{name!r} has no interval; {example}")

    def intervals(
        self, names: list[str], level: float, resample: str, draws: int = 1000, seed: int = 0
    ) -> list[Bounds]:
        """The interval of each named score, or an error that says why there is none."""
        check_choice("resample", resample, ("samples", "groups"))
        resampling, view, found = Resampling.checked(level, draws, seed), self.on_cpu, {}
        for name in names:
            self.check_has_interval(name)
            if resample == "groups" or name.startswith(GROUP_MEAN):
                found[name] = view.grouped.interval(name, resampling.level)
        if rest := [name for name in names if name not in found]:
            view.check_unweighted()
            found |= zip(rest, view.intervals_over_samples(rest, resampling), strict=True)
        return [(self.deliver(found[name][0]), self.deliver(found[name][1])) for name in names]

    def check_unweighted(self) -> None:
        if self.options.use_weights:
            raise ValueError(
                "Sums of weights do not tell how many samples lie behind them, so they give no "
                f"valid interval. {self.recipe_for_groups}"
            )

    @abstractmethod
    def intervals_over_samples(self, names: list[str], resampling: Resampling) -> list[Bounds]:
        """On the CPU, for unweighted samples that are independent."""

    def intervals_of(self, names: list[str], level: float, resample: str) -> dict[str, Bounds]:
        """As `intervals`, without the names that tables show bare, such as counts."""
        names = [name for name in names if self._shows_interval(name, resample)]
        return dict(zip(names, self.intervals(names, level, resample), strict=True))

    def _shows_interval(self, name: str, resample: str) -> bool:
        score = self.catalogue.parse(name)[1]
        return score.has_interval and score.kind in ("per_class", "overall")

    @property
    def num_samples(self) -> Tensor | None:
        """None for a weighted matrix, which does not tell."""
        count = self.snapshot.tallies[COUNTED]
        return None if self.options.use_weights and math.isnan(count) else count.long().clone()

    @property
    def num_ignored(self) -> Tensor:
        return self.snapshot.tallies[IGNORED].long().clone()

    @property
    def num_invalid(self) -> Tensor:
        return self.snapshot.tallies[FIRST_FAULT:].sum().long()


class Resolved(NamedTuple):
    """A full name, as a plain name that a view has, and which of its values is meant."""

    view: View  # the result's own, or the one that `scope` stands for
    scope: tuple[str, ...]  # the parts of the key before the plain name, as ("group", "night")
    name: str
    score: Quantity
    position: int | None  # of the one class that is meant, among those shown

    @property
    def is_per_class(self) -> bool:
        """Whether the name asks for every class shown, even if that is only the positive one."""
        return self.position is None and not self.view.catalogue.is_single(self.name)

    @property
    def is_single(self) -> bool:
        """Whether users get one number, and not one per class."""
        return not self.is_per_class or self.view.scalar

    def pick(self, values: Tensor) -> Tensor:
        """What is meant of the plain name's values, or of their bounds or changes."""
        return self.view.squeeze(values) if self.position is None else values[..., self.position]

    def value(self) -> Tensor:
        return self.pick(self.view[self.name])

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

    def interval(self, level: float, resample: str, *arguments: Any) -> Bounds:
        if self.scope and resample == "groups":
            raise ValueError("Within one group, only samples can be resampled. Leave out resample.")
        return self.read_bounds(self.view.intervals([self.name], level, resample, *arguments)[0])

    def read_bounds(self, bounds: Bounds) -> Bounds:
        """What is meant of the plain name's bounds, for a user."""
        (low, high), twin = bounds, self.view.on_cpu
        twin.warn_if_far_off([self._replace(view=twin)])
        return self.pick(low), self.pick(high)
