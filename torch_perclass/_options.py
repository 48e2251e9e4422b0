"""The metric's options, checked once and then frozen."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

MATRIX_BUDGET = 128 * 2**20  # bytes, up to which keep_matrix=None keeps the matrix

# The options that only some tasks take: their default, and those tasks.
_TASK_OPTIONS = {
    "class_dim": (None, ("multiclass", "multilabel")),
    "top_k": (1, ("multiclass",)),
    "threshold": (0.5, ("binary", "multilabel")),
    "from_logits": (False, ("binary", "multilabel")),
}


@dataclass(frozen=True)
class Options:
    """What `PerClassMetrics` was given, as plain values. `check_options` builds it."""

    task: str
    num_classes: int
    class_names: tuple[str, ...] | None
    ignore_index: int | None
    class_dim: int | None
    top_k: int
    threshold: float | tuple[float, ...]
    from_logits: bool
    zero_division: float | None
    on_invalid: str
    use_weights: bool
    num_groups: int | None
    keep_matrix: bool

    def plain(self) -> dict[str, Any]:
        """The options as strict JSON values, which `from_plain` reads back."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.zero_division is not None and math.isnan(self.zero_division):
            values["zero_division"] = "nan"
        return values

    @staticmethod
    def from_plain(values: Mapping[str, Any]) -> Options:
        if values["zero_division"] == "nan":
            values = {**values, "zero_division": math.nan}
        return check_options(**values)

    @property
    def ignored_class(self) -> int | None:
        """The class that `ignore_index` names. For multilabel it is a value, never a label."""
        index = self.ignore_index
        if self.task == "multilabel" or index is None or not 0 <= index < self.num_classes:
            return None
        return index

    def counting_differences(self, other: Options) -> str:
        """Why counts made under the two cannot be added, or "" if they can."""
        mine, theirs = self.plain(), other.plain()
        return "; ".join(
            _difference(name, mine[name], theirs[name])
            for name in mine
            if mine[name] != theirs[name]
            and name not in ("class_dim", "zero_division", "on_invalid")
        )


def _difference(name: str, mine: Any, theirs: Any) -> str:
    if isinstance(mine, tuple) and isinstance(theirs, tuple) and len(mine) == len(theirs):
        index = next(i for i in range(len(mine)) if mine[i] != theirs[i])
        name, mine, theirs = f"{name}[{index}]", mine[index], theirs[index]
    return f"{name} is {mine!r:.80} here and {theirs!r:.80} there"


def check_options(
    num_classes: Any = None,
    *,
    class_names: Any = None,
    task: Any = "multiclass",
    ignore_index: Any = None,
    class_dim: Any = None,
    top_k: Any = 1,
    threshold: Any = 0.5,
    from_logits: Any = False,
    zero_division: Any = None,
    on_invalid: Any = "raise",
    use_weights: Any = False,
    num_groups: Any = None,
    keep_matrix: Any = None,
) -> Options:
    """Refuse what is wrong or without meaning, and fill in what was left out."""
    check_choice("task", task, ("multiclass", "binary", "multilabel"))
    check_choice("on_invalid", on_invalid, ("raise", "defer", "skip"))
    names = _names(class_names)
    classes = _num_classes(num_classes, names, task)
    groups = None if num_groups is None else check_int("num_groups", num_groups, 1)
    if ignore_index is not None:
        ignore_index = check_int("ignore_index", ignore_index, -(2**63), 2**64 - 1)
    options = Options(
        task=task,
        num_classes=classes,
        class_names=names,
        ignore_index=ignore_index,
        class_dim=None if class_dim is None else check_int("class_dim", class_dim),
        top_k=check_int("top_k", top_k, 1, classes),
        threshold=_threshold(threshold, classes, task),
        from_logits=check_flag("from_logits", from_logits),
        zero_division=_zero_division(zero_division),
        on_invalid=on_invalid,
        use_weights=check_flag("use_weights", use_weights),
        num_groups=groups,
        keep_matrix=_keep_matrix(keep_matrix, classes, groups or 1, task),
    )
    for name, (default, tasks) in _TASK_OPTIONS.items():
        if task not in tasks and (value := getattr(options, name)) != default:
            raise ValueError(
                f"{name}={value!r} does not apply to task={task!r}, only to "
                f"{' and '.join(tasks)}. Leave it out, or change the task."
            )
    return options


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}.")


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value := _unwrap(value), bool):
        raise TypeError(f"{name} is {value!r}; expected True or False.")
    return value


