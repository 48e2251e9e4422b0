"""False alarms, power and coverage of comparisons and gates, by simulation. Prints Markdown.

The table of real predictions needs TORCH_PERCLASS_DATA, as the tests on real data do.
"""

import argparse
import warnings

import gate_trials
import leaderboard_trials
import numpy as np
import real_trials
import torch
from scipy.stats import binom

from tests.support.trial_data import curves_of, paired_delong, ranked, true_areas
from torch_perclass import AmbiguousInputWarning, compare, evaluate

RECALL = 0.8


def independent(classes, groups, samples=10_000, recall=RECALL, copies=1):
    """Two models that agree on most samples. The new one's recall of class 0 is lower by `fall`."""

    def draw(rng, fall):
        target, shared = rng.integers(classes, size=samples), rng.random(samples)
        luck = [np.where(rng.random(samples) < 0.7, shared, rng.random(samples)) for _ in "ab"]
        right = [luck[0] < recall - fall * (target == 0), luck[1] < recall]
        wrong = (target + rng.integers(1, classes, samples)) % classes
        arrays = target, right, wrong, np.arange(samples) % groups
        return [np.tile(array, copies) for array in arrays]

    return classes, draw


def images(count, classes=5, pixels=400):
    """Each model has a recall of its own on each image, so pixels are not independent."""

    def draw(rng, fall):
        target = rng.integers(classes, size=(count, pixels))
        right = [rng.random(target.shape) < rng.beta(8, 2, (count, 1)) for _ in "ab"]
        right[0] &= (target != 0) | (rng.random(target.shape) >= fall / RECALL)
        return target, right, (target + 1) % classes, np.arange(count)

    return classes, draw


SCORES = {  # and the fall that is planted
    "10 classes, 256 groups": (*independent(10, 256), 0.04),
    "10 classes, 8 groups": (*independent(10, 8), 0.04),
    "100 classes, 32 groups": (*independent(100, 32), 0.22),
    "5 classes, pixels of 50 images": (*images(50), 0.07),
    "40 patients, 4 identical images each, recall .97": (*independent(2, 40, 40, 0.97, 4), 0.1),
}
CURVES = {  # both AUROCs, the arguments of `ranked`, the groups, and the new model's scale
    "200 / 800 in 256 groups": ((0.87, 0.85), {"positives": 200, "negatives": 800}, 256, 1),
    "The same in 32 groups": ((0.87, 0.85), {"positives": 200, "negatives": 800}, 32, 1),
    "The same, with logits four times as large": (
        (0.87, 0.85),
        {"positives": 200, "negatives": 800},
        32,
        4,
    ),
    "50 / 150 patients, 4 visits each": (
        (0.88, 0.85),
        {"positives": 50, "negatives": 150, "visits": 4},
        200,
        1,
    ),
    "15 / 185 patients, AUROC .95": ((0.99, 0.95), {"positives": 15, "negatives": 185}, 200, 1),
}


def holm_mcnemar(target, right, classes):
    """The classes that McNemar's exact test flags, with Holm's correction."""
    gained, lost = (np.bincount(target[a & ~b], minlength=classes) for a, b in (right, right[::-1]))
    p = 2 * binom.cdf(np.minimum(gained, lost), gained + lost, 0.5)
    order = p.argsort()
    return order[np.logical_and.accumulate(p[order] <= 0.05 / np.arange(classes, 0, -1))]


def held(comparison, name, truth):
    """Whether the change's interval holds the truth, and its width."""
    low, high = (bound.item() for bound in comparison.interval(name))
    return [low <= truth <= high, high - low]


def trial(classes, draw, fall, seed):
    rng, found = np.random.default_rng(seed), []
    for planted in (0, fall):
        target, right, wrong, group = draw(rng, planted)
        options = {"target": target, "group": group, "num_classes": classes, "keep_matrix": False}
        new, old = (evaluate(preds=np.where(each, target, wrong), **options) for each in right)
        comparison = new.compare(old, draws=499, seed=seed)
        flagged, theirs = comparison.p_value("recall") <= 0.05, holm_mcnemar(target, right, classes)
        if planted:
            found += [bool(flagged[0]), 0 in theirs, *held(comparison, "recall/0", -fall)]
            found += held(comparison, "macro/recall", -fall / classes)
            found += held(comparison, "group_mean/recall/0", -fall)
        else:
            found += [bool(flagged.any()), len(theirs) > 0]
    return found


