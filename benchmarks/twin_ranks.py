"""How often the warning about twin ranks fires for ranks that saw different samples."""

import argparse
import itertools
import warnings

import numpy as np

from torch_perclass import Scores
from torch_perclass._ranks import sync

RANKS = (2, 3, 4, 8, 16, 32, 64)
SAMPLES = (4, 10, 30, 60, 100, 120, 150, 200, 300, 500, 1000, 3000)  # per rank
ERROR_RATES = (0.01, 0.1, 0.3, 0.5)


def warns(matrices):
    """Whether any rank warns, given each rank's matrix."""
    fingerprints = [str(matrix.tolist()) for matrix in matrices]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for matrix in np.unique(matrices, axis=0):
            sync.warn_of_twins(Scores.from_matrix(matrix)._snapshot, fingerprints)
    return bool(caught)


def false_alarms(ranks, samples, error_rate, stratified, trials, rng):
    """A stratified sampler gives every rank the same class sizes, which makes twins likelier."""
    first = np.full((trials, ranks), samples // 2)
    first = first if stratified else rng.binomial(samples, 0.5, first.shape)
    sizes = np.stack([first, samples - first], -1)
    wrong = rng.binomial(sizes, error_rate)
    right = sizes - wrong
    matrices = np.stack([right[..., 0], wrong[..., 0], wrong[..., 1], right[..., 1]], -1)
    codes = matrices @ (samples + 1) ** np.arange(4)
    all_twins = ((codes[:, :, None] == codes[:, None]).sum(-1) > 1).all(-1)
    cases, times = np.unique(np.sort(codes[all_twins]), axis=0, return_counts=True)
    decoded = cases[..., None] // (samples + 1) ** np.arange(4) % (samples + 1)
    return sum(n * warns(m.reshape(-1, 2, 2)) for m, n in zip(decoded, times, strict=True)) / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20_000)
    trials, rng = parser.parse_args().trials, np.random.default_rng(0)
    print("| Ranks | Worst rate | Samples per rank | Error rate | Stratified |")
    print("| --: | --: | --: | --: | :-- |")
    for ranks in RANKS:
        settings = itertools.product(SAMPLES, ERROR_RATES, (False, True))
        rate, worst = max((false_alarms(ranks, *s, trials // ranks * 2, rng), s) for s in settings)
        where = " | ".join(map(str, worst)) if rate else "| |"
        print(f"| {ranks} | {rate:.2%} | {where} |", flush=True)


if __name__ == "__main__":
    main()
