"""The ways a sample can be invalid, and the error that reports them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from .options import Options

if TYPE_CHECKING:
    from .annotations import AnyResult

MISSING = -(2**63)  # stands for a missing value among integer labels
_FRACTION = re.compile(r"\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*")


class InvalidInputError(ValueError):
    """Some samples hold values that cannot be counted.

    Attributes:
        scores: From `compute`, the result of the valid samples. From `update`, None: the whole
            batch was refused, and the metric is as it was before. For a type checker, narrow it
            with `isinstance(error.scores, Scores)`.
    """

    def __init__(self, message: str, scores: AnyResult | None = None) -> None:
        super().__init__(message)
        self.scores = scores


class Fault(IntEnum):
    """Why a sample is invalid. The value is the place of its tally; files store the name."""

    TARGET_RANGE = 2
    TARGET_FRACTION = 3
    TARGET_ROW = 4
    PREDS_RANGE = 5
    PREDS_FRACTION = 6
    PREDS_NAN = 7
    PREDS_PROBABILITY = 8
    WEIGHT_VALUE = 9
    GROUP_VALUE = 10
    MASK_VALUE = 11

    @property
    def argument(self) -> str:
        """The field of `Batch` that holds the offending value."""
        return self.name.partition("_")[0].lower()


class Example(NamedTuple):
    """The first sample with a fault. Only `update` can show one; `compute` has just counts."""

    position: list[int]
    value: float | str | None  # None where the sample is a row of values

    def __str__(self) -> str:
        if self.value is None:
            return f"first at {self.position}"
        shown = "missing" if _is_missing(self.value) else repr(self.value)
        return f"first at {self.position}: {shown}"


def advice_on_text(argument: str, value: object) -> str:
    """What to do about text that is a fraction, such as "0,73". It is "" for any other value."""
    if not (isinstance(value, str) and _FRACTION.fullmatch(value)):
        return ""
    if "," not in value:
        return f"If these are numbers, pass {argument}.astype(float)."
    return (
        "If these are numbers with a decimal comma, read the file with decimal=',', or pass "
        f"{argument}.str.replace(',', '.').astype(float)."
    )


def _advice_on_labels(options: Options, argument: str, value: float | str | None) -> str:
    """What to do if the data uses other values for its classes than the metric expects."""
    if options.tags:
        return "Pass every tag in class_names, in the order of their ids."
    if options.labels and argument == "preds" and not isinstance(value, str):
        return (
            "If preds are class indices, pass the model's scores instead, or turn the indices "
            "into labels with torch.tensor(labels)[preds]."
        )
    if options.labels or isinstance(value, str):
        option = "labels" if options.labels else "class_names"
        return f"If it stands for a class, add it to {option}."
    classes = options.num_labels
    if options.task.multilabel:
        positive = "the positive value" if value is None else 1 if value < 0 else value
        fix = f"pass {argument} == {positive}"
        if argument == "target" and options.ignore_index is not None:  # that would turn into a no
            fix += f", and mask=target != {options.ignore_index}"
        return f"If yes and no have other values, {fix}."
    if value == classes:
        fix = f"pass labels=range(1, {classes + 1}), which applies to predicted labels too"
        return f"If your labels start at 1, {fix}."
    if classes == 2 and value is not None and value != -100 and abs(value) < 2**53:
        pair = [int(value), 1] if value < 0 else [0, int(value)]
        return f"If the two classes have other values, name them, as in labels={pair}."
    return "Check num_classes. If the classes have other values, pass them as labels=[...]."


def _advice_on_unlabelled(options: Options, value: float | str | None) -> str:
    """`ignore_index` takes one value, and a string only if that is among the labels or tags."""
    is_foreign_text = isinstance(value, str) and not (options.text_labels or options.tags)
    if options.tags and options.ignore_index in range(len(options.tags)):
        tag = options.tags[int(options.ignore_index or 0)]
        how = f"pass it as ignore_index, and rename the tag {tag!r:.40} to '[PAD]'"
    elif options.ignore_index is not None:
        how = "replace it with the one that is ignore_index"
    elif is_foreign_text:
        how = "leave them out with a mask"
    else:
        how = "pass it as ignore_index"
    return (
        f"Only if the value marks unlabelled samples, {how}: that drops all these samples from "
        "every score."
    )


def _advice_on_abstaining(options: Options) -> str:
    if options.tags:
        how = "predict 'O' there"
    elif options.task.multilabel:
        how = "predict 0 there"
    else:
        how = "give that a class of its own and select() the real classes"
        if options.task.thresholded:
            how += ", with task='multiclass'"
    return f"If the model can abstain, {how}. Dropping those samples would inflate its scores."


def _advice_on_groups(options: Options, value: float | str | None) -> str:
    if_missing = (
        "Give the samples whose group is missing one of their own, as with .fillna(), or leave "
        "them out with a mask."
    )
    if _is_missing(value):
        return if_missing
    if isinstance(value, float) and value % 1:
        return "Cut measurements into ranges first, as with pandas.cut(...).astype(str)."
    if options.group_names is None:
        if_unknown = "Number the groups from 0, or raise num_groups."
    elif options.groups_are_ids:
        if_unknown = (
            "Add it to group_names, whose integers are ids. If group holds indices into "
            "group_names, pass those names as strings."
        )
    elif isinstance(value, str) or value is None:
        if_unknown = "Add it to group_names."
    else:
        if_unknown = (
            "A number is read as an index into group_names, since those are text. Pass the names "
            "as strings here, or as integers there."
        )
    return f"{if_unknown} {if_missing}" if value is None else if_unknown


def _is_missing(value: float | str | None) -> bool:
    return value == MISSING or value != value


def _first_few(names: Sequence[object]) -> str:
    shown = ", ".join(map(repr, names[:12]))
    return shown if len(names) <= 12 else f"{shown} and {len(names) - 12:,} more"


def _problem(fault: Fault, options: Options, value: float | str | None) -> str:
    if fault is Fault.GROUP_VALUE and options.num_samples is not None:
        return f"an index that is missing or not one of 0 to {options.num_samples - 1}"
    if options.tags and fault in (Fault.TARGET_RANGE, Fault.PREDS_RANGE) and _is_missing(value):
        return f"a tag in {fault.argument} that is missing or unknown"
    known = options.labels or (options.label_names if isinstance(value, str) else None)
    labels = f"the labels {_first_few(known)}" if known else f"0 to {options.num_labels - 1}"
    groups = _first_few(options.group_names or ()) or f"0 to {(options.num_groups or 1) - 1}"
    return {
        Fault.TARGET_RANGE: f"a target outside {labels}",
        Fault.TARGET_FRACTION: "a target that is missing or not a whole number",
        Fault.TARGET_ROW: (
            "a one-hot or soft target that is missing, is negative or does not sum to 1"
        ),
        Fault.PREDS_RANGE: f"a predicted label outside {labels}, or missing",
        Fault.PREDS_FRACTION: "a predicted label that is missing or not a whole number",
        Fault.PREDS_NAN: "a NaN score, or a missing one",
        Fault.PREDS_PROBABILITY: "a probability outside 0 to 1",
        Fault.WEIGHT_VALUE: "a sample_weight that is missing, negative or infinite",
        Fault.GROUP_VALUE: f"a group that is missing or not one of {groups}",
        Fault.MASK_VALUE: "a mask that is missing or neither 0 nor 1",
    }[fault]


def _advice(fault: Fault, options: Options, value: float | str | None) -> str:
    """The likely fix. `value` is the first offending one, or None if that is not known."""
    match fault:
        case Fault.TARGET_RANGE if _is_missing(value):
            return "Leave missing targets out with a mask."
        case Fault.TARGET_RANGE if options.tags and value == -100:
            return _advice_on_unlabelled(options, value)
        case Fault.TARGET_RANGE:
            on_labels = _advice_on_labels(options, "target", value)
            return f"{on_labels} {_advice_on_unlabelled(options, value)}"
        case Fault.TARGET_FRACTION if options.task.thresholded:
            return (
                "Leave missing targets out with a mask. For soft targets pass target.round(), "
                "which unlike target > 0.5 keeps missing and ignored values."
            )
        case Fault.TARGET_FRACTION:
            return (
                "Leave missing targets out with a mask. Soft targets need a class axis, like the "
                "scores."
            )
        case Fault.TARGET_ROW:
            return (
                "If a sample can have several labels, use task='multilabel'. Leave out samples "
                "without a label with a mask."
            )
        case Fault.PREDS_RANGE | Fault.PREDS_FRACTION if _is_missing(value):
            return _advice_on_abstaining(options)
        case Fault.PREDS_RANGE:
            on_labels = advice_on_text("preds", value) or _advice_on_labels(options, "preds", value)
            return f"{on_labels} {_advice_on_abstaining(options)}"
        case Fault.PREDS_FRACTION if options.num_labels > 2 or options.tags:
            return (
                "Pass a score for every class, or the predicted classes. If preds come from a "
                "regression on an ordinal scale, round them and clamp them to that scale."
            )
        case Fault.PREDS_FRACTION:
            return (
                'If preds hold one probability per sample, use task="binary". If they hold one '
                "logit per sample, also pass from_logits=True."
            )
        case Fault.PREDS_NAN:
            return "Check the model for divergence or overflow."
        case Fault.PREDS_PROBABILITY:
            fix = (
                "If the scores are logits, pass from_logits=True. If they are log-probabilities, "
                "pass preds.exp()."
            )
            if options.bins:
                return f"{fix} For other scores, such as distances, pass score_range."
            return fix
        case Fault.WEIGHT_VALUE:
            return "To leave a sample out, pass a mask."
        case Fault.GROUP_VALUE if options.num_samples is not None:
            return (
                "Pass each row's position in the data set, and the length of that as num_samples. "
                "Leave out rows of padding with a mask."
            )
        case Fault.GROUP_VALUE:
            return _advice_on_groups(options, value)
        case Fault.MASK_VALUE:
            return (
                "Pass a bool mask that is True for the samples to count. For an additive attention "
                "mask, that is mask == 0."
            )


def faults_to_raise(tallies: Sequence[float], options: Options) -> dict[Fault, int]:
    """How many samples have each fault, unless those are to be skipped."""
    skips = options.on_invalid == "skip"
    return {fault: int(tallies[fault]) for fault in Fault if tallies[fault] and not skips}


def describe(
    counts: Mapping[Fault, int], options: Options, examples: Mapping[Fault, Example]
) -> str:
    """A line for each kind of fault: how many, an example where there is one, and the fix."""
    total = sum(counts.values())
    lines = [f"Found {total:,} invalid sample{'' if total == 1 else 's'}:"]
    for fault, count in counts.items():
        example = examples.get(fault)
        value, where = (None, "") if example is None else (example.value, f" ({example})")
        problem, fix = _problem(fault, options, value), _advice(fault, options, value)
        lines.append(f"- {count:,} with {problem}{where}. {fix}")
    lines.append("With on_invalid='skip' they are left out, and the scores describe only the rest.")
    return "\n".join(lines)
