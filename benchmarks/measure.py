"""Time and peak memory of a call."""

import os
import statistics
import time
import tracemalloc

import torch

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler prints into the table


def wait_for(device):
    if device.type != "cpu":
        getattr(torch, device.type).synchronize(*([device] if device.type == "cuda" else []))


def seconds(calls, device, rounds):
    """The median time of each call. They take turns, so a slow spell hits them all alike."""

    def once(call, repeats):
        wait_for(device)
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait_for(device)
        return (time.perf_counter() - start) / repeats

    repeats = [max(1, int(0.02 / min(once(call, 1) for _ in range(2)))) for call in calls]
    times = [[once(*pair) for pair in zip(calls, repeats, strict=True)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def peak_bytes(call, device):
    """The most memory that a call holds at once, or None where that cannot be measured.

    On the CPU it is an upper bound: torch's peak plus NumPy's, which may not coincide.
    """
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    if device.type != "cpu":
        return None

    tracemalloc.start()
    call()
    numpy_peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak + numpy_peak


def show_time(value):
    if value >= 0.9995:
        return f"{value:.3g} s"
    return f"{value * 1e6:.3g} µs" if value < 0.9995e-3 else f"{value * 1e3:.3g} ms"


def show_bytes(value):
    return "-" if value is None else f"{value / 1e6:.{2 if value < 1e8 else 0}f} MB"
