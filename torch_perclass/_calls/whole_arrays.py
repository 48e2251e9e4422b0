"""Whole arrays, whose classes and groups are found in the data."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._confusion.metric import PerClassMetrics
from .._curves.metric import PerClassCurves
from .._inputs.discovery import (
    Argument,
    find_classes,
    find_groups,
    find_tags,
    ids_as_names,
    settle_pairs,
)
from .._inputs.tensors import Array
from .._schema.backend import widest_float
from .._schema.checks import check_flag
from .._schema.columns import in_class_order
from .._schema.faults import MISSING
from .._schema.frames import check_rows, column_names
from .._schema.option_rules import MIN_BINS, with_group_ids
from .._schema.options import Options
from .._schema.tasks import ENTITIES

if TYPE_CHECKING:
    from .._schema.annotations import Data


_ON_ONE_RANK = ("sync_on_compute", "process_group")


def _check_options(call: str, options: Mapping[str, Any], curves: bool) -> None:
    """Refuse the keywords that a call cannot pass on to its accumulator."""
    accumulator, other = (PerClassMetrics, PerClassCurves)[:: -1 if curves else 1]
    known = options_of(accumulator)
    for name, value in options.items():
        if name in known or (value is None and name in options_of(other)):
            continue
        if name in options_of(other):
            fix = f"It goes with curves={not curves}."
        elif name == "slice_by":
            fix = "Call it on each slice's rows."
        elif name in _ON_ONE_RANK:
            fix = f"It never sums over ranks; to do that, use {accumulator.__name__}."
        elif nearest := difflib.get_close_matches(name, known, 1):
            fix = f"Did you mean {nearest[0]!r}?"
        else:
            fix = f"Expected an option of {accumulator.__name__}."
        raise TypeError(f"{call}() got an unexpected keyword argument {name!r}. {fix}")


@cache
def options_of(accumulator: type) -> list[str]:
    return [name for name in inspect.signature(accumulator).parameters if name not in _ON_ONE_RANK]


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
        call: str,
        models: Mapping[str, Data],
        target: Data,
        mask: Data | None,
        sample_weight: Data | None,
        group: Data | None,
        options: Mapping[str, Any],
        curves: bool = False,
    ) -> WholeArrays:
        """Convert the arguments, and fill in the classes and groups that `options` leave open."""
        _check_options(call, options, curves := check_flag("curves", curves))
        # The options are read more than once, so an iterator of names must last.
        options = {
            name: list(value) if isinstance(value, Iterator) else value
            for name, value in options.items()
            if value is not None
        }
        options = {"use_weights": sample_weight is not None, "curves": curves} | options
        are_named = bool(options.keys() & {"num_classes", "class_names", "labels"})
        given = dict(models, target=target, mask=mask, sample_weight=sample_weight, group=group)
        check_rows(**given)
        arrays = dict(models, target=target)
        if options.get("task") != ENTITIES.name:
            read = _as_arguments(arrays, has_ratings="score_range" in options)
            if curves and "task" not in options and all(_is_one_score(x) for x in read[:-1]):
                options["task"] = "binary"  # curves of any other task need a score for each class
            options |= {} if are_named else find_classes(read[:-1], read[-1], mask, options)
            moved = _reordered({"target": target, **models, "mask": mask}, options)
            mask = moved.pop("mask", mask)
            read += _as_arguments(moved, has_ratings="score_range" in options)
            by_name = {each.name: each for each in read}
            for name in models:
                by_name[name] = settle_pairs(by_name[name], by_name["target"], mask, options)
            arrays = {name: each.values for name, each in by_name.items()}
        elif not are_named:  # sentences may differ in length, so `update` converts them
            options |= find_tags(arrays, options)

        groups = None
        if group is not None:
            argument = Argument.read("group", group)
            groups, options = argument.values, dict(with_group_ids(options))
            if options.pop("groups_are_ids", False):
                groups = ids_as_names(argument)
            elif not options.keys() & {"num_groups", "group_names"}:
                groups, found = find_groups(argument)
                options |= found

        target = arrays.pop("target")
        return WholeArrays(arrays, target, mask, sample_weight, groups, options, given)


def _as_arguments(arrays: Mapping[str, Any], has_ratings: bool) -> list[Argument]:
    """With `has_ratings`, a model's integers are scores, and become floats."""
    read = [Argument.read(*item) for item in arrays.items()]
    return [_as_scores(x) if has_ratings and x.name != "target" else x for x in read]


def _is_one_score(model: Argument) -> bool:
    return model.is_float and model.values.ndim == 1


def _as_scores(model: Argument) -> Argument:
    if not isinstance(ratings := model.values, Tensor) or ratings.is_floating_point():
        return model
    scores = ratings.to(widest_float(ratings.device))
    return replace(model, values=scores.masked_fill(scores == MISSING, torch.nan))


def _reordered(tables: Mapping[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """The DataFrames whose columns had to be put into the order of the classes."""
    if not any(map(column_names, tables.values())):
        return {}
    return in_class_order(Options.check(options | {"bins": MIN_BINS}), tables)
