"""Telling when ranks counted the same samples, so that their sum is a multiple of the truth.

False warnings are rare. When the ranks saw different samples of two classes, the warning came in at
most 0.64% of runs on two ranks, in at most 0.02% on three or four, and never on 8 to 64. Those are
the worst of 96 simulated settings, with 4 to 3,000 samples per rank and 600 to 20,000 trials each.
`make twin-ranks` repeats the trials.
"""

from __future__ import annotations

import hashlib
import math
from collections import Counter

from torch import Tensor

from .._counting.snapshot import Snapshot
from .._schema.checks import warn

CHANCE = 0.008  # two ranks with different samples may agree at most this often


def fingerprint(own: Snapshot) -> str:
    """Equal for equal counts, and "" for none."""
    counts = own.kind.outcomes(own.cells).contiguous()
    if not counts.any():
        return ""
    # Sums of the same weights may differ in their last digits on a GPU.
    rounded = counts.float() if counts.is_floating_point() else counts
    return hashlib.sha256(rounded.cpu().numpy().data).hexdigest()[:32]


def warn_of_twins(own: Snapshot, fingerprints: list[str]) -> bool:
    """Warn if every rank with samples has a twin and chance cannot explain that, and say if so."""
    copies = Counter(filter(None, fingerprints))
    if not copies or min(copies.values()) < 2:
        return False
    # Among many ranks, each has many chances to find a twin.
    if not _log_chance_of_a_twin(own) < math.log(min(CHANCE, 0.5 / len(fingerprints))):
        return False
    warn(
        f"Every rank has the same counts as another, so each sample was probably counted "
        f"{min(copies.values())} times. If the loader is not sharded, or the inputs were "
        "gathered, pass sync_on_compute=False. Under tensor parallelism, pass the "
        "data-parallel process_group. If the ranks did see different samples, filter "
        "AmbiguousInputWarning around this call."
    )
    return True


def _log_chance_of_a_twin(own: Snapshot) -> float:
    """By the normal approximation to the multinomial distribution of each class's outcomes.

    The classes' sizes are no evidence, since a sampler may deal them out evenly.
    """
    if own.options.num_samples is not None:  # take each record that agrees for a coin's toss
        return int(own.cells["records"].count_nonzero()) * math.log(0.5)
    outcomes = own.kind.outcomes(own.cells).cpu().double()
    if own.options.use_weights:
        outcomes = outcomes * (float(own.tallies[0]) / outcomes.sum())

    def log_spread(counts: Tensor) -> float:
        return float((4 * math.pi * counts[counts >= 1]).log().sum()) / 2

    return log_spread(outcomes.sum(-1)) - log_spread(outcomes)
