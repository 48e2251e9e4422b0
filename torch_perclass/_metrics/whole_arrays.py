"""Whole arrays, whose classes and groups are found in the data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from torch import Tensor

from .._inputs.discovery import Argument, find_classes, find_groups, find_tags
from .._inputs.tensors import Array
from .._results.result import Result
from .._schema.frames import warn_if_misaligned
from .._schema.tasks import ENTITIES

if TYPE_CHECKING:
    from .accumulator import Accumulator, Data

R = TypeVar("R", bound=Result[Any])


@dataclass(frozen=True)
class WholeArrays:
    """The predictions of one or more models on the same samples, and the options that fit all."""

    models: dict[str, Any]  # by the name of the argument
    target: Any  # like those, a tensor, an array of strings or a list of sentences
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
        are_named = bool(options.keys() & {"num_classes", "class_names", "labels"})
        arrays = dict(models, target=target)
        if options.get("task") != ENTITIES.name:
            *predictions, truth = read = [Argument.read(*item) for item in arrays.items()]
            arrays = {each.name: each.values for each in read}
            options |= {} if are_named else find_classes(predictions, truth, mask, options)
        elif not are_named:  # sentences may differ in length, so `update` converts them
            options |= find_tags(arrays, options)

        groups = None
        if group is not None:
            argument = Argument.read("group", group)
            groups = argument.values
            if not options.keys() & {"num_groups", "group_names"}:
                groups, found = find_groups(argument)
                options |= found

        given = dict(models, target=target, mask=mask, sample_weight=sample_weight, group=group)
        target = arrays.pop("target")
        return WholeArrays(arrays, target, mask, sample_weight, groups, options, given)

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
            try:
                metric.update(preds, self.target, **keywords)
                results[name] = metric.compute(sync=False)
            except (TypeError, ValueError) as error:
                if name != "preds":
                    error.args = (f"With {name} as the preds: {error}",)
                raise
        return results
