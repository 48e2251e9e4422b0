import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from tests.support import trial_data
from tests.support.helpers import NAN, array, close, count
from torch_perclass import Scores, evaluate, reference
from torch_perclass._scoring.formulas import SCORES, Score
from torch_perclass._scoring.names import Catalogue

MATRIX = np.array([[50, 8, 2], [5, 30, 9], [1, 12, 83]])


@pytest.fixture
def scores(device):
    return Scores.from_matrix(MATRIX).to(device)


@pytest.mark.parametrize(
    ("hits", "total", "expected"),
    [
        (81, 263, [0.2553, 0.3662]),
        (15, 148, [0.0624, 0.1605]),
        (0, 20, [0, 0.1611]),
        (1, 29, [0.0061, 0.1718]),
        (3, 3, [0.4385, 1]),
    ],
)
def test_published_wilson_intervals(device, hits, total, expected):
    low, high = Scores.from_matrix([[hits, total - hits], [0, 0]]).to(device).interval("recall")
    close(torch.stack([low, high]), [[expected[0], NAN], [expected[1], NAN]], 5e-5)
    assert low.device == device


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_wilson_equals_statsmodels(scores, level):
    tp, fp, fn, tn = (reference.scores(MATRIX)[name] for name in ("tp", "fp", "fn", "tn"))
    for name, (hits, misses) in {
        "precision": (tp, fp),
        "sensitivity": (tp, fn),
        "specificity": (tn, fp),
        "npv": (tn, fn),
        "fpr": (fp, tn),
        "fnr": (fn, tp),
        "accuracy": (tp.sum(), fn.sum()),
        "iou": (tp, fp + fn),
    }.items():
        expected = np.array(proportion_confint(hits, hits + misses, 1 - level, "wilson"))
        close(torch.stack(scores.interval(name, level)), expected)
    close(
        torch.stack(scores.select([2, 0]).interval("f1", level)),
        (2 * expected / (1 + expected))[:, [2, 0]],
    )


