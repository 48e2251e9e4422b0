"""Time torch_perclass beside torchmetrics, torcheval and ignite, and print Markdown tables.

"Lead" is how many times as fast we are as the fastest of those peers. A peer that cannot take an
input is timed with the glue code that reshapes it, and "No glue" is our lead over those that need
none. No peer takes groups, weights or `labels`, so they count plain class indices. "Reads" is our
time divided by that of reading both inputs once. "Peak" is the most memory held at once beside the
input; on the CPU it is an upper bound, the sum of torch's peak and NumPy's.

The manual's chart comes from `--plot docs/speed.png`.
"""

import argparse
import platform
from typing import NamedTuple

import contenders
import curves_speed
import numpy as np
import operations
import torch
from measure import seconds, show_bytes, show_time
from workloads import WORKLOADS, build

from tests.support.memory import peak_bytes

HEADER = ["Workload", "Ours", "Reads", "Fastest peer", "Lead", "No glue", "Our peak", "Its peak"]


class Result(NamedTuple):
    workload: str
    cells: list[str]
    lead: float | None


def run(name, device, rounds):
    work = build(name, device)
    line_up = contenders.line_up(work, device)
    calls = [c.export if work.compute else c.update for c in line_up]
    floor, *times = seconds(
        [lambda: (work.preds.amax(), work.target.amax()), *calls], device, rounds
    )
    reads = "-" if work.compute else f"{times[0] / floor:.1f}"
    peers = sorted(range(1, len(times)), key=times.__getitem__)
    plain = [i for i in peers if not line_up[i].glued]
    leads = [times[found[0]] / times[0] if found else None for found in (peers, plain)]
    cells = [
        name,
        show_time(times[0]),
        reads,
        f"{line_up[peers[0]].name}, {show_time(times[peers[0]])}" if peers else "-",
        *("-" if lead is None else f"{lead:.1f}x" for lead in leads),
        show_bytes(peak_bytes(calls[0], device)),
        show_bytes(peak_bytes(calls[peers[0]], device) if peers else None),
    ]
    return Result(name, cells, leads[0])


def plot(results, title, path):
    from matplotlib.figure import Figure

    results = [result for result in results if result.lead]
    figure = Figure(figsize=(7.5, 1.2 + 0.27 * len(results)), layout="constrained")
    ax = figure.add_subplot(title=title, xscale="log", xlabel="times as fast as the fastest peer")
    bars = ax.barh([r.workload for r in results], [r.lead - 1 for r in results], left=1)
    ax.bar_label(bars, [f"{r.lead:.1f}x" for r in results], padding=3)
    ax.set_xticks([0.5, 1, 2, 5, 10, 20, 50], ["0.5", "1", "2", "5", "10", "20", "50"])
    ax.margins(x=0.1, y=0.02)
    ax.invert_yaxis()
    figure.savefig(path)


def introduce(device):
    """Print what is measured on and against. Returns the short form."""
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else str(device).upper()
    title = f"{hardware}, {torch.get_num_threads()} thread(s), torch {torch.__version__}"
    print(f"{title}, NumPy {np.__version__}, Python {platform.python_version()}")
    for name in contenders.PEERS:
        found = name in contenders.installed()
        print(name, __import__(name).__version__ if found else "is not installed, and left out")
    return title


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15, help="turns that each contender gets")
    every = [*WORKLOADS, *curves_speed.ROWS]
    parser.add_argument("--only", nargs="+", choices=every, default=every, metavar="NAME")
    parser.add_argument("--plot", metavar="FILE", help="also draw the leads")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    title = introduce(args.device)
    print(f"\n| {' | '.join(HEADER)} |\n| :-- | --: | --: | :-- |{' --: |' * 4}")
    results = []
    for name in [name for name in args.only if name in WORKLOADS]:
        results.append(run(name, args.device, args.rounds))
        print(f"| {' | '.join(results[-1].cells)} |", flush=True)
    if args.plot:
        plot(results, title, args.plot)
    operations.print_table([name for name in operations.ROWS if name in args.only])
    curves = [name for name in args.only if name in curves_speed.ROWS]
    curves_speed.print_table(curves, args.device, args.rounds)


if __name__ == "__main__":
    main()
