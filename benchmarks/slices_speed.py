"""What `slice_by` costs beside the same column as `group`, and its report. Prints Markdown."""

import time

import numpy as np
import torch
from measure import show_time

from torch_perclass import evaluate

ROWS = [  # the data, the rows, the slices, and whether the column holds strings
    ("10 classes", 10**5, 100, False),
    ("10 classes", 10**6, 100, False),
    ("10 classes", 10**7, 100, False),
    ("10 classes", 10**6, 100, True),
    ("10 classes", 10**6, 1000, False),
    ("10 classes, 20 rows a patient", 10**6, 100, False),
    ("10 classes, weighted", 10**6, 100, False),
    ("10 labels", 10**6, 100, False),
    ("1,000 classes", 10**6, 100, False),
]


def arrays_of(data, rows, rng):
    if data == "10 labels":
        target = rng.random((rows, 10)) < 0.2
        preds = target ^ (rng.random(target.shape) < 0.05)
        return {"preds": preds, "target": target, "task": "multilabel"}
    classes = 1000 if data == "1,000 classes" else 10
    target, wrong = rng.integers(classes, size=(2, rows))
    arrays = {"preds": np.where(rng.random(rows) < 0.8, target, wrong), "target": target}
    if "patient" in data:
        arrays["group"] = np.arange(rows) // 20
    if "weighted" in data:
        arrays["sample_weight"] = rng.random(rows)
    return arrays


def seconds(call, repeats):
    """The least process time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def row(data, rows, count, as_strings):
    rng = np.random.default_rng(0)
    arrays = arrays_of(data, rows, rng)
    site = rng.integers(count, size=rows)[arrays.get("group", ...)]
    if as_strings:
        site = np.array([f"site {number}" for number in range(count)], object)[site]
    as_group = seconds(lambda: evaluate(**arrays | {"group": site}), 3)
    sliced = seconds(lambda: evaluate(**arrays, slice_by=site), 3)
    slices = evaluate(**arrays, slice_by=site)
    printed = seconds(lambda: slices.report(max_rows=100), 1)
    sizes = [f"{rows:,}", f"{count:,}" + (" strings" if as_strings else "")]
    times = [show_time(as_group), show_time(sliced), f"{sliced / as_group:.1f}", show_time(printed)]
    return [data, *sizes, *times]


def main():
    torch.set_num_threads(1)
    print("| Data | Rows | Slices | As `group` | As `slice_by` | Ratio | Report of 100 |")
    print(f"| :-- |{' --: |' * 6}")
    for setup in ROWS:
        print(f"| {' | '.join(row(*setup))} |", flush=True)


if __name__ == "__main__":
    main()
