"""The accumulator of hits and mistakes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._base.accumulator import GroupedAccumulator
from .._schema.options import Options
from .scores import Scores

if TYPE_CHECKING:
    from .._schema.annotations import (
        ClassNames,
        Device,
        Labels,
        OnInvalid,
        PerClass,
        Ranks,
        Scheme,
        Task,
    )


class PerClassMetrics(GroupedAccumulator[Scores]):
    """Counts a classifier's hits and mistakes batch by batch, on the device.

    >>> metric = PerClassMetrics(class_names=["cat", "dog"])
    >>> metric.update([0, 1, 1], [0, 0, 1])
    >>> metric.compute().recall.tolist()
    [0.5, 1.0]

    Args:
        num_classes: The number of classes, or of labels for multilabel. It may be left out
            with `class_names` or `labels`, and for the binary task.
        class_names: Names in class order, or a mapping from index to name. They may repeat.
            If they do not, strings in the input are looked up in them.
        labels: The values that stand for the classes in the input, in class order: integers such
            as [-1, 1], or strings. Binary: (negative, positive). Any other value is invalid.
        task: "multiclass" (segmentation too), "binary", "multilabel" or "entities". For entities,
            each row is a sentence, `class_names` are the tags, and the result's classes are the
            entity types.
        scheme: For entities: count only those whose tags keep to this scheme. With None, any run
            of tags is an entity, as in conlleval and by default in seqeval.
        ignore_index: Samples with this target are dropped. It may be a class, or lie outside.
        class_dim: The class axis of the scores. None is axis 1, as in `cross_entropy`, or for
            entities the last axis.
        top_k: The prediction is the target where it is among the k best, else the best.
        threshold: A probability above it is positive. Multilabel also takes a list with one per
            label, or a dict by name.
        from_logits: Whether binary or multilabel scores are logits. It is never guessed.
        zero_division: The value of a 0/0: 0, 1 or NaN, as in scikit-learn. With None it shows
            as NaN for its class and counts as 0 in averages.
        on_invalid: "raise" raises in `update` on the CPU, and in `compute` on an accelerator,
            compiled, or if it will sum over several ranks. "defer" always raises in `compute`.
            "skip" tallies and leaves them out.
        use_weights: Keep float64 sums, and let `update` take `sample_weight`.
        num_groups: Keep counts for each of so many groups; `update` then needs `group`.
        group_names: A name or an integer id for each group, which `update` looks up. It gives
            `num_groups`.
        keep_matrix: False keeps three counts per class in place of the matrix. None keeps the
            matrix while it fits 128 MiB.
        sync_on_compute: Whether `compute` sums over the ranks by default.
        process_group: The ranks to sum over, as a process group or a `DeviceMesh` of one
            dimension. None is all of them.
        device: Where the counts start. From the CPU they follow the inputs to their device.
    """

    _result_type = Scores

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        class_names: ClassNames | None = None,
        labels: Labels | None = None,
        task: Task = "multiclass",
        scheme: Scheme | None = None,
        ignore_index: int | str | None = None,
        class_dim: int | None = None,
        top_k: int = 1,
        threshold: PerClass = 0.5,
        from_logits: bool = False,
        zero_division: float | None = None,
        on_invalid: OnInvalid = "raise",
        use_weights: bool = False,
        num_groups: int | None = None,
        group_names: Iterable[object] | None = None,
        keep_matrix: bool | None = None,
        sync_on_compute: bool = True,
        process_group: Ranks | None = None,
        device: Device | None = None,
    ) -> None:
        super().__init__(Options.check(locals()), locals())
