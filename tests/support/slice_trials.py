"""Two models at 20 sites, for the tests and trials of the slices of a comparison."""

import numpy as np

SITES = [f"site {number:02}" for number in range(20)]


def at_sites(rng, rows, visits=1, fall=0.0):
    """The arguments of `compare`, with `rows` at each site and three classes.

    Both models are right 80% of the time, but for a `fall` of the new one at the first site. With
    several visits, each model has an accuracy of its own on each patient.
    """
    patient = np.arange(len(SITES) * rows) // visits
    site, target = patient % len(SITES), rng.integers(3, size=len(patient))
    skill = rng.beta(2, 0.5, (2, patient[-1] + 1))[:, patient]
    skill[0, site == 0] *= 1 - fall / 0.8
    new, old = np.where(rng.random(skill.shape) < skill, target, (target + 1) % 3)
    arrays = {"preds": new, "baseline": old, "target": target, "slice_by": np.array(SITES)[site]}
    return arrays | ({"group": patient} if visits > 1 else {})


def scored_at_sites(rng, rows, visits=1, fall=0.0):
    """The same for binary logits, whose classes are 2 apart, and `fall` less at the first site."""
    patient = np.arange(len(SITES) * rows) // visits
    site, ill = patient % len(SITES), patient // len(SITES) % 3 == 0
    noise = rng.normal(size=(2, patient[-1] + 1))[:, patient] + rng.normal(size=(2, len(patient)))
    new, old = noise / 2**0.5 + ill * np.stack([2 - fall * (site == 0), np.full(len(site), 2)]) - 1
    arrays = {"preds": new, "baseline": old, "target": ill, "slice_by": np.array(SITES)[site]}
    options = {"task": "binary", "from_logits": True, "curves": True, "bins": 256}
    return arrays | options | {"group": patient}
