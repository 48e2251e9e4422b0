"""How often the 95% intervals hold the true value, and how wide they are. Prints Markdown."""

import argparse
import warnings

import numpy as np
import torch

from tests.support.trial_data import (
    curves_of,
    dealt,
    images,
    patients,
    population,
    ranked,
    scores_of,
    true_areas,
    true_scores,
)
from torch_perclass import AmbiguousInputWarning, PerClassMetrics, Scores, evaluate

# Class 1 is the rarest, or the ill.
SCORES = ["recall/1", "f1/1", "gmean/1", "accuracy", "macro/recall", "macro/f1", "mcc"]
GROUPED = ["recall/1", "precision/1", "f1/1", "lr_positive/1", "macro/recall", "macro/f1"]
GROUPED += ["mcc", "kappa", "group_mean/f1/1"]
AREAS = ["auroc", "average_precision", "macro/auroc", "macro/average_precision", "group_mean/auroc"]

INDEPENDENT = {
    "2 classes, 20 samples, recall .8": (population(2, 0.8), 20),
    "2 classes, 20 samples, recall .97": (population(2, 0.97), 20),
    "10 classes, 50 samples": (population(10, 0.8), 50),
    "10 classes, 2,000 samples": (population(10, 0.8), 2000),
    "10 classes, 500 samples, one 100 times as rare": (population(10, 0.8, 100), 500),
    "100 classes, 300 samples, recall .6": (population(100, 0.6), 300),
}
IN_GROUPS = {
    "20 ill of 200, recall .95, independent images": patients(0.95, 0),
    "The same, identical images": patients(0.95, 1),
    "20 ill of 200, recall .99, independent images": patients(0.99, 0),
    "The same, correlated images": patients(0.99, 0.5),
    "The same, with identical images": patients(0.99, 1),
    "200 ill of 400, 1 to 8 images, recall .9": patients(0.9, 0.3, 200, 400, (1, 8)),
    "5 images": images(5),
    "50 images": images(50),
    "5 images of very unequal size": images(5, 1.2),
    "10 images of very unequal size": images(10, 1.2),
    "50 images of very unequal size": images(50, 1.2),
    "20 images, 5% missed outright": images(20, 0.5, 0.05),
}
DEALT = {
    "10 classes, 500 samples in 64 groups, one 100 times as rare": dealt(
        population(10, 0.8, 100), 500, 64
    ),
    "100 classes, 1,000 samples in 32 groups": dealt(population(100, 0.8), 1000, 32),
}
WEIGHTED = {  # the rows, the spread of the logarithm of their weights, and the groups
    "500 rows with log-normal weights of spread 0.5, recall .95": (500, 0.5, 500),
    "The same, spread 1.5": (500, 1.5, 500),
    "The same, spread 2": (500, 2, 500),
    "1,000 rows in 64 groups, spread 1.5": (1000, 1.5, 64),
}
RANKED = {  # the AUROC, the positives, the negatives, and the share of lookalikes
    "10 / 200, AUROC .95": (0.95, 10, 200, 0),
    "10 / 200, AUROC .99": (0.99, 10, 200, 0),
    "50 / 1,000, AUROC .95": (0.95, 50, 1000, 0),
    "50 / 1,000, AUROC .99": (0.99, 50, 1000, 0),
    "The same, where 1.5% of positives look like negatives": (0.99, 50, 1000, 0.015),
    "500 / 500, AUROC .95": (0.95, 500, 500, 0),
}
RANKED_IN_GROUPS = {  # the setting, its groups, and the names that have a meaning there
    "20 ill of 100, 4 visits each, AUROC .95": (ranked([0.95], 20, 80, 4), 100, AREAS[:2]),
    "The same, AUROC .99": (ranked([0.99], 20, 80, 4), 100, AREAS[:2]),
    "100 / 400 at 5 sites, AUROC .85": (ranked([0.85], 100, 400), 5, [*AREAS[:2], AREAS[4]]),
    "5 labels, each 10 / 190, in 32 groups, AUROC .95": (
        ranked([0.95], 10, 190, labels=5),
        32,
        AREAS[:4],
    ),
    "20 labels, each 4 / 196, in 16 groups, AUROC .8": (
        ranked([0.8], 4, 196, labels=20),
        16,
        AREAS[:4],
    ),
    "500 / 1,500 in 32 groups, AUROC .85": (ranked([0.85], 500, 1500), 32, [*AREAS[:2], AREAS[4]]),
}


