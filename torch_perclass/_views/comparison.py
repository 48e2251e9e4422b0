"""The change between two models that saw the same groups of samples, on the CPU.

It asks each view for its groups, and so serves scores and curves alike. Names are plain ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._scoring.names import Name
from .._uncertainty import differences
from .._uncertainty.blocks import Dealt
from .._uncertainty.grouped import Grouped, Resampling, Test
from .view import Bounds, Resolved, View

_RECIPE = (
    "Pass whole arrays to compare(preds=..., baseline=..., target=...), use Samples.compare, or "
    "count both models on the same samples with num_groups=256 and update(..., group=index % 256). "
    "Where samples belong together, as the pixels of an image do, give them one group."
)
_ROUNDING = 1e-9  # relative; differences below it come from the order of sums


class Paired:
    """Values are worked out when they are asked for, and kept."""

    def __init__(
        self, new: View, baseline: View, resampling: Resampling, dealt: Dealt = None
    ) -> None:
        self.new, self.old, self.resampling = new, new.same_classes(baseline), resampling
        self.dealt = dealt
        self._tests: dict[Name, Test] = {}
        self._intervals: dict[Name, Bounds] = {}
        if (1 - resampling.level) * (resampling.draws + 1) < 1:
            raise ValueError(
                f"With draws={resampling.draws}, nothing could be significant at level="
                f"{resampling.level}. Pass draws={math.ceil(10 / (1 - resampling.level))} or more."
            )
        if not (new.has_groups and baseline.has_groups):
            raise ValueError(f"A comparison needs results with groups. {_RECIPE}")
        if unlike := new.options.differences(baseline.options, ["num_groups", "group_names"]):
            raise ValueError(f"The groups differ: {unlike}. {_RECIPE}")
        if (
            new.catalogue is not baseline.catalogue
            or new.options.task.multilabel != baseline.options.task.multilabel
            or new.options.num_classes != baseline.options.num_classes
        ):
            raise ValueError("The two results differ in their task or their number of classes.")
        # Both get the new result's rules for 0/0 and for averages, so those make no difference.
        self.new_values: Grouped[Any] = new.on_cpu.grouped
        self.old_values: Grouped[Any] = self.new_values.with_counts_of(self.old.on_cpu.grouped)
        if dealt == "samples":
            self.new_values = self.new_values.of_independent_samples()
            self.old_values = self.old_values.of_independent_samples()
        self._check_samples()
        self.groups = int((self.new_values.filled | self.old_values.filled).sum())

    def _check_samples(self) -> None:
        mine, theirs = self.new_values.shared(), self.old_values.shared()
        weighted = mine.is_floating_point() or theirs.is_floating_point()
        noise = _ROUNDING * mine.amax(1, keepdim=True) if weighted else 0
        unequal = ((mine - theirs).abs() > noise).any(1).nonzero()
        if len(unequal):
            raise ValueError(
                "The two results do not hold the same samples: their support differs in "
                f"group {self.new.groups.name(int(unequal[0]))!r}. {_RECIPE}"
            )

    @property
    def noun(self) -> str:
        return "blocks" if self.dealt else "groups"

    def warn_if_far_off(self, name: Name) -> None:
        for view in (self.new.on_cpu, self.old.on_cpu):
            view.warn_if_far_off([Resolved(view, name)])

    @property
    def _alpha(self) -> float:
        return (1 - self.resampling.level) * (1 + _ROUNDING)

    @property
    def groups_needed(self) -> int:
        """With G groups, the smallest possible p-value is 2 / 2^G."""
        return math.ceil(1 - math.log2(self._alpha))

    @property
    def too_few_groups(self) -> bool:
        return self.groups < self.groups_needed

    def _check(self, name: Name) -> None:
        if self.dealt and name.is_group_mean:
            raise ValueError(
                f"{name!r} needs your own groups, but the samples were dealt into blocks. Count "
                "each model with those groups, as evaluate(..., group=...) does, and call "
                "new.compare(old)."
            )

    def _check_testable(self, name: Name) -> None:
        self._check(name)
        if not name.score.has_interval:
            raise ValueError(
                f"A change in {name!r} has no interval or test; expected a score such as "
                f"{self.new.compared!r}. Its size is change({name!r})."
            )

    def change(self, name: Name) -> Tensor:
        self._check(name)
        return (self.new_values[name] - self.old_values[name]).double()

    def interval(self, name: Name, positions: Sequence[int] | None = None) -> Bounds:
        if name not in self._intervals:
            self._check_testable(name)
            level, limits = self.resampling.level, name.limits
            new, old = (each.estimate(name, level) for each in (self.new_values, self.old_values))
            self._intervals[name] = differences.interval(new, old, limits, level)
        at = ... if positions is None else list(positions)
        low, high = self._intervals[name]
        return low[at].clone(), high[at].clone()

    def test(self, name: Name) -> Test:
        if name not in self._tests:
            self._check_testable(name)
            self._tests[name] = self.new_values.test(self.old_values, name, self.resampling)
        return self._tests[name]

    def p_value(self, name: Name) -> Tensor:
        return self.test(name).p.masked_fill(self.change(name).isnan(), math.nan)

    def gain(self, name: Name) -> Tensor:
        """The change, signed so that better is above 0."""
        lower_is_better = name.score.lower_is_better
        return -self.change(name) if lower_is_better else self.change(name)

    def direction(self, name: Name) -> Tensor:
        """The gain where it is significant, and else 0."""
        return self.gain(name).where(self.p_value(name) <= self._alpha, 0)

    def undecided(self, name: Name) -> Tensor:
        """The gain where it looks real, but so few groups differ that it could not be significant.

        It looks real if its interval leaves out 0, or if it spans half the score's range.
        """
        gain, limits = self.gain(name), name.limits
        hopeless = (self.test(name).best_p > self._alpha) & (self.direction(name) == 0)
        low, high = self.interval(name)
        large = (low > 0) | (high < 0) | (gain.abs() >= (limits[1] - limits[0]) / 2)
        return gain.where(hopeless & large, 0)

    def untested(self, name: Name) -> Tensor:
        """Whether the change is undefined, though at least one model has a value."""
        undefined = self.new_values[name].isnan() & self.old_values[name].isnan()
        return self.change(name).isnan() & ~undefined

    def untested_losses(self, name: Name) -> Tensor:
        """Of the untested changes, those that look worse. No value beats only the worst value.

        So a class looks worse if it is no longer predicted, or if it is now invented.
        """
        new, old = self.new_values[name], self.old_values[name]
        lower_is_better = name.score.lower_is_better
        is_worst = new.fmax(old) == name.limits[lower_is_better]
        return self.untested(name) & (new.isnan() != is_worst)


def largest_first(sizes: Tensor) -> list[int]:
    """The positions of the sizes above 0."""
    sizes = sizes.reshape(-1)
    return sizes.argsort(descending=True, stable=True)[: int((sizes > 0).sum())].tolist()
