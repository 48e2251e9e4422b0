"""The result of `PerClassMetrics`: frozen counts, and everything that follows from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, final

import numpy as np
from torch import Tensor

from .._base import ranking
from .._base.accessors import Accessors, CountAccessors
from .._base.grouped import Grouped
from .._base.report import Report
from .._base.scored import Resample
from .._schema.backend import take, to_float
from .._schema.checks import check_choice, check_k, listed
from .._schema.classes import Classes
from .._schema.counts import Counts, Pairs
from .._schema.layout import Cells
from .._schema.options import BINARY
from .._scoring.formulas import SCORES, Quantity, Score, divide
from .._scoring.histograms import AREAS
from .._scoring.names import Catalogue, Name, Pick
from .._scoring.tables import Tables, grades_of
from .._statistics.samples import ScoresOfSamples
from .._statistics.score_sets import ScoreSets
from .._statistics.units import Units
from .._storage import json_text, old_releases, pickles
from .._table.table import Table
from . import entities, from_matrix, hardest, matrix, words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._schema.annotations import Chosen, Data

_CATALOGUE = Catalogue(
    SCORES,
    lacking=map(Quantity, AREAS),
    why="needs the model's scores, and not only its decisions. Pass curves=True with whole "
    "arrays, or count with PerClassCurves.",
)


@final
class Scores(Grouped, Accessors, CountAccessors):
    """An immutable result, from `PerClassMetrics`, `evaluate`, `from_matrix` or `from_json`.

    Values are tensors on the metric's device, derived when asked for. Ratios are float64, or
    float32 on a device that has none. `print(scores)` shows the report.

    >>> scores = Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
    >>> scores.recall.tolist(), scores.macro.recall.item()
    ([0.75, 1.0], 0.875)
    """

    _headline = "f1"

    # The names that it has, and the usual ones for its task

    @property
    def _catalogue(self) -> Catalogue:
        return entities.CATALOGUE if self._options.task.sentences else _CATALOGUE

    @property
    def _usual_columns(self) -> list[str]:
        specificity = [] if self._options.task.sentences else ["specificity"]
        return ["precision", "recall", *specificity, "f1", "support"]

    def _logged(self, names: list[str] | None) -> list[str]:
        if self._options.task.sentences:
            return ["micro/f1", "micro/precision", "micro/recall", *super()._logged(names)]
        return [*super()._logged(names), "accuracy"]

    @property
    def _averages(self) -> list[str]:
        task = self._options.task
        if len(self._classes.indices) == 1:
            return []
        if task.sentences:
            return ["micro", "macro", "weighted"]
        if task.multilabel:
            return ["macro", "weighted", "micro"]
        # Two classes mirror each other: the recall of one is the specificity of the other.
        return ["macro", "weighted"] if self._options.num_classes > 2 else []

    @property
    def _compared(self) -> str:
        """Recall sees a false alarm only as a miss of another class that is shown."""
        task = self._options.task
        return "f1" if task.multilabel or task.sentences or self._selection else "recall"

    @property
    def _verdicts(self) -> list[str]:
        is_of_entities = self._options.task.sentences
        return ["micro/f1", "macro/f1"] if is_of_entities else ["macro/f1", "accuracy"]

    @property
    def _summary(self) -> str:
        """The one number that stands for the whole result."""
        return "micro/f1" if self._options.task.sentences else "accuracy"

    def _usual_numbers(self, deciding: bool = False) -> list[Pick]:
        if self._options.task is BINARY:
            indices, parse = self._classes.indices, self._catalogue.parse
            position, positive = indices.index(max(indices)), self._classes.name(max(indices))
            names = ("sensitivity", "specificity")
            return [Pick(f"{name}/{positive}", parse(name), position) for name in names]
        if self._compared == "f1":  # accuracy would bring the classes that were left out back in
            return [self._pick("micro/f1")]
        usual = ("accuracy",) if deciding else ("accuracy", "balanced_accuracy")
        return list(map(self._pick, usual))

    @property
    def _remark(self) -> str:
        scheme = self._options.scheme
        return super()._remark if scheme is None else f"strict {scheme}"

    def _add_words(self, report: Report, table: Table) -> Table:
        return words.added(self, report, table)

    def _warn_after_compute(self) -> None:
        entities.warn_of_malformed(self)

    # Values

    def __getitem__(self, name: str) -> Tensor:
        """A score by name, such as "recall", "macro/f1", "recall/cat" or any key of `to_dict`."""
        # Training loops read a plain score at every step, so that takes the short way.
        plain = self._catalogue.names.get(str(name))
        if plain is None or plain.is_group_mean or plain.is_worst:
            return super().__getitem__(name)
        return self._tables[plain]

    @cached_property
    def _tables(self) -> Tables:
        # If the tables held the result, only the garbage collector could free the two.
        snapshot = self._snapshot
        return self._tabulate(snapshot.class_counts, lambda: snapshot.cells)

    def _tabulate(self, counts: Counts, cells: Callable[[], Cells]) -> Tables:
        options, (indices, by_exclusion) = self._options, self._selection or (None, True)
        return Tables(
            counts=counts,
            find_totals=partial(matrix.totals, options, cells),
            why_no_totals=partial(matrix.why_not_kept, options),
            selection=None if indices is None else np.array(indices),
            zero_division=options.zero_division,
            ignored=options.ignored_class,
            average_absent=options.task.multilabel or not by_exclusion,
            averages_defined=options.task.multilabel and by_exclusion,
            per_label=options.task.multilabel,
            grades=grades_of(options),
            is_ordered=not options.unordered,
        )

    def _pooled_value(self, name: Name) -> Tensor:
        return self._tables[name]

    def _unfilled(self, name: Name) -> Tensor:
        if name.is_group_mean or name.is_worst:
            return super()._unfilled(name)
        return to_float(self._tables.unfilled(name))

    def _evaluate(self, score: Score, average: str | None = None) -> Tensor:
        if self._options.task.sentences:
            entities.check_meaningful(score)
        return self._tables.evaluate(score, average)

    # Intervals

    @cached_property
    def _grouped(self) -> ScoreSets:
        cells = self._cells_by_group()
        return ScoreSets(self._tabulate(self._snapshot.kind.class_counts(cells), lambda: cells))

    def _sets(self, models: Sequence[Units], seed: int, apart: bool) -> list[ScoreSets]:
        return ScoreSets.of(self._tables, models, seed, apart)

    def _over_samples(self) -> ScoresOfSamples:
        return ScoresOfSamples(self._tables, self._pairs)

    def _lacks_interval(self, name: Name) -> str:
        if self._options.task.sentences:
            return (
                "The entities of one sentence are not independent, so an interval over samples "
                f"would be too narrow. {self._recipe_for_groups}"
            )
        if not name.is_joint or self._has_pairs:
            return ""
        if self._options.task.multilabel:
            return (
                "Multilabel counts do not tell which labels go together, so they give no valid "
                f"interval for an average. {self._recipe_for_groups}"
            )
        return matrix.why_not_kept(self._options)

    @property
    def _advice_on_averages(self) -> str:
        could_keep = not self._options.keep_matrix and matrix.fits(self._options)
        return "count with keep_matrix=True" if could_keep else super()._advice_on_averages

    # The matrix

    @property
    def _has_pairs(self) -> bool:
        """Whether it is known which class was mistaken for which."""
        return self._options.keep_matrix and not self._options.task.multilabel

    @property
    def _axis(self) -> Classes:
        """What the rows and columns of `matrix` stand for."""
        return entities.axis(self) if self._options.task.sentences else self._classes

    def _whole_matrix(self) -> Tensor:
        """The matrix of all classes as it is held: not copied, and perhaps in int32."""
        if not self._options.keep_matrix:
            raise ValueError(matrix.why_not_kept(self._options))
        return self._snapshot.cells["matrix"]

    def _narrow(self, whole: Tensor) -> Tensor:
        if self._selection is None:
            return whole
        rows = take(whole, self._axis.indices, 0)
        return rows if self._options.task.multilabel else take(rows, self._axis.indices, 1)

    def _pairs(self) -> Iterator[Pairs]:
        if not self._has_pairs:
            raise ValueError(matrix.why_no_pairs(self._options))
        return self._snapshot.pairs()

    @property
    def matrix(self) -> Tensor:
        """The confusion matrix, with true classes in rows and predicted classes in columns.

        For multilabel, each label has its own [[TN, FP], [FN, TP]]. For entities, two more rows and
        columns count those that the other side gives other bounds, and those that it does not tag.
        """
        return self._narrow(self._whole_matrix()).to(self._snapshot.layout.dtype, copy=True)

    def normalized(self, over: Literal["true", "pred", "all"] = "true") -> Tensor:
        """`matrix` as shares of each row ("true"), of each column ("pred") or of "all".

        After `select` or `exclude`, they are still shares of the whole row, column or matrix.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).normalized().tolist()
        [[0.75, 0.25], [0.0, 1.0]]
        """
        axes = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}
        whole, fill = self._whole_matrix(), self._options.zero_division
        totals = whole.sum(axes[check_choice("over", over, axes)], keepdim=True)
        shares = divide(self._narrow(whole), self._narrow(totals.expand_as(whole)))
        return shares if fill is None else shares.masked_fill(shares.isnan() & whole.any(), fill)

    # Averages and overall scores

    @property
    def macro(self) -> Average:
        """The plain mean over the classes that occur, as in `scores.macro.f1`."""
        return Average(self, "macro")

    @property
    def micro(self) -> Average:
        """The scores of the classes' summed counts."""
        return Average(self, "micro")

    @property
    def weighted(self) -> Average:
        """The mean over the classes, weighted by support."""
        return Average(self, "weighted")

    @property
    def accuracy(self) -> Tensor:
        """The share of samples that are right. For multilabel, of rows right in every label."""
        return self["accuracy"]

    @property
    def balanced_accuracy(self) -> Tensor:
        """The mean recall of the classes with support."""
        return self["balanced_accuracy"]

    @property
    def mcc(self) -> Tensor:
        """Matthews' correlation coefficient; 0 where targets or predictions never vary."""
        return self["mcc"]

    @property
    def kappa(self) -> Tensor:
        """Cohen's kappa: the agreement beyond chance."""
        return self["kappa"]

    def weighted_kappa(self, weights: Literal["linear", "quadratic"]) -> Tensor:
        """Cohen's kappa, with a mistake's cost growing with the distance between the classes.

        That is the distance of their indices, or of their labels if those are rising integers.
        By name, it is "linear_kappa" or "quadratic_kappa".

        >>> Scores.from_matrix([[3, 1], [0, 4]]).weighted_kappa("linear").item()
        0.75
        """
        return self[check_choice("weights", weights, ("linear", "quadratic")) + "_kappa"]

    # Building

    def merge_classes(self, classes: Mapping[str, Chosen]) -> Scores:
        """The result as if some classes had been one. Those come first, then the unlisted ones.

        It needs the matrix, and is refused for multilabel and `top_k`.

        >>> matrix, names = [[3, 1, 0], [2, 2, 0], [0, 1, 3]], ["cat", "dog", "car"]
        >>> scores = Scores.from_matrix(matrix, class_names=names)
        >>> scores.merge_classes({"pet": ["cat", "dog"]}).matrix.tolist()
        [[8, 0], [1, 3]]
        """
        return matrix.merge(self._on_cpu, classes).to(self._snapshot.device)

    @staticmethod
    def from_matrix(
        matrix: Data,
        *,
        class_names: Iterable[object] | None = None,
        zero_division: float | None = None,
    ) -> Scores:
        """The scores of a square matrix with true classes in rows. Fractions are weights.

        A DataFrame, as from `pandas.crosstab`, is aligned by its axes, which name the classes.
        With fractions the number of samples is unknown, and `num_samples` raises an error.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).accuracy.item()
        0.875
        """
        return Scores(from_matrix.read(matrix, class_names, zero_division))

    @staticmethod
    def from_json(text: str | bytes) -> Scores:
        """Read what `to_json` wrote, onto the CPU. Anything else raises `ValueError`.

        >>> scores = Scores.from_matrix([[3, 1], [0, 4]])
        >>> Scores.from_json(scores.to_json()) == scores
        True
        """
        return Scores(*json_text.load(text, "Scores"))

    # Reading

    def worst(self, k: int | None = 5, by: str = "recall") -> list[tuple[str, float]]:
        """Up to `k` pairs (name, value), the worst first. Undefined values are left out.

        >>> Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"]).worst(1)
        [('cat', 0.75)]
        """
        return ranking.worst(self._on_cpu, k, by)

    def hardest(self, k: int | None = 5, by: str | None = None) -> list[tuple[Any, float]]:
        """Up to `k` pairs (key, value) of the groups or rows with the worst score, the worst first.

        A key is a group's name, or without groups the row's position in the arrays that `evaluate`
        got. Ties go by FP + FN, the largest first. Undefined values are left out.

        >>> target = [[0, 1, 1, 0], [0, 2, 2, 1], [0, 0, 0, 0]]
        >>> preds = [[0, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]]
        >>> evaluate(preds=preds, target=target).exclude(0).hardest()
        [(1, 0.5), (0, 1.0)]

        Args:
            k: How many. None gives all.
            by: A score, such as "recall", "dice/liver" or "macro/iou". One with a value per class
                pools the classes shown. None is F1, so without the background it is the Dice.
        """
        return hardest.of(self._on_cpu, check_k(k), by or "f1")

    def most_confused(
        self, k: int | None = 5, *, true: Chosen | None = None, predicted: Chosen | None = None
    ) -> list[tuple[str, str, float]]:
        """Up to `k` triples (true class, predicted class, count), the most frequent first.

        After `select` or `exclude`, it lists each mistake that involves a remaining class.

        >>> Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"]).most_confused()
        [('cat', 'dog', 1)]

        Args:
            k: How many. None gives all.
            true: Only what this class is mistaken for, or these classes.
            predicted: Only what is mistaken for this class, or for these.
        """
        pairs = self._on_cpu._most_confused(check_k(k), (true, predicted))
        name = self._axis.name
        return [(name(row), name(column), count) for row, column, count in pairs]

    def _most_confused(
        self, k: int | None, only: Any = (None, None)
    ) -> list[tuple[int, int, float]]:
        total = self._options.num_classes + len(self._axis.indices) - len(self._classes.indices)
        return matrix.most_confused(self._pairs(), self._axis, total, self._selection, k, only)

    def plot(
        self,
        names: Iterable[str] | str = ("precision", "recall"),
        *,
        max_classes: int | None = 30,
        intervals: bool | float | None = None,
        resample: Resample = None,
        ax: Axes | None = None,
        label: str | None = None,
    ) -> Figure:
        """Draw per-class scores with their intervals, and return the figure. Needs matplotlib.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).plot(["recall", "f1"]).savefig("scores.png")

        Args:
            names: The scores to draw.
            max_classes: Of more classes than this, the worst are drawn. None draws all.
            intervals: False, True or a confidence level. None is 95% where there can be any.
            resample: As in `interval`.
            ax: The axes to draw on. With None, a new figure that pyplot does not hold on to.
                Results drawn on the same axes share their classes.
            label: Names this result in the legend. Without one, several results are numbered.
        """
        from .plots import plot

        parsed = list(map(self._catalogue.per_class, listed(names)))
        return plot(self._on_cpu, parsed, max_classes, intervals, resample, ax, label)

    def plot_matrix(self, *, max_classes: int | None = 20, ax: Axes | None = None) -> Figure:
        """Draw the matrix, coloured by share of the true class, and return the figure.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).plot_matrix().savefig("matrix.png")

        Args:
            max_classes: Of more classes than this, the most confused are drawn. None draws all.
            ax: As in `plot`.
        """
        from .plots import plot_matrix

        return plot_matrix(self._on_cpu, max_classes, ax)

    def __repr__(self) -> str:
        title = f"{self._remark} {self._summary}".strip()
        summary = "" if self._is_meta else f", {title} {self._on_cpu[self._summary]:.4f}"
        return f"<Scores of {len(self._classes.indices):,} classes{summary}>"


@final
class Average(Accessors):
    """The per-class scores averaged in one way: `scores.macro`, `.micro` or `.weighted`."""

    def __init__(self, scores: Scores, average: str) -> None:
        self._scores, self._average = scores, average

    def __getitem__(self, name: str) -> Tensor:
        """The average of a score, by its name."""
        return self._scores[f"{self._average}/{name}"]

    def _evaluate(self, score: Score) -> Tensor:
        return self._scores._evaluate(score, self._average)

    @property
    def _classes(self) -> Classes:
        return self._scores._classes

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._scores, self._average)

    def __setstate__(self, old: dict[str, Any]) -> None:
        """Only pickles of release 0.1 hold a state."""
        snapshot = pickles.unpack(old_releases.from_old_average(old["_tables"]))
        self._scores, self._average = Scores(snapshot), old["_average"]

    def __repr__(self) -> str:
        scores, names = self._scores._on_cpu, ("precision", "recall", "f1")
        values = (f"{name}={scores[f'{self._average}/{name}']:.4f}" for name in names)
        return f"{self._average}({', '.join(values)}, ...)"
