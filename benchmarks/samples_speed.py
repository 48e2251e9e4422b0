"""What keeping each sample costs beside PerClassMetrics, and how fast ten million are read."""

import argparse
import itertools
import pickle

import torch
from measure import seconds, show_bytes, show_time

from torch_perclass import PerClassMetrics, PerClassSamples

# The options, the shape of preds, and their dtype.
ROWS = {
    "(32, 10) scores": ({"num_classes": 10}, (32, 10), torch.float32),
    "(256, 10) scores": ({"num_classes": 10}, (256, 10), torch.float32),
    "(256, 10) with ignore_index": (
        {"num_classes": 10, "ignore_index": 0},
        (256, 10),
        torch.float32,
    ),
    "(4096, 100) scores": ({"num_classes": 100}, (4096, 100), torch.float32),
    "(256, 1000) scores": ({"num_classes": 1000}, (256, 1000), torch.float32),
    "(256, 1000) in bfloat16": ({"num_classes": 1000}, (256, 1000), torch.bfloat16),
    "(256, 1000) top 5": ({"num_classes": 1000, "top_k": 5}, (256, 1000), torch.float32),
    "256 labels": ({"num_classes": 10}, (256,), torch.int64),
    "256 binary scores": ({"task": "binary"}, (256,), torch.float32),
    "4096 binary scores": ({"task": "binary"}, (4096,), torch.float32),
    "65536 binary scores": ({"task": "binary"}, (65536,), torch.float32),
}


def update_times(name, length, device, rounds):
    """Each update goes to other samples, in a shuffled order, as in a real epoch."""
    options, shape, dtype = ROWS[name]
    classes = options.get("num_classes", 2)
    preds = torch.rand(shape).to(dtype) if dtype.is_floating_point else torch.randint(10, shape)
    preds, target = preds.to(device), torch.randint(classes, shape[:1], device=device)
    length = max(length, shape[0])
    indices = torch.randperm(length, device=device)[: length // shape[0] * shape[0]].split(shape[0])
    plain = PerClassMetrics(**options, device=device)
    samples = PerClassSamples(**options, num_samples=length, device=device)
    turns = itertools.cycle(indices)
    calls = [
        lambda: plain.update(preds, target),
        lambda: samples.update(preds, target, index=next(turns)),
    ]
    return seconds(calls, device, rounds)


def reading_times(length, device, rounds):
    """The worst case for `mistakes`: nine samples in ten are wrong."""
    metric = PerClassSamples(10, num_samples=length, device=device)
    for index in torch.arange(length).split(2**16):
        metric.update(torch.rand(len(index), 10), torch.randint(10, index.shape), index=index)
    samples = metric.compute()
    calls = {
        "`compute()`": metric.compute,
        "`mistakes(20)`": lambda: samples.mistakes(20),
        "`mistakes(20, true=3, predicted=5)`": lambda: samples.mistakes(20, true=3, predicted=5),
        "`compute().scores()`": lambda: metric.compute().scores(),
    }
    times = dict(zip(calls, seconds(list(calls.values()), device, min(rounds, 3)), strict=True))
    return times, len(pickle.dumps(metric))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--samples", type=int, default=50_000, help="in the data set of an update")
    parser.add_argument("--large", type=int, default=10_000_000, help="in the one that is read")
    args = parser.parse_args(argv)
    torch.manual_seed(0)

    print("| Batch | PerClassMetrics | PerClassSamples | Ratio |\n| :-- | --: | --: | --: |")
    for name in ROWS:
        plain, kept = update_times(name, args.samples, args.device, args.rounds)
        print(
            f"| {name} | {show_time(plain)} | {show_time(kept)} | {kept / plain:.2f} |", flush=True
        )

    times, size = reading_times(args.large, args.device, args.rounds)
    print(f"\n| On {args.large:,} samples, in {show_bytes(size)} | Time |\n| :-- | --: |")
    for name, time in times.items():
        print(f"| {name} | {show_time(time)} |")


if __name__ == "__main__":
    main()
