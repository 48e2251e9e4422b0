"""Random problems with all options together, against the reference and scikit-learn."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from tests.support.helpers import NAN, array, close, counts_of
from tests.support.problems import EVERYTHING, problems
from torch_perclass import PerClassMetrics, Scores, reference

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")


def by_name(scores, name):
    average, _, score = name.rpartition("/")
    if score == "fbeta":
        return (getattr(scores, average) if average else scores).fbeta(2)
    if score.endswith("_kappa"):
        return scores.weighted_kappa(score.removesuffix("_kappa"))
    if score == "f0.5":  # it can be no attribute
        return scores[name]
    return getattr(getattr(scores, average) if average else scores, score)


def assert_as_reference(scores, matrix, options, classes=None):
    rules = {name: options.get(name) for name in ("zero_division", "ignore_index")}
    kept = options.get("keep_matrix") is not False
    if kept and classes is None:
        close(scores.matrix, matrix)
    for name, expected in reference.scores(matrix, classes=classes, beta=2, **rules).items():
        if kept or not name.endswith("_kappa"):
            close(by_name(scores, name), expected, 1e-9, name)
    without_negatives = reference.scores(matrix, classes=classes)["tn"] == 0
    assert (array(scores.tn) == 0).tolist() == without_negatives.tolist()


@settings(max_examples=250)
@given(problems())
def test_every_score_equals_the_reference(device, problem):
    scores = problem.scores(device)
    matrix, options = problem.matrix(), problem.options
    assert_as_reference(scores, matrix, options)
    classes = [problem.classes - 1, 0]
    assert_as_reference(scores.select(classes), matrix, options, classes)
    if options["task"] == "multilabel":
        arguments = problem.for_reference("task", "group", "num_groups")
        close(scores.accuracy, reference.exact_match(**arguments))
    if "num_groups" in options:
        each = reference.confusion_matrix(num_classes=problem.classes, **problem.for_reference())
        for group, expected in zip(scores.groups, each, strict=True):
            assert_as_reference(group, expected, options)
        for name in ("recall", "tn", "macro/f1", "weighted/npv", "micro/fpr", "accuracy"):
            close(scores.by_group(name), torch.stack([group[name] for group in scores.groups]))


def decided_labels(problem):
    """Flat (target, prediction, weight), decided by the reference with a group for each sample."""
    arguments = problem.for_reference("group", "num_groups")
    shape = list(arguments["preds"].shape)
    if "class_dim" in arguments:
        del shape[arguments["class_dim"]]
    rows = np.arange(np.prod(shape)).reshape(shape)
    each = reference.confusion_matrix(
        num_classes=problem.classes, group=rows, num_groups=rows.size, **arguments
    )
    if problem.options["task"] == "multilabel":
        return each[:, :, 1].any(-1), each[..., 1].any(-1), each[:, 0].sum((1, 2))
    return *each.nonzero()[1:], each[each.nonzero()]


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=120)
@given(problems())
def test_scores_equal_scikit_learns(device, problem):
    scores = problem.scores(device)
    options, everyone = problem.options, list(range(problem.classes))
    multilabel = options["task"] == "multilabel"
    if multilabel and ("ignore_index" in options or "mask" in problem.arguments):
        return  # scikit-learn cannot drop single entries
    true, predicted, weight = decided_labels(problem)
    if not len(true):
        return
    pair, weighted = (true, predicted), {"sample_weight": weight}
    tables = sk.multilabel_confusion_matrix(*pair, labels=everyone, **weighted)
    close(torch.stack([scores.tn, scores.fp, scores.fn, scores.tp], 1), tables.reshape(-1, 4))
    close(scores.accuracy, sk.accuracy_score(*pair, **weighted))

    fill = options["zero_division"]
    if not multilabel:
        present = sorted({*true, *predicted} - {options.get("ignore_index")})
    elif fill is None:
        present = np.flatnonzero((true | predicted).any(0)).tolist() or everyone
    else:
        present = everyone
    for average in (None, "macro", "micro", "weighted"):
        rules = {
            "average": average,
            "labels": present if average else everyone,
            "zero_division": (0 if average else NAN) if fill is None else fill,
        }
        ours = getattr(scores, average) if average else scores
        *expected, support = sk.precision_recall_fscore_support(*pair, beta=2, **rules, **weighted)
        if fill is None and not average:  # a class that has samples and is never predicted
            expected[0][np.isnan(expected[0]) & (support > 0)] = 0
        close(torch.stack([ours.precision, ours.recall, ours.fbeta(2)]), expected)
        close(ours.f1, sk.f1_score(*pair, **rules, **weighted))
        if rules["zero_division"] in (0, 1):
            close(ours.iou, sk.jaccard_score(*pair, **rules, **weighted))
    if not multilabel:
        close(scores.balanced_accuracy, sk.balanced_accuracy_score(*pair, **weighted))
        close(scores.mcc, sk.matthews_corrcoef(*pair, **weighted), 1e-7)
        close(scores.kappa, sk.cohen_kappa_score(*pair, labels=everyone, **weighted))
    if not multilabel and options["keep_matrix"] is not False:
        for cost in ("linear", "quadratic"):
            expected = sk.cohen_kappa_score(*pair, labels=everyone, weights=cost, **weighted)
            close(scores.weighted_kappa(cost), expected)
        for over in ("true", "pred", "all") if fill in (None, 0) else ():
            expected = sk.confusion_matrix(*pair, labels=everyone, normalize=over, **weighted)
            close(scores.normalized(over).nan_to_num(0), expected)


@settings(max_examples=200)
@given(problems(), st.lists(st.integers(0, 13), max_size=3))
def test_no_cut_of_the_batches_changes_a_count(device, problem, cuts):
    whole, edges = problem.scores(device), [0, *sorted(cuts), None]
    batches = [problem.rows(rows, device) for rows in map(slice, edges, edges[1:])]
    running, merged = problem.metric(device), problem.metric(device)
    parts = [running(**batch) for batch in batches]
    for part in parts:
        merged.merge_state(part)
    for result in (running.compute(), merged.compute(), sum(parts[1:], parts[0])):
        close(counts_of(result), counts_of(whole))


def test_top_k_of_a_large_batch_equals_a_stable_sort(device):
    generator = torch.Generator().manual_seed(0)
    preds = torch.randint(4, (3, 21, 30_000), generator=generator).float()
    target = torch.randint(21, (3, 30_000), generator=generator)
    order = np.argsort(-preds.numpy(), axis=1, kind="stable")
    decided = np.where((order[:, :5] == target[:, None].numpy()).any(1), target, order[:, 0])
    scores = PerClassMetrics(21, top_k=5, device=device)(preds, target)
    close(scores.matrix, sk.confusion_matrix(target.ravel(), decided.ravel()))


@given(problems())
def test_json_keeps_every_result(device, problem):
    scores = problem.scores(device)
    for original in (scores, scores.select([1, 0])):
        assert Scores.from_json(original.to_json()) == original
        compact = Scores.from_json(original.to_json(compact=True))
        close(compact.tn, original.tn)
        assert (compact.num_samples, compact) == (original.num_samples.cpu(), original)
    assert (
        problem.metric(device).merge_state(Scores.from_json(scores.to_json())).compute() == scores
    )


@given(problems() | problems(3000))
def test_update_leaves_its_inputs_alone(device, problem):
    arguments = problem.rows(EVERYTHING, device)
    before = {name: array(value).copy() for name, value in arguments.items()}
    problem.metric(device).update(**arguments)
    for name, value in arguments.items():
        np.testing.assert_array_equal(array(value), before[name])
