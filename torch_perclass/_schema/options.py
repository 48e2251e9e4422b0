"""The options of an accumulator, checked once and then frozen."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Real
from types import SimpleNamespace
from typing import Any, ClassVar

from .checks import check_choice, check_flag, check_int, unwrap
from .classes import check_labels, check_names, codes
from .tasks import BINARY, MULTICLASS, TASKS, Task

MATRIX_BUDGET = 128 * 2**20  # bytes, up to which keep_matrix=None keeps the matrix
HISTOGRAM_BUDGET = 128 * 2**20  # bytes, until which bins=None is halved
MIN_BINS, USUAL_BINS, MAX_BINS = 2**8, 2**13, 2**20
_NO_CLASS = -2  # what an ignored label that is no class is counted as; an unknown one is -1

# A check takes the option's name, its value and the options above it.
Check = Callable[[str, Any, Any], Any]


def option(default: object, check: Check, *, affects_counts: bool = True) -> Any:
    return field(metadata={"default": default, "check": check, "affects_counts": affects_counts})


def _flag(name: str, given: Any, _: Any) -> bool:
    return check_flag(name, given)


def _optional_int(low: float = -math.inf, high: float = math.inf) -> Check:
    return lambda name, given, _: None if given is None else check_int(name, given, low, high)


def _class_names(name: str, given: Any, above: Any) -> tuple[str, ...] | None:
    if given is None:
        return above.labels and tuple(map(str, above.labels))
    names = check_names(name, given, are_values=above.labels is None)
    if above.labels and len(names) != len(above.labels):
        raise ValueError(
            f"class_names has {len(names)} names; expected {len(above.labels)}, one per label."
        )
    return names


def _num_classes(name: str, given: Any, above: Any) -> int:
    task, names = above.task, above.class_names
    if given is None and names is None and task is not BINARY:
        raise ValueError(
            f"task={task.name!r} needs num_classes or class_names, or labels; got none."
        )
    if given is None:
        given = 2 if task is BINARY else len(names)
    classes = check_int(name, given, 1)
    if task is BINARY and classes != 2:
        raise ValueError(f"num_classes is {classes}; task='binary' has 2. Leave it out.")
    if task is MULTICLASS and classes == 1:
        raise ValueError(
            "num_classes is 1; expected at least 2. For one score per sample, pass task='binary' "
            "in its place."
        )
    if names is not None and len(names) != classes:
        given = (
            f"labels has {len(names)} values"
            if above.labels
            else f"class_names has {len(names)} names"
        )
        raise ValueError(f"{given}; expected {classes}, one per class.")
    return classes


def _ignore_index(name: str, given: Any, above: Any) -> int | str | None:
    if isinstance(given, str) and above.labels and isinstance(above.labels[0], str):
        return "".join(given)
    if isinstance(unwrap(given), list | tuple | set | range):
        raise TypeError(
            f"ignore_index is {given!r:.60}; expected an integer. To leave out several values, "
            "pass mask=~torch.isin(target, torch.tensor(values)) to update."
        )
    return None if given is None else check_int(name, given, -(2**63), 2**64 - 1)


def _threshold(_: str, given: Any, above: Any) -> float | tuple[float, ...]:
    given = unwrap(given)
    per_label = isinstance(given, list | tuple)
    values = [unwrap(value) for value in given] if per_label else [given]
    if per_label and (not above.task.multilabel or len(values) != above.num_classes):
        raise ValueError(
            f"threshold has {len(values)} values; expected one number, or with "
            f"task='multilabel' one for each of the {above.num_classes} labels."
        )
    for value in values:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"threshold is {value!r}; expected a number.")
        if not 0 <= float(value) <= 1:
            raise ValueError(
                f"threshold is {value}; expected a probability from 0 to 1, with from_logits too."
            )
    return tuple(map(float, values)) if per_label else float(given)


def _zero_division(_: str, given: Any, __: Any) -> float | None:
    if (given := unwrap(given)) is None:
        return None
    if not isinstance(given, Real) or not (given in (0, 1) or math.isnan(given)):
        raise ValueError(f"zero_division is {given!r}; expected None, 0, 1 or float('nan').")
    return float(given)


def _group_names(name: str, given: Any, _: Any) -> tuple[str, ...] | None:
    names = None if given is None else check_names(name, given)
    if names is not None and codes(names) is None:
        raise ValueError(f"group_names is {names!r:.80}; expected at least one, and none twice.")
    return names


def _num_groups(name: str, given: Any, above: Any) -> int | None:
    named = None if above.group_names is None else len(above.group_names)
    groups = named if given is None else check_int(name, given, 1)
    if named not in (None, groups):
        raise ValueError(f"group_names has {named} names; expected {groups}, one per group.")
    return groups


def _score_range(_: str, given: Any, above: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = [unwrap(end) for end in unwrap(given)] if isinstance(given, Iterable) else []
    numbers = len(ends) == 2 and all(isinstance(end, Real) for end in ends)
    if not numbers or not 0 < ends[1] - ends[0] < math.inf:
        raise ValueError(f"score_range is {given!r:.60}; expected (low, high), finite and rising.")
    if above.from_logits:
        raise ValueError("score_range is for scores that are no logits. Leave out one of the two.")
    return float(ends[0]), float(ends[1])


def _bins(name: str, given: Any, above: Any) -> int | None:
    if not above.curves:
        return None
    if given is not None:
        bins = check_int(name, given, MIN_BINS, MAX_BINS)
        return bins if above.score_range else 1 << (bins - 1).bit_length()
    fitting = HISTOGRAM_BUDGET // (16 * above.num_classes)
    if fitting < MIN_BINS:
        raise ValueError(
            f"{above.num_classes:,} classes leave fewer than {MIN_BINS} bins each within 128 MiB. "
            f"Pass bins={MIN_BINS} to spend {above.num_classes * MIN_BINS >> 16:,} MiB on them."
        )
    return min(USUAL_BINS, 1 << (int(fitting).bit_length() - 1))


def _keep_matrix(name: str, given: Any, above: Any) -> bool:
    if above.curves:
        return False
    if given is None:
        # Up to three classes, the matrix is no larger than three counts per class.
        size = 8 * (above.num_groups or 1) * above.num_classes**2
        return bool(above.task.multilabel or above.num_classes <= 3 or size <= MATRIX_BUDGET)
    keep = check_flag(name, given)
    if above.task.multilabel and not keep:
        raise ValueError(
            "keep_matrix=False does not apply to task='multilabel', whose matrix is only "
            "four counts per label. Leave it out."
        )
    return keep


@dataclass(frozen=True)
class Options:
    """The options of both accumulators. Each needs a line here, and one in a signature."""

    curves: bool = option(False, _flag)  # which of the two it is
    task: Task = option("multiclass", lambda name, x, _: TASKS[check_choice(name, x, TASKS)])
    labels: tuple[int, ...] | tuple[str, ...] | None = option(
        None, lambda _, x, __: None if x is None else check_labels(x)
    )
    class_names: tuple[str, ...] | None = option(None, _class_names)
    num_classes: int = option(None, _num_classes)
    ignore_index: int | str | None = option(None, _ignore_index)
    class_dim: int | None = option(None, _optional_int(), affects_counts=False)
    top_k: int = option(1, lambda name, x, above: check_int(name, x, 1, above.num_classes))
    threshold: float | tuple[float, ...] = option(0.5, _threshold)
    from_logits: bool = option(False, _flag)
    zero_division: float | None = option(None, _zero_division, affects_counts=False)
    on_invalid: str = option(
        "raise",
        lambda name, x, _: check_choice(name, x, ("raise", "defer", "skip")),
        affects_counts=False,
    )
    use_weights: bool = option(False, _flag)
    group_names: tuple[str, ...] | None = option(None, _group_names)
    num_groups: int | None = option(None, _num_groups)
    keep_matrix: bool = option(None, _keep_matrix)
    score_range: tuple[float, float] | None = option(None, _score_range)
    bins: int | None = option(None, _bins)

    ignored_code: ClassVar[int | None]  # `ignore_index` once labels have become indices

    def __post_init__(self) -> None:
        code, labels = self.ignore_index, list[int | str](self.labels or ())
        if code is not None and labels:
            code = labels.index(code) if code in labels else _NO_CLASS
        object.__setattr__(self, "ignored_code", code)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {each.name: each.metadata["default"] for each in fields(cls)}

    @classmethod
    def check(cls, given: Mapping[str, Any]) -> Options:
        """Pick the options out of `given`, refuse what is wrong, and fill in what is missing."""
        checked = SimpleNamespace()
        for each in fields(cls):
            name, default = each.name, each.metadata["default"]
            value = each.metadata["check"](name, given.get(name, default), checked)
            setattr(checked, name, value)
            unfit = name != "curves" and name in checked.task.inapplicable
            if unfit and value != default and not (checked.curves and name == "from_logits"):
                tasks = [task.name for task in TASKS.values() if name not in task.inapplicable]
                raise ValueError(
                    f"{name}={value!r} does not apply to task={checked.task.name!r}, only to "
                    f"{' and '.join(tasks)}. Leave it out, or change the task."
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
        return 2 if self.task.thresholded else self.num_classes

    @property
    def ignored_class(self) -> int | None:
        """The class that `ignore_index` names. For multilabel it is a value, never a label."""
        index = self.ignored_code
        if self.task.multilabel or index is None or not 0 <= index < self.num_classes:
            return None
        return index

    @property
    def text_labels(self) -> bool:
        return self.labels is not None and isinstance(self.labels[0], str)

    @cached_property
    def class_codes(self) -> dict[Any, int] | None:
        """The number that each string in the input stands for, or None if that is not known."""
        labels: Any = self.labels
        found = codes(labels) if self.text_labels else codes(self.class_names, labels)
        if found is None or self.task.multilabel:
            return None
        ignored = self.ignored_code if self.text_labels else self.ignore_index
        if isinstance(ignored, int):  # NumPy turns a number in a list of strings into a string
            found = {self.ignore_index: ignored, str(self.ignore_index): ignored} | found
        return found

    @cached_property
    def group_codes(self) -> dict[Any, int] | None:
        return codes(self.group_names)

    def counting_differences(self, other: Options) -> str:
        """Why counts made under the two cannot be added, or "" if they can."""
        if self.curves != other.curves:
            return "only one of the two holds curves"
        return self.differences(
            other, [f.name for f in fields(self) if f.metadata["affects_counts"]]
        )

    def differences(self, other: Options, names: Iterable[str]) -> str:
        mine, theirs = self.plain(), other.plain()
        return "; ".join(_difference(n, mine[n], theirs[n]) for n in names if mine[n] != theirs[n])


def _difference(name: str, mine: Any, theirs: Any) -> str:
    if isinstance(mine, tuple) and isinstance(theirs, tuple) and len(mine) == len(theirs):
        index = next(i for i in range(len(mine)) if mine[i] != theirs[i])
        name, mine, theirs = f"{name}[{index}]", mine[index], theirs[index]
    return f"{name} is {mine!r:.80} here and {theirs!r:.80} there"
