"""False alarms, power and coverage of `Scores.compare` by simulation, and how its cost grows."""

import argparse
import time

import numpy as np
import torch
from measure import peak_bytes, show_bytes, show_time
from scipy.stats import binom

from torch_perclass import evaluate

RECALL = 0.8


def independent(classes, groups, samples=10_000):
    """Two models that agree on most samples. The new one's recall of class 0 is lower by `fall`."""

    def draw(rng, fall):
        target, shared = rng.integers(classes, size=samples), rng.random(samples)
        luck = [np.where(rng.random(samples) < 0.7, shared, rng.random(samples)) for _ in "ab"]
        right = [luck[0] < RECALL - fall * (target == 0), luck[1] < RECALL]
        wrong = (target + rng.integers(1, classes, samples)) % classes
        return target, right, wrong, np.arange(samples) % groups

    return classes, draw


def images(count, classes=5, pixels=400):
    """Each model has a recall of its own on each image, so pixels are not independent."""

    def draw(rng, fall):
        target = rng.integers(classes, size=(count, pixels))
        right = [rng.random(target.shape) < rng.beta(8, 2, (count, 1)) for _ in "ab"]
        right[0] &= (target != 0) | (rng.random(target.shape) >= fall / RECALL)
        return target, right, (target + 1) % classes, np.arange(count)

    return classes, draw


CASES = {  # and the fall that is planted
    "10 classes, 256 groups": (*independent(10, 256), 0.04),
    "10 classes, 32 groups": (*independent(10, 32), 0.04),
    "10 classes, 8 groups": (*independent(10, 8), 0.04),
    "100 classes, 256 groups": (*independent(100, 256), 0.22),
    "100 classes, 32 groups": (*independent(100, 32), 0.22),
    "5 classes, pixels of 50 images": (*images(50), 0.07),
}


def holm_mcnemar(target, right, classes):
    """The classes that McNemar's exact test flags, with Holm's correction."""
    gained, lost = (np.bincount(target[a & ~b], minlength=classes) for a, b in (right, right[::-1]))
    p = 2 * binom.cdf(np.minimum(gained, lost), gained + lost, 0.5)
    order = p.argsort()
    return order[np.logical_and.accumulate(p[order] <= 0.05 / np.arange(classes, 0, -1))]


def compared(classes, target, right, wrong, group):
    options = {"target": target, "group": group, "num_classes": classes, "keep_matrix": False}
    return [evaluate(preds=np.where(each, target, wrong), **options) for each in right]


def trial(classes, draw, fall, seed):
    rng, found = np.random.default_rng(seed), []
    for planted in (0, fall):
        target, right, wrong, group = draw(rng, planted)
        new, old = compared(classes, target, right, wrong, group)
        comparison, theirs = new.compare(old, seed=seed), holm_mcnemar(target, right, classes)
        if planted:
            low, high = comparison.interval("recall")
            found += ["0" in comparison.regressed(), 0 in theirs, bool(low[0] <= -fall <= high[0])]
        else:
            found += [bool(comparison.regressed() or comparison.improved()), len(theirs) > 0]
    return found


def cost(classes, groups):
    rng = np.random.default_rng(0)
    new, old = compared(classes, *independent(classes, groups, 100 * classes)[1](rng, 0.5))
    start = time.perf_counter()
    str(new.compare(old))
    elapsed = time.perf_counter() - start
    return show_time(elapsed), show_bytes(
        peak_bytes(lambda: str(new.compare(old)), torch.device("cpu"))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    torch.set_num_threads(1)
    print("| Classes | Groups | Compare and print | Peak |\n| --: | --: | --: | --: |")
    for size in ((1000, 256), (1000, 2560), (10_000, 256)):
        print(f"| {size[0]:,} | {size[1]:,} | {' | '.join(cost(*size))} |", flush=True)
    header = "Data | False alarms | McNemar's | Fall | Power | McNemar's | Coverage"
    print(f"\n| {header} |\n| :-- |{' --: |' * 6}")
    for case, (classes, draw, fall) in CASES.items():
        rates = np.mean([trial(classes, draw, fall, seed) for seed in range(trials)], 0)
        cells = (
            [f"{rate:.1%}" for rate in rates[:2]] + [str(fall)] + [f"{x:.0%}" for x in rates[2:]]
        )
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
