"""What it costs to count two models, compare them and print the report. Prints Markdown."""

import time
import warnings

import torch
from measure import show_bytes, show_time

from tests.support.memory import peak_bytes
from torch_perclass import AmbiguousInputWarning, PerClassCurves, PerClassMetrics

ROWS = [  # the accumulator, its classes (1 is binary), the samples, the groups, and options
    (PerClassCurves, 1, 10**6, 256, {}),
    (PerClassCurves, 1, 10**6, 2560, {}),
    (PerClassCurves, 10, 10**5, 256, {}),
    (PerClassCurves, 10, 10**5, 256, {"bins": 256}),
    (PerClassCurves, 10, 10**5, 2560, {"bins": 256}),
    (PerClassMetrics, 1000, 10**5, 256, {}),
    (PerClassMetrics, 1000, 10**5, 2560, {}),
    (PerClassMetrics, 10_000, 10**6, 256, {}),
]


def predictions(accumulator, classes, target, skill):
    if accumulator is PerClassMetrics:
        return target.where(torch.rand(len(target)) < skill, torch.randint_like(target, classes))
    if classes == 1:
        return torch.randn(len(target)) + 2 * skill * target
    return torch.randn(len(target), classes) + 2 * skill * torch.eye(classes)[target]


def row(accumulator, classes, samples, groups, options):
    torch.manual_seed(0)
    target, group = torch.randint(max(2, classes), (samples,)), torch.arange(samples) % groups
    models = [predictions(accumulator, classes, target, skill) for skill in (0.82, 0.8)]
    options = options | ({"task": "binary"} if classes == 1 else {"num_classes": classes})
    if accumulator is PerClassCurves:
        options["from_logits"] = True

    def count(preds):
        metric = accumulator(num_groups=groups, **options)
        metric.update(preds, target, group=group)
        return metric.compute()

    def compare():
        return str(count(models[0]).compare(count(models[1])))

    start = time.process_time()
    compare()
    elapsed = time.process_time() - start
    name = accumulator.__name__
    name += f", {options['bins']} bins" if "bins" in options else ""
    sizes = ["binary" if classes == 1 else f"{classes:,}", f"{samples:,}", f"{groups:,}"]
    return [name, *sizes, show_time(elapsed), show_bytes(peak_bytes(compare, torch.device("cpu")))]


def main():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", AmbiguousInputWarning)  # of the rows with 256 bins
    print(f"| Counts | Classes | Samples | Groups | Time | Peak memory |\n| :-- |{' --: |' * 5}")
    for setup in ROWS:
        print(f"| {' | '.join(row(*setup))} |", flush=True)


if __name__ == "__main__":
    main()
