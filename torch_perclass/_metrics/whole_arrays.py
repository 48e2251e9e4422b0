"""Whole arrays, whose classes and groups are found in the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from torch import Tensor

from .._inputs.discovery import Argument, find_classes, find_groups, find_tags
from .._inputs.sentences import as_sentences
from .._inputs.tensors import Array
from .._results.result import Result
from .._schema.frames import warn_if_misaligned
from .._schema.options import Options
from .._schema.tasks import ENTITIES

if TYPE_CHECKING:
    from .._schema.annotations import Data
    from .accumulator import Accumulator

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
        # Each slice reads the options again, so an iterator of names must last.
        options = {
            name: list(value) if isinstance(value, Iterator) else value
            for name, value in options.items()
            if value is not None
        }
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

    def number_of_rows(self, checked: Options) -> int:
        """The target's first axis, unless that holds the classes."""
        if checked.task.sentences:
            if as_sentences(self.target) is None and getattr(self.target, "ndim", 1) < 2:
                raise ValueError(
                    "target is one flat sequence, and this needs many sentences. Pass a list of "
                    "tags for each sentence."
                )
            return len(self.target)
        if not self.target.shape:
            raise ValueError("target is a single value; expected one for each of many samples.")
        return int(self.target.shape[self.row_axis(checked, self.target)])

    def row_axis(self, checked: Options, values: Any) -> int:
        """The first axis of an argument, or the second if the classes come first."""
        if checked.class_dim is None:
            return 0
        axes = max(getattr(preds, "ndim", 0) for preds in self.models.values())
        if axes < 2 or checked.class_dim not in (0, -axes):
            return 0
        has_scores = any(map(_is_float, self.models.values()))
        return int(checked.task.multilabel or (has_scores and values.ndim == axes))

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


def _is_float(values: Any) -> bool:
    return isinstance(values, Tensor) and values.is_floating_point()
