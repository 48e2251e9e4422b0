"""Scores for whole arrays, whose classes and groups need not be known beforehand."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from torch import Tensor

from .._counting.discovery import Argument, find_classes, find_groups
from .._counting.tensors import Array
from .._results.result import Result
from .._results.scores import Scores
from .._schema.frames import warn_if_misaligned
from .per_class_metrics import PerClassMetrics

if TYPE_CHECKING:
    from .accumulator import Accumulator, Data

R = TypeVar("R", bound=Result[Any])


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
    them the other way round.

    >>> scores = evaluate(preds=["cat", "dog", "dog"], target=["cat", "cat", "dog"])
    >>> scores.class_names, scores.sensitivity.tolist(), scores.specificity.tolist()
    (('cat', 'dog'), [0.5, 1.0], [1.0, 0.5])

    Args:
        preds: As for `PerClassMetrics.update`, like the next four.
        **options: Those of `PerClassMetrics`.
    """
    arrays = WholeArrays.read({"preds": preds}, target, mask, sample_weight, group, options)
    return arrays.count(PerClassMetrics)["preds"]


@dataclass(frozen=True)
class WholeArrays:
    """The predictions of one or more models on the same samples, and the options that fit all."""

    models: dict[str, Tensor | Array]  # by the name of the argument
    target: Tensor | Array
    mask: Data | None
    sample_weight: Data | None
    group: Tensor | Array | None  # indices from 0, unless the caller's options name the groups
    options: dict[str, Any]
    given: dict[str, Any]  # the arguments as they came, with the labels that pandas gave them

    @staticmethod
    def read(
        models: Mapping[str, Data],
        target: Data,
        mask: Data | None,
        sample_weight: Data | None,
        group: Data | None,
        options: Mapping[str, Any],
    ) -> WholeArrays:
        """Convert the arguments, and fill in the classes and groups that `options` leave open."""
        options = {name: value for name, value in options.items() if value is not None}
        options.setdefault("use_weights", sample_weight is not None)
        predictions = [Argument.read(name, given) for name, given in models.items()]
        truth = Argument.read("target", target)
        if not options.keys() & {"num_classes", "class_names", "labels"}:
            options |= find_classes(predictions, truth, mask, options)

        groups = None
        if group is not None:
            argument = Argument.read("group", group)
            groups = argument.values
            if not options.keys() & {"num_groups", "group_names"}:
                groups, found = find_groups(argument)
                options |= found

        values = {each.name: each.values for each in predictions}
        given = dict(models, target=target, mask=mask, sample_weight=sample_weight, group=group)
        return WholeArrays(values, truth.values, mask, sample_weight, groups, options, given)

    def count(self, accumulator: Callable[..., Accumulator[R]]) -> dict[str, R]:
        """Each model's result."""
        metric: Any = accumulator(**self.options)
        warn_if_misaligned(metric._options, **self.given)  # noqa: SLF001
        keywords = {"mask": self.mask, "sample_weight": self.sample_weight, "group": self.group}
        keywords = {name: value for name, value in keywords.items() if value is not None}
        results: dict[str, R] = {}
        for name, preds in self.models.items():
            if results:
                metric.reset()
            metric.update(preds, self.target, **keywords)
            results[name] = metric.compute(sync=False)
        return results
