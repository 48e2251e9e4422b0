"""The change between two models that saw the same samples, on the CPU.

It serves scores and curves alike, and decides what counts as significant, or as too little to tell.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from .._schema.classes import Selection
from .._schema.options import Options
from .._scoring.histograms import AREAS
from .._scoring.names import Name
from .._uncertainty import exact
from .._uncertainty.distributions import Bounds, t_quantile
from .._uncertainty.exact import Discordant
from .._uncertainty.grouped import Grouped, Resampling, Test
from .._uncertainty.pairs import GroupPair, Pair, Spread, UnitPair, exact_test
from .._uncertainty.units import Shown, Sizes, Units
from . import crowding
from .curves import CurvesView
from .scores import ScoresView
from .view import Resolved, View

T = TypeVar("T")
MATRIX_CLASSES = 256  # up to this many, a comparison keeps the matrix, which weighted kappa needs
_MOST_GROUPS, _MOST_CELLS = 2**14, 2**22
_RECIPE = (
    "Pass whole arrays to compare(preds=..., baseline=..., target=...), use Samples.compare, or "
    "count both models on the same samples with the same group for each patient or image."
)
_NOTICEABLE = 0.005  # a smaller bias of an average is not worth a warning
_ROUNDING = 1e-9  # relative; differences below it come from the order of sums


class Pairing(NamedTuple):
    """What is independent in a comparison."""

    noun: str = "group"  # what users call a unit: also "sample", "sentence" or "row"
    units: Units | None = None  # None if the units are the groups of the results


def fit_as_groups(units: int, options: Options) -> bool:
    """Whether so many units are few enough to count each as a group."""
    classes = options.num_classes
    has_pairs = options.keep_matrix and not options.task.multilabel
    return units <= _MOST_GROUPS and units * classes * (classes if has_pairs else 3) <= _MOST_CELLS


class Paired:
    """Values are worked out when they are asked for, and kept."""

    def __init__(self, new: View, baseline: View, resampling: Resampling, pairing: Pairing) -> None:
        self.new, self.old = new, new.same_classes(baseline)
        self.resampling, self.pairing, self.noun = resampling, pairing, pairing.noun
        self._known: dict[tuple[str, Name], Any] = {}
        if (1 - resampling.level) * (resampling.draws + 1) < 1:
            raise ValueError(
                f"With draws={resampling.draws}, nothing could be significant at level="
                f"{resampling.level}. Pass draws={math.ceil(10 / (1 - resampling.level))} or more."
            )
        view, units = new.on_cpu, pairing.units
        self.pair: Pair
        if units is not None and isinstance(view, ScoresView):
            self.pair = UnitPair(units, view.tables, resampling, self.noun == "sample")
            self.num_units = int((units.sizes > 0).sum())
        else:
            mine, theirs = self._in_groups()
            self.pair = GroupPair(mine, theirs, resampling)
            self.num_units = int(
                (mine.filled | theirs.filled if units is None else units.sizes > 0).sum()
            )

    def _in_groups(self) -> tuple[Grouped[Any], Grouped[Any]]:
        new, old = self.new.on_cpu, self.old.on_cpu
        if not (new.has_groups and old.has_groups):
            raise ValueError(f"A comparison needs results with groups. {_RECIPE}")
        if unlike := new.options.differences(old.options, ["num_groups", "group_names"]):
            raise ValueError(f"The groups differ: {unlike}. {_RECIPE}")
        if (
            new.catalogue is not old.catalogue
            or new.options.task.multilabel != old.options.task.multilabel
            or new.options.num_classes != old.options.num_classes
        ):
            raise ValueError("The two results differ in their task or their number of classes.")
        # Both get the new result's rules for 0/0 and for averages, so those make no difference.
        mine, theirs = new.grouped, new.grouped.with_counts_of(old.grouped)
        self._check_samples(mine.shared(), theirs.shared())
        if self.pairing.units is None:
            return mine, theirs
        assert isinstance(new, CurvesView)
        indices = torch.tensor(new.classes.indices, device="cpu")
        dealt = Shown(self.pairing.units, indices, new.grouped.averaged)
        return replace(new.grouped, dealt=dealt), replace(theirs, dealt=dealt)

    def _check_samples(self, mine: Tensor, theirs: Tensor) -> None:
        weighted = mine.is_floating_point() or theirs.is_floating_point()
        noise = _ROUNDING * mine.amax(1, keepdim=True) if weighted else 0
        if not len(unequal := ((mine - theirs).abs() > noise).any(1).nonzero()):
            return
        if self.has_own_groups and self.new.options.on_invalid != "skip":
            raise ValueError(
                "The two results do not hold the same samples: their support differs in "
                f"group {self.new.groups.name(int(unequal[0]))!r}. {_RECIPE}"
            )
        raise ValueError(
            "The two models were not counted on the same samples: their support differs. If "
            "on_invalid='skip' left some out for only one of them, mask those for both."
        )

    def _once(self, what: str, name: Name, find: Callable[[Name], T]) -> T:
        if (what, name) not in self._known:
            self._known[what, name] = find(name)
        found: T = self._known[what, name]
        return found

    def warn_if_far_off(self, name: Name) -> None:
        for view in (self.new.on_cpu, self.old.on_cpu):
            view.warn_if_far_off([Resolved(view, name)])

    @property
    def has_own_groups(self) -> bool:
        """Whether the results' groups are the user's."""
        return self.noun == "group" and self.pairing.units is None

    def resolve(self, text: str) -> Resolved:
        """As `View.resolve`. Names that go by groups need the user's own."""
        if not self.has_own_groups:
            catalogue, text = self.new.catalogue, str(text)
            is_in_group = bool(catalogue.split_group(text))
            if is_in_group or catalogue.parse(catalogue.split_class(text)[0]).is_group_mean:
                raise ValueError(
                    f"{text!r} needs your own groups, and this comparison has none, or too many to "
                    "keep apart. Count each model with them, as evaluate(..., group=...) does, and "
                    "call new.compare(old)."
                )
        return self.new.resolve(text)

    # The change

    def values(self, name: Name) -> tuple[Tensor, Tensor]:
        """Those of the new model, and of the old."""
        return self._once("values", name, self.pair.values)

    def change(self, name: Name) -> Tensor:
        new, old = self.values(name)
        return (new - old).double()

    def gain(self, name: Name) -> Tensor:
        """The change, signed so that better is above 0."""
        return -self.change(name) if name.score.lower_is_better else self.change(name)

    def discordant(self, name: Name) -> Discordant | None:
        return self._once("discordant", name, self.pair.discordant)

    def sizes(self, name: Name) -> Sizes:
        return self._once("sizes", name, self.pair.sizes)

    # Its interval

    def check_testable(self, name: Name) -> None:
        if not name.score.has_interval:
            raise ValueError(
                f"A change in {name!r} has no interval or test; expected a score such as "
                f"{self.new.compared!r}. Its size is change({name!r})."
            )

    def spread(self, name: Name) -> Spread:
        self.check_testable(name)
        return self._once("spread", name, self.pair.spread)

    def open_interval(self, name: Name) -> Bounds:
        """The interval before the test has had its say."""
        return self._once("interval", name, self._open_interval)

    def _open_interval(self, name: Name) -> Bounds:
        if (counts := self.discordant(name)) is None:
            return self.spread(name)[:2]
        low, high = exact.tango(counts, self.resampling.level)
        if name.score.lower_is_better:
            low, high = -high, -low
        # Without samples, `zero_division` may stand in for the score, which could be anything.
        is_unknown = (counts.samples == 0) & ~self.change(name).isnan()
        return low.masked_fill(is_unknown, -1), high.masked_fill(is_unknown, 1)

    def interval(self, name: Name) -> Bounds:
        """Where the test rejects, it ends at 0 at the latest (Strassburger and Bretz, 2008)."""
        (low, high), change, blur = self.open_interval(name), self.change(name), self._blur(name)
        low, high = low - blur, high + blur
        is_flagged = self.direction(name) != 0
        low = low.masked_fill(is_flagged & (change > 0) & (low < 0), 0)
        return low, high.masked_fill(is_flagged & (change < 0) & (high > 0), 0)

    def jackknife_interval(self, name: Name) -> Bounds:
        spread, change = self.spread(name), self.change(name)
        margin = t_quantile(self.resampling.level, spread.degrees) * spread.error
        margin = margin.nan_to_num(math.inf, math.inf)
        return change - margin - self._blur(name), change + margin + self._blur(name)

    # Its test

    @property
    def alpha(self) -> float:
        return (1 - self.resampling.level) * (1 + _ROUNDING)

    @property
    def units_needed(self) -> int:
        """With n units, the smallest possible p-value is 2 / 2^n."""
        return math.ceil(1 - math.log2(self.alpha))

    @property
    def too_few_units(self) -> bool:
        return self.num_units < self.units_needed

    def test(self, name: Name) -> Test:
        self.check_testable(name)
        counts = self.discordant(name)
        return self._once(
            "test", name, self.pair.test if counts is None else lambda _: exact_test(counts)
        )

    def methods(self, name: Name) -> str:
        if self.discordant(name) is None:
            return f"{self.pair.test_name} and a widened jackknife interval"
        return "McNemar's exact test and Tango's interval"

    def p_value(self, name: Name) -> Tensor:
        """It is 1 for a change that crowded bins alone could explain."""
        p = self.test(name).p.masked_fill(self.change(name).abs() < self._blur(name), 1)
        return p.masked_fill(self.change(name).isnan(), math.nan)

    def direction(self, name: Name) -> Tensor:
        """The gain where it is significant, and else 0."""
        return self.gain(name).where(self.p_value(name) <= self.alpha, 0)

    def found(self, name: Name) -> Tensor:
        """As `direction`, unless a bias of the average accounts for the gain."""
        gain = self.direction(name)
        return torch.zeros_like(gain) if self.is_misleading(name) else gain

    def undecided(self, name: Name) -> Tensor:
        """The gain where it may be real, but too few units differ for it to be significant."""
        gain, test = self.gain(name).nan_to_num(0), self.test(name)
        hopeless = (test.best_p > self.alpha) & (self.direction(name) == 0) & (gain != 0)
        if not hopeless.any():
            return torch.zeros_like(gain)
        may_be_real = gain.abs() >= (name.limits[1] - name.limits[0]) / 2
        # Among many classes, some have an interval beside 0 by chance, but also a large p-value.
        if (hopeless & (test.p < 0.5)).any():
            low, high = self.open_interval(name)
            may_be_real |= ((low > 0) | (high < 0)) & (test.p < 0.5)
        may_be_real &= test.one_way
        if self.noun != "sample":  # the class lies in so few groups that no change could show
            needed = self.units_needed + math.log2(int((gain != 0).sum()))
            held = self.sizes(name).held
            may_be_real |= (held > 0) & (held < needed)
        return gain.where(hopeless & may_be_real, 0)

    def untested(self, name: Name) -> Tensor:
        """Whether the change is undefined, though at least one model has a value."""
        new, old = self.values(name)
        return self.change(name).isnan() & ~(new.isnan() & old.isnan())

    def untested_losses(self, name: Name) -> Tensor:
        """Of the untested changes, those that look worse.

        An undefined score counts as worse than any value but the worst. So a class looks worse if
        it is no longer predicted, or if it is now invented.
        """
        new, old = self.values(name)
        is_worst = new.fmax(old) == name.worst
        return self.untested(name) & (new.isnan() != is_worst)

    # Which model is better

    @cached_property
    def support(self) -> Tensor:
        return self.values(self.new.catalogue.parse("support"))[0]

    @cached_property
    def _strays(self) -> Tensor:
        """For the new model and the old, whether it predicts each class that has no samples."""
        predicted = torch.stack(self.values(self.new.catalogue.parse("fp"))) > 0
        assert isinstance(self.new, ScoresView)
        return predicted & (self.support == 0) & self.new.on_cpu.tables.not_ignored()

    @cached_property
    def only_predicted(self) -> list[int]:
        """The positions of the classes that a model predicts, but that have no samples."""
        if not isinstance(self.new, ScoresView):
            return []
        tables = self.new.on_cpu.tables
        if tables.per_label and not (tables.averages_defined and tables.zero_division is None):
            return []  # every label is in the averages of both models
        return self._strays.any(0).nonzero()[:, 0].tolist()

    @cached_property
    def with_samples(self) -> Paired:
        """The comparison of the classes that have samples. It is this one if all have, or none."""
        positions = self.support.reshape(-1).nonzero()[:, 0].tolist()
        if len(positions) in (0, self.support.numel()):
            return self
        indices = self.new.at(positions).classes.indices
        view = self.new.showing(Selection(tuple(indices), by_exclusion=True))
        return Paired(view, self.old, self.resampling, self.pairing)

    def averaging_bias(self, name: Name) -> Tensor:
        """How much of an average's gain comes from the models' covering other classes or groups.

        A class that is only predicted adds a 0 to the macro average of a model that predicts it,
        and a mean over groups leaves out those in which that model's score is undefined.
        """
        gain = self.gain(name)
        if name.average == "macro" and not name.is_group_mean and self.only_predicted:
            if self._strays[0].sum() != self._strays[1].sum():
                return (gain - self.with_samples.gain(name)).nan_to_num(0)
        return torch.zeros_like(gain) + self.pair.gain_from_dropouts(name)

    def is_misleading(self, name: Name) -> bool:
        """Whether that bias makes up most of a change, or hides one."""
        bias = self.averaging_bias(name).abs()
        return bool((bias > (self.gain(name).abs() / 2).clamp(min=_NOTICEABLE)).any())

    def binning_error(self, name: Name) -> Tensor:
        """How far the bins of curves may have moved the change."""
        views = [view.on_cpu for view in (self.new, self.old) if name.score.name in AREAS]
        errors = [crowding.error_of(view, name) for view in views if isinstance(view, CurvesView)]
        return sum(errors, torch.zeros_like(self.change(name))).nan_to_num(0)

    def _blur(self, name: Name) -> Tensor:
        """That error where it is large, and else 0."""
        error = self._once("blur", name, self.binning_error)
        return error.where(error > crowding.FAR_OFF, 0)

    def verdicts(self) -> list[tuple[Paired, Name]]:
        """The single scores to show, each with the comparison that has it. The first decides."""
        view, parse = self.new, self.new.catalogue.parse
        first, *others = map(parse, view.verdicts)
        if view.selection is not None:  # overall scores would bring the other classes back in
            others = [name for name in others if name.score.kind != "overall"]
        # Each class that is only predicted would add a 0 to a macro average.
        if self.only_predicted and first.average != "macro":
            others = []
        elif self.only_predicted and view.compared == "recall":
            first = parse("balanced_accuracy")
        elif self.only_predicted:
            return [(self.with_samples, first), *((self, name) for name in others)]
        return [(self, name) for name in (first, *others)]


def largest_first(sizes: Tensor) -> list[int]:
    """The positions of the sizes above 0."""
    sizes = sizes.reshape(-1)
    return sizes.argsort(descending=True, stable=True)[: int((sizes > 0).sum())].tolist()
