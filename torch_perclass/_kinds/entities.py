"""Whole entities in rows of tags, as a confusion matrix of their types.

A true and a predicted entity are a pair if they start and end on the same tokens. An entity without
a partner goes to one of two more columns, or if it is predicted to one of two more rows.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import final

import numpy as np
import torch
from torch import Tensor

from .._counting import host
from .._counting.additions import Addition, Additions
from .._counting.decisions import Verdict, decide, place_of
from .._counting.device_constants import Constants
from .._counting.kind import Kind
from .._inputs.batch import Batch
from .._inputs.sentences import read_sentences
from .._inputs.tensors import Array
from .._schema.backend import CPU, Backend
from .._schema.counts import Counts
from .._schema.layout import Cells
from .._schema.options import Options
from .._schema.parts import SUM, Part, Step
from .._schema.stored_counts import StoredCounts
from .._schema.tags import LENIENT, SCHEMES, entity_types, read_tags
from .._schema.tasks import MULTICLASS

# What the other side has in place of a partner: the names of the last two rows and columns.
NO_PARTNER = ("(other bounds)", "(no entity)")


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
        return read_sentences(self._of_tokens, preds, target)

    def tables(self, device: torch.device) -> Tensor:
        return torch.tensor(self._traits, dtype=torch.int32, device=device)

    def additions(self, batch: Batch, constants: Constants, backend: Backend) -> Additions:
        target, pred, reasons = decide(batch, self._of_tokens, constants, backend)
        verdict = Verdict(batch, self.layout, place_of(torch.zeros_like(target), reasons))
        counted = verdict.counted()
        # Move the counted tokens to the left, so that skipped ones do not break an entity. Those
        # all land on position 0, which is outside like the one after the last.
        positions = counted.cumsum(-1).mul_(counted).expand(2, -1, -1)
        tags = torch.where(counted, torch.stack([target, pred]), self._outside)
        rows, length = counted.shape
        packed = tags.new_full((2, rows, length + 2), self._outside).scatter_(-1, positions, tags)
        return Additions(verdict, [self._find_entities(packed, constants.tables)])

    def count_on_host(self, counts: Array, batch: Batch) -> list[Step] | None:
        """All sentences are joined into one, so that the work is not spent on padding."""
        options = self._of_tokens
        if (given := host.small.read(batch, options, self.layout)) is None:
            return None
        live, _ = host.small.live_samples(given.target, given.mask, options.ignored_code)
        rows, length = given.target.shape
        lengths = np.full(rows, length) if live is None else np.count_nonzero(live, 1)
        tallies = given.flatten_and_tally(counts, options.ignored_code)
        sides = [
            host.small.cells_of((ids,), (self._outside,)) for ids in (given.target, given.pred)
        ]
        if tallies is None or sides[0] is None or sides[1] is None:
            return None

        tokens = len(given.target)
        positions = np.arange(tokens) + np.arange(1, rows + 1).repeat(lengths)  # a gap before each
        joined = np.full((2, tokens + rows + 1), self._outside)
        joined[0, positions], joined[1, positions] = sides
        places, found, _ = self._find_entities(torch.from_numpy(joined), self.tables(CPU))
        which = found.numpy().nonzero()[0]
        slots = places.numpy()[which]
        if given.block_start is not None:
            last_position = which % (joined.shape[1] - 2) + 1
            slots = slots + given.block_start[positions.searchsorted(last_position)]
        add_tokens = given.step_to_add(counts, np.zeros(tokens, np.intp))
        return [partial(np.add.at, counts, slots, 1), add_tokens, *tallies]

    def _find_entities(self, tags: Tensor, traits: Tensor) -> Addition:
        """Each entity counts at its last token: first the true ones, then the spurious ones.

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
        is_pair = ends_entity.all(0) & (start[0] == start[1])
        is_overlooked = last_tagged.flip(0) < start
        true, predicted = types.clamp(min=0)
        # Without a partner, a true entity takes one of the extra columns and a predicted one a row.
        column, row = self.options.num_classes + is_overlooked.int()

        first_cell = self.layout.offsets["matrix"]
        of_true = torch.where(is_pair, predicted, column).add_(true, alpha=self._size)
        if self.options.scheme is not None:
            of_true.masked_fill_(~ends_entity[0], self.layout.offsets["malformed"] - first_cell)
        places = torch.cat([of_true, predicted.add(row, alpha=self._size)], -1).add_(first_cell)
        return Addition(places, torch.cat([ends_run[0], ends_entity[1] & ~is_pair], -1), SUM)

    # From counts to a result

    def meaning_of_cells(self) -> object:
        return self.options.scheme

    def class_counts(self, cells: Cells) -> Counts:
        """There are no true negatives, so TN is 0, and scores that need it are refused."""
        matrix, types = cells["matrix"], self.options.num_classes
        tp = matrix.diagonal(0, -2, -1)[..., :types]
        predicted, true = (matrix.sum(axis)[..., :types] for axis in (-2, -1))
        return Counts(tp, predicted - tp, true - tp, torch.zeros_like(tp))

    def outcomes(self, cells: Cells) -> Tensor:
        return cells["matrix"]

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
        hands_on, takes_up = index if role in "BI" else -1, index if role in "IE" else -2
        columns.append((index, hands_on, takes_up, role in scheme.first, role in scheme.last))
    return [tuple(map(int, row)) for row in zip(*columns, strict=True)]
