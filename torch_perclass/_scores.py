"""The result: frozen counts, and everything that follows from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import torch
from torch import Tensor

from . import _export, _intervals, _json, _ranking, _report
from ._accessors import Accessors, Average
from ._formulas import divide, weighted_kappa
from ._inputs import as_tensor
from ._layout import COUNTED, FIRST_FAULT, IGNORED, TALLIES, Layout
from ._options import Options, check_choice, check_int, check_options
from ._tables import Tables, tabulate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

USUAL = ("precision", "recall", "specificity", "f1")


class Scores(Accessors):
    """An immutable result, from `PerClassMetrics`, `from_matrix` or `from_json`.

    Values are tensors on the metric's device, derived when asked for. Ratios are float64, or
    float32 on a device that has none. `print(scores)` shows the report.

    >>> scores = Scores.from_matrix([[3, 1], [0, 4]], class_names=["cat", "dog"])
    >>> scores.recall.tolist(), scores.macro.recall.item()
    ([0.75, 1.0], 0.875)
    """

    _options: Options
    _counts: Tensor  # the state, perhaps narrowed by `Layout.snapshot`
    _selection: tuple[int, ...] | None

    def __init__(
        self, _options: Options, _counts: Tensor, _selection: tuple[int, ...] | None = None, /
    ) -> None:
        object.__setattr__(self, "_options", _options)
        object.__setattr__(self, "_counts", _counts)
        object.__setattr__(self, "_selection", _selection)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Cannot set {name!r}: Scores is immutable.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Scores, (self._options, self._state, self._selection)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self._options)

    @property
    def _state(self) -> Tensor:
        """The counts in the metric's own dtype, safe to add up and to store."""
        return self._counts.to(self._layout.dtype)

    @cached_property
    def _cells(self) -> dict[str, Tensor]:
        """The cells of all groups together."""
        blocks = self._layout.blocks(self._counts)
        return self._layout.cells(blocks[0] if len(blocks) == 1 else blocks.sum(0))

    @cached_property
    def _tables(self) -> Tables:  # type: ignore[override]
        return tabulate(self._cells, self._options, self._selection)

    @property
    def _classes(self) -> Sequence[int]:
        """The index of each class that is shown."""
        return range(self._options.num_classes) if self._selection is None else self._selection

    # Counts

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class; without names, its index as text."""
        names = self._options.class_names
        return tuple(str(i) if names is None else names[i] for i in self._classes)

    @property
    def matrix(self) -> Tensor:
        """True classes in rows, predicted in columns. Multilabel: [[TN, FP], [FN, TP]] a label."""
        matrix = self._whole_matrix()
        if self._selection is None:
            return matrix.to(self._layout.dtype, copy=True)
        rows = matrix[list(self._selection)].to(self._layout.dtype)
        return rows if self._options.task == "multilabel" else rows[:, list(self._selection)]

    def _whole_matrix(self) -> Tensor:
        """A view of the matrix as it is held, which may be in int32."""
        if not self._options.keep_matrix:
            raise ValueError(
                "This needs the confusion matrix, but only three counts a class were kept. "
                "Build the metric with keep_matrix=True."
            )
        return self._cells["matrix"]

    def normalized(self, over: Literal["true", "pred", "all"] = "true") -> Tensor:
        """`matrix` as shares of each row ("true"), of each column ("pred") or of "all"."""
        axes = {"true": (-1,), "pred": (-2,), "all": (-2, -1)}
        check_choice("over", over, axes)
        matrix, fill = self.matrix, self._options.zero_division
        shares = divide(matrix, matrix.sum(axes[over], keepdim=True))
        return shares if fill is None else shares.masked_fill(shares.isnan() & matrix.any(), fill)

    @property
    def tp(self) -> Tensor:
        """True positives: samples of the class that were predicted as it."""
        return self["tp"]

    @property
    def fp(self) -> Tensor:
        """False positives: other samples that were predicted as the class."""
        return self["fp"]

    @property
    def fn(self) -> Tensor:
        """False negatives: samples of the class that were predicted as another."""
        return self["fn"]

    @property
    def tn(self) -> Tensor:
        """True negatives: other samples that were not predicted as the class."""
        return self["tn"]

    @property
    def support(self) -> Tensor:
        """TP + FN: the samples of each class, or their weight."""
        return self["support"]

    @property
    def num_samples(self) -> Tensor:
        """How many samples were counted, unweighted. For multilabel, rows."""
        count = self._layout.tallies(self._counts)[COUNTED]
        if self._options.use_weights and count.isnan():
            raise ValueError("A matrix of weights does not tell num_samples. Use support.sum().")
        return count.long()

    @property
    def num_ignored(self) -> Tensor:
        """How many targets were `ignore_index`. For multilabel, entries."""
        return self._layout.tallies(self._counts)[IGNORED].long()

    @property
    def num_invalid(self) -> Tensor:
        """How many samples were left out as invalid. For multilabel, entries."""
        return self._layout.tallies(self._counts)[FIRST_FAULT:].sum().long()

    # Averages and overall scores

    @property
    def macro(self) -> Average:
        """The plain mean over the classes that occur, as in `scores.macro.f1`."""
        return Average(self._tables, "macro")

    @property
    def micro(self) -> Average:
        """The scores of the classes' summed counts."""
        return Average(self._tables, "micro")

    @property
    def weighted(self) -> Average:
        """The mean over the classes, weighted by support."""
        return Average(self._tables, "weighted")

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
        """Cohen's kappa, with a mistake's cost growing with the distance of the class indices."""
        check_choice("weights", weights, ("linear", "quadratic"))
        if self._options.task == "multilabel":
            raise ValueError("weighted_kappa is not defined for task='multilabel'.")
        return weighted_kappa(self._whole_matrix(), 1 if weights == "linear" else 2)

    # Parts

    def select(self, classes: Iterable[int | str] | int | str) -> Scores:
        """Narrow the per-class values, averages and matrix to some classes, by index or name.

        As with scikit-learn's `labels=`, mistakes with the other classes still count. Overall
        scores stay as they are, and an index always means the metric's own class.
        """
        return Scores(self._options, self._counts, _ranking.find(self, classes))

    @property
    def groups(self) -> Sequence[Scores]:
        """The result of each group: `scores.groups[g]`."""
        blocks, options = self._group_blocks(), replace(self._options, num_groups=None)
        no_tallies = blocks.new_zeros(TALLIES)
        return _Lazy(
            len(blocks),
            lambda g: Scores(options, torch.cat([blocks[g], no_tallies]), self._selection),
        )

    def by_group(self, name: str) -> Tensor:
        """A score in each group: (groups, classes), or (groups,) for such as "macro/f1"."""
        return self._group_tables()[name]

    def _group_blocks(self) -> Tensor:
        if self._options.num_groups is None:
            raise ValueError("These scores have no groups. Build the metric with num_groups.")
        return self._layout.blocks(self._state)

    def _group_tables(self) -> Tables:
        return tabulate(self._layout.cells(self._group_blocks()), self._options, self._selection)

    # Building

    @staticmethod
    def from_matrix(
        matrix: Tensor | ArrayLike,
        *,
        class_names: Iterable[object] | None = None,
        zero_division: float | None = None,
    ) -> Scores:
        """The scores of a square matrix with true classes in rows. Fractions are weights."""
        cells = as_tensor("matrix", matrix)
        if cells.ndim != 2 or cells.shape[0] != cells.shape[1]:
            raise ValueError(f"matrix has shape {tuple(cells.shape)}; expected (classes, classes).")
        floats = cells.cpu().double()
        if not (floats.ge(0).all() and floats.sum() < _json.MAX_TOTAL):
            raise ValueError(
                f"matrix has values from {floats.min()} to {floats.max()}; expected counts of "
                "at least 0 that sum to less than 2**62."
            )
        options = check_options(
            len(cells),
            class_names=class_names,
            zero_division=zero_division,
            use_weights=bool((floats != floats.floor()).any()),
            keep_matrix=True,
        )
        layout = Layout(options)
        state = cells.new_zeros(layout.size, dtype=layout.dtype)
        layout.cells(layout.blocks(state)[0])["matrix"].copy_(cells)
        state[COUNTED] = torch.nan if options.use_weights else state.sum()
        return Scores(options, state)

    def __add__(self, other: Scores) -> Scores:
        """The scores of both results' samples together."""
        if not isinstance(other, Scores):
            return NotImplemented
        if differences := self._options.counting_differences(other._options):
            raise ValueError(f"Cannot add counts made with other options: {differences}.")
        if self._presentation() != other._presentation():
            raise ValueError(
                "Cannot add scores that differ in zero_division or in their selection of "
                "classes. Use one zero_division, and select after adding."
            )
        total = self._state + other._state.to(self._counts.device)
        return Scores(self._options, total, self._selection)

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same counts and give the same scores, on whatever device."""
        if not isinstance(other, Scores):
            return NotImplemented
        # -1 stands in for the unknown num_samples of a matrix of weights.
        mine, theirs = (s._state.cpu().nan_to_num(-1) for s in (self, other))
        return (
            self._presentation() == other._presentation()
            and self.class_names == other.class_names
            and mine.dtype == theirs.dtype
            and torch.equal(mine, theirs)
        )

    def _presentation(self) -> tuple[object, ...]:
        """What, beside the state and the names, decides the values shown."""
        options = self._options
        shape = (self._layout.shapes, options.num_groups)
        return shape, self._selection, options.ignored_class, repr(options.zero_division)

    def to(self, device: torch.device | str | int) -> Scores:
        """The same result on another device."""
        return Scores(self._options, self._state.to(torch.device(device)), self._selection)

    def to_json(self) -> str:
        """The whole result as strict, versioned JSON, which `from_json` reads back exactly."""
        return _json.dump(self._options, self._state, self._selection)

    @staticmethod
    def from_json(text: str | bytes) -> Scores:
        """Read what `to_json` wrote, onto the CPU. Anything else raises `ValueError`."""
        return Scores(*_json.load(text))

    # Reading

    def to_dict(
        self,
        names: Iterable[str] | str = USUAL,
        *,
        prefix: str = "",
        sep: str = "/",
        per_class: bool = True,
    ) -> dict[str, float]:
        """Flat values for a logger, under keys such as `recall/cat`, `macro/recall`, `accuracy`.

        Args:
            names: The scores. A per-class one brings its macro average along; "mcc",
                "weighted/f1" and "support" work too. Accuracy is always there.
            prefix: Put before each key, such as "val/".
            sep: Put between the parts of a key.
            per_class: False leaves out the values of single classes.
        """
        return _export.to_dict(self, listed(names), prefix, sep, per_class)

    def to_rows(
        self, names: Iterable[str] | str = (*USUAL, "support"), *, escape_formulas: bool = False
    ) -> list[dict[str, Any]]:
        """A dict of plain values for each class, ready for pandas or `csv.DictWriter`.

        Args:
            names: The per-class scores and counts that follow "index" and "class".
            escape_formulas: Put `'` before a name that a spreadsheet would run as a formula.
        """
        return _export.to_rows(self, listed(names), escape_formulas)

    def worst(self, k: int = 5, by: str = "recall") -> list[tuple[str, float]]:
        """Up to `k` pairs (name, value), the worst first. Undefined values are left out."""
        names, values = self.class_names, self[by].tolist()
        return [(names[i], values[i]) for i in _ranking.worst(self, by)[: check_int("k", k, 0)]]

    def most_confused(self, k: int = 5) -> list[tuple[str, str, float]]:
        """Up to `k` triples (true class, predicted class, count), the most frequent first."""
        names, pairs = self.class_names, _ranking.most_confused(self, check_int("k", k, 0))
        return [(names[true], names[predicted], count) for true, predicted, count in pairs]

    def interval(
        self,
        name: str,
        level: float = 0.95,
        *,
        resample: Literal["samples", "groups"] = "samples",
        draws: int = 1000,
        seed: int = 0,
    ) -> tuple[Tensor, Tensor]:
        """A confidence interval (low, high), each shaped like `scores[name]`.

        Proportions and F1 get Wilson's interval, the rest a bootstrap from the counts.

        Args:
            name: A score, such as "recall", "macro/f1" or "accuracy".
            level: The confidence, between 0 and 1.
            resample: What is independent. Pass "groups" where a group's samples are not, as
                with the pixels of an image; every score is then bootstrapped over groups.
            draws: The size of the bootstrap.
            seed: Seeds the bootstrap. No global generator is touched.

        Raises:
            ValueError: Where the counts cannot give an honest interval, as with weights.
        """
        return _intervals.intervals(self, [name], level, resample, draws, seed)[0]

    def report(
        self,
        columns: Iterable[str] | str = (*USUAL, "support"),
        *,
        sort_by: str | None = None,
        max_rows: int | None = 20,
        digits: int = 3,
        intervals: bool | float = False,
        resample: Literal["samples", "groups"] = "samples",
        format: Literal["text", "markdown", "html"] = "text",
        baseline: Scores | None = None,
    ) -> str:
        """A table of the classes and averages, the most confused pairs, and what to beware of.

        Args:
            columns: The per-class scores and counts to show.
            sort_by: A score to sort by, worst first, or "class" for their own order. With None
                the classes keep their order if all fit, and else go by F1.
            max_rows: How many classes to show. None shows all.
            digits: The decimals of a score.
            intervals: True or a confidence level adds an interval to each score.
            resample: As in `interval`.
            format: "text", "markdown" or "html".
            baseline: Earlier scores of the same classes. Each score gains its change, and
                sorting goes by the change.
        """
        request = _report.Request(
            listed(columns), sort_by, max_rows, digits, intervals, resample, baseline
        )
        return _report.report(self, request, format)

    def plot(
        self,
        names: Iterable[str] | str = ("precision", "recall"),
        *,
        max_classes: int | None = 30,
        intervals: bool | float | None = None,
        resample: Literal["samples", "groups"] = "samples",
        ax: Axes | None = None,
    ) -> Figure:
        """Draw per-class scores with their intervals, and return the figure. Needs matplotlib.

        Args:
            names: The scores to draw.
            max_classes: Of more classes than this, the worst are drawn. None draws all.
            intervals: False, True or a confidence level. None is 95% where there can be any.
            resample: As in `interval`.
            ax: The axes to draw on. With None, a new figure that pyplot does not hold on to.
        """
        from . import _plots

        return _plots.plot(self, listed(names), max_classes, intervals, resample, ax)

    def plot_matrix(self, *, max_classes: int | None = 20, ax: Axes | None = None) -> Figure:
        """Draw the matrix, coloured by share of the true class, and return the figure.

        Args:
            max_classes: Of more classes than this, the most confused are drawn. None draws all.
            ax: As in `plot`.
        """
        from . import _plots

        return _plots.plot_matrix(self, max_classes, ax)

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        accuracy = "" if self._counts.is_meta else f", accuracy {self.accuracy:.4f}"
        return f"<Scores of {len(self._classes):,} classes{accuracy}>"

    def _repr_html_(self) -> str:
        return self.report(format="html")


def listed(names: Iterable[str] | str) -> list[str]:
    """One name or several, as a list without repeats."""
    unique = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if not unique:
        raise ValueError("Got no names of scores; expected at least one, such as 'recall'.")
    return unique


class _Lazy(Sequence[Scores]):
    """A sequence that builds an item when it is asked for: there may be very many groups."""

    def __init__(self, length: int, build: Callable[[int], Scores]) -> None:
        self._indices, self._build = range(length), build

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Scores: ...
    @overload
    def __getitem__(self, index: slice) -> list[Scores]: ...
    def __getitem__(self, index: int | slice) -> Scores | list[Scores]:
        if isinstance(index, slice):
            return [self._build(i) for i in self._indices[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no group {index}; expected 0 to {len(self) - 1}.")
        return self._build(self._indices[index])
