"""The peak memory of a call."""

import os
import tracemalloc

import torch

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler prints into the table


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
