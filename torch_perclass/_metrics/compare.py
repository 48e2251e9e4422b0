"""The comparison of two models' predictions, given as whole arrays."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, overload

from .._results.comparison import Comparison
from .._results.slices import Slices, of_comparisons
from .._schema.checks import check_flag, check_int
from .._schema.option_rules import HISTOGRAM_BUDGET, MIN_BINS
from .._schema.options import Options
from .._uncertainty import dealing
from .._uncertainty.grouped import Resampling
from .._views.comparison import MATRIX_CLASSES, Pairing, fit_as_groups
from .array_units import ArrayUnits
from .per_class_curves import PerClassCurves
from .per_class_metrics import PerClassMetrics
from .sliced_arrays import cut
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
    count = partial(compare_arrays, curves=curves, resampling=resampling)
    if slice_by is None:
        return count(arrays)
    checked = Options.check(arrays.options | (_SMALLEST_CURVES if curves else {}))
    parts = cut(arrays, checked, slice_by)
    return of_comparisons(count(arrays), ((key, count(part)) for key, part in parts))


def compare_arrays(arrays: WholeArrays, curves: bool, resampling: Resampling) -> Comparison:
    """A few units are counted as groups. Of many, only the counts that are not zero are kept."""
    if curves:
        return _compare_curves(arrays, resampling)
    options = Options.check(arrays.options | {"num_groups": None, "group_names": None})
    if "keep_matrix" not in arrays.options and not (
        options.task.multilabel or options.task.sentences
    ):
        kept = {"keep_matrix": options.num_classes <= MATRIX_CLASSES}
        arrays = replace(arrays, options=arrays.options | kept)
    options = Options.check(arrays.options)
    found = ArrayUnits(arrays, options)
    if not found.are_samples and fit_as_groups(found.count, options):
        new, old = found.as_groups().count(PerClassMetrics).values()
        return Comparison(new, old, resampling, Pairing(found.noun))
    new, old = found.without_groups().count(PerClassMetrics).values()
    return Comparison(new, old, resampling, Pairing(found.noun, found.counts()))


def _compare_curves(arrays: WholeArrays, resampling: Resampling) -> Comparison:
    options = Options.check(arrays.options | _SMALLEST_CURVES)
    found = ArrayUnits(arrays, options)
    most = dealing.sets_for_curves(options.num_classes)
    _check_memory(options.num_classes, min(most, found.count), arrays.options.get("bins"))
    if found.count <= most:
        new, old = found.as_groups().count(PerClassCurves).values()
        return Comparison(new, old, resampling, Pairing(found.noun))
    units = found.counts()
    dealt = found.dealt(units, found.keys_of_scores(), most, resampling.seed)
    new, old = dealt.count(PerClassCurves).values()
    return Comparison(new, old, resampling, Pairing(found.noun, units))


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
