"""The accumulator of scores, for every threshold at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from .._base.accumulator import GroupedAccumulator
from .._schema.options import Options
from .curves import Curves

if TYPE_CHECKING:
    from .._schema.annotations import ClassNames, Device, Labels, OnInvalid, Ranks


class PerClassCurves(GroupedAccumulator[Curves]):
    """Counts a classifier's scores into histograms of a fixed size, on the device.

    >>> metric = PerClassCurves(task="binary")
    >>> metric.update([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    >>> metric.compute().auroc.item()
    0.75

    Args:
        from_logits: Whether the scores are logits, for every task. It is never guessed. Multiclass
            log-probabilities count as logits.
        score_range: (low, high) for scores that are neither, such as distances or ratings. The
            bins are then even, and the outer two open-ended.
        bins: About how many bins each class has: 256 to 2**20, rounded up to a power of two unless
            they are even. None is 8,192, halved until the counts of all groups fit 128 MiB.

    The other arguments are those of `PerClassMetrics`.
    """

    _result_type = Curves

    def __init__(
        self,
        num_classes: int | None = None,
        *,
        class_names: ClassNames | None = None,
        labels: Labels | None = None,
        task: Literal["multiclass", "binary", "multilabel"] = "multiclass",
        ignore_index: int | str | None = None,
        class_dim: int | None = None,
        from_logits: bool = False,
        score_range: tuple[float, float] | None = None,
        bins: int | None = None,
        on_invalid: OnInvalid = "raise",
        use_weights: bool = False,
        num_groups: int | None = None,
        group_names: Iterable[object] | None = None,
        sync_on_compute: bool = True,
        process_group: Ranks | None = None,
        device: Device | None = None,
    ) -> None:
        super().__init__(Options.check(locals() | {"curves": True}), locals())
