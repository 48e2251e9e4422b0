"""How often the 95% intervals hold the true value, by simulation. Prints a Markdown table."""

import argparse

import numpy as np
import torch

from torch_perclass import PerClassMetrics, Scores

NAMES = ["recall", "f1", "gmean", "accuracy", "macro/recall", "macro/f1", "mcc"]
DRAWS = 1000


def population(classes, recall, imbalance=1):
    """The share of each cell. Class 0 is the rarest; each is mistaken for the next two."""
    hits = np.eye(classes)
    misses = (np.roll(hits, 1, 1) + np.roll(hits, min(2, classes - 1), 1)) / 2
    shares = np.geomspace(1, imbalance, classes)[:, None] * (recall * hits + (1 - recall) * misses)
    return shares / shares.sum()


def independent(shares, samples):
    def draw(rng):
        return Scores.from_matrix(rng.multinomial(samples, shares.ravel()).reshape(shares.shape))

    return shares, draw


def images(count, pixels=400):
    """Each image has a recall of its own, 0.8 on average, so its pixels are not independent."""

    def draw(rng):
        target = rng.integers(2, size=(count, pixels))
        right = rng.random(target.shape) < rng.beta(8, 2, (count, 1))
        preds = np.where(right, target, 1 - target)
        return PerClassMetrics(task="binary", num_groups=count)(preds, target, group=range(count))

    return population(2, 0.8), draw


def partly_annotated(known, rows=10_000):
    """Two labels that are each right 80% of the time. The first is known for few of the rows."""

    def draw(rng):
        target = rng.integers(2, size=(rows, 2))
        preds = np.where(rng.random(target.shape) < 0.8, target, 1 - target)
        target[known:, 0] = -1
        return PerClassMetrics(2, task="multilabel", ignore_index=-1)(preds, target)

    return population(2, 0.8), draw


CASES = {
    "2 classes, 20 samples, recall 0.8": (*independent(population(2, 0.8), 20), "samples"),
    "2 classes, 20 samples, recall 0.97": (*independent(population(2, 0.97), 20), "samples"),
    "10 classes, 50 samples, recall 0.8": (*independent(population(10, 0.8), 50), "samples"),
    "10 classes, 200 samples, recall 0.8": (*independent(population(10, 0.8), 200), "samples"),
    "10 classes, 2,000 samples, recall 0.8": (*independent(population(10, 0.8), 2000), "samples"),
    "10 classes, 500 samples, one of them 100 times as rare": (
        *independent(population(10, 0.8, 100), 500),
        "samples",
    ),
    "100 classes, 1,000 samples, recall 0.8": (*independent(population(100, 0.8), 1000), "samples"),
    "Multilabel, a label known for 20 of 10,000 rows": (*partly_annotated(20), "samples"),
    "Multilabel, a label known for 200 of 10,000 rows": (*partly_annotated(200), "samples"),
    "50 images, resampling pixels (wrong)": (*images(50), "samples"),
    "50 images, resampling groups": (*images(50), "groups"),
    "5 images, resampling groups": (*images(5), "groups"),
}


def coverage(shares, draw, resample, trials):
    """The share of trials whose interval holds the truth, of those that have an interval."""
    truth, rng = Scores.from_matrix(shares), np.random.default_rng(0)
    held = {name: [] for name in NAMES}
    for trial in range(trials):
        scores = draw(rng)
        for name in NAMES[:3] if scores.matrix.ndim == 3 else NAMES:  # multilabel: per label
            bounds = scores.interval(name, resample=resample, draws=DRAWS, seed=trial)
            low, high, true = (x.reshape(-1)[0] for x in (*bounds, truth[name]))
            if not low.isnan():
                held[name].append(bool(low <= true <= high))
    return [np.mean(hits) if hits else None for hits in held.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    torch.set_num_threads(1)
    print(f"| Data | {' | '.join(NAMES)} |\n| :-- |{' --: |' * len(NAMES)}")
    for case, setup in CASES.items():
        cells = ("-" if share is None else f"{share:.0%}" for share in coverage(*setup, trials))
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
