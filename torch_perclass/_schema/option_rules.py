"""The tasks, what each option may be, and what it becomes if it is left out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from numbers import Real
from typing import Any

from .checks import check_flag, check_int, unwrap
from .classes import Classes, check_names, check_not_indices, codes, numbers_in, per_class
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


def flag(name: str, given: Any, _: Any) -> bool:
    return check_flag(name, given)


def optional_int(low: float = -math.inf, high: float = math.inf) -> Check:
    return lambda name, given, _: None if given is None else check_int(name, given, low, high)


def scheme(name: str, given: Any, _: Any) -> str | None:
    if isinstance(given, type):  # seqeval's schemes are classes
        given = given.__name__
    if given is not None and not (isinstance(given, str) and given in SCHEMES):
        raise ValueError(
            f"scheme is {given!r}; expected None or one of {', '.join(SCHEMES)}. BIO is IOB2, and "
            "BIOES is IOBES. For IOB1 and IOE1, leave out scheme."
        )
    return None if given is None else str(given)


def with_names_as_tags(given: Mapping[str, Any]) -> dict[str, Any]:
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


def tags(name: str, given: Any, checked: Any) -> tuple[str, ...] | None:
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


def class_names(name: str, given: Any, checked: Any) -> tuple[str, ...] | None:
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


def num_classes(name: str, given: Any, checked: Any) -> int:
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


def top_k(name: str, given: Any, checked: Any) -> int:
    if name in checked.task.inapplicable:  # `Options.check` then says why
        return check_int(name, given, 1)
    return check_int(name, given, 1, checked.num_classes)


def ignore_index(name: str, given: Any, checked: Any) -> int | str | None:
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


def threshold(name: str, given: Any, checked: Any) -> float | tuple[float, ...]:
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


def zero_division(_: str, given: Any, __: Any) -> float | None:
    if (given := unwrap(given)) is None:
        return None
    if not isinstance(given, Real) or not (given in (0, 1) or math.isnan(given)):
        raise ValueError(f"zero_division is {given!r}; expected None, 0, 1 or float('nan').")
    return float(given)


def group_names(name: str, given: Any, _: Any) -> tuple[str, ...] | None:
    names = None if given is None else check_names(name, given)
    check_not_indices(name, given, "pass them as a list of integers")
    if names is not None and codes(names) is None:
        raise ValueError(f"group_names is {names!r:.80}; expected at least one, and none twice.")
    return names


def num_groups(name: str, given: Any, checked: Any) -> int | None:
    named = None if checked.group_names is None else len(checked.group_names)
    groups = named if given is None else check_int(name, given, 1)
    if named not in (None, groups):
        raise ValueError(f"group_names has {named} names; expected {groups}, one per group.")
    return groups


def score_range(_: str, given: Any, checked: Any) -> tuple[float, float] | None:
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


def bins(name: str, given: Any, checked: Any) -> int | None:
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


def keep_matrix(name: str, given: Any, checked: Any) -> bool:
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


def num_samples(name: str, given: Any, checked: Any) -> int | None:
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
