"""The result of `PerClassMetrics`: frozen counts, and everything that follows from them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, final

from torch import Tensor

from .._present import export, report
from .._present.table import Request
from .._schema.checks import check_choice, check_k, level_of, listed
from .._schema.classes import Classes
from .._scoring.formulas import Score
from .._storage import json_text, old_releases, pickles
from .._views import merge_classes, ranking, view_of_scores
from .._views.scores import ScoresView
from . import from_matrix
from .accessors import Accessors, CountAccessors
from .groups import GroupedResult
from .result import baseline_view, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._schema.annotations import Chosen, Data

USUAL = ("precision", "recall", "specificity", "f1")


@final
class Scores(GroupedResult[ScoresView], Accessors, CountAccessors):
    """An immutable result, from `PerClassMetrics`, `from_matrix` or `from_json`.

    Values are tensors on the metric's device, derived when asked for. Ratios are float64, or
    float32 on a device that has none. `print(scores)` shows the report.

    >>> scores = Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
    >>> scores.recall.tolist(), scores.macro.recall.item()
    ([0.75, 1.0], 0.875)
    """

    _view_type = staticmethod(view_of_scores)

    def __getitem__(self, name: str) -> Tensor:
        """A score by name, such as "recall", "macro/f1", "recall/cat" or any key of `to_dict`.

        Whatever follows a per-class score is a class, as in "recall/macro" or "recall/a/b". It may
        be spelled as in the keys, so "recall/B-PER" and "recall/B_PER" are the same.
        """
        return self._view.read(name)

    def _evaluate(self, score: Score) -> Tensor:
        return self._view.evaluate(score, None)

    def _listed(self, names: Iterable[str] | str | None, *further: str) -> list[str]:
        """None stands for the usual scores that this result has, and the further names."""
        if names is None:
            return [name for name in (*USUAL, *further) if name in self._view.catalogue]
        return listed(names)

    def _classes(self) -> Classes:
        return self._view.classes

    # Counts

    @property
    def matrix(self) -> Tensor:
        """The confusion matrix, with true classes in rows and predicted classes in columns.

        For multilabel, each label has its own [[TN, FP], [FN, TP]]. For entities, two more rows and
        columns count those that the other side gives other bounds, and those that it does not tag.
        """
        return self._view.matrix()

    def normalized(self, over: Literal["true", "pred", "all"] = "true") -> Tensor:
        """`matrix` as shares of each row ("true"), of each column ("pred") or of "all".

        After `select` or `exclude`, they are still shares of the whole row, column or matrix.
        >>> Scores.from_matrix([[3, 1], [0, 4]]).normalized().tolist()
        [[0.75, 0.25], [0.0, 1.0]]
        """
        return self._view.normalized(over)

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

    # Parts

    def merge_classes(self, classes: Mapping[str, Chosen]) -> Scores:
        """The result as if some classes had been one. Those come first, then the unlisted ones.

        It needs the matrix, and is refused for multilabel and `top_k`.

        >>> matrix, names = [[3, 1, 0], [2, 2, 0], [0, 1, 3]], ["cat", "dog", "car"]
        >>> scores = Scores.from_matrix(matrix, class_names=names)
        >>> scores.merge_classes({"pet": ["cat", "dog"]}).matrix.tolist()
        [[8, 0], [1, 3]]
        """
        return Scores(
            merge_classes.merge(self._view.on_cpu, classes).to(self._view.snapshot.device)
        )

    # Building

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
        return Scores(ScoresView(from_matrix.read(matrix, class_names, zero_division)))

    @staticmethod
    def from_json(text: str | bytes) -> Scores:
        """Read what `to_json` wrote, onto the CPU. Anything else raises `ValueError`.

        >>> scores = Scores.from_matrix([[3, 1], [0, 4]])
        >>> Scores.from_json(scores.to_json()) == scores
        True
        """
        return Scores(view_of_scores(*json_text.load(text, "Scores")))

    # Reading

    def to_dict(
        self,
        names: Iterable[str] | str | None = None,
        *,
        prefix: str = "",
        sep: str = "/",
        per_class: bool = True,
        by_group: bool = False,
    ) -> dict[str, float]:
        """Flat values for a logger, under keys such as `recall/cat`, `macro/recall`, `accuracy`.

        >>> Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"]).to_dict("recall")
        {'recall/cat': 0.75, 'recall/dog': 1.0, 'macro/recall': 0.875, 'accuracy': 0.875}

        Args:
            names: The scores, by default precision, recall, specificity and F1. A per-class one
                brings its macro average along; "mcc", "weighted/f1", "recall/cat" and "support"
                work too. Accuracy is always there, or for entities micro F1, precision and recall.
            prefix: Put before each key, such as "val/".
            sep: Put between the parts of a key.
            per_class: False leaves out the values of single classes.
            by_group: Add each group's values, as in `group/night/macro/recall`.
        """
        return export.to_dict(
            self._view.on_cpu, self._listed(names), prefix, sep, per_class, by_group
        )

    def to_rows(
        self,
        names: Iterable[str] | str | None = None,
        *,
        escape_formulas: bool = False,
        intervals: bool | float = False,
        resample: Literal["samples", "groups"] | None = None,
        by_group: bool = False,
    ) -> list[dict[str, Any]]:
        """A dict of plain values for each class, ready for pandas or `csv.DictWriter`.

        >>> Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"]).to_rows("recall")[0]
        {'index': 0, 'class': 'cat', 'recall': 0.75}

        Args:
            names: The per-class scores and counts that follow "index" and "class". By default,
                those of the report.
            escape_formulas: Put `'` before a name that a spreadsheet would run as a formula.
            intervals: True or a confidence level adds columns such as `recall_low`, `recall_high`.
            resample: As in `interval`.
            by_group: Add each group's rows, and a column "group" that is None for the whole.
        """
        return export.to_rows(
            self._view.on_cpu,
            self._listed(names, "support"),
            escape_formulas,
            level_of(intervals),
            resample,
            by_group,
        )

    def worst(self, k: int | None = 5, by: str = "recall") -> list[tuple[str, float]]:
        """Up to `k` pairs (name, value), the worst first. Undefined values are left out.

        >>> Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"]).worst(1)
        [('cat', 0.75)]
        """
        return ranking.worst(self._view.on_cpu, k, by)

    def most_confused(
        self,
        k: int | None = 5,
        *,
        true: Chosen | None = None,
        predicted: Chosen | None = None,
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
        pairs = ranking.most_confused(self._view.on_cpu, check_k(k), (true, predicted))
        name = self._view.axis.name
        return [(name(row), name(column), count) for row, column, count in pairs]

    def interval(
        self,
        name: str,
        level: float = 0.95,
        *,
        resample: Literal["samples", "groups"] | None = None,
        draws: int = 1000,
        seed: int = 0,
    ) -> tuple[Tensor, Tensor]:
        """A confidence interval (low, high), each shaped like `scores[name]`.

        Over samples, proportions and F1 get Wilson's interval, and the rest a bootstrap. Over
        groups, the interval follows from leaving out each group in turn.

        >>> low, high = Scores.from_matrix([[30, 10], [0, 40]]).interval("accuracy")
        >>> f"{low:.2f} to {high:.2f}"
        '0.78 to 0.93'

        Args:
            name: A score, such as "recall", "macro/f1", "recall/cat" or "accuracy".
            level: The confidence, between 0 and 1.
            resample: What is independent. None is the groups if there are any, and else the rows.
                Pass "samples" if your groups are only sites or folds.
            draws: The size of the bootstrap. Intervals over groups need none.
            seed: Seeds the bootstrap. No global generator is touched.

        Raises:
            ValueError: Where the counts cannot give a valid interval, as with weights, or with
                pixels or tokens that were counted without groups.
        """
        return self._view.resolve(name).interval(level, resample, draws, seed)

    def report(
        self,
        columns: Iterable[str] | str | None = None,
        *,
        sort_by: str | None = None,
        max_rows: int | None = 20,
        digits: int = 3,
        intervals: bool | float = False,
        resample: Literal["samples", "groups"] | None = None,
        format: Literal["text", "markdown", "html"] = "text",
        baseline: Scores | None = None,
        by_group: bool = False,
    ) -> str:
        """A table of the classes and averages, the most confused pairs, and what to beware of.

        >>> print(Scores.from_matrix([[3, 1], [0, 4]]).report("recall", digits=2))
        class  recall
        0        0.75
        1        1.00
        ...

        Args:
            columns: The per-class scores and counts to show. By default, precision, recall,
                specificity, F1 and support.
            sort_by: A score to show and sort by, worst first, or "class" for their own order. With
                None they keep their order if all fit, and else go by F1 or the first score shown.
            max_rows: How many classes to show. None shows all. If some are left out, they are
                ranked by how surely they are bad, so that rare ones do not crowd out the rest.
            digits: The decimals of a score.
            intervals: True or a confidence level adds an interval to each score.
            resample: As in `interval`.
            format: "text", "markdown" or "html".
            baseline: Earlier scores of the same classes. Each score gains its change, and
                sorting goes by the change. `compare` tells whether a change is beyond chance.
            by_group: Add a row for each group and class, or if those do not fit, a table of the
                worst groups. `columns` and `sort_by` may then name one number, as "accuracy".
        """
        earlier = None if baseline is None else baseline_view(self, baseline).on_cpu
        columns, level = self._listed(columns, "support"), level_of(intervals)
        request = Request.checked(
            self._view, columns, sort_by, max_rows, digits, level, format, resample
        )
        return report.of_scores(self._view.on_cpu, request, earlier, by_group)

    def plot(
        self,
        names: Iterable[str] | str = ("precision", "recall"),
        *,
        max_classes: int | None = 30,
        intervals: bool | float | None = None,
        resample: Literal["samples", "groups"] | None = None,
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
        from .._present.plots.scores import plot

        return plot(
            self._view.on_cpu,
            self._view.columns(names),
            max_classes,
            intervals,
            resample,
            ax,
            label,
        )

    def plot_matrix(self, *, max_classes: int | None = 20, ax: Axes | None = None) -> Figure:
        """Draw the matrix, coloured by share of the true class, and return the figure.

        >>> Scores.from_matrix([[3, 1], [0, 4]]).plot_matrix().savefig("matrix.png")

        Args:
            max_classes: Of more classes than this, the most confused are drawn. None draws all.
            ax: As in `plot`.
        """
        from .._present.plots.matrix import plot_matrix

        return plot_matrix(self._view.on_cpu, max_classes, ax)

    def __repr__(self) -> str:
        view = self._view
        title = f"{view.remark} {view.summary}".strip()
        summary = "" if view.is_meta else f", {title} {view.on_cpu[view.summary]:.4f}"
        return f"<Scores of {len(view.classes.indices):,} classes{summary}>"


@final
class Average(Accessors):
    """The per-class scores averaged in one way: `scores.macro`, `.micro` or `.weighted`."""

    def __init__(self, scores: Scores, average: str) -> None:
        self._scores, self._average = scores, average

    def __getitem__(self, name: str) -> Tensor:
        """The average of a score, by its name."""
        return self._scores[f"{self._average}/{name}"]

    def _evaluate(self, score: Score) -> Tensor:
        return view_of(self._scores).evaluate(score, self._average)

    def _classes(self) -> Classes:
        return view_of(self._scores).classes

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._scores, self._average)

    def __setstate__(self, old: dict[str, Any]) -> None:
        """Only pickles of release 0.1 hold a state."""
        snapshot = pickles.unpack(old_releases.from_old_average(old["_tables"]))
        self._scores, self._average = Scores(ScoresView(snapshot)), old["_average"]

    def __repr__(self) -> str:
        view, names = view_of(self._scores).on_cpu, ("precision", "recall", "f1")
        values = (f"{name}={view[f'{self._average}/{name}']:.4f}" for name in names)
        return f"{self._average}({', '.join(values)}, ...)"
