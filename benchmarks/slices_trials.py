"""False alarms and power in the search for a site that regressed, among 20. Prints Markdown."""

import argparse
import warnings

import numpy as np
import torch

from tests.support.slice_trials import SITES, at_sites, scored_at_sites
from torch_perclass import AmbiguousInputWarning, compare

CASES = {  # what draws the data, a patient's rows, the planted fall, and the scores
    "300 independent rows": (at_sites, 1, 0.2, ["accuracy", "recall", "macro/f1"]),
    "60 patients of 5 rows": (at_sites, 5, 0.25, ["accuracy", "recall"]),
    "The same, with binary logits": (scored_at_sites, 5, 1.2, ["auroc"]),
}


def sites_in(found):
    return {each[0] if isinstance(each, tuple) else each for each in found}


def rows(case, trials):
    """A false alarm is any site listed as better or worse, when the two models are equally good."""
    draw, visits, fall, names = CASES[case]
    alarms, found = [], []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        slices = compare(**draw(rng, 300, visits), seed=seed)
        alarms.append([bool(slices.regressed(name) or slices.improved(name)) for name in names])
        if seed % 10 == 0:
            slices = compare(**draw(rng, 300, visits, fall), seed=seed)
            found.append([SITES[0] in sites_in(slices.regressed(name)) for name in names])
    for name, rate, power in zip(names, np.mean(alarms, 0), np.mean(found, 0), strict=True):
        yield [case, name, f"{rate:.1%}", f"{power:.0%}"]


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500, help="power gets a tenth of them")
    parser.add_argument("--only", default="", help="a part of the names of the rows to run")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", AmbiguousInputWarning)  # of sites that cannot tell
    print("| At each site | Score | False alarms | Power |\n| :-- | :-- | --: | --: |")
    for case in CASES:
        if arguments.only in case:
            for row in rows(case, arguments.trials):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
