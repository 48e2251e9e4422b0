"""What it costs to compare two models, beside release 0.3 and statsmodels. Prints Markdown.

Each cell is measured in a process of its own, on one thread: the processor time of `compare`,
`regressed()` and the report, and the memory beyond the input. 3% of the rows differ.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from measure import show_bytes, show_time

ROOT = Path(__file__).parents[1]
RELEASE = "9fd5a83"  # 0.3
MEMORY_LIMIT = 6 * 2**30  # of address space, so that a cell that needs more fails at once
TIME_LIMIT = 45  # seconds
RNG = np.random.default_rng(0)


def changed(values, classes, share):
    is_changed = RNG.random(values.shape, np.float32) < share
    others = (values + RNG.integers(1, classes, values.shape, values.dtype)) % classes
    return np.where(is_changed, others, values)


def labels(classes, shape, **options):
    target = RNG.integers(classes, size=shape)
    old = changed(target, classes, 0.25)
    new = np.where(
        RNG.random(shape) < 0.03, np.where(old == target, changed(old, classes, 1), target), old
    )
    return {"preds": new, "baseline": old, "target": target, "num_classes": classes} | options


def multilabel(count, rows):
    target = (RNG.random((rows, count), np.float32) < 0.01).astype(np.int8)
    old = changed(target, 2, 0.005)
    new = np.where(RNG.random((rows, 1)) < 0.03, changed(target, 2, 0.005), old)
    return {"preds": new, "baseline": old, "target": target, "task": "multilabel"}


def entities(types, tokens):
    tags = ["O", *(f"{role}-{number}" for number in range(types) for role in "BI")]
    return labels(len(tags), (tokens // 20, 20), task="entities", class_names=tags)


def scores(classes, rows):
    target = RNG.integers(max(2, classes), size=rows)
    signal = target if classes == 1 else np.eye(classes)[target]
    old = (RNG.normal(size=signal.shape) + 2 * signal).astype(np.float32)
    new = (old + 0.1 * RNG.normal(size=old.shape)).astype(np.float32)
    options = {"curves": True, "from_logits": True} | ({"task": "binary"} if classes == 1 else {})
    return {"preds": new, "baseline": old, "target": target} | options


ALONE = "The same, without the report"
ROWS = {
    "1,000 classes, 50,000 rows": lambda: labels(1000, 50_000),
    ALONE: lambda: labels(1000, 50_000),
    "5,000 classes, 200,000 rows": lambda: labels(5000, 200_000),
    "151,936 classes, 360 tokens": lambda: labels(151_936, 360),
    "50,000 classes, a million tokens": lambda: labels(50_000, 10**6),
    "The same in 2,000 sequences": lambda: labels(50_000, (2000, 500)),
    "100,000 labels, 300 rows": lambda: multilabel(100_000, 300),
    "1,000 entity types, 65,000 tokens": lambda: entities(1000, 65_000),
    "19 classes, 100 images of 256 x 256": lambda: labels(19, (100, 256, 256)),
    "Curves, a million binary scores": lambda: scores(1, 10**6),
    "Curves, 10 classes, 100,000 rows": lambda: scores(10, 10**5),
}


def with_statsmodels(arrays):
    from statsmodels.stats.contingency_tables import mcnemar

    def call():
        target = arrays["target"]
        new, old = arrays["preds"] == target, arrays["baseline"] == target
        for index in range(arrays["num_classes"]):
            own = target == index
            mcnemar([[0, (old & ~new)[own].sum()], [(new & ~old)[own].sum(), 0]], exact=True)

    return call


def with_ours(arrays, report):
    from torch_perclass import compare

    def call(arrays=arrays):
        comparison = compare(**arrays)
        comparison.regressed()
        return report and str(comparison)

    call(labels(3, 100))  # torch loads some of its code on first use
    return call


def resident(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def measure(row, contender):
    """Prints the time and the memory as JSON. It needs Linux."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    resource.setrlimit(resource.RLIMIT_CPU, (TIME_LIMIT, TIME_LIMIT))
    warnings.simplefilter("ignore")
    arrays = ROWS[row]()
    call = (
        with_statsmodels(arrays) if contender == "statsmodels" else with_ours(arrays, row != ALONE)
    )
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, times = resident("VmRSS"), []
    while sum(times) < 2 and len(times) < 5:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    print(json.dumps([float(np.median(times)), resident("VmHWM") - before]))


def cell(row, contender, folder):
    environment = os.environ | {"PYTHONPATH": str(folder), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, __file__, "--measure", row, contender]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode < 0:
        return f"over {TIME_LIMIT} s"
    if done.returncode and "alloc" not in done.stderr:
        raise SystemExit(done.stderr)
    if done.returncode:
        return "out of memory"
    seconds, size = json.loads(done.stdout)
    return f"{show_time(seconds)}, {show_bytes(size)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(*args.measure)
    with tempfile.TemporaryDirectory() as release:
        command = ["git", "archive", RELEASE, "torch_perclass"]
        files = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", release], input=files, check=True)
        print("| Input | Ours | Release 0.3 | statsmodels |\n| :-- | --: | --: | --: |")
        for row in args.only:
            cells = [cell(row, "ours", ROOT), cell(row, "ours", release)]
            cells.append(cell(row, "statsmodels", ROOT) if row == ALONE else "-")
            print(f"| {row} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
