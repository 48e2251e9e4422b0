"""The ways a sample can be invalid, and the error that reports them."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from .options import Options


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
    """Why a sample is invalid. The value is its tally's slot, and the name is stored."""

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


def _explain(fault: Fault, options: Options) -> tuple[str, str]:
    """What is wrong, and the likely fix."""
    labels = f"0 to {options.num_labels - 1}"
    return {
        Fault.TARGET_RANGE: (
            f"a target outside {labels}",
            "If your labels start at 1, subtract 1. If the value marks unlabelled samples, "
            "pass it as ignore_index.",
        ),
        Fault.TARGET_FRACTION: (
            "a target that is not a whole number",
            "For soft targets, pass target > 0.5."
            if options.task.thresholded
            else "Soft targets need a class axis, like the scores.",
        ),
        Fault.TARGET_ROW: (
            "a one-hot or soft target that is negative or does not sum to 1",
            "For several labels per sample, use task='multilabel'; for none, pass a mask.",
        ),
        Fault.PREDS_RANGE: (
            f"a predicted label outside {labels}",
            "Check num_classes. If the model abstains, map that to a spare class and select() "
            "the real ones: skipping those samples would flatter it.",
        ),
        Fault.PREDS_FRACTION: (
            "a predicted label that is not a whole number",
            'For one probability or logit per sample, use task="binary".',
        ),
        Fault.PREDS_NAN: ("a NaN score", "Check the model for divergence or overflow."),
        Fault.PREDS_PROBABILITY: (
            "a probability outside 0 to 1",
            "If the scores are logits, pass from_logits=True.",
        ),
        Fault.WEIGHT_VALUE: (
            "a sample_weight that is negative or not finite",
            "To leave a sample out, pass a mask.",
        ),
        Fault.GROUP_VALUE: (
            f"a group that is not one of 0 to {(options.num_groups or 1) - 1}",
            "Number the groups from 0, or raise num_groups.",
        ),
        Fault.MASK_VALUE: ("a mask that is neither 0 nor 1", "Pass a bool mask, True to count."),
    }[fault]


def describe(counts: Mapping[Fault, int], options: Options, examples: Mapping[Fault, str]) -> str:
    """A line for each kind of fault: how many, an example where there is one, and the fix."""
    total = sum(counts.values())
    lines = [f"Found {total:,} invalid sample{'' if total == 1 else 's'}:"]
    for fault, count in counts.items():
        problem, fix = _explain(fault, options)
        example = f" ({examples[fault]})" if fault in examples else ""
        lines.append(f"- {count:,} with {problem}{example}. {fix}")
    lines.append("To leave invalid samples out and go on, pass on_invalid='skip'.")
    return "\n".join(lines)
