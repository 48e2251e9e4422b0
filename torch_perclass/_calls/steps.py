"""Counts what the step of a loop returns, for `validate` and for Lightning's callback."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

from torch import Tensor

from .._base.accumulator import A, Accumulator
from .._ranks.padding import draws_with_replacement
from .._samples.metric import PerClassSamples

_ARGUMENTS = ("preds", "target", "mask", "sample_weight", "group")
_KEYS = (*_ARGUMENTS, "index", "loss")  # the loss lets one step serve Lightning too


class Source(NamedTuple):
    """What a loop knows of a batch from its loader."""

    find_index: Callable[[], Tensor]  # each row's position in the data set, which may be unknown
    real_rows: Sequence[Tensor]  # a mask from each loader whose padding is to be left out
    other_fix: str = "."  # ends the error for outputs in which the padding cannot be found
    group_at: Callable[[Any], Any] | None = None  # the groups at positions in the data set


def named(given: Any) -> dict[str, Accumulator[Any]]:
    """The accumulators by name. A single one has the name ""."""
    metrics = dict(given) if isinstance(given, Mapping) else {"": given}
    for metric in metrics.values() or [None]:
        if not isinstance(metric, Accumulator):
            raise TypeError(
                f"metric is {type(metric).__name__}; expected a PerClassMetrics, a "
                "PerClassCurves, a PerClassSamples or a dict of them."
            )
    for name in metrics if isinstance(given, Mapping) else ():
        if not (isinstance(name, str) and name) or name in _KEYS:
            raise ValueError(
                f"An accumulator is named {name!r}; expected a string that is neither 'loss' nor "
                "an argument of update."
            )
    return metrics


def empty_copy(metric: A, loaders: Sequence[Any] = ()) -> A:
    """A copy without counts, for one pass over these loaders."""
    copy = metric.clone()
    copy.reset()
    if isinstance(copy, PerClassSamples):
        copy._expects_repeats = any(map(draws_with_replacement, loaders))
    return copy


def has_groups(metric: Accumulator[Any]) -> bool:
    return metric._options.num_groups is not None


def is_skipped(outputs: Any) -> bool:
    # In training, Lightning turns None into an empty dict.
    return outputs is None or (isinstance(outputs, Mapping) and not outputs)


def count(metrics: Sequence[tuple[str, Any]], outputs: Any, source: Source) -> None:
    """Update each accumulator with the outputs under its name, or else with those for all."""
    any_has_groups = any(has_groups(metric) for _, metric in metrics)
    for name, metric in metrics:
        own = outputs.get(name, outputs) if name and isinstance(outputs, Mapping) else outputs
        if own is None:  # this batch has nothing for that head
            continue
        arguments = _arguments(own, name)
        if isinstance(metric, PerClassSamples):
            arguments.pop("group", None)  # `Samples.scores` takes the groups afterwards
            if "sample_weight" in arguments:
                raise ValueError(
                    "The step returned a sample_weight, but PerClassSamples counts each sample "
                    "once, so it would give unweighted scores. Pass the metrics as a dict, and "
                    "return its arguments under its name, without the weights."
                )
            arguments["index"] = _index([own, outputs], source)
        elif any_has_groups and not has_groups(metric):
            arguments.pop("group", None)
        elif source.group_at is not None:
            if "group" in arguments:
                raise ValueError("The step returned a group, and validate got one too. Drop one.")
            arguments["group"] = source.group_at(_index([own, outputs], source))
        metric.update(**_without_padding(arguments, source))


def _arguments(outputs: Any, name: str) -> dict[str, Any]:
    if isinstance(outputs, Mapping) and "preds" in outputs and "target" in outputs:
        return {key: outputs[key] for key in _ARGUMENTS if outputs.get(key) is not None}
    if isinstance(outputs, tuple | list) and len(outputs) == 2:
        return {"preds": outputs[0], "target": outputs[1]}
    given, fix = type(outputs).__name__, ""
    if isinstance(outputs, Mapping):
        given = f"the keys {list(outputs)}"
        fix = " Put them into the dict beside 'loss'." if "loss" in outputs else ""
    elif isinstance(outputs, tuple | list):
        given = f"a {given} of length {len(outputs)}"
        fix = " A dict can also hold 'mask', 'sample_weight', 'group' and 'index'."
    heads = f", for all heads or under {name!r}" if name else ""
    raise TypeError(
        f"The step returned {given}; expected (preds, target), or a dict with 'preds' and "
        f"'target'{heads}.{fix}"
    )


def check_keys(outputs: Any, heads: Sequence[str] = ()) -> None:
    """Refuse what `count` would not read, where nothing else reads a step's outputs."""
    if not isinstance(outputs, Mapping):
        return
    known = [*(_KEYS if "preds" in outputs else ("index", "loss")), *filter(None, heads)]
    for key, value in outputs.items():
        if key not in known:
            raise ValueError(
                f"The step returned the key {key!r}, which would have no effect; expected only "
                f"{known}. A head's mask, sample_weight and group go beside its preds."
            )
        if key in heads:
            check_keys(value)


def _index(outputs: list[Any], source: Source) -> Any:
    """The index that the step returned, for one head or for all, or else the loader's."""
    for each in outputs:
        if isinstance(each, Mapping) and each.get("index") is not None:
            return each["index"]
    return source.find_index()


def _without_padding(arguments: dict[str, Any], source: Source) -> dict[str, Any]:
    """Padding comes last in a batch, so cutting it off needs no mask on the device."""
    masks = source.real_rows
    if all(mask.all() for mask in masks):
        return arguments
    if all(mask.ndim == 0 and not mask for mask in masks):  # unbatched, so all of it is padding
        return arguments | {"mask": masks[0]}
    preds, target = _num_rows(arguments["preds"]), _num_rows(arguments["target"])
    real = {int(mask.sum()) for mask in masks if mask.shape == (preds,) == (target,)}
    if len(real) != 1:
        raise ValueError(
            f"The step returned {preds} rows of preds and {target} of the target for a batch of "
            f"{' and '.join(str(mask.numel()) for mask in masks)} rows, and it is not clear which "
            f"are padding. Keep one batch as the first axis, unflattened{source.other_fix}"
        )
    return {name: x[: min(real)] if _num_rows(x) else x for name, x in arguments.items()}


def _num_rows(value: Any) -> int:
    """0 for a single value."""
    is_single = isinstance(value, str) or getattr(value, "ndim", 1) == 0
    return len(value) if isinstance(value, Sized) and not is_single else 0
