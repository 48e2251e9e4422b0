"""Whole arrays, whose classes and groups are found in the data."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from .._inputs.discovery import Argument, find_classes, find_groups, find_tags
from .._inputs.name_lookup import Text
from .._inputs.sentences import as_sentences
from .._inputs.tensors import Array, as_tensor
from .._results.result import Result
from .._schema.frames import warn_if_misaligned
from .._schema.options import Options
from .._schema.tasks import ENTITIES
from .._uncertainty import blocks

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

    def in_blocks(self, checked: Options, most: int) -> WholeArrays:
        """The same arrays with their groups, or else their rows, dealt into so many blocks."""
        if self.group is not None:
            units = as_tensor("group", self.group, Text(checked))
        elif checked.num_groups is not None:
            raise ValueError(
                "num_groups or group_names is given, but no group. Pass both or neither."
            )
        else:
            units = torch.arange(self._number_of_rows(checked), device="cpu")
        group, count = blocks.deal(units, checked.num_groups or len(units), most)
        options = self.options | {"num_groups": count, "group_names": None}
        return replace(self, group=group, options=options)

    def rows_are_samples(self, checked: Options) -> bool:
        """Whether each row is a single sample, and not an image or a sentence."""
        if checked.task.sentences:
            return False
        per_sample = checked.num_classes if checked.task.multilabel else 1
        return bool(math.prod(self.target.shape) == self._number_of_rows(checked) * per_sample)

    def _number_of_rows(self, checked: Options) -> int:
        """The target's first axis, unless that holds the classes."""
        if checked.task.sentences:
            if as_sentences(self.target) is None and getattr(self.target, "ndim", 1) < 2:
                raise ValueError(
                    "target is one flat sequence, and a comparison needs many sentences. Pass a "
                    "list of tags for each sentence."
                )
            return len(self.target)
        shape, preds = self.target.shape, self.models["preds"]
        if not shape:
            raise ValueError("target is a single value; expected one for each of many samples.")
        has_classes = preds.ndim == len(shape) > 1 and checked.class_dim in (0, -len(shape))
        return int(shape[1] if has_classes else shape[0])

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
