"""Two histograms of each class's score: of the other samples, and of its own.

The binary task has them for the positive class alone. The multiclass task also has two of the top
class's score, for calibration: where that class is wrong, and where it is right.
"""

from __future__ import annotations

from typing import final

import numpy as np
import torch
from torch import Tensor

from .._counting import host
from .._counting.decisions import (
    Addition,
    Additions,
    Constants,
    Reasons,
    Verdict,
    place_of,
    score_faults,
    true_class,
)
from .._counting.kind import Kind
from .._counting.tuning import CPU_SCORE_CHUNK, SCORE_CHUNK
from .._inputs.batch import Batch
from .._inputs.shapes import show
from .._inputs.tensors import Array, as_array, widen
from .._schema.backend import CPU, HOST, Backend, bucketize, widest_float
from .._schema.bins import LARGEST_LOGIT, Bins, fitted_edges
from .._schema.counts import Counts
from .._schema.faults import MISSING
from .._schema.layout import SUM, TALLIES, Cells, Part, Step
from .._schema.options import Options
from .._schema.stored_counts import StoredCounts

_NEEDS_SCORES = "Curves need the model's float scores, from before any argmax or threshold."


@final
class Histograms(Kind):
    result_name = "Curves"
    advice_on_size = "Use fewer bins, or fewer groups."

    def __init__(self, options: Options) -> None:
        self.bins, task = Bins(options), options.task
        is_binary = task.thresholded and not task.multilabel
        classes = range(1, 2) if is_binary else range(options.num_classes)
        parts = [] if task.thresholded else [Part("top", (2, len(self.bins)))]
        parts.append(Part("histograms", (len(classes), 2, len(self.bins))))
        super().__init__(options, parts, sample_parts=[] if task.multilabel else [parts[0].name])
        self.class_indices = classes

    # From a batch to counts

    def read(self, preds: Tensor, target: Tensor) -> Batch:
        options = self.options
        if not preds.is_floating_point():
            if options.score_range is None:
                raise TypeError(
                    f"preds are {show(preds)}, which are labels. {_NEEDS_SCORES} If they are "
                    "ratings, pass their score_range."
                )
            ratings = preds
            preds = preds.to(torch.float32 if preds.itemsize <= 2 else widest_float(preds.device))
            if ratings.is_cpu and ratings.dtype == torch.int64:  # a column with gaps comes so
                preds.masked_fill_(ratings == MISSING, torch.nan)
        batch = super().read(preds, target)
        if batch.axis is None and not options.task.thresholded and preds.numel():
            raise ValueError(
                f"preds are {show(preds)}, with no class axis of size {options.num_classes}. "
                f"{_NEEDS_SCORES} For one score per sample, use task='binary'."
            )
        return batch

    def lookups(self, device: torch.device) -> dict[torch.dtype, Tensor]:
        """The edges of the bins, for each dtype of scores."""
        floats = torch.float32, widest_float(device)
        return {dtype: self.bins.boundaries[dtype].to(device) for dtype in floats}

    def chunk_size(self, device: torch.device) -> int:
        """Curves need one index per score, so large batches are split to limit memory."""
        return CPU_SCORE_CHUNK if device.type == "cpu" else SCORE_CHUNK

    def judge(self, batch: Batch, constants: Constants, backend: Backend) -> Verdict:
        return Verdict(batch, self.layout, place_of(*self._true_class(batch, backend)))

    def _true_class(self, batch: Batch, backend: Backend) -> tuple[Tensor, Reasons]:
        """Each sample's true class, and the reasons not to count it."""
        options = self.options
        reasons: Reasons = []
        target = true_class(batch, options, backend, reasons)
        are_probabilities = not options.from_logits and options.score_range is None
        return target, reasons + score_faults(batch.preds, batch.axis, are_probabilities)

    def fitted_edges(self, batch: Batch) -> tuple[float, ...]:
        """For the binary task: the option `edges` that suits the samples of this batch."""
        constants = Constants(self.options, self.layout.dtype, CPU, {})
        batch = batch.replace(group=None).map(Tensor.cpu)
        if constants.labels is not None:
            batch = constants.labels.to_indices(batch, HOST)
        target, reasons = self._true_class(batch, HOST)
        counted = Verdict(batch, self.layout, place_of(target, reasons)).counted()
        scores, target = (x.expand_as(counted) for x in (batch.preds.detach(), target))
        if not counted.all():
            scores, target = scores[counted], target[counted]
        sizes = self.options.bins or 0, self.bins.for_probabilities
        return tuple(fitted_edges(scores.flatten(), target.flatten() == 1, *sizes).tolist())

    def additions(self, batch: Batch, constants: Constants, backend: Backend) -> Additions:
        options, size = self.options, len(self.bins)
        target, reasons = self._true_class(batch, backend)
        classes = constants.arange(options.num_classes, backend)
        if batch.axis is None:
            cell = self._find_bins(widen(batch.preds), constants, backend).add_(target, alpha=size)
            if options.task.multilabel:
                cell.add_(classes, alpha=2 * size)
            verdict = Verdict(batch, self.layout, place_of(cell, reasons))
            rows = verdict.counted().any(-1, keepdim=True) if options.task.multilabel else None
            return Additions(verdict, samples=rows)

        # A sample's own place is by its top class. It is also in one histogram of every class.
        scores = batch.preds.movedim(batch.axis, -1)
        top, own = scores.max(-1, keepdim=True).indices, target[..., None]
        scores = _log_odds(scores, top) if options.from_logits else widen(scores)
        bins = self._find_bins(scores, constants, backend)
        top_cell = bins.gather(-1, top).add_(top == own, alpha=size)[..., 0]
        verdict = Verdict(batch, self.layout, place_of(top_cell, reasons))
        class_starts = classes * (2 * size) + self.layout.offsets["histograms"]
        places = bins.add_(classes == own, alpha=size).add_(class_starts)
        amounts = verdict.weigh(verdict.counted())[..., None]
        return Additions(verdict, [Addition(places, amounts, SUM)])

    def _find_bins(self, scores: Tensor, constants: Constants, backend: Backend) -> Tensor:
        if backend.reads_back and host.bins.serves(self.bins, scores):
            return torch.from_numpy(host.bins.find(self.bins, as_array(scores)))
        if backend.reads_back and self.bins.are_fitted:
            edges = constants.lookups[scores.dtype].numpy()
            return torch.from_numpy(host.bins.search(edges, as_array(scores)))
        return bucketize(scores, constants.lookups[scores.dtype])

    def count_on_host(self, counts: Array, batch: Batch) -> list[Step] | None:
        """Count one chunk in few calls. Multilabel chunks are large enough to do without this."""
        options, size = self.options, len(self.bins)
        if options.task.multilabel or not host.bins.serves(self.bins, batch.preds):
            return None
        scores = as_array(batch.preds)
        if batch.axis is not None and batch.axis < scores.ndim - 1:
            scores = np.moveaxis(scores, batch.axis, -1)
        if (given := host.small.read(batch, options, self.layout, scores)) is None:
            return None
        steps = given.flatten_and_tally(counts, options.ignored_code)
        scores, own = given.pred, np.empty(len(given.target), np.intp)
        if steps is None or not (scores.size and host.small.are_valid(scores, options.from_logits)):
            return None
        if not host.large.narrow(given.target, options.num_labels, None, own):
            return None
        if batch.axis is None:
            cells = host.bins.find(self.bins, scores) + own * size
            return [given.step_to_add(counts, cells), *steps]
        top, rows = scores.argmax(1), np.arange(len(own))
        scores = host.bins.log_odds(scores, top) if options.from_logits else scores
        bins = host.bins.find(self.bins, scores)
        steps.append(given.step_to_add(counts, bins[rows, top] + (top == own) * size))
        bins[rows, own] += size
        first, end = self.layout.offsets["histograms"] - TALLIES, self.layout.width - TALLIES
        return [given.step_to_add(counts, bins + np.arange(first, end, 2 * size)), *steps]

    # From counts to a result

    def meaning_of_cells(self) -> object:
        return self.options.from_logits, self.options.score_range, self.options.edges

    def class_counts(self, cells: Cells) -> Counts:
        """The counts at the edge of each bin, which is a further last axis."""
        histograms = cells["histograms"]
        # Summed from both ends, since a difference of sums of weights is not exactly 0.
        above = histograms.flip(-1).cumsum(-1).flip(-1).roll(-1, -1)
        above[..., -1] = 0
        (fp, tp), (tn, fn) = above.unbind(-2), histograms.cumsum(-1).unbind(-2)
        return Counts(tp, fp, fn, tn)

    def outcomes(self, cells: Cells) -> Tensor:
        return cells.get("top", cells["histograms"])

    def check(self, stored: StoredCounts) -> None:
        size, total = len(self.bins), stored.by_group("histograms")
        group, index, amount = stored.parts["histograms"]
        label = index // (2 * size)
        if not self.options.task.multilabel:
            if "top" in stored.parts:
                total = self._check_multiclass(stored)
            stored.check_samples(total)
        elif stored.weighted:
            stored.check_samples(total)
        else:  # a row counts if any of its entries does
            rows = stored.samples()
            stored.each_at_most(group, label, amount, rows, "A label has more entries than rows.")
            stored.at_most(rows, total, "There are more rows than entries.")

    def _check_multiclass(self, stored: StoredCounts) -> Array:
        """Returns each group's samples, or their weight."""
        size, samples = len(self.bins), stored.by_group("top")
        group, index, amount = stored.parts["histograms"]
        # Every class has every sample, and each sample is the own one of a single class.
        problem = "The histograms do not all hold the same samples."
        stored.each_at_most(group, index // (2 * size), amount, samples, problem)
        stored.equal(stored.by_group("histograms"), samples * self.options.num_classes, problem)
        stored.equal(stored.by_group("histograms", lambda i: i // size % 2), samples, problem)
        # The top class's score is also in that class's histogram, on the same side and in that bin.
        top_group, top_index, top_amount = stored.parts["top"]
        groups, cells = np.r_[top_group, group], np.r_[top_index, index % (2 * size)]
        _, in_top = stored.by_key(groups, cells, np.r_[top_amount, 0 * amount])
        _, in_classes = stored.by_key(groups, cells, np.r_[0 * top_amount, amount])
        stored.at_most(in_top, in_classes, "A top score lies in a bin where no class has one.")
        found: Array = samples
        return found


def _log_odds(logits: Tensor, top: Tensor) -> Tensor:
    """Each class's logit against all the others together. `top` is the index of the highest.

    Unlike a softmax, it does not saturate. It is worked out in float64 and then rounded, so that
    the order of the sums, which may depend on the shape of the batch, does not move a score.
    """
    wide = logits.to(widest_float(logits.device)).clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
    highest, others = wide.gather(-1, top), wide.scatter(-1, top, -torch.inf)
    second = others.amax(-1, keepdim=True)
    # Shares of the runner-up, so that their sum is at least 1 however far the top class leads.
    shares = others.sub_(second).exp_()
    total, lead = shares.sum(-1, keepdim=True), highest - second
    rest = shares.neg_().add_(total).mul_(lead.neg().exp_()).log1p_()
    odds = wide.sub_(highest).sub_(rest).scatter_(-1, top, lead - total.log())
    return odds.float()
