"""The result of `PerClassSamples`: what became of each sample."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, final, overload

from torch import Tensor

from .._present import samples as present
from .._present.table import Request
from .._schema.backend import CPU
from .._schema.checks import check_int, check_k
from .._schema.faults import InvalidInputError
from .._storage import json_text
from .._uncertainty.grouped import Resampling
from .._views import ranking
from .._views.sample_groups import SampleRows
from .._views.samples import SamplesView
from . import sliced_samples
from .comparison import Comparison
from .result import Result, baseline_view, view_of
from .scores import Scores
from .slices import Slices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .._schema.annotations import Chosen, Data, SliceBy

MAX_IMAGES = 400  # more than these are too small to look at, and slow to draw


@final
class Samples(Result[SamplesView]):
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

    _view_type = SamplesView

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
    def num_missing(self) -> Tensor:
        """How many samples of the data set were never seen, or only under a mask."""
        return self._view.num_missing

    @property
    def num_repeated(self) -> Tensor:
        """How many rows had an index that was seen already, as a sampler's padding has."""
        return self._view.num_repeated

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
        view, limit = self._view.on_cpu, check_k(k)
        name = view.classes.name
        return [
            Samples.Mistake(row.sample, name(row.true), name(row.predicted), row.margin)
            for row in view.most_confident(self._wrong(true, predicted, since), limit)
        ]

    def most_confused(
        self,
        k: int | None = 5,
        *,
        true: Chosen | None = None,
        predicted: Chosen | None = None,
    ) -> list[tuple[str, str, float]]:
        """As `Scores.most_confused`, but without a matrix, so the classes may be very many.

        >>> PerClassSamples(20_000, num_samples=3)([7, 7, 2], [9, 9, 2]).most_confused()
        [('9', '7', 2)]
        """
        pairs = ranking.most_confused(self._view.on_cpu, check_k(k), (true, predicted))
        name = self._view.axis.name
        return [(name(row), name(column), count) for row, column, count in pairs]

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
        from .._present.plots.samples import plot

        k = check_int("k", k, 1, MAX_IMAGES)
        return plot(self._view.on_cpu, data, self._wrong(true, predicted, since), k)

    def _wrong(self, true: Any, predicted: Any, since: Samples | None) -> Tensor:
        earlier = None if since is None else baseline_view(self, since, "since").on_cpu
        return self._view.on_cpu.wrong(true, predicted, earlier)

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
        if group is None and slice_by is None:
            return Scores(self._view.overall)
        rows = SampleRows.read((self._view,), group)
        if slice_by is not None:
            return sliced_samples.scores(rows, slice_by)
        return Scores(self._view.scores(rows.group, **rows.options))

    @overload
    def compare(
        self,
        baseline: Samples,
        *,
        group: Data | None = None,
        slice_by: None = None,
        level: float = 0.95,
        draws: int = 2000,
        seed: int = 0,
    ) -> Comparison: ...
    @overload
    def compare(
        self,
        baseline: Samples,
        *,
        group: Data | None = None,
        slice_by: SliceBy,
        level: float = 0.95,
        draws: int = 2000,
        seed: int = 0,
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
        old = baseline_view(self, baseline)
        self._view.on_cpu.check_same_samples(old.on_cpu)
        rows = SampleRows.read((self._view, old), group)
        if slice_by is not None:
            return sliced_samples.compare_slices(rows, slice_by, resampling)
        return sliced_samples.compare(rows, resampling)

    def report(
        self,
        *,
        max_rows: int | None = 10,
        digits: int = 4,
        format: Literal["text", "markdown", "html"] = "text",
    ) -> str:
        """A table of the most confident mistakes, and how many samples were missing or repeated.

        >>> print(PerClassSamples(2, num_samples=2)([[0.25, 0.75], [1.0, 0.0]], [0, 0]).report())
        mistake  index  margin
        0 as 1       0  0.5000
        <BLANKLINE>
        Mistakes: 1 in 2 samples

        Args:
            max_rows: How many mistakes to show. None shows all.
            digits: The decimals of a margin.
            format: "text", "markdown" or "html".
        """
        return present.report(
            self._view.on_cpu, Request(max_rows=max_rows, digits=digits, format=format)
        )

    def to_rows(self, *, escape_formulas: bool = False) -> list[dict[str, Any]]:
        """A dict for each counted sample, right or wrong, to join with your table on "index".

        >>> PerClassSamples(2, num_samples=1)([[0.25, 0.75]], [0]).to_rows()
        [{'index': 0, 'true': '0', 'predicted': '1', 'correct': False, 'margin': 0.5}]

        Args:
            escape_formulas: Put `'` before a name that a spreadsheet would run as a formula.
        """
        return present.to_rows(self._view.on_cpu, escape_formulas)

    @staticmethod
    def from_json(text: str | bytes) -> Samples:
        """Read what `to_json` wrote, onto the CPU. Anything else raises `ValueError`.

        >>> samples = PerClassSamples(2, num_samples=3)([1, 0, 1], [0, 0, 1])
        >>> Samples.from_json(samples.to_json()) == samples
        True
        """
        return Samples(SamplesView(*json_text.load(text, "Samples")))

    def __add__(self, other: Samples) -> Samples:
        """The samples of both results together. One that both have seen counts once."""
        if not isinstance(other, Samples):
            return NotImplemented
        total = super().__add__(other)
        if view_of(total).snapshot.device == CPU and self._view.contradicts(view_of(other)):
            check_index(total)
        return total

    def __eq__(self, other: object) -> bool:
        """Whether each sample has the same classes and margin, however often it was seen."""
        if not isinstance(other, Samples):
            return NotImplemented
        mine, theirs = (Samples(view_of(x).on_cpu.without_tallies()) for x in (self, other))
        return Result.__eq__(mine, theirs)

    def __repr__(self) -> str:
        size = f"{self._view.options.num_samples:,}"
        if self._view.is_meta:
            return f"<Samples of a data set of {size}>"
        view = self._view.on_cpu
        counted, wrong = int(view.num_samples), int(view.wrong().sum())
        return f"<Samples: {counted:,} of {size} counted, {wrong:,} wrong>"


def check_index(samples: Samples) -> None:
    """Refuse repeats that a loader's padding does not explain, since they lower every score."""
    view = view_of(samples)
    if view.options.on_invalid != "skip" and (reason := view.wrong_index()):
        raise InvalidInputError(f"{reason} This error's .scores has that result.", samples)
