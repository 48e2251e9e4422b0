"""How often a leaderboard of equally good models names a loser, and how often it finds one."""

import numpy as np

from torch_perclass import leaderboard

CASES = {  # the rows of a patient, the score, and the share of the samples that the loser drops
    "1,000 rows, accuracy": (1, "accuracy", 0.05),
    "1,000 rows, macro F1": (1, "macro/f1", 0.05),
    "200 patients of 5 rows, macro F1": (5, "macro/f1", 0.06),
}


def board(models, visits, by, fall, seed):
    """Five classes, and about 80% right. The models share how easy a patient and a sample is."""
    rng, rows = np.random.default_rng(seed), 1000
    target, group = rng.integers(5, size=rows), np.arange(rows) // visits
    ease, preds = 1.4 + rng.normal(size=rows)[group] + rng.normal(size=rows), {}
    for model in range(models):
        is_right = ease + 0.4 * rng.normal(size=rows)[group] + 0.4 * rng.normal(size=rows) > 0
        is_right &= rng.random(rows) >= fall * (model == 0)
        preds[model] = np.where(is_right, target, (target + rng.integers(1, 5, rows)) % 5)
    return leaderboard(preds=preds, target=target, group=group if visits > 1 else None, by=by)


def print_table(trials):
    print("\n| Data | Models | False alarms | Power |\n| :-- | --: | --: | --: |")
    for case, (visits, by, fall) in CASES.items():
        for models in (5, 10):
            equal = (board(models, visits, by, 0, seed) for seed in range(trials))
            alarms = np.mean([len(each.contenders) < models for each in equal])
            unequal = (board(models, visits, by, fall, seed) for seed in range(trials // 10))
            power = np.mean([bool(each.beaten_by(0)) for each in unequal])
            print(f"| {case} | {models} | {alarms:.1%} | {power:.0%} |", flush=True)
