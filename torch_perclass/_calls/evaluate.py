"""The scores of one model, and the comparison of two, from whole arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, overload

from .._comparison.comparison import Comparison
from .._confusion.scores import Scores
from .._curves.curves import Curves
from .._slices.slices import Slices, compared
from .._statistics.sets import Resampling
from .counting import Counter, WholeArrays

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import ArrayOptions, Binned, Compared, Data, Evaluated, SliceBy

No = Literal[False]
Yes = Literal[True]


@overload
def evaluate(
    *, curves: No = False, slice_by: None = None, **given: Unpack[Evaluated]
) -> Scores: ...
@overload
def evaluate(
    *, curves: No = False, slice_by: SliceBy, **given: Unpack[Evaluated]
) -> Slices[Scores]: ...
@overload
def evaluate(*, curves: Yes, slice_by: None = None, **given: Unpack[Binned]) -> Curves: ...
@overload
def evaluate(*, curves: Yes, slice_by: SliceBy, **given: Unpack[Binned]) -> Slices[Curves]: ...
def evaluate(
    *,
    preds: Data,
    target: Data,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    group: Data | None = None,
    slice_by: SliceBy | None = None,
    curves: bool = False,
    **options: Unpack[ArrayOptions],
) -> Scores | Curves | Slices[Scores] | Slices[Curves]:
    """The `Scores` or `Curves` of whole arrays in one call, never summed over ranks.

    Unless told, it takes the classes from the class axis of the scores, or else from the labels
    that occur, and the groups likewise. They are sorted, unless ordered categories or the column
    names of a DataFrame give them an order. Against a target of strings, unnamed scores and the
    binary task need `labels`. The arguments are keywords, since scikit-learn has them the other way
    round. With `task="entities"` it takes a list of tags for each sentence.

    >>> scores = evaluate(preds=["cat", "dog", "dog"], target=["cat", "cat", "dog"])
    >>> scores.class_names, scores.sensitivity.tolist(), scores.specificity.tolist()
    (('cat', 'dog'), [0.5, 1.0], [1.0, 0.5])

    Args:
        preds: As for `PerClassMetrics.update`, like the next four.
        slice_by: A column with a value for each row, such as its site, or a DataFrame or dict of
            such columns. The result is then `Slices`, with the result of each value.
        curves: Give `Curves`. For the binary task their bins are fitted to the scores, so the AUROC
            is exact for up to 2,048 distinct scores in the rarer class and 1,024 groups.
        **options: Those of `PerClassMetrics`, or with `curves=True` those of `PerClassCurves`,
            except the two about ranks.
    """
    models = {"preds": preds}
    arrays = WholeArrays.read(
        "evaluate", models, target, mask, sample_weight, group, options, curves
    )
    [whole], parts = Counter.of(arrays).results(slice_by)
    return whole if parts is None else Slices(whole, parts.map(lambda own: own[0]))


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