def curves_trial(draws, truths, groups, scale, seed):
    rng, found = np.random.default_rng(seed), []
    for draw in draws:
        (new, old), target, patient = draw(rng)
        group = patient % groups
        comparison = curves_of(new, target, group, scale).compare(curves_of(old, target, group))
        found.append(bool(comparison.p_value("auroc") <= 0.05))
        found.append(paired_delong(np.stack([new, old])[..., 0], target[:, 0]) <= 0.05)
        if draw is draws[0]:
            found.append(bool(comparison.p_value("average_precision") <= 0.05))
    for name in ("auroc", "average_precision"):
        found += held(comparison, name, truths[0][name] - truths[1][name])
    return found


def print_rows(header, rows):
    """Each row has three kinds of figures: false alarms, power, and coverage with its width."""
    print(f"\n| Data | {' | '.join(header)} |\n| :-- |{' --: |' * len(header)}")
    for case, alarms, trials in rows:
        trials = np.array(trials)
        rates, widths = trials.mean(0), np.nanmedian(trials, 0)
        cells = [f"{rate:.1%}" for rate in rates[:alarms]]
        cells += [f"{rate:.0%}" for rate in rates[alarms : alarms + 2]]
        pairs = zip(rates[alarms + 2 :: 2], widths[alarms + 3 :: 2], strict=True)
        cells += [f"{rate:.0%} {width:#.2g}".replace(" 0.", " .") for rate, width in pairs]
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


def rows_of_curves(trials):
    for case, (aurocs, setting, groups, scale) in CURVES.items():
        draws = [ranked(pair, **setting) for pair in ([aurocs[1]] * 2, aurocs)]
        truths = true_areas(draws[1])
        yield case, 3, [curves_trial(draws, truths, groups, scale, seed) for seed in range(trials)]


def alarm_with_skewed_dice(seed, count=20, failing=0.1):
    """The new model misses more pixels in a few images, and as many fewer in all the others."""
    rng, target = np.random.default_rng(seed), np.ones((count, 400), int)
    dice = np.where(rng.random((count, 1)) < failing, 0.8 - 0.05 * (1 / failing - 1), 0.85)
    new, old = ((rng.random(target.shape) < each / (2 - each)).astype(int) for each in (dice, 0.8))
    comparison = compare(
        preds=new, baseline=old, target=target, group=range(count), task="binary", draws=499
    )
    return bool(comparison.p_value("group_mean/dice/1") <= 0.05)


def print_scores(trials):
    header = ["False alarms", "McNemar's", "Power", "McNemar's"]
    print_rows(
        [*header, "recall", "macro/recall", "group_mean/recall"],
        (
            (f"{case}; fall {setup[2]}", 2, [trial(*setup, seed) for seed in range(trials)])
            for case, setup in SCORES.items()
        ),
    )
    alarms = np.mean([alarm_with_skewed_dice(seed) for seed in range(trials)])
    print(f"\nFalse alarms in the mean Dice of 20 images, with skewed differences: {alarms:.1%}")


def print_curves(trials):
    header = ["False alarms", "DeLong's", "False alarms in AP", "Power", "DeLong's"]
    print_rows([*header, "auroc", "average_precision"], rows_of_curves(trials))


TABLES = {
    "real": real_trials.print_table,
    "scores": print_scores,
    "curves": print_curves,
    "gate": gate_trials.print_table,
    "floors": gate_trials.print_floors,
    "leaderboard": leaderboard_trials.print_table,
}


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", AmbiguousInputWarning)  # of the coarse bins
    for name in args.only:
        TABLES[name](args.trials)


if __name__ == "__main__":
    main()
