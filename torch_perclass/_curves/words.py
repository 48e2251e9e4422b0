"""What the reports of curves and of operating points say beside their tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._base import ranking
from .._base.report import Report
from .._schema.options import USUAL_BINS
from .._scoring.histograms import AREAS
from .._table.cells import LISTED, as_classes, brackets, decimals, labels, more
from .._table.table import Note, Request
from . import crowding
from .guarantee import Guarantee

if TYPE_CHECKING:
    from .curves import Curves
    from .point import OperatingPoint

_WIDE_BOUNDS = 0.01  # from which the report shows the bounds of the areas


def on_curves(curves: Curves, report: Report) -> list[Note]:
    notes = [("Counted", [f"{int(curves.num_samples):,} samples"])]
    if not curves._kind.bins.even:
        title = "Calibration error" + " of the top class" * (not curves._options.task.thresholded)
        notes.append((title, [decimals(curves.calibration_error().item(), report.request.digits)]))
    notes += [report.listing("Never seen", curves._plain("support") == 0), curves._left_out()]
    if (bins := curves._options.bins or 0) < USUAL_BINS:
        notes.append(("Bins", [f"{bins:,} per class", f"fewer than the usual {USUAL_BINS:,}"]))
    return [*notes, _decisions(curves), *_wide_bounds(curves, report.request)]


def _wide_bounds(curves: Curves, request: Request) -> list[Note]:
    """The bounds of the areas that may be noticeably off, unless the table shows them already."""
    low, high = curves._bounds(curves._catalogue.parse("auroc"))
    width = (high - low).nan_to_num(0).maximum(curves._binning_errors["average_precision"])
    wide = ranking.worst_first(-width)[: int((width > _WIDE_BOUNDS).sum())]
    if not wide or _decisions(curves)[1]:
        return []
    shown, notes = curves._at(wide[:LISTED]), []
    names = labels(curves._classes, shown._classes.indices, request.room)
    for title, name in zip(("AUROC", "average precision"), AREAS, strict=True):
        area = curves._catalogue.parse(name)
        spans = zip(*(bound.tolist() for bound in shown._bounds(area)), strict=True)
        numbers = shown._numbers([area], None)[area]
        items = [
            f"{text} for class {name}"
            for name, span, number in zip(names, spans, numbers, strict=True)
            if (text := brackets(span, request.digits)) and not number.is_in_doubt
        ]
        notes.append((f"The {title} lies in", items and items + more(wide)))
    advice = [crowding.finer_bins(curves._at(wide)), "but exact ties cannot be split"]
    return [("Many scores share a bin. To tell them apart", advice), *notes]


def _decisions(curves: Curves) -> Note:
    advice = ["pass the probabilities or logits behind them", "or use PerClassMetrics"]
    are_decisions = crowding.looks_like_decisions(curves._pooled, curves._kind.bins)
    return "All scores are 0 or 1, so they look like decisions", advice if are_decisions else []


def on_point(point: OperatingPoint, report: Report) -> list[Note]:
    title, lacking = report.listing("No such point", point._plain("tp").isnan())
    notes = [(title, as_classes(lacking)), _decisions(point._curves)]
    notes += _on_confidence(point, report.request.room)
    if "threshold" in map(str, report.columns) and len(point._settings) > 1:
        beyond = point._plain("threshold").isnan() & ~point._plain("cutoff").isnan()
        notes.append(report.listing("No probability is this extreme; use cutoff", beyond))
    return notes


def _on_confidence(result: OperatingPoint, room: int | None) -> list[Note]:
    """Nothing for a point that was chosen without a confidence."""
    guarantee, classes = result._guarantee, result._classes
    if guarantee is None:
        return []
    indices = [index for index in classes.indices if index != classes.ignored]
    found = [index for index in indices if result._edges[index] >= 0]
    short = [index for index in indices if guarantee.allowed[index] < 0]

    samples = "positives" if guarantee.is_of_positives else "negatives"
    counts = [
        _shortage(guarantee, index, name)
        for index, name in zip(short, labels(classes, short[:LISTED], room), strict=False)
    ]
    level = f"{100 * guarantee.confidence:.10g}% confidence"
    notes = [
        (f"With {level}", _promise(guarantee, found, result._curves._has_groups)),
        (f"Too few independent {samples} for {level}", counts + more(short)),
    ]
    if short and guarantee.over_groups:
        advice = ["add groups", "or pass resample='samples' if the samples are independent"]
        notes.append(("A group counts as one sample at most", advice))
    return [*notes, _saturated(result, guarantee, indices)]


def _shortage(guarantee: Guarantee, index: int, name: str) -> str:
    total, independent = guarantee.totals[index], guarantee.independent[index]
    has = f"{total:,.0f}" + f" that count as {independent:,.0f}" * bool(total != independent)
    return f"{as_classes([name])[0]} has {has} and needs {guarantee.needed[index]:,.0f}"


def _saturated(result: OperatingPoint, guarantee: Guarantee, indices: list[int]) -> Note:
    """Why a class that has positives and enough samples can still lack a point."""
    support = result._curves["support"].reshape(-1).tolist()
    positives = dict(zip(result._classes.indices, support, strict=True))
    occurs = any(positives[i] and result._edges[i] < 0 <= guarantee.allowed[i] for i in indices)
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
