"""update compiles, once, and counts as eager code does."""

from itertools import product

import pytest
import torch

from tests.devices import device_cases
from tests.support.curve_problems import curve_problem
from tests.support.helpers import NAN, UNSIGNED, close, counted_by_torch, counts_of
from tests.support.problems import EVERYTHING, seeded
from torch_perclass import InvalidInputError, PerClassMetrics, PerClassSamples
from torch_perclass._schema.backend import COMPILED

pytestmark = pytest.mark.filterwarnings("ignore::torch_perclass.AmbiguousInputWarning")


@pytest.fixture(autouse=True)
def recompiling_is_an_error():
    torch.compiler.reset()
    with torch._dynamo.config.patch(error_on_recompile=True):
        yield


@pytest.fixture(params=[False, True], ids=["plain", "inference_mode"])
def compiled(request):
    """`torch.compile`, whose result also runs in inference mode, as Lightning's validation does."""

    def compile(function, backend="aot_eager", **options):
        found = torch.compile(function, fullgraph=True, backend=backend, **options)
        return torch.inference_mode()(found) if request.param else found

    return compile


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
def test_lanes_compile(compiled, groups):
    metric, graphs = PerClassMetrics(3, num_groups=groups, device="meta"), []
    labels, group = (torch.zeros(shape, dtype=torch.long, device="meta") for shape in ((2, 999), 2))

    def backend(graph, _):
        graphs.append(graph)
        return graph

    compiled(metric.update, backend)(labels, labels, group=group)
    assert graphs[0].code.count("torch_perclass.merge_at(") == (1 if groups == 2 else 2)


@pytest.mark.parametrize(
    ("make", "seed"), [*product([seeded], range(20)), *product([curve_problem], range(8))]
)
def test_update_compiles_once_with_the_same_counts(compiled, device64, make, seed):
    problem = make(seed)
    metric, eager = problem.metric(device64), problem.metric(device64)
    update = compiled(metric.update)
    batch = problem.rows(EVERYTHING, device64)
    if torch.__version__ < "2.5":  # its compiler takes no tensor of the wider unsigned types
        batch = {name: x.long() if x.dtype in UNSIGNED else x for name, x in batch.items()}
    update(**batch)
    metric.reset()
    for _ in range(3):
        update(**batch)
        eager.update(**batch)
    close(counts_of(metric.compute()), counts_of(eager.compute()))


@pytest.mark.parametrize("transposed", ["target", "group"])
def test_transposed_float_labels_compile(compiled, device, transposed):
    labels = torch.tensor([[0, 1, 1], [2, 2, 0]], device=device)
    batch = {"preds": labels, "target": labels, "group": labels}
    batch[transposed] = labels.T.contiguous().T.float()
    metric = PerClassMetrics(3, num_groups=3, keep_matrix=False, device=device)
    compiled(metric.update)(**batch)
    assert metric.compute().by_group("tp").tolist() == [[2, 0, 0], [0, 2, 0], [0, 0, 2]]


def test_the_other_kinds_and_own_labels_compile(compiled, device):
    scores, target = (
        torch.randn(2, 4, 3, device=device),
        torch.tensor([[0, 1, 2, 1]] * 2).to(device),
    )
    tags = ["O", "B-x", "I-x"]
    for metric, arguments in [
        (PerClassMetrics(task="entities", class_names=tags), (scores, target)),
        (PerClassMetrics(labels=[7, 5, 3]), (scores[0], 7 - 2 * target[0])),
        (PerClassSamples(3, num_samples=4), (scores[0], target[0])),
    ]:
        torch.compiler.reset()
        expected = metric.clone()(*arguments)
        compiled(metric.to(device).update)(*arguments)
        assert metric.compute() == expected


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


def test_the_call_form_compiles(compiled, device):
    metric, labels = PerClassMetrics(3, device=device), torch.tensor([0, 2], device=device)
    call = compiled(lambda x: metric(x, x))
    assert call(labels).tp.tolist() == metric.compute().tp.tolist() == [1, 0, 1]


@pytest.mark.parametrize("samples", [50, 3000, 300_000])
def test_a_compiled_step_may_compute_and_log(samples):
    metric, labels = PerClassMetrics(2), torch.arange(samples) % 2

    def step(preds):
        metric.update(preds, labels)
        scores = metric.compute()
        return scores.matrix, scores.to_dict()

    with torch._dynamo.config.patch(error_on_recompile=False):
        matrix, logged = torch.compile(step, backend="aot_eager")(0 * labels)
    assert matrix.tolist() == [[samples // 2, 0]] * 2
    assert (logged["recall/0"], logged["accuracy"]) == (1, 0.5)


def test_a_move_inside_a_compiled_call_under_inference_mode(device):
    metric, labels = PerClassMetrics(2, num_groups=2, device="meta"), torch.arange(2, device=device)
    with torch.inference_mode():
        torch.compile(metric.update, fullgraph=True, backend="aot_eager")(
            labels, labels, group=labels
        )
    metric.update(labels, labels, group=labels)
    assert metric.compute().tp.tolist() == [2, 2]
