"""What one update asks of a GPU, counted on the CPU: operations, waits and the longest queue."""

import contenders
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from workloads import build



ROWS = [
    *("Small batch", "ImageNet", "Segmentation", "Mask and voids", "Labels with voids"),
    *("Binary", "Multilabel", "Skewed", "Skewed groups", "Top 5", "Weights"),
]
FREE = {
    "_unsafe_view",
    "empty",
    "empty_like",
    "lift_fresh",
    "_sparse_coo_tensor_with_dims_and_tensors",
}
# The host needs a value from the device, or the size of a result that depends on values.
WAITS = {"_local_scalar_dense", "nonzero", "bincount", "_unique2", "masked_select", "equal"}
INDEX_ARGUMENT = {"index_add_": 2, "scatter_add_": 2, "scatter_": 2, "bincount": 0}


class Tally(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.waits, self.longest_queue = [], 0, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        if not func.is_view and name not in FREE:
            self.operations.append(name)
        by_mask = name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1])
        self.waits += name in WAITS or by_mask
        index = None
        if name in INDEX_ARGUMENT and args[0].ndim == 1:
            index = args[INDEX_ARGUMENT[name]]
        elif name.startswith("_sparse_coo"):
            index = args[3][0] * args[2][1] + args[3][1]
        if index is not None and index.numel() and not index.is_meta:
            self.longest_queue = max(self.longest_queue, int(index.bincount().max()))
        return func(*args, **kwargs or {})


def count(update):
    """Our side runs what it would on an accelerator. The first call sets that up."""
    dispatch.forced = "device"
    try:
        update()
        with Tally() as tally:
            update()
    finally:
        dispatch.forced = None
    return tally


def print_table(rows):
    names, table = [], []
    for row in rows:
        work, cells = build(row, torch.device("cpu")), {}
        for contender in contenders.line_up(work, torch.device("cpu")):
            tally = count(contender.update)
            queue = (
                f"{tally.longest_queue / work.target.numel():.1%}" if tally.longest_queue else "-"
            )
            cell = len(tally.operations), tally.waits, queue
            library = contender.name.split()[0]  # of its contenders, the one with the fewest
            cells[library] = min(cell, cells.get(library, cell))
        names += [name for name in cells if name not in names]
        table.append((row, cells))
    if table:
        print("\nOperations / waits / share of the samples at the hottest address; no timings.\n")
        print(f"| Workload | {' | '.join(names)} |\n| :-- |{' --: |' * len(names)}")
    for row, cells in table:
        texts = (" / ".join(map(str, cells.get(name, "-"))) for name in names)
        print(f"| {row} | {' | '.join(texts)} |")
