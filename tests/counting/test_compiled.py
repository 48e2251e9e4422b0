"""update compiles, once, and counts as eager code does."""

import pytest
import torch

from tests.devices import device_cases
from tests.support.helpers import NAN, UNSIGNED, close, counted_by_torch, counts_of
from tests.support.problems import EVERYTHING, seeded
from torch_perclass import InvalidInputError, PerClassMetrics
from torch_perclass._schema.backend import COMPILED

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")


@pytest.fixture(autouse=True)
def recompiling_is_an_error():
    torch.compiler.reset()
    with torch._dynamo.config.patch(error_on_recompile=True):
        yield


def test_inductor_counts_alike_and_sorts_nothing():
    with torch._dynamo.config.patch(error_on_recompile=False):
        device_cases.check_compiled_code(torch.device("cpu"))


def test_the_steps_of_compiled_code_on_an_accelerator(gpu):
    """They run one by one here, since a simulated device cannot be compiled for."""
    for problem in device_cases.mixed_problems(60):
        metric, batch = problem.metric(gpu.device, on_invalid="skip"), problem.rows(..., gpu.device)
        result = counted_by_torch(metric, **batch, backend=COMPILED)
        close(counts_of(result), counts_of(problem.scores("cpu", on_invalid="skip")), 1e-7)


@pytest.mark.parametrize("groups", [2, 50_000])
def test_lanes_compile(groups):
    metric, graphs = PerClassMetrics(3, num_groups=groups, device="meta"), []
    labels, group = (torch.zeros(shape, dtype=torch.long, device="meta") for shape in ((2, 999), 2))

    def backend(graph, _):
        graphs.append(graph)
        return graph

    torch.compile(metric.update, fullgraph=True, backend=backend)(labels, labels, group=group)
    assert graphs[0].code.count("torch_perclass.merge_at(") == (1 if groups == 2 else 2)


@pytest.mark.parametrize("seed", range(20))
def test_update_compiles_once_with_the_same_counts(device64, seed):
    problem = seeded(seed)
    compiled, eager = problem.metric(device64), problem.metric(device64)
    update = torch.compile(compiled.update, fullgraph=True, backend="aot_eager")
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
