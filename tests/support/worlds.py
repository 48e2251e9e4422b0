"""Real processes on loopback. A world is started once, and runs many cases.

A case is a function of a module of the tests. Every rank calls it and makes its own asserts.
After a last case whose name ends in "dies", rank 1 exits at once.
"""

import importlib
import json
import os
import subprocess
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from tests.support.helpers import ROOT

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": LOOPBACK,
    "NCCL_SOCKET_IFNAME": LOOPBACK,
    "MASTER_ADDR": "127.0.0.1",
    "MASTER_PORT": "0",  # frameworks want one, but the ranks meet through a file
    "OMP_NUM_THREADS": "1",
}


def run(size, cases, folder, backend="gloo"):
    """For each case, what went wrong on the ranks: "" if nothing."""
    names = [f"{case.__module__}:{case.__name__}" for case in cases]
    ranks = []
    try:
        for rank in range(size):
            place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}
            environment = os.environ | ENVIRONMENT | {key: str(n) for key, n in place.items()}
            with open(folder / f"{rank}.log", "w") as log:
                command = [sys.executable, "-m", __name__, str(folder), backend, *names]
                ranks.append(
                    subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log)
                )
        for process in ranks:
            process.wait(timeout=400)
    finally:
        for process in ranks:
            process.kill()

    failures = dict.fromkeys(cases, "")
    for rank in range(size):
        file = folder / f"{rank}.json"
        reported = json.loads(file.read_text()) if file.exists() else {}
        log = (folder / f"{rank}.log").read_text()[-3000:]
        for case, name in zip(cases, names, strict=True):
            if failure := reported.get(name, f"never finished:\n{log}"):
                failures[case] += f"rank {rank}: {failure}\n"
    return failures


def main(folder, backend, *names):
    rank, size, folder = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), Path(folder)
    if "nccl" in backend:
        torch.cuda.set_device(rank)
    modules = {name: importlib.import_module(name.partition(":")[0]) for name in names}
    store = dist.FileStore(str(folder / "store"), size)
    timeout = timedelta(seconds=90)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)
    reported = {}
    for name, module in modules.items():
        try:
            getattr(module, name.partition(":")[2])(rank, size, folder)
            reported[name] = ""
        except BaseException:
            reported[name] = traceback.format_exc()
        (folder / f"{rank}.json").write_text(json.dumps(reported))
        if rank == 1 and name.endswith("dies"):
            break
    else:  # no rank leaves while another may still need it
        store.set(f"done {rank}", "")
        dead = [1] if names[-1].endswith("dies") else []
        store.wait([f"done {other}" for other in range(size) if other not in dead], timeout)
    os._exit(0)  # with no goodbye to the other ranks, as in a crash


if __name__ == "__main__":
    main(*sys.argv[1:])
