"""Test and time the package on this machine's accelerator, with torch and NumPy alone."""

import argparse
import re
import time
import traceback
from collections import Counter
from unittest import SkipTest

import contenders
import torch
from measure import seconds, show_time
from speed import introduce
from workloads import WORKLOADS, build

from tests.devices import device_cases
from tests.support.accelerators import REAL, SIMULATED, accelerator

HEADER = ["Workload", "Eager", "Compiled", "CUDA graph", "Reads", "Fastest peer", "Lead"]
COMPILE_UNTIL = 8 * 60  # seconds from the start, so that all ends within ten minutes
ROWS = [name for name in WORKLOADS if not name.startswith(("Call", "Compute", "Deferred"))]


def captured(update):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        update()
    return graph.replay


def row(name, device, rounds, compile):
    work = build(name, device)
    ours, *peers = contenders.line_up(work, device)
    calls = {"read": lambda: (work.preds.amax(), work.target.amax()), "Eager": ours.update}
    if compile:
        torch.compiler.reset()
        calls["Compiled"] = torch.compile(ours.update, fullgraph=True)
    if ours.counts()["tp"].is_cuda:
        calls["CUDA graph"] = captured(ours.update)
    calls |= {peer.name: peer.update for peer in peers}
    times = dict(zip(calls, seconds(list(calls.values()), device, rounds), strict=True))
    best = min((peer.name for peer in peers), key=times.get, default=None)
    return [
        name,
        *(show_time(times[mode]) if mode in times else "-" for mode in HEADER[1:4]),
        f"{times['Eager'] / times['read']:.1f}",
        f"{best}, {show_time(times[best])}" if best else "-",
        f"{times[best] / times['Eager']:.1f}x" if best else "-",
    ]


def attempt(name, failures, call, *arguments):
    """One failure must not hide the rest."""
    try:
        return call(*arguments)
    except SkipTest:
        raise
    except (Exception, SystemExit):
        failures.append(name)
        traceback.print_exc()


def outcome(case, gpu, failures):
    try:
        attempt(case.__name__, failures, case, gpu)
    except SkipTest as reason:
        return f"skipped ({reason})"
    return "FAILED" if case.__name__ in failures else "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    untimed = f"xla and {' and '.join(SIMULATED)} are tested, but not timed"
    parser.add_argument("--device", default=next(iter(REAL), None), help=untimed)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases and rows to run")
    parser.add_argument("--rounds", type=int, default=7)
    args, start, failures = parser.parse_args(), time.monotonic(), []
    if not args.device:
        raise SystemExit(
            "There is no accelerator: torch finds neither CUDA nor MPS. To run the cases on a "
            f"simulated one, pass --device {' or '.join(SIMULATED)}."
        )

    with accelerator(args.device) as gpu:
        totals = Counter()
        for case in device_cases.all_cases():
            if re.search(args.only, case.__name__):
                print(result := outcome(case, gpu, failures), case.__name__, flush=True)
                totals[result.split()[0]] += 1
    print(", ".join(f"{count} {result}" for result, count in totals.items()))
    # XLA only records an update and runs it later, as part of the model's step.
    if gpu.is_real and gpu.rules != "xla":
        names = [name for name in ROWS if re.search(args.only, name)]
        print_timings(names, gpu.device, args.rounds, start, failures)
    if failures:
        raise SystemExit(f"Failed: {', '.join(failures)}")


def print_timings(names, device, rounds, start, failures):
    """Each row goes out as soon as it is timed, so a run that is cut short keeps its figures."""
    introduce(device)
    print(f"\n| {' | '.join(HEADER)} |\n| :-- |{' --: |' * 4} :-- | --: |", flush=True)
    for name in names:
        compile = device.type != "mps" and time.monotonic() - start < COMPILE_UNTIL
        if cells := attempt(name, failures, row, name, device, rounds, compile):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
