"""How often a gate passes a model at its tolerance or level, and an equally good model."""

from typing import NamedTuple

import numpy as np
from sklearn import metrics as sk

from torch_perclass import compare, evaluate

NAMES = ["recall/1", "precision/1", "f1/1", "group_mean/dice/1", "auroc"]
FAILING = 0.03  # the share of the units that fail outright
TOLERANCE = 0.02  # for the equally good model


class Setting(NamedTuple):
    """A binary task in which half of the samples are positive."""

    units: int
    size: int  # the median number of samples in a unit; 1 is for independent rows
    spread: float = 0.0  # of the logarithm of that number
    fall: str = "everywhere"  # or what becomes of the units that fail: "missed" or "reversed"
    heavy: float = 0.0  # the share of the units that weigh 20. If there are any, they fail

    def draw(self, rng, has_fallen=True):
        sizes = np.ceil(self.size * rng.lognormal(0, self.spread, self.units)).astype(int)
        group = np.repeat(np.arange(self.units), sizes)
        target = rng.random(len(group)) < 0.5
        # How far each sample lies on the right side of the threshold. The models share most of it.
        ease = 2 + 0.6 * rng.normal(size=self.units)[group] + rng.normal(size=len(group))
        new, old = (ease + 0.1 * rng.normal(size=len(group)) for _ in "ab")
        may_fail = (rng.random(self.units) < (self.heavy or FAILING))[group]
        fails, weights = has_fallen & may_fail, 1 + 19.0 * may_fail if self.heavy else None
        if self.fall == "everywhere":
            new -= 0.25 * has_fallen
        else:
            new[fails & (target | (self.fall == "reversed"))] = -4
        sign = np.where(target, 1, -1)
        arrays = {"preds": sign * new, "baseline": sign * old, "target": target}
        return arrays | {"group": group, "sample_weight": weights}

    def true_values(self):
        """Those of the old model and the new, by scikit-learn on some millions of samples."""
        arrays = self._replace(units=2_000_000 // self.size).draw(np.random.default_rng(1))
        target, group, values = arrays["target"], arrays["group"], []
        weights = {"sample_weight": arrays["sample_weight"]}
        for scores in (arrays["baseline"], arrays["preds"]):
            preds = scores > 0
            precision, recall, f1, _ = sk.precision_recall_fscore_support(
                target, preds, average="binary", **weights
            )
            hits, sizes = np.bincount(group, preds & target), np.bincount(group, 1 * preds + target)
            dice = np.mean(2 * hits[sizes > 0] / sizes[sizes > 0])
            area = sk.roc_auc_score(target, scores, **weights)
            values.append([recall, precision, f1, dice, area])
        return np.array(values)

    def true_falls(self):
        return dict(zip(NAMES, np.subtract(*self.true_values()).tolist(), strict=True))

    def floors(self, levels, seed):
        """The new model's gate for each name, at its level."""
        arrays = self.draw(np.random.default_rng(seed))
        arrays = {
            x: y for x, y in arrays.items() if x != "baseline" and (x, self.size) != ("group", 1)
        }
        options = {"task": "binary", "from_logits": True}
        scores = evaluate(**arrays, **options)
        curves = "auroc" in levels and evaluate(**arrays, **options, curves=True, bins=256)
        return [
            (curves if name == "auroc" else scores).gate(name, at_least=level)
            for name, level in levels.items()
        ]

    def passes(self, tolerances, seed, has_fallen=True):
        arrays = self.draw(np.random.default_rng(seed), has_fallen)
        if self.size == 1:
            del arrays["group"]
        options = {"task": "binary", "from_logits": True, "draws": 100}  # to pass takes no test
        scores = compare(**arrays, **options)
        curves = "auroc" in tolerances and compare(**arrays, **options, curves=True, bins=256)
        return [
            (curves if name == "auroc" else scores).gate(name, tolerance=tolerance).verdict
            == "pass"
            for name, tolerance in tolerances.items()
        ]


SETTINGS = {
    "400 rows": Setting(400, 1),
    "4,000 rows": Setting(4000, 1),
    "400 rows, 3% reversed": Setting(400, 1, fall="reversed"),
    "2,000 rows, 0.2% weigh 20 and are reversed": Setting(2000, 1, fall="reversed", heavy=0.002),
    "50 equal groups": Setting(50, 20),
    "400 equal groups": Setting(400, 20),
    "400 unequal groups": Setting(400, 10, 1.5),
    "50 patients, 3% missed": Setting(50, 20, fall="missed"),
    "150 patients, 3% reversed": Setting(150, 20, fall="reversed"),
    "200 unequal patients, 3% missed": Setting(200, 10, 1.5, "missed"),
    "1,000 unequal patients, 3% reversed": Setting(1000, 10, 1.5, "reversed"),
}


def print_table(trials):
    titles = [*NAMES, "No name", f"Equal models pass {TOLERANCE} in recall/1", "With no name"]
    print(f"\n| Data | {' | '.join(titles)} |\n| :-- |{' --: |' * len(titles)}")
    for case, setting in SETTINGS.items():
        falls = setting.true_falls()
        if setting.size == 1:
            del falls["group_mean/dice/1"]
        falls[None] = falls["recall/1"]  # the gate without a name must see that fall too
        tolerances = {name: 0.99 * fall for name, fall in falls.items()}
        rates = np.mean([setting.passes(tolerances, seed) for seed in range(trials)], 0)
        shown = {
            name: f"{rate:.1%} of {falls[name]:.3f}"
            for name, rate in zip(falls, rates, strict=True)
        }
        equal = [
            setting.passes({"recall/1": TOLERANCE, None: TOLERANCE}, seed, False)
            for seed in range(trials)
        ]
        cells = [*(shown.get(name, "-") for name in (*NAMES, None))]
        cells += [f"{share:.0%}" for share in np.mean(equal, 0)]
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


def print_floors(trials):
    """Each cell has the passes and the failures of a model whose true value is the level."""
    titles = [*NAMES, "Passes 0.03 lower in recall/1, with the number needed"]
    print(f"\n| Data | {' | '.join(titles)} |\n| :-- |{' --: |' * len(titles)}")
    for case, setting in SETTINGS.items():
        levels = dict(zip(NAMES, setting.true_values()[1].tolist(), strict=True))
        if setting.size == 1:
            del levels["group_mean/dice/1"]
        found = np.array([[x.verdict for x in setting.floors(levels, n)] for n in range(trials)])
        rates = zip(levels, (found == "pass").mean(0), (found == "fail").mean(0), strict=True)
        shown = {name: f"{passes:.1%} / {fails:.1%}" for name, passes, fails in rates}
        cells = [shown.get(name, "-") for name in NAMES]
        cells.append(_passes_with_needed(setting, levels["recall/1"] - 0.03, trials // 5))
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


def _passes_with_needed(setting, level, trials):
    """A small test set with about the true value tells how many units are needed."""
    small, levels = setting._replace(units=setting.units // 4), {"recall/1": level}
    rows = [small.floors(levels, seed)[0].to_rows()[0] for seed in range(20)]
    if not (rows := [row for row in rows if row["needed"]]):
        return "-"
    row = min(rows, key=lambda row: abs(row["value"] - level - 0.03))
    times = row["needed"] / row["samples" if setting.size == 1 else "groups"]
    large = setting._replace(units=int(small.units * times))
    passes = np.mean([large.floors(levels, seed)[0].verdict == "pass" for seed in range(trials)])
    return f"{passes:.0%} of {large.units:,}"
