"""The comparison of two models' predictions, given as whole arrays."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

from .._comparison.comparison import Comparison
from .._confusion.metric import PerClassMetrics
from .._curves.metric import PerClassCurves
from .._schema.checks import check_flag, check_int
from .._schema.option_rules import HISTOGRAM_BUDGET, MIN_BINS
from .._schema.options import Options
from .._slices.cutting import MATRIX_CLASSES
from .._slices.slices import Slices, compared
from .._statistics import dealing
from .._statistics.sets import Resampling
from .counting import Counter
from .whole_arrays import WholeArrays, check_options, options_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import Data, MetricOrCurveOptions, SliceBy

MAX_CURVE_BYTES = 2**31  # for each model, even if `bins` asks for more
_SMALLEST_CURVES = {"curves": True, "bins": MIN_BINS}  # to check options before groups are dealt


@overload
def compare(
    *,
    preds: Data,
    baseline: Data,
    target: Data,
    group: Data | None = None,
    slice_by: None = None,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    curves: bool = False,
    level: float = 0.95,
    draws: int = 2000,
    seed: int = 0,
    **options: Unpack[MetricOrCurveOptions],
) -> Comparison: ...
@overload
def compare(
    *,
    preds: Data,
    baseline: Data,
    target: Data,
    group: Data | None = None,
    slice_by: SliceBy,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    curves: bool = False,
    level: float = 0.95,
    draws: int = 2000,
    seed: int = 0,
    **options: Unpack[MetricOrCurveOptions],
) -> Slices[Comparison]: ...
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
    **options: Unpack[MetricOrCurveOptions],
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
    curves, resampling = check_flag("curves", curves), Resampling.checked(level, draws, seed)
    # An option that belongs to the other value of `curves` may be None, which stands for no value.
    either = options_of(PerClassMetrics) + options_of(PerClassCurves)
    given = {name: x for name, x in options.items() if x is not None or name not in either}
    check_options(f"compare(curves={curves})", given, PerClassCurves if curves else PerClassMetrics)
    arrays = WholeArrays.read(models, target, mask, sample_weight, group, given, curves)
    counter: Counter[Any]
    if curves:
        counter = Counter(arrays, _options_of_curves(arrays), PerClassCurves, is_compared=True)
    else:
        counter = Counter(arrays, _options_of_scores(arrays), PerClassMetrics, is_compared=True)
    may_differ = counter.options.on_invalid == "skip"
    return compared(*counter.results(slice_by), resampling, may_differ)


def _options_of_scores(arrays: WholeArrays) -> Options:
    options = Options.check(arrays.options)
    if "keep_matrix" in arrays.options or options.task.multilabel or options.task.sentences:
        return options
    return replace(options, keep_matrix=options.num_classes <= MATRIX_CLASSES)


def _options_of_curves(arrays: WholeArrays) -> Options:
    """The bins share the memory with the sets that stand in for the units."""
    options, bins = Options.check(arrays.options | _SMALLEST_CURVES), arrays.options.get("bins")
    rows = Counter(arrays, options, PerClassCurves, is_compared=True).num_rows
    sets = max(1, min(dealing.sets_for_curves(options.num_classes), options.num_groups or rows))
    _check_memory(options.num_classes, sets, bins)
    in_sets = {"curves": True, "num_groups": sets, "group_names": None}
    return replace(options, bins=Options.check(arrays.options | in_sets).bins)


def _check_memory(classes: int, copies: int, bins: int | None) -> None:
    """Resampling needs several copies of each class's two histograms."""
    size = 16 * copies * classes * (MIN_BINS if bins is None else check_int("bins", bins))
    limit = HISTOGRAM_BUDGET if bins is None else MAX_CURVE_BYTES
    if size > limit:
        fewest = 16 * copies * classes * MIN_BINS
        fix = (
            "Compare some of the classes at a time, with task='multilabel' on their columns. For "
            "the multiclass task, take those of the softmax and of a one-hot target."
        )
        if fewest <= MAX_CURVE_BYTES:
            fix = f"Pass bins={MIN_BINS} to spend {fewest >> 20:,} MiB on each model."
        raise ValueError(
            f"Comparing the curves of {classes:,} classes needs {size >> 20:,} MiB for each model; "
            f"the limit is {limit >> 20:,} MiB. {fix}"
        )
