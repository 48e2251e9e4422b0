"""Train two small CNNs on MNIST, one short of nines, and decide whether it can ship."""

import mnist
import mnist_data
import torch
from torch.utils.data import DataLoader, Subset

from torch_perclass import compare, evaluate


def predictions(train_set, val_set, device):
    torch.manual_seed(0)
    model = mnist.small_cnn().to(device)
    for _ in mnist.train(model, train_set, 2, device):
        pass
    with torch.inference_mode():
        batches = DataLoader(val_set, batch_size=256)
        return torch.cat([model.eval()(images.to(device)).cpu() for images, _ in batches])


def main():
    (train_set, val_set), device = mnist_data.bundled(), mnist.best_device()
    nine = train_set.tensors[1] == 9
    few_nines = Subset(train_set, (~nine | (nine.cumsum(0) <= 30)).nonzero()[:, 0].tolist())
    old, new = (predictions(data, val_set, device) for data in (train_set, few_nines))

    target = val_set.tensors[1]
    comparison = compare(preds=new, baseline=old, target=target)
    print(f"{comparison}\n\nRegressed: {', '.join(comparison.regressed())}")
    scores = evaluate(preds=new, target=target)
    for true, predicted, count in scores.most_confused(2, true=comparison.regressed() or None):
        print(f"The new model reads {true} as {predicted} {count} times.")
    gate = comparison.gate("recall", tolerance=0.1)
    print(f"\n{gate}")
    return comparison, gate


if __name__ == "__main__":
    main()
