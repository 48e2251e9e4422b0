"""What the integrations log of each result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from .._samples.samples import Samples
from .._schema.checks import listed


def usual_float() -> torch.dtype:
    """The dtype that Lightning logs in and torchmetrics computes in."""
    return torch.promote_types(torch.get_default_dtype(), torch.float32)


def chosen(names: Iterable[str] | str | None) -> list[str]:
    """The names to log. With none, each result logs its usual ones."""
    return [] if names is None else listed(names)


def reusable(exclude: Any) -> Any:
    return list(exclude) if isinstance(exclude, Iterator) else exclude


def without(result: Any, exclude: Any) -> Any:
    """Binary curves have no classes to exclude."""
    return result if exclude is None or result._is_scalar else result.exclude(exclude)


def scored(result: Any) -> Any:
    """The result that has the scores to log."""
    return result.scores() if isinstance(result, Samples) else result


def _has(result: Any, name: str) -> bool:
    """Whether it has the name's score, and any class or group in it. Heads differ in those."""
    try:
        result._scoped(name)
    except ValueError:
        return False
    return True


def values(result: Any, names: list[str], prefix: str, per_class: bool) -> dict[str, float]:
    """Those of the names that this result has, or its usual ones if it has none of them."""
    own = [name for name in names if _has(result, name)]
    options = {"prefix": prefix, "per_class": per_class} | ({"names": own} if own else {})
    return dict(result.to_dict(**options))


def check_names(empty: Sequence[Any], names: list[str]) -> None:
    """What cannot be logged fails now, and not after an epoch of training."""
    for name in names:
        with_score = [x for x in empty if name in x._catalogue]
        for result in [x for x in with_score if _has(x, name)] or with_score or empty:
            result[name]
