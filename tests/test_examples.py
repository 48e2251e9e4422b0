import functools
import gzip
import hashlib
import http.server
import os
import struct
import subprocess
import sys
import threading

import choose_threshold
import compare_models
import mnist
import mnist_data
import numpy as np
import pytest
import torch

from tests.support import worlds
from tests.support.helpers import ROOT
from torch_perclass import Scores


def train(out, *arguments):
    mnist.main(["--out", str(out), *map(str, arguments)])
    return Scores.from_json((out / "scores.json").read_text())


def test_the_default_run(tmp_path, capsys):
    scores, printed = train(tmp_path), capsys.readouterr().out
    assert scores.accuracy > 0.95
    assert scores.support.tolist() == [100] * 10
    assert printed.count("specificity") == 4
    assert str(scores) in printed
    assert "The new model is better" in printed
    assert printed.count("macro AUROC 0.99") == 3
    for name in ("scores", "matrix", "history", "mistakes"):
        assert (tmp_path / f"{name}.png").stat().st_size
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count(";base64,") == scores.fn.sum()
    assert "The new model is better" in page
    assert "Mistakes since the earlier model" in page


def test_choosing_a_threshold(capsys):
    point, scores = choose_threshold.main()
    assert point.recall >= 0.95
    assert scores.sensitivity >= 0.95  # on other patients, as the confidence promised
    assert scores.specificity > 0.7
    assert "sensitivity" in capsys.readouterr().out


def test_comparing_two_models(capsys):
    comparison, gate = compare_models.main()
    assert comparison.regressed() == gate.failed == ["9"]
    assert "Regressed: 9\nThe new model reads 9 as" in capsys.readouterr().out


def test_the_full_set(tmp_path, data):
    scores = train(tmp_path, "--data-dir", data / "mnist", "--epochs", 1)
    assert scores.num_samples == 10_000
    assert scores.accuracy > 0.98


def write_idx(folder, zipped=True):
    """Twenty made-up digits in each set. Each image is filled with its label."""
    folder.mkdir(parents=True, exist_ok=True)
    labels = np.arange(20, dtype=np.uint8) % 10
    for name in mnist_data.SHA256:
        values = labels if "labels" in name else np.repeat(labels, 784).reshape(20, 28, 28)
        content = (
            struct.pack(f">{1 + values.ndim}I", 0x800 + values.ndim, *values.shape)
            + values.tobytes()
        )
        (folder / (name + ".gz" * zipped)).write_bytes(
            gzip.compress(content) if zipped else content
        )


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("below", [".", "MNIST/raw"])
def test_folders(tmp_path, below, zipped):
    write_idx(tmp_path / below, zipped)
    for dataset in mnist_data.from_folder(tmp_path):
        images, labels = dataset.tensors
        assert (images[:, 0, 27, 27] * 255).round().tolist() == labels.tolist() == [*range(10)] * 2


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("keep", [None, 0, 6, -9])
def test_a_missing_or_cut_file_is_named(tmp_path, zipped, keep):
    write_idx(tmp_path, zipped)
    file = next(tmp_path.glob("t10k-images*"))
    file.unlink() if keep is None else file.write_bytes(file.read_bytes()[:keep])
    with pytest.raises(SystemExit, match="t10k-images-idx3-ubyte"):
        mnist_data.from_folder(tmp_path)


# After one step on twenty nearly black images, the model's scores are indeed crowded.
@pytest.mark.filterwarnings("ignore:Many scores share a bin")
def test_downloading(tmp_path, monkeypatch):
    write_idx(served := tmp_path / "site" / "good")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served.parent)
    digests = {
        file.stem: hashlib.sha256(file.read_bytes()).hexdigest() for file in served.iterdir()
    }
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(mnist_data, "MIRRORS", (f"{site}/gone/", f"{site}/good/"))
        monkeypatch.setattr(mnist_data, "SHA256", digests)
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            assert train(tmp_path / "out", "--full").num_samples == 20
            name = "train-labels-idx1-ubyte.gz"
            cached, original = mnist_data.download() / name, (served / name).read_bytes()
            assert cached.is_relative_to(torch.hub.get_dir())
            cached.write_bytes(b"damaged")
            assert (mnist_data.download() / name).read_bytes() == original

            (served / name).write_bytes(b"swapped")
            assert (mnist_data.download() / name).read_bytes() == original
            cached.unlink()
            with pytest.raises(SystemExit, match=f"{name}.*invalid hash"):
                mnist_data.download()
        finally:
            server.shutdown()


def test_distributed_evaluation():
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    done = subprocess.run(
        [*torchrun, "--nproc-per-node=3", ROOT / "examples" / "distributed_eval.py"],
        env=os.environ | worlds.ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    for part in ("on 1,000 samples", "1,002 samples would", "Equal to one process: True"):
        assert part in done.stdout
