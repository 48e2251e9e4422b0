"""What the reports of `Scores`, `Curves` and operating points say beside their table."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from .._schema.option_rules import USUAL_BINS
from .._scoring.histograms import AREAS
from .._scoring.names import Name
from .._views import ranking
from .._views.base import BaseView
from .._views.curves import CurvesView
from .._views.point import PointView
from .._views.scores import ScoresView
from .._views.view import View
from . import groups, guarantee, table
from .labels import LISTED, amount, labels, more, pair_labels
from .render import Note, Page, render
from .table import Request

_WIDE_BOUNDS = 0.01  # from which the report shows the bounds of the areas


def of_scores(
    view: ScoresView, request: Request, baseline: ScoresView | None, by_group: bool
) -> str:
    baseline = None if baseline is None else view.same_classes(baseline)
    request = request._replace(baseline=baseline)
    if text := _only_groups(view, request, by_group):
        return text
    page = table.page(view, request)
    [[summary]] = table.entries(view, [view.catalogue.parse(view.summary)], request).values()
    notes = list(view.facts().items())
    if view.summary in view.logged_first:
        page = page._replace(lead=[f"{view.summary_title}: {summary}"])
    else:
        summary += _samples(view, " on ")
        if len(view.classes.indices) < view.options.num_classes:
            summary += f", over all {view.options.num_classes:,} classes"
        notes.insert(0, (view.summary_title, [summary]))
    if view.has_pairs:
        pairs = ranking.most_confused(view, LISTED)
        names = pair_labels(
            view.axis, [pair[:2] for pair in pairs], table.room_for_names(request.format)
        )
        items = [
            f"{true} as {predicted} ({amount(count)})"
            for (true, predicted), (_, _, count) in zip(names, pairs, strict=True)
        ]
        notes.append(("Most confused", items))
    notes.append(_listing("Never seen", view, view["support"] == 0, request))
    notes.append(_listing("Never predicted", view, view["tp"] + view["fp"] == 0, request))
    notes.append(left_out(view))
    if baseline is not None:
        notes.append(unlike(view, baseline))
        overlap = ["which overlapping intervals cannot"] if request.level else []
        notes.append(("Changes", ["scores.compare(baseline) tests them", *overlap]))
    return _finish(page, notes, view, request, by_group)


def _finish(page: Page, notes: list[Note], view: View, request: Request, by_group: bool) -> str:
    if request.level and view.has_groups:
        notes = [*notes, ("Intervals", resampled(view, request.columns, request.resample))]
    page = page._replace(notes=notes + page.notes)
    pages = groups.added_to(page, view, request) if by_group else [page]
    return "\n\n".join(render(each, request.format) for each in pages)


def _only_groups(view: View, request: Request, by_group: bool) -> str:
    """The whole report if every column is one number, and else ""."""
    if request.group_columns and not by_group:
        raise ValueError(
            f"{request.group_columns[0].title!r} is a single number; expected one with a value per "
            "class. With by_group=True, a report shows it for each group."
        )
    if request.columns:
        return ""
    names = [column.name for column in request.group_columns]
    notes = [("Intervals", resampled(view, names, request.resample))] if request.level else []
    return render(groups.page(view, request)._replace(notes=notes), request.format)


def of_curves(view: CurvesView, request: Request, by_group: bool) -> str:
    if text := _only_groups(view, request, by_group):
        return text
    by = None if request.in_class_order else request.sort_by or request.usual_order(view)
    page = table.page(view, request._replace(sort_by=by))
    notes = [("Counted", [_samples(view)])]
    if not view.kind.bins.even:
        title = "Calibration error" + ("" if view.options.task.thresholded else " of the top class")
        notes.append((title, table.decimals(view["calibration_error"], request.digits)))
    notes += [_listing("Never seen", view, view["support"] == 0, request), left_out(view)]
    if (bins := view.options.bins or 0) < USUAL_BINS:
        notes.append(("Bins", [f"{bins:,} per class", f"fewer than the usual {USUAL_BINS:,}"]))
    notes += [_decisions(view), *_wide_bounds(view, request)]
    return _finish(page, notes, view, request, by_group)


def _wide_bounds(view: CurvesView, request: Request) -> list[Note]:
    """Both areas' bounds for the classes in which either may be noticeably off."""
    low, high = view.bounds(view.catalogue.parse("auroc"))
    width = (high - low).nan_to_num(0).maximum(view.binning_errors["average_precision"])
    wide = ranking.worst_first(-width)[: int((width > _WIDE_BOUNDS).sum())]
    if not wide or view.looks_like_decisions:
        return []
    listed, notes = view.at(wide[:LISTED]), []
    names = labels(view.classes, listed.classes.indices, table.room_for_names(request.format))
    titles = "Many scores share a bin; the AUROC lies in", "The average precision lies in"
    for title, area in zip(titles, AREAS, strict=True):
        spans = table.brackets(listed.bounds(view.catalogue.parse(area)), request.digits)
        items = [
            f"{span} for class {name}" for name, span in zip(names, spans, strict=True) if span
        ]
        notes.append((title, items + more(wide)))
    advice = [view.at(wide).finer_bins(), "but exact ties cannot be split"]
    return [*notes, ("To narrow these bounds", advice)]


def _decisions(view: CurvesView) -> Note:
    advice = ["pass the probabilities or logits behind them", "or use PerClassMetrics"]
    title = "All scores are 0 or 1, so they look like decisions"
    return title, advice if view.looks_like_decisions else []


def of_point(view: PointView, request: Request, by_group: bool) -> str:
    if text := _only_groups(view, request, by_group):
        return text
    page = table.page(view, request)
    title, lacking = _listing("No such point", view, view["tp"].isnan(), request)
    # A bare number would read as a count.
    lacking = [f"class {name}" if name.isdecimal() else name for name in lacking]
    notes = [(title, lacking), _decisions(view.curves)]
    notes += guarantee.notes(view, table.room_for_names(request.format))
    if "threshold" in map(str, request.columns) and len(view.settings) > 1:
        beyond = view["threshold"].isnan() & ~view["cutoff"].isnan()
        notes.append(_listing("No probability is this extreme; use cutoff", view, beyond, request))
    return _finish(page, notes, view, request, by_group)


def resampled(view: View, names: Sequence[Name], resample: str | None) -> list[str]:
    """What the intervals take to be independent. Those of a mean over groups are over groups."""
    means = [name.is_group_mean for name in names if name.score.kind != "count"]
    if view.unit(resample) == "groups" or (means and all(means)):
        return ["resampling groups"]
    if any(means):
        return ["resampling samples", "but groups for group_mean"]
    return ["resampling samples, not groups" if view.has_groups else "resampling samples"]


def unlike(view: View, baseline: View) -> Note:
    return "The baseline was counted differently", list(filter(None, [view.unlike(baseline)]))


def _samples(view: View, start: str = "") -> str:
    return "" if view.num_samples is None else f"{start}{int(view.num_samples):,} samples"


def _listing(title: str, view: View, flags: Tensor, request: Request) -> Note:
    classes = view.classes
    indices = [classes.indices[position] for position in flags.nonzero()[:, 0].tolist()]
    indices = [index for index in indices if index != classes.ignored]
    return title, labels(classes, indices[:LISTED], table.room_for_names(request.format)) + more(
        indices
    )


def left_out(view: BaseView) -> Note:
    tallies = {"ignored": int(view.num_ignored), "invalid": int(view.num_invalid)}
    return "Left out", [f"{count:,} {kind}" for kind, count in tallies.items() if count]
