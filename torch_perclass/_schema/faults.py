"""The ways a sample can be invalid, and the error that reports them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from .options import Options

MISSING = -(2**63)  # stands for a missing value among integer labels
OVERSHOOT = 0.001  # how far a probability may lie outside [0, 1]


class InvalidInputError(ValueError):
    """Some samples hold values that cannot be counted.

    Attributes:
        scores: From `compute`, the result of the valid samples. From `update`, None: the whole
            batch was refused, and the metric is as it was before.
    """

    def __init__(self, message: str, scores: Any = None) -> None:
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
        missing = self.value == MISSING or self.value != self.value
        value = "" if self.value is None else f": {'missing' if missing else repr(self.value)}"
        return f"first at {self.position}{value}"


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
        return f"If yes and no have other values, pass {argument} == {positive}."
    if value == classes:
        fix = f"pass labels=range(1, {classes + 1}), which applies to predicted labels too"
        return f"If your labels start at 1, {fix}."
    if classes == 2 and value is not None and value != MISSING and abs(value) < 2**53:
        pair = [int(value), 1] if value < 0 else [0, int(value)]
        return f"If the two classes have other values, name them, as in labels={pair}."
    return "Check num_classes. If the classes have other values, pass them as labels=[...]."


def _first_few(names: Sequence[object]) -> str:
    return ", ".join(map(repr, names[:12])) + f" and {len(names) - 12:,} more" * (len(names) > 12)


def _explain(fault: Fault, options: Options, value: float | str | None) -> tuple[str, str]:
    """What is wrong, and the likely fix."""
    if fault is Fault.GROUP_VALUE and options.num_samples is not None:
        return (
            f"an index that is missing or not one of 0 to {options.num_samples - 1}",
            "Pass each row's position in the data set, and the length of that as num_samples. "
            "Leave out rows of padding with a mask.",
        )
    known = options.labels or (options.label_names if isinstance(value, str) else None)
    labels = f"the labels {_first_few(known)}" if known else f"0 to {options.num_labels - 1}"
    groups = _first_few(options.group_names or ()) or f"0 to {(options.num_groups or 1) - 1}"
    other_scores = " For other scores, such as distances, pass score_range." if options.bins else ""
    return {
        Fault.TARGET_RANGE: (
            f"a target outside {labels}",
            f"{_advice_on_labels(options, 'target', value)} Only if the value marks unlabelled "
            "samples, pass it as ignore_index: that drops all these samples from every score.",
        ),
        Fault.TARGET_FRACTION: (
            "a target that is missing or not a whole number",
            "Leave missing targets out with a mask. "
            + (
                "For soft targets pass target.round(), which unlike target > 0.5 keeps missing "
                "and ignored values."
                if options.task.thresholded
                else "Soft targets need a class axis, like the scores."
            ),
        ),
        Fault.TARGET_ROW: (
            "a one-hot or soft target that is missing, is negative or does not sum to 1",
            "If a sample can have several labels, use task='multilabel'. Leave out samples "
            "without a label with a mask.",
        ),
        Fault.PREDS_RANGE: (
            f"a predicted label outside {labels}, or missing",
            f"{_advice_on_labels(options, 'preds', value)} If the model can abstain, give that "
            "a class of its own and select() the real classes. Dropping those samples would "
            "inflate its scores.",
        ),
        Fault.PREDS_FRACTION: (
            "a predicted label that is missing or not a whole number",
            'If preds hold one probability per sample, use task="binary". If they hold one '
            "logit per sample, also pass from_logits=True.",
        ),
        Fault.PREDS_NAN: (
            "a NaN score, or a missing one",
            "Check the model for divergence or overflow.",
        ),
        Fault.PREDS_PROBABILITY: (
            "a probability outside 0 to 1",
            "If the scores are logits, pass from_logits=True. If they are log-probabilities, "
            f"pass preds.exp().{other_scores}",
        ),
        Fault.WEIGHT_VALUE: (
            "a sample_weight that is missing, negative or infinite",
            "To leave a sample out, pass a mask.",
        ),
        Fault.GROUP_VALUE: (
            f"a group that is missing or not one of {groups}",
            "Add it to group_names."
            if options.group_names
            else "Number the groups from 0, or raise num_groups.",
        ),
        Fault.MASK_VALUE: (
            "a mask that is missing or neither 0 nor 1",
            "Pass a bool mask that is True for the samples to count. For an additive attention "
            "mask, that is mask == 0.",
        ),
    }[fault]


def describe(
    counts: Mapping[Fault, int], options: Options, examples: Mapping[Fault, Example]
) -> str:
    """A line for each kind of fault: how many, an example where there is one, and the fix."""
    total = sum(counts.values())
    lines = [f"Found {total:,} invalid sample{'' if total == 1 else 's'}:"]
    for fault, count in counts.items():
        example = examples.get(fault)
        problem, fix = _explain(fault, options, example and example.value)
        lines.append(f"- {count:,} with {problem}{f' ({example})' if example else ''}. {fix}")
    lines.append("With on_invalid='skip' they are left out, and the scores describe only the rest.")
    return "\n".join(lines)
