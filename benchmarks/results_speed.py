"""What users wait for, beside release 0.4 and other libraries. Prints Markdown.

Each cell is measured in a process of its own, on one thread: the processor time, and the memory
beyond the input. The data is made up, in the sizes of the data sets named. In a comparison, 3% of
the rows differ.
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
from functools import partial
from pathlib import Path

import numpy as np
from measure import show_bytes, show_time

ROOT = Path(__file__).parents[1]
RELEASE = "9b76071"  # 0.4
MEMORY_LIMIT = 6 * 2**30  # of address space, so that a cell that needs more fails at once
TIME_LIMIT = 60  # seconds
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


def one_model(arrays, **more):
    return {name: value for name, value in arrays.items() if name != "baseline"} | more


def in_slices(arrays, count):
    return arrays | {"slice_by": RNG.integers(count, size=len(arrays["target"]))}


def masks():
    """A disc of one class in each."""
    y, x = np.ogrid[:256, :256]
    radius, label = RNG.integers(20, 100, (2, 500, 1, 1)), RNG.integers(1, 5, (500, 1, 1))
    preds, target = (((x - 128) ** 2 + (y - 128) ** 2 < radius**2) * label).astype(np.uint8)
    return {"preds": preds, "target": target, "num_classes": 5}


def compared(ours, arrays):
    comparison = ours.compare(**arrays)
    return comparison.regressed(), str(comparison)


def gated(ours, arrays):
    slices = ours.compare(**arrays)
    return slices.regressed(), str(slices.gate(tolerance=0.05)), str(slices)


def evaluated(ours, arrays):
    return ours.evaluate(**arrays)


def printed(ours, arrays):
    return str(ours.evaluate(**arrays))


def mcnemar_of_statsmodels(_, arrays):
    from statsmodels.stats.contingency_tables import mcnemar

    target = arrays["target"]
    new, old = arrays["preds"] == target, arrays["baseline"] == target
    for index in range(arrays["num_classes"]):
        own = target == index
        mcnemar([[0, (old & ~new)[own].sum()], [(new & ~old)[own].sum(), 0]], exact=True)


def delong_by_scipy(_, arrays):
    """The variance of the change in AUROC, from midranks (Sun and Xu, 2014)."""
    from scipy.stats import rankdata

    own, placements = arrays["target"] == 1, []
    for values in (arrays["preds"], arrays["baseline"]):
        ranks = rankdata(values)
        placements.append([(ranks[x] - rankdata(values[x])) / (~x).sum() for x in (own, ~own)])
    return sum((new - old).var(ddof=1) / len(new) for new, old in zip(*placements, strict=True))


def imagenet():
    return labels(1000, 50_000)


def ten_models():
    """Each is a little worse than the one before."""
    arrays = one_model(imagenet())
    preds = {number: changed(arrays["preds"], 1000, 0.03 + number / 200) for number in range(10)}
    return arrays | {"preds": preds}


ROWS = {  # the input, our call, and perhaps another library's
    "`compare`, ImageNet": (imagenet, compared),
    "`compare`, ImageNet, only `regressed`": (
        imagenet,
        lambda ours, arrays: ours.compare(**arrays).regressed(),
        mcnemar_of_statsmodels,
    ),
    "`compare`, a million tokens of 50,000 classes": (lambda: labels(50_000, 10**6), compared),
    "`compare`, the same in 2,000 sequences": (lambda: labels(50_000, (2000, 500)), compared),
    "`compare`, 100,000 labels in 300 rows": (lambda: multilabel(100_000, 300), compared),
    "`compare`, 1,000 entity types": (lambda: entities(1000, 65_000), compared),
    "`compare`, 100 masks of 19 classes": (lambda: labels(19, (100, 256, 256)), compared),
    "`compare`, a million binary scores": (lambda: scores(1, 10**6), compared, delong_by_scipy),
    "`compare`, 100,000 scores of 10 classes": (lambda: scores(10, 10**5), compared),
    "`compare`, 1,000 slices, with the gate": (lambda: in_slices(labels(10, 10**5), 1000), gated),
    "`evaluate`, ImageNet in 250 slices, printed": (
        lambda: in_slices(one_model(imagenet()), 250),
        printed,
    ),
    "`evaluate`, ImageNet in 1,000 slices": (
        lambda: in_slices(one_model(imagenet()), 1000),
        evaluated,
    ),
    "`evaluate`, a million rows in 100 slices, printed": (
        lambda: in_slices(one_model(labels(10, 10**6)), 100),
        printed,
    ),
    "`evaluate`, 500 masks": (masks, evaluated),
    "`evaluate`, AudioSet": (lambda: one_model(multilabel(527, 20_371)), evaluated),
    "`hardest`, AudioSet": (
        lambda: one_model(multilabel(527, 20_371)),
        lambda ours, arrays: ours.evaluate(**arrays).hardest(),
    ),
    "`leaderboard`, ten models on ImageNet": (
        ten_models,
        lambda ours, x: str(ours.leaderboard(**x)),
    ),
    "`evaluate`, a million tokens": (lambda: one_model(labels(50_000, (2000, 500))), evaluated),
}


def resident(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def measure(row, contender):
    """Prints the time and the memory as JSON. It needs Linux."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    resource.setrlimit(resource.RLIMIT_CPU, (TIME_LIMIT, TIME_LIMIT))
    warnings.simplefilter("ignore")
    import scipy.stats  # noqa: F401  (loading it is not what is measured)

    import torch_perclass

    make, *calls = ROWS[row]
    call = partial(calls[contender != "ours"], torch_perclass, make())
    compared(torch_perclass, labels(3, 100))  # torch loads some of its code on first use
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
    parser.add_argument("--only", default="", help="the rows whose name holds this text")
    parser.add_argument("--alone", action="store_true", help="leave out release 0.4")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(*args.measure)
    with tempfile.TemporaryDirectory() as release:
        command = ["git", "archive", RELEASE, "torch_perclass"]
        files = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", release], input=files, check=True)
        print("| Input | Ours | Release 0.4 | statsmodels or SciPy |\n| :-- | --: | --: | --: |")
        for row in (row for row in ROWS if args.only in row):
            is_new = args.alone or row.startswith(("`hardest`", "`leaderboard`"))
            cells = [cell(row, "ours", ROOT), "-" if is_new else cell(row, "ours", release)]
            cells.append(cell(row, "peer", ROOT) if len(ROWS[row]) > 2 else "-")
            print(f"| {row} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