def test_the_jackknife_agrees_with_resampling_the_samples(scores):
    cells = np.repeat(np.arange(9), MATRIX.ravel())
    for name, statistic in {
        "macro/f1": lambda c: metrics.f1_score(c // 3, c % 3, average="macro"),
        "mcc": lambda c: metrics.matthews_corrcoef(c // 3, c % 3),
        "gmean": lambda c: reference.scores(np.bincount(c, minlength=9).reshape(3, 3))["gmean"][0],
    }.items():
        found = stats.bootstrap(
            [cells], statistic, n_resamples=400, method="percentile", random_state=0
        )
        ours = [bound.reshape(-1)[0].item() for bound in scores.interval(name)]
        close(ours, list(found.confidence_interval), 0.02, name)


def test_a_single_sample_rules_out_little():
    close(
        torch.stack(Scores.from_matrix([[1, 0], [1, 0]]).interval("recall")), [[0.05, 0], [1, 0.95]]
    )


@pytest.mark.parametrize("resample", ["samples", "groups"])
def test_an_average_allows_for_a_class_that_is_missing_by_chance(resample):
    target = np.arange(3000) % 3
    preds = np.where(np.arange(3000) % 10 == 0, 3, target)
    scores = evaluate(preds=preds, target=target, group=np.arange(3000) // 7)
    close(scores.macro.recall, 0.9 * 3 / 4)
    assert scores.interval("macro/recall", resample=resample)[1] > 0.9


@pytest.mark.parametrize("resample", ["samples", "groups"])
def test_an_ignored_class_does_not_hide_one_that_is_missing_by_chance(resample):
    row = np.arange(3000)
    target = 1 + row % 3
    preds = np.select([row % 20 == 0, row % 20 == 1], [0, 4], target)
    scores = evaluate(preds=preds, target=target, group=row // 7, num_classes=5, ignore_index=0)
    close(scores.macro.recall, 0.9 * 3 / 4)
    assert scores.interval("macro/recall", resample=resample)[1] > 0.9


@pytest.mark.parametrize("resample", ["samples", "groups"])
def test_an_average_of_many_small_classes_allows_for_its_bias(resample):
    shares = trial_data.population(300, 0.6)
    truth, held = Scores.from_matrix(shares).macro.f1, 0
    for seed in range(8):
        matrices = trial_data.dealt(shares, 900, 9)(np.random.default_rng(seed))
        scores = trial_data.scores_of(matrices)
        scores = scores if resample == "groups" else Scores.from_matrix(matrices.sum(0))
        low, high = scores.interval("macro/f1", resample=resample)
        held += low < truth < high
    assert held >= 7


def test_an_interval_never_varies_and_leaves_global_generators_alone():
    scores = Scores.from_matrix(np.arange(1, 901).reshape(30, 30) % 7 + 50 * np.eye(30))
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    assert scores.interval("macro/f1") == scores.interval("macro/f1")
    assert torch.equal(torch.get_rng_state(), before[0])
    assert (np.random.get_state()[1] == before[1]).all()


def test_a_flawless_small_result_is_not_certain(device):
    flawless = count(device, [0, 1] * 5, [0, 1] * 5, 3)
    for name in ("macro/f1", "mcc", "gmean"):
        low, high = (bound.reshape(-1)[0] for bound in flawless.interval(name))
        assert low < 0.85
        assert high == 1
    assert flawless.interval("lr_positive")[1][0].isinf()
    assert flawless.interval("gmean")[0][2].isnan()


@pytest.mark.parametrize("name", ["recall", "accuracy", "gmean", "macro/f1", "mcc"])
def test_no_samples_give_no_bounds(device, name):
    assert torch.stack(count(device, [], [], 2).interval(name)).isnan().all()


@pytest.mark.parametrize("task", ["binary", "multilabel"])
@pytest.mark.parametrize("weighted", [False, True])
def test_resampling_groups_sees_that_their_samples_go_together(device64, task, weighted):
    # Half of the images are all right and half all wrong: 40 samples, not thousands.
    target = torch.ones(40, 2 if task == "multilabel" else 1, 50, dtype=torch.long)
    preds = target * (torch.arange(40) % 2)[:, None, None]
    weight = torch.full((40,), 0.3) if weighted else None
    scores = count(
        device64, preds, target, 2, task=task, group=range(40), num_groups=50, weight=weight
    )
    expected = proportion_confint(20, 40, method="wilson")
    for name in ("recall", "weighted/recall", "accuracy"):
        bounds = [array(bound).ravel()[-1] for bound in scores.interval(name, resample="groups")]
        close(bounds, expected, 0.03, name)


def test_no_interval_where_it_would_not_be_honest(scores, device64):
    weighted = count(device64, [0], [0], 2, weight=[2])
    labels = count(device64, [[1, 0]], [[1, 1]], 2, task="multilabel", group=[0], num_groups=3)
    for call, says in (
        (lambda: weighted.interval("recall"), "weights"),
        (lambda: weighted.report(intervals=True), "weights"),
        (lambda: labels.interval("macro/f1", resample="samples"), "which labels go together"),
        (lambda: scores.interval("f1", resample="groups"), "num_groups"),
        (lambda: scores.interval("tp"), "is a count"),
        (lambda: scores.interval("f1", 95), "between 0 and 1"),
    ):
        with pytest.raises(ValueError, match=says):
            call()
    assert "Averages have no intervals" in labels.report(intervals=True, resample="samples")


def test_a_new_signed_score_needs_only_its_record(monkeypatch):
    def markedness(c):
        return c.tp / (c.tp + c.fp) - c.fn / (c.fn + c.tn)

    score = Score(
        "markedness", formula=lambda c: markedness(c.map(torch.Tensor.double)), range=(-1, 1)
    )
    monkeypatch.setattr(Scores, "_catalogue", Catalogue([*SCORES, score]))
    scores = Scores.from_matrix([[10, 40], [40, 10]])
    low, high = scores.interval("macro/markedness")
    assert -0.8 < low < -0.6 < high < -0.4
    assert "-0.600 [" in scores.report("markedness", intervals=True)


def test_a_label_known_for_few_rows_is_drawn_at_its_own_size(device):
    target, preds = np.ones((2, 10_000, 2), int)
    target[:, 1] = [1] * 10 + [0] * 10 + [-1] * 9980
    preds[:20, 1] = [1] * 8 + [0] * 2 + [1] * 2 + [0] * 8
    scores = count(device, preds, target, 2, task="multilabel", ignore_index=-1)
    close([bound[1].item() for bound in scores.interval("gmean")], [0.56, 0.95], 0.04)
