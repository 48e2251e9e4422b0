"""The tasks, what each option may be, and `Options`, which are checked once and then frozen."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum
from functools import cached_property
from numbers import Real
from types import SimpleNamespace
from typing import Any, ClassVar

from .checks import check_choice, check_flag, check_int, unwrap
from .classes import (
    Classes,
    check_labels,
    check_names,
    check_not_indices,
    codes,
    numbers_in,
    per_class,
)
from .tags import SCHEMES, check_spellings, check_tags, entity_types, read_tags


@dataclass(frozen=True)
class Task:
    name: str
    inapplicable: tuple[str, ...]  # the options that it does not take
    why_inapplicable: str  # the reason, for the error message
    thresholded: bool = False  # each score is compared with a threshold, not with other scores
    multilabel: bool = False  # a sample may have any number of the classes
    sentences: bool = False  # each row is a sequence of tags, and its entities are scored


MULTICLASS = Task("multiclass", ("threshold", "from_logits", "scheme"), "the highest score wins")
BINARY = Task(
    "binary", ("class_dim", "top_k", "scheme"), "a sample has a single score", thresholded=True
)
MULTILABEL = Task(
    "multilabel",
    ("top_k", "labels", "scheme"),
    "each label is a 0 or 1 of its own",
    thresholded=True,
    multilabel=True,
)
ENTITIES = Task(
    "entities",
    ("threshold", "from_logits", "top_k", "labels", "use_weights"),
    "each token has one of the tags in class_names, and each entity counts once",
    sentences=True,
)
TASKS = {task.name: task for task in (MULTICLASS, BINARY, MULTILABEL, ENTITIES)}

MATRIX_BUDGET = 128 * 2**20  # bytes; by default, a larger matrix is not kept
HISTOGRAM_BUDGET = 128 * 2**20  # bytes; by default, the number of bins is halved until they fit
MIN_BINS, USUAL_BINS, MAX_BINS = 2**8, 2**13, 2**20
MAX_CLASSES_OF_SAMPLES = 2**15  # two classes and a margin share one int64
MAX_ID = 2**63 - 1  # of a group

# A check takes the option's name, the given value, and the options that were checked before it.
Check = Callable[[str, Any, Any], Any]


def _flag(name: str, given: Any, _: Any) -> bool:
    return check_flag(name, given)


def _optional_int(low: float = -math.inf, high: float = math.inf) -> Check:
    return lambda name, given, _: None if given is None else check_int(name, given, low, high)


def _scheme(name: str, given: Any, _: Any) -> str | None:
    if isinstance(given, type):  # seqeval's schemes are classes
        given = given.__name__
    if given is not None and not (isinstance(given, str) and given in SCHEMES):
        raise ValueError(
            f"scheme is {given!r}; expected None or one of {', '.join(SCHEMES)}. BIO is IOB2, and "
            "BIOES is IOBES. For IOB1 and IOE1, leave out scheme."
        )
    return None if given is None else str(given)


def _with_names_as_tags(given: Mapping[str, Any]) -> dict[str, Any]:
    """Move `class_names` to `tags`. For entities, users name the tags, and the classes follow."""
    names, count = given.get("class_names"), given.get("num_classes")
    names = None if names is None else check_names("class_names", names)
    if names is not None and count is not None and check_int("num_classes", count) != len(names):
        raise ValueError(f"class_names has {len(names)} tags; expected {count}, as num_classes.")
    moved = {**given, "tags": names, "class_names": None, "num_classes": None}
    if names and isinstance(ignored := given.get("ignore_index"), str) and ignored in names:
        moved["ignore_index"] = names.index(ignored)
    if names:  # only here, since stored results may hold such tags
        check_spellings(names, moved.get("ignore_index"))
    return moved


def with_group_ids(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Note if `group_names` are whole numbers, which `update` then looks up as it does labels."""
    if (names := given.get("group_names")) is None:
        return given
    names = list(names) if isinstance(names, Iterator) else names
    ids = None if isinstance(names, type) else numbers_in(names)
    if ids is None or not all(abs(x) < MAX_ID and x % 1 == 0 for x in ids):
        return {**given, "group_names": names}
    return {**given, "group_names": [str(int(each)) for each in ids], "groups_are_ids": True}


def _tags(name: str, given: Any, checked: Any) -> tuple[str, ...] | None:
    if not checked.task.sentences:
        return None
    if checked.curves:
        raise ValueError(
            "task='entities' has no curves, since a model scores tokens and not entities. For the "
            "curves of each tag, use task='multiclass' with class_dim=-1."
        )
    if given is None:
        raise ValueError(
            "task='entities' needs the tags as class_names, such as ['O', 'B-PER', 'I-PER'] or "
            "model.config.id2label; got none."
        )
    names = check_names(name, given)
    check_tags(names, checked.ignore_index, checked.scheme)
    return names