def summary(truths, trial, trials):
    """For each key of `truths`, the coverage and the median width, of the trials with bounds."""
    rng, cells = np.random.default_rng(0), {}
    found = [trial(rng) for _ in range(trials)]
    for key, truth in truths.items():
        bounds = np.array([[float(x.reshape(-1)[0]) for x in each[key]] for each in found])
        low, high = bounds[~np.isnan(bounds[:, 0])].T
        held, width = np.mean((low <= truth) & (truth <= high)), np.median(high - low)
        cells[key] = f"{held:.0%} {width:#.2g}".replace(" 0.", " .").rstrip(".")
    return cells


def independent(shares, samples, trials):
    def trial(rng):
        scores = Scores.from_matrix(rng.multinomial(samples, shares.ravel()).reshape(shares.shape))
        return {name: scores.interval(name) for name in SCORES}

    return summary(true_scores(shares[None], SCORES), trial, trials)


def partly_annotated(trials, known=20, rows=2000):
    """Two labels that are each right 80% of the time. The second is known for few of the rows."""

    def trial(rng):
        target = rng.integers(2, size=(rows, 2))
        preds = np.where(rng.random(target.shape) < 0.8, target, 1 - target)
        target[known:, 1] = -1
        scores = PerClassMetrics(2, task="multilabel", ignore_index=-1)(preds, target)
        return {name: scores.interval(name) for name in SCORES[:3]}

    return summary(true_scores(population(2, 0.8)[None], SCORES[:3]), trial, trials)


def in_groups(draw, names, trials):
    def trial(rng):
        scores = scores_of(draw(rng))
        return {name: scores.interval(name) for name in names}

    return summary(true_scores(draw(np.random.default_rng(1), 5000), names), trial, trials)


def weighted(rows, spread, groups, trials, recall=0.95):
    """Independent rows with log-normal weights, dealt into groups."""

    def trial(rng):
        target, weight = rng.integers(2, size=rows), rng.lognormal(0, spread, rows)
        preds = np.where(rng.random(rows) < recall, target, 1 - target)
        group = np.arange(rows) % groups
        scores = evaluate(preds=preds, target=target, sample_weight=weight, group=group)
        return {name: scores.interval(name) for name in GROUPED[:-1]}

    return summary(true_scores(population(2, recall)[None], GROUPED[:-1]), trial, trials)


def auroc_of_samples(auroc, positives, negatives, lookalikes, trials):
    draw, methods = (
        ranked([auroc], positives, negatives, lookalikes=lookalikes),
        ["score", "delong"],
    )

    def trial(rng):
        (scores,), target, _ = draw(rng)
        curves = curves_of(scores, target)
        return {method: curves.interval("auroc", method=method) for method in methods}

    return summary(dict.fromkeys(methods, auroc), trial, trials)


def areas_in_groups(draw, groups, names, trials):
    def trial(rng):
        (scores,), target, patient = draw(rng)
        curves = curves_of(scores, target, patient % groups)
        return {name: curves.interval(name) for name in names}

    (truths,) = true_areas(draw)
    return summary({name: truths[name.split("/")[-1]] for name in names}, trial, trials)


def print_table(columns, rows):
    print(f"\n| Data | {' | '.join(columns)} |\n| :-- |{' --: |' * len(columns)}")
    for case, cells in rows:
        print(f"| {case} | {' | '.join(cells.get(key, '-') for key in columns)} |", flush=True)


def rows_of_samples(trials):
    for case, setup in INDEPENDENT.items():
        yield case, independent(*setup, trials)
    yield "Multilabel, a label known for 20 of 2,000 rows", partly_annotated(trials)


def rows_of_groups(trials):
    for case, draw in IN_GROUPS.items():
        yield case, in_groups(draw, GROUPED, trials)
    for case, draw in DEALT.items():
        yield case, in_groups(draw, GROUPED[:-1], trials)
    for case, setup in WEIGHTED.items():
        yield case, weighted(*setup, trials)


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", AmbiguousInputWarning)  # of the coarse bins
    print_table(SCORES, rows_of_samples(trials))
    print_table(GROUPED, rows_of_groups(trials))
    rows = ((case, auroc_of_samples(*setup, trials)) for case, setup in RANKED.items())
    print_table(["score", "delong"], rows)
    rows = ((case, areas_in_groups(*setup, trials)) for case, setup in RANKED_IN_GROUPS.items())
    print_table(AREAS, rows)


if __name__ == "__main__":
    main()
