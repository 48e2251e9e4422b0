"""The comparison of two models' predictions, given as whole arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from .._comparison.comparison import Comparison
from .._slices.slices import Slices, compared
from .._statistics.sets import Resampling
from .counting import Counter
from .whole_arrays import WholeArrays

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import ArrayOptions, Compared, Data, SliceBy


@overload
def compare(*, slice_by: None = None, **arguments: Unpack[Compared]) -> Comparison: ...
@overload
def compare(*, slice_by: SliceBy, **arguments: Unpack[Compared]) -> Slices[Comparison]: ...
def compare(
    *,
    preds: Data,
    baseline: Data,
    target: Data,
    group: Data | None = None,
    slice_by: SliceBy | None = None,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    curves: bool = False,
    level: float = 0.95,
    draws: int = 2000,
    seed: int = 0,
    **options: Unpack[ArrayOptions],
) -> Comparison | Slices[Comparison]:
    """Test whether a new model is better than an old one, from their predictions as whole arrays.

    The arguments are read as `evaluate` reads them. The rows are taken to be independent, unless
    `group` says which belong together. No result depends on their order.

    >>> target = [0, 1] * 20
    >>> comparison = compare(preds=[0, 0] * 10 + [0, 1] * 10, baseline=target, target=target)
    >>> comparison.regressed("recall")
    ['1']

    Args:
        preds: The new model's predictions.
        baseline: The old model's, for the same samples in the same order.
        group: Each sample's patient, image or document, if samples are not independent.
        slice_by: As in `evaluate`. The result is then `Slices`, with a comparison for each value.
        curves: Compare AUROC and average precision, and not decisions. It needs float scores, or
            integer ratings and their `score_range`.
        level: As in `Scores.compare`, like `draws` and `seed`.
        **options: Those of `PerClassMetrics`, or with `curves=True` those of `PerClassCurves`.
    """
    models = {"preds": preds, "baseline": baseline}
    resampling = Resampling.checked(level, draws, seed)
    arrays = WholeArrays.read(
        "compare", models, target, mask, sample_weight, group, options, curves
    )
    counter = Counter.of(arrays)
    return compared(*counter.results(slice_by), resampling, counter.options.on_invalid == "skip")