def _class_names(name: str, given: Any, checked: Any) -> tuple[str, ...] | None:
    if checked.tags:
        return entity_types(read_tags(checked.tags, checked.ignore_index))
    if given is None:
        return checked.labels and tuple(map(str, checked.labels))
    given = list(given) if isinstance(given, Iterator) else given
    names = check_names(name, given)
    if checked.labels is None and not checked.task.multilabel:
        check_not_indices(name, given, "pass them as labels=")
    if checked.labels and len(names) != len(checked.labels):
        raise ValueError(
            f"class_names has {len(names)} names; expected {len(checked.labels)}, one per label."
        )
    return names


def _num_classes(name: str, given: Any, checked: Any) -> int:
    task, names = checked.task, checked.class_names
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
            "instead of num_classes."
        )
    if names is not None and len(names) != classes:
        option, noun = ("labels", "values") if checked.labels else ("class_names", "names")
        raise ValueError(f"{option} has {len(names)} {noun}; expected {classes}, one per class.")
    return classes


def _top_k(name: str, given: Any, checked: Any) -> int:
    if name in checked.task.inapplicable:  # `Options.check` then says why
        return check_int(name, given, 1)
    return check_int(name, given, 1, checked.num_classes)


def _ignore_index(name: str, given: Any, checked: Any) -> int | str | None:
    given = given.value if isinstance(given, Enum) else given
    if isinstance(given, str) and checked.labels and isinstance(checked.labels[0], str):
        return "".join(given)
    if isinstance(unwrap(given), list | tuple | set | range):
        raise TypeError(
            f"ignore_index is {given!r:.60}; expected an integer. To leave out several values, "
            "pass mask=~torch.isin(target, torch.tensor(values)) to update, or with strings use "
            "numpy.isin."
        )
    return None if given is None else check_int(name, given, -(2**63), 2**64 - 1)


def _threshold(name: str, given: Any, checked: Any) -> float | tuple[float, ...]:
    if not isinstance(values := unwrap(given), list | tuple | Mapping):
        return _probability(name, values)
    count, by_position = checked.num_classes, not isinstance(values, Mapping)
    if not checked.task.multilabel or (by_position and len(values) != count):
        raise ValueError(
            f"threshold has {len(values)} values; expected one number, or with "
            f"task='multilabel' one for each of the {count} labels."
        )
    labels = Classes(range(count), checked.class_names)
    pairs = zip(labels.names, per_class(name, given, labels), strict=True)
    return tuple(_probability(f"{name} for the label {label!r}", value) for label, value in pairs)


def _probability(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} is {value!r}; expected a number.")
    if math.isnan(value):
        raise ValueError(
            f"{name} is NaN; expected a probability. A tuned threshold is NaN where there is no "
            "operating point, and the point's report lists those labels. If one has too few "
            "samples for confidence, take its threshold from at() without confidence, which "
            "reaches the target only on those samples. If one has no positives, choose a value, as "
            "with threshold.nan_to_num(0.5), which keeps no target."
        )
    if not 0 <= float(value) <= 1:
        raise ValueError(
            f"{name} is {value}; expected a probability from 0 to 1, even with from_logits=True."
        )
    return float(value)


def _zero_division(_: str, given: Any, __: Any) -> float | None:
    if (given := unwrap(given)) is None:
        return None
    if not isinstance(given, Real) or not (given in (0, 1) or math.isnan(given)):
        raise ValueError(f"zero_division is {given!r}; expected None, 0, 1 or float('nan').")
    return float(given)


def _group_names(name: str, given: Any, _: Any) -> tuple[str, ...] | None:
    names = None if given is None else check_names(name, given)
    check_not_indices(name, given, "pass them as a list of integers")
    if names is not None and codes(names) is None:
        raise ValueError(f"group_names is {names!r:.80}; expected at least one, and none twice.")
    return names


def _num_groups(name: str, given: Any, checked: Any) -> int | None:
    named = None if checked.group_names is None else len(checked.group_names)
    groups = named if given is None else check_int(name, given, 1)
    if named not in (None, groups):
        raise ValueError(f"group_names has {named} names; expected {groups}, one per group.")
    return groups


