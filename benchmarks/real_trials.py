"""Comparisons of a real model's predictions with a copy that differs on 1% of the rows."""

import os
from pathlib import Path

import numpy as np

from torch_perclass import compare

DIFFERING = 0.01
LOSSES = {"mnist": 15, "cifar10": 15, "imdb": 40, "imagenet": 8}  # samples that one class loses


def load(folder, name):
    arrays = np.load(Path(folder, "predictions", f"{name}.npz"))
    preds, target = arrays["preds"], arrays["target"].astype(int)
    if preds.dtype.kind == "f":
        preds = preds.argmax(1) if preds.ndim == 2 else preds > 0.5
    return preds.astype(int), target


def trial(preds, target, loss, seed):
    """Whether recall and macro F1 raise a false alarm, and whether the planted loss is found."""
    rng, classes = np.random.default_rng(seed), target.max() + 1
    wrong = (target + rng.integers(1, classes, len(target))) % classes
    other = np.where(preds == target, wrong, target)
    # Either model is as likely to get the other answer, so they are equally good.
    luck = rng.random(len(target)) / DIFFERING
    new, old = np.where(luck < 0.5, other, preds), np.where(luck // 0.5 == 1, other, preds)
    equal = compare(preds=new, baseline=old, target=target, draws=499, seed=seed)
    alarms = [bool((equal.p_value(name) <= 0.05).any()) for name in ("recall", "macro/f1")]

    is_right = (new == target) & (old == target)
    chosen = rng.choice((np.bincount(target[is_right]) >= loss).nonzero()[0])
    lost = rng.choice((is_right & (target == chosen)).nonzero()[0], loss, replace=False)
    new[lost] = wrong[lost]
    return [*alarms, str(chosen) in compare(preds=new, baseline=old, target=target).regressed()]


def print_table(trials):
    if not (folder := os.environ.get("TORCH_PERCLASS_DATA")):
        return print("TORCH_PERCLASS_DATA is not set, so the real predictions are left out.")
    print("\n| Predictions | One class loses | False alarms in recall | In macro F1 | Power |")
    print("| :-- | --: | --: | --: | --: |")
    for name, loss in LOSSES.items():
        preds, target = load(folder, name)
        rates = np.mean([trial(preds, target, loss, seed) for seed in range(trials)], 0)
        cells = [f"{loss} of {len(target) // (target.max() + 1):,}", *(f"{x:.1%}" for x in rates)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
