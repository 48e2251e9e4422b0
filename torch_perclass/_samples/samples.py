"""The result of `PerClassSamples`: what became of each sample."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple, final, overload

import torch
from torch import Tensor

from .._base.result import Result
from .._comparison.comparison import Comparison
from .._confusion import matrix
from .._confusion.scores import Scores
from .._kinds.samples import BAD_INDEX, classes_of, margins_of
from .._schema.backend import CPU
from .._schema.checks import check_int, check_k
from .._schema.counts import Pairs
from .._schema.layout import FIRST_FAULT, FIRST_MARK, IGNORED, TALLIES
from .._slices.slices import Slices, compared
from .._statistics.sets import Resampling
from .._storage import json_text
from .._table.cells import Cell, Number, pair_labels
from .._table.table import Format, Request, Section, Table
from . import checks, rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from typing_extensions import Unpack

    from .._schema.annotations import Chosen, Data, SliceBy, Tested

MAX_IMAGES = 400  # more than these are too small to look at, and slow to draw


class Row(NamedTuple):
    """One counted sample, with its classes by index."""

    sample: int
    true: int
    predicted: int
    margin: float | None


@final
class Samples(Result):
    """An immutable result from `PerClassSamples` or `from_json`, with a record of each sample.

    `print(samples)` shows the most confident mistakes. After `select` or `exclude`, it shows only
    samples whose true or predicted class remains. `==` takes no notice of repeated rows.

    >>> metric = PerClassSamples(class_names=["cat", "dog"], num_samples=3)
    >>> samples = metric([[0.25, 0.75], [1.0, 0.0], [0.0, 1.0]], [0, 0, 1])
    >>> samples.mistakes(true="cat")
    [Mistake(index=0, true='cat', predicted='dog', margin=0.5)]
    >>> samples.scores().recall.tolist()
    [0.5, 1.0]
    """

    class Mistake(NamedTuple):
        """A sample's index in the data set, its classes by name, and its margin.

        The margin is the highest score minus that of the true class, or for the binary task the
        distance from the threshold. It is None if the predictions were labels.
        """

        index: int  # type: ignore[assignment]  # it hides the method of tuples
        true: str
        predicted: str
        margin: float | None

    @property
    def _records(self) -> Tensor:
        return self._snapshot.cells["records"]

    @property
    def _counted(self) -> Tensor:
        """Which samples have a true and a predicted class."""
        return self._records >= TALLIES

    def _true_and_predicted(self) -> tuple[Tensor, Tensor]:
        return classes_of(self._records, self._options.num_classes)

    # How many samples there are of each sort. The tallies count rows, and so count repeats.

    @property
    def _num_samples(self) -> Tensor:
        return self._counted.sum()

    @property
    def _num_ignored(self) -> Tensor:
        return (self._records == IGNORED).sum()

    @property
    def _num_invalid(self) -> Tensor:
        invalid = (self._records >= FIRST_FAULT) & ~self._counted
        return invalid.sum() + self._snapshot.tallies[BAD_INDEX]

    @property
    def num_missing(self) -> Tensor:
        """How many samples of the data set were never seen, or only under a mask."""
        return (self._records == 0).sum()

    @property
    def num_repeated(self) -> Tensor:
        """How many rows had an index that was seen already, as a sampler's padding has."""
        tallies = self._snapshot.tallies[:FIRST_MARK]
        return tallies.sum() - tallies[BAD_INDEX] - (self._records != 0).sum()

    # Single samples. The private methods are for a result on the CPU.

    def mistakes(
        self,
        k: int | None = 20,
        *,
        true: Chosen | None = None,
        predicted: Chosen | None = None,
        since: Samples | None = None,
    ) -> list[Samples.Mistake]:
        """Up to `k` named tuples (index, true, predicted, margin), the largest margin first.

        Equal margins go by index.

        >>> metric, target = PerClassSamples(2, num_samples=3), [0, 0, 0]
        >>> old, new = metric([1, 0, 0], target), metric([1, 1, 1], target)
        >>> [mistake.index for mistake in new.mistakes(since=old)]
        [1, 2]

        Args:
            k: How many. None gives all.
            true: Only samples of this class, or of these classes.
            predicted: Only samples that were mistaken for this class, or for one of these.
            since: Only samples that this earlier result had right. It must have counted these
                samples, with the same targets and `top_k`.
        """
        result, limit = self._on_cpu, check_k(k)
        name = result._classes.name
        return [
            Samples.Mistake(row.sample, name(row.true), name(row.predicted), row.margin)
            for row in result._most_confident(result._wrong(true, predicted, since), limit)
        ]

    def most_confused(
        self, k: int | None = 5, *, true: Chosen | None = None, predicted: Chosen | None = None
    ) -> list[tuple[str, str, float]]:
        """As `Scores.most_confused`, but without a matrix, so the classes may be very many.

        >>> PerClassSamples(20_000, num_samples=3)([7, 7, 2], [9, 9, 2]).most_confused()
        [('9', '7', 2)]
        """
        result, total, k = self._on_cpu, self._options.num_classes, check_k(k)
        rows, columns = result._true_and_predicted()
        cells = (rows.long() * total + columns)[rows != columns]
        cells, counts = torch.unique(cells, return_counts=True)
        pairs, name = [Pairs(cells // total, cells % total, counts)], self._classes.name
        found = matrix.most_confused(
            pairs, self._classes, total, self._selection, k, (true, predicted)
        )
        return [(name(row), name(column), count) for row, column, count in found]

    def plot(
        self,
        data: Any,
        k: int = 16,
        *,
        true: Chosen | None = None,
        predicted: Chosen | None = None,
        since: Samples | None = None,
    ) -> Figure:
        """Draw the images of the samples that `mistakes` gives, and return the figure.

        >>> samples = PerClassSamples(2, num_samples=3)([1, 0, 1], [0, 0, 1])
        >>> import torch
        >>> samples.plot(torch.rand(3, 1, 28, 28)).savefig("mistakes.png")

        Args:
            data: The data set. `data[index]` is an image, a tuple that starts with one, or a dict
                with one under "image", "img" or "pixel_values". An image is a PIL image, or a
                tensor or an array with its channels first or last, normalised or not.
                A label beside the image must be the target that was counted.
            k: How many to draw, up to 400. The other arguments are those of `mistakes`.
        """
        from .plot import plot

        k = check_int("k", k, 1, MAX_IMAGES)
        return plot(self._on_cpu, data, self._on_cpu._wrong(true, predicted, since), k)

    def _shown(self) -> Tensor:
        """Which samples were counted, and have a class that is shown on either side."""
        if self._selection is None:
            return self._counted
        true, predicted = self._true_and_predicted()
        wanted = self._flags(self._selection.indices)
        return self._counted & (wanted[true] | wanted[predicted])

    def _wrong(
        self, true: Any = None, predicted: Any = None, since: Samples | None = None
    ) -> Tensor:
        """Which of the samples shown are mistakes that meet the conditions."""
        sides, every = self._true_and_predicted(), self._with(selection=None)._classes
        kept = (sides[0] != sides[1]) & self._shown()
        for side, wanted in zip(sides, (true, predicted), strict=True):
            if wanted is not None:
                kept &= self._flags(every.find(wanted)).index_select(0, side)
        if since is not None:
            checks.check_earlier(self, since := self._check_type(since, "since")._on_cpu)
            kept &= since._counted & torch.eq(*since._true_and_predicted())
        return kept

    def _flags(self, indices: tuple[int, ...]) -> Tensor:
        flags = torch.zeros(self._options.num_classes, dtype=torch.bool, device="cpu")
        flags[list(indices)] = True
        return flags

    def _most_confident(self, among: Tensor, k: int | None) -> list[Row]:
        """The largest margins first, those without one last, and ties by index."""
        if not (k := len(among) if k is None else min(k, len(among))):
            return []
        # -1 stands for no margin, and -2 for a sample that is not wanted.
        margins = margins_of(self._records).nan_to_num_(-1, torch.inf).masked_fill_(~among, -2)
        # At least k margins reach the k-th largest of any subset. Only the few above that cut are
        # sorted. Millions may tie at it, and those are in order already.
        cut = margins[:: max(1, len(margins) // (1000 * k))].topk(k).values[-1].clamp(min=-1)
        above, tied = (margins > cut).nonzero()[:, 0], (margins == cut).nonzero()[:, 0]
        above = above[margins[above].argsort(descending=True, stable=True)]
        return self._rows_of(torch.cat([above, tied[:k]])[:k])

    def _rows_of(self, ids: Tensor) -> list[Row]:
        records = self._records[ids]
        true, predicted = classes_of(records, self._options.num_classes)
        margins = [None if margin != margin else margin for margin in margins_of(records).tolist()]
        return list(map(Row, ids.tolist(), true.tolist(), predicted.tolist(), margins))

    # Scores and comparisons

    @overload
    def scores(self, group: Data | None = None, *, slice_by: None = None) -> Scores: ...
    @overload
    def scores(self, group: Data | None = None, *, slice_by: SliceBy) -> Slices[Scores]: ...
    def scores(
        self, group: Data | None = None, *, slice_by: SliceBy | None = None
    ) -> Scores | Slices[Scores]:
        """The `Scores` that `PerClassMetrics` gives for these samples, each counted once.

        >>> samples = PerClassSamples(2, num_samples=3)([1, 0, 1], [0, 0, 1])
        >>> samples.scores(slice_by=["night", "day", "day"])["day"].accuracy.item()
        1.0

        Args:
            group: A string or a whole number for each sample of the data set, in its order, such
                as a column of its table. It says which samples belong together.
            slice_by: Such a column, or a DataFrame or dict of them. The result is then `Slices`,
                with the `Scores` of each value.
        """
        [whole], parts = rows.results([self], group, slice_by)
        return whole if slice_by is None else Slices(whole, parts.map(lambda own: own[0]))

    @overload
    def compare(
        self, baseline: Samples, *, slice_by: None = None, **settings: Unpack[Tested]
    ) -> Comparison: ...
    @overload
    def compare(
        self, baseline: Samples, *, slice_by: SliceBy, **settings: Unpack[Tested]
    ) -> Slices[Comparison]: ...
    def compare(
        self,
        baseline: Samples,
        *,
        group: Data | None = None,
        slice_by: SliceBy | None = None,
        level: float = 0.95,
        draws: int = 2000,
        seed: int = 0,
    ) -> Comparison | Slices[Comparison]:
        """Test how this model differs from another on the same samples.

        >>> metric, target = PerClassSamples(2, num_samples=40), [0, 1] * 20
        >>> old, new = metric([0, 0] * 10 + [0, 1] * 10, target), metric(target, target)
        >>> new.compare(old).improved("recall")
        ['1']

        Args:
            baseline: The old model's samples.
            group: As for `scores`. Pass it where samples belong together, as a patient's do.
            slice_by: As for `scores`. The result is then `Slices`, with a comparison for each.
                The other arguments are those of `Scores.compare`.

        Raises:
            ValueError: If the two did not count the same samples with the same targets.
        """
        resampling = Resampling.checked(level, draws, seed)
        checks.check_same_samples(self._on_cpu, self._check_type(baseline)._on_cpu)
        wholes, parts = rows.results([self, baseline], group, slice_by)
        return compared(wholes, None if slice_by is None else parts, resampling, may_differ=False)

    # Reading

    def report(self, *, max_rows: int | None = 10, digits: int = 4, format: Format = "text") -> str:
        """A table of the most confident mistakes, and how many samples were missing or repeated.

        >>> print(PerClassSamples(2, num_samples=2)([[0.25, 0.75], [1.0, 0.0]], [0, 0]).report())
        mistake  index  margin
        0 as 1       0  0.5000
        <BLANKLINE>
        Mistakes: 1 in 2 samples

        Args:
            max_rows: How many mistakes to show. None shows all.
            digits: The decimals of a margin.
            format: "text", "markdown", "html" or "latex".
        """
        return report(self._on_cpu, Request.checked(format, digits, max_rows)).render(format)

    def to_rows(self, *, escape_formulas: bool = False) -> list[dict[str, Any]]:
        """A dict for each counted sample, right or wrong, to join with your table on "index".

        >>> PerClassSamples(2, num_samples=1)([[0.25, 0.75]], [0]).to_rows()
        [{'index': 0, 'true': '0', 'predicted': '1', 'correct': False, 'margin': 0.5}]

        Args:
            escape_formulas: Put `'` before a name that a spreadsheet would run as a formula.
        """
        return export(self._on_cpu).rows(escape_formulas)

    def to_csv(self) -> str:
        """The rows of `to_rows` as CSV text, in which no name can run as a formula."""
        return export(self._on_cpu).csv()

    @staticmethod
    def from_json(text: str | bytes) -> Samples:
        """Read what `to_json` wrote, onto the CPU. Anything else raises `ValueError`.

        >>> samples = PerClassSamples(2, num_samples=3)([1, 0, 1], [0, 0, 1])
        >>> Samples.from_json(samples.to_json()) == samples
        True
        """
        return Samples(*json_text.load(text, "Samples"))

    def __add__(self, other: Samples) -> Samples:
        """The samples of both results together. One that both have seen counts once."""
        if not isinstance(other, Samples):
            return NotImplemented
        total = super().__add__(other)
        if total._snapshot.device == CPU and checks.contradict(self, other._on_cpu):
            checks.check_index(total)
        return total

    def _compared_counts(self) -> Tensor:
        return self._records

    def __repr__(self) -> str:
        size = f"{self._options.num_samples:,}"
        if self._is_meta:
            return f"<Samples of a data set of {size}>"
        counted, wrong = int(self._on_cpu.num_samples), int(self._on_cpu._wrong().sum())
        return f"<Samples: {counted:,} of {size} counted, {wrong:,} wrong>"


_NAME_ROOM = 26  # terminal columns, so that two names and two numbers fit a line


def report(samples: Samples, request: Request) -> Table:
    wrong = samples._wrong()
    total = int(wrong.sum())
    shown = samples._most_confident(wrong, request.limit(total))
    pairs = [(row.true, row.predicted) for row in shown]
    names = pair_labels(samples._classes, pairs, request.room and _NAME_ROOM)
    rows: list[list[Cell]] = [
        [" as ".join(pair), row.sample, Number(math.nan if row.margin is None else row.margin)]
        for row, pair in zip(shown, names, strict=True)
    ]
    omitted = ""
    if total > len(shown):
        rule = "the first" if shown[0].margin is None else "the most confident"
        omitted = f"... {total - len(shown):,} more; these are {rule}"

    covers = f"{total:,} in {int(samples.num_samples):,} samples"
    if samples._selection is not None:
        covers += ", counting those whose true or predicted class is selected"
    missing, repeated = int(samples.num_missing), int(samples.num_repeated)
    notes = [
        (f"{samples._remark} mistakes".strip().capitalize(), [covers]),
        samples._left_out(),
        ("Missing", [f"{missing:,} of {len(samples._records):,} samples"] if missing else []),
        ("Repeated", [f"{repeated:,} rows", "each sample counts once"] if repeated else []),
    ]
    return Table(
        ["mistake", "index", "margin"], [Section(rows, omitted)], (), notes, request.digits
    )


def export(samples: Samples) -> Table:
    names = samples._with(selection=None).class_names
    rows = [
        (sample, names[true], names[predicted], true == predicted, margin)
        for sample, true, predicted, margin in samples._rows_of(samples._shown().nonzero()[:, 0])
    ]
    return Table(["index", "true", "predicted", "correct", "margin"], [Section(rows)])
