"""Train two small CNNs on MNIST, one short of nines, and find the digit that regressed."""

import mnist
import mnist_data
import torch
from torch.utils.data import DataLoader, Subset

from torch_perclass import PerClassMetrics

GROUPS = 256


def trained_and_scored(train_set, val_set, device):
    torch.manual_seed(0)
    model = mnist.small_cnn().to(device)
    for _ in mnist.train(model, train_set, 2, device):
        pass

    # The loader keeps its order, so both models get each image in the same group.
    metric, seen = PerClassMetrics(10, num_groups=GROUPS), 0
    with torch.inference_mode():
        for images, labels in DataLoader(val_set, batch_size=256):
            index = torch.arange(seen, seen := seen + len(labels))
            metric.update(model.eval()(images.to(device)), labels, group=index % GROUPS)
    return metric.compute()


def main():
    (train_set, val_set), device = mnist_data.bundled(), mnist.best_device()
    nine = train_set.tensors[1] == 9
    few_nines = Subset(train_set, (~nine | (nine.cumsum(0) <= 30)).nonzero()[:, 0].tolist())
    old, new = (trained_and_scored(data, val_set, device) for data in (train_set, few_nines))

    comparison = new.compare(old)
    print(f"{comparison}\n\nRegressed: {', '.join(comparison.regressed())}")
    for true, predicted, count in new.most_confused(2, true=comparison.regressed() or None):
        print(f"The new model reads {true} as {predicted} {count} times.")
    return comparison


if __name__ == "__main__":
    main()
