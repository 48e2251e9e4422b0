"""What the report of an operating point says about the `confidence` that it was chosen with."""

from __future__ import annotations

from .._views.guarantee import Guarantee
from .._views.point import PointView
from .labels import LISTED, labels, more
from .render import Note


def notes(view: PointView, room: int | None) -> list[Note]:
    """Nothing for a point that was chosen without a confidence."""
    guarantee, classes = view.guarantee, view.classes
    if guarantee is None:
        return []
    indices = [index for index in classes.indices if index != classes.ignored]
    found = [index for index in indices if view.edges[index] >= 0]
    short = [index for index in indices if guarantee.allowed[index] < 0]

    samples = "positives" if guarantee.is_of_positives else "negatives"
    counts = [
        _shortage(guarantee, index, name)
        for index, name in zip(short, labels(classes, short[:LISTED], room), strict=False)
    ]
    level = f"{100 * guarantee.confidence:.10g}% confidence"
    result = [
        (f"With {level}", _promise(guarantee, found, view.curves.has_groups)),
        (f"Too few independent {samples} for {level}", counts + more(short)),
    ]
    if short and guarantee.over_groups:
        advice = ["add groups", "or pass resample='samples' if the samples are independent"]
        result.append(("A group counts as one sample at most", advice))
    return [*result, _saturated(view, guarantee, indices)]


def _shortage(guarantee: Guarantee, index: int, name: str) -> str:
    total, independent = guarantee.totals[index], guarantee.independent[index]
    has = (
        f"{total:,.0f}"
        if total == independent
        else f"{total:,.0f} that count as {independent:,.0f}"
    )
    # A bare number would read as a count.
    subject = f"class {name}" if name.isdecimal() else name
    return f"{subject} has {has} and needs {guarantee.needed[index]:,.0f}"


def _saturated(view: PointView, guarantee: Guarantee, indices: list[int]) -> Note:
    """Why a class that has positives and enough samples can still lack a point."""
    support = view.curves["support"].reshape(-1).tolist()
    positives = dict(zip(view.classes.indices, support, strict=True))
    occurs = any(positives[i] and view.edges[i] < 0 <= guarantee.allowed[i] for i in indices)
    samples, value = ("positives", 0) if guarantee.is_of_positives else ("negatives", 1)
    title = f"Too many {samples} have a probability of exactly {value}"
    return title, ["count finite logits", "or lower the target"] if occurs else []


def _promise(guarantee: Guarantee, indices: list[int], has_groups: bool) -> list[str]:
    if not indices:
        return []
    targets = set(guarantee.targets[indices].tolist())
    each = "each class's" if len(indices) > 1 else "the"
    target = min(targets) if len(targets) == 1 else "its target"
    mean = ", as a mean over groups," if guarantee.over_groups else ""
    promise = f"{each} {guarantee.name} in the population{mean} is at least {target}"
    if guarantee.over_groups:
        return [promise]
    return [promise, "taking samples as independent, not groups"] if has_groups else [promise]
