"""The scores of whole arrays in one call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, overload

from .._confusion.scores import Scores
from .._curves.curves import Curves
from .._slices.slices import Slices
from .counting import Counter
from .whole_arrays import WholeArrays

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import ArrayOptions, Binned, Data, Evaluated, SliceBy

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
