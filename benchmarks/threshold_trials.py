"""How often `at(confidence=0.95)` reaches its target, and how near `cheapest` is to the best cut.

python -m benchmarks.threshold_trials [--trials 2000] [--imdb predictions/imdb.npz]
"""

import argparse

import numpy as np

from tests.support.threshold_trials import Population, lowest_cost, share_reached, true_values
from torch_perclass import PerClassCurves

TARGET = CONFIDENCE = 0.95
COARSE = {"score_range": (-60, 60), "bins": 256}  # a bin is half a standard deviation wide
FINE = {"score_range": (-5, 5), "bins": 512}
EVEN, UNEQUAL = {5: 1}, {1: 8, 2: 6, 4: 4, 10: 2, 30: 1}
POPULATIONS = {
    "59 samples": Population(59),
    "93 samples": Population(93),
    "100 samples": Population(100),
    "300 samples": Population(300),
    "1,000 samples": Population(1000),
    "300 samples, coarse bins": Population(300, options=COARSE),
    "300 samples, tied scores": Population(300, step=0.25),
    "60 patients of 5, correlation 0.5": Population(60, EVEN, 0.5, options=FINE),
    "60 patients of 5, correlation 1": Population(60, EVEN, 1, options=FINE),
    "220 patients of 1 to 30, correlation 0.5": Population(220, UNEQUAL, 0.5, options=FINE),
    "220 patients of 1 to 30, correlation 1": Population(220, UNEQUAL, 1, options=FINE),
    "the same, large ones harder": Population(220, UNEQUAL, 1, harder=0.3, options=FINE),
    "the same, coarse bins": Population(220, UNEQUAL, 1, harder=0.3, options=COARSE),
    "500 patients of 1 to 30, large ones harder": Population(500, UNEQUAL, 1, 0.3, options=FINE),
    "100 patients, 2% with 8 hard samples": Population(100, {1: 98, 8: 2}, 1, 1.5, options=FINE),
}
COSTS = [(1, 1), (1, 2), (1, 5), (1, 10), (1, 100), (2, 1), (5, 1), (10, 1), (100, 1)]


def print_guarantees(trials):
    print(f"The share of {trials:,} trials in which the population reaches {TARGET}\n")
    print("| Population | Has a point | Recall | Specificity | Recall, no confidence |")
    print("| :-- | --: | --: | --: | --: |")
    for title, population in POPULATIONS.items():
        recall = true_values(population, "recall", TARGET, trials, 0, confidence=CONFIDENCE)
        specific = true_values(population, "specificity", TARGET, trials, 1, confidence=CONFIDENCE)
        plain = true_values(population, "recall", TARGET, trials // 4, 2)
        shares = [1 - recall.isnan().double().mean().item()]
        shares += [share_reached(values, TARGET) for values in (recall, specific, plain)]
        print(f"| {title} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def print_costs(path):
    with np.load(path) as data:
        scores, own = data["preds"], data["target"] == 1
    curves = PerClassCurves(task="binary")(scores, own)
    print(
        "\n| fp | fn | Cost of cheapest | Lowest cost | Excess |\n| --: | --: | --: | --: | --: |"
    )
    for fp, fn in COSTS:
        positive = scores > curves.cheapest(fp=fp, fn=fn).threshold.item()
        cost = fp * (positive & ~own).sum() + fn * (~positive & own).sum()
        lowest = lowest_cost(scores, own, fp, fn)
        print(f"| {fp} | {fn} | {cost:,} | {lowest:,.0f} | {cost / lowest - 1:.2%} |")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="0 skips the simulations")
    parser.add_argument("--imdb", help="a file with the arrays preds and target of a binary task")
    options = parser.parse_args(arguments)
    if options.trials:
        print_guarantees(options.trials)
    if options.imdb:
        print_costs(options.imdb)


if __name__ == "__main__":
    main()
