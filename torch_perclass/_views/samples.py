"""The view behind `Samples`. All but its counts of samples are worked out on the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, final

import torch
from torch import Tensor

from .._counting import dispatch
from .._counting.snapshot import Snapshot
from .._counting.state import State
from .._inputs.batch import Batch
from .._kinds import kind_for
from .._kinds.samples import BAD_INDEX, classes_of, margins_of
from .._ranks.sync import rank_and_world
from .._schema.backend import CPU, HOST
from .._schema.classes import Classes
from .._schema.counts import Pairs
from .._schema.layout import FIRST_FAULT, IGNORED, TALLIES
from .._schema.options import Options
from .base import BaseView
from .scores import ScoresView

_FEW_REPEATS = 64  # padding alone may repeat a tiny data set
_FEW_SAMPLES = 8  # fewer may all come twice by chance
_USUAL_BATCH, _HUGE_BATCH = 256, 4096  # rows on one rank


class Row(NamedTuple):
    """One counted sample, with its classes by index."""

    sample: int
    true: int
    predicted: int
    margin: float | None


@final
class SamplesView(BaseView):
    @property
    def records(self) -> Tensor:
        return self.snapshot.cells["records"]

    @property
    def counted(self) -> Tensor:
        """Which samples have a true and a predicted class."""
        return self.records >= TALLIES

    def true_and_predicted(self) -> tuple[Tensor, Tensor]:
        return classes_of(self.records, self.options.num_classes)

    # How many samples there are of each sort. The tallies count rows, and so count repeats.

    @property
    def num_samples(self) -> Tensor:
        return self.counted.sum()

    @property
    def num_ignored(self) -> Tensor:
        return (self.records == IGNORED).sum()

    @property
    def num_invalid(self) -> Tensor:
        invalid = (self.records >= FIRST_FAULT) & ~self.counted
        return invalid.sum() + self.snapshot.tallies[BAD_INDEX]

    @property
    def num_missing(self) -> Tensor:
        return (self.records == 0).sum()

    @property
    def num_repeated(self) -> Tensor:
        tallies = self.snapshot.tallies
        return tallies.sum() - tallies[BAD_INDEX] - (self.records != 0).sum()

    def without_tallies(self) -> SamplesView:
        """A view that holds the records alone, to tell whether two results are equal."""
        layout = self.snapshot.layout
        counts = self.records.new_zeros(layout.size)
        layout.cells(counts)["records"][0] = self.records
        return replace(self, snapshot=Snapshot(self.snapshot.kind, counts))

    def wrong_index(self) -> str:
        """Why the index cannot be right, or "". Of rows with one index, only the worst is kept."""
        view, length = self.on_cpu, len(self.records)
        missing, repeated = int(view.num_missing), int(view.num_repeated)
        if not _index_looks_wrong(view.records, missing, repeated):
            return ""
        found = f"num_samples is {length:,}, and "
        if missing:
            found = f"{missing:,} of the {length:,} samples were never seen, while "
        return (
            f"{found}{repeated:,} rows repeated another's index. Call reset() between epochs and "
            "models. index must be each row's position in the whole data set, as from "
            "sample_index(loader, step), and not in the batch or on the rank. If the repeats are a "
            "loader's padding, pass mask=padding_mask(loader, step). If they are meant, pass "
            "on_invalid='skip' to keep each sample's row with the largest margin."
        )

    # Scores

    def scores(self, group: Tensor | None = None, **group_options: Any) -> ScoresView:
        """The view of `Scores`, on this one's device. `group` is on the CPU."""
        view, given = self.on_cpu, self.options.plain() | group_options
        given |= {"zero_division": self.options.zero_division}
        options = Options.check(given | {"num_samples": None, "keep_matrix": None})

        # The records hold decisions by class index, so nothing is left to look up or to ignore.
        plain = replace(options, labels=None, ignore_index=None, on_invalid="skip")
        state, (true, predicted) = State(kind_for(plain), CPU), view.true_and_predicted()
        dispatch.count_into(state, Batch(predicted, true, mask=view.counted, group=group), HOST)

        # A sample that was left out has the place of its tally as its record.
        counts, layout = state.release(), state.layout
        left_out = (~view.counted & (view.records != 0)).nonzero()[:, 0]
        block = 0 if group is None else group[left_out] % (layout.groups + 1)
        slots = layout.slot("tallies", block, view.records[left_out])
        counts.index_add_(0, slots, torch.ones_like(slots))
        counts[layout.slot("tallies", layout.groups, BAD_INDEX)] += view.snapshot.tallies[BAD_INDEX]
        snapshot = Snapshot(kind_for(options), counts)
        return ScoresView(snapshot.to(self.snapshot.device), self.selection)

    @cached_property
    def overall(self) -> ScoresView:
        return self.scores()

    # Single samples. These are for a view on the CPU.

    def shown(self) -> Tensor:
        """Which samples were counted, and have a class that is shown on either side."""
        if self.selection is None:
            return self.counted
        true, predicted = self.true_and_predicted()
        wanted = self._flags(self.selection.indices)
        return self.counted & (wanted[true] | wanted[predicted])

    def wrong(
        self, true: Any = None, predicted: Any = None, since: SamplesView | None = None
    ) -> Tensor:
        """Which of the samples shown are mistakes that meet the conditions."""
        sides = self.true_and_predicted()
        kept = (sides[0] != sides[1]) & self.shown()
        every = self.showing(None).classes
        for side, wanted in zip(sides, (true, predicted), strict=True):
            if wanted is not None:
                kept &= self._flags(every.find(wanted)).index_select(0, side)
        if since is not None:
            self._check_earlier(since)
            kept &= since.counted & torch.eq(*since.true_and_predicted())
        return kept

    @property
    def axis(self) -> Classes:
        """What the indices in `pairs` stand for."""
        return self.classes

    def pairs(self) -> Iterator[Pairs]:
        """The cells that a confusion matrix would have off its diagonal, without building one."""
        true, predicted = self.true_and_predicted()
        classes, wrong = self.options.num_classes, true != predicted
        cells, counts = torch.unique(
            true[wrong].long() * classes + predicted[wrong], return_counts=True
        )
        yield Pairs(cells // classes, cells % classes, counts)

    def _flags(self, indices: tuple[int, ...]) -> Tensor:
        flags = torch.zeros(self.options.num_classes, dtype=torch.bool, device="cpu")
        flags[list(indices)] = True
        return flags

    def most_confident(self, among: Tensor, k: int | None) -> list[Row]:
        """The largest margins first, those without one last, and ties by index."""
        if not (k := len(among) if k is None else min(k, len(among))):
            return []
        # -1 stands for no margin, and -2 for a sample that is not wanted.
        margins = margins_of(self.records).nan_to_num_(-1, torch.inf).masked_fill_(~among, -2)
        # At least k margins reach the k-th largest of any subset. Only the few above that cut are
        # sorted. Millions may tie at it, and those are in order already.
        cut = margins[:: max(1, len(margins) // (1000 * k))].topk(k).values[-1].clamp(min=-1)
        above, tied = (margins > cut).nonzero()[:, 0], (margins == cut).nonzero()[:, 0]
        above = above[margins[above].argsort(descending=True, stable=True)]
        return self.rows(torch.cat([above, tied[:k]])[:k])

    def rows(self, ids: Tensor) -> list[Row]:
        records = self.records[ids]
        true, predicted = classes_of(records, self.options.num_classes)
        margins = [None if margin != margin else margin for margin in margins_of(records).tolist()]
        return list(map(Row, ids.tolist(), true.tolist(), predicted.tolist(), margins))

    # Beside another result

    def _check_same_targets(self, other: SamplesView, name: str) -> None:
        mine, theirs = (view.showing(None).classes.names for view in (self, other))
        if len(self.records) != len(other.records) or mine != theirs:
            unlike = self.options.differences(
                other.options, ["num_samples", "num_classes", "class_names"]
            )
            raise ValueError(f"{name} must hold the same samples and classes, but {unlike}.")
        differs = self.true_and_predicted()[0] != other.true_and_predicted()[0]
        if len(ids := (differs & self.counted & other.counted).nonzero()[:, 0]):
            raise ValueError(
                f"{len(ids):,} samples have another true class in {name}, first index "
                f"{int(ids[0])}. Count both models with the same targets and index."
            )

    def _check_earlier(self, since: SamplesView) -> None:
        """It may hold more samples, and invalid ones, which it did not have right."""
        self._check_same_targets(since, "since")
        if unseen := int((self.counted & (since.records < FIRST_FAULT)).sum()):
            raise ValueError(
                f"since lacks {unseen:,} of these samples, so it is not known whether it had them "
                "right. Count both models on the same samples."
            )
        if unlike := self.options.differences(since.options, ["top_k"]):
            raise ValueError(
                f"since has another rule for what is a mistake: {unlike}. Count both alike."
            )

    def contradicts(self, other: SamplesView) -> bool:
        """Whether one holds all the other's samples, with other records.

        A part of a sum lacks samples and may repeat a padded one, so only a full overlap tells.
        """
        mine, theirs = self.on_cpu, other.on_cpu
        both = mine.counted & theirs.counted
        is_within = int(both.sum()) == min(int(mine.num_samples), int(theirs.num_samples)) > 1
        return is_within and not torch.equal(mine.records[both], theirs.records[both])

    def check_same_samples(self, baseline: SamplesView) -> None:
        self._check_same_targets(baseline, "baseline")
        if len(ids := (self.counted != baseline.counted).nonzero()[:, 0]):
            raise ValueError(
                f"{len(ids):,} samples were counted for only one of the two models, first index "
                f"{int(ids[0])}. Count both on the same samples."
            )


def _index_looks_wrong(records: Tensor, missing: int, repeated: int) -> bool:
    """Whether masks and padding cannot explain the missing samples and the repeated rows.

    A `DistributedSampler` pads with fewer rows than there are ranks, and Accelerate with up to a
    batch on each rank. The size of a batch is not known here.
    """
    length, ranks = len(records), rank_and_world()[1]
    if ranks == 1 and repeated >= length - missing >= _FEW_SAMPLES:  # a whole second pass
        return True
    usual_padding = _FEW_REPEATS if ranks == 1 else _USUAL_BATCH * ranks
    most_padding = min(max(usual_padding, length / 4), _HUGE_BATCH * ranks)
    if repeated >= min(most_padding, max(_FEW_REPEATS, 0.9 * length)):
        return True
    if not missing or repeated < max(2, ranks):
        return False
    # An index that counts within the batch or the rank never reaches the end of the data set.
    stops_short = repeated >= missing > 1 and not records[-missing:].any()
    return stops_short or min(missing, repeated) >= (length - missing) / 4
