"""Run by `make check-package`, outside the checkout and beside the package's dependencies alone."""

import importlib.util
import sys
from pathlib import Path


def main():
    assert importlib.util.find_spec("tqdm")
    sys.modules["tqdm"] = None  # only a progress bar may need it
    import torch

    import torch_perclass
    from torch_perclass import reference
    from torch_perclass.integrations.transformers import ComputeMetrics

    home = Path(torch_perclass.__file__).parent
    assert "site-packages" in home.parts
    assert (home / "py.typed").exists()
    scores = torch_perclass.PerClassMetrics(2)([0, 1, 1], [0, 0, 1])
    assert scores.matrix.tolist() == reference.confusion_matrix([0, 1, 1], [0, 0, 1], 2).tolist()
    assert "0.667" in scores.report(intervals=True)
    batches, metric = [(torch.eye(2), torch.tensor([0, 1]))], torch_perclass.PerClassMetrics(2)
    assert torch_perclass.validate(torch.nn.Identity(), batches, metric, progress=False).accuracy
    assert ComputeMetrics(2, curves=True).scores is None
    assert torch_perclass.PerClassCurves(task="binary")([0.2, 0.7], [0, 1]).best().f1 == 1
    grouped = torch_perclass.evaluate(preds=["a", "b"], target=["a", "a"], group=[0, 1])
    assert "too few" in str(grouped.compare(grouped))
    samples = torch_perclass.PerClassSamples(2, num_samples=2)([1, 1], [0, 1])
    page = torch_perclass.write_page("page.html", samples, data=["a wrong one", "a right one"])
    for part in ("a wrong one", "function showChoice", "prefers-color-scheme"):
        assert part in page.read_text(encoding="utf-8"), part
    for extra, use in {
        "[plot]": scores.plot,
        "[lightning]": lambda: importlib.import_module("torch_perclass.integrations.lightning"),
        "[torchmetrics]": lambda: importlib.import_module(
            "torch_perclass.integrations.torchmetrics"
        ),
    }.items():
        message = "no error"
        try:
            use()
        except ImportError as error:
            message = str(error)
        assert extra in message, message
    print(f"torch_perclass {torch_perclass.__version__} works on its own")


if __name__ == "__main__":
    main()
