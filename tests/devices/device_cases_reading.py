"""Every way of reading a result on an accelerator: the same as on the CPU, after one copy.

Each reader is an expression in `x`, the result, and `old`, that of another model.
"""

import importlib.util
import pickle

import numpy as np
import torch

import torch_perclass
from tests.support.helpers import close, counts_of
from torch_perclass import Curves, PerClassCurves, PerClassMetrics, PerClassSamples, Scores

PER_CLASS = """precision ppv recall sensitivity specificity npv fpr fnr f1 f2 dice iou jaccard
binary_accuracy youden informedness gmean lr_positive lr_negative""".split()
COUNTS = ["tp", "fp", "fn", "tn", "support"]
TALLIES = ["x.num_ignored", "x.num_invalid"]
OF_A_GATE = ["verdict", "failed", "undecided", "report()", "to_rows()", "to_csv()"]
OF_A_BOARD = [
    ".contenders",
    ".__iter__().__next__()",
    ".beaten_by(1)",
    "[1, 2].report()",
    ".report()",
    ".to_rows()",
    ".to_csv()",
]

# Tensors on the result's device, which cost no wait.
SCORES = {
    Scores: [
        *(f"x.{name}" for name in [*PER_CLASS, *COUNTS, "accuracy", "balanced_accuracy"]),
        *TALLIES,
        *("x.mcc", "x.kappa", "x.weighted_kappa('linear')", "x.fbeta(2)", "x['recall/b']"),
        *(f"x.macro.{name}" for name in [*PER_CLASS, "fbeta(2)"]),
        *("x.macro['f1']", "x.micro.recall", "x.weighted.iou", "x.exclude(0).macro.f1"),
        *("x.matrix", "x.normalized()", "x.select([2, 0]).matrix", "x.by_group('macro/f1')"),
        *("x.groups[1].recall", "(x + old).recall", "x['worst/recall']", "x.by_group('worst/f1')"),
    ],
    Curves: [
        *TALLIES,
        *("x.auroc", "x.average_precision", "x.support", "x.brier", "x.calibration_error()"),
        *("x.macro.auroc", "x.micro.auroc", "x.weighted.average_precision"),
        *("x.exclude(0).macro.auroc", "x.select([2, 0]).auroc", "(x + old).auroc"),
        *("x['worst/auroc']", "x['auroc/b']", "x.macro['auroc']"),
    ],
}
# Plain values, which are equal to the last bit on every device, and cost one wait.
PLAIN = {
    Scores: [
        *("str(x)", "repr(x)", "x._repr_html_()", "x.report(intervals=True)", "repr(x.macro)"),
        *("x.report(by_group=True)", "x.report(intervals=True, resample='groups')"),
        *("x.to_dict(by_group=True)", "x.to_rows(intervals=True, by_group=True)", "x.worst()"),
        *("x.most_confused()", "x.to_json()", "x.to_json(compact=True)", "x.class_names"),
        *("x.group_names", "x.to('cpu').recall.tolist()", "x.report(baseline=old)"),
        *("str(x.compare(old))", "x.compare(old).report('f1')", "x.compare(old).to_rows()"),
        *("x.compare(old).regressed()", "x.compare(old).improved()", "x == old"),
        *("x.compare(old).class_names", "x.compare(old).select([0, 1]).exclude(0).to_rows()"),
        *("x.to_csv()", "x.compare(old).to_csv()", "x.compare(old) == x.compare(old)"),
        *("x.hardest()", "x.gate(at_least=0.5).report()"),
        *(f"leaderboard({{1: x, 2: old}}){part}" for part in OF_A_BOARD),
        *(f"x.compare(old).gate(tolerance=0.02).{part}" for part in OF_A_GATE),
    ],
    Curves: [
        *("str(x)", "repr(x)", "x.report(intervals=True)", "x.to_dict()", "x.to_json()"),
        *("x.to_rows(intervals=True)", "x.worst()", "x.class_names", "str(x.best())"),
        *("x.at(recall=0.8).report(intervals=True)", "x.at(threshold=0.3).to_rows()"),
        *("x.best().class_names", "x.best().group_names", "x == old"),
        *("x.to_csv()", "x.best().to_csv()", "x.gate(at_least=0.5).report()"),
    ],
}
# Worked out on the CPU, and then sent to the result's device.
SENT_BACK = {
    Scores: [
        *("x.num_samples", "x.interval('recall')", "x.interval('macro/f1', resample='groups')"),
        *("x.ppv_at_prevalence(0.1)", "x.npv_at_prevalence([0.1, 0.2, 0.3])"),
        *("x.macro.ppv_at_prevalence(0.1)", "x.macro.npv_at_prevalence(0.1)"),
        *("x.merge_classes({'ab': [0, 1]}).recall", "x.compare(old).change('f1')"),
        *("x.compare(old).interval('f1')", "x.compare(old).p_value('f1')"),
        "pickle.loads(pickle.dumps(x)).recall",
    ],
    Curves: [
        *("x.num_samples", "x.bounds('auroc')", "x.interval('auroc')", "x.roc(0)"),
        *("x.precision_recall(1)", "x.best().interval('recall')", "x.best().fbeta(2)"),
        *(f"x.best().{name}" for name in ["threshold", "cutoff", *PER_CLASS, *COUNTS]),
        *("x.best()['f1']", "x.best().ppv_at_prevalence(0.1)", "x.best().npv_at_prevalence(0.1)"),
        "pickle.loads(pickle.dumps(x)).auroc",
    ],
}
PLOTS = {
    Scores: ["x.plot()", "x.plot_matrix()", "x.compare(old).plot()", "plot_history([old, x])"],
    Curves: [
        *("x.plot_roc()", "x.plot_precision_recall()", "x.plot_calibration()"),
        "leaderboard({1: x, 2: old}).plot()",
    ],
}


