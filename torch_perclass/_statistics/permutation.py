"""The permutation test of two models: swap their counts in random sets of units."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .jackknife import CHUNK, ROUNDING, Statistic, in_chunks
from .sets import Resampling, Test, hashed

_TIE = 1e-9  # relative; a draw this close to what was observed is as extreme
_FEWEST_DRAWS = 8  # at a time; with fewer, reading what the sets move takes most of the time
_MANY_CLASSES = 32  # with fewer, looking for those that few sets touch does not pay

Measure = Callable[[Tensor, Tensor], Tensor]  # from both models' sums to (draws, terms, classes)


def test(new: Statistic, old: Tensor, resampling: Resampling) -> Test:
    """Single-step max-T (Westfall and Young), which for a single value is the plain test.

    `old` holds the other model's parts. If the statistic has a value per class, it must take any
    of the classes, which are its last axis.
    """
    swaps, shape = _Swaps(new.parts, old, resampling), new.value().shape
    largest, found = old.new_zeros(swaps.draws), old.new_zeros(4, shape.numel())
    for block in _changes(new, swaps, by_class=bool(shape)):
        sizes = block.drawn.abs().nan_to_num_(0)
        sizes[sizes < ROUNDING] = 0
        standard = sizes.div_(sizes.square().mean(0).sqrt()).nan_to_num_(0)
        largest = largest.maximum(swaps.over_classes(standard, block.sets, "amax")[:, 0])

        signed = (block.alone - block.drawn[0]).nan_to_num(1)[:, 0]  # what each set does alone
        signed[signed.abs() < ROUNDING] = 0
        best = (signed.abs().sum(0) / signed.square().sum(0).sqrt()).fmax(standard[0, 0])
        one_way = ~((signed > 0).any(0) & (signed < 0).any(0))
        found[:, block.classes] = torch.stack([standard[0, 0], best, (signed != 0).sum(0), one_way])
    observed, best, differing, one_way = found.reshape(4, *shape)

    def p_value(standard: Tensor) -> Tensor:
        smaller = torch.searchsorted(largest.sort().values, standard.reshape(-1) * (1 - _TIE))
        p = (swaps.draws - smaller).double().reshape(shape) / swaps.draws
        return p.maximum(smallest_p(differing))  # which random swaps could undercut by chance

    floor = smallest_p(differing).clamp(min=1 / swaps.draws) * (not swaps.is_exhaustive)
    return Test(p_value(observed), p_value(best), differing, floor, one_way > 0)


def smallest_p(differing: Tensor) -> Tensor:
    """With n units that differ, the smallest possible p-value is 2 / 2^n."""
    return (2.0 ** (1 - differing.double())).clamp(max=1)


class _Block(NamedTuple):
    """A measure of some classes after swaps. The first swap changes nothing."""

    classes: Tensor
    drawn: Tensor  # for each draw, or with `sets` for each way to swap those
    alone: Tensor  # for each set swapped alone
    sets: Tensor | None = None  # (classes, few): the only sets that touch each class


def _changes(new: Statistic, swaps: _Swaps, by_class: bool) -> Iterator[_Block]:
    """The change in the statistic, as a single term."""

    def change(ours: Tensor, theirs: Tensor) -> Tensor:
        return (new.of(ours) - new.of(theirs)).reshape(len(ours), 1, -1)

    only = torch.zeros(1, dtype=torch.int64, device="cpu")
    if by_class:
        yield from swaps.by_class(change)
    elif (terms := new.terms) is None:
        yield swaps.at_once(change, slice(None))._replace(classes=only)
    else:  # an average is the ratio of two sums over classes
        drawn, alone = new.parts.new_zeros(swaps.draws, 4), new.parts.new_zeros(len(swaps.moves), 4)
        for block in swaps.by_class(lambda *both: torch.cat(list(map(terms, both)), 1)):
            drawn += swaps.over_classes(block.drawn, block.sets, "sum")
            moved = block.alone - block.drawn[0]
            if block.sets is None:
                alone += moved.sum(-1)
            else:
                alone.index_add_(0, block.sets.T.flatten(), moved.transpose(1, 2).flatten(0, 1))
        changes = (x[:, 0] / x[:, 1] - x[:, 2] / x[:, 3] for x in (drawn, drawn[0] + alone))
        drawn, alone = (each.view(-1, 1, 1) for each in changes)
        yield _Block(only, drawn, alone)


class _Swaps:
    """Two models' sums, what swapping each set that differs would move, and the draws."""

    def __init__(self, new: Tensor, old: Tensor, resampling: Resampling) -> None:
        if new.ndim == 2:
            new, old = new[..., None], old[..., None]
        self.new = new.sum(0)
        self.both = self.new + old.sum(0)
        # Sums of weights do not cancel exactly.
        self.noise = ROUNDING * (self.new.abs() + (self.both - self.new).abs())
        which, column = np.divmod(np.flatnonzero(new.numpy() != old.numpy()), self.new.numel())
        ours, theirs = (x.numpy()[(which, *np.divmod(column, x.shape[-1]))] for x in (new, old))
        is_real = abs(ours - theirs) > ROUNDING * abs(theirs)
        which, column, moves = which[is_real], column[is_real], (ours - theirs)[is_real]
        self.has_noise = bool((moves != moves.round()).any() or self.both.frac().any())
        # In an order of their own, the sets get the same swaps however they are numbered.
        differing, which = np.unique(which, return_inverse=True)
        keys = np.zeros(len(differing), np.uint64)
        np.add.at(keys, which, hashed(moves, column))
        self.moves = new.new_zeros(len(differing), *self.new.shape)
        self.moves.flatten(1).numpy()[keys.argsort().argsort()[which], column] = moves

        self.is_exhaustive = 2 ** len(differing) <= resampling.draws
        self.draws = 2 ** len(differing) if self.is_exhaustive else resampling.draws + 1
        if self.is_exhaustive:
            self._bits = np.arange(self.draws, dtype="<u8")[:, None].view(np.uint8)
        else:
            shape = self.draws, (len(differing) + 7) // 8
            generator = np.random.default_rng(resampling.seed)
            self._bits = generator.integers(256, size=shape, dtype="u1")
            self._bits[0] = 0

    def _flags(self, draws: slice) -> Tensor:
        """Which sets these draws swap."""
        flags = np.unpackbits(self._bits[draws], 1, bitorder="little")
        return torch.from_numpy(flags[:, : len(self.moves)])

    def _measured(self, measure: Measure, moved: Tensor, classes: Tensor | slice) -> Tensor:
        new = self.new[:, classes] - moved
        old = self.both[:, classes] - new
        for sums in (new, old) if self.has_noise else ():  # a 0/0 must stay one
            sums.masked_fill_(sums.abs() <= self.noise[:, classes], 0)
        return measure(new, old)

    def at_once(self, measure: Measure, classes: Tensor | slice) -> _Block:
        moves = self.moves[..., classes]
        none = moves.new_zeros(1, *moves.shape[1:])
        alone = torch.cat(
            [self._measured(measure, x, classes) for x in in_chunks(torch.cat([none, moves]))]
        )
        # A list of small results, made between large temporaries, would fragment the heap.
        drawn = alone.new_empty(self.draws, *alone.shape[1:])
        step = max(_FEWEST_DRAWS, CHUNK // 8 // max(len(moves), none.numel()))  # fits the cache
        for start in range(0, self.draws, step):
            moved = self._flags(slice(start, start + step)).double() @ moves.flatten(1)
            moved = moved.view(len(moved), *moves.shape[1:])
            drawn[start : start + step] = self._measured(measure, moved, classes)
        return _Block(torch.arange(self.new.shape[-1], device="cpu")[classes], drawn, alone[1:])

    def by_class(self, measure: Measure) -> Iterator[_Block]:
        """A class that k sets touch has only 2^k outcomes, which are often fewer than the draws."""
        touches = (self.moves != 0).any(1).T
        counts = touches.sum(1)
        is_rare = (2.0**counts < self.draws) & (len(counts) > _MANY_CLASSES)
        for classes in _pieces(~is_rare, self.draws):
            yield self.at_once(measure, classes)
        for k in sorted(set(counts[is_rare].tolist())):
            bits = torch.arange(k, device="cpu")
            ways = (torch.arange(2**k, device="cpu")[:, None] >> bits & 1).double()
            for classes in _pieces(is_rare & (counts == k), 2**k):
                sets = touches[classes].nonzero()[:, 1].view(len(classes), k)
                moved = torch.einsum("wk,ckf->wfc", ways, self.moves[sets, :, classes[:, None]])
                values = self._measured(measure, moved, classes)
                yield _Block(classes, values, values[2**bits], sets)

    def over_classes(self, values: Tensor, sets: Tensor | None, how: str) -> Tensor:
        """For each draw, the "sum" or the "amax" of a block's values, shaped (draws, terms)."""
        reduce = getattr(torch, how)
        if sets is None or not sets.numel():
            return reduce(values, -1).expand(self.draws, -1)  # type: ignore[no-any-return]
        # Classes that the same sets touch go together.
        keys = hashed(sets.numpy(), np.arange(sets.shape[1])).sum(1)
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        merged = values.new_zeros(*values.shape[:2], len(first))
        merged.scatter_reduce_(-1, torch.from_numpy(which).expand_as(values), values, how)
        flags, found = self._flags(slice(None)).T.contiguous().int(), []
        step = max(1, CHUNK // 8 // self.draws)
        tables = torch.split(merged.permute(1, 2, 0), step, 1)
        for table, own in zip(tables, torch.split(sets[first], step), strict=True):
            way = flags[own[:, 0]]
            for bit in range(1, own.shape[1]):
                way.add_(flags[own[:, bit]], alpha=2**bit)
            ways = way.long().expand(len(table), -1, -1)
            found.append(reduce(table.contiguous().gather(2, ways), 1))
        return reduce(torch.stack(found), 0).T  # type: ignore[no-any-return]


def _pieces(wanted: Tensor, outcomes: int) -> list[Tensor]:
    """The indices of the wanted classes, so few at a time that their outcomes fit in memory."""
    indices = wanted.nonzero()[:, 0]
    return list(torch.split(indices, max(1, CHUNK // 2 // outcomes))) if len(indices) else []
