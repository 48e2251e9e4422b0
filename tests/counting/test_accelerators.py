"""update never waits for the device, and compiles once."""

import device_cases
import pytest
import torch
from helpers import NAN, UNSIGNED, close, counts_of, on_path
from hypothesis import given, settings
from problems import EVERYTHING, problems, seeded

from torch_perclass import InvalidInputError, PerClassMetrics

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")


@pytest.fixture(autouse=True)
def recompiling_is_an_error():
    torch.compiler.reset()
    with torch._dynamo.config.patch(error_on_recompile=True):
        yield


@settings(max_examples=150)
@given(problems())
def test_no_option_reads_a_value_back(problem):
    # Meta tensors have no values, so any attempt to read one raises.
    metric, batch = problem.metric("meta"), problem.rows(EVERYTHING, "meta")
    with on_path() as ran:
        metric.update(**batch)
    assert ran == ["device"]
    assert metric(**batch).macro.f1.is_meta


@pytest.mark.parametrize("case", device_cases.CASES)
def test_on_each_device(device, case):
    if device.type != "cuda" and case in device_cases.CUDA_ONLY:
        pytest.skip("needs a CUDA GPU")
    device_cases.run(case, device)


@pytest.mark.parametrize(
    ("backend", "seed"),
    [*(("aot_eager", s) for s in range(24)), ("inductor", 24)],
)
def test_update_compiles_once_with_the_same_counts(device64, backend, seed):
    problem = seeded(seed)
    compiled, eager = problem.metric(device64), problem.metric(device64)
    update = torch.compile(compiled.update, fullgraph=True, backend=backend)
    batch = problem.rows(EVERYTHING, device64)
    if torch.__version__ < "2.5":  # its compiler takes no tensor of the wider unsigned types
        batch = {name: x.long() if x.dtype in UNSIGNED else x for name, x in batch.items()}
    update(**batch)
    compiled.reset()
    for _ in range(3):
        update(**batch)
        eager.update(**batch)
    close(counts_of(compiled.compute()), counts_of(eager.compute()))


@pytest.mark.parametrize("transposed", ["target", "group"])
def test_transposed_float_labels_compile(device, transposed):
    labels = torch.tensor([[0, 1, 1], [2, 2, 0]], device=device)
    batch = {"preds": labels, "target": labels, "group": labels}
    batch[transposed] = labels.T.contiguous().T.float()
    metric = PerClassMetrics(3, num_groups=3, keep_matrix=False, device=device)
    torch.compile(metric.update, fullgraph=True, backend="aot_eager")(**batch)
    assert metric.compute().by_group("tp").tolist() == [[2, 0, 0], [0, 2, 0], [0, 0, 2]]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.metric = torch.nn.Conv2d(2, 5, 1), PerClassMetrics(5, ignore_index=255)

    def forward(self, images, target):
        logits = self.conv(images)
        self.metric.update(logits, target)
        return logits


def test_inside_a_compiled_validation_step(device):
    model, eager = Model().to(device), PerClassMetrics(5, ignore_index=255)
    step = torch.compile(model, fullgraph=True, dynamic=True)
    for size in (7, 8, 9):
        images, target = torch.randn(size, 2, 16, 33), torch.randint(5, (size, 16, 33))
        target[0] = 255
        model.metric.reset()
        with torch.inference_mode():
            logits = step(images.to(device), target.to(device))
        assert model.metric.compute() == eager(logits, target)
    images[1, 0, 0, 0] = NAN
    with torch.inference_mode():
        step(images.to(device), target.to(device))
    with pytest.raises(InvalidInputError, match="1 with a NaN score"):
        model.metric.compute()


def test_the_call_form_compiles(device):
    metric, labels = PerClassMetrics(3, device=device), torch.tensor([0, 2], device=device)
    call = torch.compile(lambda x: metric(x, x), fullgraph=True, backend="aot_eager")
    assert call(labels).tp.tolist() == metric.compute().tp.tolist() == [1, 0, 1]


def test_a_move_inside_a_compiled_call_under_inference_mode(device):
    metric, labels = PerClassMetrics(2, num_groups=2, device="meta"), torch.arange(2, device=device)
    with torch.inference_mode():
        torch.compile(metric.update, fullgraph=True, backend="aot_eager")(
            labels, labels, group=labels
        )
    metric.update(labels, labels, group=labels)
    assert metric.compute().tp.tolist() == [2, 2]
