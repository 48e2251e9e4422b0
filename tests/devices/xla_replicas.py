"""Two replicas under `torch_xla.launch` get the counts of both, or an error that says how to.

`make check-gpu ARGS="--device xla"` runs this in a process of its own.
"""

import threading
import time

import torch
import torch.distributed as dist
import torch_xla
import torch_xla.distributed.xla_backend

from tests.support.helpers import raises
from torch_perclass import PerClassMetrics, PerClassSamples

TARGET = torch.arange(21) % 3
PREDS = torch.arange(21) // 7
BOTH = threading.Barrier(2, timeout=120)  # on the CPU, the replicas are threads of one process


def wait_until_idle():
    """Return when this process has stopped computing, however busy the machine is."""
    before = -1.0
    while time.process_time() - before > 0.005:
        before = time.process_time()
        time.sleep(0.5)


def one_replica_late(function):
    """The function, with a pause after it for the second replica.

    On XLA's CPU backend, the threads meet in a collective only if they run the very same compiled
    program. So the first must have compiled it by the time that the second asks for it.
    """

    def late(*arguments, **keywords):
        BOTH.wait()  # XLA aborts if one replica waits for the other for more than 15 seconds
        found = function(*arguments, **keywords)
        if torch_xla.runtime.global_ordinal() == 1:
            wait_until_idle()
        return found

    return late


def replica(rank):
    index = torch.arange(21)[rank::2]
    preds, target = PREDS[index].to("xla"), TARGET[index].to("xla")
    metric, samples, one_sided = (
        PerClassMetrics(3),
        PerClassSamples(3, num_samples=21),
        PerClassMetrics(3),
    )
    metric.update(preds, target)
    samples.update(preds, target, index=index)
    if rank == 0:
        one_sided.update(preds, target)
    assert metric.compute(sync=False).num_samples == len(index)
    for each in (metric, samples, one_sided):
        raises(RuntimeError, "init_process_group", each.compute)

    BOTH.wait()
    if rank == 0:
        dist.all_gather = one_replica_late(dist.all_gather)
        dist.all_reduce = one_replica_late(dist.all_reduce)
        dist.init_process_group("xla", store=dist.HashStore(), rank=0, world_size=2)
    BOTH.wait()
    assert metric.compute().matrix.tolist() == [[3, 2, 2], [2, 3, 2], [2, 2, 3]]
    assert samples.compute().scores().matrix.tolist() == [[3, 2, 2], [2, 3, 2], [2, 2, 3]]
    # The second replica has no data here, so its counts are still on the CPU.
    assert one_sided.compute().num_samples == 11


if __name__ == "__main__":
    torch_xla.launch(replica)
