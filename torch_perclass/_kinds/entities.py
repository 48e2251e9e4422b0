"""Whole entities in rows of tags, as a confusion matrix of their types.

A true and a predicted entity are a pair if they start and end on the same tokens. An entity without
a partner goes to one of two more columns, or if it is predicted to one of two more rows.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple, final

import numpy as np
import torch
from torch import Tensor

from .._counting import host
from .._counting.decisions import Addition, Additions, Constants, Verdict, decide, place_of
from .._counting.kind import Kind
from .._counting.labels import equals
from .._inputs.batch import Batch
from .._inputs.shapes import read_sentences, sentence_of_each_token
from .._inputs.tensors import Array
from .._schema.backend import CPU, HOST, Backend, copy_to
from .._schema.counts import Counts
from .._schema.layout import IGNORED, SUM, Cells, Part, Step
from .._schema.options import MULTICLASS, Options
from .._schema.stored_counts import StoredCounts
from .._schema.tags import LENIENT, SCHEMES, entity_types, is_skipped, read_tags

# What the other side has in place of a partner: the names of the last two rows and columns.
NO_PARTNER = ("(other bounds)", "(no entity)")


class _Found(NamedTuple):
    """What ends at each token. The last axis has all tokens twice: for the target, then for preds.

    A pair counts on the side of the target.
    """

    place: Tensor  # the cell in which it would count
    counts: Tensor  # whether anything counts here
    start: Tensor  # its first token. This has an axis for the two sides in front instead


@final
class Entities(Kind):
    advice_on_size = "Use fewer groups."

    def __init__(self, options: Options) -> None:
        assert options.tags is not None
        self._size = options.num_classes + len(NO_PARTNER)
        # "malformed" counts the runs of tags in the target that a strict scheme drops.
        shapes = {"tokens": (1,), "matrix": (self._size, self._size), "malformed": (1,)}
        super().__init__(options, [Part(*part) for part in shapes.items()], sample_parts=["tokens"])
        self._outside = len(options.tags)  # a spare id, for the gaps around sentences
        self._traits = _traits_of_tags(options)
        self._skipped = [index for index, name in enumerate(options.tags) if is_skipped(name)]
        if options.ignored_code in self._skipped:
            self._skipped.remove(options.ignored_code)
        # Up to its tag, a token is a sample of the multiclass task.
        self._of_tokens = replace(
            options,
            task=MULTICLASS,
            tags=None,
            class_names=options.tags,
            num_classes=len(options.tags),
            class_dim=-1 if options.class_dim is None else options.class_dim,
        )

    # From a batch to counts

    def read(self, preds: Tensor, target: Tensor) -> Batch:
        axis_is_named = self.options.class_dim is not None
        return read_sentences(self._of_tokens, preds, target, axis_is_named)

    def lookups(self, device: torch.device) -> Tensor:
        return torch.tensor(self._traits, dtype=torch.int32, device=device)

    def additions(self, batch: Batch, constants: Constants, backend: Backend) -> Additions:
        tags, verdict = self._decide(batch, constants, backend)
        counted = verdict.counted()
        rows, length = counted.shape
        # Move the counted tokens to the left, so that skipped ones do not break an entity. Those
        # all land on position 0, which is outside like the one after the last.
        flags = counted.long()  # on XLA, the cumsum of bools would stay bool
        positions = flags.cumsum(-1)
        if batch.lengths is not None:  # leave a gap after each sentence
            gaps_before = torch.from_numpy(sentence_of_each_token(batch.lengths))
            positions += copy_to(gaps_before, positions.device)
            length += len(batch.lengths)
        positions *= flags
        packed = tags.new_full((2, rows, length + 2), self._outside)
        packed.scatter_(-1, positions.expand(2, -1, -1), torch.where(counted, tags, self._outside))

        places, amounts, _ = self._find_entities(packed, constants.lookups)
        if batch.lengths is not None:  # groups go by token here, so return to the tokens as given
            last = (positions - 1).clamp_(min=0)
            on_each_side = torch.stack([last, last + length], -1)
            places, amounts = places[0, on_each_side], amounts[0, on_each_side] & counted[..., None]
        return Additions(verdict, [Addition(places, amounts, SUM)])

    def _decide(
        self, batch: Batch, constants: Constants, backend: Backend
    ) -> tuple[Tensor, Verdict]:
        """The ids of the true and the predicted tags, stacked, and which tokens count."""
        target, pred, reasons = decide(batch, self._of_tokens, constants, backend)
        for index in self._skipped:
            if (where := equals(target if batch.is_soft() else batch.target, index)) is not None:
                reasons.insert(0, (IGNORED, where))
        verdict = Verdict(batch, self.layout, place_of(torch.zeros_like(target), reasons))
        return torch.stack([target, pred]), verdict

    def count_on_host(self, counts: Array, batch: Batch) -> list[Step] | None:
        options = self._of_tokens
        if self._skipped or (given := host.small.read(batch, options, self.layout)) is None:
            return None
        live, _ = host.small.live_samples(given.target, given.mask, options.ignored_code)
        sentences = _sentences_of(batch, live)
        tallies = given.flatten_and_tally(counts, options.ignored_code)
        target = host.small.cells_of((given.target,), (self._outside,))
        pred = host.small.cells_of((given.pred,), (self._outside,))
        if tallies is None or target is None or pred is None:
            return None

        slots, _, last, in_joined = self._list_entities(target, pred, sentences)
        if given.block_start is not None:
            slots = slots + given.block_start[in_joined.searchsorted(last)]
        add_tokens = given.step_to_add(counts, np.zeros(len(target), np.intp))
        return [partial(np.add.at, counts, slots, 1), add_tokens, *tallies]

    def mistakes(self, batch: Batch) -> tuple[list[list[int]], dict[int, int]]:
        """The sentence, start, end, row and column of each entity off the diagonal, in that order.

        Also returns the position after the last counted token, for each sentence that has one.
        """
        batch = batch.map(Tensor.cpu)
        constants = Constants(self.options, self.layout.dtype, CPU, None)
        tags, verdict = self._decide(batch, constants, HOST)
        counted = verdict.counted().numpy()
        sentences = _sentences_of(batch, counted)
        positions = counted.nonzero()[1]
        if batch.lengths is not None:
            positions = positions - np.cumsum([0, *batch.lengths])[sentences]

        target, pred = tags.numpy()[:, counted]
        places, *ends, in_joined = self._list_entities(target, pred, sentences)
        first, last = in_joined.searchsorted(ends)
        row, column = np.divmod(places - self.layout.offsets["matrix"], self._size)
        is_wrong = (row != column) & (places != self.layout.offsets["malformed"])
        fields = np.stack([sentences[first], positions[first], positions[last] + 1, row, column])
        reach = dict(zip(sentences.tolist(), (positions + 1).tolist(), strict=True))
        return sorted(fields[:, is_wrong].T.tolist()), reach

    def _list_entities(
        self, target: Array, pred: Array, sentences: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Join the sentences into one row with gaps between them, so no work is spent on padding.

        Returns each entity's place, where in that row it starts and ends, and where each token is.
        """
        positions = np.arange(1, len(sentences) + 1) + sentences
        joined = np.full((2, positions[-1] + 2 if len(positions) else 3), self._outside)
        joined[0, positions], joined[1, positions] = target, pred
        found = self._find_entities(torch.from_numpy(joined), self.lookups(CPU))
        which = found.counts.numpy().nonzero()[0]
        first, last = found.start.numpy().ravel()[which], which % (joined.shape[1] - 2) + 1
        return found.place.numpy()[which], first, last, positions

    def _find_entities(self, tags: Tensor, traits: Tensor) -> _Found:
        """The one rule for what an entity is. Each is found at its last token.

        `tags` has the target and the prediction on its first axis, and the tokens on its last,
        which starts and ends outside.
        """
        types, hands_on, takes_up, may_start, may_end = traits[:, tags]
        is_break = hands_on[..., :-1] != takes_up[..., 1:]  # between each token and the next
        types = types[..., 1:-1]
        is_tagged = types >= 0
        ends_run = is_tagged & is_break[..., 1:]
        # Each token learns where its run started, and where its side last had an entity.
        position = torch.arange(1, types.shape[-1] + 1, device=tags.device)
        marked = torch.stack([is_break[..., :-1], is_tagged]) * position
        start, last_tagged = marked.cummax(-1).values

        ends_entity = ends_run
        if self.options.scheme is not None:
            ends_entity = ends_run & (may_start.gather(-1, start) & may_end[..., 1:-1]).bool()
        is_pair = ends_entity[0] & ends_entity[1] & (start[0] == start[1])
        is_overlooked = last_tagged.flip(0) < start
        true, predicted = types.clamp(min=0)
        # Without a partner, a true entity takes one of the extra columns and a predicted one a row.
        column, row = self.options.num_classes + is_overlooked.int()

        first_cell = self.layout.offsets["matrix"]
        of_true = torch.where(is_pair, predicted, column).add_(true, alpha=self._size)
        if self.options.scheme is not None:
            of_true.masked_fill_(~ends_entity[0], self.layout.offsets["malformed"] - first_cell)
        places = torch.cat([of_true, predicted.add(row, alpha=self._size)], -1).add_(first_cell)
        return _Found(places, torch.cat([ends_run[0], ends_entity[1] & ~is_pair], -1), start)

    # From counts to a result

    def meaning_of_cells(self) -> object:
        return self.options.scheme

    def class_counts(self, cells: Cells) -> Counts:
        """There are no true negatives, so TN is 0, and scores that need it are refused."""
        matrix, types = cells["matrix"], self.options.num_classes
        tp = matrix.diagonal(0, -2, -1)[..., :types]
        predicted, true = (matrix.sum(axis)[..., :types] for axis in (-2, -1))
        return Counts(tp, predicted - tp, true - tp, torch.zeros_like(tp))

    def check(self, stored: StoredCounts) -> None:
        tokens, malformed = stored.by_group("tokens"), stored.by_group("malformed")
        stored.check_samples(tokens)
        types, size = self.options.num_classes, self._size
        true = stored.by_group("matrix", lambda cell: cell // size < types)
        predicted = stored.by_group("matrix", lambda cell: cell % size < types)
        for entities in (true + malformed, predicted):
            stored.at_most(entities, tokens, "There are more entities than tokens.")
        if stored.by_group("matrix", lambda cell: np.minimum(*divmod(cell, size)) >= types).any():
            raise ValueError("The matrix has an entity that is neither true nor predicted.")
        if self.options.scheme is None and malformed.any():
            raise ValueError("Without a scheme, no run of tags is malformed.")


def _sentences_of(batch: Batch, live: Array | None) -> Array:
    """The sentence of each token that counts. With None, all do."""
    if batch.lengths is not None:
        sentences = sentence_of_each_token(batch.lengths)
        return sentences if live is None else sentences[live[0]]
    rows, length = batch.sample_shape()
    lengths = np.full(rows, length) if live is None else np.count_nonzero(live, 1)
    return sentence_of_each_token(lengths)


def _traits_of_tags(options: Options) -> list[tuple[int, ...]]:
    """Five rows, as `_find_entities` names them, with a column for each tag id and a spare one.

    B and I hand their type on to the next token, and I and E take it up from the one before. An
    entity goes on where the two are equal. The other tags get -1 and -2, which match nothing.
    """
    tags = read_tags(options.tags or (), options.ignore_index)
    scheme = LENIENT if options.scheme is None else SCHEMES[options.scheme]
    indices = {name: index for index, name in enumerate(entity_types(tags))}
    columns = []
    for tag in [*tags, None]:
        index, role = (indices[tag.type], tag.role) if tag else (-1, "O")
        hands_on = index if role in "BI" else -1
        takes_up = index if role in "IE" else -2
        columns.append((index, hands_on, takes_up, role in scheme.first, role in scheme.last))
    return [tuple(map(int, row)) for row in zip(*columns, strict=True)]