def results(kind, device):
    """Of two models, as `compute` gives them: not yet read."""
    generator = torch.Generator().manual_seed(0)
    target, found = torch.arange(240) % 3, []
    for skill in (1, 2.5):
        logits = torch.randn(240, 3, generator=generator) + skill * torch.eye(3)[target]
        accumulator = PerClassMetrics if kind is Scores else PerClassCurves
        options = {"class_names": list("abc"), "num_groups": 12, "ignore_index": -1}
        metric = accumulator(device=device, **options, **{"bins": 256} if kind is Curves else {})
        metric.update(logits.softmax(1), target, group=torch.arange(240) // 20)
        found.append(metric.compute())
    return found


def read_both(gpu, readers):
    """Each reader with its value on the accelerator and on the CPU, and the waits that it cost."""
    for kind, expressions in readers.items():
        on_cpu = results(kind, "cpu")
        for expression in expressions:
            names = vars(torch_perclass) | {"pickle": pickle}
            x, old = (result.to(gpu.device) for result in on_cpu)
            with gpu.watch() as watch:
                value = eval(expression, names | {"x": x, "old": old})
            expected = eval(expression, names | dict(zip(("x", "old"), on_cpu, strict=True)))
            yield expression, value, expected, watch.waits


def drawn(figure):
    ax = figure.axes[0]
    arrays = [line.get_xydata() for line in ax.lines] + [x.get_array() for x in ax.images]
    return np.concatenate([np.ravel(array) for array in arrays])


def copies(expression):
    """One for each result that is read."""
    return 2 if "old" in expression else 1


def compute_waits_once(gpu):
    metric = PerClassMetrics(3, device=gpu.device)
    metric.update([0, 1], [0, 2])
    with gpu.watch() as watch:
        scores = metric.compute()
    assert len(watch.waits) == 1
    assert scores.tp.device == gpu.device
    for kind in (Scores, Curves):
        assert results(kind, gpu.device) == results(kind, "cpu")


def scores_stay_on_the_device_and_cost_no_wait(gpu):
    for expression, value, expected, waits in read_both(gpu, SCORES):
        assert (value.device, waits) == (gpu.device, []), expression
        close(value, expected, name=expression)


def plain_values_are_those_of_the_cpu_after_one_copy(gpu):
    for expression, value, expected, waits in read_both(gpu, PLAIN):
        assert repr(value) == repr(expected), expression
        assert len(waits) <= copies(expression), (expression, waits)


def what_is_worked_out_on_the_cpu_comes_back(gpu):
    for expression, value, expected, waits in read_both(gpu, SENT_BACK):
        both = (value, expected) if isinstance(value, tuple) else ((value,), (expected,))
        for part, expected_part in zip(*both, strict=True):
            assert part.device == gpu.device, expression
            close(part, expected_part, name=expression)
        assert len(waits) <= copies(expression) + len(both[0]), (expression, waits)


def plots_draw_what_they_draw_on_the_cpu(gpu):
    gpu.needs(importlib.util.find_spec("matplotlib"), "matplotlib")
    for expression, figure, expected, waits in read_both(gpu, PLOTS):
        close(drawn(figure), drawn(expected), 0, expression)
        assert len(waits) <= copies(expression), (expression, waits)


def counts_past_float32_stay_exact(gpu):
    many = 2**24 + 1
    scores = Scores.from_matrix(gpu.tensor([[many, 0], [1, 1]]))
    assert scores.tp.device == gpu.device
    assert scores.to_dict("support")["support/0"] == scores.to_rows()[0]["support"] == many

    metric = PerClassCurves(task="binary", bins=256, device=gpu.device)
    doubled = once = metric([0.25, 0.75], [0, 1])
    for _ in range(24):
        doubled = doubled + doubled
    assert (doubled + once).best().tp.item() == many


def weighted_results_stay_where_float64_is(gpu):
    home = gpu.device if gpu.has_float64 else torch.device("cpu")
    scores = Scores.from_matrix(gpu.tensor([[1.5, 0.5], [0, 2]], torch.float32))
    for result in (scores, scores.to("cpu").to(gpu.device)):
        assert (result.recall.device, result.recall.tolist()) == (home, [0.75, 1])


def a_cutoff_parts_the_scores_as_its_point_does(gpu):
    generator = torch.Generator().manual_seed(0)
    target = torch.arange(500) % 2
    logits = torch.randn(500, generator=generator) + 2 * target
    for options, preds in (
        ({}, logits.sigmoid()),
        ({"from_logits": True}, logits),
        ({"score_range": (-3.3, 5.7)}, logits),
    ):
        preds, own = gpu.tensor(preds), gpu.tensor(target == 1)
        point = PerClassCurves(task="binary", **options)(preds, own).best()
        above = preds > point.cutoff
        assert [(above & own).sum().item(), (above & ~own).sum().item()] == [point.tp, point.fp]


def a_result_has_not_changed_against_its_own_json(gpu):
    scores = results(Scores, gpu.device)[0]
    report = scores.report(baseline=Scores.from_json(scores.to_json()))
    assert "+0.000" in report
    assert "-0.000" not in report
    curves = results(Curves, gpu.device)[0]
    assert Curves.from_json(curves.to_json()) == curves


def a_pickled_result_loads_where_its_device_is_missing(gpu):
    for kind in (Scores, Curves):
        result = results(kind, gpu.device)[0]
        name = str(gpu.device).encode()
        elsewhere = pickle.dumps(result, 0).replace(b"V" + name + b"\n", b"Vcuda:99\n")
        assert name not in elsewhere
        loaded = pickle.loads(elsewhere)
        assert (loaded, counts_of(loaded).device.type) == (result, "cpu")


def every_accumulator_is_cloned_merged_saved_and_reset_on_its_device(gpu):
    batch = gpu.tensor([[0.25, 0.75], [1.0, 0.0]]), gpu.tensor([0, 0])
    for empty in (PerClassMetrics(2), PerClassCurves(2), PerClassSamples(2, num_samples=2)):
        expected = empty.clone()(*(each.cpu() for each in batch))
        metric = empty.clone().persistent()
        metric.update(*batch)
        resumed = metric.clone()
        resumed.reset()
        assert resumed.compute() == empty.compute()
        merged = resumed.clone().merge_state(metric)
        resumed.load_state_dict(metric.state_dict())
        for each in (resumed, merged):
            assert (each.device, each.num_classes) == (metric.device, 2)
            assert each.compute() == expected


def named_classes_and_groups_on_another_axis_count_as_on_the_cpu(gpu):
    scores = torch.tensor([[0.25, 1.0, 0.5, 0.0], [0.75, 0.0, 0.5, 1.0]])
    batch = {"preds": scores, "target": torch.tensor([-1, -1, 1, 7])}
    shared = {"labels": [-1, 1], "class_names": ["no", "yes"], "class_dim": 0, "on_invalid": "skip"}
    grouped = shared | {"group_names": ["day", "night"]}
    group = {"group": torch.tensor([0, 1, 1, 0])}
    for metric, arguments in (
        (PerClassMetrics(**grouped), batch | group),
        (PerClassCurves(**grouped), batch | group),
        (PerClassSamples(**shared, num_samples=4, zero_division=1), batch),
    ):
        expected = metric.clone()(**arguments)
        metric.update(**{name: gpu.tensor(x) for name, x in arguments.items()})
        assert (metric.compute(), expected.num_invalid) == (expected, 1)


CASES = [
    named_classes_and_groups_on_another_axis_count_as_on_the_cpu,
    every_accumulator_is_cloned_merged_saved_and_reset_on_its_device,
    compute_waits_once,
    scores_stay_on_the_device_and_cost_no_wait,
    plain_values_are_those_of_the_cpu_after_one_copy,
    what_is_worked_out_on_the_cpu_comes_back,
    plots_draw_what_they_draw_on_the_cpu,
    counts_past_float32_stay_exact,
    weighted_results_stay_where_float64_is,
    a_cutoff_parts_the_scores_as_its_point_does,
    a_result_has_not_changed_against_its_own_json,
    a_pickled_result_loads_where_its_device_is_missing,
]
