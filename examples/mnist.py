"""Train a small CNN on MNIST, see which digits it gets wrong, and test whether training helped."""

import argparse
from pathlib import Path

import mnist_data
import torch
from torch import nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from torch_perclass import (
    PerClassCurves,
    PerClassMetrics,
    PerClassSamples,
    plot_history,
    sample_index,
    write_page,
)


def small_cnn():
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 4 * 4, 10)),
    )


def train(model, dataset, epochs, device):
    """Train, and yield the number of each epoch when it is over."""
    loader = DataLoader(dataset, batch_size=64, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * len(loader))
    for epoch in range(1, epochs + 1):
        model.train()
        for images, labels in tqdm(loader, f"epoch {epoch}", leave=False):
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        yield epoch


@torch.inference_mode()
def validate(model, dataset, device):
    model.eval()
    metric, curves = PerClassMetrics(10), PerClassCurves(10, from_logits=True)
    samples = PerClassSamples(10, num_samples=len(dataset))
    loader = DataLoader(dataset, batch_size=256)
    for step, (images, labels) in enumerate(loader):
        logits, labels = model(images.to(device)), labels.to(device)
        metric.update(logits, labels)
        curves.update(logits, labels)
        samples.update(logits, labels, index=sample_index(loader, step))
    return metric.compute(), curves.compute(), samples.compute()


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data-dir", type=Path, help="a folder with the four IDX files")
    source.add_argument("--full", action="store_true", help="download all 70,000 digits")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default="out", help="a folder for what it writes")
    args = parser.parse_args(argv)
    if args.epochs < 1:
        parser.error(f"--epochs is {args.epochs}; expected at least 1")

    folder = mnist_data.download() if args.full else args.data_dir
    train_set, val_set = mnist_data.from_folder(folder) if folder else mnist_data.bundled()
    args.out.mkdir(parents=True, exist_ok=True)
    device = best_device()
    torch.manual_seed(args.seed)
    model = small_cnn().to(device)

    history = []
    for epoch in train(model, train_set, args.epochs, device):
        scores, curves, samples = validate(model, val_set, device)
        report = scores.report(baseline=history[-1] if history else None)
        print(f"Epoch {epoch}, macro AUROC {curves.macro.auroc:.4f}\n{report}\n")
        history.append(scores)
        if epoch == 1:
            after_one_epoch = samples

    print(f"Final result\n{scores}\n")
    results, since = [samples, curves], after_one_epoch if args.epochs > 1 else None
    if since is not None:
        results.append(comparison := samples.compare(since))
        print(f"Is it better than after epoch 1?\n{comparison}\n")
    title = f"A small CNN on MNIST, after epoch {args.epochs}"
    page = write_page(args.out / "report.html", *results, data=val_set, since=since, title=title)
    scores.plot().savefig(args.out / "scores.png")
    scores.plot_matrix().savefig(args.out / "matrix.png")
    plot_history(history).savefig(args.out / "history.png")
    samples.plot(val_set).savefig(args.out / "mistakes.png")
    (args.out / "scores.json").write_text(scores.to_json())
    print(f"Wrote scores.png, matrix.png, history.png, mistakes.png and scores.json to {args.out}")
    print(f"Open {page} in a browser, and click from a confusion to its digits.")


if __name__ == "__main__":
    main()
