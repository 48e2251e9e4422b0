"""The size of a page, and the time to write it on one thread and to open it in headless Chromium.

It needs the real data in the folder that TORCH_PERCLASS_DATA names.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from measure import show_bytes, show_time

from tests.support.browser import browser_path, chromium
from tests.support.helpers import ROOT
from torch_perclass import PerClassCurves, PerClassSamples, write_page

sys.path.append(str(ROOT / "examples"))
import mnist_data


class Pictures:
    """Stands in for photographs of 224 pixels: noise at every scale, which is ready in memory."""

    def __init__(self):
        noise = (torch.randn(50, 3, side, side) for side in (4, 8, 16, 32, 64))
        layers = (torch.nn.functional.interpolate(x, 224, mode="bilinear") for x in noise)
        self.images = (0.5 + 0.1 * sum(layers)).clamp(0, 1)

    def __getitem__(self, index):
        return self.images[index % len(self.images)]


def workloads(folder):
    def load(name):
        arrays = np.load(folder / "predictions" / f"{name}.npz")
        return arrays["preds"], arrays["target"].astype(np.int64)

    def samples(classes, preds, target):
        return PerClassSamples(classes, num_samples=len(target))(preds, target)

    digits, (preds, target), pictures = load("mnist"), load("imagenet"), Pictures()
    images = mnist_data.from_folder(folder / "mnist")[1]
    yield "MNIST, with curves", [samples(10, *digits), PerClassCurves(10)(*digits)], images
    yield "ImageNet", [imagenet := samples(1000, preds, target)], pictures
    # The published predictions are labels, so the scores around them are made up.
    curves = PerClassCurves(1000, from_logits=True)
    for said, true in zip(
        *(torch.tensor(x).long().split(2000) for x in (preds, target)), strict=True
    ):
        curves.update(torch.randn(len(said), 1000) + 6 * torch.eye(1000)[said], true)
    yield "ImageNet, with curves", [imagenet, curves.compute()], pictures
    yield "ImageNet ten times", [samples(1000, np.tile(preds, 10), np.tile(target, 10))], pictures


def seconds_to_open(browser, path):
    """From the start of the navigation until the frame after the script has been drawn."""
    with browser.new_page() as page:
        page.goto(path.as_uri())
        script = "new Promise(x => requestAnimationFrame(() => setTimeout(x)))"
        return page.evaluate(f"{script}.then(() => performance.now())") / 1000


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = range(parser.parse_args(arguments).rounds)
    if not (folder := os.environ.get("TORCH_PERCLASS_DATA")) or not browser_path():
        parser.error("this needs TORCH_PERCLASS_DATA, and Chromium on the PATH")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("| Results | Mistakes | Thumbnails | Size | Write | Open |")
    print("| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as out, chromium() as browser:
        for name, results, data in workloads(Path(folder)):
            writing = []
            for _ in rounds:
                start = time.perf_counter()
                path = write_page(Path(out) / "page.html", *results, data=data)
                writing.append(time.perf_counter() - start)
            opening = [seconds_to_open(browser, path) for _ in rounds]
            counts = int(results[0].scores().fn.sum()), path.read_bytes().count(b";base64,")
            cells = [name, *map("{:,}".format, counts), show_bytes(path.stat().st_size)]
            cells += [show_time(statistics.median(each)) for each in (writing, opening)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
