"""Simulated populations, in which the true recall and specificity of any threshold are known."""

from dataclasses import dataclass, field

import numpy as np
import torch

from torch_perclass import PerClassCurves

_AT_ONCE = 20  # trials, each of which is one label of a multilabel result


@dataclass
class Population:
    """Patients with normal scores, of whom `units` are drawn. One sample each is independent."""

    units: int
    sizes: dict = field(default_factory=lambda: {1: 1.0})  # the odds of each number of samples
    correlation: float = 0.0  # between the scores of one patient
    harder: float = 0.0  # how far a patient's scores move to the wrong side per doubling of size
    step: float = 0.0  # scores are rounded to multiples of this, so that many are tied
    options: dict = field(default_factory=lambda: {"from_logits": True})

    def odds(self):
        sizes, odds = map(np.array, zip(*self.sizes.items(), strict=True))
        return sizes, odds / odds.sum()

    def draw(self, rng):
        """Each sample's margin, and whether it exists. Both are (patients, samples, trials)."""
        sizes, odds = self.odds()
        size = rng.choice(sizes, (self.units, 1, _AT_ONCE), p=odds)
        shared = rng.normal(size=size.shape) * np.sqrt(self.correlation)
        own = rng.normal(size=(self.units, sizes.max(), _AT_ONCE)) * np.sqrt(1 - self.correlation)
        margins = 1 - self.harder * np.log2(size) + shared + own
        if self.step:
            margins = (margins / self.step).round() * self.step
        return margins, np.arange(sizes.max())[:, None] < size

    def true_value(self, name, cutoff, pooled):
        """Of all samples, or as a mean over patients. Negatives score minus their margin."""
        if self.step:  # a score is above the cutoff if it is rounded to a multiple above it
            cutoff = ((cutoff / self.step).floor() + 0.5) * self.step
        needed = -cutoff if name == "specificity" else cutoff
        sizes, odds = map(torch.tensor, self.odds())
        right = torch.special.ndtr(1 - self.harder * sizes.double().log2() - needed[:, None])
        shares = sizes * odds if pooled else odds
        return right @ shares / shares.sum()


def true_values(population, name, target, trials, seed=0, **arguments):
    """The population's recall or specificity at each trial's point, or NaN if it has none."""
    rng, found = np.random.default_rng(seed), []
    in_groups = max(population.sizes) > 1
    pooled = "resample" in arguments or "confidence" not in arguments  # as the point promises
    groups = {"num_groups": population.units} if in_groups else {}
    for _ in range(trials // _AT_ONCE):
        margins, exists = population.draw(rng)
        metric = PerClassCurves(_AT_ONCE, task="multilabel", **groups, **population.options)
        group = np.arange(population.units).repeat(margins.shape[1]) if in_groups else None
        margins, exists = margins.reshape(-1, _AT_ONCE), exists.reshape(-1, _AT_ONCE)
        # Samples of the other kind lie close below every cut, so the point is as bold as it may be.
        sign = -1 if name == "specificity" else 1
        own = np.full(margins.shape, sign == 1)
        metric.update(sign * margins, own, mask=exists, group=group)
        metric.update(sign * (margins - (population.step or 0.01)), ~own, mask=exists, group=group)
        point = metric.compute().at(**{name: target}, **arguments)
        found.append(population.true_value(name, point.cutoff, pooled))
    return torch.cat(found)


def share_reached(values, target):
    """Of the trials that gave a point."""
    return (values[~values.isnan()] >= target).double().mean().item()


def lowest_cost(scores, own, fp, fn):
    """Over every cut between the raw scores."""
    from sklearn.metrics import roc_curve

    fpr, tpr, _ = roc_curve(own, scores, drop_intermediate=False)
    return (fp * fpr * (~own).sum() + fn * (1 - tpr) * own.sum()).min()
