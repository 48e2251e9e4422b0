"""Choosing an operating point: for each class, the edge of the bins that serves a goal best."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._schema.bins import Bins
from .._schema.classes import check_per_class
from .._schema.counts import Counts
from .._scoring.formulas import fpr, recall
from .._scoring.names import CATALOGUE
from .guarantee import Guarantee
from .point import OperatingPoint

if TYPE_CHECKING:
    from .curves import Curves


class Cuts(NamedTuple):
    """Every possible cut of a few classes. The tensors are shaped (classes, bins)."""

    filled: Tensor  # whether the bin below the edge holds a sample
    counts: Counts
    positions: slice  # of these classes, among those shown


Merit = Callable[[Cuts], Tensor]  # of each cut: higher is better, and NaN rules it out

Choice = Callable[[Cuts], Tensor]  # each class's edge, or -1 for none


def reaching(curves: Curves, name: str, given: Any) -> OperatingPoint:
    """Of the points that reach a target recall the most specific, and else the most sensitive."""
    if name == "threshold":
        return _point(curves, _upper_edge(curves, given))
    for_recall = CATALOGUE.per_class(name).score.name == "recall"
    return _best(
        curves, lambda cuts: -cuts.counts.fp if for_recall else cuts.counts.tp, {name: given}
    )


def keeping(curves: Curves, guarantee: Guarantee) -> OperatingPoint:
    """As `reaching`, among the points with no more mistakes than a guarantee allows.

    The guarantee holds for any threshold with so few mistakes on these samples. The counts at an
    edge are exact, so coarse bins can make the point more cautious, but never less.
    """
    allowed = guarantee.allowed[list(curves._classes.indices), None]

    def merit(cuts: Cuts) -> Tensor:
        tp, fp, fn, _ = cuts.counts
        mistakes, gain = (fn, -fp) if guarantee.is_of_positives else (fp, tp)
        holds = mistakes <= allowed[cuts.positions]
        if guarantee.holds_in_mean is not None:
            holds &= guarantee.holds_in_mean[cuts.positions]
        return gain.where(holds, math.nan)

    return OperatingPoint(curves, _best(curves, merit, {})._edges, guarantee)


def maximising(curves: Curves, name: str, targets: Mapping[str, Any]) -> OperatingPoint:
    score = CATALOGUE.per_class(name).of_counts
    if score.kind == "count":
        raise ValueError(
            f"{name!r} is a count; expected a score, such as 'f1'. To weigh false positives "
            "against false negatives, use cheapest(fp=..., fn=...)."
        )
    sign = -1 if score.lower_is_better else 1
    return _best(curves, lambda cuts: sign * score.formula(cuts.counts), targets)


def cheapest(curves: Curves, fp: Any, fn: Any) -> OperatingPoint:
    """The point with the lowest total cost, given that of one mistake of each kind."""
    classes = curves._classes
    per_fp = check_per_class("fp", fp, classes, 0, math.inf)
    per_fn = check_per_class("fn", fn, classes, 0, math.inf)
    larger = per_fp.maximum(per_fn)
    if larger.isinf().any():
        raise ValueError(
            "A cost is inf; expected a finite number. To avoid one kind of mistake wherever a "
            "threshold can, pass a cost above that of all other mistakes together, such as 1e9."
        )
    if (larger == 0).any():
        raise ValueError(
            f"fp and fn are both 0 for the class {classes.names[int(larger.argmin())]!r:.40}, so "
            "every threshold costs the same; expected a cost above 0 for one of them."
        )
    # Only the ratio matters, and in this form no total can overflow.
    per_fp, per_fn = (per_fp / larger)[:, None], (per_fn / larger)[:, None]

    def merit(cuts: Cuts) -> Tensor:
        return -(per_fp[cuts.positions] * cuts.counts.fp + per_fn[cuts.positions] * cuts.counts.fn)

    # If even scores of 1 are often wrong, the cheapest choice may be to call nothing positive.
    return _best(curves, merit, {}, allow_one=True)


def _upper_edge(curves: Curves, given: Any) -> Choice:
    """The end of a threshold's bin, so that a score equal to the threshold is not above it."""
    bins = curves._kind.bins
    low, high = (-math.inf, math.inf) if bins.even else (0, 1)
    wanted = check_per_class("threshold", given, curves._classes, low, high, nan=True)
    if curves._options.score_range is not None:  # the first bin is open-ended, and lies above it
        wanted = wanted.masked_fill(wanted < curves._options.score_range[0], -math.inf)
    thresholds = torch.from_numpy(bins.thresholds)
    number = torch.arange(len(bins), device="cpu")

    def pick(cuts: Cuts) -> Tensor:
        asked = wanted[cuts.positions]
        # float32 would round another edge, perhaps past a score.
        usable = cuts.filled | torch.from_numpy(bins.fits_float32 | bins.even | bins.are_fitted)
        usable &= ~thresholds.isnan()
        first = number.where(usable & (thresholds >= asked[:, None]), len(bins)).amin(-1)
        last = number.where(usable, -1).amax(-1)  # just below 1, there may be no usable edge above
        if bins.for_probabilities:
            last = last.masked_fill(asked == 1, len(bins) - 1)
        return first.minimum(last).masked_fill(asked.isnan(), -1)

    return pick