def check_int(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    if isinstance(value := _unwrap(value), bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}; expected an integer.")
    if not low <= (number := operator.index(value)) <= high:
        span = f"at least {low}" if high == math.inf else f"{low} to {high}"
        raise ValueError(f"{name} is {number}; expected {span}.")
    return number


def _unwrap(value: Any) -> Any:
    """Arrays, tensors and their scalars as Python values."""
    return value.tolist() if hasattr(value, "tolist") else value


def _names(given: Any) -> tuple[str, ...] | None:
    if given is None:
        return None
    if isinstance(given, Mapping):
        # Keys are compared as text, since a mapping that went through JSON has "0" for 0.
        by_index = {str(key): name for key, name in given.items()}
        if by_index.keys() != {str(i) for i in range(len(given))}:
            raise ValueError(
                f"class_names has the keys {list(given)!r:.80}; expected the indices 0 to "
                f"{len(given) - 1}. If it maps names to indices, invert it."
            )
        given = [by_index[str(i)] for i in range(len(given))]
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(
            f"class_names is {given!r:.80}; expected a list of names in class order, "
            "or a mapping from index to name."
        )
    # Joining turns a subclass of str into a plain one, which is safe to store.
    return tuple("".join(n if isinstance(n, str) else str(n)) for n in _unwrap(given))


def _num_classes(given: Any, names: tuple[str, ...] | None, task: str) -> int:
    if given is None and names is None and task != "binary":
        raise ValueError(f"task={task!r} needs num_classes or class_names; got neither.")
    if given is None:
        given = 2 if task == "binary" or names is None else len(names)
    classes = check_int("num_classes", given, 1)
    if task == "binary" and classes != 2:
        raise ValueError(f"num_classes is {classes}; task='binary' has 2. Leave it out.")
    if task == "multiclass" and classes == 1:
        raise ValueError(
            "num_classes is 1; expected at least 2. For one score a sample, pass task='binary'."
        )
    if names is not None and len(names) != classes:
        raise ValueError(f"class_names has {len(names)} names; expected {classes}, one a class.")
    return classes


def _threshold(given: Any, classes: int, task: str) -> float | tuple[float, ...]:
    given = _unwrap(given)
    per_label = isinstance(given, list | tuple)
    values = [_unwrap(value) for value in given] if per_label else [given]
    if per_label and (task != "multilabel" or len(values) != classes):
        raise ValueError(
            f"threshold has {len(values)} values; expected one number, or with "
            f"task='multilabel' one for each of the {classes} labels."
        )
    for value in values:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"threshold is {value!r}; expected a number.")
        if not 0 <= float(value) <= 1:
            raise ValueError(
                f"threshold is {value}; expected a probability from 0 to 1, with from_logits too."
            )
    return tuple(map(float, values)) if per_label else float(given)


def _zero_division(given: Any) -> float | None:
    if (given := _unwrap(given)) is None:
        return None
    if not isinstance(given, Real) or not (given in (0, 1) or math.isnan(given)):
        raise ValueError(f"zero_division is {given!r}; expected None, 0, 1 or float('nan').")
    return float(given)


def _keep_matrix(given: Any, classes: int, groups: int, task: str) -> bool:
    if given is None:
        # Up to three classes, the matrix is no larger than three counts a class.
        return task == "multilabel" or classes <= 3 or 8 * groups * classes**2 <= MATRIX_BUDGET
    keep = check_flag("keep_matrix", given)
    if task == "multilabel" and not keep:
        raise ValueError(
            "keep_matrix=False does not apply to task='multilabel', whose matrix is only "
            "four counts a label. Leave it out."
        )
    return keep
