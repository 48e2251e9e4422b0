"""The result of `PerClassCurves`: frozen histograms, and everything that follows from them."""

from __future__ import annotations

from collections.abc import Iterable
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Literal, final

from torch import Tensor

from .._present import export, report
from .._present.table import Request
from .._schema.checks import check_choice, level_of, listed
from .._schema.classes import Selection, per_class
from .._schema.counts import Counts
from .._scoring.formulas import fpr, precision, recall
from .._scoring.histograms import AREAS
from .._storage import json_text
from .._views import guarantee, point_search, ranking
from .._views.curves import CurvesView
from .._views.point import PointView
from .groups import GroupedResult
from .point import OperatingPoint
from .result import view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._schema.annotations import PerClass


@final
class Curves(GroupedResult[CurvesView]):
    """An immutable result, from `PerClassCurves` or `from_json`.

    Each class is scored against the rest. Values have one entry per class; for the binary task
    they are 0-d and describe the positive class. `print(curves)` shows the report. Reading an area
    warns if crowded bins may have moved it by more than 0.02.

    >>> curves = PerClassCurves(task="binary")([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    >>> curves.auroc.item(), curves.at(recall=1).specificity.item()
    (0.75, 0.5)
    """

    _always_compact = True  # most bins are empty
    _view_type = CurvesView

    def __getitem__(self, name: str) -> Tensor:
        """A value by name, such as "auroc", "macro/average_precision" or "auroc/cat"."""
        return self._view.read(name)

    @property
    def auroc(self) -> Tensor:
        """The area under the ROC curve. It is NaN without positives or without negatives."""
        return self["auroc"]

    @property
    def average_precision(self) -> Tensor:
        """The mean precision at each positive sample's score. It is NaN without positives."""
        return self["average_precision"]

    @property
    def brier(self) -> Tensor:
        """The mean squared difference between the class's probability and its 0 or 1."""
        return self["brier"]

    @property
    def support(self) -> Tensor:
        """The samples of each class, or their weight."""
        return self["support"]

    @property
    def macro(self) -> CurvesAverage:
        """The plain mean over the classes whose value is defined, as in `curves.macro.auroc`."""
        return CurvesAverage(self, "macro")

    @property
    def weighted(self) -> CurvesAverage:
        """The mean over those classes, weighted by support."""
        return CurvesAverage(self, "weighted")

    @property
    def micro(self) -> CurvesAverage:
        """The values of one curve over all classes' scores."""
        return CurvesAverage(self, "micro")

    def calibration_error(self, bins: int = 15) -> Tensor:
        """The expected calibration error over so many even bins of the probability.

        It is that of the top class for multiclass, and else of the probabilities of all labels.
        A probability on the edge between two of these bins belongs to the lower one.

        >>> curves = PerClassCurves(task="binary")([0.95, 1.0], [1, 0])
        >>> round(curves.calibration_error().item(), 3)
        0.475
        """
        return self._view.calibration_error(bins)

    def bounds(self, name: str) -> tuple[Tensor, Tensor]:
        """(low, high), between which an AUROC or average precision of the raw scores must lie.

        >>> curves = PerClassCurves(task="binary")([0.1, 0.7001, 0.7002], [0, 0, 1])
        >>> [round(bound.item(), 3) for bound in curves.bounds("auroc")]
        [0.5, 1.0]
        """
        resolved = self._view.resolve(name)
        assert isinstance(resolved.view, CurvesView)
        low, high = map(resolved.pick, resolved.view.bounds(resolved.name))
        return low, high

    def interval(
        self,
        name: str,
        level: float = 0.95,
        *,
        resample: Literal["samples", "groups"] | None = None,
        method: Literal["score", "delong"] = "score",
    ) -> tuple[Tensor, Tensor]:
        """A confidence interval (low, high) for an AUROC or an average precision.

        >>> curves = PerClassCurves(task="binary")([0.1, 0.4, 0.35, 0.8] * 25, [0, 0, 1, 1] * 25)
        >>> "{:.2f} to {:.2f}".format(*curves.interval("auroc"))
        '0.64 to 0.83'

        Args:
            name: Such as "auroc" or "auroc/cat". Average precision and averages need groups.
            level: The confidence, between 0 and 1.
            resample: What is independent, as in `Scores.interval`.
            method: "score" is a score interval. "delong" is DeLong's, which papers often cite,
                but which is too narrow with few positives or a high AUROC.
        """
        resolved = self._view.resolve(name)
        if check_choice("method", method, ("score", "delong")) == "score":
            return resolved.interval(level, resample)
        assert isinstance(resolved.view, CurvesView)
        return resolved.read_bounds(resolved.view.delong_interval(resolved.name, level, resample))

    # Curves and points on them

    def roc(self, cls: int | str | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """(false positive rate, recall, threshold) of one class, from the highest threshold down.

        A threshold is NaN where none gives that point. With `score_range` they are cutoffs.
        On a device without float64, those of logits are only as exact as float32.

        >>> [x.tolist() for x in PerClassCurves(task="binary")([0.25, 0.75], [0, 1]).roc()]
        [[0.0, 0.0, 1.0], [0.0, 1.0, 1.0], [0.75, 0.25, 0.0]]
        """
        counts, thresholds = self._curve(cls, "roc")
        return self._view.deliver(fpr(counts)), self._view.deliver(recall(counts)), thresholds

    def precision_recall(self, cls: int | str | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """(precision, recall, threshold) at the points of `roc` that call some sample positive.

        >>> curves = PerClassCurves(task="binary")([0.25, 0.75], [0, 1])
        >>> [x.tolist() for x in curves.precision_recall()]
        [[1.0, 0.5], [1.0, 1.0], [0.25, 0.0]]
        """
        counts, thresholds = self._curve(cls, "precision_recall")
        precisions, recalls = (self._view.deliver(x(counts)[1:]) for x in (precision, recall))
        return precisions, recalls, thresholds[1:]

    def _curve(self, cls: int | str | None, method: str) -> tuple[Counts, Tensor]:
        classes = self._view.classes
        if cls is None and len(classes.indices) > 1:
            raise ValueError(
                f"These curves have {len(classes.indices):,} classes. Name one, as in "
                f"{method}({classes.names[0]!r:.40})."
            )
        index = classes.indices[0] if cls is None else classes.find_one(cls)
        counts, thresholds = self._view.on_cpu.showing(Selection((index,))).curve()
        return counts, self._view.deliver_thresholds(thresholds)

    def at(
        self,
        *,
        recall: PerClass | None = None,
        specificity: PerClass | None = None,
        precision: PerClass | None = None,
        threshold: PerClass | None = None,
        sensitivity: PerClass | None = None,
        confidence: float | None = None,
        resample: Literal["samples", "groups"] | None = None,
    ) -> OperatingPoint:
        """An operating point for each class, with NaN where there is none.

        Pass one target: a number, or one per class. Without `confidence`, the point reaches it on
        these samples, and on new ones only about half the time.

        >>> curves = PerClassCurves(task="binary")([0.125, 0.5, 0.25, 0.75], [0, 0, 1, 1])
        >>> point = curves.at(recall=0.95)
        >>> point.threshold.item(), point.specificity.item()
        (0.125, 0.5)

        Args:
            recall: The most specific point with at least this recall.
            specificity: The point with the highest recall and at least this specificity.
            precision: The point with the highest recall and at least this precision.
            threshold: A probability, or with `score_range` a score. It moves up to the end of its
                bin, so a score that equals it is not positive. A probability of 1 calls nothing
                positive, and a score below `score_range` everything.
            sensitivity: Another name for `recall`.
            confidence: How sure it must be, such as 0.95, that a class's recall or specificity
                reaches the target in the population that the samples came from. A class with too
                few samples has no point, and the report says how many it needs.
            resample: What `confidence` takes to be independent: by default the groups, if there
                are any. Over groups, the promise is for the mean of the groups' values.
        """
        given = _targets(locals())
        if len(given) > 1 and confidence is not None:
            raise TypeError(
                f"Got {' and '.join(given)}; expected one target with confidence. Pass the one "
                "that must hold, and read the other from the point."
            )
        if len(given) != 1:
            raise TypeError(
                f"Got {' and '.join(given) or 'no target'}; expected one of recall, specificity, "
                "precision and threshold. best() takes several."
            )
        ((name, value),) = given.items()
        if confidence is not None:
            promised = guarantee.of(self._view, name, value, confidence, resample)
            view = point_search.keeping(self._view, promised)
            return self._point(view, "at", given, confidence=promised.confidence, resample=resample)
        if resample is not None:
            raise TypeError("Got resample without confidence; pass both, or neither.")
        return self._point(point_search.reaching(self._view, name, value), "at", given)

    def best(
        self,
        name: str = "f1",
        *,
        recall: PerClass | None = None,
        specificity: PerClass | None = None,
        precision: PerClass | None = None,
        threshold: PerClass | None = None,
        sensitivity: PerClass | None = None,
    ) -> OperatingPoint:
        """The operating point with the best value of a per-class score of `Scores`.

        The keywords are the targets of `at`. Each is a minimum that the point must reach.

        >>> curves = PerClassCurves(task="binary")([0.125, 0.5, 0.25, 0.75], [0, 0, 1, 1])
        >>> curves.best("f1").f1.item(), curves.best("precision", recall=0.6).threshold.item()
        (0.8, 0.125)
        """
        given = _targets(locals())
        return self._point(
            point_search.maximising(self._view, name, given), "best", given, name=name
        )

    def cheapest(self, *, fp: PerClass = 1, fn: PerClass = 1) -> OperatingPoint:
        """The operating point at which the mistakes on these samples cost least in all.

        It is the cheapest in use too only if the classes are as frequent there as here. Scores that
        share a bin cannot be parted, so a cut between the raw scores may cost less. That matters
        most if one cost is hundreds of times the other and probabilities saturate; prefer logits.

        >>> curves = PerClassCurves(task="binary")([0.125, 0.5, 0.25, 0.75], [0, 0, 1, 1])
        >>> curves.cheapest(fn=10).threshold.item(), curves.cheapest(fp=10).threshold.item()
        (0.125, 0.5)

        Args:
            fp: The cost of one false positive: a number, or one per class.
            fn: Likewise, of one false negative.
        """
        view = point_search.cheapest(self._view, fp, fn)
        return self._point(view, "cheapest", {"fp": fp, "fn": fn})

    def _point(
        self, view: PointView, method: str, by_class: dict[str, Any], **others: Any
    ) -> OperatingPoint:
        """A point pickles as the call that gave it, with lists in place of dicts and arrays."""
        classes = self._view.classes
        lists = {
            name: [float(each) for each in per_class(name, given, classes)]
            for name, given in by_class.items()
        }
        return OperatingPoint(view, self, methodcaller(method, **lists, **others))

    # Reading

    def to_dict(
        self,
        names: Iterable[str] | str = AREAS,
        *,
        prefix: str = "",
        sep: str = "/",
        per_class: bool = True,
        by_group: bool = False,
    ) -> dict[str, float]:
        """Flat values for a logger, as `Scores.to_dict`. Binary keys have no class and no average.

        >>> PerClassCurves(task="binary")([0.25, 0.75], [0, 1]).to_dict(prefix="val/")
        {'val/auroc': 1.0, 'val/average_precision': 1.0}
        """
        return export.to_dict(self._view.on_cpu, listed(names), prefix, sep, per_class, by_group)

    def to_rows(
        self,
        names: Iterable[str] | str = (*AREAS, "support"),
        *,
        escape_formulas: bool = False,
        intervals: bool | float = False,
        resample: Literal["samples", "groups"] | None = None,
        by_group: bool = False,
    ) -> list[dict[str, Any]]:
        """A dict of plain values for each class, as `Scores.to_rows`.

        >>> PerClassCurves(task="binary")([0.25, 0.75], [0, 1]).to_rows("auroc")
        [{'index': 1, 'class': '1', 'auroc': 1.0}]
        """
        return export.to_rows(
            self._view.on_cpu,
            listed(names),
            escape_formulas,
            level_of(intervals),
            resample,
            by_group,
        )

    def worst(self, k: int | None = 5, by: str = "auroc") -> list[tuple[str, float]]:
        """Up to `k` pairs (name, value), the worst first. Undefined values are left out.

        >>> metric = PerClassCurves(2, task="multilabel")
        >>> metric([[0.1, 0.9], [0.9, 0.1]], [[0, 0], [1, 1]]).worst(1)
        [('1', 0.0)]
        """
        return ranking.worst(self._view.on_cpu, k, by)

    def report(
        self,
        columns: Iterable[str] | str = (*AREAS, "support"),
        *,
        sort_by: str | None = None,
        max_rows: int | None = 20,
        digits: int = 4,
        intervals: bool | float = False,
        resample: Literal["samples", "groups"] | None = None,
        format: Literal["text", "markdown", "html"] = "text",
        by_group: bool = False,
    ) -> str:
        """A table of the classes, the worst first, and what to beware of. As `Scores.report`.

        >>> print(PerClassCurves(task="binary")([0.25, 0.75], [0, 1]).report("auroc", digits=2))
        class  auroc
        1       1.00
        ...
        """
        request = Request.checked(
            self._view, columns, sort_by, max_rows, digits, level_of(intervals), format, resample
        )
        return report.of_curves(self._view.on_cpu, request, by_group)

    def plot_roc(
        self,
        *,
        max_classes: int | None = 10,
        ax: Axes | None = None,
        label: str | None = None,
        log_fpr: bool | None = None,
        by_group: bool = False,
        point: OperatingPoint | None = None,
    ) -> Figure:
        """Draw each class's ROC curve, or of many the worst, and return the figure.

        >>> PerClassCurves(task="binary")([0.25, 0.75], [0, 1]).plot_roc().savefig("roc.png")

        Args:
            max_classes: Of more classes than this, the worst are drawn. None draws all.
            ax: As in `Scores.plot`.
            label: Names this result in the legend, beside others on the same axes.
            log_fpr: Whether the false positive rate has a logarithmic axis. With None it has one
                if the AUROCs are near 1.
            by_group: Draw a line for each group, of a result that has one class or is binary.
                `max_classes` then limits the groups.
            point: Marks on each line where this point's threshold falls. It may have been chosen
                on other samples, such as a validation split.
        """
        from .._present.plots.lines import plot_roc

        return plot_roc(
            self._view.on_cpu, max_classes, ax, label, log_fpr, by_group, _view_of_point(point)
        )

    def plot_precision_recall(
        self,
        *,
        max_classes: int | None = 10,
        ax: Axes | None = None,
        label: str | None = None,
        by_group: bool = False,
        point: OperatingPoint | None = None,
    ) -> Figure:
        """Draw each class's precision over its recall, or of many the worst, and return the figure.

        The arguments are those of `plot_roc`.

        >>> curves = PerClassCurves(task="binary")([0.25, 0.75], [0, 1])
        >>> curves.plot_precision_recall().savefig("precision.png")
        """
        from .._present.plots.lines import plot_precision_recall

        return plot_precision_recall(
            self._view.on_cpu, max_classes, ax, label, by_group, _view_of_point(point)
        )

    def plot_calibration(
        self, *, bins: int = 15, ax: Axes | None = None, label: str | None = None
    ) -> Figure:
        """Draw the reliability diagram behind `calibration_error`, and return the figure.

        >>> curves = PerClassCurves(task="binary")([0.25, 0.75], [0, 1])
        >>> curves.plot_calibration().savefig("calibration.png")
        """
        from .._present.plots.lines import plot_calibration

        return plot_calibration(self._view.on_cpu, bins, ax, label)

    @staticmethod
    def from_json(text: str | bytes) -> Curves:
        """Read what `to_json` wrote, onto the CPU. Anything else raises `ValueError`.

        >>> curves = PerClassCurves(task="binary")([0.25, 0.75], [0, 1])
        >>> Curves.from_json(curves.to_json()) == curves
        True
        """
        return Curves(CurvesView(*json_text.load(text, "Curves")))

    def __repr__(self) -> str:
        view, count = self._view, len(self._view.classes.indices)
        what = "the positive class" if view.scalar else f"{count:,} classes"
        title = "macro AUROC" if count > 1 else "AUROC"
        value = "" if view.is_meta else f", {title} {view.on_cpu['macro/auroc']:.4f}"
        return f"<Curves of {what}{value}>"


def _view_of_point(point: OperatingPoint | None) -> PointView | None:
    if point is not None and not isinstance(point, OperatingPoint):
        raise TypeError(
            f"point is {point!r:.40}; expected an operating point, such as "
            "curves.at(threshold=0.5) or curves.best()."
        )
    return None if point is None else point._view  # noqa: SLF001


def _targets(arguments: dict[str, Any]) -> dict[str, Any]:
    names = ("recall", "sensitivity", "specificity", "precision", "threshold")
    return {name: arguments[name] for name in names if arguments[name] is not None}


@final
class CurvesAverage:
    """The classes' values averaged in one way: `curves.macro`, `.weighted` or `.micro`."""

    def __init__(self, curves: Curves, average: str) -> None:
        self._curves, self._average = curves, average

    def __getitem__(self, name: str) -> Tensor:
        """The average of a value, by its name."""
        return self._curves[f"{self._average}/{name}"]

    @property
    def auroc(self) -> Tensor:
        """The average of `Curves.auroc`."""
        return self["auroc"]

    @property
    def average_precision(self) -> Tensor:
        """The average of `Curves.average_precision`."""
        return self["average_precision"]

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._curves, self._average)

    def __repr__(self) -> str:
        view = view_of(self._curves).on_cpu
        values = (f"{name}={view.read(f'{self._average}/{name}'):.4f}" for name in AREAS)
        return f"{self._average}({', '.join(values)})"