def _best(
    curves: Curves, merit: Merit, targets: Mapping[str, Any], allow_one: bool = False
) -> OperatingPoint:
    """The highest merit among the points that reach all targets. A class needs positives.

    `allow_one` admits a threshold of 1 for probabilities, which calls nothing positive.
    """
    bins = curves._kind.bins
    lowest_edge = _upper_edge(curves, targets["threshold"]) if "threshold" in targets else None
    minima = {
        CATALOGUE.per_class(name).of_counts: check_per_class(name, given, curves._classes)[:, None]
        for name, given in targets.items()
        if name != "threshold"
    }

    def pick(cuts: Cuts) -> Tensor:
        filled, counts, positions = cuts
        usable = filled.clone()
        usable[:, 0] = filled.any(-1)  # the cut below all scores
        if lowest_edge is not None:
            lowest = lowest_edge(cuts)[:, None]
            number = torch.arange(len(bins), device="cpu")
            usable = (usable & (number > lowest) & (lowest >= 0)) | (number == lowest)
        if bins.for_probabilities:  # no threshold parts the probabilities of 1 and above
            usable[:, :-1] &= torch.from_numpy(bins.edges[:-1] < 1)
            usable[:, -1] &= allow_one
        usable &= counts.tp + counts.fn > 0
        for score, minimum in minima.items():
            usable &= score.formula(counts) >= minimum[positions]
        informedness = recall(counts).nan_to_num(0) - fpr(counts).nan_to_num(0)
        edge = _highest(merit(cuts).where(usable, math.nan), informedness)
        return _with_threshold(bins, filled, edge)

    return _point(curves, pick)


def _highest(merit: Tensor, among_ties: Tensor) -> Tensor:
    """Where each row has its highest value that is not NaN, or -1."""
    top = merit.where(~merit.isnan(), -math.inf).amax(-1, keepdim=True)
    best = among_ties.where(merit == top, -math.inf).argmax(-1)
    return best.masked_fill((merit != top).all(-1), -1)


def _with_threshold(bins: Bins, filled: Tensor, edge: Tensor) -> Tensor:
    """A huge logit has no probability. Move up to an edge with one, if that passes no sample."""
    with_one = np.flatnonzero(~np.isnan(bins.thresholds))
    following = np.searchsorted(with_one, edge.numpy()).clip(max=len(with_one) - 1)
    moved = torch.from_numpy(with_one[following])
    before, after = filled.cumsum(-1).gather(1, torch.stack([edge.clamp(min=0), moved], 1)).T
    return moved.where((before == after) & (edge >= 0), edge)


def _point(curves: Curves, pick: Choice) -> OperatingPoint:
    edges, start = torch.full((curves._options.num_classes,), -1, device="cpu"), 0
    for filled, counts in curves._cuts():
        positions = slice(start, start := start + len(filled))
        edges[list(curves._classes.indices[positions])] = pick(Cuts(filled, counts, positions))
    return OperatingPoint(curves, edges)
