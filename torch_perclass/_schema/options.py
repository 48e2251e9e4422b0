"""The options of an accumulator, checked once and then frozen, and their thresholds as logits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar

from . import option_rules as rules
from .checks import check_choice
from .classes import check_labels, codes
from .option_rules import ENTITIES, TASKS, Task

OVERSHOOT = 0.001  # how far a probability may lie outside [0, 1]
_EDGE_BITS = 15  # no bin edge has more significant bits than this


def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x)) if x > -709 else 0.0


def logit(p: float) -> float:
    """The inverse of `sigmoid`. If `p` is the sigmoid of a bin edge, it returns exactly that edge.

    A threshold chosen on curves then gives the same counts in `PerClassMetrics`.
    """
    if p in (0, 1):
        return math.inf if p else -math.inf
    mantissa, exponent = math.frexp(x := math.log(p / (1 - p)))
    edge = math.ldexp(round(mantissa * 2**_EDGE_BITS), exponent - _EDGE_BITS)
    return edge if sigmoid(edge) == p else x


# The index for an `ignore_index` that is not in `labels`. Unknown labels get -1.
_IGNORED_LABEL = -2


def option(default: object, check: rules.Check, *, affects_counts: bool = True) -> Any:
    return field(metadata={"default": default, "check": check, "affects_counts": affects_counts})


@dataclass(frozen=True)
class Options:
    """The options of all accumulators. They are checked in the order in which they stand here.

    A new option needs a line here, and a parameter in the signature of its accumulator.
    """

    curves: bool = option(False, rules.flag)  # whether it is `PerClassCurves`
    task: Task = option("multiclass", lambda name, x, _: TASKS[check_choice(name, x, TASKS)])
    labels: tuple[int, ...] | tuple[str, ...] | None = option(
        None, lambda _, x, __: None if x is None else check_labels(x)
    )
    ignore_index: int | str | None = option(None, rules.ignore_index)
    scheme: str | None = option(None, rules.scheme)
    # Users pass the tags of entities as class_names. Here the classes are the entities' types.
    tags: tuple[str, ...] | None = option(None, rules.tags, affects_counts=False)
    class_names: tuple[str, ...] | None = option(None, rules.class_names)
    num_classes: int = option(None, rules.num_classes)
    class_dim: int | None = option(None, rules.optional_int(), affects_counts=False)
    top_k: int = option(1, rules.top_k)
    threshold: float | tuple[float, ...] = option(0.5, rules.threshold)
    from_logits: bool = option(False, rules.flag)
    zero_division: float | None = option(None, rules.zero_division, affects_counts=False)
    on_invalid: str = option(
        "raise",
        lambda name, x, _: check_choice(name, x, ("raise", "defer", "skip")),
        affects_counts=False,
    )
    use_weights: bool = option(False, rules.flag)
    group_names: tuple[str, ...] | None = option(None, rules.group_names)
    # `group_names` were given as integers, so `update` looks the integers in `group` up in them.
    groups_are_ids: bool = option(False, rules.flag, affects_counts=False)
    num_groups: int | None = option(None, rules.num_groups)
    keep_matrix: bool = option(None, rules.keep_matrix)
    score_range: tuple[float, float] | None = option(None, rules.score_range)
    bins: int | None = option(None, rules.bins)
    # Further edges of the bins, from the scores of whole arrays: just below and at each of some.
    edges: tuple[float, ...] | None = option(
        None, lambda _, x, __: None if x is None else _edges(x)
    )
    num_samples: int | None = option(None, rules.num_samples)  # only `PerClassSamples` has it
    # `evaluate` found the classes as text and sorted them, so their order is no scale.
    unordered: bool = option(False, rules.flag, affects_counts=False)

    ignored_code: ClassVar[int | None]  # `ignore_index` once labels have become indices
    cutoffs: ClassVar[tuple[float, ...]]  # the thresholds on the scale of the scores

    def __post_init__(self) -> None:
        code, labels = self.ignore_index, list[int | str](self.labels or ())
        if code is not None and labels:
            code = labels.index(code) if code in labels else _IGNORED_LABEL
        object.__setattr__(self, "ignored_code", code)
        given = self.threshold if isinstance(self.threshold, tuple) else (self.threshold,)
        object.__setattr__(self, "cutoffs", tuple(map(self._cutoff, given)))

    def _cutoff(self, threshold: float) -> float:
        if self.from_logits:
            return logit(threshold)
        # A probability that overshoots 1 counts as 1, as in the curves, so none lies above that.
        return 1 + OVERSHOOT if threshold == 1 else threshold

    @property
    def margin_origin(self) -> float:
        """The binary score whose margin is 0."""
        return self.cutoffs[0] if self.from_logits else min(self.cutoffs[0], 1.0)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {each.name: each.metadata["default"] for each in fields(cls)}

    @classmethod
    def check(cls, given: Mapping[str, Any]) -> Options:
        """Pick the options out of `given`, refuse what is wrong, and fill in what is missing."""
        if given.get("task") == ENTITIES.name and "tags" not in given:
            given = rules.with_names_as_tags(given)
        given = rules.with_group_ids(given)
        checked = SimpleNamespace()
        for each in fields(cls):
            name, default = each.name, each.metadata["default"]
            value = each.metadata["check"](name, given.get(name, default), checked)
            setattr(checked, name, value)
            unfit = name != "curves" and name in checked.task.inapplicable
            if unfit and value != default and not (checked.curves and name == "from_logits"):
                tasks = [task.name for task in TASKS.values() if name not in task.inapplicable]
                raise ValueError(
                    f"{name}={value!r} does not apply to task={checked.task.name!r}, where "
                    f"{checked.task.why_inapplicable}. Leave it out, or change the task to "
                    f"{' or '.join(tasks)}."
                )
        return cls(**vars(checked))

    def plain(self) -> dict[str, Any]:
        """The options as values that strict JSON can hold."""
        values = {name: getattr(self, name) for name in self.defaults()} | {"task": self.task.name}
        if self.zero_division is not None and math.isnan(self.zero_division):
            values["zero_division"] = "nan"
        return values

    @property
    def num_labels(self) -> int:
        """How many values a target can take."""
        return 2 if self.task.thresholded else len(self.tags or ()) or self.num_classes

    @property
    def label_names(self) -> tuple[str, ...] | None:
        """The names of the values that a target can take."""
        return self.tags or self.class_names

    @property
    def ignored_class(self) -> int | None:
        """The index of the class that is `ignore_index`. Multilabel and entities have none."""
        index = None if self.task.multilabel or self.tags else self.ignored_code
        if index is None or not 0 <= index < self.num_classes:
            return None
        return index

    @property
    def text_labels(self) -> bool:
        return self.labels is not None and isinstance(self.labels[0], str)

    @cached_property
    def class_codes(self) -> dict[Any, int] | None:
        """A map from the strings in the input to numbers. None if strings cannot be looked up."""
        labels: Any = self.labels
        found = codes(labels) if self.text_labels else codes(self.class_names, labels)
        if self.tags:  # if two tags share a name, the name stands for the one that is not ignored
            ignored_first = sorted(enumerate(self.tags), key=lambda x: x[0] != self.ignore_index)
            found = {name: index for index, name in ignored_first}
        if found is None or self.task.multilabel:
            return None
        ignored = self.ignored_code if self.text_labels else self.ignore_index
        if isinstance(ignored, int):  # NumPy turns a number in a list of strings into a string
            found = {self.ignore_index: ignored, str(self.ignore_index): ignored} | found
        return found

    @property
    def group_ids(self) -> tuple[int, ...] | None:
        """The integers that stand for the groups in the input. None if their indices do."""
        names = self.group_names if self.groups_are_ids else None
        return tuple(map(int, names)) if names else None

    @cached_property
    def group_codes(self) -> dict[Any, int] | None:
        """A map from the strings in `group` to the numbers that stand for them in the input."""
        return codes(self.group_names, self.group_ids)

    @cached_property
    def group_indices(self) -> dict[Any, int] | None:
        return codes(self.group_names)

    def counting_differences(self, other: Options) -> str:
        """Why counts made under the two cannot be added, or "" if they can."""
        if self.curves != other.curves:
            return "only one of the two holds curves"
        if self.edges != other.edges:
            return (
                "evaluate fits the bins of binary curves to their scores, so these have different "
                "bins. To add up parts, count each with PerClassCurves"
            )
        return self.differences(
            other, [f.name for f in fields(self) if f.metadata["affects_counts"]]
        )

    def differences(self, other: Options, names: Iterable[str]) -> str:
        mine, theirs = self.plain(), other.plain()
        return "; ".join(_difference(n, mine[n], theirs[n]) for n in names if mine[n] != theirs[n])


def _edges(given: Iterable[float]) -> tuple[float, ...]:
    edges = tuple(map(float, given))
    if len(edges) % 2 or not all(map(math.isfinite, edges)) or list(edges) != sorted(edges):
        raise ValueError("edges must be pairs of finite numbers, in rising order.")
    return edges


def _difference(name: str, mine: Any, theirs: Any) -> str:
    if isinstance(mine, tuple) and isinstance(theirs, tuple) and len(mine) == len(theirs):
        index = next(i for i in range(len(mine)) if mine[i] != theirs[i])
        name, mine, theirs = f"{name}[{index}]", mine[index], theirs[index]
    return f"{name} is {mine!r:.80} here and {theirs!r:.80} there"
