"""Groups, slices and comparisons of both results on an accelerator, against the CPU."""

import importlib.util

import torch

from tests.devices.device_cases_reading import copies, drawn, read_both
from tests.support.helpers import close
from torch_perclass import Curves, PerClassCurves, Scores, compare, evaluate

SLICES, OLD_SLICES = (f"{each}.slice_by(dict(enumerate([0, 1] * 6)))" for each in ("x", "old"))
COMPARED = f"{SLICES}.compare({OLD_SLICES}, draws=200)"
OF_SLICES = [
    *(f"{SLICES}.{x}" for x in ("report()", "select([0, 1]).exclude(0).to_rows()", "worst()")),
    *(f"{COMPARED}.{x}" for x in ("report()", "regressed()", "improved()", "gate(tolerance=0.1)")),
    *(f"{SLICES} == {OLD_SLICES}", f"{SLICES}.to_csv()"),
]
SLICED = {Scores: OF_SLICES, Curves: OF_SLICES}
ON_THE_DEVICE = {
    Scores: ["x['group_mean/dice']", "x['group_mean/macro/dice']"],
    Curves: [
        *("x.by_group('auroc')", "x.by_group('macro/average_precision')", "x.groups[1].auroc"),
        *("x.by_group('micro/auroc')", "x.by_group('calibration_error')", "x['group_mean/auroc']"),
    ],
}
PLAIN = {
    Scores: ["x.report('group_mean/dice', intervals=True)", "x.to_dict('group_mean/dice')"],
    Curves: [
        *("x.report(by_group=True, intervals=True, resample='groups')", "x.group_names"),
        *("x.to_dict(by_group=True)", "x.to_rows(by_group=True)", "repr(x.macro)"),
        *("x.best().report(by_group=True)", "str(x.compare(old))", "x.compare(old).regressed()"),
    ],
}
SENT_BACK = {
    Scores: [
        *("x.select_groups([0, 3]).recall", "x.merge_groups('ab'[g % 2] for g in range(12)).tp"),
        *("x.interval('group_mean/dice')[0]", f"{SLICES}[0].recall", f"{SLICES}.overall.recall"),
        f"{COMPARED}[1].change('recall')",
    ],
    Curves: [
        *("x.select_groups([0, 3]).auroc", "x.merge_groups({'a': [0, 1]}).by_group('auroc')"),
        *("x.interval('macro/auroc', resample='groups')[0]", "x.bounds('group_mean/auroc')[0]"),
        "x.interval('auroc', method='delong', resample='samples')[0]",
        "x.best().by_group('recall')",
        *("x.best().interval('recall', resample='groups')[0]", "x.compare(old).p_value('auroc')"),
        f"{SLICES}[0].auroc",
    ],
}


def each_groups_value_and_their_mean_cost_no_wait(gpu):
    for expression, value, expected, waits in read_both(gpu, ON_THE_DEVICE):
        assert (value.device, waits) == (gpu.device, []), expression
        close(value, expected, name=expression)


def reports_of_groups_are_those_of_the_cpu_after_one_copy(gpu):
    for expression, value, expected, waits in read_both(gpu, PLAIN):
        assert repr(value) == repr(expected), expression
        assert len(waits) <= copies(expression), (expression, waits)


def regrouped_results_and_intervals_come_back(gpu):
    for expression, value, expected, _ in read_both(gpu, SENT_BACK):
        assert value.device == gpu.device, expression
        close(value, expected, name=expression)


def slices_are_read_as_on_the_cpu(gpu):
    for expression, value, expected, _ in read_both(gpu, SLICED):
        assert repr(value) == repr(expected), expression


def slices_are_drawn_as_on_the_cpu(gpu):
    gpu.needs(importlib.util.find_spec("matplotlib"), "matplotlib")
    for expression, figure, expected, _ in read_both(gpu, {Scores: [f"{SLICES}.plot()"]}):
        close(drawn(figure), drawn(expected), 0, expression)


def a_large_batch_of_scores_reaches_its_groups_without_a_wait(gpu):
    generator = torch.Generator().manual_seed(0)
    scores, index = torch.rand(200_000, generator=generator), torch.arange(200_000)
    batch = {"preds": scores, "target": index % 2, "group": index % 5}
    metric = PerClassCurves(task="binary", num_groups=5, device=gpu.device)
    moved = {name: gpu.tensor(x) for name, x in batch.items()}
    with gpu.watch() as watch:
        metric.update(**moved)
    assert watch.waits == []
    assert metric.compute() == PerClassCurves(task="binary", num_groups=5)(**batch)


def whole_arrays_are_compared_as_on_the_cpu(gpu):
    generator = torch.Generator().manual_seed(0)
    target = torch.arange(300) % 3
    new, old = (torch.randn(2, 300, 3, generator=generator) + torch.eye(3)[target]).softmax(-1)
    for curves, group in ((False, {}), (True, {"group": torch.arange(300) // 10})):
        arrays = {"preds": new, "baseline": old, "target": target, **group}
        moved = {name: gpu.tensor(x) for name, x in arrays.items()}
        expected = compare(**arrays, curves=curves).to_rows()
        assert compare(**moved, curves=curves).to_rows() == expected


def whole_arrays_are_sliced_as_on_the_cpu(gpu):
    generator = torch.Generator().manual_seed(0)
    new, old, target, site = torch.randint(3, (4, 200), generator=generator)
    for call, models in ((evaluate, {"preds": new}), (compare, {"preds": new, "baseline": old})):
        arrays = models | {"target": target, "slice_by": site}
        moved = {name: gpu.tensor(x) for name, x in arrays.items()}
        assert call(**moved).to_rows() == call(**arrays).to_rows()


def binary_curves_of_whole_arrays_are_exact_as_on_the_cpu(gpu):
    target = torch.arange(200) % 2
    arrays = {
        "preds": torch.randn(200, generator=torch.Generator().manual_seed(0)),
        "target": target,
    }
    moved, options = (
        {x: gpu.tensor(y) for x, y in arrays.items()},
        {"task": "binary", "from_logits": True},
    )
    found, expected = (evaluate(**each, **options, curves=True) for each in (moved, arrays))
    assert found == expected
    assert found.auroc.device == found.brier.device == gpu.device


CASES = [
    each_groups_value_and_their_mean_cost_no_wait,
    reports_of_groups_are_those_of_the_cpu_after_one_copy,
    regrouped_results_and_intervals_come_back,
    slices_are_read_as_on_the_cpu,
    slices_are_drawn_as_on_the_cpu,
    a_large_batch_of_scores_reaches_its_groups_without_a_wait,
    whole_arrays_are_compared_as_on_the_cpu,
    whole_arrays_are_sliced_as_on_the_cpu,
    binary_curves_of_whole_arrays_are_exact_as_on_the_cpu,
]
