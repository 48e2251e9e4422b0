"""Curves against the raw scores that they were counted from."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from tests.support.curve_problems import curve_problem
from tests.support.helpers import FLOATS, INF, NAN, array, close, counted_by_torch, counts_of
from tests.support.memory import peak_bytes
from tests.support.problems import EVERYTHING
from torch_perclass import Curves, InvalidInputError, PerClassCurves, PerClassMetrics, reference
from torch_perclass._counting import host
from torch_perclass._kinds import curves as curves_kind
from torch_perclass._schema.layout import TALLIES
from torch_perclass._schema.options import logit

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")
SEEDS = st.integers(0, 10**6)
THRESHOLDED = ("binary", "multilabel")


@settings(max_examples=300)
@given(SEEDS)
def test_the_exact_value_lies_within_the_bounds(device, seed):
    problem = curve_problem(seed)
    curves, columns = problem.scores(device), problem.columns()
    support = np.array([(w * own).sum() for _, own, w in columns])
    close(curves.support.reshape(-1), support)
    for name in ("auroc", "average_precision"):
        measure = getattr(reference, name)
        exact = np.array([measure(s, own, sample_weight=w) for s, own, w in columns])
        s, own, w = map(np.concatenate, zip(*columns, strict=True))
        expected = {name: exact, f"micro/{name}": measure(s, own, sample_weight=w)}
        if (defined := ~np.isnan(exact)).any():
            expected[f"macro/{name}"] = exact[defined].mean()
            expected[f"weighted/{name}"] = np.average(exact[defined], weights=support[defined])
        for key, value in expected.items():
            low, high = (array(bound) for bound in curves.bounds(key))
            assert (np.isnan(low) == np.isnan(value)).all()
            slack = 1e-6 if low.dtype == np.float32 else 1e-15  # the reference rounds too
            for inside in (value, array(curves[key])):
                assert not ((inside < low - slack) | (inside > high + slack)).any(), key


@settings(max_examples=100)
@given(SEEDS)
def test_the_reference_equals_scikit_learn(seed):
    for scores, own, weight in curve_problem(seed).columns():
        scores, weighted = scores.clip(-1e30, 1e30), {"sample_weight": weight}
        if (weight * own).any() and (weight * (own == 0)).any():
            close(
                reference.auroc(scores, own, **weighted), sk.roc_auc_score(own, scores, **weighted)
            )
            expected = sk.average_precision_score(own, scores, **weighted)
            close(reference.average_precision(scores, own, **weighted), expected)


@settings(max_examples=120)
@given(SEEDS, st.lists(st.integers(0, 40), max_size=3), st.sampled_from([1, 10, 100]))
def test_no_cut_order_or_path_changes_a_count(device, seed, cuts, block):
    problem = curve_problem(seed)
    whole, order = problem.scores(device), np.random.default_rng(seed).permutation(len(problem))
    running, batch = problem.metric(device), problem.rows(EVERYTHING, device)
    results = [counted_by_torch(running, **batch)]
    parts = [running(**problem.rows(rows, device)) for rows in np.split(order, sorted(cuts))]
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CPU_SCORE_CHUNK", "SCORE_CHUNK"):
            patch.setattr(curves_kind, name, block)
        results += [problem.scores(device), running.compute()]
    for result in (*results, sum(parts[1:], parts[0]), Curves.from_json(whole.to_json())):
        assert torch.allclose(counts_of(result).cpu(), counts_of(whole).cpu(), 1e-12, 0)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@settings(max_examples=40)
@given(SEEDS)
def test_each_threshold_gives_the_same_counts_in_the_other_metric(device64, dtype, seed):
    problem, rng = curve_problem(seed, tasks=THRESHOLDED, dtype=dtype), np.random.default_rng(seed)
    curves, options = problem.scores(device64), problem.options
    points = [curves.at(**{name: rng.random()}) for name in ("recall", "specificity", "precision")]
    points += [curves.at(recall=1), curves.at(specificity=1), curves.best(), curves.best("gmean")]
    points += [curves.at(threshold=t) for t in (0, rng.random(), 1 - 1e-7, 1 - 2e-8, 1e-20, 1)]
    for point in points:
        found = torch.stack([point.tp, point.fp], -1).reshape(-1, 2)
        cutoffs = point.cutoff.reshape(-1).tolist()
        for (scores, own, weight), cutoff, counts in zip(
            problem.columns(), cutoffs, found, strict=True
        ):
            above = weight * (scores > cutoff)
            close(counts, [NAN] * 2 if np.isnan(cutoff) else [above @ own, above @ (own == 0)])
        if "score_range" not in options:
            shared = {k: v for k, v in options.items() if k != "bins"}
            threshold, known = point.threshold.nan_to_num(0.5), ~point.threshold.isnan().reshape(-1)
            metric = PerClassMetrics(
                problem.classes, threshold=threshold, device=device64, **shared
            )
            scores = metric(**problem.arguments)
            close(torch.stack([scores.tp, scores.fp], -1)[-len(found) :][known], found[known])


@settings(max_examples=80)
@given(SEEDS, st.sampled_from([0.3, 0.5, 0.8, 1]))
def test_points_are_the_best_on_scikit_learns_curve(device, seed, target):
    rng = np.random.default_rng(seed)
    scores, own = rng.integers(1, 12, (30, 3)) / 16, rng.random((30, 3)) < 0.4
    own[:2] = [[True], [False]]
    curves = PerClassCurves(3, task="multilabel", device=device)(scores, own)
    for c in range(3):
        fpr, tpr, _ = sk.roc_curve(own[:, c], scores[:, c], drop_intermediate=False)
        close(torch.stack(curves.roc(c)[:2]), [fpr, tpr])
        precision, recall, _ = sk.precision_recall_curve(own[:, c], scores[:, c])
        precision, recall = precision[-2::-1], recall[-2::-1]
        close(torch.stack(curves.precision_recall(c)[:2]), [precision, recall])
        for threshold, expected in zip(curves.roc(c)[2].tolist(), tpr, strict=True):
            close((scores[own[:, c], c] > threshold).mean(), expected)

        close(curves.at(recall=target).specificity[c], 1 - fpr[tpr >= target].min())
        close(curves.at(specificity=target).recall[c], tpr[1 - fpr >= target - 1e-12].max())
        close(curves.at(precision=target).recall[c], max(recall[precision >= target], default=NAN))
        with np.errstate(invalid="ignore"):
            close(curves.best().f1[c], np.nanmax(2 * precision * recall / (precision + recall)))
        close(curves.best("informedness").informedness[c], (tpr - fpr).max())
        close(curves.best("fnr").fpr[c], fpr[tpr == 1].min())


@settings(max_examples=30)
@given(SEEDS)
def test_delongs_interval_agrees_with_the_raw_scores(device, seed):
    rng = np.random.default_rng(seed)
    own = rng.random(600) < rng.uniform(0.1, 0.9)
    logits = rng.normal(size=600) + own * rng.uniform(0, 2)
    wins = np.sign(np.subtract.outer(logits[own], logits[~own])) / 2 + 0.5
    error = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    curves = PerClassCurves(task="binary", from_logits=True, device=device)(logits, own)
    low, high = curves.interval("auroc", 0.9, method="delong")
    close((high - low) / 2, 1.6448536 * error, 0.005 * error)
    close((high + low) / 2, wins.mean(), 5e-4)


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("bins", [256, 8192, 2**20])
def test_the_bits_of_a_float_give_the_bin_that_a_search_gives(from_logits, bins):
    made = PerClassCurves(task="binary", from_logits=from_logits, bins=bins)._state.kind.bins
    edges = np.append(made.edges, [-0.0, 1e-45, -1e-45, 1.001, -0.001, 3e38]).astype(np.float32)
    scores = np.concatenate([edges, *(np.nextafter(edges, np.float32(end)) for end in (-INF, INF))])
    expected = np.searchsorted(made.edges[:-1], scores)
    assert np.array_equal(host.bins.find(made, scores), expected)
    assert np.array_equal(
        torch.bucketize(torch.tensor(scores), made.boundaries[torch.float32]), expected
    )
    assert set(host.bins.find(made, np.float32([NAN, -NAN]))) <= set(range(len(made)))
    assert 0 <= len(made) - bins <= 5
    if from_logits:
        known = ~np.isnan(made.thresholds)
        assert list(map(logit, made.thresholds[known].tolist())) == made.edges[known].tolist()


@pytest.mark.parametrize("by_torch", [False, True])
@pytest.mark.parametrize("from_logits", [False, True])
def test_segmentation_takes_the_memory_of_a_block(by_torch, from_logits):
    metric, peaks = PerClassCurves(19, from_logits=from_logits, bins=256), []
    update = partial(counted_by_torch, metric) if by_torch else metric.update
    for side in (128, 384):
        preds, target = torch.rand(2, 19, side, side), torch.randint(19, (2, side, side))
        peaks.append(peak_bytes(partial(update, preds, target), preds.device))
    assert peaks[1] < min(1.5 * peaks[0], preds.nbytes / 3)


def test_a_fault_in_a_late_block_leaves_the_counts_as_they_were():
    preds, target = torch.rand(3, 4, 200, 200), torch.randint(4, (3, 200, 200))
    preds[2, 1, 199, 7], target[1, 0, 0] = NAN, 9
    metric = PerClassCurves(4)
    with pytest.raises(
        InvalidInputError, match=r"2 invalid(.|\n)*\[1, 0, 0\]: 9(.|\n)*\[2, 199, 7\]"
    ):
        metric.update(preds, target)
    assert not counts_of(metric.compute()).any()
    curves = PerClassCurves(4, on_invalid="skip")(preds, target)
    assert (curves.num_invalid, curves.num_samples, curves.support.sum()) == (2, 119_998, 119_998)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("by_pixel", [False, True])
def test_each_group_of_a_large_batch_has_its_own_scores(device, task, by_pixel):
    rng = np.random.default_rng(0)
    preds = rng.random((3, 200, 400) if task == "binary" else (3, 2, 200, 200), np.float32)
    target = rng.integers(2, size=(3, 200, 200) if task == "multiclass" else preds.shape)
    group = np.array([2, 0, 2]).reshape(3, 1).repeat(200, 1)
    group[:, 150:] = 1 if by_pixel else group[:, :1]
    metric = PerClassCurves(2, task=task, num_groups=3, bins=256, device=device)
    metric.update(preds, target, group=group if by_pixel else group[:, 0])
    each = counts_of(metric.compute())[:-TALLIES].view(3, -1)
    for index in range(3):
        mask = (
            np.expand_dims(group == index, 1).repeat(2, 1)
            if task == "multilabel"
            else group == index
        )
        alone = PerClassCurves(2, task=task, bins=256)(preds, target, mask=mask)
        close(each[index], counts_of(alone)[:-TALLIES])


def test_ratings_are_counted_with_a_score_range(device):
    ratings, target = np.random.default_rng(0).integers(1, 6, (2, 200))
    metric = PerClassCurves(task="binary", score_range=(1, 5), device=device)
    for dtype in (torch.uint8, torch.int64):
        curves = metric(torch.tensor(ratings, dtype=dtype), ratings + target > 6)
        close(curves.auroc, sk.roc_auc_score(ratings + target > 6, ratings))
    with pytest.raises(TypeError, match="ratings, pass their score_range"):
        PerClassCurves(task="binary").update(ratings, target > 3)


def test_too_many_groups_are_refused_with_the_number_that_fits():
    with pytest.raises(ValueError, match="10 classes in 4,000 groups.*up to 3,276 fit"):
        PerClassCurves(10, num_groups=4000)
    assert PerClassCurves(10, num_groups=3276, device="meta").device.type == "meta"
    with pytest.raises(ValueError, match="limit is 8 GiB.*fewer groups"):
        PerClassCurves(10, num_groups=10**6, bins=256)
