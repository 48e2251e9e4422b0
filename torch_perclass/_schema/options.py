"""The options of an accumulator, checked once and then frozen."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from types import SimpleNamespace
from typing import Any

from .checks import check_choice, check_flag, check_int, unwrap
from .classes import check_names
from .tasks import BINARY, MULTICLASS, TASKS, Task

MATRIX_BUDGET = 128 * 2**20  # bytes, up to which keep_matrix=None keeps the matrix

# A check takes the option's name, its value and the options above it.
Check = Callable[[str, Any, Any], Any]


def option(default: object, check: Check, *, affects_counts: bool = True) -> Any:
    return field(metadata={"default": default, "check": check, "affects_counts": affects_counts})


def _flag(name: str, given: Any, _: Any) -> bool:
    return check_flag(name, given)


def _optional_int(low: float = -math.inf, high: float = math.inf) -> Check:
    return lambda name, given, _: None if given is None else check_int(name, given, low, high)


def _num_classes(name: str, given: Any, above: Any) -> int:
    task, names = above.task, above.class_names
    if given is None and names is None and task is not BINARY:
        raise ValueError(f"task={task.name!r} needs num_classes or class_names; got neither.")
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
        raise ValueError(f"class_names has {len(names)} names; expected {classes}, one per class.")
    return classes


def _ignore_index(name: str, given: Any, _: Any) -> int | None:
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


def _keep_matrix(name: str, given: Any, above: Any) -> bool:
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
    """The options of `PerClassMetrics`. An option needs a line here and one in that signature."""

    task: Task = option("multiclass", lambda name, x, _: TASKS[check_choice(name, x, TASKS)])
    class_names: tuple[str, ...] | None = option(
        None, lambda _, x, __: None if x is None else check_names(x)
    )
    num_classes: int = option(None, _num_classes)
    ignore_index: int | None = option(None, _ignore_index)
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
    num_groups: int | None = option(None, _optional_int(1))
    keep_matrix: bool = option(None, _keep_matrix)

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
            if name in checked.task.inapplicable and value != default:
                tasks = [task.name for task in TASKS.values() if name not in task.inapplicable]
                raise ValueError(
                    f"{name}={value!r} does not apply to task={checked.task.name!r}, only to "
                    f"{' and '.join(tasks)}. Leave it out, or change the task."
                )
        return cls(**vars(checked))

    def plain(self) -> dict[str, Any]:
        """The options as values that strict JSON can hold."""
        values = vars(self) | {"task": self.task.name}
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
        index = self.ignore_index
        if self.task.multilabel or index is None or not 0 <= index < self.num_classes:
            return None
        return index

    def counting_differences(self, other: Options) -> str:
        """Why counts made under the two cannot be added, or "" if they can."""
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