def _score_range(_: str, given: Any, checked: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = [unwrap(end) for end in unwrap(given)] if isinstance(given, Iterable) else []
    numbers = len(ends) == 2 and all(isinstance(end, Real) for end in ends)
    if not numbers or not 0 < ends[1] - ends[0] < math.inf:
        raise ValueError(
            f"score_range is {given!r:.60}; expected (low, high), both finite and with low < high."
        )
    if checked.from_logits:
        raise ValueError(
            "score_range cannot be combined with from_logits=True. Leave out one of the two."
        )
    return float(ends[0]), float(ends[1])


def _bins(name: str, given: Any, checked: Any) -> int | None:
    if not checked.curves:
        return None
    if given is not None:
        count = check_int(name, given, MIN_BINS, MAX_BINS)
        return count if checked.score_range else 1 << (count - 1).bit_length()
    groups, classes = checked.num_groups or 1, 1 if checked.task is BINARY else checked.num_classes
    pairs = groups * classes
    fitting = HISTOGRAM_BUDGET // (16 * pairs)
    if fitting < MIN_BINS:
        counted = f"{checked.num_classes:,} classes"
        fix = f"Pass bins={MIN_BINS} to spend {pairs * MIN_BINS >> 16:,} MiB on them."
        if groups > 1:
            most = HISTOGRAM_BUDGET // (16 * MIN_BINS * classes)
            counted += f" in {groups:,} groups"
            fix = f"Use fewer groups: up to {most:,} fit. {fix.replace('Pass', 'Or pass')}"
        raise ValueError(f"{counted} leave fewer than {MIN_BINS} bins each within 128 MiB. {fix}")
    return min(USUAL_BINS, 1 << (int(fitting).bit_length() - 1))


def _keep_matrix(name: str, given: Any, checked: Any) -> bool:
    if checked.curves:
        return False
    always = checked.task.multilabel or checked.task.sentences
    if given is None:
        # Up to three classes, the matrix is no larger than three counts per class.
        size = 8 * (checked.num_groups or 1) * checked.num_classes**2
        return bool(always or checked.num_classes <= 3 or size <= MATRIX_BUDGET)
    keep = check_flag(name, given)
    if always and not keep:
        raise ValueError(
            f"keep_matrix=False does not apply to task={checked.task.name!r}, whose matrix is "
            "small. Leave it out."
        )
    return keep


def _num_samples(name: str, given: Any, checked: Any) -> int | None:
    if given is None:
        return None
    if checked.task.multilabel:
        raise ValueError(
            "PerClassSamples keeps one decision per sample, and task='multilabel' has one per "
            "label. Use task='binary' on the column of one label."
        )
    if checked.task.sentences:
        raise ValueError(
            "PerClassSamples keeps one decision per sample, and task='entities' has any number in "
            "a sentence. To list the wrong entities, use entity_mistakes."
        )
    if checked.num_classes > MAX_CLASSES_OF_SAMPLES:
        raise ValueError(
            f"There are {checked.num_classes:,} classes; PerClassSamples takes up to "
            f"{MAX_CLASSES_OF_SAMPLES:,}, since it keeps both classes of a sample in 8 bytes."
        )
    if checked.curves or checked.use_weights or checked.num_groups is not None:
        raise ValueError("num_samples does not go with curves, weights or groups.")
    return check_int(name, given, 1)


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


def option(default: object, check: Check, *, affects_counts: bool = True) -> Any:
    return field(metadata={"default": default, "check": check, "affects_counts": affects_counts})


@dataclass(frozen=True)
class Options:
    """The options of all accumulators. They are checked in the order in which they stand here.

    A new option needs a line here, and a parameter in the signature of its accumulator.
    """

    curves: bool = option(False, _flag)  # whether it is `PerClassCurves`
    task: Task = option("multiclass", lambda name, x, _: TASKS[check_choice(name, x, TASKS)])
    labels: tuple[int, ...] | tuple[str, ...] | None = option(
        None, lambda _, x, __: None if x is None else check_labels(x)
    )
    ignore_index: int | str | None = option(None, _ignore_index)
    scheme: str | None = option(None, _scheme)
    # Users pass the tags of entities as class_names. Here the classes are the entities' types.
    tags: tuple[str, ...] | None = option(None, _tags, affects_counts=False)
    class_names: tuple[str, ...] | None = option(None, _class_names)
    num_classes: int = option(None, _num_classes)
    class_dim: int | None = option(None, _optional_int(), affects_counts=False)
    top_k: int = option(1, _top_k)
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
    # `group_names` were given as integers, so `update` looks the integers in `group` up in them.
    groups_are_ids: bool = option(False, _flag, affects_counts=False)
    num_groups: int | None = option(None, _num_groups)
    keep_matrix: bool = option(None, _keep_matrix)
    score_range: tuple[float, float] | None = option(None, _score_range)
    bins: int | None = option(None, _bins)
    # Further edges of the bins, from the scores of whole arrays: just below and at each of some.
    edges: tuple[float, ...] | None = option(
        None, lambda _, x, __: None if x is None else _edges(x)
    )
    num_samples: int | None = option(None, _num_samples)  # only `PerClassSamples` has it
    # `evaluate` found the classes as text and sorted them, so their order is no scale.
    unordered: bool = option(False, _flag, affects_counts=False)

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
            given = _with_names_as_tags(given)
        given = with_group_ids(given)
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
