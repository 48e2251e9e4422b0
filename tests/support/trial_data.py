"""Simulated test sets whose true scores are known, for the trials of intervals and comparisons.

A setting is a function `draw(rng, times=1)`. With a large `times` it gives so many groups that
their scores serve as the truth.
"""

import numpy as np
from scipy.stats import norm, rankdata
from sklearn.metrics import average_precision_score, roc_auc_score

from torch_perclass import PerClassCurves, PerClassMetrics, Scores

# Confusion matrices, one for each group


def population(classes, recall, imbalance=1):
    """The share of each cell. Class 1 is the rarest; each is mistaken for the next two."""
    hits = np.eye(classes)
    misses = (np.roll(hits, 1, 1) + np.roll(hits, min(2, classes - 1), 1)) / 2
    sizes = np.roll(np.geomspace(1, imbalance, classes), 1)
    shares = sizes[:, None] * (recall * hits + (1 - recall) * misses)
    return shares / shares.sum()


def _binary(rng, positives, recall, negatives, specificity):
    tp, tn = rng.binomial(positives, recall), rng.binomial(negatives, specificity)
    return np.stack([tn, negatives - tn, positives - tp, tp], -1).reshape(-1, 2, 2)


def _own_rates(rng, mean, likeness, count):
    """A rate for each group, such that two of its samples have the correlation `likeness`."""
    if likeness == 0:
        return np.full(count, mean)
    if likeness == 1:
        return rng.binomial(1, mean, count)
    size = 1 / likeness - 1
    return rng.beta(mean * size, (1 - mean) * size, count)


def patients(recall, likeness, ill=20, total=200, images=(4, 4)):
    """Screening with a specificity of 0.95, and so many images of each patient."""

    def draw(rng, times=1):
        sick = np.tile(np.arange(total) < ill, times)
        sizes = rng.integers(*images, len(sick), endpoint=True)
        rates = [_own_rates(rng, mean, likeness, len(sick)) for mean in (recall, 0.95)]
        return _binary(rng, sizes * sick, rates[0], sizes * ~sick, rates[1])

    return draw


def images(count, spread=0.0, missed=0.0):
    """Segmentation. Each image has rates of its own, and its object may be `missed` outright.

    An object has about 100 pixels, or a log-normal number with this `spread`.
    """

    def draw(rng, times=1):
        total = count * times
        sizes = np.ceil(100 * rng.lognormal(0, spread, total)).astype(int)
        recall = rng.beta(8, 2, total) * (rng.random(total) >= missed)
        return _binary(rng, sizes, recall, 3 * sizes, rng.beta(19, 1, total))

    return draw


def dealt(shares, samples, count):
    """Independent samples, dealt into groups."""

    def draw(rng, times=1):
        if times > 1:
            return np.round(shares * 1e12)[None]
        sizes = np.bincount(np.arange(samples) % count)
        return rng.multinomial(sizes, shares.ravel()).reshape(count, *shares.shape)

    return draw


def scores_of(matrices):
    groups, classes, _ = matrices.shape
    cells = np.repeat(np.arange(matrices.size), matrices.ravel())
    group, target, preds = np.unravel_index(cells, matrices.shape)
    metric = PerClassMetrics(classes, num_groups=groups, keep_matrix=False)
    metric.update(preds, target, group=group)
    return metric.compute()


def true_scores(matrices, names):
    """The scores of very many groups. The only mean over groups is that of class 1's F1."""
    pooled = Scores.from_matrix(matrices.sum(0))
    hits, sizes = matrices[:, 1, 1], matrices[:, 1].sum(1) + matrices[:, :, 1].sum(1)
    mean = np.mean(2 * hits[sizes > 0] / sizes[sizes > 0])
    return {name: mean if name == "group_mean/f1/1" else pooled[name].item() for name in names}


# Scores to rank


def ranked(aurocs, positives, negatives, visits=1, labels=1, lookalikes=0.0):
    """Normal scores of one model for each AUROC, as (models, samples, labels), with their targets.

    The models' noise has a correlation of 0.7. So has that of a patient's visits, of which there
    are so many for each of the positives and negatives. A share of the positives may be
    `lookalikes`, which score as negatives do.
    """
    shifts = np.sqrt(2) * norm.ppf((np.array(aurocs) - lookalikes / 2) / (1 - lookalikes))

    def draw(rng, times=1):
        sick = np.tile(np.arange(positives + negatives) < positives, times)
        target = rng.permuted(np.tile(sick[:, None], labels), axis=0)

        def noise(models):
            own = rng.standard_normal((models, len(sick), visits, labels))
            return 0.7**0.5 * rng.standard_normal(own[:, :, :1].shape) + 0.3**0.5 * own

        apparent = (target & (rng.random(target.shape) >= lookalikes))[:, None]
        scores = 0.7**0.5 * noise(1) + 0.3**0.5 * noise(len(shifts))
        scores += shifts[:, None, None, None] * apparent
        patient = np.repeat(np.arange(len(sick)), visits)
        return scores.reshape(len(shifts), -1, labels), target[patient], patient

    return draw


def true_areas(draw):
    """Each model's areas on the raw scores of very many samples."""
    models, target, _ = draw(np.random.default_rng(1), 1000)
    areas = {"auroc": roc_auc_score, "average_precision": average_precision_score}
    return [
        {name: area(target[:, 0], scores[:, 0]) for name, area in areas.items()}
        for scores in models
    ]


def curves_of(scores, target, group=None, scale=1):
    """The scores are counted as logits, times `scale`. Few bins keep a trial quick."""
    options = {"bins": 512, "from_logits": True}
    if group is not None:
        options["num_groups"] = int(group.max()) + 1
    if target.shape[1] == 1:
        metric = PerClassCurves(task="binary", **options)
        scores, target = scores[:, 0], target[:, 0]
    else:
        metric = PerClassCurves(target.shape[1], task="multilabel", **options)
    metric.update(scores * scale, target, group=group)
    return metric.compute()


def paired_delong(scores, target):
    """The p-value of DeLong's test on the raw scores of two models, shaped (2, samples)."""
    ranks, parts = rankdata(scores, axis=1), []
    for own in (target, ~target):
        others_below = (ranks[:, own] - rankdata(scores[:, own], axis=1)) / (~own).sum()
        parts.append(others_below[0] - others_below[1])
    error = np.sqrt(sum(part.var(ddof=1) / len(part) for part in parts))
    return 2 * norm.sf(abs(parts[0].mean()) / error) if error else 1.0
