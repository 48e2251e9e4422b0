"""What one update asks of a GPU, counted without one: operations, waits and the longest queue.

The time of a small update on a GPU depends on its number of operations, not counting views. That of
a large one depends on its passes over memory, and on how many samples queue to add to one address.
A peer that counts with `bincount` can shorten its queues in CUDA's shared memory. A dash in place
of the queue means that we did not trace how the peer adds.
"""

import contenders
import torch
from workloads import build

from tests.support import simulated
from tests.support.watch import Watch

ROWS = [
    *("Small batch", "ImageNet", "Segmentation", "Mask and voids", "Labels with voids"),
    *("Binary", "Multilabel", "Skewed", "Skewed groups", "Top 5", "Weights"),
]


def count(update, device):
    with Watch(device, queues=True) as watch:
        update()
    return watch


def tallies(row):
    """Ours runs on a simulated GPU. The peers run the same operations on any device."""
    cpu = torch.device("cpu")
    with simulated.device("cuda") as gpu:
        ours = contenders.ours(build(row, gpu), gpu)
        yield ours.name, count(ours.update, gpu)
    for peer in contenders.line_up(build(row, cpu), cpu)[1:]:
        yield peer.name, count(peer.update, cpu)


def print_table(rows):
    if not simulated.AVAILABLE:
        print("\nThis torch cannot simulate a device, so operations are not counted.")
        return
    names, table = [], []
    for row in rows:
        samples, cells = build(row, torch.device("cpu")).target.numel(), {}
        for name, tally in tallies(row):
            queue = f"{tally.longest_queue / samples:.1%}" if tally.longest_queue else "-"
            cell = len(tally.operations), len(tally.waits), queue
            library = name.split()[0]  # of its contenders, the one with the fewest
            cells[library] = min(cell, cells.get(library, cell))
        names += [name for name in cells if name not in names]
        table.append((row, cells))
    if table:
        print("\nOperations / waits / share of the samples at the hottest address; no timings.\n")
        print(f"| Workload | {' | '.join(names)} |\n| :-- |{' --: |' * len(names)}")
    for row, cells in table:
        texts = (" / ".join(map(str, cells.get(name, "-"))) for name in names)
        print(f"| {row} | {' | '.join(texts)} |")
