"""The comparison of two models' predictions, given as whole arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._results.comparison import Comparison, compared
from .._schema.checks import check_flag
from .._schema.option_rules import MIN_BINS
from .._schema.options import Options
from .._uncertainty import blocks
from .per_class_curves import PerClassCurves
from .per_class_metrics import PerClassMetrics
from .whole_arrays import WholeArrays

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import Data, MetricOrCurveOptions


def compare(
    *,
    preds: Data,
    baseline: Data,
    target: Data,
    group: Data | None = None,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    curves: bool = False,
    level: float = 0.95,
    draws: int = 2000,
    seed: int = 0,
    **options: Unpack[MetricOrCurveOptions],
) -> Comparison:
    """Test whether a new model is better than an old one, from their predictions as whole arrays.

    The arguments are read as `evaluate` reads them. The rows are taken to be independent, unless
    `group` says which belong together.

    >>> target = [0, 1] * 20
    >>> comparison = compare(preds=[0, 0] * 10 + [0, 1] * 10, baseline=target, target=target)
    >>> comparison.regressed("recall")
    ['1']

    Args:
        preds: The new model's predictions.
        baseline: The old model's, for the same samples in the same order.
        group: Each sample's patient, image or document, if samples are not independent.
        curves: Compare AUROC and average precision, from float scores, and not decisions.
        level: As in `Scores.compare`, like `draws` and `seed`.
        **options: Those of `PerClassMetrics`, or with `curves=True` those of `PerClassCurves`.
    """
    models = {"preds": preds, "baseline": baseline}
    arrays = WholeArrays.read(models, target, mask, sample_weight, group, options)
    accumulator: Any = PerClassCurves if check_flag("curves", curves) else PerClassMetrics
    smallest = {"curves": True, "bins": MIN_BINS} if curves else {}  # the groups are not yet dealt
    checked = Options.check(arrays.options | {"keep_matrix": None} | smallest)
    most = blocks.for_curves(checked.num_classes) if curves else blocks.BLOCKS
    dealt: blocks.Dealt = None
    if group is None or (checked.num_groups or 0) > most:
        dealt = "samples" if group is None and arrays.rows_are_samples(checked) else "groups"
        arrays = arrays.in_blocks(checked, most)
    new, old = arrays.count(accumulator).values()
    return compared(new, old, level, draws, seed, dealt)
