"""The scores of whole arrays in one call."""

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from .._confusion.metric import PerClassMetrics
from .._confusion.scores import Scores
from .._schema.options import Options
from .._slices.slices import Slices
from .counting import Counter
from .whole_arrays import WholeArrays, check_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._schema.annotations import Data, MetricOptions, SliceBy


@overload
def evaluate(
    *,
    preds: Data,
    target: Data,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    group: Data | None = None,
    slice_by: None = None,
    **options: Unpack[MetricOptions],
) -> Scores: ...
@overload
def evaluate(
    *,
    preds: Data,
    target: Data,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    group: Data | None = None,
    slice_by: SliceBy,
    **options: Unpack[MetricOptions],
) -> Slices[Scores]: ...
def evaluate(
    *,
    preds: Data,
    target: Data,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    group: Data | None = None,
    slice_by: SliceBy | None = None,
    **options: Unpack[MetricOptions],
) -> Scores | Slices[Scores]:
    """The `Scores` of whole arrays in one call, never summed over ranks.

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
            such columns. The result is then `Slices`, with the `Scores` of each value.
        **options: Those of `PerClassMetrics`, except the two about ranks.
    """
    check_options("evaluate()", options, PerClassMetrics)
    arrays = WholeArrays.read({"preds": preds}, target, mask, sample_weight, group, options)
    counter = Counter(arrays, Options.check(arrays.options), PerClassMetrics, is_compared=False)
    [whole], parts = counter.results(slice_by)
    return whole if parts is None else Slices(whole, {key: own for key, [own] in parts.items()})
