"""The permutation test of two models: swap their counts in random groups."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from .dealing import key_of
from .grouped import Resampling, Test
from .jackknife import CHUNK, ROUNDING, Statistic, in_chunks

_TIE = 1e-9  # relative; a draw this close to what was observed is as extreme
_FEWEST_DRAWS = 8  # at a time; with fewer, reading what the groups move takes most of the time


def test(new: Statistic, old: Tensor, resampling: Resampling) -> Test:
    """Single-step max-T (Westfall and Young), which for a single value is the plain test.

    `old` holds the other model's parts. If the statistic has a value per class, it must take any
    slice of the classes, which are its last axis.
    """
    shape, pieces = new.value().shape, [(new.parts, old)]
    if shape:
        step = max(1, 2 * CHUNK // (resampling.draws * old.shape[1]))
        pieces = list(
            zip(torch.split(new.parts, step, -1), torch.split(old, step, -1), strict=True)
        )
    differing = (~torch.isclose(new.parts, old, ROUNDING, 0)).flatten(1).any(1).nonzero()[:, 0]
    # In an order of their own, the groups get the same swaps however they are numbered.
    differing = differing[key_of((new.parts[differing] - old[differing]).flatten(1)).argsort()]
    is_exhaustive = 2 ** len(differing) <= resampling.draws
    largest, found = torch.zeros((), dtype=torch.float64, device="cpu"), []
    for parts, others in pieces:
        pair = _Pair(Statistic(parts, new.of), others, differing)
        sizes = pair.swapped(resampling, is_exhaustive).abs().nan_to_num(0)
        sizes[sizes < ROUNDING] = 0
        standard = (sizes / sizes.square().mean(0).sqrt()).nan_to_num(0)
        largest = largest.maximum(standard.amax(1))
        signed = pair.effects()
        effects, one_way = signed.abs(), ~((signed > 0).any(0) & (signed < 0).any(0))
        best = (effects.sum(0) / effects.square().sum(0).sqrt()).fmax(standard[0])
        found.append(torch.stack([standard[0], best, effects.count_nonzero(0), one_way]))
    observed, best, groups, one_way = torch.cat(found, 1).reshape(4, *shape)

    def p_value(standard: Tensor) -> Tensor:
        smaller = torch.searchsorted(largest.sort().values, standard.reshape(-1) * (1 - _TIE))
        p = (len(largest) - smaller).double().reshape(shape) / len(largest)
        return p.maximum(smallest_p(groups))  # which random swaps could undercut by chance

    floor = smallest_p(groups).clamp(min=1 / len(largest))
    floor = 0 * floor if is_exhaustive else floor
    return Test(p_value(observed), p_value(best), groups, floor, one_way > 0)


def smallest_p(groups: Tensor) -> Tensor:
    """With G groups that differ, the smallest possible p-value is 2 / 2^G."""
    return (2.0 ** (1 - groups.double())).clamp(max=1)


class _Pair:
    """Two models' sums, and what swapping them in each group that differs would move."""

    def __init__(self, new: Statistic, old: Tensor, differing: Tensor) -> None:
        self.of, self.totals = new.of, (new.parts.sum(0), old.sum(0))
        self.moves = new.parts[differing] - old[differing]
        self.both, self.noise = self.totals[0] + self.totals[1], None
        # Sums of weights do not cancel exactly.
        if self.moves.frac().any() or self.both.frac().any():
            self.noise = ROUNDING * (self.totals[0].abs() + self.totals[1].abs())

    def swapped(self, resampling: Resampling, is_exhaustive: bool) -> Tensor:
        """The change for every way to swap, or for random ones. The first swaps nothing."""
        rng, groups = np.random.default_rng(resampling.seed), len(self.moves)
        total = 2**groups if is_exhaustive else resampling.draws + 1
        step = max(_FEWEST_DRAWS, CHUNK // 8 // max(groups, self.both.numel()))  # fits the cache
        # A list of small results, made between large temporaries, would fragment the heap.
        changes = self.both.new_empty(total, self.of(self.both).numel())
        for start in range(0, total, step):
            numbers = np.arange(start, min(start + step, total))[:, None]
            if is_exhaustive:
                flags = (numbers >> np.arange(groups)) % 2 == 1
            else:
                flags = rng.random((len(numbers), groups), np.float32) < 0.5
            which = torch.from_numpy(flags * (numbers > 0)).double()
            new = torch.addmm(self.totals[0].flatten(), which, self.moves.flatten(1), alpha=-1)
            changes[start : start + step] = self._change(new.view(len(which), *self.both.shape))
        return changes

    def effects(self) -> Tensor:
        """How much swapping each group alone alters the change."""
        none = self.moves.new_zeros(1, *self.moves.shape[1:])
        changes = torch.cat(
            [self._change(self.totals[0] - x) for x in in_chunks(torch.cat([none, self.moves]))]
        )
        effects = (changes[1:] - changes[0]).nan_to_num(1)
        return effects.masked_fill(effects.abs() < ROUNDING, 0)

    def _change(self, new: Tensor) -> Tensor:
        """From the sums that the new model is left with."""
        old = self.both - new
        return (self._value(new) - self._value(old)).reshape(len(new), -1)

    def _value(self, sums: Tensor) -> Tensor:
        if self.noise is not None:  # a 0/0 must stay one
            sums.masked_fill_(sums.abs() <= self.noise, 0)
        return self.of(sums)
