"""The scores of whole arrays in one call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._results.scores import Scores
from .per_class_metrics import PerClassMetrics
from .whole_arrays import WholeArrays

if TYPE_CHECKING:
    from .accumulator import Data


def evaluate(
    *,
    preds: Data,
    target: Data,
    mask: Data | None = None,
    sample_weight: Data | None = None,
    group: Data | None = None,
    **options: Any,
) -> Scores:
    """The `Scores` of whole arrays in one call, never summed over ranks.

    Unless told, it takes the classes from the class axis of the scores, or else from the labels
    that occur, and the groups likewise. They are sorted, unless ordered categories or the column
    names of a DataFrame give them an order. The arguments are keywords, since scikit-learn has
    them the other way round. With `task="entities"` it takes a list of tags for each sentence.

    >>> scores = evaluate(preds=["cat", "dog", "dog"], target=["cat", "cat", "dog"])
    >>> scores.class_names, scores.sensitivity.tolist(), scores.specificity.tolist()
    (('cat', 'dog'), [0.5, 1.0], [1.0, 0.5])

    Args:
        preds: As for `PerClassMetrics.update`, like the next four.
        **options: Those of `PerClassMetrics`.
    """
    arrays = WholeArrays.read({"preds": preds}, target, mask, sample_weight, group, options)
    return arrays.count(PerClassMetrics)["preds"]
