"""Evaluate an MNIST model on several ranks, and get exactly what one process gets.

    torchrun --standalone --nproc-per-node 3 examples/distributed_eval.py

The 1,000 validation digits do not divide by three, so the sampler repeats two of them.
"""

import os

import mnist_data
import torch
import torch.distributed as dist
from mnist import small_cnn, train
from torch.utils.data import DataLoader, DistributedSampler

from torch_perclass import PerClassMetrics, validate


def main():
    if "LOCAL_RANK" not in os.environ:
        raise SystemExit("Start this with torchrun, or run `make distributed`.")
    gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])  # NCCL needs one each
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if gpus else "cpu")
    if gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if gpus else "gloo")

    # In place of loading a checkpoint, rank 0 trains for an epoch and shares the weights.
    train_set, val_set = mnist_data.bundled()
    torch.manual_seed(0)
    model = small_cnn().to(device)
    if dist.get_rank() == 0:
        next(train(model, train_set, 1, device))
    for tensor in model.state_dict().values():
        dist.broadcast(tensor, src=0)

    metric = PerClassMetrics(num_classes=10)
    sampler = DistributedSampler(val_set, shuffle=False)
    scores = validate(model, DataLoader(val_set, batch_size=64, sampler=sampler), metric)
    if dist.get_rank() == 0:
        alone = validate(model, DataLoader(val_set, batch_size=64), metric, sync=False)
        print(scores)
        print(f"\nWith the sampler's padding, {sampler.total_size:,} samples would have counted.")
        print(f"Equal to one process: {scores == alone}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
