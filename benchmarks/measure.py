"""The time of a call, and times and sizes as text."""

import statistics
import time

import torch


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


def show_time(value):
    if value >= 0.9995:
        return f"{value:.3g} s"
    return f"{value * 1e6:.3g} µs" if value < 0.9995e-3 else f"{value * 1e3:.3g} ms"


def show_bytes(value):
    return "-" if value is None else f"{value / 1e6:.{2 if value < 1e8 else 0}f} MB"
